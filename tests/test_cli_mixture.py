"""The command ``mixture``."""

import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import coarse_pp as cp
from coarse_pp.cli import main

MICS = Path(__file__).parents[1] / "models/mic_mixture/data.csv"
COMMAND = ["mixture", str(MICS), "dilution(mic)", "--weights", "isolates", "--method", "mle"]


@pytest.mark.slow
def test_the_command_gives_the_librarys_answers(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    asked = ["--ecoff", "--quantile", "0.5", "--save", "fit.nc", "--output", "answers.csv"]
    assert main([*COMMAND, *asked, "--json"]) == 0
    fit = cp.fit_mixture("dilution(mic)", pd.read_csv(MICS), 2, weights="isolates", method="mle")
    expected = [fit.quantile(0.5, 0), fit.quantile(0.5, 1), fit.crossing(), fit.ecoff()]
    ends = ["estimate", "lower", "upper"]
    assert_allclose(pd.read_csv("answers.csv")[ends], pd.concat(expected)[ends], rtol=1e-5)
    assert len(json.loads(capsys.readouterr().out)["summary"]) == len(fit.summary())
    assert cp.load("fit.nc").loglik == pytest.approx(fit.loglik)
    assert len(list(tmp_path.glob("*.html"))) == 1


def test_a_refusal_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main([*COMMAND, "--components", "0"]) == 1
    assert "whole number from 1 to 20" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
