"""The parts that columns seem to play beside a result: ends, weights and analytes."""

import re
from collections.abc import Iterator
from itertools import product

from coarse_pp.cli.inspection.columns import Column, ColumnKind

# Words of a name. In the first, each word for a lower end stands beside that for the upper.
_ENDS = (
    "lower upper,low high,lo hi,min max,minimum maximum,left right,from to,start end,start stop,"
    "begin end,earliest latest,lb ub,lwr upr,l u,l r,in out,entry exit"
)
_ENTRIES = {"start", "begin", "in", "entry"}
COUNT = "n|counts?|freq(uency)?"
# A whole name. "number" alone could be a serial number.
_TALLY = f"{COUNT}|quantity|qty|(n|no|num|number) (in (state|group)|(of )?(units|items|people))"
_MEASURAND = (
    "analyte|characteristic|constituent|parameter|determinand|element|metal|compound|"
    "chemical|contaminant|pollutant|substance|antibiotic|param(cd)?"
)


def end_pairs(columns: list[Column]) -> Iterator[tuple[Column, Column, bool]]:
    """Find names that differ in a word for an end, and say if they could be an entry and exit."""
    partners = [each.split() for each in _ENDS.split(",")]
    by_words = {tuple(each.words): each for each in columns}
    by_name = {each.name: each for each in columns}
    for words, low in by_words.items():
        for (at, word), (lower, upper) in product(enumerate(words), partners):
            if word == lower and (high := by_words.get((*words[:at], upper, *words[at + 1 :]))):
                yield low, high, lower in _ENTRIES
        if low.name[1:].endswith("L") and (high := by_name.get(low.name[:-1] + "R")):
            yield low, high, False  # as in EL and ER, the ends of an exposure


def measurands(columns: list[Column]) -> list[Column]:
    """Find the columns that suggest several analytes, stacked in one column of results."""
    named = [each for each in columns if each.is_named(_MEASURAND)]
    return [each for each in named if each.kind == ColumnKind.TEXT and len(each.levels) > 1]


def weights_column(columns: list[Column]) -> Column | None:
    """Find the column that seems to say how many observations each row stands for."""
    named = (each for each in columns if re.fullmatch(_TALLY, " ".join(each.words)))
    whole = (each for each in named if each.cells.dtype.kind in "iu" and not each.cells.hasnans)
    return next(whole, None)


def sampling_weights_column(columns: list[Column]) -> Column | None:
    """Find weights that are a survey's and not a body's, by their name or their neighbours'."""
    is_survey = any(each.is_named("psu|strat(a|um)") for each in columns)
    named = (
        c for c in columns if c.kind == ColumnKind.NUMBERS and c.is_named("p?weights?|wt|wgt|pw")
    )
    return next((c for c in named if is_survey or c.is_named("sampling|survey|pweights?")), None)
