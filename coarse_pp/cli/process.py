"""What the command asks of the interpreter: a quick start and end, and a Ctrl-C that works."""

import atexit
import gc
import signal
import sys
from _thread import interrupt_main
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread


@contextmanager
def rare_collections() -> Iterator[None]:
    """Spare the garbage collector from searching the imported libraries over and over."""
    before = gc.get_threshold()
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(*before)


@contextmanager
def firm_interrupts() -> Iterator[None]:
    """Make Ctrl-C end the block with `KeyboardInterrupt`, wherever it lands.

    Python drops an exception that is raised in a finaliser or in a callback from the compiler,
    and an import may turn it into another. So the interrupt repeats until the block has ended.
    """
    pressed, ended = Event(), Event()
    handler, hook = signal.getsignal(signal.SIGINT), sys.unraisablehook

    def repeat() -> None:
        pressed.wait()
        while not ended.wait(0.1):
            interrupt_main()

    def interrupt(*_: object) -> None:
        sys.unraisablehook = lambda _: None
        pressed.set()
        if sys.exception() is None and not ended.is_set():  # never cut a clean-up short
            raise KeyboardInterrupt

    repeater = Thread(target=repeat, daemon=True)
    repeater.start()
    if handler != signal.SIG_IGN:  # as it is for a script's background job
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except Exception:
        if pressed.is_set():
            raise KeyboardInterrupt from None
        raise
    finally:
        ended.set()
        pressed.set()
        repeater.join()
        signal.signal(signal.SIGINT, handler)
        sys.unraisablehook = hook


@contextmanager
def compilation_notice() -> Iterator[None]:
    """Say so, once, if a kernel is not in the cache and has to be compiled."""
    from numba.core import event

    class Notice(event.Listener):
        is_given = False

        def on_start(self, started: event.Event) -> None:
            # A block that calls back into Python has no cache to ask about.
            if self.is_given or not hasattr(function := started.data["dispatcher"], "stats"):
                return
            # Kernels alone release the GIL. Their helpers, and parts of PyTensor's graphs, go
            # uncached wherever the cache is, so no setting would keep them.
            is_kept = function.stats.cache_path is not None
            if is_kept or function.targetoptions.get("nogil"):
                self.is_given = True
                print(f"coarse-pp: compiling. {_KEPT if is_kept else _LOST}", file=sys.stderr)

        def on_end(self, ended: event.Event) -> None:
            pass

    with event.install_listener("numba:compile", Notice()):
        yield


_KEPT = "Only the first fit of each kind waits for this."
_LOST = "To keep the result for later runs, set NUMBA_CACHE_DIR to a folder that you can write to."
