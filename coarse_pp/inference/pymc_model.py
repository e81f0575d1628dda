"""What the PyMC models of every kind of fit share."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from coarse_pp.data.types import Floats
from coarse_pp.distributions.coarse import Coarse
from coarse_pp.errors import DataError, listing
from coarse_pp.inference.coordinates import CovarianceCoordinates


def refuse_lost_priors(chosen: Mapping[str, object]) -> None:
    """Raise a `DataError` if a fit was loaded without its PyMC priors."""
    if lost := [name for name, dist in chosen.items() if dist is None]:
        raise DataError(
            f"A saved file cannot hold the PyMC prior of {listing(lost)}. Fit again for the model."
        )


def observe(dist: TensorVariable, observed: Any, weights: Floats, **options: Any) -> None:
    """Add the variable ``observed`` to the current model, along its dimension ``row``."""
    counts = None if np.all(weights == 1) else weights
    Coarse("observed", dist, observed=observed, weights=counts, dims="row", **options)


def cholesky_of(
    basis: CovarianceCoordinates, variables: Mapping[str, TensorVariable]
) -> TensorVariable:
    """Return a covariance's Cholesky factor in terms of the model's variables."""
    size, values = basis.size, list(basis.parameters.natural(basis.parameters.shift))
    for at, name in zip(np.flatnonzero(basis.free), basis.free_names, strict=True):
        values[at] = variables[name]
    rows, left_over = [[0.0] * size for _ in range(size)], values[:size]
    for (column, row), partial in zip(combinations(range(size), 2), values[size:], strict=False):
        rows[row][column] = left_over[row] * partial
        left_over[row] = left_over[row] * pt.sqrt(1 - partial**2)
    return pt.stacklists(rows) + pt.diag(pt.stack(left_over))
