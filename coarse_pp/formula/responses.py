"""A formula's left side: the ways of saying which interval each row was seen in."""

import ast
import re
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.intervals import Intervals, snap_to
from coarse_pp.data.rules import Limits, Rounding, Rule, evident_rule
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError, listing, name_rows, refuse_rows, suggestion
from coarse_pp.formula.blanks import openers, remarks
from coarse_pp.formula.censoring import flag_error, holds_codes, is_flag, refuse_piles
from coarse_pp.formula.conversion import Use, uses_in
from coarse_pp.formula.delays import ENDS, delay_arguments, missing_delays
from coarse_pp.formula.events import refuse_censoring_flag, refuse_lone_f, truth_of
from coarse_pp.formula.functions import FUNCTIONS, blank_rows, columns_of, inputs_of
from coarse_pp.formula.heaps import heaped_arguments
from coarse_pp.formula.reported import CALLS, Reported
from coarse_pp.formula.syntax import Expression, Token, bind, column_name, parse_expression, quote
from coarse_pp.formula.table import Table, fold_level, refuse_cells
from coarse_pp.formula.transforms import Evaluator
from coarse_pp.formula.truncation import on_scale

_FAILURE = re.compile(r"f|fail(ed|ure)?|d|dead|death|died|deceased|event|relapsed?")
_ENDS = {"lower": "upper", "upper": "lower"}  # each with the other
# What parts the words of a column's name, and the words that only tell which end it is.
_BREAK = re.compile(r"[\s_.]+|(?<=[a-z]{2})(?=[A-Z][a-z])|(?<=[a-z]{3})[12]$")
_END_WORD = re.compile(
    r"lo|low|lower|hi|high|upper|min|max|left|right|from|to|start|end|bound|limit|[lru]", re.I
)
# Each call's parameters, and how many of them are required.
_FORMS = {
    "interval": (("lower", "upper"), 2),
    "surv": (("time", "event"), 2),
    "censored": (("y", "lower", "upper"), 1),
    "rounded": (("y", "step"), 2),
    "delay": (ENDS, 4),
    "heaped": (("y",), 1),
}
# In steps: wide enough for values that were stored in single precision.
_GRID_TOLERANCE = 0.01


def _numbers(table: Table, expression: Expression) -> Floats:
    return Evaluator(table).numbers(expression.tree)


def _is_blank(table: Table, end: Expression | None, beside: Expression | None) -> Mask:
    """Mark the rows in which an end or a limit is left blank, given the other end or the value."""
    return blank_rows(table, *(openers(end, beside) if end else []))


def _end(
    table: Table, end: Expression | None, beside: Expression | None, open_end: float
) -> Floats:
    """Evaluate an end or a limit, which is open wherever it is blank."""
    if end is None:
        return np.broadcast_to(open_end, len(table))
    return Evaluator.where(table, end, ~_is_blank(table, end, beside), open_end)


def _interval(
    table: Table, lower: Expression | None = None, upper: Expression | None = None
) -> Intervals:
    ends = _end(table, lower, upper, -np.inf), _end(table, upper, lower, np.inf)
    return Intervals(*ends, row_labels=table.labels)


def _surv(
    table: Table,
    cause: str | None,
    time: Expression,
    event: Expression,
    start: Expression | None = None,
) -> Intervals:
    evaluator = Evaluator(table)
    flags = evaluator.value(event.tree)
    if not isinstance(flags, pd.Series):
        flags = evaluator.as_numbers(flags, event.tree)
    column = pd.Series(pd.Categorical(flags), table.labels, name=event.label)
    cells = column.cat.categories.tolist()
    meanings = np.array([-1 if truth is None else truth for truth in map(truth_of, cells)])
    if (meanings < 0).any():
        advice = _advice(", ".join(each.source for each in (start, time, event) if each), cells)
        if cause:
            advice = f"Write {event.source} != ... with the value that means a censored time"
        why = f"an event must be 0 or 1, true or false, or yes or no. {advice}"
        refuse_cells(column, meanings < 0, why)
    times = _numbers(table, time)
    happened = meanings[column.cat.codes.to_numpy()] == 1
    upper = np.where(happened, times, np.inf)
    return Intervals(times, upper, includes_lower=happened, row_labels=table.labels)


def likely_event(cells: list[Any]) -> Any:
    """Return the status that probably marks an event, or None if that is not plain."""
    if cells == [1, 2]:  # as in R's survival
        return 2
    likely = [cell for cell in cells if _FAILURE.fullmatch(fold_level(str(cell)))]
    return likely[0] if len({fold_level(str(cell)) for cell in likely}) == 1 else None


