"""SPSS, Stata and SAS files, with their value labels and missing codes."""

import re
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.cells import composed
from coarse_pp.data.spellings import is_nondetect, normalise, read_spelling
from coarse_pp.data.tables.columns import duration
from coarse_pp.data.tables.header import is_value
from coarse_pp.data.tables.source import STATISTICAL, Source
from coarse_pp.errors import DataError, listing

_NO_EVENT = re.compile(r"(no|not|none|false|alive|living|surviv\w+|.*censor\w*)\b.*", re.IGNORECASE)
_EVENT = re.compile(r"(yes|true|died|dead|death|deceased|event|fail\w*|relapse\w*)", re.IGNORECASE)


def read_labelled(source: Source, encoding: str | None, value_labels: bool) -> pd.DataFrame:
    """Read a statistical program's file. Rows are numbered from 1."""
    import pyreadstat  # slow to import

    program, reader = STATISTICAL[source.suffix]
    options: dict[str, Any] = {"encoding": encoding} if encoding and reader != "read_por" else {}
    if reader not in ("read_por", "read_xport"):
        options["user_missing"] = True
    reading, doubts = {"Format": program}, {}
    try:
        frame, about = getattr(pyreadstat, reader)(BytesIO(source.data), **options)
        labels = about.variable_value_labels
        if program == "SAS" and (catalog := _catalog(source)):
            found = pyreadstat.read_sas7bcat(BytesIO(catalog.data))[1].value_labels
            formats = {_format_name(name): each for name, each in found.items()}
            used = about.variable_to_label
            labels = {name: formats.get(_format_name(each), {}) for name, each in used.items()}
            reading["Value labels"] = catalog.name
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise DataError(f"{source.name} cannot be read as a file of {program}: {error}.") from None
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    columns = {}
    for name, column in frame.items():
        own = {code: composed(text).strip() for code, text in labels.get(name, {}).items()}
        own = {code: text for code, text in own.items() if text and value_labels}
        is_missing = column.isin(about.missing_user_values.get(name, []))
        for ends in about.missing_ranges.get(name, []):
            is_missing |= column.between(ends["lo"], ends["hi"])
        # A nondetect or a top code is often declared missing, but it says where the value lies.
        declared = column[is_missing].unique().tolist()
        is_missing &= ~column.isin([code for code in declared if _is_bound(own.get(code, ""))])
        columns[name], why = _by_labels(_typed(column.mask(is_missing)), own)
        if why:
            doubts[name] = f"In column {name!r}, {why}"
    frame = pd.DataFrame(columns, index=frame.index, copy=False)
    frame.attrs = {"reading": reading, "doubts": doubts}
    return frame


def _catalog(source: Source) -> Source | None:
    """Find the SAS formats beside a file: under its own name, or under SAS's default."""
    paths = (source.path.with_name(f"{stem}.sas7bcat") for stem in (source.path.stem, "formats"))
    return next((Source.open(path) for path in paths if path.is_file()), None)


def _format_name(name: str) -> str:
    """Drop the width that a variable may add to its SAS format, as in ``BAND12.``."""
    return name.upper().rstrip("0123456789.")


def _is_bound(label: str) -> bool:
    spelling = read_spelling(text := normalise(label))
    return is_nondetect(text) or (spelling is not None and spelling.low != spelling.high)


def _is_band(label: str) -> bool:
    spelling = read_spelling(normalise(label))
    return bool(spelling and spelling.low and spelling.high and spelling.low != spelling.high)


def _typed(column: pd.Series) -> pd.Series:
    kind = pd.api.types.infer_dtype(column)
    if kind == "string":
        return column.mask(column.str.strip() == "").map(composed, na_action="ignore")
    if kind in ("date", "datetime"):
        return column.astype("datetime64[us]")
    if kind == "time":
        return pd.to_timedelta(column.map(duration, na_action="ignore"))
    if kind in ("floating", "integer", "integer-na", "mixed-integer-float", "empty"):
        numbers = pd.to_numeric(column)
        is_whole = ((numbers == numbers.round()) & (numbers.abs() < 2**53)).all()
        return numbers.astype("int64") if is_whole else numbers
    return column


def _by_labels(column: pd.Series, labels: dict[Any, str]) -> tuple[pd.Series, str | None]:
    """Put labels in place of their codes, and say why the result is in doubt if it is."""
    if not labels:
        return column, None
    codes = sorted(
        column.dropna().unique().tolist(), key=lambda code: (isinstance(code, str), code)
    )
    labelled = [code for code in codes if code in labels]
    if not labelled or _is_event(codes, labels):
        return column, None
    if labelled == codes:
        levels = list(dict.fromkeys(labels[code] for code in codes))
        return column.map(labels).astype(pd.CategoricalDtype(levels)), None
    cells = column.astype(object).mask(column.isin(labelled), column.map(labels))
    if not any(map(_is_band, labels.values())):
        return cells, None
    bare = [code for code in codes if code not in labels]
    row = column.index[np.argmax(column.isin(bare))]
    return cells, (
        f"the labels are ranges, but no label is given for {listing(bare)} (see row {row}). "
        "Label such codes, or declare them missing."
    )


def _is_event(codes: list[Any], labels: dict[Any, str]) -> bool:
    """Tell whether codes 0 and 1 mean no and yes, which serve better as they are."""
    no, yes = labels.get(0, ""), labels.get(1, "")
    says_so = _NO_EVENT.fullmatch(no) or _EVENT.fullmatch(yes)
    return set(codes) <= {0, 1} and bool(says_so) and not (is_value(no) or is_value(yes))
