"""The questions that the command line puts to a fit, each by the fit's method of that name."""

from typing import Any, NamedTuple

type Argument = dict[str, Any]  # the keywords of argparse's add_argument

_WORD: Argument = {"type": str.lower}
OPTIONS: dict[str, Argument] = {
    "kind": _WORD
    | {
        "help": "mean (default), median, quantile, cdf, survival, hazard, cumulative_hazard, "
        "restricted_mean, incidence, "
        "remaining_life, cured or linear; for an average also gini; for ordered answers "
        "also probability (default) and at_least; for ratios, "
        "hazard, time, odds, mean or rate"
    },
    "at": {
        "metavar": "X",
        "nargs": "+",
        "action": "extend",
        "help": "probabilities for a quantile, or else values of the outcome; predict also takes "
        "a column",
    },
    "cause": {
        "metavar": "CAUSE",
        "help": 'with competing causes, the one that is asked about, or "a|b" for two together '
        "(default: each, for an incidence)",
    },
    "given": {
        "metavar": "X",
        "help": "a value that is known to be exceeded, such as the life so far; predict also takes "
        "a column",
    },
    "by": {
        "metavar": "COLUMN",
        "action": "append",
        "help": "answer for each value of this column; may be repeated",
    },
    "setting": {
        "metavar": "COLUMN=A|B",
        "action": "append",
        "help": 'give a column these values in every row, as in "arm=a|b"; may be repeated',
    },
    "scale": _WORD | {"choices": ["difference", "ratio"], "help": "how a contrast compares"},
    "groups": _WORD
    | {
        "choices": ["average", "zero", "new"],
        "help": "with group effects, describe the population, a typical group, or the range over "
        "new groups (default: a known group's own effect, or else the population)",
    },
    "prob": {"metavar": "P", "type": float, "help": "what each interval holds (default: 0.95)"},
    "side": _WORD | {"choices": ["lower", "upper"], "help": "give a one-sided limit"},
    "intervals": _WORD
    | {
        "choices": ["profile", "wald"],
        "help": "the plain likelihood-ratio interval, or the delta method's",
    },
}
# Only the command `sensitivity` takes these.
TILTING: dict[str, Argument] = {
    "tilts": {"metavar": "X", "type": float, "nargs": "+", "help": "default: from -8 to 8"},
    "where": {
        "metavar": "COLUMN=A|B",
        "action": "append",
        "help": 'tilt only the rows with these values, as in "arm=treated"; may be repeated',
    },
    "column": {"metavar": "COLUMN", "help": "a coarse predictor to tilt, in place of the outcome"},
    "label": {"metavar": "LABEL", "help": "in a fit of labels, the one that a tilt favours"},
    "null": {"metavar": "X", "type": float, "help": "the value of no effect (default: 0)"},
}
_LIMITS = ["prob", "side", "intervals"]
PREDICT = ["kind", "at", "cause", "given", "groups", *_LIMITS]


class SavedFitCommand(NamedTuple):
    """A command on a saved fit.

    Attributes
    ----------
    options : list of str
        Those of the `OPTIONS` and of `TILTING` that it takes.
    subject : dict or None
        What is typed after the fit.
    rows : str or None
        Whether a file of rows is ``"optional"`` or ``"needed"``.
    """

    about: str
    options: list[str]
    subject: Argument | None = None
    rows: str | None = None


QUESTIONS = {
    "average": SavedFitCommand(
        "give the population's mean, median, quantile or other feature",
        [*PREDICT, "by", "setting"],
        rows="optional",
    ),
    "contrast": SavedFitCommand(
        "compare the population at each value of a column with that at the first",
        [*PREDICT, "by", "setting", "scale"],
        {"metavar": "COLUMN", "help": 'a factor, or a column with values, as in "age=50|60"'},
        rows="optional",
    ),
    "ratios": SavedFitCommand("give hazard, time, odds or mean ratios", ["kind", *_LIMITS]),
    "derive": SavedFitCommand(
        "estimate an expression in the parameters",
        _LIMITS,
        {
            "metavar": "EXPRESSION",
            "nargs": "+",
            "help": "such as 'exp(Intercept)' or '`arm[T.b]` / sigma'",
        },
    ),
    "test": SavedFitCommand("test each term, and give the AIC and BIC", []),
    "proportionality": SavedFitCommand(
        "test proportional hazards or odds for each term, as R's cox.zph does", []
    ),
    "score": SavedFitCommand("give the mean log score of held-out rows", [], rows="needed"),
    "sensitivity": SavedFitCommand(
        "show how far estimates move if the coarsening was not at random",
        [*TILTING, "prob"],
        {"metavar": "PARAMETER", "nargs": "*", "help": "rows of the summary (default: all)"},
    ),
}

# The questions that `fit` takes as options.
_KIND: Argument = _WORD | {"metavar": "KIND", "nargs": "?"}
ON_FIT: dict[str, Argument] = {
    "average": _KIND,
    "contrast": {"metavar": "COLUMN[=A|B]"},
    "ratios": _KIND,
    "derive": {"metavar": "EXPRESSION"},
    "test": {"nargs": 0},
    "proportionality": {"nargs": 0},
}
