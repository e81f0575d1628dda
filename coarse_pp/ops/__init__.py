"""PyTensor ops that give one log-mass per observed set."""

import lazy_loader

# Lazily, so that the families' records can be read without importing PyTensor.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
