import pickle

import numpy as np
import pytest
from checkpoints import EXACT, blobs
from localization.oracles import plain_stock

from tabpfn_ext import ContextSelector, LETabPFNClassifier, Selection
from tabpfn_ext.localization.embedding import Embedding


class Fixed(ContextSelector):
    """Gives every query the same contexts, and remembers the training rows."""

    def __init__(self, contexts, weights=None, columns=None):
        self.contexts, self.weights, self.columns = contexts, weights, columns

    def fit(self, training):
        self.features, self.labels = training.features, training.labels

    def select(self, queries):
        shape = len(queries.features), len(self.contexts)
        routes = np.broadcast_to(np.arange(shape[1]), shape)
        weights = None if self.weights is None else np.broadcast_to(self.weights, shape)
        return Selection(self.contexts, routes, weights, self.columns)


class Returning(ContextSelector):
    def __init__(self, selection):
        self.selection = selection

    def fit(self, training):
        pass

    def select(self, queries):
        return self.selection


def test_contexts_of_any_length_and_columns_give_stocks_weighted_answers(built):
    X, y = blobs(110, columns=5, spread=0.5)
    contexts = [np.arange(20), np.arange(10, 41), np.arange(30, 100)]
    columns = np.array([[1, 1, 1, 1, 0], [0, 1, 1, 1, 1], [1, 0, 1, 0, 1]], dtype=bool)
    model = LETabPFNClassifier(contexts=Fixed(contexts, [1, 2, 5], columns), **EXACT)
    answers = model.fit(X[:100], y[:100]).predict_proba(X[100:])
    seen, queries = model.selector_, model.prepared_features(X[100:])
    expected = [
        plain_stock()
        .fit(seen.features[rows][:, shown], seen.labels[rows])
        .predict_proba(queries[:, shown])
        for rows, shown in zip(contexts, columns, strict=True)
    ]
    np.testing.assert_allclose(answers, np.average(expected, 0, [1, 2, 5]), atol=1e-4)
    assert sorted(built) == [1, 2], "the two short contexts share a batch"
    details = model.run_details()
    assert (details["context_rows"], details["localized"]) == (round(432 / 8), True)


def test_a_selector_is_copied_cached_and_pickled_and_pays_for_no_embedding(built, monkeypatch):
    monkeypatch.setattr(Embedding, "transform", lambda *_: pytest.fail("it embedded"))
    X, y = blobs(60)
    given = Fixed([np.arange(30), np.arange(30)[::-1], np.arange(50)], weights=[1, 1, 0])
    model = LETabPFNClassifier(contexts=given, **EXACT).fit(X, y)
    first, second = model.predict_proba(X), model.predict_proba(X)
    assert built == [1] and not hasattr(given, "labels")
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), first)


ROWS = np.arange(10).reshape(2, 5)


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        (ROWS, "must return a Selection"),
        (Selection(ROWS[:1]), "1 routes or contexts for 2 rows"),
        (Selection(ROWS + 15), "contexts must .* from 0 to 19"),
        (Selection(ROWS - 1), "contexts must"),
        (Selection(ROWS > 2), "contexts must"),
        (Selection([ROWS[0], ROWS[0, :0]]), "contexts must not be empty"),
        (Selection(ROWS, routes=np.array([0, 2])), "routes must"),
        (Selection(ROWS, weights=np.array([1, 0])), "one above 0 in each row"),
        (Selection(ROWS, weights=np.array([1, np.nan])), "weights must"),
        (Selection(ROWS, columns=np.array([0, 1])), "columns must be booleans"),
        (Selection(ROWS, members=np.array([0, 1])), "members must"),
    ],
)
def test_a_wrong_selection_is_named(selection, message):
    X, y = blobs(20)
    model = LETabPFNClassifier(contexts=Returning(selection), **EXACT).fit(X, y)
    with pytest.raises((TypeError, ValueError), match=message):
        model.predict(X[:2])
