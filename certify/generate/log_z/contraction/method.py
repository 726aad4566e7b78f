"""`exact`: multiply all factors along a searched tree, in slices if memory is short.

Its size is the most rounds of search for the tree.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from certify.check.core.errors import LimitReached
from certify.check.core.limits import Limits, clock
from certify.check.log_z.exact import Contraction
from certify.check.log_z.statement import RULES, Bound, prove, recorded
from certify.generate.interrupts import until_stopped
from certify.generate.log_z.contraction.search import TreeSearch
from certify.generate.log_z.method import Method, is_dense
from certify.generate.scheduler.worker import Forecast, Turn
from certify.generate.simplify import simplify
from solvers.models import Ising, Model, to_factor_graph

_SECONDS_TO_ORDER_A_VARIABLE = 1e-5
# The interpreter's share of planning and contracting, however small the tables are.
_SECONDS_A_FACTOR = 4e-5
# Searching goes on until it has taken this share of the time that contracting is expected to take.
_SEARCH_SHARE = 0.3
# Seconds that a contraction may take beyond twice its turn.
_LEAST_PATIENCE = 0.1
# A round of search may start if it is forecast to take no more than this many times the turn.
_OVERRUN = 1.5


class Exact(Method):
    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        super().__init__(model, rng)
        self._search: TreeSearch | None = None
        self._searched = 0.0
        # Raised when a contraction overruns, as one in logs does.
        self._caution = 1.0

    @staticmethod
    def obstacle(model: Model) -> str | None:
        if is_dense(model):
            return "the graph is too dense for any order of elimination"
        return None

    def forecast(self, limits: Limits) -> Forecast:
        if (search := self._search) is None:
            return Forecast(_SECONDS_TO_ORDER_A_VARIABLE * self.model.variable_count)
        needed = self._caution * search.seconds_to_contract()
        return Forecast(
            min(search.seconds_for_next_round() / _OVERRUN, needed), search.hope(limits.remaining), needed
        )

    def improve(self, turn: Turn) -> Iterator[Bound]:
        if self._search is None:
            ordering = _SECONDS_TO_ORDER_A_VARIABLE * self.model.variable_count
            self.finished = ordering + _SECONDS_A_FACTOR * _factor_count(self.model) > turn.limits.remaining
            if self.finished or ordering > 2 * turn.remaining:
                return
            graph = to_factor_graph(self.model)
            if not graph.factor_count:
                self.finished = True
                yield prove(self.model, "trivial", turn.limits)
                return
            self._search = TreeSearch(graph, self.rng, turn.limits)
            self._search.run_round()
        search = self._search
        while search.hope(turn.limits.remaining):
            needed, next_round = self._caution * search.seconds_to_contract(), search.seconds_for_next_round()
            enough = search.best_is_cheap or self._searched >= _SEARCH_SHARE * needed
            # A round that is short beside the contraction is worth its time even when time is tight.
            hurried = 1.5 * needed + next_round > turn.remaining and next_round > 0.05 * needed
            if needed <= turn.remaining and (enough or hurried):
                # A forecast can be far off only where arithmetic dominates, as in the log domain.
                patience = np.inf if search.best_is_cheap else 2 * turn.remaining + _LEAST_PATIENCE
                yield from self._contract(search, turn.limits.within(patience))
                return
            if search.best_is_cheap or next_round > _OVERRUN * turn.remaining:
                return
            began = clock()
            search.run_round()
            self._searched += clock() - began
        self.finished = True

    def at_size(self, size: int, limits: Limits) -> Bound:
        graph = to_factor_graph(self.model)
        if not graph.factor_count:
            return prove(self.model, "trivial", limits)
        search = TreeSearch(graph, self.rng, limits)
        while search.rounds <= size and search.another_round_may_pay:
            search.run_round()
        return next(self._contract(search, limits), None) or prove(self.model, "trivial", Limits())

    def _contract(self, search: TreeSearch, limits: Limits) -> Iterator[Bound]:
        witness, plan = search.plan()
        contraction, began = Contraction(search.model, plan, limits), clock()
        with until_stopped(limits):
            for _ in contraction.slices():
                pass
        self.finished = contraction.done == contraction.slice_count
        if not self.finished:
            # The floor limits the caution that is learnt when few slices or none were done.
            share = max(contraction.done / contraction.slice_count, 0.3)
            self._caution = max(self._caution, (clock() - began) / share / search.seconds_to_contract())
        if contraction.done:
            yield recorded(
                self.model, "contraction", contraction.interval(), **witness.arrays, slices=contraction.done
            )


def summed_exactly(model: Model, ends: float, rng: np.random.Generator, limits: Limits) -> Bound | None:
    """None if contracting needs too much time or memory. If `ends` is infinite, the clock plays no part."""
    simplified, bounds = simplify(RULES, model, limits, sum_out=True), []
    limits.require_time()
    for part in simplified.parts:
        method, found = Exact(part, rng), []
        with suppress(LimitReached):
            if ends == np.inf or not part.variable_count:
                found = [method.at_size(1, limits)]
            else:
                found = list(method.improve(Turn(ends, limits.within(1.2 * (ends - clock()) + 0.02))))
        if not found:
            return None
        bounds.append(found[-1])
    return simplified.assemble(bounds)


def _factor_count(model: Model) -> int:
    return model.variable_count + len(model.J) if isinstance(model, Ising) else model.factor_count
