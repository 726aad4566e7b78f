"""Commands are plain functions, whose annotated parameters become Click's arguments and options.

Typer does the same, but it and Pydantic take a fifth of a short command's time to load.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args, get_origin

import click


@dataclass(frozen=True, kw_only=True)
class Argument:
    metavar: str | None = None
    help: str


class Option:
    """Without `names` it is called as the parameter is, and a flag also has a form with `no-`."""

    def __init__(
        self,
        *names: str,
        metavar: str | None = None,
        help: str,
        show_default: bool = True,
        parser: Callable[[str], Any] | None = None,
        section: str = "Options",
    ) -> None:
        self.names, self.parser, self.section = names, parser, section
        self.shown: dict[str, Any] = {"metavar": metavar, "help": help, "show_default": show_default}


def click_parameter(parameter: inspect.Parameter) -> click.Parameter:
    """For `Annotated[T, Option(...)]` or an `Argument`, where T may be a list, or allow None."""
    kind, about = get_args(parameter.annotation)
    kind = get_args(kind)[0] if type(None) in get_args(kind) else kind
    is_list = get_origin(kind) is list
    kind = get_args(kind)[0] if is_list else kind
    settings: dict[str, Any] = {"type": click.Path(path_type=Path) if kind is Path else kind}
    if parameter.default is parameter.empty:
        settings["required"] = True
    else:
        settings["default"] = parameter.default
    if is_list:
        settings["callback"] = lambda _context, _parameter, values: list(values or ()) or None
    if isinstance(about, Argument):
        return click.Argument([parameter.name], nargs=-1 if is_list else 1, **settings, **vars(about))
    flag = parameter.name.replace("_", "-")
    names = about.names or [f"--{flag}/--no-{flag}" if kind is bool else f"--{flag}"]
    if kind is bool:
        settings["is_flag"] = True
    settings["type"] = about.parser or settings["type"]
    made: Any = click.Option([*names, parameter.name], multiple=is_list, **settings, **about.shown)
    made.section = about.section
    return made


def write_sections(command: click.Command, context: click.Context, formatter: click.HelpFormatter) -> None:
    sections: dict[str, list[tuple[str, str]]] = {}
    for parameter in command.get_params(context):
        if isinstance(parameter, click.Option) and (row := parameter.get_help_record(context)):
            sections.setdefault(getattr(parameter, "section", "Options"), []).append(row)
    for title, rows in sections.items():
        with formatter.section(title):
            formatter.write_dl(rows)
