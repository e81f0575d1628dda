from .boxes import box_error, box_logp
from .delays import delay_logp
from .interval import interval_logp
from .polytopes import polytope_error, polytope_logp
from .sets import set_logp

__all__ = [
    "box_error",
    "box_logp",
    "delay_logp",
    "interval_logp",
    "polytope_error",
    "polytope_logp",
    "set_logp",
]
