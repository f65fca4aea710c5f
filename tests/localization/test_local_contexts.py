import numpy as np
import pytest
import torch
from checkpoints import DEVICES, EXACT, blobs
from localization.oracles import plain_stock, stock_per_query
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from tabpfn_ext import (
    EarlyExitTabPFNClassifier,
    LETabPFNClassifier,
    SubsampledTabPFNClassifier,
)
from tabpfn_ext.backbone.load import read_checkpoint
from tabpfn_ext.localization import embedding, search


def checkerboard(rows, seed=0):
    X = np.random.default_rng(seed).uniform(0, 6, size=(rows, 2))
    return X, X.astype(int).sum(1) % 2


def points(model):
    return torch.tensor(model._embedding.training_points(model._budget))


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_batched_contexts_equal_a_stock_fit_for_each_query(device):
    X, y = blobs(330, columns=4, classes=5)
    X = np.column_stack([X[:, 0] > 0, X, y == 0])  # constant in many neighbourhoods
    model = LETabPFNClassifier(32, **{**EXACT, "device": device}).fit(X[:300], y[:300])
    neighbors = model.kneighbors(X[300:])
    prepared = model.prepared_features(X)
    loop = stock_per_query(plain_stock(), prepared[:300], y[:300], prepared[300:], neighbors)
    absent = loop == 0
    assert len({tuple(row) for row in absent}) > 3, "the contexts' class sets must differ"
    expected = np.where(absent, np.bincount(y[:300]) / 300 / 33, loop)
    expected /= expected.sum(1, keepdims=True)
    np.testing.assert_allclose(model.predict_proba(X[300:]), expected, atol=1e-4)


@pytest.mark.parametrize("contexts", ["per_query", "remote"])
def test_raw_neighbours_are_scikit_learns(contexts, monkeypatch):
    monkeypatch.setattr(search, "POINT_BLOCK", 64)
    X, y = blobs(220)
    X *= [1, 1e3, 1e-3, 5]
    model = LETabPFNClassifier(10, -1, contexts, **EXACT).fit(X[:200], y[:200])
    scaled = StandardScaler().fit(model.prepared_features()).transform(model.prepared_features(X))
    distances, order = NearestNeighbors(n_neighbors=200).fit(scaled[:200]).kneighbors(scaled[200:])
    by_row = np.take_along_axis(distances, order.argsort(1), 1)
    found = np.take_along_axis(by_row, model.kneighbors(X[200:]), 1)
    expected = distances[:, :10] if contexts == "per_query" else distances[:, :-11:-1]
    np.testing.assert_allclose(found, expected, atol=1e-3)
    np.testing.assert_allclose(model.kneighbors(X[200:], 3, True)[0], expected[:, :3], atol=1e-3)


@pytest.mark.parametrize("context_rows", [10, 1024])
def test_without_queries_no_row_is_its_own_neighbour(context_rows):
    X, y = blobs(50)
    model = LETabPFNClassifier(context_rows, -1, **EXACT).fit(X, y)
    oracle = NearestNeighbors().fit(StandardScaler().fit_transform(model.prepared_features()))
    distances, rows = model.kneighbors(n_neighbors=4, return_distance=True)
    np.testing.assert_allclose(distances, oracle.kneighbors(n_neighbors=4)[0], atol=1e-3)
    np.testing.assert_array_equal(rows[:, 0], oracle.kneighbors(n_neighbors=1)[1][:, 0])
    with pytest.raises(ValueError, match="from 1 to 49"):
        model.kneighbors(n_neighbors=50)


