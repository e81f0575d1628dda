"""Where each row falls in its fitted distribution."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtri_exp

from coarse_pp.data.types import Floats
from coarse_pp.regression.answers.fitted import law_of, reference_draw, window_ends
from coarse_pp.regression.answers.law import Law
from coarse_pp.results.draws import blocks, generator, shares

if TYPE_CHECKING:
    from coarse_pp.regression.result import RegressionFit


def log_thirds(fit: "RegressionFit", law: Law, rows: slice) -> Floats:
    """Return the log shares of each row's window that lie below, in and above its set."""
    lower, upper = fit.dataset.observed.lower[rows], fit.dataset.observed.upper[rows]
    start, end = window_ends(fit, rows)
    parts = [law.log_before(lower, start), law.log_mass(lower, upper), law.log_after(upper, end)]
    thirds = np.concatenate(parts)
    return thirds if fit.dataset.window is None else thirds - law.log_mass(start, end)


def residuals(fit: "RegressionFit", seed: int | None) -> pd.Series:
    """Return randomised quantile residuals (Dunn and Smyth, 1996) for the input's rows."""
    rng, draw, positions = generator(seed), reference_draw(fit), fit.regression.row_labels
    found = np.full(len(fit.dataset.kept), np.nan)
    for rows in blocks(len(positions)):
        below, inside, above = log_thirds(fit, law_of(fit, draw, rows), rows)
        share = shares(rng, len(inside))
        below = np.logaddexp(below, inside + np.log(share))
        above = np.logaddexp(above, inside + np.log1p(-share))
        tail = np.minimum(below, above)
        # An exact value on the edge of its window has nothing beyond it, but is no outlier.
        tail[np.isneginf(tail)] = -np.log(2 * len(positions))
        found[positions[rows]] = np.where(below < above, 1, -1) * ndtri_exp(tail)
    return pd.Series(found, fit.dataset.labels, name="residual")
