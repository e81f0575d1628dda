"""The part of a saved file that is particular to a regression on a Dask DataFrame."""

from typing import Any

from coarse_pp.data.counts import WORDS
from coarse_pp.regression.distributed.result import DistributedFit
from coarse_pp.storage import regression
from coarse_pp.storage.container import Arrays, Json

TYPE = DistributedFit


def write(fit: DistributedFit, arrays: Arrays) -> Json:
    """Describe the formula and the size of the table."""
    size = {"rows": fit.rows, "left_out": fit.left_out, "total_weight": fit.total_weight}
    return regression.write(fit._outline, arrays) | size | {"counts": fit._kinds}


def read(saved: Json, arrays: Arrays, shared: dict[str, Any]) -> DistributedFit:
    """Read what `write` wrote."""
    outline = regression.read(saved, arrays, shared)
    rows, left_out = int(saved["rows"]), int(saved.get("left_out", 0))
    kept = saved.get("counts")
    counts = kept and {words: float(kept[words]) for words in WORDS.values()}
    return DistributedFit.of(outline, rows, left_out, float(saved["total_weight"]), counts)
