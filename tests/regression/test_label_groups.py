"""Labels with offsets and group effects."""

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial.hermite_e import hermegauss
from numpy.testing import assert_allclose
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.compile.mode import Mode
from scipy import optimize
from scipy.special import expit, logsumexp, softmax

import coarse_pp as cp
from coarse_pp.inference.target import differenced_hessian
from coarse_pp.regression.groups.hierarchy import Hierarchy
from coarse_pp.regression.groups.posterior import HierarchySampler
from coarse_pp.regression.priors import default_priors
from coarse_pp.regression.start import Start

NODES, WEIGHTS = hermegauss(60)
WEIGHTS /= WEIGHTS.sum()


def simulated(labels, groups=30, size=12, sds=(1.2, 0.6)):
    rng, count = np.random.default_rng(0), len(labels) - 1
    g, x = np.repeat(np.arange(groups), size), rng.normal(size=groups * size)
    effects = rng.normal(size=(groups, count)) * sds[:count]
    logits = np.pad(np.outer(x, [0.8, -0.5][:count]) + effects[g], [(0, 0), (1, 0)])
    y = np.take(list(labels), (logits + rng.gumbel(size=logits.shape)).argmax(axis=1))
    if count > 1:
        y = np.where((y != "a") & (rng.random(len(y)) < 0.3), "b|c", y)
    return pd.DataFrame({"g": g, "x": x, "y": y})


def test_an_offset_is_a_slope_of_one_for_every_label():
    table = simulated("abc")
    moved = cp.fit("labels(y) ~ offset(x)", table, method="mle")
    held = cp.fit("labels(y) ~ x", table, method="mle", fixed={"x": 1})
    assert moved.loglik == pytest.approx(held.loglik)
    assert_allclose(moved.predict(table[:4])["estimate"], held.predict(table[:4])["estimate"])


@pytest.fixture(scope="module")
def binary():
    table = simulated("ab")
    return cp.fit("labels(y) ~ x + (1 | g)", table, method="mle", seed=1), table


def test_two_labels_give_the_logistic_mixed_model(binary):
    fit, table = binary
    sign = np.where(table.y == "b", 1, -1)[:, None]

    def loss(b):
        rows = -np.logaddexp(
            0, -sign * ((b[0] + b[1] * table.x.to_numpy())[:, None] + b[2] * NODES)
        )
        return -logsumexp(rows.reshape(30, 12, -1).sum(axis=1), b=WEIGHTS, axis=1).sum()

    best = optimize.minimize(loss, [0, 1, 1], method="BFGS")
    assert list(fit.summary().index) == ["b:Intercept", "b:x", "b:sd(g)"]
    assert_allclose(fit.summary()["estimate"], best.x, atol=1e-4)
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-6)


def test_predictions_for_known_typical_and_unknown_groups(binary, tmp_path):
    fit, _ = binary
    fit.save(tmp_path / "fit.nc")
    intercept, slope, sd = fit.summary()["estimate"]
    own, new = fit.group_effects()["estimate"].iloc[3], pd.DataFrame({"x": 2.0, "g": [3, 99]})
    centre = intercept + 2 * slope
    wanted = [expit(centre + own), WEIGHTS @ expit(centre + sd * NODES)]
    for each in (fit, cp.load(tmp_path / "fit.nc")):
        assert_allclose(each.predict(new).xs("b", level="label")["estimate"], wanted, atol=2e-4)
    typical, fresh = (fit.predict(new, groups=how).iloc[1] for how in ("zero", "new"))
    assert typical["estimate"] == fresh["estimate"] == pytest.approx(expit(centre))
    assert fresh["lower"] < expit(centre - 1.5 * sd) < typical["lower"]
    assert fit.loo().elpd > cp.fit("labels(y) ~ x", binary[1], method="mle").loo().elpd + 10
    assert_allclose(fit.shares()["estimate"], fit.bounds()["lower"], atol=0.01)


@pytest.fixture(scope="module")
def three():
    table = simulated("abc", groups=25, size=20)
    return cp.fit("labels(y) ~ x + (1 | g)", table, seed=1, draws=400, chains=2), table


def test_the_samplers_density_has_the_gradient_of_its_value(three):
    hierarchy = Hierarchy.of(Start.of(three[0].regression, {}), {})
    priors = default_priors(hierarchy.start, (), hierarchy.bases)
    bound, mode = HierarchySampler(hierarchy)._pilot(priors)
    point = mode.point + 0.1
    slopes = [(bound(point + h)[0] - bound(point - h)[0]) / 2e-5 for h in 1e-5 * np.eye(len(point))]
    assert_allclose(bound(point)[1], slopes, rtol=1e-5, atol=1e-5)
    assert np.linalg.eigvalsh(differenced_hessian(bound, point)).max() < 0


def test_three_labels_have_the_posterior_of_their_marginal_likelihood(three):
    fit, table = three
    mask = np.array([[label in cell for label in "abc"] for cell in table.y])
    nodes, weights = hermegauss(15)
    first, second = (each.ravel() for each in np.meshgrid(nodes, nodes))
    weights, x = np.outer(weights, weights).ravel() / (2 * np.pi), table.x.to_numpy()[:, None]

    def loss(b):
        logits = b[0] + b[1] * x + b[4] * first, b[2] + b[3] * x + b[5] * second
        chances = softmax(np.stack([0 * logits[0], *logits], axis=-1), axis=-1)
        rows = np.log(np.sum(chances * mask[:, None], axis=-1))
        return -logsumexp(rows.reshape(25, 20, -1).sum(axis=1), b=weights, axis=1).sum()

    summary = fit.summary()
    best = optimize.minimize(loss, summary["estimate"], method="BFGS", options={"gtol": 0.01})
    assert list(summary.index[-2:]) == ["b:sd(g)", "c:sd(g)"]
    assert (abs(summary["estimate"] - best.x) < 0.5 * summary["std_error"]).all()
    assert fit.loglik == pytest.approx(-loss(summary["estimate"].to_numpy()), abs=0.5)


def test_the_pymc_model_scores_a_draw_as_the_fit_does(three):
    fit, _ = three
    model, draw = remove_value_transforms(fit.model), fit.idata.posterior.isel(chain=0, draw=5)
    point = {each.name: draw[each.name].to_numpy() for each in model.free_RVs}
    logp = model.compile_logp(model["observed"], mode=Mode("py", None))(point)
    assert logp == pytest.approx(fit.idata.log_likelihood["observed"][0, 5].sum().item())


@pytest.mark.slow
def test_the_report_shows_each_labels_groups(three, tmp_path):
    three[0].report(tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text(encoding="utf-8")
    assert "The group effects of b:g" in page
    assert "The group effects of c:g" in page
    assert "not computed for labels with group terms" in page
    assert "not defined" not in page
