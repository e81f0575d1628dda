"""Baselines: strata, step functions and their likelihoods, and the check of proportionality."""
