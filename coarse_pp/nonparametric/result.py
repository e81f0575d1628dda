"""The result of `curves`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coarse_pp.data.counts import count_lines, count_values
from coarse_pp.data.numbers import as_floats
from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import DataError, NoEstimateError, choice, listing, printable, warn
from coarse_pp.nonparametric.contrasts import compare, have_unlike_windows, pair_groups
from coarse_pp.nonparametric.curve import Curve
from coarse_pp.nonparametric.grouping import crossed, group_name, split_rows
from coarse_pp.nonparametric.log_rank import LogRank, Strata, log_rank
from coarse_pp.nonparametric.sample import CurveSample, Estimator
from coarse_pp.progress import shows_progress
from coarse_pp.results.propagation import Asked

# A mean of nondetects gets a warning at this multiple of the highest that its sample allows.
TOO_HIGH = 1.05


@shows_progress
@dataclass(frozen=True, eq=False, repr=False)
class Curves:
    """The distribution of an outcome in each group, with no family assumed.

    An estimate that the data do not determine is NaN, and its limits say what is known. Under
    truncation, each group's estimates are conditional on a value inside the span of its windows,
    which the printout states.

    Attributes
    ----------
    formula, outcome : str
    by : list of str
        What splits the rows into groups.
    groups : Index
        The groups, in the order of every table. With no grouping, the one group is ``"all"``.
    problems : list of str
        The rows that were left out, and whatever else calls for care.
    """

    formula: str
    outcome: str
    by: list[str]
    groups: pd.Index
    problems: list[str]
    _sample: CurveSample
    _estimator: Estimator
    _rows: list[Indices]
    _curves: list[Curve]
    _labels: pd.Index
    _strata: Strata | None

    @property
    def method(self) -> str:
        """The name of the estimator."""
        if self._estimator is Estimator.FLIPPED and not self._sample.has_nondetects:
            return "Reverse-time Kaplan-Meier for right-truncated values"
        return self._estimator.value

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Return each group's size and median.

        Parameters
        ----------
        prob : float
            The probability that each interval holds.

        Returns
        -------
        DataFrame
            ``n``, the ``events`` (``detected``, for left-censored values), and the ``median`` with
            its ``lower`` and ``upper`` limits. For intervals, an event is a finite upper end.
        """
        observed, people = self._sample.observed, self._sample.people
        has_nondetects = self._sample.has_nondetects
        seen = people * (observed.is_exact if has_nondetects else np.isfinite(observed.upper))
        counts = {"n": people, "detected" if has_nondetects else "events": seen}
        totals = {
            name: [int(each[rows].sum()) for rows in self._rows] for name, each in counts.items()
        }
        medians = self.quantile(0.5, prob=prob).drop(columns="std_error")
        return pd.DataFrame(totals, self.groups).assign(
            **medians.rename(columns={"estimate": "median"})
        )

    def survival(
        self, at: ArrayLike, *, prob: float = 0.95, side: str | None = None
    ) -> pd.DataFrame:
        """Return the share of each group above a value, such as those still alive at a time.

        Parameters
        ----------
        at : float or sequence of float
        prob : float
            The probability that each interval holds.
        side : {"lower", "upper"}, optional
            For a one-sided limit. The other end is then that of all possible values.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, indexed by group and by a list
            `at`. The estimate is NaN past the last follow-up, below the lowest detection limit,
            and from either end of the truncation windows outwards.
        """
        points, scores = read_curve_points("at", at), (asked := Asked(prob, side)).scores
        return self._table(lambda curve: curve.survival(points, scores), asked, "survival", at)

    def cdf(self, at: ArrayLike, *, prob: float = 0.95, side: str | None = None) -> pd.DataFrame:
        """Return the share of each group at or below a value.

        Parameters
        ----------
        at, prob, side
            As in `survival`.

        Returns
        -------
        DataFrame
        """
        points, scores = read_curve_points("at", at), -(asked := Asked(prob, side)).scores[::-1]

        def answer(curve: Curve) -> Floats:
            estimate, error, lower, upper = curve.survival(points, scores).T
            return np.column_stack([1 - estimate, error, 1 - upper, 1 - lower])

        return self._table(answer, asked, "cdf", at)

    def quantile(
        self, p: ArrayLike = 0.5, *, prob: float = 0.95, side: str | None = None
    ) -> pd.DataFrame:
        """Return the value at or below which lies a share of each group.

        Parameters
        ----------
        p : float or sequence of float
            Between 0 and 1. The default gives the median.
        prob, side : optional
            As in `survival`.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, indexed by group and by a list
            `p`. A quantile that the curve never reaches is NaN, and such a limit is infinite. The
            standard error is the one that the width of the 95% interval implies.
        """
        shares, scores = read_curve_points("p", p), (asked := Asked(prob, side)).scores
        if not np.all((shares > 0) & (shares < 1)):
            raise DataError(f"p must lie between 0 and 1, not {p!r}.")
        return self._table(
            lambda curve: [curve.quantile(each, scores) for each in shares], asked, "quantile", p
        )

    def mean(
        self, upto: ArrayLike | None = None, *, prob: float = 0.95, side: str | None = None
    ) -> pd.DataFrame:
        """Return each group's mean, or its restricted mean survival time (RMST).

        Parameters
        ----------
        upto : float or sequence of float, optional
            Values above it count as equal to it.
        prob, side : optional
            As in `survival`.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, indexed by group and by a list
            `upto`. For nondetects, the mass below the lowest limit counts as the least detected
            value in the estimate, and as 0 in the lower confidence limit. For k detected values,
            the standard error includes a factor of sqrt(k / (k - 1)).

        Warns
        -----
        FitWarning
            If a mean is NaN, because some of the mass lies in an open end, or if it is well above
            the mean with every nondetect at its limit.
        """
        ends, asked = read_curve_points("upto", np.inf if upto is None else upto), Asked(prob, side)
        kind, scores = "mean" if upto is None else "restricted_mean", asked.scores
        if np.isneginf(ends).any():
            raise DataError("upto cannot be minus infinity.")
        found = self._table(
            lambda curve: [curve.mean(end, scores) for end in ends], asked, kind, upto
        )
        unknown = found["estimate"].isna().to_numpy().reshape(-1, len(ends)).any(axis=1)
        if unknown.any():
            last = self._followed_to
            why = "some values lie below a limit, and nothing says how far"
            if any(ends.min() <= each.sample.window[0] for each in self._curves):
                why = "truncation hides every value up to upto"
            elif last < ends.max():
                why = (
                    f"nothing is known of the values past {last:,.10g}. For a restricted mean, "
                    f"pass upto={last:.10g} or less"
                )
            message = f"The data do not determine the mean{self._of(unknown)}: {why}."
            warn(message)
        highest = np.array([each.sample.highest_mean for each in self._curves])
        if upto is None and (is_high := found["estimate"].to_numpy() > TOO_HIGH * highest).any():
            warn(
                f"The Kaplan-Meier mean{self._of(is_high)} is above the mean with every nondetect "
                "at its limit, since it counts the lowest nondetects as the least detected value. "
                "Estimate it from a distribution, with cp.fit."
            )
        return found

    def contrast(
        self,
        column: str | Mapping[str, Sequence],
        kind: str = "mean",
        at: ArrayLike | None = None,
        *,
        scale: str = "difference",
        prob: float = 0.95,
        side: str | None = None,
    ) -> pd.DataFrame:
        """Compare the groups at each value of a column with that at its first, unadjusted.

        Parameters
        ----------
        column : str or dict
            One of `by`, or it with some values, the reference first, as in ``{"arm": ["b", "a"]}``.
            Groups are compared within each combination of the other columns.
        kind : {"mean", "restricted_mean", "survival"}
        at : float or sequence of float
            The horizon of a restricted mean, or the time of a survival probability.
        scale : {"difference", "ratio"}
        prob, side : optional
            As in `survival`.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower``, ``upper`` and the two-sided ``p_value``, indexed
            by group (apart from the reference) and by a list `at`. If a group's standard error is
            0 or unknown, the limits combine the two groups' own, and the p-value is NaN.

        Warns
        -----
        FitWarning
            If an estimate is NaN, or truncation hides from one group values that the other has.

        Examples
        --------
        >>> data = {"days": [1, 2, 6, 3, 5, 7], "arm": ["a"] * 3 + ["b"] * 3}
        >>> cp.curves("days ~ arm", data).contrast("arm")["estimate"].round(6).to_dict()
        {'b': 2.0}
        """
        kind = choice("kind", kind, ["mean", "restricted_mean", "survival"])
        scale, asked = choice("scale", scale, ["difference", "ratio"]), Asked(prob, side)
        if (at is None) != (kind == "mean"):
            raise DataError("Give at= with kind='restricted_mean' or 'survival', and only then.")
        is_mean, is_ratio = kind != "survival", scale == "ratio"
        if is_mean and is_ratio and self._sample.floor < 0:
            raise DataError("A ratio of means needs values of 0 or more. Use scale='difference'.")
        points = read_curve_points("at", np.inf if at is None else at)
        name, reference, places = pair_groups(self.groups, self.by, column)
        pairs = [(self._curves[own], self._curves[other]) for own, other in places]
        found = np.array(
            [compare(each, x, is_mean, is_ratio, asked.scores) for each in pairs for x in points]
        )
        if any(map(have_unlike_windows, pairs)):
            warn(f"The groups are not comparable: they are conditional on {self._condition}.")
        if np.isnan(found[:, 0]).any():
            last = self._followed_to
            hint = f" Every curve is known up to {last:.10g}." * bool(last < points.max())
            warn(f"The data do not determine every contrast.{hint}")
        groups, compared = self.groups[[own for own, _ in places]], [name, str(reference)]
        table = self._labelled(found[:, :-1], groups, asked, kind, "at", at)
        table.attrs |= {"scale": scale, "compared": compared}
        return table.assign(p_value=found[:, -1])

    def at_risk(self, at: ArrayLike) -> pd.DataFrame:
        """Count the people who have entered by each value, and are known to reach it.

        Parameters
        ----------
        at : float or sequence of float

        Returns
        -------
        DataFrame
            A row for each group and a column for each value. Sampling weights are not counted.
        """
        points = read_curve_points("at", at)
        found = [each.sample.at_risk(points) for each in self._curves]
        return pd.DataFrame(np.rint(found).astype(int), self.groups, pd.Index(points, name="at"))

    def test(self) -> LogRank:
        """Test whether the groups have the same distribution, by the log-rank test.

        Left-censored values are flipped first. Intervals get Sun's scores and their permutation
        variance. Under a survey design, the variance and the degrees of freedom are the design's.
        With ``strata(...)`` in the formula, the groups are compared within each stratum, and the
        scores and their variances are added up (the stratified log-rank test).

        Returns
        -------
        LogRank
            With ``statistic``, ``df``, ``p_value``, ``observed`` and ``expected``.

        Raises
        ------
        DataError
            If there is only one group, or groups times distinct values exceed 50 million.
        NoEstimateError
            If the data cannot tell the groups apart, as when there are no events, or the strata
            are too small for a design's variance.
        """
        self._require_groups()
        return log_rank(self._sample, self._estimator, self._rows, self.groups, self._strata)

    def _require_groups(self) -> None:
        if len(self.groups) < 2:
            raise DataError("A test needs two or more groups, as in 'surv(time, event) ~ arm'.")
        design = self._sample.design
        if design and (
            design.df < len(self.groups) - 1 or any(each.is_one_cluster for each in self._curves)
        ):
            raise NoEstimateError("There are too few clusters to compare these groups.")

    def report(self, path: str | PathLike[str], contrasts: Any = None) -> None:
        """Write a self-contained HTML report.

        Parameters
        ----------
        path : str or path
        contrasts : optional
            Further results to show: a table from `contrast`, `mean`, `survival`, `cdf` or
            `quantile`, a dict from titles to such tables, or a list of them.
        """
        from coarse_pp.report.curves_page import write_report

        write_report(self, path, contrasts)

    def __repr__(self) -> str:
        summary = self.summary()
        table = summary.rename(index=lambda name: printable(str(name)))
        text = table.to_string(float_format="{:.5g}".format, max_rows=60)
        lines = [printable(self.formula), *self._data_lines(), "", text, "", "95% intervals."]
        if summary["median"].isna().any():
            lines[-1] += " A median of NaN lies beyond the values that were seen."
        return "\n".join(lines + [f"Problem: {printable(each)}" for each in self.problems])

    def _data_lines(self) -> list[str]:
        sample = self._sample
        rows, people = len(sample.weights), sample.people.sum()
        extent = f"{rows:,} rows" + f" with a total weight of {people:,.10g}" * bool(people != rows)
        counts = {
            self.outcome: count_values(sample.observed, sample.people, sample.floor or -np.inf)
        }
        design = sample.design.words if sample.design else ""
        lines = [f"{self.method}, {extent}{design}", *count_lines(counts)]
        if self._condition:
            lines.append(f"Truncated: every estimate is conditional on {self._condition}.")
        if self._strata:
            names = listing(self._strata.names)
            lines.append(f"The test is stratified by {names}. Each curve pools the strata.")
        return lines

    @property
    def _condition(self) -> str:
        """What truncation makes the curves conditional on, or nothing."""
        words = [_window_words(*each.sample.window) for each in self._curves]
        if len(set(words)) == 1:
            return words[0] and f"a value {words[0]}"
        named = zip(words, self._names, strict=True)
        return listing((f"a value {each} for {name}" for each, name in named if each), 8)

    @property
    def _followed_to(self) -> float:
        """The value up to which every curve is known."""
        ends = (each.steps.lower[-1] for each in self._curves if np.isinf(each.steps.upper[-1]))
        return min(ends, default=np.inf)

    @property
    def _names(self) -> list[str]:
        """The groups as a legend or a sentence names them."""
        return [group_name(self.by, key) for key in self.groups]

    def _of(self, chosen: np.ndarray) -> str:
        return f" for {listing(np.array(self._names)[chosen])}" if self.by else ""

    def _table(
        self, answer: Callable[[Curve], Any], asked: Asked, kind: str, given: Any
    ) -> pd.DataFrame:
        name = {"quantile": "p", "restricted_mean": "upto"}.get(kind, "at")
        found = np.vstack([answer(each) for each in self._curves])
        return self._labelled(found, self.groups, asked, kind, name, given)

    def _labelled(
        self, found: Floats, index: pd.Index, asked: Asked, kind: str, name: str, given: Any
    ) -> pd.DataFrame:
        """Label the answers of some groups at the points that the option `name` was `given`."""
        about = dict[str, Any](kind=kind, outcome=self.outcome)
        if np.ndim(given):
            points = pd.Index(read_curve_points(name, given), name=name)
            index = crossed(index, points) if self.by else points
        elif given is not None:
            about["at"] = float(read_curve_points(name, given)[0])
        return asked.table(found, index, **about)


