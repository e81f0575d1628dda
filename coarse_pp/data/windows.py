"""Truncation windows: the values at which each row could have been observed at all."""

from typing import Any

import numpy as np

from coarse_pp.data.intervals import Intervals, as_ends
from coarse_pp.errors import DataError, refuse_rows


def read_window(truncation: Any, rows: int, counts: bool, row_labels: Any = None) -> Intervals:
    """Check a pair of ends, each None, a number or one for each row. NaN is an open end.

    A window of `counts` includes both of its ends, so they may be equal.
    """
    if not isinstance(truncation, tuple | list) or len(truncation) != 2:
        raise DataError("truncation must be a pair (low, high), with None for an open end.")
    low = as_ends(truncation[0], "low ends of truncation", -np.inf)
    high = as_ends(truncation[1], "high ends of truncation", np.inf)
    for ends in (low, high):
        if len(ends) not in (1, rows):
            raise DataError(f"There are {rows} rows, but an end of truncation has {len(ends)}.")
    empty = (low > high if counts else low >= high) | (low == np.inf) | (high == -np.inf)
    refuse_rows(np.broadcast_to(empty, rows), "the truncation window holds no values", row_labels)
    return Intervals(low, high)
