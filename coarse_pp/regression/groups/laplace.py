"""Laplace's approximation to the integral over the effects' scores, and its exact gradient."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.kernels.sparse import add_scaled, differences
from coarse_pp.regression.groups.layout import EffectLayout, PrecisionFactor
from coarse_pp.regression.likelihood import Likelihood

# A row's curvature is a second difference over this share of its width. The same difference of its
# slopes is then exactly the curvature's derivative, so no family needs third derivatives.
STEP = 1e-2
# The mean squared distance from the mode, in standard deviations, at which a search ends.
# Differences of the gradient need it so small. Past the second, rounding may stop it.
SETTLED, ROUNDING = 1e-17, 1e-9
# An old factor serves for as long as each step cuts that distance by this much.
QUICK = 1e-3
MOST_STEPS, MOST_HALVINGS = 200, 40


class Slopes(NamedTuple):
    """The slopes of a log integral in the things that an `Expansion` is made of."""

    eta: Floats
    loadings: list[Floats]
    scores: Floats
    precision: Floats


@dataclass(frozen=True, eq=False)
class Integrand:
    """The joint density of the rows and the scores, given the predictors with no effects."""

    likelihood: Likelihood
    layout: EffectLayout
    predictors: list[Floats]
    loadings: list[Floats]

    def at(self, scores: Floats) -> tuple[float, list[Floats], Floats]:
        """Return the log density, the predictors, and the rows' weighted log masses and slopes."""
        eta = list(self.predictors)
        for at, moves in zip(
            self.layout.predictors, self.layout.moves(self.loadings, scores), strict=True
        ):
            eta[at] = eta[at] + moves
        rows = self.rows(eta)
        return (
            np.nan_to_num(rows[0].sum() - scores @ scores / 2, nan=-np.inf, neginf=-np.inf),
            eta,
            rows,
        )

    def rows(self, eta: list[Floats]) -> Floats:
        """Return the rows' weighted log masses and slopes."""
        rows = self.likelihood.rows(eta)
        if self.likelihood.is_weighted:
            rows *= self.likelihood.weights
        return np.ascontiguousarray(rows)

    @np.errstate(all="ignore")
    def expansion(self, near: "Expansion | None" = None) -> "Expansion | None":
        """Find the mode by Newton's method, from that of a `near` integrand if there is one."""
        layout, found, last = self.layout, None, np.inf
        scores, factor = (near.scores, near.factor) if near else (np.zeros(layout.size), None)
        height, eta, rows = self.at(scores)
        for _ in range(MOST_STEPS if np.isfinite(height) else 0):
            if factor is None:
                if (found := self._expanded(scores, height, eta, rows)) is None:
                    break
                factor = found.factor
            slopes = layout.totals(self.loadings, rows[1:]) - scores
            step = factor.solve(slopes)
            distance = slopes @ step / layout.size
            is_settled = distance < SETTLED or last / 4 < distance < ROUNDING
            if found and is_settled:
                return found
            if not found and (is_settled or distance > QUICK * last):
                factor = None
                continue
            for _ in range(MOST_HALVINGS if found else 1):
                trial = self.at(scores + step)
                if trial[0] > height - (1e-12 * abs(height) if distance > ROUNDING else 1):
                    scores, (height, eta, rows), found, last = scores + step, trial, None, distance
                    break
                step /= 2
            else:
                if found:
                    return found
                factor = None
        return self.expansion() if near else None

    def _expanded(
        self, scores: Floats, height: float, eta: list[Floats], rows: Floats
    ) -> "Expansion | None":
        moved, likelihood = self.layout.predictors, self.likelihood
        widths = likelihood.family.widths(likelihood.sets, eta)
        steps = [(eta[at] + STEP * widths[at]) - eta[at] for at in moved]

        def either_side(*slots: int) -> list[Floats]:
            changes = {moved[slot]: steps[slot] for slot in slots}
            return [
                self.rows(
                    [e + side * changes[at] if at in changes else e for at, e in enumerate(eta)]
                )
                for side in (1, -1)
            ]

        firsts, diagonal = zip(*map(either_side, range(len(moved))), strict=True)
        for step, above, below in zip(steps, firsts, diagonal, strict=True):
            differences(rows, above, below, step)
        # One predictor needs no copy.
        bends = (np.array(firsts) if moved[1:] else firsts[0][None])[:, 1:]
        seconds = np.array([diagonal] * len(moved)) if moved[1:] else diagonal[0][None, None]
        for a, b in combinations(range(len(moved)), 2):
            both = 2 * rows - np.add(*either_side(a, b))
            both -= seconds[a, a] * steps[a] ** 2 + seconds[b, b] * steps[b] ** 2
            seconds[a, b] = seconds[b, a] = both / (2 * steps[a] * steps[b])
        if not np.isfinite(seconds.sum()):  # A row at the edge of what is possible
            seconds, bends = (np.nan_to_num(each, posinf=0, neginf=0) for each in (seconds, bends))
        for _ in range(2):
            precision = self.layout.precision(self.loadings, seconds[:, :, 0])
            if np.all((factor := self.layout.factor(precision)).pivots > 0):
                return Expansion(self, scores, height, eta, rows, bends, seconds, precision, factor)
            # Away from the mode, heavy tails may curve the wrong way.
            seconds *= np.eye(len(moved))[..., None, None] * (seconds[:, :, :1] > 0)
        return None


