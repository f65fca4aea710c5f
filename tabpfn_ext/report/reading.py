"""Reading result files, ours and plain AMLB's, into one checked table of attempts."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from tabpfn_ext.report.amlb_rows import with_2019_columns, with_local_runs_matched
from tabpfn_ext.report.metrics import TARGET_SCALED, error_of, metric_title, parse_metric
from tabpfn_ext.results.columns import (
    FORMAT_VERSION,
    GAINS,
    LOSSES,
    METRIC_COLUMNS,
    REGRESSION,
    RESERVED_COLUMNS,
    has_failed,
    problem_of,
)
from tabpfn_ext.results.csv_text import unguard_formula

_REQUIRED = ("task", "framework", "fold", "result")
_COSTS = ["fit_seconds", "predict_seconds", "training_duration", "predict_duration"]
_COSTS += ["cpu_seconds", "peak_memory_mb"]
_WHOLE_NUMBERS = ("seed", "heads_tasks", "n_estimators", "workers", "cores", "format_version")
_TRUTH = {"true": 1.0, "1": 1.0, "1.0": 1.0, "false": 0.0, "0": 0.0, "0.0": 0.0}
_DECLINED = "is for (?:classification|regression) only|no rule for regression"
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def read_results(paths: Sequence[Path], metric: str | None = None) -> pd.DataFrame:
    """Return one row per attempt at a fold, oldest first.

    `score` holds `metric`, or else each task's main metric, with its natural sign, and `is_loss`
    says that lower is better.
    """
    name, is_loss = parse_metric(metric) if metric else (None, None)
    files = dict.fromkeys(file for path in paths for file in _result_files(Path(path)))
    rows = pd.concat([_read_text(file, name) for file in files], ignore_index=True)
    rows = with_2019_columns(rows)
    # AMLB keeps copies of each row in several files.
    rows = rows.drop_duplicates([*RESERVED_COLUMNS, "chosen_metric"])
    # Our runner skips a task of a type that the framework does not take; AMLB records a failure.
    declined = rows["failed"] & rows["info"].str.contains(_DECLINED)
    rows = _with_scores(_with_types(rows if declined.all() else rows[~declined]))
    if name is not None:
        rows = _scored_by(rows, name, is_loss)
    rows = with_local_runs_matched(rows)
    return rows.sort_values("utc", kind="stable", na_position="first", ignore_index=True)


def _result_files(path: Path) -> list[Path]:
    """Return a file itself, a folder's results.csv, or the result files nearest to its top.

    Files further down are left alone, because they are copies: AMLB's backups and its runs' own
    scores, or the tables that its reports derive from their input.
    """
    if not path.is_dir():
        return [path]
    if (path / "results.csv").exists():
        return [path / "results.csv"]
    for depth in range(4):
        if files := sorted(path.glob("[!.]*/" * depth + "*results*.csv")):
            return files
    raise ValueError(f"{path} holds no results.csv, nor any other file named *results*.csv")


def _read_text(file: Path, metric: str | None) -> pd.DataFrame:
    """Read the schema's columns as text, and that of `metric` as `chosen_metric`."""
    # The csv module, unlike pandas, tells a row that was cut short from one with empty cells.
    try:
        with file.open(encoding="utf-8-sig", newline="") as text:
            reader = csv.reader(text, strict=True)
            lines = [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(f"{file} is not a CSV file in UTF-8: {error}") from error
    if not lines:
        raise ValueError(f"{file} is empty")
    header = lines[0][1]
    names = [_column_name(name) for name in header]
    if absent := [name for name in _REQUIRED if name not in names]:
        raise ValueError(
            f"{file} lacks the columns {', '.join(absent)}. Its first line must be the header, "
            f"separated by commas, but begins {','.join(header)[:40]!r}"
        )
    if repeated := [name for name in RESERVED_COLUMNS if names.count(name) > 1]:
        raise ValueError(f"{file} has more than one column named {repeated[0]}")
    records = []
    for line, cells in lines[1:]:
        if len(cells) != len(names):
            raise ValueError(
                f"{file}, line {line}: {len(cells)} cells, but the header has {len(names)}"
            )
        if cells != header:  # files joined with `cat` repeat it
            record = dict(zip(names, map(_plain, cells), strict=True))
            records.append(
                {name: record.get(name, "") for name in RESERVED_COLUMNS}
                | {"file": file.as_posix(), "line": line, "failed": has_failed(record)}
                | {"chosen_metric": record.get(_column_name(metric), "") if metric else ""}
            )
    if not records:
        raise ValueError(f"{file} holds no results")
    return pd.DataFrame(records)


def _column_name(title: str) -> str:
    return re.sub(r"[ -]", "_", title.strip().lower())


def _plain(cell: str) -> str:
    """A cell without its formula guard, and without characters that would steer a terminal."""
    return _CONTROL.sub(" ", unguard_formula(cell)).strip()


def _with_types(text: pd.DataFrame) -> pd.DataFrame:
    rows = text.copy()
    for name in ("task", "framework", "fold"):
        _refuse(text, text[name] == "", name, "must not be empty")
    for name in ("fold", "exit_layer", *_COSTS):
        rows[name] = _numbers(text, name)
        _refuse(text, rows[name] < 0, name, "must not be negative")
    for name in ("result", *METRIC_COLUMNS):
        rows[name] = _scores(text, name)
    unnamed = (text["metric"] == "") & rows["result"].notna()
    reason = "has no `metric`, and is not a copy of a column such as auc or logloss that would tell"
    _refuse(text, unnamed, "result", reason)
    _refuse(text, rows["fold"] % 1 != 0, "fold", "is not a fold's number")
    rows["fold"] = rows["fold"].astype(int)
    # pandas writes 4 as 4.0 in a column with gaps.
    for name in (*_WHOLE_NUMBERS, "max_runtime_seconds"):
        rows[name] = text[name].str.replace(r"\.0+$", "", regex=True)
    newer = ~rows["format_version"].isin(["", str(FORMAT_VERSION)])
    _refuse(text, newer, "format_version", "is unknown to this version of amlb-tabpfn")
    # Our first release is the one that did not record its version.
    first_release = (rows["format_version"] != "") & (rows["package_version"] == "")
    rows["package_version"] = rows["package_version"].mask(first_release, "0.1.0")

    rows["utc"] = pd.to_datetime(text["utc"], format="ISO8601", errors="coerce", utc=True)
    unreadable = (text["utc"] != "") & rows["utc"].isna()
    _refuse(text, unreadable, "utc", "is not a time such as 2025-01-31T06:22:13")
    rows["finished_at"] = (rows["utc"] - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    rows["localized"] = text["localized"].str.lower().map(_TRUTH).astype(float)
    unreadable = (text["localized"] != "") & rows["localized"].isna()
    _refuse(text, unreadable, "localized", "is neither True nor False")

    rows["predict_seconds"] = rows["predict_seconds"].fillna(rows["predict_duration"])
    rows["fit_seconds"] = rows["fit_seconds"].fillna(rows["training_duration"])
    rows["seconds"] = rows["fit_seconds"] + rows["predict_seconds"]
    return rows


def _with_scores(rows: pd.DataFrame) -> pd.DataFrame:
    """Score each row by its task's main metric."""
    # Predictions without a score count as a failure if another framework was scored on that fold.
    # Where none was, as with AUC on a test fold of one class, the fold is to blame.
    same_fold = rows.groupby(["task", "fold", "metric", "data_fingerprint"])
    scorable = same_fold["result"].transform("count") > 0
    rows["failed"] |= rows["result"].isna() & scorable
    # Our runner writes such a row where the table could not be loaded, which is no model's fault.
    rows["unloaded"] = rows["failed"] & (rows["unit"] != "") & (rows["data_fingerprint"] == "")
    rows.loc[rows["failed"], list(METRIC_COLUMNS)] = np.nan
    # A plugin's metric stays as `result` has it, where higher is always better.
    stated = rows["metric"].str.lower()
    negated = stated.isin([f"neg_{name}" for name in LOSSES])
    main = stated.mask(negated, stated.str.removeprefix("neg_"))
    result = rows["result"].mask(negated, -rows["result"])
    for name in METRIC_COLUMNS:
        rows[name] = result.where(main == name).fillna(rows[name])
        if name in LOSSES:
            _refuse(rows, rows[name] < 0, name, "must not be negative")
        elif name in GAINS:
            _refuse(rows, rows[name] > 1, name, "must not exceed 1")
    # Only our auc_ovr is the macro average; plain AMLB's weights the classes.
    rows["auc"] = rows["auc"].fillna(rows["auc_ovr"].where(rows["format_version"] != ""))
    problem = rows["type"].map(problem_of).mask(main.isin([*TARGET_SCALED, "r2"]), REGRESSION)
    # Ratios of these compare across tables. Without either, the main metric's error stands in.
    rows["loss"] = rows["logloss"].fillna(rows["rmse"]).fillna(error_of(result, main.isin(LOSSES)))
    return rows.assign(metric=main, score=result, is_loss=main.isin(LOSSES), problem=problem)


def _scored_by(rows: pd.DataFrame, metric: str, is_loss: bool | None) -> pd.DataFrame:
    """Score every row by one metric, which may be a plugin's."""
    if metric in METRIC_COLUMNS:
        score = rows[metric]
    else:
        score = _scores(rows.assign(**{metric: rows["chosen_metric"]}), metric).mask(rows["failed"])
    if score.isna().all():
        raise ValueError(
            f"the results hold no {metric_title(metric)}; choose from {', '.join(METRIC_COLUMNS)}, "
            "or a plugin's metric that is a column of the results"
        )
    if is_loss is None:
        raise ValueError(
            f"no installed plugin defines {metric!r}, so say which way is better: "
            f"--metric {metric}:higher or --metric {metric}:lower"
        )
    return rows.assign(metric=metric, score=score, is_loss=is_loss)


def _scores(text: pd.DataFrame, column: str) -> pd.Series:
    """An infinite score, as AMLB records for a model that diverged, counts as a missing one."""
    infinite = text[column].str.fullmatch(r"[-+]?inf(inity)?", case=False)
    return _numbers(text.assign(**{column: text[column].mask(infinite, "")}), column)


def _numbers(text: pd.DataFrame, column: str) -> pd.Series:
    numbers = pd.to_numeric(text[column], errors="coerce").astype(float)
    filled = ~text[column].str.lower().isin(["", "nan"])
    _refuse(text, filled & ~np.isfinite(numbers), column, "is not a number such as 0.25")
    return numbers


def _refuse(rows: pd.DataFrame, wrong: pd.Series, column: str, reason: str) -> None:
    if wrong.any():
        row = rows[wrong].iloc[0]
        value = str(row[column])
        raise ValueError(f"{row['file']}, line {row['line']}: {column} {value!r} {reason}")
