"""Our adapters under a host: always our stand-in, and real AMLB where it is installed."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from harness.harness_support import STABLE, invoke, is_gone, results, run

from tabpfn_ext import ForestTabPFNClassifier
from tabpfn_ext.harness.workers.process import available_cores

pytestmark = pytest.mark.slow


def test_both_hosts_give_the_same_rows_and_predictions(amlb, both_types, out, in_process):
    arguments = ["Subsampled-TabPFN", both_types, "default", "-f", 0, 3, "-Xf.backbone=mini"]
    theirs = amlb(*arguments)
    run(*arguments)

    shared = [*STABLE, "type", "metric", "auc", "rmse", "r2", "mae", "backbone", "backbone_sha256"]
    shared += ["engine", "package_version", "context_rows", "device_name", "benchmark"]
    assert theirs["info"].isna().all() and len(theirs) == 6
    assert set(theirs["cores"]) <= {available_cores(), os.cpu_count()}
    assert theirs.groupby("type")["backbone_sha256"].first().nunique() == 2
    pd.testing.assert_frame_equal(theirs[shared], results(out, shared), atol=1e-5, rtol=1e-5)
    for task in ("mixed", "amounts", "diabetes"):
        pattern = f"*/predictions/{task}/3/predictions.csv"
        files = (pd.read_csv(next(host.glob(pattern))) for host in (out, Path("amlb")))
        np.testing.assert_allclose(*(file.iloc[:, :2] for file in files), atol=1e-6, rtol=1e-6)


def seen(logs):
    lines = (line for log in logs for line in log.read_text().splitlines())
    return [json.loads(line.partition("seen:")[2]) for line in lines if "seen:" in line]


def test_a_plugins_model_sees_the_same_table_and_groups_from_one_worker(
    amlb, suite, mixed_table, out
):
    mixed_table.assign(shop=[f"shop {n % 30}" for n in range(120)]).to_parquet("mixed.parquet")
    with Path(suite).open("a") as file:
        file.write("  group: shop\n")
    invoke("prepare", "-t", "iris", "-o", "input")
    amlb("Spy", suite, "test")
    run("Spy", suite, "test", "-f", 0)

    first, second = seen(Path("amlb").glob("*/logs/*[0-9].log"))
    (ours,) = seen(out.glob("*/logs/*.log"))
    assert "category" in first["kinds"] and first["pid"] == second["pid"] and is_gone(first["pid"])
    assert len(set(ours["groups"])) == len(ours["groups"]) / 4
    assert ours["time_limit"] == pytest.approx(600 * len(ours["groups"]) / 120)
    for name in ("columns", "kinds", "first_row", "groups", "time_limit"):
        assert first[name] == ours[name]


def test_both_hosts_give_the_forest_its_groups_and_time_limit(
    amlb, suite, mixed_table, out, in_process, monkeypatch
):
    def fit(model, X, y, groups=None):
        given.append((model.time_limit, groups))
        return real_fit(model, X, y, groups)

    given, real_fit = [], ForestTabPFNClassifier.fit
    monkeypatch.setattr(ForestTabPFNClassifier, "fit", fit)
    shops = [f"shop {n % 30}" for n in range(120)]
    mixed_table.assign(shop=shops).to_parquet("mixed.parquet")
    with Path(suite).open("a") as file:
        file.write("  group: shop\n")
    arguments = ["Boosted-TabPFN", suite, "test", "-f", 0, "-Xf.backbone=mini"]
    theirs = amlb(*arguments)
    run(*arguments)

    seconds, groups = given[-1]
    assert seconds == pytest.approx(600 * len(groups) / 120) and len(set(groups)) == len(groups) / 4
    shared = ["logloss", "max_runtime_seconds"]
    pd.testing.assert_frame_equal(theirs[shared], results(out, shared), atol=1e-5)


def test_a_table_that_amlb_loads_itself_gives_the_same_scores(amlb, suite, out):
    invoke("prepare", suite, "-o", "input")
    Path("plain.yaml").write_text(
        "- {name: mixed, dataset: {path: '{input}/mixed', target: target, type: binary}}\n"
    )
    theirs = amlb("Spy", "plain.yaml", "default", "-f", 0, 1)
    run("Spy", suite, "-f", 0, 1)

    pd.testing.assert_series_equal(theirs["logloss"], results(out)["logloss"], atol=1e-5)
    first, _ = seen(Path("amlb").glob("*/logs/*[0-9].log"))
    assert {"float64", "category"} < set(first["kinds"]) and theirs["data_fingerprint"].isna().all()
    assert first["time_limit"] is None


def test_faults_missing_tables_and_other_types_give_failure_rows(amlb, faults, suite):
    faults.write_text("kill hang")
    with Path(suite).open("a") as file:
        file.write(
            "- {name: gone, source: {file: gone.csv}, dataset: {path: '{input}/gone'}}\n"
            "- name: diabetes\n  source: {sklearn: diabetes}\n"
            "  dataset: {path: '{input}/diabetes', target: target, type: regression}\n"
        )
    invoke("prepare", "-t", "iris", "-o", "input")
    rows = amlb("Faulty", suite, "default", "-f", 0, 1, 2, "-Xt.max_runtime_seconds=1")

    causes = ["classification only"] * 3 + ["gone.csv"] * 3 + ["signal 9", "TimeoutError"]
    assert all(cause in info for cause, info in zip(causes, rows["info"][:8], strict=True))
    assert rows["auc"].notna().tolist() == [False] * 8 + [True]
