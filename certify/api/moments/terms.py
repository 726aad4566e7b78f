"""From what the user passes as `of` to an observable."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from certify.check.core.errors import Rejected
from certify.check.moments.observable import Observable, Quantity
from solvers.errors import InputError
from solvers.models import FactorGraph, Model, to_factor_graph
from solvers.models.names import Index, locate, variable_index
from solvers.options import canonical_name

_SPELLINGS = {"magnetization": "magnetisation"}
_MOST_ENTRIES = 2**24
Term = tuple[list[int], Any]


def quantity_named(name: object) -> str:
    return _SPELLINGS.get(canonical_name(name), canonical_name(name))


def observable_of(model: Model, of: Any) -> Observable:
    """`certify.moments` lists the forms."""
    if isinstance(of, Observable):
        return of
    if isinstance(of, str):
        return _named(model, of)
    if isinstance(of, Model):
        return Observable(Quantity.TERMS, _as_terms(model, of))
    if hasattr(of, "items"):
        terms = [_keyed_term(model, key, value) for key, value in of.items()]
    elif isinstance(of, Iterable):
        items = list(of)
        terms = [_listed_term(model, item) for item in items]
        counted = [
            scope[0] for item, (scope, _) in zip(items, terms, strict=True) if _is_variable(model, item)
        ]
        if len(set(counted)) < len(counted):
            raise InputError("of lists a variable twice; for a weight, write ({variable: state}, weight)")
    else:
        raise InputError(f"of must be energy, magnetisation, count, or a list or dict of terms; not {of!r}")
    if not terms:
        raise InputError("of holds no terms")
    try:
        graph = FactorGraph(model.cardinalities, terms, log=True)
    except InputError as error:
        reason = str(error).replace("factor", "term").replace("log weight is -inf or", "value is")
        raise InputError(reason) from None
    return Observable(Quantity.TERMS, _as_terms(model, graph))


def _named(model: Model, name: str) -> Observable:
    try:
        match quantity_named(name):
            case "energy":
                return Observable.energy(model, model.description.beta)
            case "magnetisation":
                return Observable.magnetisation(model)
            case "count":
                return observable_of(model, map(Index, range(model.variable_count)))
    except Rejected as error:
        raise InputError(str(error)) from None
    raise InputError(
        f"of must be energy, magnetisation or count, not {name!r}; to count some variables, list them"
    )


def _as_terms(model: Model, terms: Model) -> FactorGraph:
    names = terms.description.variable_names, model.description.variable_names
    if not np.array_equal(terms.cardinalities, model.cardinalities) or (all(names) and names[0] != names[1]):
        raise InputError("a model given as `of` must have the same variables and states, in the same order")
    if (graph := to_factor_graph(terms)).has_zeros:
        raise InputError("the terms must be finite, and one of them holds -inf")
    return graph


def _is_variable(model: Model, key: Any) -> bool:
    """A node of a grid may be called (0, 1)."""
    several = isinstance(key, Iterable) and not isinstance(key, str)
    return not several or (isinstance(key, tuple) and str(key) in model.description.variable_indices)


def _keyed_term(model: Model, key: Any, value: Any) -> Term:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return _table_term(model, key, value)
    if not _is_variable(model, key):
        raise InputError(f"the term on {key!r} needs a table, with a value for each joint state")
    return _event_term(model, {key: value}, 1)


def _listed_term(model: Model, item: Any) -> Term:
    if isinstance(item, Mapping):
        return _event_term(model, item, 1)
    if _is_variable(model, item):
        return _counted(model, item)
    parts = list(item)
    if len(parts) == 2 and isinstance(parts[0], Mapping):
        return _event_term(model, *parts)
    if len(parts) == 2 and isinstance(parts[1], Iterable) and not isinstance(parts[1], str):
        return _table_term(model, *parts)
    raise InputError(
        "a term is a variable, {variable: state}, ({variable: state}, weight) or (variables, table), "
        f"and not {item!r}"
    )


def _counted(model: Model, key: Any) -> Term:
    """One if the variable is true: in the state called yes, 1 or the like, or the second of two unnamed."""
    variable, names = variable_index(model, key), model.description
    try:
        return _event_term(model, {Index(variable): True}, 1)
    except InputError:
        name, state = names.variable_name(variable), names.state_name(variable, 0)
        raise InputError(
            f"say which state of {name!r} counts, as in {name}={state} or {{{name!r}: {state!r}}}"
        ) from None


def _event_term(model: Model, event: Mapping[Any, Any], weight: Any) -> Term:
    if not isinstance(weight, Real):
        raise InputError(f"the weight of the term {dict(event)!r} must be a number, not {weight!r}")
    located = [locate(model, variable, state) for variable, state in event.items()]
    scope = [variable for variable, _ in located]
    if model.cardinalities[scope].prod(dtype=np.float64) > _MOST_ENTRIES:
        raise InputError(f"the variables of a term may have at most {_MOST_ENTRIES:,} joint states")
    # Of objects if the weight is not a float, so that its rounding is paid for.
    table = np.zeros(model.cardinalities[scope], np.asarray(weight).dtype)
    table[tuple(state for _, state in located)] = weight
    return scope, table


def _table_term(model: Model, variables: Any, table: Any) -> Term:
    keys = [variables] if _is_variable(model, variables) else list(variables)
    scope = [variable_index(model, key) for key in keys]
    if not hasattr(table, "items"):
        return scope, table
    if len(scope) != 1:
        raise InputError(f"the term on {variables!r} needs a table, with a value for each joint state")
    values = [0] * model.cardinalities[scope[0]]
    for state, value in table.items():
        values[locate(model, keys[0], state)[1]] = value
    return scope, values
