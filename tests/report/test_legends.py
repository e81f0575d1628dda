"""Plots that share a figure. The data are simulated."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import coarse_pp as cp
from coarse_pp.report.formatting import HALF

pytestmark = pytest.mark.filterwarnings("error")


@cache
def mixture(spread=1):
    values = cp.GaussianMixture([0.6, 0.4], [-3, 3], [spread**2] * 2).rvs(400, 0)
    return cp.fit_mixture(values, 2, method="mle", seed=0)


@pytest.mark.parametrize("width", [5, 8, 14])
def test_legends_stay_on_the_figure_and_clear_of_each_other(width):
    figure = Figure(figsize=(width, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    cp.plots.npmle(cp.npmle(cp.Intervals([0, 1, 3], [2, 4, None])), ax=left)
    cp.plots.mixture(mixture(), ax=right)
    figure.draw_without_rendering()
    first, second = (ax.get_legend().get_window_extent() for ax in (left, right))
    assert 0 <= first.x0 < first.x1 < second.x0 < second.x1 <= figure.bbox.width
    assert min(left.bbox.width, right.bbox.width) > 0.3 * figure.bbox.width


def test_mixtures_that_share_a_scale_keep_their_peaks():
    left, right = Figure().subplots(1, 2, sharey=True)
    cp.plots.mixture(mixture(), ax=left)
    cp.plots.mixture(mixture(0.3), ax=right)
    bottom, top = right.get_ylim()
    assert bottom == 0
    assert top > np.max(mixture(0.3).density(np.linspace(-4, 4, 801)))


@pytest.mark.parametrize("plot", ["observed", "prior_sensitivity"])
def test_a_legend_fits_a_half_width_panel_beside_long_names(plot):
    x, y = np.random.default_rng(0).normal(size=(2, 80))
    lower, upper = np.where(y > 0, np.floor(y), y), np.where(y > 0, np.ceil(y), y)
    lower[:9], upper[-9:] = -np.inf, np.inf
    data = pd.DataFrame({"lower": lower, "upper": upper, "household_income_in_thousands": x})
    formula = "interval(lower, upper) ~ household_income_in_thousands"
    fit = cp.fit(formula, data, family="normal", method="map", seed=0)
    figure = Figure(figsize=(HALF, 2.5), layout="constrained")
    ax = getattr(cp.plots, plot)(fit, ax=figure.subplots())
    figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent()
    assert 0 <= box.x0 < box.x1 <= figure.bbox.width
