"""The parts of a mixture's PyMC model."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.linalg import helmert

from coarse_pp.data.types import Floats
from coarse_pp.gaussian import parts as gaussian
from coarse_pp.inference.prior_records import PriorRecord
from coarse_pp.inference.variables import Part, Variable
from coarse_pp.mixtures.layout import MixtureLayout


@dataclass(frozen=True)
class Balances:
    """The components' `weights`, whose variables are orthonormal contrasts of their logs."""

    weights: list[str]

    @property
    def names(self) -> list[str]:
        """The names of the variables."""
        return [f"balance[{at}]" for at in range(len(self.weights) - 1)]

    @property
    def contrasts(self) -> Floats:
        """A row for each variable."""
        return helmert(len(self.weights))

    def variables(self, draws: Mapping[str, Floats]) -> dict[str, Variable]:
        """Return its free variables, given the draws of the summary's rows."""
        logs = np.log(np.maximum([draws[name] for name in self.weights], np.finfo(float).tiny))
        pairs = zip(self.names, np.tensordot(self.contrasts, logs, 1), strict=True)
        return {name: Variable("identity", each) for name, each in pairs}


def parts_of(layout: MixtureLayout, record: PriorRecord) -> list[Part]:
    """Return the weights, then each component's means and covariance."""
    parts: list[Part] = [Balances(layout.weights)]
    for each in layout.parts:
        parts += gaussian.parts_of(each, np.ones((1, 1)), np.ones(1), layout.zeros, record)
    return parts
