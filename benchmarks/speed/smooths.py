"""Penalised smooths by maximum likelihood, beside mgcv's bam."""

import numpy as np
import pandas as pd

import coarse_pp as cp
from benchmarks.speed import peers
from benchmarks.speed.measure import Measured, timed

SLOPES = {"x3": 0.25, "x4": 0.5, "x5": -0.25}
COMPARED_ROWS = 50


def workload_j(rows: int, seed: int = 0) -> pd.DataFrame:
    """Two curves and three linear terms, with standard normal noise, in bins of width 1."""
    rng = np.random.default_rng(seed)
    x1, x2 = rng.uniform(-2, 2, (2, rows))
    table = pd.DataFrame({"x1": x1, "x2": x2, "x3": rng.normal(size=rows)})
    table[["x4", "x5"]] = rng.integers(2, size=(rows, 2))
    mean = np.sin(2 * x1) + x2**2 / 2 + table[list(SLOPES)] @ list(SLOPES.values())
    lower = np.floor(mean + rng.normal(size=rows))
    return table.assign(lower=lower, upper=lower + 1)


def fitted(table: pd.DataFrame) -> cp.Fit:
    """Fit, and make the default summary."""
    formula = "interval(lower, upper) ~ s(x1) + s(x2) + x3 + x4 + x5"
    fit = cp.fit(formula, table, family="normal", method="mle")
    fit.summary()
    return fit


def beside_bam(rows: int) -> Measured:
    """Time the fit from a data frame. Fitted values must be within one of bam's standard errors."""
    script, table = peers.r_script("smooths", "mgcv", "cnorm"), workload_j(rows)
    ours, fit = timed(lambda: fitted(table), runs=3)
    peer, *rest = peers.numbers(script, table, COMPARED_ROWS)
    expected, errors = np.reshape(rest, (2, -1))
    found = fit.predict(table[:COMPARED_ROWS], "mean")["estimate"]
    np.testing.assert_array_less(np.abs(found - expected), errors)
    return Measured(ours, peer)
