import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
PROGRAMS = {
    "python": [sys.executable],
    "runbenchmark.py": [ROOT / "runbenchmark.py"],
    "tabpfn-ext": [sys.executable, "-m", "tabpfn_ext"],
}


@pytest.mark.slow
def test_the_page_leads_from_a_messy_file_to_a_ranking_and_predictions(tmp_path, monkeypatch):
    page = (ROOT / "docs/own-data.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names, said = {}, ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(block, names)
        elif language == "text":
            assert " ".join(block.split()) in " ".join(said.split())
        else:
            words = [part for word in shlex.split(block) for part in PROGRAMS.get(word, [word])]
            done = subprocess.run(
                words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            )
            said = done.stdout
            assert done.returncode == 0, said

    results = pd.read_csv("results/results.csv").groupby("framework")
    assert results.size().to_dict() == {"Boosted-TabPFN": 10, "RandomForest": 10}
    assert results["auc"].mean().between(0.8, 0.99).all()  # 1.0 would be the refund's doing
    for name in ("index.html", "leaderboard.csv"):
        content = Path("leaderboard", name).read_text(encoding="utf-8")
        assert "Boosted-TabPFN" in content
        assert "RandomForest" in content
    scored, truth = pd.read_csv("scored.csv"), names["orders"][300:].reset_index()
    assert scored[["Nr", "customer_id"]].equals(truth[["Nr", "customer_id"]])
    assert (scored["prediction"] == truth["returned"]).mean() > 0.75
    assert names["scores"].mean() > 0.8
