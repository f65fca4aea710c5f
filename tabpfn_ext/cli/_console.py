"""Printing that leaves users' text as text."""

import re
from collections.abc import Callable
from functools import cache, partial

from rich.console import Console

from tabpfn_ext.harness.plugins import Registry


def plain_console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(text: str, console: Console | None = None) -> None:
    """Print a note, to stderr by default, without characters that would steer a terminal."""
    harmless = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)
    (console or plain_console(stderr=True)).print(harmless, soft_wrap=True)


def saying_once(console: Console | None = None) -> Callable[[str], None]:
    """Return a `say` that never repeats a note."""
    return cache(partial(say, console=console))


def load_registry() -> Registry:
    """Find the plugins, and say what is wrong with any of them."""
    registry = Registry()
    while registry.problems:
        say(registry.problems.pop(0))
    return registry
