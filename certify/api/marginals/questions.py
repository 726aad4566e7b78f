"""Turning a user's variables, pairs and events into indices."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from certify.check.marginals.events import Assignment, Event
from solvers.errors import InputError
from solvers.models import Model
from solvers.models.names import Index, locate, variable_index
from solvers.numerics.arrays import Integers, frozen, owners_of


def variable_indices(model: Model, variables: Any) -> Integers:
    """Rising and distinct; all of them for None."""
    if variables is None:
        return frozen(np.arange(model.variable_count))
    return frozen(np.unique(_indices(model, _listed(variables))))


def pair_indices(model: Model, pairs: Any) -> Integers:
    if pairs is None:
        return np.zeros((0, 2), np.int64)
    if isinstance(pairs, str) and pairs == "edges":
        edges = np.column_stack([owners_of(model.graph.offsets), model.graph.neighbours])
        return frozen(edges[edges[:, 0] < edges[:, 1]])
    rows = [_listed(pair) for pair in _listed(pairs)]
    for row in rows:
        if len(row) != 2:
            raise InputError(f'pairs must be "edges" or a list of pairs of variables, but it holds {row!r}')
    indices = _indices(model, [variable for row in rows for variable in row]).reshape(-1, 2)
    for variable in indices[indices[:, 0] == indices[:, 1], 0]:
        raise InputError(f"a pair names variable {variable} twice")
    return frozen(indices)


def events_of(model: Model, events: Any) -> list[Event]:
    found = []
    for event in [] if events is None else _listed(events):
        parts = _listed(event)
        if not (1 <= len(parts) <= 2 and all(isinstance(part, Mapping) for part in parts) and parts[0]):
            raise InputError(
                f"an event is {{variable: state, ...}}, or (event, evidence) in that form, not {event!r}"
            )
        found.append(Event(*(_assignment(model, part) for part in parts)))
    return found


def _listed(items: Any) -> list[Any]:
    if isinstance(items, np.ndarray) and items.ndim:
        return list(items.tolist())
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str | Mapping) else [items]


def _indices(model: Model, keys: list[Any]) -> Integers:
    unambiguous = {Index} if model.description.variable_names else {Index, int}
    if keys and set(map(type, keys)) <= unambiguous and 0 <= min(keys) <= max(keys) < model.variable_count:
        return np.array(keys, np.int64)
    return np.array([variable_index(model, key) for key in keys], np.int64)


def _assignment(model: Model, states: Mapping[Any, Any]) -> Assignment:
    located = tuple(locate(model, variable, state) for variable, state in states.items())
    if len(dict(located)) < len(located):
        raise InputError(f"{dict(states)!r} names a variable twice")
    return located
