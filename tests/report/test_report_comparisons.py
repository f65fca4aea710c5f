"""What is compared with what: settings, splits, reruns, gaps, failures and hardware."""

from types import SimpleNamespace

import numpy as np
import pytest
from report.result_rows import contest, remarks, row, write
from scipy import stats

from tabpfn_ext.report.contents import speedup_tables
from tabpfn_ext.report.leaderboard import build_leaderboard
from tabpfn_ext.results.columns import Metric

LATER = "2025-02-01T00:00:00"


@pytest.mark.parametrize(
    ("first", "second", "labels"),
    [
        ({"backbone": "mini"}, {"backbone": "v2"}, ["A [mini]", "A [v2]"]),
        (
            {"backbone": "x.ckpt", "backbone_sha256": "a" * 64},
            {"backbone": "x.ckpt", "backbone_sha256": "b" * 64},
            ["A [x.ckpt aaaaaaaa]", "A [x.ckpt bbbbbbbb]"],
        ),
        ({"params": "{'a': 1}"}, {"params": "{'a': 1, 'k': 2}"}, ["A", "A [k=2]"]),
        ({}, {"params": "{'f': <function f>}"}, ["A", "A [params=\"{'f': <function f>}\"]"]),
        ({"heads_sha256": "a"}, {"heads_sha256": "b"}, ["A [heads=a]", "A [heads=b]"]),
        ({"engine": "native"}, {"engine": "torch"}, ["A [engine=native]", "A [engine=torch]"]),
        (
            {},
            {"package_version": "0.2.0"},
            ["A [package_version=0.1.0]", "A [package_version=0.2.0]"],
        ),
        ({"n_estimators": 4}, {}, ["A [n_estimators=4]", "A"]),
        ({}, {"device": "cuda", "precision": "float16"}, ["A [device=cpu]", "A [device=cuda]"]),
    ],
)
def test_different_settings_are_never_pooled(rank, first, second, labels):
    board = rank([row("A", auc=0.9, **first), row("A", auc=0.8, **second)])
    assert board.standings["auc"].to_dict() == dict(zip(labels, [0.9, 0.8], strict=True))


def test_the_same_settings_spelled_differently_are_one_entrant(rank):
    spellings = ["{'a': 1, 'b': 2, 'backbone': 'auto'}", "{'b': 2, 'a': 1}"]
    board = rank([row("A", fold=i, backbone="mini", params=p) for i, p in enumerate(spellings)])
    assert board.standings["folds"].to_dict() == {"A [mini]": 2}


def test_reruns_replace_and_other_seeds_average(rank):
    rows = [
        row("A", auc=0.8, utc=LATER),
        row("A", auc=0.1),
        row("A", auc=0.6, seed=1),
        row("A", auc=None, seed=2),
    ]
    board = rank(rows)
    assert board.standings.loc["A", ["auc", "failed_folds"]].tolist() == pytest.approx([0.7, 0])
    assert "Set aside: 2 attempts" in remarks(board)


def test_a_model_ties_with_its_own_copy_on_fewer_seeds(rank):
    aucs = [0.9, 0.7, 0.5]
    rows = [row("TabPFN", auc=auc, seed=n, fit_seconds=1 + n) for n, auc in enumerate(aucs)]
    board = rank([*rows, row("Copy", auc=0.9), row("Random seed", auc=0.8, seed=99)])
    standings = board.standings.loc[["TabPFN", "Copy"], ["position", "auc", "seeds", "seeds_run"]]
    assert standings.to_numpy().tolist() == [[1, 0.9, 1, 3], [1, 0.9, 1, 1]]
    copy = board.speedups.set_index("entrant").loc["Copy"]
    assert (copy["speedup"], copy["auc_lost"]) == (1, 0)
    assert board.times["auc"].max() == board.times["auc"].median() == 0.9
    assert "Set aside: 2 results of a seed that others lack" in remarks(board)


def test_an_unranked_trial_costs_the_others_no_seeds(rank):
    rows = [cells | {"seed": seed} for cells in contest({"A": 0, "B": 0.1}) for seed in (0, 1)]
    assert rank([*rows, row("Trial", "task0")]).ranked["seeds"].min() == 2


def test_an_ensemble_size_that_follows_the_table_is_one_entrant(rank):
    board = rank([row("A", "a", n_estimators=4), row("A", "b", n_estimators=16)])
    assert board.entrants["n_estimators"].to_dict() == {"A": "4 to 16"}


