"""The family of labels: each but the first has a predictor, its log odds against that base."""

from collections.abc import Iterable, Iterator
from types import MappingProxyType
from typing import Any

import numpy as np
from scipy.special import softmax

from coarse_pp.data.labels import LabelSets
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError, listing
from coarse_pp.families.family import Family, Guess, Parameter, PerParameter, Sample
from coarse_pp.ops.sets import SetLogp

# Pairs of opposed starts, and how far they put a row's logits from 0.
START_PAIRS, START_SPREAD = 4, 2.0
# A search that ends with a probability this small was taking it to 0.
VANISHED = 1e-6
MAX_ROWS_TIMES_LABELS = 20_000_000


class Categorical(Family):
    """The multinomial logit, whose sets are `LabelSets` of these labels."""

    name, discrete, anything = "categorical", True, "every label"
    ratios = MappingProxyType({"odds": None})
    why_flat = "different shares of the labels give the observed sets the same probabilities"

    def __init__(self, labels: list) -> None:
        self.labels, self.leads, self.op = labels, len(labels) - 1, SetLogp(len(labels), True)
        self.parameters = tuple(Parameter(str(label)) for label in labels[1:])
        self.prefixes = [each.prefix for each in self.parameters]

    @staticmethod
    def logits(values: PerParameter) -> Floats:
        """Stack the logits along a last axis, the base's 0 first."""
        logits = np.zeros((*max(map(np.shape, values)), 1 + len(values)))
        for at, each in enumerate(values, 1):
            logits[..., at] = each
        return logits

    def masses(self, sets: LabelSets, values: PerParameter) -> Floats:
        """Evaluate the op."""
        masses, slopes = self.op.evaluate(sets.starts, sets.members, self.logits(values))
        slopes[:, 0] = masses
        return slopes.T

    def rows(self, sets: LabelSets, eta: PerParameter) -> Floats:
        """Skip the chain rule, since each predictor is its own parameter."""
        return self.masses(sets, eta)

    def bends(self, sets: LabelSets, eta: PerParameter, moving: Iterable[int]) -> Iterator[Floats]:
        """Yield the information that the sets hide, less that which exact labels would carry."""
        logits = np.ascontiguousarray(self.logits(eta).T)  # Sums are quick along the first axis.
        mask = np.ascontiguousarray(sets.mask().T)
        inside, chances = (
            softmax(each, axis=0)[1:] for each in (np.where(mask, logits, -np.inf), logits)
        )
        for at in moving:
            bends = chances[at] * chances - inside[at] * inside
            bends[at] += inside[at] - chances[at]
            yield bends

    def starts(self, sample: Sample) -> Guess:
        """Start from equal chances."""
        return _EqualChances(sample)

    def sides(self, sets: LabelSets) -> Mask:
        """Mark the rows that rule a label out. They bound the logits on one side only."""
        return np.array([sets.sizes < len(self.labels), np.zeros(len(sets), bool)])

    def columns(self, sets: LabelSets) -> list[Floats]:
        """Return a column for each label."""
        return list(sets.mask().T.astype(float))

    def kinds(self, sets: LabelSets) -> list[Mask]:
        """Mark the rows that have each label alone, and those with several."""
        return [*(sets.mask().T & (sets.sizes == 1)), sets.sizes > 1]

    def refuse_impossible(self, sets: LabelSets, outcome: str, labels: Any) -> None:
        """Refuse a table too large to hold a probability for each label in each row."""
        if len(sets) * len(self.labels) > MAX_ROWS_TIMES_LABELS:
            raise DataError(
                f"{outcome} has {len(self.labels):,} labels, for {len(sets):,} rows. The limit is "
                f"{MAX_ROWS_TIMES_LABELS:,} rows times labels."
            )

    def to_pymc(self, *values: Any) -> Any:
        """Return the PyMC distribution."""
        import pymc as pm
        import pytensor.tensor as pt

        zero = pt.zeros_like(max(values, key=lambda each: each.ndim))
        logits = [each if each.ndim == zero.ndim else zero + each for each in (zero, *values)]
        return pm.Categorical.dist(logit_p=pt.stack(logits, axis=-1))

    def why_undetermined(self, sets: LabelSets, is_free: list[bool]) -> list[tuple[list[int], str]]:
        """Describe labels that always occur together, unless fixed values tell them apart."""
        together = ([at for at in each if not at or is_free[at - 1]] for each in sets.inseparable())
        return [
            (
                # Every coefficient is measured from the base.
                list(range(self.leads)) if 0 in group else [at - 1 for at in group],
                f"{listing(repr(self.labels[at]) for at in group)} always occur together, so no "
                "row tells them apart. Merge them into one label",
            )
            for group in together
            if len(group) > 1
        ]

    def why_no_maximum(
        self, sets: LabelSets, eta: PerParameter, flat: list[str], far: list[str]
    ) -> str | None:
        """Explain a search that took some label's probability to 0."""
        chances, mask = softmax(self.logits(eta), axis=1), sets.mask()
        labels, alone = np.array(list(map(repr, self.labels))), mask[sets.sizes == 1].any(axis=0)
        start = f"There is no finite estimate of {listing(flat, 12)}"
        if flat and (gone := ~alone & (chances.max(axis=0) < VANISHED)).any():
            seen = "seen alone" if mask[:, gone].any() else "seen"
            return (
                f"{start}: the share of {listing(labels[gone])} runs to 0, since the sets are best "
                f"explained without a label that is never {seen}. Leave it out, or merge it with "
                "another."
            )
        if flat and (ruled_out := chances.min(axis=0) < VANISHED).any():
            return (
                f"{start}: the predictors separate the labels, so the fit keeps improving as the "
                f"probability of {listing(labels[ruled_out])} runs to 0 in some rows. Merge rare "
                "levels or labels, or leave a term out."
            )
        return None


class _EqualChances(Guess):
    def __init__(self, sample: Sample) -> None:
        self.sample, self.levels, self.unit = sample, [0.0] * len(sample.columns), 1.0

    def moves(self) -> list[PerParameter]:
        """Scatter further starts, unless the likelihood is concave, as it is for exact labels."""
        columns = self.sample.columns
        if np.isin(self.sample.sets.sizes, [1, len(columns) + 1]).all():
            return []
        # A seed of their own, so that the maximum does not depend on the user's.
        rng = np.random.default_rng(0)
        size = START_SPREAD / np.sqrt(max(np.mean([each.shape[1] for each in columns]), 1e-3))
        moves = [
            [each @ rng.normal(0, size, each.shape[1]) for each in columns]
            for _ in range(START_PAIRS)
        ]
        return [*moves, *([-each for each in move] for move in moves)]

    def prior_scales(self) -> list[tuple[Any, float]]:
        return [(0.0, 1.0)] * len(self.levels)
