"""Families: models of the true value, each with named parameters and a function of the rows."""
