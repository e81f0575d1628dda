"""Mixtures of whatever a user's learner of one distribution returns."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import FitError

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import ConvergenceError, DataError, FitWarning, NoEstimateError
from coarse_pp.gaussian.cells import rough_scale
from coarse_pp.mixtures.blend import Blend, component_of
from coarse_pp.mixtures.data import Climb, MixtureData
from coarse_pp.mixtures.em import log_sizes
from coarse_pp.mixtures.gaussians import GaussianData
from coarse_pp.mixtures.learner import choose
from coarse_pp.mixtures.starts import without_lowest
from coarse_pp.mixtures.tournament.candidates import Candidate, read_observed
from coarse_pp.results.draws import check_size, generator

# A learner takes no weights, so rows are repeated for it, and thinned above this many people.
MOST_PEOPLE = 100_000
# A learner need not raise the likelihood, so a climb ends only after this many idle steps.
PATIENCE = 3
# What a row that every component rules out scores, so that such mixtures still compare.
RULED_OUT = -1e4
# The ways in which learners say that a sample determines no distribution.
REFUSALS = NoEstimateError, ConvergenceError, FitError, np.linalg.LinAlgError


@dataclass(frozen=True, eq=False, repr=False)
class LearnedMixture:
    """What `fit_mixture` returns with ``learner=``. It has no parameters, and so no intervals.

    Attributes
    ----------
    law : Blend
        The mixture, used like a frozen SciPy distribution.
    observed : Boxes
        Every row that was given.
    outliers : ndarray
        Whether each row was set aside.
    loglik : float
        The log-likelihood of the other rows.
    selection : DataFrame
        The candidates from which this mixture was chosen.
    """

    law: Blend
    observed: Boxes
    outliers: Mask
    loglik: float
    selection: pd.DataFrame

    @property
    def weights(self) -> Floats:
        """The components' shares, shaped (k,)."""
        return self.law.weights.copy()

    @property
    def components(self) -> tuple[Any, ...]:
        """The distributions or fits that the learner returned, from the lowest to the highest."""
        return self.law.components

    def density(self, x: ArrayLike) -> Floats:
        """Return the density of `law` at numbers, or at points along the last axis."""
        return self.law.pdf(x)

    def sample(self, size: int = 1, seed: int | None = None) -> Floats:
        """Draw new true values from `law`, shaped (size, d), or (size,) in one dimension."""
        check_size(size, self.law.dimension)
        return self.law.rvs(size, generator(seed))

    def memberships(self, observed: Any = None) -> Floats:
        """Return each row's probability of being from each component, shaped (n, k).

        The rows are the fitted ones, unless others are given.
        """
        return self.law.memberships(self.observed if observed is None else observed)

    def __repr__(self) -> str:
        return (
            f"Mixture from a base learner, with the weights {self.weights.round(3).tolist()}\n"
            f"{len(self.observed):,} rows, {self.outliers.sum():,} of them set aside as outliers"
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class LearnerData(GaussianData):
    """Rows whose components start as Gaussian clusters, and then come from the `learner`.

    `sample` holds the same rows in the form that the learner takes.
    """

    learner: Callable[[Any], Any]
    sample: Any

    def take(self, rows: Any, weights: Floats | None = None) -> Self:
        """Keep some of the rows, in both forms."""
        return replace(super().take(rows, weights), sample=self.sample[rows])

    @np.errstate(all="ignore")
    def climb(
        self, start: Any, trim: float = 0.0, steps: int = 60, tolerance: float = 1e-6
    ) -> Climb:
        """Climb by EM with the learner as its M step, and return the likeliest mixture met."""
        sizes = log_sizes(self.cells, rough_scale(self.cells, self.weights)[1])
        law, best, top, idle = start, Climb(start, -np.inf, self.weights, True), -np.inf, 0
        for _ in range(steps + 1):
            if is_learned := isinstance(law, Blend):
                logp, memberships = law.mixed(self.cells)
            else:
                logp, memberships = law.log_masses(self.cells), law.memberships(self.cells).T
            scores = np.nan_to_num(logp - sizes, nan=-RULED_OUT, neginf=RULED_OUT)
            kept = without_lowest(scores, self.weights, trim)
            if is_learned:
                value = kept @ scores / kept.sum()
                idle = 0 if value > top + tolerance else idle + 1
                if value > top:
                    best, top = Climb(law, float(kept @ (scores + sizes)), kept, False), value
            if idle == PATIENCE or not (law := self._learned(np.nan_to_num(memberships) * kept)):
                break
        return best

    def people(self, held: Floats) -> Any:
        """Return an unweighted sample that follows these weights as closely as whole rows can."""
        running = np.rint(np.cumsum(held) * min(1, MOST_PEOPLE / max(held.sum(), 1)))
        rows = np.repeat(np.arange(len(self)), np.diff(running, prepend=0).astype(np.intp))
        # The rows are sorted, and a learner may count on a random order.
        return self.sample[np.random.default_rng(0).permutation(rows)]

    def ask(self, held: Floats) -> Any:
        """Call the learner. Its doubts about one of many trial samples are no news."""
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            return self.learner(self.people(held))

    def _learned(self, held: Floats) -> Blend | None:
        """Learn a component from each row of weights. Return None if one of them has no answer."""
        totals, parts = held.sum(axis=1), list[Candidate]()
        if totals.min() < self.people_needed:
            return None
        for own in held:
            try:
                answer = self.ask(own)
            except REFUSALS:
                return None
            try:
                part = component_of(answer)
            except DataError:  # Equal values give a standard deviation of 0, for example.
                return None
            if part is None:
                return None
            parts.append(part)
        return Blend(totals / totals.sum(), tuple(parts))


def learn_with(
    learner: Callable[[Any], Any],
    observed: Any,
    rows: MixtureData,
    counts: Sequence[int],
    coarsening: Any,
    seed: int | None,
    n_jobs: int | None,
) -> LearnedMixture:
    """Choose among mixtures of the learner's answers. `rows` were read from `observed`."""
    if not callable(learner):
        raise DataError(
            "learner must be a function from a sample to one distribution, such as "
            f"lambda x: scipy.stats.norm(x.mean(), x.std()), not a {type(learner).__name__}."
        )
    sample = _as_given(observed, rows)
    data = LearnerData(rows.cells, rows.weights, learner=learner, sample=sample)
    # One answer shows whether the learner works, and whether ranges are of counts.
    distinct = data.distinct()
    if not (first := component_of(distinct.ask(distinct.weights))):
        raise NoEstimateError("The learner returned None even for all of the rows together.")
    if first.is_discrete and isinstance(observed, str) and isinstance(sample, Intervals):
        raise DataError("A learner of counts needs ranges as cp.Intervals, and not in a table.")
    data = replace(data, cells=read_observed(sample, [first]))

    def finish(kept: MixtureData, law: Blend) -> tuple[Blend, float]:
        medians = [np.median(part.draw(501, np.random.default_rng(0))[:, 0]) for part in law.parts]
        order = np.argsort(medians, kind="stable")
        law = Blend(law.weights[order], tuple(law.parts[at] for at in order))
        return law, float(kept.weights @ law.log_masses(kept.cells))

    (law, loglik), outliers, selection = choose(data, counts, coarsening, seed, n_jobs, finish)
    return LearnedMixture(law, data.cells, outliers, loglik, selection)


def _as_given(observed: Any, rows: MixtureData) -> Any:
    """Return the rows in the user's form. A table's are numbers, unless some are coarse."""
    if isinstance(observed, Intervals | Boxes):
        return observed
    cells = rows.cells
    if not (cells.is_exact | ~cells.is_bounded).all():
        return Intervals(cells.lower[:, 0], cells.upper[:, 0])
    return np.where(cells.is_exact, cells.lower, np.nan).reshape(np.shape(observed) or -1)
