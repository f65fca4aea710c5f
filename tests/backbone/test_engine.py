import contextlib
import copy
import functools

import pytest
import torch
from checkpoints import DEVICES, TINY, needs_gpu, save_checkpoint
from pretend_gpu import pretend_gpu

from tabpfn_ext import backbone_path
from tabpfn_ext.backbone import compiled, torch_engine
from tabpfn_ext.backbone.budget import refuse_if_too_large
from tabpfn_ext.backbone.engine import Contexts, Queries
from tabpfn_ext.backbone.load import read_checkpoint
from tabpfn_ext.backbone.native import build as kernels
from tabpfn_ext.backbone.native.build import compiled_library
from tabpfn_ext.backbone.native.layers import SOURCE
from tabpfn_ext.backbone.network import Network
from tabpfn_ext.backbone.runtime import Runtime, resolve_runtime, using_engine

CONFIGS = {
    "official size, old keys": {"old_keys": True},
    "one feature per group": {**TINY, "features_per_group": 1},
    "one head": {**TINY, "nhead": 1},
    "narrow heads": {**TINY, "nhead": 4},
    "another seed": {**TINY, "seed": 42},
    "four classes": {**TINY, "max_num_classes": 4},
}


@pytest.fixture(params=["native", "avx2", "torch"])
def kernel(request, monkeypatch):
    if request.param == "torch":
        monkeypatch.setenv("TABPFN_EXT_KERNEL", "torch")
        return request.param
    try:
        compiled_library(SOURCE, torch.float32)
    except kernels.EngineUnavailable as reason:
        pytest.skip(str(reason))
    if request.param == "avx2":
        older_cpu = functools.partial(compiled_library, target="haswell")
        monkeypatch.setattr(kernels, "compiled_library", older_cpu)
    return request.param


def both_models(path, runtime=None):
    runtime = runtime or resolve_runtime("cpu", "float32")
    stock, config, inference, _ = read_checkpoint(path)
    network = Network(stock.state_dict(), config, inference, runtime)
    return copy.deepcopy(stock).to(runtime.device), network


def awkward_task(rows=139, queries=21, seed=0):
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(rows + queries, 9, generator=generator)
    y = (x[:rows, 1] > 0).long() + (x[:rows, 3] > 1).long()
    x[:rows, 0] = 3.0  # constant only in the context
    x[::7, 2] = torch.nan
    x[:, 4], x[3, 4] = 1000.1, torch.nan  # constant but for a gap
    x[:rows, 5], x[5, 5] = 0.1, torch.nan
    x[:, 6] *= 1e-8
    x[:rows, 7] = torch.nan
    x[-1, 8] = 1e9
    return x[:rows], y, x[rows:]


@torch.no_grad()
def stock_logits(stock, context, labels, queries):
    _, cache = stock(context[:, None], labels.float(), return_kv_cache=True)
    return stock(queries[:, None], labels.float(), kv_cache=cache, x_is_test_only=True)[:, 0]


def our_logits(network, contexts, labels, queries):
    running = Queries(Contexts(network, contexts, labels, like_stock=True), queries)
    return network.decoder.rowwise(running.advance_to(network.depth, final=True).label_cells())


@pytest.mark.slow
@pytest.mark.parametrize("config", ["mini", *CONFIGS])
def test_logits_equal_stocks_cached_path(kernel, config, tmp_path):
    path = backbone_path("mini")
    if config != "mini":
        path = save_checkpoint(tmp_path / "random.ckpt", **CONFIGS[config])
    stock, network = both_models(path)
    task = awkward_task()
    expected = stock_logits(stock, *task)
    assert expected.std(0).min() > 1e-3, "the queries' logits must differ for this to test anything"
    ours = our_logits(network, *(part[None] for part in task))[0]
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("rows", [2, 16, 129])
def test_any_context_length_and_a_single_column(kernel, rows):
    stock, network = both_models(backbone_path("mini"))
    x = torch.randn(rows + 1, 1, generator=torch.Generator().manual_seed(rows))
    task = x[:rows], torch.arange(rows) % 2, x[rows:]
    ours = our_logits(network, *(part[None] for part in task))[0]
    torch.testing.assert_close(ours, stock_logits(stock, *task), atol=1e-4, rtol=0)


def test_a_batch_of_contexts_equals_each_alone(kernel, monkeypatch):
    monkeypatch.setitem(torch_engine.SLAB_VALUES, "cpu", 6_400)
    stock, network = both_models(backbone_path("mini"))
    tasks = [awkward_task(40, 5, seed) for seed in range(3)]
    tasks[1] = (tasks[1][0].flip(1), tasks[1][1].clamp_max(1), tasks[1][2].flip(1))
    together = our_logits(network, *map(torch.stack, zip(*tasks, strict=True)))
    for ours, task in zip(together, tasks, strict=True):
        torch.testing.assert_close(ours, stock_logits(stock, *task), atol=1e-4, rtol=0)


