"""A legend that fits the width of its plot."""

from matplotlib.axes import Axes

# A legend may be this much wider than its axis, since the tick labels leave room on the side.
OVERHANG = 1.1


def legend_above(ax: Axes) -> None:
    """Put the legend over the axis, in as many columns as fit."""
    for columns in range(len(ax.get_legend_handles_labels()[1]), 0, -1):
        legend = ax.legend(
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            ncols=columns,
            frameon=False,
            columnspacing=1,
            handlelength=1.4,
            handletextpad=0.4,
        )
        if legend.get_window_extent().width <= OVERHANG * ax.get_window_extent().width:
            return
