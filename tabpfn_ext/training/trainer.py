"""The pretraining loop, which resumes from its last saved state."""

import contextlib
import copy
import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import torch
from tabpfn.checkpoint import Checkpoint
from torch import Tensor
from torch.utils.data import DataLoader

from tabpfn_ext.backbone.decoder import DecoderWeights
from tabpfn_ext.backbone.locate import BackboneFile
from tabpfn_ext.backbone.native.stack import NativeStack
from tabpfn_ext.backbone.network import layer_weights
from tabpfn_ext.backbone.runtime import Runtime
from tabpfn_ext.files import replacing
from tabpfn_ext.training.checkpoints import export, first_model
from tabpfn_ext.training.model import embed, torch_stack
from tabpfn_ext.training.muon import Muon
from tabpfn_ext.training.prior.tasks import Tasks
from tabpfn_ext.training.recipe import Recipe, validation_tasks
from tabpfn_ext.training.regression import bucket_loss

Stack = Callable[[Tensor, int], Tensor]
EXIT_LAYERS = 3, 5, 7, 9


class Progress(NamedTuple):
    steps_done: int = 0
    tasks: int = 0
    seconds: float = 0.0
    validation_loss: float | None = None  # set whenever the state was saved


class Trainer:
    def __init__(self, recipe: Recipe, start: BackboneFile | None, runtime: Runtime) -> None:
        self.recipe, self.device = recipe, runtime.device
        self._validation = validation_tasks(recipe.task)
        self.record = {**asdict(recipe), "start_sha256": start and start.sha256}
        self._earlier = start and Checkpoint(start.path).load().get("pretraining")
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(recipe.seed)
            self.model, self.config, borders = first_model(recipe, start)
        self.borders = None if borders is None else borders.to(self.device)
        self._bfloat16 = runtime.dtype == torch.bfloat16 or (
            self.device.type == "cuda" and torch.cuda.get_device_capability(self.device) >= (8,)
        )
        self._native = NativeStack.where_possible(
            runtime, self.config["emsize"], self.config["nhead"]
        )
        self._compiled = runtime.engine.startswith("compiled")
        # These heads only shape the layers below them, and are not exported.
        exits = {str(layer): copy.deepcopy(self.model.output_projection) for layer in EXIT_LAYERS}
        self.exits = torch.nn.ModuleDict(exits)
        self.trained = torch.nn.ModuleList([self.model, self.exits]).to(self.device)
        matrices = list(self.model.blocks.parameters())
        others = [p for name, p in self.trained.named_parameters() if ".blocks." not in name]
        self.optimizers: Any = (
            Muon(matrices, torch.bfloat16 if self._bfloat16 else torch.float32),
            torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0, fused=True),
        )

    def run(self, output: Path, save_every: int, workers: int) -> Iterator[Progress]:
        """Train, writing the checkpoint and the state beside it every `save_every` steps.

        `workers` processes draw the tasks ahead of time. The result does not depend on them.
        """
        state_file = output.with_name(f"{output.name}.state")
        now = self._restore(state_file) if state_file.exists() else Progress()
        steps, began = range(now.steps_done, self.recipe.steps), time.monotonic() - now.seconds
        recipe: Any = self.recipe
        pinned = self.device.type == "cuda"  # so that copying a batch overlaps with the last one
        drawn = DataLoader(recipe, None, sampler=steps, num_workers=workers, pin_memory=pinned)
        for step, batches in zip(steps, drawn, strict=True):
            self._learn(batches, step)
            tasks = now.tasks + sum(len(batch.labels) for batch in batches)
            now = Progress(step + 1, tasks, round(time.monotonic() - began, 1))
            if now.steps_done % save_every == 0 or now.steps_done == self.recipe.steps:
                now = now._replace(validation_loss=self.validation_loss())
                self._save(state_file, now._replace(validation_loss=None))
                record = {**self.record, **now._asdict(), "start": self._earlier}
                export(output, self.model, self.borders, self.config, record)
            yield now
        state_file.unlink()

    @torch.no_grad()
    def validation_loss(self) -> float:
        """The final layer's loss, averaged over the validation tasks."""
        with self._stack() as stack:
            total = sum(len(t.labels) * self._losses(stack, t, 0)[-1] for t in self._validation)
        return float(total) / sum(len(tasks.labels) for tasks in self._validation)

    def _learn(self, batches: list[Tasks], step: int) -> None:
        self.trained.zero_grad()
        # Equal weights would let a batch of few queries add much noise, and weights by the number
        # of queries would drown out the large tables. The square root lies between the two.
        shares = [tasks.labels[:, tasks.context_rows :].numel() ** 0.5 for tasks in batches]
        with self._stack() as stack:
            for number, (tasks, share) in enumerate(zip(batches, shares, strict=True), 1):
                *early, final = self._losses(stack, tasks, step * len(batches) + number)
                ((final + self.recipe.exit_weight * sum(early)) * share / sum(shares)).backward()
        if torch.nn.utils.clip_grad_norm_(self.trained.parameters(), 1.0, foreach=True).isfinite():
            for optimizer in self.optimizers:
                for group in optimizer.param_groups:
                    group["lr"] = self.recipe.rate_at(step)
                optimizer.step()

    def _stack(self) -> contextlib.AbstractContextManager[Stack]:
        tensors = dict(self.model.named_parameters())
        layers = [layer_weights(tensors, layer) for layer in range(self.config["nlayers"])]
        if self._native:
            return self._native.using(layers)
        stack = functools.partial(
            torch_stack, layers, self.config["nhead"], compiled=self._compiled
        )
        return contextlib.nullcontext(stack)

    def _losses(self, stack: Stack, tasks: Tasks, noise_seed: int) -> list[Tensor]:
        """The loss at each exit layer, and last at the final one."""
        # Drawn afresh, because tabpfn's column noise differs between devices.
        shape = tasks.features.shape[2], self.config["emsize"] // 4
        noise = torch.randn(shape, generator=torch.Generator().manual_seed(noise_seed))
        features, labels, noise = (
            part.to(self.device, non_blocking=self.device.type == "cuda")
            for part in (tasks.features, tasks.labels, noise)
        )
        tasks = Tasks(features, labels, tasks.context_rows)
        x = embed(
            dict(self.model.named_parameters()), self.config["features_per_group"], tasks, noise
        )
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._bfloat16 and x.is_cuda):
            cells = stack(x, tasks.context_rows).unbind()
        exits = EXIT_LAYERS if self.recipe.exit_weight else ()
        heads = {layer: self.exits[str(layer)] for layer in exits if layer < len(cells)}
        heads[len(cells)] = self.model.output_projection
        logits = [_decoder(head)(cells[layer - 1].float()) for layer, head in heads.items()]
        if self.borders is None:
            return [tasks.loss(each) for each in logits]
        targets = tasks.labels[:, tasks.context_rows :]
        return [bucket_loss(each, targets, self.borders) for each in logits]

    def _save(self, state_file: Path, progress: Progress) -> None:
        parts = [part.state_dict() for part in (self.trained, *self.optimizers)]
        with replacing(state_file) as scratch:
            torch.save({"record": self.record, "progress": [*progress], "parts": parts}, scratch)

    def _restore(self, state_file: Path) -> Progress:
        state = torch.load(state_file, map_location="cpu", weights_only=True)
        if state["record"] != self.record:
            raise ValueError(
                f"{state_file} belongs to a run with other settings: {state['record']}. "
                "Repeat them to resume it, or choose another output file."
            )
        for part, saved in zip((self.trained, *self.optimizers), state["parts"], strict=True):
            part.load_state_dict(saved)
        return Progress(*state["progress"])


def _decoder(head: Any) -> DecoderWeights:
    hidden, _gelu, output = head
    return DecoderWeights(hidden.weight, hidden.bias, output.weight, output.bias)
