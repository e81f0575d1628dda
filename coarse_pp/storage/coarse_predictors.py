"""The part of a saved file that holds the coarse predictors of a regression."""

from dataclasses import replace

import numpy as np

from coarse_pp.data.intervals import Intervals
from coarse_pp.formula.coarse_columns import refuse_deep, stated
from coarse_pp.formula.coarse_predictor import CoarsePredictor
from coarse_pp.formula.design import Design
from coarse_pp.storage.container import Arrays, Json, expect

_OPTIONS = ["gaps", "nondetect", "missing", "decimal"]


def write_coarse(coarse: CoarsePredictor, family: str, design: Json, arrays: Arrays) -> Json:
    """Describe a predictor, given the spelling of its family and what describes its design."""
    reading = coarse.reading
    plain = {key: getattr(reading, key) for key in ("name", "response", "options", "texts")}
    own = {"typical": reading.typical, "is_new": reading.is_new, "sets": arrays.put(coarse.sets)}
    return plain | own | {"family": family, "design": design}


def read_coarse(saved: list, designs: list[Design], arrays: Arrays) -> list[CoarsePredictor]:
    """Read a list of what `write_coarse` wrote, under the same checks as ``coarse=``."""
    found = []
    for each, design in zip(saved, designs, strict=True):
        options = {key: each["options"][key] for key in _OPTIONS}
        reading, _ = stated(each["name"], (each["family"], each["response"]), options)
        texts = {str(name): list(map(str, cells)) for name, cells in each["texts"].items()}
        own = {"typical": float(each["typical"]), "is_new": bool(each["is_new"]), "texts": texts}
        ends = arrays.take(each["sets"], len(design.offset), 2, kind="f")
        is_inside = (ends >= reading.family.floor) & (ends <= reading.family.ceiling)
        expect(np.all(is_inside), "a predictor's interval")
        found.append(CoarsePredictor(replace(reading, **own), Intervals(*ends.T), design))  # type: ignore[arg-type]
    refuse_deep([each.sets for each in found], None)
    return found
