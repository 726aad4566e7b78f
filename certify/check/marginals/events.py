"""The probability of an event given evidence. Both fix the states of some variables.

A proof of kind `chain` multiplies P(x₁ | evidence) · P(x₂ | evidence, x₁) · …, with a proof about marginals
for each factor. If some factor's condition is impossible, an earlier factor is 0 and so is the product.
Factors past the last child count as [0, 1].

A proof of kind `quotient` has two proofs about log Z, for the event with the evidence and for the evidence.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from certify.check.core.enclosure import enclose
from certify.check.core.interval import Interval
from certify.check.marginals.box import SMALLEST, Box, Undefined
from certify.check.marginals.problem import Problem
from solvers.models import FactorGraph, Model
from solvers.models.names import by_position

# (variable, state)
Assignment = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Event:
    """Each of `states` and `given` names a variable at most once."""

    states: Assignment
    given: Assignment = ()

    def conditioned(self, model: Model, steps: int) -> FactorGraph:
        """The stored model with the evidence and the first few of the event's states."""
        indicators = model.with_slack(0.0).given(by_position(self.given))
        return indicators.given(by_position(self.states[:steps]))

    def factor(self, problem: Problem, box: Box, step: int) -> Box:
        """The interval of the event's state at this step, from a box about the conditioned model."""
        variable, state = self.states[step]
        return box[problem.offsets[[variable]] + state]


def chained(event: Event, factors: Sequence[Box]) -> Box:
    product = Box(np.ones(1), np.ones(1)) if len(factors) == len(event.states) else Box.unknown(1)
    for factor in factors:
        product *= factor
    return replace(product, defined=any(factor.defined for factor in factors))


def quotient(both: Interval, evidence: Interval) -> Box:
    """From intervals on the log weights of the event with its evidence, and of the evidence."""
    if evidence.upper == -np.inf:
        raise Undefined("an event's evidence has probability 0, so its conditional probability is undefined")
    defined = max(both.lower, evidence.lower) > -np.inf
    if both.upper == -np.inf:
        return Box(np.zeros(1), np.zeros(1), defined)
    lower = (enclose([both.lower]) - evidence.upper).exp().lower
    upper = (enclose([both.upper]) - evidence.lower).exp().upper
    return Box(np.where(lower < SMALLEST, 0.0, lower), np.clip(upper, 2 * SMALLEST, 1.0), defined)
