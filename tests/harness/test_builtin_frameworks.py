import hashlib
import warnings
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from checkpoints import TINY, save_checkpoint
from harness.harness_support import results, run
from pretend_gpu import pretend_gpu
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tabpfn_ext.adapters.pretrained import with_backbone

import tabpfn_ext
from tabpfn_ext.backbone import locate
from tabpfn_ext.datasets.benchmarks import builtin_benchmarks, load_benchmark
from tabpfn_ext.datasets.loading import load_dataset
from tabpfn_ext.harness.builtin import register_frameworks
from tabpfn_ext.harness.definitions import Framework, Job

FRAMEWORKS = list(register_frameworks())
BOOSTED = next(each for each in FRAMEWORKS if each.name == "Boosted-TabPFN")


def test_the_definitions_carry_the_packages_version():
    assert {framework.version for framework in FRAMEWORKS} == {tabpfn_ext.__version__}


@pytest.mark.slow
def test_weights_that_change_during_a_run_are_refused(tmp_path):
    framework, file = FRAMEWORKS[0], tmp_path / "weights"
    file.write_text("first")
    prepared = framework.prepare(Job(framework.name, backbone=str(file)))
    file.write_text("the second")
    with pytest.raises(ValueError, match="has changed since this run began"):
        framework.build(Job(framework.name, files=prepared.files, columns=prepared.columns))


@pytest.mark.slow
def test_every_framework_runs_and_records_what_it_used(out, in_process):
    names = ",".join(framework.name for framework in FRAMEWORKS)
    output = run(names, "-t", "iris", "-f", 0, "--backbone", "mini", "--device", "cpu")

    rows = results(out).set_index("framework")
    assert len(rows) == len(FRAMEWORKS) and (rows["auc_ovr"] > 0.9).all()
    tabpfns = rows[rows.index.str.contains("TabPFN")]
    assert set(tabpfns["backbone"]) == {"mini"} and tabpfns["backbone_sha256"].nunique() == 1
    assert tabpfns[["precision", "n_estimators", "context_rows"]].notna().all(axis=None)
    ours = set(tabpfns["engine"].drop("TabPFN"))
    assert rows["engine"]["TabPFN"] == "stock" and len(ours) == 1
    assert f"engine {ours.pop()}" in output and rows["exit_layer"]["FullDepth-TabPFN"] == 12
    exits = rows.index.str.contains("EarlyExit")
    assert rows["exit_layer"][exits].notna().all()
    has_heads = exits | rows.index.isin(["Boosted-TabPFN", "Forest-TabPFN"])
    assert (rows["heads_sha256"].notna() == has_heads).all()
    assert "LE-TabPFN [mini]" in output and "LE-TabPFN [mini] localized on 0 of" in output
    assert "may be due to preprocessing. Subsampled-TabPFN" in " ".join(output.split())

    (task,) = load_benchmark("test", registered=builtin_benchmarks()).select(["iris"]).tasks
    table = load_dataset(task, None)
    train, test = table.split(0)
    model = tabpfn_ext.EarlyExitTabPFNClassifier(0.1, backbone="mini", device="cpu")
    model.fit(table.features.iloc[train], load_iris().target[train])
    (file,) = out.glob("earlyexit-tabpfn.*/predictions/iris/0/predictions.csv")
    expected = model.predict_proba(table.features.iloc[test])
    np.testing.assert_allclose(pd.read_csv(file).iloc[:, :3], expected, atol=1e-3)


