"""The sections of a regression on a censored, rounded or binned number."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from coarse_pp.data.counts import WORDS
from coarse_pp.data.delays import Delays
from coarse_pp.data.heaps import Heaps
from coarse_pp.errors import ConvergenceError, NoEstimateError, listing
from coarse_pp.formula.dataset import Dataset
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.hazards.proportionality import TOGETHER, plural, proportionality_doubt
from coarse_pp.regression.result import RegressionFit
from coarse_pp.report import plots
from coarse_pp.report.comparisons import is_time, response_calls
from coarse_pp.report.cuts import cuts
from coarse_pp.report.findings import findings, tests
from coarse_pp.report.formatting import HALF, WIDE, format_value, picture
from coarse_pp.report.plots.by_group import exact_columns
from coarse_pp.report.plots.curves import most_rows
from coarse_pp.report.plots.effects import (
    compared_values,
    horizon,
    predictors,
    typical_values,
    varying_effects,
)
from coarse_pp.report.plots.observations import MOST_LINES, has_log_axis
from coarse_pp.report.plots.smooths import named_curves
from coarse_pp.report.plots.style import COLOURS, MOST_LABELS, unit_of
from coarse_pp.report.sections import Contents, Finding, Section, contents_of
from coarse_pp.report.tilts import tilts

MOST_EFFECTS, MOST_CURVES = 12, 4
# A number splits the curves only if its values have, on average, so many rows each.
LEAST_REPEATS = 3
MOST_REPLICATED = 100_000
# At the check's own level of 5%, one sound fit in twenty would get a warning.
WARNING_LEVEL = 0.01


@contents_of.register
def _contents(fit: RegressionFit) -> Contents:
    others = {fit.regression.predictors[0].intercept, *fit._hidden}
    slopes = [name for name in fit.dataset.mean.names if name not in others]
    pairs = list(zip(fit.family.parameters, fit.regression.predictors, strict=True))[1:]
    shapes = [name for parameter, each in pairs if parameter.power < 1 for name in each.names]
    reading = Section("regression/reading", {"slopes": slopes})
    lifetimes = _lifetimes(fit)
    # Those plots show the same curve, but do not say why truncation can leave it undetermined.
    has_curve = not lifetimes or fit.dataset.window is not None
    has_curve &= not isinstance(fit.dataset.observed, Delays | Heaps)
    if fit.uncertainty.is_endless:
        return Contents(
            opening=[findings(fit)],
            overview=lifetimes,
            results=[reading],
            setup=[_observed(fit), Section("regression/model")],
            closing=[Section("regression/assumptions")],
            remarks=fit.dataset.notes,
        )
    # A step function fits any distribution, so those checks would only be of its stand-in.
    costs, checks = [], _proportionality(fit)
    if not fit.family.has_free_baseline:
        costs = [_cost(fit)]
        checks += [_family(fit), *([_curve(fit)] if has_curve else []), _replicates(fit)]
    shaping = {name for each in fit.dataset.others.values() for name in each.names}
    constant = [name for name in slopes if fit.family.timing.proportional and name not in shaping]
    return Contents(
        opening=[findings(fit)],
        overview=[tests(fit), *lifetimes],
        results=[
            reading,
            Section("regression/effects", effect_pictures(fit, plots.effect)),
            smooth_pictures(fit),
            group_pictures(fit),
        ],
        setup=[_observed(fit), *costs, Section("regression/model")],
        checks=[*checks, *tilts(fit)],
        closing=[Section("regression/assumptions")],
        ratios=slopes if fit.family.timing.log_link else constant,
        secondary=[*shapes, *variance_rows(fit)],
        remarks=[*fit.dataset.notes, *(each.finding.answer for each in checks if each.finding)],
    )


def effect_pictures(fit: FormulaFit, plot: Callable[..., Axes]) -> dict[str, object]:
    """Plot each predictor, and say where the others were held."""
    names = predictors(fit)
    images = {name: picture(partial(plot, fit, name)) for name in names[:MOST_EFFECTS]}
    typical = {
        name: f"{value:,.6g}" if isinstance(value, float) else format_value(value)
        for name, value in typical_values(fit).items()
    }
    return {"images": images, "names": names, "typical": typical, "horizon": horizon(fit)}


def group_pictures(fit: FormulaFit) -> Section:
    """Plot the effects of each group term."""
    terms = varying_effects(fit)
    images = {
        name: picture(
            partial(plots.group_effects, fit, name),
            WIDE if len(terms) == 1 else HALF,
            1 + 0.15 * min(len(levels), MOST_LABELS),
        )
        for name, (levels, _) in list(terms.items())[:MOST_EFFECTS]
    }
    return Section("regression/groups", {"images": images, "terms": len(terms)})


def smooth_pictures(fit: FormulaFit) -> Section:
    """Plot each curve of the smooth terms."""
    names = list(named_curves(fit))
    images = {name: picture(partial(plots.smooth, fit, name)) for name in names[:MOST_EFFECTS]}
    return Section("regression/smooths", {"images": images, "curves": len(names)})


def variance_rows(fit: FormulaFit) -> list[str]:
    """List the rows that say how much groups differ and smooths bend."""
    return [name for each in fit.regression.spreads + fit.regression.smooths for name in each.names]


def _observed(fit: RegressionFit) -> Section:
    dataset, weights = fit.dataset, fit.dataset.counts
    values = {
        "words": WORDS,
        "calls": response_calls(fit),
        "counts": fit._counts()[dataset.outcome],
        "rows": len(weights),
        "weight": weights.sum(),
        "weighted": bool((weights != 1).any()),
        "left_out": int(np.count_nonzero(~dataset.kept)),
        "truncation": list(cuts(dataset.window, fit.family)),
        "unit": unit_of(fit),
        "is_log": has_log_axis(fit),
        "most_lines": MOST_LINES,
        "image": picture(partial(plots.observed, fit), WIDE, 3),
    }
    return Section("regression/observed", values, table_finding(dataset))


def table_finding(dataset: Dataset, share_used: float | None = None) -> Finding:
    """Say whether rows were left out, or the table raised doubts.

    `share_used` is for a dataset that does not hold the whole table.
    """
    question = "Was the table used as it stands?"
    if dataset.notes:
        is_large = (share_used or dataset.kept.mean()) < 0.9
        return Finding(question, "warning" if is_large else "note", " ".join(dataset.notes))
    return Finding(question, "passed", "No row was left out for a missing value.")


def _cost(fit: RegressionFit) -> Section:
    values = {
        "lost": fit.information_lost(),
        "bounds": fit.bounds(),
        "most": MOST_LABELS,
        "truncated": fit.dataset.window is not None,
    }
    return Section("regression/cost", values)


def _family(fit: RegressionFit) -> Section:
    check = fit.family_check()
    question = f"Does the {fit.family.name} family suit the data?"
    if check.p_value < WARNING_LEVEL:
        finding = Finding(question, "warning", check.sentence)
    elif check.flagged or not check.testable:
        finding = Finding(question, "note", check.sentence)
    else:
        finding = Finding(question, "passed", check.sentence)
    image = picture(partial(plots.residuals, fit), WIDE, 2.6)
    return Section("regression/family", {"image": image}, finding)


def _proportionality(fit: RegressionFit) -> list[Section]:
    if not fit.family.time_parameter or not len(table := fit.proportionality_check()):
        return []
    question = f"Are the {plural(fit.family)} proportional?"
    if doubt := proportionality_doubt(fit.regression, table):
        finding = Finding(question, "warning", doubt)
    elif len(unsure := table.index[table["p_value"] < 0.05].drop(TOGETHER, "ignore")):
        answer = f"The effect of {listing(unsure)} may change with time, but chance could do this."
        finding = Finding(question, "note", answer)
    else:
        finding = Finding(question, "passed", "No term's effect shows a change with time.")
    return [Section("regression/proportionality", {"table": table}, finding)]


def _lifetimes(fit: RegressionFit) -> list[Section]:
    """Plot a life test on its paper, and other times as survival curves. Both take every row."""
    if isinstance(fit.dataset.observed, Heaps):  # They have a plot of their own.
        return []
    is_paper = "hazard" in fit.family.ratios and fit.family.log_link and not fit.dataset.columns
    is_delay = isinstance(fit.dataset.observed, Delays)
    if len(fit.dataset.weights) > most_rows(fit) and not is_delay:
        return []
    if is_paper and not is_delay:
        image = picture(partial(plots.probability, fit, mark=0.1), WIDE, 3.6)
        return [Section("regression/survival", {"paper": image, "survival": None})]
    if not (is_time(fit) or is_delay) or fit.uncertainty.is_endless:
        return []
    by, curves = _split(fit)
    image = picture(partial(plots.survival, fit, by), WIDE, 3 + 0.2 * max(curves, MOST_CURVES))
    return [Section("regression/survival", {"paper": None, "survival": image, "by": by})]


def _split(fit: RegressionFit) -> tuple[list[str], int]:
    """Choose a predictor with few values, a factor if there is one, and count its curves."""
    names, frame = predictors(fit), fit.dataset.frame
    most, numbers = len(COLOURS) if len(names) == 1 else MOST_CURVES, []
    for name in names:
        levels, is_factor = compared_values(fit, name)
        size = len(levels) if is_factor else frame[name].nunique()
        if is_factor and size <= most:
            return [name], size
        if size <= min(most, fit.dataset.counts.sum() / LEAST_REPEATS) and name in exact_columns(
            fit
        ):
            numbers.append(([name], size))
    return numbers[0] if numbers else ([], 1)


def _curve(fit: RegressionFit) -> Section:
    try:
        image = picture(partial(plots.npmle, fit, band=False), WIDE, 3)
    except (NoEstimateError, ConvergenceError) as error:
        return Section("regression/curve", {"image": None, "reason": str(error)})
    most = most_rows(fit)
    values = {
        "image": image,
        "truncated": fit.dataset.window is not None,
        "sample": f"{most:,}" if len(fit.dataset.weights) > most else None,
    }
    return Section("regression/curve", values)


def _replicates(fit: RegressionFit) -> Section:
    image = reason = None
    weights = fit.dataset.weights
    if fit.dataset.rule is None:
        reason = (
            "The table does not show how a different true value would have been recorded, so no "
            "table like it can be simulated. The residuals need no such rule."
        )
    elif fit.dataset.design:
        reason = "Simulated tables would ignore the survey's design, and so vary too little."
    elif max(weights.sum(), len(weights)) > MOST_REPLICATED:
        reason = "The table is too large for a quick check. cp.plots.replicates(fit) makes it."
    else:
        image = picture(partial(plots.replicates, fit), WIDE, 3)
    return Section("regression/replicates", {"image": image, "reason": reason})
