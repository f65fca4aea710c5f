"""CatBoost and MODULE:CLASS, against the libraries called directly."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from catboost import CatBoostClassifier
from harness.harness_support import invoke, predictions, results, run
from sklearn.datasets import load_wine
from sklearn.ensemble import ExtraTreesClassifier

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_process")]

TREES, LINEAR = "sklearn.ensemble:ExtraTreesClassifier", "sklearn.linear_model:LogisticRegression"


def test_catboost_gets_categories_as_its_own_and_writes_no_files(out, mixed_table):
    table = mixed_table[["grade", "size", "label"]]
    table.to_parquet("t.parquet")
    words = ["--target", "label", "--folds", 3, "-Xseed=4", "-Xf.iterations=30"]
    run("CatBoost", "t.parquet", *words)
    assert {path.name for path in Path().iterdir()} == {"t.parquet", "results"}
    assert results(out)["fold"].tolist() == [0, 1, 2]

    X = table[["grade", "size"]].assign(grade=table["grade"].astype(object).fillna(""))
    is_test = table.index.isin(predictions(out, "CatBoost", "t", 1, "rows.csv")["row"])
    model = CatBoostClassifier(30, random_seed=4, cat_features=["grade"], verbose=False)
    expected = model.fit(X[~is_test], table["label"][~is_test]).predict_proba(X[is_test])
    np.testing.assert_allclose(predictions(out, "CatBoost", "t", 1).iloc[:, :2], expected)


def test_catboost_sees_the_weekday_of_a_date(out):
    days = pd.Series(pd.date_range("2020-01-01", periods=300)).sample(frac=1, random_state=0)
    noise = np.random.default_rng(0).normal(size=300)
    table = pd.DataFrame(
        {"day": days.mask(noise > 2), "x": noise, "target": days.dt.day_of_week > 4}
    )
    table.to_parquet("t.parquet")
    run("CatBoost", "t.parquet", "--folds", 2, "-Xf.iterations=30")
    assert results(out)["auc"].min() > 0.95


def test_an_estimator_runs_with_its_params_and_the_runs_seed(out):
    X, y = load_wine(return_X_y=True)
    run(TREES, "-t", "wine", "-f", 2, "-Xseed=3", "--sweep", f"{TREES}.n_estimators=5,9")

    rows = results(out)
    assert rows["params"].tolist() == ["{'n_estimators': 5}", "{'n_estimators': 9}"]
    assert set(rows["version"]) == {sklearn.__version__} and set(rows["framework"]) == {TREES}
    fold = min(out.glob("sklearn.ensemble-extratrees*")) / "predictions" / "wine" / "2"
    is_test = np.isin(range(len(y)), pd.read_csv(fold / "rows.csv")["row"])
    model = ExtraTreesClassifier(5, random_state=3).fit(X[~is_test], y[~is_test])
    found = pd.read_csv(fold / "predictions.csv").iloc[:, :3]
    np.testing.assert_allclose(found, model.predict_proba(X[is_test]))


def test_a_linear_model_takes_gaps_dates_texts_and_unordered_categories(out, mixed_table):
    shop = np.random.default_rng(1).choice(list("abcdef"), 120)
    table = mixed_table.assign(shop=shop, label=np.isin(shop, list("ace")))
    table.to_parquet("t.parquet")
    for folder in ("first", "second"):
        run(LINEAR, "t.parquet", "--target", "label", "--folds", 2, "-o", folder)
    first, second = (results(Path(folder), ["auc", "logloss"]) for folder in ("first", "second"))
    assert first["auc"].mean() > 0.8 and first.equals(second)


def test_an_estimator_skips_the_other_type_and_may_need_more_rows_than_the_toy_table(out):
    neighbours = "sklearn.neighbors:KNeighborsRegressor"
    output = run(neighbours, "-t", "iris", "diabetes", "-f", 0, "-Xf.n_neighbors=60")
    assert f"{neighbours} skips iris" in output and results(out)["r2"].item() > 0.2


@pytest.mark.parametrize("framework", ["CatBoost", LINEAR])
def test_rivals_predict_new_rows(framework, mixed_table):
    mixed_table[:100].to_csv("known.csv", index=False)
    mixed_table[100:].assign(grade="new").to_csv("new.csv", index=False)
    result = invoke(
        "predict", framework, "known.csv", "new.csv", "--target", "label", "-o", "o.csv"
    )
    assert result.exit_code == 0, result.output
    assert (pd.read_csv("o.csv")["prediction"] == mixed_table["label"][100:].values).mean() > 0.5
