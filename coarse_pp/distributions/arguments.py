"""Checking the arguments of `Coarse` that every kind of set has, and making tensors of them."""

from numbers import Integral
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.data import MinibatchOp
from pymc.pytensorf import extract_obs_data, resolve_shapes, rvs_in_graph
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable

from coarse_pp.data.numbers import as_floats
from coarse_pp.data.weights import read_weights
from coarse_pp.errors import DataError
from coarse_pp.ops.general.graphs import op_of, own_draws
from coarse_pp.ops.tensors import as_float64, constant_value

type Shape = tuple[int, ...]

ENDS = ("lower", "upper")


def require(value: TensorVariable, condition: TensorVariable, why: str) -> TensorVariable:
    """Check data whenever the model runs, as `pm.set_data` may have changed them."""
    return CheckAndRaise(DataError, why)(value, pt.all(condition))


def check_dist(dist: Any, shape: Shape, model: pm.Model) -> None:
    """Refuse anything but an unnamed univariate distribution that fits the rows."""
    if not isinstance(dist, TensorVariable):
        raise DataError(f"dist must be like pm.Normal.dist(mu, sigma), not {dist!r}.")
    draws = own_draws(dist, model.root.basic_RVs)
    if not draws:
        raise DataError(
            f"dist must be an unnamed distribution such as pm.Normal.dist(mu, sigma), but {dist} "
            "is a variable of the model, or is computed from them."
        )
    if draws[0].owner.op.ndim_supp > 0:
        raise DataError(f"dist must be univariate, but {dist_name(draws[0])} is multivariate.")
    check_fits(dist.type.shape, shape, "dist")


def check_fits(given: tuple[int | None, ...], shape: Shape, what: str) -> None:
    """Refuse a shape that does not broadcast to that of the sets."""
    pairs = zip(given[::-1], shape[::-1], strict=False)
    if len(given) > len(shape) or any(size not in (None, 1, wanted) for size, wanted in pairs):
        sets = f"{shape[0]} rows" if len(shape) == 1 else f"sets in the shape {shape}"
        raise DataError(f"There are {sets}, but {what} has the shape {given}.")


def dist_name(dist: TensorVariable) -> str:
    """Name a distribution as PyMC prints it."""
    return pm.printing.str_for_dist(dist, include_params=False).replace("Unknown", str(dist))


def is_batch(values: Any) -> bool:
    """Whether these values come straight from ``pm.Minibatch``."""
    return isinstance(values, Variable) and isinstance(op_of(values), MinibatchOp)


def is_random(values: Any) -> bool:
    """Whether these values are computed from parameters or a minibatch, and so are not data."""
    return isinstance(values, Variable) and not is_batch(values) and bool(rvs_in_graph(values))


def shape_of(tensor: TensorVariable) -> Shape:
    """Return a tensor's present shape, without drawing the variables that it depends on."""
    if None not in tensor.type.shape:
        return tensor.type.shape
    return tuple(pt.stack(resolve_shapes(list(tensor.shape))).eval(mode="FAST_COMPILE").tolist())


def stack_bounds(bounds: Any, dist: Any) -> Any:
    """Join the two ends along a last axis. Two single numbers serve every element of `dist`."""
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise DataError("bounds must be a pair (lower, upper), with None for an open end.")
    ends = []
    for end, open_end in zip(bounds, (-np.inf, np.inf), strict=True):
        if not isinstance(end, Variable):
            numbers = as_floats(end, "bounds")
            end = np.where(np.isnan(numbers), open_end, numbers)
        ends.append(as_float64(end))
    shapes = [shape_of(end) for end in ends]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise DataError(f"The bounds have the shapes {shapes[0]} and {shapes[1]}.") from None
    if not shape and isinstance(dist, TensorVariable):
        ends[0] = pt.full(resolve_shapes(list(dist.shape)) if dist.ndim else 1, ends[0])
    stacked = pt.stack(pt.broadcast_arrays(*ends), axis=-1)
    return known if (known := constant_value(stacked)) is not None else stacked


