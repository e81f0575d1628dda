"""Compressed files, folders of Parquet, workbooks, and the files of SPSS, Stata and SAS."""

import datetime as dt
import zipfile

import fsspec
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter
import xlwt

from coarse_pp.data.tables import read_table, source, workbook
from coarse_pp.errors import DataError
from coarse_pp.formula.reader import read_dataset

TABLE = {"site": ["a", "b", "b"], "y": [0.5, 2.0, 7.0]}
TEXT = "site,y\na,0.5\nb,2\nb,7\n"


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst", "zip"])
def test_a_compressed_file(tmp_path, monkeypatch, suffix):
    with fsspec.open(path := tmp_path / f"t.csv.{suffix}", "wb", compression="infer") as file:
        file.write(TEXT.encode())
    assert read_table(path).to_dict("list") == TABLE
    with monkeypatch.context() as patch, pytest.raises(DataError, match="once decompressed"):
        patch.setattr(source, "MOST_BYTES", 10)
        read_table(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(DataError, match="cannot be decompressed"):
        read_table(path)


def test_a_zip_must_hold_one_table(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "t.zip", "w") as archive:
        for name in ["README.txt", "__MACOSX/._t.csv", "data/t.csv"]:
            archive.writestr(name, TEXT if name == "data/t.csv" else "About the data")
    assert read_table(path).to_dict("list") == TABLE
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("old.csv", TEXT)
    with pytest.raises(DataError, match=r"'data/t.csv' and 'old.csv'"):
        read_table(path)


@pytest.mark.parametrize("name", ["a::b", "t[1]", "t*", "memory://t"])
def test_a_name_is_only_a_local_path(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "memory:").mkdir()
    (tmp_path / "t1.csv").write_text("other\n1\n")
    (tmp_path / f"{name}.csv").write_text(TEXT)
    (tmp_path / name).mkdir()
    (tmp_path / name / "part.parquet").write_bytes(pd.DataFrame(TABLE).to_parquet())
    assert read_table(f"{name}.csv").to_dict("list") == read_table(name).to_dict("list") == TABLE


def test_parquet_that_holds_passed_through_cells_is_typed_again(tmp_path):
    table = pa.table({"y": ["1.10", "NA", "2"], "n": [1, 2, 3]})
    pq.write_table(table, path := tmp_path / "t.parquet")
    assert list(read_table(path)["y"]) == ["1.10", "NA", "2"]
    pq.write_table(table.replace_schema_metadata({"coarse_pp": "cells"}), path)
    np.testing.assert_array_equal(read_table(path)["y"], [1.1, np.nan, 2])


def test_a_folder_of_parquet_with_partitions(tmp_path):
    pd.DataFrame(TABLE).to_parquet(tmp_path, partition_cols=["site"])
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "README.md").write_text("About the data")
    assert read_table(tmp_path).to_dict("list") == TABLE


def test_parquet_parts_may_differ_in_their_types(tmp_path):
    with pytest.raises(DataError, match="no Parquet files"):
        read_table(tmp_path)
    pd.DataFrame({"y": [1]}).to_parquet(tmp_path / "0.parquet")
    pd.DataFrame({"y": [2.5], "flag": ["<"]}).to_parquet(tmp_path / "1.parquet")
    assert read_table(tmp_path).fillna("").to_dict("list") == {"y": [1, 2.5], "flag": ["", "<"]}


@pytest.fixture
def sheet(tmp_path):
    def read(rows, formats=(), merged=(), others=()):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cell, code in dict(formats).items():
            book.active[cell].number_format = code
        for cells in merged:
            book.active.merge_cells(cells)
        for name, lines in dict(others).items():
            other = book.create_sheet(name, 0)
            for line in lines:
                other.append(line)
        book.save(tmp_path / "t.xlsx")
        return read_table(tmp_path / "t.xlsx")

    return read


