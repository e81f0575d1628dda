"""Observations that are sets of labels."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, DTypeLike, NDArray

from coarse_pp.data.taxonomy import expand_taxonomy, is_collection
from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.data.weights import read_weights
from coarse_pp.errors import DataError, listing, name_rows, refuse_rows, suggestion

EMPTY = "the set of labels is empty or missing"


class LabelSets:
    """Immutable observations, each a set of labels that holds the true one.

    Row i holds the labels at the positions ``members[starts[i]:starts[i + 1]]``. Indexing by one
    number gives that row as a frozenset; any other index gives `LabelSets` with the same labels.

    Parameters
    ----------
    sets : sequence
        For each row, a collection of labels or one label. A string is one label.
    labels : sequence, optional
        All the labels, in order. By default, those in `sets` and `taxonomy`, sorted.
    taxonomy : dict, optional
        Names that stand for several labels, such as ``{"dog": ["pug", "collie"]}``. A group may
        name other groups, or be a dict of them.
    row_labels : sequence, optional
        What error messages call the rows. By default, their positions from 0.

    Raises
    ------
    DataError
        If a set is empty or holds an unknown label, or the taxonomy has a cycle.

    Examples
    --------
    >>> taxonomy = {"dog": ["pug", "collie"]}
    >>> cp.LabelSets(["pug", "dog", ["collie", "fox"]], taxonomy=taxonomy).sizes
    array([1, 2, 2])
    """

    ndim = 1
    _labels: tuple
    _starts: Indices
    _members: Indices

    def __init__(
        self,
        sets: Any,
        labels: Iterable | None = None,
        *,
        taxonomy: Mapping | None = None,
        row_labels: Any = None,
    ) -> None:
        if labels is None and isinstance(sets, LabelSets) and not taxonomy:
            labels = sets.labels
        distinct, inverse = _distinct_rows(sets, row_labels)
        groups = expand_taxonomy(taxonomy)
        if groups:
            distinct = [
                frozenset().union(*(groups.get(name, [name]) for name in row)) for row in distinct
            ]
        if labels is None:
            labels = _sorted(set().union(*distinct, *groups.values()))
        position = _positions(labels)
        if both := [repr(name) for name in groups if name in position]:
            raise DataError(f"A name cannot be both a label and a group: {listing(both)}.")
        for row in distinct:
            if unknown := [name for name in row if name not in position]:
                name = min(unknown, key=repr)
                rows = name_rows(np.array([name in each for each in distinct])[inverse], row_labels)
                hint = suggestion(name, map(str, chain(position, groups)))
                if str(name) in map(str, position):
                    hint = "One is text and the other a number."
                raise DataError(f"In {rows}, {_plain(name)!r} is not one of the labels. {hint}")
        starts = np.cumsum([0, *map(len, distinct)])
        members = [j for row in distinct for j in sorted(map(position.__getitem__, row))]
        self._store(position, *_gather(starts, np.array(members, np.intp), inverse))

    def _store(self, labels: Iterable, starts: NDArray, members: NDArray) -> None:
        self._labels = tuple(labels)
        self._starts, self._members = (np.ascontiguousarray(a, np.intp) for a in (starts, members))
        self._starts.flags.writeable = self._members.flags.writeable = False

    @classmethod
    def _of(cls, labels: Iterable, starts: NDArray, members: NDArray) -> "LabelSets":
        made = cls.__new__(cls)
        made._store(labels, starts, members)
        return made

    @classmethod
    def from_mask(
        cls, mask: ArrayLike, labels: Iterable | None = None, *, row_labels: Any = None
    ) -> "LabelSets":
        """Read an (n, k) array that is true, or 1, where a row may have a label.

        The labels are by default a table's column names, or else 0 to k - 1.
        """
        if labels is None:
            labels = getattr(mask, "columns", None)
        values = np.asarray(mask)
        if values.ndim != 2:
            raise DataError(f"A mask must have the shape (n, k), not {values.shape}.")
        if values.dtype != bool:
            values = np.where(pd.isna(values), np.nan, values)
            is_flag = (values == 0) | (values == 1)
            refuse_rows(~is_flag.all(axis=1), "the mask holds more than 0 and 1", row_labels)
        position = _positions(range(values.shape[1]) if labels is None else labels)
        if len(position) != values.shape[1]:
            raise DataError(f"The mask has {values.shape[1]} columns for {len(position)} labels.")
        sizes = np.count_nonzero(values, axis=1)
        refuse_rows(sizes == 0, EMPTY, row_labels)
        return cls._of(position, np.append(0, np.cumsum(sizes)), np.nonzero(values)[1])

    @classmethod
    def parse(
        cls,
        texts: Any,
        labels: Iterable | None = None,
        taxonomy: Mapping | None = None,
        *,
        row_labels: Any = None,
    ) -> "LabelSets":
        """Read sets typed as ``a|b``. Spaces around a label are dropped.

        Labels are text, except that ``1|2`` matches numbers in `labels` or `taxonomy`. The other
        arguments are those of `LabelSets`.

        Examples
        --------
        >>> cp.LabelSets.parse(["yes", "no | unsure"]).labels
        ['no', 'unsure', 'yes']
        """
        labels = None if labels is None else list(_positions(labels))
        groups = expand_taxonomy(taxonomy)
        known = {label_text(name): name for name in chain(*groups.values(), groups, labels or [])}

        def split(cell: Any) -> frozenset:
            text = label_text(cell)
            parts = [text] if text in known else [part.strip() for part in text.split("|")]
            return frozenset(known.get(part, part) for part in parts if part)

        distinct, inverse = _distinct_rows(texts, row_labels)
        rows = [frozenset().union(*map(split, row)) for row in distinct]
        return cls([rows[i] for i in inverse], labels, taxonomy=taxonomy, row_labels=row_labels)

    @property
    def labels(self) -> list:
        """All the labels, in the order of a mask's columns."""
        return list(self._labels)

    @property
    def starts(self) -> Indices:
        """Where each row starts in `members`, and then where the last one ends."""
        return self._starts

    @property
    def members(self) -> Indices:
        """The positions in `labels` of each row's labels, row after row, ascending in each."""
        return self._members

    @property
    def sizes(self) -> Indices:
        """The number of labels in each row."""
        return np.diff(self._starts)

    @property
    def shape(self) -> tuple[int]:
        """The number of rows, as scikit-learn reads it from a target."""
        return (len(self),)

    def mask(self) -> Mask:
        """Return the (n, k) array that is true where a row holds a label."""
        mask = np.zeros((len(self), len(self._labels)), dtype=bool)
        mask[np.repeat(np.arange(len(self)), self.sizes), self._members] = True
        return mask

    def inseparable(self) -> list[list[int]]:
        """Group the positions of labels that occur, but only ever together."""
        together: dict[bytes, list[int]] = {}
        for at, column in enumerate(self.mask().T):
            if column.any():
                together.setdefault(column.tobytes(), []).append(at)
        return [group for group in together.values() if len(group) > 1]

    def merged(self, weights: ArrayLike | None = None) -> tuple["LabelSets", Floats, Indices]:
        """Return the distinct sets, the total weight of each, and which of them each row is.

        The sets come by size and then by members, whatever the order of the rows. `weights` are
        1 by default; one that is negative, infinite or missing raises a `DataError`.
        """
        counts = read_weights(weights, len(self))
        sizes, inverse = self.sizes, np.empty(len(self), np.intp)
        by_size = np.argsort(sizes, kind="stable")
        firsts: list[int] = []
        for start, stop in pairwise(np.flatnonzero(np.diff(sizes[by_size], prepend=0, append=0))):
            rows = by_size[start:stop]
            block = self._members[self._starts[rows, None] + np.arange(sizes[rows[0]])]
            # As big-endian bytes, a whole set is one key that sorts like its members.
            keys = block.astype(">u4").view(f"V{4 * block.shape[1]}").ravel()
            _, first, which = np.unique(keys, return_index=True, return_inverse=True)
            inverse[rows] = len(firsts) + which
            firsts += rows[first].tolist()
        return self[np.array(firsts, np.intp)], np.bincount(inverse, counts).astype(float), inverse

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, int | np.integer):
            row = range(len(self))[rows]
            members = self._members[self._starts[row] : self._starts[row + 1]]
            return frozenset(self._labels[j] for j in members)
        chosen = np.arange(len(self))[rows]
        if chosen.ndim == 0:
            return self[int(chosen)]
        if chosen.ndim > 1:
            raise IndexError("LabelSets have one dimension, the rows.")
        return self._of(self._labels, *_gather(self._starts, self._members, chosen))

    def __iter__(self) -> Iterator[frozenset]:
        return map(frozenset, np.asarray(self))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray:
        distinct, _, inverse = self.merged()
        rows = np.fromiter((_Row(distinct[i]) for i in range(len(distinct))), object, len(distinct))
        return np.asarray(rows[inverse], dtype=dtype)

    def __reduce__(self) -> tuple:
        return self._of, (self._labels, self._starts, self._members)

    def __repr__(self) -> str:
        exact = np.count_nonzero(self.sizes == 1)
        return f"LabelSets({len(self):,} rows, {exact:,} exact; labels {listing(self._labels)})"


