"""The test that every curve of a smooth term is flat."""

import numpy as np
from scipy.special import binom, chdtrc

from coarse_pp.data.types import Floats
from coarse_pp.regression.smooths.flexibility import Flexibility
from coarse_pp.regression.specification import Regression
from coarse_pp.results.uncertainty import Uncertainty

# A test takes one more dimension of a curve if it has at least this share of a degree of freedom.
LEAST_SHARE = 0.05
# About how often a flat curve's sd is estimated above 0. It is under a half because a few
# directions carry most of the information on the sd.
CHANCE_OF_A_BEND = 0.35


def flatness_test(
    measured: list[Flexibility], regression: Regression, known: Uncertainty
) -> tuple[float, int, float]:
    """Return the statistic, its degrees of freedom and the p-value.

    It is Wald's statistic of the curves' values at the rows, without the directions that the
    penalty has all but removed, as in Wood (2013), "On p-values for smooth components of an
    extended generalized additive model".
    """
    sds = known.table.index.get_indexer([each.curve.names[0] for each in measured])
    # The test is for the estimated smoothness, so what varies with the sds is taken out.
    covariance = known.covariance.copy()
    for sd in sds[known.table["free"].to_numpy()[sds]]:
        covariance -= np.outer(covariance[sd], covariance[sd] / covariance[sd, sd])
    shares = [each.freedoms(known.estimates[sd]) for each, sd in zip(measured, sds, strict=True)]
    if any(each.curve.lines for each in measured):
        pairs = zip(measured, shares, strict=True)
        contrasts = np.vstack([_contrasts(*pair, regression, known, covariance) for pair in pairs])
        statistic = squared_distance(
            contrasts @ known.estimates, contrasts @ covariance @ contrasts.T
        )
        df = max(len(contrasts), 1)
        return statistic, df, float(chdtrc(df, statistic))
    # With no line all is shrunk, and Wald's test would reject far too seldom. These logs make it
    # the likelihood ratio of the sds, as far as the log-likelihood is quadratic.
    names = [name for each in measured for name in each.curve.penalised]
    at = np.flatnonzero(known.table.index.isin(names) & known.table["free"])
    logs = np.log1p(-np.concatenate(shares).clip(max=1 - 1e-12)).sum()
    statistic = max(squared_distance(known.estimates[at], covariance[np.ix_(at, at)]) + logs, 0.0)
    count, bent = len(measured), np.arange(1, len(measured) + 1)
    chances = binom(count, bent) * CHANCE_OF_A_BEND**bent * (1 - CHANCE_OF_A_BEND) ** (count - bent)
    return statistic, count, float(chances @ chdtrc(bent, statistic)) if statistic else 1.0


def squared_distance(values: Floats, covariance: Floats) -> float:
    """Return the squared distance of some values from 0, in their own covariance."""
    scores = values / (errors := np.sqrt(np.diag(covariance)))
    return float(scores @ np.linalg.lstsq(covariance / errors / errors[:, None], scores)[0])


def _contrasts(
    measured: Flexibility,
    shares: Floats,
    regression: Regression,
    known: Uncertainty,
    covariance: Floats,
) -> Floats:
    """Return rows that take the parameters to a curve's main directions, each with variance 1."""
    curve, predictor = measured.curve, regression.predictors[measured.curve.at]
    names = [name for name in curve.coefficients if known.table.at[name, "free"]]
    lines = len({*curve.lines} & {*names})
    rank = min(int(np.ceil(lines + shares @ (2 - shares) - LEAST_SHARE)), len(names))
    found, at = np.zeros((rank, len(covariance))), known.table.index.get_indexer(names)
    if rank:
        columns = predictor.matrix[:, [*map(predictor.names.index, names)]]
        root = np.linalg.qr(columns * np.sqrt(regression.dataset.weights)[:, None], mode="r")
        variances, axes = np.linalg.eigh(root @ covariance[np.ix_(at, at)] @ root.T)
        found[:, at] = (axes[:, -rank:] / np.sqrt(variances[-rank:])).T @ root
    return found
