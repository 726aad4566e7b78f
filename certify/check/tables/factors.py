"""A model's factors as flat arrays, and models made of some of them or a few more, copied exactly."""

from typing import NamedTuple

import numpy as np

from solvers.models import FactorGraph, Ising
from solvers.numerics.arrays import Flags, Floats, Integers, offsets_of, positions_of
from solvers.numerics.rounding import accurate_sum, sum_up


class Network(NamedTuple):
    """The arrays of `FactorGraph`. Variable v is in the factors of segment v of `incident_factors`."""

    cardinalities: Integers
    state_offsets: Integers
    scope_offsets: Integers
    scope_variables: Integers
    table_offsets: Integers
    log_tables: Floats
    incidence_offsets: Integers
    incident_factors: Integers


def network_of(model: FactorGraph) -> Network:
    tables = model.scope_offsets, model.scope_variables, model.table_offsets, model.log_tables
    return Network(model.cardinalities, model.state_offsets, *tables, *model.incidence[:2])


def chosen_factors(model: FactorGraph, factors: Integers) -> tuple[Integers, Integers, Floats]:
    """The `scope_offsets`, `scope_variables` and `log_tables` of these factors, in this order."""
    return (
        offsets_of(model.scope_offsets[factors + 1] - model.scope_offsets[factors]),
        model.scope_variables[positions_of(model.scope_offsets, factors)],
        model.log_tables[positions_of(model.table_offsets, factors)],
    )


def with_factors(
    model: FactorGraph, arities: Integers, variables: Integers, log_tables: Floats
) -> FactorGraph:
    """The model with more factors after its own, whose scopes and tables are given end to end."""
    return FactorGraph.from_trusted(
        model.cardinalities,
        np.append(model.scope_offsets, model.scope_offsets[-1] + np.cumsum(arities)),
        np.append(model.scope_variables, variables),
        np.append(model.log_tables, log_tables),
        model.offset,
        model.slack,
    )


def with_state_factors(model: FactorGraph, log_weights: Floats) -> FactorGraph:
    """The model with one more factor for each variable, from a log weight for each state of each."""
    variables = np.arange(model.variable_count)
    return with_factors(model, np.ones_like(variables), variables, log_weights)


def factors_on(
    model: FactorGraph, variables: Flags, factors: Integers, offset: float, slack: float
) -> FactorGraph:
    """These factors, whose scopes lie within these variables. Finite constant factors join the offset.

    The variables are numbered anew, in their order.
    """
    arities, firsts = np.diff(model.scope_offsets)[factors], model.log_tables[model.table_offsets[factors]]
    constant = (arities == 0) & np.isfinite(firsts)
    offset, error = accurate_sum(offset, firsts[constant])
    scope_offsets, scope_variables, tables = chosen_factors(model, factors[~constant])
    renumbered = (np.cumsum(variables) - 1)[scope_variables]
    return FactorGraph.from_trusted(
        model.cardinalities[variables], scope_offsets, renumbered, tables, offset, sum_up(slack, error)
    )


def spins_on(model: Ising, spins: Flags, offset: float) -> Ising:
    """These spins, numbered anew, with their fields and the couplings among them."""
    edges, numbers = spins[model.i] & spins[model.j], np.cumsum(spins) - 1
    i, j = numbers[model.i[edges]], numbers[model.j[edges]]
    return Ising.from_trusted(i, j, model.J[edges], model.h[spins], offset, 0.0)
