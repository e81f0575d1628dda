"""The numbers at risk under a survival plot."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

from coarse_pp.nonparametric.sample import CurveSample
from coarse_pp.report.plots import style

# A group's name, its colour and its rows.
type RiskRow = tuple[str, str, CurveSample]


class RiskTable(Artist):
    """A line of counts for each group, under whichever ticks the axis has when it is drawn."""

    def __init__(self, ax: Axes, rows: list[RiskRow]) -> None:
        super().__init__()
        self._ax, self._rows = ax, rows
        self._ticks: list[float] | None = None
        self._texts: list[Artist] = []
        self.set_clip_on(False)

    def get_children(self) -> list[Artist]:
        """Return the texts, written afresh if the ticks have moved."""
        low, high = sorted(self._ax.get_xlim())
        slack = 1e-10 * (high - low)  # Matplotlib draws a tick that rounding put past a limit.
        ticks = [tick for tick in self._ax.get_xticks() if low - slack <= tick <= high + slack]
        if ticks != self._ticks:
            self._ticks, self._texts = ticks, self._written(ticks) if ticks else []
        return self._texts

    def draw(self, renderer: RendererBase) -> None:
        """Draw the texts."""
        for text in self.get_children() if self.get_visible() else []:
            text.draw(renderer)

    def get_window_extent(self, renderer: RendererBase | None = None) -> Bbox:
        """Return the room that a layout must leave."""
        boxes = [text.get_window_extent(renderer) for text in self.get_children()]
        return Bbox.union(boxes) if boxes else Bbox.null()

    def _written(self, ticks: list[float]) -> list[Artist]:
        ax, texts = self._ax, list[Artist]()
        size = ax.xaxis.label.get_fontproperties().get_size_in_points()

        def write(words: str, x: float, line: int, shift: float = 0, **look: Any) -> None:
            """Centre a count under `x`, or `shift` a name to the left of the axis."""
            text = Annotation(
                words,
                (x, 0),
                (shift * size, -(4 + 1.25 * line) * size),
                xycoords=ax.transAxes if shift else ax.get_xaxis_transform(),
                textcoords="offset points",
                annotation_clip=False,
                ha="right" if shift else "center",
                va="top",
                size=0.9 * size,
                **style.AS_TEXT | look,
            )
            text.set_figure(ax.figure)
            texts.append(text)

        counts = [[f"{n:,.0f}" for n in each.at_risk(np.array(ticks))] for *_, each in self._rows]
        shift = -1 - 0.3 * max(len(own[0]) for own in counts)
        is_named = [name for name, *_ in self._rows] != ["all"]
        write("At risk", 0, -is_named, shift, weight="bold")
        for line, ((name, colour, _), own) in enumerate(zip(self._rows, counts, strict=True)):
            if is_named:
                write(style.label(name, 24), 0, line, shift, color=colour)
            for tick, count in zip(ticks, own, strict=True):
                write(count, tick, line, color=colour)
        return texts
