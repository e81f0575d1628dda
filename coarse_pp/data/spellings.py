"""The grammar of one typed value or range, such as ``<0.05`` or ``$25,000 to $49,999``."""

import re
from collections.abc import Callable
from typing import NamedTuple

from coarse_pp.data import words
from coarse_pp.data.cells import FULL_WIDTH, MARKS, number_pattern

_SYMBOLS = FULL_WIDTH | str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212\ufe63", "-")
    | dict.fromkeys("≤≦⩽", "<=")
    | dict.fromkeys("≥≧⩾", ">=")
    | dict.fromkeys("\u200b\u200e\u200f\ufeff")
    | {"\u301c": "~", "…": "..", "\u00b5": "u", "\u03bc": "u", "∞": "inf", "\u2019": "'"}
)
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺"
_LOWERED, _SUPERSCRIPT = str.maketrans(_RAISED, "0123456789-+"), re.compile(f"[{_RAISED}]+")
_LETTER = "[a-zß-öø-ÿ°]"
_WORD = (
    rf"(?!(?:{words.KEYWORD})(?!{_LETTER}))(?:%|log10|{_LETTER}++(?:\^[23])?\.?)"
    r"(?: ?/ ?+[0-9]*+ ?+[a-z]++(?:\^?[23])?)*+"
)
_UNIT = rf"(?:/(?:100 ?)?)?{_WORD}(?: {_WORD}){{0,3}}"
_DIGITS = r"(?:[0-9]|[.,][0-9])(?:[0-9]|[.,'][0-9]|(?<=[0-9]) (?=[0-9]{3}(?![0-9])))*+"
_LONGEST = 200  # characters

NUMBER = {mark: re.compile(number_pattern(mark)) for mark in MARKS}


def _amount(end: str) -> str:
    scale = rf"×[-+]?[0-9]{{1,3}}(?![0-9])|(?:{'|'.join(words.POWERS)})(?!{_LETTER}|[/^])"
    return (
        rf"(?P<{end}_sign>[-+])?(?:(?P<{end}_before>{words.CURRENCY}) ?(?P<{end}_minus>-)?)?"
        rf"(?P<{end}_digits>{_DIGITS}(?:e[-+]?[0-9]{{1,3}})?+|inf(?:inity)?(?![a-z]))"
        rf"(?: ?(?P<{end}_scale>{scale}))?+(?: ?(?P<{end}_after>{words.CURRENCY})(?![a-z]))?"
        rf"(?: ?(?P<{end}_unit>{_UNIT}))?"
    )


