"""The section on how much a regression leans on coarsening at random."""

from functools import partial

import numpy as np

from coarse_pp.errors import DataError, listing
from coarse_pp.regression.answering import AnsweringFit
from coarse_pp.regression.tilts.pieces import cutter
from coarse_pp.regression.tilts.sensitivity import coarsening_sensitivity
from coarse_pp.report import plots
from coarse_pp.report.formatting import HALF, picture
from coarse_pp.report.sections import Finding, Section

MOST_PICTURES = 4
# So many rows of a large table show how far its estimates move, to a few percent.
QUICK_ROWS = 1_000
# A row with a group effect is an integral, and a new fit with several effects needs NUTS.
MOST_GROUPED_ROWS, MOST_PARAMETERS = 500, 200
# A tilt that makes one end of a set about 3 times as likely to be reported as the other.
SLIGHT = 1.1
QUESTION = "Would the findings hold if the coarsening were not at random?"


def tilts(fit: AnsweringFit) -> list[Section]:
    """Tilt the coarse sets, and draw the coefficients that tip first."""
    regression, shown = fit.regression, fit._shown.free
    if fit.dataset.observed.is_exact.all():
        return []
    leads = regression.predictors[: fit.family.leads]
    slopes = [name for each in leads for name in each.names if name != each.intercept]
    slopes = [name for name in slopes if name in shown]
    effects = sum(len(each.sd_names) for each in regression.spreads)
    is_slow = effects > 1 or effects * len(fit._weights) > MOST_GROUPED_ROWS
    if is_slow or not 0 < len(shown) <= MOST_PARAMETERS:
        return _not_made("It needs many new fits. fit.coarsening_sensitivity() makes them.")
    try:
        found = coarsening_sensitivity(
            fit, cutter(fit.family), slopes or shown, quick_rows=QUICK_ROWS
        )
    except DataError as error:
        return _not_made(str(error))
    tips = found.tipping_points
    # Those that tip come first, then those that hold, and last those whose interval has 0 already.
    order = tips.abs().replace(0, np.inf).fillna(1e9).sort_values(kind="stable").index
    names = list(order if slopes else tips.index)[:MOST_PICTURES]
    draw = partial(plots.coarsening_sensitivity, found)
    images = {name: picture(partial(draw, name), HALF, 2.1) for name in names}
    finding = None
    if slopes and (tips != 0).any():
        frail = tips.index[(tips != 0) & (tips.abs() < SLIGHT)]
        answer = "A mild tilt of the values inside their sets takes no coefficient's interval to 0."
        if len(frail):
            answer = (
                "A mild tilt of the values inside their sets takes the interval of "
                f"{listing(frail)} to 0."
            )
        finding = Finding(QUESTION, "note" if len(frail) else "passed", answer)
    values = {"images": images, "tips": tips[names] if slopes else tips[:0], "reason": None}
    return [Section("regression/tilts", values, finding)]


def _not_made(reason: str) -> list[Section]:
    return [Section("regression/tilts", {"reason": reason})]
