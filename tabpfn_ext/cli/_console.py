"""Printing that leaves users' text as text."""

import re

from rich.console import Console


def plain_console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(text: str, console: Console | None = None) -> None:
    """Print a note, to stderr by default, without characters that would steer a terminal."""
    harmless = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)
    (console or plain_console(stderr=True)).print(harmless, soft_wrap=True)
