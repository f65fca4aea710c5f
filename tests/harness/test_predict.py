import gc
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from harness.harness_support import invoke
from sklearn.ensemble import RandomForestClassifier

import tabpfn_ext
from tabpfn_ext.datasets import csv_files
from tabpfn_ext.datasets.user_files import LabelledFile
from tabpfn_ext.harness import prediction

CASES = Path(__file__).parents[1] / "datasets/cases"


def customers(n_rows, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n_rows)).round(3)
    return pd.DataFrame(
        {
            "customer_id": [f"{seed}{number:06}" for number in range(n_rows)],
            "a": a,
            "b": b,
            "churn": np.where(a + rng.normal(size=n_rows) > 0, "yes", "=no"),
            "spend": (100 + 30 * a + 10 * rng.normal(size=n_rows)).round(2),
        }
    )


@pytest.fixture
def files(monkeypatch):
    """A labelled file, and a new one that takes several chunks, with its columns reordered."""
    monkeypatch.setattr(csv_files, "BLOCK_BYTES", 12_000)
    known, new = customers(400, seed=1), customers(1000, seed=0)
    known.to_csv("known.csv", index=False)
    new[["b", "customer_id", "a"]].to_csv("new.csv", index=False)
    return known, new


def predict(framework, target, *options, new="new.csv", exit_code=0):
    other = "spend" if target == "churn" else "churn"
    arguments = [framework, "known.csv", new, "--target", target, "--drop", other, *options]
    result = invoke("predict", *arguments, *([] if "-o" in options else ["-o", "predictions.csv"]))
    assert result.exit_code == exit_code, result.output
    return result.output


def written():
    return pd.read_csv("predictions.csv", dtype={"customer_id": str})


@pytest.mark.slow
def test_new_rows_get_their_ids_and_the_models_probabilities(files):
    known, new = files
    predict("RandomForest", "churn", "-Xseed=3", "-Xf.n_estimators=10")

    forest = RandomForestClassifier(10, random_state=3).fit(known[["a", "b"]], known["churn"])
    scored = written()
    assert list(scored) == ["customer_id", "prediction", "probability_=no", "probability_yes"]
    assert scored["customer_id"].tolist() == new["customer_id"].tolist()
    np.testing.assert_allclose(scored.iloc[:, 2:], forest.predict_proba(new[["a", "b"]]))
    expected = pd.Series(forest.predict(new[["a", "b"]])).replace("=no", "'=no")
    assert scored["prediction"].tolist() == expected.tolist()


@pytest.mark.parametrize("share", [0.9, 0.5])
def test_a_plugin_without_quantiles_gets_an_interval_that_covers(files, share):
    predict("Either", "spend", "--interval", share)
    scored = written()
    assert list(scored) == ["customer_id", "prediction", "lower", "upper"]
    covered = files[1]["spend"].between(scored["lower"], scored["upper"])
    standard_error = np.sqrt(share * (1 - share) * (1 / 400 + 1 / 1000))
    assert covered.mean() == pytest.approx(share, abs=3 * standard_error)


def test_an_interval_for_amounts_does_not_start_below_zero(files):
    known, _ = files
    known.assign(spend=(known["spend"] - 100).clip(0)).to_csv("known.csv", index=False)
    predict("RandomForest", "spend", "-Xf.n_estimators=5")
    assert written()["lower"].min() == 0 < written()["upper"].min()


@pytest.mark.slow
def test_a_tabpfn_regressor_gives_its_own_quantiles(files):
    known, new = files
    output = predict("Subsampled-TabPFN", "spend", "--backbone", "mini", "-Xf.n_rows=100")

    model = tabpfn_ext.SubsampledTabPFNRegressor(100, backbone="mini", random_state=0)
    model.fit(known[["a", "b"]], known["spend"])
    queries = new[["a", "b"]][-20:]
    expected = np.c_[model.predict(queries), model.predict_quantiles(queries, [0.05, 0.95])]
    np.testing.assert_allclose(written().iloc[-20:, 1:], expected, rtol=1e-3)
    assert "a random sample of 100 labelled rows" in output


@pytest.mark.slow
def test_memory_does_not_grow_with_the_new_file(files, monkeypatch):
    held, read = [], LabelledFile.read_new_rows

    def measuring(self, path, say):
        tracemalloc.start()
        try:
            for chunk in read(self, path, say):
                yield chunk
                gc.collect(1)
                held.append(tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes())
        finally:
            tracemalloc.stop()

    monkeypatch.setattr(LabelledFile, "read_new_rows", measuring)
    monkeypatch.setattr(csv_files, "BLOCK_BYTES", 60_000)
    customers(12_000, seed=2).to_csv("long.csv", index=False)
    predict("Centroids", "churn", new="long.csv")
    # Keeping only the answers of these chunks would take about 200,000 bytes.
    assert len(held) > 5 and held[-2] < held[1] + 100_000
    assert len(written()) == 12_000


