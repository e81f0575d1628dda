"""How often each method's 95% intervals hold fixed true values, under the default priors."""

import pandas as pd

from benchmarks.calibration.setups import SETUPS
from benchmarks.calibration.trials import Trial, least_effective, lengths

COLUMNS = {"nuts": "NUTS", "map": "MAP", "mle": "MLE", "wald": "MLE, Wald"}
FIRST_DRAWS, ENOUGH_EFFECTIVE = 500, 200
# For MAP and the MLE, which make the intervals of predictions from draws.
MODE_DRAWS = 1000


def coverage_trials(name: str, replication: int, method: str) -> dict[str, Trial]:
    """Fit one table, the same for every method, and return a trial for each kind of interval."""
    setup, trial = SETUPS[name], Trial()
    model, rng = setup.model, setup.generator("coverage", replication)
    true = setup.truth | model.latent(setup.truth, rng)
    table, seed = model.simulate(true, rng), int(rng.integers(2**31))
    for length in lengths(FIRST_DRAWS) if method == "nuts" else [MODE_DRAWS]:
        fit = trial.fit(model, table, method=method, draws=length, seed=seed)
        if fit is None or method != "nuts":
            break
        trial.effective = least_effective(fit.draws)
        if trial.effective >= ENOUGH_EFFECTIVE:
            break
    wald = Trial(refusal=trial.refusal, warnings=trial.warnings)
    if fit is not None:
        trial.results = _held(setup.truth, fit.summary())
        for quantity, (lower, value, upper) in model.predictions(true, fit).items():
            trial.results[quantity] = int(lower <= value <= upper)
        if method == "mle":
            wald.results = _held(setup.truth, fit.summary(intervals="wald"))
    return {method: trial} | ({"wald": wald} if method == "mle" else {})


def _held(truth: dict[str, float], summary: pd.DataFrame) -> dict[str, int]:
    """An interval with a NaN end holds nothing."""
    lower, upper = summary["lower"], summary["upper"]
    return {row: int(lower[row] <= value <= upper[row]) for row, value in truth.items()}
