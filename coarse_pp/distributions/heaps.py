"""Heaped reports, under the distribution of a fit that has their steps."""

from dataclasses import replace
from functools import partial
from typing import Any

import pymc as pm
from pytensor.tensor import TensorVariable

from coarse_pp.data.heaps import Grids, Heaps
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats
from coarse_pp.distributions.intervals import observed_intervals
from coarse_pp.distributions.variable import Observation
from coarse_pp.errors import DataError
from coarse_pp.families.heaped import Heaped
from coarse_pp.ops.family import FamilyLogp
from coarse_pp.ops.general.graphs import op_of


def observed_heaps(
    dist: TensorVariable, observed: Heaps, weights: Any, truncation: Any, model: pm.Model
) -> Observation:
    """Check the sets as intervals. The log masses are those of reports, and the draws are true.

    A window limits the reports, so the draws are from before any truncation.
    """
    family = getattr(op_of(dist), "family", None)
    if not isinstance(family, Heaped) or family.grids != observed.grids:
        raise DataError("Heaped reports need the distribution of a fit that has their steps.")
    window = None
    if truncation is not None:
        limits = Intervals(*truncation)
        window = observed.windows(limits.as_counts() if family.discrete else limits)
    op = FamilyLogp(family, partial(_between, family.grids))
    sets = observed_intervals(dist, observed, weights, None, model)
    return replace(sets, log_mass=partial(_log_mass, op, observed, window))


def _between(grids: Grids, least: Floats, greatest: Floats) -> Heaps:
    return Heaps(Intervals(least, greatest), grids, least, greatest)


def _log_mass(
    op: FamilyLogp, observed: Heaps, window: Heaps | None, bounds: Any, dist: Any, weights: Any
) -> TensorVariable:
    values = dist.owner.op.dist_params(dist.owner)
    logp = op(observed.least, observed.greatest, *values)[0]
    return logp if window is None else logp - op(window.least, window.greatest, *values)[0]
