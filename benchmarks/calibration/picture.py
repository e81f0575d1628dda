"""Rank histograms, a row for each set-up."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from benchmarks.calibration.ranks import KEPT_DRAWS, Ranking

BINS = 10
PASSED, FAILED = "#3b75af", "#c8553d"


def draw(rankings: list[Ranking], threshold: float, path: Path) -> None:
    """Save every histogram, over the band that holds 99% of a uniform one's bars."""
    width = max(len(each.p_values) for each in rankings)
    figure = Figure(figsize=(1.7 * width, 1.25 * len(rankings) + 0.3), layout="constrained")
    grid = figure.subplots(len(rankings), width, squeeze=False, gridspec_kw={"hspace": 0.15})
    for row, ranking in zip(grid, rankings, strict=True):
        row[0].set_ylabel(ranking.name.replace("-", "-\n"))
        band = stats.binom.interval(0.99, len(ranking.ranks), 1 / BINS)
        for axes, (quantity, p) in zip(row, ranking.p_values.items(), strict=False):
            counts, edges = np.histogram(ranking.ranks[quantity], BINS, (0, KEPT_DRAWS + 1))
            axes.axhspan(*band, color="0.88", linewidth=0, zorder=0)
            color = PASSED if p >= threshold else FAILED
            axes.bar(edges[:-1], counts, 0.9 * np.diff(edges), align="edge", color=color)
            axes.set(xticks=[], yticks=[], ylim=(0, 1.1 * max(*counts, band[1])))
            axes.set_title(quantity + (": fails" if p < threshold else ""), fontsize=9, pad=0)
            axes.spines[["left", "top", "right"]].set_visible(False)
        for axes in row[len(ranking.p_values) :]:
            axes.set_axis_off()
    figure.supxlabel("Rank of the true value among the draws, from least to greatest", fontsize=10)
    figure.savefig(path, dpi=100)
