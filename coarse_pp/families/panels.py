"""Adaptive quadrature over each row's interval, of a positive function that is known by its log.

The nodes of a panel depend on the interval alone, and never on the function. So the sum's slopes
in any parameter of the function are the sums of its slopes, exactly. Each panel has nodes at both
ends (Lobatto's rule), so a peak that falls between two nodes is in a panel that holds the higher.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from coarse_pp.data.types import Floats, Indices
from coarse_pp.families.links import LINKS

NODES = 32
# A panel is split if the estimate of its error is this share of the row's integral. The estimate
# is cautious: the true error is mostly under 1e-8.
TOLERANCE = 1e-5
# Only a function that is mostly rounding error, far from any estimate, reaches these.
MOST_ROUNDS, MOST_PANELS = 40, 64
# In spreads: how far the first half of an open interval's nodes reach, and how far inside an
# interval the centre must lie to get panels on both of its sides.
REACH, MARGIN = 5.0, 1.5
# Where the logs at three nodes bend by more than this, the nodes do not show what lies between.
STEEP = 4.0
# Beyond these working values the density is taken for 0, since floats run out.
_RANGES = {"identity": (-1e150, 1e150), "log": (-600, 150), "logit": (-600, 36)}

_LAST = legendre.Legendre.basis(NODES - 1)
_ROOTS = np.concatenate([[-1], np.real(_LAST.deriv().roots()), [1]])
WEIGHTS = 1 / (NODES * (NODES - 1) * _LAST(_ROOTS) ** 2)
# The function may jump at an end, or have no value there.
_PLACES = (_ROOTS * (1 - 1e-11) + 1) / 2
# Gives the integral, and the two highest of the function's Legendre coefficients that it knows.
_SUMS = (WEIGHTS[:, None] * legendre.legvander(_ROOTS, NODES - 2))[:, [0, -2, -1]]
_SUMS[:, 1:] *= np.sqrt(2 * NODES)
_EDGES = np.append(0, WEIGHTS.cumsum())


class Axis(NamedTuple):
    """How a variable is integrated over.

    Attributes
    ----------
    link : str
        Takes its support to the whole line, on which `centre` and `spread` are rough guides.
    cuts : sequence of float
        Values at which the function may jump or bend.
    is_whole : bool
        Whether it is a count, over which the function is summed.
    """

    link: str
    centre: float
    spread: float
    cuts: Sequence[float] = ()
    is_whole: bool = False

    @np.errstate(all="ignore")
    def panels(self, lower: Floats, upper: Floats) -> "Panels":
        """Cover some intervals, which lie inside the support."""
        owner = np.arange(len(lower))
        if self.is_whole:
            return CountPanels.of(self, owner, lower, upper)
        low, high, cuts = (LINKS[self.link].working(each) for each in (lower, upper, self.cuts))
        margins = [0.0] * len(cuts) + [MARGIN * self.spread]
        for cut, margin in zip([*cuts, self.centre], margins, strict=True):
            inside = (low + margin < cut) & (cut < high - margin)
            owner, low = np.append(owner, owner[inside]), np.append(low, [cut] * inside.sum())
            high = np.append(np.where(inside, cut, high), high[inside])
        is_open, is_down = np.isinf(high - low), np.isinf(low)
        reach = np.where(is_open, np.where(is_down, -REACH, REACH) * self.spread, high - low)
        anchor = np.where(is_down, high, low)
        return Panels(self, owner, anchor, reach, is_open, 0 * reach, np.ones(len(owner)))


@dataclass(frozen=True, eq=False)
class Panels:
    """Parts of intervals, each of one `owner`.

    A panel has the working values ``anchor + reach * v / (1 - is_open * v)``, for v from `start`
    over a `width`, within 0 to 1.
    """

    axis: Axis
    owner: Indices
    anchor: Floats
    reach: Floats
    is_open: Any
    start: Floats
    width: Floats

    weights = WEIGHTS

    @property
    def _arrays(self) -> list[Any]:
        return [getattr(self, each.name) for each in fields(self)[1:]]

    def __getitem__(self, rows: Any) -> "Panels":
        return type(self)(self.axis, *(each[rows] for each in self._arrays))

    def joined(self, other: "Panels") -> "Panels":
        """Return both lists of panels as one."""
        pairs = zip(self._arrays, other._arrays, strict=True)
        return type(self)(self.axis, *map(np.concatenate, pairs))

    def halved(self) -> "Panels":
        """Split each panel."""
        halves = self[np.arange(len(self.owner)).repeat(2)]
        halves.width[:] /= 2
        halves.start[1::2] += halves.width[1::2]
        return halves

    @cached_property
    def nodes(self) -> tuple[Floats, Floats]:
        """The nodes, and the log of what multiplies the function there, shaped (panels, nodes)."""
        return self._at(_PLACES)

    def near(self, nodes: Indices, shares: Floats) -> Floats:
        """Return for each panel a value in the cell that one of its nodes stands for."""
        return self._at((_EDGES[nodes] + shares * WEIGHTS[nodes])[:, None])[0][:, 0]

    def doubt(self, logs: Floats, mass: Floats, sums: Floats) -> Floats:
        """Return the log of each panel's likely error."""
        rough = np.fmin(np.hypot(sums[:, 1], sums[:, 2]) / sums[:, 0], 1)
        # A slight peak or cliff that is narrower than the nodes' spacing shows only in the logs.
        middle, sides = logs[:, 1:-1], (logs[:, :-2], logs[:, 2:])
        bend = 2 * middle - sides[0] - sides[1]
        most = np.where(middle >= np.maximum(*sides), middle + bend / 2, middle - 2)
        hidden = np.max(most, axis=1, where=bend > STEEP, initial=-np.inf)
        return np.maximum(mass + 1.5 * np.log(rough), hidden)

    @np.errstate(all="ignore")
    def _at(self, places: Floats) -> tuple[Floats, Floats]:
        share = self.start[:, None] + self.width[:, None] * places
        stretch, link = 1 / (1 - self.is_open[:, None] * share), LINKS[self.axis.link]
        working = self.anchor[:, None] + self.reach[:, None] * share * stretch
        kept = working.clip(*_RANGES[self.axis.link])
        logs = np.log(np.abs(self.reach * self.width)[:, None] * stretch**2) + link.stretch(kept)[0]
        return link.natural(kept, np), np.where(kept == working, logs, -np.inf)


