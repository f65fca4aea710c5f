"""What the estimators on local contexts share, so that they differ only in their selector.

A row's path: `TableEncoder` makes it numbers, `FeaturePreparer` makes those fit for the
backbone, a `ContextSelector` names its contexts, and `LocalPredictor` runs them.
"""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from tabpfn_ext.backbone.budget import COPIES_OF_A_TABLE
from tabpfn_ext.backbone.estimator import (
    BackboneClassifier,
    BackboneEstimator,
    BackboneRegressor,
    RunDetails,
    device_cache,
)
from tabpfn_ext.backbone.progress import Advance
from tabpfn_ext.early_exit.heads import Heads
from tabpfn_ext.localization.features import FeaturePreparer
from tabpfn_ext.localization.members import Members
from tabpfn_ext.localization.predictor import Answers, LocalPredictor
from tabpfn_ext.localization.selector import ContextSelector, Rows, TrainingRows
from tabpfn_ext.localization.targets import Classes, Quantities, Targets
from tabpfn_ext.localization.warp import Warp
from tabpfn_ext.tables.encoding import Table, TableEncoder, take_rows
from tabpfn_ext.tables.labels import class_count
from tabpfn_ext.tables.targets import checked_targets, evident_bounds

TYPICAL_ROUTES = 8  # contexts that answer a query, for sizing a chunk of queries


class LocalEstimator(BackboneEstimator):
    """Subclasses implement `_fit_selector`, and set `context_rows_` there."""

    context_rows_: int
    _heads: Heads | None = None
    _answer_copies: ClassVar[int] = 4  # that combining a chunk's answers holds at once
    _warp = Warp()  # a regressor may choose another

    def context_weights(self, X: Any) -> sparse.csr_array:
        """Return which training rows each query is predicted from.

        Parameters
        ----------
        X : DataFrame, array or list of shape (n_queries, n_features)
            The rows whose contexts are wanted.

        Returns
        -------
        weights : sparse array of shape (n_queries, n_samples)
            Each context's weight, spread evenly over its rows, by their position in the
            training table. Each query's weights sum to 1.
        """
        parts = []
        with self._predicting(X) as (table, _):
            for queries in self._chunks(table, answer_size=1):
                selection = self.selector_.select(queries)
                jobs, job_of, weights = self._predictor.route(selection, len(queries.features))
                lengths = np.array([len(job.rows) for job in jobs])
                rows = self._order[np.concatenate([job.rows for job in jobs])]
                by_job = (1 / lengths).repeat(lengths), rows, np.append(0, lengths.cumsum())
                query, slot = np.nonzero(weights)
                by_query = weights[query, slot], (query, job_of[query, slot])
                parts.append(
                    sparse.csr_array(by_query, shape=(len(weights), len(jobs)))
                    @ sparse.csr_array(by_job, shape=(len(jobs), len(self._order)))
                )
        return sparse.csr_array(sparse.vstack(parts))

    def prepared_features(self, X: Any = None) -> np.ndarray:
        """Return the columns that selectors and the backbone see, for `X` or the training table."""
        check_is_fitted(self)
        if X is None:
            return self._features[self._order.argsort()]
        with self._predicting(X) as (table, _):
            return np.concatenate([rows.features for rows in self._chunks(table, answer_size=1)])

    def _fit(self, table: Table, labels: np.ndarray, seed: int) -> None:
        self._seed = seed
        # Shuffled, so that any prefix is a random sample and ties do not follow the file's order.
        self._order = np.random.default_rng(seed).permutation(len(labels))
        self._labels = labels[self._order]
        self._encoder = TableEncoder(level_vectors=False)
        self._prepare_training_rows(np.asarray(self._encoder.fit_transform(table)), labels)
        # Columns that a subclass has appended are numbers.
        levels = np.pad(
            self._preparer.levels, (0, self._features.shape[1] - len(self._preparer.levels))
        )
        self._members = Members.draw(
            self._member_count(), levels, max(1, class_count(labels)), seed
        )
        self.selector_ = self._fit_selector()

    def _prepare_training_rows(self, encoded: np.ndarray, labels: np.ndarray) -> None:
        self._preparer = FeaturePreparer(self._encoder.categories_)
        self._features = self._preparer.fit_transform(encoded[self._order], self._labels)

    def _prepare_queries(self, encoded: np.ndarray) -> np.ndarray:
        return self._preparer.transform(encoded)

    def _fit_selector(self) -> ContextSelector:
        raise NotImplementedError

    def _embed(self, features: np.ndarray) -> np.ndarray:
        raise NotImplementedError(f"{type(self).__name__} has no embedding.")

    def _training_rows(self, context_rows: int) -> TrainingRows:
        return TrainingRows(
            self._features, self._budget, self._embed, self._labels, context_rows, self._seed
        )

    def _run_only_context(self, selector: ContextSelector) -> None:
        """Where all queries share their contexts, run those in `fit`, as tabpfn's cache does."""
        row = Rows(self._features[:1], self._budget, self._embed)
        self._predictor.predict(selector.select(row), row.features, keep=True)

    def _chunks(self, table: Table, answer_size: int) -> Iterator[Rows]:
        answers = max(TYPICAL_ROUTES, len(self._members.column_order)) * answer_size
        load = answers * self._answer_copies // COPIES_OF_A_TABLE + self._query_load()
        step = self._budget.table_rows(self._features.shape[1] + load)
        for start in range(0, len(table), step):
            encoded = self._encoder.transform(take_rows(table, slice(start, start + step)))
            yield Rows(self._prepare_queries(np.asarray(encoded)), self._budget, self._embed)

    def _query_load(self) -> int:
        """What the selector holds for each query, counted in columns of a table."""
        return 0

    def _predict_with(
        self,
        combine: Callable[[Answers, Rows], np.ndarray],
        table: Table,
        advance: Advance,
        answer_size: int,
    ) -> np.ndarray:
        """Answer a table chunk by chunk. `combine` makes one result of each query's answers."""
        results, depth_sum, length_sum = [], 0.0, 0.0
        for queries in self._chunks(table, answer_size):
            answers = self._predictor.predict(
                self.selector_.select(queries),
                queries.features,
                keep=self.selector_.reuses_contexts,
                answer_size=answer_size,
                advance=advance,
            )
            results.append(combine(answers, queries))
            routing = answers.routing
            lengths = np.array([len(job.rows) for job in routing.jobs])
            depth_sum += routing.mean(answers.depths).sum()
            length_sum += routing.mean(lengths[routing.job_of]).sum()
        self._last_prediction.exit_layer = round(depth_sum / len(table), 9)
        self._last_prediction.context_rows = round(length_sum / len(table), 9)
        return np.concatenate(results)

    def _combine(self, answers: Answers, queries: Rows) -> np.ndarray:
        """Each query's probabilities, or its mean as a column."""
        return answers.mean()

    @device_cache
    def _predictor(self) -> LocalPredictor:
        return self._new_predictor(self._heads.on(self._network) if self._heads else None)

    def _new_predictor(self, heads: Heads | None) -> LocalPredictor:
        return LocalPredictor(self._features, self._targets(), self._members, self._budget, heads)

    def _targets(self) -> Targets:
        raise NotImplementedError

    def _details(self) -> RunDetails:
        return {"context_rows": self.context_rows_}


