"""Integrating a density, or adding up a mass function, where a logcdf has lost its digits."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import CircularContinuous, PositiveContinuous, UnitContinuous
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import IntervalTransform
from pytensor.gradient import disconnected_grad
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.shape import Shape, SpecifyShape

from coarse_pp.ops.general.graphs import map_draws, own_draws

# Stands for an open end. Some densities square their argument, which must not overflow.
FAR = 1e150
# A double exponential rule (Takahasi and Mori, 1974) in the log odds of a point's place in its
# interval. It reaches further towards the far end, for heavy tails and singular densities.
STEP = 0.06
_STEPS = STEP * np.arange(-65, 100)
LOG_ODDS = np.pi / 2 * np.sinh(_STEPS)
LOG_SPACINGS = np.log(STEP * np.pi / 2 * np.cosh(_STEPS))
# Terms this far below the greatest, on the log scale, do not show in a sum.
NEGLIGIBLE = 50.0
# The search for a mode starts on these offsets, and then narrows tenfold so many times.
AT_ANY_DISTANCE, ZOOMS = np.outer([-1, 1], 4.0 ** np.arange(-24, 20)).ravel(), 7

type Density = Callable[[TensorVariable], TensorVariable]


class QuadratureNodes(NamedTuple):
    """A column for each row, of points and of log weights, which are -inf for unwanted ones."""

    points: TensorVariable
    log_weights: TensorVariable


def log_total(density: Density, terms: QuadratureNodes, safe: TensorVariable) -> TensorVariable:
    """Return the log of each column's weighted sum of densities.

    Outside the support the gradient is NaN, and multiplying it by zero does not remove it. So a
    first pass finds the terms that count, and the differentiated one sees `safe` for the others.
    """
    points, log_weights = terms
    first = disconnected_grad(density(points) + log_weights)
    first = pt.switch(first < np.inf, first, -np.inf)
    top = first.max(axis=0)
    counts = (first > -np.inf) & (first >= top - NEGLIGIBLE)
    second = density(pt.switch(counts, points, safe)) + log_weights
    scaled = pt.switch(counts, second - top, -np.inf)
    return top + pt.log(pt.exp(scaled).sum(axis=0) + pt.isinf(top))


def find_mode(
    density: Density, typical: TensorVariable, low: TensorVariable, high: TensorVariable
) -> tuple[TensorVariable, TensorVariable]:
    """Return where a density of one mode is greatest, and its log there, by ever finer grids."""
    mode, offsets, radius = typical, AT_ANY_DISTANCE, 1.0
    for zoom in range(ZOOMS + 1):
        points = pt.clip(mode + radius * offsets[:, None], low, high)
        heights = density(points)
        heights = pt.switch(heights < np.inf, heights, -np.inf)
        top = heights.max(axis=0)
        mode = pt.switch(heights >= top, points, -np.inf).max(axis=0)
        offsets = np.linspace(-1, 1, 21)
        radius = radius / 10 if zoom else 3 * pt.abs(mode - typical)
    return disconnected_grad(mode), disconnected_grad(top)


def integral(
    density: Density, near: TensorVariable, far: TensorVariable, reach: TensorVariable
) -> QuadratureNodes:
    """Return the terms that integrate a density from the end `near` its centre to `far`.

    The density falls by a factor of e within about `reach` of the near end, if not sooner.
    """
    far = pt.clip(far, -FAR, FAR)
    width = pt.abs(far - near)

    # The points centre on the distance over which the density falls by a factor of e.
    step = 1e-6 * pt.minimum(width, reach)
    fall = density(near[None]) - density((near + pt.sign(far - near) * step)[None])
    log_falls = disconnected_grad(pt.log(pt.maximum(pt.abs(fall) / step, 1 / reach) * width))
    odds = LOG_ODDS[:, None] - pt.switch((log_falls > 0) & (log_falls < np.inf), log_falls, 0.0)

    # Weighing both ends keeps the digits of a point that is close to either.
    of_near, of_far = pt.sigmoid(-odds), pt.sigmoid(odds)
    log_slopes = -pt.abs(odds) - 2 * pt.log1p(pt.exp(-pt.abs(odds)))
    return QuadratureNodes(
        near * of_near + far * of_far, pt.log(width) + LOG_SPACINGS[:, None] + log_slopes
    )


class Chosen:
    """Some of the rows, side by side, so that the others do not pay for their many points."""

    def __init__(self, dist: TensorVariable, wanted: TensorVariable, safe: TensorVariable) -> None:
        self.dist, self.wanted, self.safe = dist, wanted, safe
        [self.rows] = pt.nonzero(_flat(wanted))

    def take(self, values: TensorVariable) -> TensorVariable:
        """Return the chosen rows' values."""
        return _flat(pt.second(self.wanted, values))[self.rows]

    def spread(self, values: TensorVariable) -> TensorVariable:
        """Put a log-mass for each chosen row in its place among all rows, which have -inf."""
        flat = pt.full_like(_flat(self.wanted), -np.inf, "float64")[self.rows].set(values)
        return flat if self.wanted.ndim == 1 else flat.reshape(self.wanted.shape)

    @cached_property
    def _graph(self) -> tuple[TensorVariable, TensorVariable]:
        value = pt.tensor(dtype="float64", shape=(None,) * self.wanted.ndim)
        return value, pm.logp(self.dist, value, warn_rvs=False)

    def density(self, points: TensorVariable) -> TensorVariable:
        """Return the log density at points that have a column for each chosen row."""
        value, logp = self._graph
        moved: dict[Any, Any] = {value: points}
        for node in toposort([logp]):
            op, is_moved = node.op, [each in moved for each in node.inputs]
            if not any(is_moved) or isinstance(op, Shape):
                continue
            if isinstance(op, Elemwise):
                inputs = [moved[x] if x in moved else self._parameter(x) for x in node.inputs]
                moved.update(zip(node.outputs, op(*inputs, return_list=True), strict=True))
            elif isinstance(op, Alloc | SpecifyShape | CheckAndRaise) and not any(is_moved[1:]):
                # These only broadcast to all the rows, or check what the tails have checked.
                moved[node.out] = moved[node.inputs[0]]
            else:
                return self._density_of_all_rows(points)
        found = pt.second(points, moved[logp] if logp in moved else self._parameter(logp))
        return graph_replace(found, {value: self.safe}, strict=False)

    def _parameter(self, values: TensorVariable) -> TensorVariable:
        return values.squeeze() if all(values.broadcastable) else self.take(values)

    def _density_of_all_rows(self, points: TensorVariable) -> TensorVariable:
        """Serve a density that is not plain arithmetic on its value, and cannot be taken apart."""
        flat = pt.tile(_flat(self.safe), (points.shape[0], 1))[:, self.rows].set(points)
        whole = flat.reshape((points.shape[0], *self.safe.shape))
        return pm.logp(self.dist, whole, warn_rvs=False).reshape(flat.shape)[:, self.rows]