def test_a_speedup_is_split_into_the_engines_and_the_methods(rank):
    ours = {"backbone": "mini", "engine": "native", "predict_seconds": 0}
    rows = [
        row("TabPFN", fit_seconds=12, **ours | {"engine": "stock"}),
        row("FullDepth-TabPFN", fit_seconds=3, **ours),
        row("Exit", fit_seconds=2, **ours),
        row("Every layer", fit_seconds=3, **ours),
        row("Forest"),
    ]
    found = rank(rows).speedups.set_index("entrant")[
        ["speedup", "engine_speedup", "method_speedup"]
    ]
    assert found.loc["Exit [mini]"].tolist() == pytest.approx([6, 4, 1.5])
    assert found.loc["Every layer [mini]"].tolist() == pytest.approx([4, 4, 1])
    assert found.loc["Forest"].isna().tolist() == [False, True, True]
    assert "run FullDepth-TabPFN" in next(speedup_tables(rank(rows[::2]))).caption


@pytest.mark.parametrize(
    ("metric", "order"), [("brier:lower", "BA"), ("neg_brier", "BA"), ("brier:higher", "AB")]
)
def test_a_plugins_column_is_ranked_in_its_direction(rank, metric, order):
    board = rank([row("A", brier=0.3), row("B", brier=0.1)], metric=metric)
    assert board.order == list(order)
    assert board.standings.loc["B", "brier"] == 0.1


def test_a_plugins_metric_has_the_direction_that_the_plugin_gives(rank, monkeypatch):
    rows = [row("A", brier=0.3), row("B", brier=0.1)]
    with pytest.raises(ValueError, match="--metric brier:lower"):
        rank(rows, metric="brier")
    installed = SimpleNamespace(metrics={"brier": Metric("brier", max, higher_is_better=False)})
    monkeypatch.setattr("tabpfn_ext.harness.plugins.Registry", lambda: installed)
    assert rank(rows, metric="brier").order == ["B", "A"]


def test_a_failure_that_recorded_little_belongs_to_its_framework(rank):
    bare = dict.fromkeys(["id", "device", "data_fingerprint", "metric"], "")
    rows = [row(name, fold=fold, backbone="mini") for name in "AB" for fold in (0, 1)]
    rows[-1] = row("B", fold=1, auc=None, params="{'backbone': 'mini'}", **bare)
    assert rank(rows).standings["imputed_folds"].to_dict() == {"A [mini]": 0, "B [mini]": 1}


def test_failing_never_pays(rank):
    board = rank([row("A"), row("A", "b"), row("B", auc=0.7), row("B", "b", auc=None)])
    failing = board.standings.loc["B", ["auc", "win_rate", "mean_rank", "failed_folds"]]
    assert failing.tolist() == pytest.approx([0.6, 0, 2, 1])
    assert "B failed on 1 fold of b: MemoryError: too large" in remarks(board)


def test_an_imputed_loss_does_not_tie_with_its_source(rank):
    loss = {"metric": "neg_logloss", "result": -0.3}
    failure = row("B", "b", auc=None, metric="neg_logloss")
    board = rank([row("A", **loss), row("B", **loss), row("A", "b", **loss), failure])
    failing = board.standings.loc["B", ["logloss", "mean_rank", "win_rate"]]
    assert failing.tolist() == pytest.approx([0.3, 1.75, 0.25])


def test_a_framework_that_always_fails_is_listed_but_not_ranked(rank):
    board = rank([row("A"), row("B", auc=None)])
    assert board.order == ["A"]
    assert board.standings.loc["B", "failed_folds"] == 1
    with pytest.raises(ValueError, match=r"no fold has a score.*MemoryError"):
        rank([row("B", auc=None)])


def test_a_fold_with_one_class_is_no_failure(rank):
    rows = [row(name) for name in "AB"] + [row(name, fold=1, auc=None, acc=1) for name in "AB"]
    board = rank(rows)
    assert board.standings[["folds", "failed_folds"]].to_numpy().tolist() == [[1, 0], [1, 0]]
    assert "Left out of the ranking: 1 fold of a" in remarks(board)


def test_predictions_that_cannot_be_scored_are_a_failure(rank):
    board = rank([row("A"), row("B"), row("A", "b"), row("B", "b", auc=None, acc=0.5)])
    assert board.standings["imputed_folds"].to_dict() == {"A": 0, "B": 1}


def test_a_table_that_did_not_load_is_no_failure(rank):
    unloaded = row("B", "b", auc=None, unit="u1", data_fingerprint="", info="OSError: offline")
    board = rank([row("A"), row("B"), row("A", "b"), unloaded])
    assert board.standings[["folds", "failed_folds"]].to_numpy().tolist() == [[1, 0], [1, 0]]
    assert "did not load: b. The last error was: OSError: offline" in remarks(board)


def test_a_plugins_metric_is_ranked_but_has_no_improvability(rank):
    rows = [row(name, metric="neg_cost", result=-cost) for name, cost in (("A", 7), ("B", 3))]
    standings = rank(rows).standings
    assert list(standings["neg_cost"].items()) == [("B", -3), ("A", -7)]
    assert standings["improvability"].isna().all()


