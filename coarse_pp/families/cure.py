"""Mixture cure models: a share never has the event, and the rest follow another family."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError
from coarse_pp.families.extended import Extended
from coarse_pp.families.family import Bounds, Guess, Parameter, PerParameter, Sample
from coarse_pp.families.spelling import get_family
from coarse_pp.families.univariate import Univariate

CURE = Parameter(
    "cure",
    "logit",
    "{} is the share that never has the event.",
    why_unbounded="the data show no one who is cured, or no one who is not. If there is no "
    "plateau, use the family without cured(...). Otherwise simplify the formula for cure, or use "
    "method='map'",
    has_ridge=True,
    spares_ratios=True,
)
# A normal logit with this sd makes the share close to uniform.
PRIOR_SD = 1.75
# Follow-up ends where this share of the right-censored have left, which no stray row can move far.
LAST_FOLLOWED = 0.95
# It is too short if, of those still free of the event by then, more than this share are not cured.
MOST_UNCURED = 0.05


def cured(family: str | Univariate = "weibull") -> Univariate:
    """Make a mixture cure model, in which a share never has the event.

    Survival is ``cure + (1 - cure) * S(t)``. The main formula and the family's own parameters
    describe ``S``, the survival of the uncured. ``formulas={"cure": "~ treat"}`` gives the logit
    of the cured share a formula.

    Parameters
    ----------
    family : str or a family from `coarse_pp.families`
        A continuous family of positive times, such as ``"weibull"`` or ``"lognormal"``.

    Raises
    ------
    DataError
        If the family is not one of positive times, or has a free baseline as ``"cox"`` does.

    Examples
    --------
    >>> cp.families.cured("lognormal")
    cured(lognormal)
    """
    base = get_family(family)
    if base.has_free_baseline:
        raise DataError(
            f"The baseline of {base.name} can level off by itself, so a cured share cannot be told "
            "from it. Use cured(weibull), or cured(spline_hazard) for a flexible shape."
        )
    if base.discrete or (base.floor, base.ceiling) != (0, np.inf):
        raise DataError(
            f"cured(...) needs a family of positive times, such as weibull, not {base.name}."
        )
    if CURE.name in (each.name for each in base.parameters):
        raise DataError(f"The {base.name} family already has a cured share.")
    return Cured(base)


@dataclass(frozen=True, repr=False)
class Cured(Extended):
    """A `base` family, with a share of its mass moved to infinity."""

    floor, may_never_fail = 0.0, True
    why_no_mean = "cured share never has the event"

    def __post_init__(self) -> None:
        self.extend(
            [CURE],
            name=f"cured({self.base.name})",
            ratios={f"uncured_{kind}": each for kind, each in self.base.ratios.items()},
        )

    def __repr__(self) -> str:
        return f"cured({self.base.spelling})"

    spelling = property(__repr__)

    @property
    def timing(self) -> Univariate:
        """The family of the uncured."""
        return self.base

    def adapted(self, observed: Intervals, weights: Floats) -> Univariate:
        """Settle what the base family leaves to the data."""
        return Cured(self.base.adapted(observed, weights))

    @np.errstate(all="ignore")
    def masses(self, sets: Bounds, values: PerParameter) -> Floats:
        """Add the cured share to the sets that are open above."""
        own = self.base.masses(sets, values[:-1])
        # A share that has been rounded to an end of its range must still give finite slopes.
        cure = np.clip(values[-1], 1e-300, 1 - 1e-16)
        rows = np.empty((len(own) + 1, own.shape[1]))
        rows[0], rows[1:-1], rows[-1] = own[0] + np.log1p(-cure), own[1:], -1 / (1 - cure)
        at, cure, left = _open_rows(sets, own[0], cure)
        total, failed = cure + left, -np.expm1(own[0, at])
        # Near 1, survival keeps its digits as the share that has failed.
        rows[0, at] = np.where(total < 0.5, np.log(total), np.log1p((cure - 1) * failed))
        chance = left / total
        for row in rows[1:-1]:
            row[at] = np.where(chance > 0, row[at], 0) * chance
        rows[-1, at] = failed / total
        return rows

    def bends(self, sets: Bounds, eta: PerParameter, moving: Iterable[int]) -> Iterator[Floats]:
        """Yield the base family's, mixed by each row's chance of being uncured."""
        *values, cure = self.natural(eta)
        own, moving = self.base.rows_at(sets, values), list(moving)
        at, open_cure, left = _open_rows(sets, own[0], np.maximum(cure, 1e-300))
        chance = np.ones(own.shape[1])
        chance[at] = left / (open_cure + left)
        # Given whether a row is cured, its slopes are known. This is the gap between the two cases.
        gaps = np.vstack([np.where(chance > 0, own[1:], 0), -np.ones_like(chance)])
        doubts = chance * (1 - chance) * gaps
        of_base = self.base.bends(sets, eta[:-1], [each for each in moving if each < len(values)])
        for each in moving:
            bends = doubts * gaps[each]
            if each < len(values):
                bends[:-1] += np.where(chance > 0, next(of_base), 0) * chance
            else:
                bends[-1] -= cure * (1 - cure)
            yield bends

    def starts(self, sample: Sample) -> Guess:
        """Start as the base family does, with half of the right-censored cured."""
        return _WithCure(self.base_starts(sample), sample)

    def why_no_maximum(
        self, sets: Bounds, eta: PerParameter, flat: list[str], far: list[str]
    ) -> str | None:
        """Explain a search that ended with no one cured, or as the base family's would."""
        if np.max(eta[-1]) < logit(1e-4):
            return (
                "cure runs to 0: the data show no plateau, and are fitted best with no one cured. "
                f"Use the {self.base.name} family, which is this model with cure at 0. "
                "For an upper limit on the cured share, use method='nuts'."
            )
        return self.base.why_no_maximum(sets, eta[:-1], flat, far)

    def problems(
        self, sets: Bounds, weights: Floats, fitted: Callable[[], PerParameter]
    ) -> list[str]:
        """Say so if the fitted survival curve has not levelled off when follow-up ends."""
        is_open = (sets.upper == np.inf) & (sets.lower > 0)
        if not is_open.any():
            return []
        end = np.quantile(
            sets.lower[is_open], LAST_FOLLOWED, weights=weights[is_open], method="inverted_cdf"
        )
        *values, cure = self.natural(fitted())
        beyond = Bounds(*(np.full(len(weights), each) for each in (end, np.inf)))
        left = (1 - cure) * np.exp(self.base.masses(beyond, values)[0])
        share = weights @ left / (weights @ (left + cure))
        if not share > MOST_UNCURED:
            return []
        return [
            "Follow-up is too short to tell a cure from a long tail. It ends near "
            f"{end:,.4g}, and by this fit {share:.0%} of those still free of the event then would "
            f"yet have it. So the cured share rests on the tail of the {self.base.name} family. "
            "Report survival or the restricted mean within the follow-up, and not the cured share."
        ]

    def quantile(self, log_tail: Floats, is_upper: Mask, values: PerParameter) -> Floats:
        """Return the quantile. If the base family has no formula, the finite ones are NaN."""

        def of_uncured(*tail: Any) -> Any:
            found = self.base.quantile(tail[0], tail[1], values[:-1])
            return np.full(np.broadcast(*values).shape, np.nan) if found is None else found

        return quantile_with_cure(log_tail, is_upper, values[-1], of_uncured)

    def mean(self, *values: Floats) -> Floats:
        """Return infinity."""
        return np.full(np.broadcast_shapes(*map(np.shape, values)), np.inf)

    def lacks_mean(self, *values: Floats) -> Any:
        """Mark every value."""
        return True


