"""Reading result files, ours and plain AMLB's, into one checked table of attempts."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from tabpfn_ext.report.metrics import GAINS, LOSSES, METRICS, metric_title

_REQUIRED = ("task", "framework", "fold", "result", "metric")
_TEXT = (
    *("id", "unit", "benchmark", "constraint", "mode", "version", "params", "info", "utc", "seed"),
    *("backbone", "backbone_sha256", "heads_sha256", "heads_tasks", "n_estimators", "precision"),
    *("device", "device_name", "workers", "data_fingerprint", "localized", "format_version"),
)
_SECONDS = ("fit_seconds", "predict_seconds", "training_duration", "predict_duration")
_NUMBERS = ("fold", "result", "exit_layer", *_SECONDS, *METRICS)
_COLUMNS = list(dict.fromkeys((*_REQUIRED, *_TEXT, *_NUMBERS)))
_FORMULA_GUARD = re.compile(r"^'(?='*(\s*[=+\-@]|[\t\r]))")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def read_results(paths: Sequence[Path], metric: str | None = None) -> pd.DataFrame:
    """One row per attempt at a fold, oldest first.

    `score` holds `metric`, or else each task's main metric, with its natural sign.
    """
    files = dict.fromkeys(path / "results.csv" if path.is_dir() else path for path in paths)
    rows = pd.concat([_read_text(file) for file in files], ignore_index=True)
    # AMLB keeps copies of each row in several files.
    rows = rows.drop_duplicates(_COLUMNS)
    rows = _with_scores(_with_types(rows), metric)
    return rows.sort_values("utc", kind="stable", na_position="first", ignore_index=True)


def _read_text(file: Path) -> pd.DataFrame:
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
    names = [re.sub(r"[ -]", "_", name.strip().lower()) for name in header]
    if absent := [name for name in _REQUIRED if name not in names]:
        raise ValueError(
            f"{file} lacks the columns {', '.join(absent)}. Its first line must be the header, "
            f"separated by commas, but begins {','.join(header)[:40]!r}"
        )
    if repeated := [name for name in _COLUMNS if names.count(name) > 1]:
        raise ValueError(f"{file} has more than one column named {repeated[0]}")
    records = []
    for line, cells in lines[1:]:
        if len(cells) != len(names):
            raise ValueError(
                f"{file}, line {line}: {len(cells)} cells, but the header has {len(names)}"
            )
        if cells != header:  # files joined with `cat` repeat it
            record = dict(zip(names, map(_plain, cells), strict=True))
            records.append([file.as_posix(), line, *(record.get(name, "") for name in _COLUMNS)])
    if not records:
        raise ValueError(f"{file} holds no results")
    return pd.DataFrame(records, columns=["file", "line", *_COLUMNS])


def _plain(cell: str) -> str:
    """A cell without its formula guard, and without characters that would steer a terminal."""
    return _CONTROL.sub(" ", _FORMULA_GUARD.sub("", cell)).strip()


def _with_types(text: pd.DataFrame) -> pd.DataFrame:
    rows = text.copy()
    for name in ("task", "framework", "fold"):
        _refuse(text, text[name] == "", name, "must not be empty")
    for name in _NUMBERS:
        rows[name] = pd.to_numeric(text[name], errors="coerce").astype(float)
        filled = ~text[name].str.lower().isin(["", "nan"])
        _refuse(text, filled & ~np.isfinite(rows[name]), name, "is not a number such as 0.25")
    for name in _SECONDS:
        _refuse(text, rows[name] < 0, name, "must not be negative")
    _refuse(text, (rows["fold"] % 1 != 0) | (rows["fold"] < 0), "fold", "is not a fold's number")
    rows["fold"] = rows["fold"].astype(int)
    # pandas writes 4 as 4.0 in a column with gaps.
    for name in ("seed", "heads_tasks", "n_estimators", "workers", "format_version"):
        rows[name] = text[name].str.replace(r"\.0+$", "", regex=True)
    newer = ~rows["format_version"].isin(["", "1"])
    _refuse(text, newer, "format_version", "is unknown to this version of amlb-tabpfn")

    rows["utc"] = pd.to_datetime(text["utc"], format="ISO8601", errors="coerce", utc=True)
    unreadable = (text["utc"] != "") & rows["utc"].isna()
    _refuse(text, unreadable, "utc", "is not a time such as 2025-01-31T06:22:13")
    truth = {"true": 1.0, "1": 1.0, "1.0": 1.0, "false": 0.0, "0": 0.0, "0.0": 0.0}
    rows["localized"] = text["localized"].str.lower().map(truth).astype(float)
    unreadable = (text["localized"] != "") & rows["localized"].isna()
    _refuse(text, unreadable, "localized", "is neither True nor False")

    rows["predict_seconds"] = rows["predict_seconds"].fillna(rows["predict_duration"])
    rows["seconds"] = (
        rows["fit_seconds"].fillna(rows["training_duration"]) + rows["predict_seconds"]
    )
    return rows


def _has_failed(rows: pd.DataFrame) -> pd.Series:
    """A fold without a result has failed, unless it allows none, as one class allows no AUC."""
    predicted = rows[list(METRICS)].notna().any(axis=1) | rows["info"].str.startswith("Scoring")
    same_fold = rows.groupby(["task", "fold", "metric", "data_fingerprint"])
    scorable = same_fold["result"].transform("count") > 0
    return rows["result"].isna() & (scorable | ~predicted)


def _with_scores(rows: pd.DataFrame, metric: str | None) -> pd.DataFrame:
    rows["failed"] = _has_failed(rows)
    # Our runner writes such a row where the table could not be loaded, which is no model's fault.
    rows["unloaded"] = rows["failed"] & (rows["unit"] != "") & (rows["data_fingerprint"] == "")
    rows.loc[rows["failed"], list(METRICS)] = np.nan
    # A plugin's metric stays as `result` has it, where higher is always better.
    stated = rows["metric"].str.lower()
    negated = stated.isin([f"neg_{name}" for name in LOSSES])
    main = stated.mask(negated, stated.str.removeprefix("neg_"))
    result = rows["result"].mask(negated, -rows["result"])
    for name in METRICS:
        rows[name] = result.where(main == name).fillna(rows[name])
        if name in LOSSES:
            _refuse(rows, rows[name] < 0, name, "must not be negative")
        elif name in GAINS:
            _refuse(rows, rows[name] > 1, name, "must not exceed 1")
    # Only our auc_ovr is the macro average; plain AMLB's weights the classes.
    rows["auc"] = rows["auc"].fillna(rows["auc_ovr"].where(rows["format_version"] != ""))

    if metric is None:
        return rows.assign(metric=main, score=result)
    if metric not in METRICS:
        raise ValueError(f"unknown metric {metric!r}; choose from {', '.join(METRICS)}")
    if rows[metric].isna().all():
        raise ValueError(f"the results hold no {metric_title(metric)}")
    return rows.assign(metric=metric, score=rows[metric])


def _refuse(rows: pd.DataFrame, wrong: pd.Series, column: str, reason: str) -> None:
    if wrong.any():
        row = rows[wrong].iloc[0]
        value = str(row[column])
        raise ValueError(f"{row['file']}, line {row['line']}: {column} {value!r} {reason}")
