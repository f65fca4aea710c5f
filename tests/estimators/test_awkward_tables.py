import numpy as np
import pandas as pd
import pytest
from checkpoints import MODES, blobs
from sklearn.base import clone
from sklearn.metrics import log_loss

from tabpfn_ext.tables.encoding import TableEncoder


@pytest.fixture(params=MODES)
def model(request):
    return clone(MODES[request.param])


def answers(model, X, y, queries=None):
    return clone(model).fit(X, y).predict_proba(X[:12] if queries is None else queries)


@pytest.fixture
def table():
    X, y = blobs(48, columns=2)
    return pd.DataFrame(X, columns=["a", "b"]), y


def test_pandas_missing_values_are_missing(model, table):
    X, y = table
    gaps = np.arange(len(X)) % 5 == 0
    plain = X.assign(
        text=pd.Categorical(np.where(gaps, None, np.where(y, "yes", "no"))),
        count=np.where(gaps, np.nan, np.arange(len(X))),
        flag=np.where(gaps, np.nan, y),
    )
    nullable = plain.astype({"text": "string", "count": "Int64", "flag": "boolean"})
    assert nullable["text"][0] is pd.NA
    np.testing.assert_array_equal(answers(model, nullable, y), answers(model, plain, y))
    np.testing.assert_array_equal(
        answers(model, nullable.astype(object), y), answers(model, plain, y)
    )


def test_a_date_is_a_feature(model):
    random = np.random.default_rng(0)
    minutes = random.permutation(120)
    when = pd.Timestamp("2024-03-01", tz="Europe/Berlin") + pd.to_timedelta(minutes, "s")
    X, y = pd.DataFrame({"when": when, "noise": random.normal(size=120)}), minutes >= 60
    assert model.fit(X[:90], y[:90]).score(X[90:], y[90:]) > 0.85


def test_free_text_is_a_feature_and_iso_text_a_date():
    words = [f"{'broken screen' if i % 2 else 'works well'}, order {i}" for i in range(60)]
    days = pd.date_range("2024-01-01", periods=60)
    encoder = TableEncoder().fit(pd.DataFrame({"note": words}))
    broken, works, new = encoder.transform(pd.DataFrame({"note": [*words[1:3], "screen broken"]}))
    assert np.linalg.norm(new - broken) < np.linalg.norm(new - works)
    as_text, as_dates = (
        pd.DataFrame({"day": days.strftime("%Y-%m-%d")}),
        pd.DataFrame({"day": days}),
    )
    np.testing.assert_array_equal(*map(TableEncoder().fit_transform, (as_text, as_dates)))


def test_a_column_that_is_empty_in_training_is_ignored(model, table):
    X, y = table
    with_empty = answers(model, X.assign(empty=np.nan), y, X[:12].assign(empty=7.0))
    np.testing.assert_array_equal(with_empty, answers(model, X, y))


def test_new_categories_are_all_unknown(model, table):
    X, y = table
    model.fit(X.assign(kind=np.where(y, "b", "d")), y)
    first, middle, known = (model.predict_proba(X[:12].assign(kind=kind)) for kind in "acb")
    np.testing.assert_array_equal(first, middle)
    assert not np.allclose(first, known)


def test_the_order_of_a_querys_categories_does_not_matter(model, table):
    X, y = table
    X = X.assign(kind=pd.Categorical(np.where(y, "b", "d")))
    reordered = X[:12].assign(kind=X["kind"].cat.set_categories(["z", "d", "b"]))
    np.testing.assert_array_equal(answers(model, X, y, reordered), answers(model, X, y))


@pytest.mark.parametrize("value", [1.0, np.nan])
def test_constant_features_give_the_class_frequencies(model, value):
    X, y = np.full((16, 3), value), np.repeat([0, 1], [12, 4])
    np.testing.assert_allclose(answers(model, X, y, np.zeros((1, 3))), [[0.75, 0.25]])


