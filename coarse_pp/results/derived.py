"""Any function of the parameters that a user writes, with its uncertainty."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, listing, suggestion, warn
from coarse_pp.families.family import Combined, Restated
from coarse_pp.families.links import LINKS
from coarse_pp.results.draws import Draws
from coarse_pp.results.propagation import COLUMNS, Asked, Nature, Propagator
from coarse_pp.results.uncertainty import Uncertainty

# In standard errors, for the slopes of a combined row.
STEP = 1e-4


@np.errstate(all="ignore")
def restated_rows(
    summary: pd.DataFrame, restated: Mapping[str, Restated], known: Uncertainty
) -> pd.DataFrame:
    """Add to a summary the rows that are functions of others. NUTS gives their medians."""
    if not restated:
        return summary
    rows = summary.loc[[row.source for row in restated.values()]].set_axis(list(restated))
    numbers = rows[COLUMNS].to_numpy(copy=True)
    for own, (source, function, _) in zip(numbers, restated.values(), strict=True):
        estimate, error, *ends = own
        steps = function(estimate + np.array([1e-4, -1e-4]) * error)
        own[:] = function(estimate), abs(steps[0] - steps[1]) / 2e-4, *np.sort(function(ends))
        if known.statistics is not None and error:
            draws = function(known.draws[source])
            own[:2] = np.median(draws), draws.std(ddof=1)
    rows[COLUMNS] = numbers
    return pd.concat([summary, rows])


@np.errstate(all="ignore")
def with_combined(
    known: Uncertainty, combined: Mapping[str, Combined], hidden: Collection[str]
) -> Uncertainty:
    """Put the combined rows where the hidden ones began, or else last.

    Around a mode their errors come from the delta method. A row that is there already only moves.
    """
    if not (combined or hidden):
        return known
    names = list(known.table.index)
    new = {name: row for name, row in combined.items() if name not in names}
    place = next((at for at, name in enumerate(names) if name in hidden), len(names))
    before, after = (
        [name for name in part if name not in hidden and name not in combined]
        for part in (names[:place], names[place:])
    )

    def evaluated(values: Floats) -> Floats:
        columns = dict(zip(names, np.moveaxis(values, -1, 0), strict=True))
        return np.stack([*columns.values(), *(row.of(columns) for row in new.values())], -1)

    free = set(known.free)
    rows = {
        name: (row.link, not free.isdisjoint(row.sources), *LINKS[row.link].ends)
        for name, row in new.items()
    }
    table = pd.DataFrame([*rows.values()], [*new], ["link", "free", "least", "greatest"])
    values, added = evaluated(known.values), slice(len(names), None)
    working, steps = known.linked.unlinked(known.estimates), STEP * known.root.T
    above, below = (evaluated(known.linked.natural(working + each)) for each in (steps, -steps))
    root = (above - below).T[added] / (2 * STEP)
    if known.statistics is None:
        table["estimate"] = evaluated(known.estimates)[added]
        table["std_error"] = np.linalg.norm(root, axis=1)
    else:
        table["estimate"] = values[..., added].mean(axis=(0, 1))
        table["std_error"] = values[..., added].std(axis=(0, 1), ddof=1) * table["free"].to_numpy()
    table = pd.concat([known.table, table]) if new else known.table
    order = table.index.get_indexer(pd.Index([*before, *combined, *after]))
    return replace(
        known,
        table=table.iloc[order],
        values=values[..., order],
        root=np.vstack([known.root, root])[order],
        profiles={name: each for name, each in known.profiles.items() if name not in hidden},
    )


class _Named(dict):
    def __missing__(self, name: object) -> NoReturn:
        raise DataError(f"There is no parameter {name!r}. {suggestion(name, self)}")


def derive(
    propagator: Propagator, further: Callable[[dict], dict], function: Any, asked: Asked
) -> pd.DataFrame:
    """Tabulate what a function makes of the parameters. `further` adds the rows that follow."""
    if not callable(function):
        raise DataError("derive takes a function, such as lambda p: p['b'] / p['a'].")

    @np.errstate(all="ignore")
    def results(draws: Draws) -> list:
        # One draw at a time, so that max(a, b) and np.mean([a, b]) mean what they say.
        rows = further(dict(zip(propagator.uncertainty.table.index, draws.values.T, strict=True)))
        columns = np.reshape([*rows.values()], (len(rows), len(draws.values)))
        return [function(_Named(zip(rows, row, strict=True))) for row in columns.T]

    def quantity(draws: Draws) -> Floats:
        rows = [[*each.values()] if isinstance(each, Mapping) else each for each in results(draws)]
        try:
            return np.array(rows, float).reshape(len(rows), len(index))
        except (TypeError, ValueError):
            raise DataError(
                "The function must return a number, or a dict or list of them."
            ) from None

    (first,) = results(propagator.estimates)
    if isinstance(first, Mapping | pd.Series):
        index = pd.Index(list(first.keys()))
    else:
        index = pd.RangeIndex(np.size(first)) if np.ndim(first) else pd.Index(["derived"])
    if len(undefined := index[np.isnan(quantity(propagator.estimates)[0])]):
        raise DataError(f"The function gives no number for {listing(undefined)} at the estimates.")
    plan = propagator.plan(Nature(is_curved=True), asked, len(index), False)
    missed = np.zeros(len(index), bool)

    def watched(draws: Draws) -> Floats:
        values = quantity(draws)
        missed[:] |= np.isnan(values).any(axis=0) & draws.is_rough
        return values

    found = plan.answer(watched)
    if missed.any() and not asked.draws:
        found[missed, 2:] = np.nan
        warn(
            f"The function gives no number for {listing(index[missed])} at some plausible values "
            "of the parameters, so there is no interval."
        )
    return asked.table(found, index)
