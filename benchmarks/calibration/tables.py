"""The results as Markdown, and their place in the manual."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.calibration.coverage import COLUMNS, Figure, figures
from benchmarks.calibration.ranks import Ranking
from benchmarks.calibration.setups import SETUPS
from benchmarks.calibration.trials import Trial
from benchmarks.calibration.uniformity import FAMILY_LEVEL

# How the library's warnings about too short a chain begin.
_SHORT_CHAIN = ("The chains disagree", "The effective sample size")

# By set-up, and then by column of the coverage table.
type Coverage = dict[str, dict[str, list[Trial]]]


def setups_table() -> str:
    """Tabulate the priors and true values of each simulation."""
    rows = []
    for setup in SETUPS.values():
        priors = [
            f"`{row}` {kind}({', '.join(map(str, arguments))})"
            for row, (kind, arguments) in setup.priors.items()
        ]
        truth = [f"`{row}` {value:g}" for row, value in setup.truth.items()]
        rows.append([setup.name, ", ".join(priors) or "not ranked", ", ".join(truth)])
    return _markdown(["Set-up", "Priors, for ranks", "True values, for coverage"], rows)


def ranks_table(rankings: list[Ranking], threshold: float) -> str:
    """Tabulate the uniformity tests, with what became of every replication."""
    rows = []
    for each in sorted(rankings, key=lambda each: each.substitute):
        tests, trials = each.p_values, each.trials
        verdict = ["", "", "**no ranks**"]
        if len(tests):
            least = f"{tests.min():.2g}" if tests.min() > 1e-99 else "< 1e-99"
            verdict = [
                least,
                f"`{tests.idxmin()}`",
                "pass" if each.is_uniform(threshold) else "fail",
            ]
        short = sum(any(w.startswith(_SHORT_CHAIN) for w in trial.warnings) for trial in trials)
        counts = [len(trials), len(trials) - len(each.ranks), short, sum(map(_is_warned, trials))]
        effective = f"{pd.Series([trial.effective for trial in trials]).min():.0f}"
        fitted = "midpoints" if each.substitute else "sets"
        rows.append([each.name, fitted, *map(str, counts), effective, *verdict])
    header = ["Set-up", "Fitted to", "Data sets", "Refused", "Short chain", "Other warning"]
    return (
        _markdown([*header, "Smallest ESS", "Smallest p", "For", "Test"], rows)
        + f"\n\nAt a family-wise level of {FAMILY_LEVEL:.0%} over {FAMILY_LEVEL / threshold:.0f} "
        f"histograms, one fails if its p is below {threshold:.2g}."
    )


def coverage_table(coverage: Coverage) -> str:
    """Tabulate the share of intervals that held the truth, with what became of every table."""
    rows = []
    for name, by_column in coverage.items():
        columns = [by_column.get(column, []) for column in COLUMNS]
        found = figures(by_column)
        rows.append([f"**{name}**", "data sets", *(f"{len(trials):,}" for trials in columns)])
        for words, test in (("no estimate", lambda t: bool(t.refusal)), ("warned", _is_warned)):
            shares = [f"{np.mean([*map(test, ts)]):.1%}" if ts else "" for ts in columns]
            rows.append(["", words, *shares])
        for quantity in dict.fromkeys(quantity for each in found.values() for quantity in each):
            label = f"`{quantity}`" if quantity in SETUPS[name].truth else quantity
            cells = [_cell(found.get(column, {}).get(quantity), column) for column in COLUMNS]
            rows.append(["", label, *cells])
    return _markdown(["Set-up", "Quantity", *COLUMNS.values()], rows)


def messages(label: str, trials: list[Trial]) -> list[str]:
    """Count each refusal and warning, apart from those of a short chain, ignoring its numbers."""
    said = (text for trial in trials for text in [trial.refusal, *trial.warnings] if text)
    counts = Counter(
        re.sub(r"(?<= )-?\d[\d.,e+-]*", "#", text)
        for text in said
        if not text.startswith(_SHORT_CHAIN)
    )
    return [f"{label}, {count} of {len(trials)}: {text}" for text, count in counts.most_common()]


def read(page: Path, part: str) -> str:
    """Return the text between the page's markers for this part."""
    text = page.read_text(encoding="utf-8")
    return text.split(f"<!-- begin {part} -->")[1].split(f"<!-- end {part} -->")[0].strip()


def write(page: Path, part: str, text: str) -> None:
    """Put the text between the page's markers for this part."""
    begin, end = f"<!-- begin {part} -->", f"<!-- end {part} -->"
    before, rest = page.read_text(encoding="utf-8").split(begin)
    page.write_text(f"{before}{begin}\n\n{text}\n\n{end}{rest.split(end)[1]}", encoding="utf-8")


def with_other_setups(page: Path, table: str) -> str:
    """Add to a coverage table the page's rows for the set-ups that it lacks."""
    blocks = _blocks(read(page, "coverage")) | _blocks(table)
    header = table.splitlines()[:2]
    return "\n".join([*header, *(blocks[name] for name in SETUPS if name in blocks)])


def summary_table(table: str) -> str:
    """Average a coverage table over each set-up's quantities, in bold if any of them is bold.

    This reads the table and not the trials, since a run may repeat only some of the set-ups.
    """
    rows = []
    for name, block in _blocks(table).items():
        cells = [line.split("|")[-len(COLUMNS) - 1 : -1] for line in block.splitlines()]
        counts = " / ".join(count.strip() for count in cells[0][:3])
        rows.append([name, SETUPS[name].data, counts, *map(_mean, zip(*cells, strict=True))])
    return _markdown(["Set-up", "Data", "Data sets", *COLUMNS.values()], rows)


def _blocks(table: str) -> dict[str, str]:
    """Split a coverage table into the lines of each set-up."""
    return {block.split("**")[1]: block for block in re.split(r"\n(?=\| \*\*)", table)[1:]}


def _mean(cells: tuple[str, ...]) -> str:
    column = " ".join(cells)
    if not (shares := re.findall(r"([\d.]+) ±", column)):
        return ""
    mean = f"{np.mean([float(share) for share in shares]):.0f}"
    return f"**{mean}**" if "**" in column else mean


def _is_warned(trial: Trial) -> bool:
    return any(not warning.startswith(_SHORT_CHAIN) for warning in trial.warnings)


def _cell(figure: Figure | None, column: str) -> str:
    if figure is None:
        return ""
    text = f"{100 * figure.share:.1f} ± {100 * figure.error:.1f}"
    if column in ("nuts", "map") and not np.isnan(figure.width):
        text += f" (×{figure.width:.2f})"
    is_short = figure.misses if column == "shortcut" else figure.falls_short
    return f"**{text}**" if is_short else text


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    escaped = ([cell.replace("|", r"\|") for cell in cells] for cells in [header, *rows])
    lines = [f"| {' | '.join(cells)} |" for cells in escaped]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])
