"""Reading a command's file, with each column in the role that the model gives it."""

import warnings
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.cli.spelling import CELL_OPTIONS, FILE_OPTIONS
from coarse_pp.data.cells import Role
from coarse_pp.data.tables import read_table
from coarse_pp.errors import DataError
from coarse_pp.families.spelling import get_family
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.label_sets import response_column
from coarse_pp.formula.right_side import RightSide
from coarse_pp.formula.survey import Survey
from coarse_pp.formula.syntax import quote
from coarse_pp.formula.table import Table, is_categorical


def given(args: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Pick the options that the user set, which leaves each default to the library."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def read(args: Namespace, roles: dict[str, Role], other: Role = "value") -> pd.DataFrame:
    """Read the command's file."""
    options = given(args, FILE_OPTIONS)
    roles = {name.casefold(): role for name, role in roles.items()} | roles
    return read_table(
        args.file, role=lambda name: roles.get(name) or roles.get(name.casefold(), other), **options
    )


def read_twice(args: Namespace, roles: dict[str, Role]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read a file for the model, and again with its cells as they stand."""
    with TemporaryDirectory() as folder:
        if args.file.is_fifo():  # A pipe can be read only once.
            (copy := Path(folder, args.file.name)).write_bytes(args.file.read_bytes())
            args = Namespace(**vars(args) | {"file": copy})
        table = read(args, roles)
        with warnings.catch_warnings(action="ignore"):  # The first reading gave them.
            return table, read(args, {}, "raw")


def read_for_formula(args: Namespace) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Read a file for a fit or for curves. Return it with the options for its rows."""
    _refuse_lone_strata(args)
    formulas = dict(getattr(args, "formulas", [])) | given(args, ["sigma"])
    right = RightSide(args.formula, formulas, pd.DataFrame(), [])
    # Every bare column of a curve's formula names groups.
    labels = [f.column for f in right.recipes[0].factors if f.column and args.command == "curves"]
    roles = _identifiers(args, *right.label_columns, *labels)
    if column := response_column(args.formula):
        roles[column] = "text"
    table, design = read(args, roles), given(args, ["sampling_weights", "strata", "cluster"])
    return table, {
        "truncation": tuple(number_or_column(end, table) for end in args.truncation or [None] * 2),
        "survey": Survey(weights=design.pop("sampling_weights", None), **design)
        if design
        else None,
        **given(args, ["weights", "decimal"]),
        **cell_options(args, table),
    }


def roles_in(dataset: Dataset, args: Namespace) -> dict[str, Role]:
    """Give the columns of new rows the roles of the fitted ones, and make NA a level if it was."""
    fitted = Table.of(dataset.frame.filter(dataset.columns)).columns
    roles: dict[str, Role] = {
        name: "text" if is_categorical(column) else "value" for name, column in fitted.items()
    }
    if any("NA" in fitted[name].cat.categories for name in roles if roles[name] == "text"):
        args.na = args.na or "level"
    if column := response_column(dataset.formula):
        roles[column] = "text"
    return _identifiers(args) | roles


def cell_options(args: Namespace, table: pd.DataFrame) -> dict[str, Any]:
    """Return the options for reading a response of text."""
    options = given(args, CELL_OPTIONS) | {"nondetect": number_or_column(args.nondetect, table)}
    return {name: value for name, value in options.items() if value is not None}


def number_or_column(text: str | None, table: pd.DataFrame) -> str | float | None:
    """Read a number, and leave any other word as it is."""
    if text is None or text.strip().lower() in ("", "none"):
        return None
    try:
        number = float(text)
    except ValueError:
        return text
    if text in table.columns:
        raise DataError(f"{text!r} could be a number or a column's name. Rename the column.")
    return text if np.isnan(number) else number


def _refuse_lone_strata(args: Namespace) -> None:
    """Stop where ``--strata`` alone is more likely a stratified model than a survey's design."""
    if not getattr(args, "strata", None) or args.sampling_weights or args.cluster:
        return
    if args.command == "curves" or (args.family and get_family(args.family).time_parameter):
        meant = "log-rank test" if args.command == "curves" else "model"
        raise DataError(
            "--strata names a survey's strata, which leave the estimates as they are. For a "
            f"stratified {meant}, add + strata({', '.join(map(quote, args.strata))}) to the "
            "formula. If this is a survey, also give --sampling-weights or --cluster, which may be "
            "a column that identifies each row."
        )


def _identifiers(args: Namespace, *others: str) -> dict[str, Role]:
    """Name the columns whose cells are labels, among which 01 is not 1."""
    lists = given(args, ["by", "strata", "cluster"]).values()
    return {name: "label" for names in [*lists, others] for name in names}
