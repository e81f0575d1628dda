"""A Parquet file, or a folder of them, with its own types."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from coarse_pp.data.cells import composed
from coarse_pp.data.numbers import with_all_digits
from coarse_pp.data.tables.columns import Typing, typed_columns
from coarse_pp.data.tables.grid import CellGrid
from coarse_pp.data.tables.layout import header_names
from coarse_pp.data.tables.scan import Scan
from coarse_pp.data.tables.source import PARQUET, Source
from coarse_pp.errors import DataError


def read_parquet(source: Source, typing: Typing) -> pd.DataFrame:
    """Read Parquet. Rows are numbered from 1."""
    try:
        stored = (
            _folder(source) if source.path.is_dir() else pq.read_table(pa.py_buffer(source.data))
        )
        frame = stored.to_pandas(date_as_object=False)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{source.name} cannot be read as Parquet: {error}") from None
    frame.attrs = {}
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    decimals = [name for name in frame if pd.api.types.infer_dtype(frame[name]) == "decimal"]
    frame = frame.astype(dict.fromkeys(decimals, float))
    for name in set(frame) & set(stored.column_names):
        frame[name] = with_all_digits(frame[name], stored[name].to_pylist)
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    cells = {name: getattr(column.dtype, "categories", column) for name, column in frame.items()}
    texts = [name for name in cells if pd.api.types.infer_dtype(cells[name]) == "string"]
    for name in texts:
        frame[name] = frame[name].map(composed, na_action="ignore")
    # `predict` marks a file whose text columns are the cells of a text file, passed through.
    if texts and len(frame) and (stored.schema.metadata or {}).get(b"coarse_pp") == b"cells":
        typed = _typed_again(frame[texts], typing)
        frame[texts], frame.attrs = typed, typed.attrs
    frame.columns = header_names(frame.columns)
    frame.attrs["reading"] = {"Format": "Parquet"}
    return frame


def _folder(source: Source) -> pa.Table:
    from pyarrow import dataset, fs  # slow to import

    folder = source.path.resolve()
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
        and path.is_file()
    ]
    marked = [path for path in files if path.suffix.lower() in PARQUET]
    files = marked or [path for path in files if not path.suffix]
    if not files:
        raise DataError(f"{source.name} is a folder with no Parquet files. Name a file in it.")
    names = [path.as_posix() for path in files]
    options = {"partitioning": "hive", "partition_base_dir": folder.as_posix()}
    options |= {"format": "parquet", "filesystem": fs.LocalFileSystem()}
    found = dataset.dataset(names, **options)
    # Otherwise the first file's columns would stand for all.
    schemas = [found.schema, *(each.physical_schema for each in found.get_fragments())]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    return dataset.dataset(names, schema=schema, **options).to_table()


def _typed_again(texts: pd.DataFrame, typing: Typing) -> pd.DataFrame:
    rows, width = texts.shape
    cells = pa.array(texts.to_numpy(object, na_value="").ravel(), pa.large_string())
    grid = CellGrid(
        cells, np.arange(rows) * width, np.full(rows, width), texts.index.to_numpy(), {}
    )
    return typed_columns(Scan.of(grid.block(np.arange(rows), width)), list(texts), typing, True)