def test_a_missing_fold_is_left_out_for_everyone(rank):
    rows = contest({"A": 0, "B": 0.02, "C": 0.04})
    gap, without_fold = rank(rows[1:]), rank(rows[3:])
    assert gap.standings["elo"].to_dict() == without_fold.standings["elo"].to_dict()
    assert gap.standings["imputed_folds"].sum() == 0


def test_a_trial_run_does_not_shrink_the_comparison(rank):
    rows = [*contest({"RandomForest": 0, "B": 0.05}), row("Trial", "task0", auc=1)]
    board = rank(rows)
    assert board.order == ["B", "RandomForest"]
    assert board.standings.loc["RandomForest", ["elo", "datasets"]].tolist() == [1000, 8]
    assert "for lack of folds shared with the others: Trial." in remarks(board)
    assert rank(rows, frameworks=["trial", "B"]).order == ["Trial", "B"]


def test_suites_can_be_ranked_apart(rank):
    rows = [row("A", auc=0.9), row("B", auc=0.8)]
    rows += [row("A", "b", auc=0.1, benchmark="large"), row("B", "b", benchmark="")]
    assert rank(rows, benchmarks=["small"]).order == ["A", "B"]
    assert rank(rows, benchmarks=["large"]).order == ["B", "A"]


def split(framework: str, name: str, auc: float, folds: int = 2) -> list[dict]:
    return [row(framework, fold=i, auc=auc, data_fingerprint=f"{name}{i}") for i in range(folds)]


def test_different_splits_of_a_task_are_different_datasets(rank):
    board = rank([*split("A", "subset", 0.6), *split("A", "full", 0.9), *split("B", "full", 0.8)])
    assert board.standings["auc"].to_dict() == {"A": 0.9, "B": 0.8}
    assert set(board.ranked["dataset"]) == {"a #2"}


def test_frameworks_on_different_splits_never_meet(rank):
    board = rank([*split("A", "subset", 0.6), *split("B", "full", 0.8)])
    assert len(board.order) == 1
    assert board.speedups.empty


def test_splits_that_cannot_be_matched_up_are_refused(rank):
    with pytest.raises(ValueError, match="task 'a' was run on different tables or splits"):
        rank([*split("A", "subset", 0.6), *split("A", "full", 0.9, folds=1)])


def test_rows_without_a_fingerprint_are_matched_by_task_id(rank):
    board = rank([row("A"), row("B", data_fingerprint=""), row("C", data_fingerprint="", id="t/9")])
    assert board.order == ["A", "B"]
    assert "matched by task id alone" in remarks(board)


def test_an_openml_tasks_id_does_not_prove_its_split(rank):
    task = {"id": "openml.org/t/59"}
    rows = [row("A", **task), row("A", fold=1, auc=None, data_fingerprint="", **task)]
    rows += [row("B", fold=fold, data_fingerprint="", **task) for fold in (0, 1)]
    board = rank(rows)
    assert len(board.order) == 1
    assert board.folds.groupby("entrant")["dataset"].nunique().tolist() == [1, 1]
    assert "pass --same-splits" in remarks(board)
    assert rank(rows, same_splits=True).standings["imputed_folds"].to_dict() == {"B": 0, "A": 1}


def test_ties_share_a_position(rank):
    standings = rank([row("A"), row("B"), row("C", auc=0.5)]).standings
    assert standings["position"].tolist() == [1, 1, 3]
    assert standings["mean_rank"].tolist() == [1.5, 1.5, 3]


def test_the_report_says_where_nothing_was_localized(rank):
    rows = [row("LE", task, localized=False) for task in "ab"]
    rows += [row("Mixed", task, localized=task == "a") for task in "ab"]
    text = remarks(rank(rows))
    assert "LE localized on 0 of 2 datasets" in text
    assert "Mixed localized on 1 of 2 datasets" in text


def test_speedup_and_auc_lost_are_paired_t_intervals(rank):
    rows = contest({"TabPFN": 0.03, "Fast": 0})
    base, fast = (
        np.array([[np.log(r["fit_seconds"] + 1), r["auc"]] for r in rows[start::2]])
        .reshape(8, 3, 2)
        .mean(axis=1)
        for start in (0, 1)
    )
    low, high = stats.ttest_rel(base, fast).confidence_interval()
    found = rank(rows).speedups.set_index("entrant").loc["Fast"]
    assert found["speedup"] == pytest.approx(np.exp((base - fast)[:, 0].mean()))
    assert [found["speedup_low"], found["speedup_high"]] == pytest.approx(np.exp([low[0], high[0]]))
    assert [found["auc_lost_low"], found["auc_lost_high"]] == pytest.approx([low[1], high[1]])


