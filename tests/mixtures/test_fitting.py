import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.mixture import GaussianMixture as Reference

import coarse_pp as cp
from coarse_pp.mixtures.layout import MixtureLayout
from tests.cases import case, numbers

LINE = cp.GaussianMixture([0.5, 0.3, 0.2], [-4, 0, 5], [1, 0.25, 2.25])
SPACE = cp.GaussianMixture([0.5, 0.3, 0.2], np.eye(3, 5, -1) * 4, [np.eye(5) + 0.3] * 3)
STACKED = cp.GaussianMixture([0.5, 0.5], [[0, -3], [0, 3]], [np.eye(2)] * 2)
QUIET = {"draws": 500, "chains": 2, "cores": 1, "seed": 0, "progressbar": False}


def mle(observed, components, **options):
    return cp.fit_mixture(observed, components, method="mle", draws=50, seed=0, **options)


def faithful(**options):
    table, _ = case("faithful_mixture")
    cells = cp.Intervals(table.lower, table.upper)
    return cp.fit_mixture(cells, 2, weights=table["count"], **QUIET | options)


def test_faithful_matches_r():
    fit, expected = faithful(method="mle"), case("faithful_mixture")[1]
    assert abs(fit.loglik - expected["loglik"]) < 1e-6
    for name, value in expected["coef"].items():
        kind, number = name[:-1], int(name[-1]) - 1
        row = fit.summary().loc[f"component{number}:{kind}{'[0]' * (kind != 'weight')}"]
        assert abs(row.estimate - value) < 1e-4 * expected["se"][name]
        assert abs(row.std_error / expected["se"][name] - 1) < 1e-4
    assert_allclose(fit.row_weights @ fit.memberships() / 272, fit.weights)
    assert_allclose(fit.row_weights @ fit._log_likelihood_at_estimates(), fit.loglik)
    assert (fit.selection, fit.outliers.any(), fit.sample(7, seed=0).shape) == (None, False, (7,))


@pytest.mark.parametrize(("law", "shape"), [(LINE, "full"), (SPACE, "full"), (SPACE, "diagonal")])
def test_the_likelihood_is_at_least_that_of_scikit_learn(law, shape):
    z = law.rvs(600, random_state=0).reshape(600, -1)
    kind = shape if shape == "full" else "diag"
    theirs = Reference(3, covariance_type=kind, n_init=3, tol=1e-8, max_iter=2000, random_state=0)
    fit = mle(z, 3, covariance=shape)
    assert fit.loglik >= theirs.fit(z).score(z) * 600 - 1e-8
    assert_allclose(np.log(fit.density(z)).sum(), fit.loglik)


def test_one_component_is_a_gaussian_fit():
    z = np.floor(SPACE.rvs(200, random_state=0)[:, :2])
    boxes = cp.Boxes(z, np.where(z > 2, np.inf, z + 1))
    fit, single = mle(boxes, 1), cp.fit_gaussian(boxes, method="mle")
    assert_allclose(numbers(fit).iloc[1:], numbers(single), rtol=1e-4)


def test_units_row_order_and_grouping_do_not_matter():
    x = np.floor(2 * LINE.rvs(400, random_state=0))
    values, counts = np.unique(x, return_counts=True)
    moved = 5 + 1e-6 * values[::-1]
    for method in ("mle", "map"):
        fit = cp.fit_mixture(cp.Intervals(x, x + 1), 3, method=method)
        other = cp.fit_mixture(
            cp.Intervals(moved, moved + 1e-6), 3, weights=counts[::-1], method=method
        )
        assert_allclose((other.means - 5) * 1e6, fit.means, atol=1e-4)
        assert_allclose(other.covariances * 1e12, fit.covariances, rtol=1e-4)


def test_a_range_is_chosen_from_by_bic():
    fit = mle(LINE.rvs(400, random_state=0), range(1, 5))
    assert fit.selection.chosen.tolist() == [False, False, True, False]
    assert_allclose(fit.selection.bic[2], 8 * np.log(400) - 2 * fit.loglik)


HEAPED = np.append(np.random.default_rng(0).normal(0, 2, 200), [40.0] * 50)
HEAPED_BINS = cp.Intervals(np.floor(HEAPED), np.floor(HEAPED) + 1)


@pytest.mark.parametrize(
    ("cells", "method"),
    [
        (HEAPED, "mle"),
        (HEAPED_BINS, "mle"),
        pytest.param(HEAPED, "map", marks=pytest.mark.slow),
        pytest.param(HEAPED, "nuts", marks=pytest.mark.slow),
    ],
)
def test_a_heap_is_not_returned_as_a_component(cells, method):
    with pytest.raises(cp.NoEstimateError, match=r"cannot carry 2 components.*collapses"):
        cp.fit_mixture(cells, 2, method=method)


def test_the_prior_gives_an_sd_to_a_component_inside_one_bin():
    with pytest.warns(cp.FitWarning):
        fit = cp.fit_mixture(HEAPED_BINS, 2, method="map", seed=1)
    assert any("standard deviation of component1" in each for each in fit.problems)
    assert_allclose(fit.weights, [0.8, 0.2], atol=0.01)
    assert fit.means[0, 0] == pytest.approx(HEAPED[:200].mean(), abs=0.1)
    assert 40 < fit.means[1, 0] < 41


