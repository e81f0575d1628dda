"""Where a table was truncated, as a report words it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from coarse_pp.data.delays import Delays
from coarse_pp.data.intervals import Intervals
from coarse_pp.families.univariate import Univariate
from coarse_pp.report.formatting import format_number, format_value


class Cut(NamedTuple):
    """One side's truncation: how many `rows` have it, and its least and greatest `limits`."""

    is_last: bool
    is_date: bool
    rows: int
    limits: list[str]


def cuts(window: Intervals | None, family: Univariate) -> Iterator[Cut]:
    """Describe each side on which rows were truncated. Dated delays are cut at a date of onset."""
    if window is None:
        return
    dated = window if isinstance(window, Delays) and window.calendar.is_dated else None
    limits = dated.windows[:, 2:4] if dated else np.asarray(window)
    least, most = (-np.inf, np.inf) if dated else (family.floor, family.ceiling)
    for is_last, ends in zip((False, True), limits.T, strict=True):
        if len(ends := ends[(ends > least) & (ends < most)]):
            span = np.unique([ends.min(), ends.max()])
            texts = [_date(end, dated, is_last) if dated else format_number(end) for end in span]
            yield Cut(is_last, bool(dated), len(ends), texts)


def _date(days: float, window: Delays, is_last: bool) -> str:
    """Word a limit as it was given. A last day is kept as the midnight at its end."""
    moment = pd.Timestamp(round(days * 86_400), unit="s", tz=window.calendar.zone)
    return format_value(moment - pd.DateOffset(days=int(is_last and moment == moment.normalize())))
