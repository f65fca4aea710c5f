"""What a run shows while it goes: notes and a progress bar."""

import time
from datetime import timedelta

from rich import progress

from tabpfn_ext.cli._console import plain_console, saying_once
from tabpfn_ext.results.columns import ResultRow


class RunDisplay:
    def __init__(self) -> None:
        self._console = plain_console(stderr=True)
        self.say = saying_once(self._console)
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=self._console,
            refresh_per_second=2,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._total = self._skipped = self._done = 0
        self._problems: set[tuple[str, ...]] = set()

    def start(self, n_units: int) -> None:
        self._total, self._started = n_units, time.monotonic()
        self._next_line = self._started + 10
        self._task = self._bar.add_task("", total=n_units)
        self._bar.start()

    def stop(self) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def skip(self, n_units: int) -> None:
        self._skipped += n_units
        self._bar.advance(self._task, n_units)

    def advance(self, row: ResultRow) -> None:
        self._done += 1
        now, covered = time.monotonic(), self._done + self._skipped
        left = (now - self._started) / self._done * (self._total - covered)
        estimate = f"about {timedelta(seconds=round(left))} left"
        self._bar.update(self._task, advance=1, description=estimate)
        if self._bar.disable and now >= self._next_line:  # a log file gets a line a minute
            self._next_line = now + 60
            self.say(f"{covered}/{self._total} folds, {estimate}")
        # A table that failed to load has no fingerprint, and its problem has been said already.
        problem = (row["framework"], row["task"], row["info"])
        if row["info"] and row["data_fingerprint"] and problem not in self._problems:
            self._problems.add(problem)
            self.say("{framework}, {task}, fold {fold}: {info}".format_map(row))
