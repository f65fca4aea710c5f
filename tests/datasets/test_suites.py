import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from tabpfn_ext.datasets.benchmarks import builtin_benchmarks, load_benchmark
from tabpfn_ext.datasets.constraints import Constraint, load_constraint
from tabpfn_ext.datasets.tasks import FileSource, OpenMLSource
from tabpfn_ext.datasets.yaml_files import MAX_YAML_BYTES


def builtin(name, **options):
    return load_benchmark(name, registered=builtin_benchmarks(), **options)


@pytest.fixture
def suite(tmp_path):
    def load(text):
        (tmp_path / "mine.yaml").write_text(text, encoding="utf-8")
        return builtin(str(tmp_path / "mine.yaml"))

    return load


def test_builtin_suites():
    suites = {name: builtin(name.upper()) for name in builtin_benchmarks()}
    assert all(name == suite.name for name, suite in suites.items())
    tasks = [task for suite in suites.values() for task in suite.tasks]
    assert len({task.id for task in tasks}) == len({task.fold_dir for task in tasks}) == len(tasks)
    assert pickle.loads(pickle.dumps(tasks)) == tasks


def test_listing_suites_imports_nothing_heavy():
    code = (
        "import sys, tabpfn_ext.datasets.constraints;"
        "print({'numpy', 'pandas', 'sklearn', 'openml', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_select_ignores_case_and_repeats():
    chosen = builtin("pmlbmini").select(["spect", "Sonar", "SPECT"])
    assert [task.name for task in chosen.tasks] == ["SPECT", "sonar"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: builtin("pmlbmni"), "Did you mean 'pmlbmini'"),
        (
            lambda: builtin("zzz"),
            "Choose from: large, localization, pmlbmini, regression, tabarena",
        ),
        (lambda: builtin("absent.csv"), "no file absent.csv"),
        (lambda: builtin("openml/t/iris"), "openml/t/N"),
        (lambda: builtin("test", target="y"), "--target is for a table's file"),
        (lambda: builtin("large").select(["fonem"]), "Did you mean 'phoneme'"),
        (lambda: load_constraint("1h8"), "Did you mean '1h8c'"),
    ],
)
def test_mistakes_get_advice(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_constraints():
    assert load_constraint(None) == Constraint("default", 10, None, None, requires_gpu=False)
    assert load_constraint("GPU") == Constraint("gpu", 10, None, None, requires_gpu=True)
    assert load_constraint("test") == Constraint("test", 2, 600, 4, requires_gpu=False)


def test_a_suite_in_amlbs_format(suite, tmp_path):
    first, second = suite("""
- {name: __defaults__, folds: 5, metric: acc}
- {name: skipped, enabled: false}
- {name: 007, openml_task_id: 59, folds: '3', description: ignored}
- name: own
  metric: [auc, logloss]
  dataset: {path: data/own.csv, target: no}
""").tasks
    assert (first.name, first.id, first.source) == ("007", "openml.org/t/59", OpenMLSource(59))
    assert (first.folds, first.metrics) == (3, ("acc",))
    assert (second.folds, second.metrics) == (5, ("auc", "logloss"))
    assert (second.source, second.target) == (FileSource((tmp_path / "data/own.csv",)), "no")


def test_how_to_split_may_stand_in_the_task_its_dataset_or_its_source(suite):
    tasks = suite("""
- {name: a, dataset: a.csv, group: who, time: day, drop: note, type: regression}
- {name: b, dataset: {path: a.csv, group: who, time: day, drop: [note], type: regression}}
- {name: c, source: {file: a.csv, group: who, time: day, drop: note, type: regression}}
""").tasks
    settings = {(task.group, task.time, task.drop, task.type) for task in tasks}
    assert settings == {("who", "day", ("note",), "regression")}


def test_folder_names_stay_inside_and_apart(suite):
    names = ["..", ".", "../../x", "/etc/x", "a/b", "a_b", "A:B", "é" * 300, "é" * 301]
    tasks = suite("".join(f"- {{name: '{name}', openml_task_id: 1}}\n" for name in names)).tasks
    folders = [task.folder_name for task in tasks]
    assert len({folder.casefold() for folder in folders}) == len(names)
    for folder in folders:
        assert (Path.cwd() / folder).resolve().parent == Path.cwd().resolve()
        assert len(folder.encode()) < 255


def doubling(template):
    return "- &a0 {k: v}\n" + "".join(template.format(n=n + 1, m=n) for n in range(201))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "list of tasks"),
        ("name: a", "list of tasks"),
        ("- {name: a, enabled: no}", "no enabled task"),
        ("- {openml_task_id: 1}", "entry 1: `name` is missing"),
        ("- {name: a}", "needs `openml_task_id`"),
        ("- {name: a, openml_task_id: 1}\n- {name: A, openml_task_id: 2}", "used twice"),
        ("- name: a\n  openml_task_id: 1\n  name: b", "line 3.*repeated"),
        ("- name: a\n\tfolds: 1", r"line 2: .* and '\\tfolds"),
        ("- {name: a, openml_task_id: 1, fold: 3}", "Did you mean 'folds'"),
        ("- {name: a, dataset: {path: a.csv, taget: y}}", "Did you mean 'target'"),
        ("- {name: a, source: {sklearn: iriss}}", "Did you mean 'iris'"),
        ("- {name: a, openml_task_id: 1, folds: 0}", "`folds`.*greater than 0"),
        ("- {name: a, openml_task_id: 1, folds: 1000000}", "`folds`.*less than or equal to 100"),
        ("- {name: a, dataset: {path: a.csv, type: regresion}}", "Did you mean 'regression'"),
        ("- {name: a, dataset: a.csv, split: time}", "Unknown key 'split'"),
        ("- {name: a, dataset: {path: a.csv, stratify: no}}", "Unknown key 'stratify'"),
        ("- {name: __defaults__, seed: 1}\n- {name: a, dataset: a.csv}", "entry 1.*'seed'"),
        ("- {name: a, dataset: a.csv, enabled: maybe}", "`enabled`"),
        ("- !!python/object/apply:builtins.print [ran]", "could not determine a constructor"),
        pytest.param("#" * (MAX_YAML_BYTES + 1), "larger than the limit", id="large"),
        pytest.param("- " * 5000, "nested too deeply", id="deep"),
        pytest.param(
            doubling("- &a{n} {{<<: [*a{m}, *a{m}], k{n}: v}}\n"), "200 keys", id="merges"
        ),
        pytest.param(doubling("- &a{n} {{name: [*a{m}, *a{m}]}}\n"), "entry 1", id="aliases"),
    ],
)
def test_a_bad_suite_is_refused_by_cause(suite, text, message):
    with pytest.raises(ValueError, match=message):
        suite(text)
