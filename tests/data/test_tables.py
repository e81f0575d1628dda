import os
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coarse_pp.data.files import atomic_write
from coarse_pp.data.tables import read_table
from coarse_pp.errors import DataError

CLEAN = "lower,upper,site\n0.5,1250.5,a\n,2,b\n3,inf,None\n"
EXPECTED = {"lower": [0.5, np.nan, 3], "upper": [1250.5, 2, np.inf], "site": ["a", "b", "None"]}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_table(path, **options)

    return read


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet", "categories"])
def test_the_two_ways_to_save_an_accent_give_one_level(tmp_path, kind):
    table = pd.DataFrame({"site": ["Orl\u00e9ans", "Orle\u0301ans", None, "m\u00b2"], "x": 1})
    if kind == "categories":
        table, kind = table.astype({"site": "category"}), "parquet"
    path = tmp_path / f"table.{kind}"
    getattr(table, f"to_{kind}".replace("xlsx", "excel"))(path, index=False)
    counts = read_table(path)["site"].value_counts()
    assert counts.to_dict() == {"Orl\u00e9ans": 2, "m\u00b2": 1}


def assert_clean(table):
    np.testing.assert_equal(table.to_dict("list"), EXPECTED)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n") + ",,\n",
        CLEAN.replace("1250.5", '"1,250.5"'),
        CLEAN.replace("1250.5", "\uff11\uff12\uff15\uff10\uff0e\uff15"),
        CLEAN.replace("\n,2", "\nN/A,+2").replace("inf", "Infinity"),
        CLEAN.replace("\n,2", "\n.,2e0").replace("inf", "∞"),
        CLEAN.replace("\n3", "\nlower,upper,site\n3"),
        CLEAN.replace("site\n", "site\n(mg),(mg),\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Wells, 2024\nExported by the lab,,\n\n" + CLEAN,
        "Wells, springs, rivers\n\n" + CLEAN,
        "lower;upper;site\n0,5;1.250,5;a\nNA;2;b\n3;Inf;None\n",
        "lower;upper;site\n0,5;1\u202f250,5;a\n;2;b\n3;Inf;None\n",
        'lower,upper,site\n"0,5","1250,5",a\n,2,b\n3,inf,None\n',
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_table(read, text):
    assert_clean(read(text))


def test_rows_keep_their_line_numbers(read):
    assert list(read('Title\n\ny,note\n1,"two\nlines"\n\n2,b\n').index) == [4, 7]


@pytest.mark.parametrize("cells", [["ND", "<0.05", "0.3"], ["Na", "K", "-"], ["None", "1", "2"]])
def test_text_stays_text(read, cells):
    assert list(read("\n".join(["y", *cells]))["y"]) == cells


def test_whole_numbers_and_truth_values_keep_their_types(read):
    table = read("id,dead\n9007199254740993,TRUE\n−2,false\n")
    assert table.to_dict("list") == {"id": [9007199254740993, -2], "dead": [True, False]}
    assert table["dead"].dtype == bool


@pytest.mark.parametrize(
    ("text", "options", "value"),
    [
        ("y,x\n1.234,1\n", {}, 1.234),
        ("y;x\n1.234;0,5\n", {}, 1234),
        ("y;x\n1,234;0,5\n", {}, 1.234),
        ("y;x\n1,234;1\n", {"decimal": "."}, 1234),
        ("y;x\n1,234;1\n", {"decimal": ","}, 1.234),
        ("y\n1,5\n2,25\n", {}, 1.5),
        ("y,2020,2021\n1,2,3\n", {"header_row": 1}, 1),
        ("y x\n1  2\n", {"separator": " "}, 1),
        ("y,é\n1,2\n".encode("utf-16"), {"encoding": "utf-16"}, 1),
    ],
)
def test_the_file_or_an_option_settles_a_doubt(read, text, options, value):
    assert read(text, **options)["y"].iloc[0] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y,x\n1,2\n1,5,2\n3,4\n", "Row 3 has 3 cells"),
        ("y,x,z\n1,2,\n1,5,2,\n3,4,5\n", "Row 3 has 4 cells"),
        ("y,x\n1,2\n5\n3,4\n", "Row 3 has 1 cell,"),
        ("y,x\n1,5,2\n2,5,3\n", "Row 2 has 3 cells"),
        ("1,2\n3,4\n", "Row 1 .* not column names"),
        ('y,x\n1,"a\n2,b\n', "Row 2 .* quotes"),
        ("site,y\na,1\nb,2\nTotal,4\n", "Row 4 is marked 'Total'"),
        ("site,y\na,1.3\nb,2.4\nLOD,0.5\n", "Row 4 is marked 'Lod'"),
        ("y,x\n", "no rows"),
        ("\n \n", "empty"),
        (bytes(range(256)), "--encoding"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


@given(st.lists(st.floats(allow_nan=False), min_size=1), st.sampled_from([",.", ";,", "\t."]))
def test_floats_round_trip_exactly(tmp_path_factory, values, marks):
    path = tmp_path_factory.mktemp("floats") / "table.csv"
    pd.DataFrame({"y": values, "x": 0.5}).to_csv(path, sep=marks[0], decimal=marks[1])
    assert list(read_table(path)["y"]) == values


def test_a_workbook_gives_the_clean_table_with_its_row_numbers(tmp_path):
    rows = [[], ["Wells"], [], list(EXPECTED), [0.5, 1250.5, "a"], [], [None, " 2", "b"]]
    table = read_table(workbook(tmp_path / "t.XLSX", data=[*rows, [3, "Inf", "None"]]))
    assert_clean(table)
    assert list(table.index) == [5, 7, 8]


def test_a_workbook_with_several_sheets_needs_a_choice(tmp_path):
    path = workbook(
        tmp_path / "t.xlsx", old=[["y"], [1]], new=[["y", "z"], [1.234, 5], [2, "#REF!"]]
    )
    with pytest.raises(DataError, match=r"'old' and 'new'.*--sheet"):
        read_table(path)
    with pytest.raises(DataError, match="Did you mean 'new'"):
        read_table(path, sheet="New")
    assert read_table(path, sheet="new").to_dict("list") == {"y": [1.234, 2], "z": ["5", "#REF!"]}


def test_parquet_keeps_a_named_index_and_reads_decimals(tmp_path):
    frame = pd.DataFrame({"site": ["a", "b"], "y": [Decimal("0.1"), Decimal("2.5")]})
    frame.set_index("site").to_parquet(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet")
    assert table.to_dict("index") == {1: {"site": "a", "y": 0.1}, 2: {"site": "b", "y": 2.5}}


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(DataError, match=f"{name} cannot be read"):
        read_table(tmp_path / name)


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert os.listdir(tmp_path) == ["out"]


def test_a_written_file_has_ordinary_permissions_or_keeps_its_own(tmp_path):
    plain, new, private = (tmp_path / name for name in ["plain", "new", "private"])
    plain.touch()
    private.touch(0o600)
    private_mode = private.stat().st_mode
    for path in [new, private]:
        with atomic_write(path) as scratch:
            scratch.write_text("text")
        assert path.read_text() == "text"
    assert (new.stat().st_mode, private.stat().st_mode) == (plain.stat().st_mode, private_mode)
