"""Where each row falls in its fitted distribution."""

import numpy as np
import pandas as pd
from scipy.special import ndtri_exp

from coarse_pp.data.types import Floats, Indices, Rows
from coarse_pp.regression.answers.fitted import law_of, reference_draw, window_ends
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.results.draws import blocks, generator, people, shares


def log_thirds(fit: FormulaFit, law: Law, rows: Rows) -> Floats:
    """Return the log shares of each row's window that lie below, in and above its set."""
    lower, upper = fit.dataset.observed.lower[rows], fit.dataset.observed.upper[rows]
    start, end = window_ends(fit, rows)
    parts = [law.log_before(lower, start), law.log_mass(lower, upper), law.log_after(upper, end)]
    thirds = np.concatenate(parts)
    return thirds if fit.dataset.window is None else thirds - law.log_mass(start, end)


def residuals(fit: FormulaFit, seed: int | None) -> pd.Series:
    """Return a residual for each person, labelled as the input's rows are."""
    rows = fit.imputed_rows
    found = np.full(len(rows), np.nan)
    found[fit.dataset.kept[rows]] = residuals_in(fit, people(fit.dataset.counts), seed)
    return pd.Series(found, fit.dataset.labels[rows], name="residual")


def residuals_in(fit: FormulaFit, rows: Indices, seed: int | None) -> Floats:
    """Return randomised quantile residuals (Dunn and Smyth, 1996) of people in these rows."""
    rng, draw, found = generator(seed), reference_draw(fit), np.empty(len(rows))
    for part in blocks(len(rows)):
        distinct, places = np.unique(rows[part], return_inverse=True)
        below, inside, above = log_thirds(fit, law_of(fit, draw, distinct), distinct)[:, places]
        share = shares(rng, len(inside))
        below = np.logaddexp(below, inside + np.log(share))
        above = np.logaddexp(above, inside + np.log1p(-share))
        tail = np.minimum(below, above)
        # An exact value on the edge of its window has nothing beyond it, but is no outlier.
        tail[np.isneginf(tail)] = -np.log(2 * len(rows))
        found[part] = np.where(below < above, 1, -1) * ndtri_exp(tail)
    return found
