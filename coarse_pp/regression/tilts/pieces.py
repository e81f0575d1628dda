"""Cutting each coarse set into pieces, with a score for how high each lies in its set."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.labels import LabelSets
from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.errors import DataError, suggestion
from coarse_pp.families.categorical import Categorical
from coarse_pp.families.cumulative import Ordinal
from coarse_pp.families.family import Family
from coarse_pp.families.tilted import Pieces, Tilted, summed
from coarse_pp.families.univariate import Univariate
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.answers.layers import Choices
from coarse_pp.regression.likelihood import Likelihood
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws, blocks

# The quantiles at which a set is cut, under the fitted distribution inside it.
CUTS = np.array([0.003, 0.03, 0.15, 0.3, 0.5, 0.7, 0.85, 0.97, 0.997])[:, None]
# A set is also cut this share of its width from each end, so that a great tilt can reach the end.
SLIVER = 1e-4
# The mean of these two quantiles of a piece is close to its own.
GAUSS = 0.5 + np.array([-1, 1])[:, None, None] / 12**0.5


class Cut(NamedTuple):
    """Sets in pieces, with the family that gives the pieces their masses.

    If every set is bounded, `typical` has a value in each piece, and that of each uncut row.
    """

    pieces: Pieces
    plain: Family
    typical: tuple[Floats, Floats] | None


type Cutter = Callable[[Regression, Draws, Mask], Cut]


def cutter(regression: Regression, label: Any = None, column: str | None = None) -> Cutter:
    """Return the function that cuts the outcome's sets, or those of a coarse predictor.

    It takes a regression on any rows, the estimates, and a mask of the rows to cut.
    """
    family, dataset = regression.family, regression.dataset
    names, labels = [each.reading.name for each in dataset.coarse], getattr(family, "labels", [])
    if label is not None and (column is not None or not isinstance(family, Categorical)):
        raise DataError("label= applies only to the outcome of a fit of labels. Leave it out.")
    if column is None and names and label is None and not has_coarse_outcome(regression):
        column = names[0]
    if column in names:
        return partial(_cut_predictor, names.index(column))
    if column not in (None, dataset.outcome):
        hint = suggestion(column, [dataset.outcome, *names])
        raise DataError(f"{column!r} is neither the outcome nor a coarse predictor. {hint}")
    if not isinstance(family, Categorical):
        return _cut_outcome
    if label not in labels:
        raise DataError(
            "Labels have no up and down, so name the one that a tilt favours, as in "
            f"label={labels[-1]!r}. {suggestion(label or '', map(str, labels))}"
        )
    return partial(_cut_labels, labels.index(label))


def has_coarse_outcome(regression: Regression) -> bool:
    """Tell whether the set of some row's outcome holds more than one value."""
    observed = regression.dataset.observed
    return bool(
        np.any(observed.sizes > 1 if isinstance(observed, LabelSets) else ~observed.is_exact)
    )


class _Split(NamedTuple):
    """The pieces of the rows that are cut. The other arrays are shaped (cut rows, pieces)."""

    is_cut: Mask
    sets: Any
    log_chances: Floats
    positions: Floats
    typical: tuple[Floats, Floats] | None


def _cut_outcome(regression: Regression, estimates: Draws, chosen: Mask) -> Cut:
    return _scored(regression, estimates, _split(regression.at_stand_ins, estimates, chosen))


def _cut_predictor(at: int, regression: Regression, estimates: Draws, chosen: Mask) -> Cut:
    model = regression.models[at]
    own = Draws(estimates.values[:, list(map(regression.names.index, model.names))], [])
    return _scored(regression, estimates, _split(model, own, chosen), at)


def _cut_labels(label: int, regression: Regression, estimates: Draws, chosen: Mask) -> Cut:
    """Cut into the label at this position and the rest, the chosen sets that hold both."""
    mask = regression.dataset.observed.mask()
    is_cut = chosen & mask[:, label] & (mask.sum(axis=1) > 1)
    is_label = np.arange(mask.shape[1]) == label
    parts = mask[is_cut, None] & np.array([~is_label, is_label])
    sets, zeros = LabelSets.from_mask(parts.reshape(-1, mask.shape[1])), np.zeros(parts.shape[:2])
    typical = (positions := zeros + np.arange(2.0)), mask[:, label] * 1.0
    split = _Split(is_cut, sets, zeros, positions, typical if chosen.all() else None)
    return _scored(regression, estimates, split)