@pytest.mark.parametrize("slab_values", [6_400, 2**18])
@pytest.mark.parametrize("final", [False, True])
def test_contexts_of_different_widths_share_a_batch(kernel, slab_values, final, monkeypatch):
    monkeypatch.setitem(torch_engine.SLAB_VALUES, "cpu", slab_values)
    stock, network = both_models(backbone_path("mini"))
    widths, lengths = [9, 9, 2, 5], [30, 18, 30, 25]
    x, y, queries = zip(*(awkward_task(30, 5, seed) for seed in range(4)), strict=True)
    x, queries = ([t[:, :w] for t, w in zip(part, widths, strict=True)] for part in (x, queries))
    contexts = Contexts(network, x, torch.stack(y), True, torch.tensor(lengths))
    together = network.decoder.rowwise(
        Queries(contexts, queries).advance_to(12, final).label_cells()
    )
    for i, rows in enumerate(lengths):
        expected = stock_logits(stock, x[i][:rows], y[i][:rows], queries[i])
        torch.testing.assert_close(together[i], expected, atol=1e-4, rtol=0)
    with pytest.raises(ValueError, match="do not have the shape"):
        Queries(contexts, queries[::-1])


@pytest.mark.parametrize("regression", [False, True])
def test_padding_changes_no_answer(kernel, regression):
    _, network = both_models(backbone_path("mini"))
    lengths, query_counts = torch.tensor([40, 17, 1, 33]), torch.tensor([20, 3, 17, 0])
    tasks = [awkward_task(40, 20, seed) for seed in range(4)]
    x, y, queries = map(torch.stack, zip(*tasks, strict=True))
    y = x[:, :, 1].clone() if regression else y
    padding = torch.arange(40) >= lengths[:, None]
    x[padding], y[padding] = torch.inf, 7
    batch = Contexts(network, x, y, lengths=lengths).finish(4)
    together = Queries(batch, queries, query_counts).advance_to(4, final=True).label_cells()
    rejoined = Contexts.join([batch.pick(i) for i in (3, 2, 1, 0)])
    flipped = Queries(rejoined, queries.flip(0)).advance_to(4).label_cells().flip(0)
    atol = 0 if network.layers.exact_rows else 1e-4
    for i, (rows, count) in enumerate(zip(lengths, query_counts, strict=True)):
        unpadded = Contexts(network, x[i : i + 1, :rows], y[i : i + 1, :rows])
        alone = Queries(unpadded, queries[i : i + 1]).advance_to(4).label_cells()[0]
        torch.testing.assert_close(together[i, :count], alone[:count], atol=atol, rtol=0)
        torch.testing.assert_close(flipped[i], alone, atol=atol, rtol=0)


@pytest.mark.parametrize("lengths", [[0], [140], [5, 5], [5.0]])
def test_impossible_lengths_are_refused(lengths):
    _, network = both_models(backbone_path("mini"))
    context, labels, _ = (part[None] for part in awkward_task())
    with pytest.raises(ValueError, match="lengths must"):
        Contexts(network, context, labels, lengths=torch.tensor(lengths))


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_each_device_and_precision_follows_stock(device, precision, monkeypatch):
    runtime = resolve_runtime(device, precision)
    stock, network = both_models(backbone_path("mini"), runtime)
    task = [part.to(runtime.device) for part in awkward_task()]
    task[0], task[2] = task[0][:, :4], task[2][:, :4]
    half = runtime.dtype != torch.float32
    with torch.autocast(device, enabled=half):
        expected = stock_logits(stock, *task).float()[:, :3].softmax(1)
    ours = our_logits(network, *(part[None] for part in task))[0, :, :3].softmax(1)
    torch.testing.assert_close(ours, expected, atol=0.03 if half else 1e-4, rtol=0)


@pytest.mark.slow
def test_a_regressor_of_the_official_size_equals_stock(kernel, tmp_path):
    path = save_checkpoint(tmp_path / "random.ckpt", max_num_classes=0, num_buckets=5_000)
    stock, network = both_models(path)
    context, _, queries = awkward_task(rows=45, queries=5)
    task = context, context[:, 1] - context[:, 3].square(), queries
    expected = stock_logits(stock, *task)
    assert expected.std(0).median() > 1e-3
    ours = our_logits(network, *(part[None] for part in task))[0]
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("outputs", [{}, {"max_num_classes": 0, "num_buckets": 5_000}])
@pytest.mark.parametrize("engine", ["torch", "graphs"])
@pytest.mark.parametrize("device", ["pretend cuda", pytest.param("cuda", marks=needs_gpu)])
def test_the_gpu_engines_equal_stock_at_the_official_size(device, engine, outputs, tmp_path):
    path = save_checkpoint(tmp_path / "random.ckpt", nlayers=3, **outputs)
    context, labels, queries = awkward_task(rows=45, queries=5)
    task = context, context[:, 1] if outputs else labels, queries
    with pretend_gpu() if "pretend" in device else contextlib.nullcontext(), using_engine(engine):
        stock, network = both_models(path, resolve_runtime("cuda", "float32"))
        task = [part.to(network.runtime.device) for part in task]
        expected = stock_logits(stock, *task).cpu()
        ours = our_logits(network, *(part[None] for part in task))[0].cpu()
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=0)


