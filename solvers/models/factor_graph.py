"""Discrete factor graphs: the weight of a state is e^offset times one entry from each factor's table."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from solvers.errors import InputError
from solvers.models.base import BaseModel, Description, Graph
from solvers.models.names import locate
from solvers.models.validation import (
    LARGEST_LOG_WEIGHT,
    MOST_STATES,
    as_floats,
    as_integers,
    as_number,
    as_slack,
    require_variables,
)
from solvers.numerics.arrays import Floats, Integers, frozen, group_by, offsets_of, owners_of, positions_of
from solvers.numerics.rounding import FUNCTION_ERROR, UNIT, require_standard_arithmetic, sum_up, total_error
from solvers.wording import counted, listing

_EVIDENCE_SHOWN = 100


class Incidence(NamedTuple):
    """Variable v is `scope_variables[slots[k]]`, in `factors[k]`, for k in `offsets[v]:offsets[v + 1]`."""

    offsets: Integers
    factors: Integers
    slots: Integers


class FactorGraph(BaseModel):
    """A factor graph, held in flat arrays.

    Factor f has the distinct variables `scope_variables[scope_offsets[f]:scope_offsets[f + 1]]` and the table
    `log_tables[table_offsets[f]:table_offsets[f + 1]]`, in which the last variable changes fastest and a
    zero is −inf. Scopes may be empty, unsorted or repeated.

    `FactorGraph(cardinalities, factors)` takes (scope, table) pairs, each table flat or with one axis a
    variable. With `log=True` the tables hold log weights.

    >>> FactorGraph([2, 3], [((0, 1), [[1, 2, 3], [4, 5, 6]])])
    factor graph of 2 variables and 1 factor
    """

    scope_offsets: Integers
    scope_variables: Integers
    table_offsets: Integers
    log_tables: Floats
    _DEFINING_ARRAYS = ("cardinalities", "scope_offsets", "scope_variables", "log_tables")

    def __init__(
        self,
        cardinalities: ArrayLike,
        factors: Iterable[tuple[Sequence[int], ArrayLike]] = (),
        *,
        log: bool = False,
        offset: float = 0.0,
    ) -> None:
        states = as_integers(cardinalities, "cardinalities")
        scopes, tables, errors = [np.zeros(0, np.int64)], [np.zeros(0)], []
        for index, (variables, entries) in enumerate(factors):
            scope = as_integers(variables, f"the scope of factor {index}")
            require_variables(scope, len(states), f"factor {index}")
            table, error = as_floats(entries, f"the table of factor {index}")
            shape = tuple(states[scope].tolist())
            if table.shape not in (shape, (np.prod(shape, dtype=np.float64),)):
                raise InputError(f"factor {index} needs a table of shape {shape}, not {table.shape}")
            scopes.append(scope)
            tables.append(table.ravel())
            errors.append(error)
        arities = [len(scope) for scope in scopes[1:]]
        slack = total_error(errors) if log else 0.0
        flat = states, arities, np.concatenate(scopes), np.concatenate(tables)
        self._store(**vars(self.from_flat(*flat, log=log, offset=offset, slack=slack)))

    @classmethod
    def from_flat(
        cls,
        cardinalities: ArrayLike,
        arities: ArrayLike,
        scope_variables: ArrayLike,
        tables: ArrayLike,
        *,
        log: bool = False,
        offset: float = 0.0,
        slack: float = 0.0,
    ) -> Self:
        """Build from all scopes end to end and all tables end to end.

        Plain weights are taken to be correctly rounded from what the user meant, and the slack covers that.
        """
        states, lengths = as_integers(cardinalities, "cardinalities"), as_integers(arities, "arities")
        variables = as_integers(scope_variables, "scope_variables")
        values, table_error = as_floats(tables, "tables")
        constant, constant_error = as_number(offset, "offset")
        table_offsets = _checked_table_offsets(states, lengths, variables, values)
        _require_weights(values, table_offsets, log)
        if not log:
            values, table_error = _logs_with_error(values, table_offsets)
        slack = sum_up(as_slack(slack), total_error(table_error, constant_error))
        return cls.from_trusted(states, offsets_of(lengths), variables, values, constant, slack)

    @classmethod
    def from_trusted(
        cls,
        cardinalities: Integers,
        scope_offsets: Integers,
        scope_variables: Integers,
        log_tables: Floats,
        offset: float,
        slack: float,
    ) -> Self:
        """Take ownership of arrays that are known to be valid."""
        sizes = _table_sizes(cardinalities, scope_offsets, scope_variables).astype(np.int64)
        model = cls.__new__(cls)
        model._store(
            cardinalities=cardinalities, scope_offsets=scope_offsets, scope_variables=scope_variables
        )
        model._store(table_offsets=offsets_of(sizes), log_tables=log_tables)
        model._store(offset=float(offset), slack=float(slack), description=Description())
        return model

    @property
    def factor_count(self) -> int:
        return len(self.scope_offsets) - 1

    @property
    def entry_count(self) -> int:
        return len(self.log_tables)

    def scope(self, factor: int) -> Integers:
        """One factor's variables."""
        return self.scope_variables[self.scope_offsets[factor] : self.scope_offsets[factor + 1]]

    def given(self, evidence: Mapping[Any, Any]) -> "FactorGraph":
        """A new model whose Z sums only over the states that agree with `{variable: state}`.

        It has one more 0/1 table for each. Variables and states are indices or names.
        """
        if not hasattr(evidence, "items"):
            raise InputError(f"evidence must map variables to states, and not be a {type(evidence).__name__}")
        observed: dict[int, int] = {}
        for key, value in evidence.items():
            variable, state = locate(self, key, value)
            if observed.setdefault(variable, state) != state:
                raise InputError(
                    f"the evidence gives {self.description.variable_name(variable)!r} two states"
                )
        variables, states = np.array(list(observed.items()), np.int64).reshape(-1, 2).T
        starts = offsets_of(self.cardinalities[variables])
        indicators = np.full(starts[-1], -np.inf)
        indicators[starts[:-1] + states] = 0.0
        result = FactorGraph.from_trusted(
            self.cardinalities,
            np.append(self.scope_offsets, self.scope_offsets[-1] + 1 + np.arange(len(variables))),
            np.append(self.scope_variables, variables),
            np.append(self.log_tables, indicators),
            self.offset,
            self.slack,
        )
        names = self.description
        seen = (f"{names.variable_name(v)} = {names.state_name(v, state)}" for v, state in observed.items())
        note = f"evidence {listing(seen, len(observed), _EVIDENCE_SHOWN)}"
        return result._described_like(self).described(*[note] * bool(observed))

    def log_table(self, factor: int) -> Floats:
        """One factor's log weights, with an axis for each variable of its scope."""
        entries = self.log_tables[self.table_offsets[factor] : self.table_offsets[factor + 1]]
        return entries.reshape(self.cardinalities[self.scope(factor)])

    @cached_property
    def state_offsets(self) -> Integers:
        """Where each variable starts in an array with one entry for each state of each variable."""
        return frozen(offsets_of(self.cardinalities))

    @cached_property
    def has_zeros(self) -> bool:
        return bool(np.isneginf(self.log_tables).any())

    @cached_property
    def magnitudes(self) -> Floats:
        """Each factor's largest finite |log weight|."""
        return frozen(_magnitudes(self.log_tables, self.table_offsets))

    @cached_property
    def incidence(self) -> Incidence:
        offsets, slots = group_by(self.scope_variables, self.variable_count)
        return Incidence(frozen(offsets), frozen(owners_of(self.scope_offsets)[slots]), frozen(slots))

    @cached_property
    def graph(self) -> Graph:
        count, factors = self.variable_count, owners_of(self.scope_offsets)
        sources = np.repeat(self.scope_variables, np.diff(self.scope_offsets)[factors])
        targets = self.scope_variables[positions_of(self.scope_offsets, factors)]
        pairs = np.sort((sources * count + targets)[sources != targets])
        sources, targets = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], max(count, 1))
        return Graph(frozen(offsets_of(np.bincount(sources, minlength=count))), frozen(targets))

    def __repr__(self) -> str:
        variables, factors = counted(self.variable_count, "variable"), counted(self.factor_count, "factor")
        return f"factor graph of {variables} and {factors}"


