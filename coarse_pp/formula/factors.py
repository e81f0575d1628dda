"""The columns that one factor of a term stands for."""

import ast
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import TreatmentContrasts

from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.errors import DataError, listing, suggestion
from coarse_pp.formula import limits
from coarse_pp.formula.smooths import LINE, SmoothBasis, SmoothCall
from coarse_pp.formula.syntax import Expression
from coarse_pp.formula.table import is_categorical, refuse_cells, refuse_rounded_labels
from coarse_pp.formula.terms import Term
from coarse_pp.formula.transforms import BasisColumns, Categories, Evaluator

type Level = str | float | bool


@dataclass(frozen=True)
class Coding:
    """Named columns. With `codes`, each has an entry per level, looked up only when needed."""

    names: list[str]
    columns: list[Floats]
    codes: Indices | None = None

    def column(self, position: int) -> Floats:
        """Return one column, with an entry per row."""
        values = self.columns[position]
        return values if self.codes is None else values[self.codes]

    @cached_property
    def ones(self) -> Indices | None:
        """Each level's column, or -1 for none, if the columns only mark the levels."""
        if self.codes is None or not self.names:
            return None
        is_marked = (table := np.array(self.columns)) != 0
        if is_marked.sum(axis=0).max() > 1 or np.any(table[is_marked] != 1):
            return None
        return np.where(is_marked.any(axis=0), is_marked.argmax(axis=0), -1)


@dataclass(frozen=True)
class Factor:
    """A factor's full coding and, if that spans the intercept, the coding that leaves it out."""

    full: Coding
    reduced: Coding | None = None


def evaluate_factor(
    expression: Expression, evaluator: Evaluator, levels: dict[str, list[Level]]
) -> Factor:
    """Evaluate and code a factor. `levels` is filled in while the evaluator is training."""
    node, label = expression.tree, expression.label
    value = evaluator.value(node)
    if isinstance(value, BasisColumns):
        names = [f"{label}[{key}]" for key in value.columns]
        columns = [evaluator.finite(column, node) for column in value.columns.values()]
        reduced = Coding(names[1:], columns[1:]) if value.spans_intercept else None
        return Factor(Coding(names, columns), reduced)
    is_factor = _is_factor(value) if evaluator.is_training else expression.source in levels
    if not is_factor and not isinstance(value, Categories):
        return Factor(Coding([label], [evaluator.finite(evaluator.as_numbers(value, node), node)]))
    if not isinstance(value, Categories):
        value = Categories(value, TreatmentContrasts())
    column = _as_categorical(value.values, node, evaluator).rename(label)
    if evaluator.is_training:
        levels[expression.source] = _used_levels(column, value.levels)
    return _coded(column, levels.get(expression.source, []), value.contrasts)


def smooth_inputs(
    expression: Expression, evaluator: Evaluator, levels: dict[str, list[Level]]
) -> tuple[Floats, Floats, dict[str, Mask]]:
    """Return a smooth's x, the number that multiplies it, and the rows of each of its curves."""
    call, label, source = SmoothCall.of(expression), expression.label, expression.source
    x = evaluator.finite(evaluator.numbers(call.x.tree), call.x.tree)
    ones, everyone = np.ones(len(x)), {label: np.ones(len(x), bool)}
    if not call.by:
        return x, ones, everyone
    by = evaluator.value(node := call.by.tree)
    is_factor = evaluator.is_training and (isinstance(by, Categories) or _is_factor(by))
    if not (is_factor or source in levels):
        return x, evaluator.finite(evaluator.as_numbers(by, node), node), everyone
    by = by.values if isinstance(by, Categories) else by
    column = _as_categorical(by, node, evaluator).rename(call.by.label)
    if evaluator.is_training:
        levels[source] = _used_levels(column, None)
    limits.refuse_over(len(levels[source]), limits.SMOOTHS, f"curves in {label}")
    codes = _codes(column, levels[source])
    return x, ones, {f"{label}[{level}]": codes == at for at, level in enumerate(levels[source])}


def evaluate_smooth(
    expression: Expression, evaluator: Evaluator, levels: dict[str, list[Level]], others: list[Term]
) -> Factor:
    """Evaluate ``s(...)``, without a straight line that the formula's `others` have already."""
    source = expression.source
    x, factor, curves = smooth_inputs(expression, evaluator, levels)
    call = SmoothCall.of(expression).over(x)
    limits.refuse_large_design(len(x), len(curves) * call.size, expression.label)
    if evaluator.is_training and source not in evaluator.state:
        weights = np.ones(len(x)) if evaluator.table.weights is None else evaluator.table.weights
        unit, learnt = np.sqrt(np.average(factor**2, weights=weights)) or 1, {}
        for name, rows in curves.items():
            basis = SmoothBasis.learn(call, x[rows], weights[rows], name)
            learnt[name] = replace(basis, values=basis.values / unit).to_json()
        evaluator.state[source] = learnt
    found: dict[str, Floats] = {}
    for name, rows in curves.items():
        basis = SmoothBasis.from_json(evaluator.state[source][name])
        columns = np.zeros((len(basis.keys), len(x)))
        columns[:, slice(None) if rows.all() else rows] = basis(x[rows]).T * factor[rows]
        found |= {f"{name}[{key}]": each for key, each in zip(basis.keys, columns, strict=True)}
    if (source in levels or not call.by) and _has_line(others, expression, levels):
        found.pop(f"{next(iter(curves))}[{LINE}]", None)
    finite = [evaluator.finite(each, expression.tree) for each in found.values()]
    return Factor(Coding([*found], finite))


