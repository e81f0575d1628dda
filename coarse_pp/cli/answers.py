"""Putting a question that was typed in a shell to a fit, to many fits or to curves."""

import ast
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.cli.inputs import given, number_or_column
from coarse_pp.cli.requests import Request, requests
from coarse_pp.cli.spelling import option_words, shell_line
from coarse_pp.data.cells import composed
from coarse_pp.data.spellings import spelled
from coarse_pp.errors import DataError, listing
from coarse_pp.fitting.each.result import Fits
from coarse_pp.formula.flags import TRUTHS
from coarse_pp.formula.functions import STATEFUL, columns_of
from coarse_pp.formula.syntax import Expression, parse_expression, tokenize
from coarse_pp.formula.table import Table, column_names
from coarse_pp.formula.transforms import Evaluator
from coarse_pp.gaussian.joint.result import JointFit
from coarse_pp.nonparametric.competing import CompetingCurves
from coarse_pp.nonparametric.result import Curves
from coarse_pp.regression.ordinal import OrdinalFit

# Each kind's method, and whether it takes --at.
_CURVES = {
    "median": ("quantile", False),
    "quantile": ("quantile", True),
    "mean": ("mean", False),
    "restricted_mean": ("mean", True),
    "survival": ("survival", True),
    "cdf": ("cdf", True),
    "incidence": ("incidence", True),
}
_TITLES = {
    "test": "Tests of the terms",
    "derive": "Estimate",
    "proportionality": "Tests of proportionality",
}
_NOT_IN_TITLE = ["setting", "groups", "intervals"]
_ONE_ROW = pd.RangeIndex(1)


def asked_of_fit(args: Namespace) -> list[Request]:
    """Return each question among the options of ``fit``."""
    found = requests(args.asked)
    for each in found:
        if each.name == "derive":
            each.subject = [each.subject]
            _function(each.subject)  # A slip in it need not wait for the fit.
    return found


def ask_all(fit: Any, questions: list[Request]) -> dict[str, pd.DataFrame]:
    """Return the answers by title. Titles that would be the same get the options that differ."""
    found = [ask(fit, each.name, each.subject, each.options) for each in questions]
    uses, answers = Counter(title for title, _ in found), {}
    for (title, table), each in zip(found, questions, strict=True):
        rest = option_words({name: each.options.get(name) for name in _NOT_IN_TITLE})
        answers[f"{title} ({shell_line(rest)})" if uses[title] > 1 and rest else title] = table
    return answers


def title_of(name: str, subject: Any, options: Mapping[str, Any]) -> str:
    """Say what was asked, as in ``Contrast of arm: survival at 365, ratio to placebo``."""
    subjects = subject if isinstance(subject, list) else [subject]
    start = _TITLES.get(name, name.capitalize())
    feature = [options.get("kind", "").replace("_", " ")]
    feature += [f"of {options['cause']}"] if "cause" in options else []
    feature += [f"at {listing(options['at'])}"] if "at" in options else []
    feature += [f"given {options['given']}"] if "given" in options else []
    words = [" ".join(filter(None, feature)), options.get("scale")]
    if "side" in options or "prob" in options:
        limit = f"{options['side']} limit" if "side" in options else "interval"
        words.append(f"{100 * options.get('prob', 0.95):.6g}% {limit}")
    start += f" of {listing(subjects)}" if subject else ""
    return ": ".join(filter(None, [start, ", ".join(filter(None, words))]))


def ask(fit: Any, name: str, subject: Any, typed: dict[str, Any]) -> tuple[str, pd.DataFrame]:
    """Call the method `name` of one fit or of many, and return the answer with its title."""
    if name == "proportionality":
        if not hasattr(fit, "proportionality_check"):
            raise DataError(
                "The test of proportionality needs one outcome, one cause and no --by, with a "
                "family such as cox, proportional_odds or ordinal."
            )
        return _TITLES[name], fit.proportionality_check()
    if isinstance(fit, JointFit) and not hasattr(fit, name):
        raise DataError(f"A fit of joint(...) has no {name}. Fit each outcome alone for that.")
    if name == "sensitivity":
        return "Estimates under each tilt of the coarse sets", _tilted(fit, subject, typed)
    options, first = with_numbers(typed, pd.DataFrame(), fit), []
    if "setting" in options:
        options["setting"] = {}
        for column, values in (_column_values(fit, each) for each in typed["setting"]):
            options["setting"].setdefault(column, []).extend(values)
    if name == "contrast":
        first = [dict([_column_values(fit, subject)]) if "=" in subject else subject]
    elif name == "derive":
        first = [_function(subject)]
    found = getattr(fit, name)(*first, **options)
    if name == "score":
        found = pd.DataFrame({"estimate": found}, ["log_score"])
    # The title names the defaults too, since a bare ratio could be of hazards or of times.
    about, said = found.attrs, dict(typed)
    if kind := about.get("scale" if name == "ratios" else "kind"):
        said.setdefault("kind", kind)
    if compared := about.get("compared"):
        word = "ratio to" if about["scale"] == "ratio" else "difference from"
        said["scale"] = f"{word} {compared[1]}"
    return title_of(name, subject, said), found


