"""A known way of coarsening labels: a partition drawn at random for each row."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coarse_pp.data.labels import LabelSets
from coarse_pp.data.numbers import as_floats
from coarse_pp.data.seeds import read_seed
from coarse_pp.data.taxonomy import is_collection
from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.errors import DataError, NoEstimateError, listing, refuse_rows, require_shares
from coarse_pp.labels import planning
from coarse_pp.labels.alpha import Alpha, find_alpha, hidden_difference

# Alpha and the planner factorise the dense table of cells by labels.
MOST_LABELS = 1_000
MOST_ENTRIES = 5_000_000


class Coarsening:
    """A distribution over partitions of the labels. A row reports the cell that holds its label.

    Parameters
    ----------
    partitions : sequence
        Each is a list of cells, which together hold every label once. A cell is a list of
        labels, or one label.
    weights : array_like, optional
        How often each partition is used, scaled to sum to 1. By default, equally often.
    labels : sequence, optional
        The labels in order. By default they are sorted.
    taxonomy : dict, optional
        Names that stand for several labels, as in `LabelSets`.

    Raises
    ------
    DataError
        If a partition omits or repeats a label, or the weights cannot be used.

    Examples
    --------
    >>> pairings = cp.Coarsening([[["a", "b"], ["c"]], [["a"], ["b", "c"]]])
    >>> print(pairings.alpha())
    alpha is 0.5
    """

    def __init__(
        self,
        partitions: Iterable,
        weights: ArrayLike | None = None,
        *,
        labels: Iterable | None = None,
        taxonomy: Mapping | None = None,
    ) -> None:
        listed = list(partitions) if is_collection(partitions) else []
        if not listed or not all(map(is_collection, listed)):
            raise DataError("partitions must be a list of partitions, each a list of lists.")
        listed = [list(partition) for partition in listed]
        self._owners = np.repeat(np.arange(len(listed)), [len(cells) for cells in listed])
        names = [
            f"{j} of partition {i}" for i, cells in enumerate(listed) for j in range(len(cells))
        ]
        cells = [cell for partition in listed for cell in partition]
        self._cells = LabelSets(cells, labels, taxonomy=taxonomy, row_labels=names)
        self._cell_of = _locate(self._cells, self._owners, len(listed))
        self._weights = _proportions(weights, len(listed), "weights", "partitions")
        distinct, totals, _ = self._cells.merged(self._weights[self._owners])
        self._sets, self._set_weights = distinct[totals > 0], totals[totals > 0]
        self._weights.flags.writeable = self._set_weights.flags.writeable = False

    @property
    def labels(self) -> list:
        """The fine labels, in order."""
        return self._cells.labels

    @property
    def partitions(self) -> list[list[list]]:
        """The partitions, each a list of cells, each a list of fine labels."""
        labels = self.labels
        partitions: list[list[list]] = [[] for _ in self._weights]
        cells = np.split(self._cells.members, self._cells.starts[1:-1])
        for owner, members in zip(self._owners, cells, strict=True):
            partitions[owner].append([labels[j] for j in members])
        return partitions

    @property
    def weights(self) -> Floats:
        """The probability of each partition."""
        return self._weights

    @property
    def sets(self) -> LabelSets:
        """The distinct cells that can be reported."""
        return self._sets

    @property
    def set_weights(self) -> Floats:
        """For each of `sets`, the probability that the partition has it as a cell."""
        return self._set_weights

    def coarsen(self, labels: Any, seed: int | np.random.Generator | None = None) -> LabelSets:
        """Draw a partition for each true label, and return the cell that holds it.

        Raises
        ------
        DataError
            If a row is not exactly one of the labels.
        """
        fine = LabelSets(labels, self.labels)
        refuse_rows(fine.sizes > 1, "there are several labels, but a true label is one")
        chosen = read_seed(seed).choice(len(self._weights), len(fine), p=self._weights)
        return self._cells[self._cell_of[chosen, fine.members]]

    def alpha(self) -> Alpha:
        """Find the least share of the distance between two distributions that survives coarsening.

        The distance is total variation. Alpha is 1 for fine labels, and 0 if two distributions
        look the same. It is exact where that is affordable, and bounded on both sides elsewhere.

        Returns
        -------
        Alpha
            ``lower`` and ``upper``, and the ``witness`` pair of distributions that attains
            ``upper``.
        """
        self._check_size()
        return find_alpha(self._sets, self._set_weights)

    def plan(self, accuracy: float, confidence: float = 0.95, shares: Any = None) -> planning.Plan:
        """Find how many rows `npmle` needs to estimate the labels' shares to a given accuracy.

        This is a large-sample approximation, not a bound.

        Parameters
        ----------
        accuracy : float
            The total variation error: the most by which the share of any set of labels is off.
        confidence : float
            The probability of staying within it, from 0.5 to 0.999.
        shares : dict, Series or array_like, optional
            A guess at the true shares, by label or in the order of `labels`. By default, those
            that give the largest mean error.

        Returns
        -------
        Plan
            ``rows``, and the ``fine_rows`` that would do as well.

        Raises
        ------
        NoEstimateError
            If alpha is 0, so that no number of rows is enough.
        """
        require_shares(accuracy=accuracy, confidence=confidence)
        if not 0.5 <= confidence <= 0.999:
            raise DataError(f"confidence must be from 0.5 to 0.999, not {confidence!r}.")
        self._check_size()
        labels = self.labels
        if (hidden := hidden_difference(self._sets.mask())) is not None:
            unseen = listing(repr(labels[j]) for j in np.flatnonzero(hidden))
            raise NoEstimateError(
                f"No number of rows is enough: the shares of {unseen} can change without "
                "changing any cell's. alpha().witness shows how. Add a partition that parts them."
            )
        if shares is None:
            shares = planning.hardest_shares(self._sets, self._set_weights)
        elif isinstance(shares, Mapping | pd.Series):
            if odd := set(shares.keys()) ^ set(labels):
                named = listing(sorted(map(repr, odd)))
                raise DataError(
                    f"shares must name the labels and no others, but differs in {named}."
                )
            shares = [shares[label] for label in labels]
        shares = _proportions(shares, len(labels), "shares", "labels")
        return planning.plan(self._sets, self._set_weights, shares, accuracy, confidence)

    def _check_size(self) -> None:
        cells, k = len(self._sets), len(self.labels)
        if not 2 <= k <= MOST_LABELS or cells * k > MOST_ENTRIES:
            raise DataError(
                f"This takes 2 to {MOST_LABELS:,} labels, and at most {MOST_ENTRIES:,} cells times "
                f"labels, but the labels number {k:,} and the distinct cells {cells:,}."
            )

    def __repr__(self) -> str:
        return f"Coarsening(partitions: {len(self._weights):,}; labels {listing(self.labels)})"


def read_sets(observed: Any, coarsening: Coarsening | None) -> LabelSets:
    """Return observed sets that have all the labels of their coarsening, if that is known."""
    if not isinstance(coarsening, Coarsening | None):
        raise DataError("coarsening must be a Coarsening, such as Coarsening(partitions).")
    sets = observed if isinstance(observed, LabelSets) else LabelSets(observed)
    labels = (coarsening or sets).labels
    return sets if set(sets.labels) == set(labels) else LabelSets(sets, labels)


def catalogue(coarsening: Coarsening, observed: LabelSets) -> tuple[LabelSets, Mask, Indices]:
    """Return the distinct cells, which of them each partition has, and which each row is, or -1."""
    sets, _, cell = LabelSets(coarsening._cells, observed.labels).merged()
    holds = np.zeros((len(coarsening.weights), len(sets)), bool)
    holds[coarsening._owners, cell] = True
    position, (seen, _, which) = {each: at for at, each in enumerate(sets)}, observed.merged()
    return sets, holds, np.array([position.get(each, -1) for each in seen])[which]


def _locate(cells: LabelSets, owners: Indices, partitions: int) -> Indices:
    """Return the cell of each label in each partition, having checked that there is just one."""
    labels, cell = cells.labels, np.repeat(np.arange(len(cells)), cells.sizes)
    if not labels:
        raise DataError("The partitions hold no labels.")
    parts = np.split(cells.members, np.searchsorted(owners[cell], range(1, partitions)))
    for i, members in enumerate(parts):
        counts = np.bincount(members, minlength=len(labels))
        for bad, verb in ((counts > 1, "repeats"), (counts == 0, "omits")):
            if bad.any():
                named = listing(repr(labels[j]) for j in np.flatnonzero(bad))
                raise DataError(
                    f"Partition {i} {verb} {named}. A partition is a list of cells that together "
                    "hold every label once."
                )
    return cell[np.lexsort([cells.members, owners[cell]])].reshape(partitions, -1)


def _proportions(values: ArrayLike | None, size: int, what: str, of: str) -> Floats:
    numbers = np.ones(size) if values is None else as_floats(values, what)
    if numbers.shape != (size,):
        raise DataError(f"There are {size} {of}, but {what} has the shape {numbers.shape}.")
    if not (np.all(numbers >= 0) and 0 < numbers.sum() < np.inf):
        raise DataError(f"{what} must be finite, not negative and not all 0.")
    return numbers / numbers.sum()