@np.errstate(all="ignore")
def quantile_with_cure(log_tail: Floats, is_upper: Mask, cure: Any, of_uncured: Callable) -> Floats:
    """Restate a tail as one of the uncured and invert that, or give infinity beyond their share."""
    tail = np.exp(log_tail)
    below = np.where(is_upper, np.log1p(-tail), log_tail) - np.log1p(-cure)
    above = np.log(np.where(is_upper, tail, 1 - tail) - cure) - np.log1p(-cure)
    is_reached = above > -np.inf
    nearer = np.where(is_reached, np.minimum(below, above), -1)
    return np.where(is_reached, of_uncured(nearer, above < below), np.inf)


def _open_rows(sets: Bounds, log_masses: Floats, cure: Any) -> tuple[Any, Floats, Floats]:
    """Return the rows that are open above, their cured shares, and their uncured survivors'."""
    at = np.flatnonzero(sets.upper == np.inf)
    cure = cure[at] if np.size(cure) > 1 else cure
    return at, cure, (1 - cure) * np.exp(log_masses[at])


class _WithCure(Guess):
    """A family's guess, with a cured share."""

    def __init__(self, inner: Guess, sample: Sample) -> None:
        self.inner, self.unit, self.offset = inner, inner.unit, sample.offsets[-1]
        censored = sample.shares @ (sample.sets.upper == np.inf)
        self.levels = [*inner.levels, logit(max(censored, 0.01) / 2) - self.offset]
        self.other_units = [*inner.other_units, 1.0] if len(inner.other_units) else ()
        self.is_free = bool(sample.columns[-1].size)

    def moves(self) -> list[PerParameter]:
        # Long survivors may be explained by a cure, or by late events.
        still = [0.0] * len(self.inner.levels)
        own = [[*still, each] for each in (-3.0, 2.0) if self.is_free]
        return [*([*each, 0.0] for each in self.inner.moves()), *own]

    def prior_scales(self) -> list[tuple[Any, float]]:
        return [*self.inner.prior_scales(), (-self.offset, PRIOR_SD)]
