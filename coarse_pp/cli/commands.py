"""What each command does."""

import shlex
import sys
import warnings
from argparse import Namespace
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import coarse_pp as cp
from coarse_pp.cli.arguments import parser
from coarse_pp.cli.inspection import inspection_lines
from coarse_pp.cli.outputs import beside, new_name, numbered, outputs
from coarse_pp.cli.spelling import CELL_OPTIONS, FILE_OPTIONS, FIT_OPTIONS, with_shell_options
from coarse_pp.cli.writers import TableWriter
from coarse_pp.data.cells import Role
from coarse_pp.data.files import atomic_write
from coarse_pp.data.tables import TotalsWarning, read_table
from coarse_pp.errors import printable
from coarse_pp.formula.label_sets import response_column
from coarse_pp.formula.right_side import RightSide
from coarse_pp.formula.table import Table, is_categorical
from coarse_pp.regression.categorical import CategoricalFit
from coarse_pp.regression.distributed.result import DistributedFit
from coarse_pp.regression.result import RegressionFit

type FormulaFit = RegressionFit | CategoricalFit

DEMO_MODEL = ["interval(lower, upper) ~ gender + age", "--family", "lognormal", "--seed", "1"]
DEMO_STORY = """\
1,565 people in a UK survey gave their yearly income only as a band, such as 5,200 to 10,400
pounds. How does income differ with gender and age? The report checks the lognormal family too,
and finds it wanting: run the command below with --family gamma to compare.
Data: the National STEM Centre's smoking survey, from the R package openintro (item "smoking").
"""


def inspect(args: Namespace) -> None:
    """Print how a table is read, and the commands that would fit it."""
    with warnings.catch_warnings(
        action="ignore", category=TotalsWarning
    ):  # the printout names those rows
        table = _read(args, {}, "value")
    options = _given(args, FILE_OPTIONS), _cell_options(args, table)
    for line in inspection_lines(args.file, table, *options, args.all):
        print(printable(line))


def fit(args: Namespace) -> None:
    """Fit a table, and write the report and whatever else was asked for."""
    report = args.report or new_name(args.file, "report.html")
    write_summary = args.summary and TableWriter(args.summary)
    wanted = {"--report": report, "--save": args.save, "--summary": args.summary}
    with outputs(wanted, [args.file]) as scratch:
        formulas = dict(args.formulas) | _given(args, ["sigma"])
        right = RightSide(args.formula, formulas, pd.DataFrame(), [])
        roles: dict[str, Role] = dict.fromkeys(right.label_columns, "label")
        if column := response_column(args.formula):
            roles[column] = "text"
        table = _read(args, roles, "value")
        low, high = (_number_or_column(end, table) for end in args.truncation or (None, None))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cp.FitWarning)  # the printed fit lists its problems
            found = cp.fit(
                args.formula,
                table,
                family=args.family,
                formulas=dict(args.formulas),
                fixed=dict(args.fixed) or None,
                truncation=(low, high),
                labels=args.labels,
                taxonomy=args.taxonomy and dict(args.taxonomy),
                progressbar=not args.quiet and sys.stderr.isatty(),
                **_given(args, [*FIT_OPTIONS, "decimal"]),
                **_cell_options(args, table),
            )
        found.report(scratch["--report"])
        if args.save:
            found.save(scratch["--save"])
        if write_summary:
            write_summary(found.summary().reset_index(names="parameter"), scratch["--summary"])
    for line in str(found).split("\n"):
        print(with_shell_options(line) if line.startswith("Problem: ") else line)
    print(f"\nReport: {report}")
    for what, path in (("Saved fit", args.save), ("Summary", args.summary)):
        if path:
            print(f"{what}: {path}")


def predict(args: Namespace) -> None:
    """Write each row of a table, or each fitted row, with its predictions."""
    path = args.output or new_name(args.file or args.fit, "predictions.csv")
    write = TableWriter(path)
    with outputs({"--output": path}, [args.fit, args.file]) as scratch:
        saved = _regression(args)
        fitted = Table.of(saved.dataset.frame.filter(saved.dataset.columns)).columns
        roles: dict[str, Role] = {
            name: "text" if is_categorical(column) else "value" for name, column in fitted.items()
        }
        if any("NA" in fitted[name].cat.categories for name in roles if roles[name] == "text"):
            args.na = args.na or "level"
        table, rows = _read_twice(args, roles) if args.file else (None, _input_rows(saved))
        write.check_size(*rows.shape)
        found, ends = _predictions(saved, table, args)
        names = [name + end for end in ends for name in found.columns]
        values = found.to_numpy().reshape(-1, len(names))
        write(beside(rows, values, names, "predicted_"), scratch["--output"], rows.attrs)
    _say_written("Predictions", path, values, saved)


def impute(args: Namespace) -> None:
    """Write each person's row of the fitted table with draws of the true value."""
    path = args.output or new_name(args.fit, "imputed.csv")
    write = TableWriter(path)
    with outputs({"--output": path}, [args.fit]) as scratch:
        saved = _regression(args)
        rows = _input_rows(saved).iloc[saved.imputed_rows]
        write.check_size(len(rows), rows.shape[1] + (args.draws or 1))
        values = saved.impute(**_given(args, ["draws", "seed"])).T
        names = [f"draw_{number + 1}" for number in range(values.shape[1])]
        write(beside(rows, values, names, "imputed_"), scratch["--output"])
    _say_written("Imputed values", path, values, saved)


