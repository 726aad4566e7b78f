"""`pooling`: exact sums of the model without its rare states, and with them pooled.

A pool escapes every clash that one of its members escapes, so it can be far likelier than they are together.
BP on the pooled model shows where, and those members are taken out of it.

The size s keeps the states whose beliefs are over 2^−s.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Witness
from certify.check.log_z.pools import (
    COUNT_RANGE,
    Pools,
    bytes_to_pool,
    log_counts_of,
    member_counts,
    pooled_states,
)
from certify.check.log_z.statement import Bound, Reduction, prove
from certify.generate.log_z.contraction.method import summed_exactly
from certify.generate.log_z.method import Method
from certify.generate.scheduler.worker import SELDOM, USUALLY, Forecast, Turn
from solvers.message_passing.driver import Ending
from solvers.message_passing.propagation import belief_propagation
from solvers.models import FactorGraph, Model, to_factor_graph
from solvers.numerics.arrays import Flags, Floats, owners_of

# The belief above which a state is kept: at first, the factor between two steps, and at the least.
_FIRST_BELIEF, _STEP, _LEAST_BELIEF = 1e-3, 3.0, 1e-16
_ROUNDS, _DAMPING, _MOST_SPLITS = 30, 0.2, 5
# Room in a count for another machine's exp and log.
_ROOM = 2.0**-30
_SECONDS_A_VARIABLE, _SECONDS_AN_ENTRY = 1e-4, 2e-7
# A later step is forecast to take this many times the last, and a retry this many times its last turn.
_GROWTH, _PATIENCE = 1.5, 4.0
# A model is full of clashes if over this share of its tables' entries are their tables' largest.
_FLAT_SHARE = 0.5


class PooledSums(NamedTuple):
    """A witness of the rule `pool`, and bounds on its two models."""

    witness: Witness
    box: Bound
    pooled: Bound

    @property
    def gap(self) -> float:
        return self.pooled.interval.upper - self.box.interval.lower


class Pooling(Method):
    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        super().__init__(model, rng)
        self._belief = _FIRST_BELIEF
        self._seconds = _SECONDS_A_VARIABLE * model.variable_count + _SECONDS_AN_ENTRY * model.entry_count
        self._beliefs: Floats | None = None
        self._kept = np.zeros(0, np.bool_)
        # A witness whose sums have not yet fitted in a turn.
        self._waiting: Witness | None = None

    @staticmethod
    def obstacle(model: Model) -> str | None:
        return "it needs a variable with more than two states" if _is_binary(model) else None

    @staticmethod
    def promise(model: Model) -> float:
        if _is_binary(model):
            return SELDOM
        graph = to_factor_graph(model)
        peaks = np.maximum.reduceat(graph.log_tables, graph.table_offsets[:-1])
        flat = np.count_nonzero(graph.log_tables == np.repeat(peaks, np.diff(graph.table_offsets)))
        return USUALLY if flat > _FLAT_SHARE * graph.entry_count else SELDOM

    @cached_property
    def _promise(self) -> float:
        return self.promise(self.model)

    @cached_property
    def _graph(self) -> FactorGraph:
        return to_factor_graph(self.model).with_slack(0.0)

    def forecast(self, limits: Limits) -> Forecast:
        return Forecast(self._seconds, self._promise)

    def improve(self, turn: Turn) -> Iterator[Bound]:
        return (self._bound(sums, turn.limits) for sums in self.steps(turn))

    def at_size(self, size: int, limits: Limits) -> Bound:
        witness = self._witness_at(max(2.0**-size, _LEAST_BELIEF), limits, None)
        sums = self._summed(witness, math.inf, limits)
        return self._bound(sums, limits) if sums else prove(self.model, "trivial", Limits())

    def steps(self, turn: Turn) -> Iterator[PooledSums]:
        """Keep more and more states, for as long as the sums fit in the turn."""
        while not self.finished and turn.remaining > self._seconds / _GROWTH:
            began, given = clock(), turn.remaining
            if (witness := self._waiting or self._next_witness(turn)) is None:
                self.finished = True
                return
            self._waiting, self._seconds = witness, _PATIENCE * given
            # With every state kept, a second try would only repeat `exact`.
            self.finished = bool(self._kept.all())
            if sums := self._summed(witness, turn.ends, turn.limits):
                self._waiting, self._seconds = None, _GROWTH * (clock() - began)
                yield sums

    def _next_witness(self, turn: Turn) -> Witness | None:
        """None if no further state is worth keeping."""
        before = np.count_nonzero(self._kept)
        while self._belief >= _LEAST_BELIEF:
            witness = self._witness_at(self._belief, turn.limits, turn.remaining)
            self._belief /= _STEP
            if np.count_nonzero(self._kept) > before:
                return witness
        return None

    def _witness_at(self, belief: float, limits: Limits, seconds: float | None) -> Witness:
        graph, owners = self._graph, owners_of(self._graph.state_offsets)
        limits.require_memory(bytes_to_pool(graph))
        if self._beliefs is None:
            self._beliefs = _beliefs_of(graph, seconds)
            self._kept = self._beliefs == np.maximum.reduceat(self._beliefs, graph.state_offsets[:-1])[owners]
        self._kept |= self._beliefs > belief
        for _ in range(_MOST_SPLITS):
            limits.require_time()
            pools = Pools.of(graph, witness_for(graph, self._kept), limits)
            pooled = pools.model(1)
            places = pooled.state_offsets[owners] + pooled_states(graph, self._kept)[1]
            shares = member_counts(graph, self._kept).lower * np.exp(-pools.log_counts.clip(-700))[owners]
            likely = ~self._kept & (shares * _beliefs_of(pooled, seconds)[places] > belief)
            if not likely.any():
                break
            self._kept |= likely
        return witness_for(graph, self._kept)

    def _summed(self, witness: Witness, ends: float, limits: Limits) -> PooledSums | None:
        """The two sums cost about the same, so the first may take half of the time."""
        pools = Pools.of(self._graph, witness, limits)
        pooled = summed_exactly(pools.model(1), (clock() + ends) / 2, self.rng, limits)
        box = pooled and summed_exactly(pools.model(0), ends, self.rng, limits)
        return PooledSums(witness, box, pooled) if pooled and box else None

    def _bound(self, sums: PooledSums, limits: Limits) -> Bound:
        return Reduction(self.model, "pool", limits, sums.witness).conclude([sums.box, sums.pooled])


def witness_for(graph: FactorGraph, kept: Flags) -> Witness:
    return Witness(kept=kept, log_counts=(log_counts_of(graph, kept) + _ROOM).clip(-COUNT_RANGE))


def _beliefs_of(graph: FactorGraph, seconds: float | None) -> Floats:
    found = belief_propagation(graph, max_iterations=_ROUNDS, damping=_DAMPING, time=seconds, threads=1)
    if found.stop is Ending.CONTRADICTION:
        return np.zeros(graph.state_offsets[-1])
    return np.nan_to_num(np.concatenate(list(found.marginals)))


def _is_binary(model: Model) -> bool:
    return bool(model.cardinalities.max(initial=0) <= 2)
