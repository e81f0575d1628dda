"""Mixtures whose components belong to one of the families of `cp.fit`."""
