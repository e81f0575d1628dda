"""Check docstrings against signatures, and keep internal module paths out of the reference."""

import inspect
from typing import Any

from docutils import nodes
from numpydoc.docscrape import NumpyDocString
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.util.logging import getLogger


def check_parameters(
    app: Sphinx, kind: str, name: str, target: Any, options: Any, lines: list[str]
) -> None:
    """Warn unless a Parameters section, where there is one, lists exactly the signature's names."""
    section = NumpyDocString("\n".join(lines))["Parameters"]
    if not section:
        return
    described = {part.strip(" *\\") for entry in section for part in entry.name.split(",")}
    accepted = set(inspect.signature(target).parameters) - {"self", "cls"}
    for fault, names in [("omits", accepted - described), ("invents", described - accepted)]:
        if names:
            getLogger(__name__).warning("The docstring of %s %s %s", name, fault, sorted(names))


def drop_type_docstring(
    app: Sphinx, kind: str, name: str, target: Any, options: Any, lines: list[str]
) -> None:
    """Keep a constant from being described by the docstring of its type."""
    if kind == "data":
        lines.clear()


def hide_modules(app: Sphinx, page: nodes.document) -> None:
    """Show a result's class by its bare name, since users receive it and never import it."""
    for prefix in list(page.findall(addnodes.desc_addname)):
        if prefix.astext().startswith("coarse_pp."):
            prefix.parent.remove(prefix)


def setup(app: Sphinx) -> None:
    """Register the extension."""
    # Before numpydoc, which rewrites the lines.
    app.connect("autodoc-process-docstring", check_parameters, priority=100)
    app.connect("autodoc-process-docstring", drop_type_docstring)
    app.connect("doctree-read", hide_modules)
