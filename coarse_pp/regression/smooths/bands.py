"""Room in a mode's answers for the bends that are too slight for the data to show.

An sd near 0 leaves a curve the band of a straight line, which a gentle bend escapes. So a band is
at least as wide as under the sd that leaves the smoothest bend half a degree of freedom.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import cache

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.inference.normal_points import normal_points
from coarse_pp.regression.smooths.flexibility import Flexibility
from coarse_pp.results.draws import Draws
from coarse_pp.results.propagation import Propagator
from coarse_pp.results.uncertainty import Uncertainty


def with_unseen_bends(
    plain: Propagator, measured: list[Flexibility], fixed: Collection[str]
) -> Propagator:
    """Add to the covariance, and to the draws, what each curve's band lacks."""
    known = plain.uncertainty
    roots = [_lacking(each, known) for each in measured if each.curve.names[0] not in fixed]
    if known.statistics is not None or not any(each.size for each in roots):
        return plain
    root = np.hstack([known.root, extra := np.hstack(roots)])

    @cache
    def plausible() -> Draws:
        draws = plain.plausible()
        noise = normal_points(len(draws.values), root.shape[1])[:, -extra.shape[1] :]
        return replace(draws, values=draws.values + noise @ extra.T)

    return replace(plain, uncertainty=replace(known, root=root), plausible=plausible)


def _lacking(measured: Flexibility, known: Uncertainty) -> Floats:
    """Return a root of the covariance to add for one curve, with a row for each parameter."""
    curve, (sizes, axes) = measured.curve, np.linalg.eigh(measured.alone)
    sizes, variance = sizes.clip(0), known.table.at[curve.names[0], "estimate"] ** 2
    if not sizes[-1] or variance * sizes[-1] >= 1:
        return np.zeros((len(known.table), 0))
    lacking = 1 / (sizes[-1] + sizes) - variance / (1 + variance * sizes)
    root = np.zeros((len(known.table), len(sizes)))
    # The symmetric root does not depend on the signs of the axes, so neither do the draws.
    root[known.table.index.get_indexer(curve.penalised)] = axes * np.sqrt(lacking.clip(0)) @ axes.T
    return root
