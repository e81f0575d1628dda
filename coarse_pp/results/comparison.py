"""Scoring fits and PyMC models by how well they predict their data, and ranking them."""

from collections.abc import Mapping
from itertools import permutations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import minimize
from scipy.special import ndtr, softmax

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.progress import shows_progress
from coarse_pp.results.fit import Fit
from coarse_pp.results.loo import Loo, loo_result, pointwise, scores_of_draws, store_by_row
from coarse_pp.results.scores import Scores

if TYPE_CHECKING:
    import pymc as pm

ADVICE = {
    "baselines": "A step function compares only with its like, in the same strata. To compare "
    "cox with any other model, give it a spline, with method='map'."
}


@shows_progress
def loo(
    data: Fit | xr.DataTree, var_name: str | None = None, model: "pm.Model | None" = None
) -> Loo:
    """Estimate how well a model predicts a new person's set, by leaving out one at a time.

    A row of weight w is w people, so the result is that of the expanded table.

    Parameters
    ----------
    data : Fit or DataTree
        A fit, or a PyMC model's draws after ``pm.compute_log_likelihood``.
    var_name : str, optional
        The observed variable, if the model has several.
    model : pm.Model, optional
        The model of the draws, in place of ``pm.compute_log_likelihood``. This takes weights of
        any size, also fractional ones. It adds the group ``row_log_likelihood`` to `data`, with
        one person's value for each row, which `loo` and `compare` use until
        ``pm.compute_log_likelihood`` is next called.

    Returns
    -------
    ELPDData
        ArviZ's result: ``elpd``, ``se``, ``p``, ``warning``, and for each row ``pareto_k`` and
        ``elpd_i``, the sum over its people.

    Raises
    ------
    DataError
        If the data in `model` are not those that were sampled, as after ``pm.set_data``.
    """
    if isinstance(data, Fit):
        return data.loo()
    if model is not None and isinstance(data, xr.DataTree):
        from coarse_pp.distributions.sampled import require_sampled_data
        from coarse_pp.distributions.weights import row_log_likelihood

        require_sampled_data(data, model)
        store_by_row(data, row_log_likelihood(data, model))
    values, weights = pointwise(data, var_name)
    rows = str(values.dims[2])
    return loo_result(scores_of_draws(data, values, weights), values[rows].to_numpy(), True, rows)


@shows_progress
def compare(fits: Mapping[str, Fit | xr.DataTree], var_name: str | None = None) -> pd.DataFrame:
    """Rank models of the same data by leave-one-out cross-validation.

    Scores are on the data's own scale, so that families compare, and count each of a row's people.

    Parameters
    ----------
    fits : dict
        Two or more fits by name, or else the draws of PyMC models, as `loo` takes them.
    var_name : str, optional
        The observed variable, if the PyMC models have several.

    Returns
    -------
    DataFrame
        The table of ``az.compare``, unrounded and best first. ``elpd_diff`` is the gap to the best
        model, and ``dse`` its standard error. ``weight`` is the share in a stacked prediction.
        If the rows were subsampled, ``subsampling_dse`` is the error that this adds to the gap.

    Raises
    ------
    DataError
        If the fits differ in their sets, weights or truncation, or only some are of counts.
    """
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise DataError("compare takes a dict of two or more fits, such as {'a': fit, 'b': other}.")
    if len({isinstance(fit, Fit) for fit in fits.values()}) > 1:
        raise DataError("Give only fits from cp.fit, or only the draws of PyMC models.")
    evidence = {name: _evidence(fit, var_name) for name, fit in fits.items()}
    if not any(isinstance(fit, Fit) for fit in fits.values()):
        _refuse_plain_values({name: each["observed sets"].shape for name, each in evidence.items()})
    _refuse_different_data(evidence)
    scores = {
        name: fit._scores
        if isinstance(fit, Fit)
        else scores_of_draws(fit, *pointwise(fit, var_name))
        for name, fit in fits.items()
    }
    for name, each in scores.items():
        if not np.isfinite(each.total()[0]):
            raise DataError(f"{name!r} gives some row no chance at all, so it cannot be ranked.")
    names = sorted(scores, key=lambda name: -scores[name].total()[0])
    ranked = [scores[name] for name in names]
    table = pd.DataFrame([_against(each, ranked[0]) for each in ranked], index=names)
    table.insert(0, "rank", range(len(names)))
    table.insert(len(table.columns) - 1, "weight", _stacking_weights(ranked))
    return table.drop(columns="subsampling_dse") if ranked[0].guess is None else table


