"""How often the limits of curves hold, and how often their tests reject a true hypothesis."""

import numpy as np
import pytest
from scipy import integrate, stats

import coarse_pp as cp

pytestmark = pytest.mark.slow

LAW, SAMPLES = stats.weibull_min(1.5), 1000
# The methods are asymptotic, and a rate of 5% has a standard error of 0.007 here.
SLACK = 0.03


def inspected(rng, visits, n=200):
    true = rng.weibull(1.5, n)
    times = np.sort(rng.uniform(0, 2.5, (n, visits)), axis=1)
    times = np.column_stack([np.zeros(n), times, np.full(n, np.inf)])
    passed, rows = (times < true[:, None]).sum(axis=1), np.arange(n)
    return {
        "lower": times[rows, passed - 1],
        "upper": times[rows, passed],
        "arm": rows % 3 == 0,
    }, {}


def clustered(rng, clusters=60, size=6):
    """Times that are alike within a cluster, all of whose rows share an arm."""
    cluster = np.arange(clusters * size) // size
    scores = (rng.normal(size=clusters)[cluster] + rng.normal(size=len(cluster))) / np.sqrt(2)
    true, stop = LAW.ppf(stats.norm.cdf(scores)), rng.uniform(0, 4, len(cluster))
    data = {"lower": np.minimum(true, stop), "upper": np.where(true < stop, true, np.inf)}
    survey = cp.Survey(weights=rng.uniform(1, 3, len(cluster)), cluster="cluster")
    return data | {"arm": cluster % 2 == 0, "cluster": cluster}, {"survey": survey}


SETUPS = {
    "one visit": lambda rng: inspected(rng, 1),
    "four visits": lambda rng: inspected(rng, 4),
    "clusters": clustered,
}


@pytest.mark.parametrize("setup", SETUPS)
def test_limits_cover_and_the_test_has_its_size(setup):
    rng, found = np.random.default_rng(0), []
    truths = [LAW.median(), LAW.sf(0.6), integrate.quad(LAW.sf, 0, 1.2)[0]]
    for _ in range(SAMPLES):
        data, options = SETUPS[setup](rng)
        curves = cp.curves("interval(lower, upper) ~ arm", data, **options)
        tables = curves.quantile(), curves.survival(0.6), curves.mean(1.2)
        rows = zip((table.iloc[0] for table in tables), truths, strict=True)
        found.append(
            [*(r.lower <= truth <= r.upper for r, truth in rows), curves.test().p_value < 0.05]
        )
    *coverage, size = np.mean(found, axis=0)
    print(f"{setup}: median, share and mean covered {np.round(coverage, 3)}, size {size:.3f}")
    assert min(coverage) > 0.95 - SLACK
    assert abs(size - 0.05) < SLACK
