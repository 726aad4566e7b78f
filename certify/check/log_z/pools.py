"""Bounds from two smaller models: one leaves each variable's rare states out, and one pools them into one.

A pool has, in every table, the largest entry of its members. So no weight falls, and

    Z_box  ≤  Z  ≤  Z_pooled.

Tables that only rare states feel are left out of both, so a wide graph can become narrow enough to sum.

Witness: `kept`, a flag for each state of each variable, and `log_counts`, for each variable at least the log
of what its pool's members count for together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certify.check.core.enclosure import Enclosure, enclose
from certify.check.core.errors import require
from certify.check.core.frame import LazyParts, Split
from certify.check.core.interval import Interval
from certify.check.core.limits import Limits
from certify.check.core.witness import Witness
from certify.check.log_z.cases import kept_states
from certify.check.tables.arc_consistency import (
    first_entry,
    live_counts,
    live_entries,
    next_entry,
    scratch_for,
)
from certify.check.tables.factors import Network, factors_on, network_of, with_state_factors
from solvers.models import FactorGraph, Model, to_factor_graph
from solvers.numerics.arrays import Flags, Floats, Integers, offsets_of, owners_of, positions_of
from solvers.numerics.compiled import kernel
from solvers.numerics.rounding import accurate_sum

COUNT_RANGE = 1e3
_BYTES_AN_ENTRY, _BYTES_A_SLOT, _BYTES_A_STATE = 40, 64, 200


class Pools(NamedTuple):
    """`graph` is the model with each of its flat tables replaced by its largest entry."""

    graph: FactorGraph
    kept: Flags
    log_counts: Floats

    @classmethod
    def of(cls, model: Model, witness: Witness, limits: Limits) -> "Pools":
        graph = to_factor_graph(model)
        limits.require_memory(bytes_to_pool(graph))
        kept = kept_states(graph, witness, limits)
        log_counts = witness.reals("log_counts", graph.variable_count, low=-COUNT_RANGE, high=COUNT_RANGE)
        require(np.all(log_counts_of(graph, kept) <= log_counts), "a pool counts for less than its members")
        return cls(_without_flat_tables(graph, kept), kept, log_counts)

    def model(self, level: int) -> FactorGraph:
        """At level 0 the box, in which the states left out have weight zero. At level 1 the pooled model."""
        if level:
            return _pooled(*self)
        return with_state_factors(self.graph, np.where(self.kept, 0.0, -np.inf))

    def allowed_share(self, box: Interval, pooled: Interval) -> Interval:
        """An interval on log(Z_box / Z), from those on log Z_box and log Z_pooled."""
        ceiling = Interval(-pooled.upper, rounding=pooled.rounding_above)
        return (Interval(box.lower, rounding=box.rounding) + ceiling) & Interval(upper=0.0)


def pool(model: Model, witness: Witness, limits: Limits) -> Split:
    def combine(intervals: Sequence[Interval]) -> Interval:
        box, pooled = intervals
        return Interval(box.lower, pooled.upper, box.rounding, pooled.rounding_above)

    return Split(LazyParts(2, Pools.of(model, witness, limits).model), combine)


def bytes_to_pool(graph: FactorGraph) -> int:
    """The entries of tables on one variable count as states too."""
    states = graph.state_offsets[-1] + np.diff(graph.table_offsets)[np.diff(graph.scope_offsets) == 1].sum()
    slots = graph.factor_count + len(graph.scope_variables)
    return _BYTES_AN_ENTRY * graph.entry_count + _BYTES_A_SLOT * slots + _BYTES_A_STATE * int(states)


def member_counts(graph: FactorGraph, kept: Flags) -> Enclosure:
    """What a state counts for in its pool: its weight over the pool's, in the tables on one variable."""
    factors = np.flatnonzero(np.diff(graph.scope_offsets) == 1)
    variables = graph.scope_variables[graph.scope_offsets[factors]]
    states, ends = positions_of(graph.state_offsets, variables), offsets_of(graph.cardinalities[variables])
    entries = np.where(kept[states], -np.inf, graph.log_tables[positions_of(graph.table_offsets, factors)])
    peaks = np.maximum.reduceat(entries, ends[:-1])
    gaps = enclose(entries) - np.where(peaks > -np.inf, peaks, 0.0)[owners_of(ends)]
    return gaps.sum_by(states, len(kept)).exp()


def log_counts_of(graph: FactorGraph, kept: Flags) -> Floats:
    """Upper bounds, and −inf for a variable with no pool."""
    owners = owners_of(graph.state_offsets)[~kept]
    counts = member_counts(graph, kept)[~kept].sum_by(owners, graph.variable_count)
    return np.where(live_counts(graph, ~kept) > 0, counts.log().upper, -np.inf)


def _without_flat_tables(graph: FactorGraph, kept: Flags) -> FactorGraph:
    """A flat table is at its largest all over the box. Those on one variable stay, for the counts."""
    starts = graph.table_offsets[:-1]
    peaks = np.maximum.reduceat(graph.log_tables, starts)
    floors = np.minimum.reduceat(np.where(live_entries(graph, kept), graph.log_tables, np.inf), starts)
    flat = (floors == peaks) & (peaks > -np.inf) & (np.diff(graph.scope_offsets) != 1)
    everyone = np.ones(graph.variable_count, np.bool_)
    return factors_on(graph, everyone, np.flatnonzero(~flat), *accurate_sum(graph.offset, peaks[flat]))


def pooled_states(graph: FactorGraph, kept: Flags) -> tuple[Integers, Integers]:
    """The pooled model's cardinalities, and each state's place there. A pool comes after the kept states."""
    counts, owners = live_counts(graph, kept), owners_of(graph.state_offsets)
    ranks = np.cumsum(kept) - 1 - offsets_of(counts)[owners]
    return counts + (counts < graph.cardinalities), np.where(kept, ranks, counts[owners])


@kernel
def _take_peaks(network: Network, sizes: Integers, places: Integers, states: Integers, tables: Floats) -> int:
    """Raise each entry of the new tables to the largest that it stands for, and return their length."""
    start = 0
    for factor in range(len(network.scope_offsets) - 1):
        arity, slot, last = first_entry(network, factor, states), network.scope_offsets[factor], 0
        for entry in range(network.table_offsets[factor], network.table_offsets[factor + 1]):
            place = 0
            for axis in range(arity):
                place = place * sizes[network.scope_variables[slot + axis]] + places[states[axis]]
            tables[start + place] = max(tables[start + place], network.log_tables[entry])
            last = max(last, place)
            next_entry(network, factor, states, arity)
        start += last + 1
    return start


def _pooled(graph: FactorGraph, kept: Flags, log_counts: Floats) -> FactorGraph:
    (sizes, places), tables = pooled_states(graph, kept), np.full(graph.entry_count, -np.inf)
    length = _take_peaks(network_of(graph), sizes, places, scratch_for(graph).states, tables)
    pooled = FactorGraph.from_trusted(
        sizes, graph.scope_offsets, graph.scope_variables, tables[:length].copy(), graph.offset, graph.slack
    )
    counted = np.zeros(sizes.sum())
    counted[pooled.state_offsets[1:] - 1] = np.where(live_counts(graph, ~kept) > 0, log_counts, 0.0)
    return with_state_factors(pooled, counted)
