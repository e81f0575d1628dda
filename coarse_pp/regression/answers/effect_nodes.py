"""Nodes that average over unknown group effects on sigma, a shape or a cured share."""

from dataclasses import replace

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import DataError, NoEstimateError
from coarse_pp.regression.answers.cases import Cases
from coarse_pp.regression.answers.law import Law
from coarse_pp.results.draws import Draws

MOST_NODES, MOST_FOR_A_ROW = 80, 5_000
# Groups this many standard deviations out may make up at most this share of a mean.
FAR, NEGLIGIBLE = 6.0, 1e-3


def with_nodes(cases: Cases, estimates: Draws) -> tuple[Cases, Indices, Floats]:
    """Repeat each row at Gauss-Hermite nodes. Return the copies, their rows and log weights."""
    owner, logs = np.arange(len(cases.places)), np.zeros(len(cases.places))
    if not (nodal := cases.nodal):
        return cases, owner, logs
    widths = cases.regression.widths(estimates)
    sds = np.array([cases.sd(estimates, at).max() / widths[at] for at in nodal])
    # A wider effect makes an answer a sharper function of its score.
    sizes = np.minimum(7 + 12 * sds + 6 * sds**2, MOST_NODES).astype(int)
    if np.prod(sizes, dtype=float) > MOST_FOR_A_ROW:
        raise DataError(
            f"Averaging over groups in {len(nodal)} parameters at once is too slow. Give each "
            "row a known group, or pass groups='zero' for a typical one."
        )
    scores: dict[int, Floats] = {}
    for (at, is_unknown), size in zip(nodal.items(), sizes, strict=True):
        (nodes, weights), counts = hermegauss(size), np.where(is_unknown[owner], size, 1)
        rows = np.arange(len(owner)).repeat(counts)
        node, is_spread = np.arange(len(rows)) - (counts.cumsum() - counts)[rows], counts[rows] > 1
        scores = {k: each[rows] for k, each in scores.items()} | {at: nodes[node] * is_spread}
        owner, logs = owner[rows], logs[rows] + np.log(weights / weights.sum())[node] * is_spread
    return replace(cases.take(owner), scores=scores), owner, logs


@np.errstate(all="ignore")
def refuse_far_mean(cases: Cases, estimates: Draws) -> None:
    """Refuse a mean that extreme groups decide, as that of a lognormal does if its sigma varies."""
    family = cases.regression.family

    def size(scores: dict[int, Floats]) -> Floats:
        eta = replace(cases, scores=scores).predictors(estimates)[: len(family.parameters)]
        return np.abs(Law(family, family.natural(eta)).mean())  # type: ignore[arg-type]

    for at in cases.nodal if family.log_link else ():
        far = np.maximum(*(size({at: np.full(1, side * FAR)}) for side in (1, -1)))
        if np.any(far * np.exp(-(FAR**2) / 2) > NEGLIGIBLE * size({})):
            raise NoEstimateError(
                "The mean over all groups does not exist, or rests on groups with an absurd "
                f"{family.parameters[at].name}. Ask for the median, or pass groups='zero' for "
                "a typical group."
            )
