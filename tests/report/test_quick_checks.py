import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import coarse_pp as cp
from coarse_pp.report.quick_checks import QuickChecks

ROWS = 2100


def fitted(kind):
    rng = np.random.default_rng(0)
    x, noise, other = rng.normal(size=(3, ROWS))
    group = np.arange(ROWS) % 30
    y = x + noise + rng.normal(0, 0.5, 30)[group] * (kind == "groups")
    table = pd.DataFrame({"x": x, "g": group, "lower": y - 0.3, "upper": y + 0.4})
    table = table.assign(time=np.exp(y), event=other < 1)
    table["vote"] = np.where(other < 1, np.array(list("abc"))[np.digitize(y, [-1, 1])], "a|b")
    if kind == "mixture":
        ends = table[["lower", "upper"]].to_numpy().T + 8 * (other > 0)
        return cp.fit_mixture(cp.Intervals(*ends), 2, method="map", seed=0)
    if kind == "gaussian":
        points = np.column_stack([x, y])
        boxes = cp.Boxes(np.where(points < -1, -np.inf, points), points.clip(-1))
        return cp.fit_gaussian(boxes, method="map", seed=0)
    if kind == "boxes":
        points = np.column_stack([x, y, y + other])[:1000]
        is_open = (points < -0.5) & (np.arange(1000) < 300)[:, None]
        lower, upper = np.where(is_open, -np.inf, points), np.where(is_open, -0.5, points)
        return cp.fit_gaussian(cp.Boxes(lower, upper), method="map", seed=0)
    formula, family = {
        "normal": ("interval(lower, upper) ~ x", "normal"),
        "groups": ("interval(lower, upper) ~ x + (1 | g)", "normal"),
        "labels": ("labels(vote) ~ x", "categorical"),
        "cox": ("surv(time, event) ~ x", "cox"),
    }[kind]
    return cp.fit(formula, table, family=family, method="mle" if kind == "cox" else "map", seed=0)


SLOW = ["groups", "labels", "cox", "mixture", "gaussian", "boxes"]


@pytest.mark.parametrize(
    "kind", ["normal", *(pytest.param(each, marks=pytest.mark.slow) for each in SLOW)]
)
def test_the_report_has_the_checks_of_the_fit(kind):
    checks = QuickChecks(fit := fitted(kind))
    scores, loo = checks.scores(), fit.loo()
    assert scores.is_linearised
    assert scores.total()[0] == pytest.approx(loo.elpd, abs=0.3)
    assert scores.total()[1] == pytest.approx(loo.se, rel=0.01)
    assert scores.effective_parameters == pytest.approx(loo.p, abs=0.3)
    assert np.nanmax(scores.pareto_k) < loo.good_k
    assert not loo.warning
    if fit.priors:
        quick, exact = checks.prior_sensitivity(), fit.prior_sensitivity()
        pd.testing.assert_frame_equal(quick, exact, rtol=0.25)
        pd.testing.assert_series_equal(quick["prior"], exact["prior"])


@pytest.mark.slow
def test_a_report_leaves_jax_unloaded_and_usable(tmp_path):
    pytest.importorskip("jax")
    code = """
import sys
import coarse_pp as cp
table = {"y": [1, 2, 4, 3, 7, 5], "x": [0, 1, 2, 3, 4, 5]}
cp.fit("y ~ x", table, family="normal", method="map").report(sys.argv[1])
assert "jax._src" not in sys.modules
import jax
assert jax.numpy.ones(2).sum() == 2
"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "report.html"], check=True)
