"""Regression and mixed suites."""

import pytest
from report.result_rows import remarks, row
from scipy.stats import gmean

from tabpfn_ext.report.contents import datasets_table, standings_tables

FITTED = {"fit_seconds": 1.0, "predict_seconds": 1.0, "info": ""}


def regression(framework, task, rmse, r2, **cells):
    scores = {"metric": "neg_rmse", "result": -rmse, "rmse": rmse, "r2": r2, "type": "regression"}
    return row(framework, task, auc=None, **FITTED | scores | cells)


def two_scales(scale):
    """A wins narrowly on two tables, and loses on a third, whose target has this scale."""
    rows = [regression("A", task, 1.0, 0.8) for task in "ab"]
    rows += [regression("TabPFN", task, 1.1, 0.7) for task in "ab"]
    return [*rows, regression("A", "c", 2 * scale, 0.2), regression("TabPFN", "c", scale, 0.8)]


@pytest.mark.parametrize("scale", [1e-15, 1e9])
@pytest.mark.parametrize("metric", [None, "rmse"])
def test_a_targets_scale_changes_nothing(rank, scale, metric):
    plain, scaled = rank(two_scales(1)), rank(two_scales(scale), metric=metric)
    assert scaled.order == ["A", "TabPFN"]
    assert "rmse" not in scaled.standings
    for column in ("elo", "r2", "mean_rank", "improvability"):
        assert scaled.standings[column].tolist() == pytest.approx(plain.standings[column].tolist())
    assert scaled.standings.loc["A", "r2"] == pytest.approx(0.6)
    assert scaled.speedups.loc[0, "r2_lost"] == pytest.approx(0.4 / 3)
    assert float(datasets_table(scaled).rows[2][1].text) == pytest.approx(2 * scale, abs=0)
    assert "There is no mean RMSE" in remarks(scaled)


def test_a_mixed_suite_has_a_front_of_relative_loss(rank):
    rows = [row("A", logloss=0.2), row("B", logloss=0.4, fit_seconds=0.5)]
    rows += [regression("A", "b", 9e6, 0.5), regression("B", "b", 1e6, 0.9, fit_seconds=0.5)]
    times = rank(rows, reference="A").times.set_index("entrant")
    assert times["relative_loss"].to_dict() == pytest.approx({"A": 1, "B": gmean([2, 1 / 9])})
    assert times["on_front"].to_dict() == {"A": False, "B": True}


def test_one_table_has_a_mean_error(rank):
    rows = [regression("A", "a", rmse, 0.5, fold=fold) for fold, rmse in enumerate([200, 400])]
    assert rank(rows).standings.loc["A", "rmse"] == 300


def test_a_failure_gets_a_constant_predictors_r2(rank):
    failure = row("B", "b", auc=None, metric="", type="")
    rows = [
        regression("A", "a", 1, 0.8),
        regression("A", "b", 1, 0.8),
        regression("B", "a", 1, 0.8),
    ]
    failing = rank([*rows, failure]).standings.loc["B"]
    assert failing[["r2", "win_rate"]].tolist() == pytest.approx([0.4, 0.25])


def test_a_backbones_two_checkpoints_are_one_entrant(rank):
    rows = [row(name, backbone="mini", backbone_sha256="c") for name in "AB"]
    rows += [regression(n, "b", 1, 0.5, backbone="mini", backbone_sha256="r") for n in "AB"]
    standings = rank(rows).standings
    assert standings["datasets"].to_dict() == {"A [mini]": 2, "B [mini]": 2}
    assert standings.loc["A [mini]", ["auc", "r2"]].tolist() == [0.9, 0.5]
    other = regression("A", "b", 2, 0.1, backbone="mini", backbone_sha256="x")
    assert rank([*rows, other]).folds.query("dataset == 'b'")["entrant"].nunique() == 3


def test_a_framework_that_only_classifies_is_ranked_and_costs_nobody_a_task(rank):
    rows = [row("A"), row("B", auc=0.8), row("Exit", auc=0.85)]
    rows += [regression("A", "b", 2, 0.1), regression("B", "b", 1, 0.5)]
    declined = row("Exit", "b", auc=None, info="ValueError: Exit is for classification only")
    board = rank([*rows, declined])
    orders = {problem: part.order for problem, part in board.by_problem.items()}
    assert orders == {"classification": ["A", "Exit", "B"], "regression": ["B", "A"]}
    assert board.standings["failed_folds"].sum() == 0
    assert [table.name for table in standings_tables(board)] == [
        "leaderboard",
        "leaderboard-regression",
    ]


def test_an_infinite_error_is_a_failure_and_keeps_nobody_from_being_ranked(rank):
    infinity = float("inf")
    rows = [regression(name, "a", 1, 0.5) for name in "AB"]
    board = rank([*rows, regression("A", "b", infinity, -infinity), regression("B", "b", 1, 0.5)])
    assert board.order == ["B", "A"]
    assert board.standings["failed_folds"].to_dict() == {"A": 1, "B": 0}
