"""Likelihood-ratio intervals for the shares of heaping, which stay honest at and near 0.

Given the other parameters, a row's likelihood is linear in the shares. So their profiles cost no
further masses, and are then stretched by as much as the fit's own standard errors exceed theirs.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import logit, ndtri, softmax, stdtr

from coarse_pp.data.heaps import Heaps
from coarse_pp.data.row_numbers import number_rows
from coarse_pp.data.types import Floats, Indices
from coarse_pp.families.family import PerParameter
from coarse_pp.families.heaped import Heaped, share_names
from coarse_pp.inference.profile import Profile
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.results.uncertainty import Uncertainty

# If every logit has a smaller standard error, Wald's intervals are as good.
SHARP = 0.03
# Rows are pooled if the log ratios of their steps' masses agree to within this.
POOLING = 0.1
# Where a profile is measured, in binomial standard errors either way from its top.
NODES = np.geomspace(0.2, 100, 24)
ROOTS = np.linspace(-6, 6, 1201)
# The shares of these logits are 0 and 1 exactly.
FAR_LOGIT = 1e3
MOST_SWEEPS, SETTLED = 50, 1e-5


@dataclass(frozen=True)
class _Likelihood:
    """The sum of ``weights * log(shares @ masses)``, in which a window has a negative weight."""

    masses: Floats
    weights: Floats

    def __call__(self, shares: Floats) -> Floats:
        return np.log(np.maximum(shares @ self.masses, 1e-300)) @ self.weights

    def climbed(self, shares: Floats, free: Indices) -> Floats:
        """Maximise from each row of shares, by Newton steps that move some from one to another."""
        shares, heights = shares.copy(), self(shares)
        for _ in range(MOST_SWEEPS):
            for gains, loses in combinations(free, 2):
                totals = np.maximum(shares @ self.masses, 1e-100)
                slopes = (self.masses[gains] - self.masses[loses]) / totals
                move = slopes @ self.weights / (slopes**2 @ self.weights.clip(0) + 1e-300)
                move = move.clip(-0.9 * shares[:, gains], 0.9 * shares[:, loses])
                shares[:, gains] += move
                shares[:, loses] -= move
            last, heights = heights, self(shares)
            if not np.abs(heights - last).max() > SETTLED:
                break
        return shares

    def errors(self, shares: Floats, free: Indices) -> Floats:
        """Return the standard errors of the free shares, whose sum stays the same."""
        moves = np.eye(len(shares))[free[1:]] - np.eye(len(shares))[free[:1]]
        slopes = moves @ self.masses / (shares @ self.masses)
        covariance = np.linalg.pinv(slopes * self.weights @ slopes.T)
        return np.sqrt(np.sum(moves * (covariance @ moves), axis=0))

    def profile(self, top: Floats, at: int, free: Indices) -> tuple[Floats, Floats]:
        """Return rising angles, the arcsines of one share's root, and the signed root at each."""
        others, room = free[free != at], top[free].sum()
        centre, unit = np.arcsin(top[at] ** 0.5), 0.5 / np.sqrt(self.weights.clip(0).sum())
        angles = centre + unit * np.concatenate([-NODES, [0], NODES])
        angles = np.unique(angles.clip(0, np.arcsin(min(room, 1) ** 0.5)))
        shares, rest = np.tile(top, (len(angles), 1)), top[others] + 1e-12
        shares[:, at] = np.sin(angles) ** 2
        shares[:, others] = np.outer(room - shares[:, at], rest / rest.sum()).clip(0)
        drops = self(top) - self(self.climbed(shares, others))
        return angles, np.maximum.accumulate(np.sign(angles - centre) * np.sqrt(2 * drops.clip(0)))


@np.errstate(all="ignore")
def share_profiles(fit: FormulaFit, shown: Uncertainty) -> dict[str, Profile]:
    """Profile each share that is free, given what is `shown` of the shares."""
    family, dataset = fit.family, fit.dataset
    table = shown.table.loc[share_names(family.grids)]
    if len(free := np.flatnonzero(~table.index.isin(fit.fixed))) < 2:
        return {}
    estimates, errors = table[["estimate", "std_error"]].to_numpy().T
    if np.all((errors < SHARP * estimates * (1 - estimates))[free]):
        return {}
    values = family.natural([each[0] for each in fit.regression.eta(fit.parameter_estimates)])
    weights = dataset.weights * dataset.counts.sum() / dataset.weights.sum()
    parts = [_pooled(family, dataset.observed, values, weights)]
    if isinstance(dataset.window, Heaps):
        parts.append(_pooled(family, dataset.window, values, -weights))
    likelihood = _Likelihood(*map(np.hstack, zip(*parts, strict=True)))
    stretches = errors / likelihood.errors(estimates, free[estimates[free] > 0])
    is_measured = np.isfinite(stretches) & (errors > 0)
    stretches = np.where(is_measured, stretches, stretches[is_measured].max(initial=1))
    top, found = likelihood.climbed(estimates[None], free)[0], {}
    for at in free.tolist():
        angles, roots = likelihood.profile(top, at, free)
        roots /= stretches[at] if dataset.design else max(stretches[at], 1)
        if shown.df < np.inf:
            roots = -np.sign(roots) * ndtri(stdtr(shown.df, -np.abs(roots)).clip(1e-300))
        shares = np.sin(np.interp(ROOTS, roots, angles)) ** 2
        # A prior may have moved the estimate, which an interval must still hold.
        shares = np.where(ROOTS < 0, shares.clip(max=estimates[at]), shares.clip(estimates[at]))
        logits = logit(shares.clip(0, 1)).clip(-FAR_LOGIT, FAR_LOGIT)
        found[table.index[at]] = Profile(logits, ROOTS, ROOTS, 0 * ROOTS, logits[None])
    return found


def _pooled(
    family: Heaped, sets: Heaps, values: PerParameter, weights: Floats
) -> tuple[Floats, Floats]:
    """Return each step's mass as a multiple of the row's own, for pools of rows, and their weights.

    Pooling by the mean keeps the slopes at the estimates as they are.
    """
    logs = np.full((len(family.order), len(sets)), -np.inf)
    logs[sets.readings.steps, sets.readings.rows] = family.base.masses(
        *family.in_readings(sets, values)
    )[0]
    masses = softmax(logs, axis=0)
    masses /= np.maximum(family.shares(values).ravel() @ masses, 1e-100)
    kinds = number_rows(list(np.rint(np.log(masses.clip(1e-4)) / POOLING)))
    totals = np.bincount(kinds, weights)
    return np.array([np.bincount(kinds, weights * each) for each in masses]) / totals, totals
