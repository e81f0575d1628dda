"""Small public tables for the manual's examples. Each keeps its own terms, which `about` gives."""

import tomllib
from pathlib import Path

import pandas as pd

from coarse_pp.errors import choice

__all__ = ["about", "load", "names", "path"]

_FOLDER = Path(__file__).parent
_ABOUT: dict[str, str] = tomllib.loads((_FOLDER / "about.toml").read_text(encoding="utf-8"))


def names() -> list[str]:
    """Return the names of the tables."""
    return list(_ABOUT)


def about(name: str) -> str:
    """Return what a table holds, with its source and terms."""
    return _ABOUT[choice("The name", name, _ABOUT)]


def path(name: str) -> Path:
    """Return the path of a table's CSV file, inside the installed package."""
    name = choice("The name", name, _ABOUT)
    # Programs read the incomes by their path in a clone, which is in another folder.
    return (_FOLDER.with_name("data") if name == "income" else _FOLDER) / f"{name}.csv"


def load(name: str) -> pd.DataFrame:
    """Read one of the tables.

    Parameters
    ----------
    name : str
        One of `names`.

    Examples
    --------
    >>> cp.datasets.load("fans").columns.tolist()
    ['hours', 'status']
    """
    return pd.read_csv(path(name))