@pytest.mark.slow
def test_a_component_of_one_row_has_the_posterior_of_a_grid():
    import pymc as pm

    priors = {"component1:mean": pm.Normal.dist(39, 1), "component1:sd": pm.LogNormal.dist(0, 0.3)}
    with pytest.warns(cp.FitWarning):
        fit = cp.fit_mixture(HEAPED_BINS[:201], 2, priors=priors, chains=1, seed=1)
    assert any("standard deviation of component1" in each for each in fit.problems)
    mean, sd = np.meshgrid(np.linspace(33, 46, 200), np.linspace(0.2, 5, 200))
    mass = stats.norm.cdf(41, mean, sd) - stats.norm.cdf(40, mean, sd)
    mass *= stats.norm.pdf(mean, 39) * stats.lognorm.pdf(sd, 0.3)
    for name, grid in ("component1:mean[0]", mean), ("component1:sd[0]", sd):
        row = fit.summary().loc[name]
        error = row.std_error / np.sqrt(row.ess_bulk)
        assert row.estimate == pytest.approx(np.average(grid, weights=mass), abs=4 * error)


def test_a_range_passes_over_counts_that_the_data_cannot_carry():
    fit = mle(cp.Intervals([None, 0, 1, 2], [0, 1, 2, None]), range(1, 4), weights=[9, 40, 35, 16])
    assert len(fit.weights) == 1
    assert fit.selection.note.str.contains("cannot carry").tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("observed", "components", "options", "message"),
    [
        ([3.0] * 20, 2, {}, "data are constant"),
        (cp.Intervals([1] * 20, 2), 1, {}, "data are constant"),
        (pd.DataFrame({"a": range(20), "b": 1}), 2, {}, "Coordinate 1 is constant"),
        (np.outer(range(20), [1, 2]), 1, {}, "a plane"),
        ([1, 2, 4, 8, 9], 3, {"method": "mle"}, "at least 6 distinct rows"),
        ([], 1, {}, "no rows"),
        (["1-2", "<1"], 1, {}, "Intervals.parse"),
        ([1, 2, np.inf], 1, {}, "row 2"),
        *[([1, 2, 4], k, {}, "from 1 to 20") for k in (0, 2.5, "2", [], range(1, 10**12))],
        (np.eye(40), 2, {}, "at most 500 parameters"),
        ([1, 2, 4], 1, {"covariance": "diag"}, "Did you mean 'diagonal'"),
        ([1, 2, 4], 1, {"coarsening": cp.Rounding(1)}, "Only method='tournament'"),
        ([1, 2, 4], 2, {"priors": {"weight": None}}, "sum to 1"),
    ],
)
def test_refusals_name_the_cause(observed, components, options, message):
    with pytest.raises((cp.DataError, cp.NoEstimateError), match=message):
        cp.fit_mixture(observed, components, **options)


def test_relabelling_undoes_swaps_of_components_that_share_a_coordinate():
    rng = np.random.default_rng(0)
    truth = np.array([[0.3, 0, -3, 1, 1], [0.3, 0, 3, 1, 1], [0.4, 0, 3, 4, 4]])
    draws = truth + rng.normal(0, 0.03, (200, 3, 5))
    swapped = np.array([rng.permutation(draw) for draw in draws]).reshape(2, 100, 15)
    found = MixtureLayout(3, 2, True).relabelled(swapped, truth.ravel())
    assert_allclose(found, draws.reshape(2, 100, 15))


@pytest.mark.slow
def test_nuts_keeps_apart_components_that_share_a_coordinate():
    fit = cp.fit_mixture(
        STACKED.rvs(300, random_state=0), 2, **QUIET | {"chains": 4, "draws": 1000}
    )
    assert fit.problems == []
    assert_allclose(np.sort(fit.means[:, 1]), [-3, 3], atol=0.3)
    assert fit.summary().std_error.max() < 0.15
    assert abs(fit.loo().p - 11) < 3


@pytest.mark.slow
def test_priors_that_differ_decide_the_labels():
    import pymc as pm

    fit = faithful(method="map", priors={"component0:mean": pm.Normal.dist(80, 2)})
    assert_allclose(fit.means.ravel(), [80.1, 54.6], atol=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["intervals", "boxes"])
def test_the_pymc_model_has_the_same_likelihood(kind):
    import pytensor.tensor as pt

    z = np.floor(STACKED.rvs(100, random_state=0))
    fit = faithful(method="map") if kind == "intervals" else mle(cp.Boxes(z, z + 1), 2)
    model, estimates = fit.model, fit.summary().estimate.to_dict()
    estimates["balance[0]"] = np.log(fit.weights[0] / fit.weights[1]) / np.sqrt(2)
    point = {}
    for variable in model.free_RVs:
        transform, value = model.rvs_to_transforms[variable], estimates[variable.name]
        if transform:
            value = transform.forward(
                pt.constant(value, dtype="float64"), *variable.owner.inputs
            ).eval()
        point[model.rvs_to_values[variable].name] = value
    assert_allclose(model.compile_logp(model.observed_RVs)(point), fit.loglik)


@pytest.mark.slow
def test_a_prior_for_every_component_keeps_the_labels_and_finds_no_rival():
    import pymc as pm

    fit = faithful(method="map", priors={"mean": pm.Normal.dist(85, 30)})
    assert fit.problems == []
    assert_allclose(fit.means.ravel(), [54.6, 80.1], atol=0.1)


@pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
@pytest.mark.parametrize("method", ["nuts", "map"])
def test_a_posterior_and_a_mode_under_a_bounded_prior_find_two_components(method):
    import pymc as pm

    values = np.random.default_rng(0).normal([0, 6], 1, (40, 2)).ravel()
    priors = {"component0:mean[0]": pm.Uniform.dist(-2, 2)} if method == "map" else None
    options = {"draws": 100, "chains": 1, "seed": 0, "progressbar": False, "priors": priors}
    fit = cp.fit_mixture(cp.Intervals(values, values), 2, method=method, **options)
    means = fit.summary().estimate[["component0:mean[0]", "component1:mean[0]"]]
    assert means.tolist() == pytest.approx([0, 6], abs=0.5)
