"""Placing and scaling a regression's internal coordinates, from its family's starting values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.errors import NoEstimateError
from coarse_pp.families.family import Family, Guess, PerParameter, Sample
from coarse_pp.inference.newton import Mode, distinct_modes, follow, maximise
from coarse_pp.inference.target import Funnel, Surface, Target
from coarse_pp.regression.basis import Basis, Predictor, prior_parameters
from coarse_pp.regression.leverage import earned_trust, least_trust
from coarse_pp.regression.likelihood import Likelihood
from coarse_pp.regression.specification import Regression

# Rows whose widths differ by more than this ratio do not count alike in the scale of mu.
UNEQUAL_WIDTHS = 100
# An open row is a wall if it bends the likelihood this many times as much as a barely extreme one.
WALL = 10
TRUST_ROUNDS = 4
# After a step that gains about this much, one of Newton's own usually ends the search.
NEARLY = 1e-4
SECONDS_FOR_A_NODE = 1.5e-6
# With fewer rows, a share's formula and the main one may each explain the same effect.
ROWS_TO_SETTLE_A_SHARE = 5_000


@dataclass(frozen=True, eq=False)
class Start:
    """A regression's likelihood in coordinates whose zero is its family's `guess`.

    Attributes
    ----------
    pilot : ndarray or None
        Where the search ended that settled how far to trust extreme rows, if one was needed.
    has_wall : bool
        Whether that end rests against the limit of an extreme row that is open on its other side.
    parts : sequence of Start
        With coarse predictors, those of the outcome at their stand-ins and of each one's own model.
    """

    regression: Regression
    likelihood: Likelihood
    guess: Guess
    pilot: Floats | None = None
    has_wall: bool = False
    parts: Sequence["Start"] = ()

    @classmethod
    def of(cls, regression: Regression, fixed: Mapping[str, float]) -> "Start":
        """Place and scale the internal coordinates of a regression."""
        dataset, family = regression.dataset, regression.family
        if regression.models:
            parts = [cls.of(each, fixed) for each in (regression.at_stand_ins, *regression.models)]
            bases = [basis for each in parts for basis in each.likelihood.bases]
            likelihood = replace(regression.likelihood, bases=bases)
            return cls(regression, likelihood, parts[0].guess, None, parts[0].has_wall, parts)
        if not (weights := dataset.weights * regression.sides.any(axis=0)).any():
            raise NoEstimateError(
                f"Every row allows {family.anything} of {dataset.outcome}"
                f"{'' if dataset.window is None else ' in its window'}, so the data say nothing."
            )
        own = regression.predictors[family.leads - 1 :]
        least = np.array([least_trust(each.matrix, weights) for each in own])
        if least.min() == 1 and not dataset.others:
            return cls._placed(regression, fixed, [weights] * len(own))
        # Search with extreme rows trusted fully and least, and then as the higher end trusts them.
        climb = partial(cls._climbed, regression, fixed, weights, least)
        with np.errstate(all="ignore"):
            ends = [climb(each) for each in [np.ones_like(least), least][int(least.min() == 1) :]]
            best = max(ends, key=lambda end: np.nan_to_num(end.mode.value, nan=-np.inf))
            for _ in range(TRUST_ROUNDS):
                last, best = best, climb(best.trust, best)
                if np.abs(np.log(best.trust / last.trust)).max() < np.log(100):
                    break
        return best.start

    @classmethod
    def _climbed(
        cls,
        regression: Regression,
        fixed: Mapping[str, float],
        weights: Floats,
        least: Floats,
        trust: Floats,
        last: "_Climb | None" = None,
    ) -> "_Climb":
        """Search with this trust in the rows, and return the trust that they earn at its end.

        Trust is given for the main formula, and then for each other predictor.
        """
        start, family = cls._placed(regression, fixed, list(weights * trust)), regression.family
        likelihood, owners = start.likelihood, _owners(family)
        for basis, owner in zip(likelihood.bases, owners, strict=True):
            basis.resist(weights, least[owner])
        points = start._guesses if family.allows_outliers else [np.zeros(likelihood.size)]
        if last and np.isfinite(last.mode.value):
            pairs = zip(
                last.start.likelihood.predictors(last.mode.point), likelihood.bases, strict=True
            )
            points = [likelihood.step([eta - basis.base for eta, basis in pairs])]
        mode = distinct_modes(likelihood, points)[0]
        eta, earned = likelihood.predictors(mode.point), np.ones_like(least)
        for at, owner in enumerate(owners):
            if least[owner].min() < 1:
                own = earned_trust(likelihood.curvatures(eta, at), weights, least[owner])
                earned[owner] = np.minimum(earned[owner], own)
        has_wall = np.any(~regression.sides.all(axis=0) & (earned[0] > WALL * least[0]))
        if family.scale_at and (mode.converged or not last):
            # Half way to weighted least squares, which would make the columns look collinear.
            widths = family.parameters[family.scale_at].power * eta[family.scale_at]
            earned[0] *= np.exp(-(widths - np.log(UNEQUAL_WIDTHS) - widths.min()).clip(0, 25))
        pilot = mode.point if mode.converged else None
        return _Climb(replace(start, pilot=pilot, has_wall=bool(has_wall)), mode, earned)

    @classmethod
    def _placed(
        cls, regression: Regression, fixed: Mapping[str, float], weights: list[Floats]
    ) -> "Start":
        rows, bases, made = regression.likelihood, [], {}
        for predictor, owner in zip(regression.predictors, _owners(regression.family), strict=True):
            # Predictors of one formula share their columns, if the same values are held still.
            key = owner, *map(fixed.get, predictor.names)
            if key not in made:
                made[key] = Basis(predictor, fixed, weights[owner])
            bases.append(made[key].named(predictor))
        offsets, columns = [each.offset for each in bases], [each.columns for each in bases]
        constants = partial(_best_constants, regression)
        shares = weights[0] / weights[0].sum()
        guess = rows.family.starts(
            Sample(rows.sets, rows.weights, shares, offsets, columns, constants)
        )
        others = guess.other_units or [1.0] * (len(weights) - 1)
        units = [guess.unit] * regression.family.leads + list(others)
        placed = list(map(Basis.placed, bases, guess.levels, units))
        return cls(regression, replace(rows, bases=placed), guess)

    @cached_property
    def prior_scales(self) -> list[tuple[Any, float]]:
        """The level of each predictor's default prior, and its scale."""
        return self.guess.prior_scales()

    @cached_property
    def target(self) -> Target:
        """The likelihood of the whole table, of which `likelihood` may hold only a sample."""
        whole = self.regression.whole
        return whole(self.likelihood.bases) if whole else self.likelihood

    @cached_property
    def surface(self) -> Surface:
        """All that estimation needs of the regression."""
        likelihood, size, funnel = self.likelihood, self.likelihood.size, None
        # A sample's weights tell how many rows it stands for.
        rows = likelihood.weights.sum() if self.regression.whole else len(likelihood.weights)
        pairs = likelihood.family.leads**2 - 1
        seconds = (
            1e-3 + 2e-7 * size**2 + 2e-5 * pairs + rows * (1e-6 + 1e-10 * size**2 + 2e-8 * pairs)
        )
        seconds += rows * self.regression.family.extra_seconds(self.regression.dataset.observed)
        if self.parts:
            nodes = likelihood.sets.cost / len(likelihood.weights)
            seconds = 3 * seconds + rows * nodes * SECONDS_FOR_A_NODE
        if at := likelihood.scale_at:
            direction = prior_parameters(likelihood.bases, ()).matrix[likelihood.parts[at].start]
            funnel = Funnel(likelihood.parts[0], direction)
        elif self._hides_height:
            direction = prior_parameters(likelihood.bases, ()).matrix[0]
            last = likelihood.parts[len(self.regression.predictors) - 1]
            funnel = Funnel(slice(likelihood.parts[1].start, last.stop), direction)
        return Surface(
            self.target,
            likelihood.parameters,
            seconds=seconds,
            limited=self.regression.limits,
            funnel=funnel,
            has_wall=self.has_wall,
            nuisances=self.regression.nuisances,
            reach=likelihood.reach if self.regression.whole else None,
        )

    @property
    def _hides_height(self) -> bool:
        """Whether late entry may hide how much of a spline's hazard came before.

        The more did, the flatter is its logarithm, so the spline's coefficients shrink together.
        """
        regression, (height, *shape) = self.regression, self.likelihood.bases
        is_late = regression.family.has_barrier and regression.dataset.window is not None
        return is_late and height.centred and any(each.size for each in shape)

    @cached_property
    def points(self) -> list[Floats]:
        """One start if the likelihood has a single mode, and several if it may not."""
        if self.target is self.likelihood:
            return self._guesses
        # The sample's modes, each moved to the whole table's with the sample's curvature.
        modes = distinct_modes(self.likelihood, self._guesses)
        moved = [follow(self.target, mode, tolerance=NEARLY) for mode in modes if mode.converged]
        return moved or self._guesses[:1]

    @cached_property
    def _guesses(self) -> list[Floats]:
        likelihood = self.likelihood
        if self.parts:  # The other starts of each part, with the rest at their first.
            firsts = [each._guesses[0] for each in self.parts]
            return [np.concatenate(firsts)] + [
                np.concatenate([*firsts[:at], other, *firsts[at + 1 :]])
                for at, each in enumerate(self.parts)
                for other in each._guesses[1:]
            ]
        starts = [np.zeros(likelihood.size) if self.pilot is None else self.pilot]
        for at in range(likelihood.family.leads, len(likelihood.bases)):
            is_share = likelihood.family.parameters[at].link == "logit"
            is_settled = is_share and len(likelihood.weights) > ROWS_TO_SETTLE_A_SHARE
            if not (
                likelihood.bases[at].predictor.is_shared or is_settled or self.guess.has_one_mode
            ):
                axes = np.eye(likelihood.size)[likelihood.parts[at]][:4]
                starts += [side * axis for axis in axes for side in (1, -1)]
        return starts + [likelihood.step(moves) for moves in self.guess.moves()]


