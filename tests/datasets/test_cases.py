"""The files in `cases/`, each of which stands for a kind of file that is easily misread."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline

from tabpfn_ext import read_table
from tabpfn_ext.datasets.benchmarks import load_benchmark
from tabpfn_ext.datasets.loading import TableError, load_dataset
from tabpfn_ext.tables.encoding import TableEncoder

CASES = Path(__file__).with_name("cases")


def load(name, task=None, **options):
    benchmark = load_benchmark(str(CASES / name), registered={}, **options)
    (spec,) = benchmark.select([task] if task else []).tasks
    return load_dataset(spec, None)


def forest_auc(table, features=None):
    forest = make_pipeline(TableEncoder(), RandomForestClassifier(20, random_state=0))
    folds = [table.split(fold) for fold in range(table.n_folds)]
    features = table.features if features is None else features
    answers = cross_val_predict(forest, features, table.labels, cv=folds, method="predict_proba")
    return roc_auc_score(table.labels, answers[:, 1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("sorted_rownames.csv", "only name the rows: 'rownames'"),
        ("sorted_index_twice.csv", "only name the rows: 'Unnamed: 0.1', 'Unnamed: 0'"),
        ("sorted_id_one_repeat.csv", "Left out columns .*: 'id'"),
        ("repeated_customers.csv", "same 'customer_id' stay in one fold"),
        ("copied_rows.csv", "Copies of a row stay in one fold"),
    ],
)
def test_noise_scores_as_noise(name, note):
    table = load(name)
    assert list(table.features) == ["a", "b"]
    assert pd.Series(table.notes).str.contains(note).any()
    assert forest_auc(table) == pytest.approx(0.5, abs=0.17)


def test_a_comma_in_a_code_says_nothing_of_decimals():
    assert load("comma_in_a_code.csv").features["x"].tolist() == [1.125, 2, 3.375, 4]


def test_question_marks_are_gaps_in_a_dataframe_too():
    frame = pd.read_csv(CASES / "question_marks.csv").drop(columns="label")
    expected = pd.read_csv(CASES / "question_marks.csv", na_values="?").drop(columns="label")
    np.testing.assert_array_equal(TableEncoder().fit_transform(frame), expected)
    np.testing.assert_array_equal(load("question_marks.csv").features, expected)


@pytest.mark.slow
def test_fifty_states_score_the_same_both_ways():
    table, frame = load("fifty_states.csv"), pd.read_csv(CASES / "fifty_states.csv")
    assert forest_auc(table) == forest_auc(table, frame.drop(columns="label")) > 0.88


def test_units():
    expected = pd.read_csv(CASES / "units.csv")["a"].str.removesuffix(" kg").astype(float)
    assert load("units.csv").features["a"].tolist() == expected.tolist()


def test_two_digit_years_keep_their_order():
    born = read_table(CASES / "two_digit_years.csv")["born"]
    assert born[:2].tolist() == [pd.Timestamp("1958-08-19"), pd.Timestamp("1976-04-28")]
    assert born.max().year - born.min().year < 60


def test_version_labels_stay_apart():
    assert load("version_labels.csv").classes == ("1.1", "1.10", "2")
    assert read_table(CASES / "version_labels.csv")["label"].nunique() == 3


def test_rs_missing_label():
    table = load("r_missing_label.csv")
    assert (table.classes, table.source_rows.tolist()) == (("no", "yes"), [0, 1, 3, 4])
    assert "Dropped 1 of 5 rows, which have no label." in table.notes


@pytest.mark.parametrize(
    "name",
    ["r_write_table.tsv", "comment_after_attribute.arff", "real_with_range.arff", "tabs.arff"],
)
def test_four_rows(name):
    table = load(name)
    assert table.features.to_dict("list") == {"x": [1, 2, 8, 9]}
    assert (table.classes, table.labels.tolist()) == (("no", "yes"), [0, 0, 1, 1])


@pytest.mark.parametrize("name", ["excel_windows.csv", "excel_unicode.txt"])
def test_excels_encodings(name):
    features = load(name).features
    assert (len(features), features["a"][0]) == (40, 1.755)
    assert set(features["city"]) == {"Köln", "Paris", "Zürich"}


def test_a_declared_date_format():
    expected = pd.date_range("2020-02-01", "2020-05-01", freq="MS").tolist()
    assert load("declared_date_format.arff").features["t"].tolist() == expected


def test_a_disabled_entry_is_not_checked():
    assert [len(rows) for rows in load("suite_disabled_entry.yaml").split(0)] == [60, 30]


@pytest.mark.parametrize("task", ["by_position", "last_column"])
def test_amlbs_ways_to_name_the_target(task):
    table = load("suite_targets.yaml", task)
    assert (table.features["x"].tolist(), table.classes) == ([1, 2, 8, 9], ("no", "yes"))


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("other_labels", "share no class: one has no, yes, and the other 0, 1"),
        ("stray_words", r"test_stray_words.csv.*'<0.1' in line 2.*'pending', 'n.d.', 'unknown'"),
        ("same_file", "test rows in train.csv are training rows"),
    ],
)
def test_unsound_splits_are_refused(task, message):
    with pytest.raises(TableError, match=message):
        load("suite_splits.yaml", task)


@pytest.mark.parametrize(
    ("name", "column", "row", "value"),
    [
        ("thin_space.csv", "v", 0, 5354.09),
        ("flagged_numbers.csv", "v", 1, 929.1),
        ("serial_dates.xlsx", "signed", 1, pd.Timestamp("2024-06-25")),
        ("time_cells.xlsx", "start", 0, 79_080),
        ("time_cells.xlsx", "worked", 0, 86_400 + 21_480),
        ("time_of_day.csv", "v", 1, 22 * 3600 + 600),
        ("merged_cells.xlsx", "town", 9, "North"),
    ],
)
def test_every_cell_is_read(name, column, row, value):
    cells = read_table(CASES / name, "rent")[column]
    assert (cells[row], cells.count()) == (value, 60)


def test_a_colon_is_a_gap():
    expected = pd.read_csv(CASES / "missing_colon.csv", sep=";", na_values=":")
    pd.testing.assert_frame_equal(read_table(CASES / "missing_colon.csv", "rent"), expected)


def test_a_percent_is_the_same_as_text_and_as_a_formatted_cell():
    text, cells = (read_table(CASES / name) for name in ("percent_train.csv", "percent_cells.xlsx"))
    pd.testing.assert_frame_equal(text, cells, check_exact=True)


@pytest.mark.parametrize(
    ("name", "target", "n_rows", "named"),
    [
        ("totals_row.csv", "rent", 60, "62 .'Total"),
        ("totals_row.xlsx", "rent", 60, "62 .'Total"),
        ("footer_line.csv", "rent", 60, "62 .*end of export"),
        ("notes_below.xlsx", "team", 12, "15 .'Notes'., 16"),
    ],
)
def test_totals_and_notes_are_left_out_and_named(name, target, n_rows, named):
    with pytest.warns(UserWarning, match=f"below the table, in line {named}"):
        table = read_table(CASES / name, target)
    assert table.count().tolist() == [n_rows] * table.shape[1]


def test_formulas_without_values_are_refused():
    with pytest.raises(ValueError, match="formulas, such as the one in B2, have no saved values"):
        read_table(CASES / "formula_uncached.xlsx", "rent")


def test_what_marks_a_gap_among_the_numbers_does_so_among_the_labels():
    table = load("bare_na_target.csv", target="sex")
    assert table.classes == ("female", "male")
    assert "Dropped 5 of 60 rows, which have no label." in table.notes
