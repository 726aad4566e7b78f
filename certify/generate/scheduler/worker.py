"""What the scheduler asks of anything that it gives time to: a method, a route, or a part of a report."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import Any, ClassVar, NamedTuple

import numpy as np

from certify.check.core.interval import Interval
from certify.check.core.limits import Limits, clock
from solvers.numerics.arrays import Floats, Integers

# A worker's promise: on such a model it usually leads, sometimes does, or is seldom more than a fallback.
USUALLY, SOMETIMES, SELDOM = 1.0, 0.3, 0.04


class Side(Flag):
    LOWER = auto()
    UPPER = auto()
    BOTH = LOWER | UPPER


def score(interval: Interval, side: Side) -> float:
    """One end of an interval, signed so that more is better."""
    return interval.lower if side is Side.LOWER else -interval.upper


@dataclass(frozen=True)
class Turn:
    """One stretch of time given to a worker, and what is still wanted of it.

    Attributes:
        ends: when to have returned, search and check included, on `limits.clock`.
        limits: the hard limits. Their deadline is the end of the whole run, and work past it is lost.
        sides: for an interval, the sides that are still wanted from this worker.
        best: for an interval, what all workers together have proved so far.
        width: the run stops once `best`, or every target, is this narrow.
        share: for marginals, the share of the run's time that this part of the problem may claim.
        targets: for marginals, those that are wanted and still too wide, rising.
        widths: for marginals, every target's widest interval so far, by all workers.
    """

    ends: float
    limits: Limits
    sides: Side = Side.BOTH
    best: Interval = field(default_factory=Interval)
    width: float = 0.0
    share: float = 1.0
    targets: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    widths: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def remaining(self) -> float:
        return min(max(self.ends - clock(), 0.0), self.limits.remaining)


class Forecast(NamedTuple):
    """What a worker expects of its next step. It steers the time only, so a wrong one costs width, not truth.

    Attributes:
        seconds: the shortest turn that would give anything. No shorter one is offered.
        promise: the chance that the worker comes to lead on this model. Once it has given bounds, its
            measured gains count for more.
        to_finish: for a worker that ends with the exact answer, the seconds that it still needs, if it knows.
    """

    seconds: float = 0.0
    promise: float = SOMETIMES
    to_finish: float | None = None


class Worker(ABC):
    """A search that goes on in turns. It keeps what it has learnt between them, measured costs too.

    Turns start at a few milliseconds and grow about fourfold; the last takes all that is left. The
    constructor only takes note of its arguments: all real work belongs in a turn.
    """

    sides: ClassVar[Side] = Side.BOTH
    # Whether it leads only until the slower starters have begun, so that a first run must compile those too.
    is_stopgap: ClassVar[bool] = False
    # Set this when more time would give nothing more.
    finished = False

    def forecast(self, limits: Limits) -> Forecast:
        """Asked between all turns, so it has to be quick. `limits` are those of the whole run."""
        return Forecast()

    @abstractmethod
    def improve(self, turn: Turn) -> Iterable[Any] | None:
        """Do what fits in the turn, and yield what is found or keep it where the search looks.

        If even the cheapest useful step would take several times the turn, return at once: a longer one will
        come. `LimitReached` may be left to propagate.
        """
