import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import config_context
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from tabpfn_ext.datasets.benchmarks import load_benchmark
from tabpfn_ext.datasets.loading import load_dataset
from tabpfn_ext.tables.encoding import TableCleaner, TableEncoder
from tabpfn_ext.tables.typer import Dates, Numbers


def table(values):
    return pd.DataFrame({"x": values})


def encode(training, later=None):
    encoder = pickle.loads(pickle.dumps(TableEncoder().fit(table(training))))
    return encoder.transform(table(training if later is None else later)).squeeze()


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1,543.38", "($2.00)", "?", "3"], [1543.38, -2, np.nan, 3]),
        (["R$ 1,50", "-R$ 2,25"], [1.5, -2.25]),
        (["12 EUR", "7"], [12, 7]),
        (["-3.5 °C", "20 °C", "n/a"], [-3.5, 20, np.nan]),
        (["1 day", "2 days", "10 days"], [1, 2, 10]),
        (["1e3", "2e3", "1E-2"], [1000, 2000, 0.01]),
        (["1,250", "999", "12,34,567"], [1250, 999, 1234567]),
        ([1.125, "2", None, 3], [1.125, 2, np.nan, 3]),
        (["12.3%", "0.5", "150 %"], [0.123, 0.5, 1.5]),
        (["9:05 PM", "00:00:07", "30:00"], [75_900, 7, 108_000]),
        (["9:05 p.m.", "21h05"], [75_900, 75_900]),
        (["1\u2007250.5", "\u200e\u20133", "n.a.", "--"], [1250.5, -3, np.nan, np.nan]),
        (["1.5 (p)", "2.5 ep", "3.5[1]", "4.5 E", "5.5"], [1.5, 2.5, 3.5, 4.5, 5.5]),
        (["70 m2", "85.5 m2"], [70, 85.5]),
        (["TRUE", "false", ""], [1, 0, np.nan]),
    ],
)
def test_numbers_written_as_text(cells, numbers):
    np.testing.assert_array_equal(encode(pd.Series(cells, dtype=object)), numbers)


@pytest.mark.parametrize(
    "cells",
    [
        ["ward 7", "ward 9"],
        ["1st", "2nd", "3rd"],
        ["1A", "1B", "2A", "2B"],
        ["None", "Low"],
        ["Junior 2020", "Market 2021"],
    ],
)
def test_names_with_digits_are_categories(cells):
    assert TableEncoder().fit(table(cells * 3)).categories_[0].tolist() == sorted(cells)


@pytest.mark.parametrize(
    "form",
    ["%b %Y", "%m/%Y", "%d%b%Y", "%A, %B %d, %Y", "%dst %B %Y", "%d. %m. %Y", "%Y年%m月%d日"],
)
def test_dates_written_as_text(form):
    dates = pd.date_range("2022-01-01", periods=30, freq="MS")
    np.testing.assert_array_equal(encode([day.strftime(form) for day in dates]), encode(dates))


def test_digits_in_an_unknown_form_become_text_with_a_word():
    with pytest.warns(UserWarning, match="Read as text.*'1990-Q1' in row 0"):
        encode([f"{1990 + i // 4}-Q{i % 4 + 1}" for i in range(60)])


@pytest.mark.slow
def test_many_levels_are_a_category_if_they_repeat():
    names = [f"town {i} north" for i in range(300)]
    assert len(TableEncoder().fit(table(names * 3)).categories_[0]) == 300
    assert not TableEncoder().fit(table(names + ["ok"] * 400)).categories_


def test_each_of_many_levels_gets_a_vector_beside_its_code():
    names = [f"town {i} north" for i in range(50)]
    first, again, other, *absent = encode(names * 2, [names[0], names[0], names[1], "new", None])
    assert first.tolist() == again.tolist()
    assert (first != other).tolist() == [True] * 9
    np.testing.assert_array_equal(absent, [[np.nan] + [0] * 8] * 2)
    assert encode(names[:40] * 2).ndim == 1


@pytest.mark.parametrize(
    ("cells", "strays"),
    [
        (range(10_001, 90_000, 37), ["No home", "73132-1531", "o2465", "1 & 2", "a", "b", "c"]),
        ([1, 2, 3] * 40, ["x", "y", "three"]),
        ([f"{i} kg" for i in range(9)], ["3 lb"]),
        ([f"{i}k" for i in range(9)], ["300"]),
        ([f"{i}%" for i in range(9)], ["7"]),
        ([f"{i}:30" for i in range(9)], ["late"]),
        ([f"2024-02-0{i + 1}" for i in range(9)], ["2024-02-31"]),
    ],
)
def test_strays_in_training_are_missing_counted_and_shown(cells, strays):
    cells = [*map(str, cells)]
    with pytest.warns(UserWarning, match=f"{strays[0]!r} in row {len(cells)}.*: {len(strays)} of"):
        encoded = encode(cells + strays)
    np.testing.assert_array_equal(encoded, encode(cells + [None] * len(strays)))


