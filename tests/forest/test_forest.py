import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from checkpoints import EXACT, TINY, blobs, mixed_table, save_checkpoint
from localization.oracles import plain_stock
from scipy.special import expit
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss, r2_score, roc_auc_score

from tabpfn_ext import ForestTabPFNClassifier, ForestTabPFNRegressor
from tabpfn_ext.forest import clock
from tabpfn_ext.forest.refiner import Refiner


def logistic(rows, columns=4, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    return X, random.random(rows) < expit(2 * X[:, 0] + X[:, 1])


def test_one_tree_blends_the_base_models_with_a_stock_fit_on_each_querys_leaf():
    X, y = blobs(210, spread=0.3)
    model = ForestTabPFNClassifier(1, 40, heads=None, **EXACT).fit(X[:200], y[:200])
    base = ForestTabPFNClassifier(0, **EXACT).fit(X[:200], y[:200]).predict_proba(X[200:])
    leaves = model.context_weights(X[200:]).toarray() > 0
    assert len(np.unique(leaves, axis=0)) > 1 and leaves.sum(1).min() >= 28
    train = model._refiner._table.features[model._training.in_users_order()]
    queries = np.c_[model.prepared_features(X[200:]), np.log(base[:, 1] / base[:, 0])]
    stock = [
        plain_stock().fit(train[leaf], y[:200][leaf]).predict_proba(query[None])[0]
        for leaf, query in zip(leaves, queries, strict=True)
    ]
    expected = base**model.boosted_share_ * np.array(stock) ** (1 - model.boosted_share_)
    expected /= expected.sum(1, keepdims=True)
    np.testing.assert_allclose(model.predict_proba(X[200:]), expected, atol=1e-4)


def test_the_score_column_knows_nothing_of_random_labels():
    X, _ = logistic(1_500, columns=10)
    y = np.random.default_rng(1).integers(2, size=1_500)
    model = ForestTabPFNClassifier(0, **EXACT).fit(X, y)
    assert roc_auc_score(model._training.task.labels, model._base.held_out[:, 1]) < 0.55


def test_without_trees_no_context_runs(built):
    model = ForestTabPFNClassifier(0, **EXACT).fit(*logistic(300))
    assert model.score(*logistic(300, seed=1)) > 0.75
    assert not built and model.n_trees_ == 0 and not model.context_weights([[0] * 4]).nnz
    assert "localized" not in model.run_details()


def test_without_boosting_a_leaf_rules_out_the_classes_that_it_lacks():
    X = np.random.default_rng(0).uniform(size=(1_200, 3))
    y = (X[:, 0] * 6).astype(int) % 3  # stripes, too sharp for a ridge
    model = ForestTabPFNClassifier(1, 40, False, heads=None, **EXACT).fit(X[:1_000], y[:1_000])
    ridges = clone(model).set_params(n_trees=0).fit(X[:1_000], y[:1_000])
    model._refiner.base_share = 0.0
    leaves = model.context_weights(X[1_000:]).toarray() > 0
    lacks = leaves @ np.eye(3)[y[:1_000]] == 0
    before = ridges.predict_proba(X[1_000:])
    expected = before / (1 + leaves.sum(1, keepdims=True) * before)
    assert lacks.any()
    np.testing.assert_allclose(model.predict_proba(X[1_000:])[lacks], expected[lacks], rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("boosting", [False, True])
@pytest.mark.parametrize("classes", [2, 13])
def test_a_rows_answer_ignores_batch_budget_and_pickling(classes, boosting):
    X, y = mixed_table(330, classes)
    X["nearly empty"] = np.where(np.arange(330) == 3, 1.0, np.nan)
    y[0] = classes  # a class of one row
    model = ForestTabPFNClassifier(2, 60, boosting, **EXACT).fit(X[:300], y[:300])
    answers = model.predict_proba(X[300:])
    assert answers.min() > 0 and (answers.argmax(1) == y[300:]).mean() > 1.5 / classes
    np.testing.assert_allclose(model.predict_proba(X[305:306]), answers[5:6], atol=1e-5)
    tight = pickle.loads(pickle.dumps(model)).set_params(memory_mb=1e-3)
    np.testing.assert_allclose(tight.predict_proba(X[300:304]), answers[:4], atol=1e-5)


@pytest.mark.slow
def test_importances_name_the_users_three_relevant_columns_among_two_thousand():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(400, 2_000))).add_prefix("x")
    X["x0"], X["x7"] = np.nan, random.choice(["a", "b", "c"], 400)
    y = X.x3 + 2 * (X.x7 == "b") - X.x1500 + random.logistic(size=400) / 4 > 1
    importances = ForestTabPFNClassifier(1, backbone="mini").fit(X, y).feature_importances_
    assert set(importances.argsort()[-3:]) == {3, 7, 1_500}
    assert importances[0] == 0 and importances.sum() == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("boosting", [False, True])
def test_sure_rows_skip_tabpfn_and_a_rare_class_is_still_ranked(boosting):
    random = np.random.default_rng(0)
    X = random.normal(size=(7_000, 4))
    y = 2 * X[:, 0] + X[:, 1] + random.logistic(size=len(X)) > 6
    model = ForestTabPFNClassifier(boosting=boosting, backbone="mini")
    ours, forest = (
        each.fit(X[:3_000], y[:3_000]).predict_proba(X[3_000:])[:, 1]
        for each in (model, RandomForestClassifier(random_state=0))
    )
    assert roc_auc_score(y[3_000:], ours) > roc_auc_score(y[3_000:], forest)
    assert log_loss(y[3_000:], ours) < log_loss(y[3_000:], forest)
    alone = clone(model).set_params(n_trees=0).fit(X[:3_000], y[:3_000])
    is_sure = ours == alone.predict_proba(X[3_000:])[:, 1]
    assert (is_sure.mean() > 0.2) == boosting and len(np.unique(ours[is_sure])) == is_sure.sum()


