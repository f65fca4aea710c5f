"""The options that `study` and `speed` share: the tables, the backbone and the device."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tabpfn_ext.cli import _options

if TYPE_CHECKING:
    from tabpfn_ext.studies.setting import Setting

setting_options = _options.together(
    _options.task_option,
    _options.data_option,
    _options.target_option,
    _options.backbone_option,
    _options.device_option,
    click.option("--precision", type=click.Choice(["auto", "float32"]), default="auto"),
)


def read_setting(
    folder: Path,
    suites: Sequence[str],
    target: str | None,
    backbone: str,
    device: str,
    precision: str,
    **tables: Any,
) -> "Setting":
    from tabpfn_ext.backbone.locate import resolve_backbone
    from tabpfn_ext.backbone.runtime import resolve_runtime
    from tabpfn_ext.datasets.benchmarks import load_benchmark
    from tabpfn_ext.harness.plugins import Registry
    from tabpfn_ext.studies.setting import Setting

    if target is not None and not suites:
        raise ValueError("--target names a column of a table, so give the table's file too.")
    chosen = [load_benchmark(name, registered=Registry().suites, target=target) for name in suites]
    runtime, file = resolve_runtime(device, precision), resolve_backbone(backbone)
    click.echo(f"[{file.name}] on {runtime.device_name}, {runtime.precision}")
    return Setting(file, runtime, folder, benchmarks=tuple(chosen), **tables)
