"""What kind of thing each column of a table holds, judged quickly from some of its cells."""

import re
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, lru_cache

import pandas as pd

from coarse_pp.data.dates import holds_dates, holds_durations
from coarse_pp.data.spellings import (
    flag_meaning,
    is_no_answer,
    is_nondetect,
    normalise,
    read_spelling,
)
from coarse_pp.formula.flags import name_words

_SAMPLE = 50  # distinct cells
_RATIO = re.compile(r"[<>= ]*[0-9.]+ ?[:/] ?[0-9.]+")  # a titre, or the MIC of two drugs
# These spare most columns of a wide table the slower, full tests for dates and durations.
_TWO_NUMBERS, _DURATION = re.compile("[0-9][^0-9]+[0-9]"), re.compile(" day")
_CODE = re.compile(r"\w*[a-df-z][0-9]+|[0-9]{4}-[01][0-9]")  # such as 24B201, or a month
_CLOCK = re.compile(r"[0-9]{1,2}:[0-5][0-9]")


class ColumnKind(StrEnum):
    """The kinds of column, by the names that are printed."""

    EMPTY = "empty"
    NUMBERS = "numbers"
    TRUTHS = "true or false"
    DATES = "dates"
    DURATIONS = "durations"
    TYPED = "typed values"
    FLAGS = "censoring flags"
    SETS = "label sets"
    TEXT = "text"
    DOUBT = "in doubt"


@dataclass(eq=False)
class Column:
    """A column of a table, and the reader's `doubt` about it."""

    cells: pd.Series
    doubt: str | None

    @property
    def name(self) -> str:
        """The column's name."""
        return str(self.cells.name)

    @cached_property
    def words(self) -> list[str]:
        """The words of the name in lower case, whatever separates them."""
        return name_words(self.name)

    def is_named(self, pattern: str) -> bool:
        """Tell whether a word of the name matches a pattern."""
        return any(re.fullmatch(pattern, word) for word in self.words)

    @cached_property
    def levels(self) -> list:
        """The distinct cells that are not missing."""
        filled = self.cells.dropna()
        if not all(map(pd.api.types.is_hashable, filled.head(1))):  # Parquet's lists and records
            filled = filled.map(lambda cell: "|".join(map(str, cell)))
        return filled.unique().tolist()

    @cached_property
    def kind(self) -> ColumnKind:
        """What the column holds."""
        stored = self.cells.dtype.kind
        if self.doubt:
            return ColumnKind.DOUBT
        if pd.isna(self.cells.array).all():
            return ColumnKind.EMPTY
        if stored != "O":
            kinds = {"b": ColumnKind.TRUTHS, "M": ColumnKind.DATES, "m": ColumnKind.DURATIONS}
            return kinds.get(stored, ColumnKind.NUMBERS)
        if all(isinstance(cell, bool) for cell in self.levels):
            return ColumnKind.TRUTHS
        texts = [str(cell) for cell in self.levels[:_SAMPLE]]
        signs = list(map(flag_meaning, texts))
        if _mostly(signs) and (set(signs) - {"=", None} or {"=", "=="} & set(texts)):
            return ColumnKind.FLAGS
        if _are_sets(list(map(str, self.levels))):
            return ColumnKind.SETS
        if not any(map(str.isdigit, "".join(texts))):
            return ColumnKind.TEXT
        if _DURATION.search(texts[0]) and holds_durations(self.cells):
            return ColumnKind.DURATIONS
        answers = [text for text in map(normalise, texts) if not is_no_answer(text)]
        is_time = _mostly([_CLOCK.fullmatch(text) and text[:2] != "1:" for text in answers])
        if _mostly(list(map(_is_value, answers))) and not is_time:
            return ColumnKind.TYPED
        is_date = any(map(_TWO_NUMBERS.search, texts)) and holds_dates(self.cells)
        return ColumnKind.DATES if is_date else ColumnKind.TEXT


def columns_of(table: pd.DataFrame) -> list[Column]:
    """Wrap each column of a table that `read_table` gave."""
    doubts = table.attrs.get("doubts", {})
    return [Column(cells, doubts.get(name)) for name, cells in table.items()]


def _are_sets(cells: list[str]) -> bool:
    """Tell sets of labels, which recur from cell to cell, from prose that happens to hold a bar."""
    if not any("|" in cell for cell in cells):
        return False
    labels = Counter(label.strip() for cell in cells for label in cell.split("|"))
    return 3 * sum(count > 1 for count in labels.values()) >= len(labels)


def _mostly(found: list) -> bool:
    return 2 * sum(map(bool, found)) > len(found)


@lru_cache(maxsize=10_000)
def _is_value(text: str) -> bool:
    if _CODE.fullmatch(text):
        return False
    return bool(is_nondetect(text) or _RATIO.fullmatch(text) or read_spelling(text))
