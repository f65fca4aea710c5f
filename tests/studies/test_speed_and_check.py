import pandas as pd
import pytest
from checkpoints import EXACT, TINY, blobs
from click.testing import CliRunner
from sklearn.metrics import root_mean_squared_error

from tabpfn_ext import ForestTabPFNRegressor
from tabpfn_ext.backbone.engine_choice import BY_NAME
from tabpfn_ext.backbone.native.build import EngineUnavailable
from tabpfn_ext.cli import main
from tabpfn_ext.cli import speed as speed_command
from tabpfn_ext.studies import check, random_weights
from tabpfn_ext.studies.setting import FRAMEWORKS
from tabpfn_ext.studies.speed import cases, methods
from tabpfn_ext.studies.speed.summary import speed_ups
from tabpfn_ext.studies.speed.synthetic import mixed_table


@pytest.fixture
def speed(tmp_path, monkeypatch):
    """Runs the benchmark with small stand-ins for two tables, and returns its rows."""
    monkeypatch.setitem(FRAMEWORKS["LE-TabPFN"].params, "n_neighbors", 64)
    monkeypatch.setattr(cases, "QUERIES_OF_LONG_TABLES", 20)
    monkeypatch.setattr(cases, "PREDICT_ROWS", 200)
    monkeypatch.setattr(cases, "PREDICT_QUERIES", 20)
    for name, rows in (("pmlbmini/sonar", 120), ("localization/electricity", 200)):
        X, y = blobs(rows, columns=2, spread=2.5)
        path = tmp_path / "data" / f"{name}.parquet"
        path.parent.mkdir(parents=True)
        pd.DataFrame(X, columns=["a", "b"]).assign(target=pd.Categorical(y)).to_parquet(path)

    def speed(options, exit_code=0):
        common = f"-i {tmp_path}/data --backbone mini --device cpu --precision float32 --repeats 1"
        arguments = f"speed -o {tmp_path}/speed.csv {common} --sample 8 {options}"
        result = CliRunner().invoke(main, arguments.split(), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output if exit_code else pd.read_csv(tmp_path / "speed.csv")

    return speed


@pytest.mark.slow
def test_speed_compares_like_with_like(speed):
    every_case = [case for case in cases.CASES if case not in ("official-size", "predict")]
    rows = speed(" ".join(f"--case {case}" for case in every_case) + " --size 100")
    assert list(rows["case"].unique()) == every_case
    of_suites = rows.query("task != 'synthetic'").set_index("method")
    assert of_suites["max_difference"]["full depth"] < 1e-4
    assert of_suites["max_difference"]["LE-TabPFN"] < 0.02  # an absent class's floor
    assert (of_suites["predict_seconds"] > 0).all()
    assert of_suites["context_rows"][methods.WITH_EXIT] == of_suites["context_rows"][methods.SHARED]
    assert len(speed_ups(of_suites.reset_index())) == 8
    on_synthetic = speed_ups(rows.query("case == 'scale'"))
    assert list(on_synthetic["ours"]) == ["Forest-TabPFN", "Boosted-TabPFN"]


@pytest.mark.slow
def test_engines_are_timed_beside_one_run_of_stock(speed, monkeypatch):
    monkeypatch.setattr(random_weights, "OFFICIAL_SIZE", {**TINY, "features_per_group": 2})
    rows = speed("--case official-size --engine auto --engine torch -t sonar")
    assert list(rows["method"]) == ["stock with cache", "stock", "full depth", "full depth"]
    assert list(rows["engine"][[0, 1, 3]]) == ["tabpfn", "tabpfn", "torch"]
    assert rows["auc"].isna().all()
    assert rows["max_difference"][2:].max() < 1e-4


@pytest.mark.slow
def test_predicting_is_timed_beside_the_rivals_for_both_types_of_task(speed, tmp_path):
    rows = speed("--case predict").set_index(["suite", "method"])
    assert list(rows.index.unique("method")) == ["Boosted-TabPFN", "RandomForest", "CatBoost"]
    assert (rows[["fit_seconds", "latency_ms", "predict_seconds", "ten_calls_seconds"]] > 0).all(
        axis=None
    )
    table = mixed_table(200, 20, regression=True)
    model = ForestTabPFNRegressor(**EXACT).fit(table.train, table.train_labels)
    rmse = root_mean_squared_error(table.test_labels, model.predict(table.test))
    assert rows["loss"]["mixed regression", "Boosted-TabPFN"] == pytest.approx(rmse, rel=1e-4)
    assert set(speed("--case predict -t sonar")["task"]) == {"sonar"}

    table.train.assign(amount=table.train_labels).to_csv(tmp_path / "mine.csv", index=False)
    rows = speed(f"--case predict --suite {tmp_path}/mine.csv --target amount")
    assert rows[["task", "rows", "queries"]].drop_duplicates().values.tolist() == [
        ["mine", 180, 20]
    ]


def test_a_choice_that_leaves_nothing_to_time_is_named(speed):
    assert "None of the chosen tables" in speed("--case sharing -t sonar", exit_code=1)
    assert "no engine 'graphs' on cpu" in speed("--engine graphs", exit_code=1)
    assert tuple(cases.CASES) == speed_command.CASES


def test_speed_ups_are_geometric_means_against_stocks_best_mode():
    seconds = {"a": (8, 4, 2), "b": (8, 9, 1)}
    rows = pd.DataFrame(
        {
            "task": task,
            "method": method,
            "engine": "native" if method == "full depth" else "tabpfn",
            "fit_seconds": time - 0.5,
            "auc": 0.9 - (method == "full depth") / 10,
        }
        for task, times in seconds.items()
        for method, time in zip(("stock", "stock with cache", "full depth"), times, strict=True)
    ).assign(backbone="mini", suite="large", predict_seconds=0.5)
    [line] = speed_ups(rows).to_dict("records")
    assert (line["speed_up"], line["auc_lost"]) == pytest.approx((4, 0.1))


def test_our_methods_are_compared_on_the_same_engine_and_tables():
    rows = pd.DataFrame(
        [
            ("a", methods.SHARED, "native", 2),
            ("a", methods.FOREST, "native", 1),
            ("b", methods.FOREST, "native", 50),
            ("a", methods.SHARED, "torch", 12),
            ("a", methods.FOREST, "torch", 4),
        ],
        columns=["task", "method", "engine", "fit_seconds"],
    ).assign(backbone="mini", suite="large", predict_seconds=0, auc=0.9)
    lines = speed_ups(rows).set_index("engine")
    assert lines["speed_up"].to_dict() == pytest.approx({"native": 2, "torch": 3})
    assert list(lines["tables"]) == [1, 1]


@pytest.mark.slow
def test_check_tries_each_engine_and_fails_without_parity(monkeypatch):
    def no_compiler(*arguments):
        raise EngineUnavailable("there is no C++ compiler")

    monkeypatch.setitem(BY_NAME, "compiled", no_compiler)
    monkeypatch.setattr(check, "HEAD_TASKS", 8)
    monkeypatch.setattr(check, "REPEATS", 1)
    monkeypatch.setattr("tabpfn_ext.backbone.runtime.cpu_has", lambda feature: False)  # float32
    arguments = ["check", "--backbone", "mini", "--device", "cpu", "--rows", "50"]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output
    assert "The compiled engine cannot run: there is no C++ compiler" in result.output
    assert "EarlyExit-TabPFN-auto  torch" in result.output
    assert CliRunner().invoke(main, [*arguments, "--engine", "compiled"]).exit_code == 1

    monkeypatch.setitem(check.TOLERANCES, "float32", 0)
    failed = CliRunner().invoke(main, [*arguments, "--engine", "torch", "--no-heads"])
    assert "Parity does not hold: do not rely on torch" in failed.output
