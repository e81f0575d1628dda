"""Tables and calls for each kind of outcome, to be fitted on partitions and in memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd

import coarse_pp as cp


def outcomes(rows):
    """Sorted, so that partitions differ in their levels, answers and causes."""
    rng = np.random.default_rng(3)
    x, g = rng.normal(size=rows), rng.choice(["a", "b", "c"], rows)
    eta = 0.4 * x + 0.3 * (g == "b")
    y, life = eta + rng.normal(size=rows), np.exp(eta) * rng.weibull(1.5, rows)
    end, step = rng.uniform(0.5, 4, rows), rng.choice([1, 5, 10], rows, p=[0.5, 0.3, 0.2])
    is_cured, day = rng.random(rows) < 0.3, rng.integers(0, 30, rows)
    rating = np.digitize(y, [-1, 0, 1]) + 1
    onset = np.floor(day + rng.random(rows) + rng.lognormal(1.6 + eta / 3, 0.4))
    table = pd.DataFrame(
        {
            "x": x,
            "g": g,
            "y": y,
            "t": np.minimum(life, end),
            "died": life < end,
            "u": np.where(is_cured, 3 * end, np.minimum(life, 3 * end)),
            "relapsed": ~is_cured & (life < 3 * end),
            "mode": rng.choice(
                ["wear", "Wear", "shock", "shock|wear"], rows, p=[0.4, 0.1, 0.4, 0.1]
            ),
            "rating": np.where((rating > 2) & (rng.random(rows) < 0.2), "3|4", rating.astype(str)),
            "vote": np.array(["no", "no|yes", "unsure", "yes"])[rating - 1],
            "age": step * np.floor((40 + 8 * y) / step + 0.5),
            "day": day,
            "onset": onset,
            "exposed": pd.Timestamp("2024-03-01") + pd.to_timedelta(day, "D"),
            "ill": pd.Timestamp("2024-03-01") + pd.to_timedelta(onset, "D"),
            "count": rng.poisson(np.exp(1 + eta)),
            "n": rng.integers(1, 4, rows),
            "w": rng.lognormal(0, 0.5, rows),
            "psu": rng.integers(0, 12, rows),
            "stratum": rng.choice(["north", "south", "east"], rows),
            "treated": rng.integers(0, 2, rows),
        }
    )
    return table.sort_values(["rating", "g"], ascending=False, ignore_index=True)


KINDS = {
    "normal": ("censored(y, upper=1) ~ x + g", {"family": "normal", "sigma": "~ g"}),
    "ordinal": ("rating ~ x + g", {"family": "ordinal", "weights": "n"}),
    "labels": ("labels(vote) ~ x + g", {}),
    "heaped": ("heaped(age, 1, 5, 10) ~ x", {"family": "normal", "truncation": (0, None)}),
    "delay": ("delay(day, onset) ~ x", {"family": "lognormal", "truncation": (None, 200)}),
    "dates": ("delay(exposed, exposed, ill, ill) ~ x", {"family": "lognormal"}),
    "causes": ("surv(t, died, cause=mode) ~ x", {"family": "weibull"}),
    "spline": ("surv(t, died) ~ scale(x) + strata(treated)", {"family": "spline_hazard"}),
    "spline causes": ("surv(t, died, cause=mode) ~ x", {"family": "spline_hazard(knots=1)"}),
    "cured": ("surv(u, relapsed) ~ x", {"family": "cured(weibull)", "formulas": {"cure": "~ g"}}),
}


def both(formula, table, partitions=3, **options):
    """Return the fit to partitions, and that to the table in memory."""
    options = {"method": "mle", "seed": 1, "progressbar": False} | options
    parts = dd.from_pandas(table, npartitions=partitions)
    return [cp.fit(formula, each, **options) for each in (parts, table)]


def assert_close(found, wanted, share=1e-3):
    """Require every number of two tables to agree within a share of the standard error."""
    pd.testing.assert_index_equal(found.index, wanted.index)
    columns = ["estimate", "std_error", "lower", "upper"]
    gaps = (found[columns] - wanted[columns]).abs().div(wanted["std_error"] + 1e-12, axis=0)
    assert gaps.max(axis=None, skipna=False) < share, gaps
