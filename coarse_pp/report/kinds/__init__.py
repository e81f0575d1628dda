"""A module for each kind of fit, which registers that kind's sections with `contents_of`."""

from coarse_pp.report.kinds import (
    categorical,
    competing,
    distributed,
    gaussian,
    heaped,
    joint,
    mixture,
    ordinal,
    regression,
)

__all__ = [
    "categorical",
    "competing",
    "distributed",
    "gaussian",
    "heaped",
    "joint",
    "mixture",
    "ordinal",
    "regression",
]
