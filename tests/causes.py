"""Simulated tables with competing causes."""

import numpy as np
import pandas as pd


def failures(size, seed=0, masked=0.0, group_sd=0.0):
    """Weibull causes a and b, with shapes 0.8 and 2, seen exactly and also through visits."""
    rng = np.random.default_rng(seed)
    x, arm, site = rng.normal(size=size), rng.integers(2, size=size), rng.integers(12, size=size)
    effects = rng.normal(0, group_sd, (2, 12))[:, site]
    scales = np.exp(effects + np.array([0.5 + 0.5 * x, 0.3 - 0.4 * arm]))
    times = scales * rng.weibull([[0.8], [2]], (2, size))
    first, end = times.min(axis=0), rng.uniform(0.5, 3, size)
    event = first <= end
    mode = np.where(rng.random(size) < masked, "a|b", np.array(["a", "b"])[times.argmin(axis=0)])
    step = end / 4
    columns = {
        "time": np.minimum(first, end),
        "event": event.astype(int),
        "mode": np.where(event, mode, None),
        "lower": np.where(event, np.floor(first / step) * step, end),
        "upper": np.where(event, np.ceil(first / step) * step, np.nan),
    }
    return pd.DataFrame(columns | {"x": x, "arm": np.array(["p", "q"])[arm], "site": site})
