"""Finding a column of censoring flags that belongs to a result, but that the formula ignores."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from coarse_pp.data.cells import MISSING_NUMBER
from coarse_pp.data.spellings import flag_meaning, spelled
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError, listing, name_rows
from coarse_pp.formula.censoring import tie_share
from coarse_pp.formula.flags import TRUTHS, is_proucl_flag, marks_detects, name_words, read_signs
from coarse_pp.formula.syntax import quote
from coarse_pp.formula.table import column_names, has_digits, select

_FLAG_WORD = re.compile(
    r"qual(ifiers?)?|flags?|re?m(ar)?ks?|signs?|prefix|operator|comparator|relation|equiv|cen|"
    r"cens(or(ed|ing)?)?"
)
_UNDER = r"(non|un)?det(ect(s|ed|ion)?)?|nd|b[dq]l|blq|l?lo[dq]"
_DETECTION_WORD = re.compile(f"{_UNDER}|below|above")
_CENSORING_WORD = re.compile(f"{_UNDER}|cen(s|sor|sored|soring)?|lt|gt|less|uloq|threshold")
_EVERYDAY_FLAGS = {"u", "neg", "negative", "absent"}
_LIMIT_WORD = re.compile(r"limits?|l?lo[dqr]|[mr]?[dr]l|[pl]?ql")
_PLAIN_WORD = re.compile(r"is|of|code|cd|text|value|measure|condition|status|type|name")
_AMOUNT_WORD = re.compile(r"conc\w*|result|level|val|log|ln|[kmnpu]?(g|mol)|[dm]?l|pp[mbt]")
_SAYS_UNDETECTED = re.compile("undetect|not detected|non-?detect")
_LIKE_A_VALUE = r"[<>=≤≥ ]*[-.,]?\d[^-:]*$"
_CLEAR_AGREEMENT = 3.0  # a normal score that an unrelated column reaches about once in 700
_MOST_LIMITS = 10  # that all lie below every detected value
_NEAR = 10  # columns on either side
_MOST_NAMES = 2**15  # to remember, since each predictor is compared with every column
# So many cells are read to judge a column. With more distinct ones than the second, it is no flag.
_SAMPLE, _MOST_FLAGS = 2_000, 30


class Stray(NamedTuple):
    """A column of flags, the rows that it censors, and the arguments that would use it."""

    flags: pd.Series
    rows: Mask
    arguments: str

    def error(
        self, result: str, ignored: Mask, call: str = "{}", coarse: tuple[str, str] | None = None
    ) -> DataError:
        """Word the error for `ignored` flags, of a response or of a `coarse` name and family.

        In `call`, ``{}`` stands for the ``flagged`` call inside the response that was meant.
        """
        flags, name = self.flags, quote(result)
        marks = flags[self.rows].unique().tolist()
        has_side = "below=" in self.arguments or "above=" in self.arguments
        is_unclear = spelled(marks[0]) in TRUTHS and not has_side
        meant = call.replace("{}", f"flagged({name}, {self.arguments})")
        side = f" If those rows are above their limit, add above={marks}." * is_unclear
        remedy, exact = f"Write the response {meant}", f"with interval({name}, {name})"
        if coarse:
            remedy = f"To model this predictor, give coarse={{{coarse[0]!r}: {coarse[1], meant}}}"
            exact = f"by writing I({name}) in its place, without coarse="
        return DataError(
            f"{flags.name} holds {listing(map(repr, flags[ignored].unique().tolist()))} in "
            f"{name_rows(ignored, flags.index)}, so {result} is only a limit there, or blank. The "
            f"formula would ignore that. {remedy}.{side} If those flags belong to another column, "
            f"remove them, or take {result} as exact {exact}."
        )


def suggest_flagged(source: Any, result: str) -> str | None:
    """Return the ``flagged`` call for a column, if the table has a column of its flags."""
    found = find_stray(source, result, [result])
    return found and f"flagged({quote(result)}, {found.arguments})"


def says_censoring(flags: pd.Series) -> bool:
    """Tell whether flags speak of limits, unlike the true and false of a ``dose_flag``."""
    words = {spelled(cell) for cell in flags.dropna().unique().tolist()}
    is_plain = words - set(MISSING_NUMBER) <= TRUTHS.keys()
    return not is_plain or _has(str(flags.name), _CENSORING_WORD) or marks_detects(flags)


def may_name_flags(name: str) -> bool:
    """Tell whether a name could be that of some column's flags."""
    return _is_named(name) or name.strip().casefold().startswith("d_")