@pytest.mark.slow
@pytest.mark.parametrize("better", [False, True])
def test_a_better_backbone_earns_a_larger_share_and_more_trees(better, monkeypatch):
    """The stand-in knows a fine pattern that the base models miss, or only seems to."""
    random = np.random.default_rng(0)
    X = random.normal(size=(3_000, 2))
    y = random.random(3_000) < expit(X[:, 0] + 3 * np.sin(400 * X[:, 1]))
    model = ForestTabPFNClassifier(backbone="mini")

    def ask(self, shown, routes, base, levels, budget):
        prepared = model._training.features[model._training.in_users_order(), 1]
        rows = prepared.argsort()[np.sort(prepared).searchsorted(shown[:, 1])]
        logits = X[rows, 0] + 3 * np.sin((400 if better else 900) * X[rows, 1])
        return np.log(expit(np.c_[-logits, logits]))

    monkeypatch.setattr(Refiner, "_ask", ask)
    model.fit(X, y)
    if better:
        assert model.boosted_share_ < 0.2 and model.n_trees_ > 2
    else:
        assert model.boosted_share_ > 0.8 and model.n_trees_ <= 2


def test_held_out_rows_are_in_no_context_that_answers_them(monkeypatch):
    checked, ask = [], Refiner._ask

    def checking(self, shown, routes, *arguments):
        contexts = self.forest.selection(routes).contexts
        for row, (route,) in zip(shown, routes, strict=True):
            checked.append(not (self._table.features[contexts[route]] == row).all(1).any())
        return ask(self, shown, routes, *arguments)

    monkeypatch.setattr(Refiner, "_ask", checking)
    ForestTabPFNClassifier(3, 100, **EXACT).fit(*logistic(600))
    assert len(checked) > 150 and all(checked)


@pytest.mark.slow
def test_a_fitted_model_runs_no_context_again(built):
    X, y = logistic(3_000)
    model = ForestTabPFNRegressor(backbone="mini").fit(X, X[:, 2] * X[:, 3] + y)
    built.clear()
    model.predict(logistic(1_000, seed=1)[0])
    assert not built


@pytest.mark.slow
@pytest.mark.parametrize("seconds_per_look", [0.02, 0.2, 100])
def test_a_slow_machine_gets_a_cheaper_model_within_the_limit(seconds_per_look, monkeypatch):
    now = itertools.count(0, seconds_per_look)
    monkeypatch.setattr(clock, "monotonic", lambda: next(now))
    X, _ = logistic(2_500)
    y = np.sin(2 * X[:, 0]) + X[:, 1]
    model = ForestTabPFNRegressor(8, time_limit=5, backbone="mini").fit(X[:2_000], y[:2_000])
    assert next(now) < 5 + 25 * seconds_per_look
    assert r2_score(y[2_000:], model.predict(X[2_000:])) > 0.9


def test_a_limit_that_is_not_reached_changes_nothing():
    X, y = logistic(300)
    free, limited = (ForestTabPFNClassifier(time_limit=limit, **EXACT) for limit in (None, 3_600))
    np.testing.assert_array_equal(*(each.fit(X, y).predict_proba(X) for each in (free, limited)))


def test_heads_are_used_if_they_are_at_hand_and_never_trained(tmp_path, monkeypatch):
    monkeypatch.setenv("TABPFN_EXT_CACHE", str(tmp_path / "cache"))
    X, y = logistic(1_500, columns=12)
    own = ForestTabPFNClassifier(backbone=save_checkpoint(tmp_path / "own.ckpt", **TINY)).fit(X, y)
    assert own.depth_ == TINY["nlayers"] and not list(tmp_path.glob("cache/heads/*"))
    assert ForestTabPFNClassifier(backbone="mini").fit(X, y).depth_ < 12


@pytest.mark.slow
def test_a_wider_backbone_gets_longer_contexts(tmp_path):
    X, y = logistic(1_200)
    narrow, wide = (
        ForestTabPFNClassifier(1, backbone=path).fit(X, y).context_rows_
        for path in ("mini", save_checkpoint(tmp_path / "wide.ckpt", nlayers=1))
    )
    assert 2 * narrow < wide


@pytest.mark.slow
def test_a_new_title_borrows_from_those_that_are_spelled_like_it():
    random = np.random.default_rng(0)
    rank, unit = random.integers(3, size=1_000), random.integers(60, size=1_000)
    titles = np.array(["junior clerk", "senior engineer", "chief officer"])[rank]
    X = pd.DataFrame(
        {"title": pd.Categorical([f"{a} {b}" for a, b in zip(titles, unit, strict=True)])}
    )
    y, is_new = 10 * rank + random.normal(size=1_000), unit < 10
    model = ForestTabPFNRegressor(backbone="mini").fit(X[~is_new], y[~is_new])
    assert model.score(X[is_new], y[is_new]) > 0.7


def test_a_long_fit_can_show_its_progress(capsys):
    ForestTabPFNClassifier(progress=True, **EXACT).fit(*logistic(100))
    assert "Fitting" in capsys.readouterr().err
