"""The library's options as they are typed in a shell."""

import ast
import os
import re
import shlex
from collections.abc import Mapping
from typing import Any

from coarse_pp.cli.questions import OPTIONS

FILE_OPTIONS = ["sheet", "header_row", "separator", "decimal", "encoding", "na"]
FILE_OPTIONS += ["keep_totals", "value_labels"]
CELL_OPTIONS = ["gaps", "nondetect", "missing", "date_order"]
FIT_OPTIONS = ["method", "sigma", "weights", "draws", "chains", "cores", "seed"]
_OTHER_OPTIONS = ["family", "fixed", "truncation", "labels", "taxonomy", "cluster", "n_jobs"]
_OTHER_OPTIONS += ["sampling_weights", "coarse", "formulas", "components", *OPTIONS]
# What has no option of the same name.
_PHRASES = {
    r"survey=cp\.Survey\(weights=(.*?)\)(?=[,.])": r"sampling_weights=\1",
    r"cp\.fit_each\(\.\.\., (by=.*?)\)(?=[,.])": r"\1",
    r"pass upto=": "pass kind='restricted_mean' at=",
    r"pass the table(?: as data=)?(?=\.)": "name the table's file after the fit",
    r"as in \{'([^']*)': \((\d+), (\d+)\)\}": r"as in '\1=\2|\3'",
}

_TEXT = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_DICT = rf"\{{(?:{_TEXT}|[^'\"}}])*+\}}"
_VALUE = rf"{_TEXT}|{_DICT}|[\[(](?:{_TEXT}|[^'\"\])])*+[\])]|True|False|-?[0-9]+(?:\.[0-9]+)?"
_NAMES = "|".join(FILE_OPTIONS + CELL_OPTIONS + FIT_OPTIONS + _OTHER_OPTIONS)
# Quoted cells, names and families are matched first, so that nothing inside them is rewritten.
_KEPT = rf"(?<!\w){_TEXT}|`[^`]*`|(?:from_pymc|scale)\(.*?\)"
_KEYWORD = re.compile(rf"{_KEPT}|(?<![\w-])({_NAMES})=(?!=)({_VALUE})?")


def with_shell_options(message: str) -> str:
    """Rewrite a message's keyword arguments, so that ``gaps='floor'`` becomes ``--gaps floor``."""

    def rewrite(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name is None:
            return match[0]
        try:
            return shell_line(option_words({name: ast.literal_eval(value or "")}))
        except (SyntaxError, ValueError):
            return _flag(name)

    for phrase, spelled in _PHRASES.items():
        message = re.sub(phrase, spelled, message)
    return _KEYWORD.sub(rewrite, message)


def option_words(options: Mapping[str, Any]) -> list[str]:
    """Spell keyword arguments as the command's words. Those that are None are left out."""
    words = []
    for name, given in options.items():
        if name == "truncation":
            words += [_flag(name), *("none" if end is None else _word(end) for end in given)]
        elif isinstance(given, bool):
            words.append(_flag(name if given else f"no_{name}"))
        elif given is not None:
            for value in map(_word, _repeats(name, given)):
                # A value that starts with a dash would be taken for another option.
                words += [f"{_flag(name)}={value}"] if value[:1] == "-" else [_flag(name), value]
    return words


def shell_line(words: list[str]) -> str:
    """Join words so that a shell gives them back, with no control character on the screen."""

    def quoted(word: str) -> str:
        if word.isprintable():
            return shlex.quote(word)
        return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"

    return " ".join(map(quoted, words))


def _repeats(name: str, given: Any) -> list[Any]:
    """Return the value of each use of an option."""
    if isinstance(given, dict) and name == "formulas":
        return [f"{key} {value}" for key, value in given.items()]
    if isinstance(given, dict) and name == "coarse":
        given = {key: ": ".join(v) if isinstance(v, tuple) else v for key, v in given.items()}
    if isinstance(given, dict):
        return [f"{key}={_word(value)}" for key, value in given.items()]
    return list(given) if isinstance(given, list | tuple) and name != "labels" else [given]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _word(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "|".join(map(str, value))
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return {"\t": "tab", str(...): "..."}.get(str(value), str(value))
