"""What each table of the report says."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from tabpfn_ext.report.entrants import find_entrants
from tabpfn_ext.report.leaderboard import Leaderboard
from tabpfn_ext.report.metrics import COMMON_SCORE, TARGET_SCALED, metric_title
from tabpfn_ext.report.notes import count, elo_anchor, rank_verdict, speedup_remarks, summary
from tabpfn_ext.report.papers import SOURCES
from tabpfn_ext.report.report_table import (
    ABSENT,
    Cell,
    ReportColumn,
    ReportTable,
    digits_spec,
    names,
    numbers,
    renamed,
    with_columns,
)

_SETTING_TITLES = {
    "version": "Version",
    "package_version": "amlb-tabpfn",
    "params": "Parameters",
    "n_estimators": "Estimators",
    **{name: name.title() for name in ("device", "precision", "engine", "constraint")},
    "max_runtime_seconds": "Time limit (s)",
    **{f"{name}_sha256": f"{name.title()} SHA-256" for name in ("backbone", "regressor", "heads")},
}


def report_tables(
    board: Leaderboard, columns: Sequence[str] = (), rename: Mapping[str, str] | None = None
) -> list[ReportTable]:
    """Return every table, the standings first, cut and renamed as the command's options say."""
    kinds = (standings_tables, _sweep_tables, speedup_tables, _times_tables, _published_tables)
    tables = [table for kind in kinds for table in kind(board)]
    tables += [datasets_table(board), _settings_table(board)]
    for old in rename or ():
        is_known = any(table.called([old]) for table in tables) or old in set(board.folds.dataset)
        if not (is_known or find_entrants(board.entrants, old)):
            raise ValueError(f"--rename {old!r} is no framework, dataset or column of this report")
    return [
        replace(table, columns=[renamed(column, rename or {}) for column in table.columns])
        for table in with_columns(tables, columns)
    ]


def standings_tables(board: Leaderboard) -> Iterator[ReportTable]:
    """The ranking, and then one for each kind of problem if they have to be ranked apart."""
    yield standings_table(board)
    for problem, part in board.by_problem.items():
        table, name, title = standings_table(part), f"leaderboard-{problem}", problem.title()
        caption = f"{title} alone. {table.caption}"
        if part.order != board.order or set(board.ranked["problem"]) != {problem}:
            yield ReportTable(name, title, caption, table.columns, f"{name}.csv")


def standings_table(board: Leaderboard) -> ReportTable:
    standings, scores = board.standings, []
    datasets, rows = standings["datasets"].max(), list(standings.itertuples())
    for metric, size in board.score_datasets.items():
        title = f"Mean {metric_title(metric)}" + f" ({count(size, 'dataset')})" * int(
            size < datasets
        )
        scores.append(_scores(standings, metric, title, metric, board.is_loss(metric)))
    has_repeats, has_failures = standings["seeds_run"].max() > 1, standings["failed_folds"].any()
    seeds = [_seeds_cell(row.seeds, row.seeds_run) if has_repeats else ABSENT for row in rows]
    failures = [Cell(f"{r.failed_folds:.0f}/{r.folds_run:.0f}", r.failed_folds) for r in rows]
    columns = [
        numbers(standings, "position", "#", ".0f"),
        names("framework", "Framework", map(board.marked, standings.index)),
        numbers(standings, "elo", "Elo", ".0f", "high"),
        *scores,
        numbers(standings, "mean_rank", "Mean rank", ".2f", "low"),
        numbers(standings, "win_rate", "Win rate", ".1%", "high"),
        numbers(standings, "improvability", "Improvability", ".1%", "low"),
        ReportColumn("seeds", "Seeds", seeds, routine=len(set(seeds)) == 1),
        ReportColumn("failed_folds", "Failed", failures, routine=not has_failures),
    ]
    caption = f"{summary(board)} Elo has {elo_anchor(board)}. "
    if any(cell.detail for column in columns for cell in column.cells):
        caption += f"Brackets are 95% intervals over {'datasets' if datasets > 1 else 'folds'}. "
    caption += rank_verdict(board)
    if board.ranked["failed"].any():
        caption += (
            " † Includes failed folds: each loses its comparisons, and is imputed with an AUC of "
            "0.5, an R2 of 0 or, if lower and for other metrics, its dataset's worst score."
        )
    return ReportTable("leaderboard", "Leaderboard", caption, columns, "leaderboard.csv")


def _seeds_cell(compared: float, run: float) -> Cell:
    if pd.isna(compared):  # not ranked
        return ABSENT
    return Cell(f"{compared:.0f} of {run:.0f}" if compared < run else f"{run:.0f}", compared)


