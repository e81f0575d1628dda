import numpy as np
import pytest

from benchmarks.speed import peers, table
from benchmarks.speed.__main__ import PAGE, README, select
from benchmarks.speed.boxes import _exact
from benchmarks.speed.measure import Measured
from benchmarks.speed.targets import BENCHMARKS
from benchmarks.speed.workloads import workload_d
from coarse_pp.kernels.boxes import BoxMass

NAMED = {each.name: each for each in BENCHMARKS}


@pytest.mark.parametrize(
    ("name", "ours", "peer", "ending"),
    [
        ("boxes-5", 1, 2, "2 times as fast |"),
        ("boxes-5", 2, 3, "1.5 times as fast | below the target of 2"),
        ("repeats", 3, 2, "1.5 times as much |"),
        ("repeats", 3, 1, "3 times as much | above the target of 2"),
        ("stan-a", 1, 1234, "1,230 times as fast |"),
    ],
)
def test_a_row_is_judged_in_its_own_direction(name, ours, peer, ending):
    row = NAMED[name], Measured(ours, peer)
    assert (table.line(*row) + table.shortfall(*row)).endswith(ending)


def test_the_readme_has_the_ratios_of_the_speed_page():
    assert README.read_text(encoding="utf-8") == table.with_headlines(README, PAGE)


def test_writing_keeps_the_other_rows_and_the_prose(tmp_path):
    page = tmp_path / "speed.md"
    page.write_text(f"Before\n{table.BEGIN}\n{table.END}\nAfter\n")
    lines = []
    for name, ours in ("boxes-5", 1), ("cores", 2), ("boxes-5", 3):
        lines.append(table.line(NAMED[name], Measured(ours, 6)))
        table.write(page, {name: lines[-1]})
    rows = "\n".join([table.HEADER, lines[1], lines[2]])
    expected = f"Before\n{table.BEGIN}\n\n{rows}\n\n{table.END}\nAfter\n"
    assert page.read_text(encoding="utf-8") == expected
    assert all(PAGE.read_text(encoding="utf-8").count(m) == 1 for m in (table.BEGIN, table.END))


def test_rows_are_chosen_by_name_or_first_word():
    assert [each.name for each in select(["stan", "boxes-5"])] == ["stan-a", "boxes-5"]
    assert select(["stan-b"]) == [NAMED["stan-b"]]
    with pytest.raises(SystemExit, match="No benchmark is named box"):
        select(["box"])


def test_a_missing_peer_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CMDSTAN", raising=False)
    with pytest.raises(peers.NotInstalledError, match="survival::survreg"):
        peers.r_script("survreg", "survival", "survreg")
    with pytest.raises(peers.NotInstalledError, match="CMDSTAN"):
        peers.stan_program()


def test_the_reference_for_boxes_matches_the_bivariate_rule():
    lower = workload_d(20, 2)
    expected = BoxMass(lower, lower + 1)(np.zeros(2), (np.eye(2) + 1) / 2)
    for found, wanted in zip(_exact(lower), expected[:2], strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-7)
