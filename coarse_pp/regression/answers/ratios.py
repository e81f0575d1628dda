"""Coefficients as the ratios that are reported: of hazards, times, odds or means."""

import numpy as np
import pandas as pd

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, listing, warn
from coarse_pp.families.links import Range
from coarse_pp.formula.design import Design
from coarse_pp.formula.functions import is_covered
from coarse_pp.formula.terms import term_label
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.results.draws import Draws
from coarse_pp.results.propagation import Asked, Nature


def ratios(fit: FormulaFit, kind: str | None, asked: Asked) -> pd.DataFrame:
    """Tabulate the ratio for each coefficient of the main formula, apart from intercepts."""
    family, regression = fit.family, fit.regression
    name = next(iter(family.ratios), "") if kind is None else str(kind).lower()
    if name not in family.ratios:
        offer = listing(map(repr, family.ratios))
        raise DataError(
            f"The {family.name} family has no constant {f'{name} ' * bool(name)}ratios. "
            + f"It has those of {offer}. " * bool(offer)
            + "Any ratio can be had from contrast, with scale='ratio'."
        )
    leads, others = regression.predictors[: family.leads], regression.predictors[family.leads :]
    pairs = zip(others, family.parameters[family.leads :], strict=True)
    formula, others = family.ratios[name], [each for each, own in pairs if not own.spares_ratios]
    if formula and not all(each.is_shared for each in others):
        raise DataError(
            f"With a formula for {listing(fit.dataset.others)}, the {name} ratio changes with time "
            "and from row to row. Ask contrast for it, with scale='ratio'."
        )
    spared = {each.name for each in family.parameters if each.spares_ratios}
    designs = [each for own, each in fit.dataset.others.items() if own not in spared]
    shaping = {name for each in designs for name in each.recipe.columns}
    terms = [each for each in fit.dataset.groups if each.parameter not in {"", *spared}]
    shaping |= {name for each in terms for name in (*each.by, *each.design.recipe.columns)}
    both = sorted(shaping.intersection(fit.dataset.mean.recipe.columns))
    if name.endswith("mean") and getattr(family, "centre", "mean") != "mean" and both:
        raise DataError(
            f"The mean depends on {listing(both)} through {listing(fit.dataset.others)} too, so no "
            "coefficient gives its ratio. Ask contrast for it, with scale='ratio'."
        )
    levels = _baselines(fit.dataset.mean) | _varying(fit, designs)
    curves = {name for curve in regression.smooths for name in curve.coefficients}
    names = [row for each in leads for at, row in enumerate(each.names) if at not in levels]
    names = [name for name in names if name not in curves]
    places = pd.Index(regression.names).get_indexer
    slopes, shared = places(names), places([each.names[0] for each in others])

    def quantity(draws: Draws) -> Floats:
        logs = draws.values[:, slopes]
        return np.exp(formula(logs, *draws.values.T[shared, :, None]) if formula else logs)

    plan = fit._propagator.plan(Nature(Range(0), is_heavy=True), asked, len(names), False)
    found = plan.answer(quantity) if names else np.empty((0, plan.columns))
    if not (formula or asked.intervals or asked.draws or fit.diagnostics):
        # The exponential of a coefficient has that of the coefficient's own interval.
        for end, score in enumerate(asked.scores, 2):
            if np.isfinite(score):
                found[:, end] = np.exp(fit.uncertainty.limits(np.array([score]))[0, slopes])
    return asked.table(found, pd.Index(names), scale=name)


def _varying(fit: FormulaFit, others: list[Design]) -> set[int]:
    """Return the columns of strata, and of the terms whose ratios change with time."""
    design, found, changing = fit.dataset.mean, set(), []
    timing = getattr(fit.family, "timing", fit.family)
    for term in filter(None, design.recipe.terms if timing.proportional else []):
        label = term_label(term)
        if is_covered(term, [each for own in others for each in own.recipe.terms]):
            found.update(design.terms.get(label, []))
            changing += [label] * (term[0].function != "strata")
    if changing:
        warn(
            f"The effect of {listing(changing)} varies with time, so it has no one ratio. Ask "
            "contrast for it at some times, with kind='hazard' and scale='ratio'."
        )
    return found


def _baselines(design: Design) -> set[int]:
    """Return the column of the intercept, or those of a factor whose levels each have their own."""
    found = set(design.terms.get("Intercept", []))
    for factor in design.recipe.factors:
        columns = design.terms.get(factor.label, [])
        if len(columns) == len(design.recipe.levels.get(factor.source, [])):
            found.update(columns)
    return found
