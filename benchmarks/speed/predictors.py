"""A regression on a predictor that is 30% below its limit, beside the fit with half the limit."""

import numpy as np
import pandas as pd

import coarse_pp as cp
from benchmarks.speed.measure import Measured, timed

FORMULA, LIMIT, SLOPE = "y ~ log(x) + z", 0.55, 0.8


def exposures(rows: int) -> pd.DataFrame:
    """Return a table with the exposure as a value and a flag, and with half the limit."""
    z, first, second = np.random.default_rng(0).normal(size=(3, rows))
    x = np.exp(0.5 * z + first)
    columns = {"y": SLOPE * np.log(x) - 0.5 * z + second, "z": z, "below": x < LIMIT}
    columns |= {"result": np.maximum(x, LIMIT), "half": np.where(x < LIMIT, LIMIT / 2, x)}
    return pd.DataFrame(columns)


def beside_half_the_limit(rows: int, method: str) -> Measured:
    """Time a fit with its default summary, from a data frame."""
    table = exposures(rows)
    halved, runs = table.assign(x=table["half"]), 1 if method == "nuts" else 2
    options = {"family": "normal", "method": method, "seed": 0, "cores": 1, "progressbar": False}
    coarse = {"x": ("lognormal", "flagged(result, below)")}
    peer, _ = timed(lambda: cp.fit(FORMULA, halved, **options).summary(), runs=2)
    ours, summary = timed(lambda: cp.fit(FORMULA, table, coarse=coarse, **options).summary(), runs)
    estimate, error = summary.loc["log(x)", ["estimate", "std_error"]]
    np.testing.assert_array_less(abs(estimate - SLOPE), 4 * error, "The slope is missed.")
    return Measured(ours, peer)
