"""Group terms, such as ``(1 + x | clinic)``."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.labels import label_text
from coarse_pp.data.row_numbers import sorted_numbers
from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import DataError, refuse_rows
from coarse_pp.formula import limits
from coarse_pp.formula.calendar import as_labels
from coarse_pp.formula.design import Design, DesignRecipe
from coarse_pp.formula.syntax import Token, bracket_step
from coarse_pp.formula.table import (
    SLIGHT_DIFFERENCES,
    Table,
    as_frame,
    column_names,
    fold_level,
    refuse_rounded_labels,
    select,
)
from coarse_pp.formula.terms import parse_terms

_BAR, _PLUS = Token("symbol", "|"), Token("symbol", "+")


@dataclass(frozen=True)
class GroupTerm:
    """The effects that vary, and the columns whose combinations they vary by.

    The term is in the formula of `parameter`, which is empty for the main formula.
    """

    by: list[str]
    recipe: DesignRecipe
    correlated: bool
    parameter: str = ""

    @property
    def columns(self) -> list[str]:
        """The columns of the data that are used."""
        return [*self.by, *self.recipe.columns]

    def train(self, table: Table) -> "Grouping":
        """Find the groups among complete rows."""
        for name in self.by:
            if (column := table.columns[name]).dtype.kind == "f":
                refuse_rounded_labels(name, pd.Index(column.unique()))
        levels, index = _levels(table, self.by)
        design, name = self.recipe.train(table), ":".join(self.by)
        _refuse_twins(name, levels, table.labels, index)
        limits.refuse_over(len(design.names), limits.EFFECTS_IN_A_GROUP, f"effects of one {name}")
        if not design.names or self.recipe.offsets:
            raise DataError(f"Left of the | for {name}, write the effects that vary, such as 1.")
        if len(levels) < 2:
            raise DataError(f"{name} is {levels[0]!r} in every row, so nothing can vary by it.")
        return Grouping(self.by, levels, index, design, self.correlated, self.parameter)


@dataclass(frozen=True)
class Grouping:
    """A group term on some rows: row i has the effects of ``levels[index[i]]``."""

    by: list[str]
    levels: list[str]
    index: Indices
    design: Design
    correlated: bool
    parameter: str = ""

    @property
    def name(self) -> str:
        """The grouping columns, as the formula has them."""
        return ":".join(self.by)

    def apply(self, new_data: Any) -> "Grouping":
        """Group new rows. Their unseen levels follow the known ones.

        If a grouping column is absent, every row belongs to one unseen group.
        """
        frame = as_frame(new_data)
        found, index = [_UNSEEN], np.zeros(len(frame), np.intp)
        if set(self.by) <= set(column_names(frame, self.by)):
            table = Table.of(select(frame, self.by))
            refuse_rows(table.missing(self.by), f"{self.name} is missing", table.labels)
            found, index = _levels(table, self.by)
        levels = list(dict.fromkeys(self.levels + found))
        index = pd.Index(levels).get_indexer(found)[index]
        _refuse_twins(self.name, levels, getattr(frame, "index", None), index)
        numbers = pd.to_numeric(pd.Series(levels), errors="coerce")
        respelled = numbers.isin(numbers[: len(self.levels)]) & (numbers.abs() < 2**53)
        refuse_rows(
            respelled.to_numpy()[index] & (index >= len(self.levels)),
            f"{self.name} is the number of a known group spelled another way, as 1 is for 01. "
            "Spell it as the fitted table did",
            getattr(frame, "index", None),
        )
        return replace(self, levels=levels, index=index, design=self.design.recipe.apply(frame))


_UNSEEN = " "  # Cells are stripped, so no level can be this.


def check_groupings(groups: list[Grouping], weights: Floats, counts: bool) -> None:
    """Refuse group terms that repeat one another or the residual spread, or are too large."""
    effects = sum(len(each.levels) * len(each.design.names) for each in groups)
    limits.refuse_over(effects, limits.GROUP_EFFECTS, "group effects")
    seen: set[tuple[str, frozenset[str], str]] = set()
    for grouping in groups:
        for effect in grouping.design.names:
            if (key := (grouping.parameter, frozenset(grouping.by), effect)) in seen:
                raise DataError(
                    f"Two terms let {effect} vary by {grouping.name}. A term has an intercept "
                    "unless it says 0, so write (1 + x | g), or (1 | g) + (0 + x | g)."
                )
            seen.add(key)
        # A count has no residual spread of its own, so there an effect per row has a meaning.
        has_meaning = counts and not grouping.parameter
        if not has_meaning and len(grouping.levels) == len(weights) and weights.max() <= 1:
            raise DataError(
                f"Each group of {grouping.name} has one row, so its effects cannot be told from "
                "the residual variation. Group by a column that rows share, or drop the term."
            )


def split_group_terms(
    tokens: list[Token], parameter: str = ""
) -> tuple[list[Token], list[GroupTerm]]:
    """Take the group terms out of a right side, and return the rest with them."""
    rest: list[Token] = []
    terms: list[GroupTerm] = []
    depth, start, bar = 0, 0, 0
    for at, token in enumerate(tokens):
        if depth == 0:
            start, bar = at, 0
        depth += bracket_step(token)
        if token == _BAR and depth == 1 and not bar:
            bar = at
        if depth:
            continue
        is_added = rest[-1:] in ([], [_PLUS])
        is_whole = at + 1 == len(tokens) or tokens[at + 1].text in "+-"
        if bar and tokens[start].text == "(" and is_added and is_whole:
            terms += _parse(tokens[start + 1 : bar], tokens[bar + 1 : at], parameter)
            limits.refuse_over(len(terms), limits.GROUP_TERMS, "group terms")
            rest = rest[:-1]
        else:
            rest += tokens[start : at + 1]
    return rest or ([Token("number", "1")] if terms else []), terms


def _parse(left: list[Token], right: list[Token], parameter: str) -> list[GroupTerm]:
    correlated = right[:1] != [_BAR]
    right = right[not correlated :]
    factors = [term for term in parse_terms(right, []) if term] if right else []
    if not factors or not all(factor.column for term in factors for factor in term):
        raise DataError("Right of the |, name the grouping columns, as in (1 | g) or (1 | a/b).")
    return [
        GroupTerm(
            [str(factor.column) for factor in term],
            DesignRecipe.parse(left, []),
            correlated,
            parameter,
        )
        for term in factors
    ]


def _levels(table: Table, by: list[str]) -> tuple[list[str], Indices]:
    """Return the combinations as text, in sorted order, and each row's position among them."""
    columns = [as_labels(table.columns[name]) for name in by]
    index = sorted_numbers(columns, len(table))
    first = np.unique(index, return_index=True)[1]
    if len(first) > limits.GROUP_EFFECTS:
        raise DataError(
            f"{':'.join(by)} has {len(first):,} groups, and may be an identifier of rows. "
            f"The limit is {limits.GROUP_EFFECTS:,} group effects."
        )
    parts = [list(map(label_text, column.iloc[first].tolist())) for column in columns]
    names = [":".join(combination) for combination in zip(*parts, strict=True)]
    if len(set(names)) < len(names):
        raise DataError(f"Two different groups of {':'.join(by)} would have one name. Rename them.")
    return names, index


def _refuse_twins(name: str, levels: list[str], labels: Any, index: Indices) -> None:
    firsts: dict[str, int] = {}
    for at, level in enumerate(levels):
        if (first := firsts.setdefault(fold_level(level), at)) != at:
            why = (
                f"{name} is {level!r}, which differs from {levels[first]!r} only in "
                f"{SLIGHT_DIFFERENCES}. Spell them alike, or rename one if they are two groups"
            )
            refuse_rows(index == at, why, labels)
