"""Command groups with a default subcommand."""

from typing import Any

import typer
from typer.core import TyperGroup


def create_command_group(help_text: str, *, default: str) -> typer.Typer:
    """`default` runs when no subcommand is named, so `pictrace jobs` is `pictrace jobs list`."""

    class DefaultCommandGroup(TyperGroup):
        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            is_explicit = args and (args[0] in self.commands or args[0] in ctx.help_option_names)
            return super().parse_args(ctx, args if is_explicit else [default, *args])

    return typer.Typer(cls=DefaultCommandGroup, help=help_text, rich_markup_mode=None)
