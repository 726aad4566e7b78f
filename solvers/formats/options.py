"""The choices that settle what a file leaves open."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

from solvers.choices import CHOICES
from solvers.errors import InputError
from solvers.models.conventions import convention_named
from solvers.options import canonical_name, checked_choice, checked_count

MISCOUNT_HINT = "; mend the file, or give --miscounts allow to read it all the same"


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def checked_option(value: object, name: str, choices: Collection[str] = ()) -> str | None:
    return None if value is None else checked_choice(value, flag(name), choices or CHOICES[name])


def checked_decimal(decimal: object) -> str | None:
    return Options.of(decimal=decimal).decimal


@dataclass(frozen=True)
class Options:
    """Each is None unless the user gave it or the format fixes it."""

    convention: str | None = None
    pairs: str | None = None
    repeats: str | None = None
    first_index: int | None = None
    decimal: str | None = None
    table_order: str | None = None
    miscounts: str | None = None
    diagonal: str | None = None
    order: str | None = None
    first_row: str | None = None
    comments: str | None = None
    extras: str | None = None
    evidence_format: str | None = None

    @classmethod
    def of(cls, convention: Any = None, first_index: Any = None, **words: Any) -> Self:
        """Check what the user gave."""
        if convention is not None:
            convention_named(convention := canonical_name(convention))
        first = None if first_index is None else checked_count(first_index, "--first-index", 0, 1)
        chosen = {name: checked_option(word, name) for name, word in words.items()}
        options = cls(convention, first_index=first, **chosen)
        if options.pairs == "twice" and options.repeats == "sum":
            raise InputError("--repeats sum counts both entries of a pair already; leave out --pairs twice")
        return options

    def fixed_by(self, kind: str, **fixed: Any) -> Self:
        """Take what a format fixes, and refuse a choice that disagrees. None means that no choice applies."""
        for name, value in fixed.items():
            if getattr(self, name) not in (None, value):
                reason = (
                    "says itself what its numbers mean" if value is None else f"means {flag(name)} {value}"
                )
                raise InputError(f"{flag(name)} {getattr(self, name)} does not apply: {kind} {reason}")
        return replace(self, **fixed)
