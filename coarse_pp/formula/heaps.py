"""The response ``heaped(y, 1, 5, 10)``."""

import ast

import numpy as np
import pandas as pd

from coarse_pp.data.heaps import Grids, Heaps
from coarse_pp.data.intervals import Intervals
from coarse_pp.errors import DataError
from coarse_pp.formula.functions import columns_of
from coarse_pp.formula.syntax import Expression
from coarse_pp.formula.table import Table
from coarse_pp.formula.transforms import Evaluator


def heaped_arguments(call: ast.Call) -> dict[str, Expression]:
    """Name the report ``y``, and number the steps."""
    given = list(map(Expression.of, call.args))
    if (
        call.keywords
        or not given
        or any(isinstance(each, ast.List | ast.Tuple) for each in call.args)
    ):
        raise DataError(
            f"{ast.unparse(call)} has the wrong arguments. The form is heaped(y, 1, 5, 10)."
        )
    if columns_of(*given[1:]):
        raise DataError(
            "The steps of heaped are numbers, as in heaped(y, 1, 5, 10). If each row's step is "
            "known, write rounded(y, step)."
        )
    return {"y": given[0]} | {f"step {at}": each for at, each in enumerate(given[1:])}


def read_heaps(
    arguments: dict[str, Expression], table: Table, counts: bool, limits: Intervals | None
) -> tuple[Heaps, Heaps | None]:
    """Return the reports, and the windows of reports that the truncation `limits` admit."""
    y, *steps = arguments.values()
    constant = Evaluator(Table({}, pd.RangeIndex(1)), {})
    grids = Grids.of([constant.numbers(each.tree)[0] for each in steps], counts)
    reports = np.array(Evaluator(table).numbers(y.tree), float)
    heaps = Heaps.of(reports, grids, y.label, table.labels)
    return heaps, None if limits is None else heaps.windows(limits, table.labels)
