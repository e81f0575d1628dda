"""The lines that ``inspect`` prints."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.cli.inspection.columns import Column, Kind, columns_of
from coarse_pp.cli.inspection.trials import Trial, trials
from coarse_pp.cli.spelling import option_words, shell_line, with_shell_options
from coarse_pp.data.counts import in_words
from coarse_pp.data.dates import read_dates
from coarse_pp.errors import DataError, printable

MOST_COLUMNS, MOST_RESPONSES, MOST_COMMANDS, MOST_LEVELS = 60, 20, 4, 4
_NAME_WIDTH, _CELL_WIDTH = 36, 24
# In a wide table, the kinds are shown in this order until there is no more room.
_NOTEWORTHY = [Kind.DOUBT, Kind.TYPED, Kind.SETS, Kind.FLAGS, Kind.DATES]


def inspection_lines(
    path: Path, table: pd.DataFrame, reading: dict[str, Any], given: dict[str, Any], is_full: bool
) -> Iterator[str]:
    """Describe a table that was read with the options `reading`. `given` are those for cells."""
    columns = columns_of(table)
    yield f"{path}: {_amount(len(table), 'row')}, {_amount(len(columns), 'column')}"
    yield from (f"{fact}: {words}" for fact, words in table.attrs["reading"].items())
    found = trials(table, columns, given)
    # Responses that cannot be fitted go last.
    shown = sorted(
        islice(found, None if is_full else MOST_RESPONSES), key=lambda each: bool(each.refusal)
    )
    full = shown[: None if is_full else MOST_COMMANDS]
    yield ""
    yield from _column_lines(columns, full, given, is_full)
    # A name that starts with a dash would be taken for an option.
    start = ["coarse-pp", "fit", f"./{path}" if str(path)[0] == "-" else str(path)]
    for trial in full:
        yield ""
        yield from _trial_lines(trial, start, option_words(reading))
    yield ""
    if others := shown[len(full) :]:
        yield "Other responses, whose commands or faults --all shows:"
        yield from (f"  {_heading(trial)}" for trial in others)
        yield from ["  and more", ""] if next(found, None) else [""]
    if any(not trial.refusal for trial in shown):
        yield "To add predictors, put their names in place of the 1, as in ~ age + sex."
    else:
        yield "There is no command to suggest. coarse-pp fit --help lists the kinds of response."


def _column_lines(
    columns: list[Column],
    tried: list[Trial],
    given: dict[str, Any],
    is_full: bool,
) -> Iterator[str]:
    ranks = {kind: rank for rank, kind in enumerate(_NOTEWORTHY)}
    used = {each for trial in tried for each in trial.guess.columns}
    ranked = sorted(columns, key=lambda each: (each not in used, ranks.get(each.kind, len(ranks))))
    chosen = set(ranked[: None if is_full else MOST_COLUMNS])
    rows = [("Column", "Read as", "Missing", "Contents")]
    for each in filter(chosen.__contains__, columns):
        name = _shortened(printable(each.name), _NAME_WIDTH)
        blanks = f"{np.count_nonzero(each.cells.isna()):,}"
        rows.append((name, each.kind, blanks, _contents(each, given)))
    widths = [max(len(row[at]) for row in rows) for at in range(3)]
    for name, kind, blanks, contents in rows:
        yield f"{name:{widths[0]}}  {kind:{widths[1]}}  {blanks:>{widths[2]}}  {contents}".rstrip()
    if others := Counter(each.kind for each in columns if each not in chosen):
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in others.most_common())
        yield f"And {_amount(others.total(), 'more column')} ({kinds}), which --all lists."


def _contents(column: Column, given: dict[str, Any]) -> str:
    cells = column.cells
    try:
        match column.kind:
            case Kind.EMPTY:
                return ""
            case Kind.DOUBT:
                return with_shell_options(str(column.doubt))
            case Kind.NUMBERS:
                shown = "{:.6g}" if cells.dtype.kind == "f" else "{}"
                return f"{shown.format(cells.min())} to {shown.format(cells.max())}"
            case Kind.DURATIONS if cells.dtype.kind == "m":
                return f"{cells.min()} to {cells.max()}"
            case Kind.DATES:
                dates = read_dates(cells, given.get("date_order"))
                return f"{dates.min():%Y-%m-%d} to {dates.max():%Y-%m-%d}"
    except DataError as error:
        return with_shell_options(str(error))
    return _levels(column)


def _levels(column: Column) -> str:
    counts = column.cells.dropna().astype(str).value_counts()
    cells = [
        f"{_shortened(cell, _CELL_WIDTH)!r} ({count:,})"
        for cell, count in counts.head(MOST_LEVELS).items()
    ]
    more = len(counts) - len(cells)
    return ", ".join(cells) + f" and {more:,} more" * bool(more)


def _trial_lines(trial: Trial, start: list[str], reading: list[str]) -> Iterator[str]:
    yield _heading(trial)
    if trial.refusal:
        yield f"  {with_shell_options(trial.refusal)}"
        return
    assumed = [f"This assumes that {sentence}." for sentence in trial.guess.assumptions]
    yield from (f"  {with_shell_options(each)}" for each in assumed + trial.notes)
    yield "  " + shell_line([*start, trial.guess.formula, *option_words(trial.options), *reading])


def _heading(trial: Trial) -> str:
    return f"{trial.guess.response}: {in_words(trial.counts) or 'not readable'}."


def _amount(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."
