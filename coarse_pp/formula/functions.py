"""The functions that a formula may call, and what an expression reads from a table."""

import ast
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from formulaic.transforms import TRANSFORMS

from coarse_pp.data.types import Mask
from coarse_pp.errors import DataError, suggestion
from coarse_pp.formula import smooths
from coarse_pp.formula.syntax import Expression, bind, column_name
from coarse_pp.formula.table import (
    Table,
)

_UFUNCS = ["log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sin", "cos"]
_UFUNCS += ["floor", "ceil", "minimum", "maximum"]
ELEMENTWISE = {prefix + name: getattr(np, name) for name in _UFUNCS for prefix in ("np.", "")}
BOUNDS = ("lower_bound", "upper_bound")
# These learn from the rows that are fitted, and repeat themselves on new rows.
STATEFUL = {
    "center": (),
    "scale": ("center", "scale", "ddof"),
    "standardize": ("center", "rescale", "ddof"),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "include_intercept", *BOUNDS, "extrapolation"),
    "cr": ("df", "knots", *BOUNDS, "constraints"),
    "cc": ("df", "knots", *BOUNDS, "constraints"),
}
SPLINES = ("bs", "cr", "cc")
FUNCTIONS = (
    {"I": ("x",), "years": ("x",), "Q": ("name",), "C": ("data", "contrasts", "levels")}
    | {"strata": tuple("xyzuv"), "coalesce": tuple("xyzuv"), "s": smooths.PARAMETERS}
    | {name: ("x", "y")[: function.nin] for name, function in ELEMENTWISE.items()}
    | {name: ("x", *options) for name, options in STATEFUL.items()}
)
_WHOLE_SIDE = "It is a response, so it must be the whole left side."
# What to write for the functions that R's formulas have.
_ELSEWHERE = {
    **dict.fromkeys(["factor", "as.factor", "as_factor"], "Write C(...)."),
    **dict.fromkeys(
        ["ns", "rcs"],
        "Write cr(x, df=4) for a natural cubic spline, or bs(x, df=5) for a B-spline.",
    ),
    "pspline": "Write s(x) for a penalised spline, or cr(x, df=4) for one that is not.",
    **dict.fromkeys(["te", "ti", "t2"], "A smooth takes one predictor: s(x), or s(x, by=g)."),
    "frailty": "For a random effect of each group, write (1 | g).",
    "cluster": "For cluster-robust standard errors, give the option cluster='id'.",
    **dict.fromkeys(
        ["flagged", "dilution", "titre", "interval", "censored", "rounded"],
        f"{_WHOLE_SIDE} For a censored predictor x, write x in the formula, and give the call in "
        "an option such as coarse={'x': ('lognormal', 'flagged(x, qualifier)')}.",
    ),
    "surv": _WHOLE_SIDE,
    **dict.fromkeys(["fillna", "ifnull", "nvl"], "To fill blanks, write coalesce(x, value)."),
    "tt": "For an effect that varies with time, give formulas={'log_time': '~ x'}.",
}
_CONTRASTS = {
    "Treatment": ("reference",),
    "contr.treatment": ("base",),
    "contr.SAS": ("base",),
    **dict.fromkeys(["Sum", "contr.sum"], ()),
    **dict.fromkeys(["Helmert", "contr.helmert"], ("reverse", "scale")),
    **dict.fromkeys(["Diff", "contr.diff"], ("backward",)),
    **dict.fromkeys(["Poly", "contr.poly"], ("scores",)),
}


class StatefulCall(NamedTuple):
    """A call that learns from the rows. Its text, `source`, is the key to what it has learnt."""

    source: str
    function: str
    operand: ast.expr
    options: dict[str, Any]

    @classmethod
    def of(cls, node: ast.Call) -> "StatefulCall":
        """Read a call's arguments."""
        function, arguments = bound_call(node)
        operand = arguments.pop("x")
        options = {name: literal_option(argument) for name, argument in arguments.items()}
        return cls(ast.unparse(node), function, operand, options)


def is_covered(term: Iterable[Expression], others: Iterable[Iterable[Expression]]) -> bool:
    """Tell whether a term reads only columns that other terms do. A stratum covers only itself."""
    factors = [each for other in others for each in other]
    read = columns_of(*(each for each in factors if each.function != "strata"))
    labels = {each.label for each in factors}
    return set(columns_of(*(each for each in term if each.label not in labels))) <= set(read)


