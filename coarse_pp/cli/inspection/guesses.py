"""The responses that a table's columns seem to offer. `trials` finds out which of them work."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.cli.inspection.columns import Column, ColumnKind
from coarse_pp.cli.inspection.response import MOST_PARTNERS, Choices, ResponseGuess
from coarse_pp.cli.inspection.roles import COUNT, end_pairs, measurands
from coarse_pp.cli.inspection.times import (
    delays,
    event_columns,
    incubations,
    survival,
    time_columns,
    times_to_events,
)
from coarse_pp.data.parsing import blank_out, parse_ends
from coarse_pp.data.spellings import is_no_answer, is_nondetect, normalise, spelled
from coarse_pp.errors import DataError, listing
from coarse_pp.formula.flags import TRUTHS
from coarse_pp.formula.stray_flags import suggest_flagged
from coarse_pp.formula.syntax import quote

# Words of a name.
_LIMIT = r"\w*limit|l?lo[dq]|m?dl|m?rl|pql"
_IDENTIFIER = "id|identifier|code|no|row|index|case|latitude|longitude"
RESULT = "y|results?|value|conc(entration)?|response|outcome"
_TITRE = "tit(re|er)s?"
_BAND = re.compile(r"[0-9] ?(-|–|to) ?\W?[0-9]")
_BLANK_MARK = re.compile(r"[-–—*.?]+")
_LEADING_NUMBER = re.compile(r"(?:1 ?: ?)?([0-9]*\.?[0-9]+)")
_CYCLES = (5, 50)
_REACH = 100  # columns between a result and its flags


def coarse_guesses(table: pd.DataFrame, columns: list[Column]) -> Iterator[Choices]:
    """Offer censored, binned and partly labelled responses, the surest first."""
    of = {kind: [each for each in columns if each.kind == kind] for kind in ColumnKind}
    numeric = of[ColumnKind.NUMBERS] + of[ColumnKind.TYPED]
    limits = [each for each in numeric if each.is_named(_LIMIT)]
    events, times = event_columns(columns), time_columns(columns)
    is_stacked = bool(measurands(columns))
    for choices in _flagged(table, columns, limits):
        result, *others = choices[0].columns
        if result not in times or set(events).isdisjoint(others):  # Times are censored above.
            yield choices
    yield incubations(of[ColumnKind.NUMBERS])
    for low, high, is_stay in end_pairs(numeric):
        stays = survival(quote(high.name), (low, high), events if is_stay else [])
        entry = f"each row came under observation at {low.name}"
        stays = [each.assuming(entry, truncation=(low.name, None)) for each in stays]
        yield [*stays, _between(low, high)]
    typed = [each for each in of[ColumnKind.TYPED] if not each.is_named("id|identifier|code|cd")]
    ages = [each for each in typed if each.is_named("age")]  # Beside a time, these are predictors.
    yield from (_typed(each, limits, is_stacked) for each in typed if each not in ages)
    for each in of[ColumnKind.NUMBERS]:
        if each.is_named(f"mic|{_TITRE}"):
            yield _as_dilutions(ResponseGuess(quote(each.name), (each,)))
    yield times_to_events(columns, times, events)
    yield from delays(of[ColumnKind.DATES], events)
    yield from (_typed(each, limits, is_stacked) for each in ages)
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
        key=lambda each: (not each.is_named(RESULT), each.is_named(COUNT), len(each.levels) < 3)
    )
    for each in numbers:
        exact = ResponseGuess(quote(each.name), (each,))
        yield [*_piles(each), *_as_dilutions(exact)]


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
                yield _as_dilutions(_with_side(guess))


def _with_side(guess: ResponseGuess) -> ResponseGuess:
    """Say how truth values are read, since unlike signs they do not show a side."""
    for column in guess.columns[1:]:
        truths = {TRUTHS.get(spelled(cell)): cell for cell in column.levels}
        if truths and None not in truths:
            mark = truths.get(", below=" not in guess.response)
            side = "above" if ", above=" in guess.response else "below"
            return guess.assuming(f"{column.name} is {mark!r} for a value {side} its limit")
    return guess


def _between(low: Column, high: Column) -> ResponseGuess:
    """Offer two ends, in which a mark such as Minitab's * leaves an end open."""
    guess = ResponseGuess(f"interval({quote(low.name)}, {quote(high.name)})", (low, high))
    cells = (cell for each in (low, high) if each.kind == ColumnKind.TYPED for cell in each.levels)
    if marks := sorted({cell for cell in map(str, cells) if _BLANK_MARK.fullmatch(cell)}):
        return guess.assuming(f"{listing(map(repr, marks))} marks an open end", missing=marks)
    return guess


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
            for limit in limits[:MOST_PARTNERS]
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
