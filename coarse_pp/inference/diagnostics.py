"""Whether a set of chains can be trusted, in plain words."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from coarse_pp.data.types import Floats
from coarse_pp.errors import listing

# The usual thresholds, at which PyMC warns too: its ESS of 100 a chain is 400 for four chains.
MAX_R_HAT = 1.01
MIN_ESS = 400


@dataclass(frozen=True)
class Diagnostics:
    """Convergence checks of a NUTS run.

    Attributes
    ----------
    table : DataFrame
        ``ess_bulk``, ``ess_tail`` and ``r_hat`` for each parameter that was sampled.
    divergences, cut_short : int
        How many draws diverged, and how many reached the greatest tree depth.
    chains, draws : int
        The number of chains, and of draws in each.
    """

    table: pd.DataFrame
    divergences: int
    cut_short: int
    chains: int
    draws: int

    @classmethod
    def of(cls, draws: dict[str, Floats], statistics: xr.Dataset) -> "Diagnostics":
        """Check draws shaped (chains, draws), given the sampler's statistics."""
        from arviz_stats.base import array_stats

        stacked = np.array(list(draws.values()))
        _, chains, length = stacked.shape
        # R-hat needs two chains, but still shows drift between the halves of one.
        halves = stacked[..., : length // 2 * 2].reshape(len(draws), 2, -1) if chains == 1 else None
        with np.errstate(all="ignore"):
            table = {
                "ess_bulk": array_stats.ess(stacked, method="bulk"),
                "ess_tail": array_stats.ess(stacked, method="tail", prob=(0.05, 0.95)),
                "r_hat": array_stats.rhat(stacked if halves is None else halves),
            }
        diverged, cut_short = (
            int(statistics[name].sum()) for name in ("diverging", "maxdepth_reached")
        )
        return cls(pd.DataFrame(table, index=list(draws)), diverged, cut_short, chains, length)

    @property
    def max_r_hat(self) -> float:
        """The worst R-hat."""
        return self.table["r_hat"].max(skipna=False)

    @property
    def min_ess_bulk(self) -> float:
        """The least effective sample size for the centre of a posterior."""
        return self.table["ess_bulk"].min(skipna=False)

    @property
    def min_ess_tail(self) -> float:
        """The least effective sample size for the ends of an interval."""
        return self.table["ess_tail"].min(skipna=False)

    def problems(self) -> list[str]:
        """Return a sentence for each check that fails. A NaN fails."""
        table, total, found = self.table, self.chains * self.draws, []
        if self.divergences:
            found.append(
                f"{self.divergences:,} of {total:,} draws diverged, even with small steps, so part "
                "of the posterior may be missing. Try tighter priors or a simpler model."
            )
        if unmixed := list(table.index[~(table["r_hat"] <= MAX_R_HAT)].unique()):
            found.append(
                f"The chains disagree about {listing(unmixed)} (R-hat up to {self.max_r_hat:.3f}; "
                f"it should be at most {MAX_R_HAT}). Take more draws before using the estimates."
            )
        effective = table[["ess_bulk", "ess_tail"]].min(axis=1, skipna=False)
        if scarce := list(table.index[~(effective >= MIN_ESS)].unique()):
            found.append(
                f"The effective sample size (ESS) of {listing(scarce)} is as low as "
                f"{effective.min(skipna=False):.0f}; intervals need {MIN_ESS}. Take more draws."
            )
        if self.cut_short > total / 20:
            found.append(
                f"{self.cut_short:,} of {total:,} draws reached the sampler's greatest tree depth, "
                "so it explores this posterior slowly."
            )
        return found
