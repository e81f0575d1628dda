"""Ordinal regression by maximum likelihood, beside R's package ordinal."""

import numpy as np
import pandas as pd

import coarse_pp as cp
from benchmarks.speed import peers
from benchmarks.speed.measure import Measured, check_close, timed

SLOPES = {"x1": 0.5, "x2": -0.5, "x3": 0.25, "x4": 0.5, "x5": -0.25}


def workload_h(rows: int, groups: int = 0, seed: int = 0) -> pd.DataFrame:
    """Five levels of an ``answer`` with logistic noise, and any groups' effects with sd 0.7."""
    rng = np.random.default_rng(seed)
    covariates = np.column_stack([rng.normal(size=(rows, 3)), rng.integers(2, size=(rows, 2))])
    table = pd.DataFrame(covariates, columns=list(SLOPES))
    hidden = covariates @ list(SLOPES.values()) + rng.logistic(size=rows)
    if groups:
        table["group"] = np.arange(rows) % groups
        hidden += rng.normal(0, 0.7, groups)[table["group"]]
    return table.assign(answer=1 + np.searchsorted([-1.5, -0.5, 0.5, 1.5], hidden))


def fitted(table: pd.DataFrame) -> tuple[float, pd.DataFrame]:
    """Return the log-likelihood, and the slopes from the default summary."""
    formula = " + ".join([*SLOPES, *["(1 | group)"] * ("group" in table)])
    fit = cp.fit(f"answer ~ {formula}", table, family="ordinal", method="mle")
    return fit.loglik, fit.summary().loc[list(SLOPES)]


def beside_r(rows: int, groups: int = 0) -> Measured:
    """Time the estimates and their standard errors, from a data frame."""
    script = peers.r_script("ordinal", "ordinal", "clmm")
    table = workload_h(rows, min(groups, rows // 5))
    ours, (loglik, summary) = timed(lambda: fitted(table), runs=3)
    peer, expected, *rest = peers.numbers(script, table)
    # By default clmm takes Laplace's approximation to each group's integral.
    np.testing.assert_allclose(loglik, expected, rtol=0, atol=1 if groups else 1e-4)
    check_close(pd.DataFrame({"estimate": rest[:5]}, list(SLOPES)), summary, 0.05)
    np.testing.assert_allclose(summary["std_error"], rest[5:], rtol=0.01)
    return Measured(ours, peer)
