import pickle

import numpy as np
import pytest
from checkpoints import EXACT, mixed_table, save_checkpoint
from localization.oracles import plain_stock_regressor
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from tabpfn_ext import ForestTabPFNRegressor, LETabPFNRegressor, SubsampledTabPFNRegressor
from tabpfn_ext.backbone.network import Decoder
from tabpfn_ext.backbone.stock import StockTabPFNRegressor

MODES = {
    "per query": LETabPFNRegressor(32, **EXACT),
    "shared": LETabPFNRegressor(32, contexts="shared", **EXACT),
    "subsampled": SubsampledTabPFNRegressor(**EXACT),
    "forest": ForestTabPFNRegressor(2, 48, **EXACT),
}


@pytest.fixture(params=MODES)
def model(request):
    return clone(MODES[request.param])


def wave(rows, noise=0.2):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 3))
    return X, np.sin(X[:, 0]) + X[:, 1] + noise * random.normal(size=rows)


@pytest.mark.slow
@parametrize_with_checks(list(MODES.values()))
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_each_context_gives_the_mean_and_quantiles_of_a_stock_fit():
    X, y = wave(106)
    y = 50 + 20 * y
    model = LETabPFNRegressor(40, **EXACT).fit(X[:100], y[:100])
    train, queries, levels = model.prepared_features(), model.prepared_features(X[100:]), [0.1, 0.7]
    expected = []
    for query, rows in zip(queries, model.kneighbors(X[100:]), strict=True):
        stock = plain_stock_regressor().fit(train[rows], y[rows])
        found = stock.predict(query[None], output_type="main", quantiles=levels)
        expected.append(np.concatenate([found["mean"], *found["quantiles"]]))
    ours = np.column_stack([model.predict(X[100:]), model.predict_quantiles(X[100:], levels)])
    np.testing.assert_allclose(ours, expected, atol=0.01)


def test_a_constant_target_is_predicted_exactly(model):
    X, _ = wave(60)
    model.fit(X, np.full(60, 7.25))
    np.testing.assert_array_equal(model.predict(X[:3]), 7.25)
    np.testing.assert_array_equal(model.predict_quantiles(X[:3]), 7.25)


def test_constant_features_give_the_targets_own_distribution():
    _, y = wave(400)
    model = SubsampledTabPFNRegressor(**EXACT).fit(np.ones((400, 2)), y)
    np.testing.assert_allclose(model.predict([[1, 1]]), y.mean())
    np.testing.assert_allclose(
        model.predict_quantiles([[1, 1]])[0], np.quantile(y, [0.05, 0.5, 0.95]), atol=0.1
    )


@pytest.mark.parametrize(("shift", "unit"), [(1e12, 2.0**10), (0, 2.0**900), (0, 2.0**-900)])
def test_the_targets_size_does_not_matter(model, shift, unit):
    X, y = wave(70)
    expected = clone(model).fit(X[:60], y[:60]).predict(X[60:])
    found = model.fit(X[:60], shift + unit * y[:60]).predict(X[60:])
    np.testing.assert_allclose((found - shift) / unit, expected, atol=5e-3)


@pytest.mark.slow
@pytest.mark.parametrize("skewed", [False, True])
def test_estimates_are_good_and_intervals_cover(model, skewed):
    X, y = wave(600)
    y = np.exp(y / 1.5) if skewed else y
    model.fit(X[:400], y[:400])
    low, median, high = model.predict_quantiles(X[400:]).T
    assert r2_score(y[400:], model.predict(X[400:])) > 0.8
    assert (low <= median).all() and (median <= high).all()
    assert 0.8 < ((low <= y[400:]) & (y[400:] <= high)).mean() < 0.99


@pytest.mark.slow
@pytest.mark.parametrize("sign", [1, -1])
def test_a_target_that_spans_many_magnitudes_is_resolved_at_its_small_end(model, sign):
    X, logarithm = wave(600)
    y = sign * 10 ** (1.5 * logarithm)
    low, median, high = model.fit(X[:400], y[:400]).predict_quantiles(X[400:]).T
    small = logarithm[400:] < 0
    factors = median[small] / y[400:][small]
    assert np.median(np.maximum(factors, 1 / factors.clip(1e-9))) < 3
    assert 0.8 < ((low <= y[400:]) & (y[400:] <= high)).mean() < 0.99


@pytest.mark.slow
def test_one_wild_target_leaves_the_other_rows_medians_alone(model):
    X, y = wave(400)
    y[0] = 1e9
    median = model.fit(X[:300], y[:300]).predict_quantiles(X[300:], [0.5])[:, 0]
    assert np.median(np.abs(median - y[300:])) < 0.3


