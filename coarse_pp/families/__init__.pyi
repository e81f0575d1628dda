from .cure import cured
from .family import Parameter
from .pymc_family import from_pymc
from .univariate import Univariate

__all__ = ["Parameter", "Univariate", "cured", "from_pymc"]
