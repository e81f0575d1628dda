"""Guesses at a time to an event, and at a delay between two events."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, permutations
from typing import Any

from coarse_pp.cli.inspection.columns import Column, ColumnKind
from coarse_pp.cli.inspection.response import MOST_PARTNERS, Choices, ResponseGuess
from coarse_pp.cli.inspection.roles import end_pairs
from coarse_pp.data.spellings import spelled
from coarse_pp.errors import listing
from coarse_pp.formula.flags import TRUTHS
from coarse_pp.formula.responses import likely_event
from coarse_pp.formula.syntax import quote

# Words of a name. AVAL and CNSR are CDISC ADaM's, and ttr or ttf is the time to relapse or failure.
_CENSORED = "cens(or(ed|ing)?)?|cnsr|suspen(ded|sion)"
_EVENT = f"event|status|state|died|dead|death|fail(ed|ure)?|relapsed?|outcome|delta|{_CENSORED}"
_CALENDAR = "hour|day|week|month|year"
_TIME = (
    rf"\w*time|t|tt[defpr]|os|[dep]fs|rfs|aval|({_CALENDAR}|cycle|mile)s?|duration|follow(up)?|"
    "survival"
)
_INSPECTED = "inspect(ed|ion)|checked|good|ok|negative"


def event_columns(columns: list[Column]) -> list[Column]:
    """Find the columns that seem to tell events from censored times."""
    named = [each for each in columns if each.is_named(_EVENT)]
    return [each for each in named if len(each.levels) == 2 or _has_reasons(each)]


def time_columns(columns: list[Column]) -> list[Column]:
    """Find the columns that could be a time to an event, the likeliest first."""

    def doubts(column: Column) -> tuple[bool, bool, bool]:
        is_plain = all(re.fullmatch(_TIME, word) for word in column.words)
        return len(column.levels) < 3, column.is_named(_CALENDAR), not is_plain

    kinds = (ColumnKind.NUMBERS, ColumnKind.DURATIONS)
    named = (each for each in columns if each.is_named(_TIME) and each.kind in kinds)
    return sorted((each for each in named if not _is_inspection(each)), key=doubts)


def times_to_events(columns: list[Column], times: list[Column], events: list[Column]) -> Choices:
    """Offer the first of the `times`, as an interval if a column gives the inspection before it."""
    if not times:
        return []
    time, *rivals = times
    events = [each for each in events if each != time]
    others = listing(each.name for each in rivals if each not in events)
    sentence = f"{time.name} is the time to the event or to censoring"
    sentence += f". That is a guess from its name, over {others}" if others else ""
    ways = survival(quote(time.name), (time,), events)
    if time.kind == ColumnKind.NUMBERS and time.cells.min() == 0:
        at_once = "an event can come at time 0, which cox allows and weibull does not"
        ways += [replace(each, positive_family="cox").assuming(at_once) for each in ways]
    if last := next(filter(_is_inspection, columns), None):
        exact = f"each event came exactly at {time.name}, and not at any time since {last.name}"
        ways = [*_inspected(time, last, events), *(each.assuming(exact) for each in ways)]
    return [each.assuming(sentence) for each in ways]


def survival(time: str, used: tuple[Column, ...], events: list[Column]) -> Choices:
    """Offer a right-censored time with each column of events."""
    return [
        ResponseGuess(f"surv({time}, {test})", (*used, column), "weibull", is_plain=True).assuming(
            meaning
        )
        for column, test, meaning in _event_tests(events)
    ]


def _inspected(time: Column, last: Column, events: list[Column]) -> Choices:
    """Offer the interval since the last inspection, which a censored row leaves open above."""
    if last.cells.hasnans:  # A blank would open the lower end of a censored row too.
        return []
    start, end = quote(last.name), quote(time.name)
    ways = [
        ResponseGuess(
            f"interval(maximum({start}, {end} * ~({test})), {end} / ({test}))",
            (time, last, column),
            "weibull",
        ).assuming(f"{meaning}. Dividing by false opens their upper end")
        for column, test, meaning in _event_tests(events)
    ]
    if not events:
        ways = [ResponseGuess(f"interval({start}, {end})", (time, last), "weibull")]
    return [each.assuming(f"each event came between {last.name} and {time.name}") for each in ways]


def _event_tests(events: list[Column]) -> Iterator[tuple[Column, str, str]]:
    """Yield each column that can be read, the expression for an event, and that in words."""
    for column in events[:MOST_PARTNERS]:
        name, levels = quote(column.name), sorted(column.levels, key=str)
        marks = [TRUTHS.get(spelled(level), False) for level in levels]
        event = 0 if _has_reasons(column) else likely_event(levels)
        if event is None and sum(marks) == 1:
            event = levels[marks.index(not column.is_named(_CENSORED))]
        if event is not None:
            test = name if marks[levels.index(event)] else f"{name} == {_literal(event)}"
            yield (
                column,
                test,
                f"{column.name} is {event!r} for an event, and other rows are censored",
            )


def _has_reasons(column: Column) -> bool:
    """Tell ADaM's coding, in which 0 is an event and each other number a reason for censoring."""
    return column.is_named("cnsr") and column.kind == ColumnKind.NUMBERS and 0 in column.levels


def _is_inspection(column: Column) -> bool:
    is_named = column.is_named("last|previous") and column.is_named(_INSPECTED)
    return is_named and column.kind == ColumnKind.NUMBERS


def incubations(numbers: list[Column]) -> Choices:
    """Offer the delay from a window of exposure to one of onset, where both are numbers."""
    windows = [pair[:2] for pair in end_pairs(numbers)][:MOST_PARTNERS]
    return [_delay(*pair) for pair in permutations(windows, 2) if _is_incubation(*pair)]


def _literal(cell: Any) -> str:
    # Double quotes spare the formula from the shell's escapes.
    return f'"{cell}"' if isinstance(cell, str) and cell.isalnum() else repr(cell)


def delays(dates: list[Column], events: list[Column]) -> Iterator[Choices]:
    """Offer the days between two events, each of which has a date or a window of dates."""
    windows = [(low, high) for low, high, _ in end_pairs(dates)]
    paired = {each for window in windows for each in window}
    days = [(each, each) for each in dates if each not in paired]
    ways = []
    for low, high in windows:
        ways += survival(f"{quote(high.name)} - {quote(low.name)}", (low, high), events)
    moments = (windows + days)[:MOST_PARTNERS]
    pairs = list(combinations(moments, 2))
    if not windows:  # Follow-up runs from the first date to the last.
        pairs.sort(key=lambda pair: -moments.index(pair[1]))
    pairs += [pair[::-1] for pair in pairs]
    # If an incubation cannot be read, its message is of more use than some other pair of dates.
    if incubation := next((pair for pair in pairs if _is_incubation(*pair)), None):
        yield [replace(_delay(*incubation), is_plain=True)]
        return
    for first, second in pairs:
        if first in windows or second in windows:
            ways.append(_delay(first, second))
        else:
            ways += survival(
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
