"""Workers that compete on one part of a problem, and what more time for each is worth.

Worth is measured in nats: a turn is worth 1 if it is expected to divide the width by e. Widths fall about as
a power of the time, so a worker's *rate* is the nats that it gains for each nat of time.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from certify.check.core.errors import OutOfMemory, OutOfTime, Rejected
from certify.check.core.limits import Limits, clock
from certify.generate.scheduler.first_run import CURRENT, Postponed, hurried
from certify.generate.scheduler.worker import Forecast, Side, Turn, Worker

# The rate on one side of a worker that usually leads. It stands in until a worker has shown its own.
_USUAL_RATE = 0.35
# A rate is measured over this factor in time, which is two turns, since one turn may gain nothing by chance.
_RATE_SPAN = 8.0
# Rates fall as time goes on, so this share of the measured one is expected.
_EXPECTED = 0.7
# A worker that trails may keep up these multiples of its rate, with these chances.
_HOPES = {_EXPECTED: 0.6, 1.5: 0.25, 3.0: 0.03}
# A leader that has paused is still the best guess. No forecast is trusted to be worth more than the most.
_LEAST_WORTH, _MOST_WORTH = 0.02, 1.0
# A worker that returns within this share of its turn, and with nothing, has declined the turn.
_DECLINED = 0.25

WorkerT = TypeVar("WorkerT", bound=Worker)


class Mark(NamedTuple):
    """A worker's own score on one side, after it has spent this long in all."""

    seconds: float
    score: float


@dataclass(eq=False)
class Entrant(Generic[WorkerT]):
    """A worker and its record.

    Attributes:
        offered: its longest turn, as given or as taken.
        declined: the longest turn that it has declined.
        failures: how many turns it has used without a score to show.
        promise: as last forecast, or inf with an exact answer in sight. Once it has a score this does not
            fall, and if it is out without one this is 0.
        is_postponed: whether it was stopped so as not to compile its kernels.
    """

    name: str
    worker: WorkerT
    spent: float = 0.0
    offered: float = 0.0
    declined: float = 0.0
    failures: int = 0
    promise: float = 0.0
    is_postponed: bool = False
    marks: dict[Side, list[Mark]] = field(default_factory=dict)


