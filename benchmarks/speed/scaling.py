"""How a fit's cost follows the cores, the rows and the distinct rows."""

from functools import partial
from time import perf_counter

import numpy as np
import pandas as pd

import coarse_pp as cp
from benchmarks.speed.estimates import mle
from benchmarks.speed.measure import Measured, check_close, timed, traced
from benchmarks.speed.workloads import formula_for, workload_a

_nuts = partial(cp.fit, family="normal", chains=4, seed=1, progressbar=False)


def two_cores(rows: int) -> Measured:
    """Time four chains by the clock, on two cores and on one."""
    table = workload_a(rows)
    _nuts(formula_for(table), table[:1000])
    seconds, summaries = [], []
    for cores in 2, 1:
        start = perf_counter()
        summaries.append(_nuts(formula_for(table), table, cores=cores).summary())
        seconds.append(perf_counter() - start)
    pd.testing.assert_frame_equal(*summaries)
    return Measured(*seconds)


def tenfold_time(rows: int) -> Measured:
    """Time the MLE on a table and on its first tenth."""
    table = workload_a(rows)
    tenth = table[: rows // 10].copy()
    small, (_, rough) = timed(lambda: mle(tenth), runs=3)
    large, (_, precise) = timed(lambda: mle(table), runs=2)
    check_close(precise, rough, errors=5)
    return Measured(large, small)


def peak_memory(rows: int) -> Measured:
    """Measure the most that is allocated during the MLE, the table included."""
    table = workload_a(rows)
    rough, size = mle(table[: rows // 100])[1], table.memory_usage().sum()
    peak, (_, precise) = traced(lambda: mle(table))
    check_close(precise, rough, errors=5)
    return Measured((size + peak) / 1e6, size / 1e6, "MB")


def repeated_rows(rows: int) -> Measured:
    """Time the whole of `cp.fit` on copies of 50 rows, and on those rows with their counts."""
    distinct = workload_a(50)
    picks = np.random.default_rng(0).integers(50, size=rows)
    table, counts = distinct.iloc[picks].reset_index(drop=True), np.bincount(picks, minlength=50)
    fit = partial(_nuts, formula_for(distinct), cores=1)
    peer, counted = timed(lambda: fit(distinct, weights=counts).summary(), runs=3)
    ours, repeated = timed(lambda: fit(table).summary(), runs=2)
    check_close(repeated, counted, errors=0.15)
    return Measured(ours, peer)
