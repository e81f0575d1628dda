"""Maximum likelihood, beside survreg and lifelines."""

import numpy as np
import pandas as pd

import coarse_pp as cp
from benchmarks.speed import peers
from benchmarks.speed.measure import Measured, timed
from benchmarks.speed.workloads import formula_for, workload_a


def mle(table: pd.DataFrame) -> tuple[float, pd.DataFrame]:
    """Return the log-likelihood and the summary of a normal regression."""
    fit = cp.fit(formula_for(table), table, family="normal", method="mle")
    return fit.loglik, fit.summary()


def beside_survreg(rows: int) -> Measured:
    """Time the estimates and their standard errors, from a data frame."""
    return _regression(_survreg(), rows, tolerance=1e-5)


def beside_lifelines(rows: int) -> Measured:
    """Do the same with lifelines, whose search stops sooner."""
    return _regression(peers.lifelines_script(), rows, tolerance=1e-3)


def _survreg() -> list[str]:
    return peers.r_script("survreg", "survival", "survreg")


def _regression(script: list[str], rows: int, tolerance: float) -> Measured:
    table = workload_a(rows)
    peer, *expected = peers.numbers(script, table, 1)
    ours, (loglik, summary) = timed(lambda: mle(table), runs=3)
    np.testing.assert_allclose(loglik, expected[0], rtol=1e-6)
    np.testing.assert_allclose(summary["estimate"][:5], expected[1:6], rtol=0, atol=tolerance)
    np.testing.assert_allclose(summary["std_error"][:5], expected[6:], rtol=tolerance)
    return Measured(ours, peer)
