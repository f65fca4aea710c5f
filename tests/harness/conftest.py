import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from harness.harness_support import InThisProcess, install_plugin

from tabpfn_ext.harness.workers import worker


@pytest.fixture(scope="session")
def toy_site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    install_plugin(site, "toy", Path(__file__).with_name("toy_plugin.py").read_text())
    return site


@pytest.fixture(autouse=True)
def _toy_plugin_and_scratch_folder(toy_site, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(toy_site)
    monkeypatch.setenv("PYTHONPATH", str(toy_site), prepend=os.pathsep)
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results"


@pytest.fixture
def in_process(monkeypatch):
    """Runs the worker's side in the test's own process, which saves importing torch each time."""
    monkeypatch.setattr(worker, "Process", InThisProcess)


@pytest.fixture
def faults(tmp_path, monkeypatch):
    """The file that lists the faults of the framework `Faulty`."""
    monkeypatch.setenv("TOY_FAULTS", str(tmp_path / "faults"))
    return tmp_path / "faults"


@pytest.fixture
def mixed_table():
    rng = np.random.default_rng(0)
    size = rng.normal(size=120)
    return pd.DataFrame(
        {
            "size": np.where(rng.random(120) < 0.1, np.nan, size),
            "grade": pd.Categorical(rng.choice(["10", "2", "A", "a", None], 120)),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 999, 120), "h"),
            "note": [f"it's note {number}, {{odd}}" for number in range(120)],
            "label": np.where(size + rng.normal(size=120) > 0, "yes", "no"),
        }
    )
