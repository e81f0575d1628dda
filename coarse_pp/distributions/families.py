"""The families, whose records lie with the op that is called by their names."""

from coarse_pp.ops.families import FAMILIES, Family, get_family

__all__ = ["FAMILIES", "Family", "get_family"]
