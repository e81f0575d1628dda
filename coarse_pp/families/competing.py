"""Competing causes: each has its own hazard, and only the first event is seen."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate, pairwise, zip_longest
from typing import Any

import numpy as np

from coarse_pp.data.causes import Cause
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import listing
from coarse_pp.families.competing_masses import (
    Precision,
    Race,
    first_event,
    needs_integral,
    second_derivatives,
)
from coarse_pp.families.family import Bounds, Guess, Parameter, PerParameter, Sample
from coarse_pp.families.univariate import Univariate

# A search that ends with a row's cumulative hazard this small was taking it to 0.
VANISHED = 1e-6
# Second derivatives are held for at most so many rows times pairs, and found for so many rows.
MOST_BENDS, ROWS, ROWS_WITH_INTEGRALS = 30_000_000, 10_000, 1_000
# For each parameter. A spline's profiles reach where it would fall, and are very slow there.
SECONDS, SECONDS_FOR_AN_INTEGRAL = 4e-7, (1e-5, 5e-4)
_FEW_EVENTS = "this cause has too few events, or too few different times, to bound it"


class Competing(Univariate):
    """The time of the first event, where each cause has the hazard of its own base family.

    Sets that have `cells`, as `Failures` do, also say which causes the event may have had. The
    parameters are each cause's first, which take the main formula, and then each cause's others.
    """

    floor = 0.0
    why_flat = "the times are too coarse, or too many causes are masked, to tell the hazards apart"

    def __init__(
        self,
        bases: Sequence[Univariate],
        causes: Sequence[Cause],
        precision: Precision = Precision(),  # noqa: B008
    ) -> None:
        self.bases, self.causes, self.precision = list(bases), list(causes), precision
        self.has_barrier = any(base.has_barrier for base in bases)
        self.name, self.leads, self.why_no_mean = bases[0].name, len(bases), bases[0].why_no_mean
        self.proportional = bases[0].proportional
        self.may_never_fail = all(base.may_never_fail for base in bases)
        counts = [len(base.parameters) for base in bases]
        # Each parameter's cause, and its position among that cause's.
        self.slots = [(k, 0) for k in range(self.leads)]
        self.slots += [(k, at) for k, count in enumerate(counts) for at in range(1, count)]
        own = [(causes[k], bases[k].parameters[at]) for k, at in self.slots]
        self.parameters = tuple(_of_cause(*each) for each in own)
        self.prefixes = [f"{causes[k]}:{bases[k].prefixes[at]}" for k, at in self.slots]
        self.ratios = {
            kind: formula and partial(self._log_ratios, formula)
            for kind, formula in bases[0].ratios.items()
            if not kind.endswith("mean")
        }
        self.restated = {
            f"{cause}:{name}": row._replace(source=f"{cause}:{row.source}")
            for cause, base in zip(causes, bases, strict=True)
            for name, row in base.restated.items()
            if row.source != "Intercept"
        }
        self.combined = {
            f"{cause}:{name}": row._replace(sources=[f"{cause}:{each}" for each in row.sources])
            for cause, base in zip(causes, bases, strict=True)
            for name, row in base.combined.items()
        }

    def __reduce__(self) -> tuple:
        return Competing, (self.bases, self.causes, self.precision)

    def by_cause(self, values: PerParameter) -> list[list[Any]]:
        """Deal out something of each parameter, in the order of each cause's own family."""
        ends = accumulate((len(base.parameters) - 1 for base in self.bases), initial=self.leads)
        return [[values[k], *values[slice(*part)]] for k, part in enumerate(pairwise(ends))]

    def joined(self, by_cause: Any) -> list[Any]:
        """Undo `by_cause`."""
        return [by_cause[k][at] for k, at in self.slots]

    def masses(self, sets: Any, values: PerParameter) -> Floats:
        """Integrate the overall survival times the hazards of each row's causes."""
        own = self.by_cause([np.atleast_1d(each) for each in values])
        race = Race(self.bases, own, self.precision)
        value, slopes = first_event(race, sets.lower, sets.upper, self.cells(sets))
        rows = np.zeros((1 + len(values), len(value)))
        rows[0] = value
        if self.precision.has_slopes:
            rows[1:] = self.joined(slopes)
        return rows

    def bends(self, sets: Any, eta: PerParameter, moving: Iterable[int]) -> Iterator[Floats]:
        """Combine the bases' own, which takes far fewer passes than differences of the whole."""
        cells, count, size = self.cells(sets), len(sets.lower), len(eta)
        if count * size**2 > MOST_BENDS:
            yield from super().bends(sets, eta, moving)
            return
        found, eta = np.empty((size, size, count)), [np.atleast_1d(each) for each in eta]
        order = np.concatenate(self.by_cause(range(size)))
        step = ROWS_WITH_INTEGRALS if needs_integral(sets.lower, sets.upper, cells).any() else ROWS
        for rows in (slice(at, at + step) for at in range(0, count, step)):
            own = self.by_cause([each[rows] if len(each) > 1 else each for each in eta])
            ends = sets.lower[rows], sets.upper[rows]
            found[order[:, None], order, rows] = second_derivatives(
                self.bases, own, *ends, cells[:, rows]
            )
        yield from (found[at] for at in moving)

    def extra_seconds(self, sets: Any) -> float:
        """Allow for the many parameters, and for the rows that need an integral."""
        share = needs_integral(sets.lower, sets.upper, self.cells(sets)).mean()
        is_spline = any(getattr(base, "knots", None) for base in self.bases)
        return float(SECONDS + share * SECONDS_FOR_AN_INTEGRAL[is_spline]) * len(self.parameters)

    def starts(self, sample: Sample) -> Guess:
        """Start each cause as if the others' events were censored, and it had every masked one."""
        guesses, sets = [], sample.sets
        times = map(sets.of_cause, range(self.leads))
        parts = self.bases, times, self.by_cause(sample.offsets), self.by_cause(sample.columns)
        for base, own, offsets, columns in zip(*parts, strict=True):
            constants = partial(sample.best_constants, sets=own)  # type: ignore[call-arg]
            alone = replace(sample, sets=own, offsets=offsets, columns=columns)
            guesses.append(base.starts(replace(alone, best_constants=constants)))
        masked, known = (sample.weights @ each for each in (sets.is_masked, sets.alone.any(axis=0)))
        return _EachCause(self, guesses, masked > known)

    def widths(self, sets: Any, eta: PerParameter, shares: Floats | None = None) -> Any:
        """Return those of each cause's family."""
        pairs = zip(self.bases, self.by_cause(eta), strict=True)
        return self.joined([base.widths(sets, own, shares) for base, own in pairs])

    @np.errstate(all="ignore")
    def lacks_mean(self, *values: Floats) -> Any:
        """Mark where no cause has a mean, and together their tails fall no faster than 1 / t."""
        pairs = zip(self.bases, self.by_cause(values), strict=True)
        *arrays, lacks = np.broadcast_arrays(
            *values, np.all(np.broadcast_arrays(*(b.lacks_mean(*own) for b, own in pairs)), axis=0)
        )
        if not lacks.any():
            return lacks
        near, far = (
            self.masses(Intervals(np.full(lacks.size, end), np.inf), [*map(np.ravel, arrays)])[0]
            for end in (1e100, 1e200)
        )
        return lacks & (far - near >= np.log(1e-100)).reshape(lacks.shape)

    @np.errstate(all="ignore")
    def quantile(self, log_tail: Floats, is_upper: Mask, values: PerParameter) -> Floats | None:
        """Search between the times at which one cause has a share, and all, of the hazard."""
        from scipy.optimize.elementwise import find_root  # slow to import

        hazard = -np.where(is_upper, log_tail, np.log1p(-np.exp(log_tail)))
        pairs = list(zip(self.bases, self.by_cause(values), strict=True))
        ends: list[Any] = []
        for own in (0.99 * hazard / self.leads, 1.01 * hazard):
            tail = np.minimum(-own, np.log(-np.expm1(-own)))
            times = [base.quantile(tail, own > np.log(2), each) for base, each in pairs]
            if any(each is None for each in times):
                return None
            ends.append(np.log(np.min(np.broadcast_arrays(*times), axis=0)))  # type: ignore[arg-type]

        def excess(log_time: Floats, target: Floats, *values: Floats) -> Floats:
            sets = Bounds(np.exp(log_time), np.full(len(log_time), np.inf))
            pairs = zip(self.bases, self.by_cause(values), strict=True)
            return np.log(-sum(base.masses(sets, own)[0] for base, own in pairs) / target)

        low, high, *rest = (each.flatten() for each in np.broadcast_arrays(*ends, hazard, *values))
        close = {"xatol": self.precision.tolerance / 100, "fatol": self.precision.tolerance / 100}
        root = find_root(excess, (low, high), args=tuple(rest), tolerances=close)
        return np.exp(root.x).reshape(np.broadcast(hazard, *ends).shape)

    def columns(self, sets: Intervals) -> list[Floats]:
        """Return the ends, and the causes as one number."""
        return [*super().columns(sets), 2.0 ** np.arange(self.leads) @ self.cells(sets)]

    def kinds(self, sets: Any) -> list[Mask]:
        """Mark the events of each cause, the masked ones, and the censored rows."""
        return [*sets.alone, sets.is_masked, ~sets.is_event]

    def why_undetermined(self, sets: Any, is_free: list[bool]) -> list[tuple[list[int], str]]:
        """Describe causes that are always masked together, unless fixed values tell them apart."""
        free = [all(own) for own in self.by_cause(is_free)]
        together = ([k for k in group if free[k]] for group in sets.inseparable())
        return [
            (
                [at for at, (k, _) in enumerate(self.slots) if k in group],
                f"the causes {listing(repr(self.causes[k]) for k in group)} are always masked "
                "together, so no event tells them apart. Merge them into one cause",
            )
            for group in together
            if len(group) > 1
        ]

    def why_no_maximum(
        self, sets: Any, eta: PerParameter, flat: list[str], far: list[str]
    ) -> str | None:
        """Explain a search that took some cause's hazard to 0, in all rows or in some."""
        ends = np.where(sets.is_event, sets.upper, sets.lower)
        last = Intervals(np.full(len(ends), ends.max()), np.inf)
        parts, reasons = zip(self.causes, self.bases, self.by_cause(eta), strict=True), []
        for (cause, base, own), alone in zip(parts, sets.alone, strict=True):
            names = [name for name in flat if name.startswith(f"{cause}:")]
            is_gone = base.rows(last, own)[0] > -VANISHED
            start = f"There is no finite estimate of {listing(names, 12)}: the hazard of {cause!r}"
            if names and is_gone.any() and not alone.any():
                reasons.append(
                    f"{start} runs to 0, since the data are best explained without a cause that "
                    "is always masked. Leave it out, or merge it with another."
                )
            elif names and is_gone.any() and not (is_gone & alone).any():
                reasons.append(
                    f"{start} runs to 0 in rows where no event is known to have that cause, such "
                    "as a level with none. Merge rare levels or causes, or leave the term out."
                )
        return " ".join(reasons) or None

    def problems(self, sets: Any, weights: Floats, fitted: Callable[[], PerParameter]) -> list[str]:
        """List the doubts of each cause's family."""
        eta = cache(lambda: self.by_cause(fitted()))
        return [
            f"For the cause {self.causes[k]!r}: {text}"
            for k, base in enumerate(self.bases)
            for text in base.problems(sets.of_cause(k), weights, lambda k=k: eta()[k])  # type: ignore[misc]
        ]

    def cells(self, sets: Any) -> Mask:
        """Return the causes that each row allows. Plain intervals allow them all."""
        cells = getattr(sets, "cells", None)
        return np.ones((self.leads, len(sets.lower)), bool) if cells is None else cells

    def _log_ratios(self, formula: Callable, coefficients: Floats, *others: Floats) -> Floats:
        """Apply a base's formula to each cause's coefficients, which lie side by side."""
        taken = zip(self.slots[self.leads :], self.parameters[self.leads :], strict=True)
        owners = [k for (k, _), each in taken if not each.spares_ratios]
        found = [
            formula(own, *(each for each, owner in zip(others, owners, strict=True) if owner == k))
            for k, own in enumerate(np.split(coefficients, self.leads, axis=-1))
        ]
        return np.concatenate(found, axis=-1)


