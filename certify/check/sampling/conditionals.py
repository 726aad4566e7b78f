"""Variables of any number of states, each distributed as the product of some tables at the others."""

from typing import NamedTuple

import numpy as np

from certify.check.core.errors import OutOfMemory
from certify.check.sampling.draws import (
    GRAIN,
    States,
    add_compensated,
    bytes_of,
    draw_in_turn,
    log_chance_error,
    multiply_chance,
    rounded_chance,
)
from certify.check.sampling.lookups import Lookups, Places, add_entries, locate_entries, locate_lumps
from solvers.models import FactorGraph
from solvers.numerics.arrays import Floats, Integers, frozen, owners_of
from solvers.numerics.compiled import lean_kernel, routine
from solvers.numerics.elementary import exp
from solvers.numerics.rounding import FUNCTION_ERROR, TINY, gamma, total_error

# The likeliest state pays for rounding the others' chances up, and must be able to afford that.
MOST_STATES = 2**20
# Seconds for one draw and one state of a variable.
_A_STATE = 4e-9


class _Room(NamedTuple):
    """Work space with a column for each draw. `weights` has a row for each state."""

    places: Places
    weights: Floats
    peaks: Floats
    totals: Floats
    likeliest: Floats
    chosen: Floats


class Conditionals:
    """Row r gives the `counts[r]` states of the variable `owners[r]` weights: the product of its tables.

    Attributes:
        errors: for each row, a bound on the log of the factor by which a computed chance is off.
    """

    def __init__(self, lookups: Lookups, owners: Integers, counts: Integers, sizes: Floats) -> None:
        """`sizes` adds up, for each row, the largest finite size of an entry in each table."""
        self.lookups, self.owners, self.counts = lookups, frozen(owners.copy()), frozen(counts)
        self._most_states = int(self.counts.max(initial=1))
        if self._most_states > MOST_STATES:
            raise OutOfMemory(f"a variable with more than {MOST_STATES:,} states cannot be drawn")
        members = np.diff(self.lookups.offsets)
        self.errors = 2 * (gamma(members + 2) * sizes + FUNCTION_ERROR + gamma(self.counts + 2))
        self.seconds = _A_STATE * float(self.counts.sum()) + self.lookups.seconds(members @ self.counts)
        self.size = bytes_of(self.lookups)

    @classmethod
    def of(cls, graph: FactorGraph, factors: Integers, rows: Integers, owners: Integers) -> "Conditionals":
        """Row r has the factors k with `rows[k]` = r."""
        sizes = np.bincount(rows, graph.magnitudes[factors], len(owners)).astype(np.float64)
        return cls(Lookups.of(graph, factors, rows, owners), owners, graph.cardinalities[owners], sizes)

    @classmethod
    def of_buckets(cls, graph: FactorGraph, order: Integers) -> "Conditionals":
        """Each factor goes to the first of its variables in the order, if it has one there."""
        steps = np.full(graph.variable_count, len(order))
        steps[order] = np.arange(len(order))
        firsts = np.full(graph.factor_count, len(order))
        np.minimum.at(firsts, owners_of(graph.scope_offsets), steps[graph.scope_variables])
        factors = np.flatnonzero(firsts < len(order))
        return cls.of(graph, factors, firsts[factors], order)

    @classmethod
    def of_blankets(cls, graph: FactorGraph) -> "Conditionals":
        """Each variable given all the others."""
        return cls.of(
            graph, owners_of(graph.scope_offsets), graph.scope_variables, np.arange(graph.variable_count)
        )

    @property
    def excess(self) -> float:
        """A bound on the log of the true chance of all rows' states over the one that `draw` uses.

        The likeliest of d states has a chance of at least 1/d, and gives up the others' errors and roundings.
        """
        losses = self.counts * (np.expm1(np.minimum(self.errors, 1.0)) + 2 * GRAIN * self.counts)
        return total_error(self.errors, 2 * losses) if np.all(losses < 0.25) else np.inf

    @property
    def error(self) -> float:
        return log_chance_error(len(self.owners))

    def draw(self, states: States, rng: np.random.Generator) -> Floats:
        """Fill in the rows' variables, last row first, and return ℓ. With no state possible, take state 0."""
        arguments = self.lookups, self.owners, self.counts, states, self._room(states)
        return draw_in_turn(len(self.owners), rng, states.shape[1], lambda *turn: _draw(*arguments, *turn))

    def fill_chances(self, first: int, stop: int, states: States, chances: Floats) -> None:
        """A row of chances for each state of the variables of these rows."""
        _fill_chances(self.lookups, self.counts, first, stop, states, self._room(states), chances)

    def _room(self, states: States) -> _Room:
        count = states.shape[1]
        return _Room(np.empty(count, np.uint32), np.empty((self._most_states, count)), *np.empty((4, count)))


