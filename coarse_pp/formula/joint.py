"""From a formula whose response is ``joint(a, b, ...)`` to boxes, one coordinate each."""

import ast
from collections import Counter
from typing import Any

import numpy as np

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.intervals import Intervals
from coarse_pp.errors import DataError
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.label_sets import LabelledRows
from coarse_pp.formula.reader import read_dataset
from coarse_pp.formula.responses import Response
from coarse_pp.formula.right_side import sides
from coarse_pp.formula.syntax import Expression, column_name, parse_expression, tokenize
from coarse_pp.formula.table import as_frame


def joint_outcomes(formula: str) -> dict[str, Expression]:
    """Return the responses inside ``joint(...)`` by name, or none for another kind of response."""
    whole = parse_expression(sides(tokenize(formula))[0])
    if whole.function != "joint":
        return {}
    assert isinstance(whole.tree, ast.Call)
    found = [(_response(Expression.of(each)).outcome, each) for each in whole.tree.args]
    found += [(str(column_name(ast.Name(str(k.arg)))), k.value) for k in whole.tree.keywords]
    if len(found) < 2:
        raise DataError("joint takes two or more outcomes, as in joint(lead, zinc).")
    if (most := Counter(name for name, _ in found).most_common(1)[0])[1] > 1:
        raise DataError(
            f"Two outcomes would be called {most[0]!r}. Name them, as in "
            "joint(lead=interval(a, b), zinc=interval(c, d))."
        )
    return {name: Expression.of(tree) for name, tree in found}


def _response(outcome: Expression) -> Response:
    return Response(tokenize(outcome.source))


def read_joint_dataset(
    formula: str, data: Any, *, weights: Any, date_order: str | None, **options: Any
) -> Dataset:
    """Evaluate a formula on a table. A row is kept if it has any of the outcomes.

    Each outcome is read as it would be alone, with the `options` of a `Reader`.
    """
    outcomes, source = joint_outcomes(formula), as_frame(data)
    columns = {name: _response(each).columns for name, each in outcomes.items()}
    every = [column for own in columns.values() for column in own]
    every += [limit] if isinstance(limit := options["nondetect"], str) else []
    rows = LabelledRows(formula, data, every, None, weights, None, options["decimal"], date_order)
    for name in (each.column for each in outcomes.values() if each.column in rows.right.columns):
        raise DataError(f"{name} is an outcome, so it cannot also be a predictor.")
    ends = np.full((len(rows.frame), len(outcomes), 2), [-np.inf, np.inf])
    options |= {"weights": weights, "date_order": date_order}
    for at, (name, each) in enumerate(outcomes.items()):
        # One outcome's flags would otherwise seem to be flags that another ignores.
        others = {*every} - {*columns[name], limit}
        table = source[[column for column in source.columns if str(column) not in others]]
        alone = read_dataset(f"{each.source} ~ 1", table, **options)
        if type(alone.observed) is not Intervals or alone.window is not None:
            raise DataError(
                f"{each.source} cannot be part of joint(...), which takes no delays, heaps, "
                "causes or late entry."
            )
        ends[alone.kept, at] = np.asarray(alone.observed)
    kept = rows.keep({"every outcome": (ends == [-np.inf, np.inf]).all(axis=(1, 2))})
    return rows.dataset("outcomes", Boxes(*np.moveaxis(ends[kept], -1, 0)), {})
