"""The notebooks, as they are stored and when they are run again."""

import re
import runpy
import shutil
from pathlib import Path

import nbformat
import pytest

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "notebooks"
NAMES = sorted(path.name for path in FOLDER.glob("*.ipynb"))
# PyMC logs the variables of each predictive draw, and has no option to leave that out.
EXPECTED_LOG = re.compile(r"Sampling: \[[\w, ]+\]")
LOCAL_TRACES = re.compile(r"site-packages|/(home|Users|tmp)/|[A-Z]:\\| at 0x[0-9a-f]+")


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def complaints(notebook):
    errors = [output.evalue for output in outputs(notebook) if output.output_type == "error"]
    logs = [output.text for output in outputs(notebook) if output.get("name") == "stderr"]
    lines = [line for log in logs for line in log.splitlines()]
    # A warning raised inside a progress bar arrives as a display, and not on stderr.
    shown = [output.get("data", {}).get("text/plain", "") for output in outputs(notebook)]
    warnings = [text for text in shown if "Warning: " in text]
    return errors + warnings + [line for line in lines if not EXPECTED_LOG.fullmatch(line)]


def figures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


def test_the_index_lists_every_notebook():
    index = (FOLDER / "README.md").read_text(encoding="utf-8")
    assert re.findall(r"\((\w+\.ipynb)\)", index) == NAMES
    assert len(NAMES) >= 5


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_is_stored_with_the_outputs_of_one_clean_run(name):
    notebook = nbformat.read(FOLDER / name, as_version=4)
    nbformat.validate(notebook)
    cells = code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert figures(notebook) >= 2
    assert complaints(notebook) == []
    assert "widgets" not in notebook.metadata
    assert not any("execution" in cell.metadata for cell in cells)
    for output in outputs(notebook):
        texts = [text for kind, text in output.get("data", {}).items() if kind.startswith("text/")]
        assert not LOCAL_TRACES.search("".join([output.get("text", ""), *texts]))
    assert (FOLDER / name).stat().st_size < 550_000


@pytest.mark.parametrize("name", NAMES)
def test_a_notebooks_links_lead_somewhere(name):
    cells = nbformat.read(FOLDER / name, as_version=4).cells
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    links = re.findall(r"\]\(([^)#]+)", prose)
    assert links
    assert [link for link in links if not (FOLDER / link).exists()] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_runs_without_complaint_and_leaves_no_file(name, tmp_path):
    # Two notebooks read a model's table, by its path in the clone.
    (tmp_path / "models").symlink_to(ROOT / "models")
    (tmp_path / "notebooks").mkdir()
    copy = Path(shutil.copy(FOLDER / name, tmp_path / "notebooks"))

    notebook = runpy.run_path(str(FOLDER / "refresh.py"))["execute"](copy)

    assert complaints(notebook) == []
    assert figures(notebook) == figures(nbformat.read(copy, as_version=4))
    assert list(copy.parent.iterdir()) == [copy]
