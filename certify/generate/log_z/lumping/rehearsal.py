"""Quick passes that choose an order, and teach the masses what an upper bound needs.

A pass spends no room on a state of little mass, so it may forget the clash that makes the state rare. The
state then comes to decide the upper bound. Draws from that bound's own proposal show such states.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from certify.check.core.errors import OutOfMemory, OutOfTime
from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Witness
from certify.check.sampling.lumping import proposal
from certify.generate.log_z.lumping.courses import Course, whole_masses
from certify.generate.log_z.lumping.passes import LumpedPass, least_seconds, sweep
from certify.generate.scheduler.first_run import Postponed, hurried
from solvers.models import FactorGraph
from solvers.numerics.arrays import Integers, owners_of

# The width falls about as the work to the power −RETURN.
RETURN = 0.6
# The prices of the passes that correct the masses before the orders are compared, of those, and after them.
_EARLY, _RACE, _LATE = (1e-6, 3e-7, 1e-7), 1e-7, (3e-8, 1e-8, 1e-8, 3e-9, 3e-9)
CHEAP_PRICE = _LATE[-1]
# The most draws, and the most states in all of them.
_DRAWS, _DRAWN_STATES = 992, 2**19
# A state is inflated if it is drawn this many times, and that many times as often as its mass says.
_SEEN, _INFLATION = 3, 10.0
# Masses stay as they are if a draw meets fewer inflated states than this.
_FEW = 0.05


class Rehearsal:
    """`course` is the best so far. It may be taken up again at any time."""

    def __init__(
        self, graph: FactorGraph, orders: Iterator[Integers], masses: Integers, rng: np.random.Generator
    ) -> None:
        self._graph, self._orders, self._rng = graph, orders, rng
        self.course = Course(next(orders), masses)
        self._steps, self._seconds = self._passes(), least_seconds(graph)

    def go_on(self, seconds: float, limits: Limits) -> Iterator[LumpedPass]:
        """Make the passes that fit. With its feedback, each may take three times as long as the last."""
        ends, self._limits = clock() + seconds, limits
        while clock() + 3 * self._seconds < ends and (done := next(self._steps, None)):
            self._seconds = done.seconds
            yield done

    def _passes(self) -> Iterator[LumpedPass]:
        yield from self._corrections(_EARLY)
        yield (best := sweep(self._graph, self.course, _RACE, self._limits))
        for order in self._orders:
            course = self.course._replace(order=order)
            with suppress(OutOfTime):
                done = sweep(self._graph, course, _RACE, self._limits.within(3 * best.seconds))
                if _cost(done) < _cost(best):
                    self.course, best = course, done
            yield best
        yield from self._corrections(_LATE)

    def _corrections(self, prices: tuple[float, ...]) -> Iterator[LumpedPass]:
        for price in prices:
            done = sweep(self._graph, self.course, price, self._limits)
            masses = corrected_masses(self._graph, done.bound.proof.witness, self._rng, self._limits)
            self.course = self.course if masses is None else self.course._replace(masses=masses)
            yield done
            if masses is None:
                return


def _cost(done: LumpedPass) -> float:
    return float(done.bound.interval.width * done.work**RETURN)


def corrected_masses(
    graph: FactorGraph, witness: Witness, rng: np.random.Generator, limits: Limits
) -> Integers | None:
    """Each mass rises halfway, in logs, to its state's share of the draws. None if there is no need."""
    if hurried(limits) is not limits:  # A first run has no time to compile the proposal.
        return None
    with suppress(OutOfMemory, Postponed):
        count = min(max(_DRAWN_STATES // graph.variable_count, 4 * _SEEN), _DRAWS)
        states = proposal(graph, witness, limits).draw(rng, count).states
        masses, firsts = witness.arrays["masses"], graph.state_offsets[:-1]
        chances = masses / np.add.reduceat(masses, firsts)[owners_of(graph.state_offsets)]
        seen = np.bincount((states + firsts[:, None]).ravel(), minlength=len(masses))
        if seen[(seen >= _SEEN) & (seen > _INFLATION * count * chances)].sum() > _FEW * count:
            return whole_masses(np.maximum(chances, np.sqrt(chances * seen / count)))
    return None
