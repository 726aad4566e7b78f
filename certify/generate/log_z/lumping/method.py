"""`lumping`: truncated elimination in the variables' own states, with table room spent on the likely ones."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from certify.check.core.limits import Limits, clock
from certify.check.log_z.lumping.tables import MOST_AXES, MOST_STATES
from certify.check.log_z.statement import Bound
from certify.generate.log_z.lumping.courses import Course, masses_for, orders_for
from certify.generate.log_z.lumping.passes import (
    FIRST_PRICE,
    HIGHEST_PRICE,
    LARGEST_TABLE,
    LumpedPass,
    least_seconds,
    sweep,
)
from certify.generate.log_z.lumping.rehearsal import RETURN, Rehearsal
from certify.generate.log_z.method import Method
from certify.generate.log_z.truncation.pace import LOWEST_PRICE, PassBudget
from certify.generate.scheduler.worker import SELDOM, USUALLY, Forecast, Side, Turn
from solvers.models import FactorGraph, Model, to_factor_graph
from solvers.numerics.arrays import Integers

# A pass is worth making if it is this many times as long as the last. A forecast holds up to the second.
_LONGER, _REACH = 1.5, 8.0
# The most of a turn for a pass that leads up to a longer one.
_RUN_UP = 0.03
# A rehearsal may take this many times the turn, but no more than this share of all the time left.
_OVERRUN, _REHEARSAL = 2.0, 0.08


class Lumping(Method):
    """`size` is log2 of the most entries in a table."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        super().__init__(model, rng)
        self._rehearsal: Rehearsal | None = None
        self._last: LumpedPass | None = None

    @staticmethod
    def obstacle(model: Model) -> str | None:
        if model.cardinalities.max(initial=0) <= 2:
            return "it needs a variable with more than two states"
        assert isinstance(model, FactorGraph)
        if model.has_zeros:
            return "it needs tables with no zeros"
        if model.cardinalities.max() > MOST_STATES:
            return f"a variable has more than {MOST_STATES:,} states"
        if np.diff(model.scope_offsets).max(initial=0) > MOST_AXES or (
            np.diff(model.table_offsets).max(initial=0) > LARGEST_TABLE
        ):
            return f"a factor has more than {MOST_AXES} variables or {LARGEST_TABLE:,} entries"
        return None

    @staticmethod
    def promise(model: Model) -> float:
        return USUALLY if model.cardinalities.max(initial=0) > 2 else SELDOM

    def forecast(self, limits: Limits) -> Forecast:
        seconds = _LONGER * self._last.seconds if self._last else least_seconds(self.model)
        return Forecast(seconds, self.promise(self.model))

    def at_size(self, size: int, limits: Limits) -> Bound:
        graph, bits = to_factor_graph(self.model), min(max(size, 1), LARGEST_TABLE.bit_length() - 1)
        masses = masses_for(graph, None)

        def at(order: Integers, bits: int) -> Bound:
            price = max(8.0**-bits, LOWEST_PRICE)
            return sweep(graph, Course(order, masses), price, limits, cap=1 << bits).bound

        trial_bits = max(bits - 4, min(bits, 8))
        return at(
            min(orders_for(graph, limits), key=lambda order: at(order, trial_bits).interval.width), bits
        )

    def improve(self, turn: Turn) -> Iterator[Bound]:
        sides = tuple(side.name.lower() for side in (Side.LOWER, Side.UPPER) if side in turn.sides)  # type: ignore[union-attr]
        if self._rehearsal is None:
            if turn.remaining < (least := least_seconds(self.model)) / 2:
                return
            self._graph = to_factor_graph(self.model)
            masses = masses_for(self._graph, max(turn.remaining, least))
            self._rehearsal = Rehearsal(self._graph, orders_for(self._graph, turn.limits), masses, self.rng)
        if self._last is None:
            yield self._kept(
                sweep(self._graph, self._rehearsal.course, FIRST_PRICE, turn.limits, sides=sides)
            )
        seconds = min(_OVERRUN * turn.remaining, _REHEARSAL * turn.limits.remaining)
        for done in () if self.finished else self._rehearsal.go_on(seconds, turn.limits):
            yield self._kept(done) if done.seconds > self._seconds else done.bound
        while not self.finished and _RUN_UP * turn.remaining > 2 * self._seconds:
            yield self._paced(min(_REACH * self._seconds, _RUN_UP * turn.remaining), sides, turn)
        while not self.finished and turn.remaining > _LONGER * self._seconds:
            yield self._paced(self._seconds_for_width(turn), sides, turn)

    @property
    def _seconds(self) -> float:
        return self._last.seconds if self._last else 0.0

    def _seconds_for_width(self, turn: Turn) -> float:
        """Enough for the width asked for, with a margin. All the turn if a miss would leave too little."""
        assert self._last is not None
        excess = (self._last.bound.interval & turn.best).width / turn.width if turn.width else math.inf
        needed = 2 * self._seconds * min(max(excess, 1.0), 1e9) ** (1 / RETURN)
        return needed if 2 * needed < turn.remaining else turn.remaining

    def _paced(self, seconds: float, sides: tuple[str, ...], turn: Turn) -> Bound:
        assert self._last is not None and self._rehearsal is not None
        effort, now = self._last.effort, clock()
        limit = now + min(1.15 * seconds, 0.98 * turn.limits.remaining)
        budget = PassBudget(now + min(0.97 * seconds, 0.95 * (limit - now)), limit, ceiling=HIGHEST_PRICE)
        each = max(seconds / len(sides) if turn.limits.threads == 1 else seconds, 1e-6)
        price, course = min(effort.price_for(each), HIGHEST_PRICE), self._rehearsal.course
        lenient = replace(turn.limits, deadline=turn.limits.deadline + 0.05 * seconds)
        done = sweep(self._graph, course, price, lenient, sides=sides, budget=budget, forecast=effort)
        return self._kept(done, is_final=price <= LOWEST_PRICE)

    def _kept(self, done: LumpedPass, *, is_final: bool = False) -> Bound:
        self._last, interval = done, done.bound.interval
        self.finished = is_final or interval.width <= 3 * interval.rounding
        return done.bound