@np.errstate(all="ignore")
def _split(regression: Regression, estimates: Draws, chosen: Mask) -> _Split:
    """Cut the chosen intervals that are not exact, at quantiles of the fitted distribution."""
    observed, family = regression.dataset.observed, cast(Univariate, regression.family)
    lower, upper = observed.lower.clip(family.floor), observed.upper.clip(max=family.ceiling)
    rows = np.flatnonzero(is_cut := chosen & (lower < upper))
    law = Law(family, family.natural([each[0] for each in regression.eta(estimates)])).cells(is_cut)
    first, last = _ends(law, lower[rows], upper[rows])
    is_piece = (first <= last if family.discrete else first < last) & (first < np.inf)
    first, last = np.where(is_piece, first, lower[rows]), np.where(is_piece, last, upper[rows])
    log_chances = np.where(is_piece, _log_chances(regression, law, rows, first, last), -np.inf)
    sets = observed[rows.repeat(len(first))]._narrowed(first.T.ravel(), last.T.ravel())
    positions = ((first + last) / 2 - lower[rows]) / (upper - lower)[rows]
    is_bounded = chosen.all() and np.isfinite(upper - lower).all()
    typical = (law.within(first, last, GAUSS).mean(axis=0).T, upper) if is_bounded else None
    if typical and isinstance(family, Ordinal):  # Its sets count the levels from 0.
        inner, exact = (
            np.interp(each, range(len(family.levels)), family.scores) for each in typical
        )
        typical = inner, exact
    return _Split(is_cut, sets, log_chances.T, positions.T, typical)


def _ends(law: Law, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Return the ends of the pieces, shaped (pieces, rows). Some may be empty."""
    margin = SLIVER * (upper - lower)
    near = np.where(np.isfinite(margin), [lower + margin, upper - margin], upper)
    cuts = np.sort(np.vstack([law.within(lower, upper, CUTS), near]), axis=0)
    cuts = np.minimum(cuts, law.last_failure)
    if law.family.discrete:  # Each count of a short range is a piece.
        each = lower + np.arange(len(cuts))[:, None]
        cuts = np.where(upper - lower <= len(cuts), each, np.floor(cuts))
    return np.vstack([lower, cuts + law.family.discrete]), np.vstack([cuts.clip(max=upper), upper])


def _log_chances(
    regression: Regression, law: Law, rows: Indices, first: Floats, last: Floats
) -> Any:
    """Return the chance of a row's set given a value in each piece, up to a factor for each row.

    It is the same throughout a plain interval, but falls towards the ends of a delay's.
    """
    if (count := Choices.count(regression)) == 1:
        return 0.0
    found = np.empty(first.shape)
    for part in blocks(len(rows), count * len(first)):
        own = Law(law.family, [each[part] for each in law.values])
        lower, upper, _, _, logs = (
            each[:, None] for each in Choices.of(regression, own, rows[part])
        )
        start, end = first[:, part], last[:, part]
        shares = own.log_mass(np.maximum(start, lower), np.minimum(end, upper))
        shares -= own.log_mass(lower, upper)
        if not law.family.discrete:  # An exact value lies in one piece.
            shares = np.where(lower == upper, np.log((start < upper) & (upper <= end)), shares)
        found[:, part] = np.logaddexp.reduce(np.fmax(logs + shares, -np.inf))
    return np.fmax(found - law.log_mass(first, last), -np.inf)


@np.errstate(all="ignore")
def _scored(regression: Regression, estimates: Draws, split: _Split, at: int | None = None) -> Cut:
    """Score the pieces from 0 for the lowest to 1 for the highest.

    A score averages the piece's rank under the fit with its position in the set. An open set has
    only ranks, and ranks alone would never reach an end that the fit thinks remote.
    """
    is_cut, sets, log_chances, positions, typical = split
    likelihood, plain = regression.likelihood, regression.family
    if regression.joining and is_cut.any():
        joint = _narrowed(regression, np.flatnonzero(is_cut).repeat(positions.shape[1]), sets, at)
        plain, sets, typical = joint.family, joint.sets, None
    pieces = Pieces(likelihood.sets, is_cut, sets, log_chances, positions)
    if not is_cut.any():
        return Cut(pieces, plain, None)
    values = likelihood.family.natural([each[0] for each in regression.every_eta(estimates)])
    logs = Tilted(likelihood.family, plain, 0).of_pieces(pieces, values, slice(0, None))[0]
    chances, is_possible = summed(logs)[1], logs > -np.inf
    scores = chances.cumsum(axis=1) - chances / 2
    scores += np.where(np.isfinite(positions).all(axis=1, keepdims=True), positions, 0)
    scores -= scores.min(axis=1, keepdims=True, where=is_possible, initial=2)
    scores /= scores.max(axis=1, keepdims=True, where=is_possible, initial=1e-300)
    log_chances = np.where(is_possible, log_chances, -np.inf)
    pieces = replace(pieces, log_chances=log_chances, scores=np.where(is_possible, scores, 0))
    return Cut(pieces, plain, typical)


def _narrowed(regression: Regression, rows: Indices, sets: Any, at: int | None) -> Likelihood:
    """Return the joint likelihood of some rows, with other sets of the outcome or a predictor."""
    dataset = regression.take(rows, np.ones(len(rows))).dataset
    if at is None:
        dataset = replace(dataset, observed=sets)
    else:
        dataset.coarse[at] = replace(dataset.coarse[at], sets=sets)
    # A window's mass changes with the predictors. That of a delay does not suit plain pieces.
    is_alike = at is not None or type(dataset.window) is Intervals
    window = dataset.window if is_alike else None
    return Regression(regression.family, replace(dataset, window=window)).likelihood
