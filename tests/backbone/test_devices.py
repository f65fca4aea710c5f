"""The device path. Pretend GPUs run everywhere; a real one runs the same tests if there is one."""

import contextlib
import functools
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from checkpoints import EXACT, blobs, needs_gpu, save_checkpoint
from pretend_gpu import pretend_gpu
from sklearn.base import clone, is_regressor

import tabpfn_ext as ext
from tabpfn_ext.backbone import budget as budgets
from tabpfn_ext.backbone import torch_engine
from tabpfn_ext.backbone.budget import Budget, context_bytes
from tabpfn_ext.backbone.engine import Contexts, Queries
from tabpfn_ext.backbone.load import load_network
from tabpfn_ext.backbone.runtime import resolve_runtime, using_engine
from tabpfn_ext.backbone.stock import StockTabPFNClassifier
from tabpfn_ext.early_exit.schedule import Schedule
from tabpfn_ext.early_exit.training import train_heads
from tabpfn_ext.harness.definitions import Job
from tabpfn_ext.harness.workers.protocol import Fold, pack_frame
from tabpfn_ext.harness.workers.service import Operations

pytestmark = pytest.mark.slow

GIB = 2**30
# Each estimator, and the most operations and host syncs that it may take on `table`. The limits
# are about a third above today's counts; a loop over contexts or queries would exceed them.
ESTIMATORS = {
    "paper exit": (ext.EarlyExitTabPFNClassifier(0.3, n_estimators=2), 800, 11),
    "auto exit": (ext.EarlyExitTabPFNClassifier("auto", n_estimators=2), 650, 3),
    "per query": (ext.LETabPFNClassifier(16), 1_300, 8),
    "shared": (ext.LETabPFNClassifier(16, contexts="shared"), 1_200, 22),
    "shared with exit": (ext.LETabPFNClassifier(16, contexts="shared", early_exit=True), 2_900, 27),
    "subsampled": (ext.SubsampledTabPFNClassifier(), 750, 4),
    "forest": (ext.ForestTabPFNClassifier(2, 32, boosting=False), 2_600, 8),
    "boosted": (ext.ForestTabPFNClassifier(2, 32), 2_600, 8),
    "per query regressor": (ext.LETabPFNRegressor(16), 1_300, 8),
    "subsampled regressor": (ext.SubsampledTabPFNRegressor(), 750, 4),
    "forest regressor": (ext.ForestTabPFNRegressor(2, 32), 2_600, 8),
}
DEVICES = ["pretend cuda", "pretend mps", pytest.param("cuda", marks=needs_gpu)]


def entering(device):
    """A context that gives the pretend GPU, or None for a real one."""
    pretend, _, kind = device.rpartition(" ")
    return pretend_gpu(kind) if pretend else contextlib.nullcontext()


def table():
    X, y = blobs(240, columns=4, classes=3, spread=0.8)
    return X[:200], y[:200], X[200:]


def answers(model):
    X, y, queries = table()
    if is_regressor(model):
        return model.fit(X, X[:, 0] + y).predict(queries)
    return model.fit(X, y).predict_proba(queries)


def on_device(name, device, **changes):
    return clone(ESTIMATORS[name][0]).set_params(**EXACT | {"device": device} | changes)


@functools.cache
def cpu_answers(name):
    return answers(on_device(name, "cpu"))


def count(gpu):
    return gpu.operations.total(), gpu.syncs.total()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_estimator_answers_as_on_the_cpu_within_its_budget(name, device):
    expected = cpu_answers(name)
    with entering(device) as gpu:
        ours = answers(on_device(name, device.split()[-1]))
    # As in stock, the early exit's column embeddings come from the real device's own generator.
    own_draws = gpu is None and name in ("paper exit", "auto exit")
    gaps = np.abs(ours - expected).reshape(len(ours), -1).max(1)
    assert gaps.mean() < 0.1
    # Rounding in the embedding can change a few contexts: shared ones, or any on a real GPU.
    may_change = "shared" in name or gpu is None
    assert own_draws or (np.median(gaps) if may_change else gaps.max()) < 1e-3
    if device == "pretend cuda":
        _, operations, syncs = ESTIMATORS[name]
        assert 0 < gpu.operations.total() <= operations, gpu.operations.most_common(5)
        assert gpu.syncs.total() <= syncs, gpu.syncs.most_common(5)


@pytest.mark.parametrize("name", ["boosted", "forest regressor"])
def test_a_fitted_forest_answers_a_call_of_any_size_without_running_a_context(name, built):
    X, y = blobs(1_300, classes=3, spread=0.8)
    with pretend_gpu() as gpu:
        model = on_device(name, "cuda", n_trees=3, context_rows=128)
        model.fit(X[:1_000], X[:1_000, 0] + y[:1_000] if is_regressor(model) else y[:1_000])
        built.clear()
        for queries in (X[1_000:1_001], X[1_000:1_030], X[1_000:]):
            gpu.reset()
            model.predict(queries)
            # At most one pass for each padded length of a leaf, however many leaves are asked.
            assert gpu.operations.total() <= 2_000 and gpu.syncs.total() <= 6, count(gpu)
    assert not built