def _advice(arguments: str, cells: list[Any]) -> str:
    """Show how to name the event. A wrong guess would swap events and censored times."""
    if (likely := likely_event(cells)) is not None:
        call = f"surv({arguments} == {likely!r})"
        return f"If {likely!r} means that the event happened, write {call}"
    return (
        f"Write surv({arguments} == ...) with the value that means that the "
        f"event happened. The values are {listing(map(repr, cells))}"
    )


def _limit(
    table: Table, y: Expression, values: Floats, limit: Expression | None, sign: int, is_named: bool
) -> Floats:
    """Evaluate a lower limit, or with a `sign` of -1 an upper one, and refuse a flag."""
    if limit is None or not columns_of(limit):
        return _end(table, limit, y, -sign * np.inf)
    column = table.columns.get(limit.column or "", pd.Series(dtype=float))
    if isinstance(limit.tree, ast.Compare) or is_flag(column):
        raise flag_error(y, limit)
    limits = _end(table, limit, y, -sign * np.inf)
    is_apart = not set(columns_of(limit)) & set(columns_of(y))
    if is_apart and holds_codes(values, limits, sign, is_named):
        raise flag_error(y, limit)
    return limits


def _censored(
    table: Table,
    counts: bool,
    y: Expression,
    lower: Expression | None = None,
    upper: Expression | None = None,
    named: Collection[str | None] = (),
) -> tuple[Intervals, Rule]:
    if lower is None and upper is None:
        raise DataError(f"censored needs a limit, as in censored({y.source}, lower=0).")
    values = _numbers(table, y)
    floor = _limit(table, y, values, lower, 1, "lower" in named)
    ceiling = _limit(table, y, values, upper, -1, "upper" in named)
    refuse_rows(floor >= ceiling, "the lower limit is not below the upper limit", table.labels)
    clipped = np.clip(values, floor, ceiling)
    refuse_rows(np.isinf(clipped), f"{y.label} is infinite", table.labels)
    for limit, limits, sign in ((lower, floor, 1), (upper, ceiling, -1)):
        if limit is not None:
            values = snap_to(values, limits)
            refuse_piles(table, y, values, limits, _is_blank(table, limit, y), sign)
    return Limits(floor, ceiling).coarsen(values), Limits(floor, ceiling, counts)


def _rounded(table: Table, counts: bool, y: Expression, step: Expression) -> tuple[Intervals, Rule]:
    values, steps = _numbers(table, y), _numbers(table, step)
    refuse_rows(np.isinf(values), f"{y.label} is infinite", table.labels)
    is_wrong = (steps < 0) | np.isinf(steps)
    refuse_rows(is_wrong, f"the step {step.label} is negative or infinite", table.labels)

    def off_grid(origin: float) -> Mask:
        with np.errstate(all="ignore"):
            multiples = (values - origin) / steps
            return np.abs(multiples - np.rint(multiples)) > _GRID_TOLERANCE

    # A grid need not pass through 0: the midpoints of bins do not.
    if (stray := off_grid(0)).any() and off_grid(values.min()).any():
        why = (
            f"{y.label} is not a multiple of {step.label}, so it was not rounded to that step. "
            "If rows were rounded differently, give a column of steps, with 0 for an exact value. "
            "If each value is the middle of its own window, use interval(...)"
        )
        refuse_rows(stray, why, table.labels)
    if counts:
        refuse_rows(values < 0, "the count is negative", table.labels)
    rule = Rounding(steps, values.min() if stray.any() else 0, counts)
    return rule.around(values), rule


def _cause(call: Expression) -> tuple[Expression, str | None]:
    """Take ``cause=`` out of a response that may have it. Return the rest, and its column."""
    tree = call.tree
    if call.function not in ("surv", "interval") or not isinstance(tree, ast.Call):
        return call, None
    given = [each.value for each in tree.keywords if each.arg == "cause"]
    if given and (len(given) > 1 or column_name(given[0]) is None):
        raise DataError(f"cause= takes the name of one column, unlike in {call.source}.")
    rest = ast.Call(tree.func, tree.args, [each for each in tree.keywords if each.arg != "cause"])
    return Expression.of(rest), column_name(given[0]) if given else None


def _arguments(call: Expression) -> dict[str, Expression]:
    """Name the arguments of one of the forms. The stop of a period at risk is its time."""
    assert isinstance(call.tree, ast.Call)
    if call.function == "delay":
        return delay_arguments(call.tree)
    if call.function == "heaped":
        return heaped_arguments(call.tree)
    parameters, required = _FORMS[str(call.function)]
    named = {keyword.arg for keyword in call.tree.keywords}
    count = len(call.tree.args) + len(named & {"time", "event"})
    if call.function == "surv" and (count > 2 or named & {"start", "stop"}):
        parameters, required = ("start", "stop", *parameters[1:]), 3
    given = bind(call.tree, parameters, required)
    return {
        "time" if name == "stop" else name: Expression.of(given[name])
        for name in parameters
        if name in given and not (name in _ENDS and ast.unparse(given[name]) == "None")
    }


