"""Doing one thing for every group, so that a group's failure stops no other."""

import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.linalg import LinAlgError

from coarse_pp.errors import ConvergenceError, DataError, FitWarning, NoEstimateError
from coarse_pp.inference.jobs import run_jobs
from coarse_pp.progress import counted


class Attempt(NamedTuple):
    """A group's result with what it warned of, or else the `reason` why it has none."""

    result: Any = None
    problems: tuple[str, ...] = ()
    reason: str = ""
    is_refusal: bool = False


@dataclass(frozen=True)
class Runner:
    """How many processes share the work."""

    n_jobs: int | None

    def __call__(self, tasks: Iterable[Callable], count: int) -> list[Attempt]:
        """Attempt so many tasks, and return what came of each."""
        # joblib takes a task only as a worker is about to be free, so those taken are nearly done.
        return run_jobs(attempt, ((task,) for task in counted(tasks, count)), self.n_jobs)


def attempt(task: Callable) -> Attempt:
    """Call a task, and keep its warnings or the reason for its failure."""
    with warnings.catch_warnings(record=True, action="always", category=FitWarning) as caught:
        try:
            result = task()
        except (DataError, NoEstimateError, ConvergenceError) as error:
            return Attempt(reason=str(error), is_refusal=isinstance(error, DataError))
        except (ArithmeticError, LinAlgError) as error:
            return Attempt(reason=f"The computation failed: {error}.")
    for each in caught:
        if not issubclass(each.category, FitWarning):
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
    problems = (str(each.message) for each in caught if issubclass(each.category, FitWarning))
    return Attempt(result, tuple(dict.fromkeys(problems)))


def raise_common_mistake(attempts: Collection[Attempt]) -> None:
    """Raise the commonest refusal if every group was refused, since the fault is in the call."""
    if attempts and all(each.is_refusal for each in attempts):
        raise DataError(Counter(each.reason for each in attempts).most_common(1)[0][0])
