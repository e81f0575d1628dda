"""The numbers that a column's spellings stand for: its decimal mark, suffixes and units."""

import re
from decimal import Decimal
from functools import lru_cache

import pandas as pd

from coarse_pp.data import words
from coarse_pp.data.cells import MARKS, number_pattern
from coarse_pp.data.distinct import DistinctCells
from coarse_pp.data.spellings import End, Spelling

type Spellings = dict[int, Spelling]  # by position among the distinct cells

_NOT_DIGITS = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}
_COMMON_UNIT = re.compile(words.COMMON_UNIT)


def suffix_powers(spellings: Spellings) -> dict[str, int]:
    """Return the column's suffixes. An m is a million only beside money or another suffix."""
    used = {end.scale for each in spellings.values() for end in (each.low, each.high) if end}
    powers = {scale: int(scale[1:]) for scale in used if scale.startswith("×")}
    is_money = any(each.currencies for each in spellings.values())
    if is_money or used & (words.POWERS.keys() - words.ALSO_UNITS):
        powers |= words.POWERS
    return powers


def amount(end: End, mark: str, powers: dict[str, int]) -> Decimal:
    """Read one end, keeping the last place that it was written to."""
    return Decimal(end.digits.translate(_NOT_DIGITS[mark])).scaleb(powers.get(end.scale, 0))


def decimal_mark(
    cells: DistinctCells,
    numbers: pd.Series,
    spellings: Spellings,
    decimal: str | None,
    file_decimal: str | None,
) -> str:
    """Take the mark from the option, the numbers, the words and file, or the ranges."""
    numbers = numbers[numbers.str.contains("[.,]")]
    if numbers.empty:
        return "."
    misfits = {mark: numbers.index[~numbers.str.fullmatch(number_pattern(mark))] for mark in MARKS}
    if decimal:
        why = f"which is not a number with the decimal mark {decimal!r}"
        cells.refuse(misfits[decimal].unique(), why)
        return decimal
    marks = [mark for mark in misfits if misfits[mark].empty]
    if not marks:
        why = "with different decimal marks. Use one"
        cells.refuse_first(misfits[","][0], misfits["."][0], why=why)
    if len(marks) == 1:
        return marks[0]
    shown = {file_decimal} & set(misfits)
    if any(each.is_english for each in spellings.values()):
        shown.add(".")
    if len(shown) != 1:
        powers = suffix_powers(spellings)
        marks = [m for m in marks if all(_suits(s, m, powers) for s in spellings.values())]
        if len(marks) == 1:
            return marks[0]
    in_euros = any(each.currencies & {"€", "eur"} for each in spellings.values())
    if not (file_decimal or in_euros or numbers.str.contains(",").any()):
        shown.add(".")
    if len(shown) == 1 or not marks:  # with no marks, a reversed range is reported next
        return "," if shown == {","} else "."
    why = "which could have a decimal mark or a thousands separator. Name the decimal mark with "
    cells.refuse_first(numbers.index[0], why=why + "decimal='.' or decimal=','")


def _suits(spelling: Spelling, mark: str, powers: dict[str, int]) -> bool:
    """Tell whether a range makes sense with this decimal mark."""
    low, high = spelling.low, spelling.high
    if not (low and high):
        return True
    if low.digits.isdigit() and high.digits.endswith(f"{mark}000"):
        return False  # Nobody writes 60 to 80 with three decimals at one end only.
    return amount(low, mark, powers) <= amount(high, mark, powers)


def check_units(
    cells: DistinctCells, spellings: Spellings, powers: dict[str, int], bare: list[int]
) -> None:
    """Refuse a column that mixes units, since they are dropped and never converted."""
    units: dict[str, int] = {}
    currencies: dict[str, int] = {}
    for at, spelling in spellings.items():
        ends = (spelling.low, spelling.high)
        own = {end.scale for end in ends if end and end.scale and end.scale not in powers}
        own |= set(map(_usual_name, spelling.units))
        for found, names in ((units, own), (currencies, spelling.currencies)):
            for name in sorted(names):
                found.setdefault(name, at)
        if not own:
            bare.append(at)
    for found in (units, currencies):
        if len(found) > 1:
            first, second, *_ = found.values()
            cells.refuse_first(first, second, why="in different units. Convert them to one")
    for unit, at in units.items():
        if bare and not is_common_unit(unit):
            why = f"so {unit!r} may not be a unit of them all. Write it on every cell or on none"
            cells.refuse_first(at, bare[0], why=why)


def is_common_unit(unit: str) -> bool:
    """Tell whether a word is plainly a unit, and no code or flag."""
    return bool(_COMMON_UNIT.fullmatch(_usual_name(unit)))


@lru_cache(256)
def _usual_name(unit: str) -> str:
    def singular(match: re.Match[str]) -> str:
        word = match[1].removesuffix("s") if len(match[1]) > 2 else match[1]
        return words.SAME_UNIT.get(word, word)

    tight = re.sub(r" ?(/) ?|(?<=[0-9]) ", r"\1", unit)
    return re.sub(r"([^\W\d]+)\.?", singular, tight)
