"""The sections of a Gaussian fit."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.counts import WORDS, Counts
from coarse_pp.errors import listing
from coarse_pp.gaussian.cells import facets_of
from coarse_pp.gaussian.result import GaussianFit
from coarse_pp.inference.coordinates import standardised
from coarse_pp.report import plots
from coarse_pp.report.formatting import picture
from coarse_pp.report.sections import Contents, Finding, Section, contents_of

MOST_PAIRS = 6
# Past this share of an outcome that is open on one side, its estimates rest on the normal's tail.
MOSTLY_OPEN = 0.8


@contents_of.register
def gaussian_contents(fit: GaussianFit) -> Contents:
    """Return the sections of any Gaussian."""
    return Contents(
        results=[Section("gaussian/reading"), *([_pairs(fit)] if len(fit.names) > 1 else [])],
        setup=[_observed(fit)],
        closing=[Section("gaussian/assumptions")],
    )


def _pairs(fit: GaussianFit) -> Section:
    correlations, names = standardised(fit.cov)[1], fit.names
    pairs = sorted(combinations(range(len(names)), 2), key=lambda ij: -abs(correlations[ij]))
    images = [
        (names[i], names[j], picture(partial(plots.pair, fit, names[i], names[j]), height=3))
        for i, j in sorted(pairs[:MOST_PAIRS])
    ]
    return Section("gaussian/pairs", {"images": images, "pairs": len(pairs)})


def _observed(fit: GaussianFit) -> Section:
    cells = fit.sample.counted.merged.observed
    if not isinstance(cells, Boxes):
        counts = np.bincount(facets_of(cells)[0].rows, minlength=len(cells))
        values = {"table": None, "distinct": len(cells.slabs), "facets": counts}
        return Section("gaussian/observed", values)
    return observed_boxes(fit._counts())


def observed_boxes(counts: dict[str, Counts]) -> Section:
    """Tabulate how each outcome was observed."""
    table = pd.DataFrame.from_dict(counts, orient="index")
    open_shares = 1 - (table[WORDS["exact"]] + table[WORDS["interval"]]) / table.sum(axis=1)
    question = "Is enough of every outcome bounded on both sides?"
    if hidden := list(table.index[open_shares > MOSTLY_OPEN]):
        answer = (
            f"Over {MOSTLY_OPEN:.0%} of the values are past a limit or missing for outcome "
            f"{listing(hidden)}, so the estimates lean on the distribution that is assumed."
        )
        finding = Finding(question, "note", answer)
    else:
        most = open_shares.max()
        share = f"At least {1 - most:.0%}" if most else "All"
        answer = f"{share} of each outcome is exact or in an interval."
        finding = Finding(question, "passed", answer)
    return Section("gaussian/observed", {"table": table}, finding)
