"""How well a fit predicts the sets of rows that it has not seen."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from coarse_pp.data.delays import Delays
from coarse_pp.data.heaps import Heaps
from coarse_pp.data.types import Floats, Rows
from coarse_pp.errors import DataError, suggestion
from coarse_pp.families.competing import Competing
from coarse_pp.families.cumulative import Ordinal
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.label_sets import read_label_sets
from coarse_pp.formula.ordered import read_held_out
from coarse_pp.formula.reader import read_outcome
from coarse_pp.formula.table import as_frame, select
from coarse_pp.regression.answers.cases import Cases
from coarse_pp.regression.answers.chances import Chances
from coarse_pp.regression.answers.delays import delay_log_masses
from coarse_pp.regression.answers.incidence import first_event_law, log_masses
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.answers.members import weights_in
from coarse_pp.regression.answers.mixed_rows import log_masses_over
from coarse_pp.regression.answers.population import averaged
from coarse_pp.regression.answers.reports import report_log_masses
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.hazards.problem import StepRegression
from coarse_pp.results.draws import blocks

# Of a posterior, about so many draws give each row's predictive probability.
DRAWS, DRAWS_WITH_INTEGRALS = 1000, 100
# Rows that are read with one of the first options are not written as the fitted ones were.
SPELLINGS = ["gaps", "missing", "decimal"]
OPTIONS = [*SPELLINGS, "nondetect", "date_order", "truncation", "taxonomy", "weights"]


def score(fit: FormulaFit, data: Any, by_row: bool, options: dict[str, Any]) -> Any:
    """Return the mean log predictive probability or density, or else that of each row."""
    dataset, family, source = fit.dataset, fit.family, as_frame(data)
    for name in options.keys() - OPTIONS:
        raise DataError(f"score has no option {name!r}. {suggestion(name, OPTIONS)}")
    weighted = dataset
    if "weights" in options:
        if not isinstance(name := options.pop("weights"), str):
            raise DataError("weights= names a column here.")
        weighted = replace(dataset, reading={"weights": [*select(source, [name])]})
    reading = {name: each for name, each in dataset.reading.items() if name != "weights"}
    bands = reading.pop("bands", None)
    reading |= {"date_order": dataset.date_order} | options
    if dataset.window is not None and reading.get("truncation") is None:
        raise DataError("This saved fit does not name its truncation. Pass truncation= again.")
    cases = Cases.of(fit.regression, source, None, reading["date_order"])
    observed: Any
    if isinstance(family, Ordinal):
        kept, observed, window = read_held_out(family, dataset.formula, source, reading)
    elif isinstance(family, Univariate):
        kind: dict[str, Any] = {"counts": family.discrete, "positive": family.floor == 0}
        reading["causes"] = getattr(family, "causes", None)
        fitted = pd.DataFrame(bands) if bands else dataset.frame
        fitted = pd.DataFrame() if options.keys() & SPELLINGS else fitted
        kept, observed, window = read_outcome(dataset.formula, source, fitted, **kind, **reading)
    else:
        for name in options.keys() & {"gaps", "nondetect", "truncation"}:
            raise DataError(f"{name}= applies only to a numeric outcome. Leave it out.")
        (kept, observed), window = read_label_sets(dataset, source, **reading), None
    if isinstance(window, Heaps):
        window = window.closed_like(dataset.window)
    cases = cases.take(np.flatnonzero(kept[cases.places]))
    places = (np.cumsum(kept) - 1)[cases.places]
    observed, window = observed[places], window and window[places]
    draws = fit.parameter_estimates
    if fit.diagnostics or cases.has_own.any():
        most = DRAWS_WITH_INTEGRALS if cases.has_unknown.any() else DRAWS
        draws = fit._plausible_draws
        draws = draws.take(slice(None, None, max(len(draws.values) // most, 1)))
    found = np.full(len(kept), np.nan)
    if isinstance(fit.regression, StepRegression) and len(places):
        counts = weights_in(weighted, source)[cases.places].clip(1e-9)
        own = {"observed": observed, "window": window, "weights": counts, **vars(cases.designs)}
        found[cases.places] = fit.regression.held_out(draws.values[0], **own)
    else:
        for rows in blocks(len(places), len(draws.values) * family.leads):
            masses = partial(_in_windows, fit, observed[rows], window and window[rows])
            logs = log_masses_over(cases.take(rows), fit.parameter_estimates, draws, masses)
            found[cases.places[rows]] = logsumexp(logs, axis=0) - np.log(len(logs))
    if by_row:
        return pd.Series(found, cases.labels, name="log_score")
    weights = weights_in(weighted, source) * ~np.isnan(found)
    if not weights.any():
        raise DataError("No row has its outcome and every predictor, so there is nothing to score.")
    return float(np.average(found[weights > 0], weights=weights[weights > 0]))


def _in_windows(
    fit: FormulaFit, observed: Any, window: Any, predictors: list[Floats], rows: Rows
) -> Floats:
    logs = _log_masses(fit, predictors, observed[rows])
    return logs if window is None else logs - _log_masses(fit, predictors, window[rows])


@np.errstate(divide="ignore")
def _log_masses(fit: FormulaFit, predictors: list[Floats], sets: Any) -> Floats:
    family = fit.family
    if not isinstance(family, Univariate):
        chances = Chances(family, "probability", None, None).of_rows(
            predictors, len(predictors[0]) > 1
        )
        return np.log(np.sum(chances * sets.mask(), axis=-1))
    if isinstance(family, Competing):
        return log_masses(
            first_event_law(family, predictors), sets.lower, sets.upper, family.cells(sets)
        )
    *eta, sd = predictors
    law = Law(family, family.natural(eta))
    if isinstance(sets, Heaps):
        return report_log_masses(law, sd, sets)
    if isinstance(sets, Delays):
        return delay_log_masses(law, sd, sets)
    if not sd.any():
        return law.rows(sets.lower, sets.upper)[0]
    law = averaged(law, sd, 1e-6)
    return np.where(
        sets.is_exact, law.log_density(sets.upper), law.log_mass(sets.lower, sets.upper)
    )
