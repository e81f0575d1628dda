"""A factor of many levels, and predictions for many rows, each beside a plainer fit of ours."""

from typing import Any

import numpy as np
import pandas as pd

import coarse_pp as cp
from benchmarks.speed.measure import Measured, timed, traced
from benchmarks.speed.workloads import formula_for, workload_a

LEVELS = 1_000


def with_levels(rows: int) -> tuple[pd.DataFrame, str, np.ndarray]:
    """Return workload A shifted by a factor of unequal levels, its formula, and the shifts."""
    table, rng = workload_a(rows), np.random.default_rng(1)
    formula, shares = formula_for(table), rng.uniform(1, 4, LEVELS)
    codes, shifts = rng.choice(LEVELS, rows, p=shares / shares.sum()), rng.normal(size=LEVELS)
    table[["lower", "upper"]] += shifts[codes, None]
    return table.assign(site=[f"s{each:03}" for each in codes]), f"{formula} + site", shifts


def many_levels(rows: int) -> Measured:
    """Time the summary, beside that of a million rows with no factor."""
    table, formula, shifts = with_levels(rows)
    ours, summary = timed(lambda: _mle(formula, table).summary(), runs=3)
    levels = summary[summary.index.str.startswith("site")]
    scores = (levels["estimate"] - shifts[1:] + shifts[0]) / levels["std_error"]
    np.testing.assert_array_less(scores.abs(), 5, "The levels' estimates are off.")
    plain = workload_a(1_000_000)
    return Measured(ours, timed(lambda: _mle(formula_for(plain), plain).summary(), runs=3)[0])


def many_levels_memory(rows: int) -> Measured:
    """Measure the peak memory of the fit, beside the size of its design with all the zeros."""
    table, formula, _ = with_levels(rows)
    _mle(formula, table[: rows // 10])
    peak = traced(lambda: _mle(formula, table).summary())[0]
    return Measured(peak / 1e6, 8 * rows * LEVELS / 1e6, "MB")


def prediction(rows: int) -> Measured:
    """Time the mean with its interval in every row, beside the fit itself."""
    table = workload_a(rows)
    peer, fit = timed(lambda: _mle(formula_for(table), table), runs=3)
    ours, found = timed(lambda: fit.predict(table), runs=3)
    columns = np.column_stack([np.ones(rows), table.filter(like="x")])
    variances = np.sum(columns @ np.asarray(fit.vcov)[:-1, :-1] * columns, axis=1)
    np.testing.assert_allclose(found["std_error"], np.sqrt(variances), rtol=1e-6)
    return Measured(ours, peer)


def _mle(formula: str, table: pd.DataFrame) -> Any:
    return cp.fit(formula, table, family="normal", method="mle")
