import ast
import os
import signal

import numpy as np
import pandas as pd
import pytest
from harness.harness_support import ROOT, is_gone, start, wait_until

from tabpfn_ext.harness.definitions import Framework, Job
from tabpfn_ext.harness.workers.fitting import build_model
from tabpfn_ext.harness.workers.protocol import Fold, WorkerError, pack_frame, unpack_frame
from tabpfn_ext.harness.workers.worker import Worker

FEATURES = pack_frame(pd.DataFrame({"x": [0.0, 1, 10, 11, 0.5, 10.5]}))
FOLD = Fold(FEATURES, train=[0, 1, 2, 3], test=[4, 5], train_labels=[0, 0, 2, 2], n_classes=3)


@pytest.fixture
def worker(faults):
    faults.touch()
    worker = Worker(cores=1)
    yield worker
    worker.close()


def test_frames_arrive_unchanged(mixed_table):
    pd.testing.assert_frame_equal(unpack_frame(pack_frame(mixed_table)), mixed_table)


@pytest.mark.slow
def test_one_process_serves_every_fold_until_it_dies(worker, faults):
    def fit():
        outcome = worker.run_fold(Job("Faulty"), FOLD, timeout=None)
        return outcome, int(faults.with_suffix(".pid").read_text())

    outcome, pid = fit()
    probabilities = np.array(outcome.answers)
    assert probabilities.argmax(axis=1).tolist() == [0, 2] and not probabilities[:, 1].any()
    with pytest.raises(WorkerError, match="is a classifier"):
        worker.load(Job("Faulty", type="regression"))
    assert fit()[1] == pid

    os.kill(pid, signal.SIGKILL)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    again, replacement = fit()
    assert again.answers == outcome.answers and replacement != pid


@pytest.mark.slow
def test_a_hanging_worker_does_not_outlive_its_killed_host(faults):
    faults.write_text("hang")
    with start("Faulty") as host:
        wait_until(faults.with_suffix(".hanging").exists)
        pid = int(faults.with_suffix(".pid").read_text())
        assert not is_gone(pid)
        host.kill()
    wait_until(lambda: is_gone(pid))


def test_a_classifier_without_probabilities_is_refused():
    with pytest.raises(TypeError, match="CalibratedClassifierCV"):
        build_model(Framework("Bare", lambda job: object()), Job("Bare"))


def test_what_amlb_imports_is_valid_in_python_3_9():
    names = ["__init__", "adapters", "files", "machine", "tables/scores", "harness/definitions"]
    names += ["harness/memory"]
    names += [f"amlb/{name}" for name in ("bridge", "host_dataset", "environment")]
    names += [f"results/{name}" for name in ("columns", "identity", "metrics", "outcome")]
    names += ["harness/workers/process", "harness/workers/protocol", "harness/workers/worker"]
    files = [ROOT / "tabpfn_ext" / f"{name}.py" for name in names]
    for file in [*files, *ROOT.glob("frameworks/**/*.py")]:
        source = file.read_text()
        ast.parse(source, feature_version=(3, 9))
        assert " | " not in source or "from __future__ import annotations" in source, file
