"""Delays between two windows under a continuous distribution, and truncation on the calendar."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from coarse_pp.data.delays import Delays
from coarse_pp.distributions import arguments
from coarse_pp.distributions.intervals import observed_intervals
from coarse_pp.distributions.variable import Observation
from coarse_pp.errors import DataError
from coarse_pp.families.delayed import exposure_layers
from coarse_pp.families.pymc_family import PymcFamily
from coarse_pp.ops.delays import DelayLogp, FamilyDelayLogp
from coarse_pp.ops.general.family import FamilyRV
from coarse_pp.ops.general.graphs import op_of, recognise, with_shape
from coarse_pp.ops.general.mass import Window, log_mass
from coarse_pp.ops.general.mixtures import is_mixture, mix_components, parts_of, side_by_side
from coarse_pp.ops.general.tails import is_discrete
from coarse_pp.ops.tensors import as_data, constant_value

# A truncated draw takes its exposure from the nodes in this many parts of the window.
PARTS = 8


def observed_delays(
    dist: TensorVariable, observed: Delays, weights: Any, truncation: Any, model: pm.Model
) -> Observation:
    """Check the ends as intervals. The log masses have the windows, and the draws are delays."""
    window = _read_window(truncation, observed)
    observed = observed if window is None else observed._within(window)
    arguments.check_dist(dist, (len(observed),), model)
    if is_discrete(dist):
        raise DataError("A delay is a length of time, so dist must be continuous.")
    found = observed_intervals(dist, observed, weights, None, model)
    sets = [list(map(as_data, each.windows.T.copy())) for each in (observed, window) if each]
    sized = with_shape(dist, found.shape, model.root.basic_RVs)
    _log_mass(sets, found.value, sized)  # Any refusal comes before the model changes.
    drawn = None if window is None else _drawn_window(sized, window)
    return replace(found, log_mass=partial(_log_mass, sets), window=drawn, sets=observed)


def _read_window(truncation: Any, observed: Delays) -> Delays | None:
    if truncation is None or isinstance(truncation, Delays):
        return truncation
    if not isinstance(truncation, tuple | list) or len(truncation) != 2:
        raise DataError("truncation must be a pair (low, high), with None for an open end.")
    if any(isinstance(end, TensorVariable) for end in truncation):
        raise DataError("The truncation of Delays takes numbers or dates, but not tensors.")
    return None if all(end is None for end in truncation) else observed._window(*truncation)


def _log_mass(sets: list, bounds: TensorVariable, dist: Any, *_: Any) -> TensorVariable:
    """Give each row's log mass, as a share of its truncation window's if there is one."""
    own, *window = (_delay_log_mass(dist, each) for each in sets)
    return pt.switch(window[0] > -np.inf, own - window[0], -np.inf) if window else own


def _delay_log_mass(dist: TensorVariable, windows: list[TensorVariable]) -> TensorVariable:
    if is_mixture(dist):
        shares, parts = parts_of(dist)
        if len(parts) == 1:
            return mix_components(
                shares, _delay_log_mass(parts[0], [each[..., None] for each in windows])
            )
        return mix_components(
            shares, side_by_side([_delay_log_mass(each, windows) for each in parts])
        )
    if known := recognise(dist):
        return DelayLogp(known[0])(*windows, *known[1])[0]
    op = op_of(dist)
    try:
        values = list(op.dist_params(dist.owner))
        if isinstance(op, FamilyRV):
            return FamilyDelayLogp(op.family)(*windows, *values)[0]
        held = tuple(map(_single_constant, values))
        family = _family(_Draw(op, len(values), arguments.dist_name(dist)), held)
    except (ValueError, AttributeError):
        raise DataError(
            "Delays need a continuous distribution whose parameters are numbers, or a mixture of "
            f"those. {arguments.dist_name(dist)} is neither."
        ) from None
    free = [value for value, number in zip(values, held, strict=True) if number is None]
    return FamilyDelayLogp(family)(*windows, *(free or values[:1]))[0]


def _single_constant(value: TensorVariable) -> float | None:
    known = constant_value(value)
    return float(known.item()) if known is not None and known.size == 1 else None


@dataclass(frozen=True)
class _Draw:
    """Stands for the PyMC class that made a draw, with its parameters named by their places."""

    op: Any
    count: int
    __name__: str

    def dist(self, **values: Any) -> TensorVariable:
        given = [values[f"p{at}"] for at in range(self.count)]
        if not isinstance(self.op, RandomVariable):
            return self.op.rv_op(*given)
        return self.op.make_node(normalize_rng_param(None), None, *given).outputs[-1]


@cache
def _family(draw: _Draw, held: tuple[float | None, ...]) -> PymcFamily:
    """Make a family that holds the constants, which may mark its support. One must stay free."""
    held = held if None in held else (None, *held[1:])
    keywords = [(f"p{at}", "identity" if each is None else each) for at, each in enumerate(held)]
    return PymcFamily(draw, tuple(keywords))


def _drawn_window(dist: TensorVariable, window: Delays) -> Window:
    """Draw each row's exposure, given that its onset was seen, and return the delays it allows."""
    lower, upper, logs = map(as_data, exposure_layers(window, PARTS))
    masses = logs + log_mass(dist, lower, upper)
    totals = pt.exp(masses - masses.max(axis=0)).cumsum(axis=0)
    chosen = (totals < totals[-1] * pm.Uniform.dist(shape=len(window))).sum(axis=0)
    return lower[chosen, pt.arange(len(window))], upper[chosen, pt.arange(len(window))]
