"""Heaped reports by maximum likelihood, beside the same fit with the heaps ignored."""

import warnings

import numpy as np
import pandas as pd

import coarse_pp as cp
from benchmarks.speed.measure import Measured, check_close, timed

SLOPES = {"x1": 0.5, "x2": -0.5, "x3": 0.25, "x4": 0.5, "x5": -0.25}
STEPS, SHARES = (1, 5, 10), (0.4, 0.3, 0.3)


def workload(rows: int) -> pd.DataFrame:
    """Draw normal values with an sd of 12, which 40%, 30% and 30% round to 1, 5 and 10."""
    rng = np.random.default_rng(0)
    x = np.hstack([rng.normal(size=(rows, 3)), rng.integers(2, size=(rows, 2))])
    true = 50 + 12 * (x @ list(SLOPES.values()) + rng.normal(size=rows))
    steps = rng.choice(STEPS, rows, p=SHARES)
    return pd.DataFrame(x, columns=list(SLOPES)).assign(y=steps * np.floor(true / steps + 0.5))


def beside_rounded(rows: int) -> Measured:
    """Time the fit and its summary. A heaped row has 1.8 intervals, and a rounded row has one."""
    table = workload(rows)

    def summary(response: str) -> pd.DataFrame:
        formula = f"{response} ~ {' + '.join(SLOPES)}"
        return cp.fit(formula, table, family="normal", method="mle").summary()

    ours, found = timed(lambda: summary("heaped(y, 1, 5, 10)"), runs=3)
    with warnings.catch_warnings(action="ignore", category=cp.FitWarning):
        peer, _ = timed(lambda: summary("rounded(y, 1)"), runs=3)
    truth = [*np.multiply(12, list(SLOPES.values())), 12, *SHARES]
    check_close(pd.DataFrame({"estimate": truth}, found.index[1:]), found[1:], 4)
    return Measured(ours, peer)