def _evidence(fit: Fit | xr.DataTree, var_name: str | None) -> dict[str, Any]:
    if isinstance(fit, Fit):
        return fit._evidence()
    values, weights = pointwise(fit, var_name)
    if "observed_data" not in fit.children or values.name not in fit["observed_data"].data_vars:
        raise DataError("The draws have no observed_data, so their data cannot be matched.")
    return {"observed sets": fit["observed_data"][str(values.name)], "weights": weights}


def _refuse_plain_values(shapes: dict[str, tuple[int, ...]]) -> None:
    """Refuse a mix of sets and plain values, given the shape of what each model observes."""
    for coarse, plain in permutations(shapes, 2):
        if shapes[coarse] == (*shapes[plain], 2):
            raise DataError(
                f"{coarse!r} observes the intervals of a cp.Coarse, and {plain!r} plain values, as "
                "pm.Censored does, so cp.compare cannot check that their data match. If they do, "
                "use az.compare, or write both models with cp.Coarse."
            )


def _refuse_different_data(evidence: dict[str, dict[str, Any]]) -> None:
    (first, wanted), *others = evidence.items()
    for name, found in others:
        start = f"{first!r} and {name!r} cannot be compared:"
        rows = len(wanted["weights"]), len(found["weights"])
        if rows[0] != rows[1]:
            raise DataError(
                f"{start} they are fits of different data, with {rows[0]:,} and {rows[1]:,} rows. "
                "If one left out rows with missing values, leave those out of both."
            )
        for what in wanted | found:
            if not np.array_equal(wanted.get(what, ()), found.get(what, ())):
                advice = ADVICE.get(what, "Fit the same data, in the same order and units.")
                raise DataError(f"{start} they have different {what}. {advice}")


def _against(scores: Scores, best: Scores) -> dict[str, Any]:
    elpd, se, _ = scores.total()
    gap, dse, noise = scores.total(minus=best)
    doubt = "N < 100" if scores.weights.sum() < 100 else "|elpd_diff| < 4" if gap > -4 else ""
    unreliable = np.count_nonzero(scores.pareto_k > scores.good_k)
    return {
        "elpd_diff": gap,
        "dse": dse,
        "p_worse": ndtr(-gap / max(np.hypot(dse, noise), 1e-12)) if gap else np.nan,
        "diag_diff": doubt if gap else "",
        "diag_elpd": f"{unreliable} k̂ > {scores.good_k:.2f}" if unreliable else "",
        "p": scores.effective_parameters,
        "elpd": elpd,
        "se": se,
        "subsampling_dse": noise,
    }


def _stacking_weights(scores: list[Scores]) -> Floats:
    """Find the mixture of the models that predicts best (Yao et al., 2018)."""
    # ArviZ's own takes no weights for the rows.
    masses = softmax(np.column_stack([each.elpd for each in scores]), axis=1)
    shares = scores[0].people / scores[0].people.sum()

    def loss(weights: Floats) -> tuple[float, Floats]:
        # The added sum makes the best weights total 1, with no constraint.
        mixed = masses @ weights
        return weights.sum() - shares @ np.log(mixed), 1 - shares / mixed @ masses

    start, bounds = np.full(len(scores), 1 / len(scores)), [(1e-12, None)] * len(scores)
    found = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 0, "gtol": 1e-10}).x
    return np.round(found / found.sum(), 10)
