"""Design matrices, and the recipes that build them again for new rows."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.level_matrix import LevelMatrix
from coarse_pp.data.types import Floats, Indices, Rows
from coarse_pp.errors import DataError, refuse_rows
from coarse_pp.formula import limits
from coarse_pp.formula.factors import (
    Coding,
    Factor,
    Level,
    evaluate_factor,
    evaluate_smooth,
    stratum_codes,
)
from coarse_pp.formula.functions import columns_of
from coarse_pp.formula.smooths import SmoothCall
from coarse_pp.formula.syntax import (
    Expression,
    Token,
    bind,
    column_name,
    parse_expression,
    tokenize,
)
from coarse_pp.formula.table import Table, as_frame, select
from coarse_pp.formula.terms import Term, parse_terms, term_label
from coarse_pp.formula.transforms import Evaluator

# Among the designs of other parameters, the one whose offset numbers each row's stratum.
STRATUM = "stratum"
# From so many columns on, a term that only marks levels is kept sparse.
MANY_LEVELS = 100


@dataclass(frozen=True)
class Design:
    """A linear predictor, ``matrix @ coefficients + offset``.

    `names` has an entry for each column, and `terms` gives the columns of each term.
    The matrix is in column-major order, or a `LevelMatrix` if a term has many levels.
    """

    matrix: Floats
    offset: Floats
    names: list[str]
    terms: dict[str, list[int]]
    recipe: "DesignRecipe"

    def take(self, rows: Rows) -> "Design":
        """Keep some of the rows."""
        if isinstance(rows, slice) or isinstance(self.matrix, LevelMatrix):
            matrix = self.matrix[rows]
        else:
            matrix = self.matrix.T.take(rows, 1).T
        return replace(self, matrix=matrix, offset=self.offset[rows])


@dataclass(frozen=True)
class DesignRecipe:
    """A right side's terms and offsets, with the levels and transform state of the fitted rows.

    A baseline stands for the `absorbed` terms, so factors are coded as if those had columns.
    """

    terms: list[Term]
    offsets: list[Expression]
    levels: dict[str, list[Level]] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)
    absorbed: list[Term] = field(default_factory=list)

    @classmethod
    def parse(
        cls, tokens: list[Token], unused_columns: list[str], grouped: Sequence[str] = ()
    ) -> "DesignRecipe":
        """Read a right side. The recipe is complete once `train` has run.

        Group terms give an intercept to each level of the `grouped` columns.
        """
        terms, offsets = [], []
        for term in parse_terms(tokens, unused_columns):
            if len(term) == 1 and term[0].function == "offset":
                offsets.append(Expression.of(bind(term[0].tree, ("x",))["x"]))
            else:
                terms.append(term)
        terms, by_level = _with_levels_of_smooths(terms, grouped)
        return cls(terms, offsets, {each.source: [] for each in by_level})

    @property
    def factors(self) -> list[Expression]:
        """The distinct factors of all terms."""
        return list(dict.fromkeys(chain(*self.terms)))

    @property
    def smooths(self) -> list[Expression]:
        """The terms ``s(...)``."""
        return [each for each in self.factors if each.function == "s"]

    def refuse_smooths(self, where: str) -> None:
        """Raise a `DataError` if there is a smooth, which would go unpenalised here."""
        for each in self.smooths:
            raise DataError(
                f"A penalised smooth, {each.label}, cannot be used {where}. A spline of a set size "
                "can, such as cr(x, df=5)."
            )

    @property
    def columns(self) -> list[str]:
        """The columns of the data that are used."""
        return columns_of(*self.factors, *self.offsets)

    def levels_of(self, column: str) -> list[Level]:
        """List the levels of a column that is a factor, with its reference level first."""
        for factor in self.factors:
            arguments = factor.tree.args[:1] if factor.function == "C" else [factor.tree]  # type: ignore[attr-defined]
            if factor.source in self.levels and list(map(column_name, arguments)) == [column]:
                levels = self.levels[factor.source]
                table = Table.of(pd.DataFrame({column: levels}))
                coded = Evaluator(table, self.state, is_training=False).value(factor.tree)
                base = getattr(getattr(coded, "contrasts", None), "base", None)
                return sorted(levels, key=lambda level: level != base)
        return []

    def train(self, table: Table) -> Design:
        """Learn levels and transform state from complete rows, and return their design."""
        return self._build(Evaluator(table, self.state))

    def train_on(self, frame: pd.DataFrame, weights: Floats) -> Design:
        """Train on the rows that a dataset has kept."""
        return self.train(Table.of(select(frame, self.columns)).weighted(weights))

    def apply(self, new_data: Any) -> Design:
        """Build the design for new rows, all of which must be complete."""
        table = Table.of(select(as_frame(new_data), self.columns))
        for name in table.columns:
            refuse_rows(table.missing([name]), f"{name} is missing", table.labels)
        return self._build(Evaluator(table, self.state, is_training=False))

    def to_json(self) -> str:
        """Write the recipe as JSON text."""
        terms, absorbed = (
            [[factor.source for factor in term] for term in each]
            for each in (self.terms, self.absorbed)
        )
        offsets = [offset.source for offset in self.offsets]
        saved = {"terms": terms, "offsets": offsets, "levels": self.levels, "state": self.state}
        return json.dumps(saved | {"absorbed": absorbed})

    @classmethod
    def from_json(cls, text: str) -> "DesignRecipe":
        """Read what `to_json` wrote, under the same checks as a typed formula."""

        def read(sources: list[str]) -> Term:
            return tuple(parse_expression(tokenize(source)) for source in sources)

        try:
            saved = json.loads(text)
            limits.refuse_over(len(saved["terms"]), limits.TERMS, "terms")
            for term in saved["terms"]:
                limits.refuse_over(len(term), limits.FACTORS_IN_A_TERM, "factors in one term")
            recipe = cls(
                [read(term) for term in saved["terms"]],
                list(read(saved["offsets"])),
                {key: list(dict.fromkeys(each)) for key, each in saved["levels"].items()},
                dict(saved["state"]),
                [read(term[:1]) for term in saved.get("absorbed", [])[:2]],
            )
            columns_of(*recipe.factors, *recipe.offsets)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise DataError(f"The saved formula is damaged or not allowed: {error}") from None
        return recipe

    def products(self, evaluator: Evaluator) -> list[tuple[str, list[tuple[Coding, int]]]]:
        """List each column's term, and the columns of codings whose product it is."""
        return [
            (label, parts) for label, block in self._blocks(evaluator) for parts in _products(block)
        ]

    def _build(self, evaluator: Evaluator) -> Design:
        rows, blocks = len(evaluator.table), self._blocks(evaluator)
        widths = [_width(block) for _, block in blocks]
        sparse = max(range(len(blocks)), key=lambda at: _sparse_width(blocks[at][1]), default=0)
        count = _sparse_width(blocks[sparse][1]) if blocks else 0
        matrix: Any = np.empty((rows, sum(widths) - count), order="F")
        columns, names, terms = iter(matrix.T), list[str](), dict[str, list[int]]()
        for at, (label, block) in enumerate(blocks):
            for parts in _products(block):
                if not (count and at == sparse):
                    _multiply(next(columns), parts, label, evaluator.table.labels)
                terms.setdefault(label, []).append(len(names))
                names.append(":".join(coding.names[i] for coding, i in parts) or label)
        if count:
            matrix = LevelMatrix(matrix, *_marks(blocks[sparse][1]), sum(widths[:sparse]), count)
        for name, count in Counter(names).items():
            if count > 1:
                raise DataError(f"Two coefficients would be named {name!r}. Rename the column.")
        offset = np.zeros(rows)
        for each in self.offsets:
            if each.function == "strata":
                offset += stratum_codes(each, evaluator, self.levels)
            else:
                offset += evaluator.finite(evaluator.numbers(each.tree), each.tree)
        return Design(matrix, offset, names, terms, self)

    def _blocks(self, evaluator: Evaluator) -> list[tuple[str, list[Coding]]]:
        """List each term's products of codings, and check their size before any is multiplied."""
        rows, width, sparse = len(evaluator.table), 0, 0
        factors: dict[Expression, Factor] = {}
        spanned = set(map(frozenset, self.absorbed))
        blocks = []
        for term in self.terms:
            label = term_label(term) if term else "Intercept"
            for factor in term:
                if factor.function == "s":
                    factors[factor] = evaluate_smooth(factor, evaluator, self.levels, self.terms)
                elif factor not in factors:
                    factors[factor] = evaluate_factor(factor, evaluator, self.levels)
            for block in _full_rank_codings({each: factors[each] for each in term}, spanned):
                width, sparse = width + _width(block), max(sparse, _sparse_width(block))
                blocks.append((label, block))
            limits.refuse_large_design(rows, width, f"the terms up to {label}", sparse)
        return blocks


