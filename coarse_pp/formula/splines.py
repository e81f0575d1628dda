"""What splines learn from rows with frequency weights, which formulaic does not take."""

from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS

from coarse_pp.data.types import Floats


def spline_state(
    function: str, x: Floats, weights: Floats, options: dict[str, Any]
) -> dict[str, Any]:
    """Return the state that formulaic would learn if each row were repeated by its weight."""
    spline = TRANSFORMS[function]
    state: dict[str, Any] = {}
    # The bounds, and the knots of cr and cc, depend only on the distinct values.
    spline(x, **options, _state=state)
    if function == "bs" and options.get("df"):
        ends = options.get("degree", 3) + 1
        inside = (x >= state["lower_bound"]) & (x <= state["upper_bound"])
        inside |= options.get("extrapolation") == "extend"
        shares = np.linspace(0, 1, len(state["knots"]) - 2 * ends + 2)[1:-1]
        state["knots"][ends:-ends] = _quantiles(x[inside], weights[inside], shares).tolist()
    if options.get("constraints") == "center":
        free = spline(x, **options, _state=state | {"constraints": None})
        state["constraints"] = [[np.average(each, weights=weights) for each in dict(free).values()]]
    return state


def _quantiles(x: Floats, weights: Floats, shares: Floats) -> Floats:
    """Return NumPy's default quantiles of the repeated rows, extended to fractional weights."""
    values, which = np.unique(x, return_inverse=True)
    totals = np.bincount(which, weights)
    unit, ends = min(1, totals.min()), np.cumsum(totals)
    # The copies of each value fill the ranks from the first of these to the second.
    ranks = np.column_stack([ends - totals, ends - unit]).ravel()
    return np.interp(shares * (ends[-1] - unit), ranks, np.repeat(values, 2))
