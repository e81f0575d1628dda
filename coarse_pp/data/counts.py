"""How many values are exact, below, above or between, as printouts and reports word it."""

from collections.abc import Mapping

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.delays import Delays
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.labels import LabelSets
from coarse_pp.data.types import Floats

type Counts = dict[str, float]  # the total weight of each kind of observation

# The words for each of `Intervals.kinds`, in the order in which they are shown.
WORDS = {
    "exact": "exact",
    "left-censored": "below a limit",
    "right-censored": "above a limit",
    "interval": "between limits",
    "unbounded": "unknown",
}
MOST_OUTCOMES = 8  # More than these share one line.


def count_values(observed: Intervals, weights: Floats, *support: float) -> Counts:
    """Count each kind of interval. An end at the `support`'s floor or ceiling is open."""
    if isinstance(observed, Delays):  # Windows that overlap allow a delay of 0, but are closed.
        support = ()
    return named_counts(
        {kind: weights[rows].sum() for kind, rows in observed.kinds(*support).items()}
    )


def named_counts(totals: Mapping[str, float]) -> Counts:
    """Name and order the totals of `Intervals.kinds`."""
    return {words: float(totals[kind]) for kind, words in WORDS.items()}


def count_boxes(observed: Boxes, weights: Floats, outcomes: list[str]) -> dict[str, Counts]:
    """Count each outcome's kinds of interval."""
    sides = map(Intervals, observed.lower.T, observed.upper.T)
    return {name: count_values(side, weights) for name, side in zip(outcomes, sides, strict=True)}


def count_labels(observed: LabelSets, weights: Floats) -> Counts:
    """Count the single labels, the sets of several, and the sets of all, which say nothing."""
    is_single, is_all = observed.sizes == 1, observed.sizes == len(observed.labels)
    kinds = {"exact": is_single, "in a set of labels": ~is_single & ~is_all, "unknown": is_all}
    return {words: float(weights[rows].sum()) for words, rows in kinds.items()}


def in_words(counts: Counts) -> str:
    """Word the counts. Those of 0 are shown too, since they reveal censoring that went unread."""
    shown = {words: count for words, count in counts.items() if count or words != "unknown"}
    return ", ".join(f"{count:,.10g} {words}" for words, count in shown.items())


def count_lines(outcomes: Mapping[str, Counts]) -> list[str]:
    """Return a sentence for each outcome."""
    if len(outcomes) > MOST_OUTCOMES:
        total = {words: sum(each[words] for each in outcomes.values()) for words in WORDS.values()}
        return [f"Values of all {len(outcomes):,} outcomes: {in_words(total)}."]
    return [
        f"Values{f' of outcome {name}' * (len(outcomes) > 1)}: {in_words(counts)}."
        for name, counts in outcomes.items()
    ]
