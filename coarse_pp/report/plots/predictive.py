"""A posterior predictive check of any model that holds a `Coarse` variable."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import NDArray
from scipy.special import ndtri

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.labels import LabelSets, label_text
from coarse_pp.data.rules import Rule, evident_rule
from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import DataError, refuse_rows
from coarse_pp.regression.result import RegressionFit
from coarse_pp.report.plots import checks, style
from coarse_pp.results.draws import generator, shares, spaced_people
from coarse_pp.results.fit import Fit

if TYPE_CHECKING:
    import pymc as pm

    from coarse_pp.distributions.predictive import Predictions

MOST_PEOPLE = 50_000


def ppc(
    idata: xr.DataTree | Fit,
    model: "pm.Model | None" = None,
    var_name: str | None = None,
    rule: Rule | None = None,
    *,
    seed: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a posterior predictive check of a `coarse_pp.Coarse` variable.

    Predictive draws are coarsened as the data were, and the observed share of each range or label
    is drawn over the draws' 95% interval. If the data do not show how they were coarsened, as when
    each row has its own censoring time, quantile residuals are drawn over their 95% band instead.

    Under a survey design, the draws and the band ignore the clusters, so they are too narrow.

    Parameters
    ----------
    idata : DataTree or Fit
        The posterior. With no model, it must hold the posterior predictive draws. The result of
        ``pm.sample_prior_predictive`` gives a prior predictive check.
    model : pm.Model, optional
        The model to draw from. By default, the one in context.
    var_name : str, optional
        The variable, if the model has several.
    rule : Limits, Rounding or Bins, optional
        How true values became intervals. By default, any limits or bins that all rows share.
    seed : int, optional
    ax : Axes, optional

    Raises
    ------
    DataError
        If there is nothing to draw from, the model's data are not those that were sampled, or
        `rule` could not have given the observed sets.
    """
    if isinstance(idata, RegressionFit) and rule is None:
        plot = checks.residuals if idata.dataset.rule is None else checks.replicates
        return plot(idata, seed=seed, ax=ax)
    if isinstance(idata, Fit):
        style.require_estimate(idata)
        idata, model, seed = idata.idata, idata.model, idata.seed if seed is None else seed
    rng = generator(seed)
    name, (values, sets, weights, chosen, at_one_draw) = _predictions(idata, model, var_name, rng)
    if rule is not None:
        if not isinstance(rule, Rule) or isinstance(sets, LabelSets) or len(sets) > 1:
            raise DataError("rule is a cp.Limits, cp.Rounding or cp.Bins, for fixed intervals.")
        rule.coarsen(np.zeros(len(chosen)))  # Refuses a rule for another number of rows.
    if isinstance(sets, LabelSets):
        return _check_labels(values, sets, _people(weights, len(values)), name, rng, ax)

    values, lower, upper, is_discrete = _comparable(values, sets)
    if np.isinf(lower).all() or np.isinf(upper).all():
        raise DataError(
            f"Every set of {name!r} is open on the same side. A check needs all the rows in one "
            "cp.Coarse, the uncensored ones too."
        )
    people = _people(weights * (np.isfinite(lower[0]) | np.isfinite(upper[0])), len(values))
    if rule is not None:
        rule = rule.rows(np.flatnonzero(chosen)[people])
    elif len(sets) == 1:
        rule = evident_rule(Intervals(lower[0, people], upper[0, people]))
    if rule is None:
        # Parameters that follow their rows, as random effects do, shrink the ranks in the whole
        # predictive distribution. At a single posterior draw, a right model's ranks are uniform.
        if at_one_draw is not None:
            values, lower, upper, _ = _comparable(*at_one_draw())
        found = _residuals(values, lower, upper, people, rng)
        return checks.draw_residuals(found, len(people), ax)

    # Open ends stop at the draws. Both ends of a set, just inside, must be recorded alike.
    lower, upper = lower[0, people], upper[0, people]
    lower = np.where(np.isinf(lower), np.minimum(values.min(), upper) - is_discrete, lower)
    upper = np.where(np.isinf(upper), np.maximum(values.max(), lower) + 1, upper)
    margin = 1e-6 * (upper - lower)
    inside = (lower + 1, upper) if is_discrete else (lower + margin, upper - margin)
    observed, other = map(rule.coarsen, inside)
    is_split = np.zeros(len(chosen), bool)
    is_split[np.flatnonzero(chosen)[people[observed.upper != other.upper]]] = True
    refuse_rows(is_split, f"the set is not one that values {rule.describe()} could give")
    tables = map(rule.coarsen, _tables(values, people, rng))
    return checks.draw_replicates(observed, np.ones(len(people)), tables, name, ax)


