"""Find and run the peers that live outside this Python."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

HERE = Path(__file__).parent


class NotInstalledError(Exception):
    """A peer is missing, so its row is skipped."""


def output(command: Sequence[str | Path], **options: object) -> str:
    """Run a program and return its output, or raise with its last lines."""
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


@cache
def r_script(name: str, package: str, function: str) -> list[str]:
    """Return the command for a script, under the first R on PATH that has this function."""
    for folder in os.get_exec_path():
        if program := shutil.which("Rscript", path=folder):
            probe = subprocess.run([program, "-e", f"{package}::{function}"], capture_output=True)
            if not probe.returncode:
                return [program, str(HERE / f"{name}.R")]
    raise NotInstalledError(f"no Rscript on PATH has {package}::{function}")


def lifelines_script() -> list[str]:
    """Return the command for lifelines, which needs an older pandas and so its own Python."""
    return [_setting("LIFELINES_PYTHON"), str(HERE / "lifelines_aft.py")]


def numbers(command: list[str], *arguments: pd.DataFrame | int | str) -> np.ndarray:
    """Run a script, passing tables as files, and return the numbers that it prints."""
    with TemporaryDirectory() as folder:
        words = []
        for position, argument in enumerate(arguments):
            if isinstance(argument, pd.DataFrame):
                words.append(f"{folder}/{position}.csv")
                argument.to_csv(words[-1], index=False)
            else:
                words.append(str(argument))
        return np.array(output([*command, *words]).split(), float)


def stan_chain(table: pd.DataFrame, tune: int, draws: int) -> pd.DataFrame:
    """Run one chain, and return CmdStan's table with the warm-up first."""
    program = stan_program()
    design = np.column_stack([np.ones(len(table)), table.drop(columns=["lower", "upper"])])
    data = {"X": design.tolist(), "low": list(table["lower"]), "high": list(table["upper"])}
    # A start at zero with a wide sigma keeps every difference of Phi above zero.
    start = {"beta": [0] * 5, "sigma": 3}
    with TemporaryDirectory() as folder:
        Path(folder, "data.json").write_text(json.dumps({"N": len(table), **data}))
        Path(folder, "start.json").write_text(json.dumps(start))
        words = f"sample num_warmup={tune} num_samples={draws} save_warmup=1 random seed=1"
        output([program, *words.split(), "data", "file=data.json", "init=start.json"], cwd=folder)
        return pd.read_csv(Path(folder, "output.csv"), comment="#")


@cache
def stan_program() -> Path:
    """Compile the Stan model, and keep it in this environment for later runs."""
    home, folder = _setting("CMDSTAN"), Path(sys.prefix, "stan")
    folder.mkdir(exist_ok=True)
    # The copy keeps its date, so make compiles only after an edit.
    shutil.copy2(HERE / "intervals.stan", folder)
    output(["make", folder / "intervals"], cwd=home)
    return folder / "intervals"


def _setting(name: str) -> str:
    if not os.environ.get(name):
        raise NotInstalledError(f"{name} is not set")
    return os.environ[name]
