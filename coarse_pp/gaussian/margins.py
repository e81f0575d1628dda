"""Each outcome of a Gaussian on boxes alone, as a regression."""

from dataclasses import replace

import numpy as np
import pandas as pd

from coarse_pp.data.boxes import Boxes
from coarse_pp.families.standard import FAMILIES
from coarse_pp.formula.reader import read_dataset
from coarse_pp.gaussian.sample import GaussianSample
from coarse_pp.inference.priors import Priors
from coarse_pp.regression.priors import default_priors
from coarse_pp.regression.ridge import Ridge
from coarse_pp.regression.specification import Regression
from coarse_pp.regression.start import Start


def margins(sample: GaussianSample) -> dict[int, Start]:
    """Place the regression of each outcome that some box bounds, if the cells are boxes."""
    if not isinstance(boxes := sample.observed, Boxes):
        return {}
    covariates = {f"x{at}": column for at, column in enumerate(sample.design.T[1:])}
    formula, found = f"interval(lower, upper) ~ {' + '.join(['1', *covariates])}", {}
    for at in np.flatnonzero(np.isfinite([boxes.lower, boxes.upper]).any(axis=(0, 1))).tolist():
        frame = pd.DataFrame(
            {"lower": boxes.lower[:, at], "upper": boxes.upper[:, at]} | covariates
        )
        dataset = replace(read_dataset(formula, frame), weights=sample.weights)
        found[at] = Start.of(Regression(FAMILIES["normal"], dataset), {})
    return found


def tilted_for_ridges(priors: Priors, sample: GaussianSample, settled: set[str]) -> Priors:
    """Give the default prior of each censored outcome's sd the factor of `regression.ridge`."""
    layout = sample.layout
    for at, start in margins(sample).items() if layout.sds else ():
        ridge = Ridge.of(start.likelihood, default_priors(start, ()), start.points[0])
        if ridge and layout.sds[at] not in settled:
            priors = ridge.tilted(priors, layout.sds[at], layout.means[at], settled)
    return priors
