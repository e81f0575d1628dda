"""Cells whose meaning the column's other bands decide: ``60-80,000``, ``65-``, ``-18``, ``20s``.

Each function changes the bands in place, or refuses a cell that stays in doubt.
"""

import re
from decimal import Decimal

import numpy as np

from coarse_pp.data.amounts import Spellings
from coarse_pp.data.distinct import DistinctCells
from coarse_pp.data.gaps import Bands
from coarse_pp.data.types import Mask

FEW_NUMBERS = 150  # More distinct numbers than there are ages are measurements, and never bands.
_LIKE_A_CODE = re.compile("-[1-9]|-?(?:9+[789]|77+|88+)")
_ROUND_THOUSANDS = re.compile(r"[0-9.,' ]*[0-9][.,' ]?(?:[05]00|[49]99)(?:[.,](?:00|99))?")


def share_thousands(
    cells: DistinctCells, bands: Bands, spellings: Spellings, powers: dict[str, int]
) -> None:
    """Give a lower end the thousands that only the upper end shows, as in 60-80,000 or 1-2m."""
    lower, upper = bands.lower, bands.upper
    suffixed, short = {}, {}
    for at, (low, high, form, *_) in spellings.items():
        if form == "band" and low and high and not low.scale:
            if high.scale in powers:
                suffixed[at] = powers[high.scale]
            elif (
                1 <= lower[at] < min(1000, upper[at] / 1000)
                and _ROUND_THOUSANDS.fullmatch(high.digits)
                and not re.search("[.,][0-9]*0$", low.digits)
            ):
                short[at] = not high.digits.isdigit()
    if not (suffixed or short):
        return
    in_full = bands.is_range
    in_full[[*suffixed, *short]] = False
    # Ranges that overlap, such as the times between visits, meet only by chance.
    is_scale = not (np.sort(lower[in_full])[1:] < np.sort(upper[in_full])[:-1]).any()
    stops = set(upper[(lower < upper) | (upper == 0)].round(2).tolist()) if is_scale else set()

    def shifted(at: int, power: int) -> float:
        return float(Decimal(str(lower[at])).scaleb(power))

    def joined(at: int, choices: list[int]) -> int | None:
        """Find the one power of ten with which a band starts where another stops."""
        found = {
            power
            for power in choices
            for gap in (0, 0.01, 1, 10**power * (lower[at] > 1))
            if round(shifted(at, power) - gap, 2) in stops and shifted(at, power) < upper[at]
        }
        return found.pop() if len(found) == 1 else None

    for at, own in suffixed.items():
        power = joined(at, [*range(0, own, 3), own]) if own > 0 and lower[at] > 0 else None
        if power is None:
            # 500-2k cannot share its suffix. 500-2m may start at 500k, so it is left reversed.
            power = 0 if shifted(at, own) > upper[at] >= lower[at] and own <= 3 else own
        lower[at] = shifted(at, power)

    first_stop = upper[(lower < upper) & (upper >= 1000)].min(initial=np.inf)
    are_several = is_scale and len(set(upper[list(short)])) > 1
    for at, is_grouped in short.items():
        choices = [power for power in (0, 3, 6, 9) if shifted(at, power) < upper[at]]
        start, power = shifted(at, choices[-1]), joined(at, choices)
        is_narrow = upper[at] <= 2 * start
        # As written, the band would hold the whole of another.
        overlaps = are_several or (is_scale and first_stop <= start)
        if power is not None:
            lower[at] = shifted(at, power)
        elif (is_narrow and (overlaps or lower[at] >= 10)) or (
            is_grouped and overlaps and lower[at] > 1
        ):
            lower[at] = start
        elif (lower[at] > 1 or are_several) and (is_scale or is_narrow):
            why = f"which could start at {lower[at]:g} or at {start:,.0f}. "
            cells.refuse([at], why + f"Write that end as {lower[at]:.2f} or as {start:,.0f}")


