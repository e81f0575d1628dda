"""Doubly interval-censored delays by maximum likelihood, beside coarseDataTools."""

import numpy as np
import pandas as pd

import coarse_pp as cp
from benchmarks.speed import peers
from benchmarks.speed.measure import Measured, check_close, timed

RESPONSE = "delay(EL, ER, SL, SR)"
TRUTH = pd.DataFrame({"estimate": [1.6, 0.5]}, ["Intercept", "sigma"])


def workload_k(rows: int, widest: int = 4, slope: float = 0.0) -> pd.DataFrame:
    """Draw lognormal delays, with exposure windows of 1 to `widest` days and daily onsets."""
    rng = np.random.default_rng(0)
    start, width = rng.integers(100, size=rows), rng.integers(1, widest + 1, rows)
    x = rng.normal(size=rows)
    onset = np.floor(start + width * rng.random(rows) + rng.lognormal(1.6 + slope * x, 0.5))
    return pd.DataFrame({"EL": start, "ER": start + width, "SL": onset, "SR": onset + 1, "x": x})


def beside_r(rows: int) -> Measured:
    """Time the estimates and their standard errors, from a data frame."""
    script, table = peers.r_script("delays", "coarseDataTools", "dic.fit"), workload_k(rows)
    ours, (loglik, summary) = timed(lambda: _fit(f"{RESPONSE} ~ 1", table), runs=5)
    peer, expected, *estimates = peers.numbers(script, table)
    # The peer does not divide by the exposure's width, and its search stops a little short.
    np.testing.assert_allclose(loglik + np.log(table.ER - table.EL).sum(), expected, 0, 0.01)
    check_close(pd.DataFrame({"estimate": estimates}, TRUTH.index), summary, 0.1)
    return Measured(ours, peer)


def daily(rows: int) -> Measured:
    """Time a fit to two columns of dates, beside that of their difference as a rounded number."""
    days = workload_k(rows, widest=1)[["EL", "SL"]]
    table = days.apply(pd.to_datetime, unit="D", origin="2024-01-01")
    ours, (_, summary) = timed(lambda: _fit("delay(EL, SL) ~ 1", table), runs=3)
    check_close(TRUTH, summary, errors=4)
    return Measured(ours, timed(lambda: _fit("rounded(SL - EL, 1) ~ 1", table), runs=3)[0])


def with_covariate(rows: int) -> Measured:
    """Time a fit in which no two rows are equal, on a table and on its first tenth."""
    table, formula = workload_k(rows, widest=1, slope=0.2), f"{RESPONSE} ~ x"
    small, _ = timed(lambda: _fit(formula, table[: rows // 10]), runs=2)
    large, (_, summary) = timed(lambda: _fit(formula, table))
    check_close(TRUTH, summary.loc[TRUTH.index], errors=4)
    return Measured(large, small)


def _fit(formula: str, table: pd.DataFrame) -> tuple[float, pd.DataFrame]:
    fit = cp.fit(formula, table, family="lognormal", method="mle")
    return fit.loglik, fit.summary()
