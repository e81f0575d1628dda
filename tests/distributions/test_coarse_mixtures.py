"""`Coarse` with mixtures."""

import numpy as np
import pymc as pm
import pytest
from scipy import optimize, special, stats

import coarse_pp as cp
from tests.boxes import one_factor_logp, random_boxes

pytestmark = pytest.mark.filterwarnings("error", "ignore:PyTensor could not link to a BLAS")
FAST, QUIET = {"mode": "FAST_COMPILE"}, {"progressbar": False}
LOWER, UPPER = np.array([-np.inf, -2, 0.5, 1, 3]), np.array([-1, -0.5, 0.5, 2.5, np.inf])
ROWS, W = cp.Intervals(LOWER, UPPER), np.array([0.3, 0.7])
LOADINGS = np.array([[0.8, -0.5], [0.3, 0.6]])
COVS = np.array([np.outer(each, each) + np.diag(1 - each**2) for each in LOADINGS])


def row_logp(model, **point):
    return model.compile_logp(model["y"], sum=False, **FAST)(point)[0]


def find_mode():
    posterior = pm.find_MAP(return_inferencedata=True, jitter=False, **QUIET).posterior
    return {name: values.values[0, 0] for name, values in posterior.items()}


def mass(law, lower=LOWER, upper=UPPER):
    return np.where(lower == upper, law.pdf(lower), law.cdf(upper) - law.cdf(lower))


def assert_gradient(model, theta):
    logp, gradient = model.compile_logp(**FAST), model.compile_dlogp(**FAST)
    steps = 1e-5 * np.eye(len(theta))
    slopes = [(logp({"t": theta + h}) - logp({"t": theta - h})) / 2e-5 for h in steps]
    assert gradient({"t": theta}) == pytest.approx(slopes, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("is_batched", [True, False])
@pytest.mark.parametrize(
    ("family", "law"),
    [(pm.Normal, stats.norm), pytest.param(pm.Laplace, stats.laplace, marks=pytest.mark.slow)],
)
def test_shares_means_weights_and_windows_for_each_row(family, law, is_batched):
    rng = np.random.default_rng(0)
    shares, means, counts = rng.dirichlet([1, 1], 5), rng.normal(size=(5, 2)), np.arange(5)
    high = np.arange(4.0, 9)
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=(5, 2))
        listed = [family.dist(mu[:, 0], 1), family.dist(mu[:, 1], 2)]
        dist = pm.Mixture.dist(shares, family.dist(mu, [1, 2]) if is_batched else listed)
        cp.Coarse("y", dist, observed=ROWS, weights=counts, truncation=(-1.5, high))
    laws = law(means.T, [[1], [2]])
    part = mass(laws, np.maximum(LOWER, -1.5), np.minimum(UPPER, high))
    expected = (shares.T * part).sum(0) / (shares.T * mass(laws, -1.5, high)).sum(0)
    assert row_logp(model, mu=means) == pytest.approx(np.log(expected).repeat(counts))


def test_far_tails():
    with pm.Model() as model:
        dist = pm.NormalMixture.dist(W, mu=[0, 0.01], sigma=1)
        cp.Coarse("y", dist, observed=[[200, np.inf], [-np.inf, -300]])
    tails = stats.norm.logsf([[200, 199.99], [300, 300.01]])
    assert row_logp(model) == pytest.approx(special.logsumexp(tails, b=W, axis=1), rel=1e-12)


@pytest.mark.slow
def test_components_without_mass_or_share_leave_the_gradient_finite():
    with pm.Model() as model:
        t = pm.Flat("t", shape=4)
        share = pm.math.sigmoid(t[0]) / 2
        components = [
            pm.StudentT.dist(4, t[1], sigma=1),
            pm.LogNormal.dist(t[2], 1),
            pm.Uniform.dist(0, 2 + t[3]),
            pm.Gamma.dist(2, pm.math.exp(t[2])),
            pm.Weibull.dist(2, pm.math.exp(t[2])),
        ]
        dist = pm.Mixture.dist([share, 0.5 - share, 0.25, 0.25, 0 * share], components)
        cp.Coarse("y", dist, observed=ROWS)
    laws = [stats.t(4), stats.lognorm(1), stats.uniform(0, 2), stats.gamma(2)]
    assert row_logp(model, t=np.zeros(4)) == pytest.approx(np.log(sum(map(mass, laws)) / 4))
    assert_gradient(model, np.array([0.3, -0.2, 0.4, 0.1]))


