"""``flagged(result, qualifier)``: values whose sign or laboratory flag is in another column."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coarse_pp.data.cells import MISSING_NUMBER
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.spellings import flag_meaning, spelled
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, listing, refuse_rows
from coarse_pp.formula.syntax import Expression

type Signs = NDArray[np.str_]  # for each row, one of < <= > >= and =, or ? for an unknown flag

OWN_FLAGS = {"below": "<", "above": ">", "measured": "="}
TRUTHS = dict.fromkeys(["1", "true", "t", "yes", "y"], True)
TRUTHS |= dict.fromkeys(["0", "false", "f", "no", "n"], False)
_NAMES_DETECTS = re.compile(
    r"\b(det|detect(s|ed|able)?|quantifi(ed|able)|measured|observed|exact|uncensored|pos|positive|"
    r"present|(above|over|gt) (l?lo[dq]|m?[dr]l))\b"
)
_NAMES_HIGHS = re.compile(r"\b(above|over|gt|greater|right|top|ulo[dq]|tntc)\b")
_NEGATION = re.compile(r"\b(non|not|no|un|below|under|limit)\b")
_NAMES_NONDETECTS = re.compile(r"\b(cen(s\w*)?|nondetects?|nd|b[dq]l|blq|l?lo[dq]|lt)\b")


@dataclass(frozen=True)
class Flags:
    """The arguments of ``flagged`` after the result. `own` has the signs of the user's flags."""

    qualifier: Expression
    limit: Expression | None
    own: dict[str, str]

    @classmethod
    def of(cls, given: Mapping[str, ast.expr], results: list[str]) -> "Flags":
        """Read the arguments of a call, whose result is in the columns `results`."""
        own: dict[str, str] = {}
        for option, sign in OWN_FLAGS.items():
            for flag in _listed(option, given[option]) if option in given else []:
                if own.setdefault(spelled(flag), sign) != sign:
                    raise DataError(f"In flagged, {flag!r} is listed with two meanings.")
        limit = Expression.of(given.get("limit", ast.Constant(None)))
        qualifier = Expression.of(given["qualifier"])
        if not own and any(is_proucl_flag(qualifier.column or "", each) for each in results):
            own = {"0": "<"}
        return cls(qualifier, None if limit.source == "None" else limit, own)

    def signs(self, flags: pd.Series) -> Signs:
        """Return the sign of each row, or refuse a flag that is unknown."""
        signs, name = read_signs(flags, self.own), self.qualifier.label
        if (unknown := signs == "?").any():
            cells = flags[unknown].drop_duplicates().tolist()
            why = (
                f"{name} holds the unknown flag {listing(map(repr, cells))}. Say what it means, by "
                "listing it in the call's below=[...], above=[...] or measured=[...]. If it marks "
                "a result that must not be used, list it in missing="
            )
            refuse_rows(unknown, why, flags.index)
        if not self.own and self.qualifier.column and (meaning := _named_meaning(flags)):
            cells = flags.dropna().drop_duplicates().tolist()
            true, false = ([c for c in cells if TRUTHS.get(spelled(c)) is t] for t in (True, False))
            true, false = true or [True], false or [False]
            meant = f"below={false}" if meaning == "detected" else f"above={true}"
            raise DataError(
                f"In flagged, true means below the limit, but the name {name} suggests that true "
                f"means {meaning}. If so, add {meant}. If not, add below={true}."
            )
        return signs

    def apply(self, values: Intervals, signs: Signs, limits: Floats, labels: pd.Index) -> Intervals:
        """Turn each flagged value into a bound, which is its row's limit if it has no value."""
        below, above = np.strings.startswith(signs, "<"), np.strings.startswith(signs, ">")
        is_blank, name = values.kinds()["unbounded"], self.qualifier.label
        # Some laboratories store 0 for a nondetect.
        is_void = is_blank | (below & values.is_exact & (values.upper == 0) & (limits > 0))
        bounds = np.where(is_void, limits, values.upper)
        how = "limit is too" if self.limit else "call names no limit= column"
        why = f"{name} marks a result as beyond a limit, but the result is blank and the {how}"
        refuse_rows((below | above) & is_void & ~np.isfinite(limits), why, labels)
        is_typed = ~values.is_exact & ~is_blank
        differs = (below & np.isfinite(values.lower)) | (above & np.isfinite(values.upper))
        refuse_rows(is_typed & differs, f"the result's own range contradicts {name}", labels)
        below, above = below & ~is_typed, above & ~is_typed
        low, high = values.includes
        return Intervals(
            np.select([below, above], [-np.inf, bounds], values.lower),
            np.select([below, above], [bounds, np.inf], values.upper),
            includes_lower=np.where(above, signs == ">=", low),
            includes_upper=np.where(below, signs == "<=", high),
            row_labels=labels,
        )


def read_signs(flags: pd.Series, own: Mapping[str, str]) -> Signs:
    """Return the sign of each row's flag. Among truth values alone, true is below."""
    codes, cells = pd.factorize(flags)
    words = [spelled(cell) for cell in cells.tolist()]
    known = dict.fromkeys([*MISSING_NUMBER, "none"], "=")
    if "none" in words:  # as brms and Bambi mark censoring
        known |= {"left": "<", "right": ">"}
    if _are_truths(words):
        known |= {word: "<" if truth and not own else "=" for word, truth in TRUTHS.items()}
        own = {w: own[o] for o in own for w in TRUTHS if TRUTHS[w] is TRUTHS.get(o)} | dict(own)
    known |= own
    return np.array([*(_sign(word, known) for word in words), known[""]], dtype="U2")[codes]


def _sign(word: str, known: Mapping[str, str]) -> str:
    if sign := known.get(word) or flag_meaning(word):
        return sign
    # Several flags may share a cell, as in "J, B" or "U J".
    signs = {known.get(part) or flag_meaning(part) or "?" for part in re.split("[,;/ ]+", word)}
    sides = signs - {"="} or signs
    return min(sides) if len(sides) == 1 else "?"


def is_proucl_flag(name: str, result: str) -> bool:
    """Tell whether a name is ProUCL's for a result's flags, which are 1 for detected."""
    return name.strip().casefold() == f"d_{result.strip().casefold()}"


def marks_detects(flags: pd.Series) -> bool:
    """Tell whether a column holds truth values under a name such as ``detected``."""
    return _named_meaning(flags) == "detected"


def _named_meaning(flags: pd.Series) -> str | None:
    """Say what true means by a column's name, if it holds truths and that is not "below"."""
    name = " ".join(name_words(str(flags.name)))
    is_like_proucl = str(flags.name)[:2] in ("d_", "D_") and not _NAMES_NONDETECTS.search(name)
    if (is_like_proucl or _NAMES_DETECTS.search(name)) and not _NEGATION.search(name):
        meaning = "detected"
    elif _NAMES_HIGHS.search(name):
        meaning = "above an upper limit"
    else:
        return None
    words = [spelled(cell) for cell in flags.dropna().drop_duplicates().tolist()]
    return meaning if _are_truths(words) else None


def name_words(name: str) -> list[str]:
    """Split a column's name into words and numbers, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+", name)]


def _are_truths(words: list[str]) -> bool:
    given = set(words) - set(MISSING_NUMBER)
    return bool(given) and given <= set(TRUTHS)


def _listed(option: str, node: ast.expr) -> list[Any]:
    try:
        given = ast.literal_eval(node)
    except ValueError:
        raise DataError(
            f"In flagged, {option}= lists flags in quotes, as in {option}=['A', 'B']."
        ) from None
    return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
