import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from checkpoints import DEVICES, EXACT, TINY, blobs, mixed_table, save_checkpoint
from scipy.stats import entropy
from sklearn.metrics import roc_auc_score
from tabpfn import TabPFNClassifier

from tabpfn_ext import EarlyExitTabPFNClassifier, ExitRule, backbone_path
from tabpfn_ext.backbone.engine import Queries
from tabpfn_ext.backbone.stock import StockTabPFNClassifier
from tabpfn_ext.early_exit import classifier, depths, runner
from tabpfn_ext.early_exit.convergence_rule import ConvergenceRule
from tabpfn_ext.early_exit.heads import DepthProfile
from tabpfn_ext.early_exit.rule import LayerAnswers
from tabpfn_ext.tables.scores import macro_auc

STORED_CONFIG = {
    "PREPROCESS_TRANSFORMS": [{"name": "safepower", "categorical_name": "onehot"}],
    "SOFTMAX_TEMPERATURE": 0.5,
    "AVERAGE_BEFORE_SOFTMAX": True,
    "FINGERPRINT_FEATURE": False,
    "CLASS_SHIFT_METHOD": "rotate",
}


def cached_layers(model):
    return max((contexts.depth for contexts in model._runner._kept.values()), default=0)


def stock_answers(path, X, y, queries, device="cpu", **options):
    stock = TabPFNClassifier(
        model_path=path,
        device=device,
        inference_precision=torch.float32,
        fit_mode="fit_with_cache",
        **options,
    )
    return stock.fit(X, y).predict_proba(queries)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("classes", "members", "seed"), [(2, 4, 0), (5, 3, 7)])
@pytest.mark.slow
def test_threshold_zero_is_stock(device, classes, members, seed):
    X, y = mixed_table(160, classes)
    options = {"n_estimators": members, "random_state": seed, "device": device}
    ours = EarlyExitTabPFNClassifier(0, **{**EXACT, **options}).fit(X[:120], y[:120])
    expected = stock_answers(backbone_path("mini"), X[:120], y[:120], X[120:], **options)
    np.testing.assert_allclose(ours.predict_proba(X[120:]), expected, atol=1e-4)
    assert ours.run_details()["exit_layer"] == 12


@pytest.mark.parametrize(
    "config", [{"old_keys": True}, {**TINY, "header": {"inference_config": STORED_CONFIG}}]
)
@pytest.mark.slow
def test_threshold_zero_is_stock_on_other_checkpoints(config, tmp_path):
    path = save_checkpoint(tmp_path / "random.ckpt", **config)
    X, y = mixed_table(60)
    ours = EarlyExitTabPFNClassifier(0, n_estimators=2, **{**EXACT, "backbone": path})
    expected = stock_answers(path, X[:40], y[:40], X[40:], n_estimators=2)
    np.testing.assert_allclose(ours.fit(X[:40], y[:40]).predict_proba(X[40:]), expected, atol=1e-4)


@pytest.mark.slow
def test_the_baseline_is_stock_and_subsamples_above_its_limit():
    X, y = mixed_table(90)
    baseline = StockTabPFNClassifier(fit_mode="fit_with_cache", **EXACT).fit(X[:70], y[:70])
    expected = stock_answers(backbone_path("mini"), X[:70], y[:70], X[70:], n_estimators=4)
    np.testing.assert_allclose(baseline.predict_proba(X[70:]), expected, atol=1e-6)
    assert StockTabPFNClassifier(30, 1, **EXACT).fit(X, y).run_details()["context_rows"] == 30


@pytest.fixture(scope="module")
def staged():
    X, y = blobs(150, spread=1.0)
    model = EarlyExitTabPFNClassifier(**EXACT).fit(X[:100], y[:100])
    return X[:100], y[:100], X[100:], model.staged_predict_proba(X[100:])


