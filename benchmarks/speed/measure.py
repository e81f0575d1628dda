"""What every benchmark returns, and how it measures and compares."""

import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from time import process_time
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Measured:
    """Our figure and the peer's, in one unit. For both, less is better."""

    ours: float
    peer: float
    unit: str = "s"


def timed(function: Callable[[], Any], runs: int = 1) -> tuple[float, Any]:
    """Return the least CPU time of some calls, which other work disturbs least, and the result."""
    seconds = []
    for _ in range(runs):
        start = process_time()
        result = function()
        seconds.append(process_time() - start)
    return min(seconds), result


def traced(function: Callable[[], Any]) -> tuple[int, Any]:
    """Return the most bytes that a call has allocated at once, and the result."""
    tracemalloc.start()
    result = function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, result


def check_close(found: pd.DataFrame, expected: pd.DataFrame, errors: float) -> None:
    """Raise unless two summaries' estimates are within so many of the second's standard errors."""
    gap = (found["estimate"] - expected["estimate"]).abs() / expected["std_error"]
    np.testing.assert_array_less(gap, errors, "The estimates differ.")
