"""The layout of `--help`: commands and options under headings, with no names of Python types."""

import inspect
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

Row = tuple[str, str]


class Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[Row]] = {}
        for name, command in self.commands.items():
            summary = inspect.cleandoc(command.help or "").partition("\n")[0]
            sections.setdefault(getattr(command, "rich_help_panel", ""), []).append((name, summary))
        _write(sections, formatter)


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [each for each in self.params if isinstance(each, TyperArgument)]
        options = [each for each in self.params if isinstance(each, TyperOption)]
        return [
            *(f"{each.metavar}" if each.required else f"[{each.metavar}]" for each in arguments),
            *(f"{min(each.opts, key=len)} {each.metavar}" for each in options if each.required),
            "[OPTIONS]",
        ]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[Row]] = {"Arguments": [], "Required options": [], "Options": []}
        for each in self.get_params(ctx):
            if isinstance(each, TyperArgument):
                sections["Arguments"].append((each.metavar or "", each.help or ""))
            elif isinstance(each, TyperOption):
                names = f"{', '.join(sorted(each.opts, key=len))} {each.metavar or ''}".rstrip()
                heading = "Required options" if each.required else each.rich_help_panel or "Options"
                sections.setdefault(heading, []).append((names, each.help or ""))
        _write(sections, formatter)


def _write(sections: dict[str, list[Row]], formatter: Any) -> None:
    for heading, rows in sections.items():
        if rows:
            with formatter.section(heading):
                formatter.write_dl(rows)
