"""Rank true values in their posteriors, and count how often 95% intervals hold them."""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

from benchmarks.calibration import picture, tables
from benchmarks.calibration.coverage import COLUMNS, COMPARED, coverage_trials, figures
from benchmarks.calibration.ranks import Ranking, family_threshold, rank_trial
from benchmarks.calibration.setups import RANKED_TOGETHER, SETUPS
from benchmarks.calibration.trials import Trial

DOCS = Path(__file__).parents[2] / "docs"
# The manual has a summary of the coverage, and the full tables stay beside the code.
PAGE, RESULTS = DOCS / "calibration.md", Path(__file__).with_name("results.md")
# Enough that 200 are ranked even if a few tables are refused. Midpoints fail with far fewer.
REPLICATIONS = {"ranks": 210, "midpoints": 70, "nuts": 200, "map": 200, "mle": 400}


def main(arguments: list[str] | None = None) -> int:
    """Return 1 if the ranks fail, a shortcut passes, or a default method falls short."""
    options = _read_options(arguments)
    is_sound = True
    if options.part != "coverage":
        for part in RANKED_TOGETHER:
            is_sound &= _ranks(options, part)
    if options.part != "ranks":
        is_sound &= _coverage(options)
    return int(not is_sound)


def _read_options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bootstrap.py calibration", description=__doc__)
    add = parser.add_argument
    add("--part", choices=["ranks", "coverage"], help="run only this part")
    add("--setup", choices=SETUPS, nargs="+", metavar="NAME", help=f"from {', '.join(SETUPS)}")
    add("--method", choices=["nuts", "map", "mle"], nargs="+", help="the methods for coverage")
    add("--replications", type=_count, help="how many data sets each set-up and method gets")
    add("--processes", type=_count, default=2, help="2 by default; the results do not depend on it")
    add("--keep", type=Path, metavar="FOLDER", help="keep finished trials here, to resume a run")
    options = parser.parse_args(arguments)
    options.setup = list(dict.fromkeys(options.setup or SETUPS))
    if options.part == "ranks" and not any(SETUPS[name].priors for name in options.setup):
        parser.error("these set-ups have no priors, so they have only --part coverage")
    return options


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 up, not {text!r}")
    return int(text)


def _replicate[T](
    options: argparse.Namespace, kind: str, trial: Callable[..., T], name: str, variant: Any
) -> list[T]:
    setup, label = SETUPS[name], f"{kind} {name} {variant}"
    count = options.replications or setup.fewer.get(kind, REPLICATIONS[kind] * setup.effort)
    runs = options.keep.glob(f"{label} *.json") if options.keep else []
    found = max(map(_read_trials, runs), key=len, default=[])[:count]
    if rest := range(len(found), count):
        found += Parallel(options.processes)(delayed(trial)(name, at, variant) for at in rest)
        if options.keep:
            options.keep.mkdir(parents=True, exist_ok=True)
            (options.keep / f"{label} {count}.json").write_text(json.dumps(found, default=asdict))
    return found


def _read_trials(path: Path) -> list:
    return json.loads(path.read_text(), object_hook=lambda d: Trial(**d) if "refusal" in d else d)


def _ranks(options: argparse.Namespace, part: str) -> bool:
    rankings, names = [], [name for name in RANKED_TOGETHER[part] if name in options.setup]
    for name in names:
        for substitute in (False, True) if SETUPS[name].substituted else (False,):
            kind = "midpoints" if substitute else "ranks"
            trials = _replicate(options, kind, rank_trial, name, substitute)
            rankings.append(Ranking(name, substitute, trials))
            _tell(f"ranks, {name}{', midpoints' * substitute}", trials)
    if not rankings:
        return True
    threshold = family_threshold(rankings)
    print(table := tables.ranks_table(rankings, threshold), end="\n\n", flush=True)
    if names == RANKED_TOGETHER[part] and not (options.method or options.replications):
        tables.write(RESULTS, "set-ups", tables.setups_table())
        tables.write(RESULTS, part, table)
        for substitute, file in ((False, part), (True, "ranks-of-midpoints")):
            if shown := [each for each in rankings if each.substitute == substitute]:
                picture.draw(shown, threshold, DOCS / "images" / f"{file}.png")
    return all(each.is_as_expected(threshold) for each in rankings)


def _coverage(options: argparse.Namespace) -> bool:
    coverage: tables.Coverage = {name: {} for name in options.setup}
    for name, columns in coverage.items():
        for method in options.method or ["nuts", "map", "mle"]:
            found = _replicate(options, method, coverage_trials, name, method)
            columns |= {column: [each[column] for each in found] for column in found[0]}
            _tell(f"coverage, {name}, {COLUMNS[method]}", columns[method])
    print(table := tables.coverage_table(coverage))
    if is_whole := not (options.method or options.replications):
        tables.write(RESULTS, "set-ups", tables.setups_table())
        table = tables.with_other_setups(RESULTS, table)
        tables.write(RESULTS, "coverage", table)
        tables.write(PAGE, "summary", tables.summary_table(table))
    found = [each for columns in coverage.values() for each in figures(columns).items()]
    defaults = (
        figure for column, own in found if column not in COMPARED for figure in own.values()
    )
    shortcuts = (own.values() for column, own in found if column == "shortcut")
    is_sound = all(any(figure.misses for figure in own) for own in shortcuts)
    return not is_whole or (is_sound and not any(figure.falls_short for figure in defaults))


def _tell(label: str, trials: list) -> None:
    lines = tables.messages(label, trials) or [f"{label}: done"]
    print(*lines, sep="\n", file=sys.stderr, flush=True)


if __name__ == "__main__":
    sys.exit(main())