def _has_line(terms: list[Term], smooth: Expression, levels: dict[str, list[Level]]) -> bool:
    """Tell whether another term has, for all rows, a smooth's straight line."""
    call, at = SmoothCall.of(smooth), terms.index((smooth,))
    for place, term in enumerate(terms):
        if call.by and [each.function for each in term] == ["s"]:
            other = SmoothCall.of(term[0])
            # The lines of an earlier smooth's levels add up to one.
            is_whole = not other.by or (place < at and term[0].source in levels)
            if is_whole and other.x == call.x and not other.is_cyclic:
                return True
    return (call.x,) in terms


def _is_factor(value: Any) -> bool:
    return is_categorical(value) or pd.api.types.is_bool_dtype(getattr(value, "dtype", 0))


def stratum_codes(
    expression: Expression, evaluator: Evaluator, levels: dict[str, list[Level]]
) -> Indices:
    """Number the levels of ``strata(...)``, which may be too many to have columns."""
    node = expression.tree
    column = _as_categorical(evaluator.value(node).values, node, evaluator).rename(expression.label)
    if evaluator.is_training:
        refuse_rounded_labels(expression.label, column.cat.categories)
        levels[expression.source] = _plain(column.cat.remove_unused_categories())
    return _codes(column, levels.get(expression.source, []))


def _as_categorical(values: Any, node: ast.expr, evaluator: Evaluator) -> pd.Series:
    if not isinstance(values, pd.Series | np.ndarray):
        raise DataError(f"{ast.unparse(node)} needs one value per row.")
    if values.dtype.kind == "f":
        evaluator.finite(np.asarray(values), node)
    return pd.Series(pd.Categorical(values), index=evaluator.table.labels)


def _plain(column: pd.Series) -> list[Level]:
    """List the categories as values that JSON can hold."""
    categories = column.cat.categories.tolist()
    return [each if isinstance(each, str | int | float) else str(each) for each in categories]


def _used_levels(column: pd.Series, order: list | None) -> list[Level]:
    refuse_rounded_labels(str(column.name), column.cat.categories)
    used = _plain(column.cat.remove_unused_categories())
    cause = f"the {len(used):,} levels of {column.name}, which may be an identifier"
    limits.refuse_large_design(len(column), len(used), cause, sparse=len(used))
    if order is None:
        return used
    if not isinstance(order, list | tuple):
        raise DataError(f"In {column.name}, the levels must be a list.")
    return list(dict.fromkeys(level for level in order if level in used))


def _codes(column: pd.Series, levels: list[Level]) -> Indices:
    # A level may come back as text where it was a number, or the reverse.
    known: dict[Level, int] = {str(level): i for i, level in enumerate(levels)}
    known |= {level: i for i, level in enumerate(levels)}
    positions = np.array([known.get(each, known.get(str(each), -1)) for each in _plain(column)])
    refuse_cells(column, positions < 0, f"its levels are {listing(map(repr, levels), most=10)}")
    return positions[column.cat.codes.to_numpy()]


def _coded(column: pd.Series, levels: list[Level], contrasts: Any) -> Factor:
    label = str(column.name)
    limits.refuse_large_design(len(column), len(levels), label, sparse=len(levels))
    codes = _codes(column, levels)
    base = getattr(contrasts, "base", TreatmentContrasts.base)
    if base is not TreatmentContrasts.base and base not in levels:
        raise DataError(
            f"In {label}, the reference {base!r} is not among the levels of the rows that are "
            f"used. {suggestion(base, map(str, levels))}"
        )

    def coding(reduced: bool) -> Coding:
        if reduced and len(levels) == 1:
            return Coding([], [], codes)
        try:
            matrix = contrasts.get_coding_matrix(levels, reduced_rank=reduced)
        except (ValueError, TypeError) as error:
            raise DataError(f"Cannot code {label}: {error}") from None
        fields = contrasts.get_coding_column_names(levels, reduced_rank=reduced)
        pattern = contrasts.get_factor_format(levels, reduced_rank=reduced)
        names = [pattern.format(name=label, field=field) for field in fields]
        return Coding(names, list(matrix.to_numpy(float).T), codes)

    return Factor(coding(False), coding(True))
