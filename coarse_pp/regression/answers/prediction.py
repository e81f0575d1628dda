"""Means, quantiles and probabilities of the true value, with intervals."""

import warnings
from collections.abc import Iterator, Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coarse_pp.data.numbers import as_floats
from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.errors import DataError, FitWarning, NoEstimateError, choice, suggestion
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.dataset import Dataset, Designs
from coarse_pp.formula.table import Table, as_frame, column_names, select
from coarse_pp.regression.answers.fitted import group_sd, law_of
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.answers.population import FOR_DRAWS, averaged
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.specification import Draws
from coarse_pp.results.draws import blocks, generator, normal_scores
from coarse_pp.results.uncertainty import interval_tails

KINDS = ("mean", "quantile", "cdf", "survival")
GROUPS = ("average", "zero", "new")
MAX_PREDICTIONS = 50_000_000
# Past this many predictions, intervals use about `FEWER_DRAWS` evenly spaced draws.
MANY_PREDICTIONS, FEWER_DRAWS = 10_000, 1_000
# A prediction that is averaged over groups counts as this many.
AVERAGING_COST = 10
# The share of draws without a mean from which a warning says so.
NOTABLE_SHARE = 0.01


@dataclass(frozen=True)
class Grid:
    """The rows to predict for. Only the complete ones, at `places`, have predictors.

    Attributes
    ----------
    designs : Designs or None
        Their predictors, with an effect of 0 for a group that is unseen or set aside.
    unknown : list of ndarray
        The columns of those effects, for each grouping.
    is_averaged : ndarray
        Marks the rows in which those effects are integrated out.
    """

    labels: pd.Index
    places: Indices
    designs: Designs | None
    unknown: list[Floats]
    is_averaged: Mask
    groups: str | None

    @classmethod
    def of(
        cls,
        fit: FormulaFit,
        data: Any,
        width: int,
        what: str,
        groups: str | None,
        order: str | None,
    ) -> "Grid":
        """Read the rows, each of which gets `width` predictions, one for each of `what`."""
        groups = None if groups is None else choice("groups", groups, GROUPS)
        designs: Designs | None = fit.dataset
        if data is None:
            labels, complete = fit.dataset.labels, fit.dataset.kept
        else:
            labels, complete, designs = _new_rows(fit.dataset, data, order, grouped=not groups)
        if len(labels) * width > MAX_PREDICTIONS:
            raise DataError(f"Rows times {what} may be at most {MAX_PREDICTIONS:,}.")
        places, known, unknown = np.flatnonzero(complete), [], []
        for grouping, fitted in zip(
            designs.groups if designs else [], fit.dataset.groups, strict=False
        ):
            is_known = (grouping.index < len(fitted.levels)) & (not groups)
            design = replace(grouping.design, matrix=grouping.design.matrix * is_known[:, None])
            known.append(replace(grouping, index=grouping.index * is_known, design=design))
            unknown.append(grouping.design.matrix - design.matrix)
        is_averaged = np.hstack([np.zeros((len(places), 1)), *unknown]).any(axis=1)
        is_averaged &= groups in (None, "average")
        designs = designs and Designs(designs.mean, designs.others, known)
        return cls(labels, places, designs, unknown, is_averaged, groups)

    def batches(self, fit: FormulaFit, width: int) -> Iterator[tuple[Indices, Draws]]:
        """Yield blocks of complete rows that are all averaged or all not, with the draws to use."""
        draws, is_averaged = fit._plausible_draws, self.is_averaged
        cost = len(is_averaged) * width * (AVERAGING_COST if is_averaged.any() else 1)
        draws = draws.take(thinning(len(draws.values), cost))
        cells = len(draws.values) * fit.family.leads
        # Averaged rows share an interpolation, so their blocks are larger.
        for chosen, each in ((~is_averaged, cells), (is_averaged, cells // AVERAGING_COST + 1)):
            rows = np.flatnonzero(chosen)
            yield from ((rows[part], draws) for part in blocks(len(rows), each))


def predict(
    fit: FormulaFit[Univariate],
    data: Any,
    kind: str,
    at: ArrayLike | None,
    prob: float,
    groups: str | None,
    date_order: str | None,
) -> pd.DataFrame:
    """Tabulate one kind of prediction for each row, at each of the points."""
    tails, points = interval_tails(prob), _points(kind, at)
    grid = Grid.of(fit, data, len(points), "values of at", groups, date_order)
    labels, found = grid.labels, _summarise(fit, grid, kind, points, tails)
    if np.ndim(at):  # type: ignore[arg-type]
        names = [labels.name or "row", "at"]
        labels = pd.MultiIndex.from_arrays(
            [labels.to_flat_index().repeat(len(points)), np.tile(points, len(labels))], names=names
        )
    return pd.DataFrame(found.reshape(-1, 3), labels, ["estimate", "lower", "upper"])


def thinning(draws: int, predictions: int) -> slice:
    """Choose the draws that give the intervals of so many predictions."""
    return slice(None, None, max(draws // FEWER_DRAWS, 1) if predictions > MANY_PREDICTIONS else 1)


def _points(kind: str, at: ArrayLike | None) -> Floats:
    if str(kind).lower() == "median":
        raise DataError("For the median, use kind='quantile', at=0.5.")
    if kind not in KINDS:
        raise DataError(f"There is no prediction of kind {kind!r}. {suggestion(kind, KINDS)}")
    if kind == "mean":
        if at is not None:
            raise DataError("A mean takes no at=. Choose the kind 'quantile', 'cdf' or 'survival'.")
        return np.zeros(1)
    wanted = "a probability between 0 and 1" if kind == "quantile" else "a value of the outcome"
    refusal = DataError(f"For kind={kind!r}, at must be {wanted} or a list of them, not {at!r}.")
    try:
        points = np.atleast_1d(as_floats(at, "at"))
    except (TypeError, ValueError):
        raise refusal from None
    valid = (points > 0) & (points < 1) if kind == "quantile" else ~np.isnan(points)
    if points.ndim > 1 or not points.size or not valid.all():
        raise refusal
    return points


def _new_rows(
    dataset: Dataset, data: Any, date_order: str | None, grouped: bool = True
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


def _summarise(
    fit: FormulaFit[Univariate], grid: Grid, kind: str, points: Floats, tails: Floats
) -> Floats:
    """Return the estimate and both ends, shaped (rows, points, 3)."""
    is_posterior, estimates = fit.diagnostics is not None, fit.parameter_estimates
    designs, unknown, groups = grid.designs, grid.unknown, grid.groups
    found, lacking = np.full((len(grid.labels), len(points), 3), np.nan), 0.0
    for rows, draws in grid.batches(fit, len(points)):
        # Order statistics, since interpolation fails at an infinite draw and between counts.
        low, middle = int(tails[0] * (count := len(draws.values))), count // 2
        typical, best = (law_of(fit, each, rows, designs) for each in (draws, estimates))
        if kind == "mean":
            lacking = max(lacking, typical.lacks_mean().mean(axis=0).max())
            if lacking >= 0.5 if is_posterior else best.lacks_mean().any():
                raise NoEstimateError(
                    f"The mean does not exist, because {_heavy_tail(fit)}. Ask for the median, "
                    "with kind='quantile' and at=0.5."
                )
        # The estimate comes from `centre`, and the interval from `law`.
        law = averaged(typical, np.zeros(1), FOR_DRAWS)
        centre = law if is_posterior else best
        if groups == "new":
            # Each row is summarised alone, so all new groups can share their normal scores.
            scores = normal_scores(generator(fit.seed).random(count))[:, None]
            shifted = typical.shifted(group_sd(fit, draws, rows, unknown) * scores)
            law = averaged(shifted, np.zeros(1), FOR_DRAWS)
        elif grid.is_averaged[rows[0]]:
            law = averaged(typical, group_sd(fit, draws, rows, unknown), FOR_DRAWS)
            centre = (
                law if is_posterior else averaged(best, group_sd(fit, estimates, rows, unknown))
            )
        for column, point in enumerate(points):
            values = _sorted(law, kind, point)
            central = values if centre is law else _sorted(centre, kind, point)
            is_median = is_posterior and _is_unstable(fit, kind)
            estimate = central[:, middle] if is_median else central.mean(axis=1)
            found[grid.places[rows], column] = np.column_stack(
                [estimate, values[:, low], values[:, -1 - low]]
            )
    if lacking >= NOTABLE_SHARE:
        treatment = "an infinite mean" if fit.family.is_positive else "their centre in its place"
        warnings.warn(
            f"The mean may not exist: in up to {lacking:.0%} of the draws, "
            f"{_heavy_tail(fit)}. Those draws give {treatment}. The median is safer.",
            FitWarning,
            stacklevel=4,
        )
    return found


def _sorted(law: Law, kind: str, point: float) -> Floats:
    """Return each row's predictions in rising order, shaped (rows, draws)."""
    values = np.ascontiguousarray(_evaluate(law, kind, point).T)
    values.sort(axis=1)
    return values


def _evaluate(law: Law, kind: str, point: float) -> Floats:
    if kind == "mean":
        return law.mean()
    if kind == "quantile":
        return law.quantile(point)
    if kind == "survival":
        return np.exp(law.log_after(point))
    return np.exp(law.log_mass(-np.inf, np.floor(point) if law.family.discrete else point))


def _is_unstable(fit: FormulaFit, kind: str) -> bool:
    """Tell whether a few extreme draws could rule the posterior mean, which may be infinite."""
    if kind == "quantile":
        return fit.family.is_positive or len(fit.family.parameters) > 2
    return kind == "mean" and fit.family.is_positive


def _heavy_tail(fit: FormulaFit) -> str:
    return f"the {fit.family.name} family's {fit.family.why_no_mean}"
