"""`planar`: all couplings' correlations in a model on the plane or the torus."""

import numpy as np

from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, Witness
from certify.check.marginals.planar import edges_of
from certify.check.marginals.problem import Problem
from certify.generate.log_z.planar.method import Planar, joined_fields
from certify.generate.marginals.route import Route
from certify.generate.scheduler.worker import Forecast, Turn
from solvers.models import is_ising

# The pass down and the probes, in times the search for log Z.
_COST = 4


class PlanarRoute(Route):
    """The search for log Z finds the drawing, the shifts and the precision."""

    name = "planar"

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        self.finished = not is_ising(problem.model) or bool(Planar.obstacle(problem.spins))
        if not self.finished:
            self._method = Planar(problem.spins, rng)
            self._reached = edges_of(problem, np.asarray(joined_fields(problem.spins))) >= 0
            self.finished = not self._reached.any()

    @property
    def solved(self) -> bool:
        return self.finished and self.found is not None

    def forecast(self, limits: Limits) -> Forecast:
        seconds, promise, to_finish = self._method.forecast(limits)
        return (
            Forecast(seconds, promise) if to_finish is None else Forecast(seconds, promise, _COST * seconds)
        )

    def improve(self, turn: Turn) -> None:
        targets = turn.targets[self._reached[turn.targets]]
        for bound in self._method.improve(turn) if len(targets) else ():
            if bound.interval.width < 1:
                witness = Witness(**bound.proof.witness.arrays, targets=self.flags(targets))
                self.add(Proof("planar", witness), turn.limits)
            if self._method.needs_balls:  # This rule has no balls.
                break
        self.finished = self._method.finished or self._method.needs_balls or not len(targets)
