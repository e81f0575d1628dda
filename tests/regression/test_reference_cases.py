import numpy as np
import pytest

import coarse_pp as cp
from tests.cases import assert_matches, case

CASES = """affairs_tobit bcdeter_weibull chest_binned cracks_weibull gehan_exponential income_binned
lung_weibull lung_weibull_strata mroz_tobit nh4_gamma nh4_lognormal rain_logistic_offset
tobin_tobit veteran_loglogistic""".split()  # noqa: SIM905


def fit_case(name, **options):
    table, expected = case(name)
    right = expected["rhs"] + (f" + offset({expected['offset']})" if "offset" in expected else "")
    options = {"weights": expected.get("weights"), "sigma": expected.get("scale_rhs"), **options}
    fit = cp.fit(f"interval(lower, upper) ~ {right}", table, family=expected["family"], **options)
    return fit, expected


@pytest.mark.parametrize("name", CASES)
def test_mle_matches_r(name):
    fit, expected = fit_case(name, method="mle")
    assert_matches(fit, expected)
    assert fit.problems == []


def test_a_sigma_for_each_level_matches_r():
    fit, expected = fit_case("lung_weibull_strata", method="mle", sigma="~ 0 + sex")
    for sex, scale in expected["scale"].items():
        row, error = fit.summary().loc[f"log_sigma:sex[{sex}]"], expected["se_log_scale"][sex]
        assert row.estimate == pytest.approx(np.log(scale), abs=1e-4 * error)
        assert row.std_error == pytest.approx(error, rel=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_default_priors_are_weak(name):
    mle, map_ = (fit_case(name, method=method)[0].summary() for method in ("mle", "map"))
    assert (abs(map_.estimate - mle.estimate) < 0.5 * mle.std_error).all()


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_posterior_is_clean_and_near_the_mle(name):
    fit, mle = fit_case(name, seed=0, progressbar=False)[0], fit_case(name, method="mle")[0]
    assert fit.problems == []
    summary = fit.summary()
    assert mle.summary().estimate.between(summary.lower, summary.upper).all()
