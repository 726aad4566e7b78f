"""A run that finds kernels missing. Compiling those of every method takes a minute, and most do not lead.

Such a run compiles for the workers that it cannot do without, and for others only while that is quick. The
rest are postponed, and the compiling may count against the time. Each postponed kernel leaves a mark in the
cache. A run that meets a mark compiles all that it wants, off the clock, and so has full strength.
"""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any

from certify.check.core.limits import Limits, clock
from certify.generate.ahead import Ahead
from solvers.models import Model
from solvers.numerics.compiled import ON_MISS

# With this in the environment, no run is hurried.
COMPILE_ALL = "CERTIFY_COMPILE_ALL"
# Compiling may add these seconds to a run. More comes out of the search, which keeps at least the second.
_GRACE, _LEAST_SEARCH = 3.0, 2.0
# For a worker that is sure to lead, compiling may take this share of the time beyond the grace.
_SHARE = 0.5
# Numba compiles this slowly, for each byte of Python bytecode.
_SECONDS_A_BYTE = 4.5e-4


class Postponed(Exception):
    """A kernel is left for the next run. Its worker was cut off in mid-step, and cannot go on."""


class FirstRun:
    """`player` gives the name of the worker that has the turn, and its promise, or None if it is needed."""

    def __init__(self, model: Model, limits: Limits, least_search: float) -> None:
        self.player: Callable[[], tuple[str, float | None]] | None = None
        self.marks: dict[str, Path] = {}
        self.ahead = Ahead(model, limits.threads)
        self._deadline, self._seconds, self._least_search = limits.deadline, limits.remaining, least_search
        self._paused_before = time.perf_counter() - clock()
        self._has_missed = self._is_patient = False

    @property
    def _compiling(self) -> float:
        return time.perf_counter() - clock() - self._paused_before

    @property
    def _charged(self) -> float:
        if self._is_patient or not self._has_missed:
            return 0.0
        return max(min(self._compiling - _GRACE, self._seconds - self._least_search), 0.0)

    def hurried(self, limits: Limits) -> Limits:
        """The limits, less the time that compiling has taken from the run."""
        charged = self._charged
        return replace(limits, deadline=min(limits.deadline, self._deadline - charged)) if charged else limits

    def missed(self, kernel: Any, is_callee: bool) -> None:
        self._has_missed, full_name = True, f"{kernel.__module__}.{kernel.__name__}"
        self.ahead.start()
        mark = Path(kernel.stats.cache_path, f"{full_name}.postponed")
        with suppress(OSError):
            mark.unlink()
            self._is_patient = True
        if self.player and not (self._is_patient or is_callee):
            name, promise = self.player()
            seconds = self._compiling + _SECONDS_A_BYTE * _bytecode(kernel, set())
            if promise is not None and seconds > _GRACE + _SHARE * promise * self._seconds:
                self.marks[name] = mark
                raise Postponed
        self.ahead.wait_for(full_name)

    def end(self) -> None:
        self.ahead.stop()
        for mark in self.marks.values():
            with suppress(OSError):
                mark.touch()

    @property
    def notes(self) -> list[str]:
        losses = [f"took {self._charged:.2g} s of the time"] * (self._charged > 0)
        losses += [f"was put off for {', '.join(self.marks)}"] * bool(self.marks)
        return [f"compiling {' and '.join(losses)}; the next run may be narrower"] * bool(losses)


def _bytecode(kernel: Any, seen: set[Any]) -> int:
    """The length of its code and of all that it calls, which forecasts the time to compile it."""
    if not hasattr(kernel, "py_func") or kernel in seen:
        return 0
    seen.add(kernel)
    code, scope = kernel.py_func.__code__, kernel.py_func.__globals__
    return len(code.co_code) + sum(_bytecode(scope.get(name), seen) for name in code.co_names)


CURRENT: ContextVar[FirstRun | None] = ContextVar("first_run", default=None)


def hurried(limits: Limits) -> Limits:
    return run.hurried(limits) if (run := CURRENT.get()) else limits


@contextmanager
def first_run(
    model: Model, limits: Limits, *, may_hurry: bool, least_search: float = _LEAST_SEARCH
) -> Iterator[FirstRun]:
    """Govern the searches in the block. If they may not hurry, they compile all that they want."""
    run = FirstRun(model, limits, least_search)
    is_governed = may_hurry and math.isfinite(limits.deadline) and not os.environ.get(COMPILE_ALL)
    current = CURRENT.set(run if is_governed else None)
    on_miss = ON_MISS.set(run.missed if is_governed else None)
    try:
        yield run
    finally:
        ON_MISS.reset(on_miss)
        CURRENT.reset(current)
        run.end()
