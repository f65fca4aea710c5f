import threading
from pathlib import Path

import numpy as np
import openml
import pytest
from datasets.openml_stand_in import StandIn, api_error

from tabpfn_ext.amlb.inputs import write_folds
from tabpfn_ext.datasets import limits, openml_client, openml_tables
from tabpfn_ext.datasets.benchmarks import TaskSpec, builtin_benchmarks, load_benchmark
from tabpfn_ext.datasets.loading import OutageError, TableError, load_dataset
from tabpfn_ext.datasets.table_files import read_whole
from tabpfn_ext.datasets.tasks import OpenMLSource

CASES = Path(__file__).with_name("cases")
N_ROWS = 24
ARFF = (
    "% a comment\n@relation r\n@attribute row numeric\n@attribute note string\n"
    "@attribute x real\n@attribute colour {red,'dark blue'}\n@attribute class {yes,no}\n@data\n"
) + "".join(
    f"{i},n{i},{i / 8},{['red', repr('dark blue'), '?'][i % 3]},{['yes', 'no'][i % 2]}\n"
    for i in range(N_ROWS)
)
FOLDS = [list(range(start, start + 8)) for start in (16, 0, 8)]
BAD_GATEWAY = (502, "<html><body>Bad Gateway</body></html>")


@pytest.fixture
def server(tmp_path, monkeypatch):
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(openml.config, "server", f"{server.url}/api/v1/xml")
        monkeypatch.setattr(openml.config, "apikey", "")
        monkeypatch.setattr(openml.config, "_root_cache_directory", tmp_path)
        monkeypatch.setattr(openml_client, "PAUSE_SECONDS", (0,) * len(openml_client.PAUSE_SECONDS))
        monkeypatch.setattr(openml_client, "_outage_until", 0.0)
        server.add_dataset(7, "table", ARFF, row_id_attribute="row", ignore_attribute="note")
        server.add_task(70, 7, [FOLDS, FOLDS[::-1]], N_ROWS)
        yield server
        server.closing.set()
        server.shutdown()


def load(**source):
    return load_dataset(TaskSpec("table", "id", "suite", OpenMLSource(**source)), None)


def test_a_task_gives_its_table_and_the_folds_of_its_first_repeat(server):
    table = load(task_id=70, data_id=7)
    assert list(table.features) == ["x", "colour"]
    np.testing.assert_array_equal(table.features["x"], np.arange(N_ROWS) / 8)
    assert table.features["colour"].cat.codes[:3].tolist() == [1, 0, -1]
    assert [table.classes[code] for code in table.labels[:2]] == ["yes", "no"]
    assert [table.split(fold)[1].tolist() for fold in range(table.n_folds)] == FOLDS
    assert table.split(0)[0].tolist() == list(range(16))


def test_a_cached_task_needs_no_request(server):
    first = load(task_id=70)
    server.requests.clear()
    assert load(task_id=70).fingerprint(1) == first.fingerprint(1)
    assert server.requests == []


def test_a_numeric_target_of_a_dataset_without_a_task_gives_classes(server):
    arff = "@relation r\n@attribute x real\n@attribute num real\n@data\n" + "1,0\n2,1\n" * 10
    server.add_dataset(231, "hungarian", arff, target="num")
    suite = load_benchmark("pmlbmini", registered=builtin_benchmarks())
    table = load_dataset(suite.select(["hungarian"]).tasks[0], None)
    assert (table.classes, table.n_folds) == (("0", "1"), 10)


def test_a_task_on_another_dataset_is_not_used(server):
    server.add_dataset(8, "other", ARFF.replace(",0.125,", ",99,"))
    table = load(task_id=70, data_id=8)
    assert (table.features["x"][1], table.n_folds) == (99, 10)
    assert "on dataset 7, not 8" in table.notes[0]


