import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import StratifiedKFold

from tabpfn_ext import read_table
from tabpfn_ext.datasets.benchmarks import load_benchmark
from tabpfn_ext.datasets.loading import TableError, load_dataset

N = 300
RANDOM = np.random.default_rng(0)
NOISE = pd.DataFrame(RANDOM.normal(size=(N, 2)).round(3), columns=["a", "b"])
NOISE["label"] = np.repeat(["no", "yes"], N // 2)
WHO = RANDOM.integers(60, size=N)
VISITS = NOISE.assign(label=RANDOM.choice(["no", "yes"], 60)[WHO])


@pytest.fixture
def load(tmp_path):
    def load(frame, **options):
        frame.to_csv(tmp_path / "t.csv", index=False)
        (task,) = load_benchmark(str(tmp_path / "t.csv"), registered={}, **options).tasks
        return load_dataset(task, None)

    return load


def splits(table):
    return [table.split(fold) for fold in range(table.n_folds)]


def kept_apart(table, ids):
    ids = np.asarray(ids)[table.source_rows]
    return all(not set(ids[train]) & set(ids[test]) for train, test in splits(table))


def split_plainly(table):
    plain = StratifiedKFold(10, shuffle=True, random_state=0).split(table.labels, table.labels)
    return [test.tolist() for _, test in plain] == [test.tolist() for _, test in splits(table)]


COUNTERS = {
    "from 1": np.arange(N) + 1,
    "downwards": np.arange(N)[::-1],
    "shuffled": RANDOM.permutation(N),
    "in tens": 5000 + 10 * np.arange(N),
    "as floats": np.arange(N, dtype=float),
    "after filtering": np.sort(RANDOM.choice(4 * N, N, replace=False)),
    "with repeats": np.sort([*range(N - 3), 5, 80, 200]),
    "with a prefix": [f"S-{i:04}" for i in range(N)],
    "with gaps": [None, *range(N - 1)],
}
MEASURES = {
    "a sorted price": np.sort(RANDOM.integers(10**6, size=N)),
    "a dense count": RANDOM.integers(5 * N, size=N),
    "an age": np.sort(RANDOM.integers(18, 90, size=N)),
    "a month": np.arange(N) % 12,
    "a date": pd.date_range("2024-01-01", periods=N),
    "a date in digits": pd.date_range("2024-01-01", periods=N).strftime("%Y%m%d"),
    "a year": 1725 + np.arange(N),
    "an amount": [f"${100 + i}" for i in range(N)],
}


@pytest.mark.parametrize("name", COUNTERS)
def test_a_column_that_numbers_the_rows_is_left_out(load, name):
    table = load(NOISE.assign(v=COUNTERS[name]))
    assert list(table.features) == ["a", "b"]
    assert "only name the rows: 'v'. --keep restores" in " ".join(table.notes)


@pytest.mark.parametrize("name", MEASURES)
def test_a_measure_is_kept(load, name):
    table = load(NOISE.assign(v=MEASURES[name]))
    assert list(table.features) == ["a", "b", "v"]
    assert split_plainly(table)


@pytest.mark.parametrize("name", ["customer_id", "PatientID", "userid", "id_client", "Subject"])
def test_an_entitys_rows_share_a_fold(load, name):
    table = load(VISITS.assign(**{name: [f"c{who}" for who in WHO]}))
    assert list(table.features) == ["a", "b"]
    assert kept_apart(table, WHO)
    tested = [test for _, test in splits(table)]
    assert sorted(np.concatenate(tested)) == list(range(N))
    assert all(20 <= len(test) <= 40 and len(set(table.labels[test])) == 2 for test in tested)


def test_an_entity_is_found_without_a_telling_name(load):
    table = load(VISITS.assign(ref=1000 + 7 * WHO))
    assert kept_apart(table, WHO)
    assert "Rows with the same 'ref' stay in one fold (60 groups)." in table.notes
    assert split_plainly(load(NOISE.assign(age=WHO, label=WHO > 30)))


@pytest.mark.parametrize("is_entity", [True, False])
def test_a_number_that_follows_a_column_smoothly_marks_no_entity(load, is_entity):
    prices = np.random.default_rng(1).lognormal(size=60) if is_entity else 1.1 ** np.arange(60)
    table = load(NOISE.assign(size=WHO, label=prices[WHO]))
    assert table.type == "regression" and kept_apart(table, WHO) == is_entity


def test_a_subject_line_is_no_id(load):
    assert (
        "subject" in load(NOISE.assign(subject=[f"re: our call {w} today" for w in WHO])).features
    )


def test_long_ids_do_not_merge_and_rows_without_one_are_on_their_own(load):
    ids = np.where(np.arange(N) < 100, "", (10**18 + WHO).astype(str))
    table = load(VISITS.assign(customer_id=ids))
    assert f"({100 + len(set(WHO[100:]))} groups)" in table.notes[-1]


def test_ten_stores_are_a_category(load):
    table = load(NOISE.assign(store_id=WHO % 10))
    assert table.features["store_id"].cat.categories.tolist() == list("0123456789")
    assert split_plainly(table)


def test_two_kinds_of_id_are_both_respected_where_they_can_be(load):
    table = load(VISITS.assign(customer_id=WHO, household_id=WHO // 2))
    assert kept_apart(table, WHO // 2)
    crossed = load(VISITS.assign(customer_id=WHO, product_id=np.arange(N) % 40))
    assert kept_apart(crossed, WHO)
    assert "'product_id' may be in different folds" in crossed.notes[-1]


def test_group_names_a_column_or_turns_grouping_off(load):
    frame = VISITS.assign(customer_id=WHO, store=WHO % 4)
    by_store = load(frame, group="Store")
    assert (by_store.n_folds, list(by_store.features)) == (4, ["a", "b"])
    assert kept_apart(by_store, WHO % 4)
    ungrouped = load(frame, group="none")
    assert split_plainly(ungrouped)
    assert "customer_id" in ungrouped.features


def test_groups_hold_for_regression_and_past_unlabelled_rows(load):
    frame = NOISE.assign(customer_id=WHO, label=NOISE["a"].mask(np.arange(N) % 7 == 0) + WHO)
    table = load(frame)
    assert table.type == "regression"
    assert kept_apart(table, WHO)


@pytest.mark.parametrize("n_copies", [15, N])
def test_copies_share_a_fold_though_their_ids_differ(load, n_copies):
    original = [*range(N), *range(n_copies)]
    table = load(NOISE.iloc[original].assign(id=range(len(original))))
    assert kept_apart(table, original)


def test_coarse_tables_split_as_any_other(load):
    party = RANDOM.random((N, 1)) < 0.5
    votes = pd.DataFrame(party ^ (RANDOM.random((N, 16)) < 0.1)).add_prefix("vote")
    one_hot = pd.get_dummies(WHO % 25, prefix="level")
    for features in (votes, one_hot, NOISE[["a", "b"]].round()):
        assert features.duplicated().any()
        assert split_plainly(load(features.assign(label=NOISE["label"])))
    assert split_plainly(load(load_iris(as_frame=True).frame))


@pytest.mark.parametrize("written", ["{:%d/%m/%Y}", "{:%Y%m%d}", "{:%Y-%m}"])
def test_time_trains_on_the_past(load, written):
    days = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(WHO * 31, "D"))
    table = load(NOISE.assign(day=days.map(written.format)), time="day")
    assert table.n_folds == 10
    for train, test in splits(table):
        assert sorted(train) == np.flatnonzero(days < days[test].min()).tolist()
    assert days[table.split(9)[1]].max() == days.max()


def test_time_with_a_group_keeps_both(load):
    table = load(VISITS.assign(who=WHO, step=range(N)), time="step", group="who")
    assert kept_apart(table, WHO)
    assert all(train.max() < test.min() for train, test in splits(table))


def test_a_dropped_column_is_not_even_read(load):
    frame = NOISE.assign(when=["01/02/2024", "03/04/2024"] * (N // 2))
    assert list(load(frame, drop=["When", "b"]).features) == ["a"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "stor"}, "Did you mean 'store'"),
        ({"group": "store"}, "in one group"),
        ({"drop": ["label"]}, "Unknown column to drop"),
        ({"time": "store"}, "the same 'store'"),
        ({"time": "day"}, "a date or a number in every row, but line 2"),
    ],
)
def test_options_that_cannot_work_are_refused(load, options, message):
    with pytest.raises(TableError, match=message):
        load(NOISE.assign(store=1, day=[None, *range(N - 1)]), **options)


def test_read_table_gives_the_runs_features_with_the_ids_as_index(load, tmp_path):
    table = load(VISITS.assign(customer_id=WHO, city=np.array(["x", "y"])[WHO % 2]))
    frame = read_table(tmp_path / "t.csv")
    assert frame.index.tolist() == list(map(str, WHO))
    assert frame.pop("label").tolist() == VISITS["label"].tolist()
    pd.testing.assert_frame_equal(frame.reset_index(drop=True), table.features)


def test_groups_are_entities_and_not_copies(load):
    groups = load(VISITS.assign(customer_id=WHO)).groups
    np.testing.assert_array_equal(groups[:, None] == groups, WHO[:, None] == WHO)
    assert load(pd.concat([NOISE, NOISE])).groups is None


def test_keep_restores_a_column_and_folds_sets_their_number(load):
    table = load(NOISE.assign(v=range(N)), keep=["V"], folds=3)
    assert (list(table.features), table.n_folds) == (["a", "b", "v"], 3)


@pytest.mark.parametrize(
    ("name", "values"), [("dose", 5 * np.arange(N)), ("Week no.", np.arange(N))]
)
def test_steps_of_an_amount_or_of_time_are_no_row_numbers(load, name, values):
    assert name in load(NOISE.assign(**{name: values}, label=values + NOISE["a"])).features


@pytest.mark.parametrize("rows_each", [2, 11, 60])
@pytest.mark.parametrize(("name", "n"), [("Kundennummer", 60), ("cust_num", 6), ("idCliente", 30)])
def test_entities_share_a_fold_at_any_group_size(load, name, n, rows_each):
    random, who = np.random.default_rng(0), np.repeat(np.arange(n), rows_each)
    frame = pd.DataFrame({name: 1000 + who, "a": random.normal(size=len(who))})
    table = load(frame.assign(label=random.permutation(np.arange(n) % 2)[who]))
    assert kept_apart(table, who)
    assert table.groups.tolist() == who.tolist()


@pytest.mark.parametrize("copies", [11, 60])
def test_copies_share_a_fold_however_many(load, copies):
    original = np.tile(np.arange(0, N, 3), copies)
    table = load(NOISE.iloc[original])
    assert kept_apart(table, original) and table.groups is None


def test_a_measurement_that_a_few_rows_share_is_no_entity(load):
    """As in a machine's log, where a reading now and then stays the same for a while."""
    random = np.random.default_rng(0)
    spell = np.repeat(np.arange(N), np.where(random.random(N) < 0.2, 4, 1))[:N]
    readings = NOISE.assign(
        cpu=random.random(N).round(5)[spell], label=random.random(N)[spell] > 0.5
    )
    assert split_plainly(load(readings))


def test_keep_makes_an_id_an_ordinary_category(load):
    table = load(NOISE.assign(store_id=WHO), keep=["store_id"])
    assert table.features["store_id"].dtype == "category"
    assert split_plainly(table) and table.groups is None
