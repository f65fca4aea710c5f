"""From attempts to one result per entrant and fold, and to the folds and seeds that compare."""

from collections import Counter, defaultdict

import pandas as pd

from tabpfn_ext.report.metrics import CHANCE, COMMON_SCORE, error_of
from tabpfn_ext.report.statistics import rounded_for_ties

FOLD = ["dataset", "fold"]


def counted_attempts(attempts: pd.DataFrame) -> pd.DataFrame:
    """Keep each seed's latest success. A fold has failed only if every attempt at it has."""
    counted = attempts.groupby(["entrant", *FOLD])["failed"].transform("all") | ~attempts["failed"]
    return attempts[counted].drop_duplicates(["entrant", *FOLD, "seed"], keep="last")


def on_shared_seeds(runs: pd.DataFrame) -> pd.DataFrame:
    """On each fold, keep only the seeds that the entrants share. Failures stay.

    A mean over three seeds and a single seed differ by chance alone, which could rank a model
    below its own copy. Where no seed is common to all, as under AMLB's random seeds, the largest
    group that does share one is cut to its common seeds, and then the same is done for the rest.
    """
    successes = runs[~runs["failed"]]
    if not successes.duplicated(["entrant", *FOLD]).any():
        return runs
    rows_by_fold: dict[tuple, dict[str, dict]] = defaultdict(lambda: defaultdict(dict))
    for index, dataset, fold, entrant, seed in successes[[*FOLD, "entrant", "seed"]].itertuples():
        rows_by_fold[dataset, fold][entrant][seed] = index
    kept = []
    for entrants in rows_by_fold.values():
        while entrants:
            holders = Counter(seed for seeds in entrants.values() for seed in seeds)
            commonest = max(sorted(holders), key=holders.__getitem__)
            group = [entrants.pop(name) for name in list(entrants) if commonest in entrants[name]]
            shared = set.intersection(*map(set, group))
            kept += [rows[seed] for rows in group for seed in shared]
    return runs[runs["failed"] | runs.index.isin(kept)]


def fold_results(runs: pd.DataFrame) -> pd.DataFrame:
    """Return one row per entrant and fold, with the mean over its seeds."""
    averaged = ["score", "loss", "auc", "r2", "exit_layer", "finished_at", "seconds"]
    averaged += ["fit_seconds", "predict_seconds", "cpu_seconds"]
    folds = runs.groupby(["entrant", *FOLD], as_index=False).agg(
        **{name: (name, "last") for name in ("metric", "is_loss", "problem", "info")},
        **{name: (name, "mean") for name in averaged},
        **{name: (name, "max") for name in ("localized", "peak_memory_mb")},
        failed=("failed", "all"),
        seeds=("seed", "size"),
    )
    return folds.assign(error=rounded_for_ties(error_of(folds["score"], folds["is_loss"])))


def grid(folds: pd.DataFrame, column: str) -> pd.DataFrame:
    """One column of the results, with a row per fold and a column per entrant."""
    return folds.pivot(index=FOLD, columns="entrant", values=column).astype(float)


def common_folds(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep a set of entrants and the folds that all of them have.

    Entrants are dropped one by one, and the set with the most head-to-head comparisons is kept,
    so that a trial run on one dataset does not shrink everyone's comparison to that dataset.
    """
    table = rows.groupby([*FOLD, "entrant"]).size().unstack().notna()
    present = table.to_numpy()

    def shared(entrants: list[int]) -> int:
        return int(present[:, entrants].all(axis=1).sum())

    sets = [list(range(present.shape[1]))]
    while len(remaining := sets[-1]) > 1:
        smaller = [[entrant for entrant in remaining if entrant != out] for out in remaining]
        sets.append(max(smaller, key=lambda kept: (shared(kept), present[:, kept].sum())))
    best = max(sets, key=lambda kept: (len(kept) * (len(kept) - 1) * shared(kept), shared(kept)))
    kept = rows[rows["entrant"].isin(table.columns[best])]
    return kept[kept.groupby(FOLD)["entrant"].transform("nunique") == len(best)]


def ranked_folds(folds: pd.DataFrame) -> pd.DataFrame:
    """The full grid that is ranked, with failures imputed."""
    scored = folds["score"].notna()
    has_scores = scored.groupby(folds["entrant"]).transform("any")
    ranked = common_folds(folds[has_scores & (scored | folds["failed"])])
    ranked = ranked[~ranked.groupby(FOLD)["failed"].transform("all")]
    if ranked.empty:
        raise ValueError("every fold that the frameworks share has failed for all of them")
    return _impute_failures(ranked)


def _impute_failures(folds: pd.DataFrame) -> pd.DataFrame:
    """Give a failure the dataset's worst score, or a constant predictor's if that is worse."""
    by_dataset = folds.groupby("dataset")
    worst = by_dataset["error"].transform("max").clip(lower=1 - folds["metric"].map(CHANCE))
    common_scores = {
        name: folds[name].mask(
            folds["failed"], by_dataset[name].transform("min").clip(upper=CHANCE[name])
        )
        for name in COMMON_SCORE.values()
    }
    return folds.assign(
        error=folds["error"].fillna(worst),
        score=folds["score"].fillna(error_of(worst, folds["is_loss"])),  # it is its own inverse
        **common_scores,
    )
