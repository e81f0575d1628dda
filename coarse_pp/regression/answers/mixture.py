"""The distribution of a whole population, whose members each have their own."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from coarse_pp.data.types import Floats, Mask
from coarse_pp.regression.answers.law import Law, nearer_score


@dataclass(frozen=True)
class Mixture(Law):
    """For each draw, a mixture of `members`. Its only values are the numbers of the draws.

    Attributes
    ----------
    members : Law
        Shaped (draws, members), as are their `shares`.
    """

    members: Law
    shares: Floats

    @classmethod
    def of(cls, members: Law, shares: Floats) -> "Mixture":
        """Mix along the last axis."""
        draws = members.shape[0]
        return cls(
            members.family, [np.arange(draws)], members, np.broadcast_to(shares, members.shape)
        )

    @property
    def size(self) -> int:
        """How many cells of a family one evaluation takes."""
        return super().size * self.shares.shape[1]

    def log_mass(self, lower: Any, upper: Any) -> Floats:
        """Return the log probability of a set."""
        members, shares = self._chosen()
        return _log_mean(members.log_mass(_across(lower), _across(upper)), shares)

    def score(self, value: Any) -> Floats:
        """Return the normal score of the probability at or below a value."""
        members, shares = self._chosen()
        return nearer_score(*(_log_mean(each, shares) for each in members.tails(_across(value))))

    def log_density(self, value: Any) -> Floats:
        """Return the log density, or a count's log probability."""
        members, shares = self._chosen()
        return _log_mean(members.log_density(_across(value)), shares)

    def lacks_mean(self) -> Mask:
        """Mark the draws in which some member has no mean."""
        return self._chosen()[0].lacks_mean().any(axis=-1)

    def mean(self) -> Floats:
        """Average the members' means."""
        members, shares = self._chosen()
        return _mean(members.mean(), shares)

    def linear(self) -> Floats:
        """Average the members' first predictors."""
        members, shares = self._chosen()
        return _mean(members.linear(), shares)

    def restricted_mean(self, at: Any, given: Any = None) -> Floats:
        """Average the members' restricted means, among those who pass `given`."""
        members, shares = self._chosen()
        if given is not None:
            shares = shares * np.exp(members.log_after(given) - self.log_after(given)[..., None])
        return _mean(members.restricted_mean(at, given), shares)

    def _chosen(self) -> tuple[Law, Floats]:
        draws = np.asarray(self.values[0], np.intp)
        values = [each[draws] if len(each) > 1 else each[0] for each in self.members.values]
        return replace(self.members, values=values), self.shares[draws]

    def _formula(self, log_tail: Floats, is_upper: Any) -> None:
        return None

    def _rough_mean(self) -> float:
        return 0.0

    @np.errstate(all="ignore")
    def _search(self, scores: Floats) -> Floats:
        """Search between the least and the greatest of the members' own quantiles."""
        low, high = self._chosen()[0].around(np.fmin.reduce(scores), np.fmax.reduce(scores))
        return self._search_between(low.min(axis=-1), high.max(axis=-1), scores)


def _across(values: Any) -> Any:
    """Give all the members the same values. One number stays one, which interpolates faster."""
    return np.asarray(values)[..., None] if np.ndim(values) else values


def _mean(values: Floats, shares: Floats) -> Floats:
    return np.sum(shares * np.where(shares > 0, values, 0), axis=-1)


@np.errstate(all="ignore")
def _log_mean(logs: Floats, shares: Floats) -> Floats:
    """Average probabilities, keeping the digits of one that is near 0 or near 1."""
    peak = np.nan_to_num(logs.max(axis=-1, keepdims=True), neginf=0, posinf=0)
    gaps = logs - peak
    shortfall = np.sum(shares * np.expm1(gaps), axis=-1)
    if (is_far := shortfall < -0.99).any():
        direct = np.log(np.sum(shares * np.exp(gaps), axis=-1))
        return peak[..., 0] + np.where(is_far, direct, np.log1p(shortfall))
    return peak[..., 0] + np.log1p(shortfall)
