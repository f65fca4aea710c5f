"""Getting a file from the Hugging Face Hub, and telling a busy hub from one that is unavailable."""

import itertools
import os
import time
from pathlib import Path
from typing import NamedTuple

import huggingface_hub as hub

ANSWER_SECONDS = 15.0  # for one request
PATIENCE_SECONDS = 60.0  # for all requests to a busy hub
FIRST_PAUSE_SECONDS = 1.0
# By name, because the hub's client changed its HTTP library between versions.
NO_CONNECTION_ERRORS = "ConnectError", "ConnectTimeout", "ProxyError"


class HubUnavailableError(OSError):
    """Waiting will not help: there is no connection, offline mode is on, or the hub refuses."""


class HubFile(NamedTuple):
    repository: str
    name: str

    def cached(self) -> Path | None:
        found = hub.try_to_load_from_cache(*self)
        return Path(found).absolute() if isinstance(found, str) else None

    def download(self) -> Path:
        """Raise `HubUnavailableError` only if the hub is unavailable before the download begins."""
        from huggingface_hub import constants

        if constants.HF_HUB_OFFLINE:
            raise HubUnavailableError("offline mode is on (HF_HUB_OFFLINE)")
        # False keeps the client from looking for a token elsewhere, which can open a prompt.
        token = os.environ.get("HF_TOKEN", "").strip() or False
        # With telemetry, the client would report which libraries and tools it runs under.
        before, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
        try:
            self._wait_until_served(token)
            try:
                path = hub.hf_hub_download(*self, token=token, etag_timeout=ANSWER_SECONDS)
            except Exception as error:  # the hub's errors share no base class with its client's
                raise OSError(f"the download failed ({error})") from error
        finally:
            constants.HF_HUB_DISABLE_TELEMETRY = before
        return Path(path).absolute()

    def _wait_until_served(self, token: str | bool) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        for attempt in itertools.count():
            try:
                found = hub.get_hf_file_metadata(
                    hub.hf_hub_url(*self), token, timeout=ANSWER_SECONDS
                )
                break
            except Exception as error:
                status = getattr(getattr(error, "response", None), "status_code", None)
                cause = f"HTTP {status}" if status else type(error).__name__
                # A hub that was busy a moment ago is there, even if it now drops connections.
                if attempt == 0 and cause in NO_CONNECTION_ERRORS:
                    raise HubUnavailableError(
                        f"there is no connection to the Hugging Face Hub ({error})"
                    ) from error
                if attempt == 0 and status and status < 500 and status not in (408, 425, 429):
                    cause += "; check HF_TOKEN" if token else ""
                    raise HubUnavailableError(f"the Hugging Face Hub refuses ({cause})") from error
                if (seconds_left := deadline - time.monotonic()) <= 0:
                    raise OSError(
                        f"the Hugging Face Hub was busy or slow for {PATIENCE_SECONDS:g} seconds "
                        f"({cause}); try again later"
                    ) from error
                time.sleep(min(FIRST_PAUSE_SECONDS * 2**attempt, seconds_left))
        if found.commit_hash is None:
            raise HubUnavailableError("a proxy or a login page answers in place of the hub")
