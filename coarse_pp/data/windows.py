"""Truncation windows: the values at which each row could have been observed at all."""

from typing import Any

import numpy as np

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.numbers import as_ends
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, refuse_rows


def read_window(truncation: Any, rows: int, counts: bool, row_labels: Any = None) -> Intervals:
    """Check a pair of ends, each None, a number or one for each row.

    A window of `counts` includes both of its ends, so they may be equal.
    """
    if not isinstance(truncation, tuple | list) or len(truncation) != 2:
        raise DataError("truncation must be a pair (low, high), with None for an open end.")
    low = _read_end(truncation[0], "low", -np.inf, rows, row_labels)
    high = _read_end(truncation[1], "high", np.inf, rows, row_labels)
    empty = (low > high if counts else low >= high) | (low == np.inf) | (high == -np.inf)
    refuse_rows(np.broadcast_to(empty, rows), "the truncation window holds no values", row_labels)
    return Intervals(low, high)


def _read_end(given: Any, side: str, open_end: float, rows: int, row_labels: Any) -> Floats:
    ends = as_ends(open_end if given is None else given, f"{side} ends of truncation", np.nan)
    if len(ends) not in (1, rows):
        raise DataError(f"There are {rows} rows, but an end of truncation has {len(ends)}.")
    why = f"the {side} end of truncation is missing. If there is no such end, give {open_end}"
    refuse_rows(np.broadcast_to(np.isnan(ends), rows), why, row_labels)
    return ends
