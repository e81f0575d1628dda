import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import coarse_pp as cp

QUICK = {"family": "normal", "seed": 1, "progressbar": False}


@pytest.fixture(scope="module")
def table():
    x, noise = np.random.default_rng(0).normal(size=(2, 100))
    return pd.DataFrame({"x": x, "lower": np.floor(x + noise), "upper": np.floor(x + noise) + 1})


def test_a_regression_compares_with_a_mixture_of_the_same_intervals(table):
    line = cp.fit("interval(lower, upper) ~ 1", table, method="mle", **QUICK)
    one = cp.fit_mixture(cp.Intervals(table.lower, table.upper), 1, method="mle", seed=1)
    assert abs(cp.compare({"line": line, "one": one})["elpd_diff"]).max() < 0.5


def test_a_predictor_may_share_the_observed_variables_name(table):
    named = table.rename(columns={"x": "observed"})
    fit = cp.fit("interval(lower, upper) ~ observed", named, method="mle", **QUICK)
    assert "observed_" in fit.model.named_vars


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # raised inside ArviZ
def test_arviz_checks_the_tree_depth(table, capsys):
    az.diagnose(cp.fit("interval(lower, upper) ~ x", table, **QUICK).idata)
    assert "depth" in capsys.readouterr().out.lower()


def test_a_probability_as_text_is_refused(table):
    fit = cp.fit("interval(lower, upper) ~ x", table, method="mle", **QUICK)
    with pytest.raises(cp.DataError, match="prob must lie between 0 and 1"):
        fit.summary(prob="95%")


@pytest.mark.parametrize("method", ["map", pytest.param("nuts", marks=pytest.mark.slow)])
def test_a_second_mode_is_reported_under_a_bounded_prior(method):
    clusters = pd.DataFrame({"y": np.concatenate([np.linspace(-5, -4, 9), np.linspace(4, 5, 9)])})
    options = QUICK | {"family": "student_t", "fixed": {"nu": 1, "sigma": 0.5}, "method": method}
    with pytest.warns(cp.FitWarning) as caught:
        cp.fit("y ~ 1", clusters, priors={"Intercept": pm.Uniform.dist(-9, 9)}, **options)
    assert any("second solution" in str(each.message) for each in caught)
