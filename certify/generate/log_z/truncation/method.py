"""Truncated elimination: both sides, and exponentially narrow in the table width where correlations decay."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from certify.check.core.errors import OutOfMemory, OutOfTime
from certify.check.core.interval import Interval
from certify.check.core.limits import Limits, clock
from certify.check.log_z.statement import Bound
from certify.check.log_z.truncation.binary import digits_of
from certify.generate.log_z.method import Method, suits_matrices
from certify.generate.log_z.truncation.orders import Candidates, is_weak_and_wide
from certify.generate.log_z.truncation.pace import LOWEST_PRICE, Effort, PassBudget
from certify.generate.log_z.truncation.passes import (
    RETURN,
    WIDEST_CLUSTER,
    Attempt,
    Eliminator,
    Request,
    Style,
)
from certify.generate.scheduler.worker import SELDOM, SOMETIMES, USUALLY, Forecast, Side, Turn
from solvers.models import Ising, Model
from solvers.numerics.arrays import Integers, offsets_of

# In binary digits.
_WIDEST_FACTOR = 20
# Of the Gibbs chains that guide the planner, at one time.
_MOST_SWEEPS = 200
# A model whose cheapest pass takes this many seconds is so long that a pass can find its own pace.
_LARGE = 0.5
# The most of the whole run that the first order may take.
_ORDERING = 0.25
# To meet the run's deadline a pass may go this far above the highest useful price.
_DESPERATION = 30
# A pass may end this share of its time after the deadline, so that a stall near its end does not lose it.
_GRACE = 0.05
# A pass is worth making if it is this many times as long as the longest so far.
_LONGER = 1.5
# The share of the usable memory that a pass aims at, and the share from which it counts as full.
_AIMED_FILL, _FULL = 0.85, 0.6
# After a pass that ran short of memory, the price rises by this factor.
_RETREAT = 6
# Shares of a turn: for sampling, for one trial of an order, and for all such trials.
_SAMPLING, _TRIAL, _RACE = 0.02, 0.015, 0.1
# Before any pass has been timed, the price is at least this factor below the highest useful one.
_FIRST_DISCOUNT = 30
# A long turn works its way up by passes that are each this many times the longest so far.
_LENGTHENING = 5
# A rival is tried again if its cost was within this factor of the leader's. The second is for a skimmer.
_CLOSE, _CLOSE_SKIMMING = 1.15, 1.5
_CONTENDERS_KEPT = 3
# With more states than this, digits hide the couplings, and `lumping` is narrower.
_MANY_STATES = 8


@dataclass(eq=False)
class _Contender:
    """A way to eliminate, its cost over the leader's when they last met, and its longest pass."""

    order: Integers
    skims: bool
    handicap: float = 1.0
    seconds: float = 0.0
    effort: Effort | None = None
    # Below this price its tables would outgrow the memory.
    floor: float = LOWEST_PRICE