def _table_sizes(cardinalities: Integers, scope_offsets: Integers, scope_variables: Integers) -> Floats:
    """As floats, so that a huge scope cannot wrap round to a plausible size."""
    with np.errstate(over="ignore"):
        products = np.multiply.reduceat(np.append(cardinalities[scope_variables], 1.0), scope_offsets[:-1])
    return np.where(np.diff(scope_offsets) > 0, products, 1.0)


def _magnitudes(log_tables: Floats, table_offsets: Integers) -> Floats:
    return np.maximum.reduceat(np.where(np.isfinite(log_tables), np.abs(log_tables), 0.0), table_offsets[:-1])


def _checked_table_offsets(
    states: Integers, arities: Integers, variables: Integers, values: Floats
) -> Integers:
    for variable in np.flatnonzero(states < 1):
        raise InputError(f"variable {variable} has {states[variable]} states; it needs at least one")
    if states.sum(dtype=np.float64) > MOST_STATES:
        raise InputError(f"the variables have more than {MOST_STATES:,} states in all, which is the limit")
    if np.any((arities < 0) | (arities > len(variables))) or arities.sum() != len(variables):
        raise InputError(f"the arities do not add up to the {len(variables)} scope variables given")
    require_variables(variables, len(states), "a scope")
    scope_offsets = offsets_of(arities)
    memberships = np.sort(owners_of(scope_offsets) * len(states) + variables)
    for repeated in memberships[1:][memberships[1:] == memberships[:-1]]:
        factor, variable = divmod(repeated, len(states))
        raise InputError(f"the scope of factor {factor} lists variable {variable} twice")
    sizes = _table_sizes(states, scope_offsets, variables)
    if values.shape != (sizes.sum(),):
        raise InputError(f"the scopes need {sizes.sum():.0f} table entries, but {values.size} were given")
    return offsets_of(sizes.astype(np.int64))


