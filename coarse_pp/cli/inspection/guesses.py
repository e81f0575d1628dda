"""The responses that a table's columns seem to offer. `trials` finds out which of them work."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, permutations, product
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.cli.inspection.columns import Column, ColumnKind
from coarse_pp.data.parsing import blank_out, parse_ends
from coarse_pp.data.spellings import is_no_answer, is_nondetect, normalise, spelled
from coarse_pp.errors import DataError
from coarse_pp.formula.flags import TRUTHS
from coarse_pp.formula.responses import likely_event
from coarse_pp.formula.stray_flags import suggest_flagged
from coarse_pp.formula.syntax import quote

# Words of a name. In the first, each word for a lower end stands beside that for the upper.
_ENDS = (
    "lower upper,low high,lo hi,min max,minimum maximum,left right,from to,start end,start stop,"
    "begin end,earliest latest,lb ub,lwr upr,l u,l r,in out,entry exit"
)
_ENTRIES = {"start", "begin", "in", "entry"}
_EVENT = "event|status|state|died|dead|death|fail(ed|ure)?|relapsed?|outcome|delta|cens(or(ed)?)?"
_TIME = r"\w*time|t|(hour|day|week|month|year|cycle|mile)s?|duration|follow(up)?|survival"
_LIMIT = r"\w*limit|l?lo[dq]|m?dl|m?rl|pql"
_COUNT = "n|counts?|freq(uency)?"
_IDENTIFIER = "id|identifier|code|no|row|index|case|latitude|longitude"
RESULT = "y|results?|value|conc(entration)?|response|outcome"
_TITRE = "tit(re|er)s?"
_BAND = re.compile(r"[0-9] ?(-|–|to) ?\W?[0-9]")
_LEADING_NUMBER = re.compile(r"(?:1 ?: ?)?([0-9]*\.?[0-9]+)")
_MEASURAND = (
    "units?|analyte|characteristic|constituent|parameter|determinand|element|metal|compound|"
    "chemical|contaminant|pollutant|substance|antibiotic"
)
_CYCLES = (5, 50)
_MOST_PARTNERS = 6
_REACH = 100  # columns between a result and its flags


@dataclass(frozen=True)
class ResponseGuess:
    """A response, with the options of `fit` that it needs and what it takes for granted.

    If it `is_plain` from the cells, a failure to read it is worth showing. If it `is_delay`, it is
    a difference of dates, whose order is a guess too.
    """

    response: str
    columns: tuple[Column, ...]
    positive_family: str | None = "lognormal"
    options: dict[str, Any] = field(default_factory=dict)
    assumptions: tuple[str, ...] = ()
    is_plain: bool = False
    is_delay: bool = False

    @property
    def formula(self) -> str:
        """The model with no predictors."""
        return f"{self.response} ~ 1"

    def assuming(self, sentence: str, **options: Any) -> "ResponseGuess":
        """Add options, and the sentence that says what they assume."""
        assumptions = (*self.assumptions, sentence)
        return replace(self, options=self.options | options, assumptions=assumptions)


type Choices = list[ResponseGuess]  # ways to read the same columns, the best first


def coarse_guesses(table: pd.DataFrame, columns: list[Column]) -> Iterator[Choices]:
    """Offer censored, binned and partly labelled responses, the surest first."""
    of = {kind: [each for each in columns if each.kind == kind] for kind in ColumnKind}
    numeric = of[ColumnKind.NUMBERS] + of[ColumnKind.TYPED]
    limits = [each for each in numeric if each.is_named(_LIMIT)]
    events = [each for each in columns if each.is_named(_EVENT) and len(each.levels) == 2]
    is_stacked = bool(measurands(columns))
    yield from _flagged(table, columns, limits)
    windows = [pair[:2] for pair in _pairs(of[ColumnKind.NUMBERS])][:_MOST_PARTNERS]
    yield [_delay(*pair) for pair in permutations(windows, 2) if _is_incubation(*pair)]
    for low, high, is_stay in _pairs(numeric):
        ends = ResponseGuess(f"interval({quote(low.name)}, {quote(high.name)})", (low, high))
        stays = _survival(quote(high.name), (low, high), events if is_stay else [])
        entry = f"each row came under observation at {low.name}"
        yield [*(each.assuming(entry, truncation=(low.name, None)) for each in stays), ends]
    for each in of[ColumnKind.TYPED]:
        if not each.is_named("id|identifier|code|cd"):
            yield _typed(each, limits, is_stacked)
    for each in of[ColumnKind.NUMBERS]:
        if each.is_named(f"mic|{_TITRE}"):
            yield _as_dilutions(ResponseGuess(quote(each.name), (each,)))
    times = [
        each for each in of[ColumnKind.NUMBERS] + of[ColumnKind.DURATIONS] if each.is_named(_TIME)
    ]
    for each in sorted(times, key=lambda each: each.is_named("year"))[:1]:
        yield _survival(quote(each.name), (each,), [event for event in events if event != each])
    yield from _delays(of[ColumnKind.DATES], events)
    for each in of[ColumnKind.SETS]:
        yield [ResponseGuess(f"labels({quote(each.name)})", (each,), None, is_plain=True)]


def plain_guesses(columns: list[Column]) -> Iterator[Choices]:
    """Offer the columns of numbers, from the last, for a table that shows no censoring."""
    numbers = [
        each for each in reversed(columns) if each.kind in (ColumnKind.NUMBERS, ColumnKind.TYPED)
    ]
    numbers = [each for each in numbers if not each.is_named(_IDENTIFIER)][:_REACH]
    numbers = [each for each in numbers if not _is_row_number(each)]
    numbers.sort(
        key=lambda each: (not each.is_named(RESULT), each.is_named(_COUNT), len(each.levels) < 3)
    )
    for each in numbers:
        exact = ResponseGuess(quote(each.name), (each,))
        yield [*_piles(each), *_as_dilutions(exact)]


def measurands(columns: list[Column]) -> list[Column]:
    """Find the columns that suggest several analytes or units, stacked in one column of results."""
    named = [each for each in columns if each.is_named(_MEASURAND)]
    return [each for each in named if each.kind == ColumnKind.TEXT and len(each.levels) > 1]


def weights_column(columns: list[Column]) -> Column | None:
    """Find the column that seems to say how many observations each row stands for."""
    named = (each for each in columns if re.fullmatch(_COUNT, each.name.lower()))
    whole = (each for each in named if each.cells.dtype.kind in "iu" and not each.cells.hasnans)
    return next(whole, None)


def sampling_weights_column(columns: list[Column]) -> Column | None:
    """Find weights that are a survey's and not a body's, by their name or their neighbours'."""
    is_survey = any(each.is_named("psu|strat(a|um)") for each in columns)
    named = (
        c for c in columns if c.kind == ColumnKind.NUMBERS and c.is_named("p?weights?|wt|wgt|pw")
    )
    return next((c for c in named if is_survey or c.is_named("sampling|survey|pweights?")), None)