class Truncation(Method):
    """`size` is the most variables in a table."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        super().__init__(model, rng)
        self._contenders: list[_Contender] = []
        self._sweeps, self._cap, self._is_full = 0, WIDEST_CLUSTER, False
        self._narrowest = Interval()
        # Seconds that an order, the cheapest pass and the longest pass have taken.
        self._ordering = self._cheapest = self._longest = 0.0

    @staticmethod
    def obstacle(model: Model) -> str | None:
        if isinstance(model, Ising):
            return None
        if model.has_zeros:
            return "it needs tables with no zeros"
        widths = np.diff(offsets_of(digits_of(model)[model.scope_variables])[model.scope_offsets])
        if widths.max(initial=0) > _WIDEST_FACTOR:
            return f"a factor's variables need more than {_WIDEST_FACTOR} binary digits"
        return None

    @staticmethod
    def promise(model: Model) -> float:
        if model.cardinalities.max(initial=0) > _MANY_STATES:
            return SELDOM
        return SOMETIMES if suits_matrices(model) else USUALLY

    def at_size(self, size: int, limits: Limits) -> Bound:
        self._prepare(limits)
        self._eliminator.chains.advance(_MOST_SWEEPS // 4, limits)
        cap = min(size, WIDEST_CLUSTER)
        highest = self._eliminator.highest_price / _FIRST_DISCOUNT
        price, first = min(4.0 ** -(cap + 2), highest), self._candidates.first(limits)

        def cost(order: Integers, skims: bool) -> float:
            style = Style(max(cap - 4, min(cap, 6)), skims)
            return self._eliminator.attempt(Request(order, style, min(1000 * price, highest)), limits).cost

        skims = cost(first, True) < cost(first, False)
        orders = first, *(self._candidates.rival(skims, limits) for _ in range(3))
        best = min(orders, key=lambda order: cost(order, skims))
        return self._eliminator.attempt(Request(best, Style(cap, skims), price), limits).bound

    def forecast(self, limits: Limits) -> Forecast:
        return Forecast(_LONGER * self._longest or _least_seconds(self.model), self.promise(self.model))

    def improve(self, turn: Turn) -> Iterator[Bound]:
        if not self._contenders:
            if turn.remaining < _least_seconds(self.model):
                return
            yield self._begin(turn)
        self._sample(turn)
        # A forecast holds for a pass some tens of times longer, so a long turn works its way up.
        while not (self.finished or self._is_full) and _TRIAL * turn.remaining > _LENGTHENING * self._longest:
            yield self._paced(_LENGTHENING * self._longest, turn)
        if raced := not self.finished and _RACE * turn.remaining > 2.5 * self._cheapest:
            yield from self._race(turn)
        while not self.finished and turn.remaining > _LONGER * self._longest:
            yield self._paced(self._seconds_for_width(turn), turn)
            if self._is_full and raced:
                raise OutOfMemory("its tables fill the memory, so only more of that would narrow it")
            if self._is_full:
                return  # A longer turn may find an order that needs less.

    def _seconds_for_width(self, turn: Turn) -> float:
        """Enough for the width asked for, with a margin. All the turn if a miss would leave too little."""
        best = self._narrowest & turn.best
        if not turn.width or best.width > 100 * turn.width:
            return turn.remaining
        needed = 1.5 * self._longest * max(best.width / turn.width, 1.0) ** (1 / RETURN)
        return needed if 2 * needed < turn.remaining else turn.remaining

    def _begin(self, turn: Turn) -> Bound:
        least = self._cheapest = _least_seconds(self.model)
        self._prepare(turn.limits)
        self._sample(turn)
        began = clock()
        order = self._first_order(turn.limits)
        self._ordering, skims = clock() - began, is_weak_and_wide(self._eliminator.model)
        self._contenders = [_Contender(order, skims), _Contender(order, not skims)]
        if turn.remaining < 10 * least and least > _LARGE:
            # The set-up may have used the whole turn, and the pass is then worth an overrun.
            return self._paced(max(turn.remaining, least / 3), turn)
        leader = self._contenders[0]
        attempt = self._trial(leader, self._price(leader, least), min(2 * least, turn.remaining / 2), turn)
        self._cheapest = attempt.seconds
        return attempt.bound

    def _first_order(self, limits: Limits) -> Integers:
        """Decimation, unless it would take too much of the run, as it can on a large random graph."""
        allowed = _ORDERING * limits.remaining
        if allowed > _least_seconds(self.model):
            with suppress(OutOfTime):
                return self._candidates.first(limits.within(allowed))
        return self._candidates.front()

    def _prepare(self, limits: Limits) -> None:
        self._eliminator = Eliminator(self.model, self.rng, limits)
        self._candidates = Candidates(self._eliminator.model, self.rng)

    def _sample(self, turn: Turn) -> None:
        chains = self._eliminator.chains
        sweeps = int(min(4 + _SAMPLING * turn.remaining / chains.seconds_a_sweep, _MOST_SWEEPS))
        if sweeps > 2 * self._sweeps:
            chains.advance(sweeps, turn.limits)
            self._sweeps = sweeps

    def _race(self, turn: Turn) -> Iterator[Bound]:
        """Try old rivals that came close, and then new orders, at one price. The best leads the list."""
        leader, *others = self._contenders
        seconds, stop = max(_TRIAL * turn.remaining, self._cheapest), clock() + _RACE * turn.remaining
        price = self._price(leader, seconds)
        first = self._trial(leader, price, 3 * seconds, turn)
        yield first.bound
        # Skimming gains on its opposite as tables grow, so that rival is forgiven more.
        close = [
            rival
            for rival in others
            if rival.handicap < (_CLOSE if rival.skims <= leader.skims else _CLOSE_SKIMMING) * leader.handicap
        ]
        leader.handicap = 1.0
        for rival in others:
            rival.handicap = max(rival.handicap, 1.0) if rival in close else math.inf
        while not self.finished and clock() + first.seconds + (0 if close else self._ordering) < stop:
            if close:
                rival = close.pop(0)
            else:
                skims = self._contenders[0].skims
                self._contenders.append(
                    rival := _Contender(self._candidates.rival(skims, turn.limits), skims)
                )
            try:
                attempt = self._trial(rival, price, 1.5 * first.seconds, turn)
            except OutOfMemory:  # A poor order may hold far more tables than the leader does.
                rival.handicap = math.inf
                continue
            rival.handicap = attempt.cost / first.cost
            self._contenders.sort(key=lambda contender: contender.handicap)
            yield attempt.bound
        del self._contenders[_CONTENDERS_KEPT:]

    def _price(self, contender: _Contender, seconds: float) -> float:
        # Ctrl-C may leave no time at any moment.
        highest, seconds = self._eliminator.highest_price, max(seconds, 1e-6)
        if contender.effort:
            return min(contender.effort.price_for(seconds), highest)
        return highest / _FIRST_DISCOUNT * min(_least_seconds(self.model) / seconds, 1.0) ** 3

    def _trial(self, contender: _Contender, price: float, seconds: float, turn: Turn) -> Attempt:
        """Both sides at this price, or at a higher one if they would take longer than this."""
        budget = PassBudget(clock() + seconds, clock() + 2 * seconds, price, self._eliminator.highest_price)
        return self._attempt(
            contender, Request(contender.order, Style(skims=contender.skims), price, budget), turn.limits
        )

    def _paced(self, seconds: float, turn: Turn) -> Bound:
        """The sides that are wanted, along the leading order, in this much time."""
        leader, now = self._contenders[0], clock()
        # Plan to end before the run does, with the grace in reserve. A larger model takes longer to pack up.
        available = 0.99 * turn.limits.remaining - self._cheapest / 10
        limit = now + min(1.15 * seconds, available)
        ceiling = self._eliminator.highest_price * (_DESPERATION if available < 2 * self._cheapest else 1)
        budget = PassBudget(min(now + 0.98 * seconds, now + 0.95 * (limit - now)), limit, ceiling=ceiling)
        sides = tuple(
            name for name, side in (("lower", Side.LOWER), ("upper", Side.UPPER)) if side in turn.sides
        )
        each = seconds / len(sides) if turn.limits.threads == 1 else seconds
        request = Request(
            leader.order, Style(skims=leader.skims), self._price(leader, each), budget, leader.effort, sides
        )
        lenient = replace(turn.limits, deadline=turn.limits.deadline + _GRACE * seconds)
        attempt = self._attempt(leader, request, lenient)
        # A pass that ran short is worth another at a higher price, if there is one.
        is_final = attempt.fill < 1 or _RETREAT * attempt.effort.price >= ceiling
        self._is_full = is_final and attempt.fill > _FULL and _LONGER * attempt.seconds < seconds
        return attempt.bound

    def _attempt(self, contender: _Contender, request: Request, limits: Limits) -> Attempt:
        attempt = self._within_memory(contender, request, limits)
        if attempt.seconds > contender.seconds / 2 or attempt.fill > _FULL:
            contender.seconds, contender.effort = attempt.seconds, attempt.effort
            floor = attempt.effort.price_to_grow(_AIMED_FILL / max(attempt.fill, 1e-6))
            contender.floor = (
                floor if attempt.fill < 1 else _RETREAT * max(attempt.effort.price, contender.floor)
            )
        self._longest, interval = max(self._longest, attempt.seconds), attempt.bound.interval
        self._narrowest &= interval
        self.finished = request.price <= LOWEST_PRICE or interval.width <= 3 * interval.rounding
        return attempt

    def _within_memory(self, contender: _Contender, request: Request, limits: Limits) -> Attempt:
        """If the leader's tables outgrow the memory, it begins again with smaller ones."""
        while True:
            floor = min(contender.floor, self._eliminator.highest_price)
            request = request._replace(
                order=contender.order,
                style=request.style._replace(cap=self._cap),
                price=max(request.price, floor),
                budget=request.budget._replace(floor=max(request.budget.floor, floor)),
            )
            try:
                return self._eliminator.attempt(request, limits)
            except OutOfMemory:
                if contender is not self._contenders[0] or self._cap == 1:
                    raise
                if floor == self._eliminator.highest_price:
                    # A front order holds only the tables along its frontier.
                    contender.order, self._cap = self._candidates.front(), self._cap // 2
                contender.floor = _RETREAT * request.price


def _least_seconds(model: Model) -> float:
    """About what the set-up and the cheapest pass take."""
    return 1e-3 + 5e-6 * model.variable_count + 5e-7 * model.entry_count
