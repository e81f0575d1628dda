"""Posterior predictive draws of a `Coarse` variable, beside its observed sets."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from pymc.backends.arviz import find_observations
from pymc.model.transform.basic import remove_minibatched_nodes
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.shape import SpecifyShape

from coarse_pp.data.delays import Delays
from coarse_pp.data.labels import LabelSets
from coarse_pp.data.polytopes import Polytopes
from coarse_pp.distributions.variable import CoarseRV
from coarse_pp.errors import DataError
from coarse_pp.ops.general.graphs import op_of

# Together the draws hold about so many values. There are no fewer and no more of them than these.
VALUES, FEWEST_DRAWS, MOST_DRAWS = 4_000_000, 200, 20_000
MOST_SETS = VALUES // FEWEST_DRAWS
NO_DELAYS = (
    "This check would take delays for plain intervals. Fit them with cp.fit and the response "
    "delay(...), and check that fit."
)


class Predictions(NamedTuple):
    """Draws of the true values, shaped (draws, sets), for sets that are independent."""

    values: NDArray
    # Label sets, or bounds shaped (draws, sets, 2), with one draw if no parameter moves them.
    sets: Any
    weights: NDArray
    # Whether each of the variable's sets, flattened, is among these.
    chosen: NDArray
    # Draws the values and sets again, all from one draw of the parameters. It needs the model.
    at_one_draw: Callable[[], tuple[NDArray, Any]] | None = None


def coarse_variables(model: pm.Model) -> dict[str, TensorVariable]:
    """Find a model's `Coarse` variables by name, without any scaling of a minibatch."""
    found = {
        rv.name: rv.owner.inputs[0] if isinstance(rv.owner.op, MinibatchRandomVariable) else rv
        for rv in model.observed_RVs
    }
    return {name: rv for name, rv in found.items() if isinstance(rv.owner.op, CoarseRV)}


def stored_predictions(
    idata: xr.DataTree, group: str, name: str, rng: np.random.Generator
) -> Predictions:
    """Read a group of predictive draws, for rows of fixed intervals."""
    draws = idata[group][name].to_numpy()
    bounds = idata["observed_data"][name].to_numpy()
    is_pairs = draws.ndim == 4 and np.array_equal(draws[..., :1], draws[..., 1:], equal_nan=True)
    if not is_pairs or bounds.shape != draws.shape[2:] or np.isnan(bounds).any():
        raise DataError(f"The draws alone do not describe the sets of {name!r}. Give model=.")
    constants = idata["constant_data"].data_vars if "constant_data" in idata.children else {}
    if f"{name}_windows" in constants:
        raise DataError(NO_DELAYS)
    weights = np.broadcast_to(constants.get(f"{name}_weights", 1.0), len(bounds))
    chosen = _choose(weights, False, rng)
    values = draws[:, :, chosen, 0].reshape(-1, chosen.sum())
    return Predictions(values, bounds[None, chosen], weights[chosen], chosen)


def draw_predictions(
    posterior: xr.Dataset, model: pm.Model, name: str, rng: np.random.Generator
) -> Predictions:
    """Draw true values for all the data, given the parameters and the other observed variables."""
    if isinstance(model[name].owner.op, MinibatchRandomVariable):
        model = remove_minibatched_nodes(model)
        # Truncated draws and mixtures still insist on the length of a batch.
        if any(isinstance(op_of(each), SpecifyShape) for each in ancestors([model[name]])):
            raise DataError(
                "Give as model= the same model built on all the data, with no minibatch."
            )
    variable, observed = coarse_variables(model)[name], find_observations(model)
    op, inputs = variable.owner.op, variable.owner.inputs
    if isinstance(op.sets, Polytopes):
        raise DataError("A predictive check takes intervals, boxes or labels, but not polytopes.")
    if isinstance(op.sets, Delays):
        raise DataError(NO_DELAYS)
    if missing := [rv.name for rv in model.free_RVs if rv.name not in posterior]:
        raise DataError(f"The posterior lacks {missing[0]!r}, so it is not this model's.")
    others = [rv for rv in model.observed_RVs if rv.name != name]
    function = model.compile_fn(
        [variable, inputs[1], inputs[-1] if op.moves else model.rvs_to_values[model[name]]],
        inputs=model.free_RVs + others,
        point_fn=False,
        on_unused_input="ignore",
        random_seed=int(rng.integers(2**30)),
    )
    samples = [posterior[rv.name].transpose("chain", "draw", ...).values for rv in model.free_RVs]
    order = rng.permutation(list(np.ndindex(posterior.sizes["chain"], posterior.sizes["draw"])))

    def draws(places: NDArray, count: int) -> Iterator[list[NDArray]]:
        for at in np.resize(places, (count, 2)):
            yield function(*(each[*at] for each in samples), *(observed[rv.name] for rv in others))

    [(first, weights, _)] = draws(order, 1)
    are_labels, are_boxes = isinstance(op.sets, LabelSets), op.ndim_supp == 2
    shape = first.shape if are_labels else first.shape[:-1]
    weights = np.broadcast_to(weights[..., None] if are_boxes else weights, shape)
    chosen = _choose(weights, are_boxes, rng)
    count = np.clip(VALUES // chosen.size, FEWEST_DRAWS, MOST_DRAWS)

    def values_and_sets(places: NDArray) -> tuple[NDArray, Any]:
        values: list[NDArray] = []
        bounds: list[NDArray] = []
        for drawn, _, ends in draws(places, count):
            values.append(drawn[chosen] if are_labels else drawn[chosen, 0])
            if op.moves or not bounds:
                bounds.append(ends[chosen])
        if all(np.array_equal(each, bounds[0]) for each in bounds):
            del bounds[1:]
        return np.array(values), op.sets[chosen] if are_labels else np.array(bounds, float)

    return Predictions(
        *values_and_sets(order), weights[chosen], chosen.ravel(), lambda: values_and_sets(order[:1])
    )


def _choose(weights: NDArray, are_boxes: bool, rng: np.random.Generator) -> NDArray:
    """Pick sets that count, at random if there are many, and of each box one coordinate."""
    keys = np.where(weights > 0, rng.random(weights.shape), np.inf)
    if are_boxes:
        keys[keys > keys.min(axis=1, keepdims=True)] = np.inf
    if not np.isfinite(keys).any():
        raise DataError("There are no rows with a weight above zero.")
    return np.isfinite(keys) & (keys <= np.sort(keys, axis=None)[:MOST_SETS][-1])
