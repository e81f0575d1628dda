import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import coarse_pp as cp
from coarse_pp.gaussian.cells import mass_of
from coarse_pp.gaussian.likelihood import GaussianLikelihood
from coarse_pp.gaussian.sample import read_sample
from coarse_pp.inference.target import differenced_hessian
from coarse_pp.kernels.boxes import BoxMass
from tests.cases import assert_matches, case, numbers
from tests.gaussian.designs import COV, MEAN, TRUTH, binned, censored, half_spaces, latent, mle


def test_macdonell_matches_r():
    table, expected = case("macdonell_bivariate")
    boxes = cp.Boxes(table.filter(like="lower"), table.filter(like="upper"))
    fit = mle(boxes, weights=table["count"], names=["height", "finger"])
    rows = ["mean[height]", "mean[finger]", "sd[height]", "sd[finger]", "corr[height,finger]"]
    renamed = {key: dict(zip(rows, expected[key].values(), strict=True)) for key in ("coef", "se")}
    assert_matches(fit, expected | renamed)
    assert fit.problems == []


def test_exact_rows_give_the_sample_moments_and_their_textbook_errors():
    z = latent(80)
    fit = mle(cp.Boxes(z, z))
    assert_allclose(fit.mean, z.mean(axis=0), atol=1e-8)
    assert_allclose(fit.cov, np.cov(z.T, ddof=0), atol=1e-8)
    assert_allclose(fit.loglik, stats.multivariate_normal(fit.mean, fit.cov).logpdf(z).sum())
    correlations = fit.summary().filter(like="corr", axis=0)
    assert_allclose(correlations.std_error, (1 - correlations.estimate**2) / np.sqrt(80), 1e-5)


def test_independent_outcomes_are_separate_tobit_regressions():
    age = np.random.default_rng(1).normal(50, 10, 120)
    z = latent(120) + 0.05 * (age[:, None] - 50)
    fit = mle(censored(z), covariates={"age": age}, fixed={"corr": 0})
    total = 0
    for at in range(3):
        table = {"y": np.maximum(z[:, at], 0), "age": age}
        alone = cp.fit("censored(y, lower=0) ~ age", table, family="normal", method="mle")
        rows = [f"mean[{at}]", f"mean[{at}]:age", f"sd[{at}]"]
        assert_allclose(numbers(fit).loc[rows], numbers(alone), rtol=1e-4)
        total += alone.loglik
    assert_allclose(fit.loglik, total)
    assert fit.slopes.shape == (1, 3)


def test_half_spaces_with_a_known_covariance_are_a_probit_regression():
    rng = np.random.default_rng(2)
    z, normals, limits = latent(150), rng.normal(size=(150, 3)), rng.normal(size=150)
    fit = mle(half_spaces(z, normals, limits), cov=COV)
    sds = np.sqrt((normals @ COV * normals).sum(axis=1))
    below = (z * normals).sum(axis=1) <= limits
    table = pd.DataFrame(normals / sds[:, None], columns=list("abc"))
    table["lo"], table["hi"] = np.where([~below, below], limits / sds, np.nan)
    formula = "interval(lo, hi) ~ 0 + a + b + c"
    probit = cp.fit(formula, table, family="normal", method="mle", fixed={"sigma": 1})
    assert_allclose(numbers(fit), numbers(probit)[:3], atol=1e-5)


def test_sheared_boxes_give_the_sheared_fit():
    boxes, shear = binned(latent(200)[:, :2]), np.array([[1, 0.5], [-0.3, 2]])
    A = np.vstack([shear, -shear])
    cells = cp.Polytopes([(A, b) for b in np.hstack([boxes.upper, -boxes.lower])])
    plain, sheared = mle(boxes), mle(cells)
    assert_allclose(shear @ sheared.mean, plain.mean, atol=2e-3)
    assert_allclose(shear @ sheared.cov @ shear.T, plain.cov, atol=5e-3)
    assert cells.contains(sheared.impute(3, seed=1)).all()


