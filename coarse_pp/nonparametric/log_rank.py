"""Tests of whether groups share one distribution."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import DataError, NoEstimateError, listing, printable
from coarse_pp.nonparametric.kaplan_meier import EventTable
from coarse_pp.nonparametric.sample import CurveSample, Estimator
from coarse_pp.nonparametric.turnbull import Turnbull
from coarse_pp.progress import counted

MOST_CELLS = 50_000_000  # 400 MB for each table of groups by values
# Each stratum costs a sandwich variance about one of its clusters, which is at most a tenth here.
FEWEST_CLUSTERS = 10
_NAMES = {
    Estimator.KAPLAN_MEIER: "Log-rank test",
    Estimator.FLIPPED: "Log-rank test of the flipped values",
    Estimator.TURNBULL: "Generalised log-rank test (Sun's scores)",
}


@dataclass(frozen=True, eq=False, repr=False)
class LogRank:
    """A test of whether the groups have the same distribution.

    Attributes
    ----------
    name : str
    statistic : float
        Chi-squared. Under a survey design, ``statistic / df`` is referred to an F distribution.
    df : int
    p_value : float
    table : DataFrame
        Each group's ``n``, its ``observed`` and ``expected`` numbers of events or of detected
        values, and their difference, the ``excess``. Of the last three, intervals have the excess.
    """

    name: str
    statistic: float
    df: int
    p_value: float
    table: pd.DataFrame

    @property
    def observed(self) -> pd.Series | None:
        """Each group's number of events, or None for intervals."""
        return self.table.get("observed")

    @property
    def expected(self) -> pd.Series | None:
        """The number that it would have if the groups were alike, or None for intervals."""
        return self.table.get("expected")

    @property
    def sentence(self) -> str:
        """The result in one line."""
        statistic = f"chi-squared {self.statistic:.4g} on {self.df} df"
        return f"{self.name}: {statistic}, p = {self.p_value:.3g}."

    def __repr__(self) -> str:
        table = self.table.rename(index=lambda name: printable(str(name)))
        return f"{self.sentence}\n\n{table.to_string(float_format='{:.5g}'.format)}"


class Strata(NamedTuple):
    """What a test is stratified by, and the number of each row's stratum."""

    names: list[str]
    codes: Indices


class _Excess(NamedTuple):
    """The columns of a test's table, and the excess's variance or else each row's part in it."""

    columns: dict[str, Floats]
    variation: Floats


def log_rank(
    sample: CurveSample,
    estimator: Estimator,
    groups: list[Indices],
    index: pd.Index,
    strata: Strata | None = None,
) -> LogRank:
    """Compare groups, each given by its rows. Scores and variances add up over any strata."""
    name, is_scored = _NAMES[estimator], estimator is Estimator.TURNBULL
    # Truncated rows are not exchangeable, so their scores have no permutation variance.
    is_robust = bool(sample.design) or (is_scored and sample.is_truncated)
    if is_robust:
        require_room(groups, len(sample.weights))
    if estimator is Estimator.FLIPPED and not sample.has_nondetects:
        name = "Log-rank test in reverse time"
    if strata:
        name += f", stratified by {listing(strata.names)}"
        if is_robust:
            _require_large_strata(sample, strata)
    compare = _by_scores if is_scored else _by_risk_sets
    whole = sample.flipped() if estimator is Estimator.FLIPPED else sample
    columns: dict[str, Floats] = {}
    variation = np.zeros((len(sample.weights) if is_robust else len(groups), len(groups)))
    for rows, own, own_groups in _each_stratum(whole, groups, strata):
        try:
            found = compare(own, own_groups, is_robust)
        except NoEstimateError as error:
            if not strata:
                raise
            raise NoEstimateError(f"A stratum has no pooled curve to test by. {error}") from None
        columns = {key: columns.get(key, 0) + each for key, each in found.columns.items()}
        variation[rows if is_robust else slice(None)] += found.variation
    variance = sandwich(sample, variation) if is_robust else variation
    return chi_squared(name, columns, variance, sample, groups, index, bool(strata))


def _each_stratum(
    sample: CurveSample, groups: list[Indices], strata: Strata | None
) -> Iterator[tuple[Indices | slice, CurveSample, list[Indices]]]:
    """Yield each stratum's rows, their sample, and the places of each group among them."""
    if not strata:
        yield slice(None), sample, groups
        return
    owners = np.empty(len(strata.codes), np.intp)
    for group, rows in enumerate(groups):
        owners[rows] = group
    ends = np.cumsum(np.bincount(strata.codes))
    for rows in counted(np.split(np.argsort(strata.codes, kind="stable"), ends[:-1]), len(ends)):
        own = owners[rows]
        yield rows, sample.take(rows), [np.flatnonzero(own == at) for at in range(len(groups))]


