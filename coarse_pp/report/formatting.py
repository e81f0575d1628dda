"""Numbers and pictures as a page shows them."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from io import BytesIO

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

# Inches. A picture any wider has text too small to read when it is scaled to a phone.
WIDE, HALF = 6.4, 3.7
# The browser sets the text, so any script shows as typed. The salt makes the output repeatable.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "coarse_pp", "font.size": 9}


def format_number(value: float, error: float = np.nan) -> str:
    """Show three significant digits, or as many as reach the second digit of the error."""
    if np.isnan(value):
        return "–"
    if np.isinf(value):
        return "∞" if value > 0 else "−∞"
    if value == 0:
        return "0"
    size = int(np.floor(np.log10(abs(value))))
    last = int(np.floor(np.log10(error))) - 1 if 0 < error < np.inf else size - 2
    last = max(last, size - 14)
    plain = last >= (-7 if 0 < error < np.inf else -6) and max(size, last) < 10
    text = f"{value:z,.{max(-last, 0)}f}" if plain else f"{value:.{max(size - last, 0)}e}"
    return text.replace("-", "−")


def format_parameter(estimate: float, error: float, lower: float, upper: float) -> list[str]:
    """Round all four to the error, unless the interval is too lopsided for one precision."""
    is_lopsided = lower > 0 and upper > 3 * estimate
    precision = np.nan if is_lopsided else error
    return [format_number(each, precision) for each in (estimate, error, lower, upper)]


def format_answer(estimate: float, lower: float, upper: float) -> list[str]:
    """Round an estimate and its limits to the second digit of the shorter gap between them.

    A far limit gets fewer digits. Each number keeps two, unless the interval holds 0.
    """
    gaps = float(estimate) - float(lower), float(upper) - float(estimate)
    gap = min((gap for gap in gaps if 0 < gap < np.inf), default=np.nan)

    def rounded(value: float) -> str:
        if not 0 < abs(value) < np.inf:
            return format_number(value)
        error = abs(value) / 10 if np.isnan(gap) else max(gap, abs(value - estimate) / 3)
        error = error if lower < 0 < upper and error < np.inf else min(error, abs(value))
        return format_number(round(float(value), 1 - int(np.floor(np.log10(error)))), error)

    return [rounded(each) for each in (estimate, lower, upper)]


def format_value(value: object) -> str:
    """Show a level or a value of a column, with no needless decimals and no midnight."""
    if isinstance(value, pd.Timestamp) and value == value.normalize():
        return str(value.date())
    if isinstance(value, float):
        return f"{value:.10g}" if value % 1 == 0 or abs(value) >= 1e5 else f"{value:.6g}"
    return str(value)


def picture(
    draw: Callable[..., Axes], width: float = HALF, height: float = 2.5, margins: dict | None = None
) -> str:
    """Call ``draw(ax=...)`` on a figure of this many inches, and return it as an image's source.

    Fixed `margins` halve the time, where the labels' size is known.
    """
    svg = BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(width, height), dpi=72, layout=None if margins else "constrained")
        canvas = FigureCanvasSVG(figure)
        draw(ax=figure.subplots(gridspec_kw=margins))
        # savefig would draw everything twice.
        canvas.print_svg(svg, metadata=dict.fromkeys(["Creator", "Date"]))
    return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"
