"""Suites as AMLB's users write them, in its user folder."""

import shutil
import tarfile
from pathlib import Path

import pytest

from tabpfn_ext.datasets.benchmarks import load_benchmark
from tabpfn_ext.datasets.loading import TableError, load_dataset

CASES = Path(__file__).with_name("cases")


@pytest.fixture
def load(tmp_path):
    folds = tmp_path / "data/folds"
    folds.mkdir(parents=True)
    for fold, files in enumerate([("train", "test"), ("test", "train")]):
        for part, name in zip(("train", "test"), files, strict=True):
            shutil.copy(CASES / f"{name}.csv", folds / f"t_{part}_{fold}.csv")
    (folds / "._t_train_0.csv").write_text("what macOS adds")
    for kind in ("zip", "gztar"):
        shutil.make_archive(str(folds), kind, folds.parent, "folds")
    (tmp_path / "benchmarks").mkdir()

    def load(dataset, keys=""):
        suite = tmp_path / "benchmarks/mine.yaml"
        suite.write_text(f"---\n- name: t\n  cores: 2\n  dataset: {dataset}\n  {keys}")
        return load_dataset(load_benchmark(str(suite), registered={}).tasks[0], tmp_path / "data")

    return load


FILES = [f"'{{input}}/folds/t_{part}_{fold}.csv'" for fold in "01" for part in ("train", "test")]


@pytest.mark.parametrize(
    "dataset",
    [
        "'{user}/data/folds'",
        "'{input}/folds'",
        "{path: '{user}/data/folds.zip', target: -1}",
        "{path: '{input}/folds.tar.gz', target: label, type: binary}",
        f"[{', '.join(FILES)}]",
    ],
)
def test_ways_to_give_two_folds(load, dataset):
    table = load(dataset)
    assert [tuple(map(len, table.split(fold))) for fold in range(2)] == [(60, 30), (30, 60)]
    assert (list(table.features), table.classes) == (["a", "b"], ("no", "yes"))


@pytest.mark.parametrize(
    ("dataset", "keys", "message"),
    [
        ("'https://example.invalid/t.zip'", "", "no local path"),
        ("{path: t.csv, type: timeseries, freq: D}", "", "time series"),
        ("'{input}/folds'", "group: a", "keeps its folds"),
        ("absent.csv", "", "absent.csv: There is no such file"),
    ],
)
def test_a_task_that_cannot_run_fails_by_itself(load, dataset, keys, message):
    with pytest.raises(TableError, match=message):
        load(dataset, keys)


def test_an_archive_cannot_write_outside_its_folder(load, tmp_path):
    with tarfile.open(tmp_path / "data/bad.tar", "w") as archive:
        archive.add(CASES / "train.csv", f"../../../../../..{tmp_path}/t_train.csv")
        archive.add(CASES / "test.csv", "t_test.csv")
    assert len(load("'{input}/bad.tar'").labels) == 90
    assert not (tmp_path / "t_train.csv").exists()
