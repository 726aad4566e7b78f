"""Reading tables at many states at once. The loops run over the draws, so they vectorise."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from certify.check.core.errors import OutOfMemory
from certify.check.sampling.draws import States
from solvers.models import FactorGraph
from solvers.models.strides import strides_of
from solvers.numerics.arrays import Floats, Integers, frozen, group_by, offsets_of, owners_of, positions_of
from solvers.numerics.compiled import helper

Places = NDArray[np.uint32]
# Seconds for one draw: to read a variable of a scope, to fetch an entry, and to fetch one from beyond the
# cache.
_A_VARIABLE, _AN_ENTRY, _A_MISS = 1e-10, 8e-10, 4e-9
_CACHED_ENTRIES = 2**13
_NO_TOPS = frozen(np.zeros(0, np.int64))


class Lookups(NamedTuple):
    """Row r reads the tables `offsets[r]:offsets[r + 1]`.

    Table t starts at `values[starts[t]]`. The state of the row's own variable moves `own_strides[t]` in it,
    and segment t of `variables` and `strides` says how the others' states do. If there are `own_tops` and
    `tops`, they go with those two, and a state above its top counts as the top.
    """

    offsets: Integers
    starts: Integers
    own_strides: Integers
    scope_offsets: Integers
    variables: Integers
    strides: Integers
    values: Floats
    own_tops: Integers = _NO_TOPS
    tops: Integers = _NO_TOPS

    @classmethod
    def of(cls, graph: FactorGraph, factors: Integers, rows: Integers, owners: Integers) -> "Lookups":
        """`rows[k]` reads `factors[k]`. Row r's own variable is `owners[r]`, which is −1 if it has none."""
        if np.diff(graph.table_offsets).max(initial=0) >= 2**31:
            raise OutOfMemory("a table has too many entries to draw from")
        offsets, order = group_by(rows, len(owners))
        factors, rows = factors[order], rows[order]
        slots = positions_of(graph.scope_offsets, factors)
        tables = owners_of(offsets_of(np.diff(graph.scope_offsets)[factors]))
        variables, strides = graph.scope_variables[slots], strides_of(graph)[slots]
        own, own_strides = variables == owners[rows[tables]], np.zeros(len(factors), np.int64)
        own_strides[tables[own]] = strides[own]
        scope_offsets = offsets_of(np.bincount(tables[~own], minlength=len(factors)))
        layout = offsets, graph.table_offsets[factors], own_strides, scope_offsets
        return cls(*map(frozen, (*layout, variables[~own], strides[~own], graph.log_tables)))

    def seconds(self, entries: float) -> float:
        """A forecast for one draw that fetches this many entries."""
        large = np.count_nonzero(self.strides >= _CACHED_ENTRIES)
        return _A_VARIABLE * len(self.variables) + _AN_ENTRY * entries + _A_MISS / 2 * large


@helper
def locate_entries(lookups: Lookups, table: int, states: States, places: Places) -> None:
    """Each draw's place in the table, with the row's own variable in state 0."""
    variables, strides = lookups.variables, lookups.strides
    slot, stop = lookups.scope_offsets[table], lookups.scope_offsets[table + 1]
    for draw in range(len(places)):
        places[draw] = 0
    while slot + 4 <= stop:
        a, b = states[variables[slot]], states[variables[slot + 1]]
        c, d = states[variables[slot + 2]], states[variables[slot + 3]]
        p, q, r, s = strides[slot], strides[slot + 1], strides[slot + 2], strides[slot + 3]
        for draw in range(len(places)):
            places[draw] += a[draw] * p + b[draw] * q + c[draw] * r + d[draw] * s
        slot += 4
    while slot < stop:
        a, p = states[variables[slot]], strides[slot]
        for draw in range(len(places)):
            places[draw] += a[draw] * p
        slot += 1


@helper
def locate_lumps(lookups: Lookups, table: int, states: States, places: Places) -> None:
    """The same, where there are tops."""
    for draw in range(len(places)):
        places[draw] = 0
    for slot in range(lookups.scope_offsets[table], lookups.scope_offsets[table + 1]):
        row, top, stride = (
            states[lookups.variables[slot]],
            lookups.tops[slot],
            np.uint32(lookups.strides[slot]),
        )
        for draw in range(len(places)):
            places[draw] += np.uint32(min(row[draw], top)) * stride


@helper
def add_entries(values: Floats, start: int, places: Places, sums: Floats) -> None:
    table = values[start:]
    for draw in range(len(places)):
        sums[draw] += table[places[draw]]
