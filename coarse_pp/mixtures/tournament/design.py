"""Which rule coarsened which rows."""

import pickle
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.partitions import ByAxis, Partition, RuleMixture
from coarse_pp.data.polytopes import Polytopes
from coarse_pp.data.rules import Bins, Limits, Rule, evident_rule
from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import DataError, refuse_rows

ASK_FOR_RULE = "Give the rule, or a list of each row's rule, as coarsening=."
NOT_A_CELL = "the observation is not a cell of the coarsening that was given"
# The share of rows that are alone in their cell estimates the chance of a cell not yet seen.
_MOST_ALONE = 0.2


class NoRuleError(DataError):
    """The cells do not show how they arose."""


@dataclass(frozen=True)
class Stratum:
    """A rule, the rows it may have coarsened, and their shares of the sample under it.

    The rule is None for exact data. Its limits or steps are one for all these rows, or one each.
    """

    rule: Rule | Partition | None
    rows: Indices
    shares: Floats

    def coarsen(self, points: Floats, chosen: Any = slice(None)) -> Boxes:
        """Return the cells of points, each as one of the chosen rows would record it."""
        rule = self.rule
        if rule is None:
            return Boxes(points, points)
        if isinstance(rule, Rule):
            return Boxes.of(rule.rows(chosen).coarsen(points[:, 0]))
        if isinstance(rule, ByAxis):
            rule = ByAxis(axis.rows(chosen) for axis in rule.rules)
        cells = rule.coarsen(points)
        if isinstance(cells, Polytopes):
            raise DataError(f"A tournament needs intervals or boxes, which {rule} does not give.")
        return cells


def read_design(
    coarsening: Any, cells: Boxes, weights: Floats, counts: bool
) -> list[Stratum] | None:
    """Split the sample by rule. Return None if no rule is given and the cells show none."""
    rows, shares = np.arange(len(cells)), weights / weights.sum()
    if coarsening is None:
        cells, weights = cells[weights > 0], weights[weights > 0]
        if cells.is_exact.all():
            return [Stratum(None, rows, shares)]
        found = []
        for lower, upper in zip(cells.lower.T, cells.upper.T, strict=True):
            if (axis := evident_rule(Intervals(lower, upper), counts)) is None:
                return None
            if isinstance(axis, Bins):
                require_repeats(np.unique(upper, return_inverse=True)[1], weights)
            found.append(axis)
        return [Stratum(found[0] if len(found) == 1 else ByAxis(found), rows, shares)]
    parts = []
    for rule, members in _group(coarsening, len(cells)):
        mixture = RuleMixture([rule])
        for each, chance in zip(mixture.rules, mixture.weights, strict=True):
            if chance > 0:
                parts.append(Stratum(each, members, chance * shares[members]))
    _check(parts, cells, shares, counts)
    return parts


def require_repeats(place: Indices, weights: Floats) -> None:
    """Refuse to learn the coarsening if many rows are alone in their `place`, or cell."""
    totals = np.bincount(place, weights)
    alone = (np.bincount(place) == 1) & (totals <= 1)
    if (share := totals[alone].sum() / totals.sum()) > _MOST_ALONE:
        raise NoRuleError(
            f"The cells repeat too little to show how they arose: {share:.0%} of the rows are "
            f"alone in theirs. {ASK_FOR_RULE}"
        )


def _group(rules: Any, rows: int) -> list[tuple[Any, Indices]]:
    if isinstance(rules, Rule | Partition | RuleMixture):
        return [(rules, np.arange(rows))]
    rules = list(rules) if np.iterable(rules) else [rules]
    if not all(isinstance(rule, Rule | Partition | RuleMixture) for rule in rules):
        raise DataError("coarsening must be a rule, such as cp.Bins, or a list of each row's rule.")
    if len(rules) != rows:
        raise DataError(
            f"There are {rows:,} rows but {len(rules):,} rules. "
            "For rules that are chosen at random, use cp.RuleMixture."
        )
    # Rules that were built apart but are equal have equal bytes.
    keys = {rule: pickle.dumps(rule) for rule in set(rules)}
    members = defaultdict(list)
    for row, rule in enumerate(rules):
        members[keys[rule]].append(row)
    return [(rules[group[0]], np.array(group)) for group in members.values()]


def _check(parts: list[Stratum], cells: Boxes, shares: Floats, counts: bool) -> None:
    """Refuse rows that no rule could have recorded, since the masses would describe other data."""
    inside, explained = _inside(cells, counts), shares == 0
    for part in parts:
        if isinstance(part.rule, Rule) and cells.dimension > 1:
            raise DataError(
                f"The rule is for numbers, but the data have dimension {cells.dimension}. "
                "Use cp.Grid or cp.ByAxis."
            )
        if getattr(part.rule, "counts", False) != counts:
            raise DataError("Discrete candidates need rules with counts=True, and only they do.")
        own, again = cells[part.rows], part.coarsen(inside[part.rows])
        widths = again.upper - again.lower
        slack = 1e-6 * np.where(np.isfinite(widths), widths, 0)
        upper = np.isclose(own.upper, again.upper, 1e-12, slack)
        lower = np.isclose(own.lower, again.lower, 1e-12, slack)
        if counts:
            lower |= (own.lower <= 0) & (again.lower <= 0)
        elif isinstance(part.rule, Limits):
            # A measurement may be rounded onto its limit.
            on_limit = own.is_exact & ((own.lower == again.lower) | (own.upper == again.upper))
            lower, upper = lower | on_limit, upper | on_limit
        explained[part.rows] |= (lower & upper).all(axis=1)
    refuse_rows(~explained, NOT_A_CELL)


def _inside(cells: Boxes, counts: bool) -> Floats:
    has_lower, has_upper = np.isfinite(cells.lower), np.isfinite(cells.upper)
    lower, upper = np.where(has_lower, cells.lower, 0), np.where(has_upper, cells.upper, 0)
    if counts:
        return np.where(has_upper, upper, lower)
    return np.select(
        [has_lower & has_upper, has_lower],
        [lower + (upper - lower) / 2, lower + 1 + abs(lower)],
        upper - 1 - abs(upper),
    )