def _scores(frame: pd.DataFrame, key: str, title: str, metric: str, is_loss: bool) -> ReportColumn:
    spec = digits_spec(frame[key].fillna(0).max(), 4) if metric in TARGET_SCALED else "z.4f"
    return replace(numbers(frame, key, title, spec, "low" if is_loss else "high"), key=metric)


def _sweep_tables(board: Leaderboard) -> Iterator[ReportTable]:
    """The early-exit paper's Table 1, for any parameter."""
    for number, sweep in enumerate(board.sweeps, start=1):
        points, curve = sweep.points, sweep.curve
        compared = points.drop(sweep.baseline).reindex(points.index)  # the baseline has no changes
        columns = [
            names("value", curve.param, (str(curve.values.get(row, row)) for row in points.index)),
            replace(numbers(points, "seeds", "Seeds", "d"), routine=points["seeds"].nunique() == 1),
            _scores(points, "score", metric_title(sweep.metric), sweep.metric, sweep.is_loss),
            numbers(points, "seconds", "Time (s)", "digits", "low"),
            numbers(compared, "seconds_change", "Time change (s)", "+z.3f"),
            numbers(compared, "speedup", "Speed-up", "ratio", "high"),
            numbers(points.filter(["exit_layer"]), "exit_layer", "Exit layer", ".1f"),
            numbers(points, "published_auc", "Paper's AUC", ".3f"),
            numbers(points, "published_seconds_change", "Paper's time change (s)", "+.3f"),
            numbers(points, "published_exit_layer", "Paper's exit layer", ".1f"),
        ]
        size = f"{count(sweep.folds, 'fold')}, {count(points['seeds'].iloc[-1], 'seed')}"
        caption = f"{sweep.title} ({size}). Any ± is the standard deviation over seeds."
        if sweep.hardware:
            caption += (
                f" Time is fit plus predict per fold, on {sweep.hardware}. Its change and the "
                f"speed-up are paired by fold and seed with {sweep.baseline}."
            )
        if absent := [str(value) for row, value in curve.values.items() if row not in points.index]:
            caption += f" Left out, for lack of these folds: {', '.join(absent)}."
        if sweep.paper:
            caption += f" The paper's columns are Table 1 of {sweep.paper}."
        yield ReportTable(
            f"sweep-{number}", f"Sweep of {sweep.title}", caption, columns, "sweep.csv"
        )


def _published_tables(board: Leaderboard) -> Iterator[ReportTable]:
    """Scores per dataset beside each paper's, after their means over those same datasets."""
    if board.published is None:
        return
    for paper, rows in board.published.groupby("paper"):
        by_entrant = rows.groupby(["suite", "entrant"], as_index=False)
        means = by_entrant.mean(numeric_only=True).drop(columns="folds")
        sizes = by_entrant.size()["size"]
        means["dataset"] = "Mean of " + sizes.astype(str) + " in " + means["suite"]
        rows = pd.concat([means[sizes > 1], rows.sort_values(["suite", "dataset", "entrant"])])
        rows["difference"] = rows["auc"] - rows["published_auc"]
        columns = [
            names("dataset", "Dataset", rows["dataset"]),
            names("framework", "Framework", rows["entrant"]),
            numbers(rows, "auc", "AUC", ".3f"),
            numbers(rows, "published_auc", "Paper's AUC", ".3f"),
            numbers(rows, "difference", "Difference", "+z.3f"),
            numbers(rows, "exit_layer", "Exit layer", ".1f"),
            numbers(rows, "published_exit_layer", "Paper's exit layer", ".1f"),
            numbers(rows, "folds", "Folds", ".0f"),
        ]
        caption = (
            f"The paper's figures are its authors' own, and are never ranked: {SOURCES[paper]}"
        )
        title = f"Beside the {paper} paper"
        yield ReportTable(f"published-{paper}", title, caption, columns, "published.csv")


