"""Reading and typing a CSV file, beside pandas, which only splits it into text."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.speed.measure import Measured, timed
from coarse_pp.data.tables import read_table


def beside_pandas(rows: int, columns: int) -> Measured:
    """Read an export whose columns cycle through six kinds."""
    rng = np.random.default_rng(0)
    kinds = [
        lambda: np.char.add("S", np.arange(rows).astype(str)),
        lambda: rng.normal(size=rows).round(6),
        lambda: rng.lognormal(3, size=rows).round(2),
        lambda: np.char.add(
            np.where(np.arange(rows) % 3, "", "<"), rng.lognormal(size=rows).round(2).astype(str)
        ),
        lambda: rng.choice(["north", "south", "east", "west"], rows),
        lambda: (np.datetime64("2020-01-01") + rng.integers(1500, size=rows)).astype(str),
    ]
    table = pd.DataFrame({f"x{at}": kinds[at % len(kinds)]() for at in range(columns)})
    with TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "table.csv"), index=False)
        ours, found = timed(lambda: read_table(path), runs=5)
        peer, _ = timed(lambda: pd.read_csv(path, dtype=str), runs=5)
    np.testing.assert_array_equal(found.to_numpy(object), table.to_numpy(object))
    return Measured(ours, peer)
