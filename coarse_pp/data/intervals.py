"""Observations that are intervals of the real line."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from coarse_pp.data.numbers import as_ends
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError, refuse_rows


class Ends:
    """What intervals and boxes share: rows of values, each between a lower and an upper end."""

    def __init__(self, lower: Floats, upper: Floats) -> None:
        self._bounds = np.array(np.broadcast_arrays(lower, upper), order="C")
        self._bounds.flags.writeable = False

    @property
    def lower(self) -> Floats:
        """The lower ends, -inf where open. Their shape is (n,) for intervals, (n, d) for boxes."""
        return self._bounds[0]

    @property
    def upper(self) -> Floats:
        """The upper ends, of the same shape, inf where open."""
        return self._bounds[1]

    @property
    def is_exact(self) -> Mask:
        """Whether each row, or each coordinate of a box, is a single value."""
        return self.lower == self.upper

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape as an array, (n, 2) or (n, d, 2), by which scikit-learn selects rows."""
        return *self.lower.shape, 2

    def __len__(self) -> int:
        return self._bounds.shape[1]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray:
        return np.array(np.moveaxis(self._bounds, 0, -1), dtype=dtype, order="C")


class Intervals(Ends):
    """Immutable observations, each an interval (lower, upper] that holds the true value.

    Parameters
    ----------
    lower, upper : array_like
        The ends, which broadcast to one dimension. An open end is infinite, NaN or None.
        Equal ends are an exact value. For counts, a range includes both of its ends. Durations
        are read in days.
    includes_lower, includes_upper : bool or array_like
        Whether each end is itself a possible value. This matters only for counts.
    row_labels : sequence, optional
        What error messages call the rows. By default, their positions from 0.

    Raises
    ------
    DataError
        If an end is not a number, or an interval holds no value.

    Examples
    --------
    A value below 0.05, an exact 0.3, and a value between 1 and 2:

    >>> cp.Intervals([None, 0.3, 1], [0.05, 0.3, 2]).lower
    array([-inf,  0.3,  1. ])
    """

    def __init__(
        self,
        lower: ArrayLike,
        upper: ArrayLike,
        *,
        includes_lower: ArrayLike = True,
        includes_upper: ArrayLike = True,
        row_labels: Sequence[Any] | NDArray | None = None,
    ) -> None:
        lower, upper = as_ends(lower, "lower ends", -np.inf), as_ends(upper, "upper ends", np.inf)
        if len(lower) != len(upper) and 1 not in (len(lower), len(upper)):
            raise DataError(f"There are {len(lower)} lower ends but {len(upper)} upper ends.")
        super().__init__(lower, upper)
        self._includes = [
            np.broadcast_to(np.array(flags, dtype=bool), len(self))
            for flags in (includes_lower, includes_upper)
        ]
        refuse_rows(self.lower > self.upper, "the lower end is above the upper end", row_labels)
        refuse_rows(self.is_exact & np.isinf(self.lower), "the value is infinite", row_labels)

    @staticmethod
    def parse(
        cells: Any,
        *,
        gaps: str | None = None,
        nondetect: ArrayLike | None = None,
        missing: str | float | Iterable[str | float] | None = None,
        decimal: str | None = None,
        counts: bool = False,
    ) -> "Intervals":
        """Read values and ranges as people write them, such as ``<0.05``, ``10-20k`` or ``65+``.

        Parameters
        ----------
        cells : sequence, or pandas or Polars column
            Text, numbers or pandas intervals. A missing cell becomes an unbounded row.
        gaps : {"floor", "round", "keep"}, optional
            What bands such as 10-19 and 20-29 mean: 10 to 20, 9.5 to 19.5, or 10 to 19.
            Whole numbers among such bands were rounded in the same way. A gap of under 1% of a
            band's width is closed without it.
        nondetect : float or array_like, optional
            The limit that ``ND`` and the like are below, for all rows or for each.
        missing : str, float or a list of them, optional
            Words or codes that stand for an unknown value, such as ``"Refused"``.
        decimal : {".", ","}, optional
            The decimal mark, needed when the cells leave it in doubt.
        counts : bool
            Whether the values are counts. Then bands have no gaps, and `as_counts` is applied.

        Raises
        ------
        DataError
            If a cell cannot be read, or can be read in two ways. It names the option to give.

        Examples
        --------
        >>> cp.Intervals.parse(["Under $25,000", "$25,000 to $49,999", "$50k+"]).upper
        array([25000., 50000.,    inf])
        """
        from coarse_pp.data.parsing import as_column, blank_out, parse_ends  # slow to import

        column = blank_out(as_column(cells), missing)
        ends = parse_ends(column, counts=counts, gaps=gaps, nondetect=nondetect, decimal=decimal)
        return Intervals(**ends).as_counts(column.index) if counts else Intervals(**ends)

    @property
    def includes(self) -> Mask:
        """Whether each lower and each upper end is itself a possible value, stacked."""
        return np.array(self._includes)

    def included_ends(self) -> tuple[Floats, Floats]:
        """Return the ends, with each that its text excludes moved to the next whole number."""
        return (
            np.where(self._includes[0], self.lower, np.floor(self.lower) + 1),
            np.where(self._includes[1], self.upper, np.ceil(self.upper) - 1),
        )

    def as_counts(self, row_labels: Any = None, what: str = "count") -> "Intervals":
        """Return the least and the greatest count in each row: ``<3`` becomes 0 to 2.

        Parameters
        ----------
        row_labels : sequence, optional
            What error messages call the rows.
        what : str
            What they call an end.

        Raises
        ------
        DataError
            If an included end is negative or fractional, or a row holds no count.
        """
        for ends, included in zip(self._bounds, self._includes, strict=True):
            stated = included & np.isfinite(ends)
            refuse_rows(stated & (ends < 0), f"the {what} is negative", row_labels)
            fractional = stated & (ends != np.floor(ends))
            refuse_rows(fractional, f"the {what} is not a whole number", row_labels)
        lower, upper = self.included_ends()
        lower = np.maximum(lower, 0)
        refuse_rows(lower > upper, "the range holds no count", row_labels)
        return Intervals(lower, upper)

    def cut(self, window: "Intervals", counts: bool = False, row_labels: Any = None) -> "Intervals":
        """Return the part of each row that lies in its truncation window.

        Parameters
        ----------
        window : Intervals
            One window, or one for each row. An exact value may lie on either of its ends.
        counts : bool
            Whether both are ranges of counts, as `as_counts` gives them.
        row_labels : sequence, optional
            What error messages call the rows.

        Raises
        ------
        DataError
            If a row lies wholly outside its window.
        """
        lower, upper = np.maximum(self.lower, window.lower), np.minimum(self.upper, window.upper)
        outside = np.where(self.is_exact | counts, lower > upper, lower >= upper)
        why = "the outcome lies outside the truncation window, so it could not have been observed"
        refuse_rows(outside, why, row_labels)
        low, high = self.includes | [lower != self.lower, upper != self.upper]
        return Intervals(lower, upper, includes_lower=low, includes_upper=high)

    def _narrowed(self, lower: Floats, upper: Floats) -> "Intervals":
        """Return other ends, with whatever else was seen of the true values."""
        return Intervals(lower, upper)

    def kinds(self, floor: float = -np.inf, ceiling: float = np.inf) -> dict[str, Mask]:
        """Sort the rows by what they say about the true value.

        Parameters
        ----------
        floor, ceiling : float
            The least and the greatest possible value. An end at or beyond one is open.

        Returns
        -------
        dict
            A mask of the rows for each of ``exact``, ``interval``, ``left-censored``,
            ``right-censored`` and ``unbounded``.
        """
        inexact = ~self.is_exact
        has_lower, has_upper = self.lower > floor, self.upper < ceiling
        return {
            "exact": self.is_exact,
            "interval": inexact & has_lower & has_upper,
            "left-censored": inexact & ~has_lower & has_upper,
            "right-censored": inexact & has_lower & ~has_upper,
            "unbounded": ~has_lower & ~has_upper,
        }

    def __getitem__(self, rows: Any) -> "Intervals":
        if not isinstance(rows, slice):
            lower, upper = (flags[rows] for flags in self._includes)
            return Intervals(
                self.lower[rows], self.upper[rows], includes_lower=lower, includes_upper=upper
            )
        part = object.__new__(Intervals)  # A slice needs no copy and no check.
        part._bounds, part._includes = (
            self._bounds[:, rows],
            [each[rows] for each in self._includes],
        )
        return part

    def __repr__(self) -> str:
        counts = [f"{mask.sum():,} {kind}" for kind, mask in self.kinds().items() if mask.any()]
        return f"Intervals({', '.join(counts)})"


