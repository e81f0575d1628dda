"""Averages and contrasts over the rows of a Dask DataFrame.

In one pass, each partition condenses its rows into a few that have the same averages at the
estimates, and the same slopes there. Those are then averaged as rows in memory are.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.formula.dataset import Designs
from coarse_pp.formula.design import Design
from coarse_pp.formula.table import Table, select
from coarse_pp.regression import large
from coarse_pp.regression.answers.averages import Averages, Setting, guides
from coarse_pp.regression.answers.cases import Cases
from coarse_pp.regression.answers.condensing import FIRST_WIDTH, OTHER_WIDTH, Condensed
from coarse_pp.regression.answers.members import read_members
from coarse_pp.regression.distributed.fitted import FittedRows
from coarse_pp.regression.distributed.partitions import Partitions
from coarse_pp.regression.distributed.training import joined_frames
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws
from coarse_pp.results.propagation import STEP, finite_differences

# The least numbers of bins over the range of the first predictor, and of each other. A row's
# influence is a polynomial, which needs points to fit.
LEAST_BINS = (64, 8)


class Under(NamedTuple):
    """For each part of the population, its condensed rows and their weights, under a setting."""

    setting: Setting
    parts: dict[tuple, tuple[Cases, Floats]]


@dataclass(frozen=True, eq=False)
class PartitionedAverages(Averages):
    """`Averages` whose `members` are the `FittedRows` of a Dask DataFrame, or another such frame.

    A part of the population is known by its values of `by`, and not by the positions of its rows.
    """

    members: Any

    @cached_property
    def _partitions(self) -> Partitions:
        if isinstance(self.members, FittedRows):
            return self.members.regressions(self.by)
        dataset = self.fit.dataset
        names = [*dataset.columns, *self.by, *dataset.reading.get("weights", [])]
        return Partitions.of(self.members, names).then(lambda frame: frame if len(frame) else None)

    @property
    def _plain(self) -> Averages:
        """The same question with no rows, to send to the workers."""
        options = self.by, self.settings, self.groups, self.date_order
        return Averages(self.fit, self.question, None, *options)  # type: ignore[arg-type]

    @cached_property
    def _gathered(self) -> tuple[tuple, tuple]:
        """Each partition's values of `by`, and its rows by setting and by part."""
        is_fitted = isinstance(self.members, FittedRows)
        is_small = is_fitted and self.members.size < large.LEAST_TO_SAMPLE
        step = partial(_condense, self._plain, None if is_small else self._widths)
        found = self._partitions.gather(step)
        if is_fitted:
            self.members.check(sum(each[0] for each in found))
        if not (found := [each[1:] for each in found if each[1] is not None]):
            raise DataError("No row has every predictor and each column of by=.")
        keys, rows = zip(*found, strict=True)
        return keys, rows

    @cached_property
    def _parts(self) -> dict[tuple, Any]:
        if not self.by:
            return {(): ()}
        frame = Table.of(joined_frames(list(self._gathered[0]))).frame
        index = frame.groupby(self.by, observed=True, sort=True).size().index
        return {key: key for key in index.to_frame().itertuples(index=False, name=None)}

    def _cases(self, setting: Setting) -> Any:
        values, parts = tuple(setting.values()), {}
        for key in self._parts:
            own = [each[values, key] for each in self._gathered[1] if (values, key) in each]
            *columns, weights = np.hstack(own)
            parts[key] = _cases(self.fit.regression, columns), weights
        return Under(setting, parts)

    def _taken(self, every: list[Any], rows: Any) -> tuple[list[Cases], list[Floats]]:
        parts = [each.parts[rows] for each in every]
        return [cases for cases, _ in parts], [weights[None] for _, weights in parts]

    @cached_property
    def _resampling(self) -> Any:
        design = isinstance(self.members, FittedRows) and self.members.design
        return design and replace(design, regressions=self._partitions)

    def _extra_variance(self, quantity: Callable, every: list[Any], rows: Any) -> Floats:
        """Find each row's influence as a polynomial in its predictors, and then its variance."""
        propagator, fits = self.fit._propagator, []
        estimates, bread = propagator.estimates, propagator.uncertainty.bread
        assert bread is not None
        slopes = finite_differences(
            quantity(propagator.moved(STEP * np.vstack([bread.T, -bread.T])))
        )
        for at, (cases, weights) in enumerate(each.parts[rows] for each in every):
            like, roots = cases.predictors(estimates), np.sqrt(weights)[:, None]
            left, sizes, right = np.linalg.svd(roots * guides(like, len(weights)), False)
            kept = sizes > 1e-7 * sizes[0]
            moves = (left[:, kept] / roots).T
            reach = np.abs(moves).max(axis=1, keepdims=True)
            tilts: list[Any] = [0.0] * len(every)
            tilts[at] = STEP * np.vstack([moves / reach, -moves / reach])
            same = estimates.at(estimates.values.repeat(2 * len(moves), axis=0))
            changes = finite_differences(quantity(same, tilts)) * reach
            ranges = [np.array([each.min(), each.max()]) for each in like]
            fits.append((every[at].setting, ranges, right[kept].T / sizes[kept] @ changes))
        step = partial(_influences, self._plain, rows, bread @ slopes, fits)
        both, held = np.diagonal(self._resampling.covariance(step)).reshape(2, -1)
        return np.nan_to_num(both - held)


