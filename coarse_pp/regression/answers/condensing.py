"""A few rows that have the same averages as many.

Rows with nearly the same predictors share a bin. Under each draw, a bin is replaced by the two
points that have the first three moments of its first predictor, which is Gauss's rule. The error
falls as the fourth power of the bins' width, and the work no longer grows as rows times points.
"""

import numpy as np

from coarse_pp.data.row_numbers import number_rows
from coarse_pp.data.types import Floats, Indices
from coarse_pp.regression.answers.cases import Cases
from coarse_pp.results.draws import Draws, blocks

# The bins' widths in the first predictor and in the others, as shares of a change that matters.
FIRST_WIDTH, OTHER_WIDTH = 0.2, 0.02
CELLS = 500_000


class Condensed:
    """Some rows, ordered by bin.

    Parameters
    ----------
    widths : list of float
        A change that matters in each of the `Cases.predictors`.
    """

    def __init__(self, cases: Cases, estimates: Draws, widths: list[float]) -> None:
        steps = np.multiply(widths, [FIRST_WIDTH] + [OTHER_WIDTH] * (len(widths) - 1))
        places = zip(cases.predictors(estimates), steps, strict=True)
        bins = number_rows(
            [np.floor(each[0] / step) for each, step in places if each.size > 1]
            or [np.zeros(len(cases.places))]
        )
        self.order: Indices = np.argsort(bins, kind="stable")
        self.cases, self.counts = cases.take(self.order), np.bincount(bins)
        self.starts = np.cumsum(self.counts) - self.counts
        self.size = min(2 * len(self.counts), len(bins))

    def members(self, draws: Draws, weights: Floats) -> tuple[list[Floats], Floats]:
        """Return the predictors and the shares of the rows that stand for all.

        `weights` has a row for all the draws, or one for each.
        """
        shares = weights[:, self.order] / weights.sum(axis=1, keepdims=True)
        if self.size == len(self.order):
            return self.cases.predictors(draws), shares
        parts = [
            self.points(
                self.cases.predictors(draws.take(some)),
                shares[some if len(shares) > 1 else slice(1)],
            )
            for some in blocks(len(draws.values), len(self.order), CELLS)
        ]
        *predictors, shares = map(np.concatenate, zip(*parts, strict=True))
        return predictors, shares

    def points(self, predictors: list[Floats], shares: Floats) -> list[Floats]:
        """Return the predictors at each bin's two points, and last their shares."""
        totals = np.add.reduceat(shares, self.starts, axis=1)

        def mean(weighted: Floats) -> Floats:
            return np.add.reduceat(weighted, self.starts, axis=1) / totals

        first, *others = predictors
        centres = mean(first * shares)
        gaps = first - centres.repeat(self.counts, axis=1)
        weighted = gaps * shares
        variances = mean(squares := weighted * gaps).clip(1e-200)
        skews = mean(squares * gaps) / variances / 2
        reach = np.sqrt(variances + skews**2)
        moves = np.hstack([skews - reach, skews + reach])
        found = [np.tile(centres, 2) + moves]
        for each in others:
            if each.shape[1] == 1:
                found.append(np.broadcast_to(each, (len(first), 1)))
                continue
            levels = mean(each * shares)
            slopes = mean((each - levels.repeat(self.counts, axis=1)) * weighted) / variances
            found.append(np.tile(levels, 2) + np.tile(slopes, 2) * moves)
        return [*found, np.hstack([totals * (1 + side * skews / reach) / 2 for side in (1, -1)])]