def _products(block: list[Coding]) -> Iterator[list[tuple[Coding, int]]]:
    """Yield the codings' columns that make each of a block's. The first factor varies fastest."""
    for choice in product(*(range(len(coding.names)) for coding in reversed(block))):
        yield list(zip(block, reversed(choice), strict=True))


def _multiply(out: Floats, parts: list[tuple[Coding, int]], label: str, rows: pd.Index) -> None:
    out[:] = parts[0][0].column(parts[0][1]) if parts else 1.0
    for coding, position in parts[1:]:
        with np.errstate(all="ignore"):
            out *= coding.column(position)
        refuse_rows(np.isinf(out), f"{label} overflows", rows)


def _width(block: list[Coding]) -> int:
    return prod(len(coding.names) for coding in block)


def _sparse_width(block: list[Coding]) -> int:
    """Return the number of a block's columns if it is worth keeping sparse, and otherwise 0."""
    width = _width(block)
    return width if width >= MANY_LEVELS and all(each.ones is not None for each in block) else 0


def _marks(block: list[Coding]) -> tuple[Indices, Floats]:
    """Return the column of each row's 1 in a block, and that entry, which is 0 if it has none."""
    own = np.array([coding.ones[coding.codes] for coding in block])  # type: ignore[index]
    sizes, is_marked = [len(coding.names) for coding in block], (own >= 0).all(axis=0)
    return np.ravel_multi_index(tuple(own * is_marked), sizes, order="F"), is_marked.astype(float)


