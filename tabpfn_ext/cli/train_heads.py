"""`tabpfn-ext train-heads`."""

from dataclasses import replace
from pathlib import Path

import click

from tabpfn_ext.cli._command import Command
from tabpfn_ext.cli._options import POSITIVE, backbone_option, device_option


@click.command(cls=Command)
@backbone_option
@device_option
@click.option(
    "--preset",
    type=click.Choice(["quick", "thorough", "paper"]),
    default="quick",
    show_default=True,
    help="1,536, 6,144 or the paper's 819,200 tasks.",
)
@click.option("--tasks", type=POSITIVE, help="Overrides the preset's task count.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Default: the cache, where heads='auto' finds them.",
)
@click.option("--overwrite", is_flag=True, help="Replace heads that are already there.")
def command(
    backbone: str,
    device: str,
    preset: str,
    tasks: int | None,
    seed: int,
    output: Path | None,
    overwrite: bool,
) -> None:
    """Train a backbone's exit heads on synthetic tasks. Run it again to resume."""
    from tabpfn_ext.backbone.locate import resolve_backbone
    from tabpfn_ext.backbone.runtime import resolve_runtime
    from tabpfn_ext.early_exit.schedule import PRESETS
    from tabpfn_ext.early_exit.store import cached_heads_path, train_to_file

    file = resolve_backbone(backbone)
    path = output or cached_heads_path(file)
    if path.exists() and not overwrite:
        raise ValueError(f"{path} exists. Choose another file with -o, or pass --overwrite.")
    schedule = replace(PRESETS[preset], tasks=tasks or PRESETS[preset].tasks, seed=seed)
    train_to_file(path, file, resolve_runtime(device), schedule, overwrite)
    click.echo(f"Wrote {path}")
    if output or file.name == "mini":
        click.echo("To use them, pass that path as the parameter heads.")