@pytest.mark.parametrize("memory_mb", [None, 0.3])
@pytest.mark.parametrize("target", [5, 7, 12])
def test_the_rule_stops_at_the_first_confident_layer(staged, target, memory_mb):
    X, y, queries, by_layer = staged
    entropies = entropy(by_layer, axis=2).mean(1)
    threshold = entropies[target - 1] + 1e-4 if target < 12 else 1e-6
    expected = next((i for i in range(5, 12) if entropies[i - 1] < threshold), 12)
    model = EarlyExitTabPFNClassifier(threshold, memory_mb=memory_mb, **EXACT).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(queries), by_layer[expected - 1], atol=1e-5)
    assert model.run_details()["exit_layer"] == expected
    assert (model._runner.rows_at_once < len(queries)) == bool(memory_mb)
    if not memory_mb:  # batches that do not fit have their own test, of the work that they take
        assert cached_layers(model) == expected, "later layers must not run, for the context either"


@pytest.fixture
def layers_run(monkeypatch):
    """Collects how many layers each step took, times its members and queries."""
    counts = []

    class Counted(Queries):
        def __init__(self, contexts, features):
            super().__init__(contexts, features)
            self.size = sum(map(len, features))

        def advance_to(self, depth, final=False):
            counts.append((depth - self.depth) * self.size)
            return super().advance_to(depth, final)

    monkeypatch.setattr(runner, "Queries", Counted)
    return counts


@pytest.mark.slow
@pytest.mark.parametrize("memory_mb", [0.2, 1.2])
def test_a_batch_beyond_the_budget_exits_alike_for_no_more_than_full_depth(layers_run, memory_mb):
    X, y = blobs(1_060, columns=1, spread=8)
    X[60:] = X[60:][np.argsort(-np.abs(X[60:, 0] - X.mean()))]  # the first rows are not typical
    model = EarlyExitTabPFNClassifier(n_estimators=1, memory_mb=memory_mb, **EXACT)
    by_layer = model.fit(X[:60], y[:60]).staged_predict_proba(X[60:])
    entropies = entropy(by_layer, axis=2).mean(1)
    for threshold in (0.999 * entropies.min(), 1.001 * entropies[7], 0.69):
        expected = next((i for i in range(5, 12) if entropies[i - 1] < threshold), 12)
        model.set_params(threshold=threshold).fit(X[:60], y[:60])
        layers_run.clear()
        np.testing.assert_allclose(model.predict_proba(X[60:]), by_layer[expected - 1], atol=1e-5)
        assert model.run_details()["exit_layer"] == expected
        assert sum(layers_run) <= 12 * 1_000
    assert model._runner.rows_at_once < 1_000
    if memory_mb > 1:  # room for a sample, which shows that the last threshold exits at once
        assert (sum(layers_run), cached_layers(model)) == (5 * 1_000, 5)


class AfterLayer(ExitRule):
    """Stops at `layer`, or at once on few rows, and notes what it sees."""

    def __init__(self, layer, decides_in="predict", few=0):
        self.layer, self.decides_in, self.few, self.seen = layer, decides_in, few, []

    def should_stop(self, answers):
        self.seen.append(answers)
        return answers.layer == self.layer or len(answers.probabilities[-1]) < self.few


def test_a_rule_sees_every_layer_so_far_and_later_ones_do_not_run(staged, layers_run):
    X, y, queries, by_layer = staged
    model = EarlyExitTabPFNClassifier(rule=(rule := AfterLayer(7)), **EXACT).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(queries), by_layer[6], atol=1e-5)
    assert [(each.layer, each.labels) for each in rule.seen] == [(5, None), (6, None), (7, None)]
    np.testing.assert_allclose(rule.seen[-1].probabilities, by_layer[:7], atol=1e-5)
    assert not rule.seen[-1].probabilities[-1].flags.writeable
    assert (sum(layers_run), cached_layers(model), model.depth_) == (7 * 4 * 50, 7, 12)


