"""Time against quality. Times are compared only if they were measured on the same hardware."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from tabpfn_ext.report.entrants import find_entrants
from tabpfn_ext.report.folds import FOLD, common_folds, fold_results, grid, on_shared_seeds
from tabpfn_ext.report.metrics import COMMON_SCORE
from tabpfn_ext.report.statistics import dataset_means, mean_interval, pareto_front, ratio_interval

STOCK = "TabPFN"
FULL_DEPTH = "FullDepth-TabPFN"  # stock's ensemble on our engine, with no method of ours
# Two entrants took turns if, on a typical fold, at most this share of their run lay between them.
TURN_SHARE = 0.25

_HARDWARE = ["device_name", "device", "mode", "file", "workers", "cores", "constraint"]


def timed_runs(attempts: pd.DataFrame) -> pd.DataFrame:
    """Return the latest row for each hardware, entrant, fold and seed with a score and a time."""
    timed = attempts[attempts["score"].notna() & (attempts["seconds"] > 0)]
    timed = timed.assign(hardware=[_hardware(row) for row in timed[_HARDWARE].to_dict("records")])
    return timed.drop_duplicates(["hardware", "entrant", *FOLD, "seed"], keep="last")


def _hardware(row: dict) -> str:
    if row["device_name"]:
        machine = f"{row['device_name']} ({row['device']})" if row["device"] else row["device_name"]
    elif row["mode"].startswith("aws"):
        machine = "AWS"  # the constraint picks the instance type
    else:
        machine = f"unnamed {row['device'] or 'device'} of {row['file']}"
    workers = row["workers"] and f"{row['workers']} worker{'s' * (row['workers'] != '1')}"
    if row["cores"]:
        cores = f"{row['cores']} core{'s' * (row['cores'] != '1')}"
        cores += " each" * (row["workers"] not in ("", "1"))
    else:  # the constraint is all that is known about them
        cores = "" if row["constraint"] in ("", "default") else f"constraint {row['constraint']}"
    return ", ".join(filter(None, [machine, workers, cores]))


def fair_baselines(entrant: str, baselines: list[str], entrants: pd.DataFrame) -> list[str]:
    """Return the baselines that have the entrant's own backbone or, if none has, all of them."""
    backbones = entrants["backbone"]
    return [name for name in baselines if backbones[name] == backbones[entrant]] or baselines


def full_depth_of(entrant: str, entrants: pd.DataFrame) -> list[str]:
    """Return the full-depth runs on an entrant's backbone and engine, the most similar first."""
    own, same = entrants.loc[entrant], ["backbone", "engine", "device"]
    found = entrants.loc[find_entrants(entrants, FULL_DEPTH)]
    found = found[(found[same] == own[same]).all(axis=1)]
    return list((found != own).sum(axis=1).sort_values(kind="stable").index)


def speedups(timed: pd.DataFrame, baselines: list[str], entrants: pd.DataFrame) -> pd.DataFrame:
    """Compare each entrant with each baseline, on the folds that both finished on one hardware."""
    rows = []
    setups = timed.groupby(["hardware", "problem"])
    for ((hardware, problem), runs), entrant in product(setups, sorted(entrants.index)):
        for baseline in fair_baselines(entrant, baselines, entrants):
            if baseline == entrant or (folds := _paired(runs, [baseline, entrant])).empty:
                continue
            row = {"hardware": hardware, "problem": problem, "baseline": baseline}
            row |= {"entrant": entrant} | _compare(folds, baseline, entrant, COMMON_SCORE[problem])
            if baseline in find_entrants(entrants, STOCK):
                row |= next(_splits(runs, baseline, full_depth_of(entrant, entrants), entrant), {})
            rows.append(row)
    return pd.DataFrame(rows, columns=None if rows else ["hardware", "problem", "baseline"])


