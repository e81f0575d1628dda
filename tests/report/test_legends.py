"""Plots that share a figure. The data are simulated."""

from functools import cache

import numpy as np
import pytest
from matplotlib.figure import Figure

import coarse_pp as cp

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
