import csv
import json
import re
import subprocess
import sys
import traceback

import numpy as np
import pandas as pd
import pytest
from harness.harness_support import STABLE, invoke, predictions, results, run
from sklearn import metrics
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier

from tabpfn_ext.datasets.benchmarks import builtin_benchmarks, load_benchmark
from tabpfn_ext.datasets.loading import TableError, load_dataset
from tabpfn_ext.harness import task_tables
from tabpfn_ext.harness.workers.pool import available_cores
from tabpfn_ext.results.columns import METRIC_COLUMNS
from tabpfn_ext.results.metrics import BUILTIN_METRICS

AMLB_HEADER = (
    "id,task,framework,constraint,fold,type,result,metric,mode,version,params,app_version,utc,"
    "duration,training_duration,predict_duration,models_count,seed,info,acc,auc,"
)


@pytest.mark.slow
def test_scikit_learn_reproduces_the_predictions_and_the_scores(out):
    run("randomforest,Centroids", "-t", "iris", "breast_cancer", "-f", 0, 7, "-Xseed=5")

    assert (out / "results.csv").read_text().startswith(AMLB_HEADER)
    rows = results(out)
    assert len(rows) == 8 and rows["info"].isna().all() and set(rows["seed"]) == {5}
    for row in rows.itertuples():
        file = predictions(out, row.framework, row.task, row.fold)
        truth, guess, probabilities = file["truth"], file["predictions"], file.iloc[:, :-2]
        expected = {
            "logloss": metrics.log_loss(truth, probabilities),
            "acc": metrics.accuracy_score(truth, guess),
            "balacc": metrics.balanced_accuracy_score(truth, guess),
        }
        if row.task == "iris":
            expected["auc_ovr"] = metrics.roc_auc_score(truth, probabilities, multi_class="ovr")
            assert (row.metric, row.result) == ("neg_logloss", -row.logloss)
        else:
            expected["auc"] = metrics.roc_auc_score(truth, probabilities.iloc[:, 1])
            assert (row.metric, row.result) == ("auc", row.auc)
        assert {name: getattr(row, name) for name in expected} == pytest.approx(expected, rel=1e-5)

    X, y = load_breast_cancer(return_X_y=True)
    (task,) = (
        load_benchmark("test", registered=builtin_benchmarks()).select(["breast_cancer"]).tasks
    )
    train, test = load_dataset(task, None).split(7)
    forest = RandomForestClassifier(random_state=5).fit(X[train], y[train])
    ours = predictions(out, "RandomForest", "breast_cancer", 7)
    np.testing.assert_allclose(ours.iloc[:, :2], forest.predict_proba(X[test]))

    (folder,) = out.glob("centroids.*")
    assert re.fullmatch(r"centroids\.test\.default\.local\.\d{8}T\d{6}", folder.name)
    pd.testing.assert_frame_equal(results(folder / "scores", STABLE), rows[STABLE][:4])


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_other_metrics_follow_amlbs_definitions(n_classes):
    rng = np.random.default_rng(0)
    truth, probabilities = rng.integers(n_classes, size=90), rng.dirichlet(np.ones(n_classes), 90)
    guess, average = probabilities.argmax(axis=1), "binary" if n_classes == 2 else "weighted"
    errors = 1 - metrics.recall_score(truth, guess, average=None)
    expected = {
        "f05": metrics.fbeta_score(truth, guess, beta=0.5, average=average),
        "f1": metrics.f1_score(truth, guess, average=average),
        "f2": metrics.fbeta_score(truth, guess, beta=2, average=average),
        "max_pce": errors.max(),
        "mean_pce": errors.mean(),
    }
    scores = {name: BUILTIN_METRICS[name].score(truth, probabilities) for name in expected}
    assert scores == pytest.approx(expected)
    assert set(BUILTIN_METRICS) == set(METRIC_COLUMNS)


