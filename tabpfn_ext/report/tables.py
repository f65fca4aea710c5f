"""What the tables say, apart from any output format."""

from dataclasses import dataclass, replace

import pandas as pd

from tabpfn_ext.report.folds import FOLD
from tabpfn_ext.report.leaderboard import Leaderboard
from tabpfn_ext.report.metrics import metric_title
from tabpfn_ext.report.notes import count, elo_anchor, rank_verdict, summary


@dataclass(frozen=True)
class Cell:
    text: str
    value: float | None = None  # what a number sorts by
    detail: str = ""  # an interval or a spread, in smaller type
    bold: bool = False


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    caption: str
    header: list[str]
    rows: list[list[Cell]]

    @property
    def numeric(self) -> list[bool]:
        columns = zip(*self.rows, strict=True)
        return [any(cell.value is not None for cell in column) for column in columns]


_ABSENT = Cell("\N{EN DASH}")


def _number(row: pd.Series, column: str, spec: str, unit: str = "") -> Cell:
    if pd.isna(value := row[column]):
        return _ABSENT
    low, high = row.get(f"{column}_low"), row.get(f"{column}_high")
    interval = "" if pd.isna(low) or low == high else f"[{low:{spec}}, {high:{spec}}]"
    return Cell(f"{value:{spec}}{unit}", float(value), interval)


def _ratio(row: pd.Series, column: str) -> Cell:
    return _number(row, column, ".2f" if row[column] >= 0.1 else "#.2g", "\N{MULTIPLICATION SIGN}")


def standings_table(board: Leaderboard) -> Table:
    datasets = board.standings["datasets"].max()
    scores = [
        f"Mean {metric_title(metric)}" + (f" ({count(size, 'dataset')})" if size < datasets else "")
        for metric, size in board.score_datasets.items()
    ]
    rows = [
        [
            Cell(f"{entrant}{'†' if row['imputed_folds'] > 0 else ''}"),
            _number(row, "elo", ".0f"),
            *(_number(row, metric, "z.4f") for metric in board.score_datasets),
            _number(row, "mean_rank", ".2f"),
            _number(row, "win_rate", ".1%"),
            _number(row, "improvability", ".1%"),
            Cell(f"{row['failed_folds']:.0f}/{row['folds_run']:.0f}", row["failed_folds"]),
        ]
        for entrant, row in board.standings.iterrows()
    ]
    caption = f"{summary(board)} Elo has {elo_anchor(board)}. "
    if any(cell.detail for row in rows for cell in row):
        caption += f"Brackets are 95% intervals over {'datasets' if datasets > 1 else 'folds'}. "
    caption += rank_verdict(board)
    if board.ranked["failed"].any():
        caption += (
            " † Includes failed folds: each loses its comparisons, and is imputed with an AUC of "
            "0.5 or, for other metrics, the worst score seen on its dataset."
        )
    header = ["Framework", "Elo", *scores, "Mean rank", "Win rate", "Improvability", "Failed"]
    return Table("leaderboard", "Leaderboard", caption, header, rows)


def speedup_tables(board: Leaderboard) -> list[Table]:
    if board.speedups.empty:
        return []
    tables = []
    groups = board.speedups.groupby(["hardware", "baseline"])
    for number, ((hardware, baseline), speedups) in enumerate(groups, start=1):
        rows = [
            [
                Cell(row["entrant"]),
                _ratio(row, "speedup"),
                _number(row, "auc_lost", "+z.4f"),
                _ratio(row, "predict_speedup"),
                _number(row, "exit_layer", ".1f"),
                _number(row, "datasets", "d"),
                _number(row, "folds", "d"),
            ]
            for _, row in speedups.sort_values("speedup", ascending=False).iterrows()
        ]
        caption = (
            f"Paired by fold with {baseline}, on {hardware}. Speed-up is the geometric mean ratio "
            "of fit plus predict time; above 1 is faster. AUC lost is the baseline's minus the "
            "framework's; below 0 is a gain. Brackets are 95% intervals. Failed folds are left out."
        )
        caption += _ensemble_remark(board, baseline, list(speedups["entrant"]))
        header = [
            *("Framework", "Speed-up", "AUC lost", "Predict speed-up"),
            *("Exit layer", "Datasets", "Folds"),
        ]
        name = f"speedup-{number}"
        tables.append(Table(name, f"Speed-up over {baseline}", caption, header, rows))
    return [_without_empty_columns(table) for table in tables]


