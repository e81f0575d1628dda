"""A mixture of one family's distributions, with known parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coarse_pp.data.numbers import as_floats
from coarse_pp.data.seeds import read_seed
from coarse_pp.data.types import FOREVER, Floats, Indices
from coarse_pp.errors import DataError, listing
from coarse_pp.families.family import Bounds
from coarse_pp.families.links import check_fixed
from coarse_pp.families.mixed import Mixed, mix
from coarse_pp.families.spelling import get_family
from coarse_pp.families.univariate import Univariate
from coarse_pp.mixtures.data import read_intervals, read_shares
from coarse_pp.results.draws import shares as uniform

# So many evenly spaced quantiles stand for a component.
TYPICAL = 16


def component_family(family: str | Univariate) -> Univariate:
    """Look up a family, and refuse one whose shape is already as free as a mixture's."""
    found = get_family(family)
    if found.has_free_baseline or found.has_barrier or found.hidden:
        raise DataError(
            f"The {found.name} family can take almost any shape, so the data could not tell "
            "components of it apart. Choose a parametric one, such as 'weibull' or 'lognormal'."
        )
    return found


@dataclass(frozen=True, eq=False)
class FamilyMixture:
    """A mixture of k distributions of one family, used like a frozen SciPy distribution.

    Parameters
    ----------
    family : str or a family from `coarse_pp.families`
        As in `fit`.
    weights : array_like
        The components' shares, shaped (k,), which sum to 1.
    values : dict or array_like
        Each parameter's value in each component, by name or shaped (k, parameters).

    Examples
    --------
    >>> law = cp.FamilyMixture("lognormal", [0.5, 0.5], {"mu": [-2, 2], "sigma": 1})
    >>> round(float(law.cdf(1)), 6)
    0.5
    """

    family: Univariate
    weights: Floats
    values: Floats

    dimension = 1

    def __post_init__(self) -> None:
        family, weights = component_family(self.family), read_shares(self.weights)
        links = {each.name: each.link for each in family.parameters}
        given: Any = self.values
        if isinstance(given, Mapping) and given.keys() == links.keys():
            columns = [as_floats(given[name], name) for name in links]
            if all(each.shape in [(), weights.shape] for each in columns):
                given = np.column_stack(np.broadcast_arrays(weights, *columns)[1:])
        values = np.empty(0) if isinstance(given, Mapping) else as_floats(given, "values").copy()
        if values.shape != (len(weights), len(links)):
            raise DataError(
                f"Each of the {len(weights)} {family.name} components needs a value of "
                f"{listing(links)}, and of nothing else."
            )
        limits = {each.name: np.inf for each in family.parameters if each.limit}
        try:
            for row in values.tolist():
                check_fixed(dict(zip(links, row, strict=True)), links, limits)
        except DataError as reason:
            raise DataError(str(reason).replace("fixed at ", "")) from None
        weights.flags.writeable = values.flags.writeable = False
        vars(self).update(family=family, weights=weights, values=values)

    def logpdf(self, x: ArrayLike) -> Floats:
        """Return the log density, or for counts the log probability."""
        x, family = as_floats(x, "x"), self.family
        if family.discrete:
            inside = (family.floor <= x) & (x <= family.ceiling) & (x == np.floor(x)) & (x < np.inf)
        else:
            inside = (family.floor < x) & (x < family.ceiling)
        found = np.where(np.isnan(x), np.nan, -np.inf)
        found[inside] = self._mixed(Bounds(x[inside], x[inside]))[0]
        return found[()]

    def pdf(self, x: ArrayLike) -> Floats:
        """Return the density, or for counts the probability."""
        return np.exp(self.logpdf(x))

    def cdf(self, x: ArrayLike) -> Floats:
        """Return the probability of a value up to `x`."""
        return self._tail(x, is_upper=False)

    def sf(self, x: ArrayLike) -> Floats:
        """Return the probability of a value above `x`."""
        return self._tail(x, is_upper=True)

    def ppf(self, q: ArrayLike) -> Floats:
        """Return the quantiles: the least values with the probabilities `q` at or below them."""
        q = as_floats(q, "q")
        found = np.select([q == 0, q == 1], [self.family.floor, self.family.ceiling], np.nan)
        inside = (q > 0) & (q < 1)
        with np.errstate(all="ignore"):
            is_single = len(self.weights) == 1
            own = q[inside]
            found[inside] = self.quantiles(own) if is_single else self.mixed.inverse(own, self.row)
        return found[()]

    def rvs(self, size: int | tuple[int, ...] = 1, random_state: Any = None) -> Floats:
        """Draw values."""
        rng = read_seed(random_state, "random_state")
        labels = rng.choice(len(self.weights), size, p=self.weights)
        with np.errstate(all="ignore"):
            drawn = self.family.inverse(uniform(rng, labels.size), self.values[labels.ravel()].T)
        return drawn.reshape(labels.shape)

    def log_masses(self, cells: Any) -> Floats:
        """Return each interval's log probability, which for an exact number is a density."""
        return self._mixed(read_intervals(cells, self.family.discrete))[0]

    def memberships(self, cells: Any) -> Floats:
        """Return the probability that each row's value is from each component, shaped (n, k)."""
        sets = read_intervals(cells, self.family.discrete)
        self.family.refuse_impossible(sets, "the value", None)
        return self._mixed(sets)[1].T

    def component(self, at: int) -> "FamilyMixture":
        """Return one component's own distribution."""
        return FamilyMixture(self.family, np.ones(1), self.values[[at]])

    def reordered(self, order: Indices) -> "FamilyMixture":
        """Return the same mixture with its components in another order."""
        return FamilyMixture(self.family, self.weights[order], self.values[order])

    @np.errstate(all="ignore")
    def quantiles(self, shares: ArrayLike) -> Floats:
        """Return each component's quantiles at probabilities inside (0, 1), with a row for each."""
        shape = len(self.weights), np.shape(shares)[-1]
        each = self.values.repeat(shape[1], axis=0).T
        return self.family.inverse(np.broadcast_to(shares, shape).ravel(), each).reshape(shape)

    @property
    def order(self) -> Indices:
        """The order of the components' medians. Their other quantiles break ties."""
        return np.lexsort([*self.typical.T, self.quantiles([0.5])[:, 0]])

    @cached_property
    def typical(self) -> Floats:
        """Evenly spaced quantiles of each component's finite values, with a row for each."""
        shares, count = (np.arange(TYPICAL) + 0.5) / TYPICAL, len(self.weights)
        if self.family.may_never_fail:
            finite = Bounds(np.full(count, -np.inf), np.full(count, FOREVER))
            shares = np.outer(np.exp(self.family.masses(finite, self.values.T)[0]), shares)
        return self.quantiles(shares)

    @cached_property
    def mixed(self) -> Mixed:
        """The family of such mixtures, in which this one has the parameters `row`."""
        return Mixed(self.family, len(self.weights))

    @property
    def row(self) -> Floats:
        """Each component's weight and then its parameters, end to end."""
        return np.column_stack([self.weights, self.values]).ravel()

    def _mixed(self, sets: Any) -> tuple[Floats, Floats]:
        logp = np.array([self.family.masses(sets, each)[0] for each in self.values])
        return mix(logp, self.weights)

    def _tail(self, x: ArrayLike, is_upper: bool) -> Floats:
        x, family = as_floats(x, "x"), self.family
        is_low = family.lies_above(x)
        found = np.where(np.isnan(x), np.nan, is_low == is_upper)
        inside = ~is_low & (x < family.ceiling)
        ends = np.floor(x[inside]) + is_upper if family.discrete else x[inside]
        far = np.full(len(ends), np.inf)
        found[inside] = np.exp(
            self._mixed(Bounds(ends, far) if is_upper else Bounds(-far, ends))[0]
        )
        return found[()]
