"""Slopes in the predictors, and their interpolation, against the delta method written out."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import coarse_pp as cp
from coarse_pp.regression.answers.cubics import NODES, Cubics


@pytest.mark.parametrize("rows", [1, 50, 5 * NODES])
def test_errors_of_a_tail_are_the_delta_methods(rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    data = pd.DataFrame({"x": x + 1e4, "y": x + rng.normal(size=3000)})
    fit = cp.fit("y ~ x", data, family="normal", method="mle")
    new = pd.DataFrame({"x": 1e4 + rng.standard_t(3, rows).clip(-25, 4)})
    found = fit.predict(new, "survival", at=1.0)
    intercept, slope, sigma = fit.summary()["estimate"]
    z = (intercept + slope * new["x"].to_numpy() - 1) / sigma
    slopes = np.column_stack([np.ones(rows), new["x"], -z])
    errors = np.sqrt(np.sum(slopes @ np.asarray(fit.vcov) * slopes, axis=1)) * norm.pdf(z) / sigma
    np.testing.assert_allclose(found["estimate"], norm.cdf(z), rtol=1e-8)
    np.testing.assert_allclose(found["std_error"][z > -4], errors[z > -4], rtol=1e-5)


def test_cubics_leave_out_a_kink_and_what_lies_beyond_them():
    def function(nodes):
        values = np.array([np.sin(nodes) + np.abs(nodes - 0.3), 0 * nodes])[..., None]
        return values, np.full(values.shape, 1e-9)

    at = np.append(np.random.default_rng(0).uniform(-1, 1, 5000), [0.3, -9, 9])
    found, is_left = Cubics.of(function, -1, 1)(at)
    assert is_left[-3:].all()
    assert is_left.mean() < 0.01
    np.testing.assert_allclose(found[:, ~is_left], function(at[~is_left])[0], atol=1e-10)


def test_rows_that_are_alike_get_the_answers_that_each_would_get_alone():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.integers(3, size=400) * 1.0, "g": rng.choice(["a", "b"], 400)})
    data = data.assign(o=rng.integers(2, size=400), at=rng.choice([0, 1, np.nan], 400))
    data["y"] = data["x"] + data["o"] + rng.normal(size=400)
    fit = cp.fit("y ~ x + offset(o)", data[:30], family="normal", sigma="~ g", method="mle")
    data.loc[::50, "x"] = np.nan
    alone = [fit.predict(data[start : start + 100], "cdf", at="at") for start in range(0, 400, 100)]
    pd.testing.assert_frame_equal(fit.predict(data, "cdf", at="at"), pd.concat(alone))
