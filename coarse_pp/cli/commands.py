"""What each command does."""

import secrets
import shlex
import sys
import warnings
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import coarse_pp as cp
from coarse_pp.cli.answers import (
    ask,
    ask_all,
    ask_curves,
    asked_of_fit,
    shown_in_report,
    with_numbers,
)
from coarse_pp.cli.arguments import parser
from coarse_pp.cli.inputs import cell_options, given, read, read_for_formula, read_twice, roles_in
from coarse_pp.cli.inspection import Inspection
from coarse_pp.cli.mixture import mixture as mixture
from coarse_pp.cli.outputs import (
    Keeper,
    beside,
    flat,
    joined,
    new_name,
    numbered,
    outputs,
    table_text,
)
from coarse_pp.cli.questions import PREDICT, QUESTIONS
from coarse_pp.cli.spelling import FILE_OPTIONS, FIT_OPTIONS, with_shell_options
from coarse_pp.cli.writers import Result, TableWriter
from coarse_pp.data.files import atomic_write
from coarse_pp.data.tables import TotalsWarning
from coarse_pp.errors import printable
from coarse_pp.fitting.each.result import Fits
from coarse_pp.gaussian.joint.result import JointFit
from coarse_pp.nonparametric.competing import CompetingCurves
from coarse_pp.regression.categorical import CategoricalFit
from coarse_pp.regression.competing import CompetingFit
from coarse_pp.regression.distributed.result import DistributedFit
from coarse_pp.regression.result import RegressionFit

type FitOfTable = RegressionFit | CategoricalFit | CompetingFit | JointFit

DEMO_MODEL = ["interval(lower, upper) ~ gender + age", "--family", "lognormal", "--seed", "1"]
DEMO_STORY = """\
1,565 people in a UK survey gave their yearly income only as a band, such as 5,200 to 10,400
pounds. How does income differ with gender and age? The report checks the lognormal family too,
and finds it wanting: run the command below with --family gamma to compare.
Data: the National STEM Centre's smoking survey, from the R package openintro (item "smoking").
"""


def inspect(args: Namespace) -> Result | None:
    """Print how a table is read, and the commands that would fit it."""
    with Keeper.open(args, args.output, [args.file]) as keep:
        # The printout names those rows.
        with warnings.catch_warnings(action="ignore", category=TotalsWarning):
            table = read(args, {})
        options = given(args, FILE_OPTIONS), cell_options(args, table)
        found = Inspection(args.file, table, *options, args.all)
        for line in found.lines():
            print(printable(line))
        return keep(found.column_table(), [], found.facts()) if args.json or args.output else None


def fit(args: Namespace) -> Result:
    """Fit a table, or each of its groups, and write the report and whatever else was asked for."""
    questions, report = asked_of_fit(args), args.report or new_name(args.file, "report.html")
    if args.by and args.save:
        raise cp.DataError(
            "--save keeps one fit, and --by makes many. Ask for their answers in this command, as "
            "with --average mean --side upper, and keep those with --output."
        )
    write_summary = args.summary and TableWriter(args.summary)
    others = {"--report": report, "--save": args.save, "--summary": args.summary}
    with Keeper.open(args, args.output, [args.file], others) as keep:
        found = _fitted(args)
        asked = ask_all(found, questions)
        answers = {title: _explained(found, table) for title, table in asked.items()}
        found.report(keep.scratch["--report"], shown_in_report(answers) or None)
        if args.save:
            found.save(keep.scratch["--save"])
        summary = flat(parameters := _explained(found, found.summary()), "parameter")
        facts = {"formula": args.formula, "summary": summary} | _facts(found)
        result = keep(joined(answers) if answers else summary, found.problems, facts)
        if write_summary:
            write_summary(summary, keep.scratch["--summary"], facts=result.facts)
    if args.by:
        print(printable(args.formula), printable(found._heading), sep="\n")
    for line in [] if args.by else str(found).split("\n"):
        print(with_shell_options(line) if line.startswith("Problem: ") else line)
    _print_answers(answers or ({"Parameters": parameters} if args.by else {}), found)
    print(f"\nReport: {report}")
    for what, path in (("Saved fit", args.save), ("Summary", args.summary), ("Table", args.output)):
        if path:
            print(f"{what}: {path}")
    return result


