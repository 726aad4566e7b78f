"""Arc consistency: finding states that no configuration of positive weight can take.

A set of live states is one flag for each state of each variable, laid out by `model.state_offsets`. A state
dies when some factor has no non-zero entry that uses it and live states only. That loses no configuration of
positive weight within the live states, and the outcome does not depend on the order of the steps.
"""

from typing import NamedTuple

import numpy as np

from certify.check.core.limits import Limits
from certify.check.tables.factors import Network, network_of
from solvers.models import FactorGraph
from solvers.numerics.arrays import Flags, Integers
from solvers.numerics.compiled import helper, kernel

CONSISTENT, CONTRADICTORY, UNFINISHED = range(3)
# The places of `Scratch.counts`.
_HEAD, _TAIL, WORK = range(3)
WORK_AT_ONCE = 2**24


class Scratch(NamedTuple):
    """Work space for `propagate`. `queue` is a ring of the factors to revise, and `counts[WORK]` tallies
    the entries read, until the caller resets it."""

    queue: Integers
    queued: Flags
    supported: Flags
    states: Integers
    counts: Integers


def scratch_for(model: FactorGraph) -> Scratch:
    return Scratch(
        np.empty(model.factor_count + 1, np.int64),
        np.zeros(model.factor_count, np.bool_),
        np.zeros(model.state_offsets[-1], np.bool_),
        np.empty(np.diff(model.scope_offsets).max(initial=0), np.int64),
        np.zeros(3, np.int64),
    )


@helper
def first_entry(network: Network, factor: int, states: Integers) -> int:
    """Set `states` to the flags' positions for the table's first entry, and return the arity."""
    start = network.scope_offsets[factor]
    arity = network.scope_offsets[factor + 1] - start
    for axis in range(arity):
        states[axis] = network.state_offsets[network.scope_variables[start + axis]]
    return arity


@helper
def next_entry(network: Network, factor: int, states: Integers, arity: int) -> None:
    for axis in range(arity - 1, -1, -1):
        variable = network.scope_variables[network.scope_offsets[factor] + axis]
        states[axis] += 1
        if states[axis] < network.state_offsets[variable + 1]:
            break
        states[axis] = network.state_offsets[variable]


@helper
def _all_live(live: Flags, states: Integers, arity: int) -> bool:
    result = True
    for axis in range(arity):
        result &= live[states[axis]]
    return result


@helper
def enqueue_factors(network: Network, scratch: Scratch, variable: int) -> None:
    queue, queued, _, _, counts = scratch
    for k in range(network.incidence_offsets[variable], network.incidence_offsets[variable + 1]):
        factor, tail = network.incident_factors[k], counts[_TAIL]
        if not queued[factor]:
            queued[factor], queue[tail] = True, factor
            counts[_TAIL] = tail + 1 if tail + 1 < len(queue) else 0


@helper
def _mark_supported(network: Network, live: Flags, factor: int, scratch: Scratch) -> bool:
    """Flag the states that the factor's usable entries hold, a row at a time. False if it has none."""
    supported, states = scratch.supported, scratch.states
    last, start = first_entry(network, factor, states) - 1, network.table_offsets[factor]
    if last < 0:
        return network.log_tables[start] > -np.inf
    first, possible = np.uint64(states[last]), False
    length = network.cardinalities[network.scope_variables[network.scope_offsets[factor] + last]]
    for row in range(start, network.table_offsets[factor + 1], length):
        if _all_live(live, states, last):
            found = False
            for column in range(length):
                state = first + np.uint64(column)
                usable = live[state] & (network.log_tables[np.uint64(row + column)] > -np.inf)
                supported[state] |= usable
                found |= usable
            for axis in range(last):
                supported[states[axis]] |= found
            possible |= found
        next_entry(network, factor, states, last)
    return possible


@kernel
def propagate(network: Network, live: Flags, scratch: Scratch) -> int:
    """Kill states in place until the queue is empty, or until the work done calls for a look at the clock."""
    queue, queued, supported, _, counts = scratch
    possible = True
    while counts[_HEAD] != counts[_TAIL]:
        if possible and counts[WORK] >= WORK_AT_ONCE:
            return UNFINISHED
        factor = queue[counts[_HEAD]]
        counts[_HEAD] = counts[_HEAD] + 1 if counts[_HEAD] + 1 < len(queue) else 0
        if possible:
            possible = _mark_supported(network, live, factor, scratch)
            counts[WORK] += network.table_offsets[factor + 1] - network.table_offsets[factor]
            for slot in range(network.scope_offsets[factor], network.scope_offsets[factor + 1]):
                variable, changed = network.scope_variables[slot], False
                for state in range(network.state_offsets[variable], network.state_offsets[variable + 1]):
                    changed |= live[state] and not supported[state]
                    live[state], supported[state] = supported[state], False
                if changed:
                    enqueue_factors(network, scratch, variable)
        queued[factor] = False
    return CONSISTENT if possible else CONTRADICTORY


def consistent_states(
    model: FactorGraph, live: Flags | None = None, limits: Limits | None = None
) -> Flags | None:
    """What is left of the live states, all by default, or None if their total weight is proved to be 0.

    Each death can cost a pass over a table, so a long run minds the time of `limits`.
    """
    live = np.ones(model.state_offsets[-1], np.bool_) if live is None else live.copy()
    scratch = scratch_for(model)
    scratch.queue[:], scratch.queued[:] = np.arange(len(scratch.queue)), True
    scratch.counts[_TAIL] = model.factor_count
    while (outcome := propagate(network_of(model), live, scratch)) == UNFINISHED:
        scratch.counts[WORK] = 0
        if limits:
            limits.require_time()
    return live if outcome == CONSISTENT and live_counts(model, live).all() else None


def live_counts(model: FactorGraph, live: Flags) -> Integers:
    return np.add.reduceat(live, model.state_offsets[:-1], dtype=np.int64)


@kernel
def _mark_live_entries(network: Network, live: Flags, states: Integers, marks: Flags) -> None:
    for factor in range(len(network.scope_offsets) - 1):
        arity = first_entry(network, factor, states)
        for entry in range(network.table_offsets[factor], network.table_offsets[factor + 1]):
            marks[entry] = _all_live(live, states, arity)
            next_entry(network, factor, states, arity)


def live_entries(model: FactorGraph, live: Flags) -> Flags:
    """The table entries all of whose states are live."""
    marks = np.empty(len(model.log_tables), np.bool_)
    _mark_live_entries(network_of(model), live.copy(), scratch_for(model).states, marks)
    return marks


def restricted(model: FactorGraph, live: Flags) -> FactorGraph:
    """The model on the live states alone, exactly. Every variable needs one.

    Variables with a single live state are dropped; the rest, and their states, keep their order.
    """
    counts = live_counts(model, live)
    free = counts > 1
    in_scope = free[model.scope_variables]
    return FactorGraph.from_trusted(
        counts[free],
        np.append(0, np.cumsum(in_scope))[model.scope_offsets],
        (np.cumsum(free) - 1)[model.scope_variables[in_scope]],
        model.log_tables[live_entries(model, live)],
        model.offset,
        model.slack,
    )
