from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from checkpoints import EXACT, TINY, blobs, save_checkpoint
from click.testing import CliRunner
from safetensors.torch import save_file

from tabpfn_ext import EarlyExitTabPFNClassifier
from tabpfn_ext.backbone.load import load_network
from tabpfn_ext.backbone.locate import BackboneFile, resolve_backbone
from tabpfn_ext.backbone.runtime import resolve_runtime
from tabpfn_ext.cli import main
from tabpfn_ext.early_exit import schedule, store, training
from tabpfn_ext.early_exit.heads import Heads

SHORT = replace(
    schedule.QUICK, tasks=48, validation_tasks=16, context_rows=(32, 48), columns=(2, 4)
)
CPU = resolve_runtime("cpu", "float32")


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    monkeypatch.setenv("TABPFN_EXT_CACHE", str(tmp_path))
    monkeypatch.setattr(store, "QUICK", SHORT)
    monkeypatch.setitem(schedule.PRESETS, "quick", SHORT)
    return resolve_backbone(save_checkpoint(tmp_path / "tiny.ckpt", **TINY))


@pytest.mark.slow
def test_minis_heads_beat_its_final_decoder_on_new_tasks():
    mini = resolve_backbone("mini")
    network = load_network(mini, CPU)
    heads = store.find_heads("auto", mini, CPU).on(network)
    unseen = replace(SHORT, validation_tasks=48, seed=99)
    own, final = (
        training.measure_profile(network, decoder, unseen).brier.mean(0)
        for decoder in (heads.decoder, lambda _: network.decoder)
    )
    assert own[1:12].mean() < final[1:12].mean()
    assert own[12] == final[12]


@pytest.mark.slow
def test_heads_start_as_the_final_decoder_and_leave_the_backbone_alone(tiny, tmp_path):
    network = load_network(tiny, CPU)
    before = [part.clone() for part in network.decoder.weights]
    still = training.train_heads(network, tiny.sha256, replace(SHORT, rate=0.0), tmp_path / "a")
    moved = training.train_heads(network, tiny.sha256, SHORT, tmp_path / "b")
    torch.testing.assert_close(list(still.on(network).decoder(2).weights), before)
    torch.testing.assert_close(list(network.decoder.weights), before, atol=0, rtol=0)
    assert moved.profile.brier[:, 1:3].mean() < still.profile.brier[:, 1:3].mean()


@pytest.mark.slow
def test_interrupted_training_resumes_to_the_same_heads(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "ROUND_BATCHES", 2)
    arguments = load_network(tiny, CPU), tiny.sha256, SHORT

    done = []

    def stop_late(tasks):
        done.append(tasks)
        if sum(done) == 40:
            raise KeyboardInterrupt

    whole = training.train_heads(*arguments, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        training.train_heads(*arguments, tmp_path / "broken", stop_late)
    reported = []
    resumed = training.train_heads(*arguments, tmp_path / "broken", reported.append)
    assert reported == [32, 8, 8]
    torch.testing.assert_close(resumed.stacked, whole.stacked, atol=0, rtol=0)


@pytest.mark.slow
def test_first_use_trains_once_among_parallel_workers(tiny, monkeypatch):
    runs = []
    monkeypatch.setattr(store, "train_heads", lambda *a: runs.append(1) or training.train_heads(*a))
    with ThreadPoolExecutor(3) as pool:
        found = set(pool.map(lambda _: store.ensure_heads(tiny.path, "cpu"), range(3)))
    assert len(runs) == len(found) == 1
    assert found.pop().tasks == 48
    X, y = blobs(40)
    model = EarlyExitTabPFNClassifier(10.0, 1, backbone=tiny.path).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X).sum(1), 1)
    assert (model.run_details()["exit_layer"], len(runs)) == (1, 1)


def test_the_command_trains_repeatably_and_keeps_what_is_there(tiny, tmp_path):
    def train(name):
        arguments = ["--backbone", str(tiny.path), "--tasks", "16", "-o", str(tmp_path / name)]
        return CliRunner().invoke(main, ["train-heads", "--device", "cpu", *arguments])

    assert train("a").exit_code == train("b").exit_code == 0
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert Heads.load(tmp_path / "a", tiny).tasks == 16
    assert "--overwrite" in train("a").output
    (tmp_path / "plain").touch()
    assert (tmp_path / "a").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_heads_of_another_backbone_and_other_files_are_refused(tiny):
    X, y = blobs(20)
    with pytest.raises(ValueError, match="another backbone"):
        EarlyExitTabPFNClassifier(backbone=tiny.path, heads=store.MINI_HEADS).fit(X, y)
    with pytest.raises(ValueError, match="not a file of exit heads"):
        EarlyExitTabPFNClassifier(heads=tiny.path, **EXACT).fit(X, y)


def flip_a_bit(content):
    middle = len(content) // 8 * 4  # the lowest bit of a float
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage",
    [flip_a_bit, lambda x: x[:-9], lambda x: b"", lambda x: x.replace(b": 48,", b": 49,")],
    ids=["flipped bit", "cut off", "empty", "altered header"],
)
def test_damaged_heads_are_rebuilt_in_the_cache_and_named_elsewhere(tiny, tmp_path, damage):
    whole = store.ensure_heads(tiny.path, "cpu")
    own = tmp_path / "own.safetensors"
    own.write_bytes(damage(whole.path.read_bytes()))
    with pytest.raises(ValueError, match=r"own\.safetensors is damaged"):
        store.find_heads(own, tiny, CPU)
    whole.path.write_bytes(own.read_bytes())
    with pytest.warns(UserWarning, match="damaged"):
        assert store.ensure_heads(tiny.path, "cpu") == whole


def test_format_1_opens(tmp_path):
    """Spelled out, so that a change of the writer cannot hide a change of the format."""
    tensors = {
        "hidden_weight": torch.ones(2, 8, 2),
        "hidden_bias": torch.zeros(2, 8),
        "output_weight": torch.ones(2, 10, 8),
        "output_bias": torch.zeros(2, 10),
        "auc_error": torch.full((5, 4), 0.25),
        "brier": torch.full((5, 4), 0.5),
    }
    header = '{"format_version": 1, "backbone_sha256": "abc", "tasks": 64, "seed": 3}'
    save_file(tensors, tmp_path / "heads", {"tabpfn_ext_heads": header})
    heads = Heads.load(tmp_path / "heads", BackboneFile("any", tmp_path, "abc"))
    assert (heads.tasks, heads.seed) == (64, 3)
    torch.testing.assert_close({**heads.stacked._asdict(), **heads.profile._asdict()}, tensors)