def test_counts_in_a_mixture_of_mixtures():
    with pm.Model() as model:
        dist = pm.Mixture.dist(W, [pm.ZeroInflatedPoisson.dist(0.6, 2), pm.Poisson.dist(9)])
        cp.Coarse("y", dist, observed=cp.Intervals([0, 1, 150], [0, 4, None]))
    masses = [np.diff(-stats.poisson(mu).sf([-1, 0, 4, 149, 999]))[[0, 1, 3]] for mu in (2, 9)]
    expected = 0.3 * (0.6 * masses[0] + [0.4, 0, 0]) + 0.7 * masses[1]
    assert row_logp(model) == pytest.approx(np.log(expected))


@pytest.mark.parametrize("family", [pm.Normal, pytest.param(pm.Laplace, marks=pytest.mark.slow)])
def test_one_invalid_component_makes_the_mixture_invalid(family):
    with pm.Model() as model:
        dist = pm.Mixture.dist(W, family.dist(0, pm.Flat("scale", shape=2)))
        cp.Coarse("y", dist, observed=ROWS)
    assert np.all(row_logp(model, scale=np.array([1.0, -1.0])) == -np.inf)


def test_a_row_outside_every_component_is_refused():
    with pm.Model(), pytest.raises(cp.DataError, match="holds no value"):
        dist = pm.Mixture.dist(W, [pm.LogNormal.dist(), pm.Gamma.dist(2, 1)])
        cp.Coarse("y", dist, observed=ROWS)


@pytest.mark.parametrize("form", ["list", "batch", "shared covariance"])
def test_boxes(form):
    rng = np.random.default_rng(2)
    boxes, means = cp.Boxes(*random_boxes(rng, 6, 2)), rng.normal(size=(2, 2))
    shares, counts = rng.dirichlet([1, 1], 6), np.arange(6)
    loadings = LOADINGS[[0, 0]] if form == "shared covariance" else LOADINGS
    with pm.Model() as model:
        t = pm.Flat("t", shape=4)
        mu = t.reshape((2, 2))
        components = {
            "list": [pm.MvNormal.dist(mu[k], COVS[k]) for k in range(2)],
            "batch": pm.MvNormal.dist(mu, COVS),
            "shared covariance": pm.MvNormal.dist(mu, COVS[0]),
        }
        dist = pm.Mixture.dist(shares, components[form])
        cp.Coarse("y", dist, observed=boxes, weights=counts, dims="row")
    each = [
        [one_factor_logp(a - m, b - m, loading) for m, loading in zip(means, loadings, strict=True)]
        for a, b in zip(boxes.lower, boxes.upper, strict=True)
    ]
    expected = special.logsumexp(each, b=shares, axis=1).repeat(counts)
    assert row_logp(model, t=means.ravel()) == pytest.approx(expected)
    assert_gradient(model, means.ravel())


