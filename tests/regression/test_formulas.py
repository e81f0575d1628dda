"""A linear predictor for any parameter."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.compile.mode import Mode
from scipy import optimize, stats

import coarse_pp as cp
from coarse_pp import cli

# For each family: the parameter, the truth, and SciPy's distribution given the coefficients.
CASES = {
    "gamma": (
        "shape",
        [1, 0.3, 1, 0.8],
        lambda b, x, g: stats.gamma(
            a := np.exp(b[2] + b[3] * g), scale=np.exp(b[0] + b[1] * x) / a
        ),
    ),
    "student_t": (
        "nu",
        [1, 0.3, 0.7, 0.5, 1.0],
        lambda b, x, g: stats.t(np.exp(b[3] + b[4] * g), b[0] + b[1] * x, b[2]),
    ),
    "negative_binomial": (
        "shape",
        [2, 0.3, 0.5, 1],
        lambda b, x, g: stats.nbinom(
            n := np.exp(b[2] + b[3] * g), n / (n + np.exp(b[0] + b[1] * x))
        ),
    ),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    family, rng = request.param, np.random.default_rng(0)
    name, truth, law = CASES[family]
    x, g = rng.normal(size=600), rng.integers(0, 2, 600)
    lower = np.floor(law(truth, x, g).rvs(random_state=rng) / 2) * 2
    is_count = family == "negative_binomial"
    table = pd.DataFrame({"x": x, "g": g, "lower": lower, "upper": lower + 2 - is_count})
    if family == "student_t":
        table["upper"] = table["lower"] = law(truth, x, g).rvs(random_state=rng)

    def loglik(b):
        if family == "student_t":
            return law(b, x, g).logpdf(table.lower).sum()
        return np.log(law(b, x, g).sf(table.lower - is_count) - law(b, x, g).sf(table.upper)).sum()

    options = {"family": family, "formulas": {name: "~ g"}, "method": "mle", "seed": 1}
    return cp.fit("interval(lower, upper) ~ x", table, **options), table, options, loglik


def test_the_maximum_is_scipys(case):
    fit, _, options, loglik = case
    name, truth, _ = CASES[options["family"]]
    best = optimize.minimize(lambda b: -loglik(b), truth, method="BFGS")
    assert list(fit.summary().index[-2:]) == [f"log_{name}:Intercept", f"log_{name}:g"]
    assert_allclose(fit.summary()["estimate"], best.x, atol=1e-3)
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-6)


def test_it_predicts_is_saved_and_runs_on_partitions(case, tmp_path):
    fit, table, options, _ = case
    law = CASES[options["family"]][2](fit.summary()["estimate"].to_numpy(), table.x, table.g)
    fit.save(tmp_path / "fit.nc")
    parts = cp.fit(fit.dataset.formula, dd.from_pandas(table, npartitions=3), **options)
    for each in (fit, cp.load(tmp_path / "fit.nc"), parts):
        assert_allclose(each.predict(table[:9], "cdf", 4)["estimate"], law.cdf(4)[:9], rtol=1e-5)
    assert fit.information_lost().between(0, 1).all()


def test_the_mode_and_the_pymc_model_agree_with_the_likelihood(case):
    fit, table, options, loglik = case
    mode = cp.fit(fit.dataset.formula, table, **options | {"method": "map"}).summary()
    assert (abs(mode["estimate"] - fit.summary()["estimate"]) < mode["std_error"] / 2).all()
    model, draw = remove_value_transforms(fit.model), fit.idata.posterior.isel(chain=0, draw=0)
    point = {each.name: draw[each.name].item() for each in model.free_RVs}
    logp = model.compile_logp(model["observed"], mode=Mode("py", None))(point)
    assert logp == pytest.approx(loglik([draw[name].item() for name in fit.summary().index]))


def test_sigma_is_one_of_the_formulas_on_the_command_line_too(tmp_path, monkeypatch):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"g": ["a", "b"] * 20, "y": rng.normal(size=40) * np.tile([1, 3], 20)})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cp.Fit, "report", lambda *_: None)
    table.to_csv("t.csv", index=False)
    model = ["y ~ g", "--family", "normal", "--method", "mle", "--formulas", "sigma ~ g"]
    assert cli.main(["fit", "t.csv", *model, "--save", "fit.nc"]) == 0
    wanted = cp.fit("y ~ g", table, family="normal", method="mle", sigma="~ g").summary()
    pd.testing.assert_frame_equal(cp.load("fit.nc").summary(), wanted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formulas": {"sigm": "~ 1"}}, "Did you mean 'sigma'"),
        ({"formulas": {"mu": "~ 1"}}, "main formula is that of mu"),
        ({"formulas": {"sigma": "~ 1"}, "sigma": "~ y"}, "two formulas"),
        ({"formulas": "~ 1"}, "takes a dict"),
    ],
)
def test_bad_formulas(options, message):
    with pytest.raises(cp.DataError, match=message):
        cp.fit("y ~ 1", {"y": [1, 2, 4]}, family="normal", method="mle", **options)
