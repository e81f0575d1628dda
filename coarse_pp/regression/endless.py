"""A bound on life from a test in which nothing failed.

With the shape known, the likelihood of such a test is the chance that all would have survived. It
rises towards 1 with the intercept, which therefore has no estimate. But where that chance is 5%,
there lies an exact lower 95% confidence limit. For a Weibull this is known as Weibayes.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri_exp

from coarse_pp.data.types import Floats
from coarse_pp.inference.normal_points import normal_points
from coarse_pp.inference.profile import Profile
from coarse_pp.regression.specification import Regression
from coarse_pp.regression.start import Start
from coarse_pp.results.solution import Request, Solution
from coarse_pp.results.uncertainty import Uncertainty

# The normal scores of the likelihood at the nodes of the profile.
SCORES = np.linspace(-5, 4.5, 191)


def is_endless(regression: Regression, request: Request) -> bool:
    """Tell whether only the intercept is free, and every row is right-censored."""
    free = [name for name in regression.names if name not in request.fixed]
    if request.method != "mle" or free != ["Intercept"] or regression.dataset.design:
        return False
    has_lower, has_upper = regression.sides.any(axis=1)
    is_shift = regression.family.ends(regression.dataset.observed) is not None
    return bool(has_lower and not has_upper and is_shift and not regression.family.discrete)


def solve_endless(regression: Regression, request: Request) -> Solution:
    """Put the intercept at infinity, and follow its likelihood down from there."""
    from scipy.optimize.elementwise import bracket_root, find_root  # slow to import

    surface = Start.of(regression, request.fixed).surface

    @np.vectorize
    def excess(point: float, score: float) -> float:
        return np.arcsinh(ndtri_exp(min(surface.target(np.array([point]))[0], -1e-300)) - score)

    ends = bracket_root(excess, -1.0, 1.0, args=(SCORES[[0, -1]],)).bracket
    low, high = find_root(excess, ends, args=(SCORES[[0, -1]],)).x
    points = np.linspace(low, high, len(SCORES))[:, None]
    logs = np.array([surface.target(point)[0] for point in points])
    path = surface.working(points).T
    nodes: Floats = np.vstack([path[0], -np.sqrt(-2 * logs), ndtri_exp(logs), 0 * logs, path])
    profile = Profile.of(np.pad(nodes, [(0, 0), (0, 1)], constant_values=np.inf))

    sampling, estimates = request.sampling, surface.values(points[0])
    values = np.tile(estimates, (sampling.chains, sampling.draws, 1))
    scores = normal_points(sampling.chains * sampling.draws, 1).reshape(values.shape[:2])
    values[..., 0], estimates[0] = np.interp(scores, nodes[2], path[0]), np.inf
    table = pd.DataFrame({"link": surface.parameters.links, "free": False}, regression.names)
    table = table.assign(least=estimates, greatest=estimates, estimate=estimates, std_error=0.0)
    table.loc["Intercept", ["least", "std_error"]] = -np.inf, np.nan
    root = np.zeros((len(table), 0))
    problem = (
        "Every row is right-censored, so the data give a lower bound and no estimate. The bound "
        "rests on the shape that is held fixed. Ask for it with side='lower'."
    )
    known = Uncertainty(table, values, None, None, {"Intercept": profile}, root, False)
    return Solution(known, 0.0, [problem], None)
