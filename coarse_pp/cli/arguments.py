"""What may be typed after ``coarse-pp``."""

import os
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unicodedata import normalize

from coarse_pp.cli.questions import ON_FIT, OPTIONS, PREDICT, QUESTIONS, TILTING, SavedFitCommand

_TABLE = (
    "CSV or TSV (compressed or not), a workbook, Parquet (a file or a folder), SPSS, Stata or SAS"
)
_EXPORT = "as .csv, .tsv, .csv.gz, .xlsx, .parquet or .json"
_SAVED = "a file from coarse-pp fit --save"
_REPORT = "default: a new NAME-report.html here"
_NEW_TABLE = f"{_EXPORT} (default: a new CSV file here)"
_ROWS = {"optional": (" (default: the fitted rows)", "?"), "needed": ("", None)}


def parser() -> ArgumentParser:
    """Return the parser. Its result's ``command`` names one of the `QUESTIONS` or `commands`."""
    top = ArgumentParser(
        prog="coarse-pp",
        description="Fit models to censored, rounded and binned data.",
        epilog="Start with: coarse-pp demo, or coarse-pp inspect FILE",
    )
    top.add_argument("--version", action="version", version=f"%(prog)s {version('coarse_pp')}")
    commands = top.add_subparsers(
        title="commands", metavar="COMMAND", dest="command", required=True
    )

    def command(name: str, about: str) -> ArgumentParser:
        return commands.add_parser(name, help=about, description=f"{about[0].upper()}{about[1:]}.")

    inspect = command("inspect", "show how a table is read, and a fit command that suits it")
    _add_file_arguments(inspect)
    _add_text_arguments(inspect)
    inspect.add_argument("--all", action="store_true", help="list every column and every command")
    _add_table_arguments(inspect)

    fit = command("fit", "fit a model to a table, print its summary and write an HTML report")
    _add_file_arguments(fit)
    _add_model_arguments(fit)
    _add_questions(fit)
    _add_output_arguments(fit)
    _add_curves_arguments(command("curves", "estimate Kaplan-Meier or Turnbull curves by group"))
    _add_mixture_arguments(command("mixture", "fit a mixture, such as two failure modes or MICs"))
    _add_predict_arguments(command("predict", "predict the true value from a saved fit"))
    _add_impute_arguments(command("impute", "draw each fitted row's true value inside its set"))

    for name, question in QUESTIONS.items():
        _add_question_arguments(command(name, question.about), question)

    add = command("report", "write the HTML report of a saved fit").add_argument
    add("fit", metavar="FIT", type=_path, help=_SAVED)
    add("--output", "--report", metavar="PATH", type=_path, help="default: a new NAME-report.html")

    compare = command("compare", "rank saved fits of one table by how well they predict")
    compare.add_argument("fits", metavar="FIT", type=_path, nargs="+", help="two or more of them")
    _add_table_arguments(compare)

    dataset = command("dataset", "copy one of the example tables here, or list them")
    dataset.add_argument("name", metavar="NAME", nargs="?", help="such as fans")

    demo = command("demo", "fit a real example, and put its data and report in the current folder")
    _add_output_arguments(demo)
    return top


def _add_file_arguments(parser: ArgumentParser, about: str = "", nargs: Any = None) -> None:
    parser.add_argument("file", metavar="FILE", type=_path, nargs=nargs, help=f"{_TABLE}{about}")
    add = parser.add_argument_group("reading the file").add_argument
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--header-row", metavar="N", type=int, help="the row of column names, counted from 1")
    add(
        "--no-header",
        dest="header_row",
        action="store_const",
        const=0,
        help="the file has no column names: call them column_1, column_2 and so on",
    )
    add("--separator", metavar="CHAR", type=_separator, help="the character between cells, or tab")
    add("--decimal", metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", metavar="NAME", help="such as cp1252 (default: found from the file)")
    add(
        "--na",
        type=str.lower,
        choices=["missing", "level"],
        help="whether NA in a column of text is a missing value, or a level such as Namibia",
    )
    add("--keep-totals", action="store_const", const=True, help="keep rows that look like totals")
    add(
        "--no-value-labels",
        dest="value_labels",
        action="store_const",
        const=False,
        help="read the codes of an SPSS, Stata or SAS file, and not their labels",
    )
    add(
        "--date-order",
        type=str.lower,
        choices=["dmy", "mdy", "ymd"],
        help="the order of day, month and year, if dates such as 03/04/2021 leave it in doubt",
    )


def _add_model_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "formula",
        metavar="FORMULA",
        help='such as "interval(lower, upper) ~ age + sex"; the left side may also be '
        "surv(time, event), surv(start, stop, event), censored(y, lower=0), rounded(y, 5), "
        "heaped(y, 1, 5, 10), delay(exposure_date, onset_date), "
        "flagged(result, qualifier), "
        "dilution(mic), titre(column), labels(column) for sets such as a|b, or a column with cells "
        "such as <0.05; coarse-pp inspect FILE suggests one",
    )
    add = parser.add_argument_group("the model").add_argument
    add(
        "--family",
        help="such as normal, lognormal, weibull or \"from_pymc(Beta, mu='logit', nu='log')\"; "
        "leave it out for suggestions",
    )
    add("--sigma", metavar="FORMULA", help='a model for log sigma, such as "~ sex"')
    add(
        "--formulas",
        metavar="NAME~TERMS",
        type=_own_formula,
        action="append",
        default=[],
        help='a model for any other parameter, such as "nu ~ site"; may be repeated',
    )
    add(
        "--coarse",
        metavar="COLUMN=FAMILY",
        type=_coarse,
        action="append",
        default=[],
        help="model a predictor that is typed as <18 or 10-20, as in ozone=lognormal, or in "
        '"ozone=lognormal: flagged(ozone, flag)"; may be repeated',
    )
    _add_fixed(add)
    _add_options(add, ["by"], help="fit each value of this column apart; may be repeated")
    _add_sampling_arguments(parser)
    _add_text_arguments(parser)
    add = parser.add_argument_group("a response of labels").add_argument
    add("--labels", metavar="A|B|C", type=_labels, help="every label in order, the base first")
    add(
        "--taxonomy",
        metavar="NAME=A|B",
        type=_group,
        action="append",
        help='a name that stands for several labels, such as "dog=pug|collie"; may be repeated',
    )
    add = _add_fitting_arguments(parser)
    add("--n-jobs", metavar="N", type=int, help="with --by, processes to use, or -1 for all cores")