def names_flags_of(name: str, result: str) -> bool:
    """Tell whether a name says that it flags this column's limits, and says nothing else."""
    if is_proucl_flag(name, result):
        return True
    subject = {word for word in _subject(name) if not _LIMIT_WORD.fullmatch(word)}
    own = _subject(result)
    is_same = subject <= own and all(map(_AMOUNT_WORD.fullmatch, own - subject))
    return _is_named(name) and bool(subject) and is_same


def flag_candidates(names: list[str], result: str, used: Collection[str]) -> dict[str, bool]:
    """List the columns that may flag a result, and say of each whether its name suggests flags."""
    place, own = names.index(result), _subject(result)
    found = {}
    for at, name in enumerate(names):
        is_named = _is_named(name) or is_proucl_flag(name, result)
        # A wide table has flags for each of its many results, whose names say which.
        is_own = is_named and (own & _subject(name) or not _subject(name))
        if name not in used and (is_own or abs(at - place) <= _NEAR):
            found[name] = is_named
    return found


def find_stray(source: Any, result: str, used: Collection[str]) -> Stray | None:
    """Find a result's flags, trying first the columns that are nearest in name and in place."""
    names, own = column_names(source, used), _subject(result)

    def column(name: str) -> pd.Series:
        return column_at(source, names.index(name))

    candidates = flag_candidates(names, result, used)
    distances = {name: abs(names.index(name) - names.index(result)) for name in candidates}
    for name in sorted(candidates, key=lambda each: (-len(own & _subject(each)), distances[each])):
        signs = _signs(flags := column(name), is_named=candidates[name])
        if signs is None:
            continue
        at, subject = names.index(name), _subject(name)
        shared, close = len(subject & own), names[max(at - _NEAR, 0) : at + _NEAR + 1]
        claims = {
            each: len(subject & _subject(each)) for each in names if each not in (name, result)
        }
        rivals = {
            each: column(each)
            for each, claim in claims.items()
            if (each in close or claim > shared) and not _has(each, _LIMIT_WORD)
        }
        rivals = {each: cells for each, cells in rivals.items() if holds_numbers(cells)}
        values, rows = column(result), signs != 0
        if is_proucl_flag(name, result) and marks_detects(flags):
            belongs = not _is_dummy(values, rows)
        else:
            is_claimed = any(claims[each] > shared for each in rivals)
            others = [*rivals.values()]
            belongs = not is_claimed and _belongs(flags, signs, values, others, bool(shared))
        if belongs:
            arguments, marks = [quote(name)], flags[rows].unique().tolist()
            if (blank := rows & ~has_digits(values)).any():
                limits = (n for n in names if _has(n, _LIMIT_WORD) and _is_limit(column(n), blank))
                arguments.append(f"limit={next(map(quote, limits), '...')}")
            if _own_flags(flags):
                arguments.append(f"below={marks}")
            elif spelled(marks[0]) in TRUTHS and _lie_high(values, rows):
                arguments.append(f"above={marks}")
            return Stray(flags, rows, ", ".join(arguments))
    return None


def _belongs(
    flags: pd.Series, signs: Floats, values: pd.Series, rivals: list[pd.Series], is_namesake: bool
) -> bool:
    """Tell whether flags are those of these values, and not of another column's."""
    words = {spelled(cell) for cell in flags[signs != 0].unique().tolist()}
    name = str(flags.name)
    is_qualifier, is_named = _has(name, _FLAG_WORD), _is_named(name)
    # A name such as income_below_poverty or income_imputed_flag says what else is true.
    others = _subject(name) - _subject(str(values.name))
    if words <= TRUTHS.keys() and not all(map(_LIMIT_WORD.fullmatch, others)):
        is_namesake &= _has(name, _CENSORING_WORD)
    # Counts are often 0 or small in one group, such as the negative one. A limit is never 0.
    numbers = pd.to_numeric(values[signs != 0], errors="coerce").astype(float)
    if not is_named and words <= _EVERYDAY_FLAGS and numbers.min() == 0 < numbers.max():
        return False
    if _bears_out(values, signs != 0) or (is_namesake and is_named):
        return True
    # "Not detected" or true may describe anything. A sign or a qualifier belongs to some number.
    if not (words & {"<", "<=", ">", ">="} or (is_qualifier and words.isdisjoint(TRUTHS))):
        return False
    least = max(_agreement(values, signs), _CLEAR_AGREEMENT)
    return is_namesake or not any(
        _bears_out(each, signs != 0) or _agreement(each, signs) > least for each in rivals
    )