def test_a_small_table_takes_a_fraction_of_stocks_operations_and_bytes():
    X, y = blobs(220, columns=8)
    costs = []
    for build in (StockTabPFNClassifier, functools.partial(ext.EarlyExitTabPFNClassifier, 0)):
        with pretend_gpu() as gpu:
            model = build(backbone="mini", device="cuda")
            model.fit(X[:40, :2], y[:40]).predict_proba(X[:2, :2])  # loads the weights
            gpu.reset()
            model.fit(X[:200], y[:200]).predict_proba(X[200:])
            costs.append([*count(gpu), gpu.traffic])
    operations, syncs, traffic = np.divide(costs[1], costs[0])
    print(f"Against stock: operations {operations:.3f}, syncs {syncs:.3f}, bytes {traffic:.3f}")
    assert operations <= 0.25
    assert syncs <= 0.25
    assert traffic <= 0.6


@pytest.mark.parametrize("device", ["pretend cuda", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("name", ["paper exit", "forest"])
def test_graphs_answer_as_the_plain_engine_does_in_fewer_launches(name, device):
    results, launches = [], []
    for engine in ("torch", "graphs"):
        with entering(device) as gpu, using_engine(engine):
            model = on_device(name, "cuda")
            answers(model)  # captures the graphs
            before = gpu.operations.total() if gpu else 0
            results.append(answers(model))
            launches.append(gpu.operations.total() - before if gpu else 0)
    np.testing.assert_allclose(*results, atol=1e-4)
    assert gpu is None or launches[1] < 0.8 * launches[0]


@pytest.mark.parametrize("device", DEVICES)
def test_heads_train_on_the_device_as_on_the_cpu(device, tmp_path):
    schedule = Schedule(8, 8, (32, 32), queries=16, columns=(3, 3), steps_per_batch=2, reuse=1)

    def train(kind):
        network = load_network("mini", resolve_runtime(kind, "float32"))
        with torch.no_grad():
            return train_heads(network, "digest", schedule, tmp_path / kind)

    expected = train("cpu")
    with entering(device) as gpu:
        heads = train(device.split()[-1])
    torch.testing.assert_close(heads.profile.brier, expected.profile.brier, atol=2e-3, rtol=0)
    if gpu:
        assert gpu.operations.total() <= 1_700, gpu.operations.most_common(5)
        assert gpu.syncs.total() <= 7, gpu.syncs.most_common(5)


def test_a_worker_runs_a_fold_on_its_share_of_the_gpu(monkeypatch):
    monkeypatch.setattr(budgets, "_workers_on_device", 1)  # restored afterwards
    X, y = blobs(80, spread=3)
    job = Job("FullDepth-TabPFN", backbone="mini", cores=torch.get_num_threads(), workers=4)
    rows = {"train": list(range(60)), "test": list(range(60, 80)), "n_classes": 2}
    with pretend_gpu(memory=16 * GIB) as gpu:
        worker = Operations()
        job = worker.prepare(job)
        hardware = worker.load(job)
        gpu.reset()
        frame = pack_frame(pd.DataFrame(X).add_prefix("x"))
        answers, _ = worker.fold(job, Fold(frame, train_labels=y[:60].tolist(), **rows))
        budget = Budget.of(load_network("mini", resolve_runtime("cuda")), None)
    assert [hardware[key] for key in ("device", "engine", "precision")] == [
        "cuda",
        "torch",
        "float16",
    ]
    assert (np.argmax(answers, 1) == y[60:]).all()
    assert 2 * budget.half == 16 * GIB // 4 * budgets.DEFAULT_GPU_SHARE
    assert gpu.operations.total() <= 700
    assert 4 < gpu.syncs.total() <= 8  # four of them are around the two timings


def test_the_budget_comes_from_the_memory_that_is_free():
    with pretend_gpu(memory=16 * GIB) as gpu:
        gpu.taken_by_others = 12 * GIB
        budget = Budget.of(load_network("mini", resolve_runtime("cuda")), None)
    assert 2 * budget.half == pytest.approx(4 * GIB * budgets.DEFAULT_GPU_SHARE, rel=0.01)


@pytest.mark.parametrize(
    ("name", "changes", "queries"),
    [("auto exit", {}, 1_500), ("per query", {"n_neighbors": 64}, 40)],
)
def test_running_out_of_memory_halves_the_batch(name, changes, queries):
    X, y = blobs(100 + queries, columns=2)
    with pretend_gpu() as gpu:
        model = on_device(name, "cuda", memory_mb=64, **changes).fit(X[:100], y[:100])
        gpu.reset()
        expected = model.predict_proba(X[100:])
        gpu.taken_by_others = gpu.free - int(0.8 * (gpu.peak - gpu.allocated))
        ours = model.predict_proba(X[100:])
    assert gpu.out_of_memory
    np.testing.assert_allclose(ours, expected, atol=1e-4)


def test_members_that_do_not_fit_together_run_one_by_one(monkeypatch):
    monkeypatch.setitem(torch_engine.SLAB_VALUES, "cuda", 2**16)
    model, peaks, results = ext.EarlyExitTabPFNClassifier(0, **EXACT | {"device": "cuda"}), [], []
    for memory in (GIB, 14 * 2**20):
        with pretend_gpu(memory=memory) as gpu:
            results.append(answers(clone(model)))
            peaks.append(gpu.peak)
    assert peaks[0] > gpu.memory
    assert not gpu.out_of_memory
    np.testing.assert_allclose(*results, atol=1e-4)


def test_the_estimate_of_a_contexts_memory_is_near_its_peak(monkeypatch):
    monkeypatch.setitem(torch_engine.SLAB_VALUES, "cuda", 2**14)
    with pretend_gpu() as gpu, torch.no_grad():
        network = load_network("mini", resolve_runtime("cuda", "float32"))
        gpu.reset()
        weights = gpu.allocated
        features = torch.randn(1, 128, 30, generator=torch.Generator().manual_seed(0))
        contexts = Contexts(network, features, (features[:, :, 0] > 0).long())
        Queries(contexts, features[:, :1]).advance_to(network.depth)
    assert context_bytes(network, [(128, 30)]) == pytest.approx(gpu.peak - weights, rel=0.15)


def test_a_16_gib_card_holds_the_official_models_longest_wide_table(tmp_path):
    members = [(10_000, 111)] * 2 + [(10_000, 276)] * 2  # tabpfn widens two of the four
    with pretend_gpu(memory=16 * GIB):
        network = load_network(save_checkpoint(tmp_path / "v2.ckpt"), resolve_runtime("cuda"))
        assert Budget.of(network, None).holds(members)
        assert not Budget.of(network, None).holds(members * 2)


@pytest.mark.parametrize(
    ("card", "runs"),
    [((6, 1), False), ((7, 0), False), ((7, 5), True), ((8, 6), True), ((12, 0), True)],
)
def test_a_card_that_torch_has_no_kernels_for_is_not_used(card, runs):
    with pretend_gpu(), mock.patch.object(torch.cuda, "get_device_capability", lambda gpu: card):
        assert resolve_runtime("auto").device.type == ("cuda" if runs else "cpu")
        with contextlib.nullcontext() if runs else pytest.raises(ValueError, match="no kernels"):
            resolve_runtime("cuda")


@pytest.mark.parametrize("memory_mb", [None, 40_000])
def test_the_hosts_arrays_follow_the_hosts_memory(memory_mb, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: mock.Mock(available=GIB, total=8 * GIB))
    with pretend_gpu(memory=80 * GIB):
        budget = Budget.of(load_network("mini", resolve_runtime("cuda")), memory_mb)
    assert budget.half > 9 * GIB
    assert budget.table_rows(500) * 500 * 8 * budgets.COPIES_OF_A_TABLE <= budget.host_half < GIB


def test_mps_is_used_only_when_it_is_named():
    with pretend_gpu("mps"):
        assert resolve_runtime("auto").device.type == "cpu"
        assert resolve_runtime("mps").dtype == torch.float32


@pytest.mark.parametrize(
    ("kind", "fault", "message"),
    [
        ("cuda", lambda x: x + torch.ones(2), "mixes cuda:0 and cpu"),
        ("cuda", lambda x: torch.ones(2)[x.long()], "mixes cuda:0 and cpu"),
        ("cuda", lambda x: x.numpy(), "cannot become an array"),
        ("cuda", lambda x: x.normal_(generator=torch.Generator()), "generator"),
        ("cuda", lambda x: x.repeat(GIB // 2**10), "out of memory"),
        ("mps", lambda x: x.double(), "float64"),
        ("mps", lambda x: F.linear(x[None, None], x.outer(x), x), "drop the bias"),
        ("mps", lambda x: F.scaled_dot_product_attention(*[x.outer(x).T] * 3), "strided view"),
    ],
)
def test_the_pretend_gpu_notices_planted_faults(kind, fault, message):
    with pretend_gpu(kind, memory=2**20), pytest.raises((RuntimeError, TypeError), match=message):
        fault(torch.ones(2, device=kind))
