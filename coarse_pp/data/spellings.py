"""The grammar of one typed value or range, such as ``<0.05`` or ``$25,000 to $49,999``."""

import re
from typing import NamedTuple

from coarse_pp.data.cells import FULL_WIDTH, number_pattern

_SYMBOLS = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212\ufe63", "-")
    | dict.fromkeys("≤≦⩽", "<=")
    | dict.fromkeys("≥≧⩾", ">=")
    | dict.fromkeys("\u200b\u200e\u200f\ufeff")
    | {"\u301c": "~", "…": "..", "\u00b5": "u", "\u03bc": "u", "³": "^3", "²": "^2", "∞": "inf"}
)
_OLDER, _YOUNGER = (
    "more|greater|higher|longer|larger|older",
    "less|fewer|lower|shorter|smaller|younger",
)
_AT_MOST = (
    rf"<=|=<|(?:{_YOUNGER}) than or equal to|up to and including|up to|at most|"
    rf"not? (?:{_OLDER}) than|not over|max(?:imum|\.)?"
)
_AT_LEAST = (
    rf">=|=>|(?:{_OLDER}) than or equal to|at least|from|not? (?:{_YOUNGER}) than|min(?:imum|\.)?"
)
_BELOW, _ABOVE = f"<|(?:{_YOUNGER}) than|under|below", f">|(?:{_OLDER}) than|over|above"
_OR_MORE = rf"\+|plus|(?:or|and|&) (?:{_OLDER}|over|above|up|upwards?)"
_OR_LESS = f"(?:or|and|&) (?:{_YOUNGER}|under|below)"
_LIMIT = (
    r"(?:the )?(?:[lu]?lo[dqr]|[lmisre]?dl|[lm]?rl|[mpe]?ql|crql|limit|"
    r"(?:(?:lower|upper|method) )?(?:limit of )?"
    r"(?:detect(?:ion|able)|quanti(?:fic|t)ation|reporting)(?: limits?| levels?)?)"
)
_NONDETECT = (
    r"n[./]?d\.?|b\.?d\.?l\.?|bql|blq|bl[o]?d|bloq|brl|ldl|tnd|neg(?:ative|\.)?|absent|"
    r"(?:target )?(?:not|none) detect(?:ed|able)|non[- ]?detect(?:ed|able)?|undetect(?:ed|able)|"
    r"not present|detected,? not quantifi(?:ed|able)|dnq|< ?titer min|"
    rf"(?:present |detected,? )?(?:<=? ?|below |under |less than ){_LIMIT}"
)
_OVER_RANGE = (
    r"tntc|too numerous to count|over ?range|> ?titer max|"
    rf"(?:present |detected,? )?(?:>=? ?|above |over |greater than ){_LIMIT}"
)
# J is an estimate, E is one beyond the calibration, B was also found in the blank, D was diluted.
_MEASURED = r"j[-+]?|e|[jb][jbd]?|d|dj|detect(?:ed)?(?: and quantified)?|quantified|estimated"
_FLAGS = {
    "<": re.compile(rf"{_BELOW}|lt|less ?than|left|[bj]?u(?:[ ,]?[jb])?\*?|{_NONDETECT}"),
    "<=": re.compile(f"{_AT_MOST}|le|lte"),
    ">": re.compile(f"{_ABOVE}|gt|greater ?than|right|{_OVER_RANGE}"),
    ">=": re.compile(f"{_AT_LEAST}|ge|gte"),
    "=": re.compile(f"={{0,2}}|eq|equals?|none|nc|not ?censored|pos(?:itive)?|{_MEASURED}"),
}
_CURRENCY = r"(?:us|[acr])?\$|[€£¥₹₩]|usd|eur|gbp|chf|cad|aud"
# A word that could change the meaning of a number is never taken for its unit.
_KEYWORD = (
    f"(?:{_OLDER}|{_YOUNGER}|to|through|thru|or|and|but|not?|plus|over|above|under|below|up|"
    "max|maximum|minimum|least|most|ish|approx|nd|lo[dq])(?![a-z])"
)
_WORD = rf"(?!{_KEYWORD})(?:%|[a-z°]++(?:\^[23])?\.?)(?:/[0-9]* ?[a-z]++(?:\^?[23])?)*"
_UNIT = rf"/?{_WORD}(?: {_WORD}){{0,3}}"
_DIGITS = r"(?:[0-9]|[.,][0-9])(?:[0-9]|[.,'\u2019][0-9]|(?<=[0-9]) (?=[0-9]{3}(?![0-9])))*+"
_LONGEST = 200  # characters

POWERS = {"k": 3, "thousand": 3, "m": 6, "mn": 6, "million": 6, "bn": 9, "billion": 9}
NUMBER = {mark: re.compile(number_pattern(mark)) for mark in ".,"}


