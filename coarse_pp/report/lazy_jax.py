"""Spares a report the seconds that importing JAX takes, where it is installed but not in use."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


@contextmanager
def jax_unloaded(needs_arviz: bool) -> Iterator[None]:
    """Hide the lazy module that ArviZ registers, which SciPy and Matplotlib would load.

    They only ask whether an array is JAX's, which none can be until JAX has been loaded.
    """
    if needs_arviz:
        import_module("arviz_stats")
    is_lazy = type(sys.modules.get("jax")) not in (ModuleType, type(None))
    lazy = sys.modules.pop("jax", None) if is_lazy else None
    try:
        yield
    finally:
        if lazy is not None:
            sys.modules.setdefault("jax", lazy)
