"""The order of work, and what is measured beside the wall time."""

import json
import sys
from types import SimpleNamespace

import psutil
import pytest
from harness.harness_support import is_gone, results, run

pytestmark = pytest.mark.slow


def fits(out):
    """The (framework, task.fold, process) of every fit, in the order in which they began."""
    found = []
    for log in out.glob("*/logs/*.log"):
        seen = json.loads(log.read_text().removeprefix("seen:"))
        found.append((seen["moment"], log.parts[-3].split(".")[0], log.stem, seen["pid"]))
    return [fit[1:] for fit in sorted(found)]


def test_frameworks_take_turns_each_in_a_process_of_its_own(out, tmp_path, monkeypatch):
    (tmp_path / "small").write_text("small")
    monkeypatch.setenv("TOY_WEIGHTS", str(tmp_path / "small"))
    output = run("Weighted,Weighted2", "-t", "iris", "wine", "-f", 0, 1)

    names, folds, processes = zip(*fits(out), strict=True)
    assert folds == tuple(f"{task}.{fold}" for task in ("iris", "wine") for fold in (0, 0, 1, 1))
    assert names == ("weighted", "weighted2", "weighted2", "weighted") * 2
    assert len(set(zip(names, processes, strict=True))) == len(set(processes)) == 2
    assert all(map(is_gone, processes)) and output.count("auto means small today") == 1


@pytest.mark.parametrize("shortage", ["seen", "unseen"])
def test_without_room_for_both_they_still_take_turns(out, monkeypatch, shortage):
    if shortage == "seen":
        monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2**20))
    run("Spy,Exclusive" if shortage == "seen" else "Exclusive2,Exclusive", "-t", "iris", "-f", 0, 1)

    _, folds, processes = zip(*fits(out), strict=True)
    assert folds == ("iris.0", "iris.0", "iris.1", "iris.1") and results(out)["info"].isna().all()
    assert len(set(processes)) == 3 and processes[1] == processes[2]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux starts a peak anew")
def test_a_folds_peak_memory_is_its_own(out, faults):
    faults.write_text("none hoard none")
    run("Faulty", "-t", "iris", "-f", 0, 1, 2)
    before, hoarding, after = results(out)["peak_memory_mb"]
    assert [hoarding - before, after - before] == pytest.approx([400, 0], abs=20)


def test_cpu_seconds_come_from_the_processors_clock(out, monkeypatch, in_process):
    monkeypatch.setattr("tabpfn_ext.harness.workers.fitting.process_time", iter([3, 5]).__next__)
    run("Centroids", "-t", "iris", "-f", 0)
    assert results(out)["cpu_seconds"].tolist() == [2]
