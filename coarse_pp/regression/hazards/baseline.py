"""A fitted step baseline, and how it varies with a few normal numbers that stand for its error.

The levels of some steps, the *anchors*, have their exact covariance. Between two anchors the error
is a Brownian bridge, of which each step has its exact variance. So an answer about the baseline has
its uncertainty from the same machinery as any function of a few parameters.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from coarse_pp.data.types import Floats, Indices, Rows
from coarse_pp.errors import DataError
from coarse_pp.formula.dataset import Designs
from coarse_pp.formula.design import STRATUM
from coarse_pp.inference.normal_points import normal_points
from coarse_pp.regression.hazards.problem import StepRegression
from coarse_pp.regression.hazards.steps import strata_of
from coarse_pp.regression.specification import ALL, Regression
from coarse_pp.results.draws import Draws
from coarse_pp.results.uncertainty import Uncertainty

# Past so many strata, several share their normal numbers, with random signs.
MOST_GROUPS, MOST_ANCHORS, ALL_ANCHORS = 128, 40, 320


class Baseline:
    """The steps of a fit.

    Attributes
    ----------
    firsts : ndarray
        The position of each stratum's first step, and last the number of steps.
    uncertainty : Uncertainty
        That of the coefficients, and then of the normal numbers. The last says how early the events
        fell within their intervals.
    influences : ndarray or None
        Under a survey design, how far each row moves each of those.
    """

    def __init__(self, regression: StepRegression, known: Uncertainty) -> None:
        # Searching afresh makes a loaded fit give the very same numbers.
        self.regression = regression = replace(regression)
        profile, parameters = regression.profile, regression.surface.parameters
        self.estimates, point = known.estimates, parameters.point_at(known.estimates)
        self.steps = steps = profile.steps(point)
        self.firsts = np.searchsorted(steps.strata, np.arange(len(steps.follow_up) + 1))
        self.levels, free = steps.levels - profile.means @ self.estimates, parameters.units > 0
        self.drift = np.zeros((len(self.levels), len(free))) - profile.means
        self.drift[:, free] += np.linalg.solve(parameters.matrix[free].T, steps.drift.T).T

        count = len(steps.follow_up)
        self.influences: Floats | None = None
        self.groups = min(count, MOST_GROUPS)
        # A design's errors are rougher between few steps than a bridge is.
        is_rough = regression.dataset.design and len(self.levels) <= ALL_ANCHORS / 2
        most = ALL_ANCHORS if is_rough else MOST_ANCHORS
        anchors = self._anchors(int(np.clip(ALL_ANCHORS // self.groups, 2, most)))
        self.width = (size := anchors.shape[1]) + max(size // 5, 1)
        self.signs = np.random.default_rng(0).choice([-1.0, 1.0], count)
        if regression.dataset.design:
            root, covariances = self._design_based(point, known, anchors)
            self.roots = np.broadcast_to(np.eye(size), covariances.shape)
            self.signs[:] = 1
        else:
            covariances = profile.covariance(point, anchors)
            self.roots = _root(covariances)
            root = block_diag(known.root, np.eye(self.groups * self.width))
        self._bridge(anchors, covariances)
        self.uncertainty = _extended(known, block_diag(root, 1))

    def at(self, steps: Indices, strata: Indices, values: Floats) -> Floats:
        """Return the levels after some steps, shaped (draws, rows), under values of all numbers.

        `strata` has one row, and `steps` one or a row for each draw. Before a stratum's first step
        the level is minus infinity.
        """
        count, size = len(self.estimates), self.roots.shape[1]
        present, places = np.unique(strata, return_inverse=True)
        noise = values[:, count:-1].reshape(len(values), self.groups, -1)[:, present % self.groups]
        noise *= self.signs[present, None]
        noise[..., :size] = (self.roots[present] @ noise[..., :size].transpose(1, 2, 0)).transpose(
            2, 0, 1
        )
        noise, own = noise.reshape(len(values), -1), steps.clip(0)
        found = self.levels[own]
        for drift, change in zip(self.drift.T, (values[:, :count] - self.estimates).T, strict=True):
            found = found + drift[own] * change[:, None]
        for at, loading in zip(self.sources, self.loadings, strict=True):
            found = found + loading[own] * np.take_along_axis(
                noise, places * self.width + at[own], 1
            )
        return np.where(steps < self.firsts[strata], -np.inf, found)

    def _anchors(self, size: int) -> Indices:
        """Choose each stratum's anchors among its finite levels, closest towards the two ends."""
        strata = self.steps.strata
        counts = np.bincount(strata, np.isfinite(self.levels), len(self.firsts) - 1).astype(int)
        order, last = np.arange(size := int(np.clip(counts.max(), 2, size))), counts[:, None] - 1
        spread = np.rint((last - size + 1) * np.sin(np.pi / 2 * order / (size - 1)) ** 2) + order
        ranks = np.where(last < size, np.minimum(order, last), spread).astype(np.intp)
        return np.where(last < 0, -1, self.firsts[:-1, None] + ranks)

    @np.errstate(all="ignore")
    def _bridge(self, anchors: Indices, covariances: Floats) -> None:
        """Give each step its loadings on the anchors either side, and on a number of the bridge."""
        steps, size, order = self.steps, anchors.shape[1], np.arange(len(self.levels))
        strata, keys = steps.strata, np.maximum.accumulate(anchors.ravel())
        left = (np.searchsorted(keys, order) - strata * size - 1).clip(0, size - 2)
        before, after = anchors[strata, left], anchors[strata, left + 1]
        share = (steps.clock - steps.clock[before]) / (steps.clock[after] - steps.clock[before])
        share = np.nan_to_num(share).clip(0, 1)
        low, high = (np.exp((self.levels[at] - self.levels).clip(max=50)) for at in (before, after))
        corner = [covariances[strata, left + i, left + j] for i, j in ((0, 0), (0, 1), (1, 1))]
        rise = low**2 * corner[0] - 2 * low * high * corner[1] + high**2 * corner[2]
        loadings = [(1 - share) * low, share * high, np.sqrt(share * (1 - share) * rise.clip(0))]
        self.loadings = np.where(np.isfinite(self.levels), np.nan_to_num(loadings), 0)
        self.sources = [left, left + 1, size + left % (self.width - size)]

    def _design_based(
        self, point: Floats, known: Uncertainty, anchors: Indices
    ) -> tuple[Floats, Floats]:
        """Return a root of the covariance of all the numbers, and each stratum's of its anchors."""
        regression, (count, size) = self.regression, anchors.shape
        dataset, bread, first = regression.dataset, known.bread, len(self.estimates)
        assert dataset.design and bread is not None
        if count > MOST_GROUPS:
            raise DataError(
                f"Under a survey design or cluster=, predictions take at most {MOST_GROUPS} strata."
            )
        self.influences = found = np.zeros((len(dataset.weights), first + count * self.width))
        found[:, :first] = regression.weighted_scores(self.estimates) @ bread @ bread.T
        starts = first + self.width * strata_of(dataset)
        for at, chosen in enumerate(anchors.T):
            moves = regression.profile.influence(point, chosen) * dataset.weights
            found[np.arange(len(found)), starts + at] = moves
        pulls = dataset.design.deviations(found)
        covariance = pulls.T @ pulls
        places = np.arange(first, len(covariance)).reshape(count, self.width)
        covariance[places[:, size:], places[:, size:]] = 1
        return _root(covariance), covariance[places[:, :size, None], places[:, None, :size]]


