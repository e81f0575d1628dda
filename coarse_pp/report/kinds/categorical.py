"""The sections of a regression of label sets."""

from functools import partial

import numpy as np
import pandas as pd

from coarse_pp.errors import listing
from coarse_pp.regression.categorical import CategoricalFit
from coarse_pp.report import plots
from coarse_pp.report.findings import findings, tests
from coarse_pp.report.formatting import WIDE, picture
from coarse_pp.report.kinds.regression import (
    effect_pictures,
    group_pictures,
    smooth_pictures,
    table_finding,
    variance_rows,
)
from coarse_pp.report.plots.labels import shares_of
from coarse_pp.report.plots.style import MOST_LABELS
from coarse_pp.report.sections import Contents, Finding, Section, contents_of


@contents_of.register
def _contents(fit: CategoricalFit) -> Contents:
    predictors = fit.regression.predictors
    slopes = [name for each in predictors for name in each.names if name != each.intercept]
    return Contents(
        opening=[findings(fit)],
        overview=[tests(fit)],
        results=[
            Section("categorical/reading", {"slopes": slopes}),
            _shares(fit),
            Section("categorical/effects", effect_pictures(fit, plots.label_probabilities)),
            smooth_pictures(fit),
            group_pictures(fit),
        ],
        setup=[
            _observed(fit),
            Section("categorical/cost", {"lost": fit.information_lost(), "most": MOST_LABELS}),
        ],
        closing=[Section("categorical/assumptions")],
        ratios=slopes,
        secondary=variance_rows(fit),
        remarks=fit.dataset.notes,
    )


def _shares(fit: CategoricalFit) -> Section:
    table = shares_of(fit).join(fit.bounds().set_axis(["least", "most"], axis=1))
    question = "Is every label seen by itself?"
    if hidden := [repr(label) for label in table.index[table["least"] == 0]]:
        answer = (
            f"No row has only {listing(hidden)}. The estimate for such a label rests on how the "
            "sets overlap and on the model's form."
        )
        finding = Finding(question, "note", answer)
    else:
        finding = Finding(question, "passed", "Each label is the whole answer in some rows.")
    height = 1 + 0.25 * min(len(table), MOST_LABELS)
    image = picture(partial(plots.label_shares, fit), WIDE, height)
    return Section("categorical/shares", {"table": table, "image": image}, finding)


def _observed(fit: CategoricalFit) -> Section:
    dataset, labels = fit.dataset, np.array(fit.labels, object)
    distinct, weights, kinds = dataset.observed.merged(dataset.counts)
    masks = distinct.mask()
    counts = pd.DataFrame({"rows": np.bincount(kinds), "weight": weights})
    sets = [
        {"labels": labels[masks[at]], **counts.loc[at]}
        for at in counts.nlargest(MOST_LABELS, "weight").index
    ]
    values = {"sets": sets, "distinct": len(masks), "weighted": bool((dataset.counts != 1).any())}
    return Section("categorical/observed", values, table_finding(dataset))
