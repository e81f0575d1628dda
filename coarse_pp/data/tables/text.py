"""Delimited text: decoded by chardet, its separator found by CleverCSV, and split by `csv`."""

import csv
import io
import re
from itertools import accumulate, islice, takewhile

import chardet
from clevercsv import Detector

from coarse_pp.data.spellings import is_nondetect, normalise, read_spelling
from coarse_pp.data.tables.grid import Grid
from coarse_pp.data.tables.source import Source
from coarse_pp.errors import DataError

# Among all encodings, a short file with one µ or é is too often taken for another language's.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_FIRST_LINES = 1000
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 100, 20_000
_NO_SEPARATOR = "\x1f"
_QUOTED = re.compile(r'"[^"]*"')
# The apostrophe that keeps a spreadsheet from running a cell as a formula.
_GUARDED = re.compile(r"'+(?:[\t\r\n]|\s*[-=+@])")


def read_text(source: Source, separator: str | None, encoding: str | None) -> Grid:
    """Split a text file into cells."""
    data = source.data
    try:
        encoding = encoding or _encoding(data)
        text = data.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise DataError(
            f"{source.name} cannot be read as text ({error}). Save it as UTF-8, or name its "
            "encoding, such as --encoding cp1250 or --encoding shift_jis."
        ) from None
    file = io.StringIO(text, newline="")
    comments = sum(1 for _ in takewhile(lambda line: line.startswith("#"), file))
    file.seek(0)
    lines = list(islice(file, comments + _FIRST_LINES))
    file.seek(0)
    separator = _separator(lines) if separator is None else separator
    if len(separator) != 1 or separator in '"\r\n':
        raise DataError(f"The separator must be one character, such as ';', not {separator!r}.")
    # Unless it is strict, the reader lets an unclosed quote swallow the rest of the file.
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
    cells, lengths, ends = [], [], [0]
    try:
        for row in reader:
            cells += row
            lengths.append(len(row))
            ends.append(reader.line_num)
    except csv.Error as error:
        raise DataError(f"Row {ends[-1] + 1} cannot be read: {error}. Check its quotes.") from None
    if "'" in text and _GUARDED.search(text):
        cells = [cell[1:] if _GUARDED.match(cell) else cell for cell in cells]
    reading = {"Format": "text", "Encoding": encoding}
    reading["Separator"] = "none" if separator == _NO_SEPARATOR else repr(separator)
    numbers = [end + 1 for end in ends[:-1]]
    return Grid.of(cells, lengths, numbers, reading=reading, separator=separator, lines=lines)


def _encoding(data: bytes) -> str:
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)
    if found["encoding"] is None:
        raise UnicodeError("it holds binary data")
    return found["encoding"].lower()


def _separator(lines: list[str]) -> str:
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE)):
        return declared[1]
    filled = [line.rstrip("\r\n") for line in lines if line.strip()]
    sample = ([line for line in filled if not line.startswith("#")] or filled)[:_SAMPLE_LINES]
    sizes = accumulate(map(len, sample))
    sample = sample[: max(3, sum(size < _SAMPLE_CHARACTERS for size in sizes))]
    if not (candidates := _outside_values(sample, filled)):
        return _NO_SEPARATOR
    dialect = Detector().detect("\n".join(sample), delimiters=candidates)
    if dialect is None:
        raise DataError("The character between the cells is in doubt. Name it with --separator.")
    return dialect.delimiter or _NO_SEPARATOR


def _outside_values(sample: list[str], filled: list[str]) -> list[str]:
    """List the separators that are more than a part of one column's values.

    Commas, spaces and bars also stand inside ``1,5``, ``10 to 20`` and the label set ``a|b``.
    """
    bare = [_QUOTED.sub("q", line).strip(" ") for line in sample]
    texts = [normalise(line[:300]) for line in sample]
    is_value = [bool(read_spelling(text) or is_nondetect(text)) for text in texts]
    first = is_value.index(True) if any(is_value) else 0
    if any(is_value) and 2 * sum(is_value) > len(sample) - first:
        # Then only the line above the values can show that there are several columns.
        header = _QUOTED.sub("q", filled[max(filled.index(sample[first]) - 1, 0)])
        candidates = [each for each in ",;\t|" if each in header]
    else:
        candidates = [each for each in ",;\t|" if any(each in line for line in bare)]
    if "|" in candidates and "|" not in bare[0] and re.search("10+1", _pattern(bare, "|")):
        candidates.remove("|")
    words = [len(line.split()) for line in bare]
    is_even = len(set(words[1:])) == 1 and words[1] > 1
    if is_even and not set(",;\t|") & set(bare[0]):
        has_row_names = words[0] + 1 == words[1] and not all(is_value[1:])
        candidates += [" "] * (words[0] == words[1] or has_row_names)
    return candidates


def _pattern(lines: list[str], character: str) -> str:
    return "".join("01"[character in line] for line in lines)
