"""Checking the arguments of `Coarse`, and turning them into tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.continuous import PositiveContinuous, UnitContinuous
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.numbers import as_floats
from coarse_pp.data.weights import read_weights as plain_weights
from coarse_pp.errors import DataError, refuse_rows
from coarse_pp.ops.general.graphs import detach, op_of, own_draws, recognise
from coarse_pp.ops.general.mass import Window, log_mass
from coarse_pp.ops.general.mixtures import is_mixture, parts_of
from coarse_pp.ops.general.tails import is_discrete
from coarse_pp.ops.tensors import LARGEST_CONSTANT_BYTES

ENDS = ("lower", "upper")
COUNTS = (pm.Poisson, pm.NegativeBinomial, pm.Binomial, pm.BetaBinomial, pm.Bernoulli, pm.Geometric)


def require(value: TensorVariable, condition: TensorVariable, why: str) -> TensorVariable:
    """Check data whenever the model runs, as `pm.set_data` may have changed them."""
    return CheckAndRaise(DataError, why)(value, pt.all(condition))


def check_dist(dist: Any, rows: int, model: pm.Model) -> None:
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
    if dist.type.shape not in [(), (1,), (None,), (rows,)]:
        raise DataError(f"There are {rows} rows, but dist has the shape {dist.type.shape}.")


def check_logcdf(dist: TensorVariable, model: pm.Model) -> None:
    """Refuse a distribution whose mass on an interval cannot be computed."""
    try:
        log_mass(detach(dist, model.root.basic_RVs)[0], pt.dvector(), pt.dvector())
    except NotImplementedError as error:
        raise DataError(
            f"dist needs a logcdf, a logp and a support point, and {dist_name(dist)} lacks one: "
            f"{error}"
        ) from None


def dist_name(dist: TensorVariable) -> str:
    """Name a distribution as PyMC prints it."""
    return pm.printing.str_for_dist(dist, include_params=False).replace("Unknown", str(dist))


def whole_numbers(observed: Intervals, dist: TensorVariable) -> Intervals:
    """Return the least and greatest value of a discrete `dist` in each set: ``<3`` ends at 2."""
    if _is_count(dist):
        return observed.as_counts()
    # Any other distribution may have negative values, which counts would refuse or cut off.
    return Intervals(*observed.included_ends())


def _is_count(dist: TensorVariable) -> bool:
    if is_mixture(dist):
        return all(map(_is_count, parts_of(dist)[1]))
    return isinstance(op_of(dist), COUNTS)


def read_observed(observed: Any, name: str) -> tuple[Intervals, TensorVariable]:
    """Return the validated intervals, and their bounds as an (n, 2) tensor."""
    bounds = read_numbers(observed, "observed")
    if bounds.ndim != 2 or bounds.shape[1] != 2:
        raise DataError(
            "observed must be cp.Intervals(lower, upper) or bounds of the shape (n, 2), "
            f"not of the shape {bounds.shape}."
        )
    intervals = Intervals(*bounds.T)
    if isinstance(observed, SharedVariable):
        return intervals, observed
    # In column order each end is contiguous, and the op need not copy it.
    bounds = np.asfortranarray(intervals)
    if intervals.lower.nbytes > LARGEST_CONSTANT_BYTES:
        return intervals, pytensor.shared(bounds, name=f"{name}_bounds", shape=bounds.shape)
    return intervals, pt.constant(bounds, name=name)


def checked_ends(bounds: TensorVariable, kind: str) -> tuple[TensorVariable, TensorVariable]:
    """Return the lower and the upper ends, which are checked whenever the model runs."""
    lower, upper = bounds[..., 0], bounds[..., 1]
    why = (
        "Some observed bounds are reversed, NaN or an infinite value. "
        f"Build them with np.asarray(cp.{kind}(lower, upper)), which names the rows."
    )
    return require(lower, (lower <= upper) & (lower < np.inf) & (upper > -np.inf), why), upper


def read_weights(weights: Any, rows: int) -> NDArray:
    """Return a valid weight for each row, also from a ``pm.Data``."""
    return plain_weights(None if weights is None else read_numbers(weights, "weights"), rows)


def checked_weights(weights: TensorVariable) -> TensorVariable | None:
    """Return weights that are checked whenever the model runs, or None if there are none."""
    if isinstance(weights, pt.TensorConstant) and np.all(weights.data == 1):
        return None
    is_valid = (weights >= 0) & (weights < np.inf)
    return require(weights, is_valid, "A weight is negative, infinite or NaN.")


def read_dims(
    dims: Any, name: str, rows: int, model: pm.Model, **others: int
) -> tuple[str, ...] | None:
    """Name the rows and each of the `others` axes, by default ``{name}_{axis}``."""
    if dims is None:
        return None
    named = (dims,) if isinstance(dims, str) else tuple(dims)
    if not 1 <= len(named) <= 1 + len(others) or not all(isinstance(dim, str) for dim in named):
        rest = f", and optionally the {'s and '.join(others)}s" if others else " alone"
        raise DataError(f"dims must name the rows{rest}, not {dims!r}.")
    named += tuple(f"{name}_{axis}" for axis in others)[len(named) - 1 :]
    for dim, size in zip(named, (rows, *others.values()), strict=True):
        if (labels := model.coords.get(dim)) is not None and len(labels) != size:
            raise DataError(f"The dimension {dim!r} has {len(labels)} labels, but needs {size}.")
    return named


def register_dims(dims: Sequence[str] | None, axes: Sequence[Any], model: pm.Model) -> None:
    """Add the dimensions that the model lacks. Each axis is a length, or a tuple of labels."""
    for dim, axis in zip(dims or (), axes, strict=False):
        if dim in model.dim_lengths:
            continue
        if isinstance(axis, tuple):
            model.add_coord(dim, axis)
        else:
            model.add_coord(dim, length=axis)


def register_weights(weights: Any, values: NDArray, name: str, model: pm.Model) -> TensorVariable:
    """Make any weights the model's data ``{name}_weights``, which goes in ``constant_data``."""
    if weights is None:
        return pt.constant(1.0)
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


