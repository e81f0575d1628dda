"""The public function, and its checks on the arguments."""

from typing import overload

from numpy.typing import ArrayLike

from coarse_pp.data.delays import refuse_delays
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.labels import LabelSets
from coarse_pp.data.weights import read_weights
from coarse_pp.data.windows import read_window
from coarse_pp.errors import DataError, warn
from coarse_pp.labels.npmle.categorical import LabelEstimate, categorical
from coarse_pp.labels.npmle.turnbull import IntervalEstimate, turnbull
from coarse_pp.progress import shows_progress

type Ends = tuple[ArrayLike | None, ArrayLike | None]


@overload
def npmle(observed: LabelSets, weights: ArrayLike | None = None) -> LabelEstimate: ...
@overload
def npmle(
    observed: Intervals,
    weights: ArrayLike | None = None,
    truncation: Ends | None = None,
    *,
    counts: bool = False,
) -> IntervalEstimate: ...
@shows_progress
def npmle(
    observed: LabelSets | Intervals,
    weights: ArrayLike | None = None,
    truncation: Ends | None = None,
    *,
    counts: bool = False,
) -> LabelEstimate | IntervalEstimate:
    """Find the distribution that makes the observed sets likeliest, assuming no family.

    On intervals this is Turnbull's estimate, and on right-censored values Kaplan and Meier's.

    Parameters
    ----------
    observed : LabelSets or Intervals
    weights : array_like, optional
        The number of people in each row. They need not be whole.
    truncation : pair, optional
        For intervals, the low and the high end of the values at which a row could have been in
        the data at all. Each is a number, one for each row, or None. An infinite end is open,
        and a missing one is an error.
    counts : bool
        Whether the values are counts, so that intervals and windows include both of their ends.

    Returns
    -------
    LabelEstimate or IntervalEstimate
        With ``table``, ``loglik``, ``gap``, ``problems`` and ``band``.

    Raises
    ------
    DataError
        If an argument cannot be used, or a row lies outside its window.
    NoEstimateError
        If no interval says anything, or windows with two ends overlap too little.

    Warns
    -----
    FitWarning
        If the risk set empties under truncation.

    Examples
    --------
    >>> cp.npmle(cp.LabelSets(["a", "b", "b", "b", ["a", "b"]])).table["mass"].round(2).tolist()
    [0.25, 0.75]
    """
    refuse_delays(observed, "cp.npmle")
    if not isinstance(observed, LabelSets | Intervals):
        raise DataError(
            f"observed must be cp.LabelSets or cp.Intervals, not {type(observed).__name__}."
        )
    people = read_weights(weights, len(observed), require_some=True)
    if isinstance(observed, LabelSets):
        if truncation is not None or counts:
            raise DataError("truncation and counts apply to intervals, not to sets of labels.")
        return categorical(observed, people)
    window = None if truncation is None else read_window(truncation, len(observed), counts)
    estimate = turnbull(observed, people, window, counts)
    for problem in estimate.problems:
        warn(problem)
    return estimate