def speedup_tables(board: Leaderboard) -> Iterator[ReportTable]:
    groups = board.speedups.groupby(["hardware", "problem", "baseline"])
    for number, ((hardware, problem, baseline), rows) in enumerate(groups, start=1):
        rows, score = rows.sort_values("speedup", ascending=False), COMMON_SCORE[problem]
        sizes = rows[["datasets", "folds", "seeds"]]
        alike = len(sizes.drop_duplicates()) == 1
        columns = [
            names("framework", "Framework", rows["entrant"]),
            numbers(rows, "speedup", "Speed-up", "ratio", "high"),
            # Its interval stands in the row of full depth, so it is not repeated in every other.
            numbers(rows.filter(regex="speedup$"), "engine_speedup", "Engine's factor", "ratio"),
            numbers(rows, "method_speedup", "Method's factor", "ratio", "high"),
            numbers(rows, f"{score}_lost", f"{metric_title(score)} lost", "+z.4f", "low"),
            numbers(rows, "predict_speedup", "Predict speed-up", "ratio", "high"),
            numbers(rows, "exit_layer", "Exit layer", ".1f"),
            *(replace(numbers(rows, key, key.title(), "d"), routine=alike) for key in sizes),
        ]
        size = ", ".join(count(n, key[:-1]) for key, n in sizes.iloc[0].items())
        caption = (
            f"Paired by fold with {baseline}{f' ({size})' if alike else ''}, on {hardware}. "
            "Speed-up is the geometric mean ratio of fit plus predict time; above 1 is faster. "
            f"{metric_title(score)} lost is the baseline's minus the framework's; below 0 is a "
            "gain. Brackets are 95% intervals. Failed folds are left out."
        )
        caption = " ".join([caption, *speedup_remarks(board, baseline, rows)])
        title = f"Speed-up over {baseline} in {problem}"
        yield ReportTable(f"speedup-{number}", title, caption, columns, "speedup.csv")


def _times_tables(board: Leaderboard) -> Iterator[ReportTable]:
    for number, (hardware, rows) in enumerate(board.times.groupby("hardware"), start=1):
        columns = [
            names("framework", "Framework", rows["entrant"]),
            numbers(rows, "relative_loss", "Relative loss", ".3f", "low"),
            numbers(rows, "fit_seconds", "Fit (s)", "digits", "low"),
            numbers(rows, "predict_seconds", "Predict (s)", "digits", "low"),
            numbers(rows, "cpu_seconds", "CPU (s)", "digits", "low"),
            numbers(rows, "seconds", "Typical total (s)", "digits", "low"),
            numbers(rows, "peak_memory_mb", "Peak memory (MB)", ".0f", "low"),
        ]
        datasets, folds, reference = rows[["datasets", "folds", "reference"]].iloc[0]
        caption = (
            f"Mean seconds per fold on {hardware}, over the {count(folds, 'fold')} of "
            f"{count(datasets, 'dataset')} that all of them finished. The typical total is the "
            "geometric mean, in which a long table counts no more than a short one. So is the "
            f"relative loss: log loss or RMSE, as a share of that of {reference}."
        )
        yield ReportTable(f"times-{number}", "Loss and time", caption, columns, "pareto.csv")


def datasets_table(board: Leaderboard) -> ReportTable:
    scores, cells = board.dataset_scores, {}
    for dataset, rows in scores.groupby("dataset"):
        metric = rows["metric"].iloc[0]
        shown = _scores(rows, "score", "", metric, board.is_loss(metric)).cells
        for row, cell in zip(rows.itertuples(), shown, strict=True):
            if 0 < row.scored_folds < row.dataset_folds:
                detail = f"({row.scored_folds}/{row.dataset_folds} folds)"
                cell = replace(cell, detail=detail, bold=False)
            if row.failed_folds:
                cell = replace(cell, text=f"{cell.text if row.scored_folds else 'failed'}†")
            cells[dataset, row.entrant] = cell
    metrics = scores.groupby("dataset")["metric"].first().map(metric_title)
    columns = [names("dataset", "Dataset", metrics.index)]
    if metrics.nunique() > 1:
        columns.append(ReportColumn("metric", "Metric", [Cell(title) for title in metrics]))
    for entrant, label in board.entrants["label"].items():
        own = [cells.get((dataset, entrant), ABSENT) for dataset in metrics.index]
        columns.append(ReportColumn(label, entrant, own))
    caption = (
        f"Mean {metrics.iloc[0] if metrics.nunique() == 1 else 'score'} ± standard deviation over "
        "folds, with nothing imputed. The best mean is bold, unless it lacks folds."
    )
    caption += " † marks failed folds." * bool(scores["failed_folds"].any())
    return ReportTable("datasets", "Scores per dataset", caption, columns, "datasets.csv")


def _settings_table(board: Leaderboard) -> ReportTable:
    columns = [names("framework", "Framework", board.entrants.index)]
    for key, title in _SETTING_TITLES.items():
        texts = board.entrants[key].replace("{}", "").str[: 12 if key.endswith("sha256") else None]
        columns.append(ReportColumn(key, title, [Cell(text) if text else ABSENT for text in texts]))
    caption = "Results that differ in any of these are never pooled."
    return ReportTable("settings", "Settings", caption, columns, "settings.csv")
