"""The predictors that a baseline needs. A step function absorbs the intercept and the strata."""

from dataclasses import replace

import numpy as np

from coarse_pp.data.delays import Delays
from coarse_pp.errors import DataError
from coarse_pp.families.splines import Spline
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.design import STRATUM, Design, DesignRecipe
from coarse_pp.formula.terms import Term

MOST_SMOOTH_STRATA = 30


def takes_steps(dataset: Dataset) -> bool:
    """Tell whether a baseline can be a step function: nothing varies by group or with time.

    Under right truncation its likelihood is often greatest with all the mass beyond the windows.
    Delays need a density, to be averaged over the exposure, and so do rows with a coarse predictor.
    Effects and smooths are integrated out of the rows' own masses, which steps do not have.
    """
    if isinstance(dataset.observed, Delays) or dataset.coarse or dataset.mean.recipe.smooths:
        return False
    is_cut = dataset.window is not None and np.any(dataset.window.upper < np.inf)
    return not (is_cut or dataset.groups or dataset.others.keys() - {STRATUM})


def for_steps(dataset: Dataset) -> Dataset:
    """Leave out the intercept, and give every row a stratum."""
    mean, strata = dataset.mean, _strata(dataset)
    terms = [term for term in mean.recipe.terms if term]
    recipe = replace(mean.recipe, terms=terms, absorbed=[(), *strata])
    if "Intercept" in mean.terms and all(each.function != "strata" for each in recipe.factors):
        places = {term: [at - 1 for at in ats] for term, ats in mean.terms.items() if ats != [0]}
        mean = Design(mean.matrix[:, 1:], mean.offset, mean.names[1:], places, recipe)
    else:
        mean = recipe.train_on(dataset.frame, dataset.weights)
    single = Design(mean.matrix[:, :0], np.zeros(len(mean.offset)), [], {}, DesignRecipe([], []))
    return replace(dataset, mean=mean, others={STRATUM: dataset.others.get(STRATUM, single)})


def for_rows(family: Univariate, dataset: Dataset) -> tuple[Univariate, Dataset]:
    """Settle what the family leaves to the data, and give each stratum a spline of its own."""
    family = family.adapted(dataset.observed, dataset.weights)
    if not isinstance(spline := family.timing, Spline):
        return family, dataset
    mean, strata = dataset.mean, _strata(dataset)
    others = {name: each for name, each in dataset.others.items() if name != STRATUM}
    if strata and (count := dataset.others[STRATUM].offset.max() + 1) > MOST_SMOOTH_STRATA:
        raise DataError(
            f"There are {count:,.0f} strata, but at most {MOST_SMOOTH_STRATA} can each have a "
            "spline for a baseline. A frailty, (1 | g), takes any number, as does the step "
            "baseline that method='mle' gives cox."
        )
    if strata or (spline.is_free and "Intercept" not in mean.terms):
        mean = _with_terms(mean.recipe, strata, dataset)
    for name in (each.name for each in spline.parameters[1:] if strata):
        recipe = others[name].recipe if name in others else DesignRecipe([], [])
        others[name] = _with_terms(recipe, strata, dataset)
    if spline.is_free:
        mean = replace(mean, names=["baseline", *mean.names[1:]])
    return family, replace(dataset, mean=mean, others=others)


def _strata(dataset: Dataset) -> list[Term]:
    design = dataset.others.get(STRATUM)
    return [(each,) for each in design.recipe.offsets] if design else []


def _with_terms(recipe: DesignRecipe, strata: list[Term], dataset: Dataset) -> Design:
    terms = list(dict.fromkeys([(), *strata, *recipe.terms]))
    recipe = replace(recipe, terms=terms, absorbed=[], levels=dict(recipe.levels))
    return recipe.train_on(dataset.frame, dataset.weights)
