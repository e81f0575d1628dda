"""The part of a saved file that is particular to a regression with competing causes."""

from dataclasses import replace
from typing import Any

from coarse_pp.data.causes import MOST_CAUSES, Failures
from coarse_pp.families.competing import Competing
from coarse_pp.families.spelling import get_family
from coarse_pp.regression.competing import CompetingFit
from coarse_pp.regression.specification import Regression
from coarse_pp.storage import regression as numeric
from coarse_pp.storage.container import Arrays, Json, expect

TYPE = CompetingFit


def write(fit: CompetingFit, arrays: Arrays) -> Json:
    """Describe the fields that competing causes add to a fit."""
    return numeric.write_numeric_fit(fit, arrays) | {
        "families": list(map(numeric.spelling_of, fit.family.bases)),
        "causes": fit.causes,
        "cells": arrays.put(fit.dataset.observed.cells),
    }


def read(saved: Json, arrays: Arrays, shared: dict[str, Any]) -> CompetingFit:
    """Read what `write` wrote."""
    dataset, causes = numeric.read_saved_dataset(saved, arrays), list(saved["causes"])
    is_plain = all(isinstance(each, str | int) for each in causes)
    expect(is_plain and 0 < len(causes) == len(saved["families"]) <= MOST_CAUSES, "the causes")
    cells = arrays.take(saved["cells"], len(causes), len(dataset.weights), kind="b")
    expect(cells.any(axis=0).all(), "a row's causes")
    dataset = replace(dataset, observed=Failures(dataset.observed, causes, cells))
    regression = Regression(Competing(list(map(get_family, saved["families"])), causes), dataset)
    return CompetingFit(**numeric.read_formula_fit(saved, arrays, shared, regression))
