"""A legend that fits the width of its plot."""

from matplotlib.axes import Axes

from coarse_pp.report.plots.style import AS_TEXT

# A legend may be this much wider than its axis, since the tick labels leave room on the side.
OVERHANG = 1.1


def legend_above(ax: Axes, *entries: list, flush_right: bool = False) -> None:
    """Put the legend over the axis, in as many columns as fit.

    `entries` are its handles and its texts, by default those of the axis. Long names at the left
    narrow an axis only when the figure is drawn, and `flush_right` lets the legend reach over them.
    """
    handles, texts = entries or ax.get_legend_handles_labels()
    for columns in range(len(texts), 0, -1):
        legend = ax.legend(
            handles,
            texts,
            loc="lower right" if flush_right else "lower center",
            bbox_to_anchor=(1 if flush_right else 0.5, 1),
            ncols=columns,
            frameon=False,
            columnspacing=1,
            handlelength=1.4,
            handletextpad=0.4,
        )
        for text in legend.get_texts():
            text.set(**AS_TEXT)
        if legend.get_window_extent().width <= OVERHANG * ax.get_window_extent().width:
            return
