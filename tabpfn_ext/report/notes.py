"""What a reader must know about one leaderboard, in sentences."""

from collections.abc import Iterable, Iterator

import pandas as pd

from tabpfn_ext.datasets.names import listing
from tabpfn_ext.report.entrants import find_entrants
from tabpfn_ext.report.folds import FOLD
from tabpfn_ext.report.leaderboard import Leaderboard
from tabpfn_ext.report.metrics import can_be_averaged, metric_title
from tabpfn_ext.report.speed import FULL_DEPTH, STOCK
from tabpfn_ext.report.statistics import ALPHA, ANCHOR_ELO, MIN_DATASETS


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _some(names: Iterable[str]) -> str:
    return listing(dict.fromkeys(names))


def summary(board: Leaderboard) -> str:
    best = board.standings.iloc[0]
    used = board.attempts[board.attempts["dataset"].isin(board.ranked["dataset"])]
    suites = _some(sorted(set(used["benchmark"]) - {""}))
    size = count(int(best["folds"]), "fold")
    seeds = board.ranked.loc[~board.ranked["failed"], "seeds"]
    if board.standings["seeds_run"].max() > 1:
        least = f"{seeds.min()} to " if seeds.min() < seeds.max() else ""
        size += f", {least}{count(seeds.max(), 'seed')}"
    metrics = " or ".join(map(metric_title, sorted(board.ranked["metric"].unique())))
    return (
        f"{count(len(board.order), 'framework')} on {count(int(best['datasets']), 'dataset')}"
        f"{suites and ' of ' + suites} ({size}), ranked by {metrics}."
    )


def elo_anchor(board: Leaderboard) -> str:
    return f"{board.reference or 'the mean'} at {ANCHOR_ELO}"


def rank_verdict(board: Leaderboard) -> str:
    if (test := board.rank_test) is None:
        return f"Elo intervals and a rank test need 2 frameworks and {MIN_DATASETS} datasets."
    result = f"{test.name}: p = {test.p_value:.2g}."
    if test.p_value >= ALPHA:
        return f"{result} The ranks do not differ significantly at the {ALPHA:.0%} level."
    if test.critical_difference is None:
        return f"{result} The ranks differ significantly."
    return f"{result} Nemenyi critical difference at {ALPHA:.0%}: {test.critical_difference:.2f}."


def speedup_remarks(board: Leaderboard, baseline: str, rows: pd.DataFrame) -> Iterator[str]:
    """Name what makes a framework look faster, whatever its method."""
    entrants = board.entrants.loc[rows["entrant"]]
    if apart := _some(rows.loc[~rows["took_turns"], "entrant"]):
        yield f"Timed apart from the baseline, perhaps under another load, so no interval: {apart}."
    if "engine_speedup" in rows and rows["engine_speedup"].notna().any():
        yield (
            f"The engine's factor is the speed-up of {FULL_DEPTH}, and the method's is the "
            f"framework's over {FULL_DEPTH}, on the folds and seeds that all three ran."
        )
    elif baseline in find_entrants(board.entrants, STOCK) and any(entrants["backbone"]):
        yield f"Speed-ups include the engine's gain; run {FULL_DEPTH} to tell it apart."
    usual, sizes = board.entrants.at[baseline, "n_estimators"], entrants["n_estimators"].items()
    if usual and (
        unlike := [f"{size} for {name}" for name, size in sizes if size not in ("", usual)]
    ):
        yield f"Ensemble sizes differ: {usual} for the baseline, {', '.join(unlike)}."


def notes(board: Leaderboard) -> list[str]:
    topics = (coverage, causes, _failures, _repeats, _splits, _conditions)
    return [note for topic in topics for note in topic(board)]


def coverage(board: Leaderboard) -> Iterator[str]:
    """Say who and what is not part of the ranking."""
    unranked = board.standings.index.drop(board.order)
    scored = unranked.isin(board.folds.dropna(subset="score")["entrant"])
    if not scored.all():
        yield f"Not ranked, for lack of any score: {_some(unranked[~scored])}."
    if scored.any():
        yield (
            f"Not ranked, for lack of folds shared with the others: {_some(unranked[scored])}. "
            "A narrower leaderboard, with --benchmark or --framework, can rank them."
        )
    if len(left_out := board.folds.groupby(FOLD).size().drop(board.ranked.set_index(FOLD).index)):
        yield (
            f"Left out of the ranking: {count(len(left_out), 'fold')} of "
            f"{_some(left_out.index.unique('dataset'))}. A fold counts only if every ranked "
            "framework ran it and it can be scored."
        )


