"""The part of a saved file that is particular to a regression of label sets."""

from typing import Any

from coarse_pp.data.labels import LabelSets
from coarse_pp.families.categorical import Categorical
from coarse_pp.formula.dataset import Dataset
from coarse_pp.regression.categorical import CategoricalFit
from coarse_pp.regression.specification import Regression
from coarse_pp.storage.container import Arrays, Json
from coarse_pp.storage.regression import read_formula_fit, read_saved_sample, write_formula_fit

TYPE = CategoricalFit


def write(fit: CategoricalFit, arrays: Arrays) -> Json:
    """Describe the fields that a regression of label sets adds to a fit."""
    return write_formula_fit(fit, arrays) | {
        "categories": fit.labels,
        "observed": arrays.put(fit.dataset.observed.mask()),
    }


def read(saved: Json, arrays: Arrays, shared: dict[str, Any]) -> CategoricalFit:
    """Read what `write` wrote."""
    sample, labels = read_saved_sample(saved, arrays), list(saved["categories"])
    mask = arrays.take(saved["observed"], len(sample["weights"]), len(labels), kind="b")
    dataset = Dataset(**sample, observed=LabelSets.from_mask(mask, labels))
    regression = Regression(Categorical(labels), dataset)
    return CategoricalFit(**read_formula_fit(saved, arrays, shared, regression))
