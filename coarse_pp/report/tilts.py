"""The section on how much a regression leans on coarsening at random."""

from functools import partial

import numpy as np

from coarse_pp.errors import ConvergenceError, DataError, NoEstimateError, listing
from coarse_pp.regression.answering import AnsweringFit
from coarse_pp.regression.tilts.pieces import cutter, has_coarse_outcome
from coarse_pp.regression.tilts.sensitivity import coarsening_sensitivity
from coarse_pp.report import plots
from coarse_pp.report.formatting import HALF, picture
from coarse_pp.report.sections import Finding, Section

MOST_PICTURES, MOST_LISTED = 2, 8
# So many rows of a large table show how far its estimates move, to a few percent.
QUICK_ROWS = 1_000
MOST_PARAMETERS = 200
# A tilt that makes one end of a set about 3 times as likely to be reported as the other.
SLIGHT = 1.1


def tilts(fit: AnsweringFit) -> list[Section]:
    """Tilt the coarse sets, and draw the coefficients that tip first."""
    regression, shown = fit.regression, fit._shown.free
    if not (has_coarse_outcome(regression) or regression.joining):
        return []
    leads = regression.predictors[: fit.family.leads]
    slopes = [name for each in leads for name in each.names if name != each.intercept]
    slopes = [name for name in slopes if name in shown]
    if regression.spreads or regression.smooths or not 0 < len(shown) <= MOST_PARAMETERS:
        return _not_made(
            "It needs new fits, which are slow here. fit.coarsening_sensitivity() makes them."
        )
    try:
        found = coarsening_sensitivity(
            fit, cutter(regression), slopes or shown, quick_rows=QUICK_ROWS
        )
    except (DataError, NoEstimateError, ConvergenceError) as error:
        return _not_made(str(error))
    tips = found.tipping_points
    # Those that tip come first, then those that hold, and last those whose interval has 0 already.
    order = tips.abs().replace(0, np.inf).fillna(1e9).sort_values(kind="stable").index
    names = list(order if slopes else tips.index)[:MOST_LISTED]
    draw = partial(plots.coarsening_sensitivity, found)
    images = {name: picture(partial(draw, name), HALF, 2.1) for name in names[:MOST_PICTURES]}
    finding = None
    # The check cannot show that the assumption holds, so the verdict has only its doubts.
    if slopes and len(frail := tips.index[(tips != 0) & (tips.abs() < SLIGHT)]):
        answer = f"A mild departure from that takes the interval of {listing(frail)} to 0."
        finding = Finding("Do the findings rest on coarsening at random?", "note", answer)
    values = {"images": images, "tips": tips[names] if slopes else tips[:0], "reason": None}
    return [Section("regression/tilts", values, finding)]


def _not_made(reason: str) -> list[Section]:
    return [Section("regression/tilts", {"reason": reason})]
