"""Families from their names, or from the text of the calls that make them."""

import ast
from typing import Any

from coarse_pp import families
from coarse_pp.errors import DataError, suggestion
from coarse_pp.families.standard import FAMILIES
from coarse_pp.families.univariate import Univariate
from coarse_pp.ops.interval import family_name

# The functions of `cp.families` that text may call. A name alone calls one with its defaults.
MAKERS = ["cox", "cured", "ordinal", "proportional_odds", "spline_hazard", "spline_odds"]
LONGEST = 10_000


def get_family(family: str | Univariate) -> Univariate:
    """Look a family up by its name, in any letter case, or read the call that makes it."""
    if isinstance(family, Univariate):
        return family
    if hasattr(family, "dist"):
        raise DataError("Give a PyMC distribution its links, with cp.families.from_pymc.")
    if getattr(family, "__module__", "").startswith(families.__name__):
        family = getattr(family, "__name__", family)  # A maker that was not called
    if not isinstance(family, str) or "(" not in family:
        name = family_name(family, [*FAMILIES, *MAKERS])
        return FAMILIES.get(name) or _called(name, name, [], {})
    if "from_pymc" in family.partition("(")[0]:
        from coarse_pp.families.pymc_family import from_text

        return from_text(family)
    try:
        call: Any = ast.parse(family.strip()[:LONGEST], mode="eval").body
        name = ast.unparse(call.func).removeprefix("cp.").removeprefix("families.").lower()
        arguments = list(map(_argument, call.args))
        keywords = {str(each.arg): _argument(each.value) for each in call.keywords}
    except (SyntaxError, ValueError, TypeError, AttributeError, RecursionError, MemoryError):
        raise DataError(
            f"The family {family[:200]!r} cannot be read. Write it like cox(ties='breslow')."
        ) from None
    if name not in MAKERS:
        raise DataError(f"There is no family {name[:200]}(...). {suggestion(name, MAKERS)}")
    return _called(family, name, arguments, keywords)


def _argument(node: ast.expr) -> Any:
    """Read a plain value. A word or a call stays text, so that nothing is run."""
    return ast.unparse(node) if isinstance(node, ast.Name | ast.Call) else ast.literal_eval(node)


def _called(text: str, name: str, arguments: list, keywords: dict[str, Any]) -> Univariate:
    try:
        return getattr(families, name)(*arguments, **keywords)
    except TypeError as error:
        raise DataError(f"The family {text[:200]!r} cannot be made: {error}.") from None
