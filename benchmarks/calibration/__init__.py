"""Whether the uncertainty that coarse_pp reports is honest, on simulated data."""
