import itertools

import numpy as np
import pytest
import torch
from checkpoints import DEVICES, blobs
from click.testing import CliRunner
from safetensors.torch import load_file
from tabpfn import TabPFNClassifier
from tabpfn.checkpoint import Checkpoint

from tabpfn_ext.backbone.load import load_stock_model
from tabpfn_ext.backbone.locate import resolve_backbone
from tabpfn_ext.backbone.prior import draw_tasks
from tabpfn_ext.cli import main
from tabpfn_ext.pretraining import training
from tabpfn_ext.pretraining.model import label_cells
from tabpfn_ext.pretraining.recipe import Recipe

SMALL = {"width": 32, "cells_per_step": 400, "max_rows": 48, "max_features": 4, "rate": 2e-3}
SMALL |= {"exit_weight": 0.3, "local_share": 0.5, "seed": 0}


@pytest.fixture(autouse=True)
def short_validation(monkeypatch):
    tasks = [draw_tasks(np.random.default_rng(0), 8, 32, 32, 3)]
    monkeypatch.setattr(training, "validation_tasks", lambda: tasks)


@pytest.mark.parametrize("seed", range(20))
def test_the_prior_gives_valid_tasks(seed):
    tasks = draw_tasks(np.random.default_rng(seed), 4, 32, 8, 1 + seed, 4, local_share=0.5)
    assert tasks.features.shape == (4, 40, 1 + seed)
    assert not tasks.features.isinf().any()
    for labels, classes in zip(tasks.labels, tasks.classes, strict=True):
        assert 2 <= classes <= 4
        assert labels[:32].unique().tolist() == list(range(classes))


def test_the_trainable_pass_is_stocks():
    stock, config, _ = load_stock_model(resolve_backbone("mini"))
    tasks = draw_tasks(np.random.default_rng(0), 1, 40, 8, 5)
    noise = torch.randn(3, 16, generator=torch.Generator().manual_seed(0))
    x, y = tasks.features.transpose(0, 1), tasks.labels[0, :40].float()
    with torch.no_grad():
        *_, cells = label_cells(stock.state_dict(), vars(config), tasks, noise)
        _, cache = stock(x[:40], y, return_kv_cache=True)
        expected = stock(x[40:], y, kv_cache=cache, x_is_test_only=True)[:, 0]
        torch.testing.assert_close(stock.output_projection(cells[0]), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
def test_training_on_a_batch_lowers_its_loss(device, tmp_path, monkeypatch):
    monkeypatch.setattr(Recipe, "__getitem__", lambda *_: training.validation_tasks()[0])
    trainer = training.Trainer(Recipe(steps=12, **SMALL), None, torch.device(device))
    before = trainer.validation_loss()
    *_, last = trainer.run(tmp_path / "new.safetensors", 12, workers=0)
    assert last.validation_loss < before - 0.01


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    def run(name, steps=4):
        trainer = training.Trainer(Recipe(steps=steps, **SMALL), None, torch.device("cpu"))
        return trainer.run(tmp_path / name, 2, workers=0)

    list(run("whole.safetensors"))
    list(itertools.islice(run("broken.safetensors"), 3))
    with pytest.raises(ValueError, match="other settings"):
        next(run("broken.safetensors", steps=5))
    assert [step.done for step in run("broken.safetensors")] == [3, 4]
    whole, resumed = (load_file(tmp_path / f"{name}.safetensors") for name in ("whole", "broken"))
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)


def test_the_command_writes_what_stock_tabpfn_loads(tmp_path):
    path = tmp_path / "more.safetensors"
    arguments = f"pretrain -o {path} --start mini --steps 2 --max-rows 48 --max-features 2 --seed 5"
    arguments += " --cells-per-step 200 --rate 1e-5"
    result = CliRunner().invoke(main, arguments.split())
    assert "validation loss" in result.output, result.output
    record = Checkpoint(path).load()["pretraining"]
    assert (record["seed"], record["steps"], record["tasks"]) == (5, 2, 4)
    X, y = blobs(80, spread=4)
    stock = TabPFNClassifier(model_path=path, n_estimators=1, device="cpu")
    assert stock.fit(X[:60], y[:60]).score(X[60:], y[60:]) > 0.9
    assert "exists" in CliRunner().invoke(main, arguments.split()).output
