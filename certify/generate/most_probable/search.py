"""The search for a most probable state.

A minimum cut settles an attractive model. On any other, the dual comes first: it points to good states, and a
good state lets it rule others out. If what is left is narrow, elimination ends the search. Otherwise local
search raises the floor, and the methods for log Z lower the ceiling on ever colder copies of the model.
"""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from certify.check.core.errors import OutOfMemory, OutOfTime
from certify.check.core.frame import Node
from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Proof, Witness
from certify.check.log_z.statement import Bound, Reduction, prove
from certify.check.most_probable.dual import Ceilings
from certify.check.most_probable.statement import RULES, log_weight
from certify.generate.interrupts import until_stopped
from certify.generate.log_z.buckets.climbers import Weighted, seconds_to_start
from certify.generate.log_z.buckets.cutset import flags_of
from certify.generate.log_z.method import DEFAULT_METHODS
from certify.generate.log_z.search import LogZSearch
from certify.generate.most_probable.cuts import best_cut
from certify.generate.most_probable.remainder import Remainder
from certify.generate.most_probable.states import (
    Climbs,
    best_by_elimination,
    breadth_first,
    frozen_exponent,
    level_step,
    size_of,
)
from certify.generate.scheduler.worker import Side
from solvers.models import FactorGraph, Model, is_ising, to_factor_graph
from solvers.numerics.arrays import Flags, Integers
from solvers.numerics.rounding import UNIT

_ROUND_TRIPS = 5
# The descent has stalled when a round closes less than this share of the gap.
_LEAST_PROGRESS = 0.01
# A step stores all its messages, so it must drop a fair share of the states. Certificates limit their depth.
_MOST_KEPT, _MOST_STEPS = 0.85, 40
# Elimination that can be decoded: log2 of its largest table, and seconds for an entry of any.
_WIDEST_ELIMINATION, _SECONDS_AN_ENTRY = 24, 3e-8
_BOX_BITS = 8, 16
_FEWEST_SWEEPS, _ANNEALING_TO_BOXES = 8, 3
_CONFLICTS_A_TRY = 1000
# Shares of the time that is left. Once cooling has ended, a climb pauses only for the dual to use its gains.
_DESCENT_SHARE, _CLIMB_SHARE, _LAST_CLIMB_SHARE, _COOLING_SHARE = 0.5, 0.1, 0.8, 0.5
_GUIDE_SHARE, _PLANAR_SHARE, _CUT_SHARE = 0.2, 0.6, 0.8
# A long elimination waits until there is an answer to fall back on.
_QUICK_ELIMINATION_SHARE, _ELIMINATION_SHARE, _OVERRUN_SHARE = 0.03, 0.5, 0.9
# log2 of the first β times the heat, and of its growth: a leap where log Z is known, so only entropy is left.
_FIRST_COOLING, _COOLING_STEP, _COOLING_LEAP = 7, 3, 12
_GUIDE_COOLING, _PLANAR_COOLINGS = 4, (2, 4, 5, 6, 7)
# A width on log Z that is about as small as the least entropy, log 2.
_KNOWN = 1.0
_CEILING_METHODS = tuple(name for name in DEFAULT_METHODS if name not in ("state", "mean-field", "bethe"))


