"""A formula's left side: the ways of saying which interval each row was seen in."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.rules import Limits, Rounding, Rule, evident_rule
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError, refuse_rows, suggestion
from coarse_pp.formula.syntax import Expression, Token, bind, parse_expression
from coarse_pp.formula.table import Table, refuse_cells
from coarse_pp.formula.transforms import FUNCTIONS, Evaluator, columns_of

_EVENTS = dict.fromkeys(["1", "1.0", "true", "t", "yes", "y"], 1)
_EVENTS |= dict.fromkeys(["0", "0.0", "false", "f", "no", "n"], 0)
# In steps: wide enough for values that were stored in single precision.
_GRID_TOLERANCE = 0.01


def _numbers(table: Table, expression: Expression) -> Floats:
    return Evaluator(table, {}).numbers(expression.tree)


def _end(table: Table, expression: Expression | None, open_end: float) -> Floats:
    """Evaluate an end or a limit, which is open wherever it is missing."""
    if expression is None:
        return np.broadcast_to(open_end, len(table))
    names = columns_of(expression)
    present = ~table.missing(names)
    if present.all():
        return _numbers(table, expression)
    ends = np.full(len(table), open_end)
    own = Table({name: table.columns[name] for name in names}, table.labels)
    ends[present] = _numbers(own.rows(present), expression)
    return ends


def _exact(table: Table, y: Expression) -> Intervals:
    values = _numbers(table, y)
    return Intervals(values, values, row_labels=table.labels)


def _interval(
    table: Table, lower: Expression | None = None, upper: Expression | None = None
) -> Intervals:
    ends = _end(table, lower, -np.inf), _end(table, upper, np.inf)
    return Intervals(*ends, row_labels=table.labels)


def _surv(table: Table, time: Expression, event: Expression) -> Intervals:
    evaluator = Evaluator(table, {})
    flags = evaluator.value(event.tree)
    if not isinstance(flags, pd.Series):
        flags = evaluator.as_numbers(flags, event.tree)
    column = pd.Series(pd.Categorical(flags), table.labels, name=event.label)
    cells = column.cat.categories.tolist()
    meanings = np.array([_EVENTS.get(str(cell).lower(), -1) for cell in cells])
    if (meanings < 0).any():
        example = cells[np.flatnonzero(meanings < 0)[-1]]
        why = (
            "an event must be 0 or 1, true or false, or yes or no. Say which value means that "
            f"the event happened, as in surv({time.source}, {event.source} == {example!r})"
        )
        refuse_cells(column, meanings < 0, why)
    times = _numbers(table, time)
    happened = meanings[column.cat.codes.to_numpy()] == 1
    upper = np.where(happened, times, np.inf)
    return Intervals(times, upper, includes_lower=happened, row_labels=table.labels)


def _censored(
    table: Table,
    counts: bool,
    y: Expression,
    lower: Expression | None = None,
    upper: Expression | None = None,
) -> tuple[Intervals, Rule]:
    if lower is None and upper is None:
        raise DataError(f"censored needs a limit, as in censored({y.source}, lower=0).")
    values = _numbers(table, y)
    floor, ceiling = _end(table, lower, -np.inf), _end(table, upper, np.inf)
    refuse_rows(floor >= ceiling, "the lower limit is not below the upper limit", table.labels)
    clipped = np.clip(values, floor, ceiling)
    refuse_rows(np.isinf(clipped), f"{y.label} is infinite", table.labels)
    return Limits(floor, ceiling).coarsen(values), Limits(floor, ceiling, counts)


def _rounded(table: Table, counts: bool, y: Expression, step: Expression) -> tuple[Intervals, Rule]:
    values, steps = _numbers(table, y), _numbers(table, step)
    refuse_rows(np.isinf(values), f"{y.label} is infinite", table.labels)
    refuse_rows(
        (steps < 0) | np.isinf(steps),
        f"the step {step.label} is negative or infinite",
        table.labels,
    )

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


@dataclass(frozen=True)
class _Form:
    ends: Callable[..., Any]
    parameters: tuple[str, ...]
    required: int


_EXACT = _Form(_exact, ("y",), 1)
_FORMS = {
    "interval": _Form(_interval, ("lower", "upper"), 2),
    "surv": _Form(_surv, ("time", "event"), 2),
    "censored": _Form(_censored, ("y", "lower", "upper"), 1),
    "rounded": _Form(_rounded, ("y", "step"), 2),
}


class Response:
    """A parsed left side."""

    def __init__(self, tokens: list[Token]) -> None:
        whole = parse_expression(tokens)
        function = whole.function
        self.form = _FORMS.get(function or "", _EXACT)
        self.arguments = {"y": whole}
        if self.form is not _EXACT:
            assert isinstance(whole.tree, ast.Call)
            given = bind(whole.tree, self.form.parameters, self.form.required)
            self.arguments = {
                name: Expression.of(given[name])
                for name in self.form.parameters
                if name in given
                and not (name in ("lower", "upper") and ast.unparse(given[name]) == "None")
            }
        elif function is not None and function not in FUNCTIONS:
            hint = suggestion(function, [*_FORMS, "labels"])
            raise DataError(f"{function} is not a kind of response. {hint}")
        elif isinstance(whole.tree, ast.BinOp) and isinstance(whole.tree.op, ast.Add | ast.BitOr):
            raise DataError(
                "A formula has one response. For the two ends of an interval write "
                "interval(lower, upper), and for a sum write I(a + b)."
            )
        self.columns = columns_of(*self.arguments.values())
        if not self.columns:
            raise DataError(f"The response {whole.source} uses no column of the table.")

    @property
    def outcome(self) -> str:
        """A short name for the true value."""
        if self.form.ends is not _interval:
            return self.arguments[self.form.parameters[0]].label
        # The ends' names often share one, as age_low and age_high do.
        first, *others = (name.replace("_", " ").split() for name in self.columns)
        shared = [word for word in first if all(word in other for other in others)]
        return " ".join(shared) or "outcome"

    def text_column(self, frame: pd.DataFrame) -> str | None:
        """Name the response, if it is a bare column of text or of pandas intervals."""
        name = self.arguments["y"].column if self.form is _EXACT else None
        return name if name is not None and frame[name].dtype.kind in "OU" else None

    def missing(self, table: Table) -> dict[str, Mask]:
        """Mark the rows that say nothing of the outcome, under the name of what is missing."""
        if self.form.ends is _interval:
            ends = [table.missing(columns_of(end)) for end in self.arguments.values()]
            return {"each end of the interval": np.logical_and.reduce(ends)}
        needed = [self.arguments[name] for name in self.form.parameters[: self.form.required]]
        return {name: table.missing([name]) for name in columns_of(*needed)}

    def observe(
        self, table: Table, counts: bool, window: Intervals | None, typed: Intervals | None
    ) -> tuple[Intervals, Rule | None]:
        """Return each row's interval within its window, and the rule behind them if it is known.

        `typed` is what was read from the `text_column`, if there is one.
        """
        if typed is not None:
            observed, rule = typed, None
        elif self.form.ends in (_censored, _rounded):
            observed, rule = self.form.ends(table, counts, **self.arguments)
        else:
            observed, rule = self.form.ends(table, **self.arguments), None
        if self.form.ends is _surv and window is not None:
            # Cutting would hide the mistake in a censored row. A count may be censored at low - 1.
            early = observed.lower + counts < window.lower
            refuse_rows(early, f"{self.outcome} is before the row's entry", table.labels)
        if counts:
            observed = observed.as_counts(table.labels)
        rule = rule or evident_rule(observed, counts)
        return observed if window is None else observed.cut(window, counts, table.labels), rule