@routine
def _weigh_states(lookups: Lookups, row: int, count: int, states: States, room: _Room) -> None:
    """Weights relative to the likeliest state's, of which only a true zero is 0, and their totals."""
    places, weights, peaks, totals, likeliest, _ = room
    for state in range(count):
        logs = weights[state]
        for draw in range(len(places)):
            logs[draw] = 0.0
    for table in range(lookups.offsets[row], lookups.offsets[row + 1]):
        if len(lookups.own_tops):
            locate_lumps(lookups, table, states, places)
        else:
            locate_entries(lookups, table, states, places)
        top = lookups.own_tops[table] if len(lookups.own_tops) else count
        for state in range(count):
            start = lookups.starts[table] + min(state, top) * lookups.own_strides[table]
            add_entries(lookups.values, start, places, weights[state])
    for draw in range(len(places)):
        peaks[draw], totals[draw], likeliest[draw] = -np.inf, TINY, 0.0
    for state in range(count):
        logs = weights[state]
        for draw in range(len(places)):
            likeliest[draw] = state if logs[draw] > peaks[draw] else likeliest[draw]
            peaks[draw] = max(peaks[draw], logs[draw])
    for state in range(count):
        logs = weights[state]
        for draw in range(len(places)):
            weight = max(exp(logs[draw] - peaks[draw]), TINY)
            logs[draw] = weight if logs[draw] > -np.inf else 0.0
            totals[draw] += logs[draw]


@lean_kernel
def _draw(
    lookups: Lookups,
    owners: Integers,
    counts: Integers,
    states: States,
    room: _Room,
    first: int,
    uniforms: Floats,
    products: Floats,
    rescalings: Floats,
) -> None:
    """The other states take their rounded chances from [0, 1] in turn, and the likeliest keeps the rest."""
    _, weights, chances, totals, likeliest, chosen = room
    for step in range(len(uniforms)):
        row, uniform = len(owners) - 1 - first - step, uniforms[step]
        _weigh_states(lookups, row, counts[row], states, room)
        for draw in range(len(chances)):
            chances[draw], chosen[draw] = 1.0, likeliest[draw]
        for state in range(counts[row]):
            weight = weights[state]
            for draw in range(len(chances)):
                chance = rounded_chance(weight[draw] / totals[draw])
                chance = chance if (weight[draw] > 0) & (likeliest[draw] != state) else 0.0
                undecided, taken = uniform[draw] >= 0, uniform[draw] < chance
                chances[draw] = (chance if taken else chances[draw] - chance) if undecided else chances[draw]
                chosen[draw] = state if undecided & taken else chosen[draw]
                uniform[draw] -= chance
        drawn = states[owners[row]]
        for draw in range(len(chances)):
            multiply_chance(products, rescalings, draw, chances[draw])
            drawn[draw] = np.int32(chosen[draw])


@lean_kernel
def _fill_chances(
    lookups: Lookups, counts: Integers, first: int, stop: int, states: States, room: _Room, chances: Floats
) -> None:
    outcome, totals = 0, room.totals
    for row in range(first, stop):
        _weigh_states(lookups, row, counts[row], states, room)
        for state in range(counts[row]):
            weight, chance = room.weights[state], chances[outcome + state]
            for draw in range(len(totals)):
                chance[draw] = weight[draw] / totals[draw]
        outcome += counts[row]


@lean_kernel
def add_table_terms(
    lookups: Lookups, states: States, places: Places, terms: Floats, sums: Floats, corrections: Floats
) -> None:
    """Add an entry of every table. No row has a variable of its own."""
    for row in range(len(lookups.offsets) - 1):
        for draw in range(len(terms)):
            terms[draw] = 0.0
        for table in range(lookups.offsets[row], lookups.offsets[row + 1]):
            locate_entries(lookups, table, states, places)
            add_entries(lookups.values, lookups.starts[table], places, terms)
        for draw in range(len(terms)):
            add_compensated(sums, corrections, draw, terms[draw])
