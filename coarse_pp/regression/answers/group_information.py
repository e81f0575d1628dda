"""Information with several group effects integrated out, by a normal approximation.

Each row acts as a normal observation of mu whose precision is its curvature. That makes a linear
mixed model, for which the information has a closed form.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from coarse_pp.data.types import Floats
from coarse_pp.formula.dataset import Dataset
from coarse_pp.regression.formula_fit import FormulaFit

# The spreads of several groupings need a dense matrix with a row for each effect.
MAX_DENSE_EFFECTS = 2_000
# The `values_per_effect` that the approximation needs for the coefficients, and for the spreads.
LEAST_VALUES, LEAST_VALUES_FOR_SPREADS = 3.0, 5.0
_STEP = 1e-4


def values_per_effect(dataset: Dataset, observed: Floats, exact: Floats) -> float:
    """Return how many exact values, for each effect, nine groups in ten are at least worth.

    It is judged from the rows' curvatures in mu, as they were observed and if they were exact.
    """
    found = np.inf
    for grouping in dataset.groups:
        people, seen, ideal = (
            np.bincount(grouping.index, dataset.weights * each) for each in (1, observed, exact)
        )
        values = np.nan_to_num(people * seen / ideal) / len(grouping.design.names)
        found = min(found, float(np.quantile(values, 0.1)))
    return found


@dataclass(frozen=True)
class Effects:
    """The design of all effects, a root of each grouping's covariance, and its derivatives.

    `slopes` has, for each free sd or correlation off its boundary, a matrix for each grouping.
    """

    design: sparse.csr_array
    levels: list[int]
    roots: list[Floats]
    slopes: dict[str, list[Floats]]

    @classmethod
    def of(cls, fit: FormulaFit) -> "Effects":
        """Describe a fit's effects at its estimates."""
        regression, values = fit.regression, fit.parameter_estimates.values
        parts = [spread.design(spread.grouping.design.matrix) for spread in regression.spreads]
        slopes = {}
        for spread in regression.spreads:
            for name in (name for name in spread.names if name in fit.uncertainty.free):
                chosen = np.array(regression.names) == name
                value = values[0, chosen][0]
                step = _STEP * (value if name in spread.sd_names else 1 - abs(value))
                # A covariance is quadratic in each parameter, so the difference is exact.
                moved = regression.group_roots(values + step * np.outer([1, -1], chosen))
                changes = [up @ up.T - down @ down.T for up, down in moved]
                if any(change.any() for change in changes):
                    slopes[name] = [change / (2 * step) for change in changes]
        levels = [len(grouping.levels) for grouping in fit.dataset.groups]
        roots = [root[0] for root in regression.group_roots(values)]
        return cls(sparse.hstack(parts, "csr"), levels, roots, slopes)

    def absorbed(self, curvature: Floats, cross: Floats) -> Floats:
        """Return the information that the effects take from the coefficients.

        `cross` holds each row's mixed derivatives in mu and in each coefficient.
        """
        white = self.design @ self._for_all_levels(self.roots)
        precision = white.T @ sparse.diags_array(curvature) @ white
        precision += sparse.eye_array(white.shape[1])
        shared = white.T @ cross
        return shared.T @ splu(precision.tocsc(), "MMD_AT_PLUS_A").solve(shared)

    def spread_variances(self, curvature: Floats) -> dict[str, float]:
        """Return the variance of each standard deviation and correlation."""
        is_single = len(self.levels) == 1
        if not self.slopes or not (is_single or self.design.shape[1] <= MAX_DENSE_EFFECTS):
            return {}
        gram = self.design.T @ sparse.diags_array(curvature) @ self.design
        # One grouping gives a small matrix for each level; several give one matrix for all.
        grams = gram.tobsr(self.roots[0].shape).data if is_single else gram.toarray()[None]
        spread, *slopes = (
            each[0] if is_single else self._for_all_levels(each).toarray()
            for each in ([root @ root.T for root in self.roots], *self.slopes.values())
        )
        seen = np.linalg.solve(np.eye(len(spread)) + grams @ spread, grams)
        products = [seen @ slope for slope in slopes]
        information = [[np.einsum("lij,lji", a, b) / 2 for a in products] for b in products]
        return dict(zip(self.slopes, np.diag(covariance(np.array(information))), strict=True))

    def _for_all_levels(self, matrices: list[Floats]) -> sparse.csr_array:
        pairs = zip(self.levels, matrices, strict=True)
        return sparse.block_diag([sparse.kron(sparse.eye_array(n), m) for n, m in pairs], "csr")


def covariance(information: Floats) -> Floats:
    """Invert a matrix of information, or give NaN if it is not positive definite."""
    try:
        root = np.linalg.inv(np.linalg.cholesky(information))
    except np.linalg.LinAlgError:
        return np.full(information.shape, np.nan)
    return root.T @ root
