"""Limits on a formula and its design, each checked before the work that it bounds."""

from coarse_pp.data.level_matrix import MOST_CELLS
from coarse_pp.errors import DataError

CHARACTERS = 50_000
NESTED_BRACKETS = 20
NESTED_OPERATIONS = 100
TERMS = 2_000
FACTORS_IN_A_TERM = 10
PRODUCTS_OF_TERMS = 500_000
DEGREE = 20
GROUP_TERMS = 20
EFFECTS_IN_A_GROUP = 12
GROUP_EFFECTS = 100_000
SMOOTHS = 30
SMOOTH_SIZE = 100
COLUMNS = 2_000
CELLS = MOST_CELLS


def refuse_over(count: float, limit: int, what: str) -> None:
    """Raise a `DataError` if there are too many of something."""
    if count > limit:
        raise DataError(f"The formula has more than the limit of {limit:,} {what}.")


def refuse_large_design(rows: int, columns: int, cause: str, sparse: int = 0) -> None:
    """Raise a `DataError` if a design is too large to build. Its `sparse` columns take no room."""
    if columns > COLUMNS or rows * (columns - sparse) > CELLS:
        raise DataError(
            f"The design would have {rows:,} rows and at least {columns:,} columns, because of "
            f"{cause}. The limits are {COLUMNS:,} columns and {CELLS:,} cells."
        )
