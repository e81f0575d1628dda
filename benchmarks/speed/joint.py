"""Two censored outcomes from typed cells, beside `fit_gaussian` on boxes that are ready."""

import numpy as np
import pandas as pd

import coarse_pp as cp
from benchmarks.speed.measure import Measured, check_close, timed


def beside_boxes(rows: int) -> Measured:
    """Time the fit and its summary, with 40% and 15% of the outcomes below a limit of 1."""
    rng = np.random.default_rng(0)
    depth = rng.normal(size=rows)
    logs = rng.multivariate_normal([0.3, 1], [[1, 0.5], [0.5, 0.8]], rows)
    true = np.exp(logs + np.outer(depth, [0.5, 0.3])).round(6)
    table = pd.DataFrame(np.where(true < 1, "<1", true), columns=["a", "b"]).assign(depth=depth)
    upper = np.log(true.clip(1))
    boxes = cp.Boxes(np.where(true < 1, -np.inf, upper), upper)

    def from_table() -> pd.DataFrame:
        return cp.fit("joint(a, b) ~ depth", table, family="lognormal", method="mle").summary()

    def from_boxes() -> pd.DataFrame:
        options = {"covariates": {"depth": depth}, "names": ["a", "b"], "method": "mle"}
        return cp.fit_gaussian(boxes, **options).summary()

    (ours, found), (peer, expected) = timed(from_table, runs=3), timed(from_boxes, runs=3)
    check_close(found, expected, 0.001)
    return Measured(ours, peer)
