"""``dilution(mic)`` and ``titre(column)``: readings from a series of dilutions."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.spellings import normalise
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, listing, refuse_rows

_SECOND_DRUG = r"(?<=[0-9]) ?/ ?[0-9.,]*[0-9]"
# An instrument may print susceptible, intermediate or resistant after the MIC.
_NOT_THE_MIC = re.compile(rf"{_SECOND_DRUG}|(?<=[0-9]) ?\(?(?:[sir]|sdd)\)?$")
_ONE_IN = re.compile(r"(?<![0-9.,])1 ?(?:[:/∶]|in) ?(?=[0-9])")  # noqa: RUF001
_NOT_THE_TITRE = re.compile(rf"{_ONE_IN.pattern}|(?<=[0-9]),(?=[0-9]{{3}}\b)")
# How far a printed step may be from the true one: 0.12 for 0.125, and 0.006 for 0.0055.
_MOST_ERROR, _MOST_OF_A_STEP = 0.1, 0.25
_MOST_ANCHORS = 50
_FEW = 0.05  # So small a share of stray readings are slips, and no sign of another series.


@dataclass(frozen=True)
class Dilutions:
    """A series in which each step is `factor` times the last.

    A MIC is the first step that stops growth, so the truth lies just below it. A titre is the
    last step that reacts, so the truth lies just above it.
    """

    factor: float
    is_titre: bool

    def plain(self, cells: pd.Series) -> pd.Series:
        """Take the ``1:`` from a titre, or the second drug from a MIC such as ``8/4``."""
        codes, distinct = pd.factorize(cells)
        given = distinct.tolist()
        texts = {at: normalise(cell) for at, cell in enumerate(given) if isinstance(cell, str)}
        pattern = _NOT_THE_TITRE if self.is_titre else _NOT_THE_MIC
        marked = {at: text for at, text in texts.items() if pattern.search(text)}
        ratios = {ratio[0] for text in marked.values() if (ratio := re.search("[0-9].*", text))}
        if not self.is_titre and len(ratios) > 1 and all(map(_ONE_IN.match, ratios)):
            raise DataError(
                f"{cells.name} holds {given[min(marked)]!r} and the like, which are not pairs of "
                f"drugs. If they are titres, write titre({cells.name}). If they are fractions, "
                "write them as decimals."
            )
        plain = [pattern.sub("", marked[at]) if at in marked else c for at, c in enumerate(given)]
        return pd.Series(np.array([*plain, None], object)[codes], cells.index, name=cells.name)

    def widen(self, readings: Intervals, name: str, labels: pd.Index) -> Intervals:
        """Return the true values that give these readings.

        A strict sign is read as the other one where that gives the wider set: laboratories
        write ``<0.5`` for a MIC at their lowest step, and ``>1:640`` for a titre at their highest.
        """
        ends = np.array([readings.lower, readings.upper])
        refuse_rows((ends[1] <= 0), f"{name} is not above 0, as every dilution is", labels)
        is_given = np.isfinite(ends) & (ends > 0)
        steps = self._steps(ends[:, readings.is_exact].ravel(), ends[is_given])
        places = np.searchsorted(printed := np.unique(ends[is_given]), ends[is_given])
        snapped, moved = (ends.copy() for _ in range(2))
        snapped[is_given] = steps[0][places]
        moved[is_given] = steps[1][places]
        stray = readings.is_exact & np.isnan(snapped[0])
        if stray.any():
            how = "Give the series' factor=, such as sqrt(2) for half steps"
            how = how if stray.mean() > _FEW else "Correct it, or list it in missing="
            why = (
                f"{name} is {listing(f'{each:g}' for each in np.unique(ends[0, stray]))}, which is "
                f"not in one series with {printed[np.isfinite(steps[0])][-1]:g} by steps of a "
                f"factor of {self.factor:g}. {how}"
            )
            refuse_rows(stray, why, labels)
        # A limit of the test need not be one of its steps.
        shift = self.factor if self.is_titre else 1 / self.factor
        snapped = np.where(np.isnan(snapped), ends, snapped)
        moved = np.where(np.isnan(moved), ends * shift, moved)
        side = int(self.is_titre)
        snapped[side] = np.where(readings.includes[side], moved[side], snapped[side])
        return Intervals(
            *snapped,
            includes_lower=self.is_titre,
            includes_upper=not self.is_titre,
            row_labels=labels,
        )

    def _steps(self, readings: Floats, ends: Floats) -> Floats:
        """Return the true step for each distinct end, and the next one, or NaN if it is none."""
        printed, step = np.unique(ends), np.log(self.factor)
        tolerance = min(_MOST_ERROR, _MOST_OF_A_STEP * step)
        exact = np.isin(printed, readings) if len(readings) else np.ones(len(printed), bool)

        def powers(anchor: float) -> Floats:
            found = np.log(printed / anchor) / step
            return np.where(
                np.abs(found - np.rint(found)) * step <= tolerance, np.rint(found), np.nan
            )

        # Large steps are printed in full. Small ones, and half steps, are rounded from a series
        # through 1.
        largest = printed[exact][::-1][:_MOST_ANCHORS].tolist()
        is_in_full = self.factor.is_integer() and max(largest, default=0) >= 1
        anchors = [*largest, 1.0] if is_in_full else [1.0, *largest]
        anchor = max(anchors, key=lambda each: np.isfinite(powers(each))[exact].sum())
        return anchor * self.factor ** (
            np.add.outer([0, 1 if self.is_titre else -1], powers(anchor))
        )
