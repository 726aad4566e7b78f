"""`exact`: a pass back through compiled elimination if its steps are small, or through a contraction."""

import math
from dataclasses import replace

import numpy as np

from certify.check.core.errors import OutOfMemory
from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Proof, Witness
from certify.check.marginals import reductions as symmetry
from certify.check.marginals.contraction import Clusters, readable
from certify.check.marginals.problem import Problem
from certify.check.tables.small_steps import MOST_AXES
from certify.generate.log_z.contraction.search import BYTES_A_FACTOR, TreeSearch
from certify.generate.log_z.method import is_dense
from certify.generate.marginals.route import Route
from certify.generate.orders.cost import order_cost
from certify.generate.orders.fill import fill_order
from certify.generate.orders.front import front_orders
from certify.generate.scheduler.worker import USUALLY, Forecast, Turn
from certify.generate.simplify import cheap_variables
from solvers.message_passing.weights import rank_breadth_first
from solvers.models import FactorGraph, Graph
from solvers.numerics.arrays import Integers, owners_of

# Elimination costs this much an entry, and contraction this much a factor before any arithmetic.
_ENTRY_SECONDS, _FACTOR_SECONDS = 2.5e-8, 1e-4
_SECONDS_TO_ORDER_A_FACTOR = 4e-6
# No tree is searched for if the first orders all need tables wider than this.
_WIDEST_BITS = 50
# No other route comes near an exact answer, so even a long search for one gets a little time.
_LEAST_HOPE = 0.02
# Both passes cost about this many times the pass up.
_BOTH_PASSES = 3.5
# Searching goes on until it has taken this share of the time that contracting is expected to take.
_SEARCH_SHARE = 0.3
# The pass down needs many tables of the pass up, so the largest gets less of the memory.
_MEMORY_SHARE = 1 / 4
# The share of the memory that the two passes may fill.
_USABLE = 0.9


class ExactRoute(Route):
    """Works on one batch of targets at a time.

    A table on a pair that shares no factor widens the tree. Pairs with a variable in common widen it by one
    variable at most, so each such group is a batch, unless all pairs together are cheap.
    """

    name = "exact"

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        self._batches: list[Integers] | None = None
        self._search: TreeSearch | None = None
        self._searched = 0.0

    @property
    def solved(self) -> bool:
        return self._batches == []

    def forecast(self, limits: Limits) -> Forecast:
        if (search := self._search) is None:
            return Forecast(promise=USUALLY)
        hope = max(search.hope(limits.remaining / _BOTH_PASSES), _LEAST_HOPE)
        return Forecast(promise=hope, to_finish=_BOTH_PASSES * search.seconds_to_contract())

    def improve(self, turn: Turn) -> None:
        model = self.problem.model
        if self._batches is None and not self.found and symmetry.applies(model):
            self.add(Proof("symmetry", Witness()), turn.limits)
            return  # Only pairs can be left.
        if is_dense(model):
            self.finished = True
            return
        if self._batches is None:
            self._batches = self._split(turn.targets)
            if len(self._batches) > 1 and self._eliminate(turn.targets, turn):
                self._batches = []
        while self._batches and turn.remaining > 0 and self._advance(self._batches[-1], turn):
            self._batches.pop()
            self._search, self._searched = None, 0.0
        self.finished |= not self._batches

    def _split(self, targets: Integers) -> list[Integers]:
        """The batches, last first."""
        count = self.problem.model.variable_count
        pairs = targets[targets >= count]
        if not len(pairs):
            return [targets]
        ends, (offsets, neighbours) = self.problem.pairs[pairs - count], self.problem.model.graph
        far = ~np.isin(ends @ [count, 1], owners_of(offsets) * count + neighbours)
        uses = np.bincount(ends[far].ravel(), minlength=count)[ends[far]]
        hubs = np.where(uses[:, 0] >= uses[:, 1], *ends[far].T)
        order = np.argsort(hubs, kind="stable")
        groups = np.split(pairs[far][order], np.flatnonzero(np.diff(hubs[order])) + 1)
        return [batch for batch in (*groups, np.setdiff1d(targets, pairs[far])) if len(batch)]

    def _advance(self, targets: Integers, turn: Turn) -> bool:
        """Work on a batch, and say whether it is done."""
        if self._search is None:
            if self._eliminate(targets, turn):
                return True
            graph = readable(self.problem, targets)[0]
            if _FACTOR_SECONDS * graph.factor_count > turn.limits.remaining or _too_wide(graph, turn.limits):
                self.finished = True
                return False
            memory = max(int(_MEMORY_SHARE * turn.limits.memory), BYTES_A_FACTOR * graph.factor_count)
            turn.limits.require_memory(memory)
            self._search = TreeSearch(graph, self.rng, replace(turn.limits, memory=memory))
            self._search.run_round()
        if not self._search_on(self._search, turn):
            return False
        self.add(self._contraction(self._search, targets, turn.limits), turn.limits)
        return True

    def _search_on(self, search: TreeSearch, turn: Turn) -> bool:
        """Improve the tree within the turn, and say whether it is time to contract."""
        while not self._hopeless(search, turn.limits):
            needed, next_round = _BOTH_PASSES * search.seconds_to_contract(), search.seconds_for_next_round()
            left = turn.limits.remaining
            # A short contraction is not worth putting off for other routes.
            available = left if needed < min(0.2 * left, 2.0) else turn.remaining
            enough = search.best_is_cheap or self._searched >= min(_SEARCH_SHARE * needed, left / 4)
            if needed <= left and enough and (needed <= 8 * available or 2 * (needed + next_round) > left):
                return True
            if search.best_is_cheap or next_round > 1.5 * available:
                return needed <= left < 2 * (needed + next_round)
            began = clock()
            search.run_round()
            self._searched += clock() - began
        self.finished = True
        return False

    def _eliminate(self, targets: Integers, turn: Turn) -> bool:
        graph = self.problem.with_unit_factors(targets[targets >= self.problem.model.variable_count])
        links = (self.problem.model if graph is self.problem.graph else graph).graph
        order = _cheap_order(graph, links, turn.limits, self.rng)
        if order is not None:
            self.add(Proof("elimination", Witness(order=order, targets=self.flags(targets))), turn.limits)
        return order is not None

    @staticmethod
    def _hopeless(search: TreeSearch, limits: Limits) -> bool:
        """Annealing gains less and less with each round."""
        gain = 2.0 ** max(24 / max(search.rounds, 1) ** 0.7, 6)
        return search.best is None or _BOTH_PASSES * search.seconds_to_contract() > gain * limits.remaining

    def _contraction(self, search: TreeSearch, targets: Integers, limits: Limits) -> Proof:
        """Keep every table if they fit, or else compute some twice, or else slice further."""
        while search.best and _BOTH_PASSES * search.seconds_to_contract() <= 2 * limits.remaining:
            witness, plan = search.plan()
            balanced = math.isqrt(sum(plan.sizes) * max(plan.sizes))
            for budget in sum(plan.sizes), balanced, balanced // 3:
                if Clusters(plan, budget).memory <= _USABLE * limits.memory:
                    return Proof(
                        "contraction", Witness(**witness.arrays, budget=budget, targets=self.flags(targets))
                    )
            search.best = search.best.sliced_further()
        limits.require_time()
        raise OutOfMemory("no contraction was found that fits in both the memory and the time")


