"""Leave-one-out cross-validation, of one person at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from arviz_stats.utils import ELPDDataLOO, ELPDDataLOOSubsample
from numpy.typing import NDArray

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, listing, suggestion
from coarse_pp.results.scores import Scores, draw_efficiency

# Not ArviZ's own group, in which it would take each row for one person.
BY_ROW = "row_log_likelihood"
# Marks a log_likelihood group as older than ours. Computing it again drops the mark.
_SUPERSEDED = "superseded_by"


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


def store_by_row(data: xr.DataTree, values: xr.Dataset) -> None:
    """Keep each row's log-likelihood, to be used until a ``log_likelihood`` is next computed."""
    data[BY_ROW] = values
    if "log_likelihood" in data.children:
        data["log_likelihood"].attrs[_SUPERSEDED] = BY_ROW


def _latest_group(data: xr.DataTree) -> str:
    """Name the group of log-likelihoods that was computed last."""
    theirs = data.children.get("log_likelihood")
    is_ours = BY_ROW in data.children and (theirs is None or _SUPERSEDED in theirs.attrs)
    return BY_ROW if is_ours else "log_likelihood"


def pointwise(data: Any, var_name: str | None) -> tuple[xr.DataArray, Floats]:
    """Return one person's log-likelihood, shaped (chain, draw, row), and the rows' weights."""
    if not isinstance(data, xr.DataTree):
        raise DataError(f"Give a Fit or the DataTree of a PyMC model, not {type(data).__name__}.")
    group = _latest_group(data)
    if group not in data.children:
        raise DataError(
            "The draws have no log_likelihood group. For a PyMC model, run "
            "pm.compute_log_likelihood(idata) or cp.loo(idata, model=model); for a Fit, give "
            "the fit itself."
        )
    names = [str(name) for name in data[group].data_vars]
    if var_name is None and len(names) != 1:
        raise DataError(f"The model observes {listing(map(repr, names))}. Choose with var_name=.")
    name = names[0] if var_name is None else var_name
    if name not in names:
        raise DataError(f"The model does not observe {name!r}. {suggestion(name, names)}")
    values = data[group].dataset[name].transpose("chain", "draw", ...)
    if values.ndim < 3:
        raise DataError(f"{name!r} must have a dimension of rows, but is a single value.")
    if values.ndim > 3:  # Each set of a matrix is a row, numbered from 0 in C order.
        flat = values.to_numpy().reshape(*values.shape[:2], -1)
        values = xr.DataArray(flat, dims=("chain", "draw", "row"), name=name)
    constants = data["constant_data"].data_vars if "constant_data" in data.children else {}
    weights = np.asarray(constants.get(f"{name}_weights", 1.0), dtype=float)
    if group != BY_ROW and np.any(weights != 1):
        values = _first_copies(data, values, weights)
    if weights.size not in (1, values.shape[2]):
        raise DataError(f"{name!r} has {values.shape[2]:,} rows but {weights.size:,} weights.")
    # Only a vector of sets keeps its dimension, and only if the model named it.
    if weights.ndim > 1 or values.dims[2] == f"{name}_dim_0":
        values = values.rename({values.dims[2]: "row"})
    return values, np.broadcast_to(weights.ravel(), values.shape[2])


def _first_copies(data: xr.DataTree, values: xr.DataArray, weights: Floats) -> xr.DataArray:
    """Undo the repeating of rows by their weights. A row of weight 0 gets another's value."""
    name, (*_, copies) = str(values.name), values.dims
    rows = data["observed_data"].dataset[name]
    labels = np.arange(weights.size) if weights.ndim > 1 else rows[rows.dims[0]].to_numpy()
    counts = np.broadcast_to(weights.ravel(), len(labels))
    firsts = np.minimum(np.cumsum(counts) - counts, values.shape[2] - 1).astype(int)
    draw = values[0, 0].to_numpy()
    is_whole = np.all(counts % 1 == 0) and counts.sum() == len(draw)
    if not (is_whole and np.allclose(draw[firsts].repeat(counts.astype(int)), draw, 1e-9, 0, True)):
        raise DataError(
            f"The log-likelihood of {name!r} does not repeat its rows by the weights in "
            "constant_data. Compute it again, with cp.loo(idata, model=model)."
        )
    dim = "row" if weights.ndim > 1 else rows.dims[0]
    return values.isel({copies: firsts}).assign_coords({copies: labels}).rename({copies: dim})


def scores_of_draws(data: xr.DataTree, values: xr.DataArray, weights: Floats) -> Scores:
    """Score the rows of a PyMC model, from what `pointwise` returns."""
    draws = values.shape[0] * values.shape[1]
    return Scores.of(
        lambda rows: values[:, :, rows].to_numpy().reshape(draws, -1),
        weights,
        draws,
        draw_efficiency(data["posterior"].to_dataset()) if "posterior" in data.children else 1.0,
    )


def loo_result(scores: Scores, labels: NDArray, is_sampled: bool, dim: str = "row") -> Loo:
    """Put scores in ArviZ's form, given whether their draws are the posterior's own."""
    weights, rows = scores.weights, scores.rows

    def by_row(values: Floats) -> xr.DataArray:
        return xr.DataArray(scores.in_every_row(values), {dim: labels}, dim)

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
        elpd_loo_approx=xr.DataArray(weights * scores.guess, {dim: labels}, dim),
    )
