import csv
import gzip
import io
import unicodedata
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tabpfn_ext.datasets import arff_files, csv_files, limits
from tabpfn_ext.datasets.benchmarks import load_benchmark
from tabpfn_ext.datasets.loading import TableError, load_dataset

N = 24
FRAME = pd.DataFrame(
    {
        "active": [i % 3 == 0 for i in range(N)],
        "amount": [(i - 5) * 1234.5 for i in range(N)],
        "city": [["São Paulo", "Paris, TX", "NA"][i % 3] for i in range(N)],
        "day": [date(2024, 1, 1) + timedelta(9 * i) for i in range(N)],
        "ratio": [1 + i / 8 for i in range(N)],
        "label": ["yes", "no"] * (N // 2),
    }
)


def as_csv(sep=",", quoting=csv.QUOTE_MINIMAL, **writers):
    columns = {name: FRAME[name].map(write) for name, write in writers.items()}
    return FRAME.assign(**columns).to_csv(sep=sep, quoting=quoting, index=False)


def one_column(cells, labels=None, sep=","):
    text = io.StringIO()
    labels = labels or [["a", "b"][i % 2] for i in range(len(cells))]
    csv.writer(text, delimiter=sep).writerows([("x", "label"), *zip(cells, labels, strict=True)])
    return text.getvalue()


def load_path(path, target="label"):
    return load_dataset(load_benchmark(str(path), registered={}, target=target).tasks[0], None)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def load(content, name="t.csv", target="label"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_path(folder / name, target)

    return load


CLEAN = as_csv()
EUROPEAN = str.maketrans(",.", ".,")
SAME_TABLE = {
    "byte-order mark": "\ufeff" + CLEAN,
    "old line ends": CLEAN.replace("\n", "\r"),
    "empty rows": CLEAN.replace("\n", "\r\n\n  \n,,,,,\n"),
    "title": "Label\n\n" + CLEAN,
    "padded title": "Customers,,,,,\nlabel,churn,,,,\n,,,,,\n" + CLEAN,
    "excel hint": "sep=;\n" + as_csv(";"),
    "tabs": as_csv("\t"),
    "bars": as_csv("|"),
    "quotes and spaces": as_csv(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "target spelt otherwise": CLEAN.replace("label", " LABEL "),
    "column order": FRAME.iloc[:, ::-1].to_csv(index=False),
    "row numbers": FRAME.to_csv(),
    "id column": FRAME.to_csv(index_label="CustomerId"),
    "split accents": unicodedata.normalize("NFD", CLEAN[:200]) + CLEAN[200:],
    "look-alikes": CLEAN.replace("o P", "o\u00a0P").replace("5", "\uff15", 9),
    "code block": f"```csv\n{CLEAN}```\n",
    "thousands": as_csv(amount="{:,}".format),
    "accounting": as_csv(amount=lambda x: f"(${-x:,})" if x < 0 else f"${x:,}"),
    "decimal commas": as_csv(
        ";",
        amount=lambda x: f"{x:,}".translate(EUROPEAN),
        ratio=lambda x: f"{x:.3f}".translate(EUROPEAN),
    ),
    "booleans": as_csv(active=lambda x: str(x).upper()),
    "day first": as_csv(day="{:%d/%m/%Y}".format),
    "month first": as_csv(day="{:%m/%d/%y}".format),
    "month names": as_csv(day="{:%d %b %Y}".format),
    "American month names": as_csv(day="{:%B %d, %Y}".format),
    "units": as_csv(amount="{} kg".format, ratio="{}km/h".format),
    "other currencies": as_csv(amount="CHF {}".format, ratio="{} \u20b9".format),
    "Excel on Windows": CLEAN.encode("cp1252"),
    "Excel's Unicode text": as_csv("\t").encode("utf-16"),
    "a separator after the header alone": CLEAN.replace("\n", ",\n", 1),
    "R's row names": FRAME.to_csv(sep="\t", index_label=False),
    "time zone": as_csv(day="{}T02:00:00+02:00".format),
}


def test_a_clean_csv_gives_its_values(load, monkeypatch):
    monkeypatch.setattr(csv_files, "BLOCK_BYTES", 30)
    table = load(CLEAN)
    assert table.features["amount"].tolist() == FRAME["amount"].tolist()
    assert table.features["day"].dt.date.tolist() == FRAME["day"].tolist()
    assert list(table.features.select_dtypes("category")) == ["city"]
    assert table.features["active"].tolist() == FRAME["active"].astype(float).tolist()
    assert table.features["city"].tolist() == FRAME["city"].tolist()
    assert [table.classes[code] for code in table.labels] == FRAME["label"].tolist()
    assert table.notes == ()


@pytest.mark.parametrize("name", SAME_TABLE)
def test_a_csv_as_people_save_it_gives_the_clean_table(load, name):
    assert load(SAME_TABLE[name]).fingerprint(0) == load(CLEAN).fingerprint(0)


def test_workbooks_and_compressed_files_give_the_clean_table(load):
    expected, book = load(CLEAN).fingerprint(0), io.BytesIO()
    with pd.ExcelWriter(book) as sheets:
        pd.DataFrame({"Read me": range(100)}).to_excel(sheets, sheet_name="Notes")
        FRAME.to_excel(sheets, sheet_name="Data", startrow=2, startcol=1, index=False)
    assert load(book.getvalue(), "t.xlsx").fingerprint(0) == expected
    assert load(gzip.compress(CLEAN.encode()), "t.csv.gz").fingerprint(0) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_an_accent_far_down_the_file_is_read(load, encoding):
    cells = [*["Paris", "Rome"] * 1000, "Köln"]
    assert load(one_column(cells).encode(encoding)).features["x"].tolist() == cells


def test_lines_are_counted_across_blocks_and_skipped_rows(load, monkeypatch):
    monkeypatch.setattr(csv_files, "BLOCK_BYTES", 30)
    rows = "".join(f"{i / 7},a\n \n\n{i / 9},b\n" for i in range(300))
    assert "'oops' in line 1202" in load(f"x,label\n{rows}oops,a\n").notes[0]
    with pytest.raises(TableError, match="Line 6 has 1 cells"):
        load(f"x,label\n1,a\n2,b\n3,a\n4,b\nshort\n{rows}")


@pytest.mark.parametrize(
    ("sep", "cell", "beside", "number"),
    [
        (",", "1.125", "10,20", 1.125),
        (",", "1.125", "0,5", None),
        (",", "1.125", "1.000,5", 1125),
        (",", "1,125", "2.5", 1125),
        (",", "1,125", "0,5", 1.125),
        (",", "1,125", "1,2", None),
        (";", "1.125", "1,2", None),
        (";", "1.125", "0,5", 1125),
        (";", "1.125", "2.5", 1.125),
        (";", "1,125", "1,2", 1.125),
        ("\t", "1.125", "1,2", 1.125),
        ("\t", "1,125", "7", None),
    ],
)
def test_a_doubtful_mark_is_settled_by_other_columns_or_refused(load, sep, cell, beside, number):
    frame = pd.DataFrame({"x": cell, "y": beside, "label": ["a", "b"] * 2})
    content = frame.to_csv(sep=sep, index=False)
    if number:
        assert load(content).features["x"][0] == number
    else:
        with pytest.raises(TableError, match="decimals or thousands"):
            load(content)


def test_a_declared_two_digit_year(load):
    arff = '@relation r\n@attribute t date "d MMM yy"\n@attribute label {a,b}\n@data\n'
    table = load(arff + "'1 Feb 58',a\n'1 Feb 05',b\n" * 2, "t.arff")
    assert table.features["t"].dt.year.tolist() == [1958, 2005] * 2


def test_rs_bare_na_is_missing_in_any_encoding(load):
    rows = '"x","label"\n' + '"Köln","a"\nNA,"b"\n"NA","a"\n' * 2
    assert load(rows.encode("cp1252")).features["x"].cat.codes.tolist() == [0, -1, 1] * 2


@pytest.mark.parametrize("block", [5, 17, 40, 2**20])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_blocks_may_end_anywhere(load, monkeypatch, block, end):
    monkeypatch.setattr(csv_files, "BLOCK_BYTES", block)
    rows = ['"a","one\ntwo"', '"b",NA', "", '"a","NA"', '"b","x,NA,y"'] * 3
    table = load(end.join(['"label","x"', *rows]))
    cells = table.features["x"].cat.add_categories("gap").fillna("gap")
    assert cells.tolist() == ["one\ntwo", "gap", "NA", "x,NA,y"] * 3


def test_a_cell_may_hold_a_line_break(load):
    cells = ["one,\ntwo", 'a "b"'] * 2
    assert load(one_column(cells)).features["x"].tolist() == cells


def test_a_data_row_is_not_taken_for_the_header(load):
    with pytest.raises(TableError, match="Name the column to predict"):
        load("x,kind\n1,class\n2,other\n3,class\n", target=None)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([0.5, 1.25, 2] * 3, [0.5, 1.25, 2] * 3),
        ([i % 30 for i in range(90)], [i % 30 for i in range(90)]),
        ([f"${1000 + i:,}.50" for i in range(30)], [1000.5 + i for i in range(30)]),
    ],
)
def test_a_quantity_as_the_target_is_regression(load, labels, expected):
    table = load(one_column(np.arange(len(labels)) ** 2, labels))
    assert (table.type, table.classes) == ("regression", ())
    assert table.labels.tolist() == expected
    assert "this is regression" in table.notes[0]


@pytest.mark.parametrize("rows", [30, 300, 5000])
@pytest.mark.parametrize(
    ("values", "type"),
    [
        (range(18, 66), "regression"),
        (range(101), "regression"),
        ([f"${price}" for price in range(100, 600, 100)], "regression"),
        ([f"{weight} kg" for weight in (1, 2, 3)], "regression"),
        (range(12), "multiclass"),
        ([200, 404, 500], "multiclass"),
        ([0, 1], "binary"),
    ],
)
def test_a_targets_type_is_announced_and_does_not_depend_on_the_length(load, values, type, rows):
    random = np.random.default_rng(0)
    table = load(one_column(random.normal(size=rows), random.choice(values, rows).tolist()))
    assert table.type == type
    assert "--type" in table.notes[0]


def test_classes_that_are_numbers_are_in_their_order(load):
    labels = [10, 2, -1, 1] * 10
    table = load(one_column(np.arange(40) / 7, labels))
    assert table.classes == ("-1", "1", "2", "10")
    assert [int(table.classes[code]) for code in table.labels] == labels


def test_a_rare_word_among_classes_is_a_class_and_among_amounts_a_gap(load):
    x = np.arange(61) / 7
    assert load(one_column(x, [*"123" * 20, "other"])).classes == ("1", "2", "3", "other")
    table = load(one_column(x, [*(x[1:] + 0.5), "pending"]))
    assert len(table.labels) == 60 and "'pending' in line 62" in table.notes[0]


def test_the_type_settles_it(tmp_path):
    def load(labels, type):
        (tmp_path / "t.csv").write_text(one_column(np.arange(len(labels)) ** 2, labels))
        (task,) = load_benchmark(str(tmp_path / "t.csv"), registered={}, type=type).tasks
        return load_dataset(task, None)

    assert load([1, 2, 3] * 4, None).classes == ("1", "2", "3")
    assert load([1, 2, 3] * 4, "regression").labels.tolist() == [1, 2, 3] * 4
    assert load([0.5, 1.5, 2] * 4, "classification").classes == ("0.5", "1.5", "2")
    with pytest.raises(TableError, match=r"'low'.*not a number"):
        load(["low", "high"] * 4, "regression")
    with pytest.raises(TableError, match="3 classes; the binary limit is 2"):
        load([1, 2, 3] * 4, "binary")


def test_what_is_left_out_is_said(load):
    table = load(
        "Customers\n" + FRAME.assign(paid=np.arange(N) ** 2, shop_id=1).to_csv(index_label="id")
    )
    assert {"paid", "shop_id"} < set(table.features)
    assert table.notes == (
        "The first row of data is line 3 of t.csv.",
        "Left out columns that only name the rows: 'id'. --keep restores a column.",
    )


def test_the_three_formats_give_one_table(load, monkeypatch):
    monkeypatch.setattr(arff_files, "CHUNK_CELLS", 30)
    arff = (
        "@RELATION r\n@ATTRIBUTE active string\n@attribute\tamount\tinteger\n"
        "@attribute city {NA,'São Paulo','Paris, TX',unused}\n@attribute 'day' date 'yyyy-MM-dd'\n"
        "@attribute ratio real\n@attribute outcome {yes,no}\n@data\n% a comment\n"
    ) + FRAME.to_csv(header=False, index=False, quoting=csv.QUOTE_NONNUMERIC)
    expected = load(CLEAN).fingerprint(0)
    assert load(arff, "t.ARFF", target=None).fingerprint(0) == expected
    indexed = FRAME.set_axis(np.arange(N) ** 2)
    assert load(indexed.to_parquet(), "t.parquet", target=None).fingerprint(0) == expected


def test_parquet_types(load):
    frame = pd.DataFrame(
        {
            "code": pd.Categorical([3, 1, None, 3]),
            "count": pd.array([1, None, 3, 4], "Int64"),
            "flag": pd.array([True, None, False, True], "boolean"),
            "wait": pd.to_timedelta([1, 2, None, 4], "min"),
            "label": [True, False] * 2,
        }
    )
    table = load(frame.to_parquet(), "t.parquet")
    assert table.features["code"].cat.categories.tolist() == ["1", "3"]
    np.testing.assert_array_equal(table.features["flag"], [1, np.nan, 0, 1])
    np.testing.assert_array_equal(table.features["count"], [1, np.nan, 3, 4])
    np.testing.assert_array_equal(table.features["wait"], [60, 120, np.nan, 240])
    assert table.classes == ("False", "True")


@pytest.mark.slow
@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(allow_infinity=False), min_size=4, max_size=20), st.sampled_from(",;\t"))
def test_numbers_are_read_exactly(load, numbers, sep):
    numbers = [*numbers, 0.5]
    table = load(one_column([repr(x) for x in numbers], sep=sep))
    np.testing.assert_array_equal(table.features["x"], numbers)