class _Climb(NamedTuple):
    """Placed coordinates, where a search in them ended, and the trust that rows earned there."""

    start: Start
    mode: Mode
    trust: Floats


def _owners(family: Family) -> list[int]:
    """Give each predictor the number of its formula. The main one is 0."""
    return [max(at + 1 - family.leads, 0) for at in range(len(family.parameters))]


def _best_constants(
    regression: Regression,
    family: Family,
    offsets: PerParameter,
    first: list[float],
    units: list,
    sets: Any = None,
) -> list[float] | None:
    """Serve as a sample's `best_constants`. A combinator may give its base other `sets`."""
    observed, weights = sets or regression.dataset.observed, regression.dataset.weights
    constants = [
        Predictor(["Intercept"], np.ones((len(each), 1)), each, {}, is_shared=len(each) == 1)
        for each in offsets
    ]
    held = [{} if unit else {"Intercept": 0.0} for unit in units]
    bases = [Basis(*pair, weights) for pair in zip(constants, held, strict=True)]
    placed = list(map(Basis.placed, bases, first, units))
    likelihood = Likelihood(family, observed, weights, placed)
    mode = maximise(likelihood, np.zeros(likelihood.size))
    if not mode.converged or any(np.linalg.eigvalsh(mode.precision) < 1e-6 * weights.mean()):
        return None
    return list(likelihood.parameters.working(mode.point))
