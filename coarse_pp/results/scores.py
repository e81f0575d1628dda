"""How well each row is predicted when one of its people is left out."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.errors import DataError
from coarse_pp.formula.survey import SurveyDesign
from coarse_pp.results.draws import blocks
from coarse_pp.results.smoothing import pareto_smooth

# Draws times rows held at once: 16 MB.
BLOCK = 2_000_000
MOST_ROWS = 10_000
SUBSAMPLE = 4_000
LEAST_DRAWS = 100


def draw_efficiency(posterior: xr.Dataset) -> float:
    """Return the mean effective sample size of one draw, which sets the length of Pareto tails."""
    from arviz_stats import ess

    with np.errstate(all="ignore"):
        sizes = ess(posterior, method="mean", relative=True)
    shares = np.concatenate([np.ravel(each) for each in sizes.data_vars.values()])
    return float(np.nanmean(shares)) if np.isfinite(shares).any() else 1.0


@dataclass(frozen=True, eq=False)
class Scores:
    """One person's log predictive mass in each row, with what is needed to total it.

    Attributes
    ----------
    weights : ndarray
        The people in each row of the table.
    rows : ndarray
        The rows that were scored. `elpd`, `optimism` and `pareto_k` have an entry for each.
    optimism : ndarray
        How much higher the score is when the person stays in.
    draws : int
        The number of draws behind each score.
    is_corrected : bool
        Whether the draws had importance weights.
    picks, guess : ndarray or None
        For a subsample: how often each scored row was picked, and a cheap score for every row.
    design : SurveyDesign or None
        The survey's design, if whole clusters were left out.
    is_linearised : bool
        Whether rows of little influence were scored from lines. Most of those have NaN for k.
    """

    weights: Floats
    rows: Indices
    elpd: Floats
    optimism: Floats
    pareto_k: Floats
    draws: int
    is_corrected: bool
    picks: Indices | None = None
    guess: Floats | None = None
    design: SurveyDesign | None = None
    is_linearised: bool = False

    @classmethod
    def of(
        cls,
        log_likelihood: Callable[[Indices], Floats],
        weights: Floats,
        draws: int,
        efficiency: float,
        guess: Floats | None = None,
        correction: Floats | None = None,
    ) -> "Scores":
        """Score every row or, given a `guess` of all the scores, a subsample of people.

        `log_likelihood` gives one person's value in some rows, shaped (draws, rows).
        `efficiency` is the effective sample size of one draw, and `correction` the log of
        each draw's share if they are not equal.
        """
        if draws < LEAST_DRAWS:
            raise DataError(f"LOO needs at least {LEAST_DRAWS} draws in all, not {draws}.")
        rows, picks = scored_rows(weights, guess)
        shares = np.full(draws, -np.log(draws)) if correction is None else correction
        elpd, optimism, pareto_k = in_blocks(log_likelihood, rows, weights, shares, efficiency)
        return cls(
            weights, rows, elpd, optimism, pareto_k, draws, correction is not None, picks, guess
        )

    def rescored(
        self, chosen: Mask, log_likelihood: Callable[[Indices], Floats], draws: int
    ) -> "Scores":
        """Score the `chosen` among `rows` again, from other draws with something integrated out."""
        shares, elpd, k = np.full(draws, -np.log(draws)), self.elpd.copy(), self.pareto_k.copy()
        found = in_blocks(log_likelihood, self.rows[chosen], self.weights, shares, 1.0)
        elpd[chosen], _, k[chosen] = found
        return replace(self, elpd=elpd, optimism=self.optimism + self.elpd - elpd, pareto_k=k)

    @property
    def people(self) -> Floats:
        """How many of the table's people each scored row stands for."""
        if self.picks is None:
            return self.weights[self.rows]
        return self.picks * (self.weights.sum() / self.picks.sum())

    @property
    def good_k(self) -> float:
        """The Pareto k above which a score is unreliable (Vehtari et al., 2024)."""
        return float(min(1 - 1 / np.log10(self.draws), 0.7))

    @property
    def effective_parameters(self) -> float:
        """The optimism of the whole table."""
        return float(self.people @ self.optimism)

    def in_every_row(self, values: Floats) -> Floats:
        """Spread the scored rows' values over the table, with NaN outside a subsample."""
        full = np.full(len(self.weights), 0.0 if self.guess is None else np.nan)
        full[self.rows] = values
        return full

    def notes(self, is_sampled: bool) -> list[str]:
        """Say how the scores were found, given whether the draws are the posterior's own."""
        weights, notes = self.weights, []
        if self.design:
            return [
                "Each of the survey's clusters was left out in turn, by one Newton step from the "
                "estimates. Rows count by their sampling weights, and there is no Pareto k."
            ]
        if self.is_corrected:
            notes.append(
                "The draws come from the normal approximation, corrected by importance weights."
            )
        elif not is_sampled:
            notes.append(
                "The draws come from the normal approximation at the estimate, with no correction. "
                "With few rows for each parameter, prefer method='nuts'."
            )
        if self.is_linearised:
            notes.append(
                "Rows that barely move the fit were scored from a linear approximation in the "
                "parameters. fit.loo() evaluates them at every draw."
            )
        if np.any(weights != 1):
            notes.append(
                f"One person was left out at a time, of {weights.sum():,.10g} in {len(weights):,} "
                "rows. Compare such results with cp.compare, which counts each row's people."
            )
        if self.guess is not None:
            notes.append(
                f"Estimated from a subsample of {SUBSAMPLE:,} people, which adds an error of about "
                f"{self.total()[2]:.2g}. Pareto k is known only for their {len(self.rows):,} rows."
            )
        return notes

    def total(self, minus: "Scores | None" = None) -> tuple[float, float, float]:
        """Return the sum over people, its standard error, and the error from subsampling.

        A subsample corrects the sum of the guesses, as in Magnusson et al. (2020).
        """
        count, people = self.weights.sum(), self.people
        with np.errstate(invalid="ignore"):  # an impossible row has a score of -inf
            scores = self.elpd - (minus.elpd if minus else 0)
            if self.design:
                gaps = people * (scores - people @ scores / count)
                return (
                    float(people @ scores),
                    float(np.linalg.norm(self.design.deviations(gaps[:, None]))),
                    0.0,
                )
            if self.guess is None:
                total = people @ scores
                variance = people @ (scores - total / count) ** 2
                # As in ArviZ, a total's variance has Bessel's correction and a gap's does not.
                variance *= count / (count - 1) if count > 1 and not minus else 1
                return float(total), float(np.sqrt(variance)), 0.0
            guess = self.guess if minus is None or minus.guess is None else self.guess - minus.guess
            misses = scores - guess[self.rows]
            total = self.weights @ guess + people @ misses
            squares = (guess - total / count) ** 2
            variance = self.weights @ squares
            variance += people @ ((scores - total / count) ** 2 - squares[self.rows])
            noise = count * people @ (misses - people @ misses / count) ** 2 / (SUBSAMPLE - 1)
            return float(total), float(np.sqrt(np.maximum(variance, 0))), float(np.sqrt(noise))


