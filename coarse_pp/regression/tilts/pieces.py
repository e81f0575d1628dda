"""Cutting each coarse set into pieces, with a score for how high each lies in its set."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from coarse_pp.data.labels import LabelSets
from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.errors import DataError, suggestion
from coarse_pp.families.categorical import Categorical
from coarse_pp.families.family import Family
from coarse_pp.families.tilted import Pieces, Tilted, summed
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.answers.layers import Choices
from coarse_pp.regression.specification import Regression

# The quantiles at which a set is cut, under the fitted distribution inside it.
CUTS = np.array([0.003, 0.03, 0.15, 0.3, 0.5, 0.7, 0.85, 0.97, 0.997])[:, None]
# A set is also cut this share of its width from each end, so that a great tilt can reach the end.
SLIVER = 1e-4


class Cut(NamedTuple):
    """Sets in pieces. If every set is bounded, `typical` has a value for each piece and row."""

    pieces: Pieces
    typical: tuple[Floats, Floats] | None


def cutter(family: Family, label: Any = None) -> Callable[[Regression, list[Floats], Mask], Cut]:
    """Return the function that cuts a family's sets. Labels are cut into one and the rest."""
    if not isinstance(family, Categorical):
        if label is not None:
            raise DataError("label= applies only to a fit of labels. Leave it out.")
        return _cut_intervals
    if label not in family.labels:
        raise DataError(
            "Labels have no up and down, so name the one that a tilt favours, as in "
            f"label={family.labels[-1]!r}. {suggestion(label or '', map(str, family.labels))}"
        )
    return partial(_cut_labels, family.labels.index(label))


@np.errstate(all="ignore")
def _cut_intervals(regression: Regression, values: list[Floats], chosen: Mask) -> Cut:
    """Cut the chosen rows that are not exact, given the rows' parameters."""
    observed, family = regression.dataset.observed, regression.family
    whole = Law(family, values)  # type: ignore[arg-type]
    floor, ceiling = whole.family.floor, whole.family.ceiling
    lower, upper = observed.lower.clip(floor), observed.upper.clip(max=ceiling)
    is_cut = chosen & (lower < upper)
    law, rows = whole.cells(is_cut), np.flatnonzero(is_cut)
    first, last = _ends(law, lower[rows], upper[rows])
    is_piece = (first <= last if family.discrete else first < last) & (first < np.inf)
    first, last = np.where(is_piece, first, lower[rows]), np.where(is_piece, last, upper[rows])
    log_chances = np.where(is_piece, _log_chances(regression, law, rows, first, last), -np.inf)
    parts = observed[rows.repeat(len(first))]._narrowed(first.T.ravel(), last.T.ravel())
    positions = ((first + last) / 2 - lower[rows]) / (upper - lower)[rows]
    pieces = _scored(regression, values, is_cut, parts, log_chances.T, positions.T)
    if not (chosen.all() and np.isfinite(upper - lower).all()):
        return Cut(pieces, None)
    return Cut(pieces, (law.within(first, last, 0.5).T, upper))


def _cut_labels(label: int, regression: Regression, values: list[Floats], chosen: Mask) -> Cut:
    """Cut into the label at this position and the rest, the chosen sets that hold both."""
    mask = regression.dataset.observed.mask()
    is_cut, is_label = chosen & mask[:, label] & (mask.sum(axis=1) > 1), np.arange(mask.shape[1])
    is_label = is_label == label
    parts = mask[is_cut, None] & np.array([~is_label, is_label])
    sets, zeros = LabelSets.from_mask(parts.reshape(-1, mask.shape[1])), np.zeros(parts.shape[:2])
    typical = zeros + np.arange(2), mask[:, label] * 1.0
    pieces = _scored(regression, values, is_cut, sets, zeros, typical[0])
    return Cut(pieces, typical if chosen.all() else None)


def _ends(law: Law, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Return the ends of the pieces, shaped (pieces, rows). Some may be empty."""
    margin = SLIVER * (upper - lower)
    near = np.where(np.isfinite(margin), [lower + margin, upper - margin], upper)
    cuts = np.sort(np.vstack([law.within(lower, upper, CUTS), near]), axis=0)
    cuts = np.floor(cuts) if law.family.discrete else np.minimum(cuts, law.last_failure)
    return np.vstack([lower, cuts + law.family.discrete]), np.vstack([cuts.clip(max=upper), upper])


def _log_chances(
    regression: Regression, law: Law, rows: Indices, first: Floats, last: Floats
) -> Any:
    """Return the chance of a row's set given a value in each piece, up to a factor for each row.

    It is the same throughout a plain interval, but falls towards the ends of a delay's.
    """
    choices = Choices.of(regression, law, rows)
    if len(choices.lower) == 1:
        return 0.0
    total = np.full(first.shape, -np.inf)
    for lower, upper, _, _, log_chance in zip(*choices, strict=True):
        shared = law.log_mass(np.maximum(first, lower), np.minimum(last, upper))
        share = np.where(lower == upper, np.log((first < upper) & (upper <= last)), 0)
        share = np.where(
            (lower < upper) | law.family.discrete, shared - law.log_mass(lower, upper), share
        )
        total = np.logaddexp(total, np.where(log_chance > -np.inf, log_chance + share, -np.inf))
    return np.nan_to_num(total - law.log_mass(first, last), nan=-np.inf, neginf=-np.inf)


@np.errstate(all="ignore")
def _scored(
    regression: Regression,
    values: list[Floats],
    is_cut: Mask,
    parts: Any,
    log_chances: Floats,
    positions: Floats,
) -> Pieces:
    """Score the pieces from 0 for the lowest to 1 for the highest.

    A score averages the piece's rank under the fit with its position in the set. An open set has
    only ranks, and ranks alone would never reach an end that the fit thinks remote.
    """
    likelihood = regression.likelihood
    pieces = Pieces(likelihood.sets, is_cut, parts, log_chances, positions)
    if not is_cut.any():
        return pieces
    untilted = Tilted(likelihood.family, regression.family, 0)
    logs = untilted.of_pieces(pieces, values, slice(0, None))[0]
    chances, is_possible = summed(logs)[1], logs > -np.inf
    scores = chances.cumsum(axis=1) - chances / 2
    scores += np.where(np.isfinite(positions).all(axis=1, keepdims=True), positions, 0)
    scores -= scores.min(axis=1, keepdims=True, where=is_possible, initial=2)
    scores /= scores.max(axis=1, keepdims=True, where=is_possible, initial=1e-300)
    log_chances = np.where(is_possible, log_chances, -np.inf)
    return replace(pieces, log_chances=log_chances, scores=np.where(is_possible, scores, 0))
