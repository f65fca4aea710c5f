"""`tabpfn-ext pretrain`."""

from pathlib import Path
from typing import Any

import click

from tabpfn_ext.cli._command import Command
from tabpfn_ext.cli._options import POSITIVE, device_option


@click.command(context_settings={"show_default": True}, cls=Command)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .safetensors file.",
)
@click.option("--start", help="Go on from this backbone, such as mini, not from new weights.")
@click.option(
    "--task",
    type=click.Choice(["classification", "regression"]),
    default="classification",
    help="A regressor can start from a classifier.",
)
@click.option("--steps", type=POSITIVE, default=20_000)
@click.option(
    "--width", type=click.Choice([32, 64, 96, 128, 192]), default=64, help="Of new weights."
)
@click.option("--cells-per-step", type=POSITIVE, help="Default: 16,384, or 131,072 on a GPU.")
@click.option("--typical-rows", type=click.IntRange(min=32), default=192, help="In a context.")
@click.option("--max-rows", type=click.IntRange(min=32), default=2_048, help="In a context.")
@click.option("--max-features", type=click.IntRange(min=2), default=100)
@click.option("--rate", type=click.FloatRange(min=0, min_open=True), default=2e-3)
@click.option(
    "--decay",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.6,
    help="Closing share of the steps in which the rate falls to 0.",
)
@click.option(
    "--exit-weight",
    type=click.FloatRange(min=0),
    default=0.3,
    help="Of the loss at layers 3, 5, 7 and 9.",
)
@click.option(
    "--local-share",
    type=click.FloatRange(0, 1),
    default=0.0,
    help="Share of tasks that are neighbourhoods.",
)
@click.option(
    "--messy-share",
    type=click.FloatRange(0, 1),
    default=0.0,
    help="Share of tasks with more unordered categories, irrelevant columns and wild cells.",
)
@click.option(
    "--fixed-shapes/--any-shapes",
    default=None,
    help="Draw batches in only a few shapes. Default: on a GPU.",
)
@click.option(
    "--workers",
    type=click.IntRange(min=0),
    help="Processes that draw tasks. Default: 0, or on a GPU all cores but one.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0)
@click.option("--save-every", type=POSITIVE, default=500, help="Steps.")
@device_option
def command(
    output: Path,
    start: str | None,
    save_every: int,
    workers: int | None,
    device: str,
    **settings: Any,
) -> None:
    """Pretrain a backbone on synthetic tasks. Run it again to resume."""
    if output.suffix != ".safetensors":
        raise ValueError("The output's name must end in .safetensors: tabpfn goes by it.")
    if output.exists() and not output.with_name(f"{output.name}.state").exists():
        raise ValueError(f"{output} exists, and is no unfinished run. Choose another file.")

    from joblib import cpu_count
    from rich.progress import Progress
    from threadpoolctl import threadpool_limits

    from tabpfn_ext.backbone.locate import resolve_backbone
    from tabpfn_ext.backbone.runtime import resolve_runtime
    from tabpfn_ext.training.recipe import Recipe
    from tabpfn_ext.training.trainer import Trainer

    runtime = resolve_runtime(device)
    on_gpu = runtime.device.type == "cuda"
    settings["cells_per_step"] = settings["cells_per_step"] or (131_072 if on_gpu else 16_384)
    if settings["fixed_shapes"] is None:
        settings["fixed_shapes"] = on_gpu
    trainer = Trainer(Recipe(**settings), resolve_backbone(start) if start else None, runtime)
    if workers is None:
        workers = cpu_count() - 1 if on_gpu else 0
    # After drawing a table, numpy's idle threads would spin on the cores that train.
    with Progress() as bar, threadpool_limits(1, "blas"):
        task = bar.add_task("Pretraining", total=settings["steps"])
        for done, tasks, _, loss in trainer.run(output, save_every, workers):
            bar.update(task, completed=done)
            if loss is not None:
                bar.console.print(f"step {done:,}, {tasks:,} tasks, validation loss {loss:.4f}")
    click.echo(f"Wrote {output}")
