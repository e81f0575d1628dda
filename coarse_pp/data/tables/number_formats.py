"""The number formats of a spreadsheet that change what a cell means, such as ``"<"0.00``."""

import operator
import re
from decimal import Decimal
from functools import lru_cache

_FORMAT_PART = re.compile(
    r'"([^"]*)"|\\(.)|\[[^\]]*\]|[_*].|(General|[0#?][0#?.,]*(?:E[-+]0+)?)|(.)'
)
_SECTION = re.compile(r'(?:^|;)((?:"[^"]*"|\\.|[^;])*)')
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=) *(-?[0-9]*\.?[0-9]+)\]")
_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TESTS |= {"=": operator.eq, "<>": operator.ne}
_BOUND = re.compile(r"[<>≤≥]|\d ?\+$|\d ?UJ?$|\b(ND|BDL|or|and|than|under|over)\b|^[A-Za-z. ]+$")


class Percentage(float):
    """A number that the sheet shows multiplied by 100."""


def formatted(number: float, code: str | None) -> float | str:
    """Give a number as the sheet shows it, if its format makes it a bound or a percentage."""
    if not code or code == "General":
        return number
    section = _section(number, code)
    parts = _FORMAT_PART.findall(section)
    is_percentage = any(other == "%" for *_, other in parts)
    digits = all_digits(abs(number) if "-" in section else number, power=2 * is_percentage)
    shown = "".join(digits if part[2] else "".join(part) for part in parts).strip()
    if _BOUND.search(shown):
        return shown
    return Percentage(number) if is_percentage else number


@lru_cache(maxsize=256)
def _sections(code: str) -> list[tuple[str, re.Match[str] | None]]:
    return [(each, _CONDITION.search(each)) for each in _SECTION.findall(code)[:3]]


def _section(number: float, code: str) -> str:
    """Choose the part of a format that applies: by its conditions, or by the number's sign."""
    sections = _sections(code)
    if any(test for _, test in sections):
        fitting = (s for s, test in sections if not test or _TESTS[test[1]](number, float(test[2])))
        return next(fitting, "General")
    position = 1 if number < 0 else 2 if number == 0 else 0
    return sections[position if position < len(sections) else 0][0]


def all_digits(number: float, power: int) -> str:
    """Write a number times a power of ten, with the digits that a format would round away."""
    text = f"{Decimal(f'{number:.15g}').scaleb(power):f}"
    # With three decimals, the point could be taken for a thousands separator.
    return text + "0" * bool(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text))
