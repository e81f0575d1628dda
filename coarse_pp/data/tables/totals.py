"""Finding the rows that sum up other rows, by their labels and by their arithmetic."""

import re
from collections.abc import Callable
from decimal import Decimal
from math import gcd

import numpy as np

from coarse_pp.data.tables.scan import Scan
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError

_CERTAIN = r"(.*\b)?(sub[- ]?|grand |sous-)totals?(\b.*)?|zwischensumme|gesamtergebnis"
_TOTAL = r"(totals?|totaal|totale|sum|summe|somme|gesamt|insgesamt|mean|average|mittelwert) ?:?"
# These are also a level ("Total nitrogen", "All"), a name or a state, so the numbers must agree.
_POSSIBLE = (
    r"(.*\b)?(totals?|sum|mean|average|avg|overall|all)\b.*|"
    r"(median|min|max|minimum|maximum|sd|st\.? ?dev|std\.?( dev\.?)?|standard deviation|n|count):?"
)
_STATISTICS: dict[str, Callable[[Floats], float]] = {
    "median": np.median,
    "min": np.min,
    "max": np.max,
    "s[dt]": lambda values: np.std(values, ddof=1),
    "n$|count": len,
}
_MOST_LABELLED = 5000  # With more such rows, the label is a factor's level.
_CHANCE = 0.02


class TotalsWarning(UserWarning):
    """Rows of a file were left out, because they sum up its other rows."""


def find_totals(scan: Scan) -> Mask:
    """Mark totals, subtotals and means, and refuse a row that may or may not be one."""
    size = len(scan.block.rows)
    if size < 3:
        return np.zeros(size, bool)
    has_commas = (scan.is_number & np.isnan(scan.numbers["."])).any(axis=1)
    values = np.where(has_commas[:, None], scan.numbers[","], scan.numbers["."])
    values = values[scan.is_number.any(axis=1)]
    values[np.isinf(values)] = np.nan
    labels = scan.matching(f"{_CERTAIN}|{_TOTAL}|{_POSSIBLE}")
    found = np.zeros(size, bool)
    if labels.any():
        found = _labelled(scan, values, labels)
    for row in (size - 1, 0):
        if not found.any() and _is_unlabelled(scan, values, row):
            found[row] = True
    return found


def _labelled(scan: Scan, values: Floats, labels: Mask) -> Mask:
    found = scan.matching(_CERTAIN).any(axis=0)
    is_total = scan.matching(_TOTAL)
    # A word that most rows carry describes the data, as "Total" does a sample's fraction.
    labels = labels & (2 * labels.sum(axis=1, keepdims=True) <= labels.shape[1] + 4)
    is_data = ~labels.any(axis=0) & ~found
    if not is_data.any():
        return np.zeros_like(found)
    candidates = np.flatnonzero(~is_data)[:_MOST_LABELLED]
    data = np.flatnonzero(is_data)
    runs = np.split(data, np.flatnonzero(np.diff(data) > 1) + 1)
    ending, starting = {run[-1] + 1: run for run in runs}, {run[0] - 1: run for run in runs}
    everything, by_label = values[:, data], {}
    for row in candidates[~found[candidates]]:
        column = int(np.argmax(labels[:, row]))
        label = scan.block.cell(column, row).lower()
        is_outside = not data[0] < row < data[-1]
        groups = [values[:, run] for run in (ending.get(row), starting.get(row)) if run is not None]
        groups += [everything] * is_outside
        own = [rule for start, rule in _STATISTICS.items() if re.match(start, label)]
        agrees = any(_agrees(values[:, row], group, own or [np.sum, np.mean]) for group in groups)
        by_label.setdefault((column, label), []).append((row, agrees and (is_outside or not own)))
    for (column, label), rows in by_label.items():
        # One agreement among many rows of a level is a coincidence.
        if 2 * sum(agrees for _, agrees in rows) > len(rows):
            is_weak = any(re.match(start, label) for start in _STATISTICS)
            if not is_weak or (len(rows) == 1 and len(by_label) > 1):
                found[[row for row, _ in rows]] = True
            continue
        row = rows[0][0]
        is_apart = not data[0] < row < data[-1] or _is_odd(scan, row, is_data)
        if len(rows) == 1 and is_total[column, row] and is_apart:
            raise DataError(
                f"Row {scan.block.rows[row]} is marked {scan.block.cell(column, row)!r}, so it may "
                "not be an observation. Remove it or, if it is one, keep it with --keep-totals "
                "(keep_totals=True)."
            )
    return found


