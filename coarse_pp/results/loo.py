"""Leave-one-out cross-validation, of one person at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from arviz_stats.utils import ELPDDataLOO, ELPDDataLOOSubsample
from numpy.typing import NDArray

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, listing, suggestion
from coarse_pp.results.fit import Fit
from coarse_pp.results.scores import Scores, draw_efficiency


@dataclass(kw_only=True, repr=False)
class Loo(ELPDDataLOO):
    """ArviZ's result of leave-one-out cross-validation, with notes.

    Attributes
    ----------
    notes : list of str
        How the result was found, in plain sentences. They are printed under it.
    """

    notes: list[str]

    def __str__(self) -> str:
        return "\n".join([super().__str__().rstrip(), "", *self.notes]).rstrip()


@dataclass(kw_only=True, repr=False)
class SubsampledLoo(Loo, ELPDDataLOOSubsample):
    """The same for a subsample. Rows outside it have NaN for ``elpd_i`` and ``pareto_k``."""


def loo(data: Fit | xr.DataTree, var_name: str | None = None) -> Loo:
    """Estimate how well a model predicts a new person's set, by leaving out one at a time.

    A row of weight w is w people, so the result is that of the expanded table. ``az.loo`` would
    leave out the whole row.

    Parameters
    ----------
    data : Fit or DataTree
        A fit, or a PyMC model's draws after ``pm.compute_log_likelihood``.
    var_name : str, optional
        The observed variable, if the model has several.

    Returns
    -------
    ELPDData
        ArviZ's result: ``elpd``, ``se``, ``p``, ``warning``, and for each row ``pareto_k`` and
        ``elpd_i``, the sum over its people.
    """
    if isinstance(data, Fit):
        is_sampled = data.uncertainty.statistics is not None
        return _result(data._scores, data._observed_data()["row"].to_numpy(), is_sampled)
    values, weights = pointwise(data, var_name)
    [rows] = values.dims[2:]
    return _result(scores_of_draws(data, values, weights), values[rows].to_numpy(), True)


def pointwise(data: Any, var_name: str | None) -> tuple[xr.DataArray, Floats]:
    """Return a variable's log-likelihood, shaped (chain, draw, row), and its rows' weights."""
    if not isinstance(data, xr.DataTree):
        raise DataError(f"Give a Fit or the DataTree of a PyMC model, not {type(data).__name__}.")
    if "log_likelihood" not in data.children:
        raise DataError(
            "The draws have no log_likelihood group. For a PyMC model, run "
            "pm.compute_log_likelihood(idata); for a Fit, give the fit itself."
        )
    names = [str(name) for name in data["log_likelihood"].data_vars]
    if var_name is None and len(names) != 1:
        raise DataError(f"The model observes {listing(map(repr, names))}. Choose with var_name=.")
    name = names[0] if var_name is None else var_name
    if name not in names:
        raise DataError(f"The model does not observe {name!r}. {suggestion(name, names)}")
    values = data["log_likelihood"].dataset[name].transpose("chain", "draw", ...)
    if values.ndim != 3:
        raise DataError(f"{name!r} must have one dimension of rows, not {values.ndim - 2}.")
    constants = data["constant_data"].data_vars if "constant_data" in data.children else {}
    weights = np.asarray(constants.get(f"{name}_weights", 1.0), dtype=float)
    if weights.size not in (1, values.shape[2]):
        raise DataError(f"{name!r} has {values.shape[2]:,} rows but {weights.size:,} weights.")
    return values, np.broadcast_to(weights, values.shape[2])


def scores_of_draws(data: xr.DataTree, values: xr.DataArray, weights: Floats) -> Scores:
    """Score the rows of a PyMC model, whose log-likelihood is that of all a row's people."""
    draws = values.shape[0] * values.shape[1]
    return Scores.of(
        lambda rows: values[:, :, rows].to_numpy().reshape(draws, -1) / weights[rows],
        weights,
        draws,
        draw_efficiency(data["posterior"].to_dataset()) if "posterior" in data.children else 1.0,
    )


def _result(scores: Scores, labels: NDArray, is_sampled: bool) -> Loo:
    weights, rows = scores.weights, scores.rows

    def by_row(values: Floats) -> xr.DataArray:
        return xr.DataArray(scores.in_every_row(values), {"row": labels}, "row")

    elpd, se, noise = scores.total()
    fields: dict[str, Any] = {
        "elpd": elpd,
        "se": se,
        "p": scores.effective_parameters,
        "n_samples": scores.draws,
        "n_data_points": round(weights.sum()),
        "scale": "log",
        "warning": bool(np.any(scores.pareto_k > scores.good_k)),
        "good_k": scores.good_k,
        "approx_posterior": scores.is_corrected,
        "elpd_i": by_row(weights[rows] * scores.elpd).rename("elpd_i"),
        "pareto_k": by_row(scores.pareto_k).rename("pareto_k"),
        "notes": scores.notes(is_sampled),
    }
    if scores.guess is None:
        return Loo(**fields)
    return SubsampledLoo(
        **fields,
        subsample_size=len(rows),
        subsampling_se=noise,
        loo_subsample_observations=rows,
        elpd_loo_approx=xr.DataArray(weights * scores.guess, {"row": labels}, "row"),
    )
