"""The widest box of likely states that can be contracted exactly, and a bound on the weight outside it."""

import math
from typing import NamedTuple

import numpy as np

from certify.check.core.limits import Limits
from certify.check.core.witness import Witness
from certify.check.log_z.cases import LEAST_REWARD, rewarded
from certify.check.log_z.statement import Bound, Reduction
from certify.generate.log_z.buckets.climbers import Weighted
from certify.generate.log_z.contraction.method import summed_exactly
from certify.generate.scheduler.worker import Side
from solvers.models import FactorGraph
from solvers.numerics.arrays import Flags

# A tail bound is tried only if the upper bound's beliefs expect fewer states than this to be outside the box.
_MOST_OUTSIDE = 0.1
# Caps −log of the expected number outside, from which the first reward is guessed.
_LARGEST_GUESS = 40.0
# Tightening passes for each reward, and the failed attempts and all attempts after which the search ends.
_PASSES, _MOST_MISSES, _MOST_ATTEMPTS = 4, 3, 10
# The first reward is this share of that guess, and each later one at most about this factor above the best.
_FIRST_REWARD, _REWARD_GROWTH = 0.4, 1.4


class SolvedBox(NamedTuple):
    """`inner` bounds the model on the box, and `lower` the whole model."""

    kept: Flags
    inner: Bound
    lower: Bound


def solve_box(
    model: FactorGraph, kept: Flags, ends: float, rng: np.random.Generator, limits: Limits
) -> SolvedBox | None:
    """None if `summed_exactly` gives nothing."""
    reduction = None if kept.all() else Reduction(model, "restrict", limits, Witness(kept=kept))
    if (inner := summed_exactly(reduction.parts[0] if reduction else model, ends, rng, limits)) is None:
        return None
    return SolvedBox(kept, inner, reduction.conclude([inner]) if reduction else inner)


class Tail:
    """Searches for the best reward: there the rewarded model expects about one state outside the box.

    Every attempt goes on from the best witness so far, at first that of the plain upper bound.
    """

    def __init__(self, upper: Weighted, box: SolvedBox) -> None:
        assert upper.best is not None
        self._upper, self._box, self._witness = upper, box, upper.best.proof.witness
        outside = upper.beliefs()[~box.kept].sum()
        self.promising = bool(outside < _MOST_OUTSIDE) and not box.kept.all()
        self._reward, self._ceiling = (
            _FIRST_REWARD * min(-math.log(outside + 1e-300), _LARGEST_GUESS),
            math.inf,
        )
        self._best, self._best_reward = upper.best.interval.upper, 0.0
        self._attempts = self._misses = 0

    @property
    def finished(self) -> bool:
        return self._misses >= _MOST_MISSES or self._attempts >= _MOST_ATTEMPTS

    def attempt(self, ends: float, limits: Limits) -> Bound:
        upper, box, reward = self._upper, self._box, max(self._reward, LEAST_REWARD)
        climber = Weighted(rewarded(upper.model.with_slack(0.0), box.kept, reward), Side.UPPER, upper.rng)
        climber.resume(self._witness, ends, limits, _PASSES)
        assert climber.best is not None
        witness = Witness(kept=box.kept, reward=reward)
        bound = Reduction(upper.model, "tail", limits, witness).conclude([box.inner, climber.best])
        if better := bound.interval.upper < self._best:
            self._best, self._best_reward = bound.interval.upper, reward
            self._witness = climber.best.proof.witness
        self._attempts, self._misses = self._attempts + 1, self._misses + (not better)
        if not better or climber.beliefs()[~box.kept].sum() > 1:
            self._ceiling = reward
        # As the tree is tightened, rewards that were too large may come to pay.
        self._ceiling = max(self._ceiling, 1.2 * self._best_reward)
        self._reward = min(_REWARD_GROWTH * self._best_reward + 1, (self._best_reward + self._ceiling) / 2)
        return bound
