import numpy as np
import pytest
from checkpoints import EXACT, blobs
from localization.oracles import plain_stock
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from tabpfn_ext import LETabPFNClassifier, LocalizedClassifier, LocalizedRegressor


@pytest.mark.slow
@parametrize_with_checks(
    [
        LocalizedClassifier(LogisticRegression(), 16, **EXACT),
        LocalizedRegressor(LinearRegression(), 32, **EXACT),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize("contexts", ["per_query", "shared"])
def test_around_stock_tabpfn_it_answers_as_the_batched_runner_does(contexts):
    X, y = blobs(208, columns=4, classes=4, spread=0.8)
    plain, batched = (
        model.fit(X[:200], y[:200]).predict_proba(X[200:])
        for model in (
            LocalizedClassifier(plain_stock(), 32, contexts, **EXACT),
            LETabPFNClassifier(32, contexts=contexts, **EXACT),
        )
    )
    np.testing.assert_allclose(plain, batched, atol=1e-4)


def test_a_linear_model_follows_a_ring_once_it_is_localized():
    X = np.random.default_rng(0).normal(size=(700, 2))
    y = np.where(np.hypot(*X.T) > 1.15, "outside", "inside")
    local = LocalizedClassifier(LogisticRegression(), 40, readout_layer=-1, **EXACT)
    assert local.fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.9
    assert LogisticRegression().fit(X[:600], y[:600]).score(X[600:], y[600:]) < 0.7


def test_a_regressor_is_fitted_on_each_querys_neighbours_and_the_users_own_targets():
    random = np.random.default_rng(0)
    X = random.normal(size=(105, 2))
    y = random.poisson(np.exp(2 + X[:, 0] / 2))
    model = LocalizedRegressor(PoissonRegressor(), 30, **EXACT).fit(X[:100], y[:100])
    train, queries = model.prepared_features(), model.prepared_features(X[100:])
    expected = [
        PoissonRegressor().fit(train[rows], y[rows]).predict(query[None])[0]
        for query, rows in zip(queries, model.kneighbors(X[100:]), strict=True)
    ]
    np.testing.assert_allclose(model.predict(X[100:]), expected, rtol=1e-3)
