"""The likelihood with one effect for each group integrated out."""

from dataclasses import dataclass
from itertools import count

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.inference.target import differenced_hessian
from coarse_pp.regression.groups.hierarchy import Hierarchy

# The trapezoid rule's error is about squared when its step is halved. So once two steps agree
# this well, the finer is right to 1e-10.
FIRST_STEP, AGREEMENT, MOST_HALVINGS = 0.5, 1e-5, 5
NEGLIGIBLE = 1e-12
# Nodes are evenly spaced within this many standard deviations of the mode, then ever wider.
EVEN_REACH = 3.0


@dataclass(frozen=True, eq=False)
class Marginal:
    """The marginal log-likelihood of a hierarchy with one grouping and one effect.

    Each group's integral is centred and scaled at its own mode. The trapezoid rule refines and
    extends until the integrals settle, which a fixed Gauss-Hermite rule would not do for a group
    that is censored throughout, whose integrand is a sharp edge beside a wide tail.
    """

    hierarchy: Hierarchy

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value, and the gradient as the mean slope given each group's data."""
        likelihood, (basis,) = self.hierarchy.likelihood, self.hierarchy.bases
        with np.errstate(all="ignore"):
            groups = _Groups(self.hierarchy, point)
            values, _, rows = groups.integrate()
            in_sd = [rows[0] @ likelihood.weights] * basis.free.sum()
            return values.sum(), np.append(likelihood.pull_back(rows[1:]), in_sd)

    def hessian(self, point: Floats) -> Floats:
        """Return the matrix of second derivatives."""
        return differenced_hessian(self, point)

    def effects(self, point: Floats) -> Floats:
        """Return the mean and the standard deviation of each group's effect, stacked."""
        with np.errstate(all="ignore"):
            groups = _Groups(self.hierarchy, point)
            return groups.sd * groups.integrate()[1]


class _Groups:
    """Each group's integrand at one point, over its effect in standard deviations."""

    def __init__(self, hierarchy: Hierarchy, point: Floats) -> None:
        (basis,), (part,) = hierarchy.bases, hierarchy.parts
        self.likelihood, self.index = hierarchy.likelihood, basis.spread.grouping.index
        self.mu, *self.others = self.likelihood.predictors(point)
        self.sd = basis.root(point[part]).item()
        self.loadings, self.size = self.sd * basis.columns[:, 0], basis.shape[0]

    def integrate(self) -> tuple[Floats, Floats, Floats]:
        """Return the log integrals, the effects' means and spreads, and the rows' mean slopes.

        The slopes are in log sd, and then in the three predictors.
        """
        modes, peaks, widths = self._modes()
        moments, slopes = np.zeros((3, self.size)), np.zeros((4, len(self.index)))

        def sweep(first: float, stride: float) -> None:
            for at in (first + stride * n for n in count()):
                moves = widths * EVEN_REACH * np.sinh(at / EVEN_REACH)
                values, rows = self._log_integrand(modes + moves)
                masses = np.nan_to_num(np.exp(values - peaks)) * np.cosh(at / EVEN_REACH)
                rows[0] = rows[1] * self.loadings * (modes + moves)[self.index]
                moments[:] += [masses, masses * moves, masses * moves**2]
                slopes[:] += np.nan_to_num(rows * masses[self.index])
                if not masses.max() > NEGLIGIBLE:
                    return

        step = 2 * FIRST_STEP
        sweep(0, step)
        sweep(-step, -step)
        for _ in range(MOST_HALVINGS):
            coarse = moments[0].copy()
            sweep(step / 2, step)
            sweep(-step / 2, -step)
            step /= 2
            if not np.abs(2 * coarse / moments[0] - 1).max() > AGREEMENT:
                break
        values = peaks + np.log(moments[0] * step * widths / np.sqrt(2 * np.pi))
        shift, square = moments[1:] / moments[0]
        spreads = np.sqrt(np.maximum(square - shift**2, 0))
        return values, np.array([modes + shift, spreads]), slopes / moments[0, self.index]

    def _predictors(self, effects: Floats) -> list[Floats]:
        return [self.mu + self.loadings * effects[self.index], *self.others]

    def _total(self, rows: Floats) -> Floats:
        return np.bincount(self.index, rows * self.likelihood.weights, self.size)

    def _log_integrand(self, effects: Floats) -> tuple[Floats, Floats]:
        rows = self.likelihood.rows(self._predictors(effects))
        return self._total(rows[0]) - effects**2 / 2, rows

    def _modes(self) -> tuple[Floats, Floats, Floats]:
        """Return each integrand's mode, log height and width, by Newton steps that only climb."""
        modes, trust = np.zeros(self.size), np.ones(self.size)
        peaks, rows = self._log_integrand(modes)
        slopes = self._total(rows[1] * self.loadings)
        for _ in range(200):
            bends = self.likelihood.differences(self._predictors(modes), 0)[1]
            precisions = 1 + np.maximum(-self._total(bends * self.loadings**2), 0)
            steps = trust * (slopes / precisions).clip(-2 - np.abs(modes), 2 + np.abs(modes))
            if not np.max(steps**2 * precisions) > 1e-3:
                break
            values, rows = self._log_integrand(modes + steps)
            better = values > peaks
            modes, peaks = np.where(better, modes + steps, modes), np.fmax(values, peaks)
            slopes = np.where(better, self._total(rows[1] * self.loadings) - modes, slopes)
            trust = np.where(better, np.minimum(2 * trust, 1), trust / 4)
        return modes, peaks, precisions**-0.5
