"""Hazard models by maximum likelihood, beside survival, icenReg, flexsurv and flexsurvcure."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

import coarse_pp as cp
from benchmarks.speed import peers
from benchmarks.speed.measure import Measured, check_close, timed, traced
from benchmarks.speed.workloads import workload_e, workload_f, workload_g

SLOPES = ["x1", "x2", "x3", "x4", "x5"]


@dataclass(frozen=True)
class Model:
    """A fit, and the R function that makes it too. `tolerance` is in standard errors."""

    family: str
    workload: Callable[[int], pd.DataFrame]
    package: str
    function: str
    # flexsurv's search stops a little short of the maximum.
    tolerance: float = 0.2
    formulas: dict[str, str] | None = None

    def fit(self, table: pd.DataFrame) -> tuple[float, pd.DataFrame]:
        """Return the log-likelihood, and the main formula's slopes from the default summary."""
        response = "surv(time, event)" if "time" in table else "interval(lower, upper)"
        formula = f"{response} ~ {' + '.join(SLOPES)}"
        fit = cp.fit(formula, table, family=self.family, formulas=self.formulas, method="mle")
        return fit.loglik, fit.summary().loc[SLOPES]


MODELS = {
    "cox": Model("cox", workload_e, "survival", "coxph", 0.01),
    "visits": Model("cox", workload_f, "icenReg", "ic_sp", 0.01),
    "spline": Model("spline_hazard(knots=3)", workload_e, "flexsurv", "flexsurvspline"),
    "gengamma": Model("generalized_gamma", workload_e, "flexsurv", "flexsurvreg"),
    "cure": Model(
        "cured(weibull)", workload_g, "flexsurvcure", "flexsurvcure", formulas={"cure": "~ x1 + x4"}
    ),
}


def beside_r(rows: int, name: str) -> Measured:
    """Time the estimates and their standard errors, from a data frame."""
    model = MODELS[name]
    script, table = peers.r_script("hazards", model.package, model.function), model.workload(rows)
    ours, (loglik, summary) = timed(lambda: model.fit(table), runs=3)
    peer, expected, *rest = peers.numbers(script, table, model.package, model.function)
    np.testing.assert_allclose(loglik, expected, rtol=0, atol=0.1)
    check_close(pd.DataFrame({"estimate": rest[:5]}, SLOPES), summary, model.tolerance)
    if errors := rest[5:]:
        np.testing.assert_allclose(summary["std_error"], errors, rtol=0.01)
    return Measured(ours, peer)


def tenfold_time(rows: int, name: str) -> Measured:
    """Time a fit on a table and on its first tenth."""
    return Measured(*_tenfold(rows, name, lambda fit: timed(fit, runs=2)))


def tenfold_memory(rows: int, name: str) -> Measured:
    """Measure the most that is allocated during each of those fits, apart from the table."""
    large, small = _tenfold(rows, name, traced)
    return Measured(large / 1e6, small / 1e6, "MB")


def _tenfold(rows: int, name: str, measure: Callable) -> tuple[float, float]:
    model = MODELS[name]
    table = model.workload(rows)
    tenth = table[: rows // 10].copy()
    model.fit(tenth)  # Loads the kernels.
    small, (_, rough) = measure(lambda: model.fit(tenth))
    large, (_, precise) = measure(lambda: model.fit(table))
    check_close(precise, rough, errors=5)
    return large, small
