"""Running the speed benchmark's cases, on each engine that is asked for."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tabpfn_ext.backbone.locate import cache_folder, resolve_backbone
from tabpfn_ext.backbone.runtime import resolve_runtime, using_engine
from tabpfn_ext.studies.random_weights import write_random_checkpoint
from tabpfn_ext.studies.setting import Record, Setting
from tabpfn_ext.studies.speed import ensembles, local, predict, scale
from tabpfn_ext.studies.speed.meters import matrix_product_rate
from tabpfn_ext.studies.speed.plan import Plan

CASES: dict[str, Callable[[Setting, Plan], list[Record]]] = {
    "ensemble": ensembles.run,
    "official-size": ensembles.run,
    "localization": local.run_per_query,
    "forest": local.run_shared,
    "sharing": local.run_equal_sizes,
    "scale": scale.run_rows,
    "queries": scale.run_queries,
    "predict": predict.run,
}


def measure(
    setting: Setting, plan: Plan, cases: Sequence[str], random_weights: bool
) -> pd.DataFrame:
    """Return a row for each case, table, method and engine."""
    records = [
        {"case": case, **row}
        for case in cases
        for row in _run_case(setting, plan, case, random_weights or case == "official-size")
    ]
    if not records:
        raise ValueError("None of the chosen tables is in these cases' suites. See --suite.")
    rows = pd.DataFrame(records)
    if "ran_on" in rows:  # one saved unit can hold stock and several engines
        rows["engine"] = rows.pop("ran_on").fillna(rows["engine"])
    if "operations" in rows:
        rate = rows["matmul_rate"] = matrix_product_rate(setting.runtime)
        seconds = rows["fit_seconds"] + rows["predict_seconds"]
        rows["matmul_share"] = rows["operations"] / seconds / rate
    return rows


def with_random_weights(setting: Setting) -> Setting:
    """The official model's size, which is all that its speed at full depth depends on."""
    path = write_random_checkpoint(cache_folder() / "random-official-size.ckpt")
    return replace(setting, backbone=resolve_backbone(path), uses_heads=False)


def _run_case(setting: Setting, plan: Plan, case: str, random_weights: bool) -> list[Record]:
    if random_weights:
        setting = with_random_weights(setting)
    rows = []
    runs_all_engines = CASES[case] is ensembles.run
    for engine in plan.engines[:1] if runs_all_engines else plan.engines:
        with using_engine(engine):
            runtime = resolve_runtime(setting.runtime.device, setting.model_options["precision"])
            rows += CASES[case](replace(setting, runtime=runtime), plan)
    if random_weights:  # their scores mean nothing
        return [
            row | {key: np.nan for key in row if key.startswith(("auc", "loss"))} for row in rows
        ]
    return rows
