"""Every number of a leaderboard, computed from result files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from tabpfn_ext.datasets.names import unknown_name
from tabpfn_ext.report import speed, statistics
from tabpfn_ext.report.datasets import assign_datasets
from tabpfn_ext.report.entrants import assign_entrants, find_entrants, new_labels
from tabpfn_ext.report.folds import (
    counted_attempts,
    fold_results,
    grid,
    on_shared_seeds,
    ranked_folds,
)
from tabpfn_ext.report.metrics import COMMON_SCORE, can_be_averaged
from tabpfn_ext.report.papers import beside_published, with_table_1
from tabpfn_ext.report.reading import read_results
from tabpfn_ext.report.sweeps import Sweep, measure_sweeps
from tabpfn_ext.results.columns import GAINS, METRIC_COLUMNS


@dataclass(frozen=True)
class Leaderboard:
    attempts: pd.DataFrame  # the rows of the result files, except those in `unloaded`
    unloaded: pd.DataFrame  # the rows whose table could not be loaded
    runs: pd.DataFrame  # the attempts that count: one per entrant, fold and seed
    entrants: pd.DataFrame  # settings, by label
    folds: pd.DataFrame  # a row per entrant and fold, on the seeds that are compared
    ranked: pd.DataFrame  # the part of `folds` that is ranked, with failures imputed
    standings: pd.DataFrame  # a row per entrant, best first; those not ranked come last
    score_datasets: dict[str, int]  # the metrics in `standings`, and how many datasets each covers
    reference: str | None
    win_rates: pd.DataFrame
    rank_test: statistics.RankTest | None
    speedups: pd.DataFrame
    times: pd.DataFrame
    sweeps: list[Sweep]
    published: pd.DataFrame | None = None  # scores beside the papers', if they were asked for
    # Classification and regression apart, where some entrant has run only one of them.
    by_problem: dict[str, "Leaderboard"] = field(default_factory=dict)

    @property
    def order(self) -> list[str]:
        """The ranked entrants, best first."""
        return list(self.win_rates.index)

    def is_loss(self, metric: str) -> bool:
        """Tell whether lower is better for a metric."""
        return bool(self.folds.loc[self.folds["metric"] == metric, "is_loss"].any())

    def marked(self, entrant: str) -> str:
        """Return an entrant's label, with a dagger if failures were imputed for it."""
        return entrant + "†" * bool(self.standings.at[entrant, "imputed_folds"] > 0)

    @property
    def anchor(self) -> str:
        """The entrant that differences in score refer to."""
        return self.reference or self.order[0]

    @property
    def dataset_scores(self) -> pd.DataFrame:
        """Each entrant's own scores on each dataset, with nothing imputed."""
        scores = self.folds.groupby(["dataset", "entrant"], as_index=False).agg(
            metric=("metric", "last"),
            score=("score", "mean"),
            score_std=("score", "std"),
            scored_folds=("score", "count"),
            failed_folds=("failed", "sum"),
        )
        sizes = self.folds.dropna(subset="score").groupby("dataset")["fold"].nunique()
        return scores.assign(dataset_folds=scores["dataset"].map(sizes).fillna(0).astype(int))


def build_leaderboard(
    paths: Sequence[Path],
    *,
    metric: str | None = None,
    benchmarks: Sequence[str] = (),
    frameworks: Sequence[str] = (),
    reference: str | None = None,
    baseline: str | None = None,
    same_splits: bool = False,
    published: bool = False,
    rename: Mapping[str, str] | None = None,
) -> Leaderboard:
    """Read result files or output folders. The options are those of `tabpfn-ext leaderboard`."""
    attempts = _in_benchmarks(read_results(paths, metric), benchmarks)
    attempts, entrants = assign_entrants(attempts)
    if frameworks:
        chosen = [label for name in frameworks for label in _named(entrants, name, "--framework")]
        entrants = entrants[entrants.index.isin(chosen)]
        attempts = attempts[attempts["entrant"].isin(chosen)]
    labels = new_labels(entrants, rename or {})
    attempts = attempts.assign(entrant=attempts["entrant"].map(labels))
    entrants = entrants.rename(index=labels)
    if attempts["score"].isna().all():
        raise ValueError(f"no fold has a score; the last one says {attempts['info'].iloc[-1]!r}")
    unloaded = attempts[attempts["unloaded"]]
    attempts = assign_datasets(attempts[~attempts["unloaded"]], same_splits)

    board = _compare(attempts, unloaded, entrants, reference, baseline)
    board = replace(board, by_problem=_by_problem(board))
    if not published:
        return board
    return replace(
        board,
        sweeps=[with_table_1(sweep, entrants) for sweep in board.sweeps],
        published=beside_published(board.runs, entrants),
    )


def _by_problem(board: Leaderboard) -> dict[str, Leaderboard]:
    """One ranking would lose either the regression tasks or the frameworks that only classify."""
    scored = board.attempts.dropna(subset="score")
    if scored.groupby("entrant")["problem"].nunique().min() == scored["problem"].nunique():
        return {}
    boards = {}
    for problem, rows in scored.groupby("problem"):
        entrants = board.entrants[board.entrants.index.isin(rows["entrant"])]
        own = board.attempts.query("problem == @problem and entrant in @entrants.index")
        boards[problem] = _compare(own, board.unloaded, entrants, None, None)
    return boards


