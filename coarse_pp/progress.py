"""A line on a terminal that says what a long call is doing, and how far it has come."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from inspect import isfunction
from threading import Event, Lock, Thread
from time import monotonic
from typing import Any

# The seconds before the line appears, and between its updates.
PATIENCE, PAUSE = 2.0, 0.25


@dataclass
class _Line:
    """The outermost call's line. `count` has a loop's start, its steps done and all its steps."""

    title: str
    is_hidden: bool
    count: tuple[float, int, int] | None = None
    width: int = 0
    lock: Lock = field(default_factory=Lock)

    def keep_up(self, ended: Event) -> None:
        began = monotonic()
        while not ended.wait(PAUSE):
            if (now := monotonic()) < began + PATIENCE:
                continue
            text, (since, done, total) = (
                f"{self.title}: {now - began:.0f} s",
                self.count or (now, 0, 0),
            )
            # Short loops follow one another, and their counts would only flicker.
            self.write(text + f", {done:,} of {total:,} steps" * (now > since + PATIENCE / 2))

    def write(self, text: str) -> None:
        with self.lock:
            text = "" if self.is_hidden else text
            if text or self.width:
                # The cursor goes back, so that a warning overwrites the line.
                print(text.ljust(self.width), end="\r", file=sys.stderr, flush=True)
            self.width = len(text)


_LINE: ContextVar[_Line | None] = ContextVar("line", default=None)


@contextmanager
def busy(title: str, is_wanted: bool = True) -> Iterator[None]:
    """Show the line while a block runs long, unless an enclosing block decides that already."""
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    if _LINE.get() or not is_terminal:
        yield
        return
    line, ended = _Line(title, not is_wanted), Event()
    token, thread = _LINE.set(line), Thread(target=line.keep_up, args=(ended,), daemon=True)
    try:
        thread.start()
        yield
    finally:
        ended.set()
        _LINE.reset(token)
        line.is_hidden = True
        line.write("")


@contextmanager
def hidden() -> Iterator[None]:
    """Take the line away while something else shows progress."""
    line = _LINE.get() or _Line("", True)
    before, line.is_hidden = line.is_hidden, True
    line.write("")
    try:
        yield
    finally:
        line.is_hidden = before


def counted[T](steps: Iterable[T], total: int) -> Iterator[T]:
    """Yield the steps of a loop, and count them on the line unless an enclosing loop does."""
    if (line := _LINE.get()) is None or line.count or total < 2:
        yield from steps
        return
    began = monotonic()
    try:
        for done, step in enumerate(steps):
            line.count = began, done, total
            yield step
    finally:
        line.count = None


def shows_progress[F: Callable](function: F) -> F:
    """Make a public function, or a class's own public methods, `busy` under their names."""
    if isinstance(function, type):
        for name, method in list(vars(function).items()):
            if isfunction(method) and not name.startswith("_"):
                setattr(function, name, shows_progress(method))
        return function

    @wraps(function)
    def call(*given: Any, **options: Any) -> Any:
        with busy(f"coarse_pp {function.__name__}", options.get("progressbar", True)):
            try:
                return function(*given, **options)
            except SystemError as error:
                # Numba turns a Ctrl-C that arrives during a kernel into a chain of these.
                cause: BaseException | None = error
                while isinstance(cause, SystemError):
                    cause = cause.__cause__
                if isinstance(cause, KeyboardInterrupt):
                    raise cause from None
                raise

    return call  # type: ignore[return-value]
