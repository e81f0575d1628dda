"""The part of a saved file that is particular to a regression."""

from contextlib import suppress
from dataclasses import astuple
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.dates import check_order
from coarse_pp.data.delays import Calendar, Delays, refuse_invalid
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.level_matrix import LevelMatrix
from coarse_pp.data.rules import Bins, Limits, Rounding, Rule
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.families.spelling import get_family
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula import limits
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.design import STRATUM, Design, DesignRecipe
from coarse_pp.formula.groups import Grouping
from coarse_pp.formula.responses import Response
from coarse_pp.formula.right_side import sides
from coarse_pp.formula.survey import SurveyDesign
from coarse_pp.formula.syntax import tokenize
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.hazards.problem import StepRegression
from coarse_pp.regression.hazards.result import StepFit
from coarse_pp.regression.result import RegressionFit
from coarse_pp.regression.specification import Regression
from coarse_pp.storage.coarse_predictors import read_coarse, write_coarse
from coarse_pp.storage.container import Arrays, Json, expect
from coarse_pp.storage.frames import read_frame, read_zone, write_frame, write_zone

TYPE = RegressionFit
_RULES: dict[str, type[Rule]] = {"limits": Limits, "rounding": Rounding, "bins": Bins}


def write(fit: RegressionFit, arrays: Arrays) -> Json:
    """Describe the fields that a regression adds to a fit."""
    return write_numeric_fit(fit, arrays) | {"family": spelling_of(fit.family)}


def write_numeric_fit(fit: FormulaFit, arrays: Arrays) -> Json:
    """Describe a fit whose sets are intervals, apart from its family."""
    dataset, includes = fit.dataset, fit.dataset.observed.includes
    sets = dataset.observed, dataset.window
    return write_formula_fit(fit, arrays) | {
        "observed": arrays.put(dataset.observed),
        "includes": None if includes.all() else arrays.put(includes),
        "window": None if dataset.window is None else arrays.put(dataset.window),
        "rule": dataset.rule and _write_rule(dataset.rule, arrays),
        "delays": [arrays.put(each.windows) for each in sets if isinstance(each, Delays)],
        "calendar": _write_calendar(sets[0].calendar) if isinstance(sets[0], Delays) else None,
    }


def read(saved: Json, arrays: Arrays, shared: dict[str, Any]) -> RegressionFit:
    """Read what `write` wrote. Every shape is checked, since the kernels trust them."""
    family, dataset = get_family(saved["family"]), read_saved_dataset(saved, arrays)
    if family.has_free_baseline:
        strata = dataset.others[STRATUM].offset
        expect(np.all((strata >= 0) & (strata < len(strata))), "a row's stratum")
        steps = StepRegression(family, dataset, fixed=shared["fixed"])
        return StepFit(**read_formula_fit(saved, arrays, shared, steps))
    regression = Regression(family, dataset)
    return RegressionFit(**read_formula_fit(saved, arrays, shared, regression))


def read_formula_fit(
    saved: Json, arrays: Arrays, shared: dict[str, Any], regression: Regression
) -> dict[str, Any]:
    """Return the fields of a regression's result."""
    uncertainty = shared["uncertainty"]
    expect(list(uncertainty.table.index) == regression.names, "the list of parameters")
    # A mode draws its effects when it needs them, so any that an older file holds are passed over.
    spreads = [] if uncertainty.statistics is None else regression.spreads
    effects = [
        arrays.take(
            each, len(uncertainty.pooled), len(by.grouping.levels), len(by.sd_names), kind="f"
        )
        for each, by in zip(saved.get("effects", []) if spreads else [], spreads, strict=True)
    ]
    return shared | {"regression": regression, "_effects": effects}


def write_formula_fit(fit: FormulaFit, arrays: Arrays) -> Json:
    """Describe the group effects and the fitted rows, apart from their outcome."""
    effects = [arrays.put(each) for each in fit._effects]
    return write_sample(fit.dataset, arrays) | {"effects": effects}


