"""The observed variable for coarse data."""

from collections.abc import Sequence
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.causes import Failures
from coarse_pp.data.delays import Delays
from coarse_pp.data.heaps import Heaps
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.labels import LabelSets
from coarse_pp.data.polytopes import Polytopes
from coarse_pp.distributions import arguments
from coarse_pp.distributions.boxes import read_boxes
from coarse_pp.distributions.categorical import is_categorical_dist, read_labels
from coarse_pp.distributions.causes import read_failures
from coarse_pp.distributions.delays import observed_delays
from coarse_pp.distributions.heaps import observed_heaps
from coarse_pp.distributions.intervals import observed_intervals
from coarse_pp.distributions.multivariate import is_mv_mixture, is_mv_normal
from coarse_pp.distributions.polytopes import read_polytopes
from coarse_pp.distributions.variable import add_variable
from coarse_pp.errors import DataError


def Coarse(
    name: str,
    dist: TensorVariable,
    *,
    observed: Any = None,
    bounds: tuple[Any, Any] | None = None,
    weights: Any = None,
    truncation: tuple[Any, Any] | None = None,
    dims: str | Sequence[str] | None = None,
    total_size: int | None = None,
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
        The distribution of the true values, unnamed and univariate, such as
        ``pm.Normal.dist(mu, sigma)``. Normal, Logistic, StudentT, LogNormal, Weibull, Exponential,
        Gamma, Poisson, NegativeBinomial and the ``exp`` of a Normal or a Logistic are fast, and
        exact in the far tails. For sets of labels it is ``pm.Categorical.dist``, with the labels
        in the order of ``observed.labels``. For boxes and polytopes it is ``pm.MvNormal.dist``.
        For intervals and boxes it may be a ``pm.Mixture.dist`` of such distributions. A
        continuous one with no logcdf is integrated numerically.
    observed : Intervals, Delays, LabelSets, Boxes, Polytopes, array_like, pm.Data or pm.Minibatch
        The sets, or the bounds of intervals in the shape (..., 2), or of boxes in (n, d, 2).
    bounds : tuple, optional
        In place of `observed`, the ends ``(lower, upper)``, which broadcast to any shape. Each is
        None, a number, an array or a tensor. Those of intervals may depend on parameters, as cut
        points do. Where that reverses them, the log-likelihood is -inf.
    weights : array_like, pm.Data or pm.Minibatch, optional
        How many times each row counts. They become the model's data ``{name}_weights``. The
        pointwise log-likelihood repeats each row that often, so ``az.loo`` leaves out one at a
        time. For fractional or very large weights, use `coarse_pp.loo` with ``model=``.
    truncation : tuple, optional
        The window ``(low, high)`` outside which a row would never have been recorded. Each end
        is None, a number, an array or a tensor. For `Delays` it bounds the onset, in numbers or
        dates on their calendar.
    dims : str or sequence of str, optional
        A dimension for each axis of the sets, and optionally for a box's coordinates and the ends.
    total_size : int, optional
        With ``pm.Minibatch``, the number of rows in all the data, whatever their weights.
    points : int, optional
        For boxes and polytopes, how many points to integrate on: see `coarse_pp.ops.box_logp`.

    Returns
    -------
    TensorVariable
        The variable, of the shape (..., 2). A predictive draw holds each true value twice. For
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
    if (observed is None) == (bounds is None):
        raise DataError("Give the sets either as observed= or as bounds=(lower, upper).")
    if _is_pair_of_ends(observed) and not is_categorical_dist(dist):
        raise DataError(
            "observed takes a pair of ends for each row, not (lower, upper). Write "
            "bounds=(lower, upper), or observed=cp.Intervals(lower, upper)."
        )
    if bounds is not None:
        observed = arguments.stack_bounds(bounds, dist)
    ends = truncation if isinstance(truncation, tuple | list) else []
    total_size = arguments.read_total_size(total_size, weights, [dist, observed, *ends], model)
    if isinstance(observed, Polytopes):
        _refuse(truncation, "Polytopes take no truncation.")
        sets = read_polytopes(dist, observed, weights, points, model)
    elif isinstance(observed, Boxes) or is_mv_normal(dist) or is_mv_mixture(dist):
        _refuse(truncation, "Boxes under a multivariate normal take no truncation.")
        sets = read_boxes(dist, observed, points, model)
    elif points is not None:
        raise DataError("points applies only to boxes and polytopes: other sets are exact.")
    elif isinstance(observed, Failures):
        sets = read_failures(dist, observed, weights, truncation, model)
    elif isinstance(observed, Delays):
        sets = observed_delays(dist, observed, weights, truncation, model)
    elif isinstance(observed, Heaps):
        sets = observed_heaps(dist, observed, weights, truncation, model)
    elif isinstance(observed, LabelSets):
        _refuse(truncation, "Sets of labels take no truncation, since labels have no order.")
        sets = read_labels(dist, observed, model)
    elif is_categorical_dist(dist) and not (
        bounds or isinstance(observed, Intervals | TensorVariable)
    ):
        # With two labels, a mask or a list of pairs would pass for bounds.
        raise DataError(
            "For a Categorical, observed must be cp.LabelSets(sets), "
            "cp.LabelSets.from_mask(mask), or cp.Intervals of the labels' positions."
        )
    else:
        sets = observed_intervals(dist, observed, weights, truncation, model)
    variable = add_variable(name, dist, sets, weights, dims, total_size, model)
    if isinstance(observed, Delays):  # The observed value holds only the least and greatest delay.
        model.register_data_var(pt.constant(observed.windows, model.name_for(f"{name}_windows")))
    return variable


def _is_pair_of_ends(observed: Any) -> bool:
    """Whether this is a slip for `bounds`, whose shape can pass for that of two rows."""
    is_pair = isinstance(observed, tuple) and len(observed) == 2
    return is_pair and not all(isinstance(each, tuple) for each in observed)


def _refuse(argument: Any, why: str) -> None:
    if argument is not None:
        raise DataError(why)
