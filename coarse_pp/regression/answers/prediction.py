"""Means, quantiles and probabilities of the true value, with intervals."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError, FitWarning, NoEstimateError, suggestion
from coarse_pp.formula.dataset import Designs, Sample
from coarse_pp.formula.table import Table, as_frame, select
from coarse_pp.regression.answers.fitted import law_of, plausible_draws
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.specification import Draws
from coarse_pp.results.draws import blocks, generator
from coarse_pp.results.uncertainty import interval_tails

if TYPE_CHECKING:
    from coarse_pp.regression.result import RegressionFit

KINDS = ("mean", "quantile", "cdf", "survival")
MAX_PREDICTIONS = 50_000_000
# Past this many predictions, intervals use about `FEWER_DRAWS` evenly spaced draws.
MANY_PREDICTIONS, FEWER_DRAWS = 10_000, 1_000
# The share of draws without a mean from which a warning says so.
NOTABLE_SHARE = 0.01


def predict(
    fit: "RegressionFit", data: Any, kind: str, at: ArrayLike | None, prob: float
) -> pd.DataFrame:
    """Tabulate one kind of prediction for each row, at each of the points."""
    tails, points = interval_tails(prob), _points(kind, at)
    designs: Designs | None = fit.dataset
    if data is None:
        labels, complete = fit.dataset.labels, fit.dataset.kept
    else:
        labels, complete, designs = new_rows(fit.dataset, data)
    size = len(labels) * len(points)
    if size > MAX_PREDICTIONS:
        raise DataError(f"Rows times values of at may be at most {MAX_PREDICTIONS:,}.")
    found = np.full((len(labels), len(points), 3), np.nan)
    if designs is not None:
        draws = plausible_draws(fit)
        draws = draws.take(thinning(len(draws.values), size))
        found[complete] = _summarise(fit, draws, designs, kind, points, tails, labels[complete])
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
    if kind not in KINDS:
        raise DataError(f"There is no prediction of kind {kind!r}. {suggestion(kind, KINDS)}")
    if kind == "mean":
        if at is not None:
            raise DataError("A mean takes no at=. Choose the kind 'quantile', 'cdf' or 'survival'.")
        return np.zeros(1)
    wanted = "a probability between 0 and 1" if kind == "quantile" else "a value of the outcome"
    refusal = DataError(f"For kind={kind!r}, at must be {wanted} or a list of them, not {at!r}.")
    try:
        points = np.atleast_1d(np.asarray(at, float))
    except (TypeError, ValueError):
        raise refusal from None
    valid = (points > 0) & (points < 1) if kind == "quantile" else ~np.isnan(points)
    if points.ndim > 1 or not points.size or not valid.all():
        raise refusal
    return points


def new_rows(dataset: Sample, data: Any) -> tuple[pd.Index, Mask, Designs | None]:
    """Return the rows' labels, which rows are complete, and the predictors of those."""
    source = as_frame(data)
    # Without its grouping column, a row belongs to a new group.
    absent = {name for each in dataset.groups for name in each.by} - set(map(str, source.columns))
    names = [name for name in dataset.columns if name not in absent]
    frame = select(source, names)
    complete = ~Table.of(frame).missing(names)
    return frame.index, complete, dataset.apply(frame[complete]) if complete.any() else None


def _summarise(
    fit: "RegressionFit",
    draws: Draws,
    designs: Designs,
    kind: str,
    points: Floats,
    tails: Floats,
    labels: pd.Index,
) -> Floats:
    """Return the estimate and both ends, shaped (rows, points, 3)."""
    designs, draws, estimates = _with_a_new_group(fit, designs, draws)
    found, lacking = np.empty((len(labels), len(points), 3)), np.zeros(len(labels))
    is_posterior, count = fit.diagnostics is not None, len(draws.values)
    # Order statistics, since interpolation fails at an infinite draw and between counts.
    low, middle = int(tails[0] * count), count // 2
    for rows in blocks(len(labels), count):
        law, best = law_of(fit, draws, rows, designs), law_of(fit, estimates, rows, designs)
        if kind == "mean":
            lacking[rows] = law.lacks_mean().mean(axis=0)
            if np.any(lacking[rows] >= 0.5 if is_posterior else best.lacks_mean()):
                raise NoEstimateError(
                    f"The mean does not exist, because {_heavy_tail(fit)}. Ask for the median, "
                    "with kind='quantile' and at=0.5."
                )
        for column, point in enumerate(points):
            values = np.ascontiguousarray(_evaluate(law, kind, point).T)
            values.sort(axis=1)
            if not is_posterior:
                estimate = _evaluate(best, kind, point)[0]
            else:
                estimate = values[:, middle] if _is_unstable(fit, kind) else values.mean(axis=1)
            found[rows, column] = np.column_stack([estimate, values[:, low], values[:, -1 - low]])
    if lacking.max() >= NOTABLE_SHARE:
        treatment = "an infinite mean" if fit.family.log_link else "their centre in its place"
        warnings.warn(
            f"The mean may not exist: in up to {lacking.max():.0%} of the draws, "
            f"{_heavy_tail(fit)}. Those draws give {treatment}. The median is safer.",
            FitWarning,
            stacklevel=4,
        )
    return found


def _with_a_new_group(
    fit: "RegressionFit", designs: Designs, draws: Draws
) -> tuple[Designs, Draws, Draws]:
    """Add one level to each grouping, with effects drawn from the spread, and 0 as estimates.

    Each row is summarised alone, so all unseen groups can share it.
    """
    estimates, rng = fit.parameter_estimates, generator(fit.seed)
    groups, drawn, estimated = list(designs.groups), list(draws.effects), list(estimates.effects)
    for at, root in enumerate(fit.regression.group_roots(draws.values)):
        known, noise = drawn[at].shape[1], rng.standard_normal(root.shape[:2])
        if groups[at].index.max() >= known:
            effects = np.einsum("dij,dj->di", root, noise)
            effects = (effects - effects.mean(axis=0))[:, None]
            groups[at] = replace(groups[at], index=np.minimum(groups[at].index, known))
            drawn[at] = np.concatenate([drawn[at], effects], axis=1)
            estimated[at] = np.pad(estimated[at], [(0, 0), (0, 1), (0, 0)])
    return (
        Designs(designs.mean, designs.scale, groups),
        Draws(draws.values, drawn),
        Draws(estimates.values, estimated),
    )


def _evaluate(law: Law, kind: str, point: float) -> Floats:
    if kind == "mean":
        return law.mean()
    if kind == "quantile":
        return law.quantile(point)
    if kind == "survival":
        return np.exp(law.log_after(point))
    return np.exp(law.log_mass(-np.inf, np.floor(point) if law.family.discrete else point))


def _is_unstable(fit: "RegressionFit", kind: str) -> bool:
    """Tell whether a few extreme draws could rule the posterior mean, which may be infinite."""
    if kind == "quantile":
        return fit.family.log_link or fit.family.shape is not None
    return kind == "mean" and fit.family.log_link


def _heavy_tail(fit: "RegressionFit") -> str:
    _, cause = fit.family.no_mean or (None, None)
    return f"the {fit.family.name} family's {cause}"
