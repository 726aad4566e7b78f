"""Where a model came from, and so the command that verifies a certificate about it."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from solvers.formats.options import flag

UNSAVED = "model.npz"
_FILES = ("evidence", "fields")


@dataclass(frozen=True)
class Source:
    """A file and its reading options, as the command line takes them. No path: it was made in Python.

    `of` keeps the files' names alone, since a report is passed on and folders say who wrote it and where.
    """

    path: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, path: str | os.PathLike[str], reading: Mapping[str, Any]) -> Self:
        given = {name: value for name, value in reading.items() if value is not None}
        if not all(isinstance(given.get(name, ""), str | os.PathLike) for name in _FILES):
            return cls()  # Evidence or fields that only Python holds.
        if (beta := float(given.pop("beta", 1))) != 1:
            given["beta"] = beta
        options = {name: Path(value).name if name in _FILES else str(value) for name, value in given.items()}
        return cls(Path(path).name, options)

    def certificate_name(self, statement: str) -> str:
        """Of characters that no browser or file system changes on the way."""
        stem = re.sub(r"[^A-Za-z0-9]+", "-", Path(self.path or UNSAVED).stem)[:40].strip("-")
        return f"{stem or 'model'}.{statement}.cert"

    def verify_command(self, statement: str, memory: int | str | None) -> str:
        path = self.path or UNSAVED
        options = {**self.options, **({} if memory is None else {"memory": str(memory)})}
        words = [
            "certify",
            "verify",
            f"./{path}" if path[0] == "-" else path,
            self.certificate_name(statement),
        ]
        words += [word for name, value in options.items() for word in (flag(name), value)]
        return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """What does not print would not survive being copied from a page, so it is spelt out in bytes."""
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"
