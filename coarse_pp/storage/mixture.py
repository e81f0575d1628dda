"""The part of a saved file that is particular to a mixture."""

from typing import Any

import pandas as pd

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.weights import read_weights
from coarse_pp.mixtures.family.law import component_family
from coarse_pp.mixtures.family.layout import FamilyLayout
from coarse_pp.mixtures.family.result import FamilyMixtureFit
from coarse_pp.mixtures.layout import MixtureLayout
from coarse_pp.mixtures.result import GaussianMixtureFit, MixtureFit
from coarse_pp.storage.container import Arrays, Json, expect
from coarse_pp.storage.frames import read_frame, write_frame
from coarse_pp.storage.gaussian import read_saved_cells, write_cells
from coarse_pp.storage.regression import spelling_of

TYPE = MixtureFit


def write(fit: MixtureFit, arrays: Arrays) -> Json:
    """Describe the fields that a mixture adds to a fit."""
    own: Json = {"diagonal": fit.layout.diagonal} if isinstance(fit, GaussianMixtureFit) else {}
    if isinstance(fit, FamilyMixtureFit):
        window = None if fit.window is None else arrays.put(fit.window)
        own = {"family": spelling_of(fit.family), "window": window}
    if fit.row_labels is not None:
        own["labels"] = write_frame(pd.DataFrame(index=fit.row_labels), arrays)
    return own | {
        "components": fit.layout.components,
        "outcome": fit.outcome,
        "observed": write_cells(fit.observed, arrays),
        "weights": arrays.put(fit.row_weights),
        "outliers": arrays.put(fit.outliers),
        "candidates": 0 if fit.selection is None else len(fit.selection),
        "selection": None if fit.selection is None else write_frame(fit.selection, arrays),
    }


def read(saved: Json, arrays: Arrays, shared: dict[str, Any]) -> MixtureFit:
    """Read what `write` wrote."""
    observed: Any = read_saved_cells(saved["observed"], arrays)
    expect(isinstance(observed, Boxes), "the kind of cells")
    rows, names = len(observed), list(shared["uncertainty"].table.index)
    count, own = int(saved["components"]), dict[str, Any]()
    layout: Any
    if "family" in saved:
        expect(observed.dimension == 1 and shared["fixed"].keys() <= set(names), "the model")
        layout = FamilyLayout(count, component_family(saved["family"]), shared["fixed"])
        own["window"] = saved["window"] and Intervals(*arrays.take(saved["window"], rows, 2).T)
    else:
        layout = MixtureLayout(count, observed.dimension, bool(saved["diagonal"]))
    # The count comes first, so that a file cannot ask for a huge list of names.
    size = layout.size + len(layout.fixed) + 1
    is_listed = size == len(names) and layout.parameters.names == names
    expect(is_listed, "the list of parameters")
    selection = saved["selection"]
    return (FamilyMixtureFit if own else GaussianMixtureFit)(
        **shared,
        **own,
        outcome=str(saved.get("outcome", "")),
        row_labels=read_frame(saved["labels"], arrays, rows).index if "labels" in saved else None,
        layout=layout,
        observed=observed,
        row_weights=read_weights(arrays.take(saved["weights"], rows, kind="f"), rows),
        outliers=arrays.take(saved["outliers"], rows, kind="b"),
        selection=selection and read_frame(selection, arrays, saved["candidates"]),
    )
