"""How often a cure model says that follow-up is too short. The manual quotes these rates."""

import warnings

import numpy as np
import pytest
from scipy import stats

import coarse_pp as cp

ROWS, TRIALS = 300, 100
WEIBULL, LOGNORMAL, LOGLOGISTIC = stats.weibull_min(1.5), stats.lognorm(1), stats.fisk(1.5)


def is_doubted(time, end):
    table = {"time": np.minimum(time, end), "event": time < end}
    try:
        with warnings.catch_warnings(action="ignore", category=cp.FitWarning):
            fit = cp.fit("surv(time, event) ~ 1", table, family="cured", method="mle", draws=4)
    except cp.NoEstimateError as error:
        return "cure runs to 0" in str(error)
    return any("too short" in each for each in fit.problems)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("law", "cure", "left", "least", "most"),
    [
        (WEIBULL, 0.3, 0.001, 0, 0.05),
        (WEIBULL, 0.3, 0.01, 0, 0.35),
        (WEIBULL, 0.3, 0.1, 0.85, 1),
        (LOGNORMAL, 0, 0.1, 0.65, 1),
        (LOGLOGISTIC, 0, 0.3, 0.85, 1),
    ],
)
def test_the_rate_of_doubts(law, cure, left, least, most):
    rng, shape = np.random.default_rng(0), (TRIALS, ROWS)
    times = np.where(rng.random(shape) < cure, np.inf, law.rvs(shape, random_state=rng))
    rate = np.mean([*map(is_doubted, times, law.isf(left) * rng.uniform(0.5, 1, shape))])
    print(law.dist.name, cure, left, rate)
    assert least <= rate <= most