@pytest.mark.slow
def test_a_rare_kind_of_row_with_huge_targets_is_learned():
    X, y = wave(4_000)
    is_rare = X[:, 2] > 2.45
    model = ForestTabPFNRegressor(backbone="mini").fit(X, y + 1e4 * is_rare)
    assert is_rare.mean() < 0.01
    np.testing.assert_allclose(model.predict([[0, 0, 3], [0, 0, 0]]), [1e4, 0], atol=2e3)


@pytest.mark.parametrize(
    ("shape", "floor", "ceiling"),
    [
        (np.square, 0, np.inf),
        (lambda y: -np.square(y), -np.inf, 0),
        (lambda y: (y + 3).round().clip(1, 5), 1, 5),
    ],
)
def test_answers_keep_to_an_evident_floor_and_ceiling(model, shape, floor, ceiling):
    X, y = wave(110)
    model.fit(X[:100], shape(y[:100]))
    quantiles = model.predict_quantiles(X[100:], [1e-4, 1 - 1e-4])
    answers = np.column_stack([quantiles, model.predict(X[100:])])
    assert floor <= answers.min() < answers.max() <= ceiling


def test_intervals_reach_beyond_targets_that_show_no_bound():
    X, y = wave(100)
    model = SubsampledTabPFNRegressor(**EXACT).fit(X, y)
    low, high = model.predict_quantiles([[-1.5, -4, 0], [1.5, 4, 0]], [0.01, 0.99]).T
    assert low[0] < y.min() and high[1] > y.max()


@pytest.mark.slow
def test_boosted_intervals_cover_a_target_that_is_mostly_zero():
    X, y = wave(1_200, noise=1)
    y = np.where(y > 2, np.exp(2 * y), 0)
    model = ForestTabPFNRegressor(2, 128, **EXACT).fit(X[:900], y[:900])
    low, high = model.predict_quantiles(X[900:], [0.05, 0.95]).T
    assert model.boosted_share_ and ((low <= y[900:]) & (y[900:] <= high)).mean() > 0.85


@pytest.mark.slow
@pytest.mark.parametrize("skewed", [False, True])
def test_a_rows_answer_ignores_batch_budget_and_pickling(model, skewed):
    X, classes = mixed_table(230)
    y = classes + np.linspace(0, 1, 230)
    y = np.exp(3 * y) / np.exp(3 * y).max() if skewed else y
    model.fit(X[:220], y[:220])
    tight = pickle.loads(pickle.dumps(model)).set_params(memory_mb=1e-3)
    for method in ("predict", "predict_quantiles"):
        together = getattr(model, method)(X[220:])
        np.testing.assert_allclose(getattr(model, method)(X[223:224]), together[3:4], atol=1e-4)
        np.testing.assert_allclose(getattr(tight, method)(X[220:223]), together[:3], atol=1e-4)


def test_one_call_gives_both_the_means_and_the_quantiles(model):
    X, y = wave(70)
    means, quantiles = model.fit(X[:60], np.exp(2 * y[:60])).predict_with_quantiles(X[60:], [0.3])
    np.testing.assert_allclose(means, model.predict(X[60:]), rtol=1e-6)
    assert quantiles.shape == (10, 1)


def test_the_memory_budget_covers_the_official_number_of_buckets(tmp_path, monkeypatch):
    path = save_checkpoint(
        tmp_path / "random.ckpt", emsize=32, nhead=1, max_num_classes=0, num_buckets=5_000
    )
    decode, sizes = Decoder.rowwise, []

    def measured(decoder, cells):
        logits = decode(decoder, cells)
        sizes.append(logits.double().nbytes)
        return logits

    monkeypatch.setattr(Decoder, "rowwise", measured)
    X, y = wave(1_000)
    SubsampledTabPFNRegressor(backbone=path, memory_mb=16).fit(X[:30], y[:30]).predict(X)
    assert sum(sizes) > 16 * 2**20 > 4 * max(sizes)


@pytest.mark.parametrize("levels", [[0.5, 1], [], [[0.5]], [95], [np.nan]])
def test_levels_outside_the_unit_interval_are_refused(levels):
    X, y = wave(20)
    with pytest.raises(ValueError, match="between 0 and 1"):
        SubsampledTabPFNRegressor(**EXACT).fit(X, y).predict_quantiles(X, levels)


@pytest.mark.slow
def test_the_stock_baseline_subsamples_and_gives_intervals():
    X, y = wave(160)
    model = StockTabPFNRegressor(100, 1, **EXACT).fit(X[:130], 1e6 + y[:130])
    low, high = model.predict_quantiles(X[130:], [0.05, 0.95]).T
    estimates = model.predict(X[130:])
    assert model.context_rows_ == 100 and r2_score(1e6 + y[130:], estimates) > 0.8
    assert ((low < estimates) & (estimates < high)).all()