def test_missing_values_among_numbers(load):
    table = load(one_column(["1", "", "NA", "n/a", "#DIV/0!", "?", "-", "None", "2"]))
    np.testing.assert_array_equal(table.features["x"], [1, *[np.nan] * 7, 2])


def test_codes_that_look_like_numbers_stay_text(load):
    table = load(one_column(["2", "3", "4", "5more"] * 3))
    assert table.features["x"].cat.categories.tolist() == ["2", "3", "4", "5more"]


def test_free_text_is_no_category(load):
    texts = [f"remark {i} of many" for i in range(150)]
    column = load(one_column(["", *texts])).features["x"]
    assert column.dtype != "category"
    assert column.dropna().tolist() == texts


def test_labels_keep_their_spelling_and_unlabelled_rows_are_counted(load):
    table = load(one_column(np.arange(35) ** 2, ["NA", "A", "a", " a ", ""] * 7))
    assert table.classes == ("A", "NA", "a")
    assert np.bincount(table.labels).tolist() == [7, 7, 14]
    assert table.features["x"].tolist() == [i**2 for i in range(35) if i % 5 != 4]
    notes = " ".join(table.notes)
    assert "Dropped 7 of 35 rows" in notes
    assert "spelt alike: 'A', 'a'" in notes
    assert "'NA' counts as a class" in notes