def _agrees(row: Floats, group: Floats, rules: list[Callable[[Floats], float]]) -> bool:
    """Tell whether a row holds a statistic of a group's rows, in a column where they vary."""
    for value, column in zip(row[:50], group, strict=False):
        others = column[~np.isnan(column)]
        if np.isfinite(value) and len(others) > 1:
            rules_here = rules if np.ptp(others) else [r for r in rules if r(others) != others[0]]
            if any(_rounds_to(rule(others), value) for rule in rules_here):
                return True
    return False


def _unit(value: float) -> float:
    """Give the place value of a number's last digit."""
    exponent = Decimal(f"{value:.12g}").as_tuple().exponent
    return 10.0 ** int(exponent)


def _rounds_to(exact: float, shown: float) -> bool:
    return abs(exact - shown) <= 0.5001 * _unit(shown)


def _is_odd(scan: Scan, row: int, is_data: Mask) -> bool:
    """Tell whether a row breaks a habit of all the others, as the label of a total does."""
    others = np.flatnonzero(is_data)
    others = others[others != row][:200]
    is_blank, is_number = scan.is_missing, scan.is_number
    if (is_blank[:, row] & ~is_blank[:, others].any(axis=1)).any():
        return True
    for column in np.flatnonzero(~is_number[:, row] & ~is_blank[:, row])[:50]:
        own, *cells = (scan.block.cell(column, each) for each in (row, *others))
        has_digits = [bool(re.search(r"\d", cell)) for cell in (own, *cells)]
        is_new_level = own not in cells and 2 * len(set(cells)) <= len(cells)
        is_long = len(own) > 2 * max(map(len, cells))
        if is_new_level or is_long or (all(has_digits[1:]) and not has_digits[0]):
            return True
    return False


def _is_unlabelled(scan: Scan, values: Floats, row: int) -> bool:
    """Tell whether a row's numbers are the others' sums or means, beyond coincidence."""
    chances: list[tuple[float, bool]] = []
    misses = 0
    for column in values[np.isfinite(values[:, row])][:50]:
        others = np.delete(column, row)
        others = others[~np.isnan(others)]
        if len(others) < 3 or (others == column[row]).all():
            continue
        if chance := _coincidence(column[row], others):
            chances.append(chance)
        else:
            misses += 1
    if not chances or misses > len(chances):
        return False
    chance = float(np.prod([each for each, _ in chances]))
    if all(is_ordinary for _, is_ordinary in chances):
        chance *= 1000  # Many real rows lie at the mean, and totals that do are few.
    if _is_odd(scan, row, np.ones(values.shape[1], bool)):
        return chance * (1 if misses else 0.001) < _CHANCE
    return not misses and chance < _CHANCE


def _coincidence(value: float, others: Floats) -> tuple[float, bool] | None:
    """Estimate the chance that an observation equals this sum or mean, if the value is one.

    The second answer says whether the value would pass for an observation.
    """
    total, unit = others.sum(), _unit(value)
    is_sum = abs(total - value) <= 1e-9 * abs(value) and value != 0
    if not is_sum and not _rounds_to(others.mean(), value):
        return None
    sample = [each for each in others[:200].tolist() if each]
    finest = min(map(_unit, sample), default=1.0)
    step = finest * max(gcd(*(round(each / finest) for each in sample)), 1)
    # In a series of doublings, such as 1, 1, 2, 4, 8, each value is the sum of those before it.
    if is_sum and abs(value) > 2 * abs(others).max():
        return step / abs(value) / 2.0 ** min(np.count_nonzero(others) - 3, 20), False
    if is_sum:
        return step / abs(value), True
    chance = max(unit, step) / (2.5 * others.std() + unit)
    return (chance * unit / step / 10, False) if unit < finest else (chance, True)