def _cheap_order(
    graph: FactorGraph, links: Graph, limits: Limits, rng: np.random.Generator
) -> Integers | None:
    """An order whose elimination costs less than a contraction's overhead, if one is at hand."""
    if len(graph.scope_variables) < graph.variable_count + graph.factor_count:
        # In a forest, the reverse of a breadth-first order takes leaves only, and keeps siblings together.
        ranks, queue = np.full((2, graph.variable_count), -1)
        rank_breadth_first(links, 0, ranks, queue)
        earlier = ranks[links.neighbours] < np.repeat(ranks, np.diff(links.offsets))
        if np.bincount(owners_of(links.offsets)[earlier]).max(initial=0) <= 1:
            return queue[::-1]
    peeled = cheap_variables(graph)
    if len(peeled) == graph.variable_count:
        return peeled
    budget = min(_FACTOR_SECONDS * graph.factor_count, limits.remaining / 2) / _ENTRY_SECONDS
    greedy_seconds, best = 6 * _SECONDS_TO_ORDER_A_FACTOR * graph.factor_count, None
    budget = min(budget, limits.memory / 32)
    # The model's own order suits strips, and costs little to try.
    for greedy in False, True:
        if greedy_seconds / (1 if greedy else 6) > limits.remaining:
            break
        order = np.arange(graph.variable_count)
        if greedy:
            order = fill_order(links, graph.cardinalities, limits, rng, cap=MOST_AXES)
        bits = order_cost(links, graph.cardinalities, order).bits
        if bits.max() <= MOST_AXES and (entries := np.exp2(bits).sum()) <= budget:
            best, budget = order, entries
            if _ENTRY_SECONDS * entries <= greedy_seconds:
                break
    return best


def _too_wide(graph: FactorGraph, limits: Limits) -> bool:
    """Whether both a front order and a greedy one are beyond what any search for a tree could repair."""

    def bits(order: Integers) -> float:
        return order_cost(graph.graph, graph.cardinalities, order).bits.max()

    front = next(front_orders(graph.graph))
    return (
        bits(front) > _WIDEST_BITS
        and bits(fill_order(graph.graph, graph.cardinalities, limits)) > _WIDEST_BITS
    )
