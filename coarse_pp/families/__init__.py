"""Families: models of the true value, each with named parameters and a function of the rows."""

import lazy_loader

# Lazily, since `from_pymc` imports PyMC.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