@pytest.mark.parametrize("layer", [0, 1, 7, 12])
def test_rows_are_embedded_as_stocks_queries_without_their_labels(layer):
    X, y = blobs(60)
    model = LETabPFNClassifier(8, layer, **EXACT).fit(X, y)
    stock, training = read_checkpoint(model.backbone_.path).model, model._training
    x, labels = torch.tensor(training.features)[:, None], torch.tensor(training.task.labels).float()
    seen = []
    with torch.no_grad():
        _, cache = stock(x, labels, return_kv_cache=True)
        if layer:
            hook = stock.blocks[layer - 1].register_forward_hook(lambda *a: seen.append(a[2][0]))
        else:
            hook = stock.blocks[0].register_forward_pre_hook(lambda _, a: seen.append(a[0][0]))
        stock(x, labels, kv_cache=cache, x_is_test_only=True)
        hook.remove()
    ours = points(model)
    torch.testing.assert_close(ours, seen[0][0].flatten(1), atol=2e-4, rtol=0)


def test_the_sketch_of_a_wide_row_keeps_distances(monkeypatch):
    X, y = blobs(60, columns=22)
    sketched = points(LETabPFNClassifier(8, **EXACT).fit(X, y))
    monkeypatch.setattr(embedding, "MAX_DIMENSIONS", 10_000)
    whole = points(LETabPFNClassifier(8, **EXACT).fit(X, y))
    assert (sketched.shape[1], whole.shape[1]) == (256, 768)
    ratios = torch.pdist(sketched) / torch.pdist(whole)
    assert ratios.std() / ratios.mean() < 0.06


@pytest.mark.slow
def test_local_beats_random_beats_remote():
    X, y = checkerboard(1_600)
    models = {
        "local": LETabPFNClassifier(32, **EXACT),
        "shared": LETabPFNClassifier(32, contexts="shared", **EXACT),
        "exit": LETabPFNClassifier(32, contexts="shared", early_exit=True, **EXACT),
        "random": SubsampledTabPFNClassifier(32, **EXACT),
        "remote": LETabPFNClassifier(32, contexts="remote", **EXACT),
    }
    auc = {
        name: roc_auc_score(
            y[1_500:], model.fit(X[:1_500], y[:1_500]).predict_proba(X[1_500:])[:, 1]
        )
        for name, model in models.items()
    }
    assert min(auc["local"], auc["shared"], auc["exit"]) > 0.8
    assert max(auc["random"], auc["remote"]) < 0.65


def test_a_small_table_is_one_context_and_one_pass(built):
    X, y = blobs(80)
    model = LETabPFNClassifier(**EXACT).fit(X[:50], y[:50])
    answers = model.predict_proba(X[50:])
    assert built == [1]
    assert model.run_details()["localized"] is False
    same = SubsampledTabPFNClassifier(**EXACT).fit(X[:50], y[:50]).predict_proba(X[50:])
    np.testing.assert_array_equal(answers, same)


def test_queries_whose_shared_contexts_are_of_one_class_are_still_ranked():
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = X[:, 0] > 1.8
    queries = np.column_stack([np.linspace(-2, 0, 20), np.zeros(20)])
    model = LETabPFNClassifier(16, -1, "shared", **EXACT).fit(X, y)
    answers = model.predict_proba(queries)
    stock = plain_stock().fit(model.prepared_features(), y)
    whole_table = stock.predict_proba(model.prepared_features(queries))
    absent = y.mean() / 17
    expected = (16 * np.array([1, absent]) / (1 + absent) + whole_table) / 17
    np.testing.assert_allclose(answers, expected, atol=1e-6)
    assert len(set(answers[:, 1])) == len(queries)


def test_queries_with_the_same_neighbours_share_a_pass(built):
    X, y = blobs(100, spread=0.1)
    LETabPFNClassifier(30, **EXACT).fit(X, y).predict_proba(X[[0, 1, 0, 1, 0]])
    assert sum(built) == 2


