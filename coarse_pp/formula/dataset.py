"""What a fit needs of a formula and a table."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.rules import Rule
from coarse_pp.data.types import Floats, Mask, Rows
from coarse_pp.formula.coarse_predictor import CoarsePredictor
from coarse_pp.formula.conversion import Conversion, recipe_uses
from coarse_pp.formula.design import Design, DesignRecipe
from coarse_pp.formula.groups import Grouping
from coarse_pp.formula.survey import SurveyDesign
from coarse_pp.formula.transforms import origin_key


@dataclass(frozen=True)
class Designs:
    """The predictors of some rows: the main formula's, other parameters', and the group terms."""

    mean: Design
    others: dict[str, Design]
    groups: list[Grouping]

    @property
    def designs(self) -> list[Design]:
        """The designs apart from those of the group terms."""
        return [self.mean, *self.others.values()]

    @property
    def recipes(self) -> list[DesignRecipe]:
        """The right sides of every formula, and those of the group terms."""
        return [each.recipe for each in (*self.designs, *(term.design for term in self.groups))]

    @property
    def columns(self) -> list[str]:
        """The columns of the table that the predictors use."""
        names = [name for recipe in self.recipes for name in recipe.columns]
        return list(dict.fromkeys(names + [name for each in self.groups for name in each.by]))

    @property
    def origins(self) -> dict[str, str]:
        """The date from which each date predictor counts its days."""
        return {
            name: recipe.state[origin_key(name)].removesuffix("T00:00:00")
            for recipe in self.recipes
            for name in recipe.columns
            if origin_key(name) in recipe.state
        }

    def take(self, rows: Rows) -> "Designs":
        """Keep some of the rows."""
        groups = [replace(g, index=g.index[rows], design=g.design.take(rows)) for g in self.groups]
        others = {name: design.take(rows) for name, design in self.others.items()}
        return Designs(self.mean.take(rows), others, groups)

    def apply(self, new_data: Any) -> "Designs":
        """Build the same predictors for new rows, all of which must be complete."""
        return Designs(
            self.mean.recipe.apply(new_data),
            {name: design.recipe.apply(new_data) for name, design in self.others.items()},
            [grouping.apply(new_data) for grouping in self.groups],
        )


@dataclass(frozen=True)
class Dataset(Designs):
    """The rows that a fit uses. Only `kept` and `labels` cover the rows that were left out.

    `date_order` is the order of day, month and year that the table's text had, if it showed one.
    `observed` is `Intervals` or `LabelSets`. `window` holds the values at which each row could
    have been in the table at all, and `observed` is already cut to it. `rule` is how true values
    become sets, if that is known. Under a survey `design`, the `weights` include the sampling
    weights. `reading` has the options that read the response, and lists the columns of weights.
    For the `coarse` predictors, the frame and the designs hold only stand-ins.
    """

    formula: str
    outcome: str
    weights: Floats
    frame: pd.DataFrame
    kept: Mask
    labels: pd.Index
    notes: list[str]
    date_order: str | None
    observed: Any
    window: Intervals | None = None
    rule: Rule | None = None
    design: SurveyDesign | None = None
    reading: dict[str, Any] = field(default_factory=dict)
    coarse: list[CoarsePredictor] = field(default_factory=list)

    @property
    def counts(self) -> Floats:
        """How many of the sample's people each row holds."""
        return self.design.counts if self.design else self.weights

    def with_rows(
        self,
        rows_of: Callable[[int, Design], Design],
        observed: Any,
        window: Intervals | None,
        weights: Floats,
        frame: pd.DataFrame,
    ) -> "Dataset":
        """Return the same formula on other rows. `rows_of` replaces each of the `designs`."""
        mean, *others = (rows_of(at, design) for at, design in enumerate(self.designs))
        kept, others_by_name = (
            np.ones(len(frame), bool),
            dict(zip(self.others, others, strict=True)),
        )
        rows = {"observed": observed, "window": window, "weights": weights, "frame": frame}
        return replace(
            self,
            mean=mean,
            others=others_by_name,
            kept=kept,
            labels=frame.index,
            rule=None,
            design=None,
            **rows,
        )

    def converted(self, frame: pd.DataFrame, source: Any, date_order: str | None) -> pd.DataFrame:
        """Read the dates and amounts in the predictors of new rows, as those of the fit were."""
        found = Conversion.like(self.frame, frame, recipe_uses(self.recipes), source, date_order)
        return replace(found, usual_order=found.usual_order or self.date_order)(frame)

    @property
    def extent(self) -> str:
        """The number of rows in words, with their total weight if they have weights."""
        weights = self.counts
        total = "" if np.all(weights == 1) else f" with a total weight of {weights.sum():,.10g}"
        return f"{len(weights):,} rows{total}{self.design.words if self.design else ''}"