@pytest.mark.parametrize("layer", [6, 12])
def test_a_rule_that_decides_in_fit_sees_held_out_labels_and_fixes_the_depth(layer):
    X, y = blobs(100, spread=5)
    rule = AfterLayer(layer, "fit")
    model = EarlyExitTabPFNClassifier(n_estimators=1, rule=rule, **EXACT).fit(X, y)
    last, asked = rule.seen[-1], len(rule.seen)
    assert np.array_equal(last.probabilities[-1].argmax(1), last.labels)
    assert (np.bincount(last.labels).tolist(), model.context_rows_) == ([5, 5], 90)
    model.predict(X)
    assert model.depth_ == cached_layers(model) == model.run_details()["exit_layer"] == layer
    assert len(rule.seen) == asked


def test_a_sample_that_misleads_changes_no_answer():
    X, y = blobs(640, columns=1)
    model = EarlyExitTabPFNClassifier(n_estimators=1, rule=AfterLayer(9, few=600), **EXACT)
    expected = model.fit(X[:40], y[:40]).predict_proba(X[40:])
    model.set_params(memory_mb=1.2).fit(X[:40], y[:40])
    np.testing.assert_allclose(model.predict_proba(X[40:]), expected, atol=1e-5)
    assert 256 <= model._runner.rows_at_once < 600
    assert model.run_details()["exit_layer"] == 9


def test_a_rule_beside_a_threshold_is_refused():
    with pytest.raises(ValueError, match="not both"):
        EarlyExitTabPFNClassifier(0.2, rule=AfterLayer(7), **EXACT).fit(*blobs(20))


@pytest.mark.parametrize("threshold", [0, 0.3, "auto"])
def test_every_layer_can_be_read_at_any_threshold(staged, threshold):
    X, y, queries, by_layer = staged
    model = EarlyExitTabPFNClassifier(threshold, **EXACT).fit(X, y)
    np.testing.assert_allclose(model.staged_predict_proba(queries), by_layer, atol=1e-5)
    answers = model.predict_proba(queries)
    np.testing.assert_allclose(answers, by_layer[model.run_details()["exit_layer"] - 1], atol=1e-5)


@pytest.mark.parametrize("setting", [{"threshold": 0}, {"threshold": 0.5}, {}])
def test_members_go_one_by_one_where_they_do_not_fit_together(staged, setting, monkeypatch):
    X, y, queries, _ = staged
    together = EarlyExitTabPFNClassifier(**setting, **EXACT).fit(X, y)
    monkeypatch.setattr("tabpfn_ext.backbone.budget.RESIDENT_SHARE", 0)
    apart = EarlyExitTabPFNClassifier(**setting, **EXACT).fit(X, y)
    expected = together.predict_proba(queries)
    np.testing.assert_allclose(apart.predict_proba(queries), expected, atol=1e-5)
    assert apart.run_details() == together.run_details()
    assert cached_layers(apart) == 0


@pytest.mark.parametrize("threshold", [0, 0.5])
def test_running_out_of_memory_halves_the_batch(staged, threshold, monkeypatch):
    X, y, queries, _ = staged
    model = EarlyExitTabPFNClassifier(threshold, memory_mb=2, **EXACT).fit(X, y)
    expected, failures = model.predict_proba(queries), []

    def small_device(contexts, features):
        if len(features[0]) > 30:
            failures.append(len(features[0]))
            raise torch.OutOfMemoryError
        return Queries(contexts, features)

    monkeypatch.setattr(runner, "Queries", small_device)
    np.testing.assert_allclose(model.predict_proba(queries), expected, atol=1e-5)
    assert failures


def test_rows_beyond_the_limit_are_refused_unless_a_subsample_is_asked_for():
    X, y = blobs(10_001, columns=1)
    with pytest.raises(ValueError, match=r"10,001 rows.*LETabPFNClassifier.*max_rows=10000"):
        EarlyExitTabPFNClassifier(**EXACT).fit(X, y)
    assert EarlyExitTabPFNClassifier(max_rows=40, **EXACT).fit(X, y).context_rows_ == 40


def test_a_refit_keeps_nothing_of_the_earlier_table():
    X, y = blobs(50)
    used = EarlyExitTabPFNClassifier(0.3, **EXACT).fit(X, y)
    used.predict(X)
    fresh = EarlyExitTabPFNClassifier(0.3, **EXACT)
    refitted, new = (model.fit(X[:5], np.zeros(5)) for model in (used, fresh))
    assert vars(refitted).keys() == vars(new).keys()
    assert len(pickle.dumps(refitted)) == pytest.approx(len(pickle.dumps(new)), abs=200)