def columns_of(*expressions: Expression) -> list[str]:
    """Check that expressions call only what is allowed, and list the columns that they use."""
    return list(dict.fromkeys(name for each in expressions for name in _columns(each.tree)))


def inputs_of(*expressions: Expression) -> list[Expression]:
    """List the parts that must not be blank: columns, and calls that fill blanks in columns."""

    def visit(node: ast.AST) -> Iterator[Expression]:
        if _is_coalesce(node):
            yield Expression.of(node)
        elif any(map(_is_coalesce, ast.walk(node))):
            for child in ast.iter_child_nodes(node):
                if child is not getattr(node, "func", None):
                    yield from visit(child)
        else:
            yield from map(Expression.for_column, _columns(node))

    return list(dict.fromkeys(part for each in expressions for part in visit(each.tree)))


def blank_rows(table: Table, *expressions: Expression) -> Mask:
    """Mark the rows in which some expression has no value, for a blank that nothing fills."""
    parts = inputs_of(*expressions)
    found = table.missing(each.column for each in parts if each.column is not None)
    for call in (each.tree for each in parts if isinstance(each.tree, ast.Call)):
        choices = map(Expression.of, bound_call(call)[1].values())
        found |= np.logical_and.reduce([blank_rows(table, each) for each in choices])
    return found


def _is_coalesce(node: ast.AST) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and ast.unparse(node.func) == "coalesce"


def _columns(node: ast.AST) -> Iterator[str]:
    if (name := column_name(node)) is not None:
        yield name
    elif not isinstance(node, ast.Call):
        for child in ast.iter_child_nodes(node):
            yield from _columns(child)
    else:
        function, arguments = bound_call(node)
        if function == "Q":
            yield str(literal_option(arguments["name"]))
        if function == "s":
            smooths.SmoothCall.of(Expression.of(node))
        for parameter, argument in arguments.items():
            if parameter in ("x", "y", "data", "by") or function in ("strata", "coalesce"):
                yield from _columns(argument)
            elif parameter == "contrasts":
                read_contrasts(argument)
            else:
                literal_option(argument)


def bound_call(call: ast.Call) -> tuple[str, dict[str, ast.expr]]:
    """Return a call's function and its arguments by name, or refuse the call."""
    function = ast.unparse(call.func)
    if function == "offset":
        raise DataError("An offset(...) must be a term of its own, joined to the others with +.")
    if function not in FUNCTIONS:
        plain = [name for name in FUNCTIONS if not name.startswith("np.")]
        hint = _ELSEWHERE.get(function) or suggestion(function, plain)
        raise DataError(f"A formula cannot call {function}. {hint}")
    required = ELEMENTWISE[function].nin if function in ELEMENTWISE else 1
    required = 2 if function == "coalesce" else required
    return function, bind(call, FUNCTIONS[function], required)


def literal_option(node: ast.expr) -> Any:
    """Read an option, which cannot depend on the table."""
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise DataError(
            f"The option {ast.unparse(node)} must be a number, quoted text or a list of them."
        ) from None


def read_contrasts(node: ast.expr | None) -> Any:
    """Return formulaic's coding of a factor, which by default has a reference level."""
    if node is None:
        return TRANSFORMS["Treatment"]()
    name = ast.unparse(node.func if isinstance(node, ast.Call) else node)
    if name not in _CONTRASTS:
        raise DataError(
            f"{name} is not a kind of contrast. {suggestion(name, _CONTRASTS)} "
            "To choose the reference level, write C(g, Treatment('level'))."
        )
    options = bind(node, _CONTRASTS[name], 0) if isinstance(node, ast.Call) else {}
    kind = TRANSFORMS.get(name) or getattr(TRANSFORMS["contr"], name.removeprefix("contr."))
    return kind(**{key: literal_option(value) for key, value in options.items()})


def stateful_calls(*nodes: ast.AST) -> Iterator[StatefulCall]:
    """Yield each call that learns from the rows, inner ones first."""
    for node in nodes:
        yield from stateful_calls(*ast.iter_child_nodes(node))
        if isinstance(node, ast.Call) and ast.unparse(node.func) in STATEFUL:
            yield StatefulCall.of(node)
