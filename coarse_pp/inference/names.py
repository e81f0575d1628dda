"""The names that parameters go by in PyMC and ArviZ."""


def variable_name(name: str) -> str:
    """Return a summary row's name, respelled where PyMC, ArviZ or netCDF would misread it."""
    name = name.replace("/", "\N{DIVISION SLASH}").replace("::", "\N{PROPORTION}")
    return name + "_" if name in ("chain", "draw", "row", "sample", "observed") else name
