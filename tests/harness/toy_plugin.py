"""Frameworks that cost nothing, or that fail on request. They import neither torch nor sklearn."""

import ctypes
import fcntl
import json
import os
import signal
import time
import warnings
from pathlib import Path

import numpy as np

from tabpfn_ext.harness.hooks import BOTH_TYPES, Framework, Prepared, hookimpl


class Centroids:
    """Nearest centroids with seeded noise, so that results depend on the fold and the seed."""

    def __init__(self, seed, noise=0.1, pause=0.0):
        self.seed, self.noise, self.pause = seed, noise, pause

    def fit(self, X, y):
        time.sleep(self.pause)
        values = X.select_dtypes("number").fillna(0).to_numpy()
        self.scale = values.std(axis=0) + 1
        self.centroids = np.stack([values[y == label].mean(axis=0) for label in np.unique(y)])
        return self

    def predict_proba(self, X):
        values = X.select_dtypes("number").fillna(0).to_numpy()
        distances = (((values[:, None] - self.centroids) / self.scale) ** 2).sum(axis=2)
        noise = self.noise * np.random.default_rng(self.seed).random(distances.shape)
        weights = 1 / (1 + distances) + noise
        return weights / weights.sum(axis=1, keepdims=True)


class Faulty(Centroids):
    """Commits the faults listed in the file TOY_FAULTS, one for each fit, and then behaves."""

    def fit(self, X, y):
        script = Path(os.environ["TOY_FAULTS"])
        self.fault, *rest = script.read_text().split() or ["none"]
        script.write_text(" ".join(rest))
        script.with_suffix(".pid").write_text(str(os.getpid()))
        match self.fault:
            case "raise":
                raise ValueError("bad\nluck")
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "memory":
                np.empty(2**60, dtype=np.uint8)
            case "hoard":
                np.ones(400 * 2**20, dtype=np.uint8)
            case "hang":
                script.with_suffix(".hanging").touch()
                ctypes.PyDLL(None).sleep(600)  # holds the GIL, as native code may
        return super().fit(X, y)

    def predict_proba(self, X):
        return super().predict_proba(X) * (np.nan if self.fault == "nan" else 1)


class Spy(Centroids):
    """Prints what it is given, which ends up in the fold's log."""

    def __init__(self, job):
        super().__init__(job.seed, pause=job.params.get("pause", 0))
        self.job = job

    def fit(self, X, y, groups=None):
        seen = {
            "groups": None if groups is None else groups.tolist(),
            "kinds": [str(kind) for kind in X.dtypes],
            "first_row": [str(value) for value in X.iloc[0]],
            "columns": list(X),
            "labels": len(y),
            "time_limit": self.job.time_limit,
            "pid": os.getpid(),
            "moment": time.time(),
            "threads": os.environ.get("OMP_NUM_THREADS"),  # only a real worker process has it
            "params": repr(self.job.params),
            "files": {path: Path(path).read_text() for path in self.job.files.values()},
        }
        print("seen:", json.dumps(seen))
        return super().fit(X, y)


class Exclusive(Spy):
    """Needs a device that only one process can hold, and holds it for as long as that lives."""

    device = None

    def fit(self, X, y):
        if not Exclusive.device:
            file = Path("device").open("w")  # noqa: SIM115
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise RuntimeError("the device is busy") from None
            Exclusive.device = file
        return super().fit(X, y)


class Line:
    """Least squares on the numeric columns."""

    def fit(self, X, y):
        self.weights = np.linalg.lstsq(self._design(X), y, rcond=None)[0]
        return self

    def predict(self, X):
        return self._design(X) @ self.weights

    def _design(self, X):
        return np.c_[X.select_dtypes("number").fillna(0), np.ones(len(X))]


def build_either(job):
    return Line(**job.params) if job.is_regression else Centroids(job.seed, **job.params)


def find_weights(job):
    """A stand-in for a backbone, whose `auto` is the file that TOY_WEIGHTS names."""
    path = Path(os.environ["TOY_WEIGHTS"] if job.backbone == "auto" else job.backbone)
    if job.backbone == "auto":
        warnings.warn(f"auto means {path.name} today", stacklevel=1)
    columns = {"backbone": path.name, "backbone_sha256": path.read_text()}
    return Prepared({"backbone": str(path)}, columns)


@hookimpl
def register_frameworks():
    return [
        Framework("Centroids", lambda job: Centroids(job.seed, **job.params)),
        Framework("Either", build_either, types=BOTH_TYPES),
        Framework("Faulty", lambda job: Faulty(job.seed)),
        Framework("Spy", Spy),
        Framework("Exclusive", Exclusive),
        Framework("Exclusive2", Exclusive),
        Framework("Weighted", Spy, prepare=find_weights),
        Framework("Weighted2", Spy, prepare=find_weights),
    ]
