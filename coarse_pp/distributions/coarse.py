"""The observed variable for coarse data."""

from collections.abc import Sequence
from functools import partial
from types import MethodType
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.tensor import TensorVariable

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.labels import LabelSets
from coarse_pp.data.polytopes import Polytopes
from coarse_pp.distributions import arguments
from coarse_pp.distributions.boxes import observe_boxes
from coarse_pp.distributions.categorical import is_categorical, observe_labels
from coarse_pp.distributions.multivariate import is_mv_mixture, is_mv_normal
from coarse_pp.distributions.polytopes import observe_polytopes
from coarse_pp.distributions.variable import CoarseRV
from coarse_pp.distributions.weights import weighted
from coarse_pp.errors import DataError
from coarse_pp.ops.general.graphs import detach, with_rows
from coarse_pp.ops.general.mass import Window, log_mass, move_into_window, truncated_log_mass
from coarse_pp.ops.general.tails import is_discrete


def Coarse(
    name: str,
    dist: TensorVariable,
    *,
    observed: Any,
    weights: Any = None,
    truncation: tuple[Any, Any] | None = None,
    dims: str | Sequence[str] | None = None,
    points: int | None = None,
) -> TensorVariable:
    """Add to the current PyMC model an observed variable that is known only to lie in a set.

    A row's likelihood is the mass that `dist` puts on (lower, upper], or its density if the ends
    are equal. A range of counts includes both ends. This assumes coarsening at random: among the
    values in a set, each was as likely to be reported as that set.

    Parameters
    ----------
    name : str
        The variable's name in the model.
    dist : TensorVariable
        The law of the true values: an unnamed univariate distribution with a logcdf, such as
        ``pm.Normal.dist(mu, sigma)``. Normal, Logistic, StudentT, LogNormal, Weibull, Exponential,
        Gamma, Poisson, NegativeBinomial and the ``exp`` of a Normal or a Logistic are fast, and
        exact in the far tails. For sets of labels it is ``pm.Categorical.dist``, with the labels
        in the order of ``observed.labels``. For boxes and polytopes it is ``pm.MvNormal.dist``.
        For intervals and boxes it may be a ``pm.Mixture.dist`` of such distributions.
    observed : Intervals, LabelSets, Boxes, Polytopes, array_like or pm.Data
        The sets, or the bounds of intervals in the shape (n, 2), or of boxes in (n, d, 2).
    weights : array_like or pm.Data, optional
        How many times each row counts. They become the model's data ``{name}_weights``. The
        pointwise log-likelihood repeats each row that often, so ``az.loo`` leaves out one at a
        time. For fractional or very large weights, use `coarse_pp.loo` with ``model=``.
    truncation : tuple, optional
        The window ``(low, high)`` outside which a row would never have been recorded. Each end
        is None, a number, an array or a tensor.
    dims : str or sequence of str, optional
        The dimension of the rows, and optionally that of a box's coordinates and of the two ends.
    points : int, optional
        For boxes and polytopes, how many points to integrate on: see `coarse_pp.ops.box_logp`.

    Returns
    -------
    TensorVariable
        The variable, of the shape (n, 2). A predictive draw holds each true value twice. For
        sets of labels the shape is (n,), and a draw is the position of the true label. For
        boxes it is (n, d, 2), and for polytopes (n, d).

    Raises
    ------
    DataError
        If an argument cannot be used, or a row holds no value that `dist` can take.

    Examples
    --------
    >>> with pm.Model():
    ...     mu, sigma = pm.Normal("mu"), pm.HalfNormal("sigma")
    ...     y = Coarse("y", pm.Normal.dist(mu, sigma), observed=[[-np.inf, 0], [1, 2], [3, 3]])
    """
    model = pm.modelcontext(None)
    if isinstance(observed, Polytopes):
        if truncation is not None:
            raise DataError("Polytopes take no truncation.")
        return _printable(observe_polytopes(name, dist, observed, weights, dims, points, model))
    if isinstance(observed, Boxes) or is_mv_normal(dist) or is_mv_mixture(dist):
        if truncation is not None:
            raise DataError("Boxes under a multivariate normal take no truncation.")
        return _printable(observe_boxes(name, dist, observed, weights, dims, points, model))
    if points is not None:
        raise DataError("points applies only to boxes and polytopes: other sets are exact.")
    if isinstance(observed, LabelSets):
        if truncation is not None:
            raise DataError("Sets of labels take no truncation, since labels have no order.")
        return _printable(observe_labels(name, dist, observed, weights, dims, model))
    if is_categorical(dist) and not isinstance(observed, Intervals | SharedVariable):
        # With two labels, a mask or a list of pairs would pass for bounds.
        raise DataError(
            "For a Categorical, observed must be cp.LabelSets(sets), "
            "cp.LabelSets.from_mask(mask), or cp.Intervals of the labels' positions."
        )
    intervals, bounds = arguments.read_observed(observed, model.name_for(name))
    rows = len(intervals)
    arguments.check_dist(dist, rows, model)
    if is_discrete(dist) and isinstance(observed, Intervals):
        whole = arguments.whole_numbers(observed, dist)
        intervals, bounds = arguments.read_observed(whole, model.name_for(name))
    dims = arguments.read_dims(dims, name, rows, model, end=2)
    length = model.dim_lengths.get(dims[0], bounds.shape[0]) if dims else bounds.shape[0]
    dist = with_rows(dist, length, model.root.basic_RVs)
    arguments.check_logcdf(dist, model)
    counts = arguments.read_weights(weights, rows)
    arguments.check_support(dist, intervals, counts)
    window = arguments.read_window(truncation, dist, rows)

    # The model changes only from here on, so that a refused call can be repeated.
    weights = arguments.register_weights(weights, counts, name, model)
    arguments.register_dims(dims, [length, arguments.ENDS], model)
    variable = _pairs(dist, weights, window, model)
    return _printable(model.register_rv(variable, name, observed=bounds, dims=dims))


