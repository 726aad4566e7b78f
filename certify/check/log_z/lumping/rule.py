"""Elimination for positive models, in tables that lump the unlikely states of each variable together.

Give each state of x a mass b(x) > 0, and let N(F, w) = w·log Σ_x b(x)·exp(F / w). If F = Σ F_j and Σ w_j = 1,
then Hölder's inequality and its reverse say that

    N(F, 1) ≤ Σ N(F_j, w_j)   if every weight is positive,
    N(F, 1) ≥ Σ N(F_j, w_j)   if only the first is.

Take for F the sum of the tables that hold x, less log b, so that N(F, 1) sums x out. F_0 is the main table,
which gets the means of all the others over its lumps, and each F_j is what remains of one table. The witness
is a program for each side, with the main table's axes and the weights for every variable.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from certify.check.core.errors import require
from certify.check.core.interval import Interval
from certify.check.core.limits import Limits
from certify.check.core.witness import Witness
from certify.check.log_z.lumping.steps import Words, file_table, sum_next
from certify.check.log_z.lumping.tables import (
    MOST_AXES,
    MOST_STATES,
    TABLE,
    LumpStore,
    add_axis,
    allocate,
    new_draft,
    new_store,
)
from certify.check.tables.factors import with_state_factors
from solvers.models import Model, to_factor_graph
from solvers.models.strides import strides_of
from solvers.numerics.arrays import Floats, Integers, offsets_of, owners_of, positions_of
from solvers.numerics.compiled import lean_kernel
from solvers.numerics.elementary import logs_of
from solvers.numerics.rounding import total_error

SIGNS = {"lower": -1, "upper": 1}
MASSES_BELOW = 2**31
WORK_BETWEEN_LOOKS = 2**25
_BYTES_AN_ENTRY, _BYTES_A_STATE = 8, 96


class RankedFactors(NamedTuple):
    """The model's factors, and then −log b for each variable. Each scope is sorted by the order.

    Attributes:
        steps, strides: for each place in a scope, its variable's place in the order and its stride.
        states: for each variable in the order, its states by rank.
    """

    scope_offsets: Integers
    steps: Integers
    strides: Integers
    table_offsets: Integers
    log_tables: Floats
    states: Integers


class Ranked:
    """A model with its variables in order, and the states of each by falling mass."""

    def __init__(self, model: Model, order: Integers, masses: Integers, limits: Limits) -> None:
        graph = to_factor_graph(model)
        require(not graph.has_zeros, "a table holds a zero")
        require(graph.cardinalities.max(initial=0) <= MOST_STATES, "a variable has too many states")
        require(np.diff(graph.scope_offsets).max(initial=0) <= MOST_AXES, "a factor has too many variables")
        self.order = order
        self.bytes = _BYTES_AN_ENTRY * graph.entry_count + _BYTES_A_STATE * (
            len(masses) + len(graph.scope_variables)
        )
        limits.require_memory(self.bytes)
        self._offset, self.offsets = graph.offset, offsets_of(graph.cardinalities[order])
        ordered, owners = masses[positions_of(graph.state_offsets, order)], owners_of(self.offsets)
        ranking = np.lexsort((-ordered, owners))
        before = offsets_of(ordered[ranking])
        self.masses = ordered[ranking].astype(np.float64)
        self.tails = (before[self.offsets[1:]][owners] - before[:-1]).astype(np.float64)
        whole = with_state_factors(graph, -logs_of(masses.astype(float)))
        steps = np.argsort(order)[whole.scope_variables]
        slots = np.lexsort((steps, owners_of(whole.scope_offsets)))
        self.factors = RankedFactors(
            *(whole.scope_offsets, steps[slots], strides_of(whole)[slots]),
            *(whole.table_offsets, whole.log_tables, ranking - self.offsets[owners]),
        )

    @classmethod
    def of(cls, model: Model, witness: Witness, limits: Limits) -> "Ranked":
        order = witness.distinct("order", model.variable_count, below=model.variable_count)
        masses = witness.integers("masses", int(model.cardinalities.sum()), low=1, below=MASSES_BELOW)
        return cls(model, order, masses, limits)

    def start(
        self, side: str, slots: int, tables: int, limits: Limits, count: int | None = None
    ) -> LumpStore:
        """A store with that much room, in which the first `count` factors are filed, or all."""
        limits.require_memory(self.bytes + room_bytes(slots, tables))
        store = new_store(SIGNS[side], np.empty(slots), tables, self.offsets, self.masses, self.tails)
        store.controls["total"], loaded = self._offset, 0
        count = len(self.factors.scope_offsets) - 1 if count is None else count
        while loaded < count:
            limits.require_time()
            loaded = _load(store, self.factors, loaded, count)
        return store


def room_in(witness: Witness) -> tuple[int, int]:
    """The slots and the tables that a store needs."""
    return witness.integer("cells", below=2**50), witness.integer("tables", low=1, below=2**50)


def program_in(witness: Witness, side: str) -> Words:
    return witness.integers(side, below=2**31).astype(np.int32)


def room_bytes(slots: int, tables: int) -> int:
    return 8 * slots + (TABLE.itemsize + 8) * tables


def result_of(store: LumpStore) -> Interval:
    control = store.controls[0]
    total, error = float(control["total"]), total_error(control["error"])
    return Interval.between(**{"upper" if control["sign"] > 0 else "lower": total}, error=error)


def bound(model: Model, witness: Witness, limits: Limits) -> Interval:
    count, sides = model.variable_count, [side for side in SIGNS if side in witness]
    (slots, tables), ranked = room_in(witness), Ranked.of(model, witness, limits)

    def replay(side: str) -> Interval:
        program, store = program_in(witness, side), ranked.start(side, slots, tables, limits)
        while store.controls[0]["step"] < count:
            limits.require_time()
            _obey(store, program)
        require(store.controls[0]["position"] == len(program), "the program has words left over")
        return result_of(store)

    both_fit = ranked.bytes + 2 * room_bytes(slots, tables) <= limits.memory
    interval = Interval()
    for one_side in (limits if both_fit else replace(limits, threads=1)).map(replay, sides):
        interval &= one_side
    return interval


@lean_kernel
def _load(store: LumpStore, factors: RankedFactors, factor: int, stop: int) -> int:
    """File some factors from this one on, with their states by rank. Return the next."""
    done = 0
    while factor < stop and done < WORK_BETWEEN_LOOKS // 16:
        first, last = factors.scope_offsets[factor], factors.scope_offsets[factor + 1] - 1
        draft = new_draft(store)
        for step in factors.steps[first : last + 1]:
            add_axis(draft, step, store.offsets[step + 1] - store.offsets[step])
        number = allocate(store)
        entries = store.slots[store.tables[number].start :][: draft.size]
        for place in range(len(entries)):
            source, rest = factors.table_offsets[factor], np.uint32(place)
            for slot in range(last, first - 1, -1):
                start = store.offsets[factors.steps[slot]]
                length = np.uint32(store.offsets[factors.steps[slot] + 1] - start)
                source += factors.strides[slot] * factors.states[start + np.int64(rest % length)]
                rest = np.uint32(rest // length)
            entries[place] = factors.log_tables[source]
        file_table(store, number)
        factor, done = factor + 1, done + len(entries)
    return factor


@lean_kernel
def _obey(store: LumpStore, program: Words) -> None:
    control = store.controls[0]
    stop = control.work + WORK_BETWEEN_LOOKS
    while control.step < control.steps and control.work < stop:
        sum_next(store, program)
