"""A row whose predictor is coarse, as a mixture of rows in which it is exact.

The mixture is over the predictor's own model inside its interval. Its members are the same under
every draw of the parameters, and only their shares change. A row whose group is unknown is
likewise a mixture over that group's effects on any predictor past the leading ones.
"""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from coarse_pp.data.row_numbers import number_rows
from coarse_pp.data.types import Floats, Indices, Rows
from coarse_pp.errors import NoEstimateError
from coarse_pp.families.family import PerParameter
from coarse_pp.families.joint import Joint, Paired, averaged, nodes_of, taken
from coarse_pp.families.panels import NODES
from coarse_pp.regression.answers.cases import USUAL_NODES, Cases
from coarse_pp.regression.answers.effect_nodes import refuse_far_mean, with_nodes
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.answers.question import Question
from coarse_pp.results.draws import Draws, blocks

# The members resolve a wave with so many radians to each change that matters to the outcome.
RADIANS = 2.5
# A mean must not rest on values of the predictor that multiply it by more than e to this power.
FURTHEST = 20.0
LEAST_LOG_SHARE = -25.0
# A population has about so many members from its coarse rows, and at least so many from each.
MEMBERS, FEWEST = 100_000, 8
CELLS = 500_000


@dataclass(frozen=True, eq=False)
class MixedRows:
    """Exact `members`, each with the position of its `owner` among some cases. They are sorted.

    A member's `log_weights`, with the predictors' log densities, are its part of an integral.
    """

    members: Cases
    owner: Indices
    log_weights: Floats

    @classmethod
    def of(
        cls, cases: Cases, estimates: Draws, question: Question | None, people: Floats | None = None
    ) -> "MixedRows":
        """Choose the members. Those of a large population are fewer, since its errors cancel.

        The cases are a population if the `people` in each are given.
        """
        needs_mean = getattr(getattr(question, "kind", 0), "needs_mean", False)
        exact = cls._exact(cases, estimates, needs_mean, people)
        if needs_mean:
            refuse_far_mean(exact.members, estimates)
        members, rows, logs = with_nodes(exact.members, estimates)
        return cls(members, exact.owner[rows], exact.log_weights[rows] + logs)

    @classmethod
    def _exact(
        cls, cases: Cases, estimates: Draws, needs_mean: bool, people: Floats | None
    ) -> "MixedRows":
        count = len(cases.places)
        if cases.coarse is None or not cases.coarse.sets.depths.any():
            return cls(cases, np.arange(count), np.zeros(count))
        joint, sets, family = cases.coarse.family, cases.coarse.sets, cases.regression.family
        has_tail = family.log_link and needs_mean
        leaf = partial(_resolving, joint, cases.regression.widths(estimates), has_tail)
        most = max(MEMBERS // int(np.count_nonzero(sets.depths)), FEWEST)
        order = np.arange(count) if people is None else _by_content(cases, sets, estimates, people)
        found = []
        for block in blocks(count, int(sets.cost / count), CELLS):
            rows = order[block]
            eta = [each[0] for each in cases.take(rows).every_eta(estimates)]
            owner, values, logs, densities = _nodes(joint, sets[rows], eta, leaf, has_tail)
            if people is not None:
                kept, logs = _thinned(owner, logs, most)
                owner, values, densities = owner[kept], values[:, kept], densities[kept]
            found.append((rows[owner], values, logs - densities))
        arrays = [np.concatenate(each, axis=-1) for each in zip(*found, strict=True)]
        back = np.argsort(arrays[0], kind="stable")
        owner, values, logs = (each[..., back] for each in arrays)
        exact = replace(sets[owner], lower=values, upper=values)
        members = replace(cases.take(owner), coarse=cases.coarse._replace(sets=exact))
        return cls(members, owner, logs)

    @cached_property
    def _firsts(self) -> Indices:
        return np.flatnonzero(np.diff(self.owner, prepend=-1))

    @cached_property
    def _counts(self) -> Indices:
        return np.diff(self._firsts, append=len(self.owner))

    @property
    def is_mixed(self) -> bool:
        """Whether some owner has several members."""
        return len(self.owner) > self.owner[-1] + 1

    def take(self, rows: Rows) -> "MixedRows":
        """Keep some of the owners."""
        firsts, counts = self._firsts[rows], self._counts[rows]
        owner = np.arange(len(counts)).repeat(counts)
        kept = np.arange(len(owner)) + (firsts - counts.cumsum() + counts)[owner]
        return MixedRows(self.members.take(kept), owner, self.log_weights[kept])

    def log_parts(self, draws: Draws) -> Floats:
        """Return each member's part of the predictors' mass in its row, shaped (draws, members)."""
        found = np.tile(self.log_weights, (len(draws.values), 1))
        if coarse := self.members.coarse:
            joint, eta = coarse.family, self.members.every_eta(draws)
            moved = joint.moved(coarse.sets, eta)
            for family, part, values in zip(
                joint.models, joint.parts[1:], coarse.sets.lower, strict=True
            ):
                found += Law(family, family.natural(moved[part])).log_density(values)
        return found

    @np.errstate(all="ignore")
    def log_sums(self, logs: Floats) -> Floats:
        """Add up each owner's members, on the log scale."""
        top = np.maximum.reduceat(logs, self._firsts, axis=1).clip(-1e300)
        return top + np.log(np.add.reduceat(np.exp(logs - top[:, self.owner]), self._firsts, 1))

    def shares(self, draws: Draws) -> Floats:
        """Return each member's share of its owner, shaped (draws or 1, members)."""
        if not self.is_mixed:
            return np.ones((1, len(self.owner)))
        logs = np.fmax(self.log_parts(draws), -1e300)
        return np.exp((logs - self.log_sums(logs)[:, self.owner]).clip(-200))

    def answers(self, question: Question, draws: Draws, by_row: dict[str, Floats]) -> Floats:
        """Return the answer for each owner, shaped (draws, owners, points)."""
        if not self.is_mixed:
            return _of_exact(question, self.members, draws, by_row)
        found = np.empty((len(draws.values), len(self._counts), question.width))
        if (is_exact := self._counts == 1).any():
            own = {option: values[is_exact] for option, values in by_row.items()}
            exact = self.members.take(self._firsts[is_exact])
            found[:, is_exact] = _of_exact(question, exact, draws, own)
        for rows in self._alike(np.flatnonzero(~is_exact), by_row, len(draws.values)):
            asked: Any = copy(question)
            for option, values in by_row.items():
                setattr(asked, option, [values[rows[0]]] if option == "at" else values[rows[0]])
            part = self.take(rows)
            if draws.is_rough:
                question.watch(self.members.take(self._firsts[rows]).predictors(draws), False)
            for some in blocks(len(draws.values), len(part.owner), 4 * CELLS):
                found[some, rows] = part._mixtures(asked, draws.take(some))
        return found

    def _alike(self, rows: Indices, by_row: dict[str, Floats], draws: int) -> Iterator[Indices]:
        """Yield blocks of owners that are asked the same, and have about as many members."""
        keys = [np.floor(2 * np.log2(self._counts)), *by_row.values()]
        kinds = number_rows([each[rows] for each in keys])
        for own in (rows[kinds == kind] for kind in np.unique(kinds)):
            yield from (own[s] for s in blocks(len(own), draws * self._counts[own].max(), CELLS))

    def _mixtures(self, question: Question, draws: Draws) -> Floats:
        """Ask of each owner under each draw what is asked of a population."""
        steps, count = np.arange(self._counts.max()), len(draws.values)
        places = self._firsts[:, None] + np.minimum(steps, self._counts[:, None] - 1)
        shares = np.where(steps < self._counts[:, None], self.shares(draws)[:, places], 1e-300)
        first, *others = self.members.predictors(draws)
        predictors = [np.broadcast_to(first, (count, len(self.owner))), *others]
        laid = [
            np.broadcast_to(each, (count, len(places))).reshape(-1, 1)
            if each.shape[1] == 1
            else np.broadcast_to(each[:, places], shares.shape).reshape(-1, len(steps))
            for each in predictors
        ]
        found = question.of_population(laid, shares.reshape(-1, len(steps)), draws.is_rough)
        return found.reshape(count, len(places), -1)


def log_masses_over(
    cases: Cases, fitted: Draws, draws: Draws, masses: Callable[[list[Floats], Rows], Floats]
) -> Floats:
    """Return the log mass of each row's outcome and predictors, shaped (draws, rows).

    `masses` gives that of the outcome, from exact predictors and the rows that they belong to.
    """
    if cases.coarse is None and not cases.nodal:
        return masses(cases.predictors(draws), slice(None))
    found = np.empty((len(draws.values), len(cases.places)))
    depth = int(cases.coarse.sets.depths.max()) if cases.coarse else 0
    nodes = NODES**depth * USUAL_NODES ** len(cases.nodal)
    for rows in blocks(found.shape[1], len(found) * nodes, CELLS):
        mixed = MixedRows.of(cases.take(rows), fitted, None)
        for some in blocks(len(found), len(mixed.owner), 4 * CELLS):
            own = draws.take(some)
            logs = masses(mixed.members.predictors(own), mixed.owner + rows.start)
            found[some, rows] = mixed.log_sums(np.fmax(logs + mixed.log_parts(own), -np.inf))
    return found


def _of_exact(question: Question, cases: Cases, draws: Draws, by_row: dict[str, Floats]) -> Floats:
    predictors = cases.predictors(draws)
    if draws.is_rough:
        question.watch(predictors, is_estimate=False)
    return question.of_rows(predictors, draws.is_rough, **by_row)


def _resolving(
    joint: Joint, widths: list[float], has_tail: bool, sets: Paired, eta: PerParameter
) -> Floats:
    """Return the predictors' log density, times what any feature of the outcome could add to it."""
    found, moved = joint.exact_rows(sets, eta, with_outcome=False)[:1], joint.moved(sets, eta)
    for at in {slope.at for slope in joint.slopes if slope.at < joint.parts[0].stop}:
        found += np.log(2 + np.cos(RADIANS * (moved[at] - eta[at]) / widths[at]))
    if has_tail:
        found += np.logaddexp(0, FURTHEST - np.logaddexp(0, FURTHEST + eta[0] - moved[0]))
    return found


@np.errstate(all="ignore")
def _nodes(
    joint: Joint, sets: Paired, eta: PerParameter, leaf: Any, has_tail: bool
) -> tuple[Indices, Floats, Floats, Floats]:
    """Return each node's owner, values, log part of the predictors' mass, and log density."""
    totals, found = averaged(sets, eta, leaf)[0], []
    for owner, exact, log_shares in nodes_of(sets, eta, leaf):
        own = taken(eta, owner)
        densities = joint.exact_rows(exact, own, with_outcome=False)[0]
        logs = log_shares + totals[owner] + densities - leaf(exact, own)[0]
        rise = joint.moved(exact, own)[0] - own[0]
        if has_tail and np.any((rise > FURTHEST) & (log_shares + rise - FURTHEST > np.log(1e-4))):
            raise NoEstimateError(
                "The mean does not exist, or rests on absurd values of a coarse predictor whose "
                "interval is open. Ask for the median, or use the predictor's log in the formula."
            )
        kept = log_shares > LEAST_LOG_SHARE
        found.append([each[..., kept] for each in (owner, exact.lower, logs, densities, rise)])
    *arrays, rise = (np.concatenate(each, axis=-1) for each in zip(*found, strict=True))
    order = np.lexsort((rise, arrays[0]))
    owner, values, logs, densities = (each[..., order] for each in arrays)
    if len(np.unique(owner)) < len(sets):
        raise NoEstimateError("Some row's coarse predictor has probability 0 under its own model.")
    return owner, values, logs, densities


def _by_content(cases: Cases, sets: Paired, estimates: Draws, people: Floats) -> Indices:
    """Sort rows by what they hold, so that the members that each keeps owe nothing to its place."""
    varying = (each[0] for each in cases.every_eta(estimates) if np.ptp(each) > 0)
    # Rounding error must not tell equal rows apart.
    keys = [((each - each.min()) / np.ptp(each)).round(8) for each in varying]
    return np.lexsort([people, *keys, *sets.lower, *sets.upper])


def _thinned(owner: Indices, logs: Floats, most: int) -> tuple[Indices, Floats]:
    """Keep evenly spaced quantiles of each owner that has too many nodes, with their log shares."""
    counts = np.bincount(owner)
    if counts.max() <= most:
        return np.arange(len(owner)), logs
    shares = np.exp(logs - np.maximum.reduceat(logs, counts.cumsum() - counts)[owner])
    shares /= np.bincount(owner, shares)[owner]
    # The golden ratio spreads the owners' offsets evenly, so that their errors cancel.
    reached, offsets = most * shares.cumsum(), (owner * (5**0.5 - 1) / 2 + 0.5) % 1
    hits = np.floor(reached + offsets) - np.floor(reached - most * shares + offsets)
    shares = np.where(counts[owner] > most, hits / most, shares)
    return np.flatnonzero(shares), np.log(shares[shares > 0])
