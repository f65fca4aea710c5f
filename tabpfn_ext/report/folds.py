"""From attempts to one result per entrant and fold, and to the folds that can be compared."""

import pandas as pd

from tabpfn_ext.report.metrics import METRICS, error_of

FOLD = ["dataset", "fold"]
_CHANCE_AUC = 0.5


def latest_per_seed(attempts: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """A rerun replaces the earlier result of its seed. Other seeds are repeats, and stay."""
    return attempts.drop_duplicates([*keys, "seed"], keep="last")


def fold_results(attempts: pd.DataFrame) -> pd.DataFrame:
    """One row per entrant and fold. A fold has failed only if every attempt at it has."""
    keys = ["entrant", *FOLD]
    hopeless = attempts.groupby(keys)["failed"].transform("all")
    counted = latest_per_seed(attempts[hopeless | ~attempts["failed"]], keys)
    folds = counted.groupby(keys, as_index=False).agg(
        metric=("metric", "last"),
        score=("score", "mean"),
        auc=("auc", "mean"),
        localized=("localized", "max"),
        failed=("failed", "all"),
        info=("info", "last"),
        seeds=("seed", "size"),
    )
    # Rounding keeps the order of a sum from breaking a tie.
    return folds.assign(error=error_of(folds["score"], folds["metric"]).round(12))


def grid(folds: pd.DataFrame, column: str) -> pd.DataFrame:
    """One column of the results, with a row per fold and a column per entrant."""
    return folds.pivot(index=FOLD, columns="entrant", values=column).astype(float)


def absolute_errors(folds: pd.DataFrame) -> pd.DataFrame:
    """The grid of errors, without the datasets of a metric whose perfect score is unknown."""
    return grid(folds[folds["metric"].isin(METRICS)], "error")


def common_folds(folds: pd.DataFrame) -> pd.DataFrame:
    """Keep a set of entrants and the folds that all of them have.

    Entrants are dropped one by one, and the set with the most head-to-head comparisons is kept,
    so that a trial run on one dataset does not shrink everyone's comparison to that dataset.
    """
    present = grid(folds.assign(present=1), "present").notna()

    def shared(entrants: list[str]) -> int:
        return int(present[entrants].all(axis=1).sum())

    sets = [list(present.columns)]
    while len(remaining := sets[-1]) > 1:
        smaller = [[entrant for entrant in remaining if entrant != out] for out in remaining]
        sets.append(max(smaller, key=lambda kept: (shared(kept), present[kept].sum().sum())))
    best = max(sets, key=lambda kept: (len(kept) * (len(kept) - 1) * shared(kept), shared(kept)))
    kept = folds[folds["entrant"].isin(best)]
    return kept[kept.groupby(FOLD)["entrant"].transform("size") == len(best)]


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
    """Failing must not pay: it gets a constant predictor's AUC, or the dataset's worst score."""
    by_dataset = folds.groupby("dataset")
    worst = by_dataset["error"].transform("max")
    worst = worst.mask(
        folds["metric"].isin(["auc", "auc_ovo", "auc_ovr"]), worst.clip(lower=_CHANCE_AUC)
    )
    worst_auc = by_dataset["auc"].transform("min").clip(upper=_CHANCE_AUC)
    return folds.assign(
        error=folds["error"].fillna(worst),
        score=folds["score"].fillna(error_of(worst, folds["metric"])),  # its own inverse
        auc=folds["auc"].mask(folds["failed"], worst_auc),
    )
