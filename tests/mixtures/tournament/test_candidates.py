"""PyMC distributions, fits and NPMLEs as candidates, against SciPy's masses."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import coarse_pp as cp
from coarse_pp.mixtures.tournament.candidates import Candidate

slow = pytest.mark.slow
RIVAL, COUNT_RIVAL = stats.norm(3, 2), stats.geom(0.3)
TWO_NORMALS = cp.GaussianMixture([0.3, 0.7], [1, 4], [0.25, 1])
INFLATED = stats.rv_discrete(
    values=(np.arange(60), 0.3 * (np.arange(60) == 0) + 0.7 * stats.poisson.pmf(np.arange(60), 4))
)
# Each makes a PyMC distribution, and has the same one from SciPy.
TWINS = [
    (lambda: pm.Weibull.dist(2, 5), stats.weibull_min(2, scale=5)),
    (lambda: pm.LogNormal.dist(1, 1), stats.lognorm(1, scale=np.e)),
    (lambda: pm.Gamma.dist(3, 3), stats.gamma(3, scale=1 / 3)),
    (lambda: pm.StudentT.dist(3, mu=-1, sigma=2), stats.t(3, -1, 2)),
    (lambda: pt.exp(pm.Logistic.dist(0, 0.5)), stats.fisk(2)),
    (lambda: pm.Poisson.dist(3), stats.poisson(3)),
    (lambda: pm.NegativeBinomial.dist(n=2, p=0.25), stats.nbinom(2, 0.25)),
    (lambda: pm.NormalMixture.dist([0.3, 0.7], [1, 4], [0.5, 1]), TWO_NORMALS),
    (lambda: pm.Uniform.dist(1, 4), stats.uniform(1, 3)),
    *(
        pytest.param(*each, marks=slow)
        for each in [
            (lambda: pm.Beta.dist(0.5, 2), stats.beta(0.5, 2)),
            (lambda: pm.Cauchy.dist(1, 2), stats.cauchy(1, 2)),
            (lambda: pm.Truncated.dist(pm.Normal.dist(), 1, 3), stats.truncnorm(1, 3)),
            (lambda: pm.SkewNormal.dist(alpha=3, mu=0, sigma=1), stats.skewnorm(3)),
            (lambda: pm.Binomial.dist(9, 0.4), stats.binom(9, 0.4)),
            (lambda: pm.ZeroInflatedPoisson.dist(0.7, 4), INFLATED),
            (lambda: pm.Categorical.dist([0.25, 0.5, 0.25]), stats.binom(2, 0.5)),
        ]
    ),
]


def assert_same_duels(candidates, twins, observed, tolerance=1e-6, **options):
    found = cp.tournament(candidates, observed, seed=0, **options)
    expected = cp.tournament(twins, observed, seed=0, **options)
    np.testing.assert_allclose(found.duels, expected.duels, atol=tolerance)
    assert found.winner == 1 and found.candidate is candidates[1]
    assert found.guarantee().slack == pytest.approx(expected.guarantee().slack, abs=1e-4)


@pytest.mark.parametrize(("make", "twin"), TWINS)
def test_a_pymc_distribution_duels_as_scipy_s_does(make, twin):
    counts, values = hasattr(twin, "pmf"), twin.rvs(size=2000, random_state=0)
    rival = COUNT_RIVAL if counts else RIVAL
    assert_same_duels([rival, make()], [rival, twin], values)
    for rule in (cp.Bins([0, 1, 2, 5], counts), cp.Rounding(2, 0, counts), cp.Limits(1, 4, counts)):
        assert_same_duels([rival, make()], [rival, twin], rule.coarsen(values), coarsening=rule)


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_draws_follow_the_distribution_in_any_units(scale):
    rng = np.random.default_rng(0)
    draws = Candidate(pm.Logistic.dist(-scale, scale), "").draw(2000, rng)[:, 0]
    assert stats.kstest(draws, stats.logistic(-scale, scale).cdf).pvalue > 0.01
    counts = Candidate(pm.Poisson.dist(1), "").draw(2000, rng)[:, 0].astype(int)
    np.testing.assert_allclose(np.bincount(counts)[:3] / 2000, stats.poisson.pmf(range(3), 1), 0.15)


def test_parameters_may_be_a_model_s_data():
    with pm.Model():
        dist = pm.Normal.dist(pm.Data("centre", 0.0))
    assert_same_duels([RIVAL, dist], [RIVAL, stats.norm()], [-0.5, 0.1, 0.4])


@pytest.mark.parametrize("rule", [None, cp.Grid(1)])
def test_multivariate_normals_their_mixtures_and_fits(rule):
    cov, means = np.array([[1, 0.6], [0.6, 2]]), np.array([[0.0, 0], [3, 1]])
    one, two = (
        stats.multivariate_normal([1, 0], cov),
        cp.GaussianMixture([0.5] * 2, means, [cov] * 2),
    )
    mixture = pm.Mixture.dist([0.5, 0.5], pm.MvNormal.dist(means, cov))
    points = two.rvs(500, 0)
    observed = rule.coarsen(points) if rule else points
    assert_same_duels(
        [pm.MvNormal.dist([1, 0], cov), mixture], [one, two], observed, coarsening=rule
    )
    fit = cp.fit_gaussian(cp.Boxes(*[two.rvs(200, 1)] * 2), method="mle")
    twin = stats.multivariate_normal(fit.mean, fit.cov)
    assert_same_duels([one, fit], [one, twin], observed, coarsening=rule)


@pytest.mark.parametrize(
    ("family", "truth", "twin_at"),
    [
        ("normal", stats.norm(1), lambda mu, sigma: stats.norm(mu, sigma)),
        ("weibull", stats.weibull_min(2), lambda mu, s: stats.weibull_min(1 / s, 0, np.exp(mu))),
        ("poisson", stats.poisson(5), lambda mu: stats.poisson(np.exp(mu))),
    ],
)
def test_a_regression_without_predictors_is_its_distribution(family, truth, twin_at):
    counts, (fitted, fresh) = family == "poisson", truth.rvs((2, 500), random_state=0)
    fit = cp.fit("y ~ 1", {"y": fitted}, family=family, method="mle")
    rival, rule = COUNT_RIVAL if counts else RIVAL, cp.Bins([0, 1, 2, 5], counts)
    twins = [rival, twin_at(*fit.summary(intervals="wald")["estimate"][fit.vcov.index])]
    assert_same_duels([rival, fit], twins, fresh)
    assert_same_duels([rival, fit], twins, rule.coarsen(fresh), coarsening=rule)


def test_a_fit_to_a_dask_table_is_the_same_candidate():
    fitted, fresh = np.random.default_rng(0).normal(-2, 1, (2, 200))
    table = dd.from_pandas(pd.DataFrame({"y": fitted}), 2)
    fit = cp.fit("y ~ 1", table, family="normal", method="mle")
    assert_same_duels([RIVAL, fit], [RIVAL, stats.norm(fitted.mean(), fitted.std())], fresh)


def test_a_fitted_mixture_is_its_distribution():
    fitted, fresh = TWO_NORMALS.rvs((2, 500), 0)
    fit = cp.fit_mixture(fitted, 2, method="mle", seed=0)
    parts = zip(fit.means[:, 0], np.sqrt(fit.covariances[:, 0, 0]), strict=True)
    twin = stats.Mixture([stats.Normal(mu=m, sigma=s) for m, s in parts], weights=fit.weights)
    for observed in (fresh, cp.Rounding(1).coarsen(fresh)):
        assert_same_duels([RIVAL, fit], [RIVAL, twin], observed)


def test_an_npmle_is_judged_on_cells_that_cut_none_of_its_intervals():
    fitted, fresh = np.random.default_rng(0).normal(size=(2, 1000))
    edges = np.array([-1, -0.3, 0.3, 1])
    estimate = cp.npmle(cp.Bins(edges).coarsen(fitted))
    twin = stats.rv_histogram(np.histogram(fitted, np.r_[-9, edges, 9]), density=False)
    for rule in (cp.Bins(edges), cp.Bins(edges[1:3])):
        assert_same_duels([RIVAL, estimate], [RIVAL, twin], rule.coarsen(fresh), coarsening=rule)
    for observed in (fresh, cp.Bins([0]).coarsen(fresh), cp.Rounding(2).coarsen(fresh)):
        with pytest.raises(cp.DataError, match="NPMLE has no density"):
            cp.tournament([RIVAL, estimate], observed)


def test_an_npmle_of_counts_is_judged_on_exact_ones():
    estimate = cp.npmle(cp.Intervals([0, 1, 2], [0, 1, 2]), [1, 2, 1], counts=True)
    twin = stats.binom(2, 0.5)
    assert_same_duels([COUNT_RIVAL, estimate], [COUNT_RIVAL, twin], twin.rvs(200, random_state=0))


TRUTH, WRONG = np.array([0.5, 0.3, 0.2]), np.array([0.2, 0.4, 0.4])
PAIRINGS = cp.Coarsening([[["a", "b"], ["c"]], [["a"], ["b", "c"]]], [1, 3])


def labels(size, seed):
    return np.random.default_rng(seed).choice(list("abc"), size, p=TRUTH).tolist()


@pytest.mark.parametrize(
    ("rule", "given", "basis", "distance"),
    [
        (cp.Coarsening([list("abc")]), False, "exact", 0.3),
        (cp.Coarsening([[["a", "b"], ["c"]]]), False, "evident", 0.2),
        (PAIRINGS, True, "given", (0.2 + 3 * 0.3) / 4),
        (PAIRINGS, False, "heuristic", (0.2 + 3 * 0.3) / 4),
    ],
)
def test_categoricals_on_sets_of_labels(rule, given, basis, distance):
    candidates = [pm.Categorical.dist(WRONG), pm.Categorical.dist(logit_p=np.log(TRUTH))]
    sets = rule.coarsen(labels(4000, 0), 1)
    result = cp.tournament(candidates, sets, coarsening=rule if given else None)
    assert (result.winner, result.coarsening) == (1, basis)
    tolerance = 0.01 if basis == "heuristic" else 1e-12
    assert result.duels["distance"].item() == pytest.approx(distance, abs=tolerance)
    assert result.duels["observed"].item() == pytest.approx(
        result.duels["second_mass"][0], abs=0.03
    )


def test_fits_of_labels_are_matched_by_name():
    seen = pd.Categorical(labels(500, 0), list("cba"))
    fit = cp.fit("labels(y) ~ 1", {"y": seen}, method="mle")
    other = cp.npmle(cp.LabelSets(["d", "a"]))
    result = cp.tournament([other, fit], labels(500, 1))
    assert result.winner == 1
    assert result.duels["distance"].item() == pytest.approx(
        1 - min(np.mean(seen == "a"), 0.5), 1e-5
    )


def with_predictor():
    return cp.fit("y ~ x", {"y": [1.0, 3, 2, 5], "x": [0, 1, 2, 3]}, family="normal", method="mle")


@pytest.mark.parametrize(
    ("make", "observed", "options", "message"),
    [
        (with_predictor, [1], {}, "Candidate 0.*differs from row to row"),
        (lambda: pm.Normal.dist([0, 1]), [1], {}, "distribution of one number"),
        (lambda: pm.Normal.dist(pm.Normal.dist()), [1], {}, "not random or symbolic"),
        (lambda: pm.Laplace.dist(pt.dscalar(), 1), [1], {}, "not random or symbolic"),
        (lambda: pm.Laplace.dist(pm.Normal.dist(), 1), [1], {}, "not random or symbolic"),
        (lambda: pm.Normal.dist(0, -1), [1], {}, "valid parameters"),
        (lambda: pm.Laplace.dist(0, -1), [1], {}, "valid parameters"),
        (pm.Flat.dist, [1], {}, "does not rise from 0 to 1"),
        (lambda: pm.Normal, [1], {}, "not one distribution"),
        (lambda: pm.Censored.dist(pm.Normal.dist(), 0, None), [1], {}, "before censoring"),
        (lambda: pm.Categorical.dist([0.5, 0.5]), PAIRINGS.sets, {}, "each of the 3 labels"),
        (lambda: RIVAL, PAIRINGS.sets, {}, "a fit or an NPMLE of labels"),
        (lambda: cp.npmle(cp.LabelSets([1, 2])), ["1", "2"], {}, "none of the observed labels"),
        (lambda: cp.npmle(PAIRINGS.sets), ["a", "b|c"], {}, "LabelSets.parse"),
        (lambda: cp.npmle(PAIRINGS.sets), ["b"], {"coarsening": PAIRINGS}, "row 0.*not a cell"),
        (lambda: cp.npmle(PAIRINGS.sets), ["a"], {"coarsening": cp.Bins([0])}, "a Coarsening"),
        (lambda: cp.npmle(cp.LabelSets(["a", "d"])), ["a"], {"coarsening": PAIRINGS}, "label 'd'"),
    ],
)
def test_unusable_candidates_are_explained(make, observed, options, message):
    with pytest.raises(cp.DataError, match=message):
        cp.tournament([make()], observed, **options)


def test_a_cure_model_enters_with_those_who_never_fail():
    rng = np.random.default_rng(0)
    times = np.where(rng.random((2, 600)) < 0.7, 15, 5 * rng.weibull(2, (2, 600)))
    table, rule = {"time": times[0], "event": times[0] < 15}, cp.Limits(upper=15)
    fit = cp.fit("surv(time, event) ~ 1", table, family="cured(weibull)", method="mle")
    result = cp.tournament([stats.expon(0, 40), fit], rule.coarsen(times[1]))
    assert result.winner == 1 and result.mass_error < 1e-5
    with pytest.raises(cp.DataError, match="step function"):
        cp.tournament([cp.fit("surv(time, event) ~ 1", table, family="cox", method="mle")], [1])


@pytest.mark.parametrize("is_censored", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_joint_lognormal_fit_duels_as_a_gaussian_fit_of_the_logs_does(is_censored):
    logs = np.random.default_rng(0).normal(size=(3, 200, 2))
    logs[1] += 0.5
    tables = [{"a": a, "b": b} for a, b in np.exp(logs[:2].mT)]
    fits = [cp.fit("joint(a, b) ~ 1", each, family="lognormal", method="mle") for each in tables]
    twins = [cp.fit_gaussian(cp.Boxes(each, each), method="mle") for each in logs[:2]]
    fresh, own = logs[2], np.exp(logs[2])
    if is_censored:
        fresh = cp.ByAxis([cp.Limits(lower=0)] * 2).coarsen(fresh)
        own = cp.ByAxis([cp.Limits(lower=1)] * 2).coarsen(own)
    found, expected = cp.tournament(fits, own, seed=0), cp.tournament(twins, fresh, seed=0)
    assert found.winner == 0
    np.testing.assert_allclose(found.duels, expected.duels, atol=1e-4)
