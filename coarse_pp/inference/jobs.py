"""Independent pieces of work, spread by joblib over processes or a cluster."""

from collections.abc import Callable, Iterable, Sized
from numbers import Integral

from coarse_pp.errors import DataError
from coarse_pp.progress import counted


def run_jobs[T](work: Callable[..., T], arguments: Iterable[tuple], n_jobs: int | None) -> list[T]:
    """Call `work` on each tuple, and return the results in order. It must draw no random number."""
    from joblib import Parallel, delayed  # Few commands need it, and all would wait for it.

    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise DataError(f"n_jobs must be a number of processes, or -1 for all, not {n_jobs!r}.")
    if isinstance(arguments, Sized):
        arguments = counted(arguments, len(arguments))
    # Memory-mapped arrays are read-only, and Numba would compile each kernel again for them.
    return Parallel(n_jobs, max_nbytes=None)(delayed(work)(*each) for each in arguments)
