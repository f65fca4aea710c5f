"""Downloading from OpenML into its client's cache, with bounded waits and retries.

The `openml` package has no timeout and writes its cache in place, so an outage hangs it and an
interruption leaves half a file. We therefore fetch the files, and it reads them from the cache.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit
from xml.etree import ElementTree

import openml
import requests

from tabpfn_ext.files import replacing

TIMEOUT_SECONDS = (5.0, 30.0)  # to connect, and for each further piece of the answer
PAUSE_SECONDS = (1.0, 2.0, 4.0, 8.0, 15.0)  # between attempts
PATIENCE_SECONDS = 60.0  # no attempt starts later than this
ATTEMPTS_WHILE_UP = 4  # if the server answers other requests, the trouble is this table's
OUTAGE_SECONDS = 120.0  # for so long after an outage was found, only the cache is used
DATABASE_BUSY = "107"  # OpenML's error code
PROBE = "estimationprocedure/list"  # a small page that depends on no table
OUTAGE = (
    "OpenML is unreachable. Try again later, or give offline copies with -i or TABPFN_EXT_DATA."
)

T = TypeVar("T")

_outage_until = 0.0


class PassingError(Exception):
    """A request failed in a way that another attempt may not."""


def patiently(action: Callable[[], T]) -> T:
    """Run `action` until its downloads succeed; finished ones are cached, so none is repeated.

    Raises ValueError if the trouble is this action's alone, and ConnectionError in an outage.
    """
    global _outage_until
    deadline, pauses, failures_while_up = time.monotonic() + PATIENCE_SECONDS, [*PAUSE_SECONDS], 0
    while True:
        try:
            return action()
        except PassingError as error:
            up = _is_up()
            failures_while_up += up
            if pauses and failures_while_up < ATTEMPTS_WHILE_UP and time.monotonic() < deadline:
                time.sleep(pauses.pop(0))
            elif up:
                raise ValueError(
                    f"OpenML keeps failing on it ({error}). Try again later."
                ) from error
            else:
                _outage_until = time.monotonic() + OUTAGE_SECONDS
                raise ConnectionError(OUTAGE) from error


def api_url(call: str) -> str:
    return f"{openml.config.server.rstrip('/')}/{call}"


def ask(call: str) -> ElementTree.Element:
    """Return the API's answer, which is not cached."""
    return parse_xml(b"".join(_pieces(api_url(call))))


def download(url: str, path: Path, check: Callable[[Path], object]) -> None:
    """Make `path` hold the file. `check` raises ValueError for a damaged one, cached or new."""
    if is_sound(path, check):
        return
    with replacing(path) as scratch:
        with scratch.open("wb") as file:
            file.writelines(_pieces(url))
        try:
            check(scratch)
        except ValueError as error:
            raise PassingError(str(error)) from error


def is_sound(path: Path, check: Callable[[Path], object]) -> bool:
    with suppress(OSError, EOFError, ValueError, PassingError):
        check(path)
        return True
    return False


def parse_xml(content: bytes) -> ElementTree.Element:
    with suppress(ElementTree.ParseError):
        if (root := ElementTree.fromstring(content)).tag.startswith("{http://openml.org/"):
            return root
    raise PassingError("the answer is not OpenML's XML")


def _pieces(url: str) -> Iterator[bytes]:
    if time.monotonic() < _outage_until:
        raise ConnectionError(OUTAGE)
    # The key opens private tables, and goes to no other host than OpenML's own.
    site = urlsplit(openml.config.server).netloc.removeprefix("www.")
    own = f".{urlsplit(url).netloc}".endswith(f".{site}")
    key = {"api_key": openml.config.apikey} if own and openml.config.apikey else {}
    try:
        with requests.get(url, key, stream=True, timeout=TIMEOUT_SECONDS) as response:
            if response.status_code != requests.codes.ok:
                raise _failure(response)
            yield from response.iter_content(2**20)
    except requests.RequestException as error:  # its text would show the key
        raise PassingError(type(error).__name__) from None


def _failure(response: requests.Response) -> Exception:
    """OpenML refuses with status 412, and gives the reason in XML or as plain text."""
    status, reason = response.status_code, f"status {response.status_code}"
    try:
        answer = parse_xml(response.content)
    except PassingError:
        if status not in (404, 410, 412):
            return PassingError(reason)
        reason = response.text.strip()[:100] if status == 412 else reason
    else:
        reason = answer.findtext("{*}message", reason)
        if answer.findtext("{*}code") == DATABASE_BUSY or status >= 500:
            return PassingError(reason)
    return ValueError(f"OpenML refused the request ({reason}).")


def _is_up() -> bool:
    try:
        with suppress(ValueError):  # a refusal is an answer too
            ask(PROBE)
    except PassingError:
        return False
    return True
