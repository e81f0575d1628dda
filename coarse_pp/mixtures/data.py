"""The observations of a mixture: points, intervals and boxes, all seen as boxes."""

from typing import Any

import numpy as np

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.intervals import Intervals, snap_ends
from coarse_pp.data.numbers import as_floats
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError


def read_cells(observed: Any) -> Boxes:
    """Return exact points, `Intervals` or `Boxes` as boxes. A NaN is a missing coordinate."""
    if isinstance(observed, Intervals):
        observed = Boxes.of(observed)
    if isinstance(observed, Boxes):
        ends = [snap_ends(*each) for each in zip(observed.lower.T, observed.upper.T, strict=True)]
        return Boxes(*np.transpose(ends, (1, 2, 0)))
    advice = "Cells may be cp.Intervals or cp.Boxes, and cp.Intervals.parse reads ranges in text."
    points = as_floats(observed, "Exact observations", advice)
    if points.ndim not in (1, 2):
        raise DataError(
            "observed must be cp.Intervals, cp.Boxes, or numbers shaped (rows,) or (rows, d), "
            f"not {points.shape}."
        )
    points = points[:, None] if points.ndim == 1 else points
    return Boxes(points, points)


def distinct_cells(rows: Boxes, row_weights: Floats) -> tuple[Boxes, Floats]:
    """Merge repeated rows, and drop those that have no weight or no bound."""
    used = (row_weights > 0) & rows.is_bounded.any(axis=1)
    if not used.any():
        raise DataError("There are no rows with a value and a weight above 0.")
    return rows[used].merged(row_weights[used])[:2]
