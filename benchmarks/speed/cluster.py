"""Fits to a Dask DataFrame: on a cluster that cannot hold it, and with a posterior."""

import os
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Timer
from time import perf_counter
from unittest.mock import patch

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import coarse_pp as cp
from benchmarks.speed.measure import Measured, check_close, timed
from coarse_pp.regression.distributed.likelihood import Summed

WORKERS, WORKER_BYTES, PARTITION_ROWS = 2, 1_000_000_000, 75_000
MLE = {"family": "normal", "method": "mle"}


def _partition(number: int, rows: int, predictors: int) -> pd.DataFrame:
    """Simulate normal values in bins of width 1. Every column is used by the formula."""
    rng = np.random.default_rng([1, number])
    x = rng.standard_normal((predictors, rows))
    lower = np.floor(np.linspace(-0.3, 0.3, predictors) @ x + rng.standard_normal(rows))
    columns = {f"x{at}": each for at, each in enumerate(x)}
    return pd.DataFrame({"lower": lower, "upper": lower + 1, **columns})


def lost_worker(rows: int) -> Measured:
    """Fit on workers of little memory, kill one in the search, and return their limits' total.

    The peer's figure is the size of the table in memory.
    """
    formula = "interval(lower, upper) ~ ."
    with TemporaryDirectory() as folder:
        files = Path(folder, "table")
        files.mkdir()
        for number in range(rows // PARTITION_ROWS):
            part = _partition(number, PARTITION_ROWS, 20)
            part.to_parquet(files / f"{number:05}.parquet", compression=None, use_dictionary=False)
        with _cluster(folder) as cluster, Client(cluster) as client:
            pids, start = set(client.run(os.getpid).values()), perf_counter()
            killer, summed = Timer(0.05, os.kill, (min(pids), signal.SIGKILL)), Summed.__call__

            def fatal(target: Summed, point: np.ndarray) -> tuple:
                if killer.ident is None:  # It strikes during the first pass of the search.
                    killer.start()
                return summed(target, point)

            with patch.object(Summed, "__call__", fatal):
                found = cp.fit(formula, dd.read_parquet(files), **MLE)
            seconds, lost = perf_counter() - start, pids - set(client.run(os.getpid).values())
        assert min(pids) in lost, "No worker was killed."
        table = pd.read_parquet(files)
    # The table is past the limit for one in memory, so the reference needs about 15 GB.
    with patch("coarse_pp.formula.limits.CELLS", 10**9):
        size, wanted = table.memory_usage().sum(), cp.fit(formula, table, **MLE)
    own, other = found.summary(), wanted.summary()
    check_close(own, other, errors=1e-3)
    np.testing.assert_allclose(own["std_error"], other["std_error"], rtol=1e-5)
    gap = ((own["estimate"] - other["estimate"]) / other["std_error"]).abs().max()
    print(f"{seconds:.0f} s, {len(lost)} lost, {gap:.1e} errors apart", file=sys.stderr)
    return Measured(WORKERS * WORKER_BYTES / 1e6, size / 1e6, "MB")


def _cluster(folder: str) -> LocalCluster:
    # Even with no dashboard the scheduler serves HTTP, by default on a fixed port.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=WORKER_BYTES,
        local_directory=folder,
        # Arrow's own allocator keeps what it has freed, which a small worker cannot afford.
        env={"ARROW_DEFAULT_MEMORY_POOL": "system"},
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs=scheduler,
    )


def posterior(rows: int) -> Measured:
    """Time a posterior from one pass over four partitions, and NUTS on the table in memory."""
    table, formula = _partition(0, rows, 5), "interval(lower, upper) ~ ."
    options = {"family": "normal", "seed": 1, "cores": 1, "progressbar": False}
    cp.fit(formula, table[:1000], **options)
    parts = dd.from_pandas(table, npartitions=4)
    with dask.config.set(scheduler="synchronous"):
        ours, found = timed(lambda: cp.fit(formula, parts, **options))
    peer, wanted = timed(lambda: cp.fit(formula, table, **options))
    assert found.route == "importance sampling"
    own, other = found.summary(), wanted.summary()
    check_close(own, other, errors=0.1)
    np.testing.assert_allclose(own["std_error"], other["std_error"], rtol=0.08)
    return Measured(ours, peer)