class StateSearch:
    """Holds a certifiable answer from the start, so that the run may be cut at any moment.

    Attributes:
        best: the heaviest state found, if any has weight, and its stored log weight. One value, so that
        Ctrl-C
            cannot split it. The remainder always holds that state.
        ceiling: on the largest log weight.
    """

    def __init__(self, model: Model, limits: Limits, width: float | None, seed: int) -> None:
        self.limits, self._width, self._rng = limits, width or 0.0, np.random.default_rng(seed)
        whole = to_factor_graph(model)
        self._stored, self._slack, self._step = whole.with_slack(0.0), model.slack, level_step(whole)
        self._levels = Node(RULES, whole, "levels", limits, Witness(step=self._step)) if self._step else None
        self._rest = Remainder.of(self._levels.parts[0] if self._levels else whole, limits)
        self._climbs, self._size = Climbs(whole, self._rng), size_of(whole)
        self.best: tuple[Integers | None, float] = None, -math.inf
        self.ceiling = self._levelled(self._dual_bound(self._rest.descent.ceilings()))
        self._eliminated, self._sweeps = False, 4 * _FEWEST_SWEEPS
        self._tried: FactorGraph | None = None
        self._offer(np.zeros(model.variable_count, np.int64))

    @property
    def graph(self) -> FactorGraph:
        return self._rest.graph

    @property
    def gap(self) -> float:
        upper = self.ceiling.interval.upper
        return upper - self.best[1] if upper > -math.inf else 0.0

    @property
    def exact(self) -> bool:
        """Whether only rounding and the model's slack are left of the gap."""
        rounding = 4 * self.ceiling.interval.rounding_above + 64 * UNIT * self._size
        return self._eliminated or self.gap <= rounding + self._slack

    @property
    def _done(self) -> bool:
        room = 2 * self._slack + 8 * self.ceiling.interval.rounding_above
        return self.exact or self.gap + room <= self._width

    def run(self) -> None:
        with until_stopped(self.limits):
            if self.graph.has_zeros or 1 in self.graph.cardinalities:
                self._narrow(np.ones(self.graph.state_offsets[-1], np.bool_))
            self._cut()
            self._settle(_QUICK_ELIMINATION_SHARE)
            for step in self._spread, self._guide, self._cool_planar:
                if not self._done:
                    step()
            self._alternate()

    def _alternate(self) -> None:
        cooling: int | None = _FIRST_COOLING
        while not self._done:
            self.limits.require_time()
            self._climb(self._share(_CLIMB_SHARE if cooling else _LAST_CLIMB_SHARE))
            self._settle(_ELIMINATION_SHARE)
            if cooling and not self._done:
                before = self.ceiling
                known = self._cool(cooling, _CEILING_METHODS, self._share(_COOLING_SHARE))
                gained = self.ceiling is not before and not self._frozen(cooling)
                cooling = cooling + (_COOLING_LEAP if known else _COOLING_STEP) if gained else None
            elif self.best[0] is None and self._climbs.feasible.impossible:
                return

    def _share(self, share: float) -> Limits:
        return self.limits.within(max(share * self.limits.remaining, 0.01))

    def _offer(self, state: Integers) -> None:
        """A state of the remainder. Ties go to the newcomer, so that the search drifts across plateaus."""
        lifted = self._rest.lifted(state)
        weight = log_weight(self._stored, lifted).lower
        if weight >= self.best[1] and weight > -math.inf:
            self.best = lifted, weight

    def _levelled(self, bound: Bound) -> Bound:
        return self._levels.conclude([bound]) if self._levels else bound

    def _lower_ceiling(self, bound: Bound) -> None:
        bound = self._levelled(bound)
        if bound.interval.claimable().upper < self.ceiling.interval.claimable().upper:
            self.ceiling = bound

    def _dual_bound(self, ceilings: Ceilings) -> Bound:
        proof = Proof("dual", Witness(messages=self._rest.descent.messages))
        return self._rest.concluded(Bound(RULES.paid(self.graph, ceilings.overall), proof))

    def _narrow(self, kept: Flags) -> None:
        rest = self._rest.narrowed(kept, self.limits)
        if isinstance(rest, Bound):
            self._lower_ceiling(rest)
            return
        self._rest, self._climbs, self._size = rest, Climbs(rest.graph, self._rng), size_of(rest.graph)
        self._lower_ceiling(self._dual_bound(rest.descent.ceilings()))
        if not rest.graph.variable_count:
            self._offer(np.zeros(0, np.int64))
            self._eliminated = True

    def _cut(self) -> None:
        with suppress(OutOfTime, OutOfMemory):
            if not self._done and (cut := best_cut(self.graph, self._share(_CUT_SHARE))):
                self._offer(cut.state)
                self._rest.descent.messages = cut.messages
                self._lower_ceiling(self._dual_bound(self._rest.descent.ceilings()))

    def _settle(self, elimination_share: float) -> None:
        with suppress(OutOfTime, OutOfMemory):
            self._descend(self._share(_DESCENT_SHARE))
        if not self._done:
            with suppress(OutOfTime, OutOfMemory):
                self._eliminate(elimination_share * self.limits.remaining, self._share(_OVERRUN_SHARE))

    def _descend(self, limits: Limits) -> None:
        """Sweep, decode and narrow, until that stalls."""
        previous = math.inf
        while not self._done:
            descent = self._rest.descent
            descent.run(_ROUND_TRIPS, limits)
            ceilings = descent.ceilings()
            self._lower_ceiling(self._dual_bound(ceilings))
            self._offer(descent.decoded(np.arange(self.graph.variable_count)))
            if self.best[0] is None:
                self._find_feasible(ceilings, limits)
            state, weight = self.best
            if state is None or self._done:
                return
            kept = ceilings.by_state > weight + max(self._width, self._step) / 2
            kept |= flags_of(self.graph, self._rest.projected(state))
            upper = ceilings.overall.upper
            if kept.mean() <= _MOST_KEPT and len(self._rest.steps) < _MOST_STEPS:
                self._narrow(kept)
            elif previous - upper <= _LEAST_PROGRESS * (upper - weight):
                return
            previous = upper

    def _find_feasible(self, ceilings: Ceilings, limits: Limits) -> None:
        preferences = np.maximum((ceilings.by_state - ceilings.overall.upper) / self._climbs.heat, -1e3)
        if (state := self._climbs.feasible.find(limits, preferences, _CONFLICTS_A_TRY)) is not None:
            self._offer(state)

    def _eliminate(self, seconds: float, limits: Limits) -> None:
        """If that is likely to take no longer. A remainder gets one try."""
        graph, cost = self.graph, self._climbs.cheapest_order(limits)
        if cost.log2_largest > _WIDEST_ELIMINATION:
            return
        if _SECONDS_AN_ENTRY * 2**cost.log2_operations > seconds or self._tried is graph:
            return
        self._tried = graph
        self._offer(best_by_elimination(graph, cost.postorder, self._rng, limits))
        node = Node(RULES, graph, "cooled", limits, Witness(exponent=frozen_exponent(graph)))
        summed = Reduction(node.parts[0], "sum-out", limits, Witness(order=cost.postorder))
        total = summed.conclude([prove(summed.parts[0], "trivial", limits)])
        self._lower_ceiling(self._rest.concluded(node.conclude([total])))
        self._eliminated = self.gap < math.inf

    def _climb(self, limits: Limits) -> None:
        """Anneal and solve boxes by turns."""
        ceilings, climbs, lead = self._rest.descent.ceilings(), self._climbs, 0.0
        with suppress(OutOfTime, OutOfMemory):
            while self.best[0] is None and not climbs.feasible.impossible:
                self._find_feasible(ceilings, limits)
            while self.best[0] is not None and not self._done:
                state, began = self._rest.projected(self.best[0]), clock()
                if lead > 0:
                    bits = self._rng.uniform(*_BOX_BITS)
                    self._offer(climbs.best_nearby(state, ceilings.by_state, bits, limits))
                    lead -= _ANNEALING_TO_BOXES * (clock() - began)
                    continue
                self._offer(other := climbs.annealed(state, self._sweeps, limits))
                walked = clock()
                self._offer(climbs.fused(state, other, limits))
                lead += clock() - began
                # A walk should take about as long as fusing its result.
                self._sweeps = max(
                    int(self._sweeps * (1.5 if walked - began < clock() - walked else 0.8)), _FEWEST_SWEEPS
                )

    def _spread(self) -> None:
        """Where the dual ties, as it does without fields, only a connected order decodes consistently."""
        self.limits.require_time()
        self._offer(self._rest.descent.decoded(breadth_first(self.graph)))

    def _guide(self) -> None:
        """Decode from mini-buckets, which see across the zeros that stop a walk."""
        limits = self._share(_GUIDE_SHARE)
        if not self.graph.has_zeros or seconds_to_start(self.graph) > limits.remaining:
            return
        node = self._cooled(_GUIDE_COOLING)
        guide = Weighted(node.parts[0], Side.UPPER, self._rng)
        with suppress(OutOfTime, OutOfMemory):
            guide.climb(clock() + 0.9 * limits.remaining, limits)
        if guide.best:
            self._lower_ceiling(self._rest.concluded(node.conclude([guide.best])))
        if guide.state is not None:
            self._offer(guide.state)

    def _cool_planar(self) -> None:
        """Pfaffians need more digits as β grows, so they start warm and go on while they keep up."""
        if not is_ising(self.graph):
            return
        limits = self._share(_PLANAR_SHARE)
        for cooling in _PLANAR_COOLINGS:
            if self._done or not self._cool(cooling, ("planar",), limits, _KNOWN / 10):
                return
            self._climb(self._share(_CLIMB_SHARE / len(_PLANAR_COOLINGS)))

    def _frozen(self, cooling: int) -> bool:
        return self._climbs.cold_exponent(cooling) == frozen_exponent(self.graph)

    def _cooled(self, cooling: int) -> Node:
        return Node(
            RULES, self.graph, "cooled", self.limits, Witness(exponent=self._climbs.cold_exponent(cooling))
        )

    def _cool(self, cooling: int, methods: Sequence[str], limits: Limits, width: float | None = None) -> bool:
        """Bound log Z of a cold copy, and say whether it is known so well that only entropy is left."""
        node = self._cooled(cooling)
        search = LogZSearch(node.parts[0], limits, width)
        search.run(methods, int(self._rng.integers(2**31)))
        found = search.best()
        self._lower_ceiling(self._rest.concluded(node.conclude([found])))
        return found.interval.width < _KNOWN
