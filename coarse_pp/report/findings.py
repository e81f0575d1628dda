"""The sections that open the report of a regression: what it found, and the tests of its terms."""

import warnings
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.delays import Delays
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, FitWarning, NoEstimateError
from coarse_pp.regression.answering import AnsweringFit
from coarse_pp.regression.categorical import CategoricalFit
from coarse_pp.regression.ordinal import OrdinalFit
from coarse_pp.report.comparisons import Effect, Measure, effects, is_time, measures_of
from coarse_pp.report.formatting import format_answer, format_value
from coarse_pp.report.plots.effects import has_survivors
from coarse_pp.report.plots.forests import ENDS, forest_picture
from coarse_pp.report.plots.labels import shares_of
from coarse_pp.report.plots.style import MOST_LABELS, unit_of
from coarse_pp.report.sections import Section

MOST_SENTENCES, MOST_FOR_A_COLUMN = 6, 2
# A likelihood ratio is a new fit for each term, and a row with a group effect is an integral.
MOST_REFITS, MOST_REFITTED_ROWS, GROUPED_COST = 12, 1_000_000, 100


def findings(fit: AnsweringFit) -> Section:
    """Say where the outcome lies, and what goes with each predictor."""
    measures = [] if fit.uncertainty.is_endless else measures_of(fit)
    found = [each for measure in measures for each in effects(fit, measure)]
    # A factor with many levels must not crowd out the other predictors.
    ranked, said, seen = sorted(found, key=_vagueness), [], Counter[str]()
    for each in ranked:
        seen[each.of.column] += 1
        if len(found) <= MOST_SENTENCES or seen[each.of.column] <= MOST_FOR_A_COLUMN:
            said.append(each)
    said = said[:MOST_SENTENCES]
    chosen = list(dict.fromkeys(map(id, said + ranked)))[:MOST_LABELS]
    drawn = [each for each in found if id(each) in chosen]
    values = {
        "population": _population(fit),
        "unit": unit_of(fit),
        "effects": list(map(_sentence, said)),
        "total": len(found),
        "drawn": len(drawn),
        "images": [
            _forest(fit, own, measure)
            for measure in measures
            if (own := [each for each in drawn if each.measure == measure])
        ],
        "model": fit,
    }
    return Section("findings", values)


def tests(fit: AnsweringFit) -> Section:
    """Test each term, unless that would take many new fits."""
    dataset, table, reason = fit.dataset, pd.DataFrame(), None
    is_refitted = fit._has_rows and fit.method == "mle" and not dataset.design
    is_refitted &= not fit.regression.smooths
    terms = sum(bool(term) for design in dataset.designs for term in design.recipe.terms)
    rows = len(dataset.weights) * (GROUPED_COST if dataset.groups else 1)
    if is_refitted and (terms > MOST_REFITS or terms * rows > MOST_REFITTED_ROWS):
        reason = "The model is too large for a quick test. fit.test() makes it."
    elif terms and not fit.uncertainty.is_endless:
        try:
            table = fit.test()
        except DataError as error:
            reason = str(error)
    values = {"table": table, "reason": reason, "is_refitted": is_refitted}
    return Section("tests", values | {"has_smooths": bool(fit.regression.smooths)})


def _vagueness(effect: Effect) -> float:
    """Return the interval's reach towards no effect, as a share of the distance to it."""
    with np.errstate(all="ignore"):
        values = effect.values
        estimate, lower, upper = np.log(values) if effect.measure.is_ratio else values
        return np.nan_to_num(1 - (lower if estimate > 0 else upper) / estimate, nan=np.inf)


def _sentence(effect: Effect) -> dict[str, Any]:
    return {
        "of": effect.of,
        "label": effect.label,
        "measure": effect.measure,
        "texts": format_answer(*effect.values),
        "signs": np.sign(effect.values - effect.measure.is_ratio),
    }


def _forest(fit: AnsweringFit, drawn: list[Effect], measure: Measure) -> str:
    table = pd.DataFrame([each.values for each in drawn], list(map(_name, drawn)), ENDS)
    if measure.kind in ("hazard", "odds"):
        table.attrs = {"scale": measure.kind}
    else:
        scale = "ratio" if measure.is_ratio else "difference"
        table.attrs = {"scale": scale, "kind": measure.kind, "outcome": fit.dataset.outcome}
        table.attrs |= {"at": measure.at, "formula": fit.dataset.formula}
    return forest_picture(table)


def _name(effect: Effect) -> str:
    column, base, value, step, where = effect.of
    change = f"+{format_value(step)}" if step else f"{format_value(value)} vs {format_value(base)}"
    held = "".join(f", {name} = {format_value(each)}" for name, each in where.items())
    return f"{effect.label}: " * (effect.label is not None) + f"{column} {change}{held}"


def _population(fit: AnsweringFit) -> list[dict[str, Any]]:
    """Describe all the rows together. Without predictors that is the whole finding, so say more."""
    if not fit._has_rows and fit.dataset.columns:
        return []
    rows = None if fit._has_rows else fit.dataset.frame
    if isinstance(fit, CategoricalFit | OrdinalFit):
        every = shares_of(fit) if fit._has_rows else fit.average(data=rows)
        shares = 100 * every.nlargest(3, "estimate")[ENDS]
        return [
            {"kind": "share", "label": label, "texts": format_answer(*row), "is_beyond": False}
            for label, row in shares.iterrows()
        ]
    kinds: list[tuple[str, Any]] = [("mean" if fit.family.discrete else "median", None)]
    if not fit.dataset.columns and not fit.family.discrete:
        is_life = is_time(fit) or "hazard" in fit.family.ratios
        is_delay = isinstance(fit.dataset.observed, Delays)
        kinds.append(("quantile", 0.1) if is_life and not is_delay else ("mean", None))
        kinds += [("quantile", 0.95)] * (is_delay and not fit.uncertainty.is_endless)
    if has_survivors(fit):
        kinds.insert(0, ("cured", None))
    side = "lower" if fit.uncertainty.is_endless else None
    found = []
    for kind, at in kinds:
        # A mean that may not exist is no finding.
        with suppress(NoEstimateError, FitWarning), warnings.catch_warnings():
            warnings.simplefilter("error", FitWarning)
            values = fit.average(kind, at, data=rows, side=side)[ENDS].to_numpy()[0]
            if not (values[0] < np.inf or side):  # Too few ever have the event.
                continue
            is_value = kind not in ("mean", "cured")
            is_beyond = is_value and fit._has_rows and _is_beyond(fit, values[0])
            values = 100 * values if kind == "cured" else values
            found.append(
                {"kind": kind, "at": at, "texts": format_answer(*values), "is_beyond": is_beyond}
            )
    return found


def _is_beyond(fit: AnsweringFit, value: Floats) -> bool:
    """Tell whether a value lies outside every value and limit that was recorded."""
    ends = np.asarray(fit.dataset.observed)
    ends = ends[(ends > fit.family.floor) & (ends < fit.family.ceiling)]
    return bool(np.all(ends < value) or np.all(ends > value))
