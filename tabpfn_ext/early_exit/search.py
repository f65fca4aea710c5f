"""Running layers until a rule says stop, on batches of any size."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tabpfn_ext.backbone.progress import Advance
from tabpfn_ext.early_exit.heads import Heads
from tabpfn_ext.early_exit.rule import ExitRule, LayerAnswers
from tabpfn_ext.early_exit.runner import EnsembleRunner
from tabpfn_ext.tables.encoding import Table, take_rows

SAMPLE_GROUPS = 8
MIN_GROUP_ROWS = 32


class Exit(NamedTuple):
    layer: int
    probabilities: np.ndarray


@dataclass(frozen=True)
class ExitSearch:
    """Asks `rule` after each layer from `first_exit` on. `last` is the backbone's final layer."""

    rule: ExitRule
    heads: Heads  # on the network's device
    first_exit: int
    last: int

    def run(self, by_layer: Iterable[np.ndarray], labels: np.ndarray | None = None) -> Exit | None:
        """Return the first exit that the rule allows, or None if `by_layer` ends before an exit.

        A layer runs only when its answers are taken from `by_layer`, so none runs after the exit.
        """
        history = []
        for layer, probabilities in zip(self._layers, by_layer, strict=False):
            history.append(probabilities)
            if self._stops(layer, history, labels):
                return Exit(layer, probabilities)
        return None

    def choose_depth(self, runner: EnsembleRunner, held_out: Table, labels: np.ndarray) -> int:
        """Decide in `fit`. The final layer leaves nothing to decide, so it does not run."""
        decoders = self.heads.decoders(self._layers[:-1])
        found = self.run(runner.step_through(held_out, decoders), labels)
        return found.layer if found else self.last

    def predict(self, runner: EnsembleRunner, table: Table, advance: Advance) -> Exit:
        """Decide on the rows being predicted."""
        decoders = self.heads.decoders(self._layers)
        if len(table) <= runner.rows_at_once:
            found = self.run(runner.step_through(table, decoders, advance))
        else:
            # A wrong guess costs a second pass, but never changes the exit or the answers.
            found = self.run(self._answers_to_likely_exit(runner, table, advance))
            found = found or self.run(runner.answers(table, decoders))
        assert found is not None  # the final layer always exits
        return found

    def _answers_to_likely_exit(
        self, runner: EnsembleRunner, table: Table, advance: Advance
    ) -> np.ndarray:
        """Answer a batch whose rows cannot all wait in memory while the rule decides.

        A random sample goes first, as deep as it takes for the rule to stop on each of several
        groups of its rows. The whole batch is then all but sure to stop by that layer too, so the
        other rows go through once, to that depth.
        """
        decoders = self.heads.decoders(self._layers)
        if runner.rows_at_once < SAMPLE_GROUPS * MIN_GROUP_ROWS:
            return runner.answers(table, decoders, advance)
        order = np.random.default_rng(0).permutation(len(table))
        sample, rest = np.split(order, [runner.rows_at_once])
        history = self._until_all_groups_stop(
            runner.step_through(take_rows(table, sample), decoders)
        )
        advance(len(sample))
        decoders = self.heads.decoders(self._layers[: len(history)])
        answers = np.empty((len(history), len(table), history[0].shape[1]))
        answers[:, sample] = history
        answers[:, rest] = runner.answers(take_rows(table, rest), decoders, advance)
        return answers

    def _until_all_groups_stop(self, by_layer: Iterable[np.ndarray]) -> list[np.ndarray]:
        history = []
        for layer, probabilities in zip(self._layers, by_layer, strict=False):
            history.append(probabilities)
            groups = ([each[i::SAMPLE_GROUPS] for each in history] for i in range(SAMPLE_GROUPS))
            if all(self._stops(layer, group) for group in groups):
                break
        return history

    def _stops(
        self, layer: int, history: Sequence[np.ndarray], labels: np.ndarray | None = None
    ) -> bool:
        if layer < self.first_exit or layer == self.last:
            return layer == self.last
        if self.rule.look_back is not None:
            history = history[-self.rule.look_back - 1 :]
        read_only = tuple(np.broadcast_to(each, each.shape) for each in history)
        return self.rule.should_stop(LayerAnswers(layer, read_only, labels, self.heads.profile))

    @property
    def _layers(self) -> range:
        """The layers whose answers are decoded."""
        look_back = self.last if self.rule.look_back is None else self.rule.look_back
        return range(max(1, self.first_exit - look_back), self.last + 1)
