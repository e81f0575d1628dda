"""Time every public call and command, on a small and a large input, with peak memory."""

import argparse
import json
import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict
from fnmatch import filter as matching
from pathlib import Path

from benchmarks.wide.sides import Checkout, Timing, measure

ROOT = Path(__file__).parents[2]
THREADS = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"]


def select(names: Iterable[str], patterns: list[str]) -> list[str]:
    """Return the rows that match a pattern: whole or, failing that, up to a dot or a colon."""
    chosen = set()
    for pattern in patterns or ["*"]:
        if not (found := matching(names, pattern) or matching(names, pattern + "[.:]*")):
            sys.exit(f"No row is named {pattern}. --list shows them all.")
        chosen.update(found)
    return [name for name in names if name in chosen]


def line(name: str, size: int | str, ours: Timing, theirs: Timing | None) -> str:
    """Return a line of the table: our figures, then any of the other side's with the ratio."""

    def figures(timing: Timing) -> str:
        megabytes = "" if timing.megabytes is None else f"{timing.megabytes:.0f}"
        return f"{timing.seconds:11.5f}{megabytes:>6}"

    text = f"{name:<48}{size:>7}"
    if ours.error:
        return f"{text}  FAILED {ours.error[:300]}"
    text += figures(ours)
    if theirs is None:
        return text
    if theirs.error:
        return f"{text}  skipped there: {theirs.error[:60]}"
    return f"{text}{figures(theirs)}{ours.seconds / theirs.seconds:7.2f}"


def read(path: Path) -> dict[str, Timing]:
    """Return the timings in a file, by row and size."""
    return {key: Timing(**each) for key, each in json.loads(path.read_text()).items()}


def arguments() -> argparse.Namespace:
    """Read and check the command line."""
    parser = argparse.ArgumentParser(prog="bootstrap.py wide", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", help="names or patterns, such as fit, fit:mle-gamma or '*.loo'")
    add("--list", action="store_true", help="print the rows' names and sizes")
    add("--size", choices=["small", "large"], help="run only this size of each row")
    add("--against", type=Path, metavar="PATH", help="another checkout, or a file from --save")
    add("--checkout", type=Path, default=ROOT, metavar="PATH", help="time this one, and not ours")
    add("--save", type=Path, metavar="FILE", help="add the results to this JSON file")
    options = parser.parse_args()
    for path in options.checkout, options.against:
        is_file = path is options.against and (path is None or path.is_file())
        if not is_file and not (path / "coarse_pp" / "__init__.py").is_file():
            parser.error(f"{path} is not a checkout of coarse_pp.")
    return options


def main() -> None:
    """Print the table. Exit with 1 if a row fails, or is over 10% slower than the other side's."""
    options = arguments()
    os.environ.update(dict.fromkeys(THREADS, "1"))
    kept = read(options.against) if options.against and options.against.is_file() else {}
    results = read(options.save) if options.save and options.save.exists() else {}
    paths = [options.checkout, *filter(Path.is_dir, filter(None, [options.against]))]
    part = {"small": slice(1), "large": slice(-1, None), None: slice(None)}[options.size]
    failed, slower = {}, {}
    with ExitStack() as stack:
        sides = [Checkout(path, stack) for path in paths]
        sizes = sides[0].sizes
        chosen = [(name, n) for name in select(sizes, options.rows) for n in sizes[name][part]]
        if options.list:
            print(*(f"{name:<48}{size:>7}" for name, size in chosen), sep="\n")
            return
        more = f"{'Other':>11}{'MB':>6}{'Ratio':>7}" if options.against else ""
        print(f"{'Row':<48}{'Size':>7}{'CPU seconds':>12}{'MB':>5}{more}")
        for name, size in chosen:
            ours, *others = measure(name, size, sides, size != sizes[name][part][0])
            theirs = others[0] if others else kept.get(f"{name} {size}")
            if is_slower := ours.is_slower_than(theirs):
                slower[name] = None
            if ours.error:
                failed[name] = None
            print(line(name, size, ours, theirs) + " SLOWER" * is_slower, flush=True)
            results[f"{name} {size}"] = ours
            if options.save:
                options.save.write_text(json.dumps({k: asdict(v) for k, v in results.items()}))
        ours, *others = (Timing([side.start_up]) for side in sides)
        print(line("start-up and compilation", "", ours, others[0] if others else None))
    for heading, names in ("Failed:", failed), ("Over 10% slower:", slower):
        if names:
            print(heading, *names)
    sys.exit(int(bool(failed or slower)))


if __name__ == "__main__":
    main()
