"""The rows that an answer is about, and their predictors under any draws."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Indices, Mask, Rows
from coarse_pp.errors import choice
from coarse_pp.families.joint import Joint, Paired
from coarse_pp.formula.coarse_columns import new_ends, refuse_deep, with_stand_ins
from coarse_pp.formula.coarse_predictor import CoarsePredictor
from coarse_pp.formula.dataset import Designs
from coarse_pp.formula.table import Table, as_frame, column_names, select
from coarse_pp.regression.joint import Joining, Loading
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws, normal_scores

GROUPS = ("average", "zero", "new")
USUAL_NODES = 12  # for each group effect with an sd near 0.4. It only serves to estimate costs.


class CoarseRows(NamedTuple):
    """The `sets` of some rows' coarse predictors, and the further linear predictors of `family`."""

    family: Joint
    loadings: list[Loading]
    sets: Paired


@dataclass(frozen=True)
class Cases:
    """Rows of a table. Only the complete ones, at `places`, have predictors.

    Attributes
    ----------
    designs : Designs or None
        Their predictors, with an effect of 0 for a group that is unseen or set aside.
    unknown : list of ndarray
        The columns of those effects, for each grouping.
    coarse : CoarseRows or None
        What the fit's coarse predictors are in these rows. See `MixedRows` for their answers.
    scores : dict
        For the members of `MixedRows`, the standard scores of their unknown effects on each of
        the `nodal` predictors.
    """

    regression: Regression
    labels: pd.Index
    places: Indices
    designs: Designs | None
    unknown: list[Floats]
    groups: str | None
    coarse: CoarseRows | None = None
    scores: Mapping[int, Floats] = field(default_factory=dict)

    @classmethod
    def of(
        cls, regression: Regression, data: Any, groups: str | None, date_order: str | None
    ) -> "Cases":
        """Read a table, or take the fitted one."""
        groups = None if groups is None else choice("groups", groups, GROUPS)
        dataset = regression.dataset
        designs: Designs | None = dataset
        if data is None:
            labels, complete, joining = dataset.labels, dataset.kept, regression.joining
        else:
            labels, complete, designs, joining = _new_rows(regression, data, date_order, not groups)
        coarse = None
        if joining:
            family = joining.family(regression.family)
            coarse = CoarseRows(family, joining.loadings, joining.paired(None))
        known, unknown = [], []
        for grouping, fitted in zip(
            designs.groups if designs else [], dataset.groups, strict=False
        ):
            is_known = (grouping.index < len(fitted.levels)) & (not groups)
            design = replace(grouping.design, matrix=grouping.design.matrix * is_known[:, None])
            known.append(replace(grouping, index=grouping.index * is_known, design=design))
            unknown.append(grouping.design.matrix - design.matrix)
        designs = designs and Designs(designs.mean, designs.others, known)
        return cls(regression, labels, np.flatnonzero(complete), designs, unknown, groups, coarse)

    def take(self, rows: Rows) -> "Cases":
        """Keep some of the complete rows."""
        designs, unknown = self.designs and self.designs.take(rows), self.unknown
        return replace(
            self,
            places=self.places[rows],
            designs=designs,
            unknown=[each[rows] for each in unknown],
            coarse=self.coarse and self.coarse._replace(sets=self.coarse.sets[rows]),
            scores={at: each[rows] for at, each in self.scores.items()},
        )

    @property
    def has_own(self) -> Mask:
        """Marks the rows that have an effect of their own group."""
        return self._any([each.design.matrix for each in getattr(self.designs, "groups", [])])

    @property
    def has_unknown(self) -> Mask:
        """Marks the rows that have an effect which is not known."""
        return self._any(self.unknown)

    @property
    def nodal(self) -> dict[int, Mask]:
        """The predictors past the leading ones that are averaged over groups, and in which rows.

        That average has no closed form, so it is taken over nodes.
        """
        regression, found = self.regression, dict[int, Mask]()
        if self.groups in (None, "average") and self.unknown:
            for at, term in regression.group_places:
                if at >= regression.family.leads and self.unknown[term].any():
                    found[at] = found.get(at, False) | self.unknown[term].any(axis=1)
        return found

    @property
    def is_coarse(self) -> Mask:
        """Marks the rows that have a predictor which is known only to an interval."""
        return self.coarse.sets.depths > 0 if self.coarse else np.zeros(len(self.places), bool)

    @property
    def members(self) -> int:
        """About how many exact rows stand for these."""
        exact = int(self.coarse.sets.cost) if self.coarse else len(self.places)
        return exact * USUAL_NODES ** len(self.nodal)

    def every_eta(self, draws: Draws) -> list[Floats]:
        """Return the predictors at the stand-ins, and then those that the `coarse` family adds."""
        eta, coarse = self.regression.eta(draws, designs=self.designs), self.coarse
        further = (
            [each.at(draws.values, coarse.sets.rows) for each in coarse.loadings] if coarse else []
        )
        return eta + further

    def predictors(self, draws: Draws) -> list[Floats]:
        """Return each predictor, then the sd of the unknown effects on each leading one.

        They are shaped (draws, rows or 1). While any row is coarse, they are at the stand-ins.
        """
        regression, leads = self.regression, self.regression.family.leads
        eta = self.every_eta(draws)
        if self.coarse:
            eta = eta if self.is_coarse.any() else self.coarse.family.moved(self.coarse.sets, eta)
            eta = eta[: len(regression.predictors)]
        if self.groups == "zero" or not self.unknown:
            return eta + [np.zeros((1, 1))] * leads
        if self.groups != "new":
            for at, scores in self.scores.items():
                eta[at] = eta[at] + self.sd(draws, at) * scores
            return eta + [self.sd(draws, at) for at in range(leads)]
        # Each row is summarised alone, so all new groups can share their normal scores.
        if draws.is_rough:
            normals = np.random.default_rng(1).standard_normal((len(eta), len(draws.values)))
            for at in {at for at, _ in regression.group_places}:
                eta[at] = eta[at] + self.sd(draws, at) * normal_scores(normals[at])[:, None]
        return eta + [np.zeros((1, 1))] * leads

    def sd(self, draws: Draws, at: int) -> Floats:
        """Return the sd of the unknown effects on one predictor, shaped (draws, rows or 1)."""
        variance, regression = np.zeros((1, 1)), self.regression
        roots = regression.group_roots(draws.values)
        for root, (predictor, term) in zip(roots, regression.group_places, strict=False):
            if predictor == at:
                columns = self.unknown[term]
                own = columns[:1] if np.all(columns == columns[0]) else columns
                variance = variance + sum((axis @ own.T) ** 2 for axis in np.moveaxis(root, -1, 0))
        return np.sqrt(variance)

    def _any(self, matrices: list[Floats]) -> Mask:
        return np.hstack([np.zeros((len(self.places), 1)), *matrices]).any(axis=1)


