"""Running the command line, and reading what it leaves."""

import pickle
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import psutil
from click.testing import CliRunner

from tabpfn_ext.cli import main
from tabpfn_ext.harness.workers.process import Process
from tabpfn_ext.harness.workers.protocol import WorkerError
from tabpfn_ext.harness.workers.service import Operations, answer

ROOT = Path(__file__).parents[2]
STABLE = ["framework", "task", "fold", "result", "logloss", "acc", "seed", "data_fingerprint"]


class InThisProcess(Process):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._operations = Operations()

    def request(self, op, *arguments, timeout=None):
        reply = answer(self._operations, op, *pickle.loads(pickle.dumps(arguments)))
        if isinstance(reply := pickle.loads(pickle.dumps(reply)), WorkerError):
            raise reply
        return reply


def invoke(*arguments):
    return CliRunner().invoke(main, [str(word) for word in arguments], catch_exceptions=False)


def run(*arguments, exit_code=0):
    result = invoke("run", *arguments)
    assert result.exit_code == exit_code, result.output
    return result.output


@contextmanager
def start(*arguments):
    """Run the command as a terminal would, and kill it if the test leaves it running."""
    command = [sys.executable, ROOT / "runbenchmark.py", *map(str, arguments)]
    # A background job ignores Ctrl-C, and its children would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    signal.signal(signal.SIGINT, before)
    with process:
        try:
            yield process
        finally:
            process.kill()


def results(folder, columns=None):
    rows = pd.read_csv(folder / "results.csv")
    rows = rows.sort_values(["framework", "task", "fold"], kind="stable", ignore_index=True)
    return rows[columns] if columns else rows


def predictions(folder, framework, task, fold, name="predictions.csv"):
    (file,) = folder.glob(f"{framework.lower()}.*/predictions/{task}/{fold}/{name}")
    return pd.read_csv(file)


def finished_folds(folder):
    return sorted(folder.glob("*/predictions/*/*/metadata.json"))


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the awaited event never came"
        time.sleep(0.005)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def install_plugin(site, name, source):
    """Leave in `site` what pip would for a plugin of one module."""
    info = site / f"{name}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[tabpfn_ext]\n{name} = {name}\n")
    (site / f"{name}.py").write_text(source)