def _require_large_strata(sample: CurveSample, strata: Strata) -> None:
    """Refuse strata for which a sandwich variance is too small. One inside a cluster is exact."""
    if design := sample.design:
        pairs = np.unique(np.column_stack([strata.codes, design.clusters]), axis=0)
        sizes = np.bincount(pairs[:, 0], design.copies[pairs[:, 1]])
    else:
        sizes = np.bincount(strata.codes, sample.weights)
    if len(spanning := sizes[sizes > 1]) > 1 and spanning.mean() < FEWEST_CLUSTERS:
        raise NoEstimateError(
            f"The strata of {listing(strata.names)} are too small for a test with a sandwich "
            f"variance, which needs {FEWEST_CLUSTERS} independent rows or clusters in each on "
            "average. Merge some strata, or for matched sets make each one a cluster too."
        )


def chi_squared(
    name: str,
    columns: dict[str, Floats],
    variance: Floats,
    sample: CurveSample,
    groups: list[Indices],
    index: pd.Index,
    is_stratified: bool = False,
) -> LogRank:
    """Test whether the groups' ``excess``, which has this variance, is 0."""
    # On the scale of correlations, a small group is not mistaken for rounding error.
    sizes = np.sqrt(np.diag(variance).clip(0))
    scales = np.divide(1, sizes, out=np.zeros(len(sizes)), where=sizes > 1e-7 * max(sizes.max(), 1))
    values, axes = np.linalg.eigh(variance * np.outer(scales, scales))
    kept = values > 1e-9
    if not (df := int(kept.sum())):
        raise NoEstimateError(
            "The groups cannot be compared, since no value is known to lie beyond one of another "
            f"group{' in the same stratum' * is_stratified}."
        )
    statistic = float(((columns["excess"] * scales) @ axes[:, kept]) ** 2 @ (1 / values[kept]))
    design = sample.design
    columns = {"n": np.array([sample.weights[rows].sum() for rows in groups])} | columns
    p_value = fdtrc(df, design.df, statistic / df) if design else chdtrc(df, statistic)
    name += f", as an F test with {design.df:,} design df" if design else ""
    return LogRank(name, statistic, df, float(p_value), pd.DataFrame(columns, index))


def _by_risk_sets(sample: CurveSample, groups: list[Indices], is_robust: bool) -> _Excess:
    """Count events against the risk sets, with the hypergeometric variance unless `is_robust`."""
    sets = EventTable(sample)
    require_room(groups, len(sets.times))
    events, at_risk = sets.events(), sets.at_risk()
    hazards, shares = events / at_risk, np.array([sets.at_risk(rows) / at_risk for rows in groups])
    observed = np.array([sample.weights[rows] @ sets.is_event[rows] for rows in groups])
    expected = shares @ events
    columns = {"observed": observed, "expected": expected, "excess": observed - expected}
    if is_robust:
        own = sets.residuals(np.ones(len(events)), hazards)
        parts = np.column_stack([-sets.residuals(each, hazards) for each in shares])
        for column, rows in enumerate(groups):
            parts[rows, column] += own[rows]
        return _Excess(columns, parts)
    spread = shares * (events * (at_risk - events) / np.maximum(at_risk - 1, 1))
    return _Excess(columns, np.diag(spread.sum(axis=1)) - spread @ shares.T)


def _by_scores(sample: CurveSample, groups: list[Indices], is_robust: bool) -> _Excess:
    """Score each row under the pooled estimate. An exact row gets its log-rank score."""
    pooled, weights = Turnbull(sample), sample.weights
    survival = pooled.survival
    hazards = 1 - survival[1:] / survival[:-1]
    scores = pooled.scores(-survival * np.append(0, np.cumsum(hazards)))
    sizes = np.array([weights[rows].sum() for rows in groups])
    excess = np.array([weights[rows] @ scores[rows] for rows in groups])
    excess -= sizes * excess.sum() / sizes.sum()
    if is_robust:
        parts = -np.outer(scores, sizes / sizes.sum())
        for column, rows in enumerate(groups):
            parts[rows, column] += scores[rows]
        return _Excess({"excess": excess}, parts)
    pairs = np.diag(sizes) - np.outer(sizes, sizes) / sizes.sum()
    return _Excess({"excess": excess}, weights @ scores**2 / max(sizes.sum() - 1, 1) * pairs)


def require_room(groups: list[Indices], values: int) -> None:
    """Refuse a test that would need too much memory."""
    if len(groups) * values > MOST_CELLS:
        raise DataError(
            f"A test of {len(groups):,} groups on {values:,} values is too large: their product "
            f"may be at most {MOST_CELLS:,}. Compare fewer groups."
        )


def sandwich(sample: CurveSample, parts: Floats) -> Floats:
    """Return the covariance of the weighted totals of the rows' parts."""
    weighted = parts * sample.weights[:, None]
    if not sample.design:
        return weighted.T @ parts
    deviations = sample.design.deviations(weighted)
    return deviations.T @ deviations
