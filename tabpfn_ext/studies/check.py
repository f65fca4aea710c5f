"""What users can verify on weights and devices of their own: parity, heads and speed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from tabpfn_ext.backbone.engine import Contexts, Queries
from tabpfn_ext.backbone.load import load_network, read_checkpoint
from tabpfn_ext.backbone.locate import NAMES, BackboneFile, backbone_path, resolve_backbone
from tabpfn_ext.backbone.native.build import EngineUnavailable
from tabpfn_ext.backbone.runtime import Runtime, using_engine
from tabpfn_ext.early_exit.schedule import QUICK
from tabpfn_ext.early_exit.store import find_heads
from tabpfn_ext.early_exit.training import measure_profile
from tabpfn_ext.studies.setting import Setting
from tabpfn_ext.studies.speed.methods import AUTO, CACHED, FULL, STOCK, Contender, contenders
from tabpfn_ext.studies.speed.synthetic import cut
from tabpfn_ext.studies.speed.turns import Plan, time_fit_and_predict
from tabpfn_ext.studies.splits import Split
from tabpfn_ext.training.prior.causal_tables import draw_table
from tabpfn_ext.training.prior.tasks import draw_tasks

# Largest difference in a probability. In half precision both sides round, each in its own way.
TOLERANCES = {"float32": 1e-3, "float16": 0.02, "bfloat16": 0.05}
HEAD_TASKS = 96
REPEATS = 3


def checkpoints(backbone: str) -> Iterator[BackboneFile]:
    """A name's classifier and then its regressor, or the one checkpoint that a path holds."""
    if backbone in NAMES:
        yield from (resolve_backbone(backbone, task) for task in ("classification", "regression"))
    else:
        yield resolve_backbone(backbone, read_checkpoint(backbone_path(backbone)).task)


def usable_engines(
    backbone: BackboneFile, runtime: Runtime, engines: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Try each engine on a toy table. Return those that run, and why the others do not."""
    usable, reasons = [], []
    for engine in engines:
        try:
            _our_logits(backbone, replace(runtime, engine=engine))
            usable.append(engine)
        except EngineUnavailable as reason:
            reasons.append(str(reason))
        except RuntimeError as error:
            reasons.append(f"The {engine} engine fails: {str(error).splitlines()[0]}")
    return usable, reasons


def parity(backbone: BackboneFile, runtime: Runtime, engines: Sequence[str]) -> pd.DataFrame:
    """Our full depth against stock's cached mode, at each of the device's precisions."""
    compare = _compare_classifiers if backbone.task == "classification" else _compare_regressors
    lines = []
    # The default precision comes last, so that its networks are still loaded for the timings.
    for dtype in dict.fromkeys([torch.float32, runtime.dtype]):
        rounded = replace(runtime, dtype=dtype)
        tolerance = TOLERANCES[rounded.precision]
        for engine, gap in zip(engines, compare(backbone, rounded, engines), strict=True):
            lines.append((engine, rounded.precision, gap, tolerance, gap <= tolerance))
    columns = ["engine", "precision", "largest difference", "tolerance", "holds"]
    return pd.DataFrame(lines, columns=columns)


def _compare_classifiers(
    backbone: BackboneFile, runtime: Runtime, engines: Sequence[str]
) -> Iterator[float]:
    """The whole estimators, with categories, gaps and three classes."""
    setting, table = Setting(backbone, runtime), _table(rows=200, queries=96)

    def answers(method: str, engine: str) -> np.ndarray:
        with using_engine(engine):
            model = Contender(method, engine).build(setting)
            return model.fit(table.train, table.train_labels).predict_proba(table.test)

    expected = answers(CACHED, engines[0])
    return (np.abs(answers(FULL, engine) - expected).max() for engine in engines)


@torch.no_grad()
def _compare_regressors(
    backbone: BackboneFile, runtime: Runtime, engines: Sequence[str]
) -> Iterator[float]:
    """The networks alone, since our regressors prepare a table in their own way.

    Each of thousands of buckets has a tiny probability, so their running sums are compared.
    Stock runs on the CPU, where it draws the column embeddings that our regressors use everywhere.
    """
    context, targets, queries = _numeric_task(backbone)
    stock = read_checkpoint(backbone.path).model
    _, cache = stock(context[:, None], targets, return_kv_cache=True)
    expected = stock(queries[:, None], targets, kv_cache=cache, x_is_test_only=True)[:, 0]
    for engine in engines:
        ours = _our_logits(backbone, replace(runtime, engine=engine))
        yield float((ours.softmax(1) - expected.softmax(1)).cumsum(1).abs().max())


@torch.no_grad()
def _our_logits(backbone: BackboneFile, runtime: Runtime) -> Tensor:
    network = load_network(backbone, runtime)
    context, labels, queries = (part[None] for part in _numeric_task(backbone))
    done = Queries(Contexts(network, context, labels), queries).advance_to(network.depth, True)
    return network.decoder.rowwise(done.label_cells())[0].cpu()


def _numeric_task(backbone: BackboneFile) -> tuple[Tensor, Tensor, Tensor]:
    """A context, its labels and some queries, as a network takes them."""
    random, rows = np.random.default_rng(0), 200
    tasks = draw_tasks(random, 1, rows, 96, columns=7, regression=backbone.task == "regression")
    return tasks.features[0, :rows], tasks.labels[0, :rows], tasks.features[0, rows:]


def head_quality(backbone: BackboneFile, runtime: Runtime) -> pd.DataFrame:
    """Each layer through its own head and through the final decoder, on new synthetic tasks."""
    network = load_network(backbone, runtime)
    heads = find_heads("auto", backbone, runtime).on(network)
    schedule = replace(QUICK, validation_tasks=HEAD_TASKS, seed=heads.seed + 1)
    columns = {"layer": np.arange(1, network.depth + 1)}
    for name, decoder in (("head", heads.decoder), ("final decoder", lambda _: network.decoder)):
        profile = measure_profile(network, decoder, schedule)
        columns[f"AUC, {name}"] = 1 - profile.auc_error.mean(0)[1:].numpy()
        columns[f"Brier, {name}"] = profile.brier.mean(0)[1:].numpy()
    return pd.DataFrame(columns)


def speed(
    backbone: BackboneFile, runtime: Runtime, engines: Sequence[str], rows: int, exits: bool
) -> pd.DataFrame:
    """Fit plus predict, in turns. Speed-ups are over the faster of stock's two modes."""
    setting, table = Setting(backbone, runtime, uses_heads=exits), _table(rows, rows // 10)
    everyone = contenders(setting, [STOCK, CACHED, FULL, AUTO], engines)
    time_fit_and_predict(setting, Plan(repeats=1), everyone, table)  # an engine may compile here
    times = pd.DataFrame(time_fit_and_predict(setting, Plan(repeats=REPEATS), everyone, table))
    times["seconds"] = times["fit_seconds"] + times["predict_seconds"]
    times["speed-up"] = times["seconds"][:2].min() / times["seconds"]
    return times[["method", "engine", "seconds", "speed-up", "timings"]]


def _table(rows: int, queries: int) -> Split:
    random = np.random.default_rng(0)
    values, labels = draw_table(random, rows + queries, columns=7, classes=3)
    table = pd.DataFrame(np.where(random.random(values.shape) < 0.05, np.nan, values))
    table[0] = pd.cut(table[0], 3, labels=["low", "middle", "high"])
    return cut("check", table, labels, rows)
