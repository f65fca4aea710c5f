"""Timing several models on one split. They take turns, so a slow minute affects them alike."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from tabpfn_ext.adapters.pretrained import hardware_of
from tabpfn_ext.backbone.runtime import using_engine
from tabpfn_ext.harness.timing import fit_and_predict, timed, warm_up
from tabpfn_ext.harness.workers.fitting import run_details
from tabpfn_ext.results.metrics import BUILTIN_METRICS
from tabpfn_ext.studies.setting import Record, Setting
from tabpfn_ext.studies.speed import methods
from tabpfn_ext.studies.speed.methods import Contender
from tabpfn_ext.studies.splits import Split

REPEAT_BELOW_SECONDS = 5.0  # a longer turn is timed once
# One fit for each query is slow, so these answer only the sample that this column scores.
SAMPLED = {
    methods.PER_QUERY: "auc_sample",
    methods.SHORT_PER_QUERY: "auc_sample",
    methods.STOCK_LOOP: "auc_stock_sample",
}


@dataclass(frozen=True)
class Plan:
    """How much is measured."""

    repeats: int
    engines: tuple[str, ...] = ()
    sample: int = 300  # queries that LE-TabPFN answers on a table
    stock_sample: int = 40  # of those, how many get a stock fit
    sizes: tuple[int, ...] = ()  # of the synthetic tables


def time_fit_and_predict(
    setting: Setting, plan: Plan, everyone: Sequence[Contender], split: Split
) -> list[Record]:
    """Return a row for each. If stock comes first, `max_difference` is from its answers."""
    sampled = split.with_queries(plan.sample, seed=0)
    few = sampled.with_queries(plan.stock_sample, seed=0)
    samples = {"auc": split, "auc_sample": sampled, "auc_stock_sample": few}
    turns = [
        partial(_fit_and_predict, setting, each, samples[SAMPLED.get(each.method, "auc")])
        for each in everyone
    ]
    rows = _in_turns(turns, plan.repeats)
    answers = [row.pop("answers") for row in rows]
    for row, own in zip(rows, answers, strict=True):
        row["predict_seconds"] *= len(split.test) / len(own)  # as if it had answered them all
        for column, sample in samples.items():
            if sample.test.index.isin(own.index).all():
                row[column] = sample.auc(own.loc[sample.test.index].to_numpy())
        if rows[0]["engine"] == methods.STOCK_ENGINE:
            row["max_difference"] = float((own - answers[0]).abs().max(axis=None))
    return rows


def time_fitted_models(
    setting: Setting, plan: Plan, everyone: Sequence[Contender], split: Split
) -> list[Record]:
    """Fit each once. Then time one row, all rows in one call, and the same rows in ten calls."""
    regression = setting.backbone.task == "regression"
    time = partial(timed, setting.runtime.synchronize)
    loss = BUILTIN_METRICS["rmse" if regression else "logloss"].score
    parts = [split.test.iloc[rows] for rows in np.array_split(np.arange(len(split.test)), 10)]

    def turn(predict: Callable, _is_first: bool) -> Record:
        return {
            "latency_ms": _latency_ms(setting, predict, split.test[:50]),
            "predict_seconds": time(predict, split.test)[0],
            "ten_calls_seconds": sum(time(predict, part)[0] for part in parts if len(part)),
        }

    rows, turns = [], []
    for contender in everyone:
        with using_engine(contender.engine):
            row, model = contender.load(setting), contender.build(setting)
            warm_up(contender.build(setting), regression)
            row["fit_seconds"], _ = time(model.fit, split.train, split.train_labels)
        predict = model.predict if regression else model.predict_proba
        # This first prediction is not timed, so that all later ones are warm.
        row["loss"] = float(loss(split.test_labels, predict(split.test)))
        rows.append(row | run_details(model))
        turns.append(partial(turn, predict))
    return [row | times for row, times in zip(rows, _in_turns(turns, plan.repeats), strict=True)]


def _in_turns(turns: Sequence[Callable[[bool], Record]], repeats: int) -> list[Record]:
    """Return the row of each one's first turn, with the medians of its times over all turns."""
    rows = [turn(True) for turn in turns]
    timings = [[row] for row in rows]
    for _ in range(1, repeats):
        for turn, row, own in zip(turns, rows, timings, strict=True):
            if sum(row[name] for name in row if name.endswith("_seconds")) < REPEAT_BELOW_SECONDS:
                own.append(turn(False))
    for row, own in zip(rows, timings, strict=True):
        medians = pd.DataFrame(own).filter(regex="_(seconds|ms)$").median()
        row.update(medians, timings=len(own))
    return rows


def _fit_and_predict(
    setting: Setting, contender: Contender, split: Split, is_first: bool
) -> Record:
    """Only the first turn measures memory, as handing memory back slows the run that follows."""
    take_peak_mb = hardware_of(setting.runtime).take_peak_mb
    with using_engine(contender.engine):
        row, model = contender.load(setting), contender.build(setting)
        if is_first:
            warm_up(contender.build(setting))
            gc.collect()
            take_peak_mb()
            held_mb = take_peak_mb()  # the peak of no work at all
        tables = split.train, split.train_labels, split.test
        done = fit_and_predict(setting.runtime.synchronize, model, *tables)
    row |= {"fit_seconds": done.fit_seconds, "predict_seconds": done.predict_seconds}
    if is_first:
        row |= {"peak_mib": take_peak_mb() - held_mb, **model.run_details()}
        row["answers"] = pd.DataFrame(done.answers, split.test.index)
        if contender.method != methods.STOCK:  # whose every prediction repeats the whole fit
            row["latency_ms"] = _latency_ms(setting, model.predict_proba, split.test[:5])
    return row


def _latency_ms(setting: Setting, predict: Callable, rows: pd.DataFrame) -> float:
    singles = (rows.iloc[[position]] for position in range(len(rows)))
    seconds = [timed(setting.runtime.synchronize, predict, single)[0] for single in singles]
    return 1000 * float(np.median(seconds))
