"""Against an unmodified AMLB checkout: set AMLB_HOME to it, and AMLB_PYTHON to its interpreter."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from harness.harness_support import STABLE, results, run
from harness.test_builtin_frameworks import FRAMEWORKS

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("framework", [framework.name for framework in FRAMEWORKS])
def test_both_hosts_give_the_same_predictions(real_amlb, framework, suite, out, in_process):
    arguments = [framework, suite, "default", "-f", 0, 3, "-Xf.backbone=mini"]
    arguments += ["-Xf.n_neighbors=32"] if framework.startswith("LE-") else []
    theirs = real_amlb(*arguments)
    run(*arguments)

    shared = [*STABLE, "auc", *theirs.filter(regex="sha256|context_rows|localized").dropna(axis=1)]
    assert theirs["info"].isna().all() and len(theirs) == 2
    pd.testing.assert_frame_equal(theirs[shared], results(out, shared), atol=1e-5)
    files = (
        next(host.glob("*/predictions/mixed/3/predictions.csv")) for host in (out, Path("amlb"))
    )
    np.testing.assert_allclose(*(pd.read_csv(file).iloc[:, :2] for file in files), atol=1e-6)


@pytest.mark.parametrize(
    "framework", ["TabPFN", "LE-TabPFN-shared", "Boosted-TabPFN", "CatBoost", "RandomForest"]
)
def test_both_hosts_give_the_same_regression_scores(
    real_amlb, framework, both_types, out, in_process
):
    arguments = [framework, both_types, "default", "-t", "amounts", "diabetes", "-f", 3]
    arguments += ["-Xf.backbone=mini"]
    theirs = real_amlb(*arguments)
    run(*arguments)

    shared = ["task", "data_fingerprint", "metric", "result", "rmse", "r2", "mae"]
    assert theirs["info"].isna().all() and len(theirs) == 2
    pd.testing.assert_frame_equal(theirs[shared], results(out, shared), rtol=1e-5)


def test_amlb_report_reads_our_results(amlb_install, out):
    home, python = amlb_install
    run("Centroids", "-t", "iris", "wine", "breast_cancer")
    script = (
        "import sys; from amlb_report import prepare_results\n"
        "found = prepare_results([sys.argv[1]])\n"
        "print(len(found.done), len(found.missing), len(found.failed), found.done.result.sum())"
    )
    printed = subprocess.check_output([python, "-c", script, out / "results.csv"], cwd=home)
    expected = [30, 0, 0, results(out)["result"].sum()]
    assert list(map(float, printed.split())) == pytest.approx(expected)
