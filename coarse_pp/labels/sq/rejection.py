"""Algorithm 1 of Fotakis, Kalavasis, Kontonis and Tzamos (2021): rejection sampling.

For f = q(., j) in [0, 1], the mean of f(x) 1{z = j} is the mean of f times the share of label j
among examples that were each kept with probability f(x). The MLE of the kept sets gives that share.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from math import ceil, log
from typing import Any

import numpy as np

from coarse_pp.data.labels import LabelSets
from coarse_pp.data.seeds import read_seed
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, NoEstimateError, refuse_rows
from coarse_pp.labels.sq.linear import TabulatedForm, marginal
from coarse_pp.labels.sq.queries import Query, tabulate
from coarse_pp.progress import shows_progress

BATCH = 100_000  # rows drawn at once, so that memory does not grow with the sample size


@dataclass(frozen=True)
class Budget:
    """The examples that Algorithm 1 draws.

    Attributes
    ----------
    parts : int
        One for each label, or two for a signed query.
    rho : float
        The accuracy asked of each part.
    for_mean, for_rejection : int
        The paper's N1 and N2, for each part.
    """

    parts: int
    rho: float
    for_mean: int
    for_rejection: int

    @property
    def total(self) -> int:
        """The most examples that one query draws."""
        return self.parts * (self.for_mean + self.for_rejection)


@dataclass(frozen=True)
class RejectionAnswer:
    """The result of `stat_query`.

    Attributes
    ----------
    estimate : float
        The query's estimated mean.
    samples, accepted : int
        How many examples were drawn, and how many of them rejection sampling kept.
    skipped : int
        How many parts had a mean of at most rho, and were answered with 0.
    budget : Budget
        The sample sizes that were prescribed.
    """

    estimate: float
    samples: int
    accepted: int
    skipped: int
    budget: Budget


def sample_budget(
    k: int, *, tau: float, delta: float, alpha: float, signed: bool = False
) -> Budget:
    """Return Algorithm 1's sample sizes for an error of `tau` with probability 1 - `delta`.

    The paper gives orders of growth only. Here rho is tau / parts, each of a part's two stages may
    fail with probability d = delta / (2 parts), N1 = log(2 / d) / (2 rho^2) is Hoeffding's bound,
    and N2 = k log(1 / d) / (rho^3 alpha^2) takes the unstated constant to be 1.

    Parameters
    ----------
    k : int
        The number of labels.
    tau, delta : float
        The error to stay within, and the probability of failing to.
    alpha : float
        A lower bound on the information that the coarsening preserves.
    signed : bool
        Whether the query has a negative part, which makes 2k parts of k.
    """
    if alpha == 0:
        raise NoEstimateError("With alpha = 0 no number of examples determines the labels.")
    if not (k >= 1 and 0 < tau < 1 and 0 < delta < 1 and 0 < alpha <= 1):
        raise DataError(
            "There must be a label, tau and delta must lie in (0, 1), and alpha in (0, 1], "
            f"but k={k}, tau={tau}, delta={delta} and alpha={alpha}."
        )
    parts = 2 * k if signed else k
    rho, failure = tau / parts, delta / (2 * parts)
    for_mean = ceil(log(2 / failure) / (2 * rho**2))
    return Budget(parts, rho, for_mean, ceil(k * log(1 / failure) / (rho**3 * alpha**2)))


@shows_progress
def stat_query(
    draw: Callable[[int, np.random.Generator], tuple[Any, Any]],
    q: Query,
    labels: Any,
    *,
    tau: float,
    delta: float,
    alpha: float,
    signed: bool = False,
    max_samples: int = 10**8,
    seed: Any = None,
) -> RejectionAnswer:
    """Run Algorithm 1 as printed, drawing fresh examples for each label and stage.

    Parameters
    ----------
    draw : function
        ``draw(n, rng)`` returns the covariates and the label sets of n new examples.
    q : function of X
        Gives an (n, k) array with values in [0, 1], or in [-1, 1] if `signed`.
    labels : sequence
        The labels, in the order of the query's columns.
    tau, delta : float
        The error to stay within, and the probability of failing to; see `sample_budget`.
    alpha : float
        A lower bound on the information that the coarsening preserves.
    signed : bool
        Whether to answer a negative part as well as a positive one.
    max_samples : int
        A larger budget is refused before anything is drawn.
    seed : int or Generator, optional
        Drives both `draw` and the rejections.
    """
    labels, rng = list(labels), read_seed(seed)
    budget = sample_budget(len(labels), tau=tau, delta=delta, alpha=alpha, signed=signed)
    if budget.total > max_samples:
        raise DataError(
            f"Algorithm 1 would draw up to {budget.total:,} examples, above max_samples="
            f"{max_samples:,}. Raise tau or max_samples, or use Oracle.query, which needs fewer."
        )

    def batches(total: int, j: int, sign: int) -> Iterator[tuple[Floats, LabelSets]]:
        for done in range(0, total, BATCH):
            X, sets = draw(size := min(BATCH, total - done), rng)
            if not isinstance(sets, LabelSets) or sets.labels != labels:
                sets = LabelSets(sets, labels)
            if len(sets) != size:
                raise DataError(f"draw was asked for {size} examples and gave {len(sets)}.")
            values = tabulate(q, X, size, labels)
            if values.ndim > 2:
                raise DataError("Algorithm 1 answers one number at a time. Use Oracle.query.")
            _require_probabilities(values)
            if not signed:
                refuse_rows((values < 0).any(axis=1), "the query is negative; pass signed=True")
            yield np.maximum(sign * values[:, j], 0), sets

    estimate, samples, accepted, skipped = 0.0, 0, 0, 0
    for j, sign in product(range(len(labels)), (1, -1) if signed else (1,)):
        mean = sum(f.sum() for f, _ in batches(budget.for_mean, j, sign)) / budget.for_mean
        samples += budget.for_mean
        if mean <= budget.rho:
            skipped += 1
            continue
        kept: Counter[frozenset] = Counter()
        for f, sets in batches(budget.for_rejection, j, sign):
            distinct, counts, _ = sets.merged(rng.random(len(f)) < f)
            kept.update({cell: int(c) for cell, c in zip(distinct, counts, strict=True) if c})
        samples += budget.for_rejection
        accepted += kept.total()
        if kept:
            shares = marginal(LabelSets(list(kept), labels), np.array(list(kept.values()), float))
            estimate += sign * mean * shares[j]
    return RejectionAnswer(float(estimate), samples, accepted, skipped, budget)


def reject_from_sample(
    values: Floats, observed: LabelSets, rng: np.random.Generator
) -> tuple[float, float]:
    """Return the rejection estimate of an (n, k) query from a fixed sample, and its variance."""
    _require_probabilities(values)
    n, k = values.shape
    estimate, influence = 0.0, np.zeros(n)
    for j, sign in product(range(k), (1, -1)):
        f = np.maximum(sign * values[:, j], 0)
        if not (kept := rng.random(n) < f).any():
            continue
        form = TabulatedForm(observed[kept])
        estimate += sign * f.mean() * form.p[j]
        influence += sign * f * form.p[j]
        influence[kept] += sign * f.mean() / kept.mean() * (form.weights[:, j] - form.p[j])
    return estimate, influence.var(ddof=1) / n


def _require_probabilities(values: Floats) -> None:
    too_large = (np.abs(values) > 1 + 1e-12).any(axis=1)
    refuse_rows(too_large, "the query lies outside [-1, 1], which rejection sampling cannot take")
