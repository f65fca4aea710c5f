import json

import numpy as np
import pandas as pd
import pytest
from harness.harness_support import predictions, results, run
from sklearn import metrics
from sklearn.datasets import load_diabetes
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

from tabpfn_ext.results.metrics import BUILTIN_METRICS
from tabpfn_ext.results.outcome import Outcome
from tabpfn_ext.results.rows import make_row

pytestmark = pytest.mark.usefixtures("in_process")


def test_scikit_learn_reproduces_the_estimates_and_amlbs_scores(out):
    load_diabetes(as_frame=True).frame.to_parquet("d.parquet")
    run("Either", "d.parquet", "-f", 4)

    (row,) = results(out).itertuples()
    file, test = predictions(out, "Either", "d", 4), predictions(out, "Either", "d", 4, "rows.csv")
    X, y = load_diabetes(return_X_y=True)
    train = np.setdiff1d(np.arange(len(y)), test["row"])
    truth, expected = (
        y[test["row"]],
        LinearRegression().fit(X[train], y[train]).predict(X[test["row"]]),
    )
    assert list(file) == ["predictions", "truth"]
    np.testing.assert_allclose(file, np.c_[expected, truth])
    assert (row.type, row.metric, row.result) == ("regression", "neg_rmse", -row.rmse)
    scores = [metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score]
    assert [row.rmse, row.mae, row.r2] == pytest.approx([f(truth, expected) for f in scores], 1e-5)
    metadata = json.loads(next(out.glob("*/predictions/d/4/metadata.json")).read_text())
    assert metadata["type"] == metadata["type_"] == "regression"


def test_type_settles_what_a_few_numbers_mean(out):
    rng = np.random.default_rng(0)
    pd.DataFrame({"x": rng.normal(size=90), "target": [1, 2, 3] * 30}).to_csv("t.csv", index=False)
    run("Either", "t.csv", "-f", 0)
    run("Either", "t.csv", "-f", 0, "--type", "regression")
    assert results(out)["type"].tolist() == ["multiclass", "regression"]


@pytest.mark.slow
def test_in_a_mixed_suite_a_framework_skips_what_it_does_not_take(out):
    output = run("Centroids,Either", "-t", "iris", "diabetes", "-f", 0, 1)

    assert output.count("Centroids skips diabetes. Centroids is for classification only") == 1
    tasks = results(out).groupby("framework")["task"].agg(list).to_dict()
    assert tasks == {"Centroids": ["iris"] * 2, "Either": ["diabetes"] * 2 + ["iris"] * 2}
    assert len(list(out.glob("either.*"))) == 1 and results(out)["info"].isna().all()


def test_a_param_that_only_the_classifier_has_skips_regression(out):
    output = run("Either", "-t", "iris", "diabetes", "-f", 0, "-Xf.noise=1")
    assert "Either skips diabetes" in output and results(out)["task"].tolist() == ["iris"]


def test_a_run_resumes_with_a_type_that_it_had_not_met(out):
    run("Either", "-t", "iris", "-f", 0)
    output = run("Either", "-t", "diabetes", "iris", "-f", 0, "--resume")
    assert "nothing to resume" not in output
    assert len(list(out.glob("either.*"))) == 1 and len(results(out)) == 2


def test_a_tasks_metrics_must_suit_its_type(out, tmp_path):
    entry = "- {name: d, source: {sklearn: diabetes}, metric: [%s]}\n"
    (tmp_path / "s.yaml").write_text(entry % "auc")
    assert "Unknown regression metric 'auc'" in run("Either", "s.yaml", exit_code=1)
    (tmp_path / "s.yaml").write_text(entry % "rmsle, msle, mse")
    run("Either", "s.yaml", "-f", 0)

    file, (row,) = predictions(out, "Either", "d", 0), results(out).itertuples()
    expected = np.mean((np.log1p(file["truth"]) - np.log1p(file["predictions"])) ** 2)
    assert [row.msle, row.result] == pytest.approx([expected, -(expected**0.5)], rel=1e-5)


@pytest.mark.parametrize(("shift", "unit"), [(0, 1e-12), (1e12, 1), (0, 1e200)])
def test_a_targets_size_changes_neither_the_forests_fit_nor_its_scores(out, shift, unit):
    table = load_diabetes(as_frame=True).frame
    table.to_parquet("plain.parquet")
    table.assign(target=shift + unit * table["target"]).to_parquet("extreme.parquet")
    for name in ("plain", "extreme"):
        run("RandomForest", f"{name}.parquet", "-f", 0, "-Xf.n_estimators=20", "-Xf.max_depth=3")

    extreme, plain = results(out).sort_values("task").itertuples()
    assert [extreme.r2, extreme.rmse / unit] == pytest.approx([plain.r2, plain.rmse], rel=0.02)


def test_the_forest_is_scikit_learns_own_on_ordinary_targets(out):
    load_diabetes(as_frame=True).frame.to_parquet("d.parquet")
    run("RandomForest", "d.parquet", "-f", 0, "-Xf.n_estimators=5", "-Xseed=3")

    X, y = load_diabetes(return_X_y=True, as_frame=True)
    X = X.sort_index(axis=1).to_numpy()  # a file's columns are taken in the order of their names
    test = predictions(out, "RandomForest", "d", 0, "rows.csv")["row"]
    train = np.setdiff1d(np.arange(len(y)), test)
    expected = RandomForestRegressor(5, random_state=3).fit(X[train], y[train]).predict(X[test])
    np.testing.assert_allclose(predictions(out, "RandomForest", "d", 0)["predictions"], expected)


def test_a_diverged_models_row_says_why_it_has_no_score():
    rmse, mae = BUILTIN_METRICS["rmse"], BUILTIN_METRICS["mae"]
    row = make_row({}, Outcome(answers=[1e300, 2.0]), np.array([1.0, 2.0]), [rmse, mae])
    assert (row["result"], row["rmse"], float(row["mae"])) == ("", "", 5e299)
    assert row["info"] == "Scoring rmse: the score is infinite"
