"""A right model passes `cp.plots.ppc`, and a wrong one fails it."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from matplotlib.figure import Figure
from scipy import stats

import coarse_pp as cp
from coarse_pp.distributions import predictive

inf = np.inf
N = 600
pytestmark = pytest.mark.filterwarnings("error")


def check(*arguments, **options):
    """Return the kind of plot, and the worst point's distance from its band's centre, in bands."""
    ax = cp.plots.ppc(*arguments, **options, seed=0, ax=Figure(layout="constrained").subplots())
    [band], (x, y) = ax.collections, ax.lines[0].get_data()
    if ax.get_ylabel() == "Residual":
        corners = pd.DataFrame(band.get_paths()[0].vertices).groupby(0)[1]
        kind, seen, low, high = "residuals", y, corners.min().values, corners.max().values
    else:
        kind, seen, (low, high) = "shares", x, np.array(band.get_segments())[..., 0].T
    return kind, np.max(np.abs(2 * seen - low - high) / np.maximum(high - low, 1e-3))


def assert_tells_apart(kind, right, wrong):
    # Twice the half-width of a 95% band is four standard deviations.
    assert right[0] == wrong[0] == kind
    assert right[1] < 2 < wrong[1]


def stored(law, sets, weights=None, draws=1000):
    """Make what pm.sample_posterior_predictive returns, for a model that is sure of `law`."""
    values = law.rvs((1, draws, len(sets)), random_state=1).astype(float)
    groups = {
        "posterior_predictive": {"y": np.stack([values] * 2, axis=-1)},
        "observed_data": {"y": np.asarray(sets)},
    }
    return az.from_dict(
        groups | ({} if weights is None else {"constant_data": {"y_weights": weights}})
    )


RNG = np.random.default_rng(0)
TIMES, VISITS = stats.lognorm(0.5), RNG.uniform(0.2, 1.2, (2, N)).cumsum(axis=0)


def between_visits(values):
    ends = np.array([np.zeros(N), *VISITS, np.full(N, inf)])
    after = (values > VISITS).sum(axis=0)
    return cp.Intervals(ends[after, range(N)], ends[after + 1, range(N)])


@pytest.mark.parametrize(
    ("coarsen", "rule", "kind"),
    [
        (cp.Bins([0.5, 1, 1.5, 2]).coarsen, None, "shares"),
        (lambda y: cp.Intervals(np.where(y < 0.8, 0, y), np.maximum(y, 0.8)), None, "shares"),
        (lambda y: cp.Intervals(y.round(1) - 0.05, y.round(1) + 0.05), None, "shares"),
        (lambda y: cp.Intervals(y.round(1) - 0.05, y.round(1) + 0.05), cp.Rounding(0.1), "shares"),
        (cp.Limits(upper=VISITS[1]).coarsen, None, "residuals"),
        (cp.Limits(upper=VISITS[1]).coarsen, cp.Limits(upper=VISITS[1]), "shares"),
        (between_visits, None, "residuals"),
    ],
)
def test_stored_draws_are_coarsened_as_the_data_were(coarsen, rule, kind):
    sets = coarsen(TIMES.rvs(N, random_state=2))
    results = [check(stored(law, sets), rule=rule) for law in (TIMES, stats.expon(scale=1.13))]
    assert_tells_apart(kind, *results)


@pytest.mark.parametrize(("top", "kind"), [(5, "shares"), (2 + np.arange(N) % 5, "residuals")])
def test_counts(top, kind):
    right, wrong = stats.nbinom(2, 0.4), stats.poisson(3)
    sets = cp.Limits(upper=top, counts=True).coarsen(right.rvs(N, random_state=3))
    assert_tells_apart(kind, *(check(stored(law, sets)) for law in (right, wrong)))


@pytest.mark.parametrize("people", [2_000, 50_000_000])
def test_a_table_of_counts_is_not_failed_for_the_noise_of_its_draws(people):
    edges = np.r_[-inf, -2:3, inf]
    counts = np.random.default_rng(4).multinomial(people, np.diff(stats.norm.cdf(edges)))
    sets = cp.Intervals(edges[:-1], edges[1:])
    results = [check(stored(law, sets, counts, 4000)) for law in (stats.norm(), stats.t(3))]
    assert_tells_apart("shares", *results)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rule": cp.Rounding(0.3)}, "In rows 0 and 1, the set is not one that values rounded"),
        ({"rule": cp.Limits([1, 2, 3])}, "for 3 rows, not 2"),
        ({"rule": "bins"}, "rule is a cp.Limits"),
        ({"var_name": "z"}, "no observed variable 'z'"),
        ({"idata": None}, "Give a Fit"),
        ({"idata": stored(TIMES, [[0, 1], [0, 2]], draws=4)}, "open on the same side"),
        ({"idata": stored(TIMES, np.full((2, 2), np.nan), draws=4)}, "Give model="),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(cp.DataError, match=message):
        cp.plots.ppc(**{"idata": stored(TIMES, [[0, 1], [1, 2]])} | arguments)


def truncated(a, rng):
    entry = rng.uniform(-1, 1, N)
    values = stats.truncnorm(entry, inf).rvs(random_state=rng)
    sets = cp.Bins([-0.5, 0, 0.5, 1, 2]).coarsen(values)
    cp.Coarse("y", pm.Normal.dist(a), observed=sets, truncation=(entry, None))


def cut_points(a, rng):
    answers, ends = np.searchsorted([0, 1], rng.normal(size=N)), pt.stack([-inf, a, 1 + a, inf])
    cp.Coarse("y", pm.Normal.dist(), bounds=(ends[answers], ends[answers + 1]))


def matrix(a, rng):
    lower = np.floor(rng.normal([0, 1, 2], size=(N, 3)))
    cp.Coarse("y", pm.Normal.dist(a + np.arange(3)), bounds=(lower, lower + 1))


def boxes(a, rng):
    cov = np.array([[1, 0.9], [0.9, 1]])
    lower = np.floor(rng.multivariate_normal([0, 0], cov, N))
    cp.Coarse("y", pm.MvNormal.dist(a * np.ones(2), cov), bounds=(lower, lower + 1))


def minibatch(a, rng):
    x = rng.normal(size=N)
    lower = np.floor(rng.normal(x))
    bounds, weights, x = pm.Minibatch(np.c_[lower, lower + 1], np.ones(N), x, batch_size=10)
    cp.Coarse("y", pm.Normal.dist(a + x), observed=bounds, weights=weights, total_size=N)


def labels(a, rng):
    names = np.array(["a", "b", "c", "d"])
    cells = np.where(rng.random(N) < 0.4, "?", rng.choice(names, N))
    sets = cp.LabelSets([set(names) if each == "?" else {each} for each in cells])
    cp.Coarse("y", pm.Categorical.dist(logit_p=a * np.arange(4)), observed=sets)


def table_of_labels(a, rng):
    sets = cp.LabelSets.parse(["a|b", "c", "d"])
    counts = rng.multinomial(N, [0.5, 0.25, 0.25])
    cp.Coarse("y", pm.Categorical.dist(logit_p=a * np.arange(4)), observed=sets, weights=counts)


@pytest.mark.parametrize(
    ("build", "kind"),
    [
        pytest.param(truncated, "shares", marks=pytest.mark.slow),
        (cut_points, "residuals"),
        (matrix, "shares"),
        (boxes, "shares"),
        (minibatch, "shares"),
        (labels, "shares"),
        (table_of_labels, "shares"),
    ],
)
def test_draws_are_made_from_the_model(build, kind, monkeypatch):
    monkeypatch.setattr(predictive, "MOST_DRAWS", 400)
    rng, results = np.random.default_rng(5), []
    mode = pytensor.config.mode if build is truncated else "FAST_COMPILE"
    with pm.Model(), pytensor.config.change_flags(mode=mode):
        build(pm.Flat("a"), rng)
        for centre in (0, 0.7):
            results.append(
                check(az.from_dict({"posterior": {"a": rng.normal(centre, 0.01, (2, 50))}}))
            )
    assert_tells_apart(kind, *results)


def test_random_effects_do_not_make_a_right_model_look_too_wide(monkeypatch):
    """Each row has its own effect, whose posterior under a normal model is known exactly."""
    monkeypatch.setattr(predictive, "MOST_DRAWS", 1000)
    rng, results = np.random.default_rng(7), []
    for values in rng.normal(0, [[2**0.5], [3]], (2, N)):
        limits = values + rng.uniform(0, 1e-3, N) * (np.arange(N) % 2)
        effects = rng.normal(values / 2, 0.5**0.5, (2, 500, N))
        with pm.Model(), pytensor.config.change_flags(mode="FAST_COMPILE"):
            dist = pm.Normal.dist(pm.Normal("effect", shape=N), 1)
            cp.Coarse("y", dist, observed=cp.Intervals(values, limits))
            results.append(check(az.from_dict({"posterior": {"effect": effects}})))
    assert_tells_apart("residuals", *results)


def test_a_truncated_minibatch_asks_for_the_whole_model():
    with pm.Model(), pytest.raises(cp.DataError, match="built on all the data"):
        bounds, x = pm.Minibatch(np.tile([0.0, 1], (5, 1)), np.ones(5), batch_size=2)
        dist = pm.Normal.dist(pm.Flat("a") * x)
        cp.Coarse("y", dist, observed=bounds, truncation=(0, None), total_size=5)
        cp.plots.ppc(az.from_dict({"posterior": {"a": np.zeros((1, 5))}}))


def test_a_fit_is_checked_by_its_rule_or_else_by_residuals():
    values = TIMES.rvs(N, random_state=6)
    for kind, sets in [
        ("shares", cp.Rounding(0.5).coarsen(values)),
        ("residuals", between_visits(values)),
    ]:
        data = pd.DataFrame({"low": sets.lower.clip(0), "high": sets.upper})
        fits = [
            cp.fit("interval(low, high) ~ 1", data, family=family, method="mle")
            for family in ("lognormal", "exponential")
        ]
        assert_tells_apart(kind, *map(check, fits))


@pytest.mark.parametrize(
    ("edges", "names"),
    [
        ([0, 0.2**0.5, 1.8**0.5], ["0 or less", "over 0 to 0.447", "over 0.447 to 1.34"]),
        ([14_999, 24_999], ["14,999 or less", "over 14,999 to 24,999", "over 24,999"]),
        ([100.25, 100.5], ["100.25 or less", "over 100.25 to 100.5", "over 100.5"]),
    ],
)
def test_ranges_are_named_by_both_ends(edges, names):
    sets = cp.Bins(edges).coarsen([*edges, edges[-1] + 1])
    ax = cp.plots.ppc(stored(stats.norm(), sets), rule=cp.Bins(edges), ax=Figure().subplots())
    assert [each.get_text() for each in ax.get_yticklabels()][:3] == names


@pytest.mark.parametrize("has_model", [True, False])
def test_a_prior_is_checked_as_a_posterior_is(has_model, monkeypatch):
    monkeypatch.setattr(predictive, "MOST_DRAWS", 400)
    sets, results = cp.Rounding(1).coarsen(np.random.default_rng(8).normal(size=N)), []
    for centre in (0, 0.7):
        with pytensor.config.change_flags(mode="FAST_COMPILE"):
            with pm.Model() as model:
                cp.Coarse("y", pm.Normal.dist(pm.Normal("a", centre, 0.01)), observed=sets)
                prior = pm.sample_prior_predictive(400, random_seed=1)
            results.append(check(prior, model if has_model else None))
    assert_tells_apart("shares", *results)
    prior["posterior"] = prior["prior"].copy()
    with pytest.raises(cp.DataError, match="a posterior and its model="):
        check(prior)


@pytest.mark.parametrize(
    "plot", ["trace", "estimates", "density", "influence", "prior_sensitivity"]
)
def test_plots_of_a_fit_send_draws_to_arviz(plot):
    with pytest.raises(cp.DataError, match=r"not DataTree.*use ArviZ"):
        getattr(cp.plots, plot)(stored(TIMES, [[0, 1]], draws=4))
