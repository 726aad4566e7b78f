"""`ratio`: bound log Z with the default methods, once for each state of a target."""

import numpy as np

from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, Witness
from certify.check.marginals.box import Box
from certify.check.marginals.problem import Problem
from certify.check.marginals.reductions import box_of, clamped
from certify.generate.log_z.method import method_named
from certify.generate.log_z.search import bound_log_z
from certify.generate.marginals.route import Found, Route
from certify.generate.scheduler.worker import SELDOM, SOMETIMES, USUALLY, Forecast, Turn

# A search for log Z that is shorter than this proves next to nothing.
_LEAST_SECONDS, _SECONDS_AN_OUTCOME, _SECONDS_AN_ENTRY = 0.02, 2e-5, 2e-7
# With no more targets than this the route may come to lead, so it shows its widths even while they trail.
_FEW = 8
# The searches take this share of a turn, so that they still fit if the turn is all the time left.
_FILL = 0.97
# `boundary` needs up to this many times its first forecast, which is made before it has surveyed the model.
_SWEEP_MARGIN = 2.2


class Ratios(Route):
    """Takes the widest targets first, and gives each more time whenever it comes round again."""

    name = "ratio"

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        self._spent = np.zeros(problem.target_count)
        self._kept: dict[int, Proof] = {}
        self._promise = SOMETIMES
        # Whether a look at `boundary` is still to come, and the seconds that it would take for all targets.
        self._will_look = False
        self._to_sweep: float | None = None

    def expect(self, targets: int) -> None:
        self._will_look = targets <= _FEW and not method_named("boundary").obstacle(self.problem.model)

    def forecast(self, limits: Limits) -> Forecast:
        """A target has at least two states, and may take twice the turn."""
        if self._will_look:
            return Forecast(promise=USUALLY)
        return Forecast(self._least_seconds(), self._promise, self._to_sweep)

    def _least_seconds(self) -> float:
        problem = self.problem
        return (
            _LEAST_SECONDS
            + _SECONDS_AN_OUTCOME * problem.outcome_count
            + _SECONDS_AN_ENTRY * problem.model.entry_count
        )

    def improve(self, turn: Turn) -> None:
        self.require_tables(turn.limits, copies=3)
        problem = self.problem
        sizes = np.diff(problem.offsets)
        targets = turn.targets[np.isfinite(self._spent[turn.targets])]
        self.finished, self._promise = not len(targets), SOMETIMES if len(targets) <= _FEW else SELDOM
        if self._will_look:
            self._will_look, self._to_sweep = False, self._seconds_to_sweep(sizes[targets].sum(), turn.limits)
            return
        self._to_sweep = None
        least = self._least_seconds()
        fair = _FILL * turn.remaining / max(sizes[targets].sum(), 1)
        for target in targets[np.lexsort((-turn.widths[targets], self._spent[targets]))].tolist():
            seconds = max(least, fair, 2 * self._spent[target])
            if seconds * sizes[target] > min(2 * turn.remaining, turn.limits.remaining):
                return
            self._try(target, seconds, turn)

    def _seconds_to_sweep(self, outcomes: int, limits: Limits) -> float | None:
        """`boundary` is all but exact where it applies, and has no route of its own."""
        # Runs with many targets never come here, and need not load it.
        from certify.generate.log_z.boundary.method import Boundary

        each = Boundary(self.problem.model, self.rng).seconds_to_finish(limits)
        return each and float(_SWEEP_MARGIN * outcomes * each)

    def _try(self, target: int, seconds: float, turn: Turn) -> None:
        problem, seed = self.problem, int(self.rng.integers(2**32))
        outcomes = problem.outcomes(np.array([target]))
        runs = [
            bound_log_z(clamped(problem, target, outcome), turn.limits.within(seconds), 0.0, seed)
            for outcome in range(len(outcomes))
        ]
        self._spent[target] = np.inf if all(exact for _, exact in runs) else seconds
        box = box_of([bound.interval for bound, _ in runs]).claimable()
        old = self.found.box if self.found else Box.unknown(problem.outcome_count)
        bar = (old.upper - old.lower)[outcomes].max() if len(turn.targets) <= _FEW else turn.widths[target]
        if (box.upper - box.lower).max() < bar:
            self._kept[target] = Proof(
                "ratio", Witness(target=target), tuple(bound.proof for bound, _ in runs)
            )
            self.found = Found(old.updated(outcomes, box), tuple(self._kept.values()))
