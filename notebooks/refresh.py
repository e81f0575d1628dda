"""Run the notebooks and store their outputs: all of them, or those named as arguments."""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient


def execute(path: Path) -> nbformat.NotebookNode:
    """Run a notebook in its own folder, and return it with outputs that hold no timings."""
    client = NotebookClient(
        nbformat.read(path, as_version=4), record_timing=False, coalesce_streams=True
    )
    return client.execute(cwd=path.parent, transport_encryption="auto")


if __name__ == "__main__":
    named = [Path(name) for name in sys.argv[1:]]
    for path in named or sorted(Path(__file__).parent.glob("*.ipynb")):
        print(path.name, flush=True)
        nbformat.write(execute(path), path)
