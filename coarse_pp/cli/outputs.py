"""Where the commands write."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import pandas as pd
from numpy.typing import NDArray

from coarse_pp.data.files import atomic_write
from coarse_pp.errors import DataError

_COMPRESSED = {".gz", ".bz2", ".xz", ".zip", ".zst", ".lz4"}


def numbered(stem: str, suffix: str) -> Iterator[Path]:
    """Offer names in the current folder, so that no file is replaced unless the user named it."""
    yield Path(stem + suffix)
    yield from (Path(f"{stem}-{number}{suffix}") for number in count(2))


def new_name(source: Path, ending: str) -> Path:
    """Return an unused name in the current folder, such as ``income-report.html``.

    If the source is the current folder or holds it, the name is beside the source.
    """
    word, suffix = os.path.splitext(ending)
    named = Path(os.path.abspath(source))  # which gives "." a name
    stem = Path(named.stem).stem if named.suffix.lower() in _COMPRESSED else named.stem
    folder = source.resolve().parent if _is_inside(Path(ending), source) else Path()
    names = (folder / name for name in numbered(f"{stem}-{word}", suffix))
    return next(path for path in names if not os.path.lexists(path))


@contextmanager
def outputs(
    wanted: Mapping[str, Path | None], inputs: Sequence[Path | None]
) -> Iterator[dict[str, Path]]:
    """Yield a scratch file for each option's path, all of which are kept only on success.

    A path that is an input or lies in one, is named twice or cannot be written is refused before
    the work.
    """
    paths = {option: path for option, path in wanted.items() if path}
    taken = {path: str(path) for path in inputs if path}
    for option, path in paths.items():
        for other, name in taken.items():
            if _is_same(path, other):
                raise DataError(f"{option} would overwrite {name}. Choose another path.")
            if _is_inside(path, other):
                raise DataError(
                    f"{option} would write into {name}, which is read as one table. Choose a "
                    "path outside that folder."
                )
        taken[path] = f"the file of {option}"
    with ExitStack() as stack:
        yield {option: stack.enter_context(atomic_write(path)) for option, path in paths.items()}


def _is_same(path: Path, other: Path) -> bool:
    # Resolved as `atomic_write` does, which reads absent/../a.csv as a.csv.
    first, second = (Path(os.path.realpath(each)) for each in (path, other))
    return first == second or (first.exists() and second.exists() and first.samefile(second))


def _is_inside(path: Path, folder: Path) -> bool:
    parents = Path(os.path.realpath(path)).parents
    return folder.is_dir() and any(_is_same(parent, folder) for parent in parents)


def beside(table: pd.DataFrame, values: NDArray, names: list[str], prefix: str) -> pd.DataFrame:
    """Add columns to a table, with a prefix on their names if any of them is taken."""
    while not set(names).isdisjoint(table.columns):
        names = [prefix + name for name in names]
    return pd.concat([table.reset_index(drop=True), pd.DataFrame(values, columns=names)], axis=1)
