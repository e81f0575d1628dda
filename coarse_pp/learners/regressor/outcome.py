"""Reading a regressor's target, which holds intervals or plain numbers."""

from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.numbers import as_floats
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, refuse_rows
from coarse_pp.families.univariate import Univariate


def read_regressor_outcome(y: Any, family: Univariate, rows: int | None = None) -> Intervals:
    """Return the target as sets that the family can have, and check that there are so many."""
    if isinstance(y, Intervals) and type(y) is not Intervals:
        raise DataError(f"A learner takes plain intervals. For {type(y).__name__}, use cp.fit.")
    if not isinstance(y, Intervals):
        values = read_outcome_ends(y)
        y = Intervals(values, values) if values.ndim == 1 else Intervals(*values.T)
    if rows not in (None, len(y)):
        raise DataError(f"There are {rows} rows to predict, but the outcome has {len(y)}.")
    sets = y.as_counts() if family.discrete else y
    family.refuse_impossible(sets, "the outcome", None)
    return sets


def read_outcome_ends(y: Any) -> Floats:
    """Return exact values, or else two columns of lower and upper ends."""
    if y is None:
        raise DataError("The regressor requires y to be passed, but the target y is None.")
    if np.iscomplexobj(np.asarray(y)):
        raise DataError("Complex data not supported: the outcome must be real.")
    values = as_floats(y, "The outcome", "Read text such as '<5' with cp.Intervals.parse.")
    if values.shape[1:] == (1,):
        values = column_or_1d(values, warn=True)
    if values.ndim == 1:
        why = "the outcome is NaN or infinite. Give an unknown or censored one in cp.Intervals"
        refuse_rows(~np.isfinite(values), why)
    elif values.shape[1:] != (2,):
        raise DataError(
            "The outcome must be cp.Intervals, numbers, or two columns of lower and upper ends, "
            f"not of shape {values.shape}."
        )
    return values


def is_plain(y: Any) -> bool:
    """Tell whether a target is given as plain numbers."""
    return not isinstance(y, Intervals) and read_outcome_ends(y).ndim == 1
