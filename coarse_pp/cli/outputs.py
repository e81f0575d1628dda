"""What the commands write, and where."""

import os
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from coarse_pp.cli.spelling import with_shell_options
from coarse_pp.cli.writers import Result, TableWriter
from coarse_pp.data.files import atomic_write
from coarse_pp.errors import DataError, printable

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


@dataclass(frozen=True)
class Keeper:
    """Makes a command's `Result`, and writes it for ``--output``. `scratch` is as in `outputs`."""

    write: TableWriter | None
    scratch: dict[str, Path]
    warned: list[str]

    @classmethod
    @contextmanager
    def open(
        cls,
        args: Namespace,
        path: Path | None,
        inputs: Sequence[Path | None],
        others: Mapping[str, Path | None] = {},
    ) -> Iterator["Keeper"]:
        """Check the table's `path` and the `others`, and keep the files if the block succeeds."""
        write = TableWriter(path) if path else None
        with outputs({**others, "--output": path}, inputs) as scratch:
            yield cls(write, scratch, args.warned)

    def check_size(self, rows: int, columns: int) -> None:
        """Refuse, before the work, a table that the file could not hold."""
        if self.write:
            self.write.check_size(rows, columns)

    def __call__(
        self,
        table: pd.DataFrame,
        problems: list[str],
        facts: Mapping[str, Any] = {},
        source: Mapping[Any, Any] = {},
    ) -> Result:
        """Keep a table with its problems, among which are the warnings so far."""
        said = list(dict.fromkeys(map(with_shell_options, [*problems, *self.warned])))
        result = Result(table, {**facts, "problems": said}, source)
        if self.write:
            self.write(table, self.scratch["--output"], source, result.facts)
        return result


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


def flat(table: pd.DataFrame, name: str = "") -> pd.DataFrame:
    """Turn a table's index into columns, under `name` if it has none, and clash with no other."""
    names: list[str] = []
    for each in table.index.names:
        each = str(each or name)
        while each in table.columns or each in names:
            each += "_"
        names.append(each)
    return table.reset_index(names=names)


def joined(answers: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Make one flat table of several, with a first column for the question of each row."""
    tables = [
        flat(pd.concat({title: each}, names=["question"]), "quantity")
        for title, each in answers.items()
    ]
    keys = [
        name
        for table, each in zip(tables, answers.values(), strict=True)
        for name in table.columns[: -each.shape[1]]
    ]
    # As objects, so that a whole number stays one beside the blanks of another question.
    whole = pd.concat(
        [each.astype(dict.fromkeys({*keys} & {*each}, object)) for each in tables],
        ignore_index=True,
    )
    return whole[sorted(whole, key=lambda name: (name not in keys, name == "problem"))]


def table_text(table: pd.DataFrame) -> str:
    """Lay out a table for a terminal."""
    if table.empty:
        return "There is none: the formula has no such term."
    shown = table.drop(columns="problem", errors="ignore")
    shown = shown.rename(index=lambda key: printable(key) if isinstance(key, str) else key)
    text = shown.to_string(float_format="{:.5g}".format, na_rep="")
    return "\n".join(printable(line.rstrip()) for line in text.split("\n"))
