"""The predictors of a model: the formula's right side, and those of the other parameters."""

import ast
from collections.abc import Mapping
from typing import Any

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.formula import limits
from coarse_pp.formula.dataset import Designs
from coarse_pp.formula.design import STRATUM, DesignRecipe
from coarse_pp.formula.functions import FUNCTIONS, columns_of
from coarse_pp.formula.groups import GroupTerm, check_groupings, split_group_terms
from coarse_pp.formula.syntax import Expression, Token, bind, bracket_step, tokenize
from coarse_pp.formula.table import Table, column_names

_TILDE = Token("symbol", "~")


class RightSide:
    """The recipes of a formula and of `formulas`, where a dot is each column not `taken`.

    Attributes
    ----------
    recipes : list of Recipe
        The main formula's, then one for each of `formulas`, and one for any strata.
    every_recipe : list of Recipe
        Those, and those of the group terms.
    """

    def __init__(
        self, formula: str, formulas: Mapping[str, str] | None, source: Any, taken: list[str]
    ) -> None:
        self.names = list(formulas or {})
        parts = [split_group_terms(sides(tokenize(formula))[1])]
        parts += [split_group_terms(_own_side(*each), each[0]) for each in (formulas or {}).items()]
        self.group_terms = [term for _, terms in parts for term in terms]
        limits.refuse_over(len(self.group_terms), limits.GROUP_TERMS, "group terms")
        self.groupings = [name for term in self.group_terms for name in term.by]
        taken = taken + self.groupings
        unused = [name for name in column_names(source, taken) if name not in taken]
        self.recipes = [
            DesignRecipe.parse(tokens, unused, _grouped(terms)) for tokens, terms in parts
        ]
        if strata := _strata(self.recipes[0]):
            self.names.append(STRATUM)
            self.recipes.append(DesignRecipe([], [strata]))
        self.every_recipe = [*self.recipes, *(term.recipe for term in self.group_terms)]

    @property
    def columns(self) -> list[str]:
        """The columns of the data that are used."""
        return [name for recipe in self.every_recipe for name in recipe.columns] + self.groupings

    @property
    def label_columns(self) -> list[str]:
        """The columns that are used as labels: to group by, or inside ``C(...)``."""
        factors = (each for recipe in self.every_recipe for each in recipe.factors)
        return [*columns_of(*(each for each in factors if each.function == "C")), *self.groupings]

    def train(self, table: Table, weights: Floats, is_discrete: bool) -> Designs:
        """Train the recipes on complete rows, and return their predictors."""
        groups = [term.train(table) for term in self.group_terms]
        check_groupings(groups, weights, is_discrete)
        mean, *others = (recipe.train(table) for recipe in self.recipes)
        return Designs(mean, dict(zip(self.names, others, strict=True)), groups)


def _grouped(terms: list[GroupTerm]) -> list[str]:
    """List the columns whose levels each have an intercept in these terms."""
    return [term.by[0] for term in terms if len(term.by) == 1 and () in term.recipe.terms]


def _strata(recipe: DesignRecipe) -> Expression | None:
    """Take out the terms ``strata(...)``, and return one that crosses all of their columns."""
    calls = [each for each in recipe.factors if each.function == "strata"]
    recipe.terms[:] = [term for term in recipe.terms if [f.function for f in term] != ["strata"]]
    parts = [part for each in calls for part in bind(each.tree, FUNCTIONS["strata"], 1).values()]
    return Expression.of(ast.Call(ast.Name("strata"), parts, [])) if calls else None


def sides(tokens: list[Token]) -> tuple[list[Token], list[Token]]:
    """Split a formula into its response and its right side."""
    depth = 0
    for position, token in enumerate(tokens):
        depth += bracket_step(token)
        if token == _TILDE and depth == 0 and position > 0:
            return tokens[:position], tokens[position + 1 :]
    raise DataError(
        "A formula needs a response, a ~ and predictors, as in 'interval(lower, upper) ~ age'. "
        "For no predictors, write ~ 1."
    )


def _own_side(name: str, formula: str) -> list[Token]:
    """Read a parameter's formula, which may start with its name and a tilde."""
    if not isinstance(formula, str):
        raise DataError(
            f"{name} must be a formula such as '~ sex'. To hold it still, use "
            f"fixed={{{name!r}: ...}}."
        )
    tokens = tokenize(formula)
    for prefix in ([_TILDE], [Token("name", name), _TILDE]):
        if tokens[: len(prefix)] == prefix:
            tokens = tokens[len(prefix) :]
    return tokens
