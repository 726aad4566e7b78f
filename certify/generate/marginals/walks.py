"""`walk-tree`: deepen every target's tree in passes, each sized to fill its turn."""

import math
from dataclasses import replace

import numpy as np

from certify.check.core.errors import OutOfTime
from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Proof, Witness
from certify.check.marginals import walk_tree, weitz
from certify.check.marginals.box import Box
from certify.check.marginals.problem import Problem
from certify.check.marginals.walks import MOST_LEVEL, Walker
from certify.generate.marginals.route import Found, Route
from certify.generate.scheduler.worker import SELDOM, USUALLY, Forecast, Turn
from solvers.numerics.arrays import Integers

_SECONDS_TO_PREPARE_AN_ENTRY = 1e-7
# With more states than this, a step is so slow that the trees stay shallow.
_FEW_STATES = 8
# The fewest targets on which a new level is timed.
_SAMPLE = 32
# One rise of the level aims at no more than this factor in cost.
_MOST_GROWTH = 16.0
# A level's cost never rises faster than the limit on its steps.
_STEEPEST = math.log(2) / 2
# While overheads hide the walk's own cost, it seems not to grow at all. So a step stays within this many
# levels.
_MOST_RISE = 10
# A pass over all targets is sized for this share of the turn.
_FILL = 0.85
# A sample is given up after this many times what is left of the turn, and these seconds more.
_OVERRUN, _GRACE = 4.0, 0.05


class Walks(Route):
    """A pass makes the earlier ones useless, so the level is first raised on a sample of the targets."""

    name = "walk-tree"
    is_stopgap = True

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        self._walker: Walker | None = None
        self._promise = USUALLY if problem.model.cardinalities.max(initial=0) <= _FEW_STATES else SELDOM
        self._levels = np.zeros(problem.target_count, np.int64)
        # The level in use, the seconds that it takes for one target, and the log of their growth in a level.
        self._level, self._cost, self._slope = 0, 1e-7, _STEEPEST
        self._pending = np.zeros(0, np.int64)

    def forecast(self, limits: Limits) -> Forecast:
        entries = self.problem.model.entry_count if self._walker is None else 0
        return Forecast(_SECONDS_TO_PREPARE_AN_ENTRY * entries, self._promise)

    def improve(self, turn: Turn) -> None:
        if self._walker is None and not self._prepare(turn):
            return
        self._pending = self._pending[np.isin(self._pending, turn.targets, kind="table")]
        if not len(self._pending) or self._cost * len(turn.targets) < turn.remaining / 2:
            self._deepen(turn)
            self._pending = turn.targets[np.argsort(-turn.widths[turn.targets].round(2), kind="stable")]
        while len(self._pending) and turn.remaining > 0:
            size = max(int(min(turn.remaining / 2, 0.5) / self._cost), 4 * turn.limits.threads)
            self._run(np.sort(self._pending[:size]), turn)
            self._pending = self._pending[size:]
        self.finished = self._level == MOST_LEVEL and not len(self._pending)

    def _prepare(self, turn: Turn) -> bool:
        model = self.problem.model
        if weitz.applies(model):
            self._walker = weitz.Weitz(self.problem, turn.limits)
        elif walk_tree.applies(model):
            self._walker = walk_tree.WalkTree(self.problem, turn.limits)
        self.finished = self._walker is None
        return not self.finished

    def _deepen(self, turn: Turn) -> None:
        """Go up at least one level, and on while a pass over all targets would still fit in the turn."""
        first = True
        while self._level < MOST_LEVEL:
            room = _FILL * turn.remaining / (self._cost * len(turn.targets))
            rise = int(math.log(min(max(room, 1.0), _MOST_GROWTH)) / self._slope)
            if not (rise or first):
                return
            rise, before, first = min(max(rise, 1), _MOST_RISE, MOST_LEVEL - self._level), self._cost, False
            size = min(max(_SAMPLE, int(1e-3 / before), len(turn.targets) // 100), len(turn.targets))
            self._try_rise(rise, np.sort(self.rng.choice(turn.targets, size, replace=False)), turn)
            self._slope = float(np.clip(math.log(self._cost / before) / rise, self._slope / 2, _STEEPEST))
            self._slope = max(self._slope, _STEEPEST / 16)

    def _try_rise(self, rise: int, sample: Integers, turn: Turn) -> None:
        """A step costs the cube of the number of states, so a level can take far longer than was forecast."""
        began, limits = clock(), turn.limits.within(_OVERRUN * turn.remaining + _GRACE)
        self._level += rise
        try:
            self._run(sample, replace(turn, limits=limits))
        except OutOfTime:
            self._level, self._cost = self._level - rise, (clock() - began) / len(sample)
            raise

    def _run(self, targets: Integers, turn: Turn) -> None:
        """Walk at the present level, and keep each target's narrower result."""
        assert self._walker is not None
        targets = targets[self._levels[targets] < self._level]
        if not len(targets):
            return
        problem, began = self.problem, clock()
        box = self._walker.bound_targets(targets, np.full(len(targets), self._level), turn.limits).claimable()
        self._cost = (clock() - began) / len(targets)
        old = self.found.box if self.found else Box.unknown(problem.outcome_count)
        outcomes, offsets = problem.outcomes(targets), problem.offsets_among(targets)
        better = box.widths(offsets) <= old[outcomes].widths(offsets)
        taken = np.repeat(better, np.diff(offsets))
        self.found = Found(old.updated(outcomes[taken], box[taken]), (self._proof(targets[better]),))

    def _proof(self, deepened: Integers) -> Proof:
        assert self._walker is not None
        self._levels[deepened] = self._level
        return Proof(self._walker.kind, Witness(levels=self._levels.astype(np.int16)))
