"""The results as Markdown, and their place in the manual."""

from pathlib import Path

from benchmarks.speed.measure import Measured
from benchmarks.speed.targets import BENCHMARKS, Benchmark

HEADER = "| Name | Work | Rows | Peer | Ours | Peer's | Ratio |\n" + "|---" * 7 + "|"
BEGIN, END = "<!-- begin benchmarks -->", "<!-- end benchmarks -->"
HEADLINES = {
    "mle-survreg": "Interval regression on a million rows | R's `survreg`",
    "hazards-cox": "Cox regression on a million rows | R's `coxph`",
    "nuts-a": "Effective posterior draws a second | The same model in plain PyMC",
}


def line(benchmark: Benchmark, result: Measured | str) -> str:
    """Format a row. A string says why there is no measurement."""
    cells = [benchmark.name, benchmark.work, f"{benchmark.rows:,}", benchmark.peer]
    if isinstance(result, str):
        return f"| {' | '.join(cells)} | | | {result} |"
    is_cost = benchmark.within or (not benchmark.faster and result.ours > result.peer)
    ratio = result.ours / result.peer if is_cost else result.peer / result.ours
    cells += [
        f"{_figure(result.ours)} {result.unit}",
        _figure(result.peer),
        f"{_figure(ratio)} times as {'much' if is_cost else 'fast'}",
    ]
    return f"| {' | '.join(cells)} |"


def shortfall(benchmark: Benchmark, result: Measured | str) -> str:
    """Say so if a measurement misses its target."""
    if isinstance(result, str):
        return ""
    if benchmark.within and result.ours > benchmark.within * result.peer:
        return f" above the target of {benchmark.within:g}"
    if benchmark.faster and result.peer < benchmark.faster * result.ours:
        return f" below the target of {benchmark.faster:g}"
    return ""


def write(page: Path, lines: dict[str, str]) -> None:
    """Put these rows between the page's markers, and keep the other rows that stand there."""
    before, _, after = _parts(page, BEGIN, END)
    rows = _rows(page) | lines
    table = "\n".join([HEADER, *(rows[each.name] for each in BENCHMARKS if each.name in rows)])
    page.write_text(f"{before}{BEGIN}\n\n{table}\n\n{END}{after}", encoding="utf-8")


def with_headlines(readme: Path, page: Path) -> str:
    """Return the README's text, with the ratios that the page has now."""
    begin, end = "<!-- begin headlines -->", "<!-- end headlines -->"
    (before, _, after), rows = _parts(readme, begin, end), _rows(page)
    lines = [f"| {words} |{rows[name].split('|')[-2]}|" for name, words in HEADLINES.items()]
    table = "\n".join(["| Work | Beside | coarse_pp is |", "|---|---|---|", *lines])
    return f"{before}{begin}\n\n{table}\n\n{end}{after}"


def _parts(page: Path, begin: str, end: str) -> list[str]:
    before, rest = page.read_text(encoding="utf-8").split(begin)
    return [before, *rest.split(end)]


def _rows(page: Path) -> dict[str, str]:
    lines = _parts(page, BEGIN, END)[1].splitlines()
    return {row.split("|")[1].strip(): row for row in lines if row}


def _figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"