class LocalClassifier(LocalEstimator, BackboneClassifier):
    def _targets(self) -> Classes:
        return Classes(torch.from_numpy(self._labels), self._network)

    def _predict_proba(self, table: Table, advance: Advance) -> np.ndarray:
        return self._predict_with(self._combine, table, advance, len(self.classes_))


class LocalRegressor(LocalEstimator, BackboneRegressor):
    # Distributions are large, and every further chunk runs the uncached contexts again.
    _answer_copies = 1

    def _encode_target(self, y: Any) -> np.ndarray:
        scaled = super()._encode_target(y)
        self._warp, self._bounds = Warp.of(scaled), evident_bounds(checked_targets(y))
        return scaled

    def _decode_target(self, scaled: np.ndarray) -> np.ndarray:
        return super()._decode_target(scaled).clip(*self._bounds)

    def _targets(self) -> Quantities:
        return Quantities(torch.from_numpy(self._labels), self._network, self._warp)

    def _predict_means(self, table: Table, advance: Advance) -> np.ndarray:
        return self._predict_with(self._combine, table, advance, answer_size=1)[:, 0]

    def _predict_summaries(self, table: Table, levels: np.ndarray, advance: Advance) -> np.ndarray:
        targets = self._predictor.targets
        assert isinstance(targets, Quantities)

        def combine(answers: Answers, queries: Rows) -> np.ndarray:
            parts = map(torch.from_numpy, (answers.values, answers.routing.weights, levels.copy()))
            quantiles = self._warp.undo(targets.buckets.mixture_quantiles(*parts)).numpy()
            means = answers._replace(values=answers.values[..., : targets.estimate_size])
            return np.column_stack([self._combine(means, queries), quantiles])

        return self._predict_with(combine, table, advance, targets.answer_size)
