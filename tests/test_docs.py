"""The manual: its examples, its table of the papers, and the site with its reference."""

import ast
import doctest
import inspect
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

import coarse_pp as cp

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    str(page.relative_to(ROOT)): blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.slow
@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in EXAMPLES[page]:
        exec(block, names)
    assert "cp" in names


def test_the_table_of_the_papers_names_code_and_tests_that_exist():
    page = (ROOT / "docs" / "papers.md").read_text(encoding="utf-8")
    cited = re.findall(r"`([\w/]+\.py)(?:::(\w+))?`", page)
    assert len(cited) == page.count(".py") > 0
    for file, name in cited:
        folder = "tests" if Path(file).name.startswith("test_") else "coarse_pp"
        module = ast.parse((ROOT / folder / file).read_text(encoding="utf-8"))
        assert not name or name in [getattr(node, "name", None) for node in module.body], file


def test_the_index_of_models_lists_each_one():
    index = (ROOT / "models" / "README.md").read_text(encoding="utf-8")
    folders = [script.parent.name for script in ROOT.glob("models/*/model.py")]
    assert sorted(re.findall(r"\]\((\w+)/\)", index)) == sorted(folders)


def public_objects(module=cp, prefix="cp"):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from public_objects(value, f"{prefix}.{name}")
        else:
            yield f"{prefix}.{name}", value


@pytest.mark.slow
def test_the_docstrings_examples_give_what_they_show():
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    for name, value in public_objects():
        for example in doctest.DocTestFinder().find(value, name, extraglobs={"cp": cp, "np": np}):
            runner.run(example)
    assert runner.tries > 0
    assert runner.failures == 0


def classes_in(annotation):
    if inspect.isclass(annotation) and annotation.__module__.startswith("coarse_pp"):
        yield annotation
    for part in get_args(annotation):
        yield from classes_in(part)


def wanted_entries():
    """Every public name, and the classes of ours that public functions and methods return."""
    public = dict(public_objects())
    entries = dict(public)
    for value in public.values():
        for function in vars(value).values() if inspect.isclass(value) else [value]:
            if inspect.isfunction(function) and not function.__name__.startswith("_"):
                for result in classes_in(function.__annotations__.get("return")):
                    if result not in public.values():
                        entries[f"{result.__module__}.{result.__name__}"] = result
    return set(entries)


def test_the_reference_lists_every_public_name_and_result():
    pages = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/reference/*.md"))
    listed = set(re.findall(r"^\.\. auto\w+:: ([\w.]+)", pages, re.MULTILINE))
    # A module's entry covers the names in it.
    assert not {name for name in wanted_entries() if not {name, name.rpartition(".")[0]} & listed}


@pytest.mark.slow
def test_the_site_builds_without_warnings_and_loads_nothing_from_the_network(tmp_path):
    build = ["sphinx", "--quiet", "--fail-on-warning", "--conf-dir", "docs/site", ".", tmp_path]
    subprocess.run([sys.executable, "-m", *build], cwd=ROOT, check=True)
    assert (tmp_path / "index.html").exists()
    site = "".join(page.read_text(encoding="utf-8") for page in tmp_path.rglob("*.html"))
    assert not wanted_entries() - set(re.findall(r'<dt class="sig [^"]*" id="([\w.]+)"', site))
    assert not re.findall(r'<(?:script|link|img)\b[^>]*(?:src|href)="(?:https?:)?//[^"]*', site)
