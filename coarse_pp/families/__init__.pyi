from .cumulative import ordinal
from .cure import cured
from .family import Parameter
from .free_baseline import cox, proportional_odds
from .pymc_family import from_pymc
from .splines import spline_hazard, spline_odds
from .univariate import Univariate

__all__ = [
    "Parameter",
    "Univariate",
    "cox",
    "cured",
    "from_pymc",
    "ordinal",
    "proportional_odds",
    "spline_hazard",
    "spline_odds",
]