def _paired(runs: pd.DataFrame, entrants: list[str]) -> pd.DataFrame:
    """Return the entrants' results on the folds and seeds that they share."""
    runs = runs[runs["entrant"].isin(entrants)]
    runs = runs[runs.groupby(FOLD)["entrant"].transform("nunique") == len(set(entrants))]
    folds = fold_results(on_shared_seeds(runs))
    # If only some folds have an AUC or R2, keep those, so that time and score describe the same.
    has_score = folds[list(COMMON_SCORE.values())].notna().any(axis=1)
    complete = has_score.groupby([folds[name] for name in FOLD]).transform("all")
    return folds[complete] if complete.any() else folds


def _took_turns(folds: pd.DataFrame, first: str, second: str) -> bool:
    ends = grid(folds, "finished_at")[[first, second]].to_numpy()
    return bool(np.median(np.ptp(ends, axis=1)) <= TURN_SHARE * np.ptp(ends))


def _speedup(folds: pd.DataFrame, column: str, slow: str, fast: str, name: str) -> dict[str, float]:
    """Without turns there is no interval: it could not show a change in the machine's load."""
    seconds = grid(folds, column)
    estimate = ratio_interval(seconds[slow], seconds[fast])
    return estimate.named(name) if _took_turns(folds, slow, fast) else {name: estimate.value}


def _compare(folds: pd.DataFrame, baseline: str, entrant: str, score: str) -> dict[str, Any]:
    scores, own = grid(folds, score), folds[folds["entrant"] == entrant].set_index(FOLD)
    return {
        "datasets": folds["dataset"].nunique(),
        "folds": len(own),
        "seeds": own["seeds"].max(),
        "took_turns": _took_turns(folds, baseline, entrant),
        **_speedup(folds, "seconds", baseline, entrant, "speedup"),
        **_speedup(folds, "predict_seconds", baseline, entrant, "predict_speedup"),
        **mean_interval(scores[baseline] - scores[entrant]).named(f"{score}_lost"),
        "exit_layer": mean_interval(own["exit_layer"]).value,
    }


def _splits(runs: pd.DataFrame, stock: str, full_depths: list[str], entrant: str) -> Iterator[dict]:
    """Factor a speed-up into the engine's, from stock to full depth, and the method's."""
    for full_depth in full_depths:
        if len(folds := _paired(runs, [stock, full_depth, entrant])):
            engine = _speedup(folds, "seconds", stock, full_depth, "engine_speedup")
            yield engine | _speedup(folds, "seconds", full_depth, entrant, "method_speedup")


def quality_and_time(timed: pd.DataFrame, references: list[str]) -> pd.DataFrame:
    """Each entrant's costs and quality on each hardware, and whether it is on the Pareto front.

    Loss is relative to that of the first of `references` that ran on the hardware.
    """
    tables = []
    for hardware, runs in timed.groupby("hardware"):
        folds = fold_results(on_shared_seeds(common_folds(runs)))
        seconds, losses = grid(folds, "seconds"), dataset_means(grid(folds, "loss"))
        reference = next(name for name in references if name in losses)
        table = pd.DataFrame(
            [ratio_interval(losses[e], losses[reference]).named("relative_loss") for e in losses],
            index=losses.columns,
        ).assign(
            reference=reference,
            hardware=hardware,
            datasets=len(losses),
            folds=len(seconds),
            seconds=np.exp(dataset_means(np.log(seconds)).mean()),
            peak_memory_mb=grid(folds, "peak_memory_mb").max(),
        )
        for name in ("fit_seconds", "predict_seconds", "cpu_seconds", *COMMON_SCORE.values()):
            values = grid(folds, name)
            table[name] = dataset_means(values).mean().where(values.notna().all())
        quality = table[quality_column(table)]
        loss = quality if quality.name == "relative_loss" else -quality
        table["on_front"] = pareto_front(np.column_stack([table["seconds"], loss])) & loss.notna()
        tables.append(table.sort_values("seconds").reset_index())
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["hardware"])


def quality_column(times: pd.DataFrame) -> str:
    """Return AUC or R2 if one of them covers every fold. Relative loss covers any mix of tasks."""
    complete = (name for name in COMMON_SCORE.values() if times[name].notna().all())
    return next(complete, "relative_loss")