@pytest.mark.slow
def test_a_model_gets_typed_columns_its_params_and_its_share_of_cores(out, mixed_table):
    mixed_table.to_parquet("mixed.parquet")
    options = ["-Xf.sizes=(1, 2)", "-Xf.flag=false", "-Xf.name=auto"]
    run("Spy", "mixed.parquet", "--target", "label", "-p", 2, *options)

    seen = [json.loads(log.read_text().removeprefix("seen:")) for log in out.glob("*/logs/*.log")]
    assert len(seen) == 10 and set(results(out)["workers"]) == {2}
    assert len({fold["pid"] for fold in seen}) == 2
    assert set(results(out)["cores"]) == {max(1, available_cores() // 2)}
    for fold in seen:
        assert {"float64", "category", "datetime64[us]"} < set(fold["kinds"])
        assert len(fold["kinds"]) == 4 and fold["labels"] == 108
        assert fold["params"] == "{'sizes': (1, 2), 'flag': False, 'name': 'auto'}"
        assert int(fold["threads"]) == max(1, available_cores() // 2)


def test_awkward_tasks_are_reported_and_the_rest_still_runs(out, tmp_path, in_process):
    labels = ["=1+1"] * 30 + ["-1"] * 3
    pd.DataFrame({"x": np.sin(range(33)), "y": labels}).to_csv("rare.csv", index=False)
    (tmp_path / "suite.yaml").write_text(
        "- {name: gone, folds: 2, source: {file: gone.csv, target: y}}\n"
        "- {name: '=../[red]x', source: {file: rare.csv, target: y}}\n"
    )
    output = run("Centroids", "suite.yaml", exit_code=1)

    assert "gone.csv" in output and "2 of 12 folds failed" in output and "=../[red]x" in output
    rows = results(out)
    gone, rare = rows[rows["task"] == "gone"], rows[rows["task"] == "'=../[red]x"]
    assert len(gone) == 2 and gone["info"].str.startswith("TableError").all()
    assert rare["auc"].notna().sum() == 3 and rare["logloss"].notna().all()
    assert rare["info"].dropna().str.contains("only one class").sum() == 7
    (file,) = out.glob("*/predictions/*/0/predictions.csv")
    header, *lines = csv.reader(file.read_text().splitlines())
    assert header == ["-1", "'=1+1", "predictions", "truth"]
    assert {line[-1] for line in lines} <= {"-1", "'=1+1"}

    pd.DataFrame({"x": np.sin(range(40)), "y": ["a", "b"] * 20}).to_csv("gone.csv", index=False)
    run("Centroids", "suite.yaml", "--resume")
    assert len(results(out)) == 12 and results(out)["logloss"].notna().all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["LE-TabPNF"], "Did you mean 'LE-TabPFN'"),
        (["ForestTabPFNClassifier"], "Did you mean 'Boosted-TabPFN'?"),
        (["tabpfn_ext:LETabPFNRegressor"], "Did you mean 'LE-TabPFN'?"),
        (["XGBClassifier"], "runs as MODULE:CLASS"),
        (["no_such_library:Model"], "No module named 'no_such_library'"),
        (["sklearn.svm:SVM"], "has no attribute 'SVM'"),
        (["json:dumps"], "not the class of a scikit-learn estimator"),
        (["sklearn.svm:SVR", "-t", "iris"], "sklearn.svm:SVR is for regression only"),
        (["sklearn.svm:SVR", "-t", "diabetes", "-Xf.C=-1"], "The 'C' parameter of SVR"),
        (["Centroids", "--folds", 3], "--folds is for a table's file"),
        (["Centroids", "pmlbmin"], "'pmlbmini'"),
        (["Centroids", "test", "1h9c"], "'1h8c'"),
        (["Centroids", "-t", "irsi"], "'iris'"),
        (["Centroids", "test", "test", "-f", 2], "the folds are 0 to 1"),
        (["Centroids", "-Xseed=many"], "whole number"),
        (["Centroids", "-Xthreshold=1"], "'f.threshold'"),
        (["Centroids", "-Xf.noize=1"], "Centroids cannot start. TypeError"),
        (["Centroids", "test", "gpu", "--device", "cpu"], "cannot run on --device cpu"),
        (["Centroids", "-t", "diabetes"], "Centroids is for classification only"),
        (["EarlyExit-TabPFN", "-t", "diabetes"], "EarlyExit-TabPFN is for classification only"),
        (["Centroids", "-Xf.noise=1", "-Xf.noise=2"], "noise is given twice for Centroids"),
        (["Centroids", "-Xf.noise=1", "--sweep", "centroids.noise=2,3"], "noise is given twice"),
        (["Centroids", "--backbone", "mini", "-Xf.backbone=v2"], "backbone is given twice"),
        (["Centroids", "-Xseed=1", "-Xseed=2"], "--seeds"),
        (["Centroids", "-Xseed=1", "--seeds", 2], "either -Xseed or --seeds"),
        (["Centroids", "--sweep", "noise"], "PARAM=V1,V2"),
        (["Centroids", "--sweep", "Centroid.noise=1,2"], "Did you mean 'Centroids'"),
        (["Centroids,Either", "--sweep", "noize=1,2"], "FRAMEWORK.PARAM"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(arguments, message, out, in_process):
    (line,) = run(*arguments, exit_code=1).splitlines()
    assert message in line and not out.exists()


def test_a_foreign_results_file_is_left_alone(out):
    out.mkdir()
    (out / "results.csv").write_text("my,notes\n1,2\n")
    assert "not an intact results file" in run("Centroids", exit_code=1)
    assert (out / "results.csv").read_text() == "my,notes\n1,2\n"


@pytest.mark.slow
def test_help_and_list_import_nothing_heavy():
    script = (
        "import sys; from tabpfn_ext.cli import main\n"
        "for words in (['-h'], ['run', '-h'], ['list']): main(words, standalone_mode=False)\n"
        "assert not {'torch', 'pandas', 'sklearn', 'openml'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert all(name in invoke("list").output for name in ("LE-TabPFN-shared", "Spy", "pmlbmini"))


@pytest.mark.parametrize(
    "words",
    [
        ["run", "Centroids", "--backbone", "mini", "--backbone=v2"],
        ["run", "Centroids", "-o", "a", "--outdir", "b"],
        ["leaderboard", ".", "--metric", "auc", "--metric", "acc"],
    ],
)
def test_an_option_of_one_value_cannot_be_repeated(words):
    result = invoke(*words)
    assert result.exit_code == 2 and "is given 2 times" in result.output


def test_traceback_shows_where_an_error_came_from_even_in_a_worker(in_process, monkeypatch):
    with pytest.raises(ValueError, match="cannot start") as raised:
        invoke("run", "Centroids", "-Xf.noize=1", "--traceback")
    assert 'toy.py", line' in "".join(traceback.format_exception(raised.value))
    monkeypatch.setenv("TABPFN_EXT_TRACEBACK", "1")
    with pytest.raises(ValueError, match="holds no results"):
        invoke("leaderboard", ".")


@pytest.mark.slow
def test_a_run_ends_in_one_narrow_ranking_of_its_own_rows(in_process):
    assert "Elo" not in run("Spy", "-t", "iris", "-f", 0)
    long_name = "sklearn.ensemble:HistGradientBoostingRegressor"
    words = ["Either", "-t", "iris", "breast_cancer", "diabetes", "-f", 0, 1]
    ranking = invoke("run", *words).stdout
    assert ranking.count("Framework") == 1 and "Spy" not in ranking

    sweep = f"{long_name}.max_iter=1,30"
    ranking = invoke("run", long_name, "-t", "diabetes", "-f", 0, "--sweep", sweep).stdout
    assert ranking.index("max_iter=30") < ranking.index("max_iter=1]")
    assert ranking.count("Framework") == 1 and max(map(len, ranking.splitlines())) <= 100


def test_an_outage_is_said_once_and_no_table_is_requested_twice(out, monkeypatch, in_process):
    requested = []

    def unreachable(task, data_dir):
        requested.append(task.name)
        raise TableError("The server is down.")

    monkeypatch.setattr(task_tables, "load_dataset", unreachable)
    output = run("Centroids,Either", "-t", "iris", "wine", "-f", 0, exit_code=1)
    assert output.count("The server is down.") == 1 and requested == ["iris", "wine"]
    assert results(out)["info"].tolist() == ["TableError: The server is down."] * 4


def test_predictions_join_to_the_users_rows(out, mixed_table, in_process):
    mixed_table.loc[[0, 5, 6], "label"] = None  # these rows are dropped, so positions shift
    mixed_table[["size", "label"]].assign(other=np.sin(range(120))).to_csv("t.csv", index=False)
    run("Centroids", "t.csv", "--target", "label")

    joined = pd.concat(
        predictions(out, "Centroids", "t", fold).set_index(
            predictions(out, "Centroids", "t", fold, "rows.csv")["row"]
        )
        for fold in range(10)
    )
    assert joined["truth"].to_dict() == pd.read_csv("t.csv")["label"].dropna().to_dict()


def test_group_time_and_drop_reach_the_folds(out, in_process):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 4)), columns=["x", "when", "a", "b"])
    table = table.assign(shop=rng.choice(list("mnopqrstuvwx"), 200), target=["y", "n"] * 100)
    table.to_csv("t.csv", index=False)

    def test_rows(folder, *options):
        run("Spy", "t.csv", "-f", 3, "-o", out / folder, *options)
        return table.index.isin(predictions(out / folder, "Spy", "t", 3, "rows.csv")["row"])

    tested = test_rows("grouped", "--group", "shop", "--drop", "a", "b")
    assert set(table["shop"][tested]).isdisjoint(table["shop"][~tested])
    seen = json.loads(next(out.glob("grouped/*/logs/*.log")).read_text().removeprefix("seen:"))
    assert seen["kinds"] == ["float64", "float64"]
    assert metrics.adjusted_rand_score(seen["groups"], table["shop"][~tested]) == 1

    tested = test_rows("timed", "--time", "when")
    seen = json.loads(next(out.glob("timed/*/logs/*.log")).read_text().removeprefix("seen:"))
    assert seen["labels"] == (table["when"] < table["when"][tested].min()).sum()
    assert seen["groups"] is None