@pytest.mark.filterwarnings("ignore:Column 'x'")
def test_a_later_stray_is_missing_only_if_training_had_strays_too():
    numbers = [*map(str, np.arange(30) / 7)]
    with pytest.raises(ValueError, match="'x' has 'about 3' in row 0, which is not a number"):
        encode(numbers, ["about 3"])
    assert np.isnan(encode([*numbers, "unknown"], ["about 3"]))
    with pytest.raises(ValueError, match="'2,5' in row 0"):  # another format, not a stray
        encode([*numbers, "unknown"], ["2,5"])


def test_one_placeholder_does_not_make_words_numbers():
    assert len(TableEncoder().fit(table(["0"] * 99 + ["Ford", "Fiat"])).categories_[0]) == 3


@pytest.mark.parametrize(
    ("training", "later"), [(["10%", "35%"], [10.0]), (["10%", "35%"], ["10"]), ([10, 35], ["10%"])]
)
def test_percents_on_another_scale_are_refused(training, later):
    with pytest.raises(ValueError, match="Column 'x'"):
        encode(training, later)


HOURS = pd.date_range("2024-01-01", periods=30, freq="h", tz="America/New_York")


@pytest.mark.parametrize(
    "store", [lambda t: t, lambda t: t.astype(str), lambda t: t.astype(object)]
)
def test_a_time_zone_on_one_side_only_is_refused(store):
    zoned, plain = store(HOURS), store(HOURS.tz_localize(None))
    np.testing.assert_array_equal(
        encode(zoned, store(HOURS.tz_convert("Asia/Tokyo"))), encode(HOURS)
    )
    for training, later in ((zoned, plain), (plain, zoned), (HOURS, plain[:1])):
        with pytest.raises(ValueError, match=r"Column 'x' .* time zone, unlike the training rows"):
            encode(training, later)


def test_levels_that_were_all_replaced_are_named_but_a_new_one_is_not():
    cities = ["Paris", "Berlin", "Rome"] * 9
    np.testing.assert_array_equal(encode(cities, ["PARIS", "berlin", "Lyon"]), [1, 0, np.nan])
    assert np.isnan(encode(cities, ["Lyon"]))
    with pytest.warns(UserWarning, match="'x' has none of the training rows' categories"):
        assert np.isnan(encode(cities, ["FR", "DE", "IT"])).all()
    stores = [f"store {i}" for i in range(40)]
    with pytest.warns(UserWarning, match="'x' has none"):
        assert np.isnan(encode(stores[:20] * 3, stores[20:])).all()


@pytest.mark.filterwarnings("ignore:Column 'x' has none")
@pytest.mark.parametrize(("sizes", "folds"), [([9] * 4, 2), ([30, 30, 6, 6, 6, 6], 3)])
def test_grouped_folds_run_though_their_few_entities_are_all_new(sizes, folds):
    stores = np.repeat([*"abcdef"[: len(sizes)]], sizes)
    labels = np.arange(len(stores)) % 2
    model = make_pipeline(TableEncoder(), DecisionTreeClassifier())
    features = table(stores).assign(telling=labels)
    scores = cross_val_score(model, features, labels, groups=stores, cv=GroupKFold(folds))
    assert scores.tolist() == [1] * folds


PIECES = st.sampled_from([*"0123456789" * 2, *".,' -+e%$(:", "000", "kg", "nan", "inf"])
DATES = st.from_regex(
    r"2024-[01][0-3]-[0-3][01]([ T][0-2]4:[0-6]0(:59(\.5)?)?(Z|\+02:00)?)?", fullmatch=True
)
KINDS = [Numbers(unit, mark) for unit in ("", "%", "$", "kg") for mark in ".,"]


@pytest.mark.slow
@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(st.lists(PIECES, max_size=6).map("".join) | DATES)
def test_a_cell_reads_the_same_alone_and_in_bulk(cell):
    for kind in [*KINDS, Dates(zoned=False), Dates(zoned=True)]:
        (alone, strays), (bulk, bulk_strays) = (kind.parse(pd.Series([cell] * n)) for n in (1, 50))
        np.testing.assert_array_equal(bulk[:1], alone)
        assert bulk_strays == strays


FORMS = {
    "integers": lambda v: pd.Series(v),
    "floats": lambda v: pd.Series(v, dtype=float),
    "nullable": lambda v: pd.Series(v, dtype="Int64"),
    "text": lambda v: pd.Series(v).astype(str),
    "text of floats": lambda v: pd.Series(v, dtype=float).astype(str),
    "mixed": lambda v: pd.Series([str(v[0]), *v[1:]], dtype=object),
    "category": lambda v: pd.Categorical(v),
    "category of text": lambda v: pd.Categorical(map(str, v)),
    "category of float32": lambda v: pd.Categorical(np.float32(v)),
}


@pytest.mark.parametrize("trained", FORMS)
def test_a_value_keeps_its_meaning_when_its_type_drifts(trained):
    values = [1, 2, 10, 2, 1, 10]
    expected = encode(FORMS[trained](values))
    assert len(set(expected)) == 3
    for later in FORMS.values():
        np.testing.assert_array_equal(encode(FORMS[trained](values), later(values)), expected)


