"""Intervals under a univariate distribution, and their truncation."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.continuous import PositiveContinuous, UnitContinuous
from pymc.logprob.utils import ParameterValueError
from pytensor.compile import Mode
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from coarse_pp.data.intervals import Intervals
from coarse_pp.distributions import arguments
from coarse_pp.distributions.arguments import Shape
from coarse_pp.distributions.variable import Observation
from coarse_pp.errors import DataError, refuse_rows
from coarse_pp.ops.general.family import FamilyRV
from coarse_pp.ops.general.graphs import detach, op_of, own_draws, recognise, with_shape
from coarse_pp.ops.general.mass import Window, log_mass, truncated_log_mass
from coarse_pp.ops.general.mixtures import is_mixture, parts_of
from coarse_pp.ops.general.tails import has_logcdf, is_discrete
from coarse_pp.ops.tensors import LARGEST_CONSTANT_BYTES, as_float64

COUNTS = (pm.Poisson, pm.NegativeBinomial, pm.Binomial, pm.BetaBinomial, pm.Bernoulli, pm.Geometric)
UNIMODAL = (pm.SkewNormal, pm.VonMises, pm.Rice, pm.HalfStudentT, pm.AsymmetricLaplace)
# For any other density with no logcdf, quadrature must find a total this close to 1.
TOTAL_ERROR = 1e-4


def observed_intervals(
    dist: TensorVariable, observed: Any, weights: Any, truncation: Any, model: pm.Model
) -> Observation:
    """Check intervals and their distribution. Bounds that are not data cannot be checked."""
    moves = arguments.is_random(observed)
    numbers: Any = None if moves else arguments.read_numbers(observed, "observed")
    full = arguments.shape_of(observed) if isinstance(observed, Variable) else numbers.shape
    if len(full) < 2 or full[-1] != 2:
        raise DataError(
            "observed must be cp.Intervals(lower, upper) or bounds of the shape (n, 2) or "
            f"(..., 2), not of the shape {full}. For values y that are censored at a limit such as "
            "0, give cp.Limits(lower=0).coarsen(y). For two arrays of ends, use "
            "bounds=(lower, upper)."
        )
    shape = full[:-1]
    arguments.check_dist(dist, shape, model)
    _check_mass(with_shape(dist, shape, model.root.basic_RVs), model)
    if numbers is not None:
        if is_discrete(dist) and isinstance(observed, Intervals):
            numbers = np.asarray(_whole_numbers(observed, dist))
        rows, places = numbers.shape[:-1], _places(numbers.shape[:-1])
        sets = Intervals(*numbers.reshape(-1, 2).T, row_labels=places)
        counts = np.broadcast_to(arguments.read_tensor_weights(weights, shape), rows).ravel()
        why = f"the observation holds no value that {arguments.dist_name(dist)} can take"
        refuse_rows(_has_no_mass(dist, sets.lower, sets.upper) & (counts > 0), why, places)
        if not isinstance(observed, Variable):
            # With each end contiguous, the op need not copy it.
            bounds = np.moveaxis(np.stack([sets.lower, sets.upper]).reshape(2, *rows), 0, -1)
            is_large = sets.lower.nbytes > LARGEST_CONSTANT_BYTES
            observed = pytensor.shared(bounds, shape=full) if is_large else pt.constant(bounds)
    window = _read_window(truncation, dist, shape)
    return Observation(observed, shape, {"end": 2}, partial(_log_mass, moves), window=window)


def _places(shape: Shape) -> Any:
    """Name the sets of an array by their indices, for error messages."""
    return pd.MultiIndex.from_product(list(map(range, shape))) if len(shape) > 1 else None


def _check_mass(dist: TensorVariable, model: pm.Model) -> None:
    """Refuse a distribution whose mass on an interval cannot be computed."""
    name, end = arguments.dist_name(dist), pt.tensor(dtype="float64", shape=(None,) * dist.ndim)
    detached, _ = detach(dist, model.root.basic_RVs)
    try:
        log_mass(detached, end, end.type())
    except NotImplementedError as error:
        raise DataError(
            f"dist needs a logp, a support point and, if it is discrete, a logcdf. {name} lacks "
            f"one: {error}"
        ) from None
    draws = [one for one in own_draws(detached) if not (is_mixture(one) or is_discrete(one))]
    if all(recognise(one) or isinstance(op_of(one), UNIMODAL) or has_logcdf(one) for one in draws):
        return
    [whole] = model.root.replace_rvs_by_values([log_mass(dist, *pt.constant([-np.inf, np.inf]))])
    start, totals = model.root.initial_point(0), np.empty(0)
    point = {value: start[value.name] for value in model.root.value_vars}
    with np.errstate(all="ignore"), suppress(ParameterValueError):
        totals = np.exp(whole.eval(point, on_unused_input="ignore", mode=Mode("py", None)))
    if len(wrong := totals[(totals > 0) & (np.abs(totals - 1) > TOTAL_ERROR)]):
        raise DataError(
            f"{name} has no logcdf, and at the model's initial point its density integrates to "
            f"{wrong[0]:.6g}, not 1. Quadrature needs a normalised density "
            "with one mode, smooth on either side. Give it a logcdf, or write it as a pm.Mixture."
        )


def _whole_numbers(observed: Intervals, dist: TensorVariable) -> Intervals:
    """Return the least and greatest value of a discrete `dist` in each set: ``<3`` ends at 2."""
    if _is_count(dist):
        return observed.as_counts()
    # Any other distribution may have negative values, which counts would refuse or cut off.
    return Intervals(*observed.included_ends())


def _is_count(dist: TensorVariable) -> bool:
    if is_mixture(dist):
        return all(map(_is_count, parts_of(dist)[1]))
    op = op_of(dist)
    return op.family.floor >= 0 if isinstance(op, FamilyRV) else isinstance(op, COUNTS)


def _read_window(truncation: Any, dist: TensorVariable, shape: Shape) -> Window | None:
    """Return the ends of the truncation window, infinite where open."""
    if truncation is None:
        return None
    if not isinstance(truncation, tuple | list) or len(truncation) != 2:
        raise DataError("truncation must be a pair (low, high), with None for an open end.")
    if all(end is None for end in truncation):
        return None
    ends, known, places = [], [], _places(shape)
    for end, open_end in zip(truncation, (-np.inf, np.inf), strict=True):
        is_computed = isinstance(end, Variable) and end.owner is not None
        given = open_end if is_computed or end is None else end
        numbers = arguments.read_numbers(given, "truncation")
        arguments.check_fits(end.type.shape if is_computed else numbers.shape, shape, "truncation")
        known.append(np.broadcast_to(numbers, shape).ravel())
        why = f"an end of truncation is missing. For an open end, give {open_end}"
        refuse_rows(np.isnan(known[-1]), why, places)
        ends.append(as_float64(end if isinstance(end, Variable) else numbers))
    low, high = known
    is_empty = _has_no_mass(dist, low, high) | (low > high if is_discrete(dist) else low >= high)
    refuse_rows(is_empty, "the truncation window holds none of the distribution", places)
    return ends[0], ends[1]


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
    if isinstance(op, FamilyRV):
        floor, ceiling = op.family.floor, op.family.ceiling
    start, stop = np.maximum(lower, floor), np.minimum(upper, ceiling)
    return (start > stop) | ((start == stop) & (lower < upper))


def _log_mass(
    moves: bool,
    bounds: TensorVariable,
    dist: TensorVariable,
    weights: TensorVariable,
    *truncation: TensorVariable,
) -> TensorVariable:
    """Give each row's log-mass. `truncation` is the window's ends, then what only draws need."""
    ends = bounds[..., 0], bounds[..., 1]
    lower, upper = ends if moves else arguments.checked_ends(bounds, "Intervals")
    # An impossible row has no gradient, so one that is empty or does not count is made unbounded.
    kept = [arguments.holds_values(*ends)] if moves else []
    if (counts := arguments.checked_weights(weights)) is not None:
        kept.append(counts > 0)
    for is_kept in kept:
        lower, upper = pt.switch(is_kept, lower, -np.inf), pt.switch(is_kept, upper, np.inf)
    if truncation:
        logp = truncated_log_mass(dist, lower, upper, (truncation[0], truncation[1]))
    else:
        logp = log_mass(dist, lower, upper)
    # Parameters that reverse the bounds are impossible, and no fault of the data.
    return pt.switch(kept[0], logp, -np.inf) if moves else logp
