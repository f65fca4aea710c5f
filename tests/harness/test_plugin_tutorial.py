"""Follows docs/plugins.md, with wheels of the project and the example, outside the checkout."""

import os
import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest
from harness.harness_support import ROOT, results
from sklearn.metrics import brier_score_loss

EXAMPLE = ROOT / "examples" / "lightgbm-plugin"
TUTORIAL = (ROOT / "docs" / "plugins.md").read_text()


def test_the_tutorial_shows_the_examples_own_code():
    sources = "".join(
        file.read_text() for file in EXAMPLE.rglob("*") if file.suffix != ".pyc" and file.is_file()
    )
    blocks = re.findall(r"```(?:python|toml|yaml)\n(.*?)```", TUTORIAL, flags=re.DOTALL)
    assert blocks and all(block in sources for block in blocks)


def test_the_installed_wheels_run_the_tutorials_commands(tmp_path, out):
    site = tmp_path / "site"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", *offline]
    subprocess.run([*pip, "--target", site, ROOT, EXAMPLE], check=True)
    packages = {path.name for path in site.iterdir() if path.suffix != ".dist-info"}
    assert packages == {"bin", "lightgbm_plugin", "tabpfn_ext"} and not list(site.rglob(".setup"))

    printed = ""
    for command in re.findall(r"^tabpfn-ext (?:list|run).*", TUTORIAL, flags=re.MULTILINE):
        program, *words = shlex.split(command)
        environment = os.environ | {"PYTHONPATH": str(site)}
        printed += subprocess.check_output(
            [site / "bin" / program, *words], env=environment, stderr=subprocess.STDOUT, text=True
        )

    assert str(site / "tabpfn_ext" / "benchmarks" / "pmlbmini.yaml") in printed
    rows = results(out).set_index(["framework", "fold"])
    assert len(rows) == 6 and (rows["auc_ovr"] > 0.9).all() and printed.count("Brier score") == 6
    file = pd.read_csv(next(out.glob("lightgbm.*/predictions/wine/0/predictions.csv")))
    expected = brier_score_loss(file["truth"], file.iloc[:, :3])
    assert rows["brier"]["LightGBM", 0] == pytest.approx(expected, rel=1e-5)
