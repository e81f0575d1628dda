"""The factor by which the default prior of sigma offsets a ridge."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import brentq

import coarse_pp as cp
from coarse_pp.families.standard import FAMILIES
from coarse_pp.formula.reader import read_dataset
from coarse_pp.regression.priors import default_priors
from coarse_pp.regression.ridge import SHARE, Ridge
from coarse_pp.regression.specification import Regression
from coarse_pp.regression.start import Start
from tests.cases import case, prior_arguments

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")


def ridge(formula, columns, family, **options):
    dataset = read_dataset(formula, pd.DataFrame(columns), **options)
    start = Start.of(Regression(FAMILIES[family], dataset), {})
    return Ridge.of(start.likelihood, default_priors(start, ()), start.points[0])


def test_exact_rows_have_no_ridge():
    assert ridge("y ~ 1", {"y": np.random.default_rng(0).normal(size=30)}, "normal") is None


@pytest.mark.parametrize(("terms", "power"), [("1", 1), ("x", 2), ("x + z", 3)])
def test_few_failures_determine_each_coefficient_only_in_units_of_sigma(terms, power):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 20_000))
    table = {"x": x, "z": z, "y": np.minimum(rng.weibull(2, 20_000) * np.exp(x / 5), 0.1)}
    found = ridge(f"censored(y, upper=0.1) ~ {terms}", table, "weibull")
    assert found.power / SHARE == pytest.approx(power, rel=0.1)


def test_a_far_tail_determines_the_mean_only_in_units_of_the_variance():
    y = np.random.default_rng(0).normal(-2, size=500_000)
    found = ridge("y ~ 1", {"y": y[y > 0]}, "normal", truncation=(0, None))

    # The ridge keeps the rows' mean. For an exponential family, k is 2 less the rise in variance.
    def cut(mu, sigma):
        return stats.truncnorm(-mu / sigma, np.inf, mu, sigma)

    wider = brentq(lambda mu: cut(mu, np.exp(0.01)).mean() - cut(-2, 1).mean(), -3, -1)
    rise = np.log(cut(wider, np.exp(0.01)).var() / cut(-2, 1).var()) / 0.01
    assert found.power / SHARE == pytest.approx(2 - rise, rel=0.1)


@pytest.mark.slow
def test_a_gaussian_of_one_censored_outcome_has_the_posterior_of_the_regression():
    y = np.maximum(np.random.default_rng(0).normal(size=40), 0.6)
    lower, options = np.where(y > 0.6, y, -np.inf), {"seed": 0, "progressbar": False}
    gaussian = cp.fit_gaussian(cp.Boxes(lower[:, None], y[:, None]), **options).summary()
    regression = cp.fit(
        "interval(lower, y) ~ 1", {"lower": lower, "y": y}, family="normal", **options
    ).summary()
    gaps = (gaussian["estimate"].to_numpy() - regression["estimate"]) / regression["std_error"]
    assert gaps.abs().max() < 0.2


@pytest.mark.slow
def test_the_factor_raises_no_alarm_about_the_prior_of_an_ordinary_tobit_model():
    table, formula = (
        case("affairs_tobit")[0],
        "interval(lower, upper) ~ age + yearsmarried + rating",
    )
    fit = cp.fit(
        f"{formula} + religiousness + occupation", table, family="normal", seed=0, progressbar=False
    )
    assert prior_arguments(fit)["sigma"][0] < np.log(fit.summary()["estimate"]["sigma"]) - 3
    assert not fit.problems
    assert set(fit.prior_sensitivity()["diagnosis"]) == {"✓"}
