import pickle
from dataclasses import replace

import arff
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_wine
from sklearn.model_selection import KFold, StratifiedKFold

from tabpfn_ext.amlb.fold_files import write_fold_files
from tabpfn_ext.datasets.benchmarks import builtin_benchmarks, load_benchmark
from tabpfn_ext.datasets.cleaning import RawTable, build_table
from tabpfn_ext.datasets.dataset import TRAIN
from tabpfn_ext.datasets.loading import TableError, load_dataset

FRAME = pd.DataFrame(
    {
        "x": [0.5, np.nan, -0.0, 3.0] * 6,
        "kind": pd.Categorical(["b", "a", None] * 8),
        "day": pd.to_datetime(["2024-01-31", None] * 12),
        "target": ["yes", "no"] * 12,
    }
)


def task(suite, name):
    return load_benchmark(suite, registered=builtin_benchmarks()).select([name]).tasks[0]


def build(frame, roles=None):
    return build_table(RawTable(frame, "target", roles), 10)


def test_folds_are_scikit_learns():
    table = pickle.loads(pickle.dumps(load_dataset(task("test", "wine"), None)))
    X, y = load_wine(return_X_y=True)
    np.testing.assert_array_equal(table.features, X)
    np.testing.assert_array_equal(table.labels, y)
    assert (table.type, table.n_folds, table.notes) == ("multiclass", 10, ())
    for fold, rows in enumerate(StratifiedKFold(10, shuffle=True, random_state=0).split(X, y)):
        np.testing.assert_equal(table.split(fold), rows)
    with pytest.raises(ValueError, match="no fold -1"):
        table.split(-1)


def test_regression_folds_are_scikit_learns():
    table = load_dataset(task("test", "diabetes"), None)
    X, y = load_diabetes(return_X_y=True)
    np.testing.assert_array_equal(table.labels, y)
    assert (table.type, table.classes, table.labels.dtype) == ("regression", (), np.float64)
    for fold, rows in enumerate(KFold(10, shuffle=True, random_state=0).split(X)):
        np.testing.assert_equal(table.split(fold), rows)


def test_sine_is_the_papers_task_and_long_enough_to_localize():
    table = load_dataset(task("test", "sine"), None)
    assert [tuple(map(len, table.split(fold))) for fold in range(2)] == [(4000, 125)] * 2
    chance = 0.5 + np.sin(table.features.sum(axis=1)) / 2
    assert np.polyfit(chance, table.labels, 1) == pytest.approx([1, 0], abs=0.03)


def test_rare_classes_and_folds_without_an_auc_are_said():
    table = build(pd.DataFrame({"x": range(31), "target": ["a"] * 28 + ["b"] * 2 + ["c"]}))
    one_class = [str(f) for f in range(10) if len(set(table.labels[table.split(f)[1]])) == 1]
    assert table.notes == (
        "Classes with too few rows for every test fold: 'b' (2), 'c' (1).",
        "Classes with too few rows for every training fold: 'c' (1).",
        f"Folds with one class among their test rows, so no AUC: {', '.join(one_class)}.",
    )


def test_22_rows_of_11_classes_give_two_folds():
    table = build(pd.DataFrame({"x": range(22), "target": [*range(11)] * 2}))
    assert table.notes[-1] == "No class has 10 rows, so there are only 2 folds."
    assert sorted(table.labels[table.split(1)[0]]) == list(range(11))


def test_a_given_fold_without_test_rows_is_refused():
    with pytest.raises(ValueError, match="no labelled test rows"):
        build(FRAME, np.full((1, len(FRAME)), TRAIN))


def test_fingerprints_follow_values_and_split_but_not_storage():
    table = build(FRAME)
    stored_otherwise = FRAME.astype({"x": "float32", "kind": object, "day": "datetime64[s]"})
    assert build(stored_otherwise.rename(columns={"x": "y"})).fingerprint(0) == table.fingerprint(0)
    others = [
        FRAME[:-1],
        FRAME.assign(x=FRAME["x"].fillna(0)),
        FRAME.assign(kind=FRAME["kind"].cat.rename_categories(["b", "a"])),
        FRAME.assign(day=FRAME["day"] + pd.Timedelta(seconds=1)),
        FRAME.assign(target=["no", "yes"] * 12),
    ]
    fingerprints = [table.fingerprint(fold) for fold in range(10)]
    assert len({*fingerprints, *(build(other).fingerprint(0) for other in others)}) == 15


def test_fingerprints_are_those_of_earlier_results():
    assert build(FRAME).fingerprint(0) == "t0b30a025ea61e6c"


def test_offline_copies(tmp_path):
    higgs = task("localization", "Higgs")
    with pytest.raises(TableError, match=r"no offline copy .*Higgs\.parquet.*leave out -i"):
        load_dataset(higgs, tmp_path)
    (tmp_path / "localization").mkdir()
    FRAME.to_parquet(tmp_path / "localization/Higgs.parquet")
    table = load_dataset(higgs, tmp_path)
    assert table.fingerprint(3) == build(FRAME).fingerprint(3)
    assert "subset, 24 of 98,050 rows" in table.notes[0]


def read_fold(folder, part, fold):
    (path,) = folder.glob(f"*_{part}_{fold}.arff")
    return arff.loads(path.read_text(encoding="utf-8"), encode_nominal=True)


def test_fold_files_lose_nothing(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": np.append(rng.normal(size=119) * 10.0 ** rng.integers(-300, 300, 119), np.nan),
            "Target": ["A", "a", "it's, {odd}", None] * 30,
            "text": ["?", "5% 'a\\b'\n", *(f"line{i}" for i in range(118))],
            "target": ["NA", "A", "a", *map(str, range(9))] * 10,
        }
    )
    table = build(frame)
    folder = write_fold_files(task("test", "iris"), table, tmp_path)
    for fold in (0, 9):
        for part, rows in zip(("train", "test"), table.split(fold), strict=True):
            content = read_fold(folder, part, fold)
            x, kind, text, labels = zip(*content["data"], strict=True)
            np.testing.assert_array_equal(np.array(x, float), frame["x"][rows])
            assert list(kind) == [[0, 1, 2, None][row % 4] for row in rows]
            assert list(text) == frame["text"][rows].tolist()
            assert list(labels) == table.labels[rows].tolist()
    classes = content["attributes"][-1][1]
    assert sorted({name.lower() for name in classes}) == classes


def test_fold_files_of_another_table_are_replaced(tmp_path):
    iris = task("test", "iris")
    write_fold_files(iris, build(FRAME), tmp_path)
    smaller = build(FRAME[:6])
    folder = write_fold_files(iris, smaller, tmp_path)
    assert len({file.name[:16] for file in folder.iterdir()}) == 1
    assert len(list(folder.glob("*.arff"))) == 2 * smaller.n_folds == 6
    assert read_fold(folder, "test", 2)["relation"] == smaller.fingerprint(2)
    with pytest.raises(ValueError, match="below"):
        write_fold_files(replace(iris, fold_dir="{input}/../x"), smaller, tmp_path)