def _distinct_rows(sets: Any, row_labels: Any) -> tuple[list[frozenset], Indices]:
    """Read each row as a set of names, and return the distinct ones and which each row is."""
    if len(getattr(sets, "shape", ())) > 1:
        raise DataError(
            f"sets has the shape {sets.shape}. For a mask with a column for each label, use "
            "LabelSets.from_mask; for rows that list their labels, give a list of lists."
        )
    if not is_collection(sets) or isinstance(sets, set | frozenset | Mapping):
        raise DataError(f"sets must be a sequence with an entry for each row, not {sets!r}.")
    seen: dict[frozenset, int] = {}
    which = []
    for i, row in enumerate(sets.tolist() if hasattr(sets, "tolist") else sets):
        try:
            names = frozenset(row if is_collection(row) else [row])
        except TypeError:
            name = i if row_labels is None else np.asarray(row_labels)[i]
            raise DataError(f"In row {name}, a label is itself a collection.") from None
        which.append(seen.setdefault(names, len(seen)))
    inverse = np.array(which, np.intp)
    is_empty = np.array([not row or any(map(_is_missing, row)) for row in seen], bool)
    refuse_rows(is_empty[inverse], EMPTY, row_labels)
    return list(seen), inverse


def _gather(starts: NDArray, members: NDArray, rows: NDArray) -> tuple[Indices, Indices]:
    sizes = starts[rows + 1] - starts[rows]
    new = np.append(0, np.cumsum(sizes))
    return new, members[np.repeat(starts[rows] - new[:-1], sizes) + np.arange(new[-1])]