@pytest.mark.parametrize("method", ["mle", "map"])
@settings(max_examples=5, deadline=None, derandomize=True)
@given(powers=st.tuples(st.integers(-9, 9), st.integers(-9, 9)), origin=st.floats(-1e5, 1e5))
def test_results_do_not_depend_on_units_or_the_order_of_rows(method, powers, origin):
    boxes, units = censored(latent(40)[:, :2]), 10.0 ** np.array(powers)
    moved = cp.Boxes((boxes.lower + origin) * units, (boxes.upper + origin) * units)[::-1]
    first, second = mle(boxes, method=method), mle(moved, method=method)
    assert_allclose(second.mean / units - origin, first.mean, atol=1e-5)
    assert_allclose(second.cov / np.outer(units, units), first.cov, atol=1e-5)


def test_a_huge_number_may_stand_for_an_open_end():
    boxes = censored(latent(60)[:, :2])
    huge = cp.Boxes(np.maximum(boxes.lower, -1e12), boxes.upper)
    assert_allclose(numbers(mle(huge)), numbers(mle(boxes)), atol=1e-5)


def test_weights_are_repeated_rows():
    boxes, counts = censored(latent(40)[:, :2]), np.arange(40) % 4
    weighted, repeated = mle(boxes, weights=counts), mle(boxes[np.repeat(np.arange(40), counts)])
    assert_allclose(numbers(weighted), numbers(repeated), atol=1e-7)
    assert_allclose(weighted.loo().elpd, repeated.loo().elpd, atol=1e-5)


@pytest.mark.parametrize("row", ["mean[1]", "sd[2]", "corr[0,1]", "corr[1,2]"])
def test_fixing_a_row_at_its_estimate_changes_no_other(row):
    boxes = censored(latent(60), -0.5)
    free = mle(boxes).summary().estimate
    held = mle(boxes, fixed={row: free[row]}).summary()
    assert_allclose(held.estimate, free, atol=1e-5)
    assert held.std_error[row] < 1e-9


def test_with_every_row_fixed_the_fit_evaluates_the_likelihood():
    z = latent(10)
    rows = mle(cp.Boxes(z, z)).summary().index
    fit = cp.fit_gaussian(cp.Boxes(z, z), fixed=dict(zip(rows, TRUTH, strict=True)))
    assert_allclose(fit.loglik, stats.multivariate_normal(MEAN, COV).logpdf(z).sum())


@settings(max_examples=6, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), known=st.booleans())
def test_derivatives_match_differences(seed, known):
    rng = np.random.default_rng(seed)
    covariates, fixed = (None, {}) if known else (rng.normal(size=30), {"corr[1,2]": 0.1})
    sample = read_sample(censored(latent(30, seed)), COV if known else None, None, covariates, None)
    likelihood = GaussianLikelihood.of(sample, fixed, (), None)
    point, step = rng.normal(0, 0.2, (2, likelihood.coordinates.size))
    rise = likelihood(point + 1e-5 * step)[0] - likelihood(point - 1e-5 * step)[0]
    assert_allclose(likelihood(point)[1] @ step, rise / 2e-5, atol=1e-5)
    assert_allclose(likelihood.hessian(point), differenced_hessian(likelihood, point), atol=0.02)


def test_a_product_of_intervals_agrees_with_the_joint_integral():
    boxes, cov, weights = censored(latent(30)), np.diag(np.diag(COV)), np.arange(30) / 30
    joint = BoxMass(boxes.lower, boxes.upper, MEAN, cov, 4096)(MEAN, cov, weights)
    for found, wanted in zip(
        mass_of(boxes, MEAN, cov).evaluate(MEAN, cov, weights), joint, strict=True
    ):
        assert_allclose(found, wanted, atol=1e-3)


