"""Likelihood-ratio limits for any smooth function of the parameters."""

from collections.abc import Callable

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.errors import ConvergenceError
from coarse_pp.inference.newton import Mode
from coarse_pp.inference.target import Target

# In standard errors: the step of a difference, and the distance past which a limit is open.
STEP, FAR = 1e-3, 60.0


@np.errstate(all="ignore")
def farthest(
    target: Target, mode: Mode, function: Callable[[Floats], Floats], score: float
) -> float:
    """Return the function's extreme where the log-likelihood has fallen by half a squared score.

    That is its greatest value for a positive score, and its least for a negative one. The function
    takes a row for each point.
    """
    from scipy.optimize import minimize  # slow to import

    # The added curvature gives a unit to a coordinate that has run to its limit.
    size, side = len(mode.point), np.sign(score)
    root = Mode(mode.point, mode.value, mode.precision + np.eye(size), True).covariance_root()
    steps = STEP * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])

    def with_slopes(white: Floats) -> tuple[float, Floats]:
        values = function(mode.point + (white + steps) @ root.T)
        return values[0], (values[1 : size + 1] - values[size + 1 :]) / (2 * STEP)

    centre, slopes = with_slopes(np.zeros(size))
    if not (score and 0 < (error := np.linalg.norm(slopes)) < np.inf):
        return centre

    def loss(white: Floats) -> tuple[float, Floats]:
        value, slopes = with_slopes(white)
        gap = np.nan_to_num(side * (centre - value) / error)
        # A function that grows as an exponential would throw the search far out.
        return np.arcsinh(gap), np.nan_to_num(-side * slopes / error / np.hypot(1, gap))

    def room(white: Floats) -> float:
        return np.fmax(target(mode.point + root @ white)[0] - mode.value + score**2 / 2, -1e6)

    inside = {"type": "ineq", "fun": room, "jac": lambda x: target(mode.point + root @ x)[1] @ root}
    options = {"jac": True, "bounds": [(-FAR, FAR)] * size, "constraints": inside, "tol": 1e-10}
    found = minimize(loss, score * slopes / error / 2, method="SLSQP", **options)
    if not (found.success or abs(room(found.x)) < 1e-6):
        raise ConvergenceError("The search for a profile limit failed. Leave intervals= out.")
    value = with_slopes(found.x)[0]
    # Far out, a function that has levelled off has its limit, and one that has not has none.
    if (
        np.abs(found.x).max() > 0.99 * FAR
        and abs(value - with_slopes(0.9 * found.x)[0]) > error / 20
    ):
        return side * np.inf
    return value
