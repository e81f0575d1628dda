"""What `center`, `scale`, `standardize` and `poly` learn, from sums over parts of a table.

The keys are those of formulaic's own state, for which it has no public interface.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.formula import limits

# Applies a function to each part's values and their frequency weights, and adds up the results.
type Total = Callable[[Callable[..., Any]], Floats]


def read_degree(source: str, options: dict[str, Any]) -> int:
    """Return the degree of a polynomial or spline, or refuse it."""
    degree = options.get("degree", 1)
    if not isinstance(degree, int) or not 1 <= degree <= limits.DEGREE:
        raise DataError(f"In {source}, the degree must be from 1 to {limits.DEGREE}.")
    return degree


def too_few_values(source: str) -> DataError:
    """Return the error for a transform that the data cannot determine."""
    return DataError(f"{source} needs more distinct values than the data have.")


def state_from_sums(
    source: str, function: str, options: dict[str, Any], total: Total
) -> dict[str, Any]:
    """Return what formulaic would learn for a transform other than a spline."""
    if function == "poly":
        return (
            {} if options.get("raw") else _polynomial(source, read_degree(source, options), total)
        )
    centre = options.get("center", True)
    scale = options.get("scale", options.get("rescale", function != "center"))
    ddof = options.get("ddof", int(function != "standardize"))
    if not all(isinstance(each, int | float) for each in (centre, scale, ddof)):
        raise DataError(f"In {source}, each option must be a number, True or False.")
    rows, summed = total(lambda x, w=None: (_sum(np.ones(len(x)), w), _sum(x, w)))
    if isinstance(centre, bool):
        centre = float(summed / rows) if centre else None
    if scale is True:
        squares = total(lambda x, w=None: _sum((x - (centre or 0)) ** 2, w))
        if squares <= rows * (1e-14 * summed / rows) ** 2:
            raise too_few_values(source)
        # A single row leaves no degree of freedom to take away.
        scale = float(np.sqrt(squares / (rows - ddof if rows >= ddof + 1 else rows)))
    return {"ddof": ddof, "center": centre, "scale": None if scale is False else scale}


def _sum(values: Floats, weights: Floats | None) -> float:
    return float(np.sum(values if weights is None else values * weights))


def _polynomial(source: str, degree: int, total: Total) -> dict[str, Any]:
    """Run the three-term recurrence of orthogonal polynomials, with a pass for each degree."""
    units = state_from_sums(source, "scale", {}, total)
    alphas: list[float] = []
    norms: list[float] = []

    def sums(x: Floats, weights: Floats | None = None) -> tuple[float, float]:
        x = (x - units["center"]) / units["scale"]
        previous, latest = np.zeros(len(x)), np.ones(len(x))
        for k, alpha in enumerate(alphas):
            beta = norms[k] / norms[k - 1] if k else 0
            previous, latest = latest, (x - alpha) * latest - beta * previous
        return _sum(latest**2, weights), _sum(x * latest**2, weights)

    for _ in range(degree + 1):
        norm, moment = total(sums)
        if norms and norm < 1e-20 * norms[-1]:
            raise too_few_values(source)
        alphas.append(float(moment / norm))
        norms.append(float(norm))
    return {
        "units": units,
        "alpha": {str(k): alpha for k, alpha in enumerate(alphas[:-1])},
        "norms2": {str(k): norm for k, norm in enumerate(norms)},
    }