@dataclass(frozen=True, eq=False)
class Expansion:
    """An integrand at its mode, the `scores`, where it has this `height`.

    Attributes
    ----------
    bends : ndarray
        The weighted slopes' derivatives, shaped (predictors with effects, predictors, rows).
    seconds : ndarray
        Minus the second derivatives of `rows`, in each two predictors that have effects.
    precision : ndarray
        The entries of the scores' precision matrix, of which `factor` is the factor.
    """

    integrand: Integrand
    scores: Floats
    height: float
    eta: list[Floats]
    rows: Floats
    bends: Floats
    seconds: Floats
    precision: Floats
    factor: PrecisionFactor

    @property
    def layout(self) -> EffectLayout:
        """Which rows each score moves."""
        return self.integrand.layout

    @property
    def loadings(self) -> list[Floats]:
        """For each basis, what a unit of each score adds to each row."""
        return self.integrand.loadings

    @property
    def curvatures(self) -> Floats:
        """Minus each row's weighted second derivatives, in each two predictors with effects."""
        return self.seconds[:, :, 0]

    @property
    def is_normal(self) -> bool:
        """Whether no row's curvature changes with its effects, so that Laplace's value is exact."""
        changes = np.abs(self.seconds[:, :, 1:][:, :, self.layout.predictors])
        sizes = np.abs(self.curvatures)[:, :, None] ** 1.5 / self.integrand.likelihood.weights**0.5
        return bool(np.all(changes < 1e-7 * sizes))

    def laplace(self) -> tuple[float, Slopes]:
        """Return Laplace's log integral, and its slopes with all else held."""
        zeros = [np.zeros(each.shape) for each in self.loadings]
        slopes = Slopes(self.rows[1:].copy(), zeros, -self.scores, -self.factor.inverse() / 2)
        return self.height - self.factor.log_det / 2, slopes

    def pull_back(self, slopes: Slopes) -> tuple[Floats, list[Floats]]:
        """Return the whole slopes in the predictors and the loadings, as the mode moves too.

        The latter overwrite those in `slopes`, since they are the largest arrays of a fit.
        """
        layout, loadings, in_loadings = self.layout, self.loadings, slopes.loadings
        in_curvatures = layout.pull_back(loadings, self.curvatures, slopes.precision, in_loadings)
        in_eta = slopes.eta + np.einsum("abr,abkr->kr", in_curvatures, self.seconds[:, :, 1:])
        # The integrand is level at the mode, so the implicit function theorem gives its moves.
        drift = self.factor.solve(slopes.scores + layout.totals(loadings, in_eta))
        in_eta += np.einsum("ar,akr->kr", layout.moves(loadings, drift), self.bends)
        parts = zip(
            layout.indices, layout.slots, *map(layout.split, (self.scores, drift)), strict=True
        )
        for at, (index, slot, scores, moves) in enumerate(parts):
            own = layout.predictors[slot]
            add_scaled(index, scores, in_eta[own], in_loadings[at])
            add_scaled(index, moves, self.rows[1 + own], in_loadings[at])
        return in_eta, in_loadings
