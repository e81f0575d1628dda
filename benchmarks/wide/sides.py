"""The two sides of a comparison, and how they take turns."""

from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.wide import worker

SLOWER = 1.1
# Seconds. A smaller loss than this is within the jitter of the quickest calls.
NEGLIGIBLE = 1e-4
# A row gets the usual turns, or the least once it has had this many seconds. One that still looks
# slower gets the most, since other work on the machine can only add to a time.
LEAST_TURNS, USUAL_TURNS, MOST_TURNS, ENOUGH = 2, 4, 8, 0.4


@dataclass
class Timing:
    """The CPU seconds of a row's turns on one side, and its peak megabytes, or why it failed."""

    turns: list[float] = field(default_factory=list)
    megabytes: float | None = None
    error: str | None = None

    @property
    def seconds(self) -> float:
        """The least of the turns, which other work has disturbed least."""
        return min(self.turns)

    def is_slower_than(self, other: "Timing | None") -> bool:
        """Whether both sides ran, and this one took over 10% longer."""
        if other is None or self.error or other.error:
            return False
        return self.seconds > max(SLOWER * other.seconds, other.seconds + NEGLIGIBLE)


class Checkout:
    """A process that runs the rows on one checkout's code, until `stack` closes."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        folder = stack.enter_context(TemporaryDirectory())
        pool = ProcessPoolExecutor(1, get_context("spawn"), worker.enter, (path.resolve(), folder))
        self._process = stack.enter_context(pool)
        self.sizes, self.start_up = self._process.submit(worker.sizes).result()

    def take_turn(self, name: str, size: int, timing: Timing) -> None:
        """Run a row once more, and add the result to its timing."""
        try:
            seconds, megabytes = self._process.submit(worker.turn, name, size).result()
        except RuntimeError as error:
            timing.error = " ".join(str(error).split())
            return
        timing.turns.append(seconds)
        # The latest, since the first turn's includes imports and compilation.
        timing.megabytes = megabytes


def measure(name: str, size: int, sides: list[Checkout], is_warm: bool = False) -> list[Timing]:
    """Time a row on each side in turn. It `is_warm` if it has just run at another size."""
    least = 1 if is_warm and len(sides) == 1 else LEAST_TURNS
    timings = [Timing() for _ in sides]
    ours, theirs = timings[0], timings[-1]
    for turn in range(1, MOST_TURNS + 1):
        pairs = list(zip(sides, timings, strict=True))
        for side, timing in pairs if turn % 2 else reversed(pairs):
            if not timing.error:
                side.take_turn(name, size, timing)
        if ours.error:
            break
        has_enough = turn >= USUAL_TURNS or (turn >= least and turn * ours.seconds > ENOUGH)
        if has_enough and not ours.is_slower_than(theirs):
            break
    for side, timing in zip(sides, timings, strict=True):
        if timing.turns:
            side.start_up += timing.turns[0] - timing.seconds
    return timings