def report(args: Namespace) -> None:
    """Write the report of a saved fit."""
    path = args.output or new_name(args.fit, "report.html")
    with outputs({"--output": path}, [args.fit]) as scratch:
        cp.load(args.fit).report(scratch["--output"])
    print(f"Report: {path}")


def compare(args: Namespace) -> None:
    """Print the ranking of saved fits."""
    if len(set(args.fits)) < 2:
        raise cp.DataError("Name two or more saved fits to compare.")
    write = args.output and TableWriter(args.output)
    with outputs({"--output": args.output}, args.fits) as scratch:
        fits = {str(path): cp.load(path) for path in args.fits}
        table = cp.compare(fits)
        if write:
            write(table.reset_index(names="fit"), scratch["--output"])
    print(table.to_string(float_format="{:.2f}".format, na_rep=""))
    print("\nThe best is first. An elpd_diff within 4, or within twice its dse, settles little.")
    for name, each in fits.items():
        _say_problems(each, f"{name}: ")


def demo(args: Namespace) -> None:
    """Copy the example table here, and fit it."""
    data = files("coarse_pp.data").joinpath("income.csv").read_bytes()
    path = next(
        path
        for path in numbered("income", ".csv")
        if not path.exists() or (path.is_file() and path.read_bytes() == data)
    )
    if not path.exists():
        with atomic_write(path) as scratch:
            scratch.write_bytes(data)
    command = ["fit", str(path), *DEMO_MODEL]
    print(f"{DEMO_STORY}\nThe table is in {path}. This demo runs:\n")
    print(f"    coarse-pp {shlex.join(command)}\n", flush=True)
    options = parser().parse_args(command)
    vars(options).update(vars(args))
    fit(options)


def _predictions(
    saved: FormulaFit, table: pd.DataFrame | None, args: Namespace
) -> tuple[pd.DataFrame, list[str]]:
    """Predict, and give an ending for the columns of each label or point.

    Those go side by side, so that the rows stay those of the input.
    """
    points, options = (
        list(dict.fromkeys(args.at or [])),
        _given(args, ["kind", "prob", "groups", "date_order"]),
    )
    if isinstance(saved, CategoricalFit):
        if points:
            raise cp.DataError("--at does not apply to a fit of labels. Leave it out.")
        return saved.predict(table, **options), [f"_{label}" for label in saved.labels]
    ends = [f"_at_{point!r}".removesuffix(".0") for point in points] if points[1:] else [""]
    return saved.predict(table, at=points or None, **options), ends


def _read(args: Namespace, roles: dict[str, Role], other: Role) -> pd.DataFrame:
    options = _given(args, FILE_OPTIONS)
    roles = {name.casefold(): role for name, role in roles.items()} | roles
    return read_table(
        args.file, role=lambda name: roles.get(name) or roles.get(name.casefold(), other), **options
    )


def _read_twice(args: Namespace, roles: dict[str, Role]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read a file for the model, and again with its cells as they stand."""
    with TemporaryDirectory() as folder:
        if args.file.is_fifo():  # A pipe can be read only once.
            (copy := Path(folder, args.file.name)).write_bytes(args.file.read_bytes())
            args = Namespace(**vars(args) | {"file": copy})
        table = _read(args, roles, "value")
        with warnings.catch_warnings(action="ignore"):  # The first reading gave them.
            return table, _read(args, {}, "raw")


def _regression(args: Namespace) -> FormulaFit:
    saved = cp.load(args.fit)
    if isinstance(saved, DistributedFit):
        if args.command == "predict" and args.file:
            return saved._outline
        raise cp.DataError(
            f"{args.fit} was fitted to a Dask DataFrame, so it does not hold the fitted rows. "
            "It can only predict for a file of rows: coarse-pp predict FIT FILE."
        )
    if not isinstance(saved, RegressionFit | CategoricalFit):
        raise cp.DataError(f"{args.command} needs a regression, which {args.fit} does not hold.")
    return saved


def _input_rows(saved: FormulaFit) -> pd.DataFrame:
    """Return the fitted columns with a row for each input row, blank if it was left out."""
    kept, frame = saved.dataset.kept, saved.dataset.frame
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


def _cell_options(args: Namespace, table: pd.DataFrame) -> dict[str, Any]:
    options = _given(args, CELL_OPTIONS) | {"nondetect": _number_or_column(args.nondetect, table)}
    return {name: value for name, value in options.items() if value is not None}


def _number_or_column(text: str | None, table: pd.DataFrame) -> str | float | None:
    if text is None or text.strip().lower() in ("", "none"):
        return None
    try:
        number = float(text)
    except ValueError:
        return text
    if text in table.columns:
        raise cp.DataError(f"{text!r} could be a number or a column's name. Rename the column.")
    return text if np.isnan(number) else number


def _given(args: Namespace, names: list[str]) -> dict[str, Any]:
    """Pick the options that the user set, which leaves each default to the library."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}