def _amount(end: str) -> str:
    return (
        rf"(?P<{end}_sign>[-+])?(?:(?P<{end}_before>{_CURRENCY}) ?(?P<{end}_minus>-)?)?"
        rf"(?P<{end}_digits>{_DIGITS}(?:e[-+]?[0-9]{{1,3}})?|inf(?:inity)?)"
        rf"(?: ?(?P<{end}_scale>{'|'.join(POWERS)})(?![a-z/^]))?"
        rf"(?: ?(?P<{end}_after>{_CURRENCY})(?![a-z]))?(?: ?(?P<{end}_unit>{_UNIT}))?"
    )


_LOW, _HIGH, _TAIL = _amount("low"), _amount("high"), f"(?: ?(?P<unit>{_UNIT}))?"
_FROM = f"(?:{_AT_LEAST}|(?P<low_open>{_ABOVE}))"
_UNTIL = f"(?:{_AT_MOST}|(?P<high_open>{_BELOW}))"
_OPENING, _CLOSING = r"(?:\[|(?P<low_open>[(\]])) ?", r" ?(?:\]|(?P<high_open>[)\[]))"
_FORMS = [
    re.compile(form)
    for form in (
        rf"(?P<exact>=? ?){_LOW}",
        rf"{_UNTIL} ?{_HIGH}",
        rf"{_FROM} ?{_LOW}",
        rf"{_LOW} ?(?:{_OR_MORE}){_TAIL}",
        rf"{_HIGH} ?(?:{_OR_LESS}){_TAIL}",
        rf"(?:{_FROM} ?)?{_LOW} ?(?:-|--(?= )|~|\.\.\.?|to|through|thru) ?(?:{_UNTIL} ?)?{_HIGH}",
        rf"(?:{_FROM} ?)?{_LOW},? (?:but |and )?{_UNTIL} ?{_HIGH}",
        rf"between {_LOW} and {_HIGH}",
        rf"{_LOW} ?(?:<=|(?P<low_open><)) ?[a-z]+ ?(?:<=|(?P<high_open><)) ?{_HIGH}",
        rf"{_OPENING}{_LOW} ?(?:;|, ) ?{_HIGH}{_CLOSING}{_TAIL}",
        rf"(?P<high_open>{_NONDETECT}) ?\(? ?<? ?{_HIGH}\)?",
    )
]
_IS_NONDETECT = re.compile(_NONDETECT)
# (1,500) is left unread, because accounts write -1500 so.
_TIGHT_PAIR = re.compile(r"(?!\([^,]*,[0-9]{3}(?:\.[0-9]+)?\)$)([(\[\]][^,;]+),([^,; ]+)")
_TIMES_TEN = re.compile(r"(?<=[0-9]) ?[x×*] ?10\^")
_ENGLISH = re.compile(r"[$£]|\b(?:to|than|under|over|above|below|or|and|at|through|plus)\b")


class End(NamedTuple):
    """One end as it was typed. Its digits cannot be read until the decimal mark is known."""

    digits: str
    scale: str
    included: bool


class Spelling(NamedTuple):
    """What one cell says. An open end is None."""

    low: End | None
    high: End | None
    units: frozenset[str]
    currencies: frozenset[str]
    is_english: bool


def normalise(text: str) -> str:
    """Fold letter case, spaces and the many forms of dashes and signs."""
    return " ".join(text.lower().translate(FULL_WIDTH).translate(_SYMBOLS).split())


def is_nondetect(text: str) -> bool:
    """Tell whether normalised text means below a limit that it does not give."""
    return bool(_IS_NONDETECT.fullmatch(text))


def flag_meaning(text: str) -> str | None:
    """Return the sign that a laboratory's qualifier stands for: <, <=, >, >= or =.

    A blank is =, which is a measured value. An unknown qualifier gives None.
    """
    # ChEMBL and spreadsheets guard a sign with quotes, so that it is not taken for a formula.
    text = normalise(text.replace("_", " ")).strip("'\"*() ")
    return next((sign for sign, words in _FLAGS.items() if words.fullmatch(text)), None)


def read_spelling(text: str) -> Spelling | None:
    """Read normalised text, or return None if it is no known way to write a value or a range."""
    if len(text) > _LONGEST:
        return None
    text = _TIMES_TEN.sub("e", text)
    if pair := _TIGHT_PAIR.fullmatch(text):
        text = f"{pair[1]}, {pair[2]}"
    match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if match is None:
        return None
    parts = {name: part for name, part in match.groupdict().items() if part is not None}
    low, high = _end(parts, "low"), _end(parts, "high")
    if any(
        end and not any(n.fullmatch(end.digits) for n in NUMBER.values()) for end in (low, high)
    ):
        return None
    return Spelling(
        low,
        low if "exact" in parts else high,
        frozenset(part for name, part in parts.items() if name.endswith("unit")),
        frozenset(part for name, part in parts.items() if name.endswith(("before", "after"))),
        bool(_ENGLISH.search(text)),
    )


def _end(parts: dict[str, str], side: str) -> End | None:
    if f"{side}_digits" not in parts:
        return None
    digits = "".join(parts.get(f"{side}_{part}", "") for part in ("sign", "minus", "digits"))
    return End(digits, parts.get(f"{side}_scale", ""), f"{side}_open" not in parts)