def _add_fixed(add: Callable) -> None:
    add(
        "--fixed",
        metavar="NAME=VALUE",
        type=_assignment,
        action="append",
        default=[],
        help="hold a parameter still, such as shape=2; may be repeated",
    )


def _add_fitting_arguments(parser: ArgumentParser, *more_methods: str) -> Callable:
    add = parser.add_argument_group("fitting").add_argument
    add(
        "--method",
        type=str.lower,
        choices=["nuts", "map", "mle", *more_methods],
        help="nuts gives the posterior (default), map its mode, and mle maximum likelihood",
    )
    add("--draws", metavar="N", type=int, help="draws in each chain")
    add("--chains", metavar="N", type=int, help="independent runs of the sampler")
    add("--cores", metavar="N", type=int, help="chains to run at once")
    add("--seed", metavar="N", type=int, help="the same seed gives the same result")
    return add


def _add_mixture_arguments(parser: ArgumentParser) -> None:
    _add_file_arguments(parser)
    parser.add_argument("formula", metavar="RESPONSE", help='such as "surv(hours, failed)"')
    add = parser.add_argument_group("the model").add_argument
    about = "how many, or several numbers to choose from (default: 2)"
    add("--components", metavar="N", type=int, nargs="+", default=2, help=about)
    add("--family", help="such as lognormal or weibull (default: normal, or lognormal for MICs)")
    _add_fixed(add)
    _add_sampling_arguments(parser, designs=False)
    _add_text_arguments(parser)
    _add_fitting_arguments(parser, "tournament")
    add = parser.add_argument_group("answers").add_argument
    add("--quantile", metavar="P", type=float, nargs="+", help="each component's quantiles")
    add("--ecoff", action="store_true", help="the epidemiological cut-off of MICs")
    _add_options(add, ["prob", "side"])
    _add_output_arguments(parser)


def _add_sampling_arguments(parser: ArgumentParser, designs: bool = True) -> None:
    add = parser.add_argument_group("how the rows were sampled").add_argument
    add("--weights", metavar="COLUMN", help="how many observations each row stands for")
    if designs:
        about = "a survey's weights, for design-based errors"
        add("--sampling-weights", metavar="COLUMN", help=about)
        about = (
            "a survey's strata; to stratify a Cox model or a log-rank test, put + strata(COLUMN) "
            "in the formula"
        )
        add("--strata", metavar="COLUMN", action="append", help=about)
        about = "a survey's clusters, or any others, for robust errors"
        add("--cluster", metavar="COLUMN", action="append", help=about)
    add(
        "--truncation",
        metavar=("LOW", "HIGH"),
        nargs=2,
        help="the window outside which a row would not be in the table; each end is a column, "
        "a number, a date, an expression such as 'cutoff - onset', or none",
    )


def _add_text_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("a response of text").add_argument
    add(
        "--gaps",
        type=str.lower,
        choices=["floor", "round", "keep"],
        help="whether 10-19, 20-29 are of values cut down, rounded, or just as stated",
    )
    add("--nondetect", metavar="LIMIT", help="the number or column that a cell of ND is below")
    add(
        "--missing",
        metavar="TEXT",
        action="append",
        help="a cell that means no answer, such as Refused; may be repeated",
    )


def _add_options(add: Callable, names: Iterable[str], **changes: Any) -> None:
    for name in names:
        add(f"--{name}", **(OPTIONS | TILTING)[name] | changes)