def _printable(variable: TensorVariable) -> TensorVariable:
    variable.str_repr = MethodType(pm.printing.str_for_dist, variable)
    variable._repr_latex_ = partial(variable.str_repr, formatting="latex")
    return variable


def _pairs(
    dist: TensorVariable, weights: TensorVariable, window: Window | None, model: pm.Model
) -> TensorVariable:
    """Build the random variable. Absent weights and an absent window cost nothing."""
    inputs = [dist, weights]
    inner = [variable.type() for variable in inputs]
    draws = inner[0].astype("float64")
    if window:
        detached, placeholders = detach(dist, model.root.basic_RVs)
        uniform = pm.Uniform.dist(shape=dist.shape)
        low, high, inner_uniform = window[0].type(), window[1].type(), uniform.type()
        draws = move_into_window(detached, draws, inner_uniform, (low, high))
        inputs += [*window, uniform, *placeholders]
        inner += [low, high, inner_uniform, *placeholders.values()]
    signature = f"{','.join(['()'] * len(inputs))}->(2)"
    pairs = pt.stack([draws, draws], axis=-1)
    op = CoarseRV(inputs=inner, outputs=[pairs], extended_signature=signature, log_mass=_log_mass)
    return op(*inputs)


def _log_mass(
    bounds: TensorVariable,
    dist: TensorVariable,
    weights: TensorVariable,
    *truncation: TensorVariable,
) -> TensorVariable:
    """Weigh the rows. `truncation` is the window's ends, then inputs that only draws need."""
    lower, upper = arguments.checked_ends(bounds, "Intervals")
    if (counts := arguments.checked_weights(weights)) is not None:
        # An impossible row has no gradient, so a row that does not count is made unbounded.
        lower, upper = pt.switch(counts > 0, lower, -np.inf), pt.switch(counts > 0, upper, np.inf)
    if truncation:
        logp = truncated_log_mass(dist, lower, upper, (truncation[0], truncation[1]))
    else:
        logp = log_mass(dist, lower, upper)
    return weighted(logp, weights)
