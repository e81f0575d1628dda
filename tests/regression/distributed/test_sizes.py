"""What a worker is told of the memory that a partition takes."""

import numpy as np
import pandas as pd
from dask.sizeof import sizeof

import coarse_pp as cp
from coarse_pp.formula.table import Table
from coarse_pp.regression.basis import Basis
from coarse_pp.regression.distributed import partitions  # noqa: F401
from coarse_pp.regression.large import Blocks
from coarse_pp.regression.sampling import SamplingPart


def test_each_stage_of_a_partition_weighs_about_as_much_as_its_table():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 6)), columns=list("yabcde"))
    regression = cp.fit("y ~ .", table, family="normal", method="mle").regression
    bases = [Basis(each, {}, np.ones(2000)) for each in regression.every_predictor]
    blocks = Blocks(regression, bases)
    for stage in (Table.of(table), regression, SamplingPart(regression), blocks):
        assert 0.9 < sizeof(stage) / table.to_numpy().nbytes < 4
