"""The response ``joint(...)``: a formula's front to the likelihood of `fit_gaussian`."""
