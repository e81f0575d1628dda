"""Which cut points an ordinal regression has, given its answers and what the user says of them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import groupby
from numbers import Real
from typing import Any

import numpy as np

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Mask
from coarse_pp.errors import DataError, NoEstimateError, listing, suggestion
from coarse_pp.families.cumulative import VANISHED, Ordinal, level_counts, ordinal, smoothed_counts
from coarse_pp.families.spelling import get_family
from coarse_pp.formula.coarse_columns import CoarseColumns
from coarse_pp.formula.dataset import Dataset
from coarse_pp.inference.newton import maximise
from coarse_pp.regression.large import merged, sampled
from coarse_pp.regression.specification import Regression
from coarse_pp.regression.start import Start


def ordinal_asked(family: Any, labels: Any) -> Ordinal | None:
    """Return the family if it is ordinal. `labels` may give its levels."""
    if not str(getattr(family, "__name__", family)).lower().count("ordinal"):
        return None
    if not isinstance(found := get_family(family), Ordinal):
        return None
    if labels is not None and found.levels:
        raise DataError("The levels are listed twice. Leave labels= out.")
    return found if labels is None else ordinal(found.link, labels)


def ordinal_regression(
    asked: Ordinal,
    formula: str,
    columns: CoarseColumns,
    options: tuple,
    formulas: dict[str, str],
    read: Callable[..., tuple[Dataset, tuple]],
    **reading: Any,
) -> Regression:
    """Read the answers, and settle the family on them. `options` begin as those of a `Request`."""
    fixed, priors = (each if isinstance(each, Mapping) else {} for each in options[:2])
    if "Intercept" in fixed:  # It would hold still whichever cut is nearest the median answer.
        raise DataError(
            "An ordinal fit has cut points in the place of an Intercept. Fix one of those, as in "
            "fixed={'cut[1|2]': 0}."
        )
    stated = [name for name in [*fixed, *priors] if str(name).startswith("cut[")]
    dataset, levels = read(formula, columns.table, asked.levels, not stated, formulas, **reading)
    dataset = columns.attached(dataset)
    family = Ordinal(asked.link, levels, has_sigma="sigma" in dataset.others)
    notes = [] if asked.levels else _jumps(family, dataset.outcome)
    family, dataset = _joined(family, replace(dataset, notes=dataset.notes + notes), stated)
    is_seen, is_alone, can_have_mass = _sightings(dataset.observed, len(family.levels))
    _refuse_hopeless(family, dataset, can_have_mass)
    is_empty = np.zeros_like(is_seen)
    if options[2] == "mle":
        is_held = np.array([True, *(name in fixed for name in family.combined), True])
        is_free = ~(is_held[:-1] & is_held[1:])
        is_empty = is_free & ~can_have_mass
        if (doubtful := is_free & can_have_mass & ~is_alone).any() and not stated:
            is_empty |= doubtful & _vanishing(_settled(family, dataset, is_empty, []), dataset)
        _refuse_hopeless(family, dataset, ~is_empty)
    notes = _unseen_notes(family, dataset.outcome, is_seen, is_alone, is_empty)
    family = _settled(family, dataset, is_empty, stated)
    held = [fixed[name] for name in family.combined if isinstance(fixed.get(name), Real)]
    if np.any(np.diff(held) <= 0):
        raise DataError("Each cut point that is fixed must be above those before it.")
    return Regression(family, replace(dataset, notes=dataset.notes + notes))


def _jumps(family: Ordinal, outcome: str) -> list[str]:
    """Point out gaps in levels that are otherwise 1 apart."""
    steps, levels = np.diff(family.scores), family.levels
    if np.mean(steps == 1) < 0.5 or not len(places := np.flatnonzero(steps > 1)):
        return []
    gaps = listing(f"between {levels[at]} and {levels[at + 1]}" for at in places)
    return [
        f"No row has a level of {outcome} {gaps}, so the fit has none there. List every level in "
        "ordinal(levels=[...]), and any code for no answer in missing=."
    ]


def _sightings(sets: Intervals, size: int) -> tuple[Mask, Mask, Mask]:
    """Mark the levels that some row allows, that some has alone, and that the maximum may need.

    Unless some rows begin at a level and some end there, a neighbour can take its probability at no
    cost to any row (Turnbull, 1976).
    """
    starts, ends = (level_counts(each, size) for each in (sets.lower, sets.upper))
    is_alone = level_counts(sets.lower[sets.is_exact], size) > 0
    return np.cumsum(starts - ends) + ends > 0, is_alone, (starts > 0) & (ends > 0)


def _joined(family: Ordinal, dataset: Dataset, stated: list[str]) -> tuple[Ordinal, Dataset]:
    """Make one level of neighbours that always occur together."""
    size, sets, window = len(family.levels), dataset.observed, dataset.window
    starts, ends = (level_counts(each, size) for each in (sets.lower, sets.upper))
    is_parted = (starts[1:] > 0) | (ends[:-1] > 0) | (np.cumsum(starts - ends)[:-1] == 0)
    is_parted |= np.isin(list(family.combined), stated)
    if window is not None:
        is_parted |= level_counts(np.append(window.lower, window.upper + 1), size + 1)[1:-1] > 0
    if is_parted.all():
        return family, dataset
    places = np.append(0, np.cumsum(is_parted))
    runs = [[family.levels[at] for at in run] for _, run in groupby(range(size), places.item)]
    levels = tuple("|".join(map(str, run)) if run[1:] else run[0] for run in runs)
    notes = [
        f"{listing(map(repr, run))} occur only together in {dataset.outcome}, so they are fitted "
        f"as the one level {level!r}."
        for run, level in zip(runs, levels, strict=True)
        if run[1:]
    ]
    sets, window = (
        None if each is None else Intervals(*places[np.asarray(each, np.intp).T])
        for each in (sets, window)
    )
    dataset = replace(dataset, observed=sets, window=window, notes=dataset.notes + notes)
    return replace(family, levels=levels), dataset


def _refuse_hopeless(family: Ordinal, dataset: Dataset, has_mass: Mask) -> None:
    """Refuse answers that all allow one level, and levels that no window holds."""
    sets, window, size = dataset.observed, dataset.window, len(family.levels)
    if has_mass.sum() < 2 and (common := sets.lower.max()) <= sets.upper.min():
        raise NoEstimateError(
            f"Every row allows {dataset.outcome} to be {family.levels[int(common)]!r}, so no cut "
            "point has an estimate. A fit needs answers at two levels."
        )
    if window is not None and (outside := ~_sightings(window, size)[0]).any():
        raise NoEstimateError(
            f"No row's truncation window holds {family.named(outside)}, so the data do not show "
            "how common that is. Leave it out of the levels, to describe the other answers."
        )


def _settled(family: Ordinal, dataset: Dataset, is_empty: Mask, stated: list[str]) -> Ordinal:
    """Measure the cuts from those that the user names, or else from the best known: the middle."""
    family = replace(family, empty=tuple(np.flatnonzero(is_empty).tolist()))
    names = list(family.combined)
    for name in sorted({*stated} - {*names}):
        raise DataError(f"There is no parameter {name!r}. {suggestion(name, names)}")
    if stated:
        return replace(family, anchors=tuple(sorted({*map(names.index, stated)})), is_anchored=True)
    below = smoothed_counts(dataset.observed, dataset.weights, len(is_empty))[~is_empty].cumsum()
    return replace(family, anchors=(int(np.abs(below[:-1] / below[-1] - 0.5).round(9).argmin()),))


def _vanishing(family: Ordinal, dataset: Dataset) -> Mask:
    """Mark the levels whose probability a search for the maximum takes to 0 in every row."""
    start = Start.of(
        sampled(merged(Regression(family, replace(dataset, groups=[], coarse=[])))), {}
    )
    with np.errstate(all="ignore"):
        eta = start.likelihood.predictors(maximise(start.target, start.points[0]).point)
        return family.each_level(family.natural(eta)).max(axis=0) < VANISHED


def _unseen_notes(
    family: Ordinal, outcome: str, is_seen: Mask, is_alone: Mask, is_empty: Mask
) -> list[str]:
    """Say what becomes of the levels that no row has alone."""
    never, inside = f"No row has {outcome} at {{}}.", f"{outcome} is {{}} only inside ranges."
    dropped = (
        "The likelihood is greatest when such a level has probability 0, so it has no cut point "
        "of its own. method='nuts' allows it a small probability."
    )
    notes = [
        (~is_seen & is_empty, never, dropped),
        (~is_seen & ~is_empty, never, "The data show only that such a level is rare."),
        (is_seen & is_empty, inside, dropped),
        (is_seen & ~is_alone & ~is_empty, inside, "Its share rests on how the ranges overlap."),
    ]
    return [
        f"{family.named(chosen).join(fact.rsplit('{}', 1))} {result}"
        for chosen, fact, result in notes
        if chosen.any()
    ]
