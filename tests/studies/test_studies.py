from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch
from checkpoints import EXACT, blobs
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score

from tabpfn_ext import EarlyExitTabPFNClassifier
from tabpfn_ext.backbone.locate import resolve_backbone
from tabpfn_ext.backbone.runtime import resolve_runtime
from tabpfn_ext.cli import main
from tabpfn_ext.datasets.benchmarks import builtin_benchmarks, load_benchmark
from tabpfn_ext.datasets.loading import load_dataset
from tabpfn_ext.studies import bias_variance, learning_curves, localization, readout
from tabpfn_ext.studies.setting import Setting

pytestmark = pytest.mark.slow

LOCAL = "--set queries=12 --set neighbors=16"
SMALL = {
    "thresholds": "--set small_folds=1",
    "layers": "--set small_folds=1",
    "learning-curves": LOCAL,
    "localization": LOCAL,
    "readout": f"{LOCAL} --set layer_step=12",
}


@pytest.fixture
def invoke(tmp_path):
    """Runs a command with small stand-ins for one table of each suite."""
    for name, rows in (("pmlbmini/sonar", 120), ("localization/electricity", 200)):
        X, y = blobs(rows, columns=2, spread=2.5)
        path = tmp_path / "data" / f"{name}.parquet"
        path.parent.mkdir(parents=True)
        pd.DataFrame(X, columns=["a", "b"]).assign(target=pd.Categorical(y)).to_parquet(path)

    def invoke(command, exit_code=0):
        arguments = f"{command} -i {tmp_path}/data --backbone mini --device cpu --precision float32"
        result = CliRunner().invoke(main, arguments.split(), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    return invoke


@pytest.fixture
def study(invoke, tmp_path):
    def study(name, extra=""):
        invoke(f"study {name} -o {tmp_path}/out {SMALL[name]} {extra}")
        for extension in ("png", "pdf"):
            assert (tmp_path / "out" / f"{name}.{extension}").stat().st_size > 1_000
        rows = pd.read_csv(tmp_path / "out" / f"{name}.csv")
        assert set(rows["backbone"]) == {"mini"}
        return rows

    return study


def test_thresholds_and_layers_agree_with_the_estimator(study, tmp_path):
    rows = study("thresholds", "-t sonar").set_index("threshold")
    layers = study("layers", "-t sonar").query("decoder == 'own head'").set_index("layer")
    [spec] = load_benchmark("pmlbmini", registered=builtin_benchmarks()).select(["sonar"]).tasks
    table = load_dataset(spec, tmp_path / "data")
    train, test = table.split(0)
    for threshold in (0.1, 0.2, 0.3, 0.4, 0.5):
        model = EarlyExitTabPFNClassifier(threshold, **EXACT)
        model.fit(table.features.iloc[train], table.labels[train])
        auc = roc_auc_score(
            table.labels[test], model.predict_proba(table.features.iloc[test])[:, 1]
        )
        row = rows.loc[str(threshold)]
        assert row["exit_layer"] == model.run_details()["exit_layer"]
        assert row["auc"] == pytest.approx(auc) == layers["auc"][row["exit_layer"]]


def test_a_study_resumes_but_not_across_sizes(invoke, tmp_path, monkeypatch):
    monkeypatch.setattr(bias_variance, "TRAINING_ROWS", (32, 64))
    command = f"study bias-variance -o {tmp_path}/out --set queries=12"
    assert invoke(f"{command} --set neighbors=16 --set datasets=2").count("dataset ") == 4
    assert invoke(f"{command} --set neighbors=16 --set datasets=2").count("dataset ") == 0
    assert invoke(f"{command} --set neighbors=16 --set datasets=3").count("dataset ") == 2
    assert invoke(f"{command} --set neighbors=8 --set datasets=2").count("dataset ") == 4
    assert "queries" in invoke(f"{command} --set querys=8", exit_code=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("thresholds --set queries=5", "no size 'queries'. It uses small_folds"),
        ("thresholds --set repeats=2 --set repeats=3", "more than one value"),
        ("bias-variance -t sonar", "draws its own data"),
        ("layers -t sonr", "Did you mean 'sonar'"),
        ("layers --target y", "give the table's file"),
        ("layers test -t diabetes", "diabetes is a regression table"),
    ],
)
def test_an_option_that_would_have_no_effect_is_refused(invoke, tmp_path, arguments, message):
    assert message in invoke(f"study {arguments} -o {tmp_path}/out", exit_code=1)


