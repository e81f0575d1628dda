"""Why a Gaussian has no maximum-likelihood estimate.

The log-likelihood is concave in the mean. It is flat along a direction that is parallel to every
facet, and rises without end along one that nears no facet and leaves some behind. Linear algebra
and linear programs find both exactly. The covariance has only some tests of that kind.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import listing, name_rows
from coarse_pp.gaussian.cells import facets_of
from coarse_pp.gaussian.likelihood import GaussianLikelihood
from coarse_pp.gaussian.sample import GaussianSample
from coarse_pp.inference.constraints import balanced, common_point, freed_constraints
from coarse_pp.inference.target import Parameters


class Reason(NamedTuple):
    """A sentence, the rows that it is about, and whether the data say nothing at all of them."""

    text: str
    names: list[str]
    is_flat: bool = False


class _Constraints(NamedTuple):
    """The fitted means lie in their cells if ``normals @ point <= limits``."""

    outcomes: list[int]
    parameters: Parameters
    normals: Floats
    limits: Floats
    rows: Indices


def reasons_for_no_maximum(likelihood: GaussianLikelihood, given: GaussianSample) -> list[Reason]:
    """Return what rules out a maximum, naming the rows as they were `given`."""
    reasons, every_row = [], np.full(len(given.weights), -1)
    every_row[given.counted.rows] = given.counted.kinds
    for each in _constraints(likelihood):
        of_mean = [*_flat(each, likelihood), *_runaway(each, every_row)]
        reasons += of_mean or _vanishing_spread(each, likelihood)
    return reasons or _unpaired(likelihood)


def direction(names: Sequence[str], moves: Floats, units: Floats) -> str:
    """Spell a direction as a unit vector, leaving out moves that are tiny in their own units."""
    shown = _notable(moves, units)
    numbers = ", ".join(f"{each:.3g}" for each in moves[shown] / np.linalg.norm(moves[shown]))
    return f"({numbers}) in ({', '.join(names[at] for at in shown.tolist())})"


def unsigned(moves: Floats, units: Floats) -> Floats:
    """Of a direction and its opposite, choose the one whose first real move is up."""
    return moves * np.sign(moves[_notable(moves, units)[0]])


def _notable(moves: Floats, units: Floats) -> Indices:
    sizes = np.abs(moves / np.where(units > 0, units, 1))
    return np.flatnonzero(sizes > 1e-4 * sizes.max())


def _constraints(likelihood: GaussianLikelihood) -> Iterator[_Constraints]:
    sample, coordinates = likelihood.sample, likelihood.coordinates
    for outcomes, normals, limits, rows in facets_of(sample.observed):
        bases = [coordinates.means[at] for at in outcomes]
        at = rows if sample.layout.covariates else np.zeros_like(rows)
        pairs = list(zip(normals.T, bases, strict=True))
        lengths = np.linalg.norm(normals * [basis.unit for basis in bases], axis=1)
        yield _Constraints(
            outcomes,
            Parameters.join([basis.parameters() for basis in bases]),
            *balanced(
                np.hstack([(part / lengths)[:, None] * basis.columns[at] for part, basis in pairs]),
                (limits - sum(part * basis.base[at] for part, basis in pairs)) / lengths,
            ),
            rows,
        )


def _parallel(normals: Floats) -> Floats:
    """Return orthonormal directions that are parallel to every facet."""
    padded = np.vstack([normals, np.zeros(normals.shape[1])])
    return null_space(np.linalg.qr(padded, mode="r"), 1e-7)


def _flat(constraints: _Constraints, likelihood: GaussianLikelihood) -> list[Reason]:
    parameters = constraints.parameters
    if not constraints.normals.shape[1] or not (flat := _parallel(constraints.normals)).size:
        return []
    names, units = parameters.moved_by(flat), parameters.units
    if len(names) == flat.shape[1]:
        where = f"in {listing(names, 12)}"
    else:
        ways = (unsigned(moves, units) for moves in (parameters.matrix @ flat).T)
        spelled = listing((direction(parameters.names, each, units) for each in ways), 3)
        where = f"along the direction{'s' * (flat.shape[1] > 1)} {spelled}"
    why = "no cell has a bound that such a move would approach or leave"
    if any(likelihood.coordinates.means[at].hidden.any() for at in constraints.outcomes):
        why = "the covariates are collinear, or one is constant"
    return [Reason(f"The likelihood is flat {where}: {why}.", names, is_flat=True)]


def _runaway(constraints: _Constraints, every_row: Indices) -> list[Reason]:
    _, parameters, normals, _, rows = constraints
    freed, step = freed_constraints(normals)
    if not freed.any():
        return []
    flat = _parallel(normals)
    step = step - flat @ (flat.T @ step)
    names = parameters.moved_by(step[:, None] / np.linalg.norm(step))
    moves = parameters.matrix @ step
    if len(names) == 1:
        sign = "+" if moves[parameters.names.index(names[0])] > 0 else "-"
        claim = f"{names[0]} runs to {sign}infinity"
    else:
        way = direction(parameters.names, moves, parameters.units)
        claim = f"The mean runs to infinity along the direction {way}"
    gaining = name_rows(np.isin(every_row, rows[freed]))
    why = f"no cell is bounded that way, and the probability of {gaining} keeps rising"
    return [Reason(f"{claim}: {why}.", names)]


def _vanishing_spread(constraints: _Constraints, likelihood: GaussianLikelihood) -> list[Reason]:
    outcomes, _, normals, limits, rows = constraints
    layout, free = likelihood.sample.layout, likelihood.coordinates.covariance.free_names
    names = [layout.sds[at] for at in outcomes if layout.known is None]
    if not names or not set(names) <= set(free):
        return []
    if not len(rows):
        text = f"The likelihood is flat in {listing(names)}: no cell bounds it."
        return [Reason(text, names, is_flat=True)]
    if (point := common_point(normals, limits)) is None:
        return []
    where = "one fitted line" if layout.covariates else "one point"
    if np.allclose(normals @ point, limits) and not _has_exact_rows(constraints):
        text = (
            f"The size of {listing(names)} is undetermined: every bound passes through {where}, "
            f"so the cells show no scale. Give cov=, or fixed={{{names[0]!r}: 1}}."
        )
    else:
        text = (
            f"{listing(names)} {'runs' if len(names) == 1 else 'run'} to 0: {where} lies within "
            "every row's bounds or on their edge, so the likelihood never falls as the covariance "
            "collapses onto it."
        )
    return [Reason(text, names)]


def _has_exact_rows(constraints: _Constraints) -> bool:
    """Whether a row has two opposite facets, which, through one point, leave no gap."""
    signed = [np.column_stack([constraints.rows, s * constraints.normals + 0.0]) for s in (1, -1)]
    return len(np.unique(np.vstack(signed), axis=0)) < 2 * len(np.unique(signed[0], axis=0))


def _unpaired(likelihood: GaussianLikelihood) -> list[Reason]:
    """Find the correlations of outcomes that no box bounds together."""
    boxes, basis = likelihood.sample.observed, likelihood.coordinates.covariance
    if not isinstance(boxes, Boxes):
        return []
    bounded = boxes.is_bounded
    together, pairs = bounded.T @ bounded, likelihood.sample.layout.correlations
    free = {name.removeprefix("partial ") for name in basis.free_names}
    names = [name for pair, name in pairs.items() if name in free and not together[pair]]
    text = f"The likelihood is flat in {listing(names, 12)}: no row bounds both of the outcomes."
    return [Reason(text, names)] if names else []
