"""The part of a saved file that is particular to a Gaussian fit."""

from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.polytopes import Polytopes
from coarse_pp.gaussian.cells import Cells
from coarse_pp.gaussian.result import GaussianFit
from coarse_pp.gaussian.sample import read_sample
from coarse_pp.storage.container import Arrays, Json, expect

TYPE = GaussianFit


def write(fit: GaussianFit, arrays: Arrays) -> Json:
    """Describe the fields that a Gaussian adds to a fit."""
    sample, layout = fit.sample, fit.sample.layout
    return {
        "observed": write_cells(sample.observed, arrays),
        "weights": arrays.put(sample.weights),
        "outcomes": layout.outcomes,
        "covariates": layout.covariates,
        "design": arrays.put(sample.design),
        "cov": None if layout.known is None else arrays.put(layout.known),
        "points": fit.points,
    }


def read(saved: Json, arrays: Arrays, shared: dict[str, Any]) -> GaussianFit:
    """Read what `write` wrote."""
    columns = list(saved["covariates"])
    design = arrays.take(saved["design"], None, 1 + len(columns), kind="f")
    sample = read_sample(
        read_saved_cells(saved["observed"], arrays),
        saved["cov"] and arrays.take(saved["cov"], None, None, kind="f"),
        arrays.take(saved["weights"], None, kind="f"),
        pd.DataFrame(design[:, 1:], columns=columns) if columns else None,
        saved["outcomes"],
    )
    expect(list(shared["uncertainty"].table.index) == sample.layout.names, "the list of parameters")
    points = None if saved["points"] is None else int(saved["points"])
    return GaussianFit(**shared, sample=sample, points=points)


def write_cells(cells: Cells, arrays: Arrays) -> Json:
    """Describe boxes, or polytopes with each distinct one stored once."""
    if isinstance(cells, Boxes):
        return {"lower": arrays.put(cells.lower), "upper": arrays.put(cells.upper)}
    distinct, _, codes = cells.merged()
    tables = [np.column_stack(cell) for cell in distinct.cells]
    return {
        "facets": arrays.put(np.vstack(tables)),
        "counts": arrays.put([len(table) for table in tables]),
        "codes": arrays.put(codes),
    }


def read_saved_cells(saved: Json, arrays: Arrays) -> Cells:
    """Read what `write_cells` wrote."""
    if "lower" in saved:
        lower = arrays.take(saved["lower"], None, None, kind="f")
        return Boxes(lower, arrays.take(saved["upper"], *lower.shape, kind="f"))
    counts = arrays.take(saved["counts"], None, kind="i")
    expect(np.all(counts >= 0), "the number of facets")
    facets = arrays.take(saved["facets"], int(counts.sum()), None, kind="f")
    tables = np.split(facets, np.cumsum(counts)[:-1])
    distinct = Polytopes((table[:, :-1], table[:, -1]) for table in tables)
    return distinct[arrays.take(saved["codes"], None, kind="i")]