def write_sample(dataset: Dataset, arrays: Arrays) -> Json:
    """Describe a dataset, apart from its outcome."""
    return {
        "formula": dataset.formula,
        "outcome": dataset.outcome,
        "notes": dataset.notes,
        "date_order": dataset.date_order,
        "kept": arrays.put(dataset.kept),
        "labels": write_frame(pd.DataFrame(index=dataset.labels), arrays),
        "weights": arrays.put(dataset.weights),
        "mean": _write_design(dataset.mean, arrays),
        "formulas": {name: _write_design(each, arrays) for name, each in dataset.others.items()},
        "groups": [_write_grouping(grouping, arrays) for grouping in dataset.groups],
        "frame": write_frame(dataset.frame, arrays),
        "reading": dataset.reading,
        "design": dataset.design and [arrays.put(each) for each in astuple(dataset.design)],
        "coarse": [
            write_coarse(
                each, spelling_of(each.reading.family), _write_design(each.design, arrays), arrays
            )
            for each in dataset.coarse
        ],
    }


def read_saved_sample(saved: Json, arrays: Arrays) -> dict[str, Any]:
    """Read the fields of a `Dataset` that `write_sample` wrote."""
    kept = arrays.take(saved["kept"], None, kind="b")
    rows = int(np.count_nonzero(kept))
    weights = arrays.take(saved["weights"], rows, kind="f")
    expect(rows and np.all(np.isfinite(weights) & (weights > 0)), "a weight")
    limits.refuse_over(len(saved["groups"]), limits.GROUP_TERMS, "group terms")
    formulas = saved["formulas"] if "formulas" in saved else {"sigma": saved["scale"]}  # format 1
    designs = [_read_design(each["design"], arrays, rows) for each in saved.get("coarse", [])]
    return {
        "coarse": read_coarse(saved.get("coarse", []), designs, arrays),
        "formula": str(saved["formula"]),
        "outcome": _outcome(saved),
        "notes": [str(note) for note in saved["notes"]],
        "date_order": check_order(saved.get("date_order")),
        "kept": kept,
        "labels": read_frame(saved["labels"], arrays, len(kept)).index,
        "weights": weights,
        "mean": _read_design(saved["mean"], arrays, rows),
        "others": {
            name: _read_design(each, arrays, rows) for name, each in formulas.items() if each
        },
        "groups": [_read_grouping(each, arrays, rows) for each in saved["groups"]],
        "frame": read_frame(saved["frame"], arrays, rows),
        "reading": dict(saved.get("reading", {})),
        "design": saved.get("design") and _read_survey(saved["design"], arrays, rows),
    }


def _outcome(saved: Json) -> str:
    """Return the outcome's name. Format 1 has none for two columns of ends."""
    formula = str(saved["formula"])
    is_unnamed = saved["outcome"] == "outcome" and formula.lstrip().startswith("interval")
    return Response(sides(tokenize(formula))[0]).outcome if is_unnamed else str(saved["outcome"])


def _read_survey(saved: list, arrays: Arrays, rows: int) -> SurveyDesign:
    clusters, counts = arrays.take(saved[0], rows, kind="i"), arrays.take(saved[1], rows, kind="f")
    strata = arrays.take(saved[2], None, kind="i")
    for codes in (clusters, strata):
        expect(np.all((codes >= 0) & (codes < len(strata))), "the survey's design")
    return SurveyDesign(clusters, counts, strata, arrays.take(saved[3], len(strata), kind="f"))


def spelling_of(family: Univariate) -> str:
    """Return the text from which loading will make the family again, or refuse to save it."""
    with suppress(DataError):
        if get_family(family.spelling) == family:
            return family.spelling
    raise DataError(
        f"This fit cannot be saved. A file holds a family's name and never its code, and "
        f"{family.spelling} is neither built into coarse_pp nor made from one of PyMC's own "
        "distributions. Save fit.idata, or pickle the fit."
    )


def read_saved_dataset(saved: Json, arrays: Arrays) -> Dataset:
    """Read the rows that `write_numeric_fit` wrote."""
    sample = read_saved_sample(saved, arrays)
    rows = len(sample["weights"])
    rule = saved["rule"] and _read_rule(saved["rule"], arrays)
    calendar = saved.get("calendar") and _read_calendar(saved["calendar"])
    if delays := [_read_delays(each, arrays, rows, calendar) for each in saved.get("delays", [])]:
        return Dataset(**sample, observed=delays[0], window=[*delays, None][1], rule=rule)
    ends, strict = arrays.take(saved["observed"], rows, 2).T, saved.get("includes")
    low, high = arrays.take(strict, 2, rows, kind="b") if strict else (True, True)
    return Dataset(
        **sample,
        observed=Intervals(*ends, includes_lower=low, includes_upper=high),
        window=saved["window"] and Intervals(*arrays.take(saved["window"], rows, 2).T),
        rule=rule,
    )


