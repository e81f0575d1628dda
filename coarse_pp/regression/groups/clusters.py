"""The effects that quadrature integrates together: a group's own, and those nested in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.types import Floats, Indices
from coarse_pp.inference.coordinates import slices
from coarse_pp.regression.groups.layout import EffectLayout

# A cluster has at most so many effects, since each is a dimension of its integral.
MOST_NESTED = 40


@dataclass(frozen=True, eq=False)
class Clusters:
    """The groups of the first of some `bases`, each of which holds whole groups of the others.

    A cluster's scores lie basis after basis. One with few nested groups has spare scores, which
    move no row.
    """

    layout: EffectLayout
    bases: list[int]

    @classmethod
    def separate(cls, layout: EffectLayout) -> list["Clusters"]:
        """Take each grouping alone, apart from single groups such as smooths."""
        sharing: dict[int, list[int]] = {}
        for at in (at for at, (levels, _) in enumerate(layout.shapes) if levels > 1):
            first = next((each for each in sharing if layout.shares_groups(each, at)), at)
            sharing.setdefault(first, []).append(at)
        return [cls(layout, own) for own in sharing.values()]

    @classmethod
    def joined(cls, parts: list["Clusters"]) -> "Clusters | None":
        """Take several groupings together, if they nest in one and its groups are small enough."""
        outer, *others = sorted(parts, key=lambda each: each.count)
        found = cls(outer.layout, [at for each in (outer, *others) for at in each.bases])
        pairs = zip(found.bases, found.owners, strict=True)
        is_nested = all(np.all(own[found.layout.indices[at]] == found.index) for at, own in pairs)
        return found if is_nested and found.size <= MOST_NESTED else None

    @property
    def index(self) -> Indices:
        """Each row's cluster."""
        return self.layout.indices[self.bases[0]]

    @property
    def count(self) -> int:
        """The number of clusters."""
        return self.layout.shapes[self.bases[0]][0]

    @property
    def size(self) -> int:
        """The number of scores in a cluster."""
        return self.parts[-1].stop

    @cached_property
    def owners(self) -> list[Indices]:
        """For each basis, the cluster of each level."""
        found = [np.arange(self.layout.shapes[at][0]) % self.count for at in self.bases]
        for at, own in zip(self.bases, found, strict=True):
            own[self.layout.indices[at]] = self.index
        return found

    @cached_property
    def ranks(self) -> list[Indices]:
        """For each basis, the place of each level among those of its cluster."""
        return [pd.Series(own).groupby(own).cumcount().to_numpy() for own in self.owners]

    @cached_property
    def parts(self) -> list[slice]:
        """The place of each basis among a cluster's scores."""
        pairs = zip(self.bases, self.ranks, strict=True)
        return slices(int(own.max() + 1) * self.layout.shapes[at][1] for at, own in pairs)

    @cached_property
    def members(self) -> tuple[Indices, Indices, Indices]:
        """The rows in the order of their clusters, with each cluster's count and first place."""
        counts = np.bincount(self.index, minlength=self.count)
        return np.argsort(self.index, kind="stable"), counts, counts.cumsum() - counts

    @cached_property
    def _places(self) -> dict[int, tuple[Indices, Indices]]:
        """For each basis, the cluster and the place there of each score, as an index."""
        found = {}
        for at, owner, ranks, part in zip(
            self.bases, self.owners, self.ranks, self.parts, strict=True
        ):
            width = self.layout.shapes[at][1]
            found[at] = owner[:, None], part.start + np.add.outer(width * ranks, np.arange(width))
        return found

    def vectors(self, scores: Floats) -> Iterator[tuple[Floats, Any]]:
        """Yield each basis's part of a vector over all scores, and its index in the clusters."""
        split = self.layout.split(scores)
        return ((split[at], places) for at, places in self._places.items())

    def blocks(self, entries: Floats) -> Iterator[tuple[Floats, Any]]:
        """Yield likewise the blocks of a matrix that lie within the clusters."""
        for pair, own in zip(self.layout.pairs, self.layout.blocks(entries), strict=True):
            if pair.first in self._places and pair.second in self._places:
                (owner, rows), (_, columns) = self._places[pair.first], self._places[pair.second]
                left, right = pair.levels
                yield own, (owner[left, None], rows[left, :, None], columns[right, None])
