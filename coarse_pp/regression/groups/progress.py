"""A progress bar for a marginal fit that takes long."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from coarse_pp.regression.groups.marginal import Marginal

# A fit that has taken so many seconds gets a bar.
PATIENCE = 2.0


@contextmanager
def shown_progress(marginal: Marginal, is_wanted: bool) -> Iterator[None]:
    """Count the evaluations of a likelihood, and of its copies, against those of a usual search."""
    expected, began, bars = 2 * marginal.hierarchy.size + 25, time.monotonic(), list[tuple]()
    is_seen, count = is_wanted and (sys.stderr.isatty() or "ipykernel" in sys.modules), 0

    def evaluated() -> None:
        nonlocal count
        count += 1
        if is_seen and not bars and time.monotonic() > began + PATIENCE:
            from rich.console import Console  # slow to import
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
            bars.append((bar, bar.add_task("Integrating the effects out")))
        for bar, task in bars:
            bar.update(task, completed=count, total=max(expected, 1.1 * count))

    with ExitStack() as stack:
        marginal.on_evaluation = evaluated
        try:
            yield
        finally:
            marginal.on_evaluation, is_seen = int, False
            bars.clear()