def _tilted(fit: Any, names: list[str], typed: dict[str, Any]) -> pd.DataFrame:
    """Return the table of a sensitivity analysis, with each quantity's tipping point beside it."""
    options = dict(typed)
    if "where" in typed:
        options["where"] = dict(_column_values(fit, each) for each in typed["where"])
    if "label" in typed:
        labels = {str(each): each for each in getattr(fit, "labels", [])}
        options["label"] = labels.get(typed["label"], typed["label"])
    found = fit.coarsening_sensitivity(names or None, **options)
    return found.table.join(found.tipping_points, on="quantity")


def shown_in_report(answers: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Keep the tables of estimates."""
    return {title: each for title, each in answers.items() if "estimate" in each and len(each)}


def ask_curves(curves: Curves, args: Namespace) -> dict[str, pd.DataFrame]:
    """Return, by title, the groups' estimates and then any contrasts of them."""
    if args.scale and not args.contrast:
        raise DataError("--scale applies only with --contrast.")
    if args.contrast and args.kind not in ("mean", "restricted_mean", "survival"):
        raise DataError("With --contrast, give --kind mean, restricted_mean or survival.")
    typed = given(args, ["kind", "at", "cause", "prob", "side"])
    found = {title_of("estimates", None, typed): _estimates(curves, args, typed)}
    for column in args.contrast or []:
        found.update([ask(curves, "contrast", column, typed | given(args, ["scale"]))])
    return found


def _estimates(curves: Curves, args: Namespace, typed: dict[str, Any]) -> pd.DataFrame:
    if args.kind == "incidence" and not isinstance(curves, CompetingCurves):
        raise DataError("An incidence needs causes, as in 'surv(time, event, cause=mode) ~ arm'.")
    if args.cause is not None and args.kind != "incidence":
        raise DataError("With --cause, give --kind incidence and --at.")
    options = with_numbers(typed, pd.DataFrame())
    method, takes_at = _CURVES.get(options.pop("kind", ""), ("summary", False))
    if takes_at and not args.at:
        raise DataError(f"--kind {args.kind} needs --at, with one or more numbers.")
    if (args.at and not takes_at) or (args.side and not args.kind):
        kinds = [kind for kind, (_, takes) in _CURVES.items() if takes or not args.at]
        raise DataError(
            f"With --{'at' if args.at else 'side'}, --kind is one of {', '.join(kinds)}."
        )
    points = [options.pop("at")] if takes_at else []
    return getattr(curves, method)(*points, **options)


def with_numbers(options: dict[str, Any], table: pd.DataFrame, fit: Any = None) -> dict[str, Any]:
    """Read ``--at`` and ``--given``, which hold numbers, a table's column, or a fit's levels."""
    found = dict(options)
    if "given" in found:
        found["given"] = number_or_column(found["given"], table)
    one = next(iter(fit.values()), None) if isinstance(fit, Fits) else fit
    if "at" in found and (found.get("kind") == "quantile" or not isinstance(one, OrdinalFit)):
        points = list(dict.fromkeys(number_or_column(each, table) for each in found["at"]))
        is_numbers = all(isinstance(each, float) for each in points)
        if points[1:] and not is_numbers:
            raise DataError(f"--at takes numbers or one column, not {listing(found['at'])}.")
        found["at"] = points if is_numbers else points[0]
    return found


def _column_values(fit: Any, text: str) -> tuple[str, list]:
    """Read ``age=50|60``, with values of the type of the fitted column."""
    name, sign, rest = composed(text).partition("=")
    name, values = name.strip(), [each.strip() for each in rest.split("|")]
    if not (name and sign and all(values)):
        raise DataError(f"Write a column and its values, as in 'age=50|60', not {text!r}.")
    one = next(iter(fit.values()), None) if isinstance(fit, Fits) else fit
    if isinstance(one, Curves):
        frame = one.groups.to_frame(index=False).astype(object).infer_objects()
    else:
        frame = one.dataset.frame if one else pd.DataFrame()
    if name not in (names := column_names(frame, [name])):
        return name, values
    column = Table.of(frame.iloc[:, [names.index(name)]]).frame.iloc[:, 0]
    try:
        if column.dtype.kind == "b":
            return name, [TRUTHS[spelled(each)] for each in values]
        return name, pd.to_numeric(values).tolist() if column.dtype.kind in "iuf" else values
    except (KeyError, ValueError):
        kind = "true or false" if column.dtype.kind == "b" else "numbers"
        raise DataError(
            f"The values of {name} are {kind}, with | between, unlike {rest!r}."
        ) from None


def _function(texts: list[str]) -> Callable[[Mapping[str, float]], dict[str, float]]:
    """Turn expressions into a function of the parameters. They are read as a formula's are."""
    expressions = {text: parse_expression(tokenize(text)) for text in texts}
    names = columns_of(*expressions.values())
    for node in (node for each in expressions.values() for node in ast.walk(each.tree)):
        if isinstance(node, ast.Call) and (name := ast.unparse(node.func)) in [*STATEFUL, "C"]:
            raise DataError(f"{name}(...) applies to a column, and not to a parameter.")

    def value(table: Table, expression: Expression) -> float:
        try:
            return Evaluator(table).numbers(expression.tree)[0]
        except DataError:  # such as the root of a negative draw, which `derive` reports
            return np.nan

    def function(parameters: Mapping[str, float]) -> dict[str, float]:
        table = Table({name: np.array([parameters[name]]) for name in names}, _ONE_ROW)  # type: ignore[misc]
        return {text: value(table, each) for text, each in expressions.items()}

    return function
