"""The library's errors, and the wording that their messages share."""

from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray


class DataError(ValueError):
    """The data, the formula or an option cannot be used. The message names rows and columns."""


class NoEstimateError(ValueError):
    """The data do not determine the answer. The message names what is undetermined, and why."""


class ConvergenceError(RuntimeError):
    """An answer may exist, but the search for it failed."""


class FitWarning(UserWarning):
    """A fit was returned, with a problem that is also listed in its ``problems``."""


def listing(items: Iterable[object], most: int = 5) -> str:
    """Join items as prose, such as ``a, b and 7 more``."""
    items = list(items)
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def suggestion(word: object, choices: Iterable[str]) -> str:
    """Return a sentence that offers the choice nearest to a mistyped word, or lists the choices."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if near := get_close_matches(str(word).lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[near[0]]!r}?"
    return f"The choices are {listing(map(repr, by_lower_case.values()), most=20)}."


def choice(option: str, given: object, choices: Collection[str]) -> str:
    """Return an option's value in lower case, or refuse it."""
    if (word := str(given).lower()) not in choices:
        raise DataError(f"There is no {option} {given!r}. {suggestion(given, choices)}")
    return word


def require_counts(least: int = 1, /, **values: Any) -> None:
    """Refuse any of the named options that is not a whole number from `least` up."""
    for name, value in values.items():
        if not isinstance(value, Integral) or int(value) < least:
            raise DataError(f"{name} must be a whole number from {least} up, not {value!r}.")


def require_shares(**values: Any) -> None:
    """Refuse any of the named options that is not a number strictly between 0 and 1."""
    for name, value in values.items():
        if not (isinstance(value, Real) and 0 < float(value) < 1):
            raise DataError(f"{name} must lie between 0 and 1, not {value!r}.")


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def name_rows(chosen: NDArray[np.bool_], labels: Sequence[Any] | NDArray | None = None) -> str:
    """Name the chosen rows by their labels, or else by their positions from 0."""
    positions = np.flatnonzero(chosen)
    names = positions if labels is None else np.asarray(labels)[positions]
    return f"{'row' if len(names) == 1 else 'rows'} {listing(names)}"


def refuse_rows(
    bad: NDArray[np.bool_], why: str, labels: Sequence[Any] | NDArray | None = None
) -> None:
    """Raise a `DataError` that names the bad rows, if there are any."""
    if np.any(bad):
        raise DataError(f"In {name_rows(bad, labels)}, {why}.")
