"""Limits of predictions beside a factor of many levels, by expansion instead of by draws.

Such a fit has profiles though it is large, since the levels' coefficients bias its sigma. The draws
that would follow them are then nearly normal. So a limit is the answer at one point: the predictors
move from the draws' centre in the direction that changes the answer most, as far as Cornish and
Fisher's expansion says. Its skew comes from the third derivative of the likelihood.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np

from coarse_pp.data.level_matrix import LevelMatrix
from coarse_pp.data.types import Floats
from coarse_pp.inference.normal_points import normal_points
from coarse_pp.inference.profile import VAGUE
from coarse_pp.regression.answers.cases import Cases
from coarse_pp.regression.answers.linearised import Linearised, Scatter
from coarse_pp.regression.plausible import MOST_SKEW, scaled_thirds
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws, blocks
from coarse_pp.results.propagation import BALANCED, Propagator


@dataclass(frozen=True, eq=False)
class LevelExpansion:
    """The mean and `scatter` of a fit's plausible parameters, and the levels' third `cumulants`.

    The last of those is the reference level's.
    """

    centre: Draws
    scatter: Scatter
    cumulants: Floats

    @classmethod
    def of(cls, regression: Regression, propagator: Propagator) -> "LevelExpansion | None":
        """Expand, if the only profile is that of a last parameter which is known closely."""
        known, (mean, *others) = propagator.uncertainty, regression.predictors
        is_simple = isinstance(mean.matrix, LevelMatrix) and all(each.is_shared for each in others)
        is_simple &= known.is_balanced and not (regression.smooths or propagator.is_bounded)
        if not (is_simple and others and [*known.profiles] == regression.names[-1:]):
            return None
        name, root = regression.names[-1], known.root.copy()
        if known.table.at[name, "link"] != "log" or np.linalg.norm(root[-1]) > VAGUE:
            return None
        # The root's first column alone moves the last parameter, so the profile takes its place.
        scores = normal_points(BALANCED, 1)[:, 0]
        path = known.profiles[name].draws(scores)[1:]
        root *= np.exp(known.profiles[name].typical_widening)
        root[:, 0] = np.dot(path, scores - scores.mean()) / len(scores)
        centre = np.where(
            known.table["free"], np.mean(path, axis=1), known.linked.unlinked(known.estimates)
        )
        pull, cumulants = _third_order(
            regression, propagator.estimates, Scatter(regression, known.root)
        )
        centre += known.root @ (pull @ known.root[: len(pull)])
        return cls(
            Draws(known.linked.natural(centre)[None], []), Scatter(regression, root), cumulants
        )

    @np.errstate(all="ignore")
    def limits(
        self, around: Linearised, some: Cases, by_row: dict[str, Floats], scores: Floats
    ) -> Floats:
        """Return the limits at these normal scores, shaped (scores, rows, points).

        `around` is the question at the `centre`, with the `scatter`.
        """
        assert some.designs
        values, moves, slopes = around.parts(some, by_row)
        axes = np.nan_to_num(slopes / np.linalg.norm(slopes, axis=0), posinf=0, neginf=0)
        # Where rounding leaves no slope, as at a chance of 1, the first predictor moves.
        first = np.nan_to_num(moves[0] / np.linalg.norm(moves[0], axis=0))[..., None]
        axes = np.where(is_sloped := axes.any(axis=0), axes, first)
        steps = [np.sum(each[..., None] * axes, axis=0) for each in moves]
        variances = np.sum(moves[0] ** 2, axis=0)[:, None]
        cumulants = self.cumulants[cast(LevelMatrix, some.designs.mean.matrix).levels, None]
        skews = np.nan_to_num(cumulants * (steps[0] / variances) ** 3).clip(-MOST_SKEW, MOST_SKEW)
        scores, eta = scores[:, None, None], around.predictors(some)
        # The expansion would turn back beyond three over the skew.
        near = np.where(skews * scores < -3, -3 / skews, scores)
        reach = near + skews * (near**2 - 1) / 6
        found = np.empty(reach.shape)
        for at in range(around.question.width):
            moved = [each + (reach * step)[..., at] for each, step in zip(eta, steps, strict=True)]
            own = around.question.at_point(at)
            found[..., at] = own.of_rows(around.with_no_groups(moved), False, **by_row)[..., 0]
        return np.where(
            is_sloped,
            found,
            np.where(scores < 0, np.fmin(values, found.min(0)), np.fmax(values, found.max(0))),
        )


def _third_order(
    regression: Regression, estimates: Draws, scatter: Scatter
) -> tuple[Floats, Floats]:
    """Return the pull of skew on the coefficients' mean, and each level's third cumulant."""
    cases, matrix = (
        Cases.of(regression, None, None, None),
        cast(LevelMatrix, regression.dataset.mean.matrix),
    )
    first, *others = (each[0] for each in regression.eta(estimates))
    moves = (
        scatter.of_rows(cases.take(rows), 1 + len(others))[0]
        for rows in blocks(len(first), len(scatter.root.T))
    )
    variances = np.concatenate([np.sum(each**2, axis=0) for each in moves])
    thirds = scaled_thirds(regression.likelihood, [first, *others], variances)
    cumulants = np.bincount(matrix.levels, thirds * variances**2, matrix.count + 1)
    return thirds @ matrix / 2, cumulants
