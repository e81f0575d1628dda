"""What each cell of a table could be, found for all columns at once."""

from dataclasses import dataclass, replace
from functools import cached_property
from string import digits

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from coarse_pp.data.cells import FULL_WIDTH, MARKS, MISSING_NUMBER, number_pattern, plain_numbers
from coarse_pp.data.tables.grid import Block, mask
from coarse_pp.data.types import Floats, Indices, Mask

_HEAD = 100  # rows
_SIGN = "[<>≤≥=]+ ?"


@dataclass(frozen=True)
class Scan:
    """Arrays by column and row. Plain digits are read at once, and other text once per spelling.

    Attributes
    ----------
    words, lower
        The distinct cells that are not plain digits, as typed and folded to lower case.
    codes
        Each cell's position in `words`. The last word, ``0``, stands for plain digits.
    numbers
        For each decimal mark, each cell's value, or NaN if it is no number with that mark.
    is_stored
        Whether a workbook holds the cell as a number, which needs no reading.
    is_whole
        Whether it is written as a whole number.
    """

    block: Block
    words: pa.Array
    lower: pa.Array
    codes: Indices
    numbers: dict[str, Floats]
    is_stored: Mask
    is_whole: Mask

    @classmethod
    def of(cls, block: Block) -> "Scan":
        """Scan the cells."""
        shape, places = block.places.shape, block.places.ravel()
        text = block.grid.text.take(places)
        is_stored = np.zeros(len(text), bool)
        if block.grid.stored is not None:
            kinds = (type(each) for each in block.grid.stored[places])
            is_stored = np.array([issubclass(kind, float) or kind is int for kind in kinds], bool)
        # The shortcut is worth trying only on columns that start with some plain digits.
        heads = block.places[:, :_HEAD]
        is_tried = _plain(block.grid.text.take(heads.ravel()))[0].reshape(heads.shape).any(axis=1)
        is_tried = np.repeat(is_tried, shape[1])
        is_plain, has_point = np.zeros((2, len(text)), bool)
        is_plain[is_tried], has_point[is_tried] = _plain(text.filter(is_tried))
        is_plain |= is_stored
        others = text.filter(~is_plain).dictionary_encode()
        words = pa.concat_arrays([others.dictionary, pa.array(["0"], text.type)])
        codes = np.full(len(text), len(words) - 1)
        codes[~is_plain] = others.indices.to_numpy()
        lower, plain = _folded(words), text.filter(is_plain).cast(pa.float64()).to_numpy()
        may_be_number = np.flatnonzero(mask(pc.match_substring_regex(lower, "^([^a-z]|inf)")))
        spellings = pd.Series(lower.take(may_be_number), may_be_number, "string[pyarrow]")
        numbers = {}
        for mark in MARKS:
            fitting = spellings[spellings.str.fullmatch(number_pattern(mark))]
            values = np.full(len(words), np.nan)
            values[fitting.index] = plain_numbers(fitting, mark)
            numbers[mark] = values[codes] if len(fitting) else np.full(len(text), np.nan)
            numbers[mark][is_plain] = plain
        numbers[","][is_plain & has_point & ~is_stored] = np.nan
        is_whole = is_plain & ~has_point
        return cls(
            block,
            words,
            lower,
            codes.reshape(shape),
            {mark: values.reshape(shape) for mark, values in numbers.items()},
            is_stored.reshape(shape),
            is_whole.reshape(shape),
        )

    def without(self, rows: Mask) -> "Scan":
        """Drop some rows."""
        return replace(
            self,
            block=self.block.without(rows),
            codes=self.codes[:, ~rows],
            numbers={mark: values[:, ~rows] for mark, values in self.numbers.items()},
            is_stored=self.is_stored[:, ~rows],
            is_whole=self.is_whole[:, ~rows],
        )

    def matching(self, pattern: str) -> Mask:
        """Mark the cells, other than plain digits, whose lower-case text matches in full."""
        found = mask(pc.match_substring_regex(self.lower, f"^(?:{pattern})$"))
        return self.spread(np.append(found[:-1], False))

    def spread(self, of_words: Mask) -> Mask:
        """Mark the cells whose words are marked."""
        return of_words[self.codes] if of_words.any() else np.zeros(self.codes.shape, bool)

    def among(self, words: list[str], fold: bool = False) -> Mask:
        """Mark the cells that hold one of these words."""
        choices = pa.array(words, self.words.type)
        return self.spread(mask(pc.is_in(self.lower if fold else self.words, choices)))

    @cached_property
    def is_missing(self) -> Mask:
        """The cells that are missing, if their column holds numbers."""
        return self.among(MISSING_NUMBER, fold=True)

    @cached_property
    def is_number(self) -> Mask:
        """The cells that are numbers under either mark."""
        return ~(np.isnan(self.numbers["."]) & np.isnan(self.numbers[","]))

    @cached_property
    def fits(self) -> dict[str, Mask]:
        """For each mark, the cells that are numbers with it, perhaps after a sign such as <."""
        is_signed = mask(pc.match_substring_regex(self.lower, f"^{_SIGN}"))
        signed, found = self.lower.filter(is_signed), {}
        for mark in MARKS:
            fitting = is_signed.copy()
            pattern = f"^{_SIGN}{number_pattern(mark)}$"
            fitting[is_signed] = mask(pc.match_substring_regex(signed, pattern))
            found[mark] = ~np.isnan(self.numbers[mark]) | self.spread(fitting)
        return found


def _plain(text: pa.Array) -> tuple[Mask, Mask]:
    """Mark the cells such as -12.5, and those with a point. 1.234 is not plain: it may be 1234."""
    # Trimming is several times as fast as a regular expression.
    unsigned = pc.ascii_ltrim(text, "-")
    fraction = pc.ascii_ltrim(unsigned, digits)
    rest = pc.ascii_rtrim(fraction, digits)
    size, body, tail, left = (
        pc.binary_length(each).to_numpy() for each in (text, unsigned, fraction, rest)
    )
    has_point = (left == 1) & mask(pc.starts_with(rest, "."))
    is_plain = (size - body < 2) & (body > tail) & ((tail == 0) | has_point)
    return is_plain & ((tail != 4) | (body > 7)), has_point


def _folded(words: pa.Array) -> pa.Array:
    lower = pc.utf8_lower(words)
    if pc.all(pc.string_is_ascii(lower)).as_py():
        return lower
    return pa.array([word.translate(FULL_WIDTH) for word in lower.to_pylist()], words.type)
