"""Starting each framework once before any fold, to fix its weights and device or to fail early."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tabpfn_ext.datasets.names import listing
from tabpfn_ext.harness.definitions import Job
from tabpfn_ext.harness.request import Request
from tabpfn_ext.harness.variants import Variant
from tabpfn_ext.harness.workers.pool import Pool
from tabpfn_ext.harness.workers.protocol import Reply, WorkerError
from tabpfn_ext.results.identity import Record, run_identity
from tabpfn_ext.results.run_folder import RunFolder

HARDWARE_IN_IDENTITY = ("device", "engine", "precision")
NAMED_BACKBONES = ("mini", "v2")


@dataclass(frozen=True)
class Started:
    """A variant that is known to start: its job for each type of task, and its hardware."""

    variant: Variant
    jobs: dict[str, Job]
    hardware: dict[str, Any]

    def identity(self, request: Request, seed: int) -> Record:
        chosen = {name: self.hardware[name] for name in HARDWARE_IN_IDENTITY}
        return run_identity(**_asked(self.variant, request), seed=seed, **chosen)


class Startup:
    """Starts the variants of a request. `tasks` holds the names of the tasks of each type."""

    def __init__(
        self,
        request: Request,
        tasks: Mapping[str, list[str]],
        earlier: list[RunFolder],
        say: Callable[[str], None],
    ) -> None:
        self._request, self._tasks, self._earlier, self._say = request, tasks, earlier, say
        self._auto_backbones: dict[str, str] = {}  # what `auto` has meant so far, by type
        for variant in request.variants:
            if not set(tasks) & set(variant.framework.types):
                variant.framework.check_type(next(iter(tasks)))

    def start_all(self, pool: Pool) -> list[Started]:
        # A framework that joins a resumed run gets the backbone of those that are resumed.
        for variant in self._request.variants:
            for task_type in self._tasks:
                self._remember(self._job(variant, task_type).backbone, variant, task_type)
        return [self._start(variant, pool) for variant in self._request.variants]

    def _start(self, variant: Variant, pool: Pool) -> Started:
        """A variant that refuses one type of task, as a classifier's weights do, skips those."""
        name, jobs, hardware, refusals = variant.framework.name, {}, {}, {}
        for task_type in self._tasks:
            try:
                jobs[task_type], hardware[task_type] = self._load(variant, task_type, pool)
            except WorkerError as error:
                if not error.is_refusal:
                    raise ValueError(f"{name} cannot start. {error}") from error
                refusals[task_type] = error
        if not jobs:
            refusal = refusals[next(kind for kind in variant.framework.types if kind in refusals)]
            raise ValueError(f"{name} cannot start. {refusal}{self._hint(variant)}") from refusal
        for task_type, refusal in refusals.items():
            reason = str(refusal).partition(": ")[2]
            self._say(f"{name} skips {listing(self._tasks[task_type])}. {reason}")
        return Started(variant, jobs, hardware[min(hardware)])

    def _load(self, variant: Variant, task_type: str, pool: Pool) -> tuple[Job, dict[str, Any]]:
        job = self._heard(pool.prepare(self._job(variant, task_type)))
        self._remember(str(job.columns.get("backbone")), variant, task_type)
        hardware = self._heard(pool.workers[0].load(job))
        if job.device == "auto":  # one choice for all workers
            job = replace(job, device=hardware["device"])
        return job, hardware

    def _heard(self, reply: Reply) -> Any:
        for note in reply.notes:
            self._say(note)
        return reply.value

    def _remember(self, backbone: str, variant: Variant, task_type: str) -> None:
        """Let `auto` choose once. With an unsteady network, it might differ between frameworks."""
        if variant.backbone == "auto" and backbone in NAMED_BACKBONES:
            self._auto_backbones.setdefault(task_type, backbone)

    def _job(self, variant: Variant, task_type: str) -> Job:
        """Replace `auto` with what the run to be resumed chose, or else this run so far."""
        backbone, device = self._auto_backbones.get(task_type, "auto"), "auto"
        asked = run_identity(**_asked(variant, self._request)).items()
        for folder in self._earlier:  # the latest comes last
            same = (
                asked <= folder.identity.items() and folder.identity["seed"] in self._request.seeds
            )
            if same and (file := folder.files.get(task_type, {}).get("backbone")):
                name = folder.weights[task_type]["backbone"]
                backbone = file if name == Path(file).name else name
                device = folder.identity["device"]
        if self._request.constraint.requires_gpu and device == "auto":
            device = "cuda"
        return replace(
            variant.job(task_type, self._request.seeds[0]),
            max_runtime_seconds=self._request.constraint.max_runtime_seconds,
            backbone=backbone if variant.backbone == "auto" else variant.backbone,
            device=device if variant.device == "auto" else variant.device,
        )

    def _hint(self, variant: Variant) -> str:
        has_others = any(other.framework != variant.framework for other in self._request.variants)
        if has_others and variant.params != variant.framework.params:
            return " (To aim a param at one framework, write it as FRAMEWORK.PARAM.)"
        return ""


def _asked(variant: Variant, request: Request) -> Record:
    """The part of a run's identity that is known without a worker, apart from the seed."""
    params = dict(sorted(variant.params.items()))
    return {
        "framework": variant.framework.name,
        "version": variant.framework.version,
        "benchmark": request.benchmark.name,
        "constraint": request.constraint.name,
        "params": repr(params) if params else "",
    }
