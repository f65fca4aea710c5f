"""How every command reads its words, and reports bad input."""

from collections import Counter
from typing import Any

import click

_GREEDY = ("-t", "--task", "-f", "--fold", "--seeds", "--drop", "--keep")  # take several words
_TRACEBACK = click.Option(
    ["--traceback"],
    is_flag=True,
    envvar="TABPFN_EXT_TRACEBACK",
    help="Show where an error came from, as for a bug report.",
)


class Command(click.Command):
    """Takes options as AMLB does, and reports bad input and failed I/O in one line."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.params.append(_TRACEBACK)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        words = _spelled_out(args)
        _, _, given = self.make_parser(ctx).parse_args(list(words))
        for option, count in Counter(given).items():
            # click would keep only the last value.
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                name = option.opts[-1]
                raise click.UsageError(f"{name} is given {count} times, but takes one value.")
        return super().parse_args(ctx, words)

    def invoke(self, ctx: click.Context) -> Any:
        if ctx.params.pop("traceback"):
            return super().invoke(ctx)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe, such as `head`, has left
        except (ValueError, OSError) as error:
            raise click.ClickException(" ".join(str(error).splitlines())) from error


def _spelled_out(args: list[str]) -> list[str]:
    """Read `-t a b` as `-t a -t b`."""
    words: list[str] = []
    option = ""  # the greedy option that the current word belongs to, if any
    for word in args:
        if word.startswith("-"):
            option = word if word in _GREEDY else ""
        elif option and words[-1] != option:
            words.append(option)
        words.append(word)
    return words