def test_no_exit_comes_before_the_first_layer_allowed(staged):
    X, y, queries, by_layer = staged
    model = EarlyExitTabPFNClassifier(10.0, min_layer=3, **EXACT).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(queries), by_layer[2], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_the_default_answers_a_row_alone_as_in_any_batch(precision):
    X, y = blobs(400, columns=12, spread=0.4)
    model = EarlyExitTabPFNClassifier(n_estimators=1, **{**EXACT, "precision": precision})
    together = model.fit(X[:60], y[:60]).predict_proba(X[60:])
    exact = precision == "float32" or model._network.layers.exact_rows
    alone = np.vstack([model.predict_proba(row[None]) for row in X[60:]])
    np.testing.assert_allclose(alone, together, atol=1e-5 if exact else 0.02)


def test_every_layers_head_gives_a_row_the_same_bits_in_any_batch(staged):
    X, y, queries, by_layer = staged
    model = EarlyExitTabPFNClassifier(**EXACT).fit(X, y)
    if not model._network.layers.exact_rows:
        pytest.skip("only the C kernel rounds alike in any batch")
    np.testing.assert_allclose(model.staged_predict_proba(queries[:1]), by_layer[:, :1], rtol=1e-12)


def profile_that_settles_at(layer):
    error = torch.linspace(0, 0.3, 64)[:, None] + 0.02 * (layer - torch.arange(13)).clamp_min(0)
    return DepthProfile(error, error)


@pytest.mark.parametrize(("settles", "depth"), [(3, 5), (8, 8), (12, 12)])
def test_auto_adapts_to_the_backbone(settles, depth):
    assert depths.typical_depth(profile_that_settles_at(settles), min_layer=5) == depth


def test_auto_goes_on_while_either_the_table_or_the_backbone_gains():
    early, late = profile_that_settles_at(5), profile_that_settles_at(12)
    labels = np.repeat([0, 1], 50)

    def stops(errors, profile):
        # The AUC error is the share of positive rows that score below all negative ones.
        scores = [np.r_[np.full(50, 0.5), np.arange(50) >= round(50 * each)] for each in errors]
        probabilities = tuple(np.c_[1 - each, each] for each in scores)
        return ConvergenceRule().should_stop(LayerAnswers(7, probabilities, labels, profile))

    assert stops([0.1, 0.1, 0.1], early)
    assert not stops([0.14, 0.12, 0.1], early)
    assert not stops([0.1, 0.1, 0.1], late)


@pytest.mark.slow
def test_auto_stops_early_on_an_easy_table_and_runs_no_further(monkeypatch):
    real = classifier.find_heads
    profile = profile_that_settles_at(6)
    monkeypatch.setattr(classifier, "find_heads", lambda *a: replace(real(*a), profile=profile))
    X, y = blobs(2_100, columns=2, spread=5)
    model = EarlyExitTabPFNClassifier("auto", n_estimators=1, **EXACT).fit(X[:2_000], y[:2_000])
    assert model.depth_ == cached_layers(model) == 6
    assert 1_900 <= model.context_rows_ <= 1_902
    assert model.score(X[2_000:], y[2_000:]) > 0.95


def test_local_contexts_run_deeper_the_more_mixed_they_are():
    counts = torch.tensor([[255, 1], [250, 6], [128, 128]])
    assert depths.local_depths(counts, profile_that_settles_at(12)).tolist() == [5, 10, 12]


@pytest.mark.parametrize("classes", [2, 4])
def test_auc_is_scikit_learns(classes):
    random = np.random.default_rng(0)
    counts = random.multinomial(8, np.full(classes, 1 / classes), size=200)  # with many ties
    scores, labels = counts / 8, random.integers(classes, size=200)
    expected = roc_auc_score(labels, scores[:, 1] if classes == 2 else scores, multi_class="ovr")
    assert macro_auc(labels, scores) == pytest.approx(expected)
