import hashlib
import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch
from checkpoints import TINY, save_checkpoint

from tabpfn_ext.backbone import locate
from tabpfn_ext.backbone.load import load_network
from tabpfn_ext.backbone.runtime import resolve_runtime

WEIGHTS = b"stands in for the official file"
SHA256 = hashlib.sha256(WEIGHTS).hexdigest()
ADDRESS = "/Prior-Labs/TabPFN-v2-clf/resolve/main/tabpfn-v2-classifier.ckpt"


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.command, self.path, dict(self.headers)))
        if self.server.mode == "silent":
            self.server.released.wait(60)
            return False
        refused = self.server.mode == "refusing" or self.path != ADDRESS
        self.send_response(403 if refused else 200)
        self.send_header("X-Repo-Commit", "1" * 40)
        self.send_header("ETag", f'"{SHA256}"')
        self.send_header("Content-Length", "0" if refused else str(len(WEIGHTS)))
        self.end_headers()
        return not refused

    def do_GET(self):
        if self.do_HEAD():
            time.sleep(2 if self.server.mode == "slow" else 0)
            self.wfile.write(WEIGHTS)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.mode, server.requests, server.released = "serving", [], threading.Event()
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def resolve(name):
        """In a new process, since the hub's client reads its address once."""
        code = (
            "from tabpfn_ext.backbone import locate; locate.HUB_PATIENCE_SECONDS = 1.5; "
            f"found = locate.resolve_backbone({name!r}); print(found.name, found.sha256)"
        )
        environment = {
            **os.environ,
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_OFFLINE": "0",
            "HF_TOKEN": "hf_private",
            "HF_HOME": str(tmp_path / "home"),
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "TABPFN_MODEL_CACHE_DIR": str(tmp_path),
        }
        command = [sys.executable, "-c", code]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=50)
        return done.stdout.split() or done.stderr

    server.resolve = resolve
    yield server
    server.released.set()
    server.shutdown()


def test_auto_downloads_v2_once_and_asks_for_nothing_else(hub):
    assert hub.resolve("auto") == ["v2", SHA256]
    assert {path for _, path, _ in hub.requests} == {ADDRESS}
    assert "hf_private" not in str(hub.requests)
    assert "torch" not in str(hub.requests)
    hub.requests.clear()
    assert hub.resolve("auto") == ["v2", SHA256]
    assert not hub.requests


def test_a_slow_download_never_selects_mini(hub):
    hub.mode = "slow"
    assert hub.resolve("auto") == ["v2", SHA256]


@pytest.mark.parametrize("mode", ["refusing", "silent"])
def test_auto_takes_mini_when_the_hub_does_not_serve(hub, mode):
    hub.mode = mode
    assert hub.resolve("auto")[0] == "mini"


def test_a_named_backbone_never_falls_back(hub):
    hub.mode = "refusing"
    assert "Could not download backbone v2" in hub.resolve("v2")


def test_a_file_in_tabpfns_cache_is_reused(hub, tmp_path):
    (tmp_path / locate.V2_FILE).write_bytes(WEIGHTS)
    assert hub.resolve("v2") == ["v2", SHA256]
    assert not hub.requests


def test_tabpfns_cache_is_where_tabpfn_says(monkeypatch):
    from tabpfn.model_loading import get_cache_dir
    from tabpfn.settings import settings

    monkeypatch.delenv("TABPFN_MODEL_CACHE_DIR")
    monkeypatch.setattr(settings.tabpfn, "model_cache_dir", None)
    assert locate._v2_in_tabpfn_cache().parent == get_cache_dir()


def test_a_file_cannot_pass_for_a_named_backbone(tmp_path):
    for name in ("mini", "v2", locate.V2_FILE):
        (tmp_path / name).write_bytes(WEIGHTS)
        assert locate.resolve_backbone(tmp_path / name).name not in ("mini", "v2")
    assert locate.resolve_backbone(str(locate.MINI)).name == "mini"


def test_an_unknown_name_lists_the_valid_ones():
    with pytest.raises(ValueError, match="auto, v2, mini"):
        locate.resolve_backbone("v3")


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"architecture_name": "tabpfn_v3"}, "architecture tabpfn_v3"),
        ({"config": {"max_num_classes": 0}}, "regression"),
        ({"config": {**TINY, "emsize": 64, "max_num_classes": 10}}, "do not fit"),
    ],
)
def test_other_checkpoints_are_refused_by_name(tmp_path, header, message):
    path = save_checkpoint(tmp_path / "other.ckpt", header, **TINY)
    with pytest.raises(ValueError, match=message):
        load_network(path, resolve_runtime("cpu"))


def test_loading_runs_no_code_from_the_file(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"config": Touch()}, tmp_path / "code.ckpt")
    with pytest.raises(ValueError, match="not a TabPFN checkpoint"):
        load_network(tmp_path / "code.ckpt", resolve_runtime("cpu"))
    assert not (tmp_path / "ran").exists()