def _ensemble_remark(board: Leaderboard, baseline: str, entrants: list[str]) -> str:
    """A smaller ensemble is faster whatever the method, so the reader must be told of one."""
    sizes = board.entrants["n_estimators"]
    unlike = [name for name in entrants if sizes[name] not in ("", sizes[baseline])]
    if not (sizes[baseline] and unlike):
        return ""
    listed = ", ".join(f"{sizes[name]} for {name}" for name in unlike)
    return f" Ensemble sizes differ: {sizes[baseline]} for the baseline, {listed}."


def dataset_scores(board: Leaderboard) -> pd.DataFrame:
    """Each entrant's own scores on each dataset, with nothing imputed."""
    scores = board.folds.groupby(["dataset", "entrant"], as_index=False).agg(
        metric=("metric", "last"),
        score=("score", "mean"),
        score_std=("score", "std"),
        error=("error", "mean"),
        scored_folds=("score", "count"),
        failed_folds=("failed", "sum"),
    )
    scored = board.folds.dropna(subset="score").drop_duplicates(FOLD)
    sizes = scores["dataset"].map(scored.groupby("dataset").size())
    return scores.assign(dataset_folds=sizes.fillna(0).astype(int))


def datasets_table(board: Leaderboard) -> Table:
    entrants = list(board.standings.index)
    rows = []
    for dataset, scores in dataset_scores(board).groupby("dataset"):
        complete = scores[scores["scored_folds"] == scores["dataset_folds"]]
        errors = complete["error"].round(12)
        best = complete.loc[errors == errors.min(), "entrant"] if len(complete) > 1 else []
        cells = {
            row["entrant"]: replace(_dataset_cell(row), bold=row["entrant"] in set(best))
            for _, row in scores.iterrows()
        }
        metric = metric_title(scores["metric"].iloc[0])
        rows.append([Cell(dataset), Cell(metric), *(cells.get(name, _ABSENT) for name in entrants)])
    caption = (
        "Mean ± standard deviation over folds, with nothing imputed. The best mean is bold. "
        "† marks failed folds. A mean over only some folds shows their number and is never bold."
    )
    return Table("datasets", "Scores per dataset", caption, ["Dataset", "Metric", *entrants], rows)


def _dataset_cell(row: pd.Series) -> Cell:
    mark = "†" if row["failed_folds"] else ""
    if not row["scored_folds"]:
        return Cell("failed†") if mark else _ABSENT
    detail = "" if pd.isna(row["score_std"]) else f"±{row['score_std']:.3f}"
    if row["scored_folds"] < row["dataset_folds"]:
        detail = f"({row['scored_folds']}/{row['dataset_folds']} folds)"
    return Cell(f"{row['score']:z.4f}{mark}", row["score"], detail)


def settings_table(board: Leaderboard) -> Table:
    titles = {
        "version": "Version",
        "params": "Parameters",
        "n_estimators": "Estimators",
        "device": "Device",
        "precision": "Precision",
        "constraint": "Constraint",
        "backbone_sha256": "Backbone SHA-256",
        "heads_sha256": "Heads SHA-256",
    }
    settings = board.entrants[list(titles)].replace("{}", "")
    for column in ("backbone_sha256", "heads_sha256"):
        settings[column] = settings[column].str[:12]
    rows = [[Cell(text) if text else _ABSENT for text in row] for row in settings.itertuples()]
    caption = "Results that differ in any of these are never pooled."
    header = ["Framework", *titles.values()]
    return _without_empty_columns(Table("settings", "Settings", caption, header, rows))


def _without_empty_columns(table: Table) -> Table:
    filled = [i for i in range(len(table.header)) if any(r[i] is not _ABSENT for r in table.rows)]
    return replace(
        table,
        header=[table.header[i] for i in filled],
        rows=[[row[i] for i in filled] for row in table.rows],
    )
