"""Whether a model still holds the data that its draws were sampled with."""

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike
from pymc.backends.arviz import find_constants, find_observations
from pymc.pytensorf import extract_obs_data

from coarse_pp.errors import DataError, listing


def require_sampled_data(idata: xr.DataTree, model: pm.Model) -> None:
    """Refuse a model whose data differ from those that `idata` records."""
    changed, finders = [], {"constant_data": find_constants, "observed_data": find_observations}
    if "posterior" in idata.children and "method" in idata["posterior"].attrs:
        # The draws of a Fit hold its sets in a form of their own, which pm.set_data cannot reach.
        del finders["observed_data"]
    for group, find in finders.items():
        if group not in idata.children:
            continue
        stored = idata[group].dataset
        for name, values in find(model).items():
            if name in stored and not _are_same(stored[name], values):
                changed.append(name)
        for dim, length in model.dim_lengths.items():
            if dim in stored.sizes and stored.sizes[dim] != extract_obs_data(length):
                changed.append(dim)
    if changed:
        raise DataError(
            "The model's data are not those that were sampled: they differ in "
            f"{listing(map(repr, dict.fromkeys(changed)))}. After a prediction, put the fitted "
            "data back with pm.set_data, or build the model again. The draws keep them in "
            "constant_data and observed_data."
        )


def _are_same(stored: ArrayLike, values: ArrayLike) -> bool:
    """Allow for rounding, since a model that is built again computes its data again."""
    stored, values = np.ravel(stored), np.ravel(values)
    return stored.size == values.size and np.allclose(stored, values, 1e-12, 0, equal_nan=True)
