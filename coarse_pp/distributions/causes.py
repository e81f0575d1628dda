"""Times with competing causes, under the distribution of the first event."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from coarse_pp.data.causes import Failures
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats
from coarse_pp.distributions.intervals import observed_intervals
from coarse_pp.distributions.variable import Observation
from coarse_pp.errors import DataError
from coarse_pp.families.competing import Competing
from coarse_pp.ops.family import FamilyLogp
from coarse_pp.ops.general.graphs import op_of
from coarse_pp.ops.general.mass import log_mass


def read_failures(
    dist: TensorVariable, observed: Failures, weights: Any, truncation: Any, model: pm.Model
) -> Observation:
    """Check the times as intervals. The log masses have the causes, and the draws are times."""
    family = getattr(op_of(dist), "family", None)
    if not isinstance(family, Competing) or family.causes != observed.causes:
        raise DataError("Times with causes need the distribution of a fit that has those causes.")
    op, codes = FamilyLogp(family, partial(_failures, family.causes)), family.columns(observed)[-1]
    times = observed_intervals(dist, observed, weights, truncation, model)
    return replace(times, log_mass=partial(_log_mass, op, codes))


def _failures(causes: list, lower: Floats, upper: Floats, codes: Floats) -> Failures:
    """Unpack each row's causes, which are the bits of its code."""
    cells = codes.astype(np.int64) >> np.arange(len(causes))[:, None] & 1
    return Failures(Intervals(lower, upper), causes, cells.astype(bool))


def _log_mass(
    op: FamilyLogp, codes: Floats, bounds: Any, dist: Any, weights: Any, *window: Any
) -> TensorVariable:
    values = dist.owner.op.dist_params(dist.owner)
    logp = op(bounds[..., 0], bounds[..., 1], codes, *values)[0]
    return logp - log_mass(dist, window[0], window[1]) if window else logp