def _flat(values: TensorVariable) -> TensorVariable:
    return values if values.ndim == 1 else values.ravel()


def support(dist: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """Return the ends of a continuous distribution's support, as far as PyMC knows them."""
    first, second = (map_draws(lambda draw, at=at: _ends(draw)[at], dist) for at in (0, 1))
    if own_draws(dist)[0] is dist:
        return first, second
    # PyMC derives a logcdf only for monotone functions of a draw, which map the ends to the ends.
    first, second = disconnected_grad(first), disconnected_grad(second)
    is_known = ~pt.isnan(first - second) & pt.neq(first, second)
    low, high = pt.minimum(first, second), pt.maximum(first, second)
    return pt.switch(is_known, low, -np.inf), pt.switch(is_known, high, np.inf)


def _ends(draw: TensorVariable) -> list[TensorVariable]:
    op = draw.owner.op
    low = 0.0 if isinstance(op, PositiveContinuous | UnitContinuous) else None
    high = 1.0 if isinstance(op, UnitContinuous) else None
    if isinstance(op, CircularContinuous):
        low, high = -np.pi, np.pi
    if isinstance(transform := _default_transform(op, draw), IntervalTransform):
        low, high = transform.args_fn(*draw.owner.inputs)
    ends = -np.inf if low is None else low, np.inf if high is None else high
    return [pt.as_tensor(end).astype("float64") + pt.zeros((1,) * draw.ndim) for end in ends]