def _compare(
    attempts: pd.DataFrame,
    unloaded: pd.DataFrame,
    entrants: pd.DataFrame,
    reference: str | None,
    baseline: str | None,
) -> Leaderboard:
    runs = counted_attempts(attempts)
    # Only the ranked entrants need to share seeds, so a trial run costs the others none of theirs.
    is_ranked = runs["entrant"].isin(ranked_folds(fold_results(runs))["entrant"])
    folds = fold_results(pd.concat([on_shared_seeds(runs[is_ranked]), runs[~is_ranked]]))
    ranked = ranked_folds(folds)

    errors, failed = grid(ranked, "error"), grid(ranked, "failed")
    contests = errors.mask(failed == 1, np.inf)  # a failure loses to every score
    reference = _reference(entrants.loc[errors.columns], reference)
    ranks = statistics.dataset_ranks(errors, failed)
    win_rates = statistics.win_rates(contests)
    has_perfect_score = ranked[ranked["metric"].isin(METRIC_COLUMNS)]  # a plugin's is unknown
    standings = statistics.elo_ratings(contests, reference).assign(
        mean_rank=ranks.mean(),
        win_rate=win_rates.mean(axis=1),
        improvability=statistics.improvability(grid(has_perfect_score, "error")),
        datasets=len(ranks),
        folds=len(errors),
        imputed_folds=failed.sum(),
        seeds=_most_seeds(ranked),
    )
    standings = standings.sort_values(["elo", "mean_rank"], ascending=[False, True])
    standings.insert(0, "position", standings["elo"].rank(ascending=False, method="min"))
    order, anchor = standings.index, reference or standings.index[0]
    scores = _scores(ranked)
    standings = standings.join([_mean_scores(name, scores[name], anchor) for name in scores])
    standings = standings.reindex([*order, *entrants.index.difference(order)]).assign(
        seeds_run=_most_seeds(fold_results(runs)),
        folds_run=folds.groupby("entrant").size(),
        failed_folds=folds.groupby("entrant")["failed"].sum(),
    )
    standings = standings.fillna({"seeds_run": 0, "folds_run": 0, "failed_folds": 0})

    timed = speed.timed_runs(attempts)
    usual = find_entrants(entrants, speed.STOCK) or find_entrants(entrants, speed.FULL_DEPTH)
    baselines = usual if baseline is None else _named(entrants, baseline, "--baseline")
    return Leaderboard(
        attempts=attempts,
        unloaded=unloaded,
        runs=runs,
        entrants=entrants.loc[standings.index],
        folds=folds,
        ranked=ranked,
        standings=standings,
        score_datasets={name: len(scores[name].index.unique("dataset")) for name in scores},
        reference=reference,
        win_rates=win_rates.loc[order, order],
        rank_test=statistics.rank_test(ranks),
        speedups=speed.speedups(timed, baselines or [anchor], entrants),
        times=speed.quality_and_time(timed, [anchor, *standings.index]),
        sweeps=measure_sweeps(runs, timed, entrants, baselines, baseline is not None),
    )


def _most_seeds(folds: pd.DataFrame) -> pd.Series:
    """How many seeds each entrant has succeeded with on one fold, at most."""
    return folds["seeds"].mask(folds["failed"], 0).groupby(folds["entrant"]).max()


def _in_benchmarks(attempts: pd.DataFrame, benchmarks: Sequence[str]) -> pd.DataFrame:
    known = sorted(set(attempts["benchmark"]) - {""})
    if unknown := [name for name in benchmarks if name not in known]:
        raise unknown_name("--benchmark", unknown[0], known)
    # Rows that AMLB wrote do not name their suite, so they follow their task.
    chosen = attempts["benchmark"].isin(benchmarks)
    unnamed = (attempts["benchmark"] == "") & attempts["task"].isin(attempts.loc[chosen, "task"])
    return attempts[chosen | unnamed] if benchmarks else attempts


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


def _scores(ranked: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """A grid for AUC, R2 and each ranked metric that has a meaningful mean over its datasets."""
    scores = {name: grid(ranked, name).dropna() for name in COMMON_SCORE.values()}
    scores = {name: values for name, values in scores.items() if len(values)}
    for name, rows in ranked.groupby("metric"):
        if can_be_averaged(rows):
            scores.setdefault(name, grid(rows, "score"))
    return scores


def _mean_scores(metric: str, values: pd.DataFrame, anchor: str) -> pd.DataFrame:
    """Mean scores, within the metric's range, and their paired differences from the anchor's."""

    def means(scores: pd.DataFrame, name: str) -> pd.DataFrame:
        return scores.apply(lambda own: pd.Series(statistics.mean_interval(own).named(name))).T

    least = 0 if metric in METRIC_COLUMNS and metric != "r2" else None
    changes = means(values.sub(values[anchor], axis=0), f"{metric}_change")
    return means(values, metric).clip(least, 1 if metric in GAINS else None).join(changes)
