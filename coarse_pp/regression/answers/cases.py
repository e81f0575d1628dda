"""The rows that an answer is about, and their predictors under any draws."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.types import Floats, Indices, Mask, Rows
from coarse_pp.errors import choice
from coarse_pp.formula.dataset import Dataset, Designs
from coarse_pp.formula.table import Table, as_frame, column_names, select
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws, normal_scores

GROUPS = ("average", "zero", "new")


@dataclass(frozen=True)
class Cases:
    """Rows of a table. Only the complete ones, at `places`, have predictors.

    Attributes
    ----------
    designs : Designs or None
        Their predictors, with an effect of 0 for a group that is unseen or set aside.
    unknown : list of ndarray
        The columns of those effects, for each grouping.
    """

    regression: Regression
    labels: pd.Index
    places: Indices
    designs: Designs | None
    unknown: list[Floats]
    groups: str | None

    @classmethod
    def of(
        cls, regression: Regression, data: Any, groups: str | None, date_order: str | None
    ) -> "Cases":
        """Read a table, or take the fitted one."""
        groups = None if groups is None else choice("groups", groups, GROUPS)
        dataset = regression.dataset
        designs: Designs | None = dataset
        if data is None:
            labels, complete = dataset.labels, dataset.kept
        else:
            labels, complete, designs = _new_rows(dataset, data, date_order, grouped=not groups)
        known, unknown = [], []
        for grouping, fitted in zip(
            designs.groups if designs else [], dataset.groups, strict=False
        ):
            is_known = (grouping.index < len(fitted.levels)) & (not groups)
            design = replace(grouping.design, matrix=grouping.design.matrix * is_known[:, None])
            known.append(replace(grouping, index=grouping.index * is_known, design=design))
            unknown.append(grouping.design.matrix - design.matrix)
        designs = designs and Designs(designs.mean, designs.others, known)
        return cls(regression, labels, np.flatnonzero(complete), designs, unknown, groups)

    def take(self, rows: Rows) -> "Cases":
        """Keep some of the complete rows."""
        designs, unknown = self.designs and self.designs.take(rows), self.unknown
        return replace(
            self,
            places=self.places[rows],
            designs=designs,
            unknown=[each[rows] for each in unknown],
        )

    @property
    def has_own(self) -> Mask:
        """Marks the rows that have an effect of their own group."""
        return self._any([each.design.matrix for each in getattr(self.designs, "groups", [])])

    @property
    def has_unknown(self) -> Mask:
        """Marks the rows that have an effect which is not known."""
        return self._any(self.unknown)

    def predictors(self, draws: Draws) -> list[Floats]:
        """Return each predictor, then the sd of the unknown effects on each one that has effects.

        They are shaped (draws, rows or 1).
        """
        regression, leads = self.regression, self.regression.family.leads
        eta = regression.eta(draws, designs=self.designs)
        if self.groups == "zero" or not self.unknown:
            return eta + [np.zeros((1, 1))] * leads
        sds = [self._sd(draws, at) for at in range(leads)]
        if self.groups != "new":
            return eta + sds
        # Each row is summarised alone, so all new groups can share their normal scores.
        if draws.is_rough:
            scores = np.random.default_rng(1).standard_normal((leads, len(draws.values)))
            for at, sd in enumerate(sds):
                eta[at] = eta[at] + sd * normal_scores(scores[at])[:, None]
        return eta + [np.zeros((1, 1))] * leads

    def _sd(self, draws: Draws, at: int) -> Floats:
        variance = np.zeros((1, 1))
        roots = self.regression.group_roots(draws.values)[at * len(self.unknown) :]
        for root, columns in zip(roots, self.unknown, strict=False):
            own = columns[:1] if np.all(columns == columns[0]) else columns
            variance = variance + sum((axis @ own.T) ** 2 for axis in np.moveaxis(root, -1, 0))
        return np.sqrt(variance)

    def _any(self, matrices: list[Floats]) -> Mask:
        return np.hstack([np.zeros((len(self.places), 1)), *matrices]).any(axis=1)


def _new_rows(
    dataset: Dataset, data: Any, date_order: str | None, grouped: bool
) -> tuple[pd.Index, Mask, Designs | None]:
    """Return the rows' labels, which rows are complete, and the predictors of those.

    Unless they are `grouped`, columns that only name groups are not read.
    """
    if _has_no_rows(data):
        return getattr(data, "index", pd.RangeIndex(0)), np.zeros(0, bool), None
    source = as_frame(data)
    present = set(column_names(source, dataset.columns)) if grouped else set()
    unread = {name for each in dataset.groups for name in each.by} - present
    unread -= {name for recipe in dataset.recipes for name in recipe.columns}
    names = [name for name in dataset.columns if name not in unread]
    frame = dataset.converted(select(source, names), source, date_order)
    complete = ~Table.of(frame).missing(names)
    return frame.index, complete, dataset.apply(frame[complete]) if complete.any() else None


def _has_no_rows(data: Any) -> bool:
    if isinstance(data, Mapping):
        return {len(each) if isinstance(each, Sized) else 1 for each in data.values()} == {0}
    return hasattr(data, "columns") and len(data) == 0
