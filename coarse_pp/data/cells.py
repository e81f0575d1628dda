"""How people type numbers and missing values in the cells of a table."""

import unicodedata
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from coarse_pp.errors import DataError

type Role = Literal["value", "label", "text", "raw"]

MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>"]
# These could be levels of a factor ("Na", "-"), so they are missing only among numbers.
MISSING_NUMBER = [*{word.lower() for word in MISSING}, "n.a.", ".", "-", "--", "–", "—", "?"]
MARKS = ".,"
_OTHER_MARK = {".": ",", ",": "."}
FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_SPACERS = " '\u2019\u00a0\u202f\u2009"
# An accent may be saved as part of its letter or after it, and the two look the same.
composed = partial(unicodedata.normalize, "NFC")


def number_pattern(mark: str) -> str:
    """Give a regular expression for a lower-case number with this decimal mark."""
    spacer = f"[{_OTHER_MARK[mark]}{_SPACERS}]"
    grouped = f"[1-9][0-9]{{0,2}}(?:{spacer}[0-9]{{3}})+"
    digits = f"(?:(?:{grouped}|[0-9]+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    return f"(?:[-+−]?(?:{digits}(?:e[-+−]?[0-9]+)?|inf|infinity|∞))"


ANY_NUMBER = f"(?:{'|'.join(map(number_pattern, MARKS))})"


def plain_numbers(typed: pd.Series, mark: str) -> np.ndarray:
    """Read text that matches `number_pattern`."""
    # Arrow rounds correctly, which pandas' own parser does not.
    return respelled(typed, mark).astype("float64[pyarrow]").to_numpy(float)


def respelled(typed: pd.Series, mark: str) -> pd.Series:
    """Write text that matches `number_pattern` as Python writes numbers."""
    plain = typed.str.replace(f"[{_OTHER_MARK[mark]}{_SPACERS}+]", "", regex=True)
    for spelling, usual in [(mark, "."), ("−", "-"), ("∞", "inf")]:
        plain = plain.str.replace(spelling, usual, regex=False)
    return plain


def refuse_doubt(frame: pd.DataFrame, name: str) -> None:
    """Refuse a column that `read_table` left unread, unless it has been converted since."""
    if (why := frame.attrs.get("doubts", {}).get(name)) and frame[name].dtype == object:
        raise DataError(why)
