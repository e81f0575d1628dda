"""Simulation-based calibration: the rank of each true value among its posterior's draws."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from benchmarks.calibration import uniformity
from benchmarks.calibration.coarsening import midpoints
from benchmarks.calibration.setups import SETUPS
from benchmarks.calibration.trials import Trial, least_effective, lengths

FIRST_DRAWS, KEPT_DRAWS = 300, 49
MOST_REFUSED = 0.05
# Twice the draws that are kept, which leaves those nearly independent.
ENOUGH_EFFECTIVE = 100


def rank_trial(name: str, replication: int, substitute: bool = False) -> Trial:
    """Draw true values from the priors and a table from them, and rank them in its posterior."""
    setup, trial = SETUPS[name], Trial()
    model, rng = setup.model.given_priors(), setup.generator("ranks", replication)
    true = {row: prior.law.rvs(random_state=rng) for row, prior in setup.priors.items()}
    true |= model.latent(true, rng)
    table, seed = model.simulate(true, rng), int(rng.integers(2**31))
    true["log-likelihood"] = model.log_masses(true, table).sum()
    given = midpoints(table) if substitute else table
    for length in lengths(FIRST_DRAWS):
        fit = trial.fit(model, given, priors=setup.pymc_priors, draws=length, seed=seed)
        if fit is None:
            return trial
        draws = model.draws(fit)
        columns = {row: each.reshape(-1, 1) for row, each in draws.items()}
        draws["log-likelihood"] = model.log_masses(columns, table).sum(axis=-1)[None]
        # The groups are exchangeable, so one effect stands for all.
        ranked = [row for row in [*setup.truth, "effect 0", "log-likelihood"] if row in draws]
        trial.effective = least_effective({row: draws[row] for row in ranked})
        if trial.effective >= ENOUGH_EFFECTIVE:
            break
    kept = np.linspace(0, length - 1, KEPT_DRAWS).astype(int)
    trial.results = {row: int(np.sum(draws[row][0, kept] < true[row])) for row in ranked}
    return trial


@dataclass(frozen=True)
class Ranking:
    """The replications of one set-up, fitted to the sets or else to their midpoints."""

    name: str
    substitute: bool
    trials: list[Trial]

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """A column for each quantity, and a row for each replication that was not refused."""
        return pd.DataFrame([trial.results for trial in self.trials if trial.results])

    @cached_property
    def p_values(self) -> pd.Series:
        """The uniformity test of each quantity."""
        tests = {row: uniformity.p_value(ranks, KEPT_DRAWS) for row, ranks in self.ranks.items()}
        return pd.Series(tests, dtype=float)

    def is_uniform(self, threshold: float) -> bool:
        """Say whether every histogram passes."""
        return bool((self.p_values >= threshold).all())

    def is_as_expected(self, threshold: float) -> bool:
        """Say whether few tables were refused, and the sets pass or their midpoints fail."""
        is_whole = len(self.ranks) >= (1 - MOST_REFUSED) * len(self.trials)
        return is_whole and self.is_uniform(threshold) != self.substitute


def family_threshold(rankings: list[Ranking]) -> float:
    """Share the family's level among the histograms that ought to be uniform."""
    histograms = sum(len(each.p_values) for each in rankings if not each.substitute)
    return uniformity.threshold(max(histograms, 1))
