"""Finding the rows that sum up other rows, by their labels and by their arithmetic."""

import re
from collections.abc import Callable
from decimal import Decimal
from math import gcd

import numpy as np

from coarse_pp.data.tables.scan import Scan
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError

type Statistic = Callable[[Floats], float]

_TOTAL = (
    r"((sub[- ]?|grand |sous-)?totals?|totaal|totale|sum|(zwischen)?summe|somme|(ins)?gesamt|"
    r"gesamtergebnis|mean|average|mittelwert|count|l?lo[dq]|mdl|detection limit) ?:?"
)
# These are also a level ("Total nitrogen", "All"), a name or a state, so the numbers must agree.
_POSSIBLE = (
    r"(.{0,30}\b)?((sub)?totals?|sum|mean|average|avg|overall|all)\b.{0,30}|"
    r"(median|min|max|minimum|maximum|sd|st\.? ?dev|std\.?( dev\.?)?|standard deviation|n|count):?"
)
_MEAN = re.compile(r"mean|average|avg|mittelwert")
# Alone, one of these too often agrees by chance. They count in a block of summaries.
_STATISTICS: dict[str, Statistic] = {
    "median": np.median,
    "min(imum)?": np.min,
    "max(imum)?": np.max,
    "sd|st.*dev.*|std.?": lambda values: np.std(values, ddof=1),
    "n|count": len,
}
_MOST_WORDS = 4  # A row with more cells of text describes an observation.
_MOST_LABELLED = 5000  # With more such rows, the label is a factor's level.
# A row is taken for a total if a row of data would match the others this rarely by coincidence.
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
    values[(abs(values) > 1e100) | ((abs(values) < 1e-100) & (values != 0))] = np.nan
    labels = scan.matching(f"{_TOTAL}|{_POSSIBLE}")
    labels &= (~scan.is_number & ~scan.is_missing).sum(axis=0) <= _MOST_WORDS
    # A word that most rows carry describes the data, as "Total" does a sample's fraction.
    labels &= labels.sum(axis=1, keepdims=True) <= min(size // 2 + 3, _MOST_LABELLED)
    is_data = ~labels.any(axis=0)
    found = np.zeros(size, bool)
    if is_data.any() and not is_data.all():
        found = _labelled(scan, values, labels)
    if not found.any():
        found = _subtotals(scan, values)
    for rows in ([size - 1], [size - 2, size - 1], [0]):
        is_data = np.ones(size, bool)
        is_data[rows] = False
        if not found.any() and all(_is_unlabelled(scan, values, row, is_data) for row in rows):
            found[rows] = True
    return found


def _subtotals(scan: Scan, values: Floats) -> Mask:
    """Find rows with a blank for a label, if there are several and each sums the rows above it."""
    is_label = ~scan.is_number[:50].any(axis=1)
    for is_blank in scan.is_missing[:50][is_label]:
        rows = np.flatnonzero(is_blank)
        groups = map(slice, [0, *rows + 1], rows)
        sums = (
            _agrees(values[:, row], values[:, group], [np.sum])
            # The last row may be the total of all.
            or (
                row == len(is_blank) - 1 and _agrees(values[:, row], values[:, ~is_blank], [np.sum])
            )
            for row, group in zip(rows, groups, strict=False)
        )
        if len(rows) > 1 and all(sums):
            return is_blank
    return np.zeros(values.shape[1], bool)


def _labelled(scan: Scan, values: Floats, labels: Mask) -> Mask:
    """Check each labelled row against the rows above it, those below it, and all rows."""
    is_data, is_total = ~labels.any(axis=0), scan.matching(_TOTAL)
    data = np.flatnonzero(is_data)
    runs = np.split(data, np.flatnonzero(np.diff(data) > 1) + 1)
    above, below = {run[-1] + 1: run for run in runs}, {run[0] - 1: run for run in runs}
    by_label: dict[str, dict[int, bool]] = {}
    for row in np.flatnonzero(~is_data).tolist():
        label = scan.block.cell(int(np.argmax(labels[:, row])), row).lower().rstrip(": ")
        is_outside = not data[0] < row < data[-1] and min(row, len(is_data) - row) < 20
        groups = [side[row] for side in (above, below) if row in side] + [data] * int(is_outside)
        rules = _rules(label, values[:, row])
        agrees = any(_agrees(values[:, row], values[:, group], rules) for group in groups)
        by_label.setdefault(label, {})[row] = agrees
    found = np.zeros(len(is_data), bool)
    # One agreement among many rows of a level is a coincidence.
    agreed = {label for label, rows in by_label.items() if 2 * sum(rows.values()) > len(rows)}
    is_always_filled = ~scan.is_missing[:, data].any(axis=1)
    for label, rows in by_label.items():
        row, is_weak = min(rows), _statistic(label) is not None
        is_last = len(rows) == 1 and row > data[-1]
        if label in agreed and (not is_weak or (is_last and len(agreed) > 1)):
            found[list(rows)] = True
        elif is_total[:, row].any():
            have_gaps = scan.is_missing[is_always_filled][:, list(rows)].any(axis=0).all()
            if is_last or (len(rows) == 1 and row < data[0]) or have_gaps:
                raise DataError(
                    f"Row {scan.block.rows[row]} is marked {label.capitalize()!r}, so it may not "
                    "be an observation. Remove it or, if it is one, keep it with --keep-totals "
                    "(keep_totals=True)."
                )
    # A group of one row proves nothing by itself, but follows the other subtotals.
    for label, rows in by_label.items():
        if found.any() and "total" in label:
            for row in (each for each in rows if len(above.get(each, ())) == 1):
                is_blank = np.isnan(values[:, row])
                found[row] |= ((values[:, row] == values[:, row - 1]) | is_blank).all()
    return found


def _statistic(label: str) -> Statistic | None:
    return next((rule for name, rule in _STATISTICS.items() if re.fullmatch(name, label)), None)


def _rules(label: str, row: Floats) -> list[Statistic]:
    """List what a row may hold. A whole number is too easily a rounded mean, unless it says so."""
    if own := _statistic(label):
        return [own]
    return [np.sum, np.mean] if _MEAN.search(label) or (row % 1 > 0).any() else [np.sum]


def _agrees(row: Floats, group: Floats, rules: list[Statistic]) -> bool:
    """Tell whether a row holds a statistic of a group, in half the columns that can show it."""
    verdicts = []
    for value, column in zip(row[:50], group, strict=False):
        others = column[~np.isnan(column)]
        if np.isfinite(value) and len(others) > 1 and (others != value).any():
            verdicts.append(any(_rounds_to(rule(others), value) for rule in rules))
    return any(verdicts) and 2 * sum(verdicts) >= len(verdicts)


def _unit(value: float) -> float:
    """Give the place value of a number's last digit."""
    exponent = Decimal(f"{value:.12g}").as_tuple().exponent
    return 10.0 ** int(exponent)


def _rounds_to(exact: float, shown: float) -> bool:
    return abs(exact - shown) <= 0.5001 * _unit(shown)


def _is_odd(scan: Scan, row: int, is_data: Mask) -> bool:
    """Tell whether a row breaks a habit of all the others, as the label of a total does."""
    others = np.flatnonzero(is_data)[:200]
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


def _is_unlabelled(scan: Scan, values: Floats, row: int, is_data: Mask) -> bool:
    """Tell whether a row's numbers are the others' sums or means, beyond coincidence."""
    chances: list[tuple[float, bool]] = []
    misses = 0
    for column in values[np.isfinite(values[:, row])][:50]:
        others = column[is_data & ~np.isnan(column)]
        if len(others) < 3 or (others == column[row]).all():
            continue
        if match := _coincidence(column[row], others):
            chances.append(match)
        else:
            misses += 1
    if not chances or misses > len(chances):
        return False
    chance = float(np.prod([each for each, _ in chances]))
    if all(is_ordinary for _, is_ordinary in chances):
        chance *= 1000  # Many real rows lie at the mean, and totals that do are few.
    if _is_odd(scan, row, is_data):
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
        return step / abs(value) / 2.0 ** min(len(sample) - 3, 20), False
    if is_sum:
        return step / abs(value), True
    chance = max(unit, step) / (2.5 * others.std() + unit)
    return (chance * unit / step / 10, False) if unit < finest else (chance, True)