def causes(board: Leaderboard) -> Iterator[str]:
    """Say what a gain may be due to, other than the method that a framework is named after."""
    frameworks = set(board.entrants.loc[board.order, "framework"])
    localizes = any(name.startswith("LE-") for name in frameworks)
    if localizes and any(name.startswith((STOCK, FULL_DEPTH, "EarlyExit-")) for name in frameworks):
        yield (
            "LE-TabPFN prepares columns in another way than stock TabPFN, so a gap between them "
            "may be due to preprocessing. Subsampled-TabPFN shares it, and so shows what "
            "localization adds."
        )
    if "Boosted-TabPFN" in frameworks and len(frameworks) > 1 and "BaseModels" not in frameworks:
        yield (
            "Boosted-TabPFN refines boosted trees and a kernel ridge, so a gain may be theirs. "
            "Run BaseModels, which is those alone, to see what TabPFN adds."
        )
    compared = pd.concat([board.ranked, board.folds[~board.folds["entrant"].isin(board.order)]])
    for entrant, rows in compared.dropna(subset="localized").groupby("entrant"):
        if not (localized := rows.groupby("dataset")["localized"].any()).all():
            yield (
                f"{entrant} localized on {localized.sum()} of {count(len(localized), 'dataset')}. "
                "A table that fits in its context needs no localization."
            )


def _failures(board: Leaderboard) -> Iterator[str]:
    if len(board.unloaded):
        yield (
            f"Counted as not run where the data did not load: {_some(board.unloaded['task'])}. "
            f"The last error was: {board.unloaded['info'].iloc[-1]}"
        )
    for entrant, failed in board.folds[board.folds["failed"]].groupby("entrant"):
        yield (
            f"{entrant} failed on {count(len(failed), 'fold')} of {_some(failed['dataset'])}: "
            f"{failed['info'].iloc[-1] or 'no reason was recorded'}"
        )


def _repeats(board: Leaderboard) -> Iterator[str]:
    if unshared := len(board.runs) - int(board.folds["seeds"].sum()):
        yield f"Set aside: {count(unshared, 'result')} of a seed that others lack on that fold."
    scored = board.ranked[~board.ranked["failed"]]
    if uneven := int((scored.groupby(FOLD)["seeds"].nunique() > 1).sum()):
        yield f"On {count(uneven, 'fold')} no seed is common to all, and their numbers differ."
    if replaced := len(board.attempts) - len(board.runs):
        yield f"Set aside: {count(replaced, 'attempt')}, as each seed's latest success counts."


def _splits(board: Leaderboard) -> Iterator[str]:
    rows = board.attempts[~board.attempts["failed"]]
    if tasks := _some(rows.loc[rows["dataset"] != rows["task"], "task"]):
        yield f"Run on different tables, splits or metrics, and kept apart as #1, #2: {tasks}."
    unmarked = rows["data_fingerprint"] == ""
    matched = unmarked.groupby(rows["dataset"]).transform("nunique") > 1
    mixed = unmarked.groupby([rows["task"], rows["id"]]).transform("nunique") > 1
    certain = rows["same_fold_files"].groupby(rows["dataset"]).transform("any")
    if tasks := _some(rows.loc[matched & ~certain, "dataset"]):
        yield f"Rows without a data fingerprint are matched by task id alone: {tasks}."
    if tasks := _some(rows.loc[mixed & ~matched, "task"]):
        yield (
            "Rows without a data fingerprint may have used other folds, and are kept apart: "
            f"{tasks}. If the folds were the same, pass --same-splits."
        )


def _conditions(board: Leaderboard) -> Iterator[str]:
    attempts, times = board.attempts, board.times
    if len(board.order) == 1:
        yield "Only one framework is ranked, so its Elo and rank say nothing."
    if board.by_problem:
        yield "Not all have run both classification and regression, so each is also ranked alone."
    for metric, folds in board.ranked.groupby("metric"):
        if not can_be_averaged(folds):
            yield f"There is no mean {metric_title(metric)}: its scale differs from table to table."
    if len(constraints := set(board.entrants.loc[board.order, "constraint"]) - {""}) > 1:
        yield f"The frameworks ran under different constraints: {_some(sorted(constraints))}."
    if adjusted := _some(attempts.loc[attempts["params_vary"], "entrant"]):
        yield f"Ranked as one, though parameters were adjusted for some tasks: {adjusted}."
    if board.published is not None and board.published.empty:
        yield "The papers have no figures for these frameworks on these tables."
    if times.empty:
        return
    if inferred := _some(attempts.loc[attempts["machine_inferred"], "entrant"]):
        yield f"Times rounded by AMLB, and taken to be from the processor of ours: {inferred}."
    if (setups := times["hardware"].nunique()) > 1:
        yield f"Times come from {setups} hardware setups and are compared only within each."
    if absent := _some(name for name in board.order if name not in set(times["entrant"])):
        yield f"Left out of the Pareto front, for lack of timed folds: {absent}."
    if board.speedups.empty and len(board.entrants) > 1:
        yield "No framework shares timed folds and hardware with the baseline; see --baseline."
