"""Copies, entities, skewed targets and dates: where a model could be sure and wrong."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss, root_mean_squared_error

import tabpfn_ext as ext

pytestmark = pytest.mark.slow

CLASSIFIERS = {
    "boosted": ext.ForestTabPFNClassifier(backbone="mini"),
    "forest": ext.ForestTabPFNClassifier(boosting=False, backbone="mini"),
    "one context": ext.LETabPFNClassifier(backbone="mini"),
    "shared": ext.LETabPFNClassifier(256, contexts="shared", backbone="mini"),
}
REGRESSORS = {
    "boosted": ext.ForestTabPFNRegressor(backbone="mini"),
    "base models": ext.ForestTabPFNRegressor(0, backbone="mini"),
    "one context": ext.LETabPFNRegressor(4_096, backbone="mini"),
    "shared": ext.LETabPFNRegressor(256, contexts="shared", backbone="mini"),
}


@pytest.fixture(params=CLASSIFIERS)
def classifier(request):
    return clone(CLASSIFIERS[request.param])


@pytest.fixture(params=REGRESSORS)
def regressor(request):
    return clone(REGRESSORS[request.param])


def coverage(model, X, y):
    low, high = model.predict_quantiles(X, [0.05, 0.95]).T
    return ((low <= y) & (y <= high)).mean()


def noisy_table(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, 5))).add_prefix("x")
    signal = (X.x0 + X.x1 / 2).to_numpy()
    X["kind"] = random.choice(list("abcd"), rows)
    return X, random.random(rows) < expit(signal), signal + random.normal(size=rows)


def with_copies(times):
    """Every row at least once, in its place, and then the copies."""
    some = np.random.default_rng(0).integers(300, size=200)
    return np.tile(np.arange(300), times) if times else np.r_[np.arange(300), some]


@pytest.mark.parametrize("times", [0, 11])
def test_copies_of_rows_change_no_probability(classifier, times):
    (X, y, _), (queries, _, _), rows = noisy_table(300, 0), noisy_table(50, 1), with_copies(times)
    classifier.set_params(class_weight="balanced")
    once = clone(classifier).fit(X, y).predict_proba(queries)
    np.testing.assert_array_equal(
        classifier.fit(X.iloc[rows], y[rows]).predict_proba(queries), once
    )
    assert len(classifier.prepared_features()) == len(rows)


def test_copies_of_rows_change_no_interval(regressor):
    (X, _, y), (queries, _, truth), rows = (
        noisy_table(300, 0),
        noisy_table(1_000, 1),
        with_copies(2),
    )
    once = clone(regressor).fit(X, y).predict_quantiles(queries)
    np.testing.assert_array_equal(
        regressor.fit(X.iloc[rows], y[rows]).predict_quantiles(queries), once
    )
    assert 0.85 < coverage(regressor, queries, truth) < 0.95


@pytest.mark.parametrize("classifier", ["boosted", "forest", "one context"], indirect=True)
@pytest.mark.parametrize("rates", [(0.1, 0.5, 0.7, 0.9), (0, 1, 1, 0)])
def test_equal_rows_of_a_coarse_table_still_count(classifier, rates):
    random, cells = np.random.default_rng(0), np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    cell = random.integers(4, size=800)
    classifier.fit(cells[cell], random.random(800) < np.array(rates)[cell])
    np.testing.assert_allclose(classifier.predict_proba(cells)[:, 1], rates, atol=0.1)


def patients(count, visits, seed):
    random = np.random.default_rng(seed)
    patient = np.arange(count).repeat(visits)
    X = np.c_[random.normal(size=(count, 4))[patient], random.normal(size=len(patient))].round(2)
    y = X[:, 0] + random.normal(size=count)[patient] + 0.3 * random.normal(size=len(patient))
    return X, y, patient


@pytest.mark.parametrize("visits", [8, 40])
def test_intervals_cover_new_patients(regressor, visits):
    (X, y, patient), (new, truth, _) = patients(200, visits, 0), patients(1_000, 1, 1)
    assert 0.85 < coverage(regressor.fit(X, y, groups=patient), new, truth) < 0.95


def test_more_visits_are_no_worse_than_one(classifier):
    (X, y, patient), (new, truth, _) = patients(200, 8, 0), patients(1_000, 1, 1)
    one = log_loss(truth > 0, clone(classifier).fit(X[::8], y[::8] > 0).predict_proba(new))
    classifier.fit(X, y > 0, groups=[f"patient {each}" for each in patient])
    assert log_loss(truth > 0, classifier.predict_proba(new)) < one + 0.02


def test_a_few_large_groups_keep_their_rows(classifier):
    (X, y, _), (queries, truth, _) = noisy_table(900, 0), noisy_table(1_000, 1)
    plain, grouped = (
        log_loss(truth, classifier.fit(X, y, groups).predict_proba(queries))
        for groups in (None, np.arange(900) % 3)
    )
    assert grouped < plain + 0.02


def claims(rows, rate, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 6))
    is_claimed = random.random(rows) < expit(np.log(rate / (1 - rate)) + 0.6 * X[:, 0])
    return X, is_claimed * np.exp(7 + 0.3 * X[:, 1] + random.normal(size=rows))


@pytest.mark.parametrize("rate", [0.05, 0.3, 0.6, 0.999])
def test_means_add_up_to_the_total_and_intervals_cover(regressor, rate):
    (X, y), (new, truth) = claims(1_500, rate, 0), claims(2_000, rate, 1)
    assert regressor.fit(X, y).predict(new).mean() == pytest.approx(y.mean(), rel=0.05)
    assert coverage(regressor, new, truth) > 0.86


@pytest.mark.parametrize("skewed", [False, True])
def test_the_mean_is_that_of_the_quantiles(regressor, skewed):
    X, _, y = noisy_table(600, 0)
    y = np.exp(y / 2) * (y > -1) if skewed else y
    levels = (np.arange(2_000) + 0.5) / 2_000
    means, quantiles = regressor.fit(X[:580], y[:580]).predict_with_quantiles(X[580:], levels)
    assert (np.diff(quantiles) >= -1e-9).all()
    np.testing.assert_allclose(quantiles.mean(1), means, rtol=0.01, atol=0.02 * y.std())


def test_the_cheapest_of_positive_prices_is_of_the_right_order(regressor):
    random = np.random.default_rng(2)
    X, noise = random.normal(size=(500, 3)), random.normal(size=500)
    y = np.exp(10 + X[:, 0] + X[:, 1] / 2 + 0.15 * noise)
    means, quantiles = regressor.fit(X[:300], y[:300]).predict_with_quantiles(X[300:])
    assert quantiles.min() > 0
    assert 0.2 < means[y[300:].argmin()] / y[300:].min() < 5


def daily(season):
    random, days = np.random.default_rng(0), pd.date_range("2022-01-01", "2024-02-29")
    number, x = np.arange(len(days)), random.normal(size=len(days))
    y = 100 + number / 7.3 + season * (days.month == 2) + 3 * x + 2 * random.normal(size=len(x))
    return pd.DataFrame({"when": days, "x": x}), pd.DataFrame({"when": number, "x": x}), y


@pytest.mark.parametrize(("season", "most"), [(0, 1.15), (40, 0.6)])
def test_a_later_date_is_no_worse_than_a_day_number_and_knows_its_season(season, most):
    *tables, y = daily(season)
    by_date, by_number = (
        root_mean_squared_error(
            y[730:], clone(REGRESSORS["boosted"]).fit(X[:730], y[:730]).predict(X[730:])
        )
        for X in tables
    )
    assert by_date < most * by_number
