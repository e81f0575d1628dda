"""Sharing out the options of ``fit`` among the questions that are typed with them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from coarse_pp.cli.questions import ON_FIT, OPTIONS, QUESTIONS
from coarse_pp.errors import DataError
from coarse_pp.regression.answers.features import KINDS, VALUE
from coarse_pp.regression.answers.incidence import OF_A_CAUSE

# What a fit of causes, labels or levels gives for a question that names no kind.
_DEFAULT_KINDS = (None, "incidence", "probability")


@dataclass(eq=False)
class Request:
    """One of the `QUESTIONS`, with what it is about and the options that go with it."""

    name: str
    subject: Any = None
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def kind(self) -> str | None:
        """The kind, if one is named."""
        return self.options.get("kind")

    @property
    def at_holds(self) -> str | None:
        """What ``--at`` holds for this kind, in words, or None if it takes none."""
        return KINDS[self.kind].takes if self.kind in KINDS else VALUE

    def takes(self, option: str) -> bool:
        """Tell whether an option applies to this question, and is not settled yet."""
        applies = {
            "kind": self.name != "ratios",  # Its kinds are not those of an average.
            "at": self.at_holds is not None,
            "cause": self.kind is None or self.kind in OF_A_CAUSE,
            "given": self.kind not in ("linear", "gini"),
        }
        is_open = option in QUESTIONS[self.name].options and option not in self.options
        return is_open and applies.get(option, True)


def requests(typed: Sequence[tuple[str, Any]]) -> list[Request]:
    """Read questions and options, in the order typed.

    An option that is typed in one place, or before any question, holds for every question that
    takes it. If it is typed in several, each value goes with the question that it follows.
    """
    found: list[Request] = []
    places: dict[str, dict[Request | None, Any]] = defaultdict(dict)
    for name, value in typed:
        if name in ON_FIT:
            is_kind = value and not QUESTIONS[name].subject
            found.append(Request(name, None, {"kind": value}) if is_kind else Request(name, value))
            continue
        own, after = places[name], found[-1] if found else None
        if action := OPTIONS[name].get("action"):
            value = [*own.get(after, []), *(value if action == "extend" else [value])]
        own[after] = value
    # A question's kind decides what else it takes.
    for option in sorted(places, key=lambda name: name != "kind"):
        for after, value in reversed(places[option].items()):
            is_own = len(places[option]) > 1
            for each in (
                _only(after, option) if after and is_own else _sharing(found, option, after)
            ):
                each.options[option] = value
    return found


def _only(after: Request, option: str) -> list[Request]:
    if not after.takes(option):
        question = " ".join(filter(None, [f"--{after.name}", after.subject or after.kind]))
        raise DataError(
            f"A repeated --{option} goes with the question that it follows, but {question} takes "
            "none. Put it after the question that it is for."
        )
    return [after]


def _sharing(found: list[Request], option: str, after: Request | None) -> list[Request]:
    takers = [each for each in found if each.takes(option)]
    if option in ("at", "cause") and any(each.kind not in _DEFAULT_KINDS for each in takers):
        takers = [each for each in takers if each.kind]  # The others are left with their default.
    if option == "at" and after and after in takers:  # A probability is no value of the outcome.
        takers = [each for each in takers if each.at_holds == after.at_holds]
    if not takers:
        raise DataError(
            f"No question takes --{option}. Ask one that does, as in --average quantile --at 0.9 "
            "--side upper, or --contrast arm --scale ratio."
        )
    return takers
