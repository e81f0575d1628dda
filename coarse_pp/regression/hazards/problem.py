"""A regression with a step baseline: its maximum, or the reason that there is none."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.errors import ConvergenceError, NoEstimateError, listing
from coarse_pp.inference.estimate import approximate
from coarse_pp.inference.network import UNSETTLED
from coarse_pp.inference.newton import Mode, maximise
from coarse_pp.inference.nuts import Sampling
from coarse_pp.inference.target import Surface
from coarse_pp.regression.hazards.full import FullLikelihood
from coarse_pp.regression.hazards.partial import PartialLikelihood, risk_sets
from coarse_pp.regression.hazards.steps import StepLikelihood
from coarse_pp.regression.sandwich import design_based, doubts
from coarse_pp.regression.specification import Regression
from coarse_pp.results.route import Maximum
from coarse_pp.results.solution import Solution
from coarse_pp.results.uncertainty import Uncertainty

# Curvature for each event, in internal units, below which a direction is looked into.
FLAT = 1e-5
# Log-likelihoods this close are equal.
TIE = 1e-5
NO_STEPS = (
    "The baseline is a spline, because a step function has no maximum here. That happens with late "
    "entry, when at some time so few are at risk that all of them could have had the event."
)


@dataclass(frozen=True, eq=False)
class StepRegression(Regression):
    """A regression whose rows are tied together by their baseline, with some values `fixed`."""

    family: Any
    fixed: Mapping[str, float] = field(default_factory=dict)

    def __getstate__(self) -> dict:
        return {name: each for name, each in vars(self).items() if name != "profile"}

    @cached_property
    def profile(self) -> StepLikelihood:
        """The partial likelihood where Cox's model has one, and otherwise the full one."""
        dataset, family = self.dataset, self.family
        if not np.any(dataset.observed.upper < np.inf):
            raise NoEstimateError("No row has an event, so nothing bounds the times from above.")
        if family.ties and (sets := risk_sets(dataset)):
            return PartialLikelihood(dataset, self.fixed, sets, family.ties == "efron")
        return FullLikelihood(dataset, self.fixed, family.scale)

    @property
    def may_degenerate(self) -> bool:
        """Whether late entry can leave the full likelihood with no maximum in the baseline."""
        return isinstance(self.profile, FullLikelihood) and self.profile.cells.is_truncated

    @cached_property
    def surface(self) -> Surface:
        """All that estimation needs. A profile interval would ignore a survey's design."""
        seconds, basis = np.inf if self.dataset.design else self.profile.seconds, self.profile.basis
        return Surface(self.profile, basis.parameters(), seconds=seconds, reach=basis.reach)

    def weighted_scores(self, values: Floats) -> Floats:
        """Return the slopes of each row's weighted share of the likelihood in the coefficients."""
        parameters, found = self.surface.parameters, np.zeros((self.profile.count, len(values)))
        scores = self.profile.by_row(parameters.point_at(values))[1]
        free = parameters.units > 0
        found[:, free] = np.linalg.solve(parameters.matrix[free].T, scores.T).T
        return found * self.dataset.weights[:, None]

    def held_out(self, values: Floats, **rows: Any) -> Floats:
        """Return one person's share of the likelihood of other rows, with their own baseline."""
        fixed = dict(zip(self.names, values, strict=True))
        dataset = replace(self.dataset, design=None, **rows)
        return StepRegression(self.family, dataset, fixed=fixed).profile.by_row(np.empty(0))[0]

    def maximum(self) -> Maximum:
        """Maximise the likelihood, or raise `NoEstimateError` with the reason."""
        # In a large table the last step is far too short to change the curvature.
        tolerance = 1e-9 * len(self.dataset.weights) * (len(self.dataset.weights) > 10_000)
        mode = maximise(self.profile, self.profile.start(), 100, tolerance)
        if not np.isfinite(mode.value):
            raise ConvergenceError(UNSETTLED)
        curvatures, axes = np.linalg.eigh(mode.precision)
        events = self.dataset.weights @ (self.dataset.observed.upper < np.inf)
        if (flat := axes[:, curvatures < FLAT * events]).size:
            self._refuse(mode, flat, events)
        if not mode.converged:
            raise ConvergenceError("The search for the maximum likelihood did not converge.")
        return Maximum(self.surface, mode)

    def _refuse(self, mode: Mode, flat: Floats, events: float) -> None:
        """Explain a flat likelihood, unless it only looks so because a predictor has outliers."""
        profile, parameters = self.profile, self.surface.parameters
        curvatures, axes = np.linalg.eigh(profile.hessian(0 * mode.point))
        if names := parameters.moved_by(axes[:, np.abs(curvatures) < 1e-11 * events], 1e-4):
            raise NoEstimateError(
                f"The data do not determine {listing(names, 12)}. A column must differ between "
                "rows that are at risk together in one stratum, and must not be collinear with "
                "the others."
            )
        way = flat @ flat.T @ mode.point
        if mode.converged and -np.inf < profile(mode.point + way)[0] < mode.value - TIE:
            return
        names = parameters.moved_by(flat, 1e-2)
        signs = dict(
            zip(parameters.names, np.where(parameters.matrix @ way > 0, "+", "-"), strict=True)
        )
        claims = (f"{name} runs to {signs[name]}infinity" for name in names)
        claim = listing(claims, 12) if flat.shape[1] == 1 else f"{listing(names, 12)} run away"
        raise NoEstimateError(
            f"{claim}: the likelihood is monotone, as when a level has no events, or a predictor "
            "puts the events in perfect order. Merge levels, leave the term out, or use "
            "method='map'."
        )

    def solve(self, sampling: Sampling) -> Solution:
        """Find the estimates and their uncertainty."""
        top, design = self.maximum(), self.dataset.design
        found, problems = approximate(top.surface, top.mode, sampling), []
        if design:
            (found, bread), problems = (
                design_based(self, found, top.surface, None),
                doubts(self.dataset),
            )
        known = Uncertainty.of(found, top.surface, None, dict(self.fixed))
        known = replace(known, bread=bread, df=design.df) if design else known
        return Solution(known, top.mode.value, problems, None)
