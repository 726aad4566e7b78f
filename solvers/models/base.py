"""What both kinds of model share: immutability, slack, a description and a digest."""

import copy
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from solvers.errors import InputError
from solvers.numerics.arrays import Integers, frozen
from solvers.wording import counted


@dataclass(frozen=True)
class Description:
    """How a model was read, and what its parts are called. No bound depends on it.

    `order` is "open" if the variables merely stand as they were first mentioned, so that numbers without
    labels cannot be placed. It is "listed" if the user says that whatever matches no name is in order.
    """

    reading: tuple[str, ...] = ()
    beta: float = 1.0
    variable_names: tuple[str, ...] | None = None
    state_names: tuple[tuple[str, ...], ...] | None = None
    order: str | None = None

    @cached_property
    def variable_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.variable_names or ())}

    def variable_name(self, variable: int) -> str:
        return self.variable_names[variable] if self.variable_names else f"x{variable}"

    def state_name(self, variable: int, state: int) -> str:
        return self.state_names[variable][state] if self.state_names else str(state)


def fields_note(fields: Any, source: str = "") -> str:
    count = np.count_nonzero(fields)
    return f"fields on {count:,} of {counted(len(fields), 'variable')}{source}" if count else "no fields"


def _as_names(names: Iterable[Any]) -> tuple[str, ...]:
    return tuple(map(str, names))


def _as_shared_names(rows: Iterable[Iterable[Any]]) -> tuple[tuple[str, ...], ...]:
    """Variables mostly have the same states, so a repeated row is converted and stored once."""
    listed = list(rows)
    converted = {key: _as_names(row) for key, row in {id(row): row for row in listed}.items()}
    return tuple(converted[id(row)] for row in listed)


class Origin(NamedTuple):
    """The call of `solvers.read` that gave a model."""

    path: str
    options: Mapping[str, Any]


class Graph(NamedTuple):
    """The variables that share a factor with v are `neighbours[offsets[v]:offsets[v + 1]]`, rising."""

    offsets: Integers
    neighbours: Integers


class BaseModel:
    """A log weight on finitely many states. `Ising` and `FactorGraph` share all this.

    Attributes:
        cardinalities: the number of states of each variable.
        offset: a constant added to every state's log weight.
        slack: a bound on the distance, at any state, from the stored log weight to the one the user gave.
        description: how the model was read, and its names.
        origin: the file and options that give exactly this model; None for one built or changed in Python.
    """

    cardinalities: Integers
    offset: float
    slack: float
    description: Description
    origin: Origin | None = None
    _DEFINING_ARRAYS: ClassVar[tuple[str, ...]]

    def _store(self, **parts: Any) -> None:
        for name, part in parts.items():
            self.__dict__[name] = frozen(part) if isinstance(part, np.ndarray) else part

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a model cannot be changed; build a new one")

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._store(**state)

    @property
    def variable_count(self) -> int:
        return len(self.cardinalities)

    @property
    def reading(self) -> list[str]:
        """What results print of the model: its size, how it was read, its fields and its evidence."""
        notes = [repr(self), *self.description.reading]
        if hasattr(self, "h") and not any(note.startswith(("fields", "no fields")) for note in notes):
            notes.append(fields_note(self.h))
        return notes if any(note.startswith("evidence") for note in notes) else [*notes, "no evidence"]

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the numbers that define the model, slack included (see docs/proofs/format.md)."""
        digest = hashlib.sha256(type(self).__name__.encode())
        arrays = [getattr(self, name) for name in self._DEFINING_ARRAYS]
        for array in (*arrays, np.array([self.offset, self.slack])):
            digest.update(len(array).to_bytes(8, "little"))
            # Adding zero turns −0.0 into 0.0.
            digest.update((array + 0).astype(array.dtype.newbyteorder("<"), copy=False))
        return digest.hexdigest()

    def with_slack(self, slack: float) -> Self:
        """The same arrays with another slack."""
        if slack == self.slack:
            return self
        other = copy.copy(self)
        other.__dict__.pop("digest", None)
        other._store(slack=slack, origin=None)
        return other

    def with_origin(self, origin: Origin) -> Self:
        other = copy.copy(self)
        other._store(origin=origin)
        return other

    def described(self, *reading: str, **changes: Any) -> Self:
        """The same model with more notes on how it was read, or other fields of its description.

        Those are `variable_names`, `state_names` with a list for each variable, and `order="listed"`, which
        lets numbers that match no name be taken in the variables' order.
        """
        if changes.get("variable_names") is not None:
            changes["variable_names"] = _as_names(changes["variable_names"])
        if changes.get("state_names") is not None:
            changes["state_names"] = _as_shared_names(changes["state_names"])
        description = replace(self.description, reading=(*self.description.reading, *reading), **changes)
        for names in (description.variable_names, description.state_names):
            if names is not None and len(names) != self.variable_count:
                given = counted(len(names), "name was", "names were")
                raise InputError(f"{given} given for {counted(self.variable_count, 'variable')}")
        if (
            changes.get("state_names")
            and list(map(len, changes["state_names"])) != self.cardinalities.tolist()
        ):
            raise InputError("state_names must give each variable one name for each of its states")
        other = copy.copy(self)
        other._store(description=description)
        return other

    def _described_like(self, source: "BaseModel") -> Self:
        """For a model that was just made from `source`, and that nobody else holds yet."""
        self._store(description=source.description)
        return self
