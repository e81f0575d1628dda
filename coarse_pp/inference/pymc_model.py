"""The PyMC model of any fit: its priors, its parts as tensors, and its observed sets."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval, log
from pymc.logprob.transforms import ScaleTransform
from pytensor.tensor import TensorVariable

from coarse_pp.data.types import Floats
from coarse_pp.distributions.coarse import Coarse
from coarse_pp.errors import DataError
from coarse_pp.families.links import LINKS
from coarse_pp.inference.names import variable_name
from coarse_pp.inference.prior_records import Prior, PriorRecord
from coarse_pp.inference.pymc_priors import build_for_sampling, cut
from coarse_pp.inference.variables import (
    Coefficients,
    Covariance,
    Observation,
    Part,
    Scalar,
    Shares,
    Variable,
)

type Tensors = Mapping[str, TensorVariable]

# Stands in for an sd that is fixed at 0, at which a normal distribution has no density.
LEAST_SD = 1e-50


class Scaled(ScaleTransform):
    """Divides by a constant, so that PyMC's optimisers and jitter see numbers of order 1."""

    name = "scaled"

    def __init__(self, unit: float) -> None:
        super().__init__(lambda *_: 1 / np.float64(unit))


def build_model(
    parts: Sequence[Part],
    variables: Mapping[str, Variable],
    record: PriorRecord,
    observation: Callable[[list[TensorVariable]], Observation | None],
    rows: Any,
    weights: Floats,
) -> pm.Model:
    """Return a model of these `rows`. `observation` is given a tensor for each of the parts."""
    with pm.Model(coords={"row": rows}, model=None) as model:
        tensors = _add_priors(variables, record)
        if found := observation([_TENSORS[type(p)](p, tensors) for p in parts]):
            (dist, observed, options), counts = found, None if np.all(weights == 1) else weights
            Coarse("observed", dist, observed=observed, weights=counts, dims="row", **options)
    return model


def _add_priors(variables: Mapping[str, Variable], record: PriorRecord) -> Tensors:
    """Add the free variables to the current model, with the recorded priors or else flat ones."""
    tensors = {}
    for name, (link, draws) in variables.items():
        prior = record.priors.get(name, Prior("Flat"))
        try:
            if name in record.chosen or not record.priors:
                prior = cut(prior, LINKS[link])
            dist = build_for_sampling(prior)
        except DataError as reason:
            raise DataError(f"The prior for {name!r} {reason}") from None
        low, high = np.clip(prior.support, *LINKS[link].ends)
        if np.isinf([low, high]).all():
            transform = Scaled(draws.std() or 1)
        elif (low, high) == (0, np.inf):
            transform = log
        else:
            transform = Interval(*(None if np.isinf(end) else end for end in (low, high)))
        tensors[name] = pm.modelcontext(None).register_rv(
            dist, variable_name(name), default_transform=transform
        )
    return tensors


def _linear_predictor(part: Coefficients, tensors: Tensors) -> TensorVariable:
    """Return a predictor in terms of the model's variables. One for all rows may be a scalar."""
    held, name = part.offset, variable_name(part.label or part.names[0])
    if not part.free.all():
        held = held + part.matrix @ [part.held.get(each, 0.0) for each in part.names]
    offset = pm.Data(f"offset of {name}", held) if held.any() else pt.zeros(())
    if not part.free_names:
        return offset
    coefficients = pt.stack([tensors[each] for each in part.free_names])
    matrix = part.matrix[:, part.free]
    if part.means is not None:
        matrix = matrix - part.means
        pm.Deterministic(variable_name(part.names[0]), coefficients[0] - coefficients @ part.means)
    terms = pm.Data(f"design of {name}", np.ascontiguousarray(matrix)) @ coefficients
    return offset + terms if held.any() else terms


def _covariance(part: Covariance, tensors: Tensors) -> TensorVariable:
    """Return a covariance in the model's variables, and add the summary's rows that they imply."""
    rows, size, free = part.coordinates.parameters, part.coordinates.size, part.coordinates.free
    values = list(rows.natural(rows.shift))
    values[:size] = np.maximum(values[:size], LEAST_SD)
    for at, name in zip(np.flatnonzero(free), part.free_names, strict=True):
        values[at] = tensors[name]
    pairs = list(combinations(range(size), 2))
    below, left_over = [[np.float64(0)] * size for _ in range(size)], values[:size]
    for (column, row), partial in zip(pairs, values[size:], strict=False):
        below[row][column] = left_over[row] * partial
        left_over[row] = left_over[row] * pt.sqrt(1 - partial**2)
    root = np.linalg.inv(part.centring) @ (pt.stacklists(below) + pt.diag(pt.stack(left_over)))
    cov = root @ root.T
    sds = pt.sqrt(pt.diag(cov))
    reported = [sds[at] for at in range(size)] + [cov[i, j] / (sds[i] * sds[j]) for i, j in pairs]
    for name, value, is_free in zip(rows.names, reported, free, strict=False):
        if is_free and name not in tensors:
            pm.Deterministic(variable_name(name), value)
    return cov if part.order is None else cov[np.ix_(*[np.argsort(part.order)] * 2)]


def _scalar(part: Scalar, tensors: Tensors) -> TensorVariable:
    """Return a parameter's variable, or the value at which it is held."""
    return pt.as_tensor(part.held.get(part.name, tensors.get(part.name)), dtype="float64")


def _shares(part: Shares, tensors: Tensors) -> TensorVariable:
    if not part.free_names:
        return pt.ones(1)
    logs = pt.stack([tensors[name] for name in part.free_names]) @ part.contrasts
    shares = pt.special.softmax(logs, axis=-1)
    for at, name in enumerate(part.names):
        pm.Deterministic(variable_name(name), shares[at])
    return shares


_TENSORS: dict[type, Callable[[Any, Tensors], TensorVariable]] = {
    Coefficients: _linear_predictor,
    Covariance: _covariance,
    Scalar: _scalar,
    Shares: _shares,
}
