"""Noticing a response that is taken as exact, or as evenly rounded, but is heaped."""

import numpy as np

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.round_numbers import evident_steps
from coarse_pp.data.rules import Rounding
from coarse_pp.errors import listing
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.responses import Response
from coarse_pp.formula.right_side import sides
from coarse_pp.formula.syntax import tokenize


def heaping_problems(dataset: Dataset) -> list[str]:
    """Say so if the values pile up on round numbers, and show the response that allows for it."""
    observed, rule, known = dataset.observed, dataset.rule, 0.0
    if type(observed) is not Intervals:
        return []
    if isinstance(rule, Rounding) and len(rule.step) == 1 and not rule.origin.any():
        known = float(rule.step[0])
    if not (known or observed.is_exact.all()):
        return []
    # A rounded value lies up to half a step below the upper end of its set.
    values = known * np.rint(observed.upper / known - 0.25) if known else observed.upper
    if not (steps := evident_steps(values, dataset.counts)):
        return []
    response = Response(sides(tokenize(dataset.formula))[0])
    if response.form not in (None, "rounded") or response.is_reported:
        return []
    labels = [f"{step or known:.12g}" for step in steps]
    return [
        f"{dataset.outcome} is heaped: its values pile up on multiples of "
        f"{listing(labels[1:], len(labels))}, as when only some people round. The fit ignores "
        "that, which can bias it. Write the response as "
        f"heaped({', '.join([response.arguments['y'].source, *labels])})."
    ]