def _add_questions(parser: ArgumentParser) -> None:
    """Let a fit be asked what the commands on a saved fit ask."""
    about = (
        "These are printed and go in the report. They may be combined and repeated. An option "
        "holds for every question that takes it, or if repeated for the one that it follows."
    )
    add = parser.add_argument_group("answers", about).add_argument
    for name, subject in ON_FIT.items():
        add(f"--{name}", action=_InOrder, help=QUESTIONS[name].about, **subject)
    _add_options(add, (name for name in OPTIONS if name != "by"), action=_InOrder)
    parser.set_defaults(asked=[])


class _InOrder(Action):
    """Adds an option's name and value to ``asked``, since its place says what it belongs to."""

    def __call__(self, _: Any, args: Namespace, values: Any, option: Any = None) -> None:
        args.asked = [*args.asked, (self.dest, values)]


def _add_question_arguments(parser: ArgumentParser, question: SavedFitCommand) -> None:
    parser.add_argument("fit", metavar="FIT", type=_path, help=_SAVED)
    if question.subject:
        parser.add_argument("subject", **question.subject)
    if question.rows:
        _add_file_arguments(parser, *_ROWS[question.rows])
    _add_options(parser.add_argument, question.options)
    _add_table_arguments(parser)


def _add_curves_arguments(parser: ArgumentParser) -> None:
    _add_file_arguments(parser)
    parser.add_argument("formula", metavar="FORMULA", help='such as "surv(time, event) ~ arm"')
    _add_sampling_arguments(parser)
    _add_text_arguments(parser)
    add = parser.add_argument_group("answers").add_argument
    kinds = ["median", "quantile", "mean", "restricted_mean", "survival", "cdf", "incidence"]
    add("--kind", type=str.lower, choices=kinds, help="what to give for each group")
    about = "compare each group's mean or survival with the first's; may be repeated"
    add("--contrast", action="append", help=about, **ON_FIT["contrast"])
    _add_options(add, ["at", "cause", "scale", "prob", "side"])
    add("--report", metavar="PATH", type=_path, help=_REPORT)
    _add_table_arguments(parser)


def _add_table_arguments(parser: Any, about: str = f"also write the table, {_EXPORT}") -> None:
    parser.add_argument("--output", metavar="PATH", type=_path, help=about)
    parser.add_argument("--json", action="store_true", help="print JSON, and nothing else")


def _add_output_arguments(parser: ArgumentParser) -> None:
    add = (group := parser.add_argument_group("output")).add_argument
    add("--report", metavar="PATH", type=_path, help=_REPORT)
    add("--save", metavar="PATH", type=_path, help="keep the fit in a netCDF file, such as fit.nc")
    add("--summary", metavar="PATH", type=_path, help=f"write the estimates, {_EXPORT}")
    _add_table_arguments(group, "write the answers, or with none the estimates")
    add("--quiet", action="store_true", help="show no progress bar")


def _add_predict_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("fit", metavar="FIT", type=_path, help=_SAVED)
    _add_file_arguments(parser, *_ROWS["optional"])
    _add_options(parser.add_argument, PREDICT)
    _add_table_arguments(parser, _NEW_TABLE)


def _add_impute_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("fit", metavar="FIT", type=_path, help=_SAVED)
    add("--draws", metavar="N", type=int, help="values for each row (default: 1)")
    add("--seed", metavar="N", type=int, help="the same seed gives the same result")
    _add_table_arguments(parser, _NEW_TABLE)


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text))


def _separator(text: str) -> str:
    return "\t" if text.lower() in ("tab", r"\t") else text


def _labels(text: str) -> list[str]:
    # In the Unicode form that a file's cells are given.
    return [label.strip() for label in normalize("NFC", text).split("|")]


def _group(text: str) -> tuple[str, list[str]]:
    name, _, members = text.partition("=")
    if not (name.strip() and members.strip()):
        raise ArgumentTypeError(f"write a name and its labels, as in dog=pug|collie, not {text!r}")
    return normalize("NFC", name).strip(), _labels(members)


def _own_formula(text: str) -> tuple[str, str]:
    name, tilde, terms = text.partition("~")
    if not (tilde and (name := name.strip(" ="))):
        raise ArgumentTypeError(f'write a parameter and its terms, as in "nu ~ site", not {text!r}')
    return name, terms


def _coarse(text: str) -> tuple[str, tuple[str, str]]:
    name, _, model = text.partition("=")
    family, _, formula = model.partition(":")
    if not (name.strip() and family.strip()):
        raise ArgumentTypeError(f"write a column and a family, as in ozone=lognormal, not {text!r}")
    return name.strip(), (family.strip(), formula)


def _assignment(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    with suppress(ValueError):
        if name.strip():
            return name.strip(), float(value)
    raise ArgumentTypeError(f"write a name and a number, such as nu=4, not {text!r}")
