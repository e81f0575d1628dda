"""The log-mass of an interval under any PyMC distribution. Unlike the other ops, it loads PyMC."""
