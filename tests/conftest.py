import os
import tempfile

import pytest

# Set before anything reads them: tests never reach the hub or the user's caches.
_caches = tempfile.TemporaryDirectory(prefix="tabpfn-ext-tests-")
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_CACHE"] = f"{_caches.name}/hub"
os.environ["TABPFN_MODEL_CACHE_DIR"] = f"{_caches.name}/tabpfn"
os.environ["TABPFN_EXT_CACHE"] = f"{_caches.name}/tabpfn-ext"
os.environ.pop("TABPFN_EXT_DATA", None)


@pytest.fixture
def built(monkeypatch):
    """The number of local contexts in each batch that runs."""
    from tabpfn_ext.contexts.runner import ContextRunner

    sizes, run = [], ContextRunner._run

    def counting(self, batch):
        sizes.append(len(batch))
        return run(self, batch)

    monkeypatch.setattr(ContextRunner, "_run", counting)
    return sizes
