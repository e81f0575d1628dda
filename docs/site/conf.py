"""Sphinx's settings. The source folder is the clone's root, so links need no rewriting."""

import logging
import sys
from pathlib import Path

import coarse_pp

sys.path.insert(0, str(Path(__file__).parent))
# Otherwise the theme's colour schemes set up logging, and show every library's chatter.
logging.basicConfig(level=logging.WARNING)

project = "coarse_pp"
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc", "navigation", "docstrings"]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md", "models/**.md", "notebooks/*.md"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 4
smartquotes = False

# The reference names each object as users type it, after `import coarse_pp as cp`.
sys.modules["cp"] = coarse_pp
for name in ("datasets", "hardness", "ops", "plots", "sq"):
    sys.modules[f"cp.{name}"] = getattr(coarse_pp, name)

default_role = "code"
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = project
html_copy_source = False
html_show_copyright = False
html_domain_indices = False
