"""The library's errors, and the wording that their messages share."""

import os
import warnings
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_CHOICES = 30


class DataError(ValueError):
    """The data, the formula or an option cannot be used. The message names rows and columns."""


class NoEstimateError(ValueError):
    """The data do not determine the answer. The message names what is undetermined, and why."""


class ConvergenceError(RuntimeError):
    """An answer may exist, but the search for it failed."""


class FitWarning(UserWarning):
    """A fit was returned, with a problem that is also listed in its ``problems``."""


def warn(message: str, category: type[Warning] = FitWarning) -> None:
    """Give a warning that points at the user's own line."""
    warnings.warn(message, category, skip_file_prefixes=(os.path.dirname(__file__) + os.sep,))


def listing(items: Iterable[object], most: int = 5) -> str:
    """Join items as prose, such as ``a, b and 7 more``."""
    items = list(items)
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def suggestion(word: object, choices: Iterable[str]) -> str:
    """Return a sentence that offers the choice that a word misspells, or lists the choices."""
    typed, names = str(word).lower(), list(dict.fromkeys(choices))
    by_lower_case = {name.lower(): name for name in names}
    near = (
        [name for name in by_lower_case if name == typed]
        or [name for name in by_lower_case if _is_one_slip(typed, name)]
        or [name for name in by_lower_case if len(typed) > 2 and name.startswith(typed)]
        # Any lower, and a different word passes for a misspelling, as median does for mean.
        or get_close_matches(typed, by_lower_case, cutoff=0.85)
    )
    if 0 < len(near) <= 3:
        return f"Did you mean {' or '.join(repr(by_lower_case[name]) for name in near)}?"
    if len(names) > _MOST_CHOICES:
        nearest = get_close_matches(typed, by_lower_case, n=_MOST_CHOICES, cutoff=0)
        names = list(dict.fromkeys([*map(by_lower_case.__getitem__, nearest), *names]))
    return f"The choices are {listing(map(repr, names), most=_MOST_CHOICES)}."


def _is_one_slip(typed: str, name: str) -> bool:
    """Tell whether a letter was added, dropped or changed, or two neighbours were swapped."""
    ours, theirs = typed, name
    while ours and ours[:1] == theirs[:1]:
        ours, theirs = ours[1:], theirs[1:]
    while ours and ours[-1:] == theirs[-1:]:
        ours, theirs = ours[:-1], theirs[:-1]
    if len(ours) == len(theirs) == 1:
        return len(typed) > 3  # In a short word, another letter makes another word.
    return (len(ours + theirs) == 1 and len(typed) > 1) or (len(ours) == 2 and ours == theirs[::-1])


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


def rows_named(names: Collection[object]) -> str:
    """List rows as prose, such as ``rows 3 and 7``."""
    return f"{'row' if len(names) == 1 else 'rows'} {listing(names)}"


def name_rows(chosen: NDArray[np.bool_], labels: Sequence[Any] | NDArray | None = None) -> str:
    """Name the chosen rows by their labels, or else by their positions from 0."""
    positions = np.flatnonzero(chosen)
    return rows_named(positions if labels is None else np.asarray(labels)[positions])


def refuse_rows(
    bad: NDArray[np.bool_], why: str, labels: Sequence[Any] | NDArray | None = None
) -> None:
    """Raise a `DataError` that names the bad rows, if there are any."""
    if np.any(bad):
        raise DataError(f"In {name_rows(bad, labels)}, {why}.")
