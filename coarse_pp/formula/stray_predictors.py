"""Finding a predictor whose nondetects are flagged in a column that the formula ignores."""

import ast
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from coarse_pp.errors import DataError
from coarse_pp.formula.design import DesignRecipe
from coarse_pp.formula.functions import columns_of
from coarse_pp.formula.right_side import RightSide, sides
from coarse_pp.formula.stray_flags import find_stray, may_name_flags, names_flags_of, says_censoring
from coarse_pp.formula.syntax import Expression, column_name, tokenize
from coarse_pp.formula.table import as_frame, column_names, select


def refuse_flagged_terms(formula: str, data: Any, coarse: Collection[str]) -> None:
    """Check a formula's right side. Any other fault is left for the formula's reader to name."""
    if not _suspects(data):
        return
    try:
        source, left = as_frame(data), sides(tokenize(formula))[0]
        taken = [*coarse, *filter(None, (column_name(ast.Name(each.text)) for each in left))]
        right = RightSide(formula, None, source, taken)
        used = [*taken, *right.columns]
    except DataError:
        return
    refuse_flagged_predictors(source, right.every_recipe, used, coarse)


def refuse_flagged_predictors(
    data: Any, recipes: Iterable[DesignRecipe], used: Collection[str], coarse: Collection[str]
) -> None:
    """Refuse a number that is taken as exact, if a column that is named for it flags limits."""
    terms = (each.tree for recipe in recipes for each in recipe.factors)
    predictors = dict.fromkeys(name for tree in terms for name in _measured(tree))
    if not predictors or not _suspects(data):
        return
    names = column_names(source := as_frame(data), used)
    suspects = [name for name in names if name not in used and may_name_flags(name)]
    for name in (each for each in predictors if each in names and each not in coarse):
        if own := {each for each in suspects if names_flags_of(each, name)}:
            values = select(source, [name])[name]
            found = values.dtype.kind in "iuf" and find_stray(source, name, set(names) - own)
            if found and says_censoring(found.flags):
                family = "lognormal" if values[~found.rows].min() > 0 else "normal"
                raise found.error(name, found.rows, coarse=(name, family))


def _suspects(data: Any) -> bool:
    """Tell from the names alone whether a table in memory may have flags."""
    if hasattr(data, "npartitions"):
        return False
    names = data if isinstance(data, Mapping) else getattr(data, "columns", ())
    return any(may_name_flags(str(name)) for name in names)


def _measured(node: ast.expr) -> Iterator[str]:
    """Yield the columns of an expression, apart from labels and those written as ``I(x)``."""
    if (name := column_name(node)) is not None:
        yield name
    elif isinstance(node, ast.Call):
        function, first = ast.unparse(node.func), Expression.of([*node.args, node][0])
        if function == "Q":
            yield from columns_of(Expression.of(node))
        elif function not in ("C", "strata") and not (function == "I" and first.column):
            yield from (name for each in node.args for name in _measured(each))
    else:
        children = (each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr))
        yield from (name for each in children for name in _measured(each))
