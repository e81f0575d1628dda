import argparse
import inspect
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NoReturn, get_args

import pytest

import coarse_pp as cp
from benchmarks.wide.__main__ import line, select
from benchmarks.wide.inputs import INPUTS
from benchmarks.wide.rows import ROWS, parameters
from benchmarks.wide.sides import Timing, measure
from coarse_pp.cli.arguments import parser

ROOT = Path(__file__).parents[2]
TIMED = {name.partition(":")[0] for name in ROWS}
# Records, which only the library makes. Their methods still need rows.
RECORDS = {"Fit", "hardness.Samples", "sq.Answer", "sq.Budget", "sq.Descent", "sq.RejectionAnswer"}
# What a user subclasses to add a family. Its methods are timed by the fits that call them.
PROTOCOL = (cp.families.Parameter, cp.families.Univariate)
# Methods that only the library calls.
INTERNAL = {"OutcomeFit.of", "Bins.arguments", "Bins.rows", "DistributedFit.of", "Survey.of"}
INTERNAL |= {"Delays.of", "PartOfSurvey.of", "PartOfSurvey.listed"}
INTERNAL |= {"FamilyMixture.reordered", "GaussianMixture.reordered", "GaussianMixture.margin"}
INTERNAL |= {"HeapedFit.of", "Heaps.of", "Heaps.admit", "Heaps.behind", "Heaps.closed_like"}
INTERNAL |= {"Heaps.finest", "Heaps.rough_shares", "Heaps.windows"}
INTERNAL |= {"Failures.inseparable", "Failures.of_cause", "Failures.tally"}


def public(module=cp, prefix=""):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from public(value, f"{prefix}{name}.")
        elif callable(value) and not is_exempt(value):
            yield prefix + name, value


def is_exempt(value):
    return inspect.isclass(value) and issubclass(value, (Exception, *PROTOCOL))


def is_ours(value):
    return getattr(value, "__module__", "").startswith("coarse_pp")


def methods_of(owner):
    for name, method in inspect.getmembers(owner, inspect.isroutine):
        if name[0] != "_" and is_ours(method) and hasattr(method, "__name__"):
            yield name, getattr(method, "__func__", method)


def returned_by(function):
    result = getattr(function, "__annotations__", {}).get("return")
    found = (each for each in (result, *get_args(result)) if inspect.isclass(each))
    return [each for each in found if is_ours(each) and not is_exempt(each)]


def classes():
    """The public classes, and those that public functions and methods return."""
    found = [value for _, value in public() if inspect.isclass(value)]
    found += [each for _, value in public() for each in returned_by(value)]
    for owner in found:
        results = [each for _, method in methods_of(owner) for each in returned_by(method)]
        more = [*results, *filter(is_ours, owner.__subclasses__())]
        found += [each for each in more if each not in found]
    return found


def test_every_public_name_has_a_row():
    assert not {name for name, _ in public()} - RECORDS - TIMED


def test_every_public_method_has_a_row():
    # An inherited method needs a row under only one of the classes that share it.
    names = {}
    for owner in classes():
        for name, method in methods_of(owner):
            # A distributed fit refuses what needs its rows.
            if method.__annotations__.get("return") is not NoReturn:
                names.setdefault(method, set()).add(f"{owner.__name__}.{name}")
    assert len(names) > 50
    assert {min(each) for each in names.values() if not each & TIMED} <= INTERNAL


def test_every_command_has_a_row():
    (commands,) = (each for each in parser()._actions if each.nargs == argparse.PARSER)
    assert not {f"coarse-pp.{name}" for name in commands.choices} - TIMED


def test_every_input_that_is_asked_for_exists():
    asked = {name for make in INPUTS.values() for name in parameters(make)}
    asked |= {row.it if n == "it" else n for row in ROWS.values() for n in parameters(row.call)}
    assert asked == {*INPUTS, "n"}


def test_rows_are_chosen_by_name_start_or_pattern():
    names = ["fit:mle", "fit:nuts", "fit_convex", "A.loo", "A.loo:nuts", "B.loo"]
    assert select(names, []) == names
    assert select(names, ["B", "fit"]) == ["fit:mle", "fit:nuts", "B.loo"]
    assert select(names, ["*.loo"]) == ["A.loo", "B.loo"]
    with pytest.raises(SystemExit, match="No row is named fi"):
        select(names, ["fi"])


class Scripted:
    """A side whose turns take these times, of which the last repeats."""

    def __init__(self, order, *seconds):
        self.order, self.seconds, self.start_up = order, seconds, 0

    def take_turn(self, name, size, timing):
        self.order.append(self)
        timing.turns.append(self.seconds[min(len(timing.turns), len(self.seconds) - 1)])


def test_sides_alternate_and_a_busy_spell_is_not_taken_for_a_loss():
    order = []
    first, second = Scripted(order, 9, 1.5, 1.4, 1), Scripted(order, 1)
    ours, theirs = measure("row", 1, [first, second])
    assert order == [first, second, second, first] * 2
    assert not ours.is_slower_than(theirs)
    assert (first.start_up, second.start_up) == (8, 0)


def test_a_lasting_loss_is_reported():
    ours, theirs = measure("row", 1, [Scripted([], 1.2), Scripted([], 1)])
    assert ours.is_slower_than(theirs)
    assert line("row", 1, ours, theirs).endswith(" 1.20")
    assert not ours.is_slower_than(Timing(error="AttributeError"))


@pytest.mark.slow
def test_each_side_runs_its_own_checkout_and_skips_what_it_lacks(tmp_path):
    other, results = tmp_path / "coarse_pp", tmp_path / "results.json"
    shutil.copytree(ROOT / "coarse_pp", other, ignore=shutil.ignore_patterns("__pycache__"))
    names = (other / "__init__.pyi").read_text().splitlines(keepends=True)
    (other / "__init__.pyi").write_text("".join(each for each in names if "ReLU" not in each))
    command = [sys.executable, "-m", "benchmarks.wide", "ReLU", "Grid", "--save", results]
    run = subprocess.run(
        [*command, "--against", tmp_path], cwd=ROOT, capture_output=True, text=True
    )
    lines = {each.split()[0]: each for each in run.stdout.splitlines()}
    assert "skipped there: AttributeError" in lines["ReLU"]
    assert float(lines["Grid"].split()[6]) > 0
    assert set(json.loads(results.read_text())) == {"ReLU 200", "Grid 200"}