@dataclass(frozen=True, eq=False)
class WithBaseline(Regression):
    """A regression whose predictors are followed by the values of all its baseline's numbers."""

    baseline: Baseline | None = None

    def eta(self, draws: Draws, rows: Rows = ALL, designs: Designs | None = None) -> list[Floats]:
        """Return the predictor, the stratum, and a column of draws for each number."""
        designs = designs or self.dataset
        mean, strata = designs.mean, designs.others[STRATUM].offset[None, rows]
        eta = draws.values[:, : len(mean.names)] @ mean.matrix[rows].T + mean.offset[rows]
        return [eta, strata if np.ptp(strata) else strata[:, :1], *draws.values.T[..., None]]

    def weighted_scores(self, values: Floats) -> Floats:
        """Return the influences, which are the scores if the bread is the identity."""
        assert self.baseline and self.baseline.influences is not None
        return np.pad(self.baseline.influences, [(0, 0), (0, 1)])


def _root(covariances: Floats) -> Floats:
    """Return roots of matrices that may be singular, which vary smoothly with them."""
    errors = np.sqrt(np.diagonal(covariances, 0, -2, -1).clip(1e-300))[..., None]
    sizes, axes = np.linalg.eigh(covariances / errors / errors.mT)
    return errors * (axes * np.sqrt(sizes.clip(0))[..., None, :] @ axes.mT)


def _extended(known: Uncertainty, root: Floats) -> Uncertainty:
    names = [f"baseline error {at}" for at in range(len(root) - len(known.table))]
    errors = np.linalg.norm(root[len(known.table) :], axis=1)
    rows = {"link": "identity", "free": True, "least": -np.inf, "greatest": np.inf, "estimate": 0.0}
    table = pd.concat([known.table, pd.DataFrame(rows | {"std_error": errors}, names)])
    shape = known.values.shape[:2]
    points = normal_points(shape[0] * shape[1], root.shape[1]).reshape(*shape, -1)
    values = table["estimate"].to_numpy(float) + points @ root.T
    bread = None if known.bread is None else np.eye(len(root))
    table = table.astype({"free": bool})
    return Uncertainty(table, values, None, None, {}, root, True, bread, known.df)
