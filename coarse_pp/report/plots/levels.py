"""The shares of an ordinal answer's levels, as stacked bars."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from coarse_pp.regression.ordinal import OrdinalFit
from coarse_pp.report.formatting import format_value
from coarse_pp.report.plots import style
from coarse_pp.report.plots.effects import compared_values
from coarse_pp.report.plots.labels import shares_of
from coarse_pp.report.plots.legends import legend_above
from coarse_pp.results.fit import Fit

MOST_BARS, MOST_KEYS = 12, 11
# A narrower piece of a bar has no room for its number.
LEAST_NUMBERED = 0.06


def level_shares(fit: Fit, column: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the share of each level of an ordinal answer, as stacked bars.

    Parameters
    ----------
    fit : Fit
    column : str, optional
        A predictor. Each of its first 12 levels, or its two quartiles, gets a bar: the shares if
        every row had that value. By default there is one bar, for the rows as they are.
    ax : Axes, optional
    """
    fit = style.of_kind(fit, OrdinalFit, "a fit of the ordinal family")
    if column is None:
        return draw_shares(fit, pd.concat({"All": shares_of(fit)}), ax=ax)
    return draw_shares(fit, shares_by(fit, style.choose(column, columns_of(fit), "predictor")), ax)


def columns_of(fit: OrdinalFit) -> list[str]:
    """List the predictors of the answer and of its scale."""
    return list(dict.fromkeys(name for each in fit.dataset.recipes for name in each.columns))


def shares_by(fit: OrdinalFit, column: str) -> pd.DataFrame:
    """Tabulate the levels' shares with a column set to each of some values in every row."""
    return fit.average(setting={column: compared_values(fit, column)[0][:MOST_BARS]})


def draw_shares(fit: OrdinalFit, table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a bar for each value of a table's outer index."""
    ax, size = style.axis_for(ax), len(fit.levels)
    shares = table["estimate"].to_numpy().reshape(-1, size)
    starts, colours = (
        shares.cumsum(axis=1) - shares,
        colormaps["viridis"](np.linspace(0.1, 1, size)),
    )
    for height, (own, left) in enumerate(zip(shares, starts, strict=True)):
        ax.barh(height, own, 0.75, left, color=colours, edgecolor="white", linewidth=0.5)
        for at in np.flatnonzero(own > LEAST_NUMBERED):
            ink = "white" if at < size / 2 else style.INK
            text, middle = f"{own[at]:.0%}", left[at] + own[at] / 2
            ax.text(middle, height, text, color=ink, ha="center", va="center", size="small")
    style.name_lines(ax, map(format_value, table.index.get_level_values(0)[::size]), letters=20)
    ax.set_xlim(0, 1)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel(f"Share at each level of {style.label(fit.dataset.outcome)}", **style.AS_TEXT)
    ax.set_ylabel(style.label(table.index.names[0] or "", 20), **style.AS_TEXT)
    shown = style.spaced(size, MOST_KEYS)
    keys = [style.label(fit.levels[at], 22) for at in shown]
    legend_above(ax, [Patch(color=colours[at]) for at in shown], keys)
    return ax