@pytest.mark.parametrize("names", [[5, 0, 2], ["NA", "a", "A"], [True, False]])
def test_columns_follow_the_classes(model, names):
    X, codes = blobs(60, classes=len(names), spread=6)
    y = pd.Series(np.array(names)[codes]).convert_dtypes()
    probabilities = model.fit(X, y).predict_proba(X)
    assert model.classes_.tolist() == sorted(names)
    assert list(map(type, model.classes_.tolist())) == list(map(type, names))
    assert (model.classes_[probabilities.argmax(1)] == y).mean() > 0.95


@pytest.mark.parametrize(("rows", "classes"), [(22, 11), (200, 25)])
def test_more_classes_than_the_backbone_has(model, rows, classes):
    X, y = blobs(rows, classes=classes, spread=10)
    probabilities = answers(model, X, y, X[:40])
    assert np.isfinite(log_loss(y[:40], probabilities, labels=range(classes)))
    assert probabilities.min() > 0
    assert (probabilities.argmax(1) == y[:40]).mean() > 3 / classes


def test_one_training_row(model):
    assert model.fit([[1.0, 2.0]], ["only"]).predict([[0.0, 0.0]]).tolist() == ["only"]


def test_five_hundred_features(model):
    X, y = blobs(20, columns=500)
    np.testing.assert_allclose(answers(model, X, y, X[:1]).sum(), 1)


@pytest.mark.parametrize("value", [np.inf, -1e300])
def test_infinity_is_refused_by_column(model, table, value):
    X, y = table
    bad = X.assign(b=X["b"].mask(X.index == 3, value))
    with pytest.raises(ValueError, match=r"Column 'b'.*infinity"):
        model.fit(bad, y)
    with pytest.raises(ValueError, match=r"Column 'b'.*infinity"):
        model.fit(X, y).predict(bad)


def test_text_in_a_numeric_column_is_refused_by_column(model, table):
    with pytest.raises(ValueError, match=r"Column 'a'.*many"):
        model.fit(*table).predict(table[0].assign(a="many"))


def test_an_extreme_query_disturbs_no_answer(model, table):
    X, y = table
    if getattr(model, "threshold", "auto") != "auto":
        model.set_params(threshold=0)  # the paper's rule reads the whole batch
    queries = X[:6].assign(a=[1e30, *X["a"][1:6]])
    together = model.fit(X, y).predict_proba(queries)
    apart = np.vstack([model.predict_proba(queries[:1]), model.predict_proba(queries[1:])])
    np.testing.assert_allclose(together, apart, atol=1e-5, equal_nan=False)


def test_a_tiny_memory_budget_gives_the_same_answer(model, table):
    tiny = clone(model).set_params(memory_mb=1e-4)
    np.testing.assert_allclose(answers(tiny, *table), answers(model, *table), atol=1e-5)


def test_columns_are_found_by_name_in_frames_and_in_dicts(model, table):
    X, y = table
    expected = model.fit(X, y).predict_proba(X[:3])
    others = X[:3].assign(id="extra")[["b", "id", "a"]]
    np.testing.assert_array_equal(model.predict_proba(others), expected)
    np.testing.assert_array_equal(model.predict_proba(others.to_dict("records")), expected)
    with pytest.raises(ValueError, match=r"now missing:\s+- a"):
        model.predict(others[["b", "id"]])


def test_one_seed_gives_identical_output(model, table):
    np.testing.assert_array_equal(answers(model, *table), answers(model, *table))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.linspace(0, 1, 200), "Use a regressor"),
        (np.arange(200), "200 classes"),
        ([None, "a", "b", "a"] * 50, "50 rows have no label"),
        (pd.Series([1, "a"] * 100), "mixes text and numbers"),
    ],
)
def test_unusable_labels_are_refused(model, labels, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.zeros((200, 1)), labels)


@pytest.mark.parametrize("shape", [(2, 2_001), (10**9, 400)])
def test_tables_beyond_the_limits_are_refused_before_any_copy(model, shape):
    with pytest.raises(ValueError, match="the limits are"):
        model.fit(np.broadcast_to(0.0, shape), np.broadcast_to(0, shape[:1]))


def test_numbers_stored_as_text_stay_numbers_in_a_short_table(model, table):
    X, y = table[0][:24], table[1][:24]
    queries = table[0][24:]
    as_text = answers(model, X.map(repr), y, queries.map(repr))
    np.testing.assert_array_equal(as_text, answers(model, X, y, queries))
