"""The columns that a formula uses, each as numbers, dates, truth values or categories."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from coarse_pp.data.cells import refuse_doubt
from coarse_pp.data.dates import as_timestamps
from coarse_pp.data.distinct import DistinctCells
from coarse_pp.data.numbers import LONG_INTEGER, as_floats, with_all_digits
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError, listing, name_rows, refuse_rows, suggestion
from coarse_pp.formula import limits

SLIGHT_DIFFERENCES = "letter case, spacing, a full stop or Unicode form"
_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_DATE_KINDS = ("date", "datetime", "datetime64")
LIKE_A_NUMBER = r"[-+−]?[$€£]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?%?"
# So few distinct digits in text may be a factor's codes. More are numbers stored as text.
MOST_CODES = 20


def as_frame(data: Any) -> Any:
    """Return a pandas or Polars frame that has rows."""
    if isinstance(data, Mapping):
        try:
            given, data = data, pd.DataFrame(dict(data), copy=False)
        except (TypeError, ValueError) as error:
            raise DataError(f"The data must be columns of one length: {error}.") from None
        for name, cells in given.items():
            if isinstance(cells, list | tuple):
                data[name] = with_all_digits(data[name], cells.__iter__)
    if not isinstance(data, pd.DataFrame) and not hasattr(data, "get_column"):
        raise DataError(
            "The data must be a pandas or Polars DataFrame, or a dict of columns, "
            f"not {type(data).__name__}."
        )
    if len(data) == 0:
        raise DataError("The table has no rows.")
    return data


def column_names(frame: Any, wanted: Iterable[str]) -> list[str]:
    """List a frame's columns, as `wanted` spells each that differs only in case or padding."""
    names = [str(name) for name in frame.columns]
    wanted = set(wanted)
    absent = {name.strip().casefold(): name for name in wanted.difference(names)}
    if not absent:
        return names
    return [name if name in wanted else absent.get(name.strip().casefold(), name) for name in names]


def select(frame: Any, names: Iterable[str]) -> pd.DataFrame:
    """Take the named columns of a frame, without copying them."""
    names = list(names)
    available = column_names(frame, names)
    counts = Counter(available)
    is_pandas = isinstance(frame, pd.DataFrame)
    columns = {}
    for name in dict.fromkeys(names):
        if name not in counts:
            hint = suggestion(name, available) if available else ""
            raise DataError(f"The table has no column {name!r}. {hint}".strip())
        if counts[name] > 1:
            raise DataError(f"The table has {counts[name]} columns named {name!r}. Rename them.")
        if is_pandas:
            refuse_doubt(frame, frame.columns[available.index(name)])
            columns[name] = frame.iloc[:, available.index(name)]
        else:
            column = frame.get_column(frame.columns[available.index(name)])
            # Unlike an Enum's, the order of a Polars Categorical is an accident of the rows.
            is_unordered = str(column.dtype).startswith("Categorical")
            columns[name] = (column.cast(str) if is_unordered else column).to_pandas()
            if column.dtype.is_integer():
                columns[name] = with_all_digits(columns[name], column.to_list)
    index = frame.index if is_pandas else pd.RangeIndex(len(frame))
    return pd.DataFrame(columns, index=index, copy=False)


def with_columns(frame: pd.DataFrame, columns: Mapping[str, pd.Series]) -> pd.DataFrame:
    """Replace some of a frame's columns, without copying the others."""
    if not columns:
        return frame
    return pd.DataFrame({**dict(frame.items()), **columns}, index=frame.index, copy=False)


def has_digits(cells: pd.Series) -> Mask:
    """Mark the cells that are neither blank nor words alone."""
    if cells.dtype.kind != "O":
        return cells.notna().to_numpy()
    return cells.astype(str).str.contains("[0-9]").to_numpy(bool, na_value=False)


@dataclass(frozen=True)
class Table:
    """Columns whose type is numeric, date, boolean or categorical, and the labels of their rows.

    `weights` are the rows' frequency weights, or None if each is 1.
    """

    columns: dict[str, pd.Series]
    labels: pd.Index
    weights: Floats | None = None

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Table":
        """Settle the type of each column."""
        return cls({name: _typed(frame[name]) for name in frame.columns}, frame.index)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def frame(self) -> pd.DataFrame:
        """The columns as a frame, which does not copy them."""
        return pd.DataFrame(self.columns, index=self.labels, copy=False)

    def rows(self, chosen: Mask) -> "Table":
        """Keep the chosen rows."""
        if chosen.all():
            return self
        columns = {name: column[chosen] for name, column in self.columns.items()}
        weights = None if self.weights is None else self.weights[chosen]
        return Table(columns, self.labels[chosen], weights)

    def weighted(self, weights: Floats) -> "Table":
        """Give each row a frequency weight."""
        return Table(self.columns, self.labels, None if np.all(weights == 1) else weights)

    def with_levels(self, name: str, cells: pd.Series) -> "Table":
        """Add to a column's categories those of some other cells, if they are text."""
        column, others = self.columns[name], _typed(cells)
        if not (is_categorical(others) and (is_categorical(column) or column.isna().all())):
            return self
        column = column if is_categorical(column) else column.astype(others.dtype)
        column = column.cat.add_categories(others.cat.categories.difference(column.cat.categories))
        return Table(self.columns | {name: column}, self.labels, self.weights)

    def missing(self, names: Iterable[str]) -> Mask:
        """Mark the rows in which any of the named columns is missing."""
        missing = np.zeros(len(self), dtype=bool)
        for name in names:
            missing |= self.columns[name].isna().to_numpy()
        return missing