class Contest(ABC, Generic[WorkerT]):
    """What the scheduler asks of a search. `notes` say which workers gave up, and why."""

    # The scores that are kept apart, each with its own leader.
    sides: tuple[Side, ...] = (Side.LOWER, Side.UPPER)
    # Errors that answer the question, and so end the search and not only a worker.
    verdicts: tuple[type[Exception], ...] = ()

    def __init__(self) -> None:
        self.entrants: list[Entrant[WorkerT]] = []
        self.notes: list[str] = []

    @property
    @abstractmethod
    def stake(self) -> float:
        """The width that is left to gain, for comparing contests. It is 0 once this one is settled."""

    @abstractmethod
    def take(self, entrant: Entrant, found: Any) -> bool:
        """Keep what a worker has yielded, and say whether it narrowed anything. None marks the turn's end."""

    @abstractmethod
    def score(self, entrant: Entrant, side: Side) -> float:
        """What the worker has reached by itself. More is better, and −inf is nothing."""

    @abstractmethod
    def deficit(self, score: float, side: Side) -> float:
        """By how many nats the width would grow if this score were the best."""

    @abstractmethod
    def renewed(self, worker: WorkerT) -> WorkerT:
        """A worker of the same kind that has done nothing yet."""

    def play(self, entrant: Entrant, turn: Turn) -> Iterator[None]:
        """Give a turn, and yield at each gain. A worker that lacks memory, or whose witness fails, is out."""
        began, given = clock(), turn.remaining
        try:
            for found in self._improve(entrant, replace(turn, limits=hurried(turn.limits))):
                if self.take(entrant, found):
                    yield
        except self.verdicts:
            raise
        except OutOfTime:
            pass
        except (OutOfMemory, MemoryError, Rejected) as error:
            entrant.worker.finished = True
            self.notes.append(f"{entrant.name} gave up: {str(error) or 'the machine ran out of memory'}")
        narrowed = self.take(entrant, None)
        self._record(entrant, turn.sides, given, clock() - began)
        if narrowed:
            yield

    def _improve(self, entrant: Entrant, turn: Turn) -> Iterator[Any]:
        """In a first run, the worker may be postponed. A search within its turn counts as part of it."""
        if (run := CURRENT.get()) is None or run.player:
            yield from entrant.worker.improve(turn) or ()
            return
        run.player = partial(self._standing, entrant)
        try:
            yield from entrant.worker.improve(turn) or ()
        except Postponed:
            entrant.worker.finished = entrant.is_postponed = True
        finally:
            run.player = None

    def _standing(self, entrant: Entrant) -> tuple[str, float | None]:
        return entrant.name, None if self._needs(entrant) else entrant.promise

    def _needs(self, entrant: Entrant) -> bool:
        """Whether on some side nobody promises as much. Of equals, the earlier or one with a score counts."""

        def outdoes(other: Entrant, side: Side) -> bool:
            if other is entrant or other.worker.is_stopgap or other.promise < entrant.promise:
                return False
            is_earlier = self.entrants.index(other) < self.entrants.index(entrant)
            may_score = side in other.worker.sides and not other.worker.finished
            is_first = is_earlier or other.promise > entrant.promise
            return (side in other.marks and not other.is_postponed) or (may_score and is_first)

        sides = (side for side in self.sides if side in entrant.worker.sides)
        return any(not any(outdoes(other, side) for other in self.entrants) for side in sides)

    def _recall(self) -> bool:
        """Let a postponed worker begin again if those that it gave way to have ended with nothing."""
        for entrant in self.entrants:
            if entrant.is_postponed and not entrant.marks and self._needs(entrant) and (run := CURRENT.get()):
                entrant.worker, entrant.is_postponed = self.renewed(entrant.worker), False
                entrant.declined = entrant.failures = 0
                run.marks.pop(entrant.name, None)
                return True
        return False

    def _record(self, entrant: Entrant, sides: Side, given: float, taken: float) -> None:
        entrant.spent += taken
        entrant.offered = max(entrant.offered, given, taken)
        worked, gained = taken > _DECLINED * given, False
        for side in self.sides:
            score, marks = self.score(entrant, side), entrant.marks.get(side, [])
            better = score > (marks[-1].score if marks else -math.inf)
            if better or (marks and worked and side in sides):
                entrant.marks[side] = [*marks, Mark(max(entrant.spent, 1e-6), score)]
            gained |= better
        if not (worked or gained):
            entrant.declined = max(entrant.declined, given)
        entrant.failures += worked and not entrant.marks

    def leader(self, side: Side) -> Entrant | None:
        scored = (entrant for entrant in self.entrants if side in entrant.marks)
        return max(scored, key=lambda entrant: entrant.marks[side][-1].score, default=None)

    def forecasts(self, limits: Limits) -> dict[Entrant, Forecast]:
        """Of the workers that can still use a turn."""
        left = limits.remaining
        going = (e for e in self.entrants if not e.worker.finished and e.declined < left)
        return {e: forecast for e in going if (forecast := e.worker.forecast(limits)).seconds <= left}

    def take_stock(self, limits: Limits) -> dict[Entrant, Forecast]:
        """The forecasts for the next turn, once any postponed worker that is now needed is back."""
        forecasts = self.forecasts(limits)
        for entrant in self.entrants:
            if entrant in forecasts:
                ends = forecasts[entrant].to_finish
                in_sight = ends is not None and ends <= limits.remaining
                promise = math.inf if in_sight else forecasts[entrant].promise
                entrant.promise = max(promise, entrant.promise) if entrant.marks else promise
            elif not (entrant.marks or entrant.is_postponed):
                entrant.promise = 0.0
        return self.forecasts(limits) if self._recall() else forecasts

    def worths(self, forecasts: dict[Entrant, Forecast], side: Side, seconds: float) -> dict[Entrant, float]:
        """What that much time is worth on one side: the leader's gain, and what others may gain beyond it."""

        def lead(entrant: Entrant, multiple: float) -> float:
            spent, score = entrant.marks[side][-1]
            rate = self._rate(entrant.marks[side], side, forecasts[entrant].promise)
            return multiple * rate * math.log1p(seconds / spent) - self.deficit(score, side)

        leader, worths = self.leader(side), {}
        bar = max(lead(leader, _EXPECTED), 0.0) if leader in forecasts else 0.0
        for entrant, forecast in forecasts.items():
            if side not in entrant.worker.sides:
                continue
            if entrant is leader:
                worths[entrant] = min(max(bar, _LEAST_WORTH), _MOST_WORTH)
            elif side in entrant.marks:
                worths[entrant] = sum(
                    chance * min(max(lead(entrant, multiple) - bar, 0.0), _MOST_WORTH)
                    for multiple, chance in _HOPES.items()
                )
            else:
                # One turn may go on setting up, and any number on working towards an exact answer.
                doubt = 0.5 ** max(entrant.failures - 1, 0) if forecast.to_finish is None else 1.0
                worths[entrant] = doubt * forecast.promise
            if len(entrant.marks.get(side, ())) == 1:
                # A first bound is mostly set-up, so it does little to shake a promise, strong or weak.
                worths[entrant] = min(max(worths[entrant], forecast.promise**2), forecast.promise)
        return worths

    def _rate(self, marks: list[Mark], side: Side, promise: float) -> float:
        """As measured, or as promised if that is more. The promise counts half as much with each mark."""
        now = marks[-1]
        then = next((mark for mark in marks[::-1] if _RATE_SPAN * mark.seconds <= now.seconds), marks[0])
        gain = self.deficit(then.score, side) - self.deficit(now.score, side)
        measured = gain / math.log(max(now.seconds / then.seconds, 2.0))
        return max(measured, _USUAL_RATE * math.sqrt(promise) * 0.5 ** (len(marks) - 1))
