"""What runs in the process of one checkout. Nothing of coarse_pp is imported until it is chosen."""

import ctypes
import gc
import os
import re
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout, suppress
from copy import deepcopy
from functools import cache, lru_cache, partial
from importlib import import_module
from io import StringIO
from pathlib import Path
from time import process_time
from typing import Any

# A quick call is repeated for this many seconds in each turn.
TURN = 0.01


def enter(checkout: Path, folder: str) -> None:
    """Take coarse_pp from this checkout and the rows from ours, and work in a scratch folder."""
    sys.path.insert(0, str(checkout))
    import_module("coarse_pp")
    sys.path.pop(0)
    os.chdir(folder)


def sizes() -> tuple[dict[str, list[int]], float]:
    """Return each row's sizes, and the CPU seconds that the process has taken to start."""
    from benchmarks.wide.rows import ROWS

    return {name: row.sizes for name, row in ROWS.items()}, process_time()


def turn(name: str, size: int) -> tuple[float, float | None]:
    """Return a row's least CPU seconds in one turn, and the megabytes that it added at its peak."""
    with (
        warnings.catch_warnings(),
        redirect_stdout(StringIO()),
        redirect_stderr(said := StringIO()),
    ):
        warnings.simplefilter("ignore")  # One short chain falls short of the usual diagnostics.
        try:
            return _timed(_prepared(name, size))
        except (Exception, SystemExit) as error:
            # As text, since the other process may be unable to import the error's class.
            raise RuntimeError(f"{type(error).__name__}: {error} {said.getvalue()}") from error


def _timed(fresh: Callable[[], Callable]) -> tuple[float, float | None]:
    call = fresh()
    # Otherwise a collection would scan all that the earlier rows have left.
    gc.collect()
    gc.freeze()
    before, begun, seconds = _reset_peak(), process_time(), []
    while True:
        start = process_time()
        call()
        seconds.append(process_time() - start)
        if len(seconds) == 1:
            peak = None if before is None else _peak() - before
        if process_time() - begun > TURN:
            return min(seconds), peak
        call = fresh()


@lru_cache(maxsize=1)
def _prepared(name: str, size: int) -> Callable[[], Callable]:
    """Return a function that sets up one call of a row."""
    from benchmarks.wide.rows import ROWS, parameters
    from coarse_pp import Fit

    row = ROWS[name]
    inputs = {each: _input(row.it if each == "it" else each, size) for each in parameters(row.call)}

    def fresh() -> Callable:
        # A fit keeps its answers, so each call gets a copy of one that has given none.
        copies = {key: deepcopy(each) for key, each in inputs.items() if isinstance(each, Fit)}
        return partial(row.call, **inputs | copies)

    if row.prepares:
        call = fresh()()
        return lambda: call
    return fresh


@cache
def _input(name: str, size: int) -> Any:
    from benchmarks.wide.inputs import INPUTS
    from benchmarks.wide.rows import parameters
    from coarse_pp import Fit

    if name == "n":
        return size
    inputs = [_input(each, size) for each in parameters(INPUTS[name])]
    return INPUTS[name](*(deepcopy(each) if isinstance(each, Fit) else each for each in inputs))


def _reset_peak() -> float | None:
    """Give back freed memory and restart the record of the peak. Only Linux with glibc can."""
    with suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        return _peak()
    return None


def _peak() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
