"""The response ``delay(...)``: two events on one calendar, each known to a window."""

import ast
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.delays import Delays
from coarse_pp.data.rules import Rounding, Rule
from coarse_pp.data.types import Mask
from coarse_pp.errors import DataError, refuse_rows
from coarse_pp.formula.functions import blank_rows, columns_of, inputs_of
from coarse_pp.formula.syntax import Expression, bind
from coarse_pp.formula.table import Table
from coarse_pp.formula.transforms import Evaluator
from coarse_pp.formula.truncation import Truncation

DATES = ("exposure_date", "onset_date")
ENDS = ("exposure_lower", "exposure_upper", "onset_lower", "onset_upper")

type Arguments = Mapping[str, Expression]


def delay_arguments(call: ast.Call) -> dict[str, Expression]:
    """Name the arguments of either form of the call."""
    named = {keyword.arg for keyword in call.keywords}
    times = ENDS if len(call.args) > 2 or named & {*ENDS} else DATES
    try:
        given = bind(call, (*times, "growth"), len(times))
    except DataError:
        forms = " and ".join(f"delay({', '.join(each)}, growth=0)" for each in (ENDS, DATES))
        why = f"{ast.unparse(call)} has the wrong arguments. The forms are {forms}."
        raise DataError(why) from None
    return {
        name: Expression.of(tree)
        for name, tree in given.items()
        if not (name in ENDS[2:] and ast.unparse(tree) == "None")
    }


def missing_delays(arguments: Arguments, table: Table) -> dict[str, Mask]:
    """Mark the rows that lack something, under its name. One blank end of the onset is open."""
    needed = [each for key, each in arguments.items() if key not in ENDS[2:]]
    absent = {each.label: blank_rows(table, each) for each in inputs_of(*needed)}
    if blanks := [blank_rows(table, arguments[key]) for key in ENDS[2:] if key in arguments]:
        absent["each end of the onset"] = np.logical_and.reduce(blanks)
        _refuse_open_exposures(arguments, table, ~absent["each end of the onset"])
    return absent


def _refuse_open_exposures(arguments: Arguments, table: Table, has_onset: Mask) -> None:
    """Refuse an exposure with an end but no start. Such rows hold the long delays."""
    start, end = (arguments[key] for key in ENDS[:2])
    why = (
        f"{start.label} is blank, so the exposure has an end but no start. Leaving such rows out "
        "would bias the delays. Give the earliest possible exposure, such as the start of the "
        f"outbreak: write coalesce({start.source}, ...) in place of {start.source}, with a number "
        "or a date in quotes, such as '2019-12-01'. Or remove those rows from the table"
    )
    refuse_rows(blank_rows(table, start) & ~blank_rows(table, end) & has_onset, why, table.labels)


def read_delays(
    arguments: Arguments, ends: Truncation, table: Table, counts: bool, positive: bool
) -> tuple[Delays, Delays | None, Rule | None]:
    """Return each row's delay within its truncation window, that window, and the onsets' rule."""
    if counts:
        raise DataError(
            "A delay is a length of time, even between whole days, so it needs a continuous family "
            "such as lognormal, gamma or weibull, and not one of counts."
        )
    names = DATES if DATES[0] in arguments else ENDS
    times: Any = [
        event_times(table, arguments[key]) if key in arguments else np.nan for key in names
    ]
    growth = Evaluator(table).numbers(arguments["growth"].tree) if "growth" in arguments else 0.0
    times[0] = times[0] if np.ndim(times[0]) else np.repeat(times[0], len(table))
    options: dict[str, Any] = {"growth": growth, "row_labels": table.labels}
    observed = Delays(*times, **options)
    if positive:
        why = (
            "the onset is no later than the exposure, but the family has only positive delays. "
            "Correct the times, or for delays that may be negative use the normal, logistic or "
            "student_t family"
        )
        refuse_rows(observed.upper <= 0, why, table.labels)
    if ends.low is None and ends.high is None:
        return observed, None, _onset_rule(observed)
    low, high = (
        event_times(table, end) if isinstance(end, Expression) else end
        for end in (ends.low, ends.high)
    )
    window = observed._window(low, high, table.labels)
    return observed._within(window, table.labels), window, _onset_rule(observed)


def _onset_rule(observed: Delays) -> Rule | None:
    """Return how another onset would have been recorded, if all are exact or equally coarse."""
    early, late, opens, closes, _ = observed.windows.T
    if not (len(observed) and np.isfinite(spans := closes - opens).all()):
        return None
    # An exposure that lasted until the onset would have had another window too.
    if np.ptp(spans) > 1e-6 * spans[0] or np.mean((early < opens) & (late == closes)) > 0.25:
        return None
    return Rounding(spans[0], (opens + spans[0] / 2) % spans[0] if spans[0] else 0)


def event_times(table: Table, expression: Expression) -> Any:
    """Evaluate numbers, dates or one typed date, with blanks where a column has them."""
    names = columns_of(expression)
    if len(table) and not (is_known := ~blank_rows(table, expression)).all():
        if not is_known.any():
            return np.full(len(table), np.nan)
        own = replace(table, columns={name: table.columns[name] for name in names})
        found = pd.Series(event_times(own.rows(is_known), expression))
        return found.set_axis(np.flatnonzero(is_known)).reindex(range(len(table)))
    return Evaluator(table).time(expression.tree)
