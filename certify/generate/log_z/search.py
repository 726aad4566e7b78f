"""The search for log Z: simplify the model, and let the methods compete on what is left."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from certify.check.core.interval import Interval
from certify.check.core.limits import Limits, clock
from certify.check.log_z.statement import RULES, Bound
from certify.generate.interrupts import until_stopped
from certify.generate.log_z.contest import LogZContest
from certify.generate.log_z.method import DEFAULT_METHODS
from certify.generate.scheduler.schedule import Bid, opening, turns
from certify.generate.scheduler.worker import Side, Turn
from certify.generate.simplify import Simplified, simplify
from solvers.models import Ising, Model
from solvers.numerics.arrays import Floats
from solvers.numerics.clock import start_up

# The rest holds the best proofs, and what other methods keep between their turns.
_MEMORY_FOR_A_TURN = 0.85
_HUB_DEGREE = 200


class LogZSearch:
    """Holds a certifiable answer from the start, so that the run may be cut at any moment."""

    def __init__(
        self,
        model: Model,
        limits: Limits,
        width: float | None,
        progress: Callable[[Interval, float], object] | None = None,
    ) -> None:
        self.model, self.limits, self.width, self.progress = model, limits, width, progress
        self.start = clock()
        # Assembling an answer is quick, and has to work after the deadline too.
        self.unhurried = limits.unhurried()
        self.state = Simplified([model]), [LogZContest(model, self.unhurried)]
        self.history: list[tuple[Interval, float]] = []

    @property
    def contests(self) -> list[LogZContest]:
        return self.state[1]

    def run(
        self,
        names: Sequence[str] = DEFAULT_METHODS,
        seed: int = 0,
        size: int | None = None,
        beliefs: Floats | None = None,
    ) -> None:
        """Search until the width is reached, the time is up or the user interrupts. `beliefs` are a start."""
        with until_stopped(self.limits):
            # Summing out belongs to `exact`: someone who asks for another method wants that method's bound.
            self._simplify(sum_out="exact" in names)
            if beliefs is not None:
                self._start_from(beliefs, seed)
            self.limits.require_time()
            if size is None:
                self._compete(names, seed)
            else:
                self._enter(names, seed)
                self._run_at_size(size)

    def _simplify(self, *, sum_out: bool) -> None:
        simplified = simplify(RULES, self.model, self.limits, sum_out=sum_out)
        self.state = simplified, [LogZContest(part, self.unhurried) for part in simplified.parts]
        self._report()

    def _start_from(self, beliefs: Floats, seed: int) -> None:
        """Summing a variable out or dropping it loses none of the weight that they give."""
        with start_up():
            from certify.generate.log_z.state import bound_from_beliefs

        for contest, own in zip(self.contests, self.state[0].carry(beliefs), strict=True):
            if not contest.settled:
                bound = bound_from_beliefs(contest.model, own, np.random.default_rng(seed), self.limits)
                if contest.offer("start", bound):
                    self._report()

    def _enter(self, names: Sequence[str], seed: int) -> None:
        for contest in self.contests:
            contest.enter(names, seed)

    def _compete(self, names: Sequence[str], seed: int) -> None:
        # The first method opens alone, so that a model which it settles never loads the others.
        self._enter(names[:1], seed)
        if not any(_has_hub(contest.model) for contest in self.contests):
            self._play(opening(self.contests, self.limits))
        if not self._reached() and self.limits.remaining > 0:
            self._enter(names[1:], seed)
            self._play(turns(self.contests, self.limits))

    def _play(self, bids: Iterable[Bid[LogZContest]]) -> None:
        if self._reached():
            return
        for_a_turn = replace(self.limits, memory=int(_MEMORY_FOR_A_TURN * self.limits.memory))
        for bid in bids:
            contest = bid.contest
            if bid.leads:
                contest.make_room(bid.entrant)
            turn = Turn(clock() + bid.seconds, for_a_turn, bid.sides, contest.interval, self._share(contest))
            for _ in contest.play(bid.entrant, turn):
                self._report()
                if self._reached():
                    return

    def _run_at_size(self, size: int) -> None:
        for contest in self.contests:
            for entrant in contest.entrants:
                if contest.take(entrant, entrant.worker.at_size(size, self.limits)):
                    self._report()
                entrant.worker.finished = True

    def _share(self, contest: LogZContest) -> float:
        """The part of the wanted width that falls to one contest."""
        total = sum(other.interval.width for other in self.contests)
        share = contest.interval.width / total if 0 < total < math.inf else 1 / len(self.contests)
        return (self.width or 0.0) * share

    def best(self) -> Bound:
        simplified, contests = self.state
        return simplified.assemble([contest.best() for contest in contests])

    def _report(self) -> None:
        claim = self.best().interval.claimable()
        self.history.append((claim, clock() - self.start))
        if self.progress:
            self.progress(*self.history[-1])

    def _reached(self) -> bool:
        return self.history[-1][0].width <= (self.width or 0.0)

    @property
    def exact(self) -> bool:
        """Whether only rounding is left of the width."""
        return all(contest.settled for contest in self.contests)

    def leaders(self, side: Side) -> str:
        unsettled = [contest for contest in self.contests if not contest.settled] or self.contests
        return "+".join(dict.fromkeys(contest.bounds[side][0] for contest in unsettled)) or "exact"

    def notes(self, *, named: bool) -> list[str]:
        """Who gave up, and which usual leaders had no part. Of `named` methods, all that do not apply."""
        unsettled = [contest for contest in self.contests if not contest.settled]
        if named:
            notes = [
                f"{name} does not apply: {why}" for c in self.contests for name, why in c.refusals.items()
            ]
        else:
            # A run that was stopped, or had all that it wanted, has ruled nobody out.
            judged = (
                [] if self.limits.interrupted.is_set() or (self.history and self._reached()) else unsettled
            )
            reasons = {name: why for contest in judged[::-1] for name, why in contest.ruled_out().items()}
            notes = [f"{name} usually leads, and was ruled out: {why}" for name, why in reasons.items()]
        return list(dict.fromkeys(notes + [note for contest in unsettled for note in contest.notes]))

    def by_method(self) -> dict[str, Interval]:
        simplified, contests = self.state
        names = dict.fromkeys(name for c in contests for name, own in c.reached.items() if own != Interval())
        return {
            name: simplified.assemble([contest.reached_by(name) for contest in contests]).interval.claimable()
            for name in names
        }


def _has_hub(model: Model) -> bool:
    """A hub may belong to a small layer, whose sum is many times quicker than elimination."""
    return isinstance(model, Ising) and np.bincount(np.append(model.i, model.j)).max(initial=0) > _HUB_DEGREE


def bound_log_z(model: Model, limits: Limits, width: float, seed: int = 0) -> tuple[Bound, bool]:
    """For other searches: a claimable bound within the time left, and whether only rounding remains in it."""
    if limits.interrupted.is_set():
        limits.require_time()
    # The caller needs the last tenth, to make something of the bound.
    search = LogZSearch(model, limits.within(0.9 * limits.remaining), width or None)
    search.run(seed=seed)
    interval, proof = search.best()
    claim = interval.claimable()
    return Bound(Interval(claim.lower, claim.upper), proof), search.exact or claim.width == 0
