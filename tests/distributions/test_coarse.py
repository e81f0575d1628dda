"""`Coarse` as a variable of a PyMC model."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import optimize, stats

import coarse_pp as cp

inf = np.inf
BOUNDS = np.array([[-inf, 0], [0.5, 0.5], [1, 2], [1.5, inf]])
pytestmark = pytest.mark.filterwarnings("error")


def normal_logp(bounds, mu, sigma=1):
    lower, upper = bounds.T
    law, is_exact = stats.norm(mu, sigma), lower == upper
    return np.log(np.where(is_exact, law.pdf(lower), law.cdf(upper) - law.cdf(lower)))


def row_logp(model, **point):
    return model.compile_logp(model["y"], sum=False, mode="FAST_COMPILE")(point)[0]


def regression(observed, x, **options):
    mu = pm.Normal("slope") * pm.Data("x", x, dims="row")
    return cp.Coarse("y", pm.Normal.dist(mu, 1), observed=observed, dims="row", **options)


def test_data_can_be_replaced_and_is_checked_again():
    with pm.Model() as model:
        regression(pm.Data("bounds", BOUNDS), np.arange(4.0), weights=[1, 2, 0, 1])
        pm.set_data({"bounds": BOUNDS[1:], "x": [1.0, 2, 3], "y_weights": [1.0, 3, 2]})
    logp = model.compile_logp(model["y"], sum=False, mode="FAST_COMPILE")
    expected = normal_logp(BOUNDS[1:], [0.5, 1, 1.5]).repeat([1, 3, 2])
    assert logp({"slope": 0.5})[0] == pytest.approx(expected)

    for bad in ([2, 1], [np.nan, 1], [inf, inf]):
        model["bounds"].set_value(np.array([[0, 1], [0, 1], bad], dtype=float))
        with pytest.raises(cp.DataError, match="reversed, NaN or an infinite value"):
            logp({"slope": 0.5})
    pm.set_data({"bounds": BOUNDS[1:], "y_weights": [1.0, -1, 1]}, model=model)
    with pytest.raises(cp.DataError, match="weight is negative"):
        logp({"slope": 0.5})


def test_a_model_can_be_copied_changed_and_printed():
    with pm.Model() as model:
        y = regression(cp.Intervals(*BOUNDS.T), np.ones(4), truncation=(-9, None))
    expected = normal_logp(BOUNDS, 0.5)
    assert row_logp(model.copy(), slope=0.5) == pytest.approx(expected)
    assert row_logp(pm.do(model, {"slope": 0.5})) == pytest.approx(expected)
    assert row_logp(pm.observe(model, {"y": BOUNDS[::-1]}), slope=0.5) == pytest.approx(
        expected[::-1]
    )
    assert y.str_repr().startswith("y ~ Coarse(Normal(")
    assert "y ~ Coarse(Normal(f(slope" in model.str_repr()
    assert "Coarse" in y._repr_latex_()


def test_weights_in_the_users_own_data_are_mirrored():
    with pm.Model("sub") as model:
        weights = pm.Data("count", np.ones(4))
        cp.Coarse("y", pm.Normal.dist(), observed=BOUNDS, weights=weights)
        pm.set_data({"count": np.arange(4.0)})
    assert pm.backends.arviz.find_constants(model)["sub::y_weights"] == pytest.approx(range(4))
    assert row_logp(model) == pytest.approx(normal_logp(BOUNDS, 0).repeat(range(4)))


def test_many_rows_stay_out_of_the_compiled_code():
    with pm.Model() as model:
        y = cp.Coarse("y", pm.Normal.dist(), observed=np.tile(BOUNDS, (40_000, 1)))
    assert not isinstance(model.rvs_to_values[y], pt.TensorConstant)
    np.testing.assert_allclose(row_logp(model.copy()), np.tile(normal_logp(BOUNDS, 0), 40_000))


def test_predictive_draws_are_true_values_along_named_dimensions():
    with pm.Model(coords={"row": list("abcd")}):
        mu = pm.Normal("mu", 3, 0.001)
        dist = pt.exp(pm.Logistic.dist(mu, 0.5))
        cp.Coarse("y", dist, observed=np.exp(BOUNDS), weights=[1, 2, 3, 4], dims="row")
        prior = pm.sample_prior_predictive(500, random_seed=1)
    draws = prior.prior_predictive["y"]
    assert draws.dims == ("chain", "draw", "row", "y_end")
    assert (draws.sel(y_end="lower") == draws.sel(y_end="upper")).all()
    assert len(np.unique(draws)) == 2000
    assert stats.kstest(np.log(np.unique(draws)), stats.logistic(3, 0.5).cdf).pvalue > 1e-3
    assert prior.constant_data["y_weights"].values == pytest.approx([1, 2, 3, 4])


def truncated_draws(make_dist, window, mode):
    with pm.Model():
        dist = make_dist(pm.Normal("a", 2, 1e-9))
        y = cp.Coarse("y", dist, observed=np.tile([-inf, inf], (2000, 1)), truncation=window)
    with np.errstate(all="ignore"):
        return pm.draw(y, random_seed=2, mode=mode)[:, 0]


MODES = pytest.mark.parametrize(
    "mode", ["FAST_COMPILE", pytest.param("NUMBA", marks=pytest.mark.slow)]
)


@MODES
@pytest.mark.parametrize("window", [(-1, 3), (-60, -50), (40, inf)])
def test_predictive_draws_follow_the_truncated_law(window, mode):
    draws = truncated_draws(pm.Normal.dist, window, mode)
    law = stats.truncnorm(window[0] - 2, window[1] - 2, loc=2)
    assert ((window[0] <= draws) & (draws <= window[1])).all()
    assert stats.kstest(draws, law.cdf).pvalue > 1e-3


@pytest.mark.slow
def test_predictive_counts_follow_the_truncated_law():
    draws = truncated_draws(pm.Poisson.dist, (2.5, 6), "NUMBA")
    counts, seen = np.unique(draws, return_counts=True)
    assert counts.tolist() == [3, 4, 5, 6]
    pmf = stats.poisson(2).pmf(counts)
    assert stats.chisquare(seen, 2000 * pmf / pmf.sum()).pvalue > 1e-3


@MODES
def test_truncation_for_other_rows_is_named(mode):
    with pm.Model(coords={"row": range(4)}) as model:
        mu = pm.Normal("slope") * pm.Data("x", np.ones(4), dims="row")
        dist, window = pm.Normal.dist(mu, pm.HalfNormal("sigma")), (None, np.arange(5.0, 9))
        y = cp.Coarse("y", dist, observed=BOUNDS, truncation=window, dims="row")
        pm.set_data({"x": np.ones(3)}, coords={"row": range(3)})
    with pytest.raises(cp.DataError, match="truncation is for another number of rows"):
        pm.draw(y, mode=mode)
    posterior = az.from_dict({"posterior": {"slope": np.ones((1, 2)), "sigma": np.ones((1, 2))}})
    with pytest.raises(cp.DataError, match="truncation is for another number of rows"):
        pm.sample_posterior_predictive(
            posterior, model, predictions=True, progressbar=False, compile_kwargs={"mode": mode}
        )


def test_truncation_to_their_own_sets_imputes_censored_values():
    sets = cp.Intervals(*np.tile(BOUNDS[[0, 2, 3]], (500, 1)).T)
    with pm.Model():
        y = cp.Coarse("y", pm.Normal.dist(), observed=sets, truncation=(sets.lower, sets.upper))
    with np.errstate(all="ignore"):
        draws = pm.draw(y, random_seed=0, mode="FAST_COMPILE")[:, 0]
    shares = stats.truncnorm(sets.lower, sets.upper).cdf(draws)
    assert stats.kstest(shares, "uniform").pvalue > 1e-3


def test_a_tuple_of_two_pairs_is_two_rows():
    with pm.Model() as model:
        cp.Coarse("y", pm.Normal.dist(), observed=((0, 1), (2, 3)))
    assert row_logp(model) == pytest.approx(normal_logp(np.array([[0, 1], [2, 3]]), 0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: {"dist": pm.Normal("z")}, "variable of the model"),
        (lambda: {"dist": pt.exp(pm.Normal("z"))}, "variable of the model"),
        (lambda: {"dist": pm.Normal}, "dist must be like"),
        (lambda: {"dist": pm.CustomDist.dist(logp=pt.neg, dtype="int64")}, "discrete, a logcdf"),
        (lambda: {"dist": pm.MvNormal.dist(np.zeros(2), np.eye(2))}, "multivariate"),
        (lambda: {"dist": pm.Normal.dist(np.zeros(3))}, "4 rows, but dist"),
        (lambda: {"dist": pm.Weibull.dist(1, 1)}, "In row 0, .* Weibull can take"),
        (lambda: {"dist": pm.HalfNormal.dist()}, "In row 0, .* HalfNormal can take"),
        (lambda: {"dist": pm.Poisson.dist(1)}, "In row 1, .* Poisson can take"),
        (lambda: {"dist": pm.LogNormal.dist(), "observed": [[0, 1], [0, 0]] * 2}, "rows 1 and 3"),
        (lambda: {"observed": [1, 2]}, r"shape \(n, 2\)"),
        (lambda: {"observed": np.arange(4.0)}, r"cp.Limits\(lower=0\).coarsen\(y\)"),
        (lambda: {"observed": tuple(BOUNDS.T)}, r"Write bounds=\(lower, upper\)"),
        (lambda: {"observed": ([0, 1], [2, 3])}, r"Write bounds=\(lower, upper\)"),
        (lambda: {"observed": [["a", "b"]]}, "must be numbers"),
        (lambda: {"observed": pm.Data("b", [[0, 1], [2, 1]])}, "In row 1, the lower end"),
        (lambda: {"truncation": ([-9, np.nan, -9, -9], None)}, "In row 1, an end of truncation"),
        (lambda: {"weights": [1, -1, np.nan, 1]}, "In rows 1 and 2, the weight"),
        (lambda: {"weights": [1, 1]}, "4 rows, but weights"),
        (lambda: {"truncation": 0}, "must be a pair"),
        (lambda: {"truncation": ([0, 0, 5, 6], 5)}, "In rows 2 and 3, the truncation window"),
        (lambda: {"dims": "three"}, "3 labels, but needs 4"),
    ],
)
def test_bad_arguments_are_refused_and_leave_no_trace(change, message):
    good = {"dist": pm.Normal.dist(), "observed": BOUNDS, "weights": np.ones(4)}
    with pm.Model(coords={"three": range(3)}):
        with pytest.raises(cp.DataError, match=message):
            cp.Coarse("y", **good | change())
        cp.Coarse("y", **good)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["nutpie", "pymc"])
def test_the_whole_workflow(sampler):
    rng = np.random.default_rng(3)
    x = rng.normal(size=200)
    lower = np.floor(x + rng.normal(size=200))
    bounds = np.column_stack([np.where(lower < -1, -inf, lower), np.maximum(lower + 1, -1)])

    def log_posterior(slope):
        return normal_logp(bounds, slope * x).sum() + stats.norm.logpdf(slope)

    quiet = {"progressbar": False}
    with pm.Model():
        regression(pm.Data("bounds", bounds), x, weights=pm.Data("count", np.ones(200)))
        mode = pm.find_MAP(jitter=False, return_inferencedata=True, **quiet)
        idata = pm.sample(500, tune=300, chains=2, cores=2, nuts_sampler=sampler, random_seed=4)
        pm.compute_log_likelihood(idata, **quiet)
        pm.set_data({"x": [-20.0, 0, 20], "bounds": bounds[:3]})
        predicted = pm.sample_posterior_predictive(idata, random_seed=5, **quiet)

    best = optimize.minimize_scalar(lambda slope: -log_posterior(slope), bounds=(0, 2)).x
    assert mode.posterior["slope"].item() == pytest.approx(best, abs=1e-4)
    grid = np.linspace(0.5, 1.5, 201)
    mean = np.average(grid, weights=np.exp([log_posterior(slope) for slope in grid]))
    draws = idata.posterior["slope"]
    assert draws.mean().item() == pytest.approx(mean, abs=4 * az.mcse(idata)["slope"].item())
    pointwise = idata.log_likelihood["y"]
    assert pointwise.dims == ("chain", "draw", "row")
    assert pointwise[0, 0].values == pytest.approx(normal_logp(bounds, draws[0, 0].item() * x))
    assert idata.constant_data["y_weights"].shape == (200,)
    assert az.loo(idata).p == pytest.approx(1, abs=0.5)
    means = predicted.posterior_predictive["y"].mean(["chain", "draw", "y_end"]).values
    assert means == pytest.approx(mean * np.array([-20, 0, 20]), abs=0.5)
