"""`Coarse`, the observed variable for PyMC models."""