def test_numeric_labels(load):
    table = load(one_column(np.arange(50) ** 2, ["0", "2.0", "2", "5", "NA"] * 10))
    assert table.classes == ("0", "2", "5")
    assert table.notes[-1] == "Dropped 10 of 50 rows, which have no label."


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,label\n", "no rows"),
        ("label\na\nb\na\n", "no column besides"),
        ("x,lable\n1,a\n", "Did you mean 'lable'"),
        ("x,x,label\n1,2,a\n", "2 columns named 'x'"),
        ("x,Label,LABEL\n1,a,b\n", "Name the column.*Label, LABEL"),
        (CLEAN.encode() + b"True,1,\x81\x8d,2024-01-01,1,no\n", "not UTF-8"),
        (CLEAN + "True,1", "Line 26 has 2 cells"),
        (CLEAN.replace('"Paris, TX"', "Paris, TX", 1), "Line 3 has 7 cells"),
        (CLEAN + 'True,1,"Rome\n' + CLEAN, "Line 26 .* stray quote"),
        (CLEAN + 'True,1,Rome,2024-01-01,1,"no\n' + "True,1,Rome,2024-01-01,1,no\n", "Line 26"),
        (CLEAN + CLEAN, "Line 26 repeats the header"),
        (one_column(["1", "2", "-inf", "4"]), "'x' holds an infinite"),
        (one_column(["1.234", "5.678"] * 2, sep=";"), "'1.234' in line 2.*decimals or thousands"),
        (one_column(["01/02/2024", "03/04/2024"] * 2), "the day or the month"),
        (one_column(["13/02/2024", "02/13/2024"] * 2), "the day or the month"),
        (one_column(["2024-02-01", "2024-02-31"] * 2), "line 3.*not a valid date"),
        (one_column(range(9), ["a"] * 9), "at least two classes"),
        (one_column([f"01/13/{year:02}" for year in range(0, 100, 3)]), "which century"),
        (one_column(["2024-02-01", "2024-13-02"] * 2), "line 3.*not a valid date"),
        (one_column(range(30)), "no column besides.*only name the rows: 'x'"),
        (one_column(range(3), list("abc")), "differs in every row"),
        (one_column([0.5] * 2002, [f"c{i // 2}" for i in range(2002)]), "limit is 1,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_csv_is_refused_by_cause(load, content, message):
    with pytest.raises(TableError, match=message):
        load(content)


def test_other_bad_files(load):
    with pytest.raises(TableError, match="Name the column to predict with --target"):
        load("x,y\n1,a\n", target=None)
    with pytest.raises(TableError, match=r"Save the table as a \.csv"):
        load("PK", "t.ods")
    with pytest.raises(TableError, match="not an Excel workbook"):
        load("PK", "t.xlsx")
    with pytest.raises(TableError, match=r"t\.csv\.gz"):
        load(gzip.compress(CLEAN.encode())[:-20], "t.csv.gz")
    with pytest.raises(TableError, match=r"t\.parquet"):
        load(CLEAN, "t.parquet")
    with pytest.raises(TableError, match="'x' holds lists"):
        load(pd.DataFrame({"x": [[1], [2]], "label": [0, 1]}).to_parquet(), "t.parquet")
    with pytest.raises(TableError, match="line 6"):
        load("@relation r\n@attribute x real\n@attribute label {a}\n@data\n1,a\n2,b\n", "t.arff")


def test_oversized_files_are_refused(load, tmp_path, monkeypatch):
    with pytest.raises(TableError, match="Too many columns"):
        load("x," * limits.MAX_COLUMNS + "label\n")
    with pytest.raises(TableError, match="line is longer"):
        load("x" * limits.MAX_LINE_BYTES)

    monkeypatch.setattr(limits, "MAX_ROWS", 1000)
    pq.write_table(pa.table({"label": pa.nulls(1001)}), tmp_path / "t.parquet")
    with pytest.raises(TableError, match="Too many rows: 1,001"):
        load_path(tmp_path / "t.parquet")
    with pytest.raises(TableError, match="Too many rows: 1,001"):
        load("x,label\n" + "1,a\n" * 1001)
    with pytest.raises(TableError, match="Too many rows: 1,001"):
        load("@relation r\n@attribute label real\n@data\n" + "1\n" * 1001, "t.arff")


@pytest.mark.parametrize(
    "dataset", ["parts", "{train: [parts/t_train_0.csv], test: [parts/t_test_0.csv]}"]
)
def test_files_that_are_already_split_keep_their_split(tmp_path, dataset):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/t_train_0.csv").write_text("x,label\n1,a\n2,\n2,b\n")
    (tmp_path / "parts/t_test_0.csv").write_text("label,x\na,3\nb,4.5\nb,\n")
    (tmp_path / "suite.yaml").write_text(f"- {{name: t, dataset: {dataset}}}")
    table = load_path(tmp_path / "suite.yaml", target=None)
    train, test = table.split(0)
    assert table.n_folds == 1
    assert table.features["x"][train].tolist() == [1, 2]
    np.testing.assert_array_equal(table.features["x"][test], [3, 4.5, np.nan])
    assert table.source_rows.tolist() == [0, 2, 0, 1, 2]