def curves(args: Namespace) -> Result:
    """Print each group's median and the log-rank test, or another answer, and write the report."""
    report = args.report or new_name(args.file, "report.html")
    with Keeper.open(args, args.output, [args.file], {"--report": report}) as keep:
        table, options = read_for_formula(args)
        with warnings.catch_warnings(action="ignore", category=cp.FitWarning):  # They are printed.
            found = cp.curves(args.formula, table, **options)
        answers = ask_curves(found, args)
        found.report(keep.scratch["--report"], shown_in_report(answers) or None)
        test, said, problems = None, "", found.problems
        try:
            if len(found.groups) > 1:
                made = found.test()
                test = {
                    name: getattr(made, name) for name in ("name", "statistic", "df", "p_value")
                }
                said = made.sentence
        except cp.NoEstimateError as error:
            problems = [*problems, said := f"There is no test. {error}"]
        facts = {"formula": args.formula, "method": found.method, "test": test}
        first, *others = answers.values()
        result = keep(joined(answers) if others else flat(first, "group"), problems, facts)
    for line in str(found).split("\n") + [said] * bool(said):
        print(with_shell_options(line) if line.startswith("Problem: ") else line)
    if isinstance(found, CompetingCurves) and len(found.groups) > 1:
        for cause in found.causes:
            with suppress(cp.NoEstimateError):
                print(printable(found.test(cause).sentence))
    if args.kind or args.prob:
        _print_answers(answers, found)
    print(f"\nReport: {report}")
    return result


def answer(args: Namespace) -> Result:
    """Print a saved fit's answer to one of the `QUESTIONS`."""
    name, file = args.command, getattr(args, "file", None)
    with Keeper.open(args, args.output, [args.fit, file]) as keep:
        saved: Any = cp.load(args.fit)
        model = saved if name in ("derive", "proportionality") else _regression(saved, args)
        subject, options = getattr(args, "subject", None), given(args, QUESTIONS[name].options)
        if file:
            options |= {
                "data": read(args, roles_in(model.dataset, args)),
                **given(args, ["date_order"]),
            }
        title, table = ask(model, name, subject, options)
        criteria = _criteria(saved) if name == "test" else {}
        result = keep(flat(table, "quantity"), saved.problems, {"question": title} | criteria)
    print(f"{printable(title)}\n{table_text(table)}")
    if criteria:
        print("\nLog-likelihood {loglik:.3f}, AIC {aic:.3f}, BIC {bic:.3f}.".format(**criteria))
    _say_problems(saved)
    return result


def predict(args: Namespace) -> Result:
    """Write each row of a table, or each fitted row, with its predictions."""
    path = args.output or (
        None if args.json else new_name(args.file or args.fit, "predictions.csv")
    )
    with Keeper.open(args, path, [args.fit, args.file]) as keep:
        saved = _regression(cp.load(args.fit), args)
        table, rows = (
            read_twice(args, roles_in(saved.dataset, args))
            if args.file
            else (None, _input_rows(saved))
        )
        keep.check_size(*rows.shape)
        found, ends = _predictions(saved, table, args)
        names = [name + end for end in ends for name in found.columns]
        values = found.to_numpy().reshape(-1, len(names))
        result = keep(beside(rows, values, names, "predicted_"), saved.problems, {}, rows.attrs)
    _say_written("Predictions", path, values, saved)
    return result


