"""What lies around a table in a CSV file or a workbook."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tabpfn_ext import read_table

RANDOM = np.random.default_rng(0)
ROWS = [[["Paris", "Rome"][i % 2], int(RANDOM.integers(9)), i * 0.75] for i in range(30)]
TABLE = [["town", "rooms", "y"], *ROWS]
SUMS = [sum(row[at] for row in ROWS) for at in (1, 2)]


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


@pytest.fixture(params=["t.csv", "padded.csv", "t.xlsx"])
def read(request, tmp_path):
    def read(rows):
        path = tmp_path / request.param
        if path.suffix == ".xlsx":
            workbook(rows).save(path)
        else:
            rows = [(row + [""] * 3)[:3] for row in rows] if path.stem == "padded" else rows
            path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        return read_table(path, "y")

    return read


@pytest.mark.parametrize(
    "below",
    [
        [["Grand total", "", SUMS[1]]],
        [["", *SUMS]],
        [["Yhteensä", *SUMS], [], ["Source: the town hall"]],
        [["Total", *SUMS], ["Average", 4.1, 10.9]],
        [["Average", round(SUMS[0] / 30, 1), round(SUMS[1] / 30, 1)]],
        [["Sum", *SUMS], ["Min", 0, 0], ["Max", 8, 21.75]],
        [[], ["Notes"], ["1. Rents are in euros"], ["2. Rooms as of 2024"]],
    ],
)
def test_what_is_below_the_table_is_left_out(read, below):
    with pytest.warns(UserWarning, match="below the table"):
        table = read(TABLE + below)
    pd.testing.assert_frame_equal(table, read(TABLE))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "last",
    [
        ["Rome", "", ""],
        ["Lyon", "", ""],
        ["New York", "", 3.5],
        ["Oslo", 900, 1e6],
        ["Average", 2, 5],
        ["Max", 4, SUMS[1] / 30],
    ],
)
def test_an_unusual_last_row_is_a_row(read, last):
    assert read([*TABLE, last])["town"].iloc[-1] == last[0]


def test_a_huge_cell_is_read(tmp_path):
    cells = ["a b " * 50_000 + "c" if row == 150 else "w" for row in range(300)]
    pd.DataFrame({"t": cells, "y": [0, 1] * 150}).to_csv(tmp_path / "t.csv", index=False)
    assert read_table(tmp_path / "t.csv", "y")["t"].tolist() == cells


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("stray", ["XFD5", "XFD40", "XFD1048576"])
def test_a_far_stray_cell_changes_nothing(tmp_path, stray):
    book = workbook(TABLE)
    book.save(tmp_path / "clean.xlsx")
    book.active[stray] = book.create_sheet("notes")[stray] = "x"
    book.save(tmp_path / "t.xlsx")
    tables = (read_table(tmp_path / name, "y") for name in ("t.xlsx", "clean.xlsx"))
    pd.testing.assert_frame_equal(*tables)


def test_a_merged_title_stays_a_title_and_a_total_needs_no_saved_value(tmp_path):
    book = workbook([["Rents"], *TABLE, ["Total", "=SUM(B3:B32)", "=SUM(C3:C32)"]])
    book.active.merge_cells("A1:C1")
    book.active.merge_cells("B3:B4")
    book.save(tmp_path / "t.xlsx")
    with pytest.warns(UserWarning, match="'Total'"):
        table = read_table(tmp_path / "t.xlsx", "y")
    assert table["rooms"].tolist() == [ROWS[0][1], ROWS[0][1], *(row[1] for row in ROWS[2:])]