def test_merged_cells_show_their_value_throughout(sheet):
    rows = [
        ["Wells"],
        ["site", "Range"],
        [None, "low", "high"],
        ["a", 1, 2],
        [None, 5],
        ["b", 3, 9],
    ]
    table = sheet(
        [*rows, ["* measured twice"]], merged=["A1:C1", "A2:A3", "B2:C2", "A4:A5", "B5:C5", "A7:C7"]
    )
    assert table.to_dict("list") == {"site": ["a", "a", "b"], "low": [1, 5, 3], "high": [2, 5, 9]}


def test_a_table_away_from_the_corner_and_sheets_of_notes(sheet):
    rows = [[], [None, "site", "y"], *([None, *row] for row in zip(*TABLE.values(), strict=True))]
    others = {"Notes": [["Batch", 17]], "Sheet2": [["Sampled in spring."], ["Ask the lab."]]}
    assert sheet(rows, others=others).to_dict("list") == TABLE


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ('"<"0.00', "<0.05"),
        (r"\<0.00", "<0.05"),
        ('"< "General', "< 0.05"),
        ('[Red]"≥"0.00', "≥0.05"),
        ('0.00" U"', "0.05 U"),
        ('"ND"', "ND"),
        ('[<0.1]"<0.1";0.00', "<0.1"),
        ('"<"0%', "<5%"),
        ('[<0.01]"<0.01";0.00', 0.05),
        ('0.00;"<"0.00', 0.05),
        ('0.0" mg/L"', 0.05),
        ('_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', 0.05),
    ],
)
def test_a_number_format_that_makes_a_bound(sheet, code, shown):
    assert list(sheet([["y"], [0.05], [1.234]], {"A2": code})["y"]) == [shown, 1.234]


def test_a_stray_cell_far_away_is_named(sheet, monkeypatch):
    monkeypatch.setattr(workbook, "_MOST_CELLS", 100)
    with pytest.raises(DataError, match="reaches row 3 and column 41"):
        sheet([["y"], [1], [None] * 40 + ["x"]])


def test_an_old_workbook_has_its_formats_read(tmp_path):
    book = xlwt.Workbook()
    cells = book.add_sheet("data")
    cells.write(1, 1, "y")
    cells.write(2, 1, 0.05, xlwt.easyxf(num_format_str='"<"0.00'))
    cells.write(3, 1, 0.25)
    book.save(tmp_path / "t.xls")
    assert read_table(tmp_path / "t.xls").to_dict("list") == {"y": ["<0.05", 0.25]}


def test_percentages_beside_typed_values_are_read_as_shown(sheet):
    formats = {"A2": "0%", "A3": "0.0%"}
    assert list(sheet([["y"], [0.12], [0.075], ["<5"]], formats)["y"]) == ["12%", "7.5%", "<5"]
    assert list(sheet([["y"], [0.12], [0.075]], formats)["y"]) == [0.12, 0.075]


def test_a_formula_with_no_saved_value_stops_a_fit_that_uses_it(sheet):
    table = sheet([["low", "high"], [1, 2], [3, "=A3*2"]])
    assert len(read_dataset("low ~ 1", table).observed) == 2
    with pytest.raises(DataError, match="'high', row 3 holds a formula"):
        read_dataset("interval(low, high) ~ 1", table)


@pytest.mark.parametrize("saved", [6, 0])
def test_a_formula_gives_its_saved_value_unless_that_is_a_placeholder(tmp_path, saved):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        cells = book.add_worksheet()
        cells.write_column("A1", ["y", 3])
        cells.write_formula("A3", "=A2*2", None, saved)
    table = read_table(tmp_path / "t.xlsx")
    assert list(table["y"]) == [3, 6] if saved else "formula" in table.attrs["doubts"]["y"]


def test_a_workbook_keeps_dates_and_durations(sheet):
    day, span = dt.datetime(2021, 3, 4), dt.timedelta(hours=36)
    rows = [["day", "span", "mixed"], [day, span, day], [None, dt.time(6), "5 March 2021"]]
    table = sheet(rows)
    assert [each.kind for each in table.dtypes] == ["M", "m", "O"]
    assert list(table["day"]) == [day, pd.NaT]
    assert list(table["span"]) == [span, dt.timedelta(hours=6)]
    assert list(table["mixed"]) == [day.date(), "5 March 2021"]


