"""The command ``mixture``."""

import sys
import warnings
from argparse import Namespace
from contextlib import suppress

import pandas as pd

import coarse_pp as cp
from coarse_pp.cli.inputs import given, read_for_formula
from coarse_pp.cli.outputs import Keeper, flat, joined, new_name, table_text
from coarse_pp.cli.spelling import FIT_OPTIONS, with_shell_options
from coarse_pp.cli.writers import Result, TableWriter
from coarse_pp.mixtures.result import MixtureFit


def mixture(args: Namespace) -> Result:
    """Fit a mixture to a table, print its summary and cut-offs, and write the report."""
    report = args.report or new_name(args.file, "report.html")
    write_summary = args.summary and TableWriter(args.summary)
    others = {"--report": report, "--save": args.save, "--summary": args.summary}
    with Keeper.open(args, args.output, [args.file], others) as keep:
        found = _fitted(args)
        answers = _answers(found, args)
        found.report(keep.scratch["--report"])
        if args.save:
            found.save(keep.scratch["--save"])
        summary = flat(found.summary(), "parameter")
        facts = {"formula": args.formula, "summary": summary, "method": found.method}
        result = keep(joined(answers) if answers else summary, found.problems, facts)
        if write_summary:
            write_summary(summary, keep.scratch["--summary"], facts=result.facts)
    for line in str(found).split("\n"):
        print(with_shell_options(line) if line.startswith("Problem: ") else line)
    for title, table in answers.items():
        print(f"\n{title}\n{table_text(table)}")
    print(f"\nReport: {report}")
    return result


def _fitted(args: Namespace) -> MixtureFit:
    response = args.formula
    args = Namespace(**vars(args) | {"formula": response + " ~ 1" * ("~" not in response)})
    table, options = read_for_formula(args)
    del options["survey"]
    options |= given(args, [*FIT_OPTIONS, "family"]) | {
        "fixed": dict(args.fixed) or None,
        "progressbar": not args.quiet and sys.stderr.isatty(),
    }
    with warnings.catch_warnings(action="ignore", category=cp.FitWarning):  # They are printed.
        found = cp.fit_mixture(response, table, args.components, **options)
    assert isinstance(found, MixtureFit)
    return found


def _answers(found: MixtureFit, args: Namespace) -> dict[str, pd.DataFrame]:
    limits, count = given(args, ["prob", "side"]), len(found.weights)
    answers = {
        f"quantile of component{each}": found.quantile(args.quantile, each, **limits)
        for each in range(count if args.quantile else 0)
    }
    for first in range(count - 1):
        # Two components need not cross, and the other answers still stand.
        with suppress(cp.NoEstimateError):
            title = f"crossing of component{first} and component{first + 1}"
            answers[title] = found.crossing(first, **limits)
    if args.ecoff:
        answers["ecoff"] = found.ecoff(**limits)
    return answers
