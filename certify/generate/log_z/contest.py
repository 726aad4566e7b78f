"""The methods at work on one part of a model, and the best bound on each side."""

import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

import numpy as np

from certify.check.core.errors import OutOfMemory
from certify.check.core.interval import Interval
from certify.check.core.limits import Limits
from certify.check.log_z.statement import Bound, Reduction, prove
from certify.generate.log_z.method import Method, method_named
from certify.generate.log_z.softened import SoftModel, has_zeros, softened
from certify.generate.scheduler.contest import Contest, Entrant
from certify.generate.scheduler.worker import USUALLY, Side, score
from solvers.models import Model

# What a method may hold between its turns, and the share of the memory up to which that does not matter.
_BYTES_HELD_AN_ENTRY, _NEGLIGIBLE_MEMORY = 250, 0.05
# With no finite bound on the other side, the best is guessed to be off by this share of its gain, and a nat.
_GUESSED_ERROR = 0.1


class LogZContest(Contest[Method]):
    """`reached` has each method's own interval, and `refusals` the reasons why others did not enter."""

    def __init__(self, model: Model, limits: Limits) -> None:
        super().__init__()
        self.model, self.limits = model, limits
        self.trivial = prove(model, "trivial", limits)
        self.bounds = dict.fromkeys(Side.BOTH, ("trivial" if model.variable_count else "exact", self.trivial))
        self.interval = self.trivial.interval
        self.reached: dict[str, Interval] = defaultdict(Interval)
        self.refusals: dict[str, str] = {}

    def enter(self, names: Iterable[str], seed: int) -> None:
        if not self.model.variable_count or (self.entrants and self.settled):
            return
        for name in names:
            method = method_named(name)
            obstacle = method.obstacle(self.model)
            if obstacle and self._positive is not None:
                method, obstacle = softened(method), method.obstacle(self._positive)
            if obstacle:
                self.refusals[name] = obstacle
            else:
                self.entrants.append(Entrant(name, method(self.model, np.random.default_rng(seed))))

    @cached_property
    def _positive(self) -> Model | None:
        """For a model with zeros: what a method would see of it once they are softened."""
        with suppress(OutOfMemory):
            return SoftModel(self.model, 1.0, self.limits).model if has_zeros(self.model) else None
        return None

    @property
    def settled(self) -> bool:
        """Whether only rounding is left of the width."""
        coarse = {entrant.name for entrant in self.entrants if entrant.worker.is_coarse}
        if any(name in coarse for name, _ in self.bounds.values()):
            return False
        return self.interval.width <= 4 * (self.interval.rounding + self.model.slack)

    @property
    def stake(self) -> float:
        return 0.0 if self.settled else self.interval.width

    def take(self, entrant: Entrant, found: Bound | None) -> bool:
        return found is not None and self.offer(entrant.name, found)

    def offer(self, name: str, found: Bound) -> bool:
        self.reached[name] &= found.interval
        claim = found.interval.claimable()
        better = {
            side: (name, found)
            for side, (_, best) in self.bounds.items()
            if score(claim, side) > score(best.interval.claimable(), side) or claim.upper == -math.inf
        }
        self.bounds = self.bounds | better
        self.interval = self.bounds[Side.LOWER][1].interval & self.bounds[Side.UPPER][1].interval
        return bool(better)

    def score(self, entrant: Entrant, side: Side) -> float:
        return score(self.reached.get(entrant.name, Interval()), side)

    def deficit(self, own: float, side: Side) -> float:
        best, width = score(self.interval, side), self.interval.width
        if width == math.inf:
            gain = best - score(self.trivial.interval, side)
            width = 1 + _GUESSED_ERROR * (gain if math.isfinite(gain) else 0.0)
        return math.log1p(max(best - own, 0.0) / width)

    def renewed(self, worker: Method) -> Method:
        return type(worker)(self.model, worker.rng)

    def make_room(self, player: Entrant) -> None:
        """On a model so large that what methods hold between turns matters, those that trail forget it."""
        if _BYTES_HELD_AN_ENTRY * self.model.entry_count <= _NEGLIGIBLE_MEMORY * self.limits.memory:
            return
        keep = {player, *map(self.leader, self.sides)}
        for entrant in self.entrants:
            if entrant.marks and entrant not in keep:
                old = entrant.worker
                entrant.worker = self.renewed(old)
                entrant.worker.finished, entrant.worker.is_coarse = old.finished, old.is_coarse

    def best(self) -> Bound:
        lower, upper = self.bounds[Side.LOWER][1], self.bounds[Side.UPPER][1]
        return (
            lower if lower is upper else Reduction(self.model, "best", self.limits).conclude([lower, upper])
        )

    def reached_by(self, name: str) -> Bound:
        """What one method proved, for display: its proof is not kept."""
        return self.trivial._replace(interval=self.trivial.interval & self.reached.get(name, Interval()))

    def waiting(self) -> list[Entrant[Method]]:
        """The methods that usually lead on such a model, and have had too little time for a first bound."""
        untried = (e for e in self.entrants if not (e.marks or e.failures or e.worker.finished))
        return [entrant for entrant in untried if entrant.worker.promise(self.model) >= USUALLY]

    def ruled_out(self) -> dict[str, str]:
        """The methods that usually lead on such a model and took no part, each with the reason."""
        usual = (name for name in self.refusals if method_named(name).promise(self.model) >= USUALLY)
        return {name: self.refusals[name] for name in usual} | {
            entrant.name: f"its first step needs about {entrant.worker.forecast(self.limits).seconds:.2g} s"
            for entrant in self.waiting()
        }
