import copy
import functools
import itertools

import numpy as np
import pytest
import torch
from checkpoints import DEVICES, blobs
from click.testing import CliRunner
from pretend_gpu import pretend_gpu
from safetensors.torch import load_file
from tabpfn import TabPFNClassifier
from tabpfn.checkpoint import Checkpoint

from tabpfn_ext.backbone.load import read_checkpoint
from tabpfn_ext.backbone.locate import resolve_backbone
from tabpfn_ext.backbone.network import layer_weights
from tabpfn_ext.backbone.runtime import resolve_runtime
from tabpfn_ext.cli import main
from tabpfn_ext.training import trainer as training
from tabpfn_ext.training.model import embed, torch_stack
from tabpfn_ext.training.prior.tasks import draw_tasks
from tabpfn_ext.training.recipe import Recipe

SMALL = {"width": 32, "cells_per_step": 800, "typical_rows": 32, "max_rows": 32, "max_features": 4}
SMALL |= {"rate": 2e-3, "decay": 0.6, "exit_weight": 0.3, "local_share": 0.5, "seed": 0}


@pytest.fixture(params=["native", "torch"])
def kernel(request, monkeypatch):
    monkeypatch.setenv("TABPFN_EXT_KERNEL", request.param)


@pytest.fixture(autouse=True)
def short_validation(monkeypatch):
    tasks = [draw_tasks(np.random.default_rng(0), 8, 32, 32, 3)]
    monkeypatch.setattr(training, "validation_tasks", lambda *_: tasks)


@pytest.mark.slow
def test_batches_keep_to_the_limits_and_reach_them():
    limits = {"cells_per_step": 16_384, "typical_rows": 1_000, "max_rows": 1_050}
    recipe = Recipe(steps=1, **SMALL | limits | {"max_features": 5})
    batches = [batch for step in range(30) for batch in recipe[step]]
    assert {batch.features.shape[2] for batch in batches} <= {1, 2, 3, 4, 5}
    assert max(batch.features.shape[2] for batch in batches) == 5
    assert 900 < max(batch.context_rows for batch in batches) <= 1_050


def test_fixed_shapes_are_few_and_each_has_one_batch_size():
    limits = {"cells_per_step": 131_072, "typical_rows": 256, "max_rows": 2_048}
    recipe = Recipe(steps=1, fixed_shapes=True, **SMALL | limits | {"max_features": 100})
    random = np.random.default_rng(0)
    drawn = [recipe._draw_shape(random) for _ in range(3_000)]
    shapes = {(tasks, rows, queries, (columns + 1) // 2) for tasks, rows, queries, columns in drawn}
    assert len(shapes) == len({shape[1:] for shape in shapes}) <= 63
    assert {1, 2, 99, 100} <= {columns for *_, columns in drawn}


@pytest.mark.slow
def test_tasks_drawn_in_parallel_give_the_same_weights(tmp_path):
    recipe = Recipe(steps=3, messy_share=0.5, fixed_shapes=True, **SMALL)
    paths = [tmp_path / f"{workers}.safetensors" for workers in (0, 2)]
    for path in paths:
        list(training.Trainer(recipe, None, resolve_runtime("cpu")).run(path, 3, int(path.stem)))
    torch.testing.assert_close(*map(load_file, paths), atol=0, rtol=0)


@pytest.mark.slow
def test_the_compiled_layer_gives_the_same_gradients(monkeypatch):
    # This backend traces the layer as the real one does, but generates no code.
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend="eager"))
    tensors = read_checkpoint(resolve_backbone("mini").path).model.state_dict()
    layers = [layer_weights(tensors, layer) for layer in range(2)]
    inputs = [torch.randn(3, 5, 17, 64, generator=torch.Generator().manual_seed(0)), *layers[0]]
    for each in inputs:
        each.requires_grad_()
    plain, compiled = (
        torch.autograd.grad(torch_stack(layers, 2, inputs[0], 11, compiled).sin().sum(), inputs)
        for compiled in (False, True)
    )
    torch.testing.assert_close(compiled, plain, atol=1e-3, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gpu_kind", "task"),
    [("cuda", "classification"), ("cuda", "regression"), ("mps", "regression")],
)
def test_a_step_on_a_gpu_waits_only_to_check_that_the_gradient_is_finite(
    gpu_kind, task, monkeypatch
):
    monkeypatch.setattr("tabpfn_ext.training.recipe.BATCHES_PER_STEP", 1)
    recipe = Recipe(steps=1, task=task, fixed_shapes=True, **SMALL)
    with pretend_gpu(gpu_kind) as gpu:
        trainer = training.Trainer(recipe, None, resolve_runtime(gpu_kind))
        gpu.reset()
        trainer._learn(recipe[0], 0)
    assert gpu.operations.total() > 100
    assert len(gpu.syncs) == 1 and gpu.syncs.total() <= 2, gpu.syncs  # counted by line


