"""A formula's tokens, and the expressions among them. Nothing here is ever compiled or run."""

import ast
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from coarse_pp.errors import DataError
from coarse_pp.formula import limits

_TOKEN = re.compile(
    r"""(?P<quoted>`(?:[^`]|``)*`)
      | (?P<text>'(?:[^'\\]|\\['"\\ntrxuU])*'|"(?:[^"\\]|\\['"\\ntrxuU])*")
      | (?P<number>(?>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?![\w.]))
      | (?P<name>[\w.]+)
      | (?P<symbol>\*\*|%in%|[<>=!]=|//|\S)""",
    re.VERBOSE,
)
_CONSTANTS = {"True": True, "False": False, "TRUE": True, "FALSE": False, "None": None}
NAMED_NUMBERS = {"np.inf": math.inf, "np.pi": math.pi}
_ALLOWED_NODES = (
    *(ast.Name, ast.Constant, ast.List, ast.Tuple, ast.Call, ast.keyword, ast.Load),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
    *(ast.BitAnd, ast.BitOr, ast.UnaryOp, ast.UAdd, ast.USub, ast.Invert),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)


class Token(NamedTuple):
    """A piece of a formula; `kind` is the name of a group of the pattern above."""

    kind: str
    text: str


def tokenize(formula: object) -> list[Token]:
    """Split a formula into tokens."""
    if not isinstance(formula, str):
        raise DataError(f"A formula must be a string, not {type(formula).__name__}.")
    limits.refuse_over(len(formula), limits.CHARACTERS, "characters")
    tokens = [Token(str(match.lastgroup), match[0]) for match in _TOKEN.finditer(formula)]
    depth = 0
    for token in tokens:
        if token.text in ("`", "'", '"'):
            raise DataError(f"The formula opens a quotation with {token.text} and never closes it.")
        depth += bracket_step(token)
        limits.refuse_over(depth, limits.NESTED_BRACKETS, "nested brackets")
        if depth < 0:
            break
    if depth:
        raise DataError("The formula's opening and closing brackets do not match.")
    return tokens


def bracket_step(token: Token) -> int:
    """Return 1 for an opening bracket, -1 for a closing one, and otherwise 0."""
    return (token.text in ("(", "[", "{")) - (token.text in (")", "]", "}"))


def quote(column: str) -> str:
    """Spell a column's name as a formula would."""
    plain = re.fullmatch(r"[^\W\d][\w.]*", column) and column not in _CONSTANTS | NAMED_NUMBERS
    return column if plain else "`" + column.replace("`", "``") + "`"


@dataclass(frozen=True)
class Expression:
    """A syntax tree whose names are spelled as in a formula, and its canonical text."""

    tree: ast.expr = field(compare=False)
    source: str

    @classmethod
    def of(cls, tree: ast.expr) -> "Expression":
        """Wrap a tree, or a part of one."""
        return cls(tree, ast.unparse(tree))

    @classmethod
    def for_column(cls, name: str) -> "Expression":
        """Refer to a column, whatever its name holds."""
        return cls.of(ast.Name(quote(name)))

    @property
    def column(self) -> str | None:
        """The column's name, if the expression is nothing but a column."""
        return column_name(self.tree)

    @property
    def label(self) -> str:
        """What results and messages call the expression."""
        return self.source if self.column is None else self.column

    @property
    def function(self) -> str | None:
        """The function's name, if the expression is a call."""
        return ast.unparse(self.tree.func) if isinstance(self.tree, ast.Call) else None


def column_name(node: ast.AST) -> str | None:
    """Return the name of the column that a node stands for, if it stands for one."""
    if not isinstance(node, ast.Name) or node.id in NAMED_NUMBERS:
        return None
    return node.id[1:-1].replace("``", "`") if node.id.startswith("`") else node.id


def parse_expression(tokens: list[Token]) -> Expression:
    """Parse arithmetic, comparisons and calls, and refuse all other syntax."""
    # Python's parser sees only placeholders, so that a name may be a keyword or hold any text.
    names: dict[str, str] = {}
    words: list[str] = []
    for kind, text in tokens:
        if text in _CONSTANTS:
            text = str(_CONSTANTS[text])
        elif kind in ("name", "quoted"):
            name = column_name(ast.Name(text))
            names[f"_{len(words)}"] = text if name is None else quote(name)
            text = f"_{len(words)}"
        words.append({"^": "**", "#": "?"}.get(text, text))
    refusal = DataError(
        f"Cannot read {' '.join(token.text for token in tokens)[:200]!r}. An expression may hold "
        "only columns, numbers, quoted text, arithmetic, comparisons and the listed transforms. "
        "Put a column's name in `backticks` if it has spaces or symbols."
    )
    try:
        tree = ast.parse(" ".join(words), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise refusal from None
    for node, depth in _walk(tree):
        limits.refuse_over(depth, limits.NESTED_OPERATIONS, "chained operations")
        if not isinstance(node, _ALLOWED_NODES):
            raise refusal
        if isinstance(node, ast.Call) and not isinstance(node.func, ast.Name):
            raise refusal
        if isinstance(node, ast.Compare) and len(node.ops) > 1:
            raise DataError("Put each comparison in its own brackets, as in (x > 0) & (x < 5).")
        if isinstance(node, ast.Name):
            node.id = names[node.id]
        if isinstance(node, ast.keyword):
            if node.arg is None:
                raise refusal
            node.arg = names[node.arg]
    return Expression.of(tree)


def _walk(tree: ast.AST) -> Iterator[tuple[ast.AST, int]]:
    waiting = [(tree, 0)]
    while waiting:
        node, depth = waiting.pop()
        yield node, depth
        waiting += [(child, depth + 1) for child in ast.iter_child_nodes(node)]


def bind(call: ast.expr, parameters: tuple[str, ...], required: int = 1) -> dict[str, ast.expr]:
    """Match a call's arguments to its parameters, of which the first few are required."""
    assert isinstance(call, ast.Call)
    arguments = dict(zip(parameters, call.args, strict=False))
    arguments |= {str(keyword.arg): keyword.value for keyword in call.keywords}
    is_complete = set(parameters[:required]) <= set(arguments) <= set(parameters)
    if not is_complete or len(arguments) != len(call.args) + len(call.keywords):
        usage = [*parameters[:required], *(f"{name}=..." for name in parameters[required:])]
        raise DataError(
            f"{ast.unparse(call)} has the wrong arguments. "
            f"The form is {ast.unparse(call.func)}({', '.join(usage)})."
        )
    return arguments