def test_addresses_name_tasks_and_need_no_offline_copy(server, tmp_path):
    server.add_task(71, 7, [FOLDS], N_ROWS)
    server.add_task(72, 7, [FOLDS], N_ROWS, name="../other")
    server.add_suite(5, [72, 70, 71])
    suite = load_benchmark("openml/s/5", registered={})
    assert [task.folder_name for task in suite.tasks] == ["_._other", "table_70", "table_71"]
    (task,) = load_benchmark("openml/t/70", registered={}).tasks
    assert (task.name, task.id) == ("table", "openml.org/t/70")
    assert load_dataset(task, tmp_path / "no copies here").n_folds == 3


def test_the_task_says_whether_it_is_regression(server):
    rows = "".join(f"{i},{i % 3}\n" for i in range(N_ROWS))
    server.add_dataset(
        8, "counts", f"@relation r\n@attribute x real\n@attribute class real\n@data\n{rows}"
    )
    server.add_task(73, 8, [FOLDS], N_ROWS, task_type=2)
    server.add_task(74, 8, [FOLDS], N_ROWS)
    table = load(task_id=73)
    assert (table.type, table.labels[:3].tolist()) == ("regression", [0, 1, 2])
    assert [table.split(fold)[1].tolist() for fold in range(table.n_folds)] == FOLDS
    assert load(task_id=74).type == "multiclass"


def test_refusals_are_not_retried(server):
    server.faults["data/9"] = [api_error(112, "No access granted")]
    with pytest.raises(TableError, match="No access granted"):
        load(data_id=9)
    with pytest.raises(TableError, match="Unknown task"):
        load(task_id=404)
    with pytest.raises(ValueError, match="Unknown study"):
        load_benchmark("openml/s/404", registered={})
    assert server.requests == ["data/9", "task/404", "study/404"]


@pytest.mark.parametrize(
    ("path", "fault"),
    [
        ("task/70", api_error(107, "Database connection error")),
        ("task/70", BAD_GATEWAY),
        ("data/7", (503, "Service Unavailable")),
        ("data/7", "hang up"),
        ("data/7", (200, "<html>Please sign in</html>")),
        ("task/70", (200, "<html>Please sign in</html>")),
        ("files/7", (200, ARFF[:-40])),
        pytest.param("splits/70", "stall", marks=pytest.mark.slow),
    ],
)
def test_a_passing_fault_is_retried(server, monkeypatch, path, fault):
    if fault == "stall":
        monkeypatch.setattr(openml_client, "TIMEOUT_SECONDS", (5, 0.5))
    server.faults[path] = [fault, fault]
    assert len(load(task_id=70).labels) == N_ROWS
    assert not server.faults[path]


def test_an_outage_has_one_message_and_cached_tables_still_load(server, monkeypatch):
    load(task_id=70)
    server.down_for, messages = 1000, set()
    for data_id in range(100, 134):
        with pytest.raises(OutageError, match=r"unreachable.*-i or TABPFN_EXT_DATA") as caught:
            load(data_id=data_id)
        messages.add(str(caught.value))
        assert load(task_id=70).n_folds == 3
    assert len(messages) == 1
    assert "data/101" not in server.requests

    monkeypatch.setattr(openml_client, "_outage_until", 0.0)
    server.down_for = 0
    server.add_dataset(8, "other", ARFF)
    assert len(load(data_id=8).labels) == N_ROWS


def test_a_short_outage_costs_no_table(server):
    server.down_for = 10
    assert load(task_id=70).n_folds == 3


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ((412, "failed to perform action generate_folds"), "refused.*generate_folds"),
        ((200, "failed to perform action generate_folds"), "folds of OpenML task .* damaged"),
        (BAD_GATEWAY, "keeps failing.*502"),
        ("hang up", "keeps failing"),
    ],
)
def test_one_tables_trouble_costs_that_table_alone(server, fault, message):
    for task_id in (71, 72, 73):
        server.add_task(task_id, 7, [FOLDS], N_ROWS)
        server.faults[f"splits/{task_id}"] = [fault] * 20
        with pytest.raises(TableError, match=message) as caught:
            load(task_id=task_id)
        assert not isinstance(caught.value, OutageError)
    assert load(task_id=70).n_folds == 3
    server.faults.clear()
    assert load(task_id=71).n_folds == 3  # no error page was cached