def test_the_rate_rises_holds_and_falls():
    recipe = Recipe(steps=10_000, **SMALL | {"rate": 1.0, "decay": 0.2})
    rates = [recipe.rate_at(step) for step in (0, 99, 199, 8_000, 9_000, 9_999)]
    assert rates == pytest.approx([0.005, 0.5, 1, 1, 0.5, 0.0005])


def test_the_trainable_pass_is_stocks():
    stock, config, *_ = read_checkpoint(resolve_backbone("mini").path)
    tasks = draw_tasks(np.random.default_rng(0), 1, 40, 8, 5)
    noise = torch.randn(3, 16, generator=torch.Generator().manual_seed(0))
    x, y = tasks.features.transpose(0, 1), tasks.labels[0, :40].float()
    with torch.no_grad():
        tensors = stock.state_dict()
        layers = [layer_weights(tensors, layer) for layer in range(config.nlayers)]
        cells = torch_stack(layers, config.nhead, embed(tensors, 2, tasks, noise), 40)[-1]
        _, cache = stock(x[:40], y, return_kv_cache=True)
        expected = stock(x[40:], y, kv_cache=cache, x_is_test_only=True)[:, 0]
        torch.testing.assert_close(stock.output_projection(cells[0]), expected, atol=1e-4, rtol=0)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.slow
def test_training_on_a_batch_lowers_its_loss(device, tmp_path, monkeypatch):
    monkeypatch.setattr(Recipe, "__getitem__", lambda *_: training.validation_tasks())
    trainer = training.Trainer(Recipe(steps=12, **SMALL), None, resolve_runtime(device))
    before = trainer.validation_loss()
    *_, last = trainer.run(tmp_path / "new.safetensors", 12, workers=0)
    assert last.validation_loss < before - 0.01


def test_a_step_whose_gradient_is_not_finite_changes_no_weight(tmp_path):
    trainer = training.Trainer(Recipe(steps=1, **SMALL), None, resolve_runtime("cpu"))
    trainer.model.target_embedder.bias.register_hook(lambda gradient: gradient * torch.nan)
    before = copy.deepcopy(trainer.model.state_dict())
    list(trainer.run(tmp_path / "new.safetensors", 1, workers=0))
    torch.testing.assert_close(trainer.model.state_dict(), before, atol=0, rtol=0)


@pytest.mark.usefixtures("kernel")
@pytest.mark.slow
def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    def run(name, steps=4):
        trainer = training.Trainer(Recipe(steps=steps, **SMALL), None, resolve_runtime("cpu"))
        return trainer.run(tmp_path / name, 2, workers=0)

    list(run("whole.safetensors"))
    list(itertools.islice(run("broken.safetensors"), 3))
    with pytest.raises(ValueError, match="other settings"):
        next(run("broken.safetensors", steps=5))
    assert [step.steps_done for step in run("broken.safetensors")] == [3, 4]
    whole, resumed = (load_file(tmp_path / f"{name}.safetensors") for name in ("whole", "broken"))
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)


@pytest.mark.slow
def test_the_command_writes_what_stock_tabpfn_loads(tmp_path):
    path = tmp_path / "more.safetensors"
    arguments = f"pretrain -o {path} --start mini --steps 2 --max-rows 48 --max-features 2 --seed 5"
    arguments += " --cells-per-step 200 --rate 1e-5"
    result = CliRunner().invoke(main, arguments.split())
    assert "validation loss" in result.output, result.output
    record = Checkpoint(path).load()["pretraining"]
    assert (record["seed"], record["steps"], record["tasks"]) == (5, 2, 8)
    X, y = blobs(80, spread=4)
    stock = TabPFNClassifier(model_path=path, n_estimators=1, device="cpu")
    assert stock.fit(X[:60], y[:60]).score(X[60:], y[60:]) > 0.9
    assert "exists" in CliRunner().invoke(main, arguments.split()).output
    (tmp_path / "plain").touch()
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.slow
def test_the_header_holds_every_earlier_stage(tmp_path):
    start = None
    for seed in range(3):
        path, recipe = tmp_path / f"{seed}.safetensors", Recipe(steps=1, **SMALL | {"seed": seed})
        list(training.Trainer(recipe, start, resolve_runtime("cpu")).run(path, 1, workers=0))
        earlier, start = start, resolve_backbone(path)
    last = Checkpoint(path).load()["pretraining"]
    assert last["start_sha256"] == earlier.sha256
    assert [last["seed"], last["start"]["seed"], last["start"]["start"]["seed"]] == [2, 1, 0]
