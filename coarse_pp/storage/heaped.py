"""The part of a saved file that is particular to a regression on heaped reports."""

from dataclasses import replace
from typing import Any

from coarse_pp.data.heaps import Grids, Heaps
from coarse_pp.families.heaped import Heaped
from coarse_pp.families.spelling import get_family
from coarse_pp.regression.heaping import HeapedFit
from coarse_pp.regression.specification import Regression
from coarse_pp.storage import regression as numeric
from coarse_pp.storage.container import Arrays, Json, expect

TYPE = HeapedFit


def write(fit: HeapedFit, arrays: Arrays) -> Json:
    """Describe the fields that heaping adds to a fit."""
    family = fit.family
    return numeric.write_numeric_fit(fit, arrays) | {
        "family": numeric.spelling_of(family.base),
        "steps": list(family.grids.steps),
        "order": list(family.order),
        "stated": family.stated,
        "reports": arrays.put(fit.dataset.observed.reports),
    }


def read(saved: Json, arrays: Arrays, shared: dict[str, Any]) -> HeapedFit:
    """Read what `write` wrote."""
    dataset, base = numeric.read_saved_dataset(saved, arrays), get_family(saved["family"])
    grids, order = Grids.of(saved["steps"], base.discrete), tuple(map(int, saved["order"]))
    is_order = sorted(order) == list(range(len(grids.steps)))
    expect(is_order and 0 < (stated := int(saved["stated"])) < len(order), "the order of the steps")
    heaps = Heaps.of(arrays.take(saved["reports"], len(dataset.weights), kind="f"), grids)
    window = None if dataset.window is None else heaps.windows(dataset.window)
    family = Heaped(base, grids, order, stated)
    regression = Regression(family, replace(dataset, observed=heaps, window=window))
    return HeapedFit(**numeric.read_formula_fit(saved, arrays, shared, regression))
