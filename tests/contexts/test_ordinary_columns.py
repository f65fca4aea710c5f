"""Ordinary kinds of column, on which every local model must keep up with a random forest."""

import functools

import numpy as np
import pandas as pd
import pytest
from checkpoints import EXACT
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline

from tabpfn_ext import ForestTabPFNClassifier, LETabPFNClassifier, SubsampledTabPFNClassifier
from tabpfn_ext.contexts.members import draw_members
from tabpfn_ext.tables.encoding import TableEncoder

KINDS = "checkbox", "telling gaps", "many levels", "sentinel", "few distinct rows", "irrelevant"
MODELS = {
    "subsampled": SubsampledTabPFNClassifier(backbone="mini"),
    "shared": LETabPFNClassifier("auto", contexts="shared", backbone="mini"),
    "forest": ForestTabPFNClassifier(3, boosting=False, backbone="mini"),
    "boosted": ForestTabPFNClassifier(2, backbone="mini"),
}


@functools.cache
def table(kind, rows=1_800):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(rows, 120 if kind == "irrelevant" else 5))).add_prefix("x")
    logit = (1.5 * X.x0 + X.x1 - X.x2).to_numpy()
    if kind == "checkbox":
        ticked = random.random(rows) < 0.4
        X["smoker"], logit = np.where(ticked, "x", None), 0.3 * logit + np.where(ticked, 2.5, -2.5)
    elif kind == "telling gaps":
        gap = random.random(rows) < 0.08
        X["income"] = np.where(gap, np.nan, random.normal(size=rows))
        logit = 0.3 * logit + np.where(gap, 3, -3)
    elif kind == "many levels":
        level = random.integers(60, size=rows)
        X["city"] = pd.Categorical([f"city {each:02}" for each in level])
        logit = 0.3 * logit + random.choice([-2.5, 2.5], 60)[level]
    elif kind == "sentinel":
        X = X.mask(random.random(X.shape) < 0.02, -9999)
    elif kind == "few distinct rows":
        X = pd.DataFrame({"group": pd.Categorical(["a", "b"] * (rows // 2))})
        logit = np.where(X.group == "b", 2.2, -2.2)
    return X, (random.random(rows) < 1 / (1 + np.exp(-logit))).astype(int)


def scores(model, kind):
    X, y = table(kind)
    answers = clone(model).fit(X[500:], y[500:]).predict_proba(X[:500])[:, 1]
    return roc_auc_score(y[:500], answers), log_loss(y[:500], answers)


@functools.cache
def forests_scores(kind):
    return scores(make_pipeline(TableEncoder(), RandomForestClassifier(random_state=0)), kind)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "kind"),
    [(m, k) for m in MODELS for k in KINDS if (m, k) != ("subsampled", "irrelevant")],
)
def test_no_ordinary_column_costs_much(model, kind):
    (auc, loss), (forest_auc, forest_loss) = scores(MODELS[model], kind), forests_scores(kind)
    assert auc > forest_auc - 0.03 and loss < forest_loss + 0.1


def test_a_rare_row_among_copies_of_others_gets_its_own_shared_context():
    group = np.repeat([0, 1, 2], [900, 900, 40])
    rate = np.array([0.1, 0.3, 0.9])
    y = np.random.default_rng(0).random(len(group)) < rate[group]
    model = LETabPFNClassifier(128, contexts="shared", **EXACT).fit(group[:, None], y)
    np.testing.assert_allclose(model.predict_proba([[0], [1], [2]])[:, 1], rate, atol=0.12)


def prepare(X, y):
    return SubsampledTabPFNClassifier(8, **EXACT).fit(X, y).prepared_features()


@pytest.mark.parametrize("share", [0.02, 0.3, 0.7])
@pytest.mark.parametrize("values", [[0, 1], np.linspace(5, 6, 50)])
def test_a_code_for_unknown_leaves_the_other_values_apart(values, share):
    random = np.random.default_rng(0)
    column = np.where(random.random(1_000) < share, -9999, random.choice(values, 1_000))
    prepared = prepare(column[:, None], random.integers(2, size=1_000))
    assert np.ptp(prepared[column > -9999]) > 0.1 * np.ptp(prepared)


@pytest.mark.parametrize("classes", [2, 7])
def test_target_encoding_finds_nothing_in_a_column_of_names(classes):
    labels = np.random.default_rng(0).integers(classes, size=400)
    encoded = prepare(pd.DataFrame({"name": pd.Categorical(range(400))}), labels)[:, 1:]
    assert encoded.shape[1] == min(classes - 1, 3)
    assert all(abs(roc_auc_score(labels == 0, column) - 0.5) < 0.12 for column in encoded.T)


def test_members_differ_in_the_order_of_a_categorys_codes():
    members = draw_members(4, levels=np.array([0, 6]), classes=2, seed=0)
    table = np.array([[0.5, code] for code in range(7)])  # the last code is "unknown"
    seen = np.stack([member.view(table, np.arange(7), np.arange(2)) for member in members])
    assert (seen[..., 0] == 0.5).all() and (seen[:, 6, 1] == 2.5).all()
    assert (np.sort(seen[:, :6, 1]) == np.arange(6)).all()
    assert len(np.unique(seen[:, :6, 1], axis=0)) == 4
