"""Build the site's navigation from the tables that list pages, so that each list exists once."""

import re
import shutil

from sphinx.application import Sphinx

INDEX_PAGES = {"README", "docs/README", "docs/reference", "models/README"}
TABLE = re.compile(r"^\| *(?P<heading>.*?) *\|.*\n(?P<rows>(?:\|.*\n?)+)", re.MULTILINE)
# A row lists the page that opens one of its cells, the first if there are several.
LISTED_PAGE = re.compile(r"^(?:\|.*?)??\| \[(.+?)\]\((\S+?)\.md\)", re.MULTILINE)
FOLDER_LINK = re.compile(r"(\]\([\w./-]+/)\)")


def prepare(app: Sphinx, page: str, source: list[str]) -> None:
    """Point a folder's link at its README, as a repository's viewer does, and list the children."""
    source[0] = FOLDER_LINK.sub(r"\1README.md)", source[0])
    if page not in INDEX_PAGES:
        return
    for table in TABLE.finditer(source[0]):
        entries = [f"{title} <{path}>" for title, path in LISTED_PAGE.findall(table["rows"])]
        if entries:
            options = [":hidden:", f":caption: {table['heading']}"]
            source[0] += "\n".join(["\n\n```{toctree}", *options, *entries, "```"])


def add_front_page(app: Sphinx, failure: Exception | None) -> None:
    """Give the README the name that browsers and servers look for."""
    if failure is None:
        shutil.copy(app.outdir / "README.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    """Register the extension."""
    app.connect("source-read", prepare)
    app.connect("build-finished", add_front_page)
