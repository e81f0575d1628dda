"""The ordered levels of an answer, and cells that name one of them or a run of neighbours."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence, Set
from numbers import Real
from typing import Any

import numpy as np

from coarse_pp.data.distinct import DistinctCells
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, listing

type Level = str | int | float

MOST_LEVELS = 101  # enough for a scale from 0 to 100
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)")
_DASH = re.compile(r"[-–—]| to ")
# A cell is split at each of its dashes in turn, which takes time as the square of its length.
_LONGEST_RANGE = 500


def key(cell: Any) -> float | str:
    """Give a cell the same value whatever its letter case, spacing and type: ``" 2.0"`` is 2."""
    if isinstance(cell, Real) and not isinstance(cell, bool):
        return _tidy(float(cell))
    text = " ".join(unicodedata.normalize("NFKC", str(cell)).casefold().split()).replace("−", "-")
    return _tidy(float(text)) if _NUMBER.fullmatch(text) else text


def _tidy(number: float) -> float:
    """Drop the rounding that arithmetic or single precision leaves in a fraction."""
    return float(f"{number:.7g}") if abs(number) < 1e4 else number


def parts(cell: Any) -> list[float | str]:
    """Return the keys of what a cell lists, as ``2|3`` does."""
    return [key(each) for each in (cell.split("|") if isinstance(cell, str) else [cell])]


def number(level: Level) -> float:
    """Return the number that a level names, the middle of one such as ``2|3``, or else NaN."""
    if not isinstance(level, str):
        return float(level)
    return float(np.mean([math.nan if isinstance(each, str) else each for each in parts(level)]))


def _spans(cell: Any) -> list[tuple[float | str, float | str]]:
    """List the ways in which a cell can be read as two ends, as ``2-4`` can."""
    text = cell.casefold() if isinstance(cell, str) and len(cell) < _LONGEST_RANGE else ""
    return [(key(text[: at.start()]), key(text[at.end() :])) for at in _DASH.finditer(text)]


def checked_levels(levels: Any, name: str = "levels") -> tuple[Level, ...]:
    """Check levels that a user lists, from the lowest to the highest."""
    if isinstance(levels, str | bytes | Set | Mapping) or not isinstance(levels, Iterable):
        raise DataError("levels takes a list, from the lowest answer to the highest.")
    if isinstance(levels, range):
        refuse_many(name, len(levels))
    found = tuple(each.item() if isinstance(each, np.generic) else each for each in levels)
    refuse_many(name, len(found))
    for each in found:
        is_number = isinstance(each, int | float) and abs(each) < 1e300
        if not (is_number or (isinstance(each, str) and "" not in parts(each))):
            raise DataError(f"A level must be text or a finite number, unlike {each!r}.")
    keys = [part for each in found for part in parts(each)]
    if twice := [each for each in found if any(keys.count(part) > 1 for part in parts(each))]:
        raise DataError(f"The levels {listing(map(repr, twice))} name the same answer.")
    if len(found) < 2:
        raise DataError("An ordinal outcome needs two or more levels.")
    return found


def refuse_many(name: str, count: int) -> None:
    """Refuse more levels than an ordinal fit takes."""
    if count > MOST_LEVELS:
        raise DataError(
            f"{name} has {count:,} different values, but an ordinal outcome may have at most "
            f"{MOST_LEVELS}. Group them, or take a family of numbers such as 'normal'."
        )


def levels_among(categories: Sequence) -> list:
    """Drop the categories that are only ranges of the others."""
    alone = set(map(key, categories))
    return [
        each
        for each in categories
        if not (len(parts(each)) > 1 and alone.intersection(parts(each)))
    ]


def numeric_levels(name: str, values: Sequence) -> list[Level]:
    """Order the numbers that some distinct cells name. Text has no order, and is refused."""
    if all(isinstance(each, bool) for each in values):
        return sorted(set(values))
    alone = set(map(key, values))
    # Bands such as 1-5 are text, unless their ends are answers too.
    listed = [each for each in values if not any(alone >= {*ends} for ends in _spans(each))]
    found = {part for each in listed for part in parts(each)} - {""}
    if texts := sorted(
        {str(e).strip() for e in listed if any(isinstance(p, str) for p in parts(e))}
    ):
        raise DataError(
            f"{name} holds text, such as {listing(map(repr, texts[:3]))}, whose order is not "
            "known. List its levels from the lowest to the highest, as in "
            "family=\"ordinal(levels=['low', 'medium', 'high'])\", or make it an ordered "
            "Categorical. Write a range as 2|3, and list a word for no answer in missing=."
        )
    refuse_many(name, len(found))
    numbers = sorted(each for each in map(float, found) if math.isfinite(each))
    return [int(each) if each.is_integer() else each for each in numbers]


class Levels:
    """Reads cells as the first and last of their levels, counted from 0.

    A level such as ``"2|3"`` stands for several answers that are not told apart.
    """

    def __init__(self, levels: Sequence[Level]) -> None:
        self.levels = levels
        owners = [(part, at) for at, each in enumerate(levels) for part in parts(each)]
        self._places = {part: place for place, (part, _) in enumerate(owners)}
        self._owners = [at for _, at in owners]

    def run(self, cell: Any) -> tuple[int, int] | str:
        """Return the first and the last level of a cell, or else why it has none."""
        places = [self._places.get(each, -1) for each in parts(cell)]
        if min(places) < 0:
            spans = [[*map(self._places.get, ends)] for ends in _spans(cell)]
            ends = [sorted(each) for each in spans if None not in each]  # type: ignore[type-var]
            if len(ends) != 1:
                return (
                    f"but the levels are {listing(map(repr, self.levels), 12)}. Write a range as "
                    "a|b, and list a word for no answer in missing="
                )
            places = list(range(ends[0][0], ends[0][1] + 1))  # type: ignore[arg-type, operator]
        low, high = min(places), max(places)
        if len(set(places)) <= high - low:
            return (
                "which skips a level. A range lists neighbouring levels, as in 1|2|3, or gives its "
                "ends, as in 1-3. For other sets, fit labels(column) with no order"
            )
        first, last = self._owners[low], self._owners[high]
        if self._owners.count(first) + self._owners.count(last) * (last > first) > sum(
            self._owners[place] in (first, last) for place in range(low, high + 1)
        ):
            return (
                f"which is only a part of one of the levels {listing(map(repr, self.levels), 12)}"
            )
        return first, last

    def read(self, cells: DistinctCells) -> Floats:
        """Return each row's first and last level, shaped (2, rows). A blank row allows all."""
        runs = list(map(self.run, cells.values))
        for why in (each for each in runs if isinstance(each, str)):
            cells.refuse((at for at, each in enumerate(runs) if each == why), why)
        return np.array([*runs, (0, len(self.levels) - 1)], float).T.take(cells.codes, axis=1)
