"""A regression of label sets as the user stated it, in the user's units."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from coarse_pp.data.types import Floats, Rows
from coarse_pp.errors import DataError
from coarse_pp.formula.label_sets import LabelDataset
from coarse_pp.kernels.sets import set_log_mass
from coarse_pp.regression.specification import ALL, Predictor

MAX_PARAMETERS = 1_000
MAX_ROWS_TIMES_LABELS = 20_000_000


@dataclass(frozen=True, eq=False)
class Multinomial:
    """One linear predictor for each label but the first: its log odds against that base."""

    dataset: LabelDataset

    def __post_init__(self) -> None:
        rows, columns = self.dataset.mean.matrix.shape
        count = len(self.labels)
        if (count - 1) * columns > MAX_PARAMETERS or rows * count > MAX_ROWS_TIMES_LABELS:
            raise DataError(
                f"{self.dataset.outcome} has {count:,} labels, for {rows:,} rows and a design of "
                f"{columns:,} columns. The limits are {MAX_PARAMETERS:,} parameters and "
                f"{MAX_ROWS_TIMES_LABELS:,} rows times labels."
            )
        if not columns:
            raise DataError("The formula has no terms. For no predictors, write ~ 1.")
        if clashes := [name for name, times in Counter(self.names).items() if times > 1]:
            raise DataError(f"Two parameters would be named {clashes[0]!r}. Rename the label.")

    @property
    def labels(self) -> list:
        """Every label, the base first."""
        return list(self.dataset.observed.labels)

    @cached_property
    def predictors(self) -> list[Predictor]:
        """The predictor of each label but the base."""
        return [Predictor.of_design(self.dataset.mean, f"{label}:") for label in self.labels[1:]]

    @property
    def names(self) -> list[str]:
        """The rows of the summary."""
        return [name for predictor in self.predictors for name in predictor.names]

    @property
    def terms(self) -> dict[str, list[str]]:
        """The rows of each term: ``sex`` for every label, and ``LABEL:sex`` for one."""
        own = {term: names for each in self.predictors for term, names in each.terms.items()}
        return own | {
            term: [predictor.names[at] for predictor in self.predictors for at in columns]
            for term, columns in self.dataset.mean.terms.items()
        }

    def logits(self, values: Floats, matrix: Floats) -> Floats:
        """Return the logits shaped (draws, rows, labels), from values shaped (draws, names)."""
        coefficients = values.reshape(len(values), len(self.predictors), -1)
        return matrix @ np.pad(coefficients, [(0, 0), (1, 0), (0, 0)]).mT

    def probabilities(self, values: Floats, matrix: Floats) -> Floats:
        """Return each label's probability, shaped as `logits`."""
        return softmax(self.logits(values, matrix), axis=-1)

    def log_likelihood(self, values: Floats, rows: Rows = ALL) -> Floats:
        """Return one person's log-mass in each row, shaped (draws, rows)."""
        sets, matrix = self.dataset.observed[rows], self.dataset.mean.matrix[rows]
        found = np.empty((len(values), len(matrix)))
        for at, draw in enumerate(values):
            logits = self.logits(draw[None], matrix)[0]
            found[at] = set_log_mass(sets.starts, sets.members, logits)[0]
        return found
