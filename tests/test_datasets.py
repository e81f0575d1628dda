"""The tables that come with the package."""

import pytest

import coarse_pp as cp
from coarse_pp.cli import main


@pytest.mark.parametrize("name", cp.datasets.names())
def test_a_table_has_the_rows_and_the_credit_that_it_says(name):
    about = cp.datasets.about(name)
    assert f"{len(cp.datasets.load(name)):,} " in about
    assert "\nData: " in about


@pytest.mark.parametrize("name", ["fan", "../data/income", None])
def test_another_name_is_refused(name):
    with pytest.raises(cp.DataError, match="fans"):
        cp.datasets.load(name)


def test_the_command_copies_a_table_and_spares_a_users_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fans.csv").write_text("mine")
    assert main(["dataset", "fans"]) == main(["dataset", "fans"]) == 0
    (copy,) = {*tmp_path.iterdir()} - {tmp_path / "fans.csv"}
    assert (tmp_path / "fans.csv").read_text() == "mine"
    assert copy.read_bytes() == cp.datasets.path("fans").read_bytes()
    assert main(["dataset"]) == 0
    assert "river_metals" in capsys.readouterr().out
