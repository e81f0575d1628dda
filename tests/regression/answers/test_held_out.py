"""A held-out row is read as the fitted rows were, whatever other rows come with it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import coarse_pp as cp
from tests.laws import mle


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    y = rng.lognormal(3, 0.6, 60)
    starts = (y // 10 * 10).astype(int)
    return pd.DataFrame(
        {
            "y": y,
            "band": [f"{each}-{each + 9}" if each < 50 else "50+" for each in starts],
            "age": [f"{each:.0f}" if each < 20 else "20-39" if each < 40 else "40+" for each in y],
            "comma": ["<0,5", *(f"{each / 10:.3f}".replace(".", ",") for each in y[1:])],
            "status": ["dead", "alive"] * 30,
            "people": rng.integers(1, 5, 60),
        }
    )


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("band", {"gaps": "floor"}),
        ("band", {"gaps": "round"}),
        ("age", {"gaps": "floor"}),
        ("comma", {}),
        ("surv(y, status == 'dead')", {}),
    ],
)
def test_a_row_has_the_same_score_alone(table, response, options):
    fit = mle(f"{response} ~ 1", table, "lognormal", **options)
    whole = fit.score(table, by_row=True)
    assert whole.sum() == pytest.approx(fit.loglik)
    np.testing.assert_allclose([fit.score(table.iloc[[at]]) for at in range(5)], whole[:5])


def test_a_number_among_fitted_bands_was_rounded_as_they_were(table):
    fit = mle("age ~ 1", table, "lognormal", gaps="floor")
    mu, sigma = fit.summary()["estimate"]
    (mass,) = np.diff(stats.lognorm(sigma, scale=np.exp(mu)).cdf([12, 13]))
    assert fit.score({"age": [12]}) == pytest.approx(np.log(mass))


def test_the_options_of_a_score_are_used_or_refused(table):
    fit = mle("y ~ 1", table, "lognormal")
    expected = np.average(fit.score(table, by_row=True), weights=table.people)
    assert fit.score(table, weights="people") == pytest.approx(expected)
    with pytest.raises(cp.DataError, match="Did you mean 'truncation'"):
        fit.score(table, truncaton=(0, None))


def test_a_response_that_learns_its_scale_is_not_scored(table):
    with pytest.raises(cp.DataError, match="another scale"):
        mle("scale(y) ~ 1", table, "normal").score(table.head(9))
