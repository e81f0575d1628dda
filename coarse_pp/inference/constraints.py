"""Linear programs on ``normals @ point <= limits``, which show that a maximum does not exist.

The normals are an array, or a sparse array of SciPy's.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from coarse_pp.data.types import Floats, Mask

TOLERANCE = 1e-9
# Few rows bind, so a linear program starts with so many, and then adds those that it violates.
CONSTRAINTS_PER_ROUND = 500
LONGEST = 100  # the largest entry that `balanced` leaves in a constraint


def balanced(normals: Any, limits: Floats) -> tuple[Floats, Floats]:
    """Shorten the constraints of rows with extreme predictors, which would drown the others."""
    if sparse.issparse(normals):
        lengths = np.maximum(abs(normals).max(axis=1).toarray() / LONGEST, 1)
        return sparse.diags_array(1 / lengths) @ normals, limits / lengths
    lengths = np.maximum(np.abs(normals).max(axis=1, initial=0) / LONGEST, 1)
    return normals / lengths[:, None], limits / lengths


def freed_constraints(normals: Floats) -> tuple[Mask, Floats]:
    """Find the constraints that one direction leaves while it nears none, and that direction."""
    freed, direction = np.zeros(normals.shape[0], dtype=bool), np.zeros(normals.shape[1])
    while normals.size and not freed.all():
        rest = normals[~freed]
        step = _solve(rest.mean(axis=0), rest, np.zeros(rest.shape[0]), (-1, 1), lambda _: False)
        if not (leaving := rest @ step < -1e3 * TOLERANCE).any():
            break
        freed[~freed], direction = leaving, direction + step
    return freed, direction


def common_point(normals: Floats, limits: Floats) -> Floats | None:
    """Find the point deepest inside every constraint, or None if they have none in common."""
    size = normals.shape[1]
    both = [normals, np.ones((len(limits), 1))]
    with_depth = sparse.hstack(both, "csr") if sparse.issparse(normals) else np.hstack(both)
    bounds = [(None, None)] * size + [(None, 1e3)]
    found = _solve(-np.eye(size + 1)[-1], with_depth, limits, bounds, lambda x: x[-1] < -TOLERANCE)
    return found[:-1] if found[-1] >= -TOLERANCE else None


def _solve(
    cost: Floats, normals: Floats, limits: Floats, bounds: object, enough: Callable[[Floats], bool]
) -> Floats:
    """Minimise a linear cost, adding constraints only as they are broken, until `enough` holds."""
    from scipy.optimize import linprog  # slow to import, and most fits do without

    active, more = np.zeros(len(limits), dtype=bool), max(CONSTRAINTS_PER_ROUND, 4 * len(cost))
    active[np.argsort(limits, kind="stable")[:more]] = True
    options = {"primal_feasibility_tolerance": TOLERANCE / 10}
    while True:
        found = linprog(cost, normals[active], limits[active], bounds=bounds, options=options).x
        if found is None:
            return -cost * np.nan
        excess = np.where(active, 0, normals @ found - limits)
        if excess.max() <= TOLERANCE or enough(found):
            return found
        active[np.argsort(-excess)[:more]] = True
