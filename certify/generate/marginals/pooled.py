"""Exact marginals of the model without its rare states, once pooling them has shown how little they weigh."""

from dataclasses import replace

import numpy as np

from certify.check.core.frame import Node
from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Witness
from certify.check.log_z.pools import Pools
from certify.check.marginals.problem import Problem
from certify.check.marginals.statement import RULES
from certify.generate.interrupts import until_stopped
from certify.generate.log_z.pooling import PooledSums, Pooling
from certify.generate.marginals.nearby import through_stand_in
from certify.generate.marginals.route import Found, Route
from certify.generate.marginals.search import MarginalSearch
from certify.generate.scheduler.worker import Forecast, Turn

# The share of a turn for the sums. The marginals of the box take the rest.
_SUMS_SHARE = 0.5
_MOST_DISTANCE = 0.2


class PooledRoute(Route):
    name = "pooling"

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        self.finished = bool(Pooling.obstacle(problem.model))
        self._method, self._gap = Pooling(problem.model, rng), _MOST_DISTANCE

    def forecast(self, limits: Limits) -> Forecast:
        seconds, promise, _ = self._method.forecast(limits)
        return Forecast(seconds / _SUMS_SHARE, promise)

    def improve(self, turn: Turn) -> None:
        best = None
        for sums in self._method.steps(replace(turn, ends=clock() + _SUMS_SHARE * turn.remaining)):
            # A finite gap also shows that the box has weight, so its search cannot find that Z = 0.
            if sums.box.interval.lower > -np.inf and sums.gap < self._gap:
                best, self._gap = sums, sums.gap
            if 4 * self._gap < turn.width:
                break
        self.finished = self._method.finished
        if best:
            self.supersede(self._found(best, turn))

    def _found(self, sums: PooledSums, turn: Turn) -> Found:
        pools = Pools.of(self.problem.graph, sums.witness, turn.limits)
        share = pools.allowed_share(sums.box.interval, sums.pooled.interval)
        witness = Witness(**sums.witness.arrays, distance=min(-share.claimable().lower, 1.0))
        node = Node(RULES, self.problem, "pool", turn.limits, witness)
        inner = Problem(pools.model(0), self.problem.pairs)
        search = MarginalSearch(inner, self.flags(turn.targets), ["exact"], int(self.rng.integers(2**32)))
        with until_stopped(turn.limits):
            search.run(turn.limits, 0.0)
        return through_stand_in(node, *search.conclude(), share, (sums.box, sums.pooled))
