"""What the data say of each curve, and its effective degrees of freedom."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from coarse_pp.data.types import Floats, Mask
from coarse_pp.families.family import Restated
from coarse_pp.regression.smooths.curves import SmoothCurve
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws

# Added to a diagonal of ones, so that columns which only a prior tells apart can be partialled out.
RIDGE = 1e-10


@dataclass(frozen=True, eq=False)
class Flexibility:
    """How much the data say of each of a curve's independent directions, given the other terms.

    `alone` is the matrix of information on its penalised coefficients if all else were known.
    """

    curve: SmoothCurve
    information: Floats
    alone: Floats

    def freedoms(self, sd: Floats | float) -> Floats:
        """Return the share of each direction that the penalty leaves, along a last axis."""
        return 1 - 1 / (1 + np.minimum(np.asarray(sd)[..., None], 1e100) ** 2 * self.information)

    def edf(self, sd: Floats | float) -> Floats:
        """Return the effective degrees of freedom, in which a straight line counts as 1."""
        return len(self.curve.lines) + self.freedoms(sd).sum(axis=-1)


def flexibilities(regression: Regression, estimates: Draws, fixed: dict) -> list[Flexibility]:
    """Measure each curve at the estimates, with the rest of its predictor partialled out."""
    found, eta = list[Flexibility](), [each[0] for each in regression.eta(estimates)]
    values = dict(zip(regression.names, estimates.values[0], strict=True))
    for at in sorted({curve.at for curve in regression.smooths}):
        curves = [curve for curve in regression.smooths if curve.at == at]
        names, information = _information(regression, estimates, eta, at)
        sds = {name: values[curve.names[0]] for curve in curves for name in curve.penalised}
        # Each effect is taken as a standard normal score, which is well defined at an sd of 0.
        scales = np.array([sds.get(name, name not in fixed) for name in names], float)
        penalties = np.array([not name or name in sds or name in fixed for name in names], float)
        for curve in curves:
            own = np.isin(names, curve.penalised)
            left = _partialled(information, own, scales[~own], penalties[~own])
            alone = information[own][:, own].toarray()
            found.append(Flexibility(curve, np.linalg.eigvalsh(left).clip(0), alone))
    return found


def edf_rows(measured: list[Flexibility]) -> dict[str, Restated]:
    """Return the summary's rows of degrees of freedom, each of which follows from an sd."""
    return {each.curve.edf_name: Restated(each.curve.names[0], each.edf) for each in measured}


def _information(
    regression: Regression, estimates: Draws, eta: list[Floats], at: int
) -> tuple[list[str], sparse.csr_array]:
    """Return that on a predictor's coefficients, and on its groups' scores, which have no names."""
    predictor, weights = regression.predictors[at], regression.dataset.weights
    bends, matrix = weights * regression.likelihood.curvatures(eta, at), predictor.matrix
    if predictor.intercept:  # A column that lies far from 0 would be lost in rounding.
        matrix = matrix - np.append(0, np.average(matrix[:, 1:], 0, weights))
    weighted = matrix * bends[:, None]
    pairs = zip(regression.spreads, regression.group_roots(estimates.values), strict=True)
    parts = [s.design(s.grouping.design.matrix @ root[0]) for s, root in pairs if s.at == at]
    groups = sparse.hstack([sparse.csr_array((len(bends), 0)), *parts], "csr")
    between = groups.T @ weighted
    blocks = [[matrix.T @ weighted, between.T], [between, groups.T @ (groups * bends[:, None])]]
    return predictor.names + [""] * groups.shape[1], sparse.block_array(blocks, format="csr")


def _partialled(
    information: sparse.csr_array, own: Mask, scales: Floats, penalties: Floats
) -> Floats:
    """Return the information on some coefficients, if the others are scaled and penalised."""
    rest, diagonal = information[~own], information.diagonal()[~own]
    sizes = np.sqrt(np.abs(diagonal) * scales**2 + penalties).clip(1e-150)
    scaling = sparse.diags_array(scales / sizes)
    system = scaling @ rest[:, ~own] @ scaling + sparse.diags_array(penalties / sizes**2 + RIDGE)
    between, whole = (scaling @ rest[:, own]).toarray(), information[own][:, own].toarray()
    if not len(between):
        return whole
    return whole - between.T @ splu(system.tocsc(), "MMD_AT_PLUS_A", 0).solve(between)
