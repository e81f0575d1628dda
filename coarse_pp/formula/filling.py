"""``coalesce(a, b, ...)``: in each row, the first of some numbers or dates that is not blank."""

import ast
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.types import Indices
from coarse_pp.errors import DataError
from coarse_pp.formula.calendar import is_date, typed_date


def joined(parts: Sequence[tuple[Indices, Any]], labels: pd.Index, call: ast.Call) -> Any:
    """Join the numbers, dates or typed date that each argument gives to some of the rows."""
    if not any(is_date(value) or isinstance(value, str) for _, value in parts):
        found = np.full(len(labels), np.nan)
        for rows, value in parts:
            found[rows] = value
        return found
    columns = [value for _, value in parts if is_date(value)]
    zone = columns[0].dt.tz if columns else None
    dates = []
    for rows, value in parts:
        if isinstance(value, str):
            value = typed_date(value, pd.Series(pd.DatetimeIndex([None] * len(rows), tz=zone)))
        if not is_date(value):
            raise DataError(
                f"{ast.unparse(call)} mixes a date with a number. Put a fixed date in quotes, as "
                "in '2021-03-04', and a number without them."
            )
        if (value.dt.tz is None) != (zone is None):
            why = "only some dates have a time zone. Give all or none one"
            raise DataError(f"In {ast.unparse(call)}, {why}.")
        dates.append((value if zone is None else value.dt.tz_convert(zone)).set_axis(rows))
    return pd.concat(dates).reindex(range(len(labels))).set_axis(labels)
