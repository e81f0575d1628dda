"""The effects of a fit that integrated them out: their estimates, draws and leave-out scores."""

import numpy as np
from scipy.special import ndtri

from coarse_pp.data.types import Floats, Indices
from coarse_pp.inference.newton import Mode
from coarse_pp.regression.groups.hierarchy import Hierarchy
from coarse_pp.regression.groups.quadrature import Groups
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import along_profile, blocks, normal_scores, shares
from coarse_pp.results.uncertainty import Uncertainty

# The normal scores of the sds at which the effects' law is found. A draw takes the nearest.
SD_SCORES = np.linspace(-3, 3, 9)
# Rows times draws that are integrated together.
CELLS = 20_000


def effect_estimates(regression: Regression, values: Floats) -> Floats:
    """Return each effect's mean given its group's data and one draw of the parameters."""
    means, _ = Groups.under(regression, values).integrate()[1]
    return values[0, -1] * means[None, :, None] + 0.0  # An sd of 0 would leave some at -0.


def effects_given(regression: Regression, values: Floats, chances: Floats) -> Floats:
    """Turn uniform numbers, shaped (draws, groups), into effects given one draw's parameters."""
    return values[0, -1] * Groups.under(regression, values).quantiles(chances)[..., None]


def plausible_sds(uncertainty: Uncertainty) -> Floats:
    """Return an sd for each draw: its own, or that of the same rank under the sd's profile."""
    sds, profile = uncertainty.pooled[:, -1], uncertainty.profiles.get(uncertainty.table.index[-1])
    return sds if profile is None else np.exp(along_profile(profile, normal_scores(sds))[-1])


def effect_draws(hierarchy: Hierarchy, mode: Mode, points: Floats, sds: Floats) -> Floats:
    """Draw the effects for each point and sd, from their law given the data.

    That law is found exactly at a few sds, with the other parameters where they then tend to be.
    Its mean and its log spread follow each point's distance from there to first order.
    """
    rng, scores = np.random.default_rng([0, 1]), normal_scores(sds)
    size, found = hierarchy.likelihood.size, np.zeros((len(points), hierarchy.bases[0].shape[0]))
    moves = (points - mode.point)[:, :size]
    trend = np.linalg.lstsq(scores[:, None], moves)[0][0]
    if hierarchy.start.regression.limited:
        # Such a shape can be so vague that its normal draws reach values that the data rule out.
        trend[hierarchy.likelihood.parts[hierarchy.start.regression.limited_at]] = 0
    nearest = np.abs(scores[:, None] - SD_SCORES * (np.ptp(sds) > 0)).argmin(axis=1)
    for chosen in (nearest == each for each in np.unique(nearest)):
        shift, sd = trend * scores[chosen].mean(), float(np.sqrt(np.mean(sds[chosen] ** 2)))
        centre = mode.point[:size] + shift
        groups = Groups.at(hierarchy, centre, sd)
        mean, spread = groups.integrate()[1]
        # The slope of a mean given the data is its covariance with the scores.
        gaps, weights = groups.rule[0] - mean, groups.rule[1]
        moments = weights * np.array([gaps, ((gaps / spread) ** 2 - 1) / 2])
        slopes = np.einsum("mng,ngc->mcg", moments, groups.scores()[..., :size])
        drift, widening = (moves[chosen] - shift) @ slopes
        noise = groups.quantiles(shares(rng, drift.shape)) - mean
        found[chosen] = sd * (mean + drift + noise * np.exp(widening.clip(-1, 1)))
    return found[..., None]


def sds_near_zero(hierarchy: Hierarchy, point: Floats, draws: int) -> Floats:
    """Return half-normal draws of an sd that is estimated at 0 and has no profile.

    Their scale is half the sd at which, with all else held, the log-likelihood has fallen by 2.
    """
    sd = hierarchy.start.guess.unit / hierarchy.bases[0].sizes[0]
    sds = sd * np.append(0, np.geomspace(0.1 / np.sqrt(hierarchy.likelihood.weights.sum()), 10, 24))
    heights = np.array([Groups.at(hierarchy, point, each).integrate()[0].sum() for each in sds])
    reach = np.interp(2, np.fmax.accumulate(heights[0] - heights), sds)
    return reach / 2 * ndtri(0.5 + (np.arange(draws) + 0.5) / draws / 2)


def left_out(regression: Regression, values: Floats, rows: Indices) -> Floats:
    """Return one person's log-mass given the rest of the group, shaped (draws, rows)."""
    index = regression.dataset.groups[0].index
    members = np.flatnonzero(np.isin(index, index[rows]))
    found, places = np.empty((len(values), len(rows))), np.searchsorted(members, rows)
    for some in blocks(len(values), len(members), CELLS):
        scores = Groups.under(regression, values[some], members).left_out()
        found[some] = scores.reshape(-1, len(members))[:, places]
    return found