_LOW, _HIGH, _TAIL = _amount("low"), _amount("high"), f"(?: ?(?P<unit>{_UNIT}))?"
_FROM = f"(?:{words.AT_LEAST}|(?P<low_open>{words.ABOVE}))"
_UNTIL = f"(?:{words.AT_MOST}|(?P<high_open>{words.BELOW}))"
_OPENING, _CLOSING = r"(?:\[|(?P<low_open>[(\]])) ?", r" ?(?:\]|(?P<high_open>[)\[]))"
_FORMS = [
    re.compile(form)
    for form in (
        rf"(?P<exact>={{0,2}}) ?{_LOW}",
        rf"{_UNTIL} ?{_HIGH}",
        rf"{_FROM} ?{_LOW}",
        rf"{_LOW} ?(?:{words.OR_MORE}){_TAIL}",
        rf"{_HIGH} ?(?:{words.OR_LESS}){_TAIL}",
        rf"(?:{_FROM} ?|de |von )?{_LOW} ?(?:{words.TO}) ?(?:{_UNTIL} ?)?{_HIGH}",
        rf"(?:{_FROM} ?)?{_LOW}(?: or more)?,? (?:but |and |& )?{_UNTIL} ?{_HIGH}",
        rf"(?:between|entre|zwischen) {_LOW} (?:and|&|-|to|et|y|e|und) {_HIGH}",
        rf"{_LOW} ?(?:<=|(?P<low_open><)) ?[a-z]+ ?(?:<=|(?P<high_open><)) ?{_HIGH}",
        rf"{_OPENING}{_LOW} ?(?:;|, ) ?{_HIGH}{_CLOSING}{_TAIL}",
        rf"{_LOW} ?(?P<dangling>[-~]){_TAIL}",
    )
]
_EXPONENT = r"(\()?([-+]?[0-9]+)(?(1)\))"
_RESPELLINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"^'|(?<=[a-z])[- ](?:old|of age)\b|(?<=0)'(?=s\b)", ""),
    (r"(?<=than )an?(?= [a-z])", "1"),
    (
        rf"(?!^[a-z]+$)\b(?:{'|'.join(words.NUMERALS)})\b",
        lambda word: str(words.NUMERALS.index(word[0])),
    ),
    (r"(?<=illion|ousand|undred)s\b|(?<=lakh)s\b|(?<=crore)s\b", ""),
    (rf"(?<=[0-9]) ?[x×*·⋅] ?10 ?(?:\^|\*\*|e) ?{_EXPONENT}", r"×\2"),
    (rf"(?<![0-9.,'])10 ?(?:\^|\*\*) ?{_EXPONENT}", r"1e\2"),
    (r"(?<![.0-9])([0-9]+)\.(?=$|-[0-9])", r"\1"),
    (r"(?<=[0-9]) e(?=[-+]?[0-9])", "e"),
    (  # India's 12,50,000
        r"(?<![0-9.,])[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}(?![0-9,])",
        lambda number: f"{int(number[0].replace(',', '')):,}",
    ),
]
_RESPELL = [(re.compile(pattern), usual) for pattern, usual in _RESPELLINGS]
# (1,500) is left unread, because accounts write -1500 so.
_TIGHT_PAIR = re.compile(r"^(?!\([^,]*,[0-9]{3}(?:\.[0-9]+)?\)$)([(\[\]][^,;]+),([^,; ]+)$")
# A bound may stand in brackets, or after its answer's number or letter in a questionnaire.
_WRAPPED = re.compile(
    r"\((.*)\)|\[(.*)\]|(?:\(?(?:[0-9]{1,2}|[a-z])[):]|[a-z]\.|[0-9]{1,2}\.(?! [0-9])|"
    r"age[ds]?) (.*)"
)
_FLAG = f"{words.NONDETECT}|{words.OVER_RANGE}|{words.UNDETECTED}|{words.MEASURED}"
_FLAGGED = [
    re.compile(form)
    for form in (
        rf"(?P<value>[^0-9]*+[0-9].*?)(?:,? \(?|\(|(?<=[0-9])(?=[uj]))(?P<flag>{_FLAG})\)?"
        rf"(?P<unit> {_UNIT})?",
        rf"(?P<flag>{_FLAG})(?:[,:]? |(?=[(<>])|(?<=[dlq])(?=[0-9]))(?: ?at )?"
        r"(?P<bracket>\()?(?P<value>(?![-+])[^0-9]*+[0-9].*?)(?(bracket)\))(?P<unit>)",
    )
]
_MAY_BE_FLAGGED = re.compile(rf"(?<![a-z])(?:{_FLAG})(?![a-z])")
_SIGNS = {
    "<": re.compile(f"{words.BELOW}|lt|left|{words.UNDETECTED}|{words.NONDETECT}"),
    "<=": re.compile(f"{words.AT_MOST}|lt?e"),
    ">": re.compile(f"{words.ABOVE}|gt|right|{words.OVER_RANGE}"),
    ">=": re.compile(f"{words.AT_LEAST}|gt?e"),
    "=": re.compile(
        f"={{0,2}}|eq|equals?|none|nc|not ?censored|pos(?:itive)?|[bd]|{words.MEASURED}"
    ),
}
_IS_NONDETECT = re.compile(rf"\(?(?:{words.NONDETECT})\)?(?: [a-z]+/[a-z]+| copies)?")
_IS_NO_ANSWER = re.compile(
    rf"(?:{words.NO_ANSWER})(?:(?: ?[/,] ?| or )(?:{words.NO_ANSWER}|na))*\.?"
)
_ENGLISH = re.compile(r"[$£]|\b(?:to|than|under|over|above|below|or|and|at|through)\b|[0-9] ?plus")


class End(NamedTuple):
    """One end as it was typed. Its digits cannot be read until the decimal mark is known.

    `scale` is a suffix such as ``k``, or ``×3`` for a factor of ten cubed.
    """

    digits: str
    scale: str
    included: bool


class Spelling(NamedTuple):
    """What one cell says. An open end is None.

    `form` is "bare" for one number, "stated" for ``=5``, "dangling" for ``5-``, or else "band".
    """

    low: End | None
    high: End | None
    form: str
    units: frozenset[str]
    currencies: frozenset[str]
    is_english: bool
    flag: str = ""


