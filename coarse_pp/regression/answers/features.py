"""The features of a number's distribution that can be predicted or averaged."""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from coarse_pp.data.numbers import as_floats
from coarse_pp.data.types import FOREVER, Floats
from coarse_pp.errors import DataError, NoEstimateError, suggestion, warn
from coarse_pp.families.links import Range
from coarse_pp.families.univariate import Univariate
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.answers.mixture import Mixture
from coarse_pp.regression.answers.population import EXACT, FOR_DRAWS, averaged, smeared_quantile
from coarse_pp.regression.answers.question import Question
from coarse_pp.results.propagation import Nature

# The share of draws without a mean from which a warning says so.
NOTABLE_SHARE = 0.01
# The tolerance of draws whose quantity may be far better known than any one row's distribution.
FOR_PRECISE_DRAWS = 1e-5
PROBABILITY, VALUE = "a probability between 0 and 1", "a value of the outcome"
SHARE, POSITIVE = Range(0, 1), Range(0)


def _mean(law: Law, at: None, given: Any) -> Floats:
    return law.mean() if given is None else law.restricted_mean(np.inf, given)


def _quantile(law: Law, at: Any, given: Any) -> Floats:
    return law.quantile(0.5 if at is None else at, given)


def _remaining(law: Law, at: Any, given: Any) -> Floats:
    return (_mean if at is None else _quantile)(law, at, given) - given


def _log_survival(law: Law, at: Any, given: Any) -> Floats:
    at = np.minimum(at, law.last_failure)
    if given is None:
        return law.log_after(at)
    return np.minimum(law.log_after(np.maximum(at, given)) - law.log_after(given), 0)


def _cdf(law: Law, at: Any, given: Any) -> Floats:
    at = np.floor(at) if law.family.discrete else np.minimum(at, law.last_failure)
    if given is None:
        return np.exp(law.log_mass(-np.inf, at))
    return np.exp(np.minimum(law.log_after(given, at) - law.log_after(given), 0))


def _hazard(law: Law, at: Any, given: Any) -> Floats:
    # A count is at risk of its own value. Just above a floor, a hazard has its limit there.
    at = at if law.family.discrete else np.where(at == law.family.floor, at + 1e-300, at)
    at = np.minimum(at, law.last_failure)
    at_risk = law.log_after(np.ceil(at) - 1 if law.family.discrete else at)
    found = np.exp(law.log_density(at) - at_risk)
    return found if given is None else np.where(at < given + law.family.discrete, 0, found)


class Kind(NamedTuple):
    """How a feature follows from a distribution, `at` and `given`.

    Attributes
    ----------
    takes : str or None
        What `at` is, in words.
    range : Range or None
        Where the feature lies, unless that is the outcome's own range.
    """

    of: Callable[[Law, Any, Any], Floats]
    takes: str | None = None
    range: Range | None = None
    needs_mean: bool = False
    cost: int = 1


KINDS = {
    "mean": Kind(_mean, needs_mean=True),
    "median": Kind(_quantile),
    "quantile": Kind(_quantile, PROBABILITY),
    "cdf": Kind(_cdf, VALUE, SHARE),
    "survival": Kind(lambda *each: np.exp(_log_survival(*each)), VALUE, SHARE),
    "hazard": Kind(_hazard, VALUE, POSITIVE),
    "cumulative_hazard": Kind(lambda *each: 0 - _log_survival(*each), VALUE, POSITIVE),
    "restricted_mean": Kind(lambda law, *ends: law.restricted_mean(*ends), VALUE, cost=5),
    "remaining_life": Kind(_remaining, PROBABILITY, POSITIVE, cost=5),
    "cured": Kind(lambda law, _, given: np.exp(_log_survival(law, FOREVER, given)), range=SHARE),
    "linear": Kind(lambda law, *_: law.linear(), range=Range()),
    "gini": Kind(lambda law, *_: law.gini(), range=SHARE, needs_mean=True, cost=150),
}


