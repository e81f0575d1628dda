"""Finding a column of censoring flags that belongs to a result, but that the formula ignores."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from coarse_pp.data.cells import MISSING_NUMBER
from coarse_pp.data.types import Mask
from coarse_pp.errors import DataError, listing, name_rows
from coarse_pp.formula.censoring import tie_share
from coarse_pp.formula.flags import TRUTHS, marks_detects, name_words, read_signs, spelled
from coarse_pp.formula.syntax import quote
from coarse_pp.formula.table import select

_FLAG_WORD = re.compile(
    r"qual(ifiers?)?|flags?|re?m(ar)?ks?|signs?|prefix|operator|comparator|relation|equiv|cen|"
    r"cens(or(ed|ing)?)?"
)
_DETECTION_WORD = re.compile(r"(non|un)?det(ect(s|ed|ion)?)?|nd|below|above|b[dq]l|blq|l?lo[dq]")
_LIMIT_WORD = re.compile(r"limits?|l?lo[dqr]|[mr]?[dr]l|[pl]?ql")
_PLAIN_WORD = re.compile(r"is|of|code|cd|text|value|measure|condition|status|type|name")
_NEAR = 10  # columns on either side
_SAMPLE = 2_000
_MOST_FLAGS = 30


class Stray(NamedTuple):
    """A column of flags, the rows that it censors, and the arguments that would use it."""

    flags: pd.Series
    rows: Mask
    arguments: str


def suggest_flagged(source: Any, result: str) -> str | None:
    """Return the ``flagged`` call for a column, if the table has a column of its flags."""
    found = next(_strays(source, result, [result]), None)
    return found and f"flagged({quote(result)}, {found.arguments})"


def refuse_stray_flags(
    source: Any, result: str, used: Collection[str], heeded: Callable[[], Mask], call: str
) -> None:
    """Refuse a response that does not censor rows which an unused column marks as censored.

    `heeded` marks the rows in which no flag would change the fit. In `call`,
    ``{}`` stands for the ``flagged`` call inside the response that was meant.
    """
    for flags, rows, arguments in _strays(source, result, used):
        if (ignored := rows & ~heeded()).any():
            name, cells = quote(result), listing(map(repr, flags[ignored].unique().tolist()))
            raise DataError(
                f"{flags.name} holds {cells} in {name_rows(ignored, flags.index)}, so {result} is "
                "only a limit there, or blank. The formula would ignore that. Write the response "
                f"{call.replace('{}', f'flagged({name}, {arguments})')}. If those flags belong to "
                f"another column, remove them, or take {result} as exact with "
                f"interval({name}, {name})."
            )


def flag_candidates(names: list[str], result: str, used: Collection[str]) -> dict[str, bool]:
    """List the columns that may flag a result, and say of each whether its name suggests flags."""
    place, own = names.index(result), _subject(result)
    found = {}
    for at, name in enumerate(names):
        is_named = _has(name, _FLAG_WORD) or _has(name, _DETECTION_WORD)
        is_close = abs(at - place) <= _NEAR
        # A wide table has flags for each of its many results, whose names say which.
        if name not in used and (
            is_close or (is_named and (own & _subject(name) or not _subject(name)))
        ):
            found[name] = is_named
    return found


def _strays(source: Any, result: str, used: Collection[str]) -> Iterator[Stray]:
    names = [str(name) for name in source.columns]

    def column(name: str) -> pd.Series:
        return _column(source, names.index(name))

    for name, is_named in flag_candidates(names, result, used).items():
        flags = column(name)
        if (flags.dtype.kind != "O" and not is_named) or not _could_be_flags(flags, is_named):
            continue
        own = {"0": "<"} if marks_detects(flags) else {}
        signs = read_signs(flags, own)
        rows = ~np.isin(signs, ["=", "?"])
        if not rows.any() or rows.all():
            continue
        words = {spelled(cell) for cell in flags[rows].unique().tolist()}
        # "Not detected" or true may describe anything. A sign or a qualifier belongs to a number.
        is_plain = bool(words & {"<", "<=", ">", ">="}) or (
            _has(name, _FLAG_WORD) and words.isdisjoint(TRUTHS)
        )
        at, shared = names.index(name), len(_subject(name) & _subject(result))
        close = {each for each in names[max(at - _NEAR, 0) : at + _NEAR + 1]} - {name, result}
        rivals = {
            each: column(each)
            for each in names
            if (each in close or len(_subject(name) & _subject(each)) > shared)
            and not _has(each, _LIMIT_WORD)
        }
        rivals = {each: cells for each, cells in rivals.items() if _holds_numbers(cells)}
        if any(len(_subject(name) & _subject(each)) > shared for each in rivals):
            continue
        values = column(result)
        if _bears_out(values, rows) or (
            is_plain and (shared or not any(_bears_out(each, rows) for each in rivals.values()))
        ):
            arguments = [quote(name)]
            if (blank := rows & ~_has_digits(values)).any():
                limits = (n for n in names if _has(n, _LIMIT_WORD) and _is_limit(column(n), blank))
                arguments.append(f"limit={next(map(quote, limits), '...')}")
            if own:
                arguments.append(f"below={flags[rows].unique().tolist()}")
            elif words <= set(TRUTHS) and _lie_high(values, rows):
                arguments.append(f"above={flags[rows].unique().tolist()}")
            yield Stray(flags, rows, ", ".join(arguments))


def _column(source: Any, position: int) -> pd.Series:
    if isinstance(source, pd.DataFrame):
        return source.iloc[:, position].rename(str(source.columns[position]))
    return select(source, [source.columns[position]]).iloc[:, 0]


def _could_be_flags(flags: pd.Series, is_named: bool) -> bool:
    """Tell whether most filled cells are known flags, and none is a number or a range."""
    try:
        few = flags.iloc[:: len(flags) // _SAMPLE + 1].value_counts()
    except (TypeError, NotImplementedError):  # cells that hold lists
        return False
    if len(few) > _MOST_FLAGS:
        return False
    words = pd.Series([spelled(cell) for cell in few.index], dtype=object)
    filled = ~words.isin(MISSING_NUMBER).to_numpy() & (few.to_numpy() > 0)
    if words[filled].isin(TRUTHS).all() and filled.any():
        return is_named
    is_known = read_signs(words, {}) != "?"
    counts = few.to_numpy()[filled]
    return (
        not words.str.contains("[0-9]").any() and 2 * counts[is_known[filled]].sum() >= counts.sum()
    )


def _bears_out(values: pd.Series, rows: Mask) -> bool:
    """Tell whether flagged rows stand out as blank, or as sharing a few values, as limits do."""
    is_given = _has_digits(values)
    if is_given[rows].mean() < 0.2 and is_given[~rows].mean() > 0.5:
        return True
    flagged, rest = (tie_share(pd.factorize(values[each & is_given])[0]) for each in (rows, ~rows))
    return flagged > max(3 * rest, 0.1)


def _lie_high(values: pd.Series, rows: Mask) -> bool:
    numbers = pd.to_numeric(values, errors="coerce")
    return bool(numbers[rows].min() >= numbers[~rows].quantile(0.9))


def _is_limit(cells: pd.Series, rows: Mask) -> bool:
    return _holds_numbers(cells) and bool(_has_digits(cells)[rows].all())


def _holds_numbers(cells: pd.Series) -> bool:
    few = cells.dropna().iloc[:_SAMPLE].astype(str)
    return cells.dtype.kind != "M" and bool(few.str.match(r"[<>=≤≥ ]*[-.,]?\d[^-:]*$").mean() > 0.5)


def _has_digits(cells: pd.Series) -> Mask:
    if cells.dtype.kind != "O":
        return cells.notna().to_numpy()
    return cells.astype(str).str.contains("[0-9]").to_numpy(bool, na_value=False)


def _has(name: str, kind: re.Pattern) -> bool:
    return any(map(kind.fullmatch, name_words(name)))


def _subject(name: str) -> set[str]:
    """Return the words of a name that say what was measured."""
    kinds = (_FLAG_WORD, _DETECTION_WORD, _PLAIN_WORD)
    return {w for w in name_words(name) if w[1:] and not any(k.fullmatch(w) for k in kinds)}
