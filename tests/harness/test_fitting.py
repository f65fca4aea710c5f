import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tabpfn_ext.harness.workers.fitting import fit_model

FEATURES, LABELS = pd.DataFrame({"a": [0.0, 1, 2, 3]}), np.array([0, 1, 1, 1])


class Grouped(DummyClassifier):
    def fit(self, X, y, groups="not given"):
        self.groups_ = groups
        return super().fit(X, y)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


@pytest.mark.parametrize("wrap", [lambda m: m, scaled, lambda m: scaled(scaled(m))])
def test_groups_reach_the_estimators_that_take_them(wrap):
    grouped, plain, groups = Grouped(), DummyClassifier(), np.array([0, 0, 1, 1])
    fit_model(wrap(grouped), FEATURES, LABELS, groups)
    assert grouped.groups_ is groups
    fit_model(wrap(grouped), FEATURES, LABELS, None)
    assert grouped.groups_ == "not given"
    fit_model(wrap(plain), FEATURES, LABELS, groups)
    assert plain.class_prior_.tolist() == [0.25, 0.75]