@pytest.mark.slow
def test_every_framework_but_the_exits_takes_regression(out, in_process):
    Path("both.yaml").write_text(
        "- {name: iris, source: {sklearn: iris}}\n- {name: diabetes, source: {sklearn: diabetes}}\n"
    )
    exits = ["EarlyExit-TabPFN", "EarlyExit-TabPFN-auto", "FullDepth-TabPFN", "LE-EarlyExit-TabPFN"]
    others = [framework.name for framework in FRAMEWORKS if framework.name not in exits]
    run(",".join(others), "both.yaml", "-t", "diabetes", "-f", 0, "--backbone", "mini")
    output = run(",".join(exits), "both.yaml", "-f", 0, "--backbone", "mini")

    assert output.count("skips diabetes") == 4 and "Early exit has no rule for regression" in output
    rows = results(out).query("type == 'regression'")
    assert sorted(rows["framework"]) == sorted(others) and (rows["r2"] > 0.1).all()
    weights = tabpfn_ext.backbone_path("mini", task="regression").read_bytes()
    assert set(rows["backbone_sha256"].dropna()) == {hashlib.sha256(weights).hexdigest()}


@pytest.mark.slow
@pytest.mark.filterwarnings("always")
def test_auto_is_explained_once_and_then_holds_for_every_framework(out, in_process, monkeypatch):
    def unsteady(backbone, task):
        asked.append(backbone)
        if backbone == "auto":
            warnings.warn("The hub refused, so mini it is.", stacklevel=1)
        return resolve("mini", task)

    asked, resolve = [], locate.resolve_backbone
    monkeypatch.setattr(locate, "resolve_backbone", unsteady)
    output = run("Subsampled-TabPFN,LE-TabPFN", "-t", "iris", "-f", 0)
    assert asked.count("auto") == 1 and output.count("The hub refused") == 1


@pytest.mark.slow
def test_a_plugins_pipeline_gets_the_runs_backbone_heads_and_seed():
    def build(job):
        return make_pipeline(StandardScaler(), tabpfn_ext.EarlyExitTabPFNClassifier())

    framework, job = with_backbone(Framework("Mine", build)), Job("Mine", seed=7, backbone="mini")
    prepared = framework.prepare(job)
    params = framework.build(replace(job, **vars(prepared)))[-1].get_params()

    assert prepared.columns.keys() == {"backbone", "backbone_sha256", "heads_sha256", "heads_tasks"}
    assert params["backbone"] == str(tabpfn_ext.backbone_path("mini"))
    assert params["heads"] == prepared.files["heads"]
    assert params["random_state"] == 7 and params["progress"] is False


@pytest.mark.parametrize(("own", "used", "recorded"), [(None, 54, 60), (5, 5, None)])
def test_the_runs_time_limit_is_used_and_recorded_unless_the_user_gave_one(own, used, recorded):
    job = Job(BOOSTED.name, {"time_limit": own}, backbone="mini", max_runtime_seconds=60)
    assert BOOSTED.prepare(job).columns.get("max_runtime_seconds") == recorded
    assert BOOSTED.build(replace(job, time_limit=54)).time_limit == used


def test_a_forest_that_began_without_heads_stays_without(tmp_path):
    job = Job(BOOSTED.name, backbone=str(save_checkpoint(tmp_path / "new.ckpt", **TINY)))
    prepared = BOOSTED.prepare(job)
    assert list(prepared.files) == ["backbone"]  # Ray sends each of these to its nodes
    assert BOOSTED.build(replace(job, **vars(prepared))).heads is None


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_workers_pass_over_a_gpu_that_torch_has_no_kernels_for(device):
    cards = mock.Mock(side_effect=lambda gpu: (3, 5) if gpu == 0 else (8, 0))
    three = {"device_count": lambda: 3, "get_device_capability": cards}
    with pretend_gpu(), mock.patch.multiple("torch.cuda", **three):
        jobs = (Job(BOOSTED.name, device=device, worker=number) for number in range(3))
        assert [BOOSTED.build(job).device for job in jobs] == ["cuda:1", "cuda:2", "cuda:1"]


@pytest.mark.slow
def test_on_a_gpu_the_peak_memory_is_the_devices():
    framework = next(each for each in FRAMEWORKS if each.name == "Subsampled-TabPFN")
    job = Job(framework.name, backbone="mini", device="cuda")
    with pretend_gpu() as gpu:
        hardware = framework.load(replace(job, **vars(framework.prepare(job))))
        assert hardware.device == "cuda" and hardware.take_peak_mb() == gpu.peak / 2**20 > 0