def _flagged(table: pd.DataFrame, columns: list[Column], limits: list[Column]) -> Iterator[Choices]:
    """Offer each column of flags with one result, a neighbour if possible."""
    flags = {at for at, each in enumerate(columns) if each.kind == ColumnKind.FLAGS}
    beside = {at + step for at in flags for step in (-1, 1)}
    # A search takes time for every column, so in a wide table only the neighbours get one.
    places = sorted(beside & set(range(len(columns))))
    places += [at for at in range(len(columns)) if at not in beside and len(columns) <= 2 * _REACH]
    # If no column has every limit, the fullest gives a message that names the rows without one.
    fullest = max(limits, key=lambda each: each.cells.count(), default=None)
    taken = set[Column]()
    for kinds in [(ColumnKind.NUMBERS,), (ColumnKind.TYPED, ColumnKind.EMPTY)]:
        for at in places:
            result, near = columns[at], slice(max(at - _REACH, 0), at + _REACH)
            if (
                result.kind not in kinds
                or _is_row_number(result)
                or result.is_named(f"{_LIMIT}|{_IDENTIFIER}")
            ):
                continue
            call = suggest_flagged(table.iloc[:, near], result.name) or ""
            call = call.replace(", limit=...", f", limit={quote(fullest.name)}" if fullest else "")
            others = [each for each in columns[near] if each != result and _mentions(call, each)]
            if not taken.issuperset(others):
                taken.update(others)
                guess = ResponseGuess(call, (result, *others), is_plain=True)
                yield _as_dilutions(guess)


def _is_row_number(column: Column) -> bool:
    return column.cells.dtype.kind == "i" and bool((np.diff(column.cells) == 1).all())


def _mentions(call: str, column: Column) -> bool:
    name = quote(column.name)
    return name in call and bool(re.search(rf"[( =]{re.escape(name)}[,) ]", call))


