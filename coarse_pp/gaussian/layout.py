"""The names of a Gaussian's parameters, and their order."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.inference.coordinates import correlation_matrix


@dataclass(frozen=True, eq=False)
class GaussianLayout:
    """The rows of a summary: each outcome's mean and slopes, the sds, then the correlations.

    Attributes
    ----------
    outcomes, covariates : list of str
        What goes inside the brackets and after the colon of a row such as ``mean[0]:age``.
    known : ndarray or None
        The covariance, if it is known. It then has no rows.
    prefix : str
        What every row starts with.
    diagonal : bool
        Whether the correlations are 0, and have no rows.
    """

    outcomes: list[str]
    covariates: list[str] = field(default_factory=list)
    known: Floats | None = None
    prefix: str = ""
    diagonal: bool = False

    @cached_property
    def means(self) -> list[list[str]]:
        """For each outcome, the rows of its intercept and its slopes."""
        endings = ["", *(f":{name}" for name in self.covariates)]
        return [[f"{self.prefix}mean[{name}]{end}" for end in endings] for name in self.outcomes]

    @cached_property
    def sds(self) -> list[str]:
        """The rows of the standard deviations."""
        return [f"{self.prefix}sd[{name}]" for name in self.outcomes if self.known is None]

    @cached_property
    def correlations(self) -> dict[tuple[int, int], str]:
        """The rows of the correlations, by the positions of their outcomes."""
        return {
            (i, j): f"{self.prefix}corr[{self.outcomes[i]},{self.outcomes[j]}]"
            for i, j in combinations(range(0 if self.diagonal else len(self.sds)), 2)
        }

    @cached_property
    def names(self) -> list[str]:
        """Every row."""
        means = [name for rows in self.means for name in rows]
        return [*means, *self.sds, *self.correlations.values()]

    @property
    def links(self) -> dict[str, str]:
        """Each row's link."""
        links = dict.fromkeys(self.names, "identity") | dict.fromkeys(self.sds, "log")
        return links | dict.fromkeys(self.correlations.values(), "atanh")

    @property
    def terms(self) -> dict[str, list[str]]:
        """Keys that stand for several rows: ``mean``, ``sd``, ``corr`` and ``mean:age``."""
        keys = ["mean", *(f"mean:{name}" for name in self.covariates)]
        terms = {key: [rows[at] for rows in self.means] for at, key in enumerate(keys)}
        terms |= {"sd": self.sds, "corr": list(self.correlations.values())}
        return {self.prefix + key: rows for key, rows in terms.items() if rows}

    def unpack(self, values: Floats) -> tuple[Floats, Floats]:
        """Turn the rows' values into coefficients, shaped (1 + covariates, d), and a covariance."""
        size = len(self.outcomes)
        means, sds, correlations = np.split(values, np.cumsum([np.size(self.means), size]))
        if (cov := self.known) is None:
            cov = correlation_matrix(correlations, size) * np.outer(sds, sds)
        return means.reshape(size, -1).T, cov
