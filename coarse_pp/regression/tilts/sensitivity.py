"""How far estimates move as the values inside the coarse sets are tilted up or down."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from coarse_pp.data.numbers import as_floats
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError, FitWarning, NoEstimateError, listing, printable, suggestion
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.large import merged, weighted_sample
from coarse_pp.regression.tilts.pieces import Cutter
from coarse_pp.regression.tilts.refits import Refits
from coarse_pp.results.draws import Draws
from coarse_pp.results.propagation import COLUMNS
from coarse_pp.results.uncertainty import interval_tails

TILTS = (-8, -4, -2, -1, 0, 1, 2, 4, 8)
MOST_TILTS, GREATEST_TILT = 200, 1e6
# Each of so many tipping points, the nearest first, is checked by fits of its own, so many at most.
CHECKED, MOST_CHECKS = 5, 6
# A check stands once the interval ends within this share of a standard error of the null.
NEAR = 0.01
# Estimates have made about half of their whole move at this tilt.
BEND = 4
SAMPLE_MEAN = "sample mean"


@dataclass(frozen=True, repr=False, eq=False)
class CoarseningSensitivity:
    """Estimates under coarsening that is not at random.

    Attributes
    ----------
    table : DataFrame
        ``estimate``, ``std_error``, ``lower`` and ``upper``, by ``quantity`` and ``tilt``. They are
        NaN under a tilt at which there is no estimate.
    tipping_points : Series
        For each quantity, the tilt nearest to 0 at which its interval reaches `null`. It is 0 if
        the interval holds that with no tilt, and NaN if none of the tilts takes it there.
    null : float
        The value that stands for no effect.
    """

    table: pd.DataFrame
    tipping_points: pd.Series
    null: float

    def __repr__(self) -> str:
        names = self.tipping_points.index
        tilts = self.table.index.unique("tilt").map("{:g}".format)
        numbers = self.table["estimate"].to_numpy().reshape(len(names), len(tilts))
        estimates = pd.DataFrame(numbers, names, tilts)
        tips = self.tipping_points.map("{:.3g}".format).replace("nan", "none")
        table = estimates.assign(**{"tipping point": tips}).rename(index=printable)
        return (
            f"{table.rename_axis(None).to_string(float_format='{:.4g}'.format)}\n\n"
            "Estimates under each tilt: the log of how much more likely a set's highest value was "
            "to be reported\nas that set than its lowest. At its tipping point, an interval "
            f"reaches {self.null:g}."
        )


def coarsening_sensitivity(
    fit: FormulaFit,
    cut: Cutter,
    of: Any = None,
    tilts: ArrayLike | None = None,
    where: Any = None,
    null: float | None = None,
    prob: float = 0.95,
    quick_rows: int | None = None,
) -> CoarseningSensitivity:
    """Fit under each tilt. With `quick_rows`, about so many rows show how the estimates move."""
    if fit.uncertainty.is_endless:
        raise NoEstimateError("With no failure there is only a bound, and no estimate to move.")
    if isinstance(of, str) and of == SAMPLE_MEAN:
        every = coarsening_sensitivity(fit, cut, None, tilts, where, null, prob)
        if of not in every.tipping_points:
            raise DataError("A sample mean needs bounded sets, all tilted, and no group effects.")
        return CoarseningSensitivity(every.table.loc[[of]], every.tipping_points[[of]], every.null)
    grid, measure = _read_tilts(tilts), _measure(fit, of, prob)
    own = measure(fit)
    is_ratio = own.attrs.get("scale", "difference") != "difference"
    null = float(is_ratio) if null is None else _read_null(null)
    refits = _refits(fit._continuous, cut, where, quick_rows)
    names = _names(own.index)
    has_effects = fit.regression.spreads or fit.regression.smooths
    has_mean = of is None and refits.cut.typical and not (has_effects or quick_rows)
    links = fit._shown.table["link"].reindex(names, fill_value="log")
    is_positive = is_ratio | (links.isin(["log", "logit"]).to_numpy() & (not callable(of)))
    numbers, moved = own[COLUMNS].to_numpy(float), dict[float, Floats]()

    def under(tilt: float) -> Floats:
        if not refits.cut.pieces.is_cut.any():
            return numbers
        if (tilted := refits.at(tilt, callable(of))) is None:
            return np.full((len(names), len(COLUMNS)), np.nan)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FitWarning)
            table = measure(tilted)[COLUMNS]
        moved[tilt] = (table if callable(of) else table.reindex(own.index)).to_numpy(float)
        return _anchored(moved[tilt], moved.get(0, np.nan * numbers), numbers, is_positive)

    found = {tilt: under(tilt) for tilt in sorted(grid, key=abs)}
    if not quick_rows:
        _check_tips(found, under, null)
    tips, rows = _tipping_points(found, null), np.stack([found[tilt] for tilt in grid], axis=1)
    if has_mean and moved:
        means = {tilt: _sample_mean(refits, tilt, prob) for tilt in grid}
        names, tips = [*names, SAMPLE_MEAN], np.append(tips, _tipping_points(means, null))
        rows = np.vstack([rows, np.stack([*means.values()], axis=1)])
    index = pd.MultiIndex.from_product([names, grid], names=["quantity", "tilt"])
    table = pd.DataFrame(rows.reshape(-1, len(COLUMNS)), index, COLUMNS)
    return CoarseningSensitivity(table, pd.Series(tips, names, name="tipping_point"), null)


def _read_tilts(tilts: ArrayLike | None) -> Floats:
    given = as_floats(TILTS if tilts is None else tilts, "tilts").ravel()
    if len(given) > MOST_TILTS or not np.all(np.abs(given) <= GREATEST_TILT):
        raise DataError(
            f"tilts= takes at most {MOST_TILTS} numbers, each of at most {GREATEST_TILT:,.0f} in "
            "size. A tilt of 1,000 already puts the values at the ends of their sets."
        )
    return np.union1d(given, 0) + 0.0


def _read_null(null: Any) -> float:
    if (given := as_floats(null, "null")).size != 1 or not np.isfinite(given).all():
        raise DataError("null= takes one finite number, the value that stands for no effect.")
    return given.item()


def _names(index: pd.Index) -> list[str]:
    """Name each row of a table, and number those that share a name."""
    names = pd.Series(
        [", ".join(map(str, each)) if isinstance(each, tuple) else str(each) for each in index]
    )
    counts = (names.groupby(names).cumcount() + 1).astype(str)
    return names.mask(names.duplicated(keep=False), names + " (" + counts + ")").tolist()


def _measure(fit: FormulaFit, of: Any, prob: float) -> Callable[[FormulaFit], pd.DataFrame]:
    """Return the function that takes a fit to the table that is asked about."""
    if callable(of):
        table = of(fit)
        if not (isinstance(table, pd.DataFrame) and {*COLUMNS} <= {*table}):
            raise DataError(
                "The function must return a table of answers, as "
                "lambda fit: fit.contrast('arm') does."
            )
        return lambda each: table if each is fit else of(each)
    summary = fit.summary(prob)
    asked = [of] if isinstance(of, str) else summary.index if of is None else of
    is_list = pd.api.types.is_list_like(asked) and not isinstance(asked, pd.DataFrame)
    if not (names := list(asked) if is_list else []):
        raise DataError(
            "of= takes names from the summary, or a function that makes a table of answers from "
            "each new fit, as lambda fit: fit.contrast('arm') does."
        )
    for name in (name for name in names if name not in summary.index):
        raise DataError(f"There is no parameter {name!r}. {suggestion(name, summary.index)}")
    return lambda each: each.summary(prob).reindex(list(dict.fromkeys(names)))


def _refits(fit: FormulaFit, cut: Cutter, where: Any, rows: int | None) -> Refits:
    regression, estimates = fit.regression, fit.parameter_estimates
    if where is None and not (
        regression.spreads or regression.smooths or (fit.dataset.design and not rows)
    ):
        regression, estimates = merged(regression), Draws(estimates.values, [])
        if rows and len(regression.dataset.weights) > 2 * rows:
            regression = weighted_sample(regression, rows, rows)
    size = len(regression.dataset.weights)
    chosen = np.ones(size, bool) if where is None else _chosen(fit, where)
    return Refits(fit, regression, cut(regression, estimates, chosen))


def _chosen(fit: FormulaFit, where: Any) -> Mask:
    """Mark the fitted rows that have some values in some columns, or that a mask marks."""
    dataset = fit.dataset
    if not isinstance(where, Mapping):
        if (mask := np.asarray(where)).dtype != bool or mask.shape != dataset.kept.shape:
            raise DataError(
                "where= takes columns and their values, as in {'arm': 'treated'}, or True or "
                "False for each row of the table."
            )
        if isinstance(where, pd.Series) and _is_shuffled(where.index, dataset.labels):
            raise DataError(
                "The rows of where= are in another order than those of the fitted table. Pass "
                "mask.reindex(data.index) to match them by label, or mask.to_numpy() by position."
            )
        chosen = mask[dataset.kept]
    else:
        chosen = np.ones(len(dataset.frame), bool)
        for name, given in where.items():
            if name not in dataset.frame:
                raise DataError(
                    f"The formula does not use a column {name!r}. For another column, pass a mask, "
                    f"as in where=data[{name!r}] == ..."
                )
            column, values = (
                dataset.frame[name],
                given if pd.api.types.is_list_like(given) else [given],
            )
            for value in (each for each in values if not column.isin([each]).any()):
                hint = f"It has {listing(map(repr, column.drop_duplicates().tolist()))}."
                raise DataError(f"No fitted row has {name} = {value!r}. {hint}")
            chosen &= column.isin(values).to_numpy()
    if not chosen.any():
        raise DataError("where= chooses none of the fitted rows.")
    return chosen


def _is_shuffled(given: pd.Index, labels: pd.Index) -> bool:
    return not given.equals(labels) and set(given) == set(labels)


@np.errstate(all="ignore")
def _anchored(moved: Floats, unmoved: Floats, own: Floats, is_positive: Mask) -> Floats:
    """Add to a refit's table what sets the fit's own apart from the refit with no tilt.

    That is a profile's or a posterior's skew, or a design's effect, and scales with the error.
    """
    growth = np.nan_to_num(moved[:, [1]] / unmoved[:, [1]], nan=1.0, posinf=1.0)
    added = moved + (own - unmoved) * growth
    found = np.where(is_positive[:, None] & (unmoved > 0), moved * own / unmoved, added)
    return np.where(moved == unmoved, own, found)


def _sample_mean(refits: Refits, tilt: float, prob: float) -> Floats:
    mean, error = refits.sample_mean(tilt) if tilt in refits.modes else (np.nan, np.nan)
    return np.array([[mean, error, *(mean + error * ndtri(interval_tails(prob)))]])


def _check_tips(found: dict[float, Floats], under: Callable[[float], Floats], null: float) -> None:
    """Add fits at the nearest tipping points, until those fits bear them out."""
    tips = np.abs(_tipping_points(found, null))
    for at in [each for each in np.argsort(tips) if tips[each] > 0][:CHECKED]:
        for _ in range(MOST_CHECKS):
            own = {tilt: table[[at]] for tilt, table in found.items()}
            if np.isnan(tip := _tipping_points(own, null).item()):
                break
            if tip not in found:
                found[tip] = under(tip)
            _, error, *limits = found[tip][at]
            if not np.abs(np.subtract(limits, null)).min() > NEAR * error:
                break


def _tipping_points(found: Mapping[float, Floats], null: float) -> Floats:
    """Interpolate the tilt nearest to 0 at which each interval reaches the null."""
    from scipy.interpolate import PchipInterpolator  # slow to import

    tilts, tips = np.array(sorted(found)), []
    # Estimates level off under great tilts, and are nearly straight on this scale.
    places = np.arctan(tilts / BEND)
    for own, limits in zip(found[0], np.stack([found[each] for each in tilts], 1), strict=True):
        gaps = limits[:, 2 if own[2] > null else 3] - null
        is_known, roots = np.isfinite(gaps), np.zeros(int(own[2] <= null <= own[3]))
        if not len(roots) and is_known.sum() > 1:
            roots = PchipInterpolator(places[is_known], gaps[is_known]).roots(extrapolate=False)
        tips.append(min(roots[np.isfinite(roots)], key=abs, default=np.nan))
    return BEND * np.tan(tips)
