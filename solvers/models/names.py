"""From the way that a user calls a variable or a state to its index. What could call two is refused."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from solvers.errors import InputError
from solvers.models.base import BaseModel

_NAMES_SHOWN = 8
_MOST_DIGITS = 18
_FALSE_AND_TRUE = (
    ("false", "true"),
    ("f", "t"),
    ("no", "yes"),
    ("n", "y"),
    ("off", "on"),
    ("absent", "present"),
    ("down", "up"),
    ("minus", "plus"),
    ("-", "+"),
    ("0", "1"),
    ("-1", "1"),
)


class Index(int):
    """A variable or state by its position from 0, whatever the names are."""


def by_position(pairs: Iterable[tuple[Any, Any]]) -> dict[Index, Index]:
    """Evidence whose variables and states are indices."""
    return {Index(variable): Index(state) for variable, state in pairs}


def positional(key: Any) -> Any:
    """For looking up a result, where an integer is always a position."""
    return Index(int(key)) if isinstance(key, Integral) and not isinstance(key, bool) else key


def true_state(names: Iterable[str]) -> int | None:
    """Which of two states means true, if their names tell."""
    words = tuple(name.casefold() for name in names)
    return 1 if words in _FALSE_AND_TRUE else 0 if words[::-1] in _FALSE_AND_TRUE else None


def variable_index(model: BaseModel, key: Any) -> int:
    names = model.description
    if isinstance(key, str) and not names.variable_names and key[1:].isdecimal():
        key = key.removeprefix("x")  # Results call unnamed variables x0, x1, ...
    return _index_of(key, names.variable_indices, model.variable_count, "a variable")


def locate(model: BaseModel, variable: Any, state: Any) -> tuple[int, int]:
    """The indices of a variable and one of its states, by the rules of "Names" in docs/reference/data.md."""
    index, description, word = variable_index(model, variable), model.description, str(state).lower()
    names, count = (
        description.state_names[index] if description.state_names else (),
        model.cardinalities[index],
    )
    what = f"a state of the variable {description.variable_name(index)!r}"
    if count == 2 and str(state) not in names and not isinstance(state, Index):
        truth = true_state(names) if names else 1
        if truth is not None and word in ("false", "true"):
            return index, truth if word == "true" else 1 - truth
        # Beside an index for the variable, 0 and 1 are indices too.
        if truth == 0 and word in ("0", "1") and not isinstance(variable, Integral):
            raise InputError(
                f"{word} could mean {what} as a truth value or as an index; write {names[1 - int(word)]!r} "
                f"for the first, and {names[int(word)]!r} or certify.Index({word}) for the second"
            )
    return index, _index_of(state, {name: k for k, name in enumerate(names)}, int(count), what)


def _index_of(key: Any, indices: Mapping[str, int], count: int, what: str) -> int:
    word, numbering = str(key), f"they are numbered 0 to {count - 1}" if count else "there are none"
    if isinstance(key, Integral) and not isinstance(key, bool):
        named = None if isinstance(key, Index) else indices.get(word)
        if not 0 <= int(key) < count:
            if named is None:
                raise InputError(f"{key} is out of range for {what}: {numbering}")
            return named
        if named is not None and named != int(key):
            raise InputError(
                f"{key} is the name of {what}, and the index of the one called {list(indices)[int(key)]!r}; "
                f'write "{key}" for the name, or certify.Index({key}) for the index'
            )
        return int(key)
    if word in indices:
        return indices[word]
    if (digits := word.removeprefix("+")).isdecimal() and len(digits) <= _MOST_DIGITS:
        if digits in indices:
            return indices[digits]
        # Among variables called 1, 2 and 3, "0" is a mistake and no index.
        if int(digits) < count and all(name == str(k) for name, k in indices.items() if name.isdecimal()):
            return int(digits)
    shown = ", ".join(map(repr, list(indices)[:_NAMES_SHOWN])) + ", ..." * (count > _NAMES_SHOWN)
    hint = f". For the index, write certify.Index({int(key)})" if isinstance(key, bool | np.bool_) else ""
    raise InputError(f"{key!r} is not {what}: {f'the names are {shown}' if indices else numbering}{hint}")