def _is_dummy(values: pd.Series, zeros: Mask) -> bool:
    """Tell whether a column such as ``d_age`` only marks large, small or filled-in values."""
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    low, high = numbers[zeros], numbers[~zeros]
    is_split = low.max() < high.min() or high.nunique() <= 1
    # Limits are never 0, and do not run 8, 9, 10 as years of schooling do.
    is_run = is_split and 2 < low.nunique() == low.max() - low.min() + 1
    is_count = (numbers.dropna() % 1 == 0).all() and (low.min() == 0 or is_run)
    marks_small = high.max() < low.min() and high.nunique() > 2
    has_many = is_split and low.nunique() > _MOST_LIMITS
    return bool(low.max() <= 0 or is_count or marks_small or has_many)


def column_at(source: Any, position: int) -> pd.Series:
    """Take a column by its place, since names may repeat."""
    if isinstance(source, pd.DataFrame):
        return source.iloc[:, position].rename(str(source.columns[position]))
    return select(source, [source.columns[position]]).iloc[:, 0]


def _signs(flags: pd.Series, is_named: bool) -> Floats | None:
    """Return -1 for a row that is below a limit and 1 for one above, if the column holds flags.

    Most of its filled cells must be known flags, and none a number or a range.
    """
    if flags.dtype.kind != "O" and not is_named:
        return None
    try:
        few = flags.iloc[:: len(flags) // _SAMPLE + 1].value_counts()
    except (TypeError, NotImplementedError):  # cells that hold lists
        return None
    if len(few) > _MOST_FLAGS:
        return None
    words = pd.Series([spelled(cell) for cell in few.index], dtype=object)
    counts = few.to_numpy() * ~words.isin(MISSING_NUMBER).to_numpy()
    if counts.any() and words[counts > 0].isin(TRUTHS).all():
        is_likely = is_named
    else:
        is_known = read_signs(words, _own_flags(words)) != "?"
        is_likely = (
            not words.str.match(_LIKE_A_VALUE).any() and 2 * counts @ is_known >= counts.sum()
        )
    if not is_likely:
        return None
    signs = read_signs(flags, _own_flags(flags))
    found = 1.0 * np.strings.startswith(signs, ">") - np.strings.startswith(signs, "<")
    return found if found.any() and not found.all() else None


def _own_flags(flags: pd.Series) -> dict[str, str]:
    """Return the marks of nondetects that a ``flagged`` call would have to list."""
    if marks_detects(flags):
        return {"0": "<"}
    words = map(spelled, flags.dropna().unique().tolist())
    return {w: "<" for w in words if _SAYS_UNDETECTED.search(w) and not flag_meaning(w)}


def _bears_out(values: pd.Series, rows: Mask) -> bool:
    """Tell whether flagged rows stand out as blank, or as sharing a few values, as limits do."""
    is_given = has_digits(values)
    if is_given[rows].mean() < 0.2 and is_given[~rows].mean() > 0.5:
        return True
    flagged, rest = (tie_share(pd.factorize(values[each & is_given])[0]) for each in (rows, ~rows))
    return flagged > max(3 * rest, 0.1)


def _agreement(values: pd.Series, signs: Floats) -> float:
    """Return a normal score of how far rows below a limit rank low, and those above one high."""
    ranks = pd.to_numeric(values, errors="coerce").astype(float).rank().to_numpy()
    ranks, signs = (each[~np.isnan(ranks)] for each in (ranks, signs))
    if not len(ranks) or not (np.ptp(ranks) and np.ptp(signs)):
        return 0.0
    return float(np.corrcoef(ranks, signs)[0, 1] * np.sqrt(len(ranks)))


def _lie_high(values: pd.Series, rows: Mask) -> bool:
    numbers = pd.to_numeric(values, errors="coerce")
    return bool(numbers[rows].min() >= numbers[~rows].quantile(0.9))


def _is_limit(cells: pd.Series, rows: Mask) -> bool:
    return holds_numbers(cells) and bool(has_digits(cells)[rows].all())


def holds_numbers(cells: pd.Series) -> bool:
    """Tell whether most filled cells are numbers or limits."""
    if cells.dtype.kind in "iuf":
        return bool(cells.count())
    few = cells.dropna().iloc[:_SAMPLE].astype(str)
    return cells.dtype.kind != "M" and bool(few.str.match(_LIKE_A_VALUE).mean() > 0.5)


@lru_cache(_MOST_NAMES)
def _is_named(name: str) -> bool:
    return _has(name, _FLAG_WORD) or _has(name, _DETECTION_WORD)


def _has(name: str, kind: re.Pattern) -> bool:
    return any(map(kind.fullmatch, name_words(name)))


@lru_cache(_MOST_NAMES)
def _subject(name: str) -> frozenset[str]:
    """Return the words of a name that say what was measured."""
    kinds = (_FLAG_WORD, _DETECTION_WORD, _PLAIN_WORD)
    return frozenset(w for w in name_words(name) if not any(k.fullmatch(w) for k in kinds))
