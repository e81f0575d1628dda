"""The candidates' leads by importance sampling from one pool of draws.

Sharing the draws costs one score for each draw and candidate, where separate samples would cost
one for each draw and pair. It also makes the errors of similar candidates cancel.
"""

import numpy as np
from scipy.special import softmax

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.types import Floats
from coarse_pp.kernels.leads import leads
from coarse_pp.mixtures.tournament.candidates import Candidate, score_candidates
from coarse_pp.mixtures.tournament.design import Stratum
from coarse_pp.mixtures.tournament.sets import Leads

_ROUNDS = 4
# The most scores in one round, for points and for boxes, whose masses are integrals.
_POINT_SCORES, _BOX_SCORES = 2_000_000, 100_000


def simulated_leads(
    candidates: list[Candidate], design: list[Stratum], rows: float, rng: np.random.Generator
) -> Leads:
    """Draw until every candidate has twice as many effective draws as there are rows, or stop."""
    count = len(candidates)
    is_cheap = design[0].rule is None or candidates[0].dimension == 1
    most = max((_POINT_SCORES if is_cheap else _BOX_SCORES) // count, count)
    wanted = max(2 * rows, 2000)
    drawn, effective = np.zeros(count), np.zeros(count)
    scores, repeats = np.empty((count, 0)), np.empty(0)
    for turn in range(_ROUNDS):
        lacking = np.maximum(wanted - effective, 0)
        size = lacking.sum() if turn else 2 * wanted
        sizes = np.ceil(min(size, most) * lacking / lacking.sum()).astype(int)
        points = np.vstack([c.draw(n, rng) for c, n in zip(candidates, sizes, strict=True) if n])
        cells, times = _record(points, design, rng)
        scores, repeats = np.c_[scores, score_candidates(candidates, cells)], np.r_[repeats, times]
        drawn += sizes
        # A cell's chance under the pool is the candidates' masses, mixed as they were drawn.
        ratios = softmax(np.clip(scores, -1e300, 1e300), axis=0)
        ratios /= drawn @ ratios
        ratios /= (ratios @ repeats)[:, None]
        effective = 1 / (ratios**2 @ repeats)
        if effective.min() >= 0.9 * wanted:
            break
    return Leads(leads(scores, ratios * repeats), effective_draws=effective.min())


def _record(
    points: Floats, design: list[Stratum], rng: np.random.Generator
) -> tuple[Boxes, Floats]:
    """Coarsen each point as a random row would be, and count the distinct cells."""
    if design[0].rule is None:
        return Boxes(points, points), np.ones(len(points))
    chances = np.array([part.shares.sum() for part in design])
    sizes = rng.multinomial(len(points), chances / chances.sum())
    groups = np.split(rng.permutation(points), sizes.cumsum()[:-1])
    cells = [
        part.coarsen(group, rng.choice(len(part.rows), len(group), p=part.shares / chance))
        for part, chance, group in zip(design, chances, groups, strict=True)
        if len(group)
    ]
    lower, upper = np.vstack([c.lower for c in cells]), np.vstack([c.upper for c in cells])
    return Boxes(lower, upper).merged()[:2]