def read_decades(
    cells: DistinctCells, bands: Bands, spellings: Spellings, gaps: str | None
) -> list[int]:
    """Read 20s as 20 to 30, and return such cells. Beside 25s it is 20 seconds."""
    marked = [at for at, each in spellings.items() if each.units == {"s"}]
    ends = np.r_[bands.lower[marked], bands.upper[marked]]
    if (ends[np.isfinite(ends)] % 10).any() or not any(
        re.fullmatch("[0-9]+['\u2019]?[sS]", cells.text(at)) for at in marked
    ):
        return []
    if gaps != "floor":
        why = "which could be decades or seconds. For decades, give gaps='floor'. For seconds, "
        cells.refuse(marked, why + "put a space before the s")
    bands.lower[marked] += 10 * ~bands.includes_lower[marked]
    bands.upper[marked] += 10 * bands.includes_upper[marked]
    bands.includes_lower[marked], bands.includes_upper[marked] = True, False
    return marked


def open_dashed_ends(cells: DistinctCells, bands: Bands, spellings: Spellings, bare: Mask) -> None:
    """Read -18 below the other bands as up to 18, and 65- above them as 65 or more."""
    lower, upper = bands.lower, bands.upper
    dangling = [at for at, each in spellings.items() if each.form == "dangling"]
    start = lower[bands.is_range].min(initial=np.inf)
    negative = np.flatnonzero(bare & (lower < 0))
    if len(negative) and (lower[bare] == lower[negative[0]]).all():
        end = -lower[negative[0]]
        # -1, -9 and -99 are codes for no answer, which `refuse_lone_numbers` reports.
        if start - end in (0, 1) and end >= 10 and set(f"{end:.0f}") != {"9"}:
            lower[negative], upper[negative] = -np.inf, end
            bands.includes_upper[negative], bare[negative] = end < start, False
    if not dangling:
        return
    ends = np.delete([lower, upper], dangling, axis=1)
    ends = ends[np.isfinite(ends)]
    least, most = (ends.min(), ends.max()) if len(ends) else (np.nan, np.nan)
    for at in dangling:
        if start - lower[at] in (0, 1) and lower[at] <= least:
            lower[at], upper[at] = -np.inf, lower[at]
        elif not lower[at] >= most or len(set(lower[dangling])) > 2:
            number = f"{lower[at]:g}"
            why = f"which could be {number} or more, {number} or less, or minus {number}. "
            cells.refuse([at], why + f"Write {number}+, <={number} or -{number}")


def refuse_lone_numbers(cells: DistinctCells, bands: Bands, bare: Mask, is_percent: bool) -> None:
    """Refuse the one number among bands, which a spreadsheet makes of a band such as 120000+."""
    lower, upper = bands.lower, bands.upper
    is_range = bands.is_range
    is_band = (lower < upper) & (np.isfinite(lower) | np.isfinite(upper))
    starts, stops = np.unique([lower[is_range], upper[is_range]], axis=1)
    is_scale = len(starts) and is_band.sum() > 1 and (starts[1:] >= stops[:-1]).all()
    if not is_scale or bare.sum() > FEW_NUMBERS:
        return

    def is_category(value: float) -> bool:
        """Tell whether a number is an answer of its own, as 0, 1 and 2 are beside 3-5."""
        if value == 0 or (value == 100 and is_percent):
            return True
        is_taken = (is_band & (lower <= value) & (value < upper)).any() or value in stops
        return (
            value.is_integer() and not is_taken and 0 < value < (100 if value < stops[-1] else 10)
        )

    lone = [at for at in np.flatnonzero(bare).tolist() if not is_category(lower[at])]
    values = set(lower[lone])
    codes = {value for value in values if _LIKE_A_CODE.fullmatch(f"{value:g}")}
    edges = {
        value
        for value in values
        if {round(value - stops[-1], 9), round(starts[0] - abs(value), 9)} & {0, 0.01, 1, 1000}
    }
    rows = cells.column.index[np.isin(cells.codes, lone)]
    is_repeated = len(values) == 1 and len(starts) > 1 and rows.nunique() > 1
    if (edges and values <= edges | codes) or is_repeated:
        value = max(edges or values)
        number = np.format_float_positional(value, trim="-")
        band = f"{number}+" if value >= stops[-1] else f"<{number.lstrip('-')}"
        why = (
            "but its other cells are bands. If a sign was lost, write the band, such as "
            f"{band}. If the value is exact, write {number} to {number}"
        )
        if codes and not edges:
            why += f". If it is a code for no answer, give missing=[{number}]"
        cells.refuse([at for at in lone if lower[at] == value], why)
