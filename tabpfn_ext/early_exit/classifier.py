"""EarlyExit-TabPFN: a decoder after each layer, and no more layers than a table needs."""

import copy
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from tabpfn_ext.backbone.decoder import Decoder
from tabpfn_ext.backbone.docstrings import with_shared_docs
from tabpfn_ext.backbone.estimator import (
    POSITIVE_INTEGER,
    BackboneEstimator,
    Classifier,
    RunDetails,
    device_cache,
)
from tabpfn_ext.backbone.progress import Advance
from tabpfn_ext.early_exit.convergence_rule import ConvergenceRule
from tabpfn_ext.early_exit.depths import MIN_LAYER
from tabpfn_ext.early_exit.ensemble import Ensemble
from tabpfn_ext.early_exit.entropy_rule import EntropyRule
from tabpfn_ext.early_exit.heads import Heads
from tabpfn_ext.early_exit.rule import ExitRule
from tabpfn_ext.early_exit.runner import EnsembleRunner
from tabpfn_ext.early_exit.search import Exit, ExitSearch
from tabpfn_ext.early_exit.store import find_heads
from tabpfn_ext.tables.encoding import Table, TableCleaner, take_rows
from tabpfn_ext.tables.labels import subsample

MAX_CONTEXT_ROWS = 10_000  # TabPFN v2's limit