def test_parquet_comes_first_and_gives_the_same_table(server, tmp_path):
    from_arff = load(task_id=70)
    (arff,) = tmp_path.rglob("dataset.arff")
    server.pages["bucket/7.pq"] = read_whole(arff).to_parquet(index=False)
    server.faults["files/7"] = [BAD_GATEWAY] * 20
    arff.unlink()
    server.requests.clear()
    assert load(task_id=70).fingerprint(0) == from_arff.fingerprint(0)
    assert server.requests == ["bucket/7.pq"]
    # The client itself finds our download in its cache.
    assert openml.datasets.get_dataset(7, download_data=True).parquet_file.endswith("dataset_7.pq")
    assert server.requests == ["bucket/7.pq"]


@pytest.mark.parametrize("fault", [BAD_GATEWAY, (403, "AccessDenied"), (200, "half"), "hang up"])
def test_arff_stands_in_for_parquet(server, fault):
    server.faults["bucket/7.pq"] = [fault]
    assert len(load(data_id=7).labels) == N_ROWS
    assert server.requests == ["data/7", "bucket/7.pq", "files/7"]


def test_date_attributes_are_dates(server):
    server.add_dataset(8, "dated", (CASES / "declared_date_format.arff").read_text())
    assert load(data_id=8).features["t"].dt.month.tolist() == [2, 3, 4, 5]


def test_half_written_cache_files_are_never_used(server, tmp_path):
    whole = load(task_id=70).fingerprint(2)
    (dataset,), (splits,) = tmp_path.rglob("dataset.arff"), tmp_path.rglob("datasplits.arff")
    dataset.write_text("".join(ARFF.splitlines(keepends=True)[:-3]))
    splits.write_text("".join(splits.read_text().splitlines(keepends=True)[:70]))
    (parsed,) = tmp_path.rglob("*.npy")
    parsed.write_bytes(parsed.read_bytes()[:-9])
    assert load(task_id=70).fingerprint(2) == whole


def test_splits_may_be_longer_than_a_table_and_are_parsed_once(server, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", N_ROWS)
    monkeypatch.setattr(openml_tables, "CHUNK_CELLS", 50)
    first = load(task_id=70)
    assert [first.split(fold)[1].tolist() for fold in range(3)] == FOLDS
    monkeypatch.delattr(openml_tables, "_parse_splits")
    assert load(task_id=70).fingerprint(2) == first.fingerprint(2)


def test_folds_that_do_not_suit_the_table_are_refused(server):
    server.add_task(71, 7, [FOLDS], N_ROWS + 1)
    with pytest.raises(TableError, match="beyond the table's 24"):
        load(task_id=71)
    server.pages["splits/70"] = server.pages["splits/70"].replace("TEST,16,0,0", "TEST,15,0,0")
    with pytest.raises(TableError, match="damaged"):  # row 15 would be on both sides
        load(task_id=70)


@pytest.mark.slow
def test_tabarena_runs_each_tasks_first_repeat_under_both_hosts(server, tmp_path):
    tasks = load_benchmark("tabarena", registered=builtin_benchmarks()).tasks
    assert len(tasks) == 51
    for task in tasks:
        n_labels = {"binary": 2, "multiclass": 3, "regression": N_ROWS}[task.type]
        rows = "".join(f"{i / 8},{i % n_labels}\n" for i in range(N_ROWS))
        arff = f"@relation r\n@attribute x real\n@attribute class real\n@data\n{rows}"
        server.add_dataset(task.source.data_id, task.name, arff)
        ids, kind = (task.source.task_id, task.source.data_id), 1 + (task.type == "regression")
        server.add_task(*ids, [FOLDS, FOLDS[::-1], FOLDS[::-1]], N_ROWS, task_type=kind)
        table = load_dataset(task, None)
        assert (table.type, table.notes) == (task.type, ())
        assert [table.split(fold)[1].tolist() for fold in range(task.folds)] == FOLDS
    write_folds(tasks[0], None, tmp_path)
    assert len(list(tmp_path.glob(f"amlb-tabpfn/tabarena/{tasks[0].name}/*.arff"))) == 6
