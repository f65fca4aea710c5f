"""The pretraining loop, which resumes from its last saved state."""

import copy
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from tabpfn_ext.backbone.load import load_stock_model
from tabpfn_ext.backbone.locate import BackboneFile
from tabpfn_ext.backbone.prior import Tasks
from tabpfn_ext.files import replacing
from tabpfn_ext.pretraining.model import CONFIG_FIELDS, export, label_cells, new_model
from tabpfn_ext.pretraining.muon import Muon
from tabpfn_ext.pretraining.recipe import Recipe, validation_tasks

EXIT_LAYERS = 3, 5, 7, 9


class Step(NamedTuple):
    done: int
    tasks: int
    validation_loss: float | None  # set whenever the state was saved


class Trainer:
    def __init__(self, recipe: Recipe, start: BackboneFile | None, device: torch.device) -> None:
        model: Any
        self.recipe, self.device = recipe, device
        self._validation = validation_tasks()
        self.record = {**asdict(recipe), "start_sha256": start and start.sha256}
        if start is None:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(recipe.seed)
                model, self.config = new_model(recipe.width)
        else:
            shared, config, _ = load_stock_model(start)
            model = copy.deepcopy(shared)
            self.config = {field: getattr(config, field) for field in CONFIG_FIELDS}
        self.model = model.float()
        # These heads only shape the layers below them, and are not exported.
        exits = {str(layer): copy.deepcopy(self.model.output_projection) for layer in EXIT_LAYERS}
        self.exits = torch.nn.ModuleDict(exits)
        self.trained = torch.nn.ModuleList([self.model, self.exits]).to(device)
        matrices = list(self.model.blocks.parameters())
        others = [p for name, p in self.trained.named_parameters() if ".blocks." not in name]
        self.optimizers: Any = (
            Muon(matrices),
            torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0),
        )

    def run(self, output: Path, save_every: int, workers: int) -> Iterator[Step]:
        """Train, writing the checkpoint and the state beside it every `save_every` steps."""
        state_file = output.with_name(f"{output.name}.state")
        first, seen = self._restore(state_file) if state_file.exists() else (0, 0)
        steps = range(first, self.recipe.steps)
        recipe: Any = self.recipe
        batches = DataLoader(recipe, None, sampler=steps, num_workers=workers)
        for step, tasks in zip(steps, batches, strict=True):
            self._learn(tasks, step)
            done, seen, loss = step + 1, seen + len(tasks.labels), None
            if done % save_every == 0 or done == self.recipe.steps:
                loss = self.validation_loss()
                progress = {"steps_done": done, "tasks": seen, "validation_loss": loss}
                export(output, self.model, self.config, {**self.record, **progress})
                self._save(state_file, done, seen)
            yield Step(done, seen, loss)
        state_file.unlink()

    @torch.no_grad()
    def validation_loss(self) -> float:
        return float(torch.stack([self._losses(each, 0)[-1] for each in self._validation]).mean())

    def _learn(self, tasks: Tasks, step: int) -> None:
        *early, final = self._losses(tasks, noise_seed=step + 1)
        self.trained.zero_grad(set_to_none=False)
        (final + self.recipe.exit_weight * sum(early)).backward()
        for parameter in self.trained.parameters():
            if parameter.grad is not None:
                parameter.grad.nan_to_num_(0.0, 0.0, 0.0)
        torch.nn.utils.clip_grad_norm_(self.trained.parameters(), 1.0)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = self.recipe.rate_at(step)
            optimizer.step()

    def _losses(self, tasks: Tasks, noise_seed: int) -> list[Tensor]:
        """The log loss at each exit layer, and last at the final one."""
        tasks = Tasks(
            tasks.features.to(self.device), tasks.labels.to(self.device), tasks.context_rows
        )
        # Drawn afresh, because tabpfn's column noise differs between devices.
        shape = tasks.features.shape[2], self.config["emsize"] // 4
        noise = torch.randn(shape, generator=torch.Generator().manual_seed(noise_seed))
        bfloat16 = self.device.type == "cuda" and torch.cuda.get_device_capability(self.device) >= (
            8,
        )
        with torch.autocast(self.device.type, torch.bfloat16, enabled=bfloat16):
            tensors = dict(self.model.named_parameters())
            cells = list(label_cells(tensors, self.config, tasks, noise.to(self.device)))
        heads = {layer: self.exits[str(layer)] for layer in EXIT_LAYERS if layer < len(cells)}
        heads[len(cells)] = self.model.output_projection
        return [tasks.loss(head(cells[layer - 1].float())) for layer, head in heads.items()]

    def _save(self, state_file: Path, done: int, seen: int) -> None:
        parts = [part.state_dict() for part in (self.trained, *self.optimizers)]
        with replacing(state_file) as scratch:
            torch.save({"record": self.record, "progress": (done, seen), "parts": parts}, scratch)

    def _restore(self, state_file: Path) -> tuple[int, int]:
        state = torch.load(state_file, map_location="cpu", weights_only=True)
        if state["record"] != self.record:
            raise ValueError(
                f"{state_file} belongs to a run with other settings: {state['record']}. "
                "Repeat them to resume it, or choose another output file."
            )
        for part, saved in zip((self.trained, *self.optimizers), state["parts"], strict=True):
            part.load_state_dict(saved)
        return state["progress"]
