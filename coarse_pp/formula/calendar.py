"""Arithmetic on dates, whose differences are in days."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.dates import read_dates
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError

DAYS_IN_A_YEAR = 365.25
_DAY = pd.Timedelta(days=1)
_BETWEEN_DATES = (np.subtract, np.minimum, np.maximum)
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


def is_date(value: object) -> bool:
    """Tell whether a value is a column of dates."""
    return isinstance(value, pd.Series) and value.dtype.kind == "M"


def on_dates(
    function: Callable, values: list[Any], node: ast.expr, numbers: Callable[[Any], Floats]
) -> Any:
    """Subtract, compare or shift dates. Return None for an operation that dates do not have."""
    if len(values) != 2 or not any(map(is_date, values)):
        return None
    beside = next(filter(is_date, values))
    left, right = (typed_date(each, beside) if isinstance(each, str) else each for each in values)
    if is_date(left) and is_date(right):
        if function not in _BETWEEN_DATES + _COMPARISONS:
            return None
        days = days_between(left, right, ast.unparse(node))
        if function in (np.minimum, np.maximum):
            return left.where(function(days, 0) == days, right.array)
        return function(days, 0)
    if function is np.add or (function is np.subtract and is_date(left)):
        days = function(0, numbers(right if is_date(left) else left))
        try:
            return beside + pd.to_timedelta(days, "D")
        except (OverflowError, ValueError):
            raise DataError(f"{ast.unparse(node)} is too far from any date.") from None
    if function in _BETWEEN_DATES + _COMPARISONS:
        raise DataError(
            f"{ast.unparse(node)} mixes a date with a number. Put a fixed date in quotes, "
            "as in '2021-03-04'."
        )
    return None


def days_between(later: pd.Series, earlier: pd.Series | pd.Timestamp, what: str) -> Floats:
    """Return the days from one column of dates, or one date, to another."""
    other = earlier.array if isinstance(earlier, pd.Series) else earlier
    if (later.dt.tz is None) != (other.tz is None):
        raise DataError(f"In {what}, only some dates have a time zone. Give all or none one.")
    return ((later - other) / _DAY).to_numpy(float)


def typed_date(text: str, beside: pd.Series) -> pd.Series:
    """Spread a fixed date over the rows of a column, in whose time zone it is if it names none."""
    try:
        day = read_dates(pd.Series([text])).iloc[0]
    except DataError:
        day = pd.NaT
    if day is pd.NaT:
        raise DataError(f"{text!r} is not plainly one date. Write it as in '2021-03-04'.")
    day = day.tz_localize(beside.dt.tz, True, "shift_forward") if day.tz is None else day
    return pd.Series(day, beside.index)


def as_labels(column: Any) -> Any:
    """Spell dates as the levels of a factor. A day is one level whatever its type."""
    if not is_date(column):
        return column
    codes, days = pd.factorize(column, sort=True)
    levels = [str(day).removesuffix(" 00:00:00") for day in days]
    return pd.Series(pd.Categorical.from_codes(codes, levels), column.index, name=column.name)