def impute(args: Namespace) -> Result:
    """Write each person's row of the fitted table with draws of the true value."""
    path = args.output or (None if args.json else new_name(args.fit, "imputed.csv"))
    with Keeper.open(args, path, [args.fit]) as keep:
        saved = _regression(cp.load(args.fit), args)
        if isinstance(saved, CompetingFit):
            raise cp.DataError("impute does not take a fit with competing causes.")
        rows = _input_rows(saved).iloc[saved.imputed_rows]
        coarse = saved.dataset.coarse
        starts = [f"{name}_" for name in saved.names] if isinstance(saved, JointFit) else [""]
        keep.check_size(len(rows), rows.shape[1] + (args.draws or 1) * (len(starts) + len(coarse)))
        # One seed makes the outcomes go with the predictors.
        options = {"seed": secrets.randbits(32)} | given(args, ["draws", "seed"])
        drawn = saved.impute(**options)
        values = np.moveaxis(drawn, 0, -1).reshape(len(rows), -1)
        names = [f"{start}draw_{number + 1}" for start in starts for number in range(len(drawn))]
        if coarse and not isinstance(saved, JointFit):
            for name, own in saved.impute_predictors(**options).items():
                rows = beside(rows, own.T, [f"{name}_{each}" for each in names], "imputed_")
        result = keep(beside(rows, values, names, "imputed_"), saved.problems)
    _say_written("Imputed values", path, values, saved)
    return result


def report(args: Namespace) -> None:
    """Write the report of a saved fit."""
    path = args.output or new_name(args.fit, "report.html")
    with outputs({"--output": path}, [args.fit]) as scratch:
        cp.load(args.fit).report(scratch["--output"])
    print(f"Report: {path}")


def compare(args: Namespace) -> Result:
    """Print the ranking of saved fits."""
    if len(set(args.fits)) < 2:
        raise cp.DataError("Name two or more saved fits to compare.")
    with Keeper.open(args, args.output, args.fits) as keep:
        fits = {str(path): cp.load(path) for path in args.fits}
        table = cp.compare(fits)
        problems = [f"{name}: {text}" for name, each in fits.items() for text in each.problems]
        result = keep(table.reset_index(names="fit"), problems)
    print(table.to_string(float_format="{:.2f}".format, na_rep=""))
    print("\nThe best is first. An elpd_diff within 4, or within twice its dse, settles little.")
    for name, each in fits.items():
        _say_problems(each, f"{name}: ")
    return result


def dataset(args: Namespace) -> None:
    """Copy an example table here, or describe them all."""
    for name in [args.name] if args.name else cp.datasets.names():
        print(f"{name}\n{cp.datasets.about(name)}\n")
    if args.name:
        print(f"The table is in {_copied(args.name)}.")


def _copied(name: str) -> Path:
    data = cp.datasets.path(name).read_bytes()
    path = next(
        path
        for path in numbered(name.lower(), ".csv")
        if not path.exists() or (path.is_file() and path.read_bytes() == data)
    )
    if not path.exists():
        with atomic_write(path) as scratch:
            scratch.write_bytes(data)
    return path


def demo(args: Namespace) -> Result:
    """Copy the example table here, and fit it."""
    path = _copied("income")
    command = ["fit", str(path), *DEMO_MODEL]
    print(f"{DEMO_STORY}\nThe table is in {path}. This demo runs:\n")
    print(f"    coarse-pp {shlex.join(command)}\n", flush=True)
    options = parser().parse_args(command)
    vars(options).update(vars(args))
    return fit(options)


def _fitted(args: Namespace) -> Any:
    table, options = read_for_formula(args)
    options |= given(args, [*FIT_OPTIONS, "by", "labels"]) | {
        "family": args.family,
        "formulas": dict(args.formulas),
        "coarse": dict(args.coarse),
        "fixed": dict(args.fixed) or None,
        "taxonomy": args.taxonomy and dict(args.taxonomy),
        "progressbar": not args.quiet and sys.stderr.isatty(),
    }
    if args.n_jobs is not None and not args.by:
        raise cp.DataError("--n-jobs applies only with --by. For one fit's chains, use --cores.")
    with warnings.catch_warnings(action="ignore", category=cp.FitWarning):  # They are printed.
        if args.by:
            return cp.fit_each(args.formula, table, n_jobs=args.n_jobs, **options)
        return cp.fit(args.formula, table, **options)


def _explained(found: Any, table: pd.DataFrame) -> pd.DataFrame:
    """Give each blank row of a stacked table its reason in full, since the table travels alone."""
    if not isinstance(found, Fits):
        return table
    reasons = found.failures["reason"].to_dict()
    texts = map(reasons.get, found._keys(table), table["problem"])
    return table.assign(problem=[with_shell_options(str(each)) for each in texts])