def _positions(labels: Iterable) -> dict[Any, int]:
    if not is_collection(labels) or isinstance(labels, set | frozenset):
        raise DataError(f"labels must be a list of the labels in order, not {labels!r}.")
    position: dict[Any, int] = {}
    for label in map(_plain, labels):
        if _is_missing(label) or isinstance(label, list | set | dict):
            raise DataError(f"{label!r} cannot be a label.")
        if label in position:
            raise DataError(f"The label {label!r} is listed twice.")
        position[label] = len(position)
    return position


def _sorted(labels: set) -> list:
    try:
        return sorted(labels)
    except TypeError:
        kinds = listing(sorted({type(_plain(label)).__name__ for label in labels}))
        raise DataError(f"The labels mix {kinds}. Use one kind, or list them in labels=.") from None


class _Row(frozenset):
    """A set in an array. Sorting by inclusion would let scikit-learn take sets for classes."""

    def __lt__(self, other: object) -> bool:
        raise DataError(
            "Sets of labels cannot be sorted or encoded as classes. To stratify, give "
            "sets.merged()[2], which numbers the distinct sets. For cross_val_predict's "
            "probabilities, loop over KFold().split(X) instead."
        )


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.number | np.str_ | np.bool_) else label


def _is_missing(label: Any) -> bool:
    return not label.strip() if isinstance(label, str) else pd.isna(label) is True


def label_text(label: Any) -> str:
    """Spell a label or an identifier alike, whether a table stores it as 7, 7.0 or "7"."""
    is_whole = isinstance(label, float) and label.is_integer()
    return str(int(label) if is_whole else label).strip()
