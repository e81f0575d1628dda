"""The section on predictors that are known only to intervals."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from coarse_pp.data.counts import in_words
from coarse_pp.data.types import Floats, Indices
from coarse_pp.formula.coarse_predictor import CoarsePredictor
from coarse_pp.regression.answers.completion import drawn_values
from coarse_pp.regression.answers.fitted import reference_draw
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.report.formatting import WIDE, picture
from coarse_pp.report.plots.style import AS_TEXT, BLUE, PALE_BLUE, axis_for, label, plain_log_ticks
from coarse_pp.report.sections import Section
from coarse_pp.results.draws import generator
from coarse_pp.results.fit import Fit

PEOPLE, BINS = 4_000, 40


def coarse_predictors(fit: Fit) -> list[Section]:
    """Say how each coarse predictor was seen and modelled, and draw where its values lie."""
    if not (isinstance(fit, FormulaFit) and fit.dataset.coarse):
        return []
    weights, pairs = (
        fit.dataset.weights,
        zip(fit.dataset.coarse, fit.regression.models, strict=True),
    )
    rows = np.searchsorted(weights.cumsum(), (np.arange(PEOPLE) + 0.5) / PEOPLE * weights.sum())
    values = drawn_values(fit.regression, reference_draw(fit), np.arange(1), rows, generator(0))
    found = [
        {
            "reading": each.reading,
            "counts": in_words(each.counts(fit.dataset.counts)),
            "terms": [term for term in each.design.terms if term != "Intercept"],
            "renamed": [name for name in model.names if f"{each.reading.label}~" in name],
            "image": picture(partial(_histogram, each, rows, own[0]), WIDE, 2.4),
        }
        for (each, model), own in zip(pairs, values, strict=True)
    ]
    return [Section("regression/predictors", {"predictors": found})]


def _histogram(coarse: CoarsePredictor, rows: Indices, values: Floats, ax: Axes) -> Axes:
    ax = axis_for(ax)
    family, is_exact = coarse.reading.family, coarse.sets.is_exact[rows]
    low, high = np.quantile(values, [0.001, 0.999])
    edges = np.linspace(low, high, BINS + 1)
    if family.discrete:
        edges = np.arange(low // 1 - 0.5, high + 1.5, (high - low) // BINS + 1)
    elif family.is_positive:
        edges = np.geomspace(low, high, BINS + 1)
        ax.set_xscale("log")
    parts = [values[is_exact], values[~is_exact]]
    weights = [np.full(len(each), 100 / len(values)) for each in parts]
    labels = ["measured", "drawn inside its interval"]
    ax.hist(
        parts, edges.tolist(), weights=weights, stacked=True, label=labels, color=[BLUE, PALE_BLUE]
    )
    if ax.get_xscale() == "log":
        plain_log_ticks(ax.xaxis)
    ax.set_xlabel(label(coarse.reading.name), **AS_TEXT)
    ax.set_ylabel("% of people")
    ax.legend(frameon=False)
    return ax
