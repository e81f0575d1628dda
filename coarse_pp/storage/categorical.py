"""The part of a saved file that is particular to a regression of label sets."""

from typing import Any

from coarse_pp.data.labels import LabelSets
from coarse_pp.formula.label_sets import LabelDataset
from coarse_pp.regression.categorical.result import CategoricalFit
from coarse_pp.regression.categorical.specification import Multinomial
from coarse_pp.storage.container import Arrays, Json, expect
from coarse_pp.storage.regression import read_sample, write_sample

TYPE = CategoricalFit


def write(fit: CategoricalFit, arrays: Arrays) -> Json:
    """Describe the fields that a regression of label sets adds to a fit."""
    return write_sample(fit.dataset, arrays) | {
        "categories": fit.labels,
        "observed": arrays.put(fit.dataset.observed.mask()),
    }


def read(saved: Json, arrays: Arrays, shared: dict[str, Any]) -> CategoricalFit:
    """Read what `write` wrote."""
    sample, labels = read_sample(saved, arrays), list(saved["categories"])
    mask = arrays.take(saved["observed"], len(sample["weights"]), len(labels), kind="b")
    model = Multinomial(LabelDataset(**sample, observed=LabelSets.from_mask(mask, labels)))
    expect(list(shared["uncertainty"].table.index) == model.names, "the list of parameters")
    return CategoricalFit(**shared, multinomial=model)
