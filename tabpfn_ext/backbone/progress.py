"""The progress bar of a long fit or prediction."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

PATIENCE_SECONDS = 2.0  # work that ends sooner shows no bar unless one was asked for

Advance = Callable[[float], None]  # is told how many more rows are done


def ignore_progress(rows: float) -> None:
    """The `Advance` of work that nobody watches."""


@contextmanager
def progress_bar(setting: bool | str, description: str, rows: int) -> Iterator[Advance]:
    """Show a bar always (True), never (False), or for long work in front of a person ("auto")."""
    console = Console(stderr=True)
    automatic = setting == "auto"
    if not setting or (automatic and not (console.is_terminal or console.is_jupyter)):
        yield ignore_progress
        return
    bar = Progress(console=console, transient=automatic, redirect_stdout=False)
    task = bar.add_task(description, total=rows)
    timer = threading.Timer(PATIENCE_SECONDS, bar.start)
    timer.start()
    if not automatic:
        bar.start()
    try:
        yield lambda done: bar.advance(task, done)
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
