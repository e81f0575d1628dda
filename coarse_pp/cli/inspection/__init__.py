"""``coarse-pp inspect``: how a table was read, and the commands that would fit it."""

from coarse_pp.cli.inspection.printout import Inspection

__all__ = ["Inspection"]
