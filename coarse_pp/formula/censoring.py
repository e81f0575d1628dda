"""Checks that the limits of ``censored(...)`` are the limits at which the values were censored."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coarse_pp.data.intervals import finite_span
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError, name_rows
from coarse_pp.formula.syntax import Expression
from coarse_pp.formula.table import Table, is_categorical

# The codes for censoring in NADA, brms and R's survival.
_CODES = (-1, 0, 1, 2)
# Rows with more limits than this each have their own, so none can pile up at one.
_MOST_SHARED_LIMITS = 200
_NEIGHBOURS = 3
_DWARFS = 10  # rows in a pile, for each stray one that the limit does censor
_SLIGHT = 0.01  # of the values' range


def is_flag(column: pd.Series) -> bool:
    """Tell whether a column holds truth values, or nothing but words."""
    if is_categorical(column):
        numbers = pd.to_numeric(column.cat.categories.astype(str), errors="coerce")
        return bool(len(numbers) and numbers.isna().all())
    return pd.api.types.is_bool_dtype(column.dtype)


def holds_codes(values: Floats, limits: Floats, sign: int, is_named: bool) -> bool:
    """Tell whether lower limits, or with a `sign` of -1 upper ones, are really a status.

    Small whole numbers can be limits too, so the values must bear each of them out. The proof
    must be stronger where the argument is not named, since other tools put their flag there.
    """
    given = limits[np.isfinite(limits)]
    if not len(given) or not min(_CODES) <= given.min() < given.max() <= max(_CODES):
        return False
    codes = pd.unique(given)
    if not np.isin(codes, _CODES).all() or 1 not in np.abs(codes):
        return False
    is_on_limit, is_beyond = values == limits, sign * values < sign * limits
    each_censors = np.isin(codes, limits[is_on_limit | is_beyond]).all()
    stored_at_limits = is_on_limit.any() and not is_beyond.any()
    if not is_named:
        return not (each_censors and stored_at_limits)
    if 0 not in codes or each_censors:
        return False
    # Flagged rows hold their few detection limits, of which one may happen to be the flag's code.
    flagged, rest = (
        tie_share(values[rows]) for rows in ((limits != 0) & ~is_on_limit, limits == 0)
    )
    return not stored_at_limits or flagged > max(3 * rest, 0.2)


def tie_share(values: NDArray) -> float:
    """Return the chance that two of these values are equal, erring low where they are few."""
    counts = np.unique(values, return_counts=True)[1]
    return float(counts @ (counts - 1) / (len(values) + 2) ** 2)


def flag_error(y: Expression, flag: Expression) -> DataError:
    """Return the error for a flag in the place of a limit, with the calls that were meant."""
    call = f"flagged({y.source}, {flag.source}"
    return DataError(
        f"censored takes limits, but {flag.label} looks like a censoring flag. If it holds signs, "
        f"or marks nondetects by 1 or true, write {call}). For other marks, list them, as in "
        f"{call}, below=[0]) or {call}, above=[1]). If it does hold limits, name the argument "
        "lower= or upper=, and leave it blank where a row has no limit."
    )


def refuse_piles(
    table: Table, y: Expression, values: Floats, limits: Floats, is_blank: Mask, sign: int
) -> None:
    """Refuse values that pile up where a limit should have censored them, but does not.

    The limits are lower ones, or with a `sign` of -1 upper ones.
    """
    few = slice(None, None, len(limits) // 1000 + 1)
    if len(pd.unique(limits[few])) > _MOST_SHARED_LIMITS:
        return
    if sign < 0:
        values, limits = -values, -limits
    shared = limits[:1] if limits.min() == limits.max() else pd.unique(limits)
    shared = shared[np.isfinite(shared)]
    weights = np.broadcast_to(1.0 if table.weights is None else table.weights, len(table))

    def refuse(rows: Mask, pile: float, why: str) -> None:
        rows = rows & (values == pile)
        raise DataError(
            f"{y.label} is {sign * float(pile)!r} in {weights[rows].sum():,.10g} of the rows "
            f"({name_rows(rows, table.labels)}), {why}"
        )

    for limit in shared:
        # A few rows usually show that a limit censors too many for a pile to dwarf them.
        some = values[few][limits[few] == limit]
        most = np.unique(some[some > limit], return_counts=True)[1].max(initial=0)
        if np.count_nonzero(some <= limit) > most and (table.weights is None or few.step > 1):
            continue
        inside = (rows := limits == limit) & (values > limit)
        own, censored = values[inside], weights[rows & ~inside].sum()
        if not own.size or own.min() - limit > max(0.5, _SLIGHT * finite_span(own)):
            continue
        distinct, totals = _tally(own, weights[inside])
        at = int(totals[: 2 * _NEIGHBOURS].argmax())
        is_dwarfed = totals[at] >= _DWARFS * censored
        if is_dwarfed and _is_pile(totals, at, 1) and _is_just_inside(distinct[at:], limit):
            why = (
                f"just inside the limit {sign * limit:.10g}, which censors "
                f"{'far fewer' if censored else 'no row'}. If those rows are censored, give the "
                "limit as it is stored there. If not, leave the limit out."
            )
            refuse(rows, distinct[at], why)
    if is_blank.any() and (rows := is_blank & np.isin(values, shared)).any():
        distinct, totals = _tally(values[is_blank], weights[is_blank])
        for at in np.searchsorted(distinct, np.unique(values[rows])):
            if _is_pile(totals, at, len(shared)):
                why = (
                    "whose limit is blank, although that is the limit of other rows. If they are "
                    f"censored, fill in their limit. If not, give them the limit {-sign * np.inf}."
                )
                refuse(is_blank, distinct[at], why)


def _tally(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    distinct, which = np.unique(values, return_inverse=True)
    return distinct, np.bincount(which, weights).astype(float)


def _is_pile(totals: Floats, at: int, places: int) -> bool:
    """Tell whether a value is far more common than its neighbours, allowing for several tries."""
    others = np.r_[totals[max(at - _NEIGHBOURS, 0) : at], totals[at + 1 : at + 1 + _NEIGHBOURS]]
    return bool(totals[at] >= 3 * others.max(initial=1) + int(np.log2(places)))


def _is_just_inside(distinct: Floats, limit: float) -> bool:
    """Tell whether the first of some sorted values is the limit, rounded or slightly moved."""
    gap = distinct[0] - limit
    decimals = len(np.format_float_positional(distinct[0]).partition(".")[2])
    # Values on a grid start one step from a limit, as whole numbers above 0 do.
    is_one_step = np.isclose(np.diff(distinct[:2]), gap, atol=0).any()
    return gap < 0.499 * 10.0**-decimals or (
        gap <= _SLIGHT * finite_span(distinct) and not is_one_step
    )
