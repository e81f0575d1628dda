"""Draws of a mode's variance parameters, and of the coefficients and effects that go with them.

The draws fall into classes of similar variance parameters. Each class has one `Conditional`.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from coarse_pp.data.types import Floats, Indices, Rows
from coarse_pp.inference.coordinates import standardised
from coarse_pp.regression.groups.centring import Centring
from coarse_pp.regression.groups.effects import Conditional, Deferred
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws, blocks
from coarse_pp.results.uncertainty import Uncertainty

# Classes are split until their sds differ by about the first share, or in a large table the second.
ALIKE, LARGE = (0.03, 0.1), 250_000
# Each class costs a search over the table, so there are only enough to cover so many rows in all.
CLASS_ROWS, CLASSES = 1_000_000, (8, 40)


class _DeferredDraws(Draws):
    """Draws whose effects cost nothing to an answer that does not read them."""

    def take(self, chosen: Rows) -> Draws:
        effects: Any = Deferred(len(self.effects), lambda: [x[chosen] for x in self.effects])
        return replace(self, values=self.values[chosen], effects=effects)


def draws_with_effects(
    centring: Centring,
    known: Uncertainty,
    fixed: Collection[str],
    values: Floats,
    scatter: Floats,
    columns: Indices,
) -> Draws:
    """Widen the coefficients as each draw's variances imply, and let the effects follow.

    `known` and `values` are as the `centring` has them. `scatter` is the part of the coefficients
    at `columns` that goes with no variance parameter.
    """
    regression = centring.regression
    _draw_from_limits(regression, known, fixed, values)
    _mend_correlations(regression, values)
    classes = _classes(regression, known, values)
    if len(columns) and len(classes) > 1:
        values[:, columns] += _widened(regression, known, classes, scatter, columns) - scatter
    effects: Any = Deferred(
        len(regression.spreads), partial(_effects, centring, known, values, classes)
    )
    return _DeferredDraws(centring.values(values, -1), effects)


def _draw_from_limits(
    regression: Regression, known: Uncertainty, fixed: Collection[str], values: Floats
) -> None:
    """Give draws to each sd at 0 and each correlation at 1 or -1 that has no profile.

    Their distance from the limit is half-normal, and seldom lowers the log-likelihood by over 2.
    """
    rows = [name for each in regression.spreads for name in each.names if name not in fixed]
    if not (
        places := [at for at in map(regression.names.index, rows) if not np.ptp(values[:, at])]
    ):
        return
    top = Conditional.at(regression, known.estimates)
    for at in places:
        shares = (np.random.default_rng([2, at]).permutation(len(values)) + 0.5) / len(values)
        limit = top.values[at]
        if known.table["link"].iloc[at] == "log":
            steps = _least_sd(top, regression.names[at]) * 2.0 ** np.arange(12)
            values[:, at] = limit + _reach(top, at, steps) / 2 * ndtri(0.5 + shares / 2)
        elif abs(limit) == 1:
            scale = _reach(top, at, -limit * 4.0 ** np.arange(-7, 0.6, 0.5)) / 2
            values[:, at] = limit + scale * ndtri(0.5 + shares * (ndtr(2 / abs(scale)) - 0.5))
        else:  # The data say nothing of the correlation of an effect that does not vary.
            values[:, at] = 2 * shares - 1


def _least_sd(top: Conditional, name: str) -> float:
    """Return an sd that could lower the log-likelihood by 2 only if all groups were the same."""
    spread = next(each for each in top.regression.spreads if name in each.sd_names)
    slot = top.expansion.layout.predictors.index(spread.at)
    column = spread.grouping.design.matrix[:, spread.sd_names.index(name)]
    return 2 / np.sqrt(np.abs(top.expansion.curvatures[slot, slot]) @ column**2)


def _reach(top: Conditional, at: int, steps: Floats) -> float:
    """Return the move of one parameter, among ever longer steps, that costs 2 in log-likelihood."""
    roots, axis = [0.0], np.arange(len(top.values)) == at
    for step in steps:
        drop = top.loglik - Conditional.at(top.regression, top.values + step * axis, top).loglik
        roots.append(np.sqrt(2 * max(drop, roots[-1] ** 2 / 2)))
        if drop > 2:
            break
    return float(np.interp(2, roots, np.append(0, steps)[: len(roots)]))


def _mend_correlations(regression: Regression, values: Floats) -> None:
    """Make valid matrices of correlations that were drawn one by one."""
    for spread in (each for each in regression.spreads if len(each.pairs) > 1):
        own = dict(zip(regression.names, values.T, strict=True))
        root = spread.root_of(own | dict.fromkeys(spread.sd_names, np.ones(len(values))))
        matrices = standardised(root @ root.mT)[1]
        for name, (row, column) in zip(spread.correlation_names, spread.pairs, strict=True):
            own[name][:] = matrices[:, row, column]


def _variances(regression: Regression, known: Uncertainty, values: Floats) -> Floats:
    """Return the scales and correlations, in units in which equal changes matter about equally."""
    links, rows = known.table["link"], [name for each in regression.spreads for name in each.names]
    shared = [each.names[0] for each in regression.predictors if each.is_shared]
    is_scale = (links == "log") & links.index.isin([*rows, *{*shared} - {*regression.limits}])
    scales = values[:, is_scale]
    sizes = np.median(scales, axis=0).clip(1e-300)
    return np.hstack([2 * np.log1p(scales / sizes), values[:, links == "atanh"] / 2])


def _classes(
    regression: Regression, known: Uncertainty, values: Floats
) -> list[tuple[Indices, Floats]]:
    """Return each class's draws, and the parameters that stand for them."""
    variances, found = _variances(regression, known, values), [np.arange(len(values))]
    rows = len(regression.dataset.weights)
    most, alike = np.clip(CLASS_ROWS // rows, *CLASSES), np.interp(rows, [0, LARGE], ALIKE)

    def gaps(members: Indices) -> Floats:
        return variances[members] - variances[members].mean(axis=0)

    squares = [np.sum(gaps(found[0]) ** 2, axis=0)]
    while len(found) < most and np.sum(squares) > alike**2 * len(values):
        at, widest = divmod(int(np.argmax(squares)), variances.shape[1])
        is_above = gaps(members := found[at])[:, widest] > 0
        found[at : at + 1] = halves = members[~is_above], members[is_above]
        squares[at : at + 1] = [np.sum(gaps(each) ** 2, axis=0) for each in halves]
    # Medians of sds and correlations may not go together, so those of one draw stand for all.
    is_own = known.table.index.isin([name for each in regression.spreads for name in each.names])
    middles = [values[each[np.sum(gaps(each) ** 2, axis=1).argmin()]] for each in found]
    return [
        (members, np.where(is_own, middle, np.median(values[members], axis=0)))
        for members, middle in zip(found, middles, strict=True)
    ]


def _conditionals(top: Conditional, classes: list) -> Iterator[tuple[Indices, Conditional]]:
    for members, centre in classes:
        yield members, Conditional.at(top.regression, centre, top)


def _widened(
    regression: Regression, known: Uncertainty, classes: list, scatter: Floats, columns: Indices
) -> Floats:
    """Give centred draws, made at the estimates, the covariance that goes with their class."""
    white, root = np.linalg.qr(scatter)
    # Along these axes the draws have a precision of 1, whatever the predictors' units.
    axes = np.zeros((len(known.table), len(root)))
    axes[columns] = root.T / np.sqrt(len(scatter))
    top = Conditional.at(regression, known.estimates)
    # What the rows do not account for comes from priors, and stays as it is.
    sizes, turn = np.linalg.eigh(top.information(axes))
    priors = turn * (1 - sizes).clip(0) @ turn.T
    white = white @ (turn * np.sqrt(sizes.clip(1)) @ turn.T)
    for members, given in _conditionals(top, classes):
        sizes, turn = np.linalg.eigh(priors + given.information(axes))
        white[members] = white[members] @ (turn / np.sqrt(np.where(sizes > 0, sizes, 1))) @ turn.T
    return white @ root


def _effects(centring: Centring, known: Uncertainty, values: Floats, classes: list) -> list:
    """Draw the effects given the data and each draw of the parameters."""
    regression = centring.regression
    top, rng = Conditional.at(regression, known.estimates), np.random.default_rng([0, 1])
    found = [np.empty((len(values), *each)) for each in top.expansion.layout.shapes]
    # A shape that may be infinite can be so vague that no slope would hold over its draws.
    follows, unlinked = ~known.table.index.isin(regression.limits), known.linked.unlinked
    for members, given in _conditionals(top, classes):
        for some in (members[each] for each in blocks(len(members), top.size, 5_000_000)):
            with np.errstate(invalid="ignore"):
                moves = unlinked(values[some]) - unlinked(given.values)
            moves = np.where(follows & np.isfinite(moves), moves, 0)
            drawn = given.draws(rng.standard_normal((len(some), top.size)), moves)
            for effects, own in zip(found, drawn, strict=True):
                effects[some] = own
    centring.move_back(found)
    return found
