"""A Gaussian fit to binned, correlated outcomes, counted in evaluations of its likelihood."""

import numpy as np
import pandas as pd

import coarse_pp as cp
from benchmarks.speed.measure import Measured, check_close, timed
from benchmarks.speed.workloads import workload_d
from coarse_pp.ops.boxes import BoxPlan


def beside_gradient(rows: int, dimension: int) -> Measured:
    """Time the fit and its summary, and one gradient on the distinct boxes at the true values."""
    corners, cov = workload_d(rows, dimension), (1 + np.eye(dimension)) / 2
    boxes = cp.Boxes(corners, corners + 1)
    ours, found = timed(lambda: cp.fit_gaussian(boxes, method="mle").summary(), runs=3)
    truth = np.repeat([0, 1, 0.5], [dimension, dimension, len(found) - 2 * dimension])
    check_close(pd.DataFrame({"estimate": truth}, found.index), found, 4)
    distinct, mean = np.unique(corners, axis=0), np.zeros(dimension)
    plan = BoxPlan(distinct, distinct + 1, mean, cov)
    return Measured(ours, timed(lambda: plan.evaluate(mean, cov), runs=3)[0])
