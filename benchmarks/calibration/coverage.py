"""How often each method's 95% intervals hold fixed true values, under the default priors."""

import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

import coarse_pp as cp
from benchmarks.calibration.models import Model
from benchmarks.calibration.setups import SETUPS
from benchmarks.calibration.trials import Trial, least_effective, lengths

COLUMNS = {"nuts": "NUTS", "map": "MAP", "mle": "MLE", "wald": "MLE, Wald", "shortcut": "Shortcut"}
# The columns that are only there for comparison.
COMPARED = ("wald", "shortcut")
FIRST_DRAWS, ENOUGH_EFFECTIVE = 500, 200
# For MAP and the MLE, which make the intervals of predictions from draws.
MODE_DRAWS = 1000
# What a default method must reach, within two Monte Carlo errors, and its greatest relative width.
LEAST_COVERAGE, MOST_WIDTH = 0.93, 1.1

# By quantity: the lower end, the true value and the upper end.
type Intervals = dict[str, tuple[float, float, float]]


def coverage_trials(name: str, replication: int, method: str) -> dict[str, Trial]:
    """Fit one table, the same for every method, and return a trial for each kind of interval."""
    setup, trial = SETUPS[name], Trial()
    model, rng = setup.model, setup.generator("coverage", replication)
    true = setup.truth | model.latent(setup.truth, rng)
    table, seed = model.simulate(true, rng), int(rng.integers(2**31))
    truth = model.comparable(setup.truth)
    for length in lengths(FIRST_DRAWS) if method == "nuts" else [MODE_DRAWS]:
        fit = trial.fit(model, table, method=method, draws=length, seed=seed)
        if fit is None or method != "nuts":
            break
        trial.effective = least_effective({row: fit.draws[row] for row in truth or setup.truth})
        if trial.effective >= ENOUGH_EFFECTIVE:
            break
    wald = Trial(refusal=trial.refusal, warnings=trial.warnings)
    if fit is not None:
        _record(trial, _intervals(truth, fit.summary()) | model.predictions(true, fit))
        if method == "mle":
            _record(wald, _intervals(truth, fit.summary(intervals="wald")))
    if method != "mle":
        return {method: trial}
    shortcut = Trial()
    with warnings.catch_warnings(), suppress(cp.NoEstimateError):
        warnings.simplefilter("ignore", cp.FitWarning)
        _record(shortcut, model.shortcut(true, table))
    has_shortcut = type(model).shortcut is not Model.shortcut
    return {method: trial, "wald": wald} | ({"shortcut": shortcut} if has_shortcut else {})


class Figure(NamedTuple):
    """The share of intervals that held the truth, and their median width over the MLE's."""

    share: float
    error: float
    width: float

    @classmethod
    @np.errstate(invalid="ignore")  # Two infinite widths have no ratio.
    def of(cls, quantity: str, trials: list[Trial], mle: list[Trial]) -> "Figure":
        """Summarise the trials that gave an estimate. Widths are compared table by table."""
        held = [trial.results[quantity] for trial in trials if trial.results]
        pairs = zip(trials, mle, strict=False)
        ratios = [
            np.divide(a.widths[quantity], b.widths[quantity])
            for a, b in pairs
            if a.widths and quantity in b.widths
        ]
        share = float(np.mean(held))
        return cls(share, np.sqrt(share * (1 - share) / len(held)), pd.Series(ratios).median())

    @property
    def misses(self) -> bool:
        """Whether the intervals miss too often for chance to explain."""
        return self.share + 2 * self.error < LEAST_COVERAGE

    @property
    def falls_short(self) -> bool:
        """Whether the intervals miss too often, or are too wide."""
        return self.misses or self.width > MOST_WIDTH


def figures(columns: dict[str, list[Trial]]) -> dict[str, dict[str, Figure]]:
    """Return one set-up's figures, by column and then by quantity."""
    return {
        column: {
            quantity: Figure.of(quantity, trials, columns.get("mle", []))
            for quantity in next((trial.results for trial in trials if trial.results), {})
        }
        for column, trials in columns.items()
    }


def _intervals(truth: dict[str, float], summary: pd.DataFrame) -> Intervals:
    return {row: (summary["lower"][row], truth[row], summary["upper"][row]) for row in truth}


def _record(trial: Trial, intervals: Intervals) -> None:
    """An interval with a NaN end holds nothing."""
    for quantity, (lower, value, upper) in intervals.items():
        trial.results[quantity] = int(lower <= value <= upper)
        trial.widths[quantity] = float(upper - lower)
