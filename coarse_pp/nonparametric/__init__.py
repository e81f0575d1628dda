"""Kaplan-Meier and Turnbull curves by group, with their quantiles, means and tests."""
