"""The line that a long call shows on a terminal."""

import io
import os
import signal
import threading
import time
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import coarse_pp as cp
from coarse_pp import progress
from coarse_pp.ops import boxes

TABLE = pd.DataFrame({"y": np.random.default_rng(0).normal(size=60), "g": np.arange(60) % 3})


def on_screen(monkeypatch, is_terminal=True):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(progress, "PAUSE", 0.001)
    return screen


@pytest.mark.parametrize(("is_terminal", "is_wanted"), [(True, True), (True, False), (False, True)])
def test_only_a_terminal_shows_progress_and_only_if_wanted(monkeypatch, is_terminal, is_wanted):
    screen = on_screen(monkeypatch, is_terminal)
    cp.fit_each("y ~ 1", TABLE, "g", family="normal", method="mle", progressbar=is_wanted)
    if not (is_terminal and is_wanted):
        assert not screen.getvalue()
        return
    *lines, last, _ = screen.getvalue().split("\r")
    assert all(line.startswith("coarse_pp fit_each: ") for line in lines)
    assert any("of 3 steps" in line for line in lines)
    assert last.isspace()


@pytest.fixture
def press_ctrl_c():
    """A background job inherits a shell's choice to ignore the signal, so listen for it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda delay: threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
    signal.signal(signal.SIGINT, before)


def test_a_fits_methods_show_progress_and_an_interrupt_clears_it(monkeypatch, press_ctrl_c):
    fit = cp.fit("y ~ 1", TABLE, family="normal", method="mle")
    screen = on_screen(monkeypatch)

    def interrupted(_):
        press_ctrl_c(0.1)
        time.sleep(30)

    with pytest.raises(KeyboardInterrupt):
        fit.derive(interrupted)
    *lines, last, _ = screen.getvalue().split("\r")
    assert lines[0].startswith("coarse_pp derive: ")
    assert last.isspace()


@pytest.mark.slow
def test_an_interrupt_inside_a_kernel_is_a_keyboard_interrupt(press_ctrl_c):
    corners = np.floor(np.random.default_rng(0).normal(size=(30_000, 7)) @ np.tri(7))
    cp.fit_gaussian(cp.Boxes(corners[:30, :3], corners[:30, :3] + 1), method="mle")
    press_ctrl_c(3)
    with pytest.raises(KeyboardInterrupt):
        cp.fit_gaussian(cp.Boxes(corners, corners + 1), method="mle")


def test_a_warning_points_at_the_users_line():
    with warnings.catch_warnings(record=True, action="always") as caught:
        cp.fit("y ~ g", TABLE.assign(g=TABLE.g.shift()), family="normal", method="mle")
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize("weights", [None, np.arange(7.0)])
def test_boxes_in_parts_have_the_masses_of_the_whole(monkeypatch, weights):
    lower, mean = np.random.default_rng(0).normal(size=(2, 7, 3))
    plan, cov = boxes.BoxPlan(lower, lower + 1), np.eye(3) + 1
    whole = plan.evaluate(mean, cov, weights)
    monkeypatch.setattr(boxes, "MOST_AT_ONCE", 800)
    for found, expected in zip(plan.evaluate(mean, cov, weights), whole, strict=True):
        assert_allclose(found, expected, rtol=1e-12)