@with_shared_docs
class EarlyExitTabPFNClassifier(Classifier, BackboneEstimator):
    """TabPFN, with its own preprocessing and ensemble, that runs only the layers it needs.

    Each layer has a decoder of its own, called an exit head. A rule reads their answers and says
    when to stop, and later layers do not run.

    Parameters
    ----------
    threshold : "auto" or float, default="auto"
        `"auto"` fixes the depth in `fit`, so a row's answer does not depend on its batch. A number
        selects the paper's rule: stop when the mean entropy of the rows being predicted, in nats,
        is below it. 0 never exits, which gives stock TabPFN's answers and needs no heads.
    min_layer : int, default=5
        The first layer that may exit.
    n_estimators : int, default=4
        The number of ensemble members, each with its own preprocessing.
    rule : ExitRule, default=None
        Your own rule, in place of `threshold`.
    max_rows : int, default=None
        Use a random subsample of at most this many training rows. With None, a table above
        TabPFN v2's limit of 10,000 rows is refused.
    heads : "auto" or path, default="auto"
        The exit heads. `"auto"` takes the backbone's own, and trains them on first use.
    {runtime parameters}
    {class_weight}
        The rule decides before the weights are applied.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    depth_ : int
        The most layers that a prediction runs. A rule that decides at prediction may stop sooner,
        and `run_details()["exit_layer"]` tells where it last did.
    context_rows_ : int
        The number of training rows in the context.
    {fitted attributes}

    See Also
    --------
    ExitRule : The interface for your own rule.
    LETabPFNClassifier : Uses every row of a long table, through local contexts.

    References
    ----------
    * Küken, Purucker and Hutter, "Early Stopping Tabular In-Context Learning", 2025.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = EarlyExitTabPFNClassifier(backbone="mini").fit(X, y)
    >>> model.predict(X[[0, -10]])
    array([0, 2])
    >>> model.depth_ < 12
    True
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BackboneEstimator._parameter_constraints,
        "threshold": [Interval(Real, 0, None, closed="left"), StrOptions({"auto"})],
        "min_layer": [POSITIVE_INTEGER],
        "rule": [ExitRule, None],
        "max_rows": [POSITIVE_INTEGER, None],
    }

    def __init__(
        self,
        threshold: float | str = "auto",
        min_layer: int = MIN_LAYER,
        n_estimators: int = 4,
        *,
        rule: ExitRule | None = None,
        max_rows: int | None = None,
        backbone: Any = "auto",
        heads: Any = "auto",
        device: Any = "auto",
        precision: str = "auto",
        random_state: Any = 0,
        memory_mb: float | None = None,
        progress: bool | str = "auto",
        class_weight: dict | str | None = None,
    ) -> None:
        self.threshold = threshold
        self.min_layer = min_layer
        self.n_estimators = n_estimators
        self.rule = rule
        self.max_rows = max_rows
        self.backbone = backbone
        self.heads = heads
        self.device = device
        self.precision = precision
        self.random_state = random_state
        self.memory_mb = memory_mb
        self.progress = progress
        self.class_weight = class_weight

    def staged_predict_proba(self, X: Any, own_heads: bool = True) -> np.ndarray:
        """Return the probabilities after every layer, wherever the rule would stop.

        Parameters
        ----------
        X : DataFrame, array or list of shape (n_queries, n_features)
            The rows to predict.
        own_heads : bool, default=True
            Read each layer through its own head. If False, through the final decoder.

        Returns
        -------
        probabilities : ndarray of shape (n_layers, n_queries, n_classes)
            Entry `i` holds the answers of an exit after layer `i + 1`.
        """
        with self._predicting(X) as (table, advance):
            return self._weighted(self._within_memory(self._every_layer, table, own_heads, advance))

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the estimator on a table and its class labels, forgetting any earlier table."""
        with self._fitting(X, y) as (examples, seed):
            self._within_memory(self._fit, examples.table, examples.labels, seed)
        return self

    def _fit(self, table: Table, labels: np.ndarray, seed: int) -> None:
        # 1. Choose the rule, and the rows of the context. The rule may hold some out.
        self._rule = self._chosen_rule()
        rows, held_out = self._split_rows(labels, seed)
        context = take_rows(table, rows)
        self.context_rows_ = len(rows)

        # 2. Type the columns. With nothing to learn, the class frequencies are the answer.
        self._clean = TableCleaner(context)
        columns = self._clean(context)
        self._class_shares = np.bincount(labels) / len(labels)
        if len(self.classes_) == 1 or not any(column.varies() for column in columns):
            self.depth_ = 0
            return

        # 3. Fit each member's preprocessing. The heads are kept with the model, so that a pickle
        # predicts the same wherever it is loaded.
        network = self._network
        self._heads = self._find_heads() if self._rule is not None else None
        self._ensemble = Ensemble(columns, labels[rows], network, self.n_estimators, seed)

        # 4. Fix the depth, if the rule decides now.
        self._first_exit, self.depth_ = min(self.min_layer, network.depth), network.depth
        if self._decides_in == "fit":
            queries = take_rows(table, held_out)
            self.depth_ = self._search.choose_depth(self._runner, queries, labels[held_out])

        # 5. Run the contexts through the layers that every prediction will need.
        is_fixed = self._decides_in != "predict"
        self._runner.run_to(self.depth_ if is_fixed else self._first_exit, final=is_fixed)

    def _predict(self, table: Table, levels: np.ndarray, advance: Advance) -> np.ndarray:
        if self.depth_ == 0:
            found = Exit(0, np.tile(self._class_shares, (len(table), 1)))
        elif self._decides_in == "predict":  # layer by layer, until the rule says stop
            found = self._search.predict(self._runner, table, advance)
        else:  # straight to the depth that `fit` chose
            decoders = {self.depth_: self._decoder(self.depth_)}
            found = Exit(self.depth_, self._runner.answers(table, decoders, advance)[0])
        self._last_prediction.exit_layer = found.layer
        return found.probabilities

    def _every_layer(self, table: Table, own_heads: bool, advance: Advance) -> np.ndarray:
        layers = range(1, self._network.depth + 1)
        if self.depth_ == 0:
            return np.tile(self._class_shares, (len(layers), len(table), 1))
        # Contexts that were cut off at `depth_` cannot go on, so they are run afresh.
        runner = self._runner if self.depth_ == len(layers) else self._new_runner()
        decoders = {layer: self._decoder(layer if own_heads else layers[-1]) for layer in layers}
        return runner.answers(table, decoders, advance)

    def _chosen_rule(self) -> ExitRule | None:
        if self.rule is None:
            if isinstance(self.threshold, str):
                return ConvergenceRule()
            return EntropyRule(self.threshold) if self.threshold else None
        if self.threshold != "auto":
            raise ValueError(f"Give a rule or a threshold, not both (threshold={self.threshold}).")
        if self.rule.decides_in not in ("fit", "predict"):
            raise ValueError(f"A rule decides_in 'fit' or 'predict', not {self.rule.decides_in!r}.")
        return copy.copy(self.rule)

    def _split_rows(self, labels: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the context, and those held out for a rule that decides in `fit`."""
        if self.max_rows is None and len(labels) > MAX_CONTEXT_ROWS:
            raise ValueError(
                f"The table has {len(labels):,} rows, and TabPFN v2 is made for at most "
                f"{MAX_CONTEXT_ROWS:,}. ForestTabPFNClassifier and LETabPFNClassifier use every "
                f"row. Here, max_rows={MAX_CONTEXT_ROWS} takes a random subsample, and "
                f"max_rows={len(labels)} goes beyond the limit."
            )
        rows = subsample(labels, self.max_rows or MAX_CONTEXT_ROWS, seed)
        held_out = np.zeros(len(rows), dtype=bool)
        if self._rule and self._decides_in == "fit":
            class_counts = np.bincount(labels[rows])
            counts = np.clip(self._rule.held_out_counts(class_counts), 0, class_counts - 1)
            order = np.random.default_rng(seed).permutation(len(rows))
            for label, count in enumerate(counts):
                held_out[order[labels[rows[order]] == label][:count]] = True
        return rows[~held_out], rows[held_out]

    @property
    def _decides_in(self) -> str | None:
        return None if self._rule is None else self._rule.decides_in

    @property
    def _search(self) -> ExitSearch:
        assert self._rule is not None
        return ExitSearch(self._rule, self._device_heads, self._first_exit, self._network.depth)

    def _decoder(self, layer: int) -> Decoder:
        if layer == self._network.depth:
            return self._network.decoder
        return self._device_heads.decoder(layer)

    def _find_heads(self) -> Heads:
        return find_heads(self.heads, self.backbone_, self._network.runtime)

    @device_cache
    def _device_heads(self) -> Heads:
        return (self._heads or self._find_heads()).on(self._network)

    @device_cache
    def _runner(self) -> EnsembleRunner:
        return self._new_runner()

    def _new_runner(self) -> EnsembleRunner:
        return EnsembleRunner(self._clean, self._ensemble, self._budget)

    def _details(self) -> RunDetails:
        exit_layer = self._last_prediction.exit_layer
        if exit_layer is None and self._decides_in == "predict" and self.depth_:
            return {"context_rows": self.context_rows_}
        return {"context_rows": self.context_rows_, "exit_layer": exit_layer or self.depth_}