def estimate_curves(
    formula: str,
    outcome: str,
    sample: CurveSample,
    keys: pd.DataFrame,
    notes: list[str],
    labels: pd.Index,
    strata: Strata | None,
) -> Curves:
    """Split a sample by the columns of `keys`, and estimate each group's curve."""
    by, estimator = list(keys.columns), sample.estimator
    groups, rows = split_rows(keys)
    problems, curves = list(notes), []
    for key, own in zip(groups, rows, strict=True):
        where = f" for {group_name(by, key)}" if by else ""
        try:
            curve = Curve.of(sample.take(own) if by else sample, estimator)
        except NoEstimateError as error:
            raise NoEstimateError(f"There is no curve{where}. {error}") from None
        if curve.steps.emptied is not None:
            problems.append(
                f"The risk set{where} empties at {curve.steps.emptied:,.6g}, while other rows are "
                "seen only beyond it, so the curve is not determined there. Move the truncation "
                "past it, and leave out the rows that then fall outside."
            )
        if curve.is_one_cluster:
            problems.append(f"The rows{where} lie in one cluster, so their errors are unknown.")
        curves.append(curve)
    return Curves(
        formula, outcome, by, groups, problems, sample, estimator, rows, curves, labels, strata
    )


def _window_words(low: float, high: float) -> str:
    ends = {"above": low, "of at most": high}
    return " and ".join(f"{words} {end:,.6g}" for words, end in ends.items() if np.isfinite(end))


def read_curve_points(option: str, given: Any) -> Floats:
    """Read an option that is a number or a list of numbers."""
    points = np.atleast_1d(as_floats(given, option))
    if points.ndim > 1 or not points.size or np.isnan(points).any():
        raise DataError(f"{option} must be a number or a list of numbers, none of them missing.")
    return points
