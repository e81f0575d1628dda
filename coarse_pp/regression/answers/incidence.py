"""The answers of a fit with competing causes: of the first event, or of each cause."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from coarse_pp.data.types import FOREVER, Floats, Mask
from coarse_pp.errors import DataError, listing
from coarse_pp.families.competing import Competing
from coarse_pp.families.competing_masses import Precision
from coarse_pp.families.family import Bounds, Parameter, PerParameter
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.causes import asked_causes
from coarse_pp.regression.answers.features import FOR_PRECISE_DRAWS, Feature
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.answers.population import EXACT, Interpolated, averaged

# The kinds that a cause has, each with the kind that takes the same options.
OF_A_CAUSE = {
    "incidence": "cdf",
    "hazard": "hazard",
    "cumulative_hazard": "cumulative_hazard",
    "linear": "linear",
}
# With more parameters, a grid of them would have more points than the rows and draws do.
MOST_INTERPOLATED = 6


class _Sets(NamedTuple):
    lower: Floats
    upper: Floats
    cells: Mask


class _OverGroups(Univariate):
    """A family with a normal effect on its first predictor integrated out. It has no slopes."""

    floor = 0.0

    def __init__(self, base: Univariate, tolerance: float) -> None:
        self.base, self.tolerance, self.name = base, tolerance, base.name
        self.may_never_fail = base.may_never_fail
        self.parameters, self.knots = (
            (*base.parameters, Parameter("sd")),
            getattr(base, "knots", ()),
        )

    def masses(self, sets: Bounds, values: PerParameter) -> Floats:
        lower, upper, *own, sd = np.broadcast_arrays(sets.lower, sets.upper, *values)
        law = averaged(Law(self.base, own), sd, self.tolerance)
        # `Race` asks for densities or for masses, and never for both at once.
        is_exact = np.array_equal(lower, upper)
        return (law.log_density(upper) if is_exact else law.log_mass(lower, upper))[None]

    def lacks_mean(self, *values: Floats) -> Any:
        return self.base.lacks_mean(*values[:-1])


def first_event_law(family: Competing, predictors: list[Floats], tolerance: float = EXACT) -> Law:
    """Return the distribution of the first event, with any unknown group effects integrated out.

    The causes' effects are independent, so each is integrated out of its own cause's survival.
    """
    count, bases = len(family.parameters), family.bases
    values, sds = family.natural(predictors[:count]), predictors[count:]
    precision = Precision(has_slopes=False) if tolerance <= EXACT else Precision(12, 1e-4, False)
    if not any(each.any() for each in sds):
        return Law(Competing(bases, family.causes, precision), values)
    precision = precision._replace(tolerance=max(precision.tolerance, 30 * tolerance))
    wider = Competing([_OverGroups(base, tolerance) for base in bases], family.causes, precision)
    pairs = zip(family.by_cause(values), sds, strict=True)
    return Law(wider, wider.joined([[*own, sd] for own, sd in pairs]))


def log_masses(law: Law, lower: Any, upper: Any, cells: Mask) -> Floats:
    """Return the log masses of sets whose possible causes lie along the first axis of `cells`."""
    arrays = np.broadcast_arrays(lower, upper, *law.values, *cells)
    lower, upper, *rest = (each.flatten() for each in arrays)
    sets = _Sets(lower, upper, np.array(rest[-len(cells) :]))
    return law.family.masses(sets, rest[: -len(cells)])[0].reshape(arrays[0].shape)


class FirstEvent(Feature):
    """A feature of the time of the first event, whatever its cause."""

    family: Competing

    def __init__(self, family: Competing, kind: str, at: Any, given: Any) -> None:
        super().__init__(family, kind, at, given)
        self.cost *= family.leads
        self.is_slow = self.kind.range is None or self.kind.cost > 1

    def _law(self, predictors: list[Floats], tolerance: float, is_mixed: bool = False) -> Law:
        law = first_event_law(self.family, predictors, tolerance or EXACT)
        is_integral = self.kind.cost > 1 or self.kind.needs_mean
        if is_integral and len(law.values) <= MOST_INTERPOLATED:
            return Interpolated(law.family, law.values, tolerance or EXACT)
        return law

    def watch(self, predictors: list[Floats], is_estimate: bool) -> None:
        """Look for tails so heavy that there is no mean."""
        super().watch(predictors[: len(self.family.parameters) + 1], is_estimate)


class OfCauses(FirstEvent):
    """The cumulative incidence, the hazard or the predictor of each of some causes."""

    def __init__(self, family: Competing, kind: str, at: Any, given: Any, cause: Any) -> None:
        if kind not in OF_A_CAUSE:
            raise DataError(
                f"kind={kind!r} describes the first event of any cause. With cause=, the kinds are "
                f"{listing(map(repr, OF_A_CAUSE))}."
            )
        try:
            super().__init__(family, OF_A_CAUSE[kind], at, given)
        except DataError as error:
            raise DataError(str(error).replace("kind='cdf'", "kind='incidence'")) from None
        self.name, (self.labels, self.cells) = kind, asked_causes(cause, family.causes)
        self.is_single = cause is not None and not pd.api.types.is_list_like(cause)
        if kind == "linear" and self.cells.sum() > len(self.cells):
            raise DataError("Each cause has its own linear predictor. Name one at a time.")
        if not self.is_single:
            times = self.points
            self.points = self.labels
            if times is not None:
                self.points = pd.MultiIndex.from_product([self.labels, times])
        self.is_slow = kind == "incidence"
        self.cost *= 10 if self.is_slow else 1

    def about(self, outcome: str) -> dict[str, Any]:
        """Add the cause, if there is only one, and `at`, if that is one number."""
        is_one = self.at[0] is not None and "at" not in getattr(self.points, "names", [])
        own = {"at": float(self.at[0])} if is_one else {}
        return (
            super().about(outcome)
            | own
            | ({"cause": str(self.labels[0])} if self.is_single else {})
        )

    def of_rows(self, predictors: list[Floats], is_rough: bool, **by_row: Floats) -> Floats:
        """Return each row's values, cause after cause."""
        found = [
            each if base is None else np.exp(each - base)
            for each, base in self._parts(predictors, is_rough, by_row)
        ]
        return np.stack(np.broadcast_arrays(*found), axis=-1).clip(*self.nature().range)

    def of_population(self, predictors: list[Floats], shares: Floats, is_rough: bool) -> Floats:
        """Divide the population's events by those at risk of them."""
        if self.name == "cumulative_hazard":
            raise DataError(
                "A cause's cumulative hazard is predicted for rows only. For a population, ask for "
                "its 'incidence' or its 'hazard'."
            )

        def mean(logs: Floats) -> Floats:
            return logsumexp(logs + np.log(shares), axis=-1)

        found = [
            np.sum(each * shares, axis=-1) if base is None else np.exp(mean(each) - mean(base))
            for each, base in self._parts(predictors, is_rough, {})
        ]
        return np.column_stack(found).clip(*self.nature().range)

    def _parts(
        self, predictors: list[Floats], is_rough: bool, by_row: dict[str, Floats]
    ) -> Iterator[tuple[Floats, Floats | None]]:
        """Yield the logs of each answer's numerator and denominator, or the answer and None."""
        law: Any = self._law(predictors, FOR_PRECISE_DRAWS * is_rough)
        given = by_row.get("given", self.given)
        past, points = np.maximum(0 if given is None else given, 0.0), by_row.get("at")
        for cells in self.cells:
            for at in self.at if points is None else [points]:
                if self.name == "linear":
                    yield predictors[cells.argmax()], None
                elif self.name == "incidence":
                    logs = log_masses(law, past, np.clip(at, past, FOREVER), cells)
                    yield np.where(at > past, logs, -np.inf), law.log_after(past)
                elif self.name == "hazard":
                    time = np.clip(at, 1e-300, FOREVER)
                    logs = log_masses(law, time, time, cells)
                    yield np.where(at >= past, logs, -np.inf), law.log_after(time)
                else:
                    yield (
                        _cumulative_hazard(law, cells, past, np.clip(at, past, law.last_failure)),
                        None,
                    )


def _cumulative_hazard(law: Any, cells: Mask, start: Any, end: Any) -> Any:
    """Add up those of some causes, between two times."""
    family, ends = law.family, (start, end)
    total, values = np.zeros(()), family.by_cause(law.values)
    for k in np.flatnonzero(cells):
        alone = Competing([family.bases[k]], [family.causes[k]], family.precision)
        total = total + np.subtract(*map(Law(alone, values[k]).log_after, ends))
    return total
