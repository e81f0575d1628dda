"""Bounds that depend on parameters, sets of any shape, and minibatches."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.backends.arviz import find_constants, find_observations
from scipy import optimize, stats

import coarse_pp as cp

inf = np.inf
INTERPRETED = pytensor.compile.Mode("py", None)
QUIET = {"progressbar": False}
pytestmark = pytest.mark.filterwarnings("error")


def log_mass(law, lower, upper):
    with np.errstate(all="ignore"):
        return np.where(lower == upper, law.logpdf(lower), np.log(law.cdf(upper) - law.cdf(lower)))


def evaluate(model, *point):
    """Return the pointwise log-likelihood of y, and the gradient of its total."""
    [rows], inputs = model.logp(model["y"], sum=False), model.value_vars
    slopes = pt.grad(rows.sum(), inputs, disconnected_inputs="ignore")
    function = pytensor.function(inputs, [rows, *slopes], mode=INTERPRETED)
    with np.errstate(all="ignore"):
        return function(*point)


def ordinal(answers, dist, cuts, **options):
    ends = pt.concatenate([[-inf], cuts, [inf]])
    return cp.Coarse("y", dist, bounds=(ends[answers], ends[answers + 1]), **options)


@pytest.mark.parametrize(
    ("make_dist", "law"),
    [
        (pm.Logistic.dist, stats.logistic()),
        (lambda: pm.Gumbel.dist(0, 1), stats.gumbel_r()),
        (lambda: pm.AsymmetricLaplace.dist(kappa=2.0, mu=0, b=1), stats.laplace_asymmetric(2)),
    ],
)
def test_cut_points_have_the_mass_between_them_and_its_gradient(make_dist, law):
    answers, weights, cuts = np.array([0, 1, 2, 3, 1]), [1, 2, 1, 3, 0], np.array([-0.5, 0.4, 2])
    with pm.Model() as model:
        ordinal(answers, make_dist(), pm.Flat("cuts", shape=3), weights=weights)

    def expected(cuts):
        ends = np.r_[-inf, cuts, inf]
        return log_mass(law, ends[answers], ends[answers + 1]).repeat(weights)

    rows, slopes = evaluate(model, cuts)
    assert rows == pytest.approx(expected(cuts), rel=1e-8)
    steps = [(expected(cuts + h) - expected(cuts - h)).sum() / 2e-5 for h in 1e-5 * np.eye(3)]
    assert slopes == pytest.approx(steps, rel=1e-6)


def test_parameters_that_reverse_the_bounds_are_impossible():
    values = np.array([1.0, 3])
    with pm.Model() as model:
        step = pm.Flat("step")
        cp.Coarse("y", pm.Normal.dist(), bounds=(values - step / 2, values + step / 2))
    assert evaluate(model, 2.0)[0] == pytest.approx(log_mass(stats.norm, values - 1, values + 1))
    assert evaluate(model, -2.0)[0].tolist() == [-inf, -inf]


def test_one_unknown_limit_serves_every_row_of_the_distribution():
    with pm.Model() as model:
        cp.Coarse("y", pm.Normal.dist(np.arange(3.0)), bounds=(None, pm.Flat("limit")))
    assert evaluate(model, 0.5)[0] == pytest.approx(stats.norm.logcdf(0.5 - np.arange(3)))


def test_bounds_follow_new_data_and_leave_them_in_the_constants():
    with pm.Model(coords={"row": range(2)}) as model:
        answers = pm.Data("answers", [0, 1], dims="row")
        y = ordinal(answers, pm.Normal.dist(), pm.Normal("cuts", shape=1), dims="row")
        pm.set_data({"answers": [1, 1, 0]}, coords={"row": range(3)})
    assert evaluate(model, [0.3])[0] == pytest.approx(stats.norm.logcdf([-0.3, -0.3, 0.3]))
    assert pm.draw(y, mode=INTERPRETED).shape == (3, 2)
    assert find_observations(model)["y"].shape == (3, 2)
    assert find_constants(model)["answers"].tolist() == [1, 1, 0]


LOWER = np.array([[-inf, 0, 1], [2, 0.5, -1]])
UPPER = np.array([[0, 1, 1], [inf, 0.7, 0]])


@pytest.mark.parametrize(
    "sets",
    [
        lambda: {"observed": np.stack([LOWER, UPPER], axis=-1)},
        lambda: {"observed": [cp.Intervals(*ends) for ends in zip(LOWER, UPPER, strict=True)]},
        lambda: {"bounds": (np.where(np.isinf(LOWER), np.nan, LOWER), UPPER)},
        lambda: {"bounds": (pm.Data("lower", LOWER), UPPER)},
    ],
)
def test_sets_in_a_matrix(sets):
    means = np.array([0.1, 0.2, 0.3])
    with pm.Model() as model:
        dist = pm.Normal.dist(pm.Normal("mu", shape=3))
        y = cp.Coarse("y", dist, **sets(), dims=("site", "day"))
    assert evaluate(model, means)[0] == pytest.approx(log_mass(stats.norm(means), LOWER, UPPER))
    assert model.named_vars_to_dims["y"] == ("site", "day", "y_end")
    assert len(np.unique(pm.draw(y, mode=INTERPRETED))) == 6


def test_a_matrix_takes_weights_a_window_and_any_distribution():
    with pm.Model() as model:
        dist, window = pm.Gumbel.dist(pm.Flat("mu"), 1), (None, [5, 6, 7])
        cp.Coarse("y", dist, bounds=(LOWER, UPPER), weights=[[2], [1]], truncation=window)
    law = stats.gumbel_r(0.2)
    each = log_mass(law, LOWER, np.minimum(UPPER, window[1])) - law.logcdf(window[1])
    assert evaluate(model, 0.2)[0] == pytest.approx(each.repeat([2, 2, 2, 1, 1, 1]))


@pytest.mark.parametrize("as_bounds", [False, True])
def test_a_minibatch_is_scaled_to_all_the_rows(as_bounds):
    x, weights = np.arange(6.0), np.array([0.5, 2, 0, 3.25, 1, 7])
    sets = cp.Intervals(LOWER.ravel(), UPPER.ravel())
    with pm.Model() as model:
        bounds, w, rows = pm.Minibatch(np.asarray(sets), weights, x, batch_size=4)
        given = {"bounds": (bounds[:, 0], bounds[:, 1])} if as_bounds else {"observed": bounds}
        cp.Coarse("y", pm.Normal.dist(pm.Flat("b") * rows), **given, weights=w, total_size=6)
    total, [b] = model.logp(), model.value_vars
    function = pm.compile([b], [total, pt.grad(total, b), rows], mode="FAST_COMPILE", random_seed=0)

    def expected(b, rows):
        return 1.5 * (weights * log_mass(stats.norm(b * x), sets.lower, sets.upper))[rows].sum()

    seen = set()
    for _ in range(3):
        value, slope, rows = function(0.1)
        seen.add(rows := tuple(rows.astype(int)))
        above, below = (expected(0.1 + step, list(rows)) for step in (1e-6, -1e-6))
        assert (value, slope) == pytest.approx((above, (above - below) / 2e-6), rel=1e-5)
    assert len(seen) == 3


def test_tensor_bounds_refuse_a_batch_that_would_be_scaled_wrongly():
    with pm.Model() as model:
        bounds = None, pm.Flat("limit") + pm.Data("shift", np.zeros(2))
        cp.Coarse("y", pm.Normal.dist(), bounds=bounds, total_size=6)
        assert evaluate(model, 0.0)[0] == pytest.approx([3 * np.log(0.5)] * 2)
        pm.set_data({"shift": np.zeros(3)})
    with pytest.raises(cp.DataError, match="keeps its number of rows"):
        evaluate(model, 0.0)


def batch(values=((0.0, 1), (1, 2), (2, 3))):
    return pm.Minibatch(np.array(values), batch_size=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda: {}, "either as observed= or as bounds="),
        (lambda: {"observed": [[0, 1]], "bounds": (0, 1)}, "either"),
        (lambda: {"bounds": np.zeros((3, 2))}, "must be a pair"),
        (lambda: {"bounds": ([0, 1], [1, 2, 3])}, r"shapes \(2,\) and \(3,\)"),
        (lambda: {"bounds": (LOWER, [0, 1, 1])}, r"In row \(1, 0\), the lower end"),
        (lambda: {"bounds": (LOWER, UPPER), "weights": [1, 2, 3]}, "needs 2 axes"),
        (lambda: {"bounds": (LOWER, UPPER), "dims": "row"}, "the 2 axes"),
        (lambda: {"bounds": (LOWER, UPPER), "dist": pm.Normal.dist([0, 1])}, "but dist"),
        (lambda: {"observed": batch()}, "needs total_size"),
        (lambda: {"observed": batch(), "total_size": 2.5}, "needs total_size"),
        (lambda: {"observed": batch(), "total_size": 3, "weights": [1, 2]}, "one call"),
        (lambda: {"observed": batch(), "total_size": 3, "weights": batch([1, 2, 3])}, "one call"),
        (lambda: {"observed": batch([[0, 1], [1, 2], [3, 2]]), "total_size": 3}, "In row 2"),
        (
            lambda: {
                "dist": pm.MvNormal.dist(np.zeros(3), np.eye(3)),
                "bounds": (LOWER, UPPER + pm.HalfNormal("shift")),
            },
            "Only the bounds of intervals",
        ),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pm.Model(), pytest.raises(cp.DataError, match=message):
        cp.Coarse("y", **{"dist": pm.Normal.dist()} | arguments())


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["nutpie", "pymc"])
def test_the_workflow_of_an_ordinal_model(sampler):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    answers = np.searchsorted([-1, 1], x + rng.logistic(size=300))

    def rows(slope, *cuts):
        ends = np.r_[-inf, cuts, inf]
        return log_mass(stats.logistic(slope * x), ends[answers], ends[answers + 1])

    with pm.Model(coords={"row": range(300)}):
        ordered = pm.distributions.transforms.ordered
        cuts = pm.Normal("cuts", [-0.5, 0.5], 100, transform=ordered)
        ordinal(answers, pm.Logistic.dist(pm.Flat("slope") * x), cuts, dims="row")
        mode = pm.find_MAP(jitter=False, return_inferencedata=True, **QUIET).posterior
        idata = pm.sample(500, tune=300, chains=2, cores=1, nuts_sampler=sampler, random_seed=1)
        pm.compute_log_likelihood(idata, **QUIET)
        predicted = pm.sample_posterior_predictive(idata, random_seed=2, **QUIET)
    best = optimize.minimize(lambda point: -rows(*point).sum(), [1, -1, 1]).x
    assert [mode["slope"].item(), *mode["cuts"].values.flat] == pytest.approx(best, abs=1e-3)
    assert idata.posterior["cuts"].mean(["chain", "draw"]).values == pytest.approx(best[1:], 0.05)
    first = idata.posterior.isel(chain=0, draw=0)
    pointwise = idata.log_likelihood["y"]
    assert pointwise.dims == ("chain", "draw", "row")
    assert pointwise[0, 0].values == pytest.approx(rows(first["slope"].item(), *first["cuts"].data))
    assert az.loo(idata).p == pytest.approx(3, abs=0.7)
    assert predicted.posterior_predictive["y"].shape == (2, 500, 300, 2)


@pytest.mark.slow
def test_advi_on_minibatches_recovers_the_fit_to_all_the_data():
    rng = np.random.default_rng(1)
    x, weights = rng.normal(size=2000), rng.uniform(0.5, 3, 2000)
    lower = np.floor(0.7 * x + rng.normal(size=2000))
    with pm.Model():
        bounds, w, rows = pm.Minibatch(np.c_[lower, lower + 1], weights, x, batch_size=200)
        dist = pm.Normal.dist(pm.Normal("slope", 0, 10) * rows, 1)
        cp.Coarse("y", dist, observed=bounds, weights=w, total_size=2000)
        advi = pm.ADVI(random_seed=2)
        mean, rho = advi.approx.params
        path = pm.variational.callbacks.Tracker(mean=mean.get_value, rho=rho.get_value)
        advi.fit(12_000, obj_optimizer=pm.adam(learning_rate=0.02), callbacks=[path], **QUIET)

    def loss(slope):
        return -weights @ log_mass(stats.norm(slope * x), lower, lower + 1)

    best = optimize.minimize_scalar(loss, bounds=(0, 1)).x
    error = ((loss(best + 1e-3) - 2 * loss(best) + loss(best - 1e-3)) / 1e-6) ** -0.5
    # At a constant learning rate the steps wander about the optimum, so they are averaged.
    assert np.mean(path["mean"][8000:]) == pytest.approx(best, abs=error / 3)
    assert np.logaddexp(0, path["rho"][8000:]).mean() == pytest.approx(error, rel=0.15)


@pytest.mark.parametrize("weights", [None, [[1, 2, 0], [3, 1, 1]]])
def test_a_matrix_is_cross_validated_set_by_set(weights):
    draws = np.random.default_rng(0).normal(0, 0.1, (2, 200))
    with pm.Model() as model:
        dist = pm.Normal.dist(pm.Flat("mu"))
        cp.Coarse("y", dist, bounds=(LOWER, UPPER), weights=weights, dims=("site", "day"))
        constants, observed = find_constants(model), find_observations(model)
        groups = {"posterior": {"mu": draws}, "constant_data": constants, "observed_data": observed}
        idata = az.from_dict(groups)
        pm.compute_log_likelihood(idata, compile_kwargs={"mode": "FAST_COMPILE"}, **QUIET)
    each = log_mass(stats.norm(draws[..., None]), LOWER.ravel(), UPPER.ravel())
    each = each.repeat(np.ravel(weights or 1), axis=-1)
    expected = az.loo(az.from_dict({"posterior": {"mu": draws}, "log_likelihood": {"y": each}}))
    assert az.loo(idata).elpd == pytest.approx(expected.elpd)
    assert cp.loo(idata).elpd == pytest.approx(expected.elpd)
    if weights is None:
        assert idata.log_likelihood["y"].dims == ("chain", "draw", "site", "day")