@pytest.mark.parametrize(
    ("datasets", "folds", "has_interval"), [(2, 10, False), (1, 3, False), (1, 5, True)]
)
def test_few_times_give_a_speedup_no_interval(rank, datasets, folds, has_interval):
    (found,) = rank(contest({"TabPFN": 0.03, "Fast": 0}, datasets, folds)).speedups.itertuples()
    assert found.speedup > 1 and np.isfinite(found.speedup_high) == has_interval


@pytest.mark.parametrize("took_turns", [True, False])
def test_only_entrants_that_took_turns_get_an_interval_of_their_speedup(rank, took_turns):
    rows = contest({"TabPFN": 0.03, "Fast": 0})
    in_order = rows if took_turns else rows[::2] + rows[1::2]
    board = rank([cells | {"utc": f"2025-01-31T06:{n:02}:00"} for n, cells in enumerate(in_order)])
    (table,) = speedup_tables(board)
    assert bool(table.called(["speedup"])[0].cells[0].detail) == took_turns
    assert ("Timed apart from the baseline" in table.caption) != took_turns


def test_differences_in_score_are_paired_with_the_reference(rank):
    rows = contest({"RandomForest": 0, "B": 0.02})
    aucs = np.reshape([cells["auc"] for cells in rows], (8, 3, 2)).mean(axis=1)
    low, high = stats.ttest_rel(aucs[:, 1], aucs[:, 0]).confidence_interval()
    found = rank(rows).standings.loc["B"]
    assert [found["auc_change_low"], found["auc_change_high"]] == pytest.approx([low, high])
    assert high - low < (found["auc_high"] - found["auc_low"]) / 2


@pytest.mark.parametrize(
    ("frameworks", "pointers"),
    [
        (["LE-TabPFN", "TabPFN"], ["Subsampled-TabPFN"]),
        (["LE-TabPFN-shared", "FullDepth-TabPFN"], ["Subsampled-TabPFN"]),
        (["LE-TabPFN", "RandomForest"], []),
        (["Boosted-TabPFN", "CatBoost"], ["BaseModels"]),
        (["Boosted-TabPFN", "BaseModels"], []),
    ],
)
def test_the_notes_point_to_the_baseline_that_explains_a_gain(rank, frameworks, pointers):
    text = remarks(rank([row(name) for name in frameworks]))
    assert [name for name in ("Subsampled-TabPFN", "BaseModels") if name in text] == pointers


def test_results_under_another_time_limit_are_not_pooled(rank):
    board = rank([row("A"), row("A", auc=0.8, max_runtime_seconds=5)])
    assert board.order == ["A", "A [max_runtime_seconds=5]"]


@pytest.mark.parametrize(
    "other", [{"device": "cuda"}, {"device_name": "EPYC"}, {"workers": 2}, {"cores": 8}]
)
def test_times_are_not_compared_across_hardware(rank, other):
    board = rank([row("TabPFN"), row("Same", fit_seconds=3), row("Other", fit_seconds=9, **other)])
    assert board.speedups.set_index("entrant")["speedup"].to_dict() == {"Same": pytest.approx(0.5)}
    front = board.times.set_index("entrant")["on_front"].to_dict()
    assert front == {"TabPFN": True, "Same": False, "Other": True}


def test_unnamed_devices_of_different_files_are_not_compared(tmp_path):
    files = [write(tmp_path / f"{name}.csv", [row(name, device_name="")]) for name in "AB"]
    board = build_leaderboard(files)
    assert board.order == ["A", "B"]
    assert board.speedups.empty


def test_a_speedup_from_a_smaller_ensemble_is_declared(rank):
    sizes = {"TabPFN": 4, "Exit": 4, "LE": 1, "Forest": None}
    (table,) = speedup_tables(rank([row(name, n_estimators=n) for name, n in sizes.items()]))
    assert table.caption.endswith("Ensemble sizes differ: 4 for the baseline, 1 for LE.")


def test_the_baseline_has_the_entrants_backbone(rank):
    rows = [row(name, backbone=b) for name in ("TabPFN", "Exit") for b in ("mini", "v2")]
    pairs = rank(rows).speedups.set_index("entrant")["baseline"].to_dict()
    assert pairs == {"Exit [mini]": "TabPFN [mini]", "Exit [v2]": "TabPFN [v2]"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": "B"}, r"--baseline 'B' is none of: A \[mini\]; A \[v2\]"),
        ({"reference": "A"}, "--reference 'A' could be any of"),
        ({"frameworks": ["B"]}, "--framework 'B' is none of"),
        ({"benchmarks": ["large"]}, "Choose from: small"),
        ({"metric": "rmse"}, "hold no RMSE"),
        ({"metric": "roc"}, "hold no roc; choose from acc"),
    ],
)
def test_bad_options_list_the_choices(rank, options, message):
    with pytest.raises(ValueError, match=message):
        rank([row("A", backbone="mini"), row("A", backbone="v2")], **options)
