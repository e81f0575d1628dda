"""Tables as JSON and arrays, with their index and types.

Arrow and Parquet refuse a column that mixes numbers with text such as ``<0.05``.
"""

import re
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import cache
from numbers import Real
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from coarse_pp.data.categories import used_categories
from coarse_pp.storage.container import Arrays, Json, expect

# pandas looks some other types up outside the process, as it does time zones.
_CELL_TYPES = re.compile(
    r"object|str|boolean|(U?Int|Float)\d+|string(\[python\])?|[a-z_\d]+\[pyarrow\]"
)
_TIME_TYPES = re.compile(r"(datetime|timedelta)64\[[mun]?s\]")


def write_frame(frame: pd.DataFrame, arrays: Arrays) -> Json:
    """Describe a table whose column names are text."""
    columns = {name: _write_values(frame[name], arrays) for name in frame.columns}
    return {"index": _write_index(frame.index, arrays), "columns": columns}


def read_frame(saved: Json, arrays: Arrays, rows: int) -> pd.DataFrame:
    """Read what `write_frame` wrote, which must have this many rows."""
    index = _read_index(saved["index"], arrays)
    expect(len(index) == rows, "a table's length")
    columns = {name: _read_values(each, arrays) for name, each in saved["columns"].items()}
    series = {name: pd.Series(each, index, dtype=each.dtype) for name, each in columns.items()}
    return pd.DataFrame(series, index, copy=False)


def _write_index(index: pd.Index, arrays: Arrays) -> Json:
    names = [_write_cell(name) for name in index.names]
    if isinstance(index, pd.RangeIndex):
        return {"names": names, "range": [index.start, index.stop, index.step]}
    levels = [index.get_level_values(at) for at in range(index.nlevels)]
    return {"names": names, "levels": [_write_values(level, arrays) for level in levels]}


def _read_index(saved: Json, arrays: Arrays) -> pd.Index:
    names = [_read_cell(name) for name in saved["names"]]
    if "range" in saved:
        return pd.RangeIndex(*saved["range"], name=names[0])
    levels = [_read_values(level, arrays) for level in saved["levels"]]
    return (pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]).set_names(names)


def _write_values(values: pd.Series | pd.Index, arrays: Arrays) -> Json:
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        used = used_categories(values.array)
        return {
            "codes": arrays.put(used.codes),
            "categories": _write_values(used.categories, arrays),
            "ordered": bool(dtype.ordered),
        }
    if isinstance(dtype, pd.IntervalDtype):
        ends = pd.IntervalIndex(values)
        sides = [_write_values(side, arrays) for side in (ends.left, ends.right)]
        return {"ends": sides, "closed": ends.closed}
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        wide = np.float32 if dtype == np.float16 else dtype  # netCDF has no half precision
        return {"numbers": arrays.put(values.to_numpy(wide))}
    if dtype.kind == "M" and (dates := pd.DatetimeIndex(values)).tz is not None:
        return _write_values(dates.tz_convert(None), arrays) | {"zone": write_zone(dates.tz)}
    name = str(dtype)
    if _TIME_TYPES.fullmatch(name):
        return {"ticks": arrays.put(values.to_numpy().view(np.int64)), "type": name}
    if name == "string":
        name = f"string[{dtype.storage}]"
    cells = [_write_cell(cell) for cell in values.tolist()]
    return {"cells": cells, "type": name if _CELL_TYPES.fullmatch(name) else "object"}


def _read_values(saved: Json, arrays: Arrays) -> pd.Index:
    if "codes" in saved:
        categories = _read_values(saved["categories"], arrays)
        codes = arrays.take(saved["codes"], None)
        return pd.Index(pd.Categorical.from_codes(codes, categories, bool(saved["ordered"])))
    if "ends" in saved:
        left, right = (_read_values(side, arrays) for side in saved["ends"])
        return pd.IntervalIndex.from_arrays(left, right, saved["closed"])
    if "numbers" in saved:
        return pd.Index(arrays.take(saved["numbers"], None))
    if "ticks" in saved:
        expect(_TIME_TYPES.fullmatch(saved["type"]), "a column's type")
        times = pd.Index(arrays.take(saved["ticks"], None).view(saved["type"]))
        if "zone" not in saved:
            return times
        expect(isinstance(times, pd.DatetimeIndex), "a column's type")
        return times.tz_localize(UTC).tz_convert(read_zone(saved["zone"]))
    expect(_CELL_TYPES.fullmatch(saved["type"]), "a column's type")
    cells = pd.Index([_read_cell(cell) for cell in saved["cells"]], dtype=object)
    # Before pandas 3, text is held as objects, and "str" would spell out the missing cells.
    return cells.infer_objects() if saved["type"] == "str" else cells.astype(saved["type"])


def _write_cell(cell: Any) -> Json:
    """Keep a number, a date, an interval or a missing value as it is, and all else as its text."""
    if isinstance(cell, np.bool_ | np.integer | np.floating):
        cell = cell.item()
    if cell is None or isinstance(cell, str | int | float):
        return cell
    if isinstance(cell, Real | Decimal):
        return float(cell)
    if isinstance(cell, pd.Interval) and isinstance(cell.left, Real):
        return [_write_cell(cell.left), _write_cell(cell.right), cell.closed]
    if cell is pd.NA or cell is pd.NaT:
        return []
    if isinstance(cell, datetime):
        return {"time": cell.isoformat(), "zone": cell.tzinfo and write_zone(cell.tzinfo)}
    return {"date": cell.isoformat()} if isinstance(cell, date) else str(cell)


def _read_cell(saved: Json) -> Any:
    if isinstance(saved, list):
        return pd.Interval(*saved) if saved else pd.NA
    if not isinstance(saved, dict):
        return saved
    if "date" in saved:
        return date.fromisoformat(saved["date"])
    # pandas' own parser would look up any zone that the text names.
    time = pd.Timestamp(datetime.fromisoformat(saved["time"]))
    return time if saved["zone"] is None else time.tz_convert(read_zone(saved["zone"]))


_zone_names = cache(available_timezones)


def write_zone(zone: tzinfo) -> str | float:
    """Return a zone's IANA name, or else its fixed offset in seconds. One with neither is UTC."""
    # dateutil's zones show only the path of their file.
    name = str(zone).rpartition("zoneinfo/")[2].removesuffix("')")
    if name in _zone_names() and not isinstance(zone, timezone):
        return name
    return (zone.utcoffset(None) or timedelta()).total_seconds()


def read_zone(saved: Json) -> tzinfo:
    """Accept only an offset or a name in the time zone database. pandas would take any path."""
    if isinstance(saved, str):
        expect(saved in _zone_names(), "a time zone")
        return ZoneInfo(saved)
    expect(isinstance(saved, float) and abs(saved) < 86_400, "a time zone")
    return timezone(timedelta(seconds=saved))
