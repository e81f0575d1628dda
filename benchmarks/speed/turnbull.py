"""Turnbull's estimate beside icenReg and npsurv, and its band."""

import numpy as np

import coarse_pp as cp
from benchmarks.speed import peers
from benchmarks.speed.measure import Measured, timed
from benchmarks.speed.workloads import workload_a, workload_c


def beside_r(rows: int, package: str, function: str) -> Measured:
    """Time the same estimate."""
    table = workload_c(rows)
    peer, expected = peers.numbers(peers.r_script(function, package, function), table)
    ours, found = timed(lambda: cp.npmle(cp.Intervals(table["lower"], table["upper"])), 5)
    np.testing.assert_array_less(found.gap / rows, 1e-6, "The gap is too wide.")
    np.testing.assert_allclose(found.loglik, expected, rtol=1e-6, equal_nan=False)
    return Measured(ours, peer)


def band(rows: int) -> Measured:
    """Time the likelihood-ratio interval at one value, beside the estimate itself."""
    table = workload_a(rows)
    peer, found = timed(lambda: cp.npmle(cp.Intervals(table["lower"], table["upper"])), 2)
    ours, limits = timed(lambda: found.band([0.5]))
    np.testing.assert_array_less(0, np.diff(limits[["lower", "estimate", "upper"]]))
    return Measured(ours, peer)
