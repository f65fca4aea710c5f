"""The command line. Each public module of this package is one command, named `command` there."""

import pkgutil
from importlib import import_module

import click

from tabpfn_ext import __version__


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = (module.name for module in pkgutil.iter_modules(__path__))
        return sorted(name.replace("_", "-") for name in modules if not name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="tabpfn-ext")
def main() -> None:
    """Benchmark early-exit and localized TabPFN, with or without the AutoML Benchmark."""