def _new_rows(
    regression: Regression, data: Any, date_order: str | None, grouped: bool
) -> tuple[pd.Index, Mask, Designs | None, Joining | None]:
    """Return the rows' labels, which rows are complete, and the predictors of those.

    Unless they are `grouped`, columns that only name groups are not read.
    """
    if _has_no_rows(data):
        return getattr(data, "index", pd.RangeIndex(0)), np.zeros(0, bool), None, None
    dataset, source = regression.dataset, as_frame(data)
    ends = [new_ends(each.reading, source) for each in dataset.coarse]
    source = with_stand_ins(source, [each.reading for each in dataset.coarse], ends)
    present = set(column_names(source, dataset.columns)) if grouped else set()
    unread = {name for each in dataset.groups for name in each.by} - present
    unread -= {name for recipe in dataset.recipes for name in recipe.columns}
    names = [name for name in dataset.columns if name not in unread]
    frame = dataset.converted(select(source, names), source, date_order)
    complete = ~Table.of(frame).missing(names)
    rows = frame if complete.all() else frame[complete]
    designs = dataset.apply(rows) if complete.any() else None
    if not (designs and regression.joining):
        return frame.index, complete, designs, None
    coarse = [
        CoarsePredictor(each.reading, Intervals(*own[:, complete]), each.design.recipe.apply(rows))
        for each, own in zip(dataset.coarse, ends, strict=True)
    ]
    refuse_deep([each.sets for each in coarse], rows.index)
    joining = Joining(coarse, regression.designs_in(designs), rows, regression.joining.axes)
    return frame.index, complete, designs, joining


def _has_no_rows(data: Any) -> bool:
    if isinstance(data, Mapping):
        return {len(each) if isinstance(each, Sized) else 1 for each in data.values()} == {0}
    return hasattr(data, "columns") and len(data) == 0
