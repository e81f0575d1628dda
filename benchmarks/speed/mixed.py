"""Random slopes and crossed effects by maximum likelihood."""

from collections.abc import Callable

import numpy as np
import pandas as pd

import coarse_pp as cp
from benchmarks.speed import peers
from benchmarks.speed.measure import Measured, check_close, timed, traced
from benchmarks.speed.ordinal import SLOPES


def workload_i(rows: int, is_crossed: bool = False, seed: int = 0) -> pd.DataFrame:
    """Normal values in bins of width 1, in groups of 100 with slopes, or crossed with others."""
    rng = np.random.default_rng(seed)
    covariates = np.column_stack([rng.normal(size=(rows, 3)), rng.integers(2, size=(rows, 2))])
    table, levels = pd.DataFrame(covariates, columns=list(SLOPES)), max(rows // 100, 20)
    table["group"], table["other"] = rng.integers([levels, levels // 10], size=(rows, 2)).T
    effects = rng.multivariate_normal([0, 0], [[0.49, 0.063], [0.063, 0.09]], levels)
    y = covariates @ list(SLOPES.values()) + effects[table["group"], 0] + rng.normal(size=rows)
    y += effects[table["other"], 1] if is_crossed else effects[table["group"], 1] * table["x1"]
    return table.assign(y=y, lower=np.floor(y), upper=np.floor(y) + 1)


def fitted(table: pd.DataFrame, terms: str) -> pd.DataFrame:
    """Return the default summary of the binned rows."""
    formula = f"interval(lower, upper) ~ {' + '.join(SLOPES)} + {terms}"
    return cp.fit(formula, table, family="normal", method="mle").summary()


def beside_glmmtmb(rows: int) -> Measured:
    """Time our fit to the bins, and the peer's to the exact values."""
    script, table = peers.r_script("glmmtmb", "glmmTMB", "glmmTMB"), workload_i(rows)
    ours, summary = timed(lambda: fitted(table, "(1 + x1 | group)"), runs=2)
    peer, *rest = peers.numbers(script, table)
    # Binning adds a twelfth to the variance, which moves an estimate by about 0.3 errors.
    check_close(pd.DataFrame({"estimate": rest[:5]}, list(SLOPES)), summary.loc[list(SLOPES)], 1)
    np.testing.assert_allclose(summary.loc[list(SLOPES), "std_error"], rest[5:], rtol=0.06)
    return Measured(ours, peer)


def crossed_time(rows: int) -> Measured:
    """Time crossed effects, beside the same on a tenth of the rows and of the levels."""
    fitted(workload_i(2000, True), "(1 | group) + (1 | other)")
    return Measured(*(timed(_crossed(size))[0] for size in (rows, max(rows // 10, 2000))))


def crossed_memory(rows: int) -> Measured:
    """Compare the peak memory of the same two fits."""
    return Measured(
        *(traced(_crossed(size))[0] / 1e6 for size in (rows, max(rows // 10, 2000))), "MB"
    )


def _crossed(rows: int) -> Callable[[], None]:
    table = workload_i(rows, True)

    def fit() -> None:
        summary = fitted(table, "(1 | group) + (1 | other)").loc[list(SLOPES)]
        check_close(pd.DataFrame({"estimate": SLOPES}), summary, 4)

    return fit
