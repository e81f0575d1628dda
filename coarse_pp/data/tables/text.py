"""Delimited text: decoded by chardet, its separator found by CleverCSV, and split into cells."""

import csv
import re
from itertools import accumulate, islice, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from coarse_pp.data.spellings import is_nondetect, normalise, read_spelling
from coarse_pp.data.tables.grid import CellGrid
from coarse_pp.data.tables.source import Source
from coarse_pp.data.types import Indices
from coarse_pp.errors import DataError

# Among all encodings, a short file with one µ or é is too often taken for another language's.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_FIRST_LINES = 1000
_SAMPLE_LINES, _SAMPLE_CHARACTERS, _SAMPLE_WIDTH = 60, 10_000, 2000
_SEPARATORS = "\t;,|"  # A tie goes to the earlier, since commas also stand inside numbers.
_NO_SEPARATOR = "\x1f"
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_QUOTED = re.compile(r'"[^"]*"')
# The apostrophe that keeps a spreadsheet from running a cell as a formula.
_GUARDED = r"^'('*(?:[\t\r\n]|\s*[-=+@\x{ff0d}\x{ff1d}\x{ff0b}\x{ff20}]))"


def read_text(source: Source, separator: str | None, encoding: str | None) -> CellGrid:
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
    text = text.replace("\r\r\n", "\r\n")  # as Python's csv module often writes on Windows
    every_line = (line[0] for line in _LINE.finditer(text))
    lines = [*takewhile(lambda line: line.startswith(("#", "\r", "\n")), every_line)]
    lines = [line[0] for line in islice(_LINE.finditer(text), len(lines) + _FIRST_LINES)]
    separator = _separator(lines) if separator is None else separator
    if len(separator) != 1 or separator in '"\r\n':
        raise DataError(f"The separator must be one character, such as ';', not {separator!r}.")
    cells, lengths, numbers = _rows(text, lines, separator)
    if "'" in text:
        cells = pc.replace_substring_regex(cells, _GUARDED, r"\1")
    reading = {"Format": "text", "Encoding": encoding}
    reading["Separator"] = "none" if separator == _NO_SEPARATOR else repr(separator)
    return CellGrid.of(cells, lengths, numbers, reading=reading, separator=separator, lines=lines)


def _rows(text: str, lines: list[str], separator: str) -> tuple[pa.Array, Indices, Indices]:
    """Give all the cells, and each row's length and first line."""
    is_padded = separator == " " or (('"' in text and f'{separator} "' in text) or '  "' in text)
    # Unless it is strict, the reader lets an unclosed quote swallow the rest of the file.
    reader = csv.reader(
        (line[0] for line in _LINE.finditer(text)),
        delimiter=separator,
        skipinitialspace=is_padded,
        strict=True,
    )
    cells, lengths, ends, rest = [], [], [0], None
    try:
        for row in reader:
            cells += row
            lengths.append(len(row))
            ends.append(reader.line_num)
            if reader.line_num == len(lines) >= _FIRST_LINES and row and not is_padded:
                rest = _even_rows(text[sum(map(len, lines)) :], separator, len(row))
                if rest is not None:
                    break
    except csv.Error as error:
        raise DataError(f"Row {ends[-1] + 1} cannot be read: {error}. Check its quotes.") from None
    found, numbers = pa.array(cells, pa.large_string()), np.array(ends[:-1], int) + 1
    if rest is None:
        return found, np.array(lengths, int), numbers
    count, width = rest.shape
    by_row = (np.arange(count)[:, None] + count * np.arange(width)).ravel()
    more = pa.concat_arrays([chunk for column in rest.columns for chunk in column.chunks])
    return (
        pa.concat_arrays([found, more.take(by_row)]),
        np.append(lengths, np.full(count, width)),
        np.append(numbers, ends[-1] + 1 + np.arange(count)),
    )


def _even_rows(text: str, separator: str, width: int) -> pa.Table | None:
    """Split the bulk of a long file, if it has a row of this width on every line.

    Arrow is several times as fast as `csv`, but takes no ragged rows and tells no line numbers.
    """
    # A quote that stays open may span lines, and Arrow would read "4"5 as 45.
    edge = rf"\r\n\x{{{ord(separator):x}}}"
    misquoted = rf'(^|[{edge}])"([^"\r\n]|"")*([\r\n]|$|"[^"{edge}])'
    if (
        '"' in text
        and pc.match_substring_regex(pa.scalar(text, pa.large_string()), misquoted).as_py()
    ):
        return None
    names = list(map(str, range(width)))
    try:
        return arrow_csv.read_csv(
            pa.py_buffer(text.encode()),
            arrow_csv.ReadOptions(column_names=names, use_threads=False),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except ValueError:
        return None


def _encoding(data: bytes) -> str:
    if data.isascii() and b"\0" not in data:
        return "ascii"
    import chardet  # This and CleverCSV take longer to load than a plain file does to read.

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)
    return (found["encoding"] or "utf-8").lower()


def _separator(lines: list[str]) -> str:
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE)):
        return declared[1]
    filled = [line.rstrip("\r\n")[:_SAMPLE_WIDTH] for line in lines if line.strip()]
    sample = ([line for line in filled if not line.startswith("#")] or filled)[:_SAMPLE_LINES]
    sizes = accumulate(map(len, sample))
    sample = sample[: max(3, sum(size < _SAMPLE_CHARACTERS for size in sizes))]
    if not (candidates := _outside_values(sample, filled)):
        return _NO_SEPARATOR
    bare = [_QUOTED.sub("q", line) for line in sample]
    counts = {line.count(candidates[0]) for line in bare}
    if len(candidates) == len(counts) == 1 and len(bare) > 2 and min(counts) > 1:
        return candidates[0]
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    dialects = [SimpleDialect(each, '"', "") for each in [*candidates, ""]]
    text = "\n".join(bare).replace("\0", "").replace('"', "")
    scores = ConsistencyDetector(skip=False).compute_consistency_scores(text, dialects)
    return max(dialects, key=lambda each: scores[each].Q or 0).delimiter or _NO_SEPARATOR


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
        candidates = [each for each in _SEPARATORS if each in header]
    else:
        words_only = [line for line, value in zip(bare, is_value, strict=True) if not value]
        candidates = [each for each in _SEPARATORS if any(each in line for line in words_only)]
    candidates = [each for each in candidates if _runs_through(each, bare)]
    words = [len(line.split()) for line in bare]
    is_even = len(set(words[1:])) == 1 and words[1] > 1
    if is_even and not set(_SEPARATORS) & set(bare[0]):
        has_row_names = words[0] + 1 == words[1] and not all(is_value[1:])
        candidates += [" "] * (words[0] == words[1] or has_row_names)
    return candidates


def _runs_through(separator: str, lines: list[str]) -> bool:
    """Tell whether a character is on line after line, as it is in a table, or only on some."""
    has_it = [separator in line for line in lines]
    if sum(has_it) < min(2, len(lines)):
        return False
    if has_it[0]:
        return True
    span = "".join("01"[each] for each in has_it).strip("0")
    breaks = span.count("10")
    return not breaks or (separator != "|" and (breaks == 1 or span.count("1") > 0.75 * len(span)))
