"""Passes on a model with zeros: bound how far a soft model is from it, and then work on that one."""

from typing import ClassVar

import numpy as np

from certify.check.core.frame import Node
from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Proof, Witness
from certify.check.log_z.zeros import Softening
from certify.check.marginals.problem import Problem
from certify.check.marginals.statement import RULES
from certify.generate.log_z.lumping.method import Lumping
from certify.generate.log_z.method import Method
from certify.generate.log_z.softened import FIRST_GAIN, ShallowSearch, SoftModel, is_repairable, run_on
from certify.generate.log_z.truncation.method import Truncation
from certify.generate.marginals.lumping.route import LumpedPasses
from certify.generate.marginals.nearby import through_stand_in
from certify.generate.marginals.paused.route import PausedPasses
from certify.generate.marginals.route import Route
from certify.generate.scheduler.worker import SELDOM, USUALLY, Forecast, Turn

# Each bound on a soft log Z gets this share of the run, but no more than the most seconds.
_SHARE, _MOST_SECONDS = 0.015, 0.5
_BOUNDS = 4
# The marginals are guessed to come out this many times narrower than a quick bound on log Z.
_NARROWER = 300.0
_MOST_DISTANCE = 0.2


class SoftenedPasses(Route):
    name = PausedPasses.name
    # What bounds the soft models' log Z, and then the marginals of one.
    method: ClassVar[type[Method]] = Truncation
    route: ClassVar[type[Route]] = PausedPasses

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        self._inner: Route | None = None
        self._promise = USUALLY if is_repairable(problem.model) else SELDOM
        self._least = self.method(problem.model, rng).forecast(Limits()).seconds

    def forecast(self, limits: Limits) -> Forecast:
        if self._inner is None:
            return Forecast(_BOUNDS * self._seconds_a_bound(limits), self._promise)
        return self._inner.forecast(limits)

    def _seconds_a_bound(self, limits: Limits) -> float:
        return max(min(_SHARE * limits.remaining, _MOST_SECONDS, 100 * self._least), 1.5 * self._least)

    def improve(self, turn: Turn) -> None:
        inner = self._inner = self._inner or self._soften(turn.limits)
        if inner is not None:
            before = inner.found
            inner.improve(turn)
            if inner.found is not None and inner.found is not before:
                below = Proof("best", Witness(), inner.found.proofs)
                self.found = through_stand_in(self._node, inner.found.box, below, self._share, self._sums)
        self.finished = inner is None or inner.finished

    def _soften(self, limits: Limits) -> Route | None:
        """None if no soft model is proved to be near."""
        model, seconds = self.problem.model, self._seconds_a_bound(limits)

        def bounded(depth: float) -> SoftModel:
            soft = SoftModel(model, depth, limits)
            run_on(soft, self.method(soft.model, self.rng), Turn(clock() + seconds, limits))
            return soft

        shallow = ShallowSearch(model, self.method, self.rng, limits)
        if self.method.obstacle(shallow.best.model):
            return None
        shallow.improve(2 * seconds, limits)
        deep = bounded(shallow.best.depth + FIRST_GAIN)
        lower, upper = deep.lower.interval.lower, deep.upper.interval.upper
        depth = shallow.depth_for(lower, (upper - lower) / _NARROWER)
        if depth > deep.depth and shallow.reaches(depth):
            deep = bounded(depth)
        depths, sums = [deep.depth, shallow.best.depth], (deep.lower, shallow.best.upper)
        softening = Softening.of(model, Witness(depths=depths), limits)
        share = softening.allowed_share(*(bound.interval for bound in sums))
        if not (distance := -share.claimable().lower) <= _MOST_DISTANCE:
            return None
        self._node = Node(RULES, self.problem, "soften", limits, Witness(depths=depths, distance=distance))
        self._share, self._sums = share, sums
        return self.route(Problem(softening.model(0), self.problem.pairs), self.rng)


class SoftenedLumps(SoftenedPasses):
    name, method, route = LumpedPasses.name, Lumping, LumpedPasses

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        self.finished = bool(problem.model.cardinalities.max(initial=0) <= 2)
