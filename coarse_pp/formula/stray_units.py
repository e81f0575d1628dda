"""Finding a column that gives a result's units of measure, and refusing to pool different ones."""

import re
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import pandas as pd

from coarse_pp.data import words
from coarse_pp.data.spellings import normalise
from coarse_pp.errors import DataError, listing, name_rows
from coarse_pp.formula.flags import name_words
from coarse_pp.formula.stray_flags import column_at, holds_numbers, may_name_flags
from coarse_pp.formula.syntax import quote
from coarse_pp.formula.table import column_names

_UNIT_WORDS = {"unit", "units", "uom"}
_RESULT_WORDS = {"result", "results", "value", "conc", "concentration", "measure", "measurement"}
_PLAIN_WORDS = _RESULT_WORDS | {"of", "code", "name", "reported", "final"}
# Numbers that stand between a result and its units, and have no units of their own.
_ASIDE = re.compile(
    r"limits?|l?lo[dqr]|[mr]?[dr]l|[pl]?ql|dil(ution)?|df|uncertainty|error|sd|moisture|solids|"
    r"id|no|number|sample|year|n|count"
)
_ANALYTE = re.compile(r"analyte|param(eter|cd)?|chemical|compound|constituent|characteristic|test")
_MOST_UNITS = 200  # More distinct cells are identifiers.
_FIRST = 2_000  # cells, which usually show that a column holds identifiers
_CODE = re.compile(r" *([A-Z]{2}|.\d?) *")  # such as the machines M2 and M3, or the soils CL and ML

_PREFIXES = {"": 0, "k": 3, "d": -1, "c": -2, "m": -3, "u": -6, "mc": -6, "n": -9, "p": -12}
_METRIC = re.compile(
    rf"(?P<hundred>100)?(?P<prefix>{'|'.join(_PREFIXES)})"
    r"(?P<base>g|l|m[23]?|mol|eq|i?u|s|ci|bq|pa|cfu|mpn|copies|cells)"
)
_SAME_BASE = {"iu": "u", "mpn": "cfu"}
_PARTS = {"%": -2, "ppm": -6, "ppb": -9, "ppt": -12}
_OTHER = re.compile(
    r"second|minute|hour|day|week|month|year|cycle|mile|ft|feet|in|inch|lb|oz|psi|°[cf]"
)
_BASIS = re.compile(r"[ ,(-]+(dry|wet|dw|ww|as )\b.*")


class _Unit(NamedTuple):
    """A unit as its base units and a power of ten, so that ng/mL equals ug/L."""

    bases: tuple[str, ...]
    power: int = 0


def mixed_units(source: Any, results: list[str], used: Collection[str]) -> str | None:
    """Name an unused column that gives these results more than one unit, if there is one."""
    names = column_names(source, used)
    for at, name in enumerate(names):
        is_suffixed = name.casefold() in (f"{each.casefold()}u" for each in results)  # as in CDISC
        if name in used or not (is_suffixed or _UNIT_WORDS & {*name_words(name)}):
            continue
        is_mixed = names.count(name) == 1 and _are_mixed(column_at(source, at))
        if is_mixed and (is_suffixed or _owner(source, names, at, results) in results):
            return name
    return None


def refuse_mixed_units(cells: pd.Series, outcome: str, terms: Iterable[pd.Series]) -> None:
    """Refuse different units, unless one of the `terms` names analytes that each have one."""
    if not _are_mixed(cells):
        return
    for term in terms:
        is_analyte = any(map(_ANALYTE.fullmatch, name_words(str(term.name))))
        if is_analyte and not cells.groupby(term.array, observed=True).agg(_are_mixed).any():
            return
    units = _units(cells)
    numbers = cells.map({cell: [*units.values()].index(unit) for cell, unit in units.items()})
    is_rare = numbers.notna() & (numbers != numbers.value_counts().idxmax())
    name = str(cells.name)
    raise DataError(
        f"{name} holds {listing(map(repr, units))} (see "
        f"{name_rows(is_rare.to_numpy(), cells.index)}), so the formula would pool values of "
        f"{outcome} that are in different units. Convert them and their limits to one unit, and "
        f"update {name}. Or fit each analyte or unit apart, as in cp.fit_each(..., by={name!r}), "
        f"or add {quote(name)} to the formula. If {name} describes another column, remove it."
    )


