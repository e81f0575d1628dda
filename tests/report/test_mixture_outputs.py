"""Saving, plotting and reporting a mixture. The data are simulated."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import coarse_pp as cp

pytestmark = pytest.mark.filterwarnings("error")
OPTIONS = {"draws": 100, "chains": 2, "seed": 1}
EDGES = np.r_[-np.inf, np.arange(-3.0, 6), np.inf]


def values():
    rng = np.random.default_rng(0)
    return rng.normal(rng.choice([-2, 3], 400, p=[0.3, 0.7]))


@cache
def of_bins():
    counts, bins = np.histogram(values(), EDGES)[0], cp.Intervals(EDGES[:-1], EDGES[1:])
    return cp.fit_mixture(bins, [1, 2], weights=counts, method="mle", **OPTIONS)


@cache
def of_points():
    points = np.column_stack([values(), np.random.default_rng(1).normal(size=400)])
    points[:40, 1] = np.nan
    return cp.fit_mixture(points, 2, covariance="diagonal", method="map", **OPTIONS)


@cache
def with_outliers():
    return cp.fit_mixture(np.r_[values(), 40.5, -55], [1, 2], method="tournament", **OPTIONS)


@pytest.mark.parametrize("make", [of_bins, of_points, with_outliers])
def test_a_loaded_fit_gives_the_same_answers(make, tmp_path):
    fit = make()
    fit.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(fit)
    assert_array_equal(loaded.memberships(), fit.memberships())
    assert_array_equal(loaded.outliers, fit.outliers)
    assert_array_equal(loaded._log_likelihood(slice(9)), fit._log_likelihood(slice(9)))
    if fit.selection is None:
        assert loaded.selection is None
    else:
        assert_frame_equal(loaded.selection, fit.selection)


def test_format_1_still_loads():
    loaded = cp.load(Path(__file__).parents[1] / "storage/format_1/mixture.nc")
    estimates = ["estimate", "std_error"]
    assert_frame_equal(loaded.summary()[estimates], of_bins().summary()[estimates], atol=1e-3)


def test_a_file_with_the_wrong_number_of_components_is_refused(tmp_path):
    fit = of_bins()
    damaged = replace(fit, layout=replace(fit.layout, components=3))
    vars(damaged)["_variables"] = fit._variables  # Its own could not be computed.
    damaged.save(tmp_path / "fit.nc")
    with pytest.raises(cp.DataError, match="list of parameters"):
        cp.load(tmp_path / "fit.nc")


def test_the_bars_are_the_bins_and_the_components_add_up():
    fit = of_bins()
    ax = cp.plots.mixture(fit, ax=Figure().subplots())
    heights, edges, _ = ax.patches[-1].get_data()
    assert_allclose(heights * np.diff(edges), fit.row_weights / 400, atol=1e-3)
    whole, *parts = ax.lines
    assert_allclose(whole.get_ydata(), fit.density(whole.get_xdata()))
    areas = [np.trapezoid(part.get_ydata(), part.get_xdata()) for part in parts]
    assert_allclose(areas, fit.weights, atol=1e-3)


def test_the_plot_of_several_outcomes_needs_one_named():
    with pytest.raises(cp.DataError, match="Name the outcome"):
        cp.plots.mixture(of_points())
    bars = cp.plots.mixture(of_points(), 1, ax=Figure().subplots()).patches
    areas = [bar.get_data().values @ np.diff(bar.get_data().edges) for bar in bars]
    assert_allclose(areas, [0.9, 1], atol=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("make", [of_bins, of_points, with_outliers])
def test_the_report_has_the_sections_that_apply(make, tmp_path):
    fit = make()
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count('alt="The fitted density') == fit.law.dimension
    assert ("The candidates" in page) == (make is not of_points)
    assert ("<td>400</td><td>40.5</td>" in page) == (make is with_outliers)
    assert ("confidence intervals" in page) == (make is not of_points)
