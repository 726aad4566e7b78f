"""A method that needs positive tables, at work on a model with zeros, through the rule `soften`.

Deeper zeros cost the method width, and shallower ones cost the rule some. So a crude bound on a shallow model
comes first. It tells the least depth at which the rule loses a small share of what the method does.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import ClassVar

import numpy as np

from certify.check.core.interval import Interval
from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Witness
from certify.check.log_z.statement import Bound, Reduction, prove
from certify.generate.log_z.method import Method, is_dense, method_named
from certify.generate.scheduler.worker import SOMETIMES, Forecast, Side, Turn
from solvers.models import FactorGraph, Model, is_ising, to_factor_graph

# The first depth lies this far below the shallow one. Past the most, a lower bound is out of reach.
FIRST_GAIN, _MOST_GAIN = 12.0, 80.0
# The rule may lose this share of the width, and need never lose less than the least.
_LOSS, _LEAST_LOSS = 0.05, 1e-13
# The shallow model gets this share of a turn, and its depth is searched in these steps.
_SHALLOW_SHARE, _STEP = 0.12, 3.0
# Making the two soft models cannot be interrupted.
_SECONDS_TO_SOFTEN_AN_ENTRY = 1.5e-7
# A change of depth starts the method again, so a depth is kept while it is at most this much too deep.
_SPARE_DEPTH = 3.0
# Up to this share of the factors may hold zeros, for the model to count as one that has few.
_FEW = 0.05


class SoftModel:
    """The model at one depth, as an Ising model if it can be, and the best bounds on its log Z."""

    def __init__(self, model: Model, depth: float, limits: Limits) -> None:
        self.depth, self._limits = depth, limits.unhurried()
        self._above = Reduction(model, "soften", self._limits, Witness(depths=[depth]))
        self._tables = tables = self._above.parts[0]
        self._spins = Reduction(tables, "ising", self._limits) if is_ising(tables) else None
        self.model: Model = self._spins.parts[0] if self._spins else tables
        self.lower = self.upper = prove(tables, "trivial", self._limits)

    def take(self, bound: Bound) -> Bound:
        """Keep a bound on `model` where it is the best, and return it as a bound on the tables."""
        bound = self._spins.conclude([bound]) if self._spins else bound
        self.lower = max(bound, self.lower, key=lambda each: each.interval.lower)
        self.upper = min(bound, self.upper, key=lambda each: each.interval.upper)
        return bound

    def ceiling(self) -> Bound:
        """An upper bound for the model with zeros."""
        return self._above.conclude([self.upper])


class ShallowSearch:
    """Looks for the depth m with the least m + log Z_m, which bounds e^M times the weight on the zeros.

    That function is convex. It is least where about one zero is met at a time, and beyond that it rises no
    faster than m. So the search starts near there, and only goes deeper.
    """

    def __init__(self, model: Model, method: type[Method], rng: np.random.Generator, limits: Limits) -> None:
        """A `method` that gives no upper bound is replaced by one that does."""
        self._model, self._rng, self._step = model, rng, _STEP
        self.best = SoftModel(model, first_depth(model), limits)
        if Side.UPPER not in method.sides:
            method = method_named("quadratic" if is_dense(self.best.model) else "truncation")
        self._method, self._worker = method, method(self.best.model, rng)

    def forecast(self, limits: Limits) -> Forecast:
        return self._worker.forecast(limits)

    def improve(self, seconds: float, limits: Limits) -> None:
        """Give the best depth a turn, and a deeper one the same for as long as going deeper has paid."""
        seconds = max(seconds / (2 if self._step else 1), 1.2 * self.forecast(limits).seconds)
        run_on(self.best, self._worker, Turn(clock() + seconds, limits, Side.UPPER))
        while self._step and self.best.depth < _MOST_GAIN:
            rival = SoftModel(self._model, self.best.depth + self._step, limits)
            run_on(
                rival,
                worker := self._method(rival.model, self._rng),
                Turn(clock() + seconds, limits, Side.UPPER),
            )
            if self._adopts(rival):
                self._worker = worker

    def at_size(self, size: int, limits: Limits) -> None:
        self.best.take(self._worker.at_size(size, limits))
        while self._step and self.best.depth < _MOST_GAIN:
            rival = SoftModel(self._model, self.best.depth + self._step, limits)
            rival.take(self._method(rival.model, self._rng).at_size(size, limits))
            self._adopts(rival)

    def _adopts(self, rival: SoftModel) -> bool:
        better = rival.depth + rival.upper.interval.upper < self.best.depth + self.best.upper.interval.upper
        self.best, self._step = (rival, 2 * self._step) if better else (self.best, 0.0)
        return better

    def depth_for(self, lower: float, width: float) -> float:
        """Where the rule loses little of this width, if `lower` is proved at that depth."""
        gap = max(self.best.upper.interval.upper - lower, 0.0)
        return self.best.depth + gap - math.log(min(max(_LOSS * width, _LEAST_LOSS), _LOSS))

    def reaches(self, depth: float) -> bool:
        return depth <= self.best.depth + _MOST_GAIN


def run_on(soft: SoftModel, worker: Method, turn: Turn) -> None:
    if not worker.finished:
        for bound in worker.improve(turn):
            soft.take(bound)


class Softened(Method):
    """`softened` makes a subclass for each `method`."""

    method: ClassVar[type[Method]]

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        super().__init__(model, rng)
        self._promise = 0.0
        self._shallow: ShallowSearch | None = None
        self._deep: tuple[SoftModel, Method] | None = None
        # What the deep models have reached, and the longest turn that they have had.
        self._lower, self._width, self._seconds = -math.inf, math.inf, 0.0

    def forecast(self, limits: Limits) -> Forecast:
        if self._deep is None:
            if (seconds := _SECONDS_TO_SOFTEN_AN_ENTRY * self.model.entry_count) > limits.remaining:
                return Forecast(seconds)
            self._start(limits.unhurried())
        assert self._deep is not None
        seconds, promise, _ = self._deep[1].forecast(limits)
        return Forecast(seconds * (1 if self._seconds else 3) / (1 - _SHALLOW_SHARE), promise * self._promise)

    def _start(self, limits: Limits) -> ShallowSearch:
        if self._shallow is None:
            self._shallow = ShallowSearch(self.model, self.method, self.rng, limits)
            self._promise = 1.0 if is_repairable(self.model) else SOMETIMES
            self._move_to(self._shallow.best.depth + FIRST_GAIN, limits)
        return self._shallow

    def _move_to(self, depth: float, limits: Limits) -> tuple[SoftModel, Method]:
        if self._deep is None or not depth - 0.5 <= self._deep[0].depth <= depth + _SPARE_DEPTH:
            soft = SoftModel(self.model, depth, limits)
            self._deep = soft, self.method(soft.model, self.rng)
        return self._deep

    def improve(self, turn: Turn) -> Iterator[Bound]:
        shallow, began = self._start(turn.limits), clock()
        if Side.LOWER in turn.sides:
            shallow.improve(_SHALLOW_SHARE * turn.remaining, turn.limits)
        # Widths fall more slowly than the time grows, so this errs on the deep side.
        growth = max(turn.remaining / self._seconds, 1.0) if self._seconds else 1.0
        soft, worker = self._move_to(self._depth(shallow, max(self._width / growth, turn.width)), turn.limits)
        inner = replace(turn, best=Interval(), width=(1 - 2 * _LOSS) * turn.width)
        for bound in () if worker.finished else worker.improve(inner):
            yield self._concluded(shallow, soft, bound, turn.limits)
        self._seconds = max(self._seconds, clock() - began)
        if Side.UPPER in self.sides:
            yield shallow.best.ceiling()
        self.finished = (
            worker.finished and self._depth(shallow, max(self._width, turn.width)) <= soft.depth + 0.5
        )

    def at_size(self, size: int, limits: Limits) -> Bound:
        shallow = self._start(limits)
        shallow.at_size(size, limits)
        for _ in range(2):
            soft, worker = self._move_to(self._depth(shallow, self._width), limits)
            bound = self._concluded(shallow, soft, worker.at_size(size, limits), limits)
        return bound

    def _depth(self, shallow: ShallowSearch, width: float) -> float:
        """If no depth would give a lower bound, one that suits the upper bound."""
        if self._lower == -math.inf:
            return shallow.best.depth + FIRST_GAIN
        depth = shallow.depth_for(self._lower, width)
        return depth if shallow.reaches(depth) else shallow.best.depth + _STEP

    def _concluded(self, shallow: ShallowSearch, soft: SoftModel, bound: Bound, limits: Limits) -> Bound:
        bound = soft.take(bound)
        self._lower = max(self._lower, bound.interval.lower)
        self._width = min(self._width, (soft.lower.interval & soft.upper.interval).width)
        if bound.interval.lower == -math.inf:
            return soft.ceiling()
        witness = Witness(depths=[soft.depth, shallow.best.depth])
        return Reduction(self.model, "soften", limits, witness).conclude([bound, shallow.best.upper])


@cache
def softened(method: type[Method]) -> type[Method]:
    return type(f"Softened{method.__name__}", (Softened,), {"method": method, "sides": method.sides})


def has_zeros(model: Model) -> bool:
    return isinstance(model, FactorGraph) and model.has_zeros


def first_depth(model: Model) -> float:
    """Where a draw from the soft model meets about one zero, or fewer, if no field presses on them."""
    return math.log1p(np.count_nonzero(_holds_zeros(model))) + 1


def _holds_zeros(model: Model) -> np.ndarray:
    graph = to_factor_graph(model)
    return np.minimum.reduceat(graph.log_tables, graph.table_offsets[:-1]) == -np.inf


def is_repairable(model: Model) -> bool:
    """Whether zeros are few, or fill under half of tables on pairs, so that a local move mends each."""
    graph, holders = to_factor_graph(model), _holds_zeros(model)
    zeros = np.count_nonzero(graph.log_tables == -np.inf)
    sparse = 2 * zeros < np.diff(graph.table_offsets)[holders].sum()
    return bool(holders.mean() <= _FEW or (sparse and np.diff(graph.scope_offsets)[holders].max() <= 2))
