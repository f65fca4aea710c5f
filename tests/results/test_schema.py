import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from tabpfn_ext.results.columns import has_failed
from tabpfn_ext.results.csv_text import guard_formula, unguard_formula
from tabpfn_ext.tables.scores import macro_auc


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text("'=+-@ \t1.a", max_size=5))
def test_guarded_text_is_no_formula_and_comes_back_whole(text):
    cell = guard_formula(text)
    assert unguard_formula(cell) == text
    if cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t")):
        assert np.isfinite(float(cell))


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"result": "0.5"}, False),
        ({"result": "", "logloss": "0.2", "info": "Scoring auc: one class"}, False),
        ({"result": "", "info": "Scoring auc: one class"}, False),
        ({"result": "", "fit_seconds": "0.1"}, False),
        ({"result": "nan", "auc": "", "duration": "3", "info": "ValueError: bad"}, True),
    ],
)
def test_only_a_fold_without_predictions_has_failed(row, expected):
    assert has_failed(row) == expected


def test_macro_auc_is_scikit_learns_over_the_classes_that_have_one():
    rng = np.random.default_rng(0)
    labels, tied = rng.integers(3, size=60), rng.dirichlet(np.ones(4), 60).round(1)
    expected = np.mean([roc_auc_score(labels == label, tied[:, label]) for label in range(3)])
    assert macro_auc(labels, tied) == pytest.approx(expected)
    assert np.isnan(macro_auc(np.zeros(60, int), tied))
