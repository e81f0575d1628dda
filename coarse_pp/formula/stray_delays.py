"""Noticing a delay between two windows that is written as a plain interval."""

import ast

import numpy as np

from coarse_pp.data.delays import Delays
from coarse_pp.data.intervals import Intervals
from coarse_pp.formula.calendar import is_date
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.responses import Response
from coarse_pp.formula.right_side import sides
from coarse_pp.formula.syntax import Expression, tokenize


def delay_problems(dataset: Dataset) -> list[str]:
    """Say so if the ends are an onset's less an exposure's, and show the response for that."""
    if type(dataset.observed) is not Intervals or "interval" not in dataset.formula:
        return []
    response = Response(sides(tokenize(dataset.formula))[0])
    spans = [
        (Expression.of(tree.left), Expression.of(tree.right))
        for tree in (each.tree for each in response.times)
        if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Sub)
    ]
    if response.form != "interval" or len(spans) != 2:
        return []
    (opens, late), (closes, early) = spans
    if early == late or not (early.column and late.column):
        return []
    # From a window to a known moment, the plain interval has the right likelihood.
    if opens == closes and not _are_days(dataset, opens):
        return []
    ends = ", ".join(each.source for each in (early, late, opens, closes))
    return [
        "The response looks like the time between two events that are both known only to a day "
        "or a window. interval(...) takes every time between its ends to explain a row equally "
        f"well, which biases the variance. Write the response as delay({ends})."
    ]


def _are_days(dataset: Dataset, onset: Expression) -> bool:
    column = dataset.frame.get(onset.column)
    return is_date(column) and bool(np.any(Delays(column.dropna(), np.nan).exposure_width))
