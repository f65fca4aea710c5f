"""Every number of a leaderboard, computed from result files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from tabpfn_ext.report import speed, statistics
from tabpfn_ext.report.datasets import assign_datasets
from tabpfn_ext.report.entrants import assign_entrants, find_entrants
from tabpfn_ext.report.folds import absolute_errors, fold_results, grid, ranked_folds
from tabpfn_ext.report.metrics import GAINS, METRICS
from tabpfn_ext.report.results import read_results


@dataclass(frozen=True)
class Leaderboard:
    attempts: pd.DataFrame  # the rows of the result files
    unloaded: pd.DataFrame  # except those whose table could not be loaded
    entrants: pd.DataFrame  # settings, by label
    folds: pd.DataFrame  # a row per entrant and fold
    ranked: pd.DataFrame  # the part of `folds` that is ranked, with failures imputed
    standings: pd.DataFrame  # a row per entrant, best first; those not ranked come last
    score_datasets: dict[str, int]  # the metrics in `standings`, and how many datasets each covers
    reference: str | None
    win_rates: pd.DataFrame
    rank_test: statistics.RankTest | None
    speedups: pd.DataFrame
    times: pd.DataFrame

    @property
    def order(self) -> list[str]:
        """The ranked entrants, best first."""
        return list(self.win_rates.index)


def build_leaderboard(
    paths: Sequence[Path],
    *,
    metric: str | None = None,
    benchmarks: Sequence[str] = (),
    frameworks: Sequence[str] = (),
    reference: str | None = None,
    baseline: str | None = None,
    same_splits: bool = False,
) -> Leaderboard:
    """Read result files or output folders. The options are those of `tabpfn-ext leaderboard`."""
    attempts, entrants = assign_entrants(_in_benchmarks(read_results(paths, metric), benchmarks))
    if frameworks:
        chosen = [label for name in frameworks for label in _named(entrants, name, "--framework")]
        entrants = entrants[entrants.index.isin(chosen)]
        attempts = attempts[attempts["entrant"].isin(chosen)]
    if attempts["score"].isna().all():
        raise ValueError(f"no fold has a score; the last one says {attempts['info'].iloc[-1]!r}")
    unloaded = attempts[attempts["unloaded"]]
    attempts = assign_datasets(attempts[~attempts["unloaded"]], same_splits)
    folds = fold_results(attempts)
    ranked = ranked_folds(folds)

    errors, failed = grid(ranked, "error"), grid(ranked, "failed")
    contests = errors.mask(failed == 1, np.inf)  # a failure loses to every score
    reference = _reference(entrants.loc[errors.columns], reference)
    ranks = statistics.dataset_ranks(errors, failed)
    win_rates = statistics.win_rates(contests)
    scores = _scores(ranked)
    standings = statistics.elo_ratings(contests, reference).assign(
        mean_rank=ranks.mean(),
        win_rate=win_rates.mean(axis=1),
        improvability=statistics.improvability(absolute_errors(ranked)),
        datasets=len(ranks),
        folds=len(errors),
        imputed_folds=failed.sum(),
    )
    standings = standings.join([_mean_scores(name, values) for name, values in scores.items()])
    standings = standings.sort_values(["elo", "mean_rank"], ascending=[False, True])
    standings.insert(0, "position", standings["elo"].rank(ascending=False, method="min"))
    order = standings.index
    standings = standings.reindex([*order, *entrants.index.difference(order)]).assign(
        folds_run=folds.groupby("entrant").size(),
        failed_folds=folds.groupby("entrant")["failed"].sum(),
    )
    standings = standings.fillna({"folds_run": 0, "failed_folds": 0})

    times = speed.fold_times(attempts)
    baselines = _baselines(entrants, baseline, reference or order[0])
    return Leaderboard(
        attempts=attempts,
        unloaded=unloaded,
        entrants=entrants.loc[standings.index],
        folds=folds,
        ranked=ranked,
        standings=standings,
        score_datasets={
            name: len(values.index.unique("dataset")) for name, values in scores.items()
        },
        reference=reference,
        win_rates=win_rates.loc[order, order],
        rank_test=statistics.rank_test(ranks),
        speedups=speed.speedups(times, baselines, entrants["backbone"]),
        times=speed.quality_and_time(times),
    )


def _in_benchmarks(attempts: pd.DataFrame, benchmarks: Sequence[str]) -> pd.DataFrame:
    known = sorted(set(attempts["benchmark"]) - {""})
    if unknown := [name for name in benchmarks if name not in known]:
        raise ValueError(
            f"--benchmark {unknown[0]!r} is not in the results, "
            f"which name {', '.join(known) or 'no benchmark'}"
        )
    if not benchmarks:
        return attempts
    # Rows that AMLB wrote do not name their suite, so they follow their task.
    chosen = attempts["benchmark"].isin(benchmarks)
    unnamed = (attempts["benchmark"] == "") & attempts["task"].isin(attempts.loc[chosen, "task"])
    return attempts[chosen | unnamed]


def _named(entrants: pd.DataFrame, name: str, option: str) -> list[str]:
    if found := find_entrants(entrants, name):
        return found
    raise ValueError(f"{option} {name!r} is none of: {'; '.join(entrants.index)}")


def _reference(ranked: pd.DataFrame, name: str | None) -> str | None:
    if name is None:
        return min(find_entrants(ranked, "RandomForest"), key=len, default=None)
    first, *others = _named(ranked, name, "--reference")
    if others:
        raise ValueError(f"--reference {name!r} could be any of: {'; '.join([first, *others])}")
    return first


def _baselines(entrants: pd.DataFrame, name: str | None, fallback: str) -> list[str]:
    if name is not None:
        return _named(entrants, name, "--baseline")
    return find_entrants(entrants, "TabPFN") or [fallback]


def _scores(ranked: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """A grid for AUC and for each metric that is ranked. Different metrics are never averaged."""
    auc = grid(ranked, "auc").dropna()
    scores = {"auc": auc} if len(auc) else {}
    for name, rows in ranked.groupby("metric"):
        scores.setdefault(name, grid(rows, "score"))
    return scores


def _mean_scores(metric: str, values: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame(
        [statistics.mean_interval(values[entrant]) for entrant in values],
        index=values.columns,
    ).set_axis([metric, f"{metric}_low", f"{metric}_high"], axis=1)
    return table.clip(
        0 if metric in METRICS and metric != "r2" else None, 1 if metric in GAINS else None
    )
