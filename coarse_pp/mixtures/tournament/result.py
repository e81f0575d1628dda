"""A tournament's winner, and the evidence for it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.errors import require_shares


@dataclass(frozen=True)
class Guarantee:
    """With chance ``confidence``, the winner's distance is at most ``factor * best + slack``.

    Distances are total variation from the true distribution, and ``best`` is the least among the
    candidates. The slack is the sum of its parts: ``sampling``, ``masses`` and ``merging``.
    """

    factor: int
    confidence: float
    sampling: float
    masses: float
    merging: float

    @property
    def slack(self) -> float:
        """The whole additive term. At 1 or more, the guarantee says nothing."""
        return self.sampling + self.masses + self.merging

    def bound(self, best: float) -> float:
        """Return the most that the winner's distance can be, given the best candidate's."""
        return min(self.factor * best + self.slack, 1.0)


@dataclass(frozen=True, repr=False, eq=False)
class Tournament:
    """The result of `tournament`.

    Attributes
    ----------
    candidate : object
        The chosen candidate, as it was given.
    winner : int
        Its position among the candidates.
    method : str
    rows : float
        The sample size, which is the sum of the weights.
    table : DataFrame
        For each candidate, its ``discrepancy`` (its greatest gap from the data on its own sets),
        its ``wins``, and the candidate that it is ``represented_by``: itself, unless merged.
    duels : DataFrame
        For each pair that remained, ``first`` and ``second``: the masses that they give to the set
        where the first has more, the ``observed`` share, their ``distance`` and the ``winner``.
    mass_error : float
        The numerical error of a mass, or its standard error if the masses were simulated.
    effective_draws : float
        The fewest effective draws behind a simulated mass. Infinite if nothing was simulated.
    coarsening : {"exact", "given", "evident", "heuristic", "imputed"}
        How the distribution of the cells was known.
    merged_within : float
        The greatest distance from a merged candidate to the one that represents it.
    """

    candidate: Any
    winner: int
    method: str
    rows: float
    table: pd.DataFrame
    duels: pd.DataFrame
    mass_error: float
    effective_draws: float
    coarsening: str
    merged_within: float

    def guarantee(self, confidence: float = 0.95) -> Guarantee | None:
        """Return the guarantee at this sample size, or None if the rule is not known.

        It needs independent rows that played no part in making the candidates. On coarse data it
        bounds the distance between the laws of the cells. It does not cover a later refit.
        """
        require_shares(confidence=confidence)
        if self.coarsening in ("heuristic", "imputed"):
            return None
        factor = 3 if self.method == "minimum_distance" else 9
        # Hoeffding's bound, for both sides of each pair's observed share and two simulated masses.
        simulated = bool(np.isfinite(self.effective_draws))
        events = 2 * len(self.duels) * (3 if simulated else 1)
        exponent = np.log(events / (1 - confidence)) / 2 if events else 0.0
        error = np.sqrt(exponent / self.effective_draws) if simulated else self.mass_error
        return Guarantee(
            factor,
            confidence,
            sampling=float((factor - 1) * np.sqrt(exponent / self.rows)),
            masses=float((factor - 1) * error),
            merging=factor * self.merged_within,
        )

    def summary(self) -> str:
        """Say who won, and what that does and does not show."""
        method = "minimum distance" if self.method == "minimum_distance" else "Scheffé's tournament"
        lines = [
            f"Candidate {self.winner} of {len(self.table):,} wins by {method} "
            f"on {self.rows:,.0f} rows."
        ]
        if merged := (self.table["represented_by"] != self.table.index).sum():
            lines.append(f"Near-duplicates merged: {merged:,}.")
        if (guarantee := self.guarantee()) is None:
            lines.append("No guarantee holds, since no rule gives the probabilities of the cells.")
        elif guarantee.slack >= 1:
            lines.append("The sample is too small for the guarantee to say anything.")
        else:
            lines.append(
                "With 95% confidence, its total variation distance from the truth is at most "
                f"{guarantee.factor} times the best candidate's, plus {guarantee.slack:.3f}."
            )
            lines.append("This needs rows that the candidates never saw, and covers no refit.")
        if self.coarsening == "evident":
            lines.append("All rows are taken to share the bins or limits that the cells show.")
        if self.coarsening not in ("exact", "imputed"):
            lines.append(
                "Distances are between distributions of the cells, not of the true values."
            )
        if np.isfinite(self.effective_draws):
            lines.append(f"Masses are simulated, with standard errors near {self.mass_error:.2g}.")
        return "\n".join(lines)

    __repr__ = summary
