"""The two papers' own figures, to be shown beside a user's and never ranked.

In `published/`, `early_exit_summary.csv` is Table 1 of the early-exit paper. `SOURCES` names what
the other two files hold, and CITATION.bib has both references.
"""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from tabpfn_ext.report.entrants import parse_params
from tabpfn_ext.report.speed import FULL_DEPTH, STOCK
from tabpfn_ext.report.sweeps import Sweep, is_number

_EXIT_PAPER = "Küken, Purucker and Hutter (2025), with TabPFN v2"
SOURCES = {
    "early-exit": f"Tables 6 to 9 of {_EXIT_PAPER} on 10 folds.",
    "localization": "Table 1 of Towards Localization via Data Embedding for TabPFN (2024), at full "
    "size, with TabPFN v1 on 2,000 test rows of the first fold. A table that is a subset of theirs "
    "does not compare.",
}
_BASELINES = {"subsampled-tabpfn": "TabPFN on random subsamples", "randomforest": "RandomForest"}
_LOCAL_METHODS = {"per_query": "LE-TabPFN", "remote": "Remote context TabPFN"}
# The paper counts its 12 layers up to 11; we count them up to 12.
_READOUTS = {"-1": "raw", "0": "0", "last": "11", "12": "11"}


def _read(name: str) -> pd.DataFrame:
    file = Path(__file__).with_name("published") / f"{name}.csv"
    return pd.read_csv(file, dtype={"context_layer": str}).rename(columns={"dataset": "task"})


def beside_published(runs: pd.DataFrame, entrants: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each entrant and dataset that one of the papers has a figure for."""
    figures = pd.concat(_figures(row).assign(entrant=name) for name, row in entrants.iterrows())
    runs = runs.assign(task=runs["task"].str.lower()).dropna(subset="auc")
    runs = runs.merge(figures.assign(task=figures["task"].str.lower()), on=["entrant", "task"])
    # A user's own file that happens to have the name of a paper's table is another one.
    runs = runs[(runs["benchmark"] == runs["suite"]) | runs["id"].str.startswith("openml.org/")]
    keys = ["dataset", "entrant", "suite", "paper"]
    how = dict.fromkeys(figures.select_dtypes("number"), "first")
    how |= {"auc": "mean", "exit_layer": "mean"}
    folds = runs.groupby([*keys, "fold"]).agg(how).groupby(keys)
    return folds.agg(how).assign(folds=folds.size()).reset_index()


def _figures(settings: pd.Series) -> pd.DataFrame:
    """Return what the papers measured with these settings, which is often nothing."""
    framework, params = settings["framework"].lower(), parse_params(settings["params"])
    if framework == "earlyexit-tabpfn" and is_number(threshold := params.get("threshold")):
        table = _read("early_exit_per_dataset").query("tau == @threshold")
        published = table[["auc", "exit_layer"]].add_prefix("published_")
        return table[["task", "suite"]].assign(**published, paper="early-exit", threshold=threshold)
    table, method = _read("localization"), _BASELINES.get(framework)
    if framework == "le-tabpfn" and not params.get("early_exit"):
        method = _LOCAL_METHODS.get(str(params.get("contexts", "per_query")))
        readout = _READOUTS.get(str(params.get("readout_layer", "last")))
        table = table[table["context_layer"] == readout]
    # Our suite uses whole tables, so it meets the paper's rows at full size.
    table = table[(table["train_size"] == "full") & (table["method"] == method)]
    auc = table["auc_percent"] / 100
    return table[["task"]].assign(published_auc=auc, suite="localization", paper="localization")


def with_table_1(sweep: Sweep, entrants: pd.DataFrame) -> Sweep:
    """Add the early-exit paper's Table 1 to a sweep of its threshold on one of its suites."""
    frameworks = entrants.loc[sweep.points.index, "framework"].str.lower()
    table = _read("early_exit_summary").query("suite == @sweep.suite")
    table = table.set_index(table["tau"].fillna(0))  # the baseline is a threshold of 0
    thresholds = {name: value for name, value in sweep.curve.values.items() if is_number(value)}
    asked = (frameworks.iloc[-1], sweep.curve.param, sweep.metric)
    is_covered = table.index.isin(thresholds.values()).any()
    if asked != ("earlyexit-tabpfn", "threshold", "auc") or not is_covered:
        return sweep
    if frameworks[sweep.baseline] in (STOCK.lower(), FULL_DEPTH.lower()):
        thresholds[sweep.baseline] = 0
    table = table[["auc", "exit_layer"]].assign(
        seconds_change=table["runtime_delta_s"], relative_loss=1 - table["auc"] / table.at[0, "auc"]
    )
    published = table.add_prefix("published_").reindex(thresholds.values())
    published.index = pd.Index(thresholds)
    datasets = _read("early_exit_per_dataset").query("suite == @sweep.suite")["task"].nunique()
    paper = f"{_EXIT_PAPER} on all {datasets} datasets"
    return replace(sweep, points=sweep.points.join(published), paper=paper)