@pytest.mark.parametrize(
    ("training", "later", "codes"),
    [
        (pd.Categorical([0.1, 0.2]), np.float32([0.2, 0.1, 0.3]), [1, 0, np.nan]),
        (pd.Categorical(np.float32([0.1, 0.2])), [0.2, 0.1], [1, 0]),
        (pd.Categorical([20240101, 7]), np.float32([20240101, 7]), [1, 0]),
        (pd.Categorical([2**24, 7]), [2**24 + 1, 7], [np.nan, 0]),
        (pd.Categorical(["01", "02"]), [2, 1], [1, 0]),
        (pd.Categorical(["01", "001"]), ["01", 1], [1, np.nan]),
        (pd.Categorical([True, False]), ["true", "False"], [1, 0]),
        (["1", "2", "other", "more"] * 2, [2.0, 1.0, np.nan], [1, 0, np.nan]),
        (["a", "b"], [" b ", "a"], [1, 0]),
    ],
)
def test_a_level_is_recognised_in_other_forms(training, later, codes):
    np.testing.assert_array_equal(encode(training, later), codes)


@pytest.mark.filterwarnings("ignore:Column 'x'")
def test_an_unseen_word_among_digit_codes_is_unknown():
    for codes in (["10", "20", "30"], [str(code) for code in range(10001, 10500, 7)]):
        np.testing.assert_array_equal(encode(codes, [codes[1], "other"]), [int(codes[1]), np.nan])
    with pytest.raises(ValueError, match="'12,5' in row 1"):
        encode(["10", "20"], ["10", "12,5"])
    training = table(pd.Categorical([10, 20]))
    (known,), (later,) = map(TableCleaner(training), (training, table(["20", "other", None])))
    np.testing.assert_array_equal(later.codes(known.categories(), unknown=-1), [1, -1, np.nan])


def test_dates_keep_the_training_rows_order_and_century():
    written = [f"25/12/{year % 100:02}" for year in range(1950, 2003, 2)]
    dates = pd.to_datetime([f"{year}-12-25" for year in range(1950, 2003, 2)])
    expected = encode(dates, pd.to_datetime(["1945-02-01", "2010-04-03"]))
    np.testing.assert_array_equal(encode(written, ["01/02/45", "03/04/10"]), expected)
    np.testing.assert_array_equal(encode(dates, ["1945-02-01", "3 Apr 2010"]), expected)


@pytest.mark.slow
def test_text_and_dates_work_under_pandas_output():
    frame = table([f"remark {i} of many" for i in range(60)])
    frame["day"] = pd.date_range("2024-01-01", periods=60)
    with config_context(transform_output="pandas"):
        encoded = TableEncoder().fit(frame).transform(frame)
    np.testing.assert_array_equal(encoded, TableEncoder().fit_transform(frame))


def random_table(random, rows):
    """Columns of every kind, as a DataFrame holds them before or after `pd.read_csv`."""
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(900, size=rows), "D")
    amounts = random.lognormal(7, 1, rows)
    words = np.array(["late", "broken", "screen", "fine", "box", "thanks", "slow", "refund"])
    columns = [
        random.normal(size=rows),
        random.integers(5, size=rows),
        random.integers(5, size=rows).astype(str),
        random.random(rows) < 0.5,
        days,
        days.strftime("%d/%m/%Y"),
        [f"${amount:,.2f}" for amount in amounts],
        [f"{amount:.1f} kg" for amount in amounts],
        np.where(random.random(rows) < 0.1, "?", amounts.round(2).astype(str)),
        pd.Categorical(random.choice(words, rows)),
        [f"state {level}" for level in random.integers(50, size=rows)],
        [" ".join(random.choice(words, 5)) for _ in range(rows)],
    ]
    frame = pd.DataFrame({f"c{n:02}": columns[n] for n in np.sort(random.choice(12, 7, False))})
    return frame.mask(random.random(frame.shape) < random.choice([0, 0.1]))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_a_file_and_a_dataframe_give_the_same_predictions(tmp_path, seed):
    random = np.random.default_rng(seed)
    frame = random_table(random, rows=200)
    labelled = frame.assign(label=random.choice(["no", "yes"], len(frame)))
    labelled.to_csv(tmp_path / "t.csv", index=False, sep=",\t"[seed % 2])
    labelled.to_parquet(tmp_path / "t.parquet")
    tables = [
        load_dataset(load_benchmark(str(tmp_path / name), registered={}).tasks[0], None)
        for name in ("t.csv", "t.parquet")
    ]
    train, test = tables[0].split(0)

    def predictions(features):
        model = make_pipeline(TableEncoder(), RandomForestClassifier(5, random_state=0))
        model.fit(features.iloc[train], labelled["label"][train])
        return model.predict_proba(features.iloc[test])

    for loaded in tables:
        np.testing.assert_array_equal(predictions(loaded.features), predictions(frame))
