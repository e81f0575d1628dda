"""Each fitted row as a choice among plain intervals of the true value.

A delay's interval depends on when in its window the exposure was, and a heaped value's on the step
to which it was rounded. Other rows have a single interval.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from coarse_pp.data.types import Floats, Indices, Rows
from coarse_pp.families.family import Family
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.likelihood import likelihood_of
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import shares


class Choices(NamedTuple):
    """Intervals with their truncation windows and log chances, each shaped (layers, rows)."""

    lower: Floats
    upper: Floats
    start: Floats
    end: Floats
    log_chances: Floats

    @staticmethod
    def count(regression: Regression) -> int:
        """Return about how many layers a row has, which sets the size of a block of rows."""
        values = regression.family.natural([np.zeros(1)] * len(regression.family.parameters))
        return len(_plain(regression).layers(regression.dataset.observed[:1], values).lower)

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, regression: Regression, law: Law, rows: Rows) -> "Choices":
        """Weigh each layer of some rows by what was seen, under one draw of the parameters."""
        dataset, values = regression.dataset, [np.ravel(each) for each in law.values]
        plain = _plain(regression)
        lower, upper, log_shares = plain.layers(dataset.observed[rows], values)
        window = (-np.inf, np.inf)
        if dataset.window is not None:
            window = plain.layers(dataset.window[rows], values)[:2]  # type: ignore[assignment]
        log_chances = np.zeros(1)
        if len(lower) > 1:
            logs = np.where(log_shares > -np.inf, law.rows(lower, upper)[0] + log_shares, -np.inf)
            log_chances = log_softmax(np.nan_to_num(logs, nan=-np.inf, neginf=-1e300), axis=0)
        return cls(*np.broadcast_arrays(lower, upper, *window, log_chances))

    def drawn(self, places: Indices, rng: np.random.Generator) -> tuple[Indices, Indices]:
        """Draw a layer for each of some rows, and return where it is in the arrays."""
        if len(self.lower) == 1:
            return np.zeros_like(places), places
        below = np.exp(self.log_chances).cumsum(axis=0)[:, places]
        return np.sum(below < below[-1] * shares(rng, len(places)), axis=0), places

    @np.errstate(invalid="ignore")
    def log_thirds(self, law: Law) -> Floats:
        """Return the log shares of each window that lie below, in and above its interval."""
        lower, upper, start, end, _ = self
        parts = [
            law.log_before(lower, start),
            law.log_mass(lower, upper),
            law.log_after(upper, end),
        ]
        is_cut = np.isfinite(start).any() or np.isfinite(end).any()
        return np.array(parts) - (law.log_mass(start, end) if is_cut else 0)


def _plain(regression: Regression) -> Family:
    """Return the family that takes the observed sets, without their windows."""
    dataset = regression.dataset
    return likelihood_of(regression.family, dataset.observed, None, dataset.weights).family
