"""The part of a saved file that is particular to a mixture of Gaussians."""

from typing import Any

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.weights import read_weights
from coarse_pp.mixtures.layout import MixtureLayout
from coarse_pp.mixtures.result import MixtureFit
from coarse_pp.storage.container import Arrays, Json, expect
from coarse_pp.storage.frames import read_frame, write_frame
from coarse_pp.storage.gaussian import read_cells, write_cells

TYPE = MixtureFit


def write(fit: MixtureFit, arrays: Arrays) -> Json:
    """Describe the fields that a mixture adds to a fit."""
    return {
        "components": fit.layout.components,
        "diagonal": fit.layout.diagonal,
        "observed": write_cells(fit.observed, arrays),
        "weights": arrays.put(fit.row_weights),
        "outliers": arrays.put(fit.outliers),
        "candidates": 0 if fit.selection is None else len(fit.selection),
        "selection": None if fit.selection is None else write_frame(fit.selection, arrays),
    }


def read(saved: Json, arrays: Arrays, shared: dict[str, Any]) -> MixtureFit:
    """Read what `write` wrote."""
    observed: Any = read_cells(saved["observed"], arrays)
    expect(isinstance(observed, Boxes), "the kind of cells")
    rows, names = len(observed), list(shared["uncertainty"].table.index)
    layout = MixtureLayout(int(saved["components"]), observed.dimension, bool(saved["diagonal"]))
    # The count comes first, so that a file cannot ask for a huge list of names.
    is_listed = layout.size + 1 == len(names) and layout.parameters.names == names
    expect(is_listed, "the list of parameters")
    selection = saved["selection"]
    return MixtureFit(
        **shared,
        layout=layout,
        observed=observed,
        row_weights=read_weights(arrays.take(saved["weights"], rows, kind="f"), rows),
        outliers=arrays.take(saved["outliers"], rows, kind="b"),
        selection=selection and read_frame(selection, arrays, saved["candidates"]),
    )