def _predictions(
    idata: Any, model: Any, name: str | None, rng: np.random.Generator
) -> tuple[str, "Predictions"]:
    """Prefer new draws to stored ones, which may be too few, or for other data."""
    import pymc as pm

    from coarse_pp.distributions import predictive
    from coarse_pp.distributions.sampled import require_sampled_data

    groups = set(idata.children) if isinstance(idata, xr.DataTree) else set()
    model = pm.Model.get_context(error_if_none=False) if model is None else model
    source = "posterior" if groups & {"posterior", "posterior_predictive"} else "prior"
    if model is not None and source in groups:
        require_sampled_data(idata, model)
        name = style.choose(name, list(predictive.coarse_variables(model)), "coarse variable")
        found = predictive.draw_predictions(idata[source].dataset, model, name, rng)
        # One draw of the prior says nothing of where the prior as a whole puts the data.
        return name, found._replace(at_one_draw=None) if source == "prior" else found
    if not {stored := f"{source}_predictive", "observed_data"} <= groups:
        raise DataError(
            "Give a Fit, a posterior and its model=, or a DataTree with the groups "
            "posterior_predictive and observed_data."
        )
    names = [str(each) for each in idata[stored] if each in idata["observed_data"]]
    name = style.choose(name, names, "observed variable")
    return name, predictive.stored_predictions(idata, stored, name, rng)


def _comparable(values: Floats, sets: Floats) -> tuple[Floats, Floats, Floats, bool]:
    """Return finite draws, the ends of the sets as (lower, upper], and whether they are counts."""
    if np.isposinf(values).any():  # Those who never fail lie beyond every finite value and end.
        last = max(np.abs(each[np.isfinite(each)]).max(initial=0) for each in (values, sets))
        values = values.clip(max=2 * last)
    lower, upper, is_discrete = sets[..., 0], sets[..., 1], bool(np.all(values % 1 == 0))
    if is_discrete:
        lower, upper = np.ceil(lower) - 1, np.floor(upper)
    if (least := values.min()) >= 0:
        lower = np.where((lower <= 0) & (lower < np.minimum(least, upper)), -np.inf, lower)
    return values, lower, upper, is_discrete


def _people(weights: Floats, draws: int) -> Indices:
    """Return each person's row. A row's people share its draws, so there must be far fewer."""
    effective_rows = weights.sum() ** 2 / (weights**2).sum()
    most = min(MOST_PEOPLE, max(round(effective_rows * draws / 10), 2))
    return np.flatnonzero(weights)[spaced_people(weights[weights > 0], most)]


def _tables(values: NDArray, people: Indices, rng: np.random.Generator) -> Iterator[NDArray]:
    """Replicate the data. A row's first person takes one joint draw, and the others any draw."""
    is_first = np.diff(people, prepend=-1) > 0
    for draw in style.spaced(len(values), checks.MOST_TABLES):
        yield values[np.where(is_first, draw, rng.integers(len(values), size=len(people))), people]


def _residuals(
    values: Floats, lower: Floats, upper: Floats, people: Indices, rng: np.random.Generator
) -> Floats:
    """Rank each true value among its draws, at random within the ranks that its set allows."""
    below = np.where(lower == upper, values < lower, values <= lower).sum(axis=0)[people]
    up_to = (values <= upper).sum(axis=0)[people]
    return ndtri((below + shares(rng, len(people)) * (up_to + 1 - below)) / (len(values) + 1))


def _check_labels(
    values: Any, sets: LabelSets, people: Indices, name: str, rng: Any, ax: Axes | None
) -> Axes:
    """Join the labels that no set tells apart, and share out a larger set as its draws fall."""
    mask = sets.mask()
    group, distinct = pd.factorize(pd.Series([column.tobytes() for column in mask.T]))
    values, count = group[values], len(distinct)
    hits = np.array([np.bincount(row, minlength=count) for row in values.T])
    chances = (hits + 1e-9) * mask[:, np.unique(group, return_index=True)[1]]
    observed = (chances / chances.sum(axis=1, keepdims=True))[people].mean(axis=0)
    tables = [np.bincount(each, minlength=count) for each in _tables(values, people, rng)]
    names = pd.Series(map(label_text, sets.labels)).groupby(group).agg("|".join)
    return checks.draw_shares(names, observed, np.array(tables) / len(people), name, ax)
