"""An array for xarray that is computed when it is first used."""

from collections.abc import Callable
from typing import Any

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing

from coarse_pp.data.types import Floats


def deferred(compute: Callable[[], Floats], shape: tuple[int, ...]) -> Any:
    """Return the data of a variable, in the way that xarray documents for its file backends."""
    return indexing.LazilyIndexedArray(_Deferred(compute, shape))


class _Deferred(BackendArray):
    def __init__(self, compute: Callable[[], Floats], shape: tuple[int, ...]) -> None:
        self.compute, self.shape, self.dtype = compute, shape, np.dtype(float)
        self.values: Floats | None = None

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Floats:
        if self.values is None:
            self.values = self.compute().reshape(self.shape)
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self.values.__getitem__)
