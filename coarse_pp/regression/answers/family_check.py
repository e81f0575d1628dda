"""Whether the family suits the data: Neyman's smooth test, for sets.

Under the right family, the fitted probability below the true value is uniform, so its Legendre
polynomials average zero. Each row gives their mean over its own set, which needs no random number.
The part that the parameters' scores explain is removed, which allows for their estimation.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.polynomial import legendre

from coarse_pp.data.types import Floats, Indices, Rows
from coarse_pp.regression.answers.completion import mean_over_values
from coarse_pp.regression.answers.fitted import reference_draw
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.answers.layers import Choices
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.results.draws import Draws, blocks
from coarse_pp.results.uncertainty import p_value as chance

LEVEL = 0.05
# Polynomials up to this degree see a misfit in location, scale, skewness and the tails' weight.
DEGREE = 4
# The variance of this many exact values, and of one for each parameter, is added to what the rows
# show. Small samples, empty bins and long formulas understate it, which would raise false alarms.
EXTRA_PEOPLE = 6.0
# With fewer effective degrees of freedom than this, the data say nothing of the family's shape.
LEAST_FREEDOM = 0.1


@dataclass(frozen=True)
class FamilyCheck:
    """The verdict on a fit's family.

    Attributes
    ----------
    p_value : float
        The chance of a misfit at least this large, were the model right.
    flagged : bool
        Whether `p_value` is under 0.05.
    testable : bool
        Whether the data are many and fine enough to show a misfit.
    sentence : str
        The verdict in plain words.
    """

    p_value: float
    flagged: bool
    testable: bool
    sentence: str

    def __str__(self) -> str:
        return self.sentence


def family_check(fit: FormulaFit) -> FamilyCheck:
    """Test the family against smooth departures from it."""
    draw, weights = reference_draw(fit), fit.dataset.weights
    width = len(_free(fit)) + DEGREE + 1
    # The triangle of a QR factorisation keeps every sum of products, without squaring their errors.
    triangle = np.zeros((0, width))
    for rows in blocks(len(weights), max(min(width, 50), Choices.count(fit.regression))):
        terms = _terms(fit, draw, rows) * np.sqrt(weights[rows, None])
        triangle = np.linalg.qr(np.vstack([triangle, terms]), mode="r")
    scores, polynomials, ones = np.split(triangle, [-DEGREE - 1, -1], axis=1)
    scores = scores / (lengths := np.linalg.norm(scores, axis=0).clip(1e-300))
    slopes, _, rank, _ = np.linalg.lstsq(scores, polynomials, rcond=1e-12)
    left = polynomials - scores @ slopes
    sums, df = (ones.T @ left)[0], fit.uncertainty.df
    if design := fit.dataset.design:
        turn = np.vstack([-slopes / lengths[:, None], np.eye(DEGREE), np.zeros(DEGREE)])
        each_row = np.vstack([_terms(fit, draw, each) @ turn for each in blocks(len(weights), 50)])
        left = design.deviations((each_row - sums / weights.sum()) * weights[:, None])
    variances, axes = np.linalg.eigh(left.T @ left)
    statistic = np.sum((sums @ axes) ** 2 / (variances + EXTRA_PEOPLE + rank))
    freedom = np.sum(variances / (variances + 1))
    testable = bool(freedom >= LEAST_FREEDOM and df > DEGREE)
    p_value = chance(statistic, max(freedom, 1), df) if df > DEGREE else 1.0
    sentence = _sentence(fit.family.name, p_value, testable)
    return FamilyCheck(p_value, p_value < LEVEL, testable, sentence)


def _terms(fit: FormulaFit, draw: Draws, rows: slice) -> Floats:
    """Return columns of each row's scores, its mean polynomials, and 1."""
    scores = fit.regression.scores(draw, rows)[:, _free(fit)]
    means = mean_over_values(fit.regression, draw, rows, partial(_polynomials, fit))
    return np.hstack([scores, means[:, 1:], means[:, :1]])


def _free(fit: FormulaFit) -> Indices:
    """Return the places of the coefficients that were estimated."""
    count = sum(len(each.names) for each in fit.regression.every_predictor)
    return np.flatnonzero(fit.uncertainty.table["free"].iloc[:count])


def _polynomials(fit: FormulaFit, eta: list[Floats], rows: Rows) -> Floats:
    law = Law(fit.family, fit.family.natural(eta))
    choices = Choices.of(fit.regression, law, rows)
    chances = np.exp(choices.log_chances)
    below, inside, _ = np.where(chances > 0, np.exp(choices.log_thirds(law)), 0)
    means = sum(
        weight / 2 * legendre.legvander(2 * below - 1 + inside * (node + 1), DEGREE)
        for node, weight in zip(*legendre.leggauss(DEGREE // 2 + 1), strict=True)
    )
    return np.einsum("lr,lrd->rd", chances, means) * np.sqrt(2 * np.arange(DEGREE + 1) + 1)


def _sentence(family: str, p_value: float, testable: bool) -> str:
    shown = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
    if p_value < LEVEL:
        return (
            f"The data depart from the {family} family by more than chance would explain "
            f"({shown}). Compare other families, or look for a missing predictor, before relying "
            "on the tails."
        )
    if not testable:
        return (
            f"The data are too few or too coarse to show whether the {family} family suits them, "
            "so it remains an assumption."
        )
    return f"The data show no clear departure from the {family} family ({shown})."
