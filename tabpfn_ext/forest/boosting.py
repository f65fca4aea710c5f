"""Boosted trees: one model for each fold, and one on all rows."""

from typing import Any

import numpy as np
import torch

from tabpfn_ext.backbone.progress import Advance
from tabpfn_ext.contexts.relevance import most_relevant
from tabpfn_ext.contexts.training import Training
from tabpfn_ext.forest.clock import Clock
from tabpfn_ext.forest.scoring import Scoring

MOST_ROUNDS, PATIENCE, LEARNING_RATE = 300, 10, 0.1
FINE_COLUMNS, BINS = 6, (255, 31)
MOST_LEVELS = 255  # a category with more is known by its target encoding
TIME_SHARE = 0.6  # of the time that is left under a limit
LONG_TABLE = 10_000  # rows, from which the folds' models add little to the last one but time
ROWS_FOR_A_THREAD = 256


class BoostedFolds:
    """`held_out` has each training row's raw scores (rows, outputs) from the model without it.

    The first fold finds the number of rounds on its held-out rows, and the others take it over.
    """

    def __init__(
        self,
        training: Training,
        scoring: Scoring,
        folds: np.ndarray,
        relevance: np.ndarray,
        clock: Clock,
        advance: Advance,
    ) -> None:
        import lightgbm  # here, since on macOS it needs libomp, which nothing else of ours does

        targets, objective = scoring.boosting_targets, scoring.objective
        features, count = training.features, int(folds.max()) + 1
        params, rounds = _settings(len(targets), objective, training.seed)
        # Finding splits costs by the bin, and only the columns that matter need many.
        params["max_bin_by_feature"] = np.where(
            most_relevant(relevance, FINE_COLUMNS), *BINS
        ).tolist()
        nominal = np.flatnonzero((training.levels > 2) & (training.levels < MOST_LEVELS)).tolist()
        binned = lightgbm.Dataset(features, targets, categorical_feature=nominal, params=params)
        clock = clock.part(TIME_SHARE)
        self._models: list[lightgbm.Booster] = []
        self.held_out = np.zeros((len(targets), objective.get("num_class", 1)))
        for fold in range(count + 1):  # the last has no rows, so its model sees all
            seen, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            model = lightgbm.Booster(params, binned.subset(seen.tolist()) if len(held) else binned)
            if not fold:
                model.add_valid(binned.subset(held.tolist()), "held out")
            most = rounds if len(held) else round(1.15 * rounds)  # more rows bear more rounds
            rounds = _boost(model, most, clock.part(1 / (count + 1 - fold)))
            if len(held):
                self.held_out[held] = _scores(model, features[held])
            if len(targets) < LONG_TABLE or not len(held):
                self._models.append(model.free_dataset())
            advance(1 / (count + 1))

    def predict(self, features: np.ndarray) -> np.ndarray:
        return np.mean([_scores(model, features) for model in self._models], axis=0)


def _settings(rows: int, objective: dict[str, Any], seed: int) -> tuple[dict[str, Any], int]:
    # With more than two classes a round grows a tree for each, so it takes fewer, larger steps.
    haste = float(np.clip(objective.get("num_class", 2) / 2, 1, 3))
    params = {
        **objective,
        "learning_rate": LEARNING_RATE * haste,
        "num_leaves": int(np.clip(rows**0.5 / 2, 31, 127)),
        "min_data_in_leaf": int(np.clip(rows // 40, 2, 10)),
        "feature_fraction_bynode": 0.5,
        "lambda_l2": 1.0,
        "num_threads": torch.get_num_threads(),
        "seed": seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "feature_pre_filter": False,
        "verbose": -1,
    }
    return params, round(MOST_ROUNDS / haste)


def _boost(model: Any, rounds: int, clock: Clock) -> int:
    """Return the rounds that were kept: fewer if time is up, or if held-out rows stop gaining."""
    best_loss, best_round = np.inf, 0
    for done in range(1, rounds + 1):
        model.update()
        losses = [result[2] for result in model.eval_valid()]
        if not losses or losses[0] < best_loss:
            best_loss, best_round = min([best_loss, *losses]), done
        if done - best_round >= PATIENCE or clock.is_over():
            break
    model.best_iteration = best_round
    return best_round


def _scores(model: Any, features: np.ndarray) -> np.ndarray:
    threads = min(torch.get_num_threads(), 1 + len(features) // ROWS_FOR_A_THREAD)
    return model.predict(features, raw_score=True, num_threads=threads).reshape(len(features), -1)