def _on(averages: Averages, part: Regression | pd.DataFrame) -> Averages:
    """Give a question the fitted rows of a partition, or those of a frame."""
    is_fitted = isinstance(part, Regression)
    source: tuple[Any, Any] = (part.dataset, None) if is_fitted else (averages.fit.dataset, part)
    members = read_members(*source, averages.by, list(averages.settings))
    return replace(averages, members=members._replace(rows=None))


def _has_members(averages: Averages) -> bool:
    keys = Table.of(select(averages.members.frame, averages.by).iloc[averages._complete])
    return not keys.missing(averages.by).all()


def _condense(plain: Averages, widths: list[float] | None, part: Any) -> tuple[int, Any, dict]:
    """Return a partition's number of rows, its values of `by`, and its rows by setting and part."""
    averages, found = _on(plain, part), {}
    members, estimates = averages.members, plain.fit.parameter_estimates
    if not _has_members(averages):
        return len(members.weights), None, {}
    for values in product(*plain.settings.values()):
        cases = averages._cases(dict(zip(plain.settings, values, strict=True)))
        for key, rows in averages._parts.items():
            weights = members.weights[averages._complete[rows]]
            found[values, key] = _fewer(cases.take(rows), weights, estimates, widths)
    firsts = averages._complete[[rows[0] for rows in averages._parts.values()]]
    return len(members.weights), members.frame[plain.by].iloc[firsts], found


def _fewer(cases: Cases, weights: Floats, estimates: Draws, widths: list[float] | None) -> Floats:
    """Return the columns of the designs and last the weights, for rows with the same averages."""
    if widths:
        spans = np.array([np.ptp(each) for each in cases.predictors(estimates)])
        spans[0] /= LEAST_BINS[0] * FIRST_WIDTH
        spans[1:] /= LEAST_BINS[1] * OTHER_WIDTH
        bins = Condensed(cases, estimates, list(np.minimum(widths, np.where(spans, spans, np.inf))))
        if bins.size < len(weights):
            columns = [bins.cases.predictors(estimates)[0], *_columns(bins.cases)[:, None]]
            found = np.vstack(bins.points(columns, weights[None, bins.order])[1:])
            return found[:, found[-1] > 0]
    return np.vstack([_columns(cases), weights])


def _columns(cases: Cases) -> Floats:
    assert cases.designs
    designs = cases.designs.designs
    return np.vstack([own for each in designs for own in (np.asarray(each.matrix).T, each.offset)])


def _cases(regression: Regression, columns: list[Floats]) -> Cases:
    """Make rows whose designs have these `_columns`."""
    rest, size, dataset = iter(columns), len(columns[0]), regression.dataset

    def filled(design: Design) -> Design:
        matrix = np.reshape([next(rest) for _ in design.names], (len(design.names), size)).T
        return replace(design, matrix=matrix, offset=next(rest))

    mean, *others = map(filled, dataset.designs)
    designs = Designs(mean, dict(zip(dataset.others, others, strict=True)), [])
    return Cases(regression, pd.RangeIndex(size), np.arange(size), designs, [], "average")


def _influences(
    plain: Averages, key: tuple, slopes: Floats, fits: list[tuple], part: Regression
) -> Floats:
    """Return each row's pull on the answers: in all, and then through the estimates alone."""
    averages, estimates = _on(plain, part), plain.fit.parameter_estimates
    held = part.weighted_scores(estimates.values[0]) @ slopes
    both = held.copy()
    if _has_members(averages) and (rows := averages._parts.get(key)) is not None:
        chosen = averages._complete[rows]
        for setting, ranges, coefficients in fits:
            predictors = averages._cases(setting).take(rows).predictors(estimates)
            own = guides(predictors, len(rows), ranges) @ coefficients
            both[chosen] += part.dataset.weights[chosen, None] * own
    return np.hstack([both, held])
