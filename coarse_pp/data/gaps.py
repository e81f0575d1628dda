"""Bands that leave a gap of one unit between them, as 10-19 and 20-29 do."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.errors import DataError

CHOICES = ("floor", "round", "keep")
_NEGLIGIBLE = 0.01  # of a band's width


@dataclass(frozen=True)
class Bands:
    """The distinct sets of a column. `unit` is the last decimal place that each was written to."""

    lower: Floats
    upper: Floats
    includes_lower: Mask
    includes_upper: Mask
    unit: Floats

    @property
    def is_range(self) -> Mask:
        """Whether each set lies between two finite ends."""
        return (self.lower < self.upper) & np.isfinite(self.lower) & np.isfinite(self.upper)


def close_gaps(bands: Bands, gaps: str | None, cite: Callable[[int], str]) -> Bands:
    """Give the values in the gaps to the bands beside them."""
    if gaps == "keep":
        return bands
    lower, upper = bands.lower, bands.upper
    is_step = _whole_steps(bands) & bool(gaps)
    is_band = (lower < upper) | is_step
    starts = is_band & bands.includes_lower & np.isfinite(lower)
    stops = is_band & bands.includes_upper & np.isfinite(upper)
    loose_start = starts & (is_step | ~np.isin(lower, upper[is_band & ~is_step]))
    loose_stop = stops & (is_step | ~np.isin(upper, lower[is_band & ~is_step]))
    before, after, sizes = _gaps(bands, loose_stop & ~is_step, loose_start & ~is_step)
    if not len(before):  # The only gap may be beside a single number, as in 11 and 12-17.
        before, after, sizes = _gaps(bands, loose_stop, loose_start)
    if not len(before):
        return bands
    unit, widths = sizes.min(), upper - lower
    if gaps is None:
        width = np.minimum(widths[before], widths[after])
        width = np.where(np.isinf(width), np.abs(lower[after]), width)
        if (wide := sizes >= _NEGLIGIBLE * width).any():
            raise DataError(
                f"{cite(before[wide][0])} and {cite(after[wide][0])} leave a gap. Say where a "
                "value in it belongs: gaps='floor' if values were rounded down, as ages are; "
                "gaps='round' if they were rounded to the nearest; or gaps='keep' to take the "
                "ends as written, as for counts."
            )
        # The rounder number is the real boundary: 49,999 goes up, and 50,001 goes down.
        narrow = unit < _NEGLIGIBLE * widths
        down = loose_start & narrow & _is_round(lower - unit, unit)
        up = loose_stop & narrow & _is_round(upper + unit, unit)
        up |= np.isin(upper, upper[before[~down[after]]]) & loose_stop
        lower, upper = lower - unit * down, upper + unit * up
        includes = bands.includes_lower & ~down, bands.includes_upper & ~up
    else:
        # Two bands that both include an end, as 0-10 and 10-20 do, already meet there.
        if unit != 1:
            is_band, stops = is_band & ~is_step, stops & ~is_step
        up = stops & (is_step | ~np.isin(upper, lower[starts & ~is_step]))
        past = is_band & ~bands.includes_lower & ~np.isin(lower, upper[is_band & ~up])
        shift = is_band * unit / 2 * (gaps == "round")
        lower, upper = lower + unit * past - shift, upper + unit * up - shift
        includes = bands.includes_lower | past, bands.includes_upper & ~up
    # Sums such as 0.7 + 0.1 must land on the very number that starts the next band.
    places = max(2 - int(np.floor(np.log10(unit))), 0)
    lower = np.where(lower == bands.lower, lower, lower.round(places))
    upper = np.where(upper == bands.upper, upper, upper.round(places))
    return Bands(lower, upper, *includes, bands.unit)


def _whole_steps(bands: Bands) -> Mask:
    """Find the single numbers that were rounded as the bands were, such as ages in years.

    There are none if the column has no bands, or finer values than an infant's 0.5 or 1.5.
    """
    ends = np.array([bands.lower, bands.upper])
    is_single, is_whole = ends[0] == ends[1], (ends == np.floor(ends)).all(axis=0)
    has_bands = np.isfinite(ends[:, ~is_single]).any()
    is_rounded = has_bands and (is_whole | is_single & (np.abs(ends[0]) < 2)).all()
    return is_single & is_whole & np.isfinite(ends[0]) & is_rounded


def _gaps(bands: Bands, stops: Mask, starts: Mask) -> tuple[Indices, Indices, Floats]:
    """Find the bands before and after each gap of one unit, and its size."""
    order = np.flatnonzero(starts)[np.argsort(bands.lower[starts])]
    before = np.flatnonzero(stops)
    following = np.searchsorted(bands.lower[order], bands.upper[before], side="right")
    before, after = before[following < len(order)], order[following[following < len(order)]]
    distance = bands.lower[after] - bands.upper[before]
    sizes = np.where(distance == 1, 1, np.minimum(bands.unit[before], bands.unit[after]))
    is_gap = np.isclose(distance, sizes, rtol=1e-4, atol=0)
    return before[is_gap], after[is_gap], sizes[is_gap]


def _is_round(values: Floats, unit: float) -> Mask:
    return np.rint(np.where(np.isfinite(values), values, unit) / unit) % 10 == 0
