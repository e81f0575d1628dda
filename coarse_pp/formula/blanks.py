"""What a blank cell means in a column that the response compares or multiplies by."""

import ast
from collections.abc import Iterator

from coarse_pp.data.spellings import is_nondetect, normalise
from coarse_pp.formula.functions import columns_of, inputs_of
from coarse_pp.formula.syntax import Expression


def remarks(expression: Expression, is_end: bool) -> list[str]:
    """Name the columns in which a blank cell is no remark, and so differs from any other text.

    They are those compared with a sign such as ``'<'``, with a nondetect's mark or with ``''``.
    In an end or a limit, they are all those compared with text. Elsewhere a blank beside
    ``'dead'`` and ``'alive'`` is an unknown status.
    """
    found = []
    for node in ast.walk(expression.tree):
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            texts = [side.value for side in sides if isinstance(side, ast.Constant)]
            if any(isinstance(text, str) and (is_end or _is_remark(text)) for text in texts):
                found += _columns(node)
    return found


def openers(end: Expression, beside: Expression | None) -> list[Expression]:
    """List the inputs in which a blank cell opens an end, given the other end or the value.

    A flag opens nothing: in ``interval(y * detected, y)``, a blank one leaves the row unknown.
    """
    others = columns_of(beside) if beside else []

    def visit(node: ast.expr) -> Iterator[Expression]:
        match node:
            case ast.Compare():
                return
            case ast.BinOp(left, ast.Mult() | ast.Div(), right) if others and others in (
                _columns(left),
                _columns(right),
            ):
                yield from inputs_of(Expression.of(left if others == _columns(left) else right))
            case ast.BinOp(left, _, right):
                yield from [*visit(left), *visit(right)]
            case ast.UnaryOp(_, operand) | ast.Call(_, [operand], []) if _columns(operand):
                yield from visit(operand)
            case _:
                yield from inputs_of(Expression.of(node))

    return list(dict.fromkeys(visit(end.tree)))


def _columns(node: ast.expr) -> list[str]:
    return columns_of(Expression.of(node))


def _is_remark(text: str) -> bool:
    text = normalise(text)
    return text in ("", "<", "<=", ">", ">=", "=", "u") or is_nondetect(text)