def _facts(found: Any) -> dict[str, Any]:
    if isinstance(found, Fits):
        failures = found.failures
        reasons = failures["reason"].map(with_shell_options)
        return {"by": list(found.groups.names), "failures": flat(failures.assign(reason=reasons))}
    return {"family": found.family.name, "method": found.method} | _criteria(found)


def _criteria(found: cp.Fit) -> dict[str, float]:
    return {name: getattr(found, name) for name in ("loglik", "aic", "bic")}


def _print_answers(answers: dict[str, pd.DataFrame], found: Any) -> None:
    """Print some tables and, for many fits, what is amiss with each group."""
    for title, table in answers.items():
        print(f"\n{printable(title)}\n{table_text(table)}")
    if isinstance(found, Fits):
        lines = [f"No estimate: {text}" for text in found._reasons]
        doubts = [text for table in answers.values() for text in found._doubts(table)]
        lines += [f"Problem: {text}" for text in dict.fromkeys(found.problems + doubts)]
        for line in [""] * bool(lines) + lines:
            print(printable(with_shell_options(line)))


def _predictions(
    saved: FitOfTable, table: pd.DataFrame | None, args: Namespace
) -> tuple[pd.DataFrame, list[str]]:
    """Predict, and give an ending for the columns of each label or point.

    Those go side by side, so that the rows stay those of the input.
    """
    columns = saved.dataset.frame if table is None else table
    options = with_numbers(given(args, [*PREDICT, "date_order"]), columns, saved)
    if args.cause is not None and not isinstance(saved, CompetingFit):
        raise cp.DataError("--cause applies only to a fit with competing causes. Leave it out.")
    if isinstance(saved, CategoricalFit):
        if args.at or args.given:
            raise cp.DataError("--at and --given do not apply to a fit of labels. Leave them out.")
        return saved.predict(table, **options), [f"_{label}" for label in saved.labels]
    points = options["at"] if isinstance(options.get("at"), list) else []
    ends = [f"_at_{point!r}".removesuffix(".0") for point in points] if points[1:] else [""]
    found = saved.predict(table, **options)
    if "level" in found.index.names[1:]:
        ends = [f"_{level}" for level in found.index.unique("level")]
    for level in {"cause", "outcome"}.intersection(found.index.names[1:]):
        ends = [f"_{name}{end}" for name in found.index.unique(level) for end in ends]
    return found, ends


def _regression(saved: cp.Fit, args: Namespace) -> FitOfTable:
    if isinstance(saved, DistributedFit):
        if getattr(args, "file", args.command != "impute"):
            return saved._outline
        command = "predict" if args.command == "impute" else args.command
        raise cp.DataError(
            f"{args.fit} was fitted to a Dask DataFrame, so it does not hold the fitted rows. "
            f"It can only {command} for a file of rows: coarse-pp {command} FIT FILE."
        )
    if not isinstance(saved, RegressionFit | CategoricalFit | CompetingFit | JointFit):
        raise cp.DataError(f"{args.command} needs a regression, which {args.fit} does not hold.")
    return saved


def _input_rows(saved: FitOfTable) -> pd.DataFrame:
    """Return the fitted columns with a row for each input row, blank if it was left out."""
    kept, frame = saved.dataset.kept, saved.dataset.frame
    frame = frame.assign(**{each.reading.name: each.cells for each in saved.dataset.coarse})
    nullable = frame.convert_dtypes(convert_string=False, convert_floating=False)
    return nullable.set_axis(np.flatnonzero(kept)).reindex(range(len(kept)))


def _say_written(what: str, path: object, values: np.ndarray, saved: cp.Fit) -> None:
    print(f"{what} for {len(values):,} rows: {path}")
    if blank := np.count_nonzero(pd.isna(values).all(axis=1)):
        print(f"Rows left blank, for a missing value or a weight of 0: {blank:,}.")
    _say_problems(saved)


def _say_problems(saved: cp.Fit, prefix: str = "") -> None:
    for problem in saved.problems:
        print(printable(f"{prefix}Problem with the fit: {with_shell_options(problem)}"))
