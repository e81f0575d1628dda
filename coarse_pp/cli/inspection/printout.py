"""The lines that ``inspect`` prints."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.cli.inspection.columns import Column, ColumnKind, columns_of
from coarse_pp.cli.inspection.roles import sampling_weights_column
from coarse_pp.cli.inspection.trials import Trial, trials
from coarse_pp.cli.spelling import option_words, shell_line, with_shell_options
from coarse_pp.data.counts import in_words
from coarse_pp.data.dates import read_dates
from coarse_pp.errors import DataError, printable

MOST_COLUMNS, MOST_RESPONSES, MOST_COMMANDS, MOST_LEVELS = 60, 20, 4, 4
_NAME_WIDTH, _CELL_WIDTH = 36, 24
# In a wide table, the kinds are shown in this order until there is no more room.
_NOTEWORTHY = [
    ColumnKind.DOUBT,
    ColumnKind.TYPED,
    ColumnKind.SETS,
    ColumnKind.FLAGS,
    ColumnKind.DATES,
]


class Inspection:
    """A table that was read with the options `reading`. `given` are those for cells."""

    def __init__(
        self,
        path: Path,
        table: pd.DataFrame,
        reading: dict[str, Any],
        given: dict[str, Any],
        is_full: bool,
    ) -> None:
        self.path, self.table, self.reading, self.given = path, table, reading, given
        self.columns, self.is_full = columns_of(table), is_full
        self.untried = trials(table, self.columns, given)
        tried = islice(self.untried, None if is_full else MOST_RESPONSES)
        self.trials = sorted(tried, key=lambda each: bool(each.refusal))  # Refusals go last.

    def lines(self) -> Iterator[str]:
        """Describe the table, and the commands that would fit it."""
        size = f"{_amount(len(self.table), 'row')}, {_amount(len(self.columns), 'column')}"
        yield f"{self.path}: {size}"
        yield from (f"{fact}: {words}" for fact, words in self.table.attrs["reading"].items())
        full = self.trials[: None if self.is_full else MOST_COMMANDS]
        yield ""
        yield from _column_lines(self.columns, full, self.given, self.is_full)
        for trial in full:
            yield from ["", _heading(trial), *(f"  {each}" for each in _remarks(trial))]
            yield from [] if trial.refusal else [f"  {shell_line(self._command(trial))}"]
        yield ""
        if others := self.trials[len(full) :]:
            yield "Other responses, whose commands or faults --all shows:"
            yield from (f"  {_heading(trial)}" for trial in others)
            yield from ["  and more", ""] if next(self.untried, None) else [""]
        if weights := sampling_weights_column(self.columns):
            option = shell_line(option_words({"sampling_weights": weights.name}))
            yield f"If this is a survey, add {option}, and any --strata and --cluster."
        if any(not trial.refusal for trial in self.trials):
            yield "To add predictors, put their names in place of the 1, as in ~ age + sex."
        else:
            yield (
                "There is no command to suggest. coarse-pp fit --help lists the kinds of response."
            )

    def column_table(self) -> pd.DataFrame:
        """Describe every column."""
        rows = [(c.name, str(c.kind), _blanks(c), _contents(c, self.given)) for c in self.columns]
        return pd.DataFrame(rows, columns=["column", "read_as", "missing", "contents"])

    def facts(self) -> dict[str, Any]:
        """Give a script the rest of what is printed."""
        responses = [
            {
                "response": trial.guess.response,
                "notes": _remarks(trial),
                "command": None if trial.refusal else self._command(trial),
            }
            for trial in self.trials
        ]
        reading = self.table.attrs["reading"]
        return {"rows": len(self.table), "reading": reading, "responses": responses}

    def _command(self, trial: Trial) -> list[str]:
        # A name that starts with a dash would be taken for an option.
        path = f"./{self.path}" if str(self.path)[0] == "-" else str(self.path)
        options = [*option_words(trial.options), *option_words(self.reading)]
        return ["coarse-pp", "fit", path, trial.guess.formula, *options]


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
        rows.append((name, each.kind, f"{_blanks(each):,}", _contents(each, given)))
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
            case ColumnKind.EMPTY:
                return ""
            case ColumnKind.DOUBT:
                return with_shell_options(str(column.doubt))
            case ColumnKind.NUMBERS:
                shown = "{:.6g}" if cells.dtype.kind == "f" else "{}"
                return f"{shown.format(cells.min())} to {shown.format(cells.max())}"
            case ColumnKind.DURATIONS if cells.dtype.kind == "m":
                return f"{cells.min()} to {cells.max()}"
            case ColumnKind.DATES:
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


def _blanks(column: Column) -> int:
    return int(np.count_nonzero(column.cells.isna()))


def _remarks(trial: Trial) -> list[str]:
    assumed = [f"This assumes that {sentence}." for sentence in trial.guess.assumptions]
    return list(
        map(with_shell_options, [trial.refusal] if trial.refusal else assumed + trial.notes)
    )


def _heading(trial: Trial) -> str:
    return f"{trial.guess.response}: {in_words(trial.counts) or 'not readable'}."


def _amount(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."
