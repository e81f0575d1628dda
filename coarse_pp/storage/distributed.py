"""The part of a saved file that is particular to a regression on a Dask DataFrame."""

from typing import Any

import numpy as np

from coarse_pp.inference.profile import Profile
from coarse_pp.regression.distributed.result import DistributedFit, FromRows, SurveySummary
from coarse_pp.storage import categorical, competing, heaped, ordinal, regression
from coarse_pp.storage.container import Arrays, Json, expect

TYPE = DistributedFit
# The kinds of fit that may stand for the rows. A subclass goes first.
_OUTLINES: dict[str, Any] = {
    "heaped": heaped,
    "ordinal": ordinal,
    "regression": regression,
    "categorical": categorical,
    "competing": competing,
}


def write(fit: DistributedFit, arrays: Arrays) -> Json:
    """Describe the formula, the size of the table, and what was found from its rows."""
    outline, found = fit._outline, fit._from_rows
    kind = next(name for name, module in _OUTLINES.items() if isinstance(outline, module.TYPE))
    return _OUTLINES[kind].write(outline, arrays) | {
        "outline": kind,
        "rows": fit.rows,
        "left_out": fit.left_out,
        "total_weight": fit.total_weight,
        "counts": found.values,
        "events": found.events,
        "widths": found.widths,
        "pairs": found.pairs,
        "bent_draws": None if found.draws is None else arrays.put(found.draws),
        "profiles": {name: arrays.put(np.vstack(each)) for name, each in found.profiles.items()},
        "survey": found.survey and list(found.survey),
    }


def read(saved: Json, arrays: Arrays, shared: dict[str, Any]) -> DistributedFit:
    """Read what `write` wrote. Older files lack most of what was found from the rows."""
    outline = _OUTLINES[saved.get("outline", "regression")].read(saved, arrays, shared)
    values, events = (
        {str(words): float(count) for words, count in (saved.get(key) or {}).items()}
        for key in ("counts", "events")
    )
    widths, drawn = list(map(float, saved.get("widths", []))), saved.get("bent_draws")
    expect(len(widths) in (0, len(outline.family.parameters)), "the list of widths")
    profiles = {
        str(name): Profile.of(arrays.take(each, None, None, kind="f"))
        for name, each in saved.get("profiles", {}).items()
    }
    survey = None
    if own := saved.get("survey"):
        types = SurveySummary.__annotations__.values()
        survey = SurveySummary(*(kind(each) for kind, each in zip(types, own, strict=True)))
    drawn = drawn and arrays.take(drawn, *outline.uncertainty.pooled.shape, kind="f")
    size = int(saved["rows"]), int(saved.get("left_out", 0)), float(saved["total_weight"])
    pairs = {str(name): list(each) for name, each in saved.get("pairs", {}).items()}
    found = FromRows(values, events, widths, pairs, drawn, profiles, survey)
    return DistributedFit._without_rows(outline, *size, found)
