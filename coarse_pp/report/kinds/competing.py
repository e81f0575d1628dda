"""The sections of a regression with competing causes."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from coarse_pp.errors import DataError, listing
from coarse_pp.regression.answers.averages import SCALES, Averages, contrasted
from coarse_pp.regression.competing import CompetingFit
from coarse_pp.report import plots
from coarse_pp.report.findings import tests
from coarse_pp.report.formatting import WIDE, format_answer, picture
from coarse_pp.report.kinds.regression import (
    group_pictures,
    smooth_pictures,
    table_finding,
    variance_rows,
)
from coarse_pp.report.plots.effects import compared_values, predictors
from coarse_pp.report.plots.forests import ENDS, MOST_NAMED, forest_picture
from coarse_pp.report.sections import Contents, Finding, Section, contents_of
from coarse_pp.report.tilts import tilts
from coarse_pp.results.propagation import Asked

# Each contrast is an integral for each row, draw and cause.
MOST_CONTRASTS = 8
# A cause with fewer known events than this for each of its parameters gets a note.
FEW_EVENTS = 5


@contents_of.register
def _contents(fit: CompetingFit) -> Contents:
    regression, leads = fit.regression, fit.family.leads
    others = [name for each in regression.predictors[leads:] for name in each.names]
    image = picture(partial(plots.incidence, fit), WIDE, 3.4)
    unchecked = Finding(
        f"Does the {fit.family.name} family suit the data?",
        "not made",
        "There is no test. See whether the fitted curves stay near the steps.",
    )
    return Contents(
        opening=[_findings(fit)],
        overview=[tests(fit), Section("competing/incidence", {"image": image}, unchecked)],
        results=[Section("competing/reading"), smooth_pictures(fit), group_pictures(fit)],
        setup=[_events(fit), Section("competing/model", {}, table_finding(fit.dataset))],
        checks=tilts(fit),
        closing=[Section("competing/assumptions")],
        secondary=[*others, *variance_rows(fit)],
        remarks=fit.dataset.notes,
    )


def _findings(fit: CompetingFit) -> Section:
    """Give each cause's incidence at a round time, what changes it, and the hazard ratios."""
    window = fit.dataset.window
    start = 0.0 if window is None else max(float(window.lower.min()), 0.0)
    time = _landmark(fit, start)
    question = fit._asked("incidence", time, start or None, None)
    # Limits from draws would take a hundred times as long, so a mode has the delta method's.
    asked = Asked(intervals=None if fit.diagnostics else "wald")

    def averages(settings: dict[str, list]) -> Averages:
        return replace(Averages.of(fit, question, None, settings, None, None, None), is_rough=True)

    pairs = []
    for name in predictors(fit):
        first, *others = compared_values(fit, name)[0] or [None]
        pairs += [(name, first, each) for each in others]
    contrasts = []
    for name, base, value in pairs[: max(MOST_CONTRASTS // len(fit.causes), 1)]:
        with suppress(DataError):  # A value need not suit every row, as in log(a - b).
            settings = contrasted(fit, {name: (base, value)}, {})
            found = _percentages(averages(settings).table(asked, *SCALES["difference"]))
            contrasts.append({"column": name, "base": base, "value": value, "texts": found})
    image = None
    with suppress(DataError):  # The family may have no constant hazard ratio.
        if 0 < len(table := fit.ratios("hazard")) <= MOST_NAMED:
            image = forest_picture(table)
    values = {"time": time, "start": start, "shares": _percentages(averages({}).table(asked))}
    more = {"contrasts": contrasts, "total": len(pairs), "image": image}
    return Section("competing/findings", values | more)


def _landmark(fit: CompetingFit, start: float) -> float:
    """Choose a round time by which most of the events had happened."""
    observed = fit.dataset.observed
    times, weights = (each[observed.is_event] for each in (observed.upper, fit.dataset.weights))
    time = float(np.quantile(times, 0.75, weights=weights, method="inverted_cdf"))
    rounded = (float(f"{time:.{digits}g}") for digits in range(1, 17))
    return next((each for each in rounded if abs(each - time) <= (time - start) / 5), time)


def _percentages(table: pd.DataFrame) -> list[list[str]]:
    return [format_answer(*row) for row in 100 * table[ENDS].to_numpy()]


def _events(fit: CompetingFit) -> Section:
    """Count each cause's events, and say if some has too few for its parameters."""
    observed, people = fit.dataset.observed, fit.dataset.counts
    known, masked = observed.alone @ people, (observed.cells & observed.is_masked) @ people
    sizes = [
        sum(len(p.names) for p in own) for own in fit.family.by_cause(fit.regression.predictors)
    ]
    question = "Has every cause enough events?"
    rows = list(zip(fit.causes, known, masked, sizes, strict=True))
    if few := [repr(cause) for cause, count, _, size in rows if count < FEW_EVENTS * size]:
        answer = (
            f"For {listing(few)} there are under {FEW_EVENTS} known events for each parameter, so "
            "those estimates lean on the family, on any masked events and on any priors."
        )
        finding = Finding(question, "note", answer)
    else:
        answer = f"Each has {FEW_EVENTS} or more known events for each of its parameters."
        finding = Finding(question, "passed", answer)
    return Section("competing/events", {"rows": rows}, finding)