def snap_ends(lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Make equal the ends that only rounding sets apart, as it does 0.1 + 0.05 and 0.2 - 0.05.

    Otherwise neighbouring bins overlap in slivers, which a free distribution would fill.
    """
    if narrowest := _narrowest(lower, upper):
        lower, upper = _snapped([lower, upper], narrowest, lambda ends: 0.0)
    return lower, upper


def snap_ties(lower: Floats, upper: Floats, *limits: Floats) -> list[Floats]:
    """Do as `snap_ends` does, and also restore the ties that a subtraction has broken.

    55.6 - 55.3 and 60.4 - 60.1 differ as floats, which would put one event before the other.
    """
    narrowest = _narrowest(snap_to(lower, upper), upper)
    return _snapped([lower, upper, *limits], narrowest, subtraction_error)


def subtraction_error(values: Floats, span: float | None = None) -> Floats:
    """Return how far each value may be off, if it is a difference of much larger numbers.

    The values' `span` bounds it, so that those far from 0, such as timestamps, stay distinct.
    """
    return 1e-9 * np.minimum(np.abs(values), finite_span(values) if span is None else span)


def finite_span(values: Floats) -> float:
    """Return the distance from the least finite value to the greatest, or 0 if there are none."""
    is_finite = np.isfinite(values)
    finite = values if is_finite.all() else values[is_finite]
    return float(np.ptp(finite)) if len(finite) else 0.0


def snap_to(values: Floats, marks: Floats) -> Floats:
    """Move each value onto its own mark, such as a limit, if only a subtraction sets them apart."""
    span = finite_span(values)
    with np.errstate(invalid="ignore"):
        gaps = np.abs(values - marks)
    if not (near := (gaps > 0) & (gaps <= 1e-9 * span)).any():
        return values
    return np.where(near & (gaps <= subtraction_error(values, span)), marks, values)


def _narrowest(lower: Floats, upper: Floats) -> float:
    """Return the width of the narrowest bin, or 0 if there is none."""
    is_bin = np.isfinite(lower) & np.isfinite(upper) & (lower < upper)
    return float(np.min(upper[is_bin] - lower[is_bin])) if is_bin.any() else 0.0


def _snapped(parts: list[Floats], narrowest: float, error: Callable[[Floats], Any]) -> list[Floats]:
    ends, places = np.unique(np.concatenate(parts), return_inverse=True)
    noise = 1e-15 * np.abs(ends) + 1e-11 * narrowest + error(ends)
    noise = np.minimum(noise, 1e-3 * narrowest or np.inf)
    is_new = np.append(True, (np.diff(ends) > noise[1:]) | np.isinf(ends[1:]))
    snapped = ends[is_new][np.cumsum(is_new) - 1][places]
    return np.split(snapped, np.cumsum([len(part) for part in parts[:-1]]))