class Feature(Question):
    """One of the `KINDS`. `at` is a number, a list of them or a column, and `given` no list."""

    is_smoothed = False

    def __init__(self, family: Univariate, kind: str, at: Any, given: Any) -> None:
        self.family, self.name = family, str(kind).lower()
        if self.name not in KINDS:
            raise DataError(f"There is no prediction of kind {kind!r}. {suggestion(kind, KINDS)}")
        self.kind, self.lacking = KINDS[self.name], 0.0
        if self.name == "remaining_life":
            if given is None:
                raise DataError("The remaining life needs given=, the life so far.")
            self.kind = (
                self.kind if at is not None else self.kind._replace(takes=None, needs_mean=True)
            )
        if self.name == "cured" and not family.may_never_fail:
            raise DataError(
                f"Under the {family.name} family everyone has the event in the end. For a cured "
                "share, fit a family such as 'cured(weibull)'."
            )
        if self.name == "cured" and at is not None:
            raise DataError("The cured share takes no at=. For survivors to a time, use given=.")
        if self.kind.takes is None and at is not None:
            raise DataError(
                f"A {self.name} takes no at=. Choose the kind 'quantile', 'cdf' or 'survival'."
            )
        if given is not None and self.name in ("linear", "gini"):
            raise DataError(f"given= does not apply to kind={self.name!r}. Leave it out.")
        if self.name == "gini" and family.floor < 0:
            raise DataError(
                f"A Gini coefficient needs values from 0 up, unlike the {family.name} family's."
            )
        options = {"at": at, "given": given}
        self.columns = {name: each for name, each in options.items() if isinstance(each, str)}
        self.at: Any = [None]
        if self.kind.takes and "at" not in self.columns:
            self.at = self.checked("at", at)
            self.points = pd.Index(self.at, name="at") if np.ndim(at) else None
        if np.ndim(given):
            raise DataError("given= takes one number, or the name of a column.")
        self.given = (
            None if given is None or "given" in self.columns else self.checked("given", given)[0]
        )
        is_slow = given is not None and self.kind.range is None
        self.cost = max(self.kind.cost, 5 * is_slow)

    def checked(self, option: str, given: Any) -> Floats:
        """Return the values of ``at`` or ``given``, or refuse them."""
        wanted = self.kind.takes if option == "at" else f"{VALUE} that can be exceeded"
        shown = f"the column {self.columns[option]!r}" if option in self.columns else repr(given)
        lists = " or a list of them" * (option == "at")
        refusal = DataError(
            f"For kind={self.name!r}, {option} must be {wanted}{lists}, not {shown}."
        )
        try:
            points = np.atleast_1d(as_floats(given, option))
        except (TypeError, ValueError):
            raise refusal from None
        valid = (points > 0) & (points < 1) if wanted == PROBABILITY else ~np.isnan(points)
        valid &= option == "at" or points < self.family.ceiling
        if points.ndim > 1 or not (points.size or option in self.columns) or not valid.all():
            raise refusal
        return points

    def about(self, outcome: str) -> dict[str, Any]:
        """Add `at` and `given`, if each is one number or names a column."""
        numbers = {"at": self.at[0] if self.points is None else None, "given": self.given}
        own = {name: float(each) for name, each in numbers.items() if each is not None}
        return super().about(outcome) | own | self.columns

    def nature(self) -> Nature:
        """Describe the values."""
        family, is_quantile = self.family, self._is_quantile
        is_open = self.kind.range in (None, POSITIVE) and self.name != "restricted_mean"
        is_heavy = (is_open and (family.is_positive or self.kind.range == POSITIVE)) or (
            is_quantile and len(family.parameters) > 2
        )
        ends = self.kind.range or Range(family.floor, family.ceiling)
        is_smooth = self.is_smoothed or not (is_quantile and family.discrete)
        # No slope shows how near a quantile is to infinity.
        is_curved = family.may_never_fail and is_quantile
        return Nature(ends, is_smooth, is_heavy, is_curved)

    @property
    def _is_quantile(self) -> bool:
        return self.name == "median" or self.kind.takes == PROBABILITY

    def smoothed(self) -> "Feature":
        """Return the same quantile with a fraction added to each count, so that it has no jumps."""
        other, is_remaining = copy(self), self.name == "remaining_life"
        other.kind = self.kind._replace(
            of=lambda law, at, given: (
                smeared_quantile(law, at or 0.5, given) - (given if is_remaining else 0)
            )
        )
        other.is_smoothed = True
        return other

    def of_rows(self, predictors: list[Floats], is_rough: bool, **by_row: Floats) -> Floats:
        """Evaluate each row's distribution, with any unknown group effect integrated out."""
        is_plain = self.cost == 1 and self.given is None and not by_row and self.name != "hazard"
        law = self._law(predictors, (FOR_DRAWS if is_plain else FOR_PRECISE_DRAWS) * is_rough)
        given, points = (
            by_row.get("given", self.given),
            [by_row["at"]] if "at" in by_row else self.at,
        )
        found = [np.broadcast_to(self.kind.of(law, at, given), law.shape) for at in points]
        return np.stack(found, axis=-1)

    def of_population(self, predictors: list[Floats], shares: Floats, is_rough: bool) -> Floats:
        """Evaluate the mixture of the rows' distributions."""
        # A shape adds an axis to the interpolation, which a search cannot afford to make fine.
        is_costly = self._is_quantile and self.given is None and len(self.family.parameters) > 2
        tolerance = (FOR_DRAWS if is_costly else FOR_PRECISE_DRAWS) * is_rough
        law = Mixture.of(self._law(predictors, tolerance, True), shares)
        return np.column_stack([self.kind.of(law, at, self.given) for at in self.at])

    def _law(self, predictors: list[Floats], tolerance: float, is_mixed: bool = False) -> Law:
        *eta, sd = predictors
        is_slow = self.cost > 1 and not (is_mixed and self.name == "gini")
        is_slow |= is_mixed and self.family.discrete and self._is_quantile
        return averaged(Law(self.family, self.family.natural(eta)), sd, tolerance or EXACT, is_slow)

    def watch(self, predictors: list[Floats], is_estimate: bool) -> None:
        """Look for tails so heavy that there is no mean."""
        if self.kind.needs_mean:
            lacking = self.family.lacks_mean(*self.family.natural(predictors[:-1]))
            share = np.atleast_2d(lacking).mean(axis=0).max()
            if is_estimate and share:
                raise self._no_mean()
            self.lacking = max(self.lacking, share)

    def announce(self, is_posterior: bool) -> None:
        """Say so if some draws have no mean."""
        if is_posterior and self.lacking >= 0.5:
            raise self._no_mean()
        if self.lacking >= NOTABLE_SHARE:
            treatment = (
                "an infinite mean" if self.family.is_positive else "their centre in its place"
            )
            safer = "restricted mean" if self.family.may_never_fail else "median"
            warn(
                f"The mean may not exist: in up to {self.lacking:.0%} of the draws, "
                f"{self._heavy_tail}. Those draws give {treatment}. The {safer} is safer."
            )

    @property
    def _heavy_tail(self) -> str:
        return f"the {self.family.name} family's {self.family.why_no_mean}"

    def _no_mean(self) -> NoEstimateError:
        instead = (
            "the mean up to a time, with kind='restricted_mean' and at=, or for kind='survival', "
            "'cured' or 'median'"
            if self.family.may_never_fail
            else "the median, with kind='median'"
        )
        return NoEstimateError(
            f"The mean does not exist, because {self._heavy_tail}. Ask for {instead}."
        )
