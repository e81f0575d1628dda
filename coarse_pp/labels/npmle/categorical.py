"""The NPMLE of the labels' probabilities, from sets of labels."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from coarse_pp.data.labels import LabelSets
from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.errors import DataError, listing
from coarse_pp.inference.jobs import run_jobs
from coarse_pp.labels.npmle.profile import allowed_loss, greatest
from coarse_pp.labels.npmle.solver import RIDGE, Concave, shares
from coarse_pp.ops.sets import SetLogp
from coarse_pp.progress import shows_progress

# Each Newton step factors a matrix with a row and a column for each label.
MOST_LABELS = 3000


@dataclass(frozen=True)
class DistinctSets:
    """Distinct sets, laid out as in `LabelSets`."""

    starts: Indices
    members: Indices
    labels: int

    def sums(self, values: Floats) -> Floats:
        """Add the labels' values over each set."""
        return SetLogp.mass(self.starts, self.members, values[None])

    def spread(self, values: Floats) -> Floats:
        """Add, for each label, the values of the sets that hold it."""
        return SetLogp.spread(self.starts, self.members, values, self.labels)

    @cached_property
    def _matrix(self) -> csr_array | Floats:
        shape = (len(self.starts) - 1, self.labels)
        matrix = csr_array((np.ones(len(self.members)), self.members, self.starts), shape)
        return matrix.toarray() if 10 * matrix.nnz > shape[0] * shape[1] else matrix

    def gram(self, values: Floats) -> Floats:
        """Add, for each pair of labels, the values of the sets that hold both."""
        product = self._matrix.T @ (self._matrix * values[:, None])
        return product if isinstance(product, np.ndarray) else product.toarray()

    def solve(self, curvature: Floats, diagonal: Floats, slope: Floats, x: Floats) -> Floats:
        """Find a Newton step."""
        matrix = self.gram(curvature)
        np.fill_diagonal(matrix, matrix.diagonal() * (1 + RIDGE) + diagonal)
        return cho_solve(cho_factor(matrix, check_finite=False), slope, check_finite=False)

    def likeliest(self, weights: Floats) -> tuple[Floats, float]:
        """Return the likeliest masses, and the gap."""
        # At a cost of 1 for each unit of mass, the best total is 1 with no constraint.
        mass, gap = Concave(self, shares(weights), np.ones(self.labels)).maximise()
        return mass / mass.sum(), gap * float(weights.sum())


def set_log_masses(sets: LabelSets | DistinctSets, p: Floats) -> Floats:
    """Evaluate the set op at the labels' probabilities, shared or with a row for each set."""
    op = SetLogp(p.shape[-1], is_logits=False)
    return op.evaluate(sets.starts, sets.members, np.array(p, float, order="C", ndmin=2))[0]


@shows_progress
@dataclass(frozen=True, eq=False)
class LabelEstimate:
    """The likeliest probabilities of the labels.

    Attributes
    ----------
    table : DataFrame
        Each ``label`` in order, its ``mass``, and whether that is ``determined``. One that is not
        is one of many that fit equally well; labels that always come together share evenly.
    loglik : float
    gap : float
        No probabilities have a log-likelihood above ``loglik + gap``.
    inseparable : list of list
        The groups of labels among which mass can move with no change in the likelihood. The
        total of each group is determined.
    """

    table: pd.DataFrame
    loglik: float
    gap: float
    inseparable: list[list]
    _sets: DistinctSets = field(repr=False)
    _weights: Floats = field(repr=False)

    @property
    def problems(self) -> list[str]:
        """What the data leave undetermined. Empty when all is well."""
        return [
            f"The sets cannot separate {listing(map(repr, group))}: their total is determined, "
            "but not the mass of each."
            for group in self.inseparable
        ]

    def band(self, prob: float = 0.95, *, n_jobs: int | None = None) -> pd.DataFrame:
        """Return each label's mass with a likelihood-ratio interval.

        That of an undetermined mass spans all its equally likely values. Each label costs about
        ten fits. Weights count as numbers of people.

        Parameters
        ----------
        prob : float
            The probability that an interval holds its own label's true mass.
        n_jobs : int, optional
            How many limits are sought at once, through joblib. -1 uses every core.

        Returns
        -------
        DataFrame
            The columns ``estimate``, ``lower`` and ``upper``, indexed by label.
        """
        allowed, own = allowed_loss(prob), self._sets

        def most(chosen: Mask) -> float:
            members = np.append(own.members, np.flatnonzero(chosen))
            sets = DistinctSets(np.append(own.starts, len(members)), members, own.labels)

            def refit(weights: Floats) -> Floats:
                return set_log_masses(sets, sets.likeliest(weights)[0])

            return greatest(refit, self._weights, self.loglik, allowed) if chosen.any() else 0.0

        alone, mass = np.eye(len(self.table), dtype=bool), self.table["mass"].to_numpy()
        others, upper = np.reshape(run_jobs(most, zip([*~alone, *alone]), n_jobs), (2, -1))
        lower, upper = np.minimum(1 - others, mass), np.maximum(upper, mass)
        columns = {"estimate": mass, "lower": lower, "upper": upper}
        return pd.DataFrame(columns, index=pd.Index(self.table["label"]))


def categorical(observed: LabelSets, weights: Floats) -> LabelEstimate:
    """Estimate from valid weights."""
    labels = observed.labels
    if len(labels) > MOST_LABELS:
        raise DataError(f"npmle takes up to {MOST_LABELS:,} labels, not {len(labels):,}.")
    distinct, totals, _ = observed.merged(weights)
    distinct, totals = distinct[totals > 0], totals[totals > 0]
    sets = DistinctSets(distinct.starts, distinct.members, len(labels))
    mass, gap = sets.likeliest(totals)
    groups = _inseparable(sets, mass > 0)
    determined = ~np.isin(np.arange(len(labels)), [at for group in groups for at in group])
    return LabelEstimate(
        pd.DataFrame({"label": labels, "mass": mass, "determined": determined}),
        float(totals @ set_log_masses(sets, mass)),
        gap,
        [[labels[at] for at in group] for group in groups],
        sets,
        totals,
    )


def _inseparable(sets: DistinctSets, has_mass: Mask) -> list[Indices]:
    """Group the labels that are linked by a shift of mass which changes no set's total.

    All maxima agree on the sets' totals, and the solver's gives mass to each label that any does.
    """
    gram = sets.gram(np.ones(len(sets.starts) - 1))[np.ix_(has_mass, has_mass)] + 1
    values, vectors = np.linalg.eigh(gram)
    shifts = vectors[:, values < 1e-12 * values[-1]]
    if not shifts.size:
        return []
    count, group = connected_components(np.abs(shifts @ shifts.T) > 1e-9, directed=False)
    groups = [np.flatnonzero(has_mass)[group == each] for each in range(count)]
    return [each for each in groups if len(each) > 1]
