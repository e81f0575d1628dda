"""Measure coarse_pp beside its peers, check that the answers agree, and print a table."""

import argparse
import os
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

from benchmarks.speed import table
from benchmarks.speed.peers import NotInstalledError
from benchmarks.speed.targets import BENCHMARKS, Benchmark
from benchmarks.speed.worker import measure

PAGE = Path(__file__).parents[2] / "docs" / "speed.md"
README = PAGE.parents[1] / "README.md"
THREADS = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"]


def select(names: list[str]) -> list[Benchmark]:
    """Return the rows with these names or first words, or by default the usual ones."""
    known = {name for each in BENCHMARKS for name in (each.name, each.group)}
    if unknown := set(names) - known:
        sys.exit(f"No benchmark is named {min(unknown)}. Choose from {', '.join(sorted(known))}.")
    return [
        each
        for each in BENCHMARKS
        if each.name in names or (not each.on_request and (not names or each.group in names))
    ]


def main() -> None:
    """Run each row in a process of its own. Exit with 1 if any fails or disagrees."""
    parser = argparse.ArgumentParser(prog="bootstrap.py benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help="rows, such as boxes-5, or groups, such as boxes")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write", action="store_true", help="update these rows in docs/speed.md")
    mode.add_argument("--rows", type=int, help="cap the size of the tables, for a quick trial")
    options = parser.parse_args()
    chosen, failed = select(options.names), False
    os.environ.update(dict.fromkeys(THREADS, "1"))
    print(table.HEADER, flush=True)
    for benchmark in chosen:
        benchmark = replace(benchmark, rows=min(benchmark.rows, options.rows or benchmark.rows))
        try:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                result = process.submit(measure, benchmark).result()
        except NotInstalledError as reason:
            print(table.line(benchmark, f"skipped: {reason}"), flush=True)
            continue
        except Exception:
            traceback.print_exc()
            result, failed = "**failed**", True
        line = table.line(benchmark, result)
        print(line + table.shortfall(benchmark, result), flush=True)
        if options.write:
            table.write(PAGE, {benchmark.name: line})
            README.write_text(table.with_headlines(README, PAGE), encoding="utf-8")
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