@pytest.fixture(params=["sav", "dta"])
def labelled(request, tmp_path):
    def read(codes, labels, **options):
        path = tmp_path / f"t.{request.param}"
        frame = pd.DataFrame({"y": codes, "t": np.arange(len(codes)) + 1.5})
        getattr(pyreadstat, f"write_{request.param}")(
            frame, path, variable_value_labels={"y": labels}
        )
        return read_table(path, **options)

    return read


BANDS = {1: "Under $10,000", 2: "$10,000 to $20,000", 3: "Over $20,000"}


def test_bands_are_read_by_their_labels(labelled):
    observed = read_dataset("y ~ 1", labelled([2, 1, 3], BANDS)).observed
    assert list(observed.lower) == [10_000, -np.inf, 20_000]
    assert list(observed.upper) == [20_000, 10_000, np.inf]
    assert list(labelled([2, 1, 3], BANDS, value_labels=False)["y"]) == [2, 1, 3]
    with pytest.raises(DataError, match=r"no label is given for 9 \(see row 2\)"):
        read_dataset("y ~ 1", labelled([2, 9, 3], BANDS))


def test_a_labelled_factor_keeps_the_order_of_its_codes(labelled):
    column = labelled([10, 1, 2], {1: "low", 2: "medium", 10: "high"})["y"]
    assert list(column) == ["high", "low", "medium"]
    assert list(column.cat.categories) == ["low", "medium", "high"]


def test_a_few_labelled_codes_are_never_read_as_numbers(labelled):
    table = labelled([34, 97, 99, 50], {97: "97 or more", 99: "Refused"})
    assert list(read_dataset("y ~ 1", table, missing="Refused").observed.upper) == [34, np.inf, 50]
    with pytest.raises(DataError, match="97 or more"):
        read_dataset("t ~ y", table)


@pytest.mark.parametrize("labels", [("Censored", "Relapse"), ("No", "Yes"), ("Well", "Died")])
def test_a_labelled_event(labelled, labels):
    table = labelled([1, 0], dict(enumerate(labels)))
    assert list(read_dataset("surv(t, y) ~ 1", table).observed.upper) == [1.5, np.inf]


def test_spss_missing_codes_are_missing_unless_they_are_bounds(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"y": [3, -9, -7, -1], "day": dt.date(2021, 3, 4)}),
        tmp_path / "t.zsav",
        compress=True,
        missing_ranges={"y": [{"lo": -9, "hi": -1}]},
        variable_value_labels={"y": {-9: "Refused", -1: "<0.5"}},
    )
    table = read_table(tmp_path / "t.zsav")
    assert list(table["y"].fillna("")) == [3, "", "", "<0.5"]
    assert table["day"].dtype.kind == "M"


def test_stata_missing_codes(tmp_path):
    frame, path = pd.DataFrame({"y": [1.5, "a", "z", np.nan]}, dtype=object), tmp_path / "t.dta"
    pyreadstat.write_dta(frame, path, missing_user_values={"y": ["a", "z"]})
    np.testing.assert_array_equal(
        read_table(path)["y"].to_numpy(), [1.5, *[np.nan] * 3], strict=True
    )


@pytest.mark.parametrize(("suffix", "writer"), [("xpt", "write_xport"), ("por", "write_por")])
def test_transport_files(tmp_path, suffix, writer):
    getattr(pyreadstat, writer)(pd.DataFrame(TABLE), path := tmp_path / f"t.{suffix}")
    assert read_table(path).rename(columns=str.lower).to_dict("list") == TABLE


@pytest.mark.parametrize("suffix", ["sav", "por", "dta", "sas7bdat", "xpt"])
def test_a_damaged_statistical_file_is_named(tmp_path, suffix):
    (path := tmp_path / f"t.{suffix}").write_text(TEXT)
    with pytest.raises(DataError, match=f"t.{suffix} cannot be read"):
        read_table(path)