def test_repeats_are_other_seeds_on_a_users_table(study, tmp_path):
    X, y = blobs(60, columns=3, spread=2.5)
    table = pd.DataFrame(X, columns=list("abc")).assign(kind=np.where(y, "yes", "no"))
    table.to_csv(tmp_path / "mine.csv", index=False)
    rows = study("thresholds", f"{tmp_path}/mine.csv --target kind --set repeats=3")
    full_depth = rows[rows["threshold"] == "0"]
    assert full_depth["seed"].tolist() == [0, 1, 2]
    assert full_depth["entropy"].nunique() == 3
    assert set(rows["task"]) == {"mine"}


def test_a_task_is_found_in_any_suite_and_in_any_case(study):
    rows = study("layers", "-t ELECTRICITY")
    assert set(zip(rows["suite"], rows["task"], strict=True)) == {("localization", "electricity")}


def test_saved_units_follow_the_heads(tmp_path, monkeypatch):
    calls = []

    def compute():
        calls.append(1)
        return [{}]

    for digest in ("a", "a", "b"):
        heads = SimpleNamespace(sha256=digest)
        monkeypatch.setattr("tabpfn_ext.studies.setting.ensure_heads", Mock(return_value=heads))
        setting = Setting(resolve_backbone("mini"), resolve_runtime("cpu"), tmp_path)
        assert setting.unit({}, compute)[0]["heads_sha256"] == digest
    assert len(calls) == 2


def test_a_unit_is_computed_again_only_if_it_differs_or_is_damaged(tmp_path):
    calls = iter(range(9))

    def value(key, dtype=torch.float32):
        runtime = replace(resolve_runtime("cpu"), dtype=dtype)
        setting = Setting(resolve_backbone("mini"), runtime, tmp_path)
        return setting.unit({"key": key}, lambda: [{"call": next(calls)}])[0]["call"]

    assert [value("a"), value("a"), value("b"), value("a", torch.bfloat16)] == [0, 0, 1, 2]
    for file in tmp_path.iterdir():
        file.write_text("{")
    assert value("a") == 3


def test_the_decomposition_recovers_a_known_bias_and_variance():
    answers = np.random.default_rng(0).normal(0.6, 0.2, size=(4, 50_000))
    parts = bias_variance.decompose(answers, np.full(50_000, 0.5))
    assert parts == pytest.approx({"squared_bias": 0.01, "variance": 0.04}, abs=1e-3)


def test_learning_curves_double_up_to_the_whole_table(study, monkeypatch):
    monkeypatch.setattr(learning_curves, "FIRST_SIZE", 64)
    monkeypatch.setattr(learning_curves, "TABPFN_ROWS", 128)
    sizes = study("learning-curves").groupby("model")["rows"].agg(list)
    assert sizes["LE-TabPFN"] == sizes["RandomForest"] == [64, 128, 180]
    assert sizes["TabPFN"] == [64, 128]


def test_readout_and_the_main_table_put_the_remote_context_last(study, monkeypatch):
    monkeypatch.setattr(readout, "NOISE_PERCENT", (0, 80))
    monkeypatch.setattr(localization, "SMALL_ROWS", 100)
    by_layer, table = study("readout"), study("localization")
    assert sorted(set(by_layer["readout_layer"])) == [-1, 0, 12]
    assert table.groupby("size")["rows"].max().tolist() == [100, 180]
    for rows in (by_layer, table):
        assert rows.groupby("model")["auc"].mean().idxmin() == "Remote context"
