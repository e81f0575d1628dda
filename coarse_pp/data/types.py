"""Names for the kinds of array and argument that every layer passes around."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Mask = NDArray[np.bool_]
type Indices = NDArray[np.intp]
type Rows = slice | Indices
type Seed = int | np.random.Generator | None

# A time by which all who ever fail have done so. Its square does not overflow.
FOREVER = 1e150
