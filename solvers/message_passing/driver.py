"""The one loop that every solver runs: its options, and its reasons for stopping."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from enum import StrEnum
from numbers import Real
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from solvers.errors import InputError
from solvers.numerics.arrays import Floats, frozen
from solvers.numerics.clock import clock
from solvers.numerics.compiled import available_threads
from solvers.options import checked_count, checked_seed

_LONGEST_PERIOD = 24
# A state has come back if it is this close to an earlier one, relative to the size of a step.
_RECURRENCE = 1e-7
_ROUNDING_NOISE = 2.0**-44


class Ending(StrEnum):
    """Why a run ended."""

    CONVERGED = "converged"
    OSCILLATING = "oscillating"
    STALLED = "stalled"
    MAX_ITERATIONS = "max-iterations"
    TIME = "time"
    CONTRADICTION = "contradiction"
    INFEASIBLE = "infeasible"


class Contradiction(Exception):
    """The zeros of the model leave some variable no state, so Z = 0."""


@dataclass(frozen=True)
class Settings:
    """The options that all solvers share, checked."""

    max_iterations: int
    tolerance: float
    damping: float
    seed: int
    deadline: float
    threads: int

    @classmethod
    def of(
        cls, max_iterations: Any, tolerance: Any, damping: Any, seed: Any, time: Any, threads: Any
    ) -> Self:
        for name, value, kind, accepts, rule in (
            ("tolerance", tolerance, Real, lambda x: 0 <= x < math.inf, "a finite number, 0 or more"),
            ("damping", damping, Real, lambda x: 0 <= x < 1, "at least 0 and below 1"),
            ("time", time, Real | None, lambda x: x is None or x >= 0, "a number of seconds, 0 or more"),
        ):
            if not (isinstance(value, kind) and accepts(value)):
                raise InputError(f"{name} must be {rule}, not {value!r}")
        deadline = math.inf if time is None else clock() + time
        sweeps, seed = checked_count(max_iterations, "max_iterations", 0), checked_seed(seed)
        cores = available_threads()
        threads = cores if threads is None else min(checked_count(threads, "threads"), cores)
        return cls(sweeps, float(tolerance), float(damping), seed, deadline, threads)

    @property
    def expired(self) -> bool:
        return clock() >= self.deadline


class Engine(Protocol):
    def sweep(self) -> float:
        """Update everything once, and return the residual: the largest change before damping."""

    def snapshot(self) -> Floats:
        """A copy of the state, in the units of the residual."""

    def messages(self) -> Floats:
        """The state in its public layout. The engine is not used afterwards."""


class Pause(NamedTuple):
    """The residuals that the loop must see at once: those up to `below`, and within `margin` of `near`."""

    below: float
    near: float
    margin: float


class BatchEngine(Engine):
    """An engine whose sweeps may be too short to return to Python after each."""

    @abstractmethod
    def sweeps(self, most: int, pause: Pause) -> list[float]:
        """The residuals of 1 to `most` sweeps. They end at a pause, or after a small part of a second."""

    def sweep(self) -> float:
        return self.sweeps(1, Pause(0.0, 0.0, 0.0))[0]


class Run(NamedTuple):
    stop: Ending
    trace: Floats
    messages: Floats


class _CycleWatch:
    """Compares the state with one kept at sweeps 16, 32, 64, ..., but only when the residual repeats."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.kept_at, self.residual, self.state = 0, math.nan, np.zeros(0)

    @property
    def next_kept(self) -> int:
        return max(2 * self.kept_at, 16)

    def pause(self, sweeps: int, tolerance: float) -> Pause:
        """It covers every residual for which `verdict` would compare states."""
        watched = self.residual if sweeps - self.kept_at < _LONGEST_PERIOD else math.nan
        return Pause(tolerance, watched, 2 * _RECURRENCE * watched)

    def verdict(self, sweeps: int, residual: float) -> Ending | None:
        margin = _RECURRENCE * residual
        if sweeps - self.kept_at <= _LONGEST_PERIOD and abs(residual - self.residual) <= margin < math.inf:
            state = self.engine.snapshot()
            moved = state != self.state
            if np.all(np.abs(state[moved] - self.state[moved]) <= margin):
                return Ending.STALLED if residual <= self._noise() else Ending.OSCILLATING
        if sweeps == self.next_kept:
            self.kept_at, self.residual, self.state = sweeps, residual, self.engine.snapshot()
        return None

    def _noise(self) -> float:
        return _ROUNDING_NOISE * np.abs(self.state).max(initial=1.0, where=np.isfinite(self.state))


def iterate(engine: Engine, settings: Settings) -> Run:
    """Sweep until there is a reason to stop. A tolerance of zero turns off the tests on the residual."""
    trace: list[float] = []
    stop = _sweep_until_stopped(engine, settings, trace)
    return Run(stop, frozen(np.array(trace)), frozen(engine.messages()))


def _sweep_until_stopped(engine: Engine, settings: Settings, trace: list[float]) -> Ending:
    cycles, tested = _CycleWatch(engine), settings.tolerance > 0
    while len(trace) < settings.max_iterations:
        if settings.expired:
            return Ending.TIME
        try:
            if isinstance(engine, BatchEngine):
                last = min(settings.max_iterations, cycles.next_kept if tested else settings.max_iterations)
                pause = cycles.pause(len(trace), settings.tolerance if tested else -math.inf)
                trace += engine.sweeps(last - len(trace), pause)
            else:
                trace.append(engine.sweep())
        except Contradiction:
            trace.append(math.inf)
            return Ending.CONTRADICTION
        if tested:
            if trace[-1] <= settings.tolerance:
                return Ending.CONVERGED
            if verdict := cycles.verdict(len(trace), trace[-1]):
                return verdict
    return Ending.MAX_ITERATIONS