class Response:
    """A parsed left side."""

    def __init__(self, tokens: list[Token]) -> None:
        whole, self.cause = _cause(parse_expression(tokens))
        function = whole.function
        self.form = function if function in _FORMS else None
        self.reported = Reported.of(whole)
        self.arguments = self.reported.arguments
        self.named = [keyword.arg for keyword in getattr(whole.tree, "keywords", [])]
        if function in _FORMS:
            self.arguments = _arguments(whole)
        elif function == "joint":
            raise DataError("Only cp.fit takes joint(...), and only as the whole response.")
        elif function is not None and function not in FUNCTIONS | CALLS:
            hint = suggestion(function, [*_FORMS, *CALLS, "labels"])
            raise DataError(f"{function} is not a kind of response. {hint}")
        elif isinstance(whole.tree, ast.BinOp) and isinstance(whole.tree.op, ast.Add | ast.BitOr):
            raise DataError(
                "A formula has one response. For the two ends of an interval write "
                "interval(lower, upper), and for a sum write I(a + b)."
            )
        self.columns = columns_of(*self.arguments.values())
        if not self.columns:
            raise DataError(f"The response {whole.source} uses no column of the table.")
        self.columns += [self.cause] if self.cause and self.cause not in self.columns else []
        self.remarks = [
            name for key, each in self.arguments.items() for name in remarks(each, key in _ENDS)
        ] + (columns_of(self.reported.flags.qualifier) if self.reported.flags else [])

    @property
    def is_reported(self) -> bool:
        """Whether the result has flags, or comes from dilutions."""
        return bool(self.reported.flags or self.reported.dilutions)

    @property
    def times(self) -> list[Expression]:
        """The expressions that are on the scale of the outcome."""
        keys = ("lower", "upper") if self.form == "interval" else ("y", "time")
        return [each for key, each in self.arguments.items() if key in keys]

    @property
    def unflagged_result(self) -> str | None:
        """The column of a response that is one value in each row, unless it is flagged."""
        names = columns_of(self.arguments["y"]) if "y" in self.arguments else []
        return names[0] if len(names) == 1 and self.reported.flags is None else None

    def is_censored(self, table: Table, typed: Intervals | None) -> Mask:
        """Mark the complete rows in which an `unflagged_result` is taken for a bound."""
        if typed is None and self.form == "censored" and len(table):
            typed = _censored(table, False, named=self.named, **self.arguments)[0]
        return np.zeros(len(table), bool) if typed is None else ~typed.is_exact

    def uses(self) -> Iterator[tuple[str, Use]]:
        """Say how each column is used."""
        if self.form is None:
            yield from self.reported.uses()
        else:
            for key, each in self.arguments.items():
                yield from uses_in(each.tree, Use.LABEL if key == "event" else Use.NUMBER)

    @property
    def outcome(self) -> str:
        """A short name for the true value."""
        if self.form == "delay":
            return "delay"
        if self.form != "interval":
            return self.arguments["time" if self.form == "surv" else "y"].label
        # The ends' names often share one, as age_low and age_high do.
        stems = [
            [w for w in _BREAK.split(name) if w and not _END_WORD.fullmatch(w)]
            for name in columns_of(*self.arguments.values())
        ]
        if shared := [word for word in stems[0] if all(word in other for other in stems)]:
            return " ".join(shared)
        ends, distinct = self.arguments.values(), dict.fromkeys(map(" ".join, stems))
        is_delay = all(isinstance(getattr(end.tree, "op", None), ast.Sub) for end in ends)
        if is_delay and len(distinct) == 2 and all(distinct):
            return " - ".join(distinct)
        return " to ".join(end.label for end in ends)

    def text_column(self, frame: pd.DataFrame) -> str | None:
        """Name the result, if it is a bare column of text or of pandas intervals."""
        name = self.arguments["y"].column if self.form is None else None
        return name if name is not None and frame[name].dtype.kind in "OU" else None

    def missing(self, table: Table) -> dict[str, Mask]:
        """Mark the rows that say nothing of the outcome, under the name of what is missing."""
        if self.form == "delay":
            return missing_delays(self.arguments, table)
        needed, blank_ends = [], []
        for key, each in self.arguments.items():
            beside = self.arguments.get("y") or self.arguments.get(_ENDS.get(key, ""))
            opening = openers(each, beside) if key in _ENDS else []
            needed += [part for part in inputs_of(each) if part not in opening]
            blank_ends.append(blank_rows(table, *opening))
        needed = [each for each in needed if each.column not in self.remarks]
        absent = {each.label: blank_rows(table, each) for each in needed}
        if self.form == "interval":
            return {"each end of the interval": np.logical_and.reduce(blank_ends)} | absent
        return absent

    @property
    def _compared_event(self) -> str:
        """A ``surv`` call, with ``{}`` for a comparison after its event."""
        cause = f", cause={quote(self.cause)}" if self.cause else ""
        return f"surv({', '.join(each.source for each in self.arguments.values())}{{}}{cause})"

    def refuse_censoring_flag(self, table: Table) -> None:
        """Refuse a bare event column that is named for the censored rows."""
        if (event := self.arguments.get("event")) and event.column:
            refuse_censoring_flag(table.columns[event.column], self._compared_event)

    def refuse_blank_events(self, table: Table) -> None:
        """Refuse an event column whose only mark leaves the status in doubt.

        Beside blanks, only the marked rows would be left to fit.
        """
        event = self.arguments.get("event")
        parts = inputs_of(event) if event else []
        names = [each.column for each in parts if each.column and each.column not in self.remarks]
        if len(names) == 1 and (blank := table.missing(names)).any():
            blank &= ~blank_rows(table, self.arguments["time"])
            if blank.any() and len(marks := table.columns[names[0]].dropna().unique()) == 1:
                raise DataError(
                    f"{names[0]} is blank in {name_rows(blank, table.labels)}, and "
                    f"{marks.tolist()[0]!r} in all others. If a blank is the other status, fill "
                    "it in. If the status is unknown, leave those rows out."
                )
        if event and event.column:
            refuse_lone_f(table.columns[event.column], self._compared_event)

    def at_risk(self, table: Table, counts: bool, window: Intervals | None) -> Intervals | None:
        """Narrow each row's truncation window to the times after its start, if it has one."""
        if (start := self.arguments.get("start")) is None:
            return window
        stops = _numbers(table, self.arguments["time"])
        starts = np.broadcast_to(on_scale(start, self.times, Evaluator(table)), len(table))
        why = (
            f"{self.outcome} is not after {start.label}, so the row is never at risk. The form is "
            "surv(start, stop, event), and a row is at risk on (start, stop]"
        )
        refuse_rows(snap_to(stops, starts) <= starts, why, table.labels)
        after = Intervals(starts, np.inf, includes_lower=False)
        after = after.as_counts(table.labels) if counts else after
        return after if window is None else after.cut(window, counts, table.labels)

    def observe(
        self,
        table: Table,
        counts: bool,
        positive: bool,
        window: Intervals | None,
        typed: Intervals | None,
    ) -> tuple[Intervals, Rule | None]:
        """Return each row's interval within its window, and the rule behind them if it is known.

        `typed` holds the readings of a `text_column`, or of a response that `is_reported`.
        """
        rule, series = None, self.reported.dilutions
        if typed is not None:
            observed = series.widen(typed, self.outcome, table.labels) if series else typed
        elif self.form == "censored":
            observed, rule = _censored(table, counts, named=self.named, **self.arguments)
        elif self.form == "rounded":
            observed, rule = _rounded(table, counts, **self.arguments)
        elif self.form == "interval":
            observed = _interval(table, **self.arguments)
        elif self.form == "surv":
            observed = _surv(table, self.cause, **self.arguments)
        else:
            values = _numbers(table, self.arguments["y"])
            observed = Intervals(values, values, row_labels=table.labels)
        # A window of exposure may overlap that of onset, so a computed end can be negative.
        start = self.arguments.get("lower") if self.form == "interval" else None
        if (positive or counts) and not (start and len(columns_of(start)) > 1):
            # Such a row would say nothing, and so pass unseen. A count may be above -1.
            negative = (observed.lower + counts < 0) & np.isfinite(observed.lower)
            why = f"{self.outcome} is censored at a negative value, but the family has none"
            refuse_rows(negative & np.isinf(observed.upper), why, table.labels)
        if self.form == "surv" and window is not None:
            # Cutting would hide the mistake in a censored row. A count may be censored at low - 1.
            early = observed.lower + counts < window.lower
            refuse_rows(early, f"{self.outcome} is before the row's entry", table.labels)
        if counts:
            observed = observed.as_counts(table.labels)
        rule = rule or evident_rule(observed, counts)
        return observed if window is None else observed.cut(window, counts, table.labels), rule
