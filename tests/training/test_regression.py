"""Regression checkpoints: how they are trained, and that the engine reads them as stock does."""

import numpy as np
import pytest
import torch
from checkpoints import TINY
from click.testing import CliRunner
from scipy.stats import skew
from tabpfn import TabPFNRegressor
from tabpfn.model_loading import load_model

from tabpfn_ext.backbone.engine import Contexts, Queries
from tabpfn_ext.backbone.load import load_network
from tabpfn_ext.backbone.locate import resolve_backbone
from tabpfn_ext.backbone.runtime import resolve_runtime
from tabpfn_ext.cli import main
from tabpfn_ext.studies.random_weights import random_checkpoint
from tabpfn_ext.training import trainer
from tabpfn_ext.training.prior.tasks import draw_tasks
from tabpfn_ext.training.regression import CRPS_WEIGHT, bucket_loss, new_borders

CPU = resolve_runtime("cpu", "float32")


def random_regressor(path, buckets, **config):
    checkpoint = random_checkpoint(max_num_classes=0, num_buckets=buckets, **config)
    checkpoint["state_dict"]["criterion.borders"] = torch.linspace(-9, 9, buckets + 1)
    checkpoint["state_dict"]["criterion.losses_per_bucket"] = torch.zeros(buckets)
    torch.save(checkpoint, path)
    return path


def engine_logits(network, tasks):
    rows = tasks.context_rows
    contexts = Contexts(network, tasks.features[:, :rows], tasks.labels[:, :rows], like_stock=True)
    queries = Queries(contexts, tasks.features[:, rows:]).advance_to(network.depth, final=True)
    return network.decoder.rowwise(queries.label_cells())


@pytest.mark.parametrize("size", ["mini", "tiny", pytest.param("official", marks=pytest.mark.slow)])
def test_logits_equal_stocks_cached_path(size, tmp_path):
    backbone = "mini"
    if size != "mini":
        backbone = random_regressor(tmp_path / "r.ckpt", 5_000, **(TINY if size == "tiny" else {}))
    file = resolve_backbone(backbone, "regression")
    stock, criterion, *_ = load_model(path=file.path, estimator_type="regressor")
    tasks = draw_tasks(np.random.default_rng(1), 1, 70, 9, 5, regression=True)
    tasks.labels.add_(0.3)  # a query's label cell holds the mean, which would otherwise be 0
    x, y = tasks.features.transpose(0, 1), tasks.labels[0, :70]
    with torch.no_grad():
        _, cache = stock(x[:70], y, return_kv_cache=True)
        expected = stock(x[70:], y, kv_cache=cache, x_is_test_only=True)[:, 0]
    assert expected.std(0).median() > 1e-3
    network = load_network(file, CPU)
    torch.testing.assert_close(engine_logits(network, tasks)[0], expected, atol=1e-4, rtol=0)
    assert torch.equal(network.borders, criterion.borders)


@pytest.mark.slow
def test_the_intervals_of_mini_cover_synthetic_targets():
    network = load_network(resolve_backbone("mini", "regression"), resolve_runtime("cpu"))
    tasks = draw_tasks(np.random.default_rng(7), 48, 96, 32, 5, regression=True)
    cdf = (engine_logits(network, tasks) / network.temperature).softmax(-1).cumsum(-1)
    low, high = network.borders[(cdf < 0.05).sum(-1)], network.borders[(cdf < 0.95).sum(-1) + 1]
    targets = tasks.labels[:, 96:]
    assert 0.86 < ((low <= targets) & (targets <= high)).float().mean() < 0.96
    assert (high - low).median() < 2.4  # a model that ignores the features needs about 3.2


def test_the_loss_is_the_log_density_and_the_crps_of_a_normal_distribution():
    borders, normal = new_borders(), torch.distributions.Normal(0.0, 1.0)
    logits = normal.cdf(borders).diff().clamp_min(1e-30).log()
    targets = torch.linspace(-2, 2, 101)
    crps = (
        targets * (2 * normal.cdf(targets) - 1) + 2 * normal.log_prob(targets).exp() - np.pi**-0.5
    )
    expected = (CRPS_WEIGHT * crps - normal.log_prob(targets)).mean()
    loss = bucket_loss(logits.expand(101, -1), targets, borders)
    torch.testing.assert_close(loss, expected, atol=0.02, rtol=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("columns", [1, 2, 7])
def test_targets_are_standardised_and_some_are_skewed_or_discrete(columns):
    random = np.random.default_rng(columns)
    tasks = draw_tasks(random, 60, 128, 8, columns, local_share=0.3, regression=True)
    context = tasks.labels[:, :128].numpy()
    assert tasks.features.shape == (60, 136, columns)
    np.testing.assert_allclose([context.mean(1), context.std(1) - 1], 0, atol=1e-4)
    assert skew(context, axis=1).max() > 2
    assert min(len(set(targets)) for targets in context) < 10


@pytest.mark.slow
def test_the_command_turns_a_classifier_into_a_regressor_that_stock_loads(tmp_path, monkeypatch):
    tasks = [draw_tasks(np.random.default_rng(0), 2, 32, 32, 3, regression=True)]
    monkeypatch.setattr(trainer, "validation_tasks", lambda *_: tasks)

    def pretrain(name, start, task):
        options = f"--task {task} --steps 2 --max-rows 32 --max-features 2 --cells-per-step 200"
        files = ["-o", str(tmp_path / f"{name}.safetensors"), "--start", str(start)]
        return CliRunner().invoke(main, ["pretrain", *files, *options.split(), "--rate", "1e-5"])

    pretrain("first", "mini", "regression")
    pretrain("second", tmp_path / "first.safetensors", "regression")
    X = np.random.default_rng(0).normal(size=(100, 2))
    stock = TabPFNRegressor(
        model_path=tmp_path / "second.safetensors", n_estimators=1, device="cpu"
    )
    # Before any real training, it already ranks rows as the classifier does.
    assert np.corrcoef(stock.fit(X[:80], X[:80, 0]).predict(X[80:]), X[80:, 0])[0, 1] > 0.7
    refused = pretrain("third", tmp_path / "first.safetensors", "classification")
    assert "cannot start from a regression" in refused.output