@dataclass(frozen=True, eq=False)
class CountPanels(Panels):
    """Runs of `width` whole numbers from `start`. A short one is summed, and a long one sampled."""

    weights = np.ones(NODES)
    # No count of interest is so large, and past it floats skip whole numbers.
    LAST = 2.0**50

    @classmethod
    def of(cls, axis: Axis, owner: Indices, lower: Floats, upper: Floats) -> "CountPanels":
        """Cover some ranges of counts, most often with one short run and a rest that is slight."""
        unused, width = np.zeros(len(owner)), np.minimum(upper, cls.LAST) - lower + 1
        whole = cls(axis, owner, unused, unused, unused, lower, width)
        rest = replace(whole, start=lower + NODES, width=width - NODES)[width > NODES]
        return replace(whole, width=np.minimum(width, NODES)).joined(rest)  # type: ignore[return-value]

    def halved(self) -> "CountPanels":
        """Split each run in the middle of its logs, at a multiple of the length that is summed."""
        first = np.sqrt((self.start + 1) * (self.start + self.width)) - self.start
        first = NODES * np.maximum(first // NODES, 1)
        rest = replace(self, start=self.start + first, width=self.width - first)
        return replace(self, width=first).joined(rest)  # type: ignore[return-value]

    @cached_property
    def nodes(self) -> tuple[Floats, Floats]:
        """Every number of a short run. Those of a long one only show whether it matters."""
        steps, start, width = np.arange(NODES), self.start[:, None], self.width[:, None]
        spaced = (start + 1) * ((start + width) / (start + 1)) ** (steps / (NODES - 1)) - 1
        values = np.where(width > NODES, spaced.round(), start + np.minimum(steps, width - 1))
        return values, np.where(steps < width, 0.0, -np.inf)

    def near(self, nodes: Indices, shares: Floats) -> Floats:
        """Return one node of each run."""
        return self.nodes[0][np.arange(len(nodes)), nodes]

    def doubt(self, logs: Floats, mass: Floats, sums: Floats) -> Floats:
        """Doubt all of a long run, and nothing of a short one."""
        most = np.maximum(super().doubt(logs, mass, sums), mass + np.log(self.width))
        return np.where(self.width > NODES, most, -np.inf)


class Outer(NamedTuple):
    """For each of some inner integrals, the outer one's number and the log of its weight there."""

    integral: Indices
    log_weights: Floats

    def sizes(self, totals: Floats) -> Floats:
        """Return the log that each inner integral would need, to be the greatest of its fellows."""
        greatest = np.full(self.integral.max() + 1, -np.inf)
        np.fmax.at(greatest, self.integral, totals + self.log_weights)
        return greatest[self.integral] - self.log_weights


class Integral(NamedTuple):
    """The panels that were enough, in no order.

    Attributes
    ----------
    totals : ndarray
        The log of each owner's integral.
    logs : ndarray
        The log of each node's part of it, less that of the rule's weight, shaped (panels, nodes).
    means : ndarray
        For each owner, the mean of each further function under the first, shaped (others, owners).
    """

    panels: Panels
    totals: Floats
    logs: Floats
    means: Floats

    @property
    def log_shares(self) -> Floats:
        """The log of each node's share of its owner's integral."""
        return self.logs + np.log(self.panels.weights) - self.totals[self.panels.owner, None]


@np.errstate(all="ignore")
def integrate_panels(
    panels: Panels,
    function: Callable[[Panels], Floats],
    count: int,
    tolerance: float = TOLERANCE,
    outer: Outer | None = None,
) -> Integral:
    """Integrate for `count` owners, and split the panels until their errors are slight.

    `function` gives its log and any further values at the nodes, shaped (1 + others, all nodes).
    If the owners are the nodes of `outer` integrals, their errors are judged against those.
    """
    logs, mass, doubt, means = _measured(panels, function)
    for left in reversed(range(MOST_ROUNDS)):
        totals = np.full(count, -np.inf)
        np.logaddexp.at(totals, panels.owner, mass)
        sizes = totals if outer is None else outer.sizes(totals)
        # An early total may be far too large, so every panel is judged again in each round.
        is_split = doubt > sizes[panels.owner] + np.log(tolerance)
        if is_split.any():
            is_split &= np.bincount(panels.owner)[panels.owner] < MOST_PANELS
        if not (left and is_split.any()):
            break
        halves, kept = panels[is_split].halved(), ~is_split
        pairs = zip((logs, mass, doubt, means), _measured(halves, function), strict=True)
        logs, mass, doubt, means = (np.concatenate([old[kept], new]) for old, new in pairs)
        panels = panels[kept].joined(halves)
    shares = np.exp(mass - totals[panels.owner])[:, None]
    found = np.zeros((count, means.shape[1]))
    np.add.at(found, panels.owner, np.where(shares > 0, shares * means, 0))
    return Integral(panels, totals, logs, found.T)


def _measured(panels: Panels, function: Callable[[Panels], Floats]) -> tuple[Floats, ...]:
    """Return the nodes' logs, and each panel's log integral, log error and means."""
    values = function(panels).reshape(-1, len(panels.owner), NODES)
    logs = np.fmax(values[0] + panels.nodes[1], -np.inf)
    top = logs.max(axis=1, initial=-1e300)
    heights = np.exp(logs - top[:, None])
    sums = heights @ _SUMS
    heights *= panels.weights
    sums[:, 0] = heights.sum(axis=1)
    means = np.einsum("jpn,pn->pj", values[1:], heights)
    if not np.isfinite(means).all():  # Where the function is 0, the others may have no value.
        means = np.einsum("jpn,pn->pj", np.where(heights > 1e-200, values[1:], 0), heights)
    mass = top + np.log(sums[:, 0])
    return logs, mass, panels.doubt(logs, mass, sums), means / sums[:, :1]
