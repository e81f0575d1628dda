"""The result of `curves` when the response has competing causes."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coarse_pp.data.causes import Failures
from coarse_pp.data.counts import in_words
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Mask
from coarse_pp.errors import DataError, NoEstimateError, choice, listing
from coarse_pp.formula.causes import asked_causes
from coarse_pp.nonparametric.grouping import crossed
from coarse_pp.nonparametric.incidence import Incidence
from coarse_pp.nonparametric.log_rank import LogRank, chi_squared, log_rank, require_room, sandwich
from coarse_pp.nonparametric.result import Curves, read_curve_points
from coarse_pp.nonparametric.sample import Estimator
from coarse_pp.progress import shows_progress
from coarse_pp.results.propagation import Asked


@shows_progress
@dataclass(frozen=True, eq=False, repr=False)
class CompetingCurves(Curves):
    """`Curves` of the first event of any cause, with each cause's cumulative incidence."""

    _observed: Failures
    _incidences: list[Incidence]

    @property
    def causes(self) -> list:
        """Every cause, in the order of the tables."""
        return list(self._observed.causes)

    @property
    def method(self) -> str:
        """The name of the estimator."""
        is_plain = self._estimator is Estimator.KAPLAN_MEIER and not self._observed.is_masked.any()
        return "Aalen-Johansen" if is_plain else f"{super().method}, divided among the causes"

    def incidence(
        self, at: ArrayLike, cause: Any = None, *, prob: float = 0.95, side: str | None = None
    ) -> pd.DataFrame:
        """Return the share of each group that has had an event of each cause by a time.

        Parameters
        ----------
        at : float or sequence of float
        cause : optional
            A cause, ``"a|b"`` for two taken together, or a list of those. By default, each cause.
        prob, side : optional
            As in `survival`.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, indexed by group, by ``cause``
            unless one was named, and by a list `at`. Past the last follow-up the estimate is NaN.
        """
        points, asked = read_curve_points("at", at), Asked(prob, side)
        labels, cells = asked_causes(cause, self.causes)
        found = [
            each.at(time, chosen, asked.scores)
            for each in self._incidences
            for chosen in cells
            for time in points
        ]
        about: dict[str, Any] = {"kind": "incidence", "outcome": self.outcome}
        levels = [self.groups] if self.by else []
        if cause is None or pd.api.types.is_list_like(cause):
            levels.append(labels)
        else:
            about["cause"] = str(labels[0])
        if np.ndim(at):
            levels.append(pd.Index(points, name="at"))
        else:
            about["at"] = float(points[0])
        return asked.table(np.array(found), reduce(crossed, levels or [self.groups]), **about)

    def test(self, cause: Any = None, kind: str | None = None) -> LogRank:
        """Test whether the groups differ in one cause, or else in the first event of any.

        Parameters
        ----------
        cause : optional
            A cause, or ``"a|b"`` for two taken together. Without it, this is `Curves.test`.
        kind : {"hazard", "incidence"}, optional
            ``"hazard"`` is the cause-specific log-rank test, which needs exact times and events
            that are known to be of the cause or not. It is the default where it can be made.
            ``"incidence"`` is Pepe's test, of the areas under the cumulative incidence curves.
            Only the first can be stratified.

        Returns
        -------
        LogRank
            With ``name``, ``statistic``, ``df`` and ``p_value``.

        Raises
        ------
        DataError
            If there is only one group, or the log-rank test cannot be made.
        NoEstimateError
            If the data cannot tell the groups apart, or Pepe's test is asked for with strata.
        """
        if cause is None and kind is None:
            return super().test()
        if cause is None or pd.api.types.is_list_like(cause):
            raise DataError(f"Name one cause to test: {listing(map(repr, self.causes), 20)}.")
        self._require_groups()
        (label,), (chosen,) = asked_causes(cause, self.causes)
        observed, sample = self._observed, self._sample
        is_own, is_other = (observed.cells[each].any(axis=0) for each in (chosen, ~chosen))
        is_known = not (is_own & is_other & observed.is_event).any()
        is_plain = is_known and self._estimator is Estimator.KAPLAN_MEIER
        kind = choice(
            "kind", kind or ("hazard" if is_plain else "incidence"), ["hazard", "incidence"]
        )
        if kind == "incidence":
            return self._test_of_areas(label, chosen)
        if not is_plain:
            raise DataError(
                "The cause-specific log-rank test needs exact times and causes that are not "
                "masked. Use kind='incidence', or compare hazards with cp.fit."
            )
        times = Intervals(sample.observed.lower, np.where(is_own, sample.observed.upper, np.inf))
        sample = replace(sample, observed=times)
        found = log_rank(sample, self._estimator, self._rows, self.groups, self._strata)
        name = found.name.replace("Log-rank test", f"Cause-specific log-rank test of {label!r}")
        return replace(found, name=name)

    def _test_of_areas(self, label: Any, chosen: Mask) -> LogRank:
        """Compare the mean incidences over the span in which every curve is known."""
        if self._strata:
            raise NoEstimateError(
                "Pepe's test of the incidence has no stratified form. Leave strata(...) out of "
                "the formula, or compare hazards."
            )
        sample, ends = self._sample, np.asarray(self._sample.observed)
        require_room(self._rows, len(sample.weights))
        start = max(sample.start, ends[np.isfinite(ends)].min(initial=0))
        end = min(self._followed_to, ends[np.isfinite(ends)].max())
        if end <= start or not all(each.is_determined(chosen) for each in self._incidences):
            raise NoEstimateError(f"The incidence of {label!r} is not determined in every group.")
        means, parts = np.zeros(len(self._rows)), np.zeros((len(sample.weights), len(self._rows)))
        for at, (each, rows) in enumerate(zip(self._incidences, self._rows, strict=True)):
            # A mass that is spread evenly over its cell has this mean time left before the end.
            low, high = each.curve._lower.clip(start), each.curve.steps.upper
            with np.errstate(all="ignore"):
                inside = np.where(high > end, (end - low).clip(0) / (high - low), 1)
            left = np.nan_to_num(inside) * (end - (low + high.clip(max=end)) / 2).clip(0)
            means[at], parts[rows, at], _ = each.share(left / (end - start), chosen)
        sizes = np.array([sample.weights[rows].sum() for rows in self._rows])
        centring = np.diag(sizes) - np.outer(sizes, sizes) / sizes.sum()
        columns = {"mean incidence": means, "excess": centring @ means}
        name = f"Pepe's test of the incidence of {label!r} up to {end:,.6g}"
        variance = centring @ sandwich(sample, parts) @ centring
        return chi_squared(name, columns, variance, sample, self._rows, self.groups)

    def _data_lines(self) -> list[str]:
        events = in_words(self._observed.tally(self._sample.people))
        return [*super()._data_lines(), f"Events: {events}."]


def with_causes(curves: Curves, observed: Failures) -> CompetingCurves:
    """Divide each group's curve among the causes of its rows."""
    incidences = [
        Incidence(curve, observed.cells[:, rows], observed.causes)
        for curve, rows in zip(curves._curves, curves._rows, strict=True)
    ]
    problems = curves.problems + [
        f"The causes {listing(repr(observed.causes[at]) for at in group)} are always masked "
        f"together{f' for {name}' * bool(curves.by)}, so only their total incidence is determined."
        for name, each in zip(curves._names, incidences, strict=True)
        for group in each.inseparable
    ]
    fields: dict[str, Any] = vars(curves) | {"problems": problems}
    return CompetingCurves(**fields, _observed=observed, _incidences=incidences)
