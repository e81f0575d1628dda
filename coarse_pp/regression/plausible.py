"""Draws of a mode's parameters that follow the likelihood, which normal draws do not."""

from collections.abc import Collection

import numpy as np
from scipy.special import exprel, ndtr, ndtri

from coarse_pp.data.level_matrix import combined
from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.families.links import LINKS
from coarse_pp.inference.coordinates import slices
from coarse_pp.inference.profile import Profile
from coarse_pp.regression.groups.centring import Centring
from coarse_pp.regression.groups.joint_draws import draws_with_effects
from coarse_pp.regression.likelihood import Likelihood
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws, blocks, normal_scores
from coarse_pp.results.matching import MOST_PARAMETERS
from coarse_pp.results.uncertainty import Uncertainty

# Student's interval over Wald's, for two rows' mean. A profile that levels off would give infinity.
MOST_GROWTH = 9
# The skew of the likelihood of one event. Past that, the expansion is no guide.
MOST_SKEW = 1.0


def plausible_draws(
    regression: Regression, uncertainty: Uncertainty, estimates: Draws, fixed: Collection[str]
) -> Draws:
    """Bend normal draws towards the likelihood.

    Each scale and correlation is redrawn from its profile, at the rank of its normal draw. The
    coefficients follow the profiles' paths, and scatter about them as widely as those scales imply,
    with the skew of their own likelihood. Any group effects are drawn when they are first read.
    """
    family, names, best = regression.family, regression.names, estimates.values[0]
    values = uncertainty.pooled.copy()
    if uncertainty.profiles and uncertainty.is_balanced and not regression.spreads:
        values += _skew(regression, uncertainty)
    _relax(regression, values, estimates)
    if regression.limited:
        _make_reciprocal_normal(uncertainty, values, names.index(regression.limited.name))
    powers = {each.name: each.power for each in family.parameters if each.power}
    if ridge := profiled_ridge(regression, uncertainty):
        _follow_ridge(regression, uncertainty, values, ridge)
        powers = {}
    elif family.scale_at and not regression.predictors[family.scale_at].is_shared:
        _widen_like_the_profiles(regression, uncertainty, values, family.scale_at)
    if regression.spreads:
        centring = Centring.of(regression, uncertainty, fixed)
        uncertainty, values = centring.restate(uncertainty, values)
    variances = [*powers, *(name for each in regression.spreads for name in each.names)]
    profiles = {name: each for name, each in uncertainty.profiles.items() if name in variances}
    if not profiles and not regression.spreads:
        return Draws(values, [])
    columns, predictors = free_columns(regression, uncertainty), regression.loadings
    moved = sorted({each.at for each in regression.spreads} or {0})
    free = np.concatenate([predictors[at].places[columns[at]] for at in moved])
    scatter, growth, every_score = values[:, free] - best[free], np.ones(len(values)), []
    for name, profile in profiles.items():
        own = values[:, at := names.index(name)]
        # A parameter at its limit has no normal draws to rank.
        scores = normal_scores(
            own if np.ptp(own) else np.random.default_rng([1, at]).random(len(own))
        )
        widening, *path = _along_profile(
            profile, scores, link := uncertainty.table.at[name, "link"]
        )
        own[:] = LINKS[link].natural(path[at], np)
        # The path replaces the part of the scatter that went with the normal draws.
        straight = np.outer(scores, scores @ scatter / (scores @ scores))
        values[:, free] += np.array(path)[free].T - best[free] - straight
        growth = np.exp(widening)
        every_score.append(scores)
    if profiles:
        ranked = np.transpose(every_score)
        scatter -= ranked @ np.linalg.lstsq(ranked, scatter)[0]
    if regression.spreads:
        return draws_with_effects(centring, uncertainty, fixed, values, scatter, free)
    values[:, free] += (growth[:, None] - 1) * scatter
    return Draws(values, [])