def _require_weights(values: Floats, table_offsets: Integers, log: bool) -> None:
    if log:
        valid = (np.abs(values) <= LARGEST_LOG_WEIGHT) | np.isneginf(values)
        rule = f"a log weight is -inf or of size at most {LARGEST_LOG_WEIGHT:g}"
    else:
        valid, rule = (values >= 0) & (values < np.inf), "a weight is finite and not negative"
    for place in np.flatnonzero(~valid):
        factor = np.searchsorted(table_offsets, place, side="right") - 1
        raise InputError(
            f"entry {place - table_offsets[factor]} of factor {factor} is {values[place]}; {rule}"
        )


def _logs_with_error(weights: Floats, table_offsets: Integers) -> tuple[Floats, float]:
    from solvers.numerics.elementary import logs_of

    # A thread that flushes to zero would lose a subnormal weight for good, and can tell one only by its bits.
    if np.any((weights == 0) & (weights.view(np.int64) > 0)):
        require_standard_arithmetic()
    logs = logs_of(weights)
    # Rounding to w moved the number by at most UNIT·w, or by 2^-1075 if w is subnormal. That is at most
    # half of w, so its log moved by at most twice the relative change.
    smallest = np.minimum.reduceat(np.where(weights > 0, weights, np.inf), table_offsets[:-1])
    rounding = np.maximum(2 * UNIT, 2.0**-1074 / np.minimum(smallest, 2.0**-1000))
    return logs, total_error(FUNCTION_ERROR * _magnitudes(logs, table_offsets), rounding)