def _typed(column: Column, limits: list[Column], is_stacked: bool) -> Choices:
    """Offer a column of typed values, with the options that its cells call for."""
    guess = ResponseGuess(quote(column.name), (column,), is_plain=True)
    texts = {cell: normalise(cell) for cell in map(str, column.levels) if not _is_digits(cell)}
    if unanswered := [cell for cell, text in texts.items() if is_no_answer(text)]:
        guess = guess.assuming("rows with no answer are like the others", missing=unanswered)
    ways = [guess]
    if words := [cell for cell, text in texts.items() if is_nondetect(text)]:
        ways += [
            replace(guess, columns=(column, limit)).assuming(
                f"{words[0]!r} is below {limit.name}", nondetect=limit.name
            )
            for limit in limits[:_MOST_PARTNERS]
        ]
        # The least value is a bound on one analyte's limit. But a cycle threshold's nondetects lie
        # above its values, so the user must speak for a column that could be one.
        numbers = _parsed_ends(column, [*words, *unanswered])
        if not is_stacked and not np.all((numbers > _CYCLES[0]) & (numbers < _CYCLES[1])):
            sentence = f"{words[0]!r} is below the least value. Give the real limit if you know it"
            ways.append(guess.assuming(sentence, nondetect=float(numbers.min())))
    floored = "values were rounded down into their bands, as ages are; if not, use gaps='round'"
    ways += [each.assuming(floored, gaps="floor") for each in ways]
    return [reading for each in ways for reading in _as_dilutions(each)]


def _parsed_ends(column: Column, skipped: list[str]) -> np.ndarray:
    """Return the positive upper ends of a column's cells, or none if they cannot be read."""
    cells = column.cells.drop_duplicates()
    marks = {name: cells.attrs.get(name) for name in ("decimal", "file_decimal")}
    try:
        ends = parse_ends(blank_out(cells, skipped), gaps="keep", **marks)["upper"]
    except DataError:
        return np.empty(0)
    return ends[(ends > 0) & np.isfinite(ends)]


def _as_dilutions(guess: ResponseGuess) -> Choices:
    """Read a response as a MIC or a titre if its name says so or its values double, or as it is."""
    column = guess.columns[0]
    numbers = _numbers(column)
    texts = [
        str(cell)
        for each in guess.columns
        if each.kind != ColumnKind.NUMBERS
        for cell in each.levels
    ]
    if not len(numbers) or any(map(_BAND.search, texts)):
        return [guess]

    def share_on_steps(first: float) -> float:
        return float(np.mean(_is_doubled(numbers / first)))

    def read_as(function: str, meaning: str, factor: str = "") -> ResponseGuess:
        call = f"{function}({guess.response}{factor})"
        return replace(guess, response=call, is_plain=True).assuming(meaning)

    has_steps = len(numbers) > 2
    is_titre = column.is_named(_TITRE) or any(":" in text for text in texts)
    if is_titre or (has_steps and share_on_steps(10) == 1):
        return [read_as("titre", "these are titres, where 40 means at least 40 and under 80")]
    whole = read_as("dilution", "these are MICs, where 4 means over 2 and at most 4")
    halves = read_as("dilution", "these are MICs, read in half steps", ", factor=sqrt(2)")
    # Limits of detection are written with <, and a panel's lowest step with <=.
    has_lowest = any(text.strip().startswith(("<=", "≤")) for text in texts)
    if column.is_named("mic") or (has_lowest and share_on_steps(1) >= 0.7):
        # A stray value is a slip. Half steps, as a gradient strip has, are many.
        strays = [cell for cell in column.levels if not _is_doubled(_number(cell) or 1)]
        return [whole, halves] if column.cells.isin(strays).mean() > 0.02 else [whole]
    if guess.is_plain and has_steps and share_on_steps(1) == 1:
        return [whole, guess]
    return [halves, guess] if guess.is_plain and 10 < len(numbers) < 40 else [guess]


def _is_digits(text: str) -> bool:
    return text.replace(".", "", 1).isdigit()


def _numbers(column: Column) -> np.ndarray:
    """Return the distinct positive numbers that the cells hold, roughly: the first of each."""
    numbers = np.unique(list(map(_number, column.levels)))
    return numbers[numbers > 0]


def _number(cell: object) -> float:
    match = _LEADING_NUMBER.search(str(cell).replace(",", "."))
    return float(match[1]) if match else 0


