"""Design-based uncertainty, by linearisation: the sandwich of Binder (1983)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import orth

from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import listing
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.survey import SurveyDesign
from coarse_pp.formula.table import Table, is_categorical
from coarse_pp.inference.estimate import MethodResult
from coarse_pp.inference.newton import Mode
from coarse_pp.inference.normal_points import canonical
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.target import Surface
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws, blocks
from coarse_pp.results.propagation import STEP, Propagator, finite_differences
from coarse_pp.results.scores import Scores
from coarse_pp.results.uncertainty import Uncertainty

# With more clusters than this, some combinations of them stand for all.
MOST_REPLICATES, SAMPLED_REPLICATES = 128, 64
FEW_DEGREES = 10


def design_based(
    regression: Regression, found: MethodResult, surface: Surface, priors: Priors | None
) -> tuple[MethodResult, Floats]:
    """Rescale draws to the sandwich. Return also a root of the covariance that they had."""
    design, matrix = _design(regression), surface.parameters.matrix
    centre = found.mode.point if found.mode else found.points.mean(axis=(0, 1))
    prior = (
        -replace(priors, jacobian=not found.mode).hessian(centre)
        if priors
        else 0 * matrix.T @ matrix
    )
    mode = found.mode or Mode(centre, np.nan, prior - surface.target.hessian(centre), True)
    root = canonical(mode.covariance_root(), matrix)
    values, axes = surface.values(centre), matrix @ root
    middle = design.covariance(lambda rows: rows.weighted_scores(values) @ axes, regression)
    # The prior is the same in every sample, so where it rules, the draws stay as they are.
    sizes, turn = np.linalg.eigh(middle + root.T @ prior @ root)
    own = root @ (turn * np.sqrt(sizes.clip(0)) @ turn.T)
    points = centre + (found.points - centre) @ np.linalg.solve(root.T, own.T)
    return replace(found.with_points(points), root=own if found.mode else None), axes


def left_out_clusters(regression: Regression, known: Uncertainty) -> Scores:
    """Score each row with its cluster left out, by one Newton step from the estimates."""
    design, weights, bread = _design(regression), regression.dataset.weights, known.bread
    assert bread is not None
    eta = [each[0] for each in regression.every_eta(Draws(known.estimates[None], []))]
    moves = design.jackknifed(regression.weighted_scores(known.estimates) @ bread) @ bread.T
    parts = zip(eta, regression.loadings, strict=True)
    moved = [own - np.sum(each.matrix * moves[:, each.places], axis=1) for own, each in parts]
    inside, outside = (regression.likelihood.rows(each)[0] for each in (eta, moved))
    rows, unknown = np.arange(len(weights)), np.full(len(weights), np.nan)
    return Scores(
        weights, rows, outside, inside - outside, unknown, len(known.pooled), False, design=design
    )


def effective_parameters(known: Uncertainty, regression: Regression) -> float:
    """Return the sum of the design effects, which stands for the number of parameters."""
    values, bread, design = known.estimates, known.bread, _design(regression)
    middle = design.covariance(lambda rows: rows.weighted_scores(values) @ bread, regression)
    return float(np.trace(middle))


@dataclass(frozen=True, eq=False)
class Resampling:
    """Small changes in the clusters' weights, with the moves of the estimates that go with them.

    Another sample would have had other rows too, which matters to an average over them.
    """

    regression: Regression
    propagator: Propagator

    def variance(self, quantity: Callable[..., Floats], rows: Indices, guides: Floats) -> Floats:
        """Return what the sampling of the rows adds to the variance of an average over some.

        Each row's influence on the average should lie near the span of the columns of `guides`.
        """
        known, design, total = self.propagator.uncertainty, _design(self.regression), np.zeros(1)
        assert known.bread is not None
        directions = self._directions(rows, guides)
        moves = directions.T @ self._pulls @ known.bread.T
        for some in blocks(len(moves), len(design.clusters), 2_000_000):
            tilts = STEP * design.spread(directions[:, some])[rows].T
            draws = self.propagator.moved(STEP * np.vstack([moves[some], -moves[some]]))
            both, held = (
                finite_differences(quantity(draws, each))
                for each in (np.vstack([tilts, -tilts]), 0.0)
            )
            total = total + np.sum(both**2 - held**2, axis=0)
        return np.nan_to_num(total)

    def _directions(self, rows: Indices, guides: Floats) -> Floats:
        """Return combinations of the clusters, a column for each."""
        pulls, weights = self._pulls, self.regression.dataset.weights
        if len(pulls) <= MOST_REPLICATES:
            return np.eye(len(pulls))
        # Those that move the estimates or follow a guide are kept whole, and the rest are sampled.
        values = np.zeros((len(weights), guides.shape[1]))
        values[rows] = guides * weights[rows, None]
        totals = _design(self.regression).deviations(values) / np.linalg.norm(weights[rows])
        axes = orth(np.hstack([pulls, totals]), 1e-9)
        return np.hstack([axes, self._signs - axes @ (axes.T @ self._signs)])

    @cached_property
    def _pulls(self) -> Floats:
        return _pulls(self.regression, self.propagator.uncertainty)

    @cached_property
    def _signs(self) -> Floats:
        ranks = self._pulls.sum(axis=1).round(12).argsort().argsort()
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(ranks), SAMPLED_REPLICATES))
        return signs[ranks] / SAMPLED_REPLICATES**0.5


def _pulls(regression: Regression, known: Uncertainty) -> Floats:
    """Return how far each cluster moves the estimates, along the columns of the bread."""
    assert known.bread is not None
    return _design(regression).deviations(regression.weighted_scores(known.estimates) @ known.bread)


def _design(regression: Regression) -> SurveyDesign:
    assert regression.dataset.design
    return regression.dataset.design


def doubts(dataset: Dataset) -> list[str]:
    """Say where the clusters are too few to measure a variance."""
    design, found, lonely = dataset.design, [], []
    assert design
    frame, places, copies = design.sightings(dataset.frame[dataset.columns])
    for name, column in Table.of(frame).columns.items():
        is_factor = is_categorical(column) or any(each.levels_of(name) for each in dataset.recipes)
        if is_factor or column.nunique() == 2:
            cells = column.to_frame("level").assign(at=places, n=copies)
            clusters = cells.drop_duplicates().groupby("level", observed=True)["n"].sum()
            lonely += [f"{name} = {level}" for level in clusters.index[clusters < 2]]
    if lonely:
        found.append(
            f"Only one cluster has {listing(lonely)}, so the design cannot measure the variance "
            "there. Standard errors that involve it are too small."
        )
    if design.df < FEW_DEGREES:
        found.append(
            f"The design has only {design.df} degree{'s' * (design.df > 1)} of freedom, so its "
            "standard errors are rough."
        )
    return found