def normalise(text: str) -> str:
    """Fold letter case, spaces, superscripts and the many forms of dashes and signs."""
    text = text.lower()
    if not text.isascii():
        text = _SUPERSCRIPT.sub(lambda run: "^" + run[0].translate(_LOWERED), text)
        text = text.translate(_SYMBOLS)
    return " ".join(text.split())


def spelled(cell: object) -> str:
    """Spell a flag or a code alike, whatever its letter case and however a table stores it."""
    return normalise(str(cell)).removesuffix(".0")


def is_nondetect(text: str) -> bool:
    """Tell whether normalised text means below a limit that it does not give."""
    return bool(_IS_NONDETECT.fullmatch(text))


def is_no_answer(text: str) -> bool:
    """Tell whether normalised text plainly says that a value is unknown, and so is no bound."""
    return len(text) <= _LONGEST and bool(_IS_NO_ANSWER.fullmatch(text))


def flag_meaning(text: str) -> str | None:
    """Return the sign that a laboratory's qualifier stands for: <, <=, >, >= or =.

    A blank is =, which is a measured value. An unknown qualifier gives None.
    """
    # Exports guard a sign with quotes, so that a spreadsheet does not take it for a formula.
    text = normalise(text.replace("_", " "))
    word = text.strip("'\"*() ")
    if text and not word:
        return None
    return next((sign for sign, pattern in _SIGNS.items() if pattern.fullmatch(word)), None)


def read_spelling(text: str, flags: bool = True) -> Spelling | None:
    """Read normalised text, or return None if it is no known way to write a value or a range.

    Without `flags`, the U of ``5 U`` is a unit.
    """
    if len(text) > _LONGEST:
        return None
    for pattern, usual in _RESPELL:
        text = pattern.sub(usual, text)
    if spelling := (flags and _flagged(text)) or _plain(text):
        return spelling
    wrapped = _WRAPPED.fullmatch(text)
    inner = read_spelling(wrapped[wrapped.lastindex or 0].strip(), flags) if wrapped else None
    return inner if inner and inner.form == "band" else None


def _flagged(text: str) -> Spelling | None:
    """Read a value beside a qualifier, as in ``0.5 U``, ``ND (<0.5)`` or ``<20 detected``."""
    if not _MAY_BE_FLAGGED.search(text):
        return None
    for match in filter(None, (form.fullmatch(text) for form in _FLAGGED)):
        value = _plain(match["value"] + (match["unit"] or ""))
        if value is None or value.form == "dangling":
            continue
        value, sign = value._replace(flag=match["flag"]), flag_meaning(match["flag"])
        if sign == "=" or (value.low if sign == "<" else value.high) is None:
            return value
        # "Negative 5" may be minus five, or a reading that was judged negative.
        if value.low and value.form == "bare" and not re.fullmatch(words.NEGATIVE, value.flag):
            limit = value.low._replace(included=False)
            low, high = (None, limit) if sign == "<" else (limit, None)
            return value._replace(low=low, high=high, form="band")
    return None


def _plain(text: str) -> Spelling | None:
    text = _TIGHT_PAIR.sub(r"\1, \2", text)
    match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if match is None:
        return None
    parts = {name: part for name, part in match.groupdict().items() if part is not None}
    low, high = _end(parts, "low"), _end(parts, "high")
    digits = [end.digits for end in (low, high) if end]
    if not all(any(number.fullmatch(each) for number in NUMBER.values()) for each in digits):
        return None
    form = "dangling" if "dangling" in parts else "band"
    if "exact" in parts:
        high, form = low, "stated" if parts["exact"] else "bare"
    return Spelling(
        low,
        high,
        form,
        frozenset(part for name, part in parts.items() if name.endswith("unit")),
        frozenset(part for name, part in parts.items() if name.endswith(("before", "after"))),
        bool(_ENGLISH.search(text)),
    )


def _end(parts: dict[str, str], side: str) -> End | None:
    if f"{side}_digits" not in parts:
        return None
    digits = "".join(parts.get(f"{side}_{part}", "") for part in ("sign", "minus", "digits"))
    return End(digits, parts.get(f"{side}_scale", ""), f"{side}_open" not in parts)
