"""Tests of whether groups share one distribution."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import DataError, NoEstimateError, printable
from coarse_pp.nonparametric.kaplan_meier import EventTable
from coarse_pp.nonparametric.sample import CurveSample, Estimator
from coarse_pp.nonparametric.turnbull import Turnbull

MOST_CELLS = 50_000_000  # 400 MB for each table of groups by values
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


def log_rank(
    sample: CurveSample, estimator: Estimator, groups: list[Indices], index: pd.Index
) -> LogRank:
    """Compare groups, each given by its rows of the sample."""
    if estimator is Estimator.TURNBULL:
        columns, variance = _by_scores(sample, groups)
    else:
        is_flipped = estimator is Estimator.FLIPPED
        columns, variance = _by_risk_sets(sample.flipped() if is_flipped else sample, groups)
    return chi_squared(_NAMES[estimator], columns, variance, sample, groups, index)


def chi_squared(
    name: str,
    columns: dict[str, Floats],
    variance: Floats,
    sample: CurveSample,
    groups: list[Indices],
    index: pd.Index,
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
            "group."
        )
    statistic = float(((columns["excess"] * scales) @ axes[:, kept]) ** 2 @ (1 / values[kept]))
    design = sample.design
    columns = {"n": np.array([sample.weights[rows].sum() for rows in groups])} | columns
    p_value = fdtrc(df, design.df, statistic / df) if design else chdtrc(df, statistic)
    name += f", as an F test with {design.df:,} design df" if design else ""
    return LogRank(name, statistic, df, float(p_value), pd.DataFrame(columns, index))


def _by_risk_sets(sample: CurveSample, groups: list[Indices]) -> tuple[dict[str, Floats], Floats]:
    """Count events against the risk sets, with the hypergeometric variance or the design's."""
    sets = EventTable(sample)
    require_room(groups, len(sample.weights if sample.design else sets.times))
    events, at_risk = sets.events(), sets.at_risk()
    hazards, shares = events / at_risk, np.array([sets.at_risk(rows) / at_risk for rows in groups])
    observed = np.array([sample.weights[rows] @ sets.is_event[rows] for rows in groups])
    expected = shares @ events
    if sample.design:
        own = sets.residuals(np.ones(len(events)), hazards)
        parts = np.column_stack([-sets.residuals(each, hazards) for each in shares])
        for column, rows in enumerate(groups):
            parts[rows, column] += own[rows]
        variance = sandwich(sample, parts)
    else:
        spread = shares * (events * (at_risk - events) / np.maximum(at_risk - 1, 1))
        variance = np.diag(spread.sum(axis=1)) - spread @ shares.T
    return {"observed": observed, "expected": expected, "excess": observed - expected}, variance


def _by_scores(sample: CurveSample, groups: list[Indices]) -> tuple[dict[str, Floats], Floats]:
    """Score each row under the pooled estimate. An exact row gets its log-rank score."""
    pooled, weights = Turnbull(sample), sample.weights
    survival = pooled.survival
    hazards = 1 - survival[1:] / survival[:-1]
    scores = pooled.scores(-survival * np.append(0, np.cumsum(hazards)))
    sizes = np.array([weights[rows].sum() for rows in groups])
    excess = np.array([weights[rows] @ scores[rows] for rows in groups])
    excess -= sizes * excess.sum() / sizes.sum()
    if sample.design or sample.is_truncated:
        # The rows are not exchangeable, so the permutation variance does not hold.
        require_room(groups, len(weights))
        parts = -np.outer(scores, sizes / sizes.sum())
        for column, rows in enumerate(groups):
            parts[rows, column] += scores[rows]
        return {"excess": excess}, sandwich(sample, parts)
    pairs = np.diag(sizes) - np.outer(sizes, sizes) / sizes.sum()
    return {"excess": excess}, weights @ scores**2 / (sizes.sum() - 1) * pairs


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