def is_categorical(value: object) -> bool:
    """Tell whether a value is a column of text or categories."""
    return isinstance(value, pd.Series) and isinstance(value.dtype, pd.CategoricalDtype)


def _typed(column: pd.Series) -> pd.Series:
    if is_categorical(column):
        return column
    kind = types.infer_dtype(column, skipna=True)
    if kind in _DATE_KINDS:
        return as_timestamps(column)
    if kind in ("timedelta", "timedelta64"):
        return pd.Series(as_floats(column, str(column.name)), column.index, name=column.name)
    if kind == "time":
        raise DataError(
            f"The column {column.name!r} holds times of day. Turn it into numbers, such as hours, "
            "or join it to its dates."
        )
    if kind == "complex":
        raise DataError(f"The column {column.name!r} holds complex numbers.")
    if kind == "boolean":
        return column if column.dtype == bool else column.astype("boolean")
    if kind in _NUMBER_KINDS:
        if column.dtype.kind in "iu" or column.dtype == np.float64:
            return column
        floats = pd.Series(_floats(column), column.index, name=column.name, copy=False)
        return floats if column.dtype.kind == "f" else with_all_digits(floats, column.tolist)
    cells = DistinctCells.of(column)
    texts = _texts(cells.values).str.strip()
    levels = pd.Categorical(texts.mask(texts == ""))
    return pd.Series(levels.take(cells.codes, allow_fill=True), column.index, name=column.name)


def numbers_in(column: pd.Series) -> Floats:
    """Read a column as floats, NaN where missing, and name any cell that is not a number."""
    if column.dtype.kind == "M":
        raise DataError(f"{column.name} holds dates, but numbers are needed.")
    if not is_categorical(column):
        return column.to_numpy(float) if column.dtype == float else _floats(column)
    parsed = _floats(pd.to_numeric(_texts(column.cat.categories.tolist()), errors="coerce"))
    refuse_cells(column, np.isnan(parsed), "a number is needed")
    return np.append(parsed, np.nan)[column.cat.codes.to_numpy()]


def _floats(column: pd.Series) -> Floats:
    return column.to_numpy(float, na_value=np.nan)


def _texts(cells: Iterable) -> pd.Series:
    return pd.Series(list(map(str, cells)), dtype="string[pyarrow]")


def refuse_cells(column: pd.Series, bad_categories: Mask, why: str) -> None:
    """Name the rows and cells of a categorical column that hold one of the bad categories."""
    bad = np.append(bad_categories, False)[column.cat.codes.to_numpy()]
    if bad.any():
        cells = listing(repr(cell) for cell in column[bad].unique().tolist())
        refuse_rows(bad, f"{column.name} holds {cells}, but {why}", column.index)


def refuse_rounded_labels(name: str, labels: pd.Index) -> None:
    """Refuse the distinct values of a factor or grouping column, if floats have merged some."""
    long = labels[abs(labels) >= LONG_INTEGER] if labels.dtype.kind == "f" else []
    if any(float(f"{label:.15g}") != label for label in long):
        raise DataError(
            f"{name} holds long identifiers as floats, which have lost their last digits, so "
            "different ones may look alike. Read the column as text, or with dtype='Int64'."
        )


def fold_level(text: str) -> str:
    """Drop the `SLIGHT_DIFFERENCES` that are usually slips of typing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def check_text_factor(column: pd.Series, remedy: str) -> list[str]:
    """Refuse text that was probably not meant as a factor's levels, and return notes on doubts."""
    texts = _texts(column.cat.categories.tolist())
    codes = column.cat.codes.to_numpy()
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    if not counts.any():
        return []
    anyway = f"To use it as a factor, write {remedy}"
    is_number = texts.str.fullmatch(LIKE_A_NUMBER).to_numpy(bool)
    if is_number.all():
        if texts.str.isdigit().all() and len(texts) <= MOST_CODES:
            return [
                f"{column.name} holds digits stored as text, and is used as a factor. "
                f"Convert it to numbers, or confirm this by writing {remedy}."
            ]
        numbers_in(column)
        raise DataError(
            f"The column {column.name!r} holds numbers stored as text, such as {texts[0]!r}. "
            f"Convert it to numbers. {anyway}."
        )
    if 2 * counts[is_number].sum() >= counts.sum():
        why = f"its other cells are numbers. Correct the text, or leave it blank. {anyway}"
        refuse_cells(column, ~is_number, why)
    if len(texts) > limits.COLUMNS:  # too many levels, which the design will refuse
        return []
    folded = texts.map(fold_level)
    if folded.duplicated().any():
        same = np.flatnonzero(folded == folded[folded.duplicated()].iloc[0])
        rows = name_rows(codes == same[counts[same].argmin()], column.index)
        raise DataError(
            f"The column {column.name!r} holds {listing(map(repr, texts[same]))}, which differ "
            f"only in {SLIGHT_DIFFERENCES} (see {rows}). Spell them alike or, if they are "
            f"different levels, write {remedy}."
        )
    return []
