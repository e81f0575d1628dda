"""Mixtures of whatever a user's learner of one distribution returns."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.stats import FitError

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats
from coarse_pp.errors import ConvergenceError, DataError, FitWarning, NoEstimateError
from coarse_pp.gaussian.cells import rough_scale
from coarse_pp.mixtures.blend import Blend, component_of
from coarse_pp.mixtures.data import Climb, MixtureData
from coarse_pp.mixtures.em import log_sizes
from coarse_pp.mixtures.gaussians import GaussianData
from coarse_pp.mixtures.learned import LearnedMixture
from coarse_pp.mixtures.learner import choose
from coarse_pp.mixtures.starts import without_lowest
from coarse_pp.mixtures.tournament.candidates import read_observed

# A learner takes no weights, so rows are repeated for it, and thinned above this many people.
MOST_PEOPLE = 100_000
# A learner need not raise the likelihood, so a climb ends only after this many idle steps.
PATIENCE = 3
# What a row that every component rules out scores, so that such mixtures still compare.
RULED_OUT = -1e4
# How a learner that works on all of the rows fails on a few, such as equal ones.
REFUSALS = ValueError, ArithmeticError, ConvergenceError, FitError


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
        found = self._ascend(start, trim, steps, tolerance)
        if trim or isinstance(start, Blend) or len(start.weights) == 1:
            return found
        # One stray row stretches a learned support for good, so try clusters that share no rows.
        labels = super().climb(start).law.memberships(self.cells).argmax(axis=1)
        if not (apart := self._learned(np.eye(len(start.weights))[:, labels] * self.weights)):
            return found
        return max(found, self._ascend(apart, trim, steps, tolerance), key=lambda c: c.loglik)

    def _ascend(self, start: Any, trim: float, steps: int, tolerance: float) -> Climb:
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
                value = float(kept @ scores / kept.sum())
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
        totals, parts = held.sum(axis=1), []
        if totals.min() < self.people_needed:
            return None
        for own in held:
            try:
                part = component_of(self.ask(own))
            except REFUSALS:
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

    def finish(kept: MixtureData, law: Blend, _: list[Any]) -> tuple[Blend, float]:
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