def test_a_late_error_leaves_the_earlier_output_as_it_was(files):
    Path("predictions.csv").write_text("kept")
    with Path("new.csv").open("a") as file:
        file.write("0.5,0999999,many\n")
    assert "many" in predict("Centroids", "churn", exit_code=1)
    assert Path("predictions.csv").read_text() == "kept" and not list(Path().glob("*.partial"))


@pytest.mark.parametrize(
    ("framework", "target", "options", "message"),
    [
        ("Centroids", "churn", ["-o", "new.csv"], "is an input"),
        ("Centroids", "churn", ["-o", "missing/../known.csv"], "is an input"),
        ("Centroids", "churn", ["-o", "scored.xlsx"], "should end in .csv"),
        ("Centroids", "churn", ["-Xf.noize=1"], "Centroids cannot start"),
        ("EarlyExit-TabPFN", "spend", [], "EarlyExit-TabPFN is for classification only"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(files, framework, target, options, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in predict(framework, target, *options, exit_code=1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_private_output_stays_private(files):
    Path("predictions.csv").touch(0o600)
    predict("Centroids", "churn")
    assert Path("predictions.csv").stat().st_mode & 0o777 == 0o600 and len(written()) == 1000


def score(known, new, *options, framework="RandomForest", exit_code=0):
    known.to_csv("known.csv", index=False)
    new.to_csv("new.csv", index=False)
    files = "known.csv", "new.csv", "--target", "y", "-o", "predictions.csv"
    result = invoke("predict", framework, *files, *options)
    assert result.exit_code == exit_code, result.output
    return result.output


def test_ids_stay_text_and_need_not_be_there():
    known = customers(50, seed=0)[["customer_id", "a", "spend"]].rename(columns={"spend": "y"})
    ids = ["007", "=1+1", 'a,"b"', "two\nlines", "-5", "Zoë", ""]
    score(known, pd.DataFrame({"customer_id": ids, "a": 0.5}), framework="Either")
    assert written()["customer_id"].fillna("").tolist() == ["007", "'=1+1", *ids[2:]]
    score(known, pd.DataFrame({"a": [0.5]}), framework="Either")
    assert list(written()) == ["prediction", "lower", "upper"]


@pytest.mark.parametrize(
    "names", [("percent_train.csv", "percent_new.xlsx"), ("percent_cells.xlsx", "percent_new.csv")]
)
def test_percents_have_one_scale_in_either_format(names):
    files = (CASES / name for name in names)
    invoke("predict", "Either", *files, "--target", "sales", "-o", "predictions.csv")
    np.testing.assert_allclose(written()["prediction"], [200, 400, 600], rtol=0.03)


def test_a_year_is_a_feature():
    years = np.arange(1960, 2024)
    known = pd.DataFrame({"harvest": years, "y": 2 + 0.1 * (years - 1960)})
    score(known, pd.DataFrame({"harvest": [2024, 1961]}), framework="Either")
    np.testing.assert_allclose(written()["prediction"], [8.4, 2.1])


@pytest.mark.parametrize("first_new_store", [0, 100])
def test_an_id_is_a_feature_if_the_new_rows_share_it_and_else_gives_groups(
    monkeypatch, first_new_store
):
    fits = []

    class Grouped:
        def fit(self, X, y, groups=None):
            fits.append((X, groups))

        def predict(self, X):
            return np.zeros(len(X))

    monkeypatch.setattr(prediction, "build_model", lambda *_: Grouped())
    stores = np.arange(400) % 40
    known = pd.DataFrame(
        {"store_id": stores, "x": stores + np.arange(400) / 1000, "y": np.sin(range(400))}
    )
    said = score(known, known[:50].assign(store_id=first_new_store + stores[:50]))
    assert len(fits) == 11  # the folds for the interval, and then all rows
    for X, groups in fits:
        assert ("store_id" in X) == (groups is None) == (first_new_store == 0)
        assert groups is None or groups.tolist() == X["x"].astype(int).tolist()
    assert ("--keep" in said) == (first_new_store > 0)


def test_categories_in_another_case_are_known_and_replaced_ones_are_refused():
    cities = [f"City {letter}" for letter in "abcdefghijklmnop"]
    known = pd.DataFrame({"city": cities * 9, "x": np.sin(range(144)), "y": [*"ab"] * 72})
    new = known[:16].assign(city=known["city"].str.upper())
    score(known, new)
    assert written()["prediction"].tolist() == new["y"].tolist()
    said = score(known, new.assign(city=range(16)), exit_code=1)
    assert "'city' has none of the training rows' categories" in said