def _is_doubled(numbers: Any) -> Any:
    """Mark the powers of 2, as they are printed: 0.12 is one."""
    return np.abs(np.log2(numbers) - np.log2(numbers).round()) < 0.1


def _pairs(columns: list[Column]) -> Iterator[tuple[Column, Column, bool]]:
    """Find names that differ in a word for an end, and say if they could be an entry and exit."""
    partners = [each.split() for each in _ENDS.split(",")]
    by_words = {tuple(each.words): each for each in columns}
    by_name = {each.name: each for each in columns}
    for words, low in by_words.items():
        for (at, word), (lower, upper) in product(enumerate(words), partners):
            if word == lower and (high := by_words.get((*words[:at], upper, *words[at + 1 :]))):
                yield low, high, lower in _ENTRIES
        if low.name[1:].endswith("L") and (high := by_name.get(low.name[:-1] + "R")):
            yield low, high, False  # as in EL and ER, the ends of an exposure


def _survival(time: str, used: tuple[Column, ...], events: list[Column]) -> Choices:
    guesses = []
    for column in events[:_MOST_PARTNERS]:
        name, levels = quote(column.name), sorted(column.levels, key=str)
        marks = [TRUTHS.get(spelled(level), False) for level in levels]
        event = likely_event(levels)
        if event is None and sum(marks) == 1:
            event = levels[marks.index(not column.is_named("cens(or(ed)?)?"))]
        if event is not None:
            is_usual = marks[levels.index(event)]
            call = f"surv({time}, {name if is_usual else f'{name} == {_literal(event)}'})"
            guess = ResponseGuess(call, (*used, column), "weibull", is_plain=True)
            sentence = f"{column.name} is {event!r} for an event, and other rows are censored"
            guesses.append(guess.assuming(sentence))
    return guesses


def _literal(cell: Any) -> str:
    # Double quotes spare the formula from the shell's escapes.
    return f'"{cell}"' if isinstance(cell, str) and cell.isalnum() else repr(cell)


def _delays(dates: list[Column], events: list[Column]) -> Iterator[Choices]:
    """Offer the days between two events, each of which has a date or a window of dates."""
    windows = [(low, high) for low, high, _ in _pairs(dates)]
    paired = {each for window in windows for each in window}
    days = [(each, each) for each in dates if each not in paired]
    ways = []
    for low, high in windows:
        ways += _survival(f"{quote(high.name)} - {quote(low.name)}", (low, high), events)
    moments = (windows + days)[:_MOST_PARTNERS]
    pairs = list(combinations(moments, 2))
    if not windows:  # Follow-up runs from the first date to the last.
        pairs.sort(key=lambda pair: -moments.index(pair[1]))
    for first, second in pairs + [pair[::-1] for pair in pairs]:
        if first in windows or second in windows or _is_incubation(first, second):
            ways.append(_delay(first, second))
        else:
            ways += _survival(
                f"{quote(second[1].name)} - {quote(first[0].name)}", (*first, *second), events
            )
    yield [replace(each, is_plain=False, is_delay=True) for each in ways]


def _is_incubation(first: Sequence[Column], second: Sequence[Column]) -> bool:
    return first[0].is_named("expos(ure|ed)|infect(ion|ed)|el") and second[0].is_named(
        "onset|symptoms?|sl"
    )


def _delay(first: Sequence[Column], second: Sequence[Column]) -> ResponseGuess:
    """Offer the delay between two events, given the two ends of each."""
    ends = (*first, *second)
    given = ends[::2] if len(set(ends)) == 2 else ends
    call = f"delay({', '.join(quote(each.name) for each in given)})"
    sentence = f"the outcome is the time from {first[0].name} to {second[0].name}"
    return ResponseGuess(call, ends, is_delay=True).assuming(
        f"{sentence}, each anywhere in its window"
    )


def _piles(column: Column) -> Choices:
    """Offer to censor a measurement whose least or greatest value is far commoner than others."""
    if column.kind != ColumnKind.NUMBERS or len(column.levels) < 10:
        return []
    counts = column.cells.value_counts().sort_index()
    usual = counts.iloc[1:-1].max()
    ends = {"lower": counts.index[0], "upper": counts.index[-1]}
    piles = [f"{side}={end}" for side, end in ends.items() if counts[end] >= 3 * usual + 2]
    guess = ResponseGuess(f"censored({quote(column.name)}, {', '.join(piles)})", (column,))
    return [guess.assuming("the values that pile up at an end are censored there")] * bool(piles)
