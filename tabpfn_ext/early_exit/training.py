"""Training exit heads on synthetic tasks, with the backbone frozen."""

import math
import pickle
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tabpfn_ext.backbone.decoder import Decoder, DecoderWeights
from tabpfn_ext.backbone.engine import Contexts, Queries
from tabpfn_ext.backbone.network import Network
from tabpfn_ext.backbone.progress import Advance, ignore_progress
from tabpfn_ext.early_exit.heads import DepthProfile, Heads
from tabpfn_ext.early_exit.schedule import Schedule
from tabpfn_ext.files import replacing
from tabpfn_ext.tables.scores import macro_auc
from tabpfn_ext.training.prior.mechanisms import log_uniform
from tabpfn_ext.training.prior.tasks import Tasks, draw_tasks, masked_log_loss

BATCH_TASKS = 8
ROUND_BATCHES = 32  # between two saves of the state
TRAINING, VALIDATION, SHUFFLING = range(3)  # independent random streams


def train_heads(
    network: Network,
    backbone_sha256: str,
    schedule: Schedule,
    state_file: Path,
    advance: Advance = ignore_progress,
) -> Heads:
    """Train all heads from the same forward passes. An interrupted run resumes from its state."""
    weights = [
        part.expand(network.depth - 1, *part.shape).clone().requires_grad_()
        for part in network.decoder.weights
    ]
    optimizer = torch.optim.AdamW(weights, schedule.rate, weight_decay=0.0)
    batches, first = math.ceil(schedule.tasks / BATCH_TASKS), 0
    state = _saved_state(state_file)
    if state.get("schedule") == asdict(schedule):
        first = state["batches"]
        optimizer.load_state_dict(state["optimizer"])
        for weight, saved in zip(weights, state["weights"], strict=True):
            weight.data.copy_(saved)
        advance(first * BATCH_TASKS)

    for start in range(first, batches, ROUND_BATCHES):
        stop = min(start + ROUND_BATCHES, batches)
        examples = []
        for batch in range(start, stop):
            examples.append(_examples(network, _draw(network, schedule, TRAINING, batch)))
            advance(BATCH_TASKS)
        _learn(DecoderWeights(*weights), optimizer, examples, schedule, start, stop, batches)
        state = {"schedule": asdict(schedule), "batches": stop, "weights": weights}
        with replacing(state_file) as scratch:
            torch.save({**state, "optimizer": optimizer.state_dict()}, scratch)

    stacked = DecoderWeights(*(weight.detach().cpu() for weight in weights))
    unrated = DepthProfile(torch.empty(0), torch.empty(0))
    heads = Heads(stacked, unrated, backbone_sha256, batches * BATCH_TASKS, schedule.seed)
    profile = measure_profile(network, heads.on(network).decoder, schedule)
    return replace(heads, profile=profile)


def _saved_state(state_file: Path) -> dict[str, Any]:
    """Empty if there is none or it is damaged, so that training starts over."""
    try:
        return torch.load(state_file, map_location="cpu", weights_only=True)
    except (OSError, EOFError, RuntimeError, pickle.UnpicklingError):
        return {}


def measure_profile(
    network: Network, decoder: Callable[[int], Decoder], schedule: Schedule
) -> DepthProfile:
    """Score each layer's decoder on synthetic tasks that no training has seen."""
    errors = []
    for batch in range(schedule.validation_tasks // BATCH_TASKS):
        tasks = _draw(network, schedule, VALIDATION, batch)
        layers = enumerate(_label_cells(network, tasks, network.depth), 1)
        logits = torch.stack([decoder(layer).rowwise(cells) for layer, cells in layers], 1).cpu()
        for task_logits, labels in zip(logits / network.temperature, tasks.labels, strict=True):
            errors.append(_errors_by_layer(task_logits, labels, tasks.context_rows))
    table = torch.tensor(errors)
    return DepthProfile(*table[~table.isnan().any(2).any(1)].unbind(2))


def _errors_by_layer(logits: Tensor, labels: Tensor, context_rows: int) -> list[list[float]]:
    """One task's AUC error and Brier score, for its class frequencies and then for each layer."""
    shares = labels[:context_rows].bincount() / context_rows
    truth = labels[context_rows:].numpy()
    answers = [shares.expand(len(truth), -1), *logits[..., : len(shares)].softmax(-1)]
    one_hot = truth[:, None] == np.arange(len(shares))
    return [
        [1 - macro_auc(truth, each), float(np.square(each - one_hot).sum(1).mean())]
        for each in map(Tensor.numpy, answers)
    ]


def _draw(network: Network, schedule: Schedule, stream: int, batch: int) -> Tasks:
    random = np.random.default_rng([schedule.seed, stream, batch])
    rows = round(log_uniform(random, *schedule.context_rows))
    shape = rows, schedule.queries, round(log_uniform(random, *schedule.columns))
    return draw_tasks(random, BATCH_TASKS, *shape, network.max_classes, schedule.local_share)


def _label_cells(network: Network, tasks: Tasks, depth: int) -> Iterator[Tensor]:
    split = tasks.context_rows
    contexts = Contexts(network, tasks.features[:, :split], tasks.labels[:, :split])
    queries = Queries(contexts, tasks.features[:, split:])
    for layer in range(1, depth + 1):
        yield queries.advance_to(layer, final=layer == depth).label_cells()


def _examples(network: Network, tasks: Tasks) -> tuple[Tensor, Tensor, Tensor]:
    """Per query: its label cells (queries, layers, width), its label, and its task's classes."""
    cells = torch.stack(list(_label_cells(network, tasks, network.depth - 1)), 2)
    labels = tasks.labels[:, tasks.context_rows :].to(cells.device)
    classes = tasks.classes[:, None].expand_as(labels).to(cells.device)
    return cells.flatten(0, 1), labels.flatten(), classes.flatten()


def _learn(
    stacked: DecoderWeights,
    optimizer: torch.optim.Optimizer,
    examples: list[tuple[Tensor, Tensor, Tensor]],
    schedule: Schedule,
    start: int,
    stop: int,
    batches: int,
) -> None:
    """A round's steps. Its queries are mixed, and each is used `schedule.reuse` times."""
    cells, labels, classes = map(torch.cat, zip(*examples, strict=True))
    random = np.random.default_rng([schedule.seed, SHUFFLING, start])
    order = np.concatenate([random.permutation(len(labels)) for _ in range(schedule.reuse)])
    steps = np.array_split(order, (stop - start) * schedule.steps_per_batch)
    for step, rows in enumerate(steps):
        done = (start + step / schedule.steps_per_batch) / batches
        optimizer.param_groups[0]["lr"] = schedule.rate * (1 + math.cos(math.pi * done)) / 2
        with torch.enable_grad():
            logits = torch.vmap(DecoderWeights.__call__, in_dims=(0, 1))(stacked, cells[rows])
            loss = sum(masked_log_loss(each, labels[rows], classes[rows]) for each in logits)
            optimizer.zero_grad()
            loss.backward()  # type: ignore[union-attr]
        optimizer.step()