def _read_delays(saved: Json, arrays: Arrays, rows: int, calendar: Calendar | None) -> Delays:
    refuse_invalid(windows := arrays.take(saved, rows, 5, kind="f"))
    return Delays.of(windows, calendar)


def _write_calendar(calendar: Calendar) -> Json:
    zone = calendar.zone and write_zone(calendar.zone)
    return {"dated": calendar.is_dated, "days": bool(calendar.numbers_days), "zone": zone}


def _read_calendar(saved: Json) -> Calendar:
    zone = None if saved["zone"] is None else read_zone(saved["zone"])
    return Calendar(bool(saved["dated"]), bool(saved["days"]), zone)


def _write_rule(rule: Rule, arrays: Arrays) -> Json:
    saved = {name: arrays.put(each) for name, each in rule.arguments().items()}
    return {"kind": type(rule).__name__.lower(), "arrays": saved}


def _read_rule(saved: Json, arrays: Arrays) -> Rule:
    found = {name: arrays.take(each, None) for name, each in saved["arrays"].items()}
    return _RULES[saved["kind"]](**found)


def _write_design(design: Design, arrays: Arrays) -> Json:
    return {
        "matrix": _write_matrix(design.matrix, arrays),
        "offset": arrays.put(design.offset),
        "names": design.names,
        "terms": design.terms,
        "recipe": design.recipe.to_json(),
    }


def _read_design(saved: Json, arrays: Arrays, rows: int) -> Design:
    names = [str(name) for name in saved["names"]]
    return Design(
        _read_matrix(saved["matrix"], arrays, rows, len(names)),
        arrays.take(saved["offset"], rows, kind="f"),
        names,
        {term: [int(at) for at in columns] for term, columns in saved["terms"].items()},
        DesignRecipe.from_json(saved["recipe"]),
    )


def _write_matrix(matrix: Floats | LevelMatrix, arrays: Arrays) -> Json:
    if not isinstance(matrix, LevelMatrix):
        return arrays.put(matrix)
    parts = {name: arrays.put(getattr(matrix, name)) for name in ("dense", "codes", "entries")}
    return parts | {"start": matrix.start, "count": matrix.count}


def _read_matrix(saved: Json, arrays: Arrays, rows: int, columns: int) -> Any:
    if "codes" not in saved:
        limits.refuse_large_design(rows, columns, "the saved formula")
        return arrays.take(saved, rows, columns, kind="f")
    start, count = int(saved["start"]), int(saved["count"])
    codes = arrays.take(saved["codes"], rows, kind="i")
    expect(0 <= start <= columns - count and np.all((codes >= 0) & (codes < count)), "a level")
    dense = arrays.take(saved["dense"], rows, columns - count, kind="f")
    return LevelMatrix(dense, codes, arrays.take(saved["entries"], rows, kind="f"), start, count)


def _write_grouping(grouping: Grouping, arrays: Arrays) -> Json:
    return {
        "by": grouping.by,
        "levels": grouping.levels,
        "index": arrays.put(grouping.index),
        "design": _write_design(grouping.design, arrays),
        "correlated": grouping.correlated,
        "parameter": grouping.parameter,
    }


def _read_grouping(saved: Json, arrays: Arrays, rows: int) -> Grouping:
    by, levels = ([str(each) for each in saved[key]] for key in ("by", "levels"))
    index = arrays.take(saved["index"], rows, kind="i")
    expect(np.all((index >= 0) & (index < len(levels))), "a row's group")
    design = _read_design(saved["design"], arrays, rows)
    limits.refuse_over(len(design.names), limits.EFFECTS_IN_A_GROUP, "effects in a group")
    parameter = str(saved.get("parameter", ""))
    return Grouping(by, levels, index, design, bool(saved["correlated"]), parameter)
