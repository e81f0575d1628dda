"""Reading a table from delimited text, a workbook, Parquet, or an SPSS, Stata or SAS file."""

from coarse_pp.data.tables.reading import read_table
from coarse_pp.data.tables.totals import TotalsWarning

__all__ = ["TotalsWarning", "read_table"]