def _owner(source: Any, names: list[str], at: int, results: list[str]) -> str | None:
    """Name the column that some units describe, by their name or else by their place."""

    def is_measured(place: int) -> bool:
        name = names[place]
        is_aside = may_name_flags(name) or any(map(_ASIDE.fullmatch, name_words(name)))
        return name in results or (not is_aside and holds_numbers(column_at(source, place)))

    def first(places: Iterable[int]) -> str | None:
        return next((names[place] for place in places if is_measured(place)), None)

    places = [*reversed(range(at)), *range(at + 1, len(names))]
    if subject := _subject(names[at]):
        own = next((each for each in results if subject <= _subject(each)), None)
        if own is None or _subject(own) == subject:
            return own
        # Beside a column time, time_unit does not describe time_days.
        return first(place for place in places if _subject(names[place]) == subject) or own
    nearest = first(places)
    is_beside = at > 0 and nearest == names[at - 1]
    if is_beside and _RESULT_WORDS.isdisjoint(name_words(f"{nearest} {names[at]}")):
        return nearest
    return first(each for each in places if {*name_words(names[each])} <= _PLAIN_WORDS) or nearest


def _subject(name: str) -> set[str]:
    return {*name_words(name)} - _UNIT_WORDS - _PLAIN_WORDS


def _are_mixed(cells: pd.Series) -> bool:
    return len(set(_units(cells).values())) > 1


def _units(cells: pd.Series) -> dict[str, _Unit]:
    """Read the distinct cells that are units of measure, unless they look like identifiers."""
    try:
        may_be_units = cells.dtype.kind == "O" and cells.iloc[:_FIRST].nunique() <= _MOST_UNITS
        distinct = cells.dropna().unique().tolist() if may_be_units else []
    except (TypeError, NotImplementedError):  # cells that hold lists
        return {}
    if len(distinct) > _MOST_UNITS:
        return {}
    texts = {each: normalise(each) for each in distinct if isinstance(each, str) and each.strip()}
    # Parts per million are mg/L in water, and mg/kg in a solid.
    in_water = any(re.search("/ ?[md]?l", text) for text in texts.values())
    whole = _Unit(("g", "l"), 3) if in_water else _Unit(("g", "g"))
    found = {cell: unit for cell, text in texts.items() if (unit := _unit(text, whole))}
    has_ratio = any(len(unit.bases) > 1 for unit in found.values())
    are_words = 2 * len(found) > len(texts) and not all(map(_CODE.fullmatch, found))
    return found if has_ratio or are_words else {}


def _unit(text: str, whole: _Unit) -> _Unit | None:
    text = re.sub(r"[ ^.]", "", _BASIS.sub("", text).replace(" per ", "/"))
    single = text.removesuffix("s")
    single = words.SAME_UNIT.get(single, {"d": "day"}.get(text, single))
    if single in _PARTS:
        return whole._replace(power=whole.power + _PARTS[single])
    if _OTHER.fullmatch(single := "second" if text == "s" else single):
        return _Unit(({"feet": "ft", "in": "inch"}.get(single, single),))
    bases, power = [], 0
    for at, part in enumerate(text.split("/")):
        if not (match := _METRIC.fullmatch(part)):
            return None
        bases.append(_SAME_BASE.get(match["base"], match["base"]))
        power += (-1 if at else 1) * (_PREFIXES[match["prefix"]] + 2 * bool(match["hundred"]))
    return _Unit(tuple(bases), power)
