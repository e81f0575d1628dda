"""The command as a real process, on a copy of the package that has compiled nothing yet."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest

import coarse_pp as cp
from coarse_pp.cli.process import compilation_notice
from coarse_pp.kernels.jit import kernel

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="POSIX only")]

FIT = ["fit", "table.csv", "interval(lower, upper) ~ x", "--family", "normal", "--seed", "1"]
MLE = [*FIT, "--method", "mle"]
# Root ignores permissions unless it gives up the capabilities to do so.
WITHOUT_PRIVILEGE = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]


def install(folder):
    package = Path(cp.__file__).parent
    shutil.copytree(package, folder / "coarse_pp", ignore=shutil.ignore_patterns("__pycache__"))
    return folder


def workspace(folder, rows=200):
    folder.mkdir()
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    lower = np.floor(x + rng.normal(size=rows))
    table = pd.DataFrame({"x": x, "lower": lower, "upper": lower + 1})
    table.to_csv(folder / "table.csv", index=False)
    return folder


def start(site, folder, arguments, setup="", prefix=(), **variables):
    code = f"{setup}\nimport sys, coarse_pp.cli as c\n"
    code += f"assert c.__file__.startswith({str(site)!r})\nsys.exit(c.main())"
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_", "MPL"))}
    return subprocess.Popen(
        [*prefix, sys.executable, "-c", code, *arguments],
        cwd=folder,
        env=kept | {"PYTHONPATH": str(site)} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, status=0):
    try:
        output, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == status, errors
    assert "Traceback" not in errors
    return output, errors


@pytest.fixture(scope="module")
def raced(tmp_path_factory):
    """An installation after its first two runs, which started together, and what they printed."""
    root = tmp_path_factory.mktemp("raced")
    site = install(root / "site")
    processes = [start(site, workspace(root / name), MLE) for name in "ab"]
    return site, [finish(process) for process in processes]


def test_two_first_runs_share_a_cold_cache(raced):
    _, (first, second) = raced
    assert "Report: table-report.html" in first[0]
    assert first[0] == second[0]
    assert max(errors.count("compiling") for _, errors in (first, second)) == 1


def test_a_later_mle_on_new_data_compiles_nothing_and_skips_slow_imports(raced, tmp_path):
    setup = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    output, errors = finish(start(raced[0], workspace(tmp_path / "work", 300), MLE, setup))
    modules = set(output.splitlines()[-1].split())
    assert errors == ""
    assert "matplotlib" in modules
    assert not modules & {"pymc", "jax", "nutpie", "arviz_stats", "scipy.stats", "sklearn"}
    assert "pytensor.link.numba.dispatch" not in modules


@pytest.mark.parametrize(("home_mode", "method"), [(0o755, "mle"), (0o555, "nuts")])
def test_a_read_only_installation_works(tmp_path, home_mode, method):
    site, home, work = install(tmp_path / "site"), tmp_path / "home", workspace(tmp_path / "work")
    home.mkdir(home_mode)
    for folder, _, _ in os.walk(site):
        os.chmod(folder, 0o555)
    prefix = WITHOUT_PRIVILEGE if os.geteuid() == 0 else []
    if prefix and not shutil.which(prefix[0]):
        pytest.skip("root can write anywhere")
    process = start(site, work, [*FIT, "--method", method], prefix=prefix, HOME=str(home))
    _, errors = finish(process)
    assert (work / "table-report.html").read_text(encoding="utf-8").rstrip().endswith("</html>")
    assert not list(site.rglob("__pycache__"))
    is_cached = any(home.rglob("*.nbc"))
    assert is_cached == (home_mode == 0o755)
    assert ("NUMBA_CACHE_DIR" in errors) != is_cached


def test_code_that_is_never_cached_brings_no_advice_about_the_cache(capsys):
    with compilation_notice():
        numba.njit(lambda: 1)()
        assert capsys.readouterr().err == ""
        # Numba finds no cache for a function without a file.
        exec("def add(): return 2", names := {"__name__": "coarse_pp.kernels.jit"})
        kernel()(names["add"])()
        assert "NUMBA_CACHE_DIR" in capsys.readouterr().err


def announcing(module, function):
    """Return code that prints a line whenever a function is entered."""
    return (
        f"import {module}\noriginal = {module}.{function}\n"
        "def announce(*args, **options):\n"
        "    print('entered', flush=True)\n"
        "    return original(*args, **options)\n"
        f"{module}.{function} = announce"
    )


@pytest.mark.parametrize(
    ("arguments", "module", "function", "is_cold"),
    [
        (MLE, "numba.core.compiler", "compile_extra", True),
        (MLE, "coarse_pp.inference.newton", "maximise", False),
        (MLE, "coarse_pp.report.page", "render_report", False),
        ([*FIT, "--draws", "1000000"], "nutpie", "sample", False),
    ],
    ids=["compiling", "searching", "reporting", "sampling"],
)
def test_ctrl_c_stops_the_work_and_keeps_earlier_files(
    raced, tmp_path, arguments, module, function, is_cold
):
    work = workspace(tmp_path / "work", 50_000)
    (work / "old.html").write_text("earlier")
    arguments = [*arguments, "--report", "old.html", "--save", "fit.nc", "--summary", "rows.csv"]
    setup = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    site = install(tmp_path / "site") if is_cold else raced[0]
    process = start(site, work, arguments, setup + announcing(module, function))
    assert process.stdout.readline() == "entered\n"
    time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    _, errors = finish(process, 130)
    assert errors.endswith("coarse-pp: interrupted.\n")
    assert sorted(os.listdir(work)) == ["old.html", "table.csv"]
    assert (work / "old.html").read_text() == "earlier"


@pytest.mark.parametrize(
    "work",
    [
        "ctypes.CFUNCTYPE(None)(press)()\n    for _ in range(6000): time.sleep(0.01)",
        "try: press()\n    except KeyboardInterrupt: raise ImportError",
    ],
    ids=["dropped in a callback", "turned into another error"],
)
def test_an_interrupt_is_never_lost(raced, tmp_path, work):
    setup = (
        "import ctypes, signal, time, coarse_pp\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def press(): signal.raise_signal(signal.SIGINT)\n"
        f"def fit(*args, **options):\n    {work}\n"
        "coarse_pp.fit = fit"
    )
    _, errors = finish(start(raced[0], workspace(tmp_path / "work"), MLE, setup), 130)
    assert errors == "\ncoarse-pp: interrupted.\n"
