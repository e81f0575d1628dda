"""Mixtures of two Weibull or lognormal components, beside SurPyval's and reliability's.

Run as ``python benchmarks/family_mixtures.py [--seeds 3]``, after ``pip install surpyval
reliability``. The data are simulated. SciPy scores every fit on the rows that it was fitted to.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import coarse_pp as cp

type Parts = list[tuple[float, Any]]


class Job(NamedTuple):
    """A family, a number of rows, and the value below which rows are never seen."""

    family: str
    rows: int
    entry: float = 0.0

    def component(self, mu: float, sigma: float) -> Any:
        """Return SciPy's distribution."""
        if self.family == "weibull":
            return stats.weibull_min(1 / sigma, scale=np.exp(mu))
        return stats.lognorm(sigma, scale=np.exp(mu))

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Return the ends: of lives that are censored at 110, or of MICs in doubling dilutions."""
        is_life = self.family == "weibull"
        true = [(2.7, 0.8), (4.6, 0.2)] if is_life else [(-1, 0.55), (2.3, 0.9)]
        drawn = [self.component(*own).rvs(2 * self.rows, rng) for own in true]
        x = np.where(rng.random(2 * self.rows) < 0.4, *drawn)
        x = x[x > self.entry][: self.rows]
        if is_life:
            return np.array([np.minimum(x, 110), np.where(x > 110, np.inf, x)])
        upper = 2 ** np.ceil(np.log2(x))
        return np.array([np.minimum(upper / 2, 32), np.where(upper > 32, np.inf, upper)])

    def loglik(self, parts: Parts, lower: np.ndarray, upper: np.ndarray) -> float:
        """Score a fit."""
        masses = sum(
            weight * np.where(lower == upper, law.pdf(lower), law.sf(lower) - law.sf(upper))
            for weight, law in parts
        )
        return float(np.log(masses / sum(w * law.sf(self.entry) for w, law in parts)).sum())


def ours(job: Job, lower: np.ndarray, upper: np.ndarray) -> Parts:
    """Fit by maximum likelihood, with profile intervals where they are needed."""
    window = (job.entry, None) if job.entry else None
    observed = cp.Intervals(lower, upper)
    law = cp.fit_mixture(observed, 2, family=job.family, truncation=window, method="mle").law
    return [(w, job.component(*own)) for w, own in zip(law.weights, law.values, strict=True)]


def surpyval(job: Job, lower: np.ndarray, upper: np.ndarray) -> Parts:
    """Fit `MixtureModel`, with its defaults."""
    from surpyval import LogNormal, MixtureModel, Weibull

    is_life, window = job.family == "weibull", {"tl": job.entry} if job.entry else {}
    fit = MixtureModel.fit(
        xl=lower, xr=upper, dist=Weibull if is_life else LogNormal, m=2, **window
    )
    values = [(np.log(a), 1 / b) if is_life else (a, b) for a, b in fit.params]
    return [(w, job.component(*own)) for w, own in zip(fit.w, values, strict=True)]


def reliability(job: Job, lower: np.ndarray, upper: np.ndarray) -> Parts:
    """Fit `Fit_Weibull_Mixture`, which takes neither intervals nor truncation."""
    from reliability.Fitters import Fit_Weibull_Mixture

    quiet = {"show_probability_plot": False, "print_results": False}
    fit = Fit_Weibull_Mixture(lower[lower == upper], lower[lower < upper], **quiet)
    return [
        (fit.proportion_1, stats.weibull_min(fit.beta_1, scale=fit.alpha_1)),
        (fit.proportion_2, stats.weibull_min(fit.beta_2, scale=fit.alpha_2)),
    ]


JOBS: dict[str, tuple[Job, list[Callable[..., Parts]]]] = {
    "1,000 lives": (Job("weibull", 1000), [ours, surpyval, reliability]),
    "30,000 lives": (Job("weibull", 30_000), [ours, surpyval, reliability]),
    "1,000 lives, seen above 5": (Job("weibull", 1000, 5), [ours, surpyval]),
    "1,000 MICs": (Job("lognormal", 1000), [ours, surpyval]),
}


def main() -> None:
    """Print each tool's median CPU seconds, and its worst gap to the best log-likelihood."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds, rows = parser.parse_args().seeds, []
    warnings.simplefilter("ignore")
    first, tools = JOBS["1,000 lives"]
    for tool in tools:  # Imports and compilation are not timed.
        tool(first, *first.draw(np.random.default_rng(0)))
    for name, (job, tools) in JOBS.items():
        for seed in range(seeds):
            ends = job.draw(np.random.default_rng(seed))
            for tool in tools:
                start = time.process_time()
                parts = tool(job, *ends)
                seconds = time.process_time() - start
                rows.append((name, seed, tool.__name__, seconds, job.loglik(parts, *ends)))
    table = pd.DataFrame(rows, columns=["job", "seed", "tool", "seconds", "loglik"])
    table["shortfall"] = table.groupby(["job", "seed"])["loglik"].transform("max") - table["loglik"]
    summary = table.groupby(["job", "tool"], sort=False).agg(
        {"seconds": "median", "shortfall": "max"}
    )
    print(summary.round(3).to_string())


if __name__ == "__main__":
    main()
