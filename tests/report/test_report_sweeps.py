"""Sweeps, and the papers' figures beside them."""

import numpy as np
import pytest
from report.result_rows import remarks, row

from tabpfn_ext.report.contents import report_tables
from tabpfn_ext.report.output import write_report
from tabpfn_ext.report.time_figures import time_charts

pytestmark = pytest.mark.slow

OURS = {"backbone": "mini", "engine": "native", "benchmark": "pmlbmini", "predict_seconds": 0}


def exit_rows(thresholds=(0.5, "auto", 0.1, 0.3), seeds=(0, 1, 2)):
    """AUC falls by a tenth of the threshold, and time by all of it. Seeds add 0.01 each."""
    rows = []
    for task, auc, seconds in (("parity5", 0.9, 1), ("lupus", 0.7, 3)):
        for seed in seeds:
            for threshold in thresholds:
                cut = 0.2 if threshold == "auto" else threshold
                name = "EarlyExit-TabPFN" if threshold else "FullDepth-TabPFN"
                cells = {
                    "params": repr({"threshold": threshold}) if threshold else "",
                    "seed": seed,
                }
                cells |= {"fit_seconds": seconds * (1 - cut), "exit_layer": 12 * (1 - cut)}
                rows.append(row(name, task, 0, auc - cut / 10 + seed / 100, **OURS | cells))
    return rows


def test_settings_are_joined_in_order_with_their_spread_over_seeds(rank):
    [sweep] = rank(exit_rows() + exit_rows([0])).sweeps
    assert sweep.curve.name == "EarlyExit-TabPFN [mini]"
    assert list(sweep.curve.values.values()) == [0.1, 0.3, 0.5, "auto"]
    assert sweep.baseline == "FullDepth-TabPFN [mini]"
    point = sweep.points.loc["EarlyExit-TabPFN [mini, threshold=0.5]"]
    expected = {
        "score": 0.76,
        "score_std": np.std([0, 0.01, 0.02], ddof=1),
        "seconds": 1,
        "seconds_change": -1,
        "speedup": 2,
        "time_saved": 0.5,
        "relative_loss": 0.05 / 0.81,
        "exit_layer": 6,
        "seeds": 3,
    }
    assert point[list(expected)].to_dict() == pytest.approx(expected)


def test_a_baseline_with_one_seed_is_paired_on_it_and_leaves_the_spread(rank):
    [sweep] = rank(exit_rows([0.1, 0.5]) + exit_rows([0], seeds=[0])).sweeps
    point = sweep.points.iloc[-1]
    assert point[["seeds", "score_std", "relative_loss"]].tolist() == pytest.approx(
        [3, 0.01, 1 / 16]
    )


def test_a_curve_never_joins_other_backbones_or_the_times_of_other_cores(rank):
    assert not rank(exit_rows([0.1]) + [r | {"backbone": "v2"} for r in exit_rows([0.5])]).sweeps
    [sweep] = rank(exit_rows([0.1, 0.3]) + [r | {"cores": 8} for r in exit_rows([0.5])]).sweeps
    assert sweep.points["seconds"].isna().tolist() == [False, False, True]


def test_a_grid_gives_a_curve_for_each_value_of_the_other_parameter(rank):
    grid = [{"k": k, "n_estimators": n} for k in (16, 128, 32) for n in (1, 4)]
    sweeps = rank([row("A", params=repr(p), n_estimators=p["n_estimators"]) for p in grid]).sweeps
    found = sorted((sweep.curve.param, list(sweep.curve.values.values())) for sweep in sweeps)
    assert found == [("k", [16, 32, 128])] * 2 + [("n_estimators", [1, 4])] * 3


def test_published_figures_stand_beside_the_results_and_are_never_ranked(rank):
    rows = exit_rows([0, 0.4, 0.5, 0.7])
    plain, board = rank(rows), rank(rows, published=True)
    assert board.standings.equals(plain.standings)
    table_1 = board.sweeps[0].points["published_auc"]
    np.testing.assert_array_equal(table_1, [0.886, 0.873, 0.861, np.nan])
    parity = board.published.query("dataset == 'parity5'").set_index("threshold")
    assert parity["published_auc"].to_dict() == {0.4: 0.95, 0.5: 0.725}
    assert parity.loc[0.5, ["auc", "published_exit_layer"]].tolist() == pytest.approx([0.86, 5.3])


def test_the_localization_papers_figures_follow_the_readout(rank):
    suite = {"task": "electricity", "benchmark": "localization"}
    rows = [row("RandomForest", **suite), row("LE-TabPFN", **suite)]
    rows += [row("LE-TabPFN", params=repr({"contexts": c}), **suite) for c in ("remote", "shared")]
    found = rank(rows, published=True).published.set_index("entrant")["published_auc"].to_dict()
    expected = {"RandomForest": 0.971, "LE-TabPFN": 0.958, "LE-TabPFN [contexts='remote']": 0.256}
    assert found == pytest.approx(expected, abs=6e-4)


def test_a_users_table_is_not_taken_for_the_papers_namesake(rank):
    board = rank([cells | {"benchmark": "lupus"} for cells in exit_rows([0.1])], published=True)
    assert board.published.empty
    assert "The papers have no figures" in remarks(board)


def test_labels_stay_inside_a_figure_whose_points_are_level(rank):
    board = rank([row(name, fit_seconds=n) for n, name in enumerate(["TabPFN", "B", "C"], start=1)])
    for chart in time_charts(board):
        chart.figure.draw_without_rendering()
        [axes] = chart.figure.axes
        assert {text.get_text() for text in axes.texts} == {"TabPFN", "B", "C"}
        for text in axes.texts:
            assert all(axes.bbox.contains(*corner) for corner in text.get_window_extent().corners())


def test_a_sweep_is_drawn_and_its_files_leave_with_it(rank, tmp_path):
    out = tmp_path / "out"
    board = rank(exit_rows() + exit_rows([0]), published=True)
    write_report(board, report_tables(board), out)
    for name in ("sweep-1.png", "sweep-1.pdf", "sweep-1-tradeoff.pdf", "published-early-exit.tex"):
        assert (out / name).stat().st_size > 500
    assert "| 0.5 | 3 | 0.7600 ±0.0100 |" in (out / "sweep-1.md").read_text("utf-8")
    legend = next(time_charts(board)).figure.legends[0].get_texts()[-1].get_text()
    assert "with TabPFN v2" in legend.replace("\n", " ")
    (out / "sweep-notes.md").write_text("the user's own")
    board = rank([row("A")])
    write_report(board, report_tables(board), out)
    assert [file.name for file in out.glob("sweep*")] == ["sweep-notes.md"]