def _of_cause(cause: Cause, own: Parameter) -> Parameter:
    """Rename a parameter. It no longer sets the width of the whole, or leads to a limit of it."""
    why = _FEW_EVENTS if own.power else own.why_unbounded
    name = f"{cause}:{own.name}"
    return Parameter(
        name, own.link, own.meaning, why_unbounded=why, spares_ratios=own.spares_ratios
    )


class _EachCause(Guess):
    def __init__(self, family: Competing, guesses: list[Guess], is_mostly_masked: bool) -> None:
        self.family, self.guesses, self.is_mostly_masked = family, guesses, is_mostly_masked
        self.levels = family.joined([each.levels for each in guesses])
        self.unit = float(np.exp(np.mean(np.log([each.unit for each in guesses]))))
        self.units = [
            [each.unit, *(each.other_units or [1.0] * (len(each.levels) - 1))] for each in guesses
        ]
        self.has_one_mode = not is_mostly_masked and all(each.has_one_mode for each in guesses)
        self.other_units = family.joined(self.units)[family.leads :]

    def moves(self) -> list[PerParameter]:
        """Make the causes' own moves together. Masked events may also be shared in other ways."""
        still = [[0.0] * len(each) for each in self.units]
        moves = [
            [rest if own is None else own for own, rest in zip(step, still, strict=True)]
            for step in zip_longest(*(each.moves() for each in self.guesses))
        ]
        for k, units in enumerate(self.units if self.is_mostly_masked else []):
            for side in (-1, 1):
                own = [
                    side * unit * (at == min(1, len(units) - 1)) for at, unit in enumerate(units)
                ]
                moves.append([*still[:k], own, *still[k + 1 :]])
        return list(map(self.family.joined, moves))

    def prior_scales(self) -> list[tuple[Any, float]]:
        return self.family.joined([each.prior_scales() for each in self.guesses])
