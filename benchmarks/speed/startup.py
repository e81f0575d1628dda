"""The whole command by the clock, beside the time to import PyMC."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd

from benchmarks.speed.measure import Measured
from benchmarks.speed.workloads import formula_for, workload_a

TRUTH = [1, 0.5, -0.3, 0.2, 0, 1]


def later_run(rows: int, method: str) -> Measured:
    """Take the quicker of two runs on new data, after one that fills the caches."""
    seconds = [_fit(rows, method, seed)[0] for seed in range(3)]
    return Measured(min(seconds[1:]), _import_pymc())


def first_run(rows: int) -> Measured:
    """Run NUTS with empty caches of compiled code."""
    with TemporaryDirectory() as cache:
        settings = {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
        seconds, printed = _fit(rows, "nuts", 0, **settings)
    if "compil" not in printed.lower():
        raise AssertionError("The first run did not say that it was compiling.")
    return Measured(seconds, _import_pymc())


def _fit(rows: int, method: str, seed: int, **settings: str) -> tuple[float, str]:
    table, program = workload_a(rows, seed), Path(sysconfig.get_path("scripts"), "coarse-pp")
    options = f"--family normal --method {method} --seed 1 --summary summary.csv".split()
    with TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "table.csv"), index=False)
        command = [program, "fit", "table.csv", formula_for(table), *options]
        result = _run(command, cwd=folder, env=_environment() | settings)
        summary = pd.read_csv(Path(folder, "summary.csv"))
    np.testing.assert_array_less((summary["estimate"] - TRUTH).abs(), 5 * summary["std_error"])
    return result


def _environment() -> dict[str, str]:
    """Let Python keep a checkout's bytecode, as an installed package such as PyMC has it."""
    return {name: each for name, each in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def _import_pymc() -> float:
    return min(_run([sys.executable, "-c", "import pymc"])[0] for _ in range(3))


def _run(command: list, **options: object) -> tuple[float, str]:
    start = perf_counter()
    printed = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True, **options)
    return perf_counter() - start, printed
