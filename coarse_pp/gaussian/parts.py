"""The parts of a Gaussian's PyMC model."""

from collections.abc import Mapping

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.gaussian.coordinates import CovarianceBasis
from coarse_pp.gaussian.layout import Layout
from coarse_pp.inference.prior_records import PriorRecord
from coarse_pp.inference.variables import Coefficients, Covariance, Part


def parts_of(
    layout: Layout, design: Floats, weights: Floats, held: Mapping[str, float], record: PriorRecord
) -> list[Part]:
    """Return each outcome's mean, then the covariance."""
    means = [Coefficients(rows, design, np.zeros(1), held) for rows in layout.means]
    basis = CovarianceBasis(layout, np.eye(len(means)), held, record.chosen)
    return [*(each.centred(record, weights) for each in means), Covariance(basis)]
