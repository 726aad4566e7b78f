"""The error that stands for a mistake in what the user gave."""

import re
from contextvars import ContextVar

from solvers.choices import CHOICES

# Messages name options as the command's flags. Everywhere else they are reworded as keywords.
IN_COMMAND = ContextVar("IN_COMMAND", default=False)
# What stands after a quote is the user's own text.
_FLAG = re.compile(r"(?<![^ (])--(no-)?([a-z][a-z-]*)(?: (?:([a-z]+)|(\d|'[^']*'))(?![\w/]))?")
_SWITCHES = "header", "indices"


class InputError(ValueError):
    """A file, array or option is not acceptable. The message names the place and the cause."""

    def __str__(self) -> str:
        return super().__str__() if IN_COMMAND.get() else _FLAG.sub(_as_keyword, super().__str__())


def _as_keyword(flag: re.Match[str]) -> str:
    negated, name, word, literal = flag.groups()
    keyword = name.replace("-", "_")
    if word in CHOICES.get(keyword, ()):
        return f'{keyword}="{word}"'
    value = str(not negated) if name in _SWITCHES else literal or ""
    return f"{keyword}={value}" + (f" {word}" if word else "")