def test_imputed_points_lie_in_their_boxes_and_restore_the_moments():
    z = latent(400)
    boxes = censored(z)
    fit = mle(boxes)
    points = fit.impute(40, seed=3)
    assert np.all((points >= boxes.lower) & (points <= boxes.upper))
    assert_allclose(points.mean(axis=(0, 1)), fit.mean, atol=0.05)
    assert_allclose(np.cov(points.reshape(-1, 3).T), fit.cov, atol=0.1, rtol=0.05)
    assert np.array_equal(points, fit.impute(40, seed=3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": np.ones((3, 3))}, "not positive definite"),
        ({"cov": np.eye(2)}, r"shape \(3, 3\)"),
        ({"cov": np.triu(COV)}, "not symmetric"),
        ({"cov": COV, "fixed": {"sd[0]": 1}}, "not a parameter"),
        ({"names": "abc"}, "one name for each"),
        ({"names": ["a", "a", "b"]}, "distinct names"),
        ({"weights": 0}, "no rows with a weight"),
        ({"covariates": np.ones(3)}, "20 cells, but covariates has 3 rows"),
        ({"covariates": {"sex": ["f", "m"] * 10}}, "get_dummies"),
        ({"covariates": {"age": [np.nan, *range(19)]}}, "row 0, the covariate 'age' is missing"),
        ({"fixed": {"corr": -0.9}}, "No positive definite"),
        ({"fixed": {"sd": 0}}, "positive"),
        ({"points": 0}, "points"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(cp.DataError, match=message):
        mle(censored(latent(20)), **options)


def test_bad_observations_are_refused():
    with pytest.raises(cp.DataError, match=r"cp.Boxes\(z, z\)"):
        mle(latent(5))
    with pytest.raises(cp.DataError, match="at most 20 outcomes"):
        mle(binned(np.zeros((5, 21))))


@pytest.mark.slow
def test_a_relu_layer_is_recovered_with_intervals_that_cover():
    tables = [numbers(mle(cp.ReLU().coarsen(latent(400, seed)))) for seed in range(100)]
    estimate, error, lower, upper = np.array(tables).transpose(2, 0, 1)
    covered = (lower < TRUTH) & (upper > TRUTH)
    assert 0.925 < covered.mean() < 0.975
    assert covered.mean(axis=0).min() >= 0.88
    assert np.all(np.abs(estimate.mean(axis=0) - TRUTH) < 0.4 * error.mean(axis=0))


@pytest.mark.slow
@pytest.mark.parametrize("size", [2, 5, 10, 20, 50])
@pytest.mark.parametrize("rows", [200, 1800])
def test_the_error_scales_as_the_root_of_d_over_n(size, rows):
    rng, squares = np.random.default_rng([size, rows]), []
    for _ in range(150 // size):
        mean = rng.uniform(-1, 1, size)
        fit = mle(binned(rng.normal(mean, 1, (rows, size))), cov=np.eye(size))
        squares.append(np.sum((fit.mean - mean) ** 2))
    # Unit bins add 1/12 to the variance. 150 squared errors fix the ratio to about 6%.
    assert 0.8 < np.sqrt(np.mean(squares) / (13 / 12 * size / rows)) < 1.2


@pytest.mark.parametrize("width", [0.5, 2])
def test_a_sketch_leaves_the_fit_of_the_full_integrals(width, monkeypatch):
    rng = np.random.default_rng(0)
    boxes = cp.Grid(width).coarsen(rng.multivariate_normal(np.zeros(4), 0.5 + np.eye(4) / 2, 40))
    monkeypatch.setattr("coarse_pp.inference.profile.MOST_SECONDS", 0)
    quick = mle(boxes)
    monkeypatch.setattr("coarse_pp.gaussian.likelihood.SKETCHED", 0)
    full = mle(boxes)
    assert quick.loglik == pytest.approx(full.loglik, abs=1e-8)
    assert_allclose(quick.summary().estimate, full.summary().estimate, atol=1e-6)
    assert_allclose(quick.summary().std_error, full.summary().std_error, rtol=5e-4)
