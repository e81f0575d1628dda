"""The bytes that each stage of a partition holds.

A worker goes by these to spill partitions before its memory is full, and to fetch only a few at
once. Dask would otherwise take each for a few dozen bytes.
"""

from dask.sizeof import sizeof

from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.table import Table
from coarse_pp.regression.large import Blocks
from coarse_pp.regression.sampling import SamplingPart
from coarse_pp.regression.specification import Regression


@sizeof.register(Table)
def _of_table(table: Table) -> int:
    return sum(map(sizeof, table.columns.values()))


@sizeof.register(Dataset)
def _of_dataset(dataset: Dataset) -> int:
    designs = sum(each.matrix.nbytes + each.offset.nbytes for each in dataset.designs)
    return designs + sizeof(dataset.frame) + 3 * dataset.weights.nbytes  # with the sets' two ends


@sizeof.register(Regression)
def _of_regression(regression: Regression) -> int:
    return sizeof(regression.dataset)


@sizeof.register(SamplingPart)
def _of_part(part: SamplingPart) -> int:
    return sizeof(part.regression)


@sizeof.register(Blocks)
def _of_blocks(blocks: Blocks) -> int:
    columns = 3 + sum(basis.size for basis in blocks.parts[0].bases)
    return columns * sum(each.weights.nbytes for each in blocks.parts)
