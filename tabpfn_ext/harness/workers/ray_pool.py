"""Workers on a Ray cluster. Tables, weights and results all travel through Ray."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tabpfn_ext.harness.definitions import Job
from tabpfn_ext.harness.workers.pool import Pool, WorkerLost
from tabpfn_ext.harness.workers.process import POLL_SECONDS, available_cores
from tabpfn_ext.harness.workers.protocol import Fold, Reply, WorkerError
from tabpfn_ext.harness.workers.ray_cluster import connected
from tabpfn_ext.harness.workers.worker import Worker
from tabpfn_ext.results.outcome import Outcome


class _Actor:
    """Lives on a node, where it drives an ordinary worker process."""

    def __init__(self, cores: int, per_gpu: int, environment: dict[str, str]) -> None:
        self._worker = Worker(cores, workers=per_gpu, environment=environment)
        self._folder = tempfile.TemporaryDirectory(prefix="tabpfn-ext-")

    def place(self) -> tuple[str, list[Any]]:
        import ray

        return ray.get_runtime_context().get_node_id(), ray.get_gpu_ids()

    def keep(self, name: str, content: bytes) -> str:
        path = Path(tempfile.mkdtemp(dir=self._folder.name), name)
        path.write_bytes(content)
        return str(path)

    def clean_up(self) -> None:
        self._folder.cleanup()

    def load(self, job: Job) -> Reply | WorkerError:
        try:
            return self._worker.load(job)
        except WorkerError as error:
            return error  # if it were raised, Ray would take it for a fault of the actor

    def run_fold(self, job: Job, fold: Fold, timeout: float | None) -> Outcome:
        return self._worker.run_fold(job, fold, timeout)


class RayWorker:
    """The driver's handle on an actor. After losing it, this waits for room for another."""

    def __init__(self, actor_class: Any, arguments: tuple, peers: list["RayWorker"]) -> None:
        self._actor_class, self._arguments, self._peers = actor_class, arguments, peers
        self._closed = False
        self._place: Any = None  # its node and GPUs, once the actor runs
        self._start()

    def wait_until_ready(self) -> bool:
        while not self._closed and self._place is None:
            try:
                self._place = self._call("place")
            except WorkerLost:
                continue
        return not self._closed

    def load(self, job: Job) -> Reply:
        loaded = self._call("load", self._with_files_sent(job))
        if isinstance(loaded, WorkerError):
            raise loaded
        return loaded

    def run_fold(self, job: Job, fold: Fold, timeout: float | None) -> Outcome:
        outcome = self._call("run_fold", self._with_files_sent(job), fold, timeout)
        # The CPU is shared by a node's workers; a GPU only by those that Ray gave it to.
        on_gpu = outcome.columns.get("device") == "cuda"
        places = [place if on_gpu else place[0] for p in self._peers if (place := p._place)]
        workers = places.count(self._place if on_gpu else self._place[0])
        return replace(outcome, columns=outcome.columns | {"workers": workers})

    def close(self) -> None:
        self._closed = True  # Ray ends the actor with the driver's job

    def clean_up(self) -> Any:
        return self._actor.clean_up.remote()

    def _start(self) -> None:
        self._actor = self._actor_class.remote(*self._arguments)
        self._place = None
        self._sent: dict[str, str] = {}

    def _with_files_sent(self, job: Job) -> Job:
        for path in set(job.files.values()) - set(self._sent):
            self._sent[path] = self._call("keep", Path(path).name, Path(path).read_bytes())
        return replace(job, files={role: self._sent[path] for role, path in job.files.items()})

    def _call(self, method: str, *arguments: Any) -> Any:
        from ray import exceptions, get, wait

        reply = getattr(self._actor, method).remote(*arguments)
        while not wait([reply], timeout=POLL_SECONDS)[0]:
            if self._closed:
                raise WorkerLost("the run has ended")
        try:
            return get(reply)
        except exceptions.RayError as error:
            faulty = isinstance(error, exceptions.RayTaskError)
            if faulty or getattr(error, "actor_init_failed", False):
                raise  # another actor would fail alike
            self._start()
            raise WorkerLost(str(error)) from error


@contextmanager
def ray_pool(
    address: str, size: int | None, max_cores: int | None, use_gpus: bool
) -> Iterator[Pool]:
    """Divide the cluster among `size` workers: by default one per GPU, or else one per node."""
    local = Worker(available_cores(), keeps_idle=False)  # made first, to inherit no Ray variable
    with connected(address) as environment:
        import ray

        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        size, cores, gpus = divide(nodes, size, use_gpus)
        cores = min(cores, max_cores or cores)
        options: Any = {"num_cpus": cores, "num_gpus": gpus, "scheduling_strategy": "SPREAD"}
        actor_class = ray.remote(**options)(_Actor)
        arguments = cores, round(1 / gpus) if gpus else 1, environment
        workers: list[RayWorker] = []
        workers += [RayWorker(actor_class, arguments, workers) for _ in range(size)]
        pool = Pool(workers, local)
        try:
            yield pool
        finally:
            pool.close()
            ray.wait([worker.clean_up() for worker in workers], num_returns=size, timeout=0.5)


def divide(
    nodes: list[dict[str, float]], size: int | None, use_gpus: bool
) -> tuple[int, int, float]:
    """Return the number of workers, and the cores and GPUs of each, such that all of them fit."""
    usable = [node for node in nodes if node.get("CPU", 0) >= 1]
    with_gpus = [node for node in usable if use_gpus and node.get("GPU")]
    if not usable:
        raise ValueError("The Ray cluster has no node with a CPU.")
    if with_gpus:
        n_gpus = int(sum(node["GPU"] for node in with_gpus))
        per_gpu = math.ceil((size or n_gpus) / n_gpus)
        cores = min(int(node["CPU"] // (node["GPU"] * per_gpu)) for node in with_gpus)
        return size or n_gpus, max(1, cores), math.floor(1000 / per_gpu) / 1000
    size = min(size or len(usable), sum(int(node["CPU"]) for node in usable))
    widest = int(max(node["CPU"] for node in usable))
    fitting = (n for n in range(widest, 0, -1) if sum(node["CPU"] // n for node in usable) >= size)
    return size, next(fitting), 0
