"""The speed benchmark's cases: which methods meet on which tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pandas as pd

from tabpfn_ext.backbone.locate import NAMES, cache_folder, resolve_backbone
from tabpfn_ext.early_exit.store import heads_at_hand
from tabpfn_ext.studies.check import checkpoints
from tabpfn_ext.studies.random_weights import write_random_checkpoint
from tabpfn_ext.studies.setting import RIVALS, Record, Setting
from tabpfn_ext.studies.speed import methods
from tabpfn_ext.studies.speed.synthetic import mixed_table, numeric_table
from tabpfn_ext.studies.speed.turns import Plan, time_fit_and_predict, time_fitted_models
from tabpfn_ext.studies.splits import Split, chosen_tasks, splits

QUERIES_OF_LONG_TABLES = 2_000
PREDICT_ROWS, PREDICT_QUERIES = 40_000, 30_000


def _first_folds(suites: Sequence[str], setting: Setting, plan: Plan) -> Iterable[Split]:
    """A task that -t names is left to the cases of its suite, unless --suite replaces those."""
    tasks = chosen_tasks(setting, suites)
    return splits(setting, [each for each in tasks if setting.benchmarks or each[0] in suites])


def _growing_rows(setting: Setting, plan: Plan) -> Iterable[Split]:
    return (numeric_table(rows, QUERIES_OF_LONG_TABLES, features=20) for rows in plan.sizes)


def _growing_queries(setting: Setting, plan: Plan) -> Iterable[Split]:
    return (numeric_table(200, queries, features=4) for queries in plan.sizes)


def _mixed_or_chosen(setting: Setting, plan: Plan) -> Iterable[Split]:
    if tasks := chosen_tasks(setting, ()):
        return (split.with_queries(PREDICT_QUERIES, seed=0) for split in splits(setting, tasks))
    return [mixed_table(PREDICT_ROWS, PREDICT_QUERIES, setting.backbone.task == "regression")]


class Case(NamedTuple):
    tables: Callable[[Setting, Plan], Iterable[Split]]
    compared: Sequence[str]
    time: Callable[..., list[Record]] = time_fit_and_predict


_ENSEMBLE = Case(
    partial(_first_folds, ["pmlbmini", "large"]),
    [methods.CACHED, methods.STOCK, methods.FULL, methods.AUTO],
)
CASES = {
    "ensemble": _ENSEMBLE,
    "official-size": _ENSEMBLE,
    "localization": Case(
        partial(_first_folds, ["localization"]), [methods.STOCK_LOOP, methods.PER_QUERY]
    ),
    "forest": Case(
        partial(_first_folds, ["localization", "large"]),
        [methods.SHARED, methods.WITH_EXIT, methods.FOREST, methods.BOOSTED],
    ),
    # This tells the effect of sharing contexts from that of their size.
    "sharing": Case(
        partial(_first_folds, ["localization"]),
        [methods.SHORT_PER_QUERY, methods.SHORT_SHARED, methods.LONG_SHARED],
    ),
    "scale": Case(_growing_rows, [methods.FOREST, methods.BOOSTED, methods.SHARED]),
    "queries": Case(_growing_queries, [methods.SHARED, methods.AUTO]),
    "predict": Case(_mixed_or_chosen, [methods.BOOSTED, *RIVALS], time_fitted_models),
}


def measure(
    setting: Setting, plan: Plan, cases: Sequence[str], random_weights: bool
) -> pd.DataFrame:
    """Return a row for each case, table, method and engine."""
    rows: list[Record] = []
    for name in cases:
        if random_weights or name == "official-size":
            rows += map(_without_scores, _run(name, _with_random_weights(setting), plan))
        else:
            for own in _for_each_task(setting) if name == "predict" else [setting]:
                rows += _run(name, own, plan)
    if not rows:
        raise ValueError("None of the chosen tables is in these cases' suites. See --suite.")
    return pd.DataFrame(rows)


def _run(name: str, setting: Setting, plan: Plan) -> Iterator[Record]:
    case = CASES[name]
    everyone = methods.contenders(setting, case.compared, plan.engines)
    sizes = {"repeats": plan.repeats, "sample": plan.sample, "stock_sample": plan.stock_sample}
    for split in case.tables(setting, plan):
        key = {"case": name, **split.key, "rows": len(split.train), "queries": len(split.test)}
        key |= sizes | {"engines": " ".join(plan.engines)}
        yield from setting.unit(key, case.time, setting, plan, everyone, split)


def _with_random_weights(setting: Setting) -> Setting:
    """The official model's size, which is all that its speed at full depth depends on."""
    path = write_random_checkpoint(cache_folder() / "random-official-size.ckpt")
    return replace(setting, backbone=resolve_backbone(path), uses_heads=False)


def _without_scores(row: Record) -> Record:
    return row | {name: float("nan") for name in row if name.startswith(("auc", "loss"))}


def _for_each_task(setting: Setting) -> Iterator[Setting]:
    """A named backbone has both types of task. The forest uses heads, but never trains any."""
    file = setting.backbone
    for backbone in checkpoints(file.name if file.name in NAMES else str(file.path)):
        has_heads = backbone.task == "classification" and bool(heads_at_hand("auto", backbone))
        yield replace(setting, backbone=backbone, uses_heads=has_heads)
