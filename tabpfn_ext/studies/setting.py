"""What a study runs on, how large it is, and how it resumes."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from rich.console import Console

from tabpfn_ext.backbone.load import load_network
from tabpfn_ext.backbone.locate import BackboneFile
from tabpfn_ext.backbone.runtime import Runtime
from tabpfn_ext.datasets.benchmarks import Benchmark
from tabpfn_ext.early_exit.store import ensure_heads
from tabpfn_ext.files import write_text
from tabpfn_ext.harness.builtin import register_frameworks
from tabpfn_ext.harness.definitions import Job
from tabpfn_ext.results.identity import Record, read_record, run_identity, unit_name

FRAMEWORKS = {framework.name: framework for framework in register_frameworks()}
RIVALS = ("RandomForest", "CatBoost")  # the frameworks here that have no backbone

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


@dataclass(frozen=True)
class Size:
    """How much a study measures. The defaults are the papers' protocols."""

    small_folds: int = 10  # of a table of up to 1,000 rows, such as those of pmlbmini
    large_folds: int = 10  # of a longer table
    repeats: int = 3  # seeds
    queries: int = 2_000
    neighbors: int = 1_024
    readout_rows: int = 8_000
    layer_step: int = 1  # between the readout layers that are tried
    datasets: int = 100  # synthetic ones, for bias and variance

    def changed(self, assignments: Sequence[str], used: Sequence[str]) -> "Size":
        """Apply texts such as `queries=500`. A field that is not `used` would have no effect."""
        changes: dict[str, int] = {}
        for name, _, value in (text.partition("=") for text in assignments):
            if name not in used:
                raise ValueError(f"This study has no size {name!r}. It uses {', '.join(used)}.")
            if not value.isdecimal() or int(value) < 1:
                raise ValueError(f"{name} must be a positive whole number, not {value!r}.")
            if changes.setdefault(name, int(value)) != int(value):
                raise ValueError(f"--set gives {name} more than one value.")
        return replace(self, **changes)


SIZES = {
    "paper": Size(),
    "quick": Size(
        small_folds=3,
        large_folds=1,
        repeats=1,
        queries=400,
        neighbors=128,
        readout_rows=4_000,
        layer_step=6,
        datasets=20,
    ),
}


@dataclass(frozen=True)
class Setting:
    backbone: BackboneFile
    runtime: Runtime
    folder: Path = Path()  # for finished units
    size: Size = SIZES["quick"]
    data_dir: Path | None = None
    tasks: tuple[str, ...] = ()  # no names choose every task
    benchmarks: tuple[Benchmark, ...] = ()  # in place of the usual suites
    uses_heads: bool = True  # whether results depend on the exit heads, which may need training

    @property
    def model_options(self) -> dict[str, Any]:
        """The arguments that put any of our estimators on this backbone and device."""
        return {
            "backbone": str(self.backbone.path),
            "device": str(self.runtime.device),
            "precision": "float32" if self.runtime.precision == "float32" else "auto",
        }

    def model(self, name: str, seed: int = 0, **params: Any) -> Any:
        """Build a built-in framework's model as a run does, with these changes to its params."""
        framework, options = FRAMEWORKS[name], {} if name in RIVALS else self.model_options
        job = Job(name, {**framework.params, **options, **params}, seed, type=self.backbone.task)
        here = replace(job, device=str(self.runtime.device), cores=torch.get_num_threads())
        return framework.build(here)

    @cached_property
    def identity(self) -> Record:
        """All that results depend on, apart from the table and the model."""
        device = str(self.runtime.device)
        return run_identity(
            backbone=self.backbone.name,
            backbone_sha256=self.backbone.sha256,
            heads_sha256=ensure_heads(self.backbone.path, device).sha256 if self.uses_heads else "",
            device_name=self.runtime.device_name,
            precision=self.runtime.precision,
            engine=load_network(self.backbone, self.runtime).layers.name,
            cores=torch.get_num_threads(),
        )

    def unit(
        self, key: Record, compute: Callable[..., list[Record]], *arguments: Any
    ) -> list[Record]:
        """Run `compute` unless it has run before; `key` must name all that its rows depend on."""
        unit = unit_name(self.identity, compute.__module__, compute.__name__, key)
        file = self.folder / f"{unit}.json"
        if "rows" not in read_record(file):
            shown = (f"{name} {value}" for name, value in key.items() if name != "data_fingerprint")
            console.print(", ".join(shown))
            rows = [key | self.identity | row for row in compute(*arguments)]
            write_text(file, json.dumps({"rows": rows}))
        return read_record(file)["rows"]