def _along_profile(profile: Profile, scores: Floats, link: str) -> Floats:
    """Turn normal scores into draws of a scale or a correlation, as `Profile.draws` does."""
    # Scores past a limit's would all be piled on it, as if that had a probability.
    below = ndtr(profile.corrected[1]) * np.isneginf(profile.values[0])
    above = ndtr(-profile.corrected[-2]) * (np.isposinf(profile.values[-1]) and link == "atanh")
    if below or above:
        scores = -ndtri(above + (1 - below - above) * ndtr(-scores))
    return profile.draws(scores)


def _relax(regression: Regression, values: Floats, estimates: Draws) -> None:
    """Pull towards the estimates the draws that strain the family, as a spline that falls does."""
    family, rows = regression.family, slice(None, None, len(regression.dataset.weights) // 8 + 1)

    def is_strained(some: Floats) -> Mask:
        found = family.is_strained(family.natural(regression.eta(estimates.at(some), rows)))
        return np.atleast_2d(found).any(axis=1)

    if not family.proportional or is_strained(estimates.values).any():
        return
    while (chosen := is_strained(values)).any():
        values[chosen] = (values[chosen] + estimates.values) / 2


def free_columns(regression: Regression, uncertainty: Uncertainty) -> list[Indices]:
    """Return the columns of each predictor whose coefficients were estimated."""
    free, sizes = (
        uncertainty.table["free"].to_numpy(),
        (len(p.names) for p in regression.predictors),
    )
    return [np.flatnonzero(free[part]) for part in slices(sizes)]


def profiled_ridge(regression: Regression, uncertainty: Uncertainty) -> str | None:
    """Name the level of a parameter that has a ridge, if it is vague enough to have a profile."""
    pairs = zip(regression.family.parameters, regression.predictors, strict=True)
    levels = [each.intercept for parameter, each in pairs if parameter.has_ridge]
    return next((name for name in levels[::-1] if name in uncertainty.profiles), None)


def _follow_ridge(
    regression: Regression, uncertainty: Uncertainty, values: Floats, name: str
) -> None:
    """Move the draws onto a profile. Off a curved ridge, they would give curves that do not fit."""
    own = np.concatenate([each.names for each in regression.predictors])
    moving = np.isin(regression.names, own) & uncertainty.table["free"].to_numpy()
    with np.errstate(all="ignore"):
        working, best = map(uncertainty.linked.unlinked, (values, uncertainty.estimates[None]))
        scatter = working[:, moving] - best[:, moving]
        scores = normal_scores(working[:, at := regression.names.index(name)])
        widening, *path = uncertainty.profiles[name].draws(scores)
        scatter -= np.outer(scores, scores @ scatter / (scores @ scores))
        working[:, moving] = np.array(path)[moving].T + np.exp(widening)[:, None] * scatter
        working[:, at] = path[at]
        values[:, moving] = uncertainty.linked.natural(working)[:, moving]


def _skew(regression: Regression, uncertainty: Uncertainty) -> Floats:
    """Return the moves that give the coefficients' draws the third derivative of the likelihood.

    It is measured along each axis that moves only them. The map is the first term of Cornish and
    Fisher's expansion, in a form that always rises.
    """
    root, count = uncertainty.root, len(regression.dataset.mean.names) * regression.family.leads
    sizes = np.linalg.norm(root[count:], axis=1, keepdims=True)
    axes = np.flatnonzero(np.all(np.abs(root[count:]) <= 1e-8 * sizes, axis=0))
    moves = np.pad(root[:count, axes].T, [(0, 0), (0, len(root) - count)])
    if count > MOST_PARAMETERS and regression.family.leads == 1:
        thirds, shifts = _thirds_by_row(regression, uncertainty, moves[:, :count])
    else:
        steps = np.multiply.outer([2, 1, -1, -2], moves).reshape(-1, len(root))
        rows = regression.log_likelihood(Draws(uncertainty.estimates + steps, []))
        thirds = [0.5, -1, 1, -0.5] @ (rows @ regression.dataset.weights).reshape(4, -1).clip(-1e6)
        shifts = None
    skews, white = np.nan_to_num(thirds).clip(-MOST_SKEW, MOST_SKEW), uncertainty.white()[:, axes]
    # The first term has a mean of a sixth of the skew.
    rest = skews / 3 if shifts is None else shifts - skews / 6
    # This stands for the second term. It gives the rate of a few events its gamma quantiles.
    wide = white * (1 + skews**2 / 7)
    return (wide * exprel(skews * wide / 3) + rest - white) @ moves


def _thirds_by_row(
    regression: Regression, uncertainty: Uncertainty, moves: Floats
) -> tuple[Floats, Floats]:
    """Return the third derivative along each of the coefficients' `moves`, and the mean's shift.

    With many levels, a move's own derivative is no guide to that shift, since each level's move
    also takes all the others a little way.
    """
    dataset, found = regression.dataset, np.zeros((2, len(moves)))
    estimates, moves = Draws(uncertainty.estimates[None], []), np.asfortranarray(moves)
    for rows in blocks(len(dataset.weights), len(moves) + 1, 1_000_000):
        each = combined(moves, dataset.mean.matrix[rows])
        variances = (squares := each * each).sum(axis=0)
        eta = [own[0] for own in regression.every_eta(estimates, rows)]
        thirds = scaled_thirds(regression.likelihood.take(rows), eta, variances)
        found += (each * squares) @ (thirds / variances.clip(1e-300)), each @ thirds / 2
    return found[0], found[1]


@np.errstate(all="ignore")
def scaled_thirds(likelihood: Likelihood, eta: list[Floats], variances: Floats) -> Floats:
    """Return each row's third derivative in the first predictor, times that one's variance."""
    moved = ([eta[0] + side * np.sqrt(variances), *eta[1:]] for side in (1, 0, -1))
    above, at, below = (likelihood.rows(each)[1] for each in moved)
    return np.nan_to_num((above - 2 * at + below) * likelihood.weights, posinf=0, neginf=0)


def _widen_like_the_profiles(
    regression: Regression, uncertainty: Uncertainty, values: Floats, at: int
) -> None:
    """Allow for a small sample where the scale has a formula, and so no single profile to follow.

    The coefficients' profiles show by how much Student's intervals exceed Wald's. About half of
    that, on the log scale, is the bias of sigma.
    """
    mean, scale, names = regression.predictors[0], regression.predictors[at], regression.names
    if not (rows := [name for name in mean.names if name in uncertainty.profiles]):
        return
    profile, wald = (uncertainty.summary(0.95, kind).loc[rows] for kind in ("profile", "wald"))
    ratios = (profile["upper"] - profile["lower"]) / (wald["upper"] - wald["lower"])
    growth, own = np.clip(ratios.median(), 1, MOST_GROWTH), np.isin(names, mean.names + scale.names)
    estimates = uncertainty.estimates[own]
    values[:, own] = estimates + growth * (values[:, own] - estimates)
    if scale.intercept in uncertainty.free:
        power = regression.family.parameters[at].power
        values[:, names.index(scale.intercept)] += np.log(growth) / 2 / power


def _make_reciprocal_normal(uncertainty: Uncertainty, values: Floats, at: int) -> None:
    """Redraw a shape that may be infinite, whose likelihood is nearly normal in its reciprocal.

    On the log scale, a large and vague nu would give draws near 0, which the data rule out.
    """
    estimate, least, greatest = uncertainty.table.iloc[at][["estimate", "least", "greatest"]]
    if np.isfinite(estimate):
        with np.errstate(divide="ignore"):
            reciprocal = (1 - np.log(values[:, at].clip(1e-300) / estimate)) / estimate
            values[:, at] = np.clip(1 / reciprocal.clip(0), least, greatest)