@pytest.mark.slow
def test_shared_contexts_run_on_demand_and_once_within_the_cache_limit(built):
    X, y = blobs(400, spread=0.1)
    model = LETabPFNClassifier(32, contexts="shared", **EXACT).fit(X, y)
    assert not built
    first = model.predict_proba(X[:1])
    model.predict_proba(X[:1])
    assert sum(built) == len(model._runner.cache) <= 4
    everything = model.predict_proba(X)
    assert sum(built) <= len(model.selector_.centres)
    np.testing.assert_allclose(first, everything[:1], atol=1e-5)

    tight = LETabPFNClassifier(32, contexts="shared", memory_mb=2, **EXACT).fit(X, y)
    np.testing.assert_allclose(tight.predict_proba(X[:60]), everything[:60], atol=1e-5)
    assert 0 < tight._runner.cache.size <= 2**20


def test_shared_contexts_cover_nearly_all_rows_through_several_levels():
    X, y = checkerboard(3_000)
    model = LETabPFNClassifier(16, -1, "shared", **EXACT).fit(X, y)
    centres = np.arange(len(model.selector_.centres))
    assert 700 < len(centres) < 800
    assert len(np.unique(model.selector_.neighborhoods(centres, model._budget)[0])) > 0.99 * len(X)


@pytest.mark.slow
def test_auto_takes_small_contexts_for_fine_structure():
    X, y = checkerboard(3_300)
    auto, largest = (
        LETabPFNClassifier(size, -1, "shared", **EXACT).fit(X[:3_000], y[:3_000])
        for size in ("auto", 1_024)
    )
    assert auto.context_rows_ < largest.context_rows_
    losses = [log_loss(y[3_000:], model.predict_proba(X[3_000:])) for model in (auto, largest)]
    assert losses[0] < losses[1]


def test_a_context_of_one_class_needs_no_pass_and_gives_a_finite_loss(built):
    X, y = blobs(200, classes=3, spread=50)
    answers = LETabPFNClassifier(10, -1, **EXACT).fit(X, y).predict_proba(X)
    assert not built
    assert (answers.argmax(1) == y).all()
    assert log_loss((y + 1) % 3, answers) < 4


def test_ties_do_not_follow_the_order_of_a_sorted_file():
    X, y = np.repeat([[0.0], [1.0], [0.0], [1.0]], 100, axis=0), np.repeat([0, 1], 200)
    answers = LETabPFNClassifier(64, contexts="shared", **EXACT).fit(X, y).predict_proba(X[[0]])
    np.testing.assert_allclose(answers, 0.5, atol=0.2)


def test_a_layer_beyond_the_last_is_refused():
    with pytest.raises(ValueError, match="12 layers"):
        LETabPFNClassifier(readout_layer=13, **EXACT).fit(*blobs(20))


def test_a_nearly_pure_context_exits_early_unless_it_is_the_whole_table():
    X, y = blobs(200, spread=0)[0], np.arange(200) < 4
    depths = []
    for neighbors in (199, 200):
        model = LETabPFNClassifier(neighbors, early_exit=True, **EXACT).fit(X, y)
        model.predict(X[:1])
        depths.append(model.run_details()["exit_layer"])
    automatic = EarlyExitTabPFNClassifier("auto", **EXACT).fit(X, y)
    assert depths == [5, automatic.depth_] and automatic.depth_ > 5


def test_an_early_exit_changes_nothing_but_the_depth():
    X, y = checkerboard(1_100)
    full, early = (
        LETabPFNClassifier("auto", contexts="shared", early_exit=exits, **EXACT).fit(X, y)
        for exits in (False, True)
    )
    assert (full.context_weights(X[:20]) != early.context_weights(X[:20])).nnz == 0


def test_context_weights_are_the_neighbours_of_the_papers_method():
    X, y = blobs(60)
    model = LETabPFNClassifier(10, **EXACT).fit(X, y)
    expected = np.zeros((5, 60))
    np.put_along_axis(expected, model.kneighbors(X[:5]), 0.1, axis=1)
    np.testing.assert_allclose(model.context_weights(X[:5]).toarray(), expected)