def read_window(truncation: Any, dist: TensorVariable, rows: int) -> Window | None:
    """Return the ends of the truncation window, infinite where open."""
    if truncation is None:
        return None
    if not isinstance(truncation, tuple | list) or len(truncation) != 2:
        raise DataError("truncation must be a pair (low, high), with None for an open end.")
    if all(end is None for end in truncation):
        return None
    ends, known = [], []
    for end, open_end in zip(truncation, (-np.inf, np.inf), strict=True):
        is_computed = isinstance(end, Variable) and not isinstance(end, SharedVariable | Constant)
        if is_computed and end.ndim > 1:
            raise DataError("An end of truncation must be one number, or one for each row.")
        known.append(_per_row(open_end if is_computed or end is None else end, rows, "truncation"))
        refuse_rows(
            np.isnan(known[-1]),
            f"an end of truncation is missing. For an open end, give {open_end}",
        )
        if not isinstance(end, Variable):
            end = pt.constant(known[-1][0] if np.size(end) == 1 and rows else known[-1])
        ends.append(end.astype("float64"))
    refuse_rows(
        _has_no_mass(dist, *known) | (known[0] > known[1]) | _is_point(dist, *known),
        "the truncation window holds none of the distribution",
    )
    return ends[0], ends[1]


def check_support(dist: TensorVariable, intervals: Intervals, weights: NDArray) -> None:
    """Refuse the rows that count, and have no mass whatever the parameters are."""
    refuse_rows(
        _has_no_mass(dist, intervals.lower, intervals.upper) & (weights > 0),
        f"the observation holds no value that {dist_name(dist)} can take",
    )


def _has_no_mass(dist: TensorVariable, lower: NDArray, upper: NDArray) -> NDArray:
    if is_mixture(dist):
        return np.all([_has_no_mass(each, lower, upper) for each in parts_of(dist)[1]], axis=0)
    op = op_of(dist)
    if is_discrete(dist):
        return (np.ceil(lower) > upper) | (isinstance(op, COUNTS) & (upper < 0))
    if known := recognise(dist):
        return upper <= (0 if known[0].log_scale else -np.inf)
    floor = 0 if isinstance(op, PositiveContinuous | UnitContinuous) else -np.inf
    ceiling = 1 if isinstance(op, UnitContinuous) else np.inf
    start, stop = np.maximum(lower, floor), np.minimum(upper, ceiling)
    return (start > stop) | ((start == stop) & (lower < upper))


def _is_point(dist: TensorVariable, lower: NDArray, upper: NDArray) -> NDArray:
    return (lower == upper) & (not is_discrete(dist))


def _per_row(values: Any, rows: int, what: str) -> NDArray:
    numbers = read_numbers(values, what)
    if numbers.shape not in [(), (rows,)]:
        raise DataError(f"There are {rows} rows, but {what} has the shape {numbers.shape}.")
    return np.broadcast_to(numbers, rows)


def read_numbers(values: Any, what: str) -> NDArray:
    """Return the numbers in an array, a constant or a ``pm.Data``, with NaN where masked."""
    if isinstance(values, SharedVariable):
        values = values.get_value()
    elif isinstance(values, Constant):
        values = values.data
    elif isinstance(values, Variable):
        raise DataError(f"{what} must be an array or a pm.Data, not the expression {values}.")
    return as_floats(values, what)
