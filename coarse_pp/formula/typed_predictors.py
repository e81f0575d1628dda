"""Telling a predictor that is typed as limits or ranges from a factor."""

import numpy as np
import pandas as pd

from coarse_pp.data import words
from coarse_pp.errors import listing, refuse_rows
from coarse_pp.formula.table import LIKE_A_NUMBER, MOST_CODES

_AMOUNT = rf"{LIKE_A_NUMBER}\s*[a-zµ/]{{0,6}}"
_SIGN = "[<>≤≥]=?|under|over|below|above|less than|more than"
_LIMIT = rf"(?:{_SIGN})\s*{_AMOUNT}|n\.?d\.?|<\s*l?lo[dq]"
# Such a word may also be a level of a short scale, as "absent" is.
_WORD = rf"{words.NONDETECT}|{words.OVER_RANGE}"
_BAND = rf"{_AMOUNT}\s*(?:\+|(?:[-–]|to)\s*{_AMOUNT})|[(\[][^,]+,[^,]+[)\]]"


def holds_measurements(column: pd.Series) -> bool:
    """Tell whether a categorical column has too many fractions to have been meant as levels."""
    texts = pd.Series(list(map(str, column.cat.categories)), dtype="string[pyarrow]")
    return bool(texts.str.fullmatch(r"\s*-?\d*[.,]\d+\s*").sum() > MOST_CODES)


def refuse_typed_predictor(column: pd.Series, otherwise: str = "") -> None:
    """Refuse limits or ranges in a predictor, and show the option that models them.

    Where it may `otherwise` be a factor, bands alone are its levels, as are 0, 1, 2-3 and 4+.
    """
    cells = column.dropna().drop_duplicates()
    texts = pd.Series(list(map(str, cells)), dtype="string[pyarrow]").str.strip().str.lower()
    is_number = texts.str.fullmatch(LIKE_A_NUMBER).to_numpy(bool)
    is_limit, is_band = (texts.str.fullmatch(each).to_numpy(bool) for each in (_LIMIT, _BAND))
    is_word = np.zeros(len(texts), bool)
    if is_number.any():
        is_word[~is_number] = texts[~is_number].astype(object).str.fullmatch(_WORD)
    typed, numbers = cells[(is_limit | is_band | is_word) & ~is_number], texts[is_number]
    is_scale = len(numbers) <= MOST_CODES and numbers.str.isdigit().all() and not is_limit.any()
    is_mostly_numbers = 2 * column.isin(cells[is_number]).sum() >= column.count()
    is_factor = numbers.empty or is_scale or 2 * (len(typed) + len(numbers)) <= len(cells)
    if typed.empty or (otherwise and is_factor and not is_mostly_numbers):
        return
    family = "normal" if numbers.str.match("[-−]|0[.,0]*$").any() else "lognormal"
    why = (
        f"{column.name} holds {listing(map(repr, typed.tolist()))}, so it is a coarse predictor. "
        f"To model its true values, give their family, as in coarse={{{column.name!r}: {family!r}}}"
        f"{f'. {otherwise}' * bool(otherwise)}"
    )
    refuse_rows(column.isin(typed).to_numpy(), why, column.index)