def scored_rows(weights: Floats, guess: Floats | None) -> tuple[Indices, Indices | None]:
    """Return the rows to score and, given a `guess`, how often a subsample picked each."""
    if guess is None:
        return np.flatnonzero(weights), None
    # One seed for all fits, so that those of one table are scored on the same people.
    chosen = np.random.default_rng(0).choice(len(weights), SUBSAMPLE, p=weights / weights.sum())
    return np.unique(chosen, return_counts=True)


def in_blocks(
    log_likelihood: Callable[[Indices], Floats],
    rows: Indices,
    weights: Floats,
    shares: Floats,
    efficiency: float,
) -> Floats:
    """Return the score, its optimism and the Pareto k of these rows, given each draw's share."""
    found = [
        _leave_one_out(log_likelihood(rows[block]), weights[rows[block]], shares, efficiency)
        for block in blocks(len(rows), len(shares), BLOCK)
    ]
    return np.concatenate(found, axis=1)


def _leave_one_out(
    log_likelihood: Floats, weights: Floats, shares: Floats, efficiency: float
) -> Floats:
    """Return the score, its optimism and the Pareto k of each row, stacked."""
    values = np.ascontiguousarray(log_likelihood.T)
    # A row with less than one person cannot lose more than it has.
    removed = values * np.minimum(weights, 1)[:, None]
    log_weights, pareto_k = pareto_smooth(shares - removed, efficiency)
    elpd = _log_total(values + log_weights) - _log_total(log_weights)
    with np.errstate(invalid="ignore"):
        optimism = _log_total(values + shares) - elpd
    return np.array([elpd, optimism, pareto_k])


def _log_total(logs: Floats) -> Floats:
    """Return each row's log-sum-exp, overwriting it. SciPy's would take most of LOO's time."""
    peak = np.nan_to_num(logs.max(axis=1), neginf=0)
    logs -= peak[:, None]
    with np.errstate(divide="ignore"):
        return peak + np.log(np.exp(logs, out=logs).sum(axis=1))
