"""Where each row falls in its fitted distribution."""

import numpy as np
import pandas as pd
from scipy.special import ndtri_exp

from coarse_pp.data.types import Floats, Indices
from coarse_pp.regression.answers.completion import drawn_values
from coarse_pp.regression.answers.fitted import law_of, reference_draw
from coarse_pp.regression.answers.layers import Choices
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.results.draws import blocks, generator, people, shares


def residuals(fit: FormulaFit, seed: int | None) -> pd.Series:
    """Return a residual for each person, labelled as the input's rows are."""
    rows = fit.imputed_rows
    found = np.full(len(rows), np.nan)
    found[fit.dataset.kept[rows]] = residuals_in(fit, people(fit.dataset.counts), seed)
    return pd.Series(found, fit.dataset.labels[rows], name="residual")


def residuals_in(fit: FormulaFit, rows: Indices, seed: int | None) -> Floats:
    """Return randomised quantile residuals (Dunn and Smyth, 1996) of people in these rows."""
    rng, draw, found = generator(seed), reference_draw(fit), np.empty(len(rows))
    for part in blocks(len(rows), Choices.count(fit.regression)):
        distinct, places = np.unique(rows[part], return_inverse=True)
        if fit.dataset.coarse:  # Each person has values of their own.
            distinct, places = rows[part], np.arange(len(places))
        values = drawn_values(fit.regression, draw, np.arange(1), distinct, rng)
        law = law_of(fit, draw, distinct, values=values)
        choices = Choices.of(fit.regression, law, distinct)
        below, inside, above = choices.log_thirds(law)[:, *choices.drawn(places, rng)]
        share = shares(rng, len(inside))
        below = np.logaddexp(below, inside + np.log(share))
        above = np.logaddexp(above, inside + np.log1p(-share))
        tail = np.minimum(below, above)
        # An exact value on the edge of its window has nothing beyond it, but is no outlier.
        tail[np.isneginf(tail)] = -np.log(2 * len(rows))
        found[part] = np.where(below < above, 1, -1) * ndtri_exp(tail)
    return found