def read_total_size(total_size: Any, weights: Any, others: list, model: pm.Model) -> int | None:
    """Check that whatever differs by row takes the same rows of a minibatch, which is scaled."""
    tensors = [each for each in [weights, *others] if isinstance(each, Variable)]
    batches = {each.owner for each in ancestors(tensors, model.root.basic_RVs) if is_batch(each)}
    if len(batches) > 1 or (batches and np.ndim(weights) and not is_batch(weights)):
        raise DataError(
            "The bounds, the weights and the predictors must come from one call of pm.Minibatch, "
            "or else they hold different rows."
        )
    if total_size is None and not batches:
        return None
    if not isinstance(total_size, Integral) or int(total_size) < 1:
        raise DataError(
            f"A minibatch needs total_size, the number of rows in all the data, not {total_size!r}."
        )
    return int(total_size)


def checked_ends(bounds: TensorVariable, kind: str) -> tuple[TensorVariable, TensorVariable]:
    """Return the lower and the upper ends, which are checked whenever the model runs."""
    lower, upper = bounds[..., 0], bounds[..., 1]
    why = (
        "Some observed bounds are reversed, NaN or an infinite value. "
        f"Build them with np.asarray(cp.{kind}(lower, upper)), which names the rows."
    )
    return require(lower, holds_values(lower, upper), why), upper


def holds_values(lower: TensorVariable, upper: TensorVariable) -> TensorVariable:
    """Whether each pair of ends is in order, and neither NaN nor an infinite value."""
    return (lower <= upper) & (lower < np.inf) & (upper > -np.inf)


def read_tensor_weights(weights: Any, shape: Shape) -> NDArray:
    """Return valid weights that broadcast to the sets. Of a minibatch, these are all its data."""
    if isinstance(weights, Variable) and weights.owner and not is_batch(weights):
        raise DataError(f"weights must be an array, a pm.Data or a pm.Minibatch, not {weights}.")
    values = read_numbers(1.0 if weights is None else weights, "weights")
    if 0 < values.ndim < len(shape):
        raise DataError(f"weights needs {len(shape)} axes, as the sets have, not {values.ndim}.")
    check_fits(shape_of(weights) if is_batch(weights) else values.shape, shape, "weights")
    return read_weights(values.ravel(), values.size).reshape(values.shape)


def checked_weights(weights: TensorVariable) -> TensorVariable | None:
    """Return weights that are checked whenever the model runs, or None if there are none."""
    if isinstance(weights, pt.TensorConstant) and np.all(weights.data == 1):
        return None
    is_valid = (weights >= 0) & (weights < np.inf)
    return require(weights, is_valid, "A weight is negative, infinite or NaN.")


def read_dims(
    dims: Any, name: str, shape: Shape, axes: dict[str, int], model: pm.Model
) -> tuple[str, ...]:
    """Name the axes of the sets, and then the `axes` of one set, by default ``{name}_{axis}``."""
    if dims is None:
        return ()
    named = (dims,) if isinstance(dims, str) else tuple(dims)
    extra = len(named) - len(shape)
    if not 0 <= extra <= len(axes) or not all(isinstance(dim, str) for dim in named):
        first = "the rows" if len(shape) == 1 else f"the {len(shape)} axes of the sets"
        rest = f", and optionally the {'s and '.join(axes)}s" if axes else " alone"
        raise DataError(f"dims must name {first}{rest}, not {dims!r}.")
    named += tuple(f"{name}_{axis}" for axis in axes)[extra:]
    for dim, size in zip(named, (*shape, *axes.values()), strict=True):
        if (labels := model.coords.get(dim)) is not None and len(labels) != size:
            raise DataError(f"The dimension {dim!r} has {len(labels)} labels, but needs {size}.")
    return named


def register_weights(weights: Any, values: NDArray, name: str, model: pm.Model) -> TensorVariable:
    """Make any weights the model's data ``{name}_weights``, which goes in ``constant_data``."""
    if weights is None:
        return pt.constant(1.0)
    if is_batch(weights):
        return weights
    name = f"{name}_weights"
    if not isinstance(weights, SharedVariable):
        return pm.Data(name, values.copy())
    if weights.name == model.name_for(name):
        return weights
    # A clone shares its storage, so it follows pm.set_data. A copy of the model parts the two.
    alias = weights.clone()
    alias.name = model.name_for(name)
    model.register_data_var(alias)
    why = f"{weights.name!r} and {alias.name!r} hold the same weights: set both."
    return require(weights, pt.eq(weights, alias), why)


def read_numbers(values: Any, what: str) -> NDArray:
    """Return the numbers in an array or a tensor of data, with NaN where masked."""
    if is_random(values):
        raise DataError("Only the bounds of intervals may depend on parameters, not boxes.")
    return as_floats(extract_obs_data(values) if isinstance(values, Variable) else values, what)