@pytest.mark.slow
def test_a_truncated_binned_mixture_from_mode_to_predictions():
    edges, rng = np.arange(-3.0, 7), np.random.default_rng(3)
    counts = np.histogram(rng.normal(rng.choice([-2, 3], 1000, p=W)), edges)[0]
    with pm.Model(coords={"component": ["a", "b"]}):
        mu = pm.Normal("mu", [-2, 3], 1, dims="component")
        dist = pm.NormalMixture.dist(pm.Dirichlet("w", np.ones(2), dims="component"), mu, sigma=1)
        bins = cp.Intervals(edges[:-1], edges[1:])
        cp.Coarse("y", dist, observed=bins, weights=counts, truncation=(-3, 6))
        mode = find_mode()
        idata = pm.sample(300, tune=300, chains=2, cores=1, random_seed=1, **QUIET)
        pm.compute_log_likelihood(idata, **QUIET)
        drawn = pm.sample_posterior_predictive(idata, random_seed=1, **QUIET)

    def loss(x):
        masses = np.diff([x[2], 1 - x[2]] @ stats.norm.cdf(edges, x[:2, None]))
        return -counts @ np.log(masses / masses.sum()) + np.sum((x[:2] - [-2, 3]) ** 2) / 2

    best = optimize.minimize(loss, [-2, 3, 0.3], method="Nelder-Mead", tol=1e-9).x
    assert [*mode["mu"], mode["w"][0]] == pytest.approx(best, abs=1e-3)
    assert idata.posterior["mu"].mean(["chain", "draw"]).values == pytest.approx(best[:2], abs=0.03)
    assert idata.log_likelihood["y"].shape == (2, 300, counts.sum())
    values = drawn.posterior_predictive["y"].values[..., 0]
    assert values.min() >= -3 and values.max() <= 6
    assert np.histogram(values, edges)[0] / values.size == pytest.approx(
        counts / counts.sum(), abs=0.04
    )


@pytest.mark.slow
def test_boxes_from_mode_to_predictions():
    rng, centres = np.random.default_rng(4), np.array([[-3.0, 0], [3, 1]])
    sizes = zip(centres, COVS, [90, 210], strict=True)
    floors = np.floor(np.vstack([rng.multivariate_normal(*each) for each in sizes]))
    with pm.Model(coords={"component": ["a", "b"], "axis": ["x", "z"]}):
        mu = pm.Normal("mu", centres, 1, dims=("component", "axis"))
        w = pm.Dirichlet("w", np.ones(2), dims="component")
        dist = pm.Mixture.dist(w, pm.MvNormal.dist(mu, COVS))
        cp.Coarse("y", dist, observed=cp.Boxes(floors, floors + 1))
        mode = find_mode()
        idata = pm.sample(100, tune=100, chains=1, random_seed=1, **QUIET)
        pm.compute_log_likelihood(idata, **QUIET)
        drawn = pm.sample_posterior_predictive(idata, random_seed=1, **QUIET)
    assert mode["mu"] == pytest.approx(centres, abs=0.35)
    assert idata.log_likelihood["y"].shape == (1, 100, 300)
    assert np.mean(drawn.posterior_predictive["y"].values[..., 0, 0] < 0) == pytest.approx(
        0.3, abs=0.03
    )


def test_boxes_with_means_for_each_row_and_estimated_covariances():
    rng = np.random.default_rng(5)
    points, means = rng.normal(size=(4, 2)), rng.normal(size=(4, 2, 2))
    with pm.Model() as model:
        covs = COVS * pm.Flat("t", shape=2)[:, None, None]
        dist = pm.Mixture.dist(W, pm.MvNormal.dist(means, covs))
        cp.Coarse("y", dist, observed=cp.Boxes(points, points))
    each = [stats.multivariate_normal(cov=COVS[k]).pdf(points - means[:, k]) for k in range(2)]
    assert row_logp(model, t=np.ones(2)) == pytest.approx(np.log(W @ each))
    assert np.all(row_logp(model, t=np.array([1.0, -1.0])) == -np.inf)
    assert_gradient(model, np.array([0.7, 1.4]))


@pytest.mark.slow
def test_a_batch_of_counts_without_an_op():
    with pm.Model() as model:
        dist = pm.Mixture.dist(W, pm.Binomial.dist([5, 90], [0.5, 0.4]))
        cp.Coarse("y", dist, observed=cp.Intervals([0, 3, 40], [2, 39, None]))
    masses = np.diff(stats.binom([[5], [90]], [[0.5], [0.4]]).cdf([-1, 2, 39, 90]))
    assert row_logp(model) == pytest.approx(np.log(W @ masses))
