import numpy as np
import pandas as pd
import pymc as pm
import pytest

import coarse_pp as cp
from coarse_pp.regression import large
from tests.cases import prior_arguments

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")


def table(rows=6000):
    rng = np.random.default_rng(0)
    x, n = rng.normal(size=rows), rng.integers(1, 4, rows)
    level = np.where(np.arange(rows) % 1500 == 7, "rare", rng.choice(["a", "b"], rows))
    y = np.exp(1 + x / 2 + rng.standard_t(8, size=rows) / 2)
    lower = np.floor(y * 2) / 2
    upper = np.where(y > 12, np.inf, lower + 0.5)
    columns = {
        "x": x,
        "far": x + 1e9,
        "level": level,
        "n": n,
        "entry": lower * rng.random(rows) / 2,
    }
    return pd.DataFrame(columns | {"lower": np.minimum(lower, 12), "upper": upper}).assign(
        entry=lambda t: np.minimum(t.entry, t.lower)
    )


def both_ways(monkeypatch, formula, data, **options):
    """Fit on every row at once, and then with every short cut."""
    monkeypatch.setattr(large, "LEAST_TO_MERGE", np.inf)
    plain = cp.fit(formula, data, draws=10, **options)
    limits = {"LEAST_TO_MERGE": 0, "LEAST_TO_SAMPLE": 0, "SAMPLE": 500, "ROWS_PER_BLOCK": 1700}
    for name, value in limits.items():
        monkeypatch.setattr(large, name, value)
    regression = large.sampled(large.merged(plain.regression))
    assert len(regression.dataset.weights) < len(data) / 4
    return plain, cp.fit(formula, data, draws=10, **options)


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("x + level", {"family": "lognormal"}),
        ("far", {"family": "normal", "weights": "n"}),
        ("0 + level + offset(x)", {"family": "weibull", "truncation": ("entry", None)}),
        ("x + level", {"family": "logistic", "sigma": "~ x", "fixed": {"x": 1}}),
        ("x", {"family": "student_t"}),
        ("level", {"family": "gamma", "weights": "n"}),
    ],
)
def test_short_cuts_leave_the_mle_as_it_is(monkeypatch, right, options):
    formula = f"interval(lower, upper) ~ {right}"
    plain, quick = both_ways(monkeypatch, formula, table(), method="mle", **options)
    assert quick.loglik == pytest.approx(plain.loglik, abs=1e-6)
    found, wanted = quick.summary(), plain.summary()
    assert (abs(found.estimate - wanted.estimate) <= 1e-5 * wanted.std_error).all()
    np.testing.assert_allclose(found.std_error, wanted.std_error, rtol=1e-5)


def test_priors_from_a_sample_hardly_move_the_mode(monkeypatch):
    formula = "interval(lower, upper) ~ x + level"
    plain, quick = both_ways(monkeypatch, formula, table(), family="lognormal", method="map")
    found, wanted = quick.summary(), plain.summary()
    assert (abs(found.estimate - wanted.estimate) < 0.01 * wanted.std_error).all()


def test_a_runaway_is_named_from_every_row(monkeypatch):
    data = table()
    data.loc[data.level == "rare", "upper"] = np.inf
    data.loc[data.level == "rare", "lower"] = 3
    formula = "interval(lower, upper) ~ level"
    with pytest.raises(cp.NoEstimateError, match="rows 7, 1507, 3007 and 4507"):
        cp.fit(formula, data, family="lognormal", method="mle")


def test_a_later_edit_of_the_table_does_not_reach_the_fit():
    data = table(100)
    fit = cp.fit("interval(lower, upper) ~ x", data, family="normal", method="mle")
    data.loc[0, "x"] = 99.0
    assert fit.dataset.frame.x[0] == table(100).x[0]


@pytest.mark.parametrize(("column", "value"), [("x", 1e5), ("y", -1e6)])
def test_an_outlier_scales_the_priors_as_it_does_without_a_sample(monkeypatch, column, value):
    data = table().assign(y=lambda t: t.x + np.sin(t.index))
    data.loc[8, column] = value
    plain, quick = both_ways(monkeypatch, "y ~ x", data, family="normal", method="map")
    found, wanted = quick.summary(), plain.summary()
    assert (abs(found.estimate - wanted.estimate) < 0.01 * wanted.std_error).all()
    np.testing.assert_allclose(found.std_error, wanted.std_error, rtol=0.01)


@pytest.mark.parametrize("separated", [False, True])
def test_the_pymc_model_has_the_priors_and_the_likelihood_of_the_fit(monkeypatch, separated):
    monkeypatch.setattr(large, "LEAST_TO_SAMPLE", 0)
    monkeypatch.setattr(large, "SAMPLE", 500)
    data = table()
    if separated:  # The likelihood then has no maximum, and the fit gives up its sample.
        data.loc[data.level == "rare", "upper"] = np.inf
    formula = "interval(lower, upper) ~ x + n + level"
    fit = cp.fit(formula, data, family="normal", method="map", fixed={"n": 0.1}, draws=10)
    model, estimates = fit.model, fit.summary()["estimate"]
    slopes = dict(zip(list(fit.priors)[1:-1], model.free_RVs[1:-1], strict=True))
    for name, variable in zip(fit.priors, model.free_RVs, strict=True):
        arguments = [each.data.item() for each in variable.owner.op.dist_params(variable.owner)]
        assert prior_arguments(fit)[name] == pytest.approx(arguments, rel=1e-6)
    values = {variable: estimates[name] for name, variable in slopes.items()}
    centred = model["Intercept at the means"]
    shift = model["Intercept"].eval(values | {centred: 0.0}, mode="FAST_COMPILE")
    values |= {centred: estimates["Intercept"] - shift, model["sigma"]: estimates["sigma"]}
    logp = pm.logp(model["observed"], np.asarray(fit.dataset.observed)).sum()
    assert logp.eval(values, mode="FAST_COMPILE") == pytest.approx(fit.loglik, rel=1e-10)
