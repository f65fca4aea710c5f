"""`tabpfn-ext check` on regressors."""

import pytest
import torch
from checkpoints import TINY, save_checkpoint
from click.testing import CliRunner

from tabpfn_ext.backbone.decoder import Decoder
from tabpfn_ext.cli import main
from tabpfn_ext.studies import check


def test_a_name_means_both_of_its_checkpoints():
    assert [file.task for file in check.checkpoints("mini")] == ["classification", "regression"]


@pytest.mark.slow
def test_an_error_spread_over_thousands_of_buckets_fails_the_check(tmp_path, monkeypatch):
    path = save_checkpoint(tmp_path / "random.ckpt", **TINY, max_num_classes=0, num_buckets=5_000)
    arguments = ["check", "--backbone", str(path), "--device", "cpu", "--engine", "torch"]
    result = CliRunner().invoke(main, arguments)
    assert (result.exit_code, "for regression" in result.output) == (0, True), result.output

    decode = Decoder.rowwise
    monkeypatch.setattr(Decoder, "rowwise", lambda *a: decode(*a) + torch.linspace(0, 0.1, 5_000))
    assert "Parity does not hold" in CliRunner().invoke(main, arguments).output