def _with_levels_of_smooths(
    terms: list[Term], grouped: Sequence[str]
) -> tuple[list[Term], list[Expression]]:
    """Add the main effect of each smooth's `by` if it is missing, since the curves are centred.

    Return also the smooths whose `by` another term takes as a factor, even if it holds numbers.
    """
    found, by_level = list[Term](), []
    for term in terms:
        smooths = [each for each in term if each.function == "s"]
        if smooths and len(term) > 1:
            raise DataError(
                f"A smooth cannot be part of an interaction, as in {term_label(term)}. For a curve "
                "in each group, write s(x, by=g)."
            )
        if smooths and (by := SmoothCall.of(term[0]).by):
            plain = [each[0] for each in (*terms, *found) if len(each) == 1]
            coded = columns_of(*(each for each in plain if each.function in ("C", "strata")))
            coded += grouped
            by_level += [term[0]] * (by.column in coded)
            found += [(by,)] * (by not in plain and not {*columns_of(by)} <= {*coded})
        found.append(term)
    return found, by_level


def _full_rank_codings(
    term: dict[Expression, Factor], spanned: set[frozenset[Expression]]
) -> list[list[Coding]]:
    """Code a term so that it adds only what earlier terms have not spanned, and update `spanned`.

    A factor's full coding is its reduced coding plus a constant. So a term splits into pieces,
    one for each choice of factors to replace by the constant. New pieces are kept, and two that
    differ by one reduced factor are joined again by coding that factor in full.
    """
    choices = [(True, False) if factor.reduced else (True,) for factor in term.values()]
    pieces = [
        frozenset(name for name, present in zip(term, choice, strict=True) if present)
        for choice in product(*choices)
    ]
    # Each block is its factors, and those among them that are coded in full.
    blocks: list[tuple[frozenset[Expression], frozenset[Expression]]] = []
    for piece in sorted((piece for piece in pieces if piece not in spanned), key=len):
        full: frozenset[Expression] = frozenset()
        while partner := next(
            (b for b in blocks if b[1] == full and b[0] < piece and len(piece - b[0]) == 1), None
        ):
            blocks.remove(partner)
            full |= piece - partner[0]
        blocks.append((piece, full))
    spanned.update(pieces)
    return [
        [
            factor.full if name in full else factor.reduced or factor.full
            for name, factor in term.items()
            if name in piece
        ]
        for piece, full in blocks
    ]
