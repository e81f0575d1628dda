"""Set up a virtual environment in this checkout, then run one task in it.

Usage: python3 bootstrap.py demo|test|slow|lint|docs|benchmarks|wide|calibration [arguments]
"""

import sys

# This file keeps to syntax that any Python 3 parses, so that an old one reaches this message.
if sys.version_info < (3, 12):  # noqa: UP036
    sys.exit(
        "coarse_pp needs Python 3.12 or newer, and this is Python "
        + sys.version.split()[0]
        + ". Run the command again with a newer one, such as python3.12."
    )

import os
import subprocess
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
TASKS = {
    "demo": ["coarse-pp demo"],
    "test": ["pytest -n 2"],
    "slow": ["pytest -n 2 -m slow"],
    "lint": ["ruff check", "ruff format --check", "mypy", "lint-imports"],
    "docs": ["sphinx-build --fail-on-warning --fresh-env --conf-dir docs/site . build/manual"],
    "benchmarks": ["python -m benchmarks.speed"],
    "wide": ["python -m benchmarks.wide"],
    "calibration": ["python -m benchmarks.calibration"],
}


def run(command: list[str], folder: Path) -> None:
    """Run one of the environment's programs, and exit if it fails."""
    status = subprocess.call([PROGRAMS / command[0], *command[1:]], cwd=folder)
    if status:
        sys.exit(status)


def install() -> None:
    """Install the project, unless this version of its requirements is installed already."""
    stamp = ENVIRONMENT / "installed.toml"
    wanted = (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print("Installing coarse_pp into .venv; this takes a minute or two.")
    sys.stdout.flush()
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    run(["python", "-m", "pip", "install", "--quiet", "--editable", ".[dev]"], ROOT)
    stamp.write_bytes(wanted)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    install()
    for line in TASKS[sys.argv[1]]:
        run(line.split() + sys.argv[2:], Path.cwd() if sys.argv[1] == "demo" else ROOT)
