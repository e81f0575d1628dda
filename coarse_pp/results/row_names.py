"""Taking a table's index labels, which may identify people, out of text that is handed on."""

import re
from functools import cached_property

import numpy as np
import pandas as pd

from coarse_pp.errors import listing

# `errors.name_rows` writes "row a", "rows a, b and c" or "rows a, b, c, d, e and 7 more".
_START = re.compile(r"\brows? ")
_NEXT = re.compile(r", | and (?![\d,]+ more\b)")
_REST = re.compile(r"(?: and [\d,]+ more\b)?")
_END = re.compile(r"(?!\w)")


class RowNames:
    """Rewrites the rows that a sentence names by their `labels`.

    Saved fits hold their problems as finished sentences, so the labels must be found in the text.
    A row gets its entry of `numbers`. If that is None, or its label is not unique, it gets no name.
    """

    def __init__(self, labels: pd.Index, numbers: pd.Index | None = None) -> None:
        self.labels, self.numbers = labels, numbers

    def __call__(self, text: str) -> str:
        """Return the text with no label in it."""
        if self.numbers is not None and self.numbers.equals(self.labels):
            return text
        done, at = "", 0
        while start := _START.search(text, at):
            names, end = self._listed(text, start.end())
            done += text[at : start.start()]
            rest = _matched(_REST, text, end) if names else ""
            at = end + len(rest)
            numbers = [self._number_of[name] for name in names]
            if None in numbers:
                done += "one row" if start[0] == "row " else "some rows"
            elif rest:
                done += start[0] + ", ".join(map(str, numbers)) + rest
            else:
                done += start[0] + listing(numbers)
        return done + text[at:]

    def _listed(self, text: str, at: int) -> tuple[list[str], int]:
        """Read the labels that are listed from a place in the text, and say where they end."""
        names, end = [], at
        while found := [
            text[at : stop.start()]
            for stop in _END.finditer(text, at + 1)
            if text[at : stop.start()] in self._number_of
        ]:
            names.append(found[-1])  # The longest, since a label may hold a comma or a space.
            end = at + len(found[-1])
            if not (separator := _matched(_NEXT, text, end)):
                break
            at = end + len(separator)
        return names, end

    @cached_property
    def _number_of(self) -> dict[str, int | None]:
        found: dict[str, int | None] = {}
        for at, name in enumerate(map(str, np.asarray(self.labels))):
            found[name] = None if self.numbers is None or name in found else self.numbers[at]
        return found


def _matched(pattern: re.Pattern[str], text: str, at: int) -> str:
    return match[0] if (match := pattern.match(text, at)) else ""