@pytest.mark.slow
def test_the_compiled_engine_equals_stock_and_compiles_only_when_it_loads(monkeypatch):
    """This tests the tracing. `tabpfn-ext check` also tests the generated code, in a minute."""
    traced = []

    def backend(graph, inputs):
        traced.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=backend))
    monkeypatch.setattr(compiled, "ON_OTHER_SHAPES", "fail_on_recompile")
    with using_engine("compiled"):
        stock, network = both_models(backbone_path("mini"))
    for count, rows, columns in ((1, 139, 9), (2, 2, 2), (5, 7, 7)):
        task = awkward_task(rows, 7)
        task = task[0][:, :columns], task[1].unique(return_inverse=True)[1], task[2][:, :columns]
        ours = our_logits(network, *(torch.stack([part] * count) for part in task))[-1]
        torch.testing.assert_close(ours, stock_logits(stock, *task), atol=1e-4, rtol=0)
    assert len(traced) == 3


@pytest.mark.parametrize("kernel", ["native", "avx2"], indirect=True)
@pytest.mark.parametrize("heads", [1, 3])
def test_the_c_kernel_gives_a_row_the_same_bits_in_any_batch(kernel, heads, tmp_path):
    """Below 9 queries the kernel folds cells into the idle lanes, in another way for each count."""
    path = save_checkpoint(tmp_path / "random.ckpt", emsize=16 * heads, nhead=heads, nlayers=2)
    _, network = both_models(
        path, resolve_runtime("cpu", "float32" if kernel == "avx2" else "auto")
    )
    context, labels, queries = (part[None] for part in awkward_task(queries=32))
    context, queries = context.repeat(1, 1, 4), queries.repeat(1, 1, 4)  # more cells than lanes
    contexts = Contexts(network, context, labels)
    together = Queries(contexts, queries).advance_to(2).cells()
    for count in range(1, 20):
        few, expected = queries[:, -count:], together[:, -count:]
        assert torch.equal(Queries(contexts, few).advance_to(1).advance_to(2).cells(), expected)
        label_cells = Queries(contexts, few).advance_to(2, final=True).label_cells()
        assert torch.equal(label_cells, expected[:, :, -1])


@pytest.mark.parametrize("outputs", [{}, {"max_num_classes": 0, "num_buckets": 333}])
def test_a_decoder_is_exact_in_any_batch(kernel, outputs, tmp_path):
    stock, network = both_models(save_checkpoint(tmp_path / "random.ckpt", **TINY, **outputs))
    cells = torch.randn(2, 7, 32, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        expected = stock.output_projection.double()(cells.double()).float()
    for count in (1, 3, 7):
        assert torch.equal(network.decoder.rowwise(cells[:, :count]), expected[:, :count])


def test_contexts_of_different_shapes_are_not_joined():
    _, network = both_models(backbone_path("mini"))
    context, labels, _ = (part[None] for part in awkward_task(rows=40))
    batches = [
        Contexts(network, context[:, :rows], labels[:, :rows]).finish(1) for rows in (20, 40)
    ]
    with pytest.raises(ValueError, match="can be joined"):
        Contexts.join(batches)


def test_a_context_runs_each_layer_once_and_only_when_asked(monkeypatch):
    _, network = both_models(backbone_path("mini"))
    ran, original = [], network.layers.advance_context
    monkeypatch.setattr(
        network.layers,
        "advance_context",
        lambda state, layer: ran.append(layer) or original(state, layer),
    )
    context, labels, queries = (part[None] for part in awkward_task())
    contexts = Contexts(network, context, labels)
    for depth in (2, 4, 3):
        Queries(contexts, queries).advance_to(depth)
    assert ran == [0, 1, 2, 3]


def test_a_context_beyond_the_machine_is_refused():
    with pytest.raises(MemoryError, match="10,000,000 rows"):
        refuse_if_too_large(both_models(backbone_path("mini"))[1], [(10_000_000, 500)])


@pytest.mark.parametrize("supported", [True, False])
def test_half_precision_only_where_the_cpu_has_it(supported, monkeypatch):
    monkeypatch.setattr("tabpfn_ext.backbone.runtime.cpu_has", lambda feature: supported)
    dtype = torch.bfloat16 if supported else torch.float32
    assert resolve_runtime("cpu") == Runtime(torch.device("cpu"), dtype)
    assert resolve_runtime("cpu", "float32").dtype == torch.float32


@pytest.mark.parametrize("device", ["gpu", "cuda:99", "mps:1"])
def test_a_wrong_device_is_named(device):
    with pytest.raises(ValueError, match=device):
        resolve_runtime(device)
