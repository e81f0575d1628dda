"""A row of weight w is w rows, to samplers and to ArviZ."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph.traversal import applys_between
from scipy import special, stats

import coarse_pp as cp

BOUNDS = np.array([[0.0, 1], [1, 2], [2, 3], [5, 6]])
DRAWS = np.random.default_rng(0).normal(1.6, 0.1, (2, 200))
MASSES = np.log(np.diff(stats.norm.cdf(BOUNDS, DRAWS[..., None, None], 0.8))[..., 0])


def model_of(bounds, weights, labels=None):
    with pm.Model(coords={"bin": labels or range(len(bounds))}) as model:
        dist = pm.Normal.dist(pm.Flat("mu"), 0.8)
        cp.Coarse("y", dist, observed=bounds, weights=weights, dims="bin")
    return model


def draws_of(model):
    groups = {
        "posterior": {"mu": DRAWS},
        "constant_data": pm.backends.arviz.find_constants(model),
        "observed_data": pm.backends.arviz.find_observations(model),
    }
    return az.from_dict(groups, coords={"bin": list(model.coords["bin"])}, dims={"y": ["bin"]})


def totals(result):
    return result.elpd, result.se, result.p, result.n_data_points


@pytest.mark.parametrize("counts", [[20, 50, 30, 0], [0, 3, 1, 0], [2, 0, 1, 1]])
def test_arviz_scores_the_expanded_table(counts):
    expanded = {"posterior": {"mu": DRAWS}, "log_likelihood": {"y": MASSES.repeat(counts, axis=-1)}}
    expected = az.loo(az.from_dict(expanded))
    model = model_of(BOUNDS, counts, list("abcd"))
    idata = pm.compute_log_likelihood(draws_of(model), model=model, progressbar=False)
    assert totals(az.loo(idata)) == pytest.approx(totals(expected))
    for ours in cp.loo(idata), cp.loo(draws_of(model), model=model):
        assert totals(ours) == pytest.approx(totals(expected))
        by_label = np.bincount(np.arange(4).repeat(counts), expected.elpd_i, 4)
        assert ours.elpd_i.sel(bin=list("abcd")).fillna(0).values == pytest.approx(by_label)


@pytest.mark.parametrize("weights", [[2.5, 5, 3, 0], [2e9, 5e9, 3e9, 0]])
def test_weights_that_cannot_be_expanded_are_refused_with_the_call_that_works(weights):
    model = model_of(BOUNDS, weights)
    idata = draws_of(model)
    with pytest.raises(cp.DataError, match=r"cp.loo\(idata, model=model\)"):
        pm.compute_log_likelihood(idata, model=model, progressbar=False)
    # Plain importance sampling, which smoothing hardly changes for so narrow a posterior.
    each = np.log(DRAWS.size) - special.logsumexp(-MASSES, axis=(0, 1))
    result = cp.loo(idata, model=model)
    assert result.elpd == pytest.approx(each @ weights, rel=1e-3)
    assert cp.compare({"a": idata, "b": idata}).elpd.tolist() == [result.elpd] * 2
    with pytest.raises(TypeError, match="log likelihood not found"):
        az.loo(idata)


@pytest.mark.parametrize("weights", [[20, 50, 30, 0], [0, 3, 1, 0]])
def test_a_log_likelihood_times_the_weights_is_refused(weights):
    idata = draws_of(model_of(BOUNDS, weights))
    idata["log_likelihood"] = az.from_dict({"x": {"y": MASSES * weights}})["x"]
    with pytest.raises(cp.DataError, match="Compute it again"):
        cp.loo(idata)


@pytest.mark.parametrize("mode", ["FAST_COMPILE", "NUMBA"])
def test_a_sampler_never_repeats_a_row(mode):
    weights = np.array([2.5, 5e12, 3, 0])
    model = model_of(BOUNDS, weights)
    [mu], total = model.value_vars, model.logp()
    function = pytensor.function([mu], [total, pt.grad(total, mu)], mode=mode)
    graph = function.maker.fgraph
    assert not any("RepeatRows" in str(node.op) for node in applys_between([], graph.outputs))
    slopes = -np.diff(stats.norm.pdf(BOUNDS, DRAWS[0, 0], 0.8))[:, 0] / np.exp(MASSES[0, 0])
    assert function(DRAWS[0, 0]) == pytest.approx([MASSES[0, 0] @ weights, slopes @ weights])


def test_the_gradient_of_one_copy_is_that_of_its_row():
    def slope(weights, at):
        model = model_of(BOUNDS, weights)
        [mu], [copies] = model.value_vars, model.logp(model["y"], sum=False)
        return pt.grad(copies[at], mu).eval({mu: 1.0}, mode="FAST_COMPILE")

    assert slope([2, 0, 3, 1], 4) == pytest.approx(slope(None, 2))
