import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import coarse_pp as cp
from coarse_pp.data.intervals import Intervals
from coarse_pp.report.plots.observations import MOST_LINES, draw_intervals
from tests.cases import case
from tests.causes import failures


def drawn_ends(observed, **options):
    ax = Figure().subplots()
    draw_intervals(ax, observed, **options)
    ax.figure.draw_without_rendering()
    return np.concatenate([lines.get_segments() for lines in ax.collections])[:, :, 0]


def test_a_million_rows_are_drawn_at_their_quantiles():
    lower = np.random.default_rng(0).uniform(size=1_000_000)
    ends = drawn_ends(Intervals(lower, lower + 1))
    np.testing.assert_allclose(ends[:, 0], (np.arange(MOST_LINES) + 0.5) / MOST_LINES, atol=0.005)


def test_weights_count_as_repeated_rows():
    ends = drawn_ends(Intervals([0, 1, 2], [1, 2, 3]), weights=np.array([3.0, 0, 1]))
    assert set(ends[:, 0]) == {0, 2}
    assert np.mean(ends[:, 0] == 0) == 0.75


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("log_scale", [False, True])
def test_open_ends_point_outwards(log_scale):
    observed = Intervals([0 if log_scale else None, 2, None], [2, None, None])
    left, right = drawn_ends(observed, log_scale=log_scale)
    assert observed.lower[0] < left[1] < left[0] == 2 == right[0] < right[1] < np.inf


@pytest.fixture(scope="module")
def income():
    data = case("income_binned")[0].replace("Male", r"$\nothing{$")
    formula = "interval(lower, upper) ~ gender + age"
    return cp.fit(formula, data, family="lognormal", method="map", draws=100, seed=0)


@pytest.fixture(scope="module")
def votes():
    data = case("chile_coarse_multinomial")[0]
    return cp.fit("labels(labels) ~ statusquo", data, method="map", draws=100, seed=0)


@pytest.fixture(scope="module")
def gaussian():
    lower = np.floor(np.random.default_rng(0).normal(size=(60, 2)))
    return cp.fit_gaussian(cp.Boxes(lower, lower + 1), method="mle", draws=100, seed=0)


@pytest.fixture(scope="module")
def mixture():
    values = np.random.default_rng(0).normal([0, 6], size=(60, 2)).ravel()
    return cp.fit_mixture(values, 2, method="mle", draws=100, seed=0)


@pytest.fixture(scope="module")
def causes():
    formula = "surv(time, event, cause=mode) ~ 1"
    return cp.fit(formula, failures(60, masked=0.2), family="weibull", method="mle")


@pytest.fixture(scope="module")
def smokers():
    return cp.fit("heaped(cigs, 1, 5, 10) ~ 1", case("heaping")[0], family="poisson", method="mle")


@pytest.fixture(scope="module")
def ratings():
    return cp.fit("rating ~ temp", case("ordinal")[0], family="ordinal", method="mle")


def axis():
    return Figure().subplots()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "name", sorted(set(cp.plots.__all__) - {"trace", "group_effects", "smooth"})
)
def test_a_plot_returns_its_axis_and_changes_no_setting(request, name):
    special = {
        "label_shares": "votes",
        "label_probabilities": "votes",
        "pair": "gaussian",
        "mixture": "mixture",
        "incidence": "causes",
        "heaps": "smokers",
        "level_shares": "ratings",
    }
    fit = request.getfixturevalue(special.get(name, "income"))
    settings, ax = dict(matplotlib.rcParams.copy()), axis()
    arguments = {"effect": ["gender"], "density": [r"gender[T.Female]"]}
    arguments |= {"label_probabilities": ["statusquo"], "coarsening_sensitivity": ["age"]}
    assert getattr(cp.plots, name)(fit, *arguments.get(name, []), ax=ax) is ax
    ax.figure.draw_without_rendering()
    assert ax.has_data()
    assert dict(matplotlib.rcParams.copy()) == settings


def test_an_effect_is_the_median_with_the_others_at_their_commonest(income):
    age, median = cp.plots.effect(income, "age", ax=axis()).lines[0].get_data()
    intercept, female, slope, _ = income.summary()["estimate"]
    np.testing.assert_allclose(median, np.exp(intercept + female + slope * np.array(age)))


def test_replicates_are_shown_beside_the_shares_of_the_bands(income):
    counts = case("income_binned")[0]["upper"].fillna(np.inf).value_counts(normalize=True)
    shares = cp.plots.replicates(income, ax=axis()).lines[0].get_xdata()
    np.testing.assert_allclose(shares, counts.sort_index())


def test_the_residuals_of_a_table_of_counts_stand_for_its_people():
    bins, counts = np.unique(np.random.default_rng(0).normal(size=5000) // 1, return_counts=True)
    data = pd.DataFrame({"a": bins, "b": bins + 1, "n": counts})
    fit = cp.fit("interval(a, b) ~ 1", data, family="normal", weights="n", method="mle", seed=0)
    expected, seen = cp.plots.residuals(fit, ax=axis()).lines[0].get_data()
    np.testing.assert_allclose(seen[abs(expected) < 2], expected[abs(expected) < 2], atol=0.2)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("effect", ["agee"], "Did you mean 'age'"),
        ("effect", [], "'gender' and 'age'"),
        ("group_effects", [], "no group effect"),
        ("smooth", [], "no smooth term"),
        ("trace", ["age"], "method='nuts'"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why(income, name, arguments, message):
    with pytest.raises(cp.DataError, match=message):
        getattr(cp.plots, name)(income, *arguments)


@pytest.mark.slow
def test_the_plots_load_on_first_use_without_pymc():
    code = "import sys, coarse_pp; coarse_pp.plots.effect; assert 'pymc' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
