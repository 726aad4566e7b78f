"""`lumping`: truncated elimination in the variables' own states, with table room spent on the likely ones."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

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
from certify.generate.log_z.method import Method
from certify.generate.log_z.truncation.pace import LOWEST_PRICE, PassBudget
from certify.generate.scheduler.worker import SELDOM, USUALLY, Forecast, Side, Turn
from solvers.models import FactorGraph, Model, to_factor_graph
from solvers.numerics.arrays import Integers

# A pass is worth making if it is this many times as long as the last. A forecast holds up to the second.
_LONGER, _REACH = 1.5, 8.0
# Shares of a turn: the most for a pass that leads up to a longer one, the least for a trial of an order, and
# the most for all such trials.
_RUN_UP, _TRIAL, _RACE = 0.03, 0.005, 0.12
# The width falls about as the work to the power −RETURN.
_RETURN = 0.6


@dataclass(frozen=True)
class _Leader:
    """The best order so far, and its latest pass."""

    order: Integers
    last: LumpedPass
    sides: tuple[str, ...]


class Lumping(Method):
    """`size` is log2 of the most entries in a table."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        super().__init__(model, rng)
        self._leader: _Leader | None = None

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
        seconds = _LONGER * self._leader.last.seconds if self._leader else least_seconds(self.model)
        return Forecast(seconds, self.promise(self.model))

    def at_size(self, size: int, limits: Limits) -> Bound:
        self._prepare(None, limits)
        bits = min(max(size, 1), LARGEST_TABLE.bit_length() - 1)

        def at(order: Integers, bits: int) -> Bound:
            price = max(8.0**-bits, LOWEST_PRICE)
            return sweep(self._graph, Course(order, self._masses), price, limits, cap=1 << bits).bound

        best = min(self._orders, key=lambda order: at(order, max(bits - 4, min(bits, 8))).interval.width)
        return at(best, bits)

    def improve(self, turn: Turn) -> Iterator[Bound]:
        sides = tuple(side.name.lower() for side in (Side.LOWER, Side.UPPER) if side in turn.sides)  # type: ignore[union-attr]
        if self._leader is None:
            if turn.remaining < least_seconds(self.model) / 2:
                return
            self._prepare(max(turn.remaining, least_seconds(self.model)), turn.limits)
            yield self._lead(next(self._orders), FIRST_PRICE, PassBudget(), sides, turn.limits)
        while not self.finished and _RUN_UP * turn.remaining > 2 * self._seconds:
            yield self._paced(min(_REACH * self._seconds, _RUN_UP * turn.remaining), sides, turn)
            yield from self._race(turn)
        while not self.finished and turn.remaining > _LONGER * self._seconds:
            yield self._paced(self._seconds_for_width(turn), sides, turn)

    @property
    def _seconds(self) -> float:
        return self._leader.last.seconds if self._leader else 0.0

    def _seconds_for_width(self, turn: Turn) -> float:
        """Enough for the width asked for, with a margin. All the turn if a miss would leave too little."""
        assert self._leader is not None
        excess = (self._leader.last.bound.interval & turn.best).width / turn.width if turn.width else math.inf
        needed = 2 * self._seconds * min(max(excess, 1.0), 1e9) ** (1 / _RETURN)
        return needed if 2 * needed < turn.remaining else turn.remaining

    def _prepare(self, seconds: float | None, limits: Limits) -> None:
        """BP may take that many seconds."""
        self._graph = graph = to_factor_graph(self.model)
        self._masses, self._orders = masses_for(graph, seconds), orders_for(graph, limits)

    def _race(self, turn: Turn) -> Iterator[Bound]:
        """Try other orders at the leader's price. One leads if it would be narrower at the same work."""
        assert self._leader is not None
        leader, stop = self._leader, clock() + _RACE * turn.remaining
        if len(leader.sides) < 2 or leader.last.seconds < _TRIAL * turn.remaining:
            return
        price, seconds = leader.last.effort.price, leader.last.seconds
        while not self.finished and clock() + 2 * seconds < stop:
            if (order := next(self._orders, None)) is None:
                return
            budget = PassBudget(clock() + 1.2 * seconds, clock() + 2 * seconds, price, HIGHEST_PRICE)
            yield self._lead(order, price, budget, leader.sides, turn.limits, fresh=True)
            if self.finished or _cost(self._leader.last) < _cost(leader.last):
                leader = self._leader
            self._leader = leader

    def _paced(self, seconds: float, sides: tuple[str, ...], turn: Turn) -> Bound:
        assert self._leader is not None
        leader, now = self._leader, clock()
        limit = now + min(1.15 * seconds, 0.98 * turn.limits.remaining)
        budget = PassBudget(now + min(0.97 * seconds, 0.95 * (limit - now)), limit, ceiling=HIGHEST_PRICE)
        each = max(seconds / len(sides) if turn.limits.threads == 1 else seconds, 1e-6)
        price = min(leader.last.effort.price_for(each), HIGHEST_PRICE)
        lenient = replace(turn.limits, deadline=turn.limits.deadline + 0.05 * seconds)
        return self._lead(leader.order, price, budget, sides, lenient)

    def _lead(
        self,
        order: Integers,
        price: float,
        budget: PassBudget,
        sides: tuple[str, ...],
        limits: Limits,
        *,
        fresh: bool = False,
    ) -> Bound:
        forecast = None if fresh or self._leader is None else self._leader.last.effort
        course = Course(order, self._masses)
        done = sweep(self._graph, course, price, limits, sides=sides, budget=budget, forecast=forecast)
        self._leader, interval = _Leader(order, done, sides), done.bound.interval
        self.finished = price <= LOWEST_PRICE or interval.width <= 3 * interval.rounding
        return done.bound


def _cost(done: LumpedPass) -> float:
    return float(done.bound.interval.width * done.work**_RETURN)
