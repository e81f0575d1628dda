"""The part of a saved file that is particular to a regression of ordered answers."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from coarse_pp.families.cumulative import ordinal
from coarse_pp.regression.ordinal import OrdinalFit
from coarse_pp.regression.specification import Regression
from coarse_pp.storage import regression as numeric
from coarse_pp.storage.container import Arrays, Json, expect

TYPE = OrdinalFit


def write(fit: OrdinalFit, arrays: Arrays) -> Json:
    """Describe the fields that ordered answers add to a fit."""
    return numeric.write_numeric_fit(fit, arrays) | {"family": asdict(fit.family)}


def read(saved: Json, arrays: Arrays, shared: dict[str, Any]) -> OrdinalFit:
    """Read what `write` wrote."""
    own, dataset = saved["family"], numeric.read_saved_dataset(saved, arrays)
    family = ordinal(own["link"], own["levels"])
    empty, anchors = (tuple(sorted({*map(int, own[name])})) for name in ("empty", "anchors"))
    size = len(family.levels)
    is_inside = {*empty} <= {*range(size)} and {*anchors} <= {*range(size - len(empty) - 1)}
    expect(anchors and is_inside, "the list of cut points")
    expect(np.all(np.asarray(dataset.observed) % 1 == 0), "a row's level")
    switches: dict[str, Any] = {name: bool(own[name]) for name in ("is_anchored", "has_sigma")}
    regression = Regression(replace(family, empty=empty, anchors=anchors, **switches), dataset)
    return OrdinalFit(**numeric.read_formula_fit(saved, arrays, shared, regression))
