"""The odds of an outcome, from its conditionals and from bounds on the weights of what they are given.

Let L(y) ≤ w(y) ≤ U(y) for the states y of some *held* variables, let f(y) be the probability of an outcome
given y, and g(y) = 1 − f(y). The odds of the outcome are Σwf / Σwg. They are at most λ if Σ w·(f − λg) ≤ 0
for the worst w, which is U where f > λg and L elsewhere.

If the target itself is held, f is 0 or 1, and this is U(outcome) / L(other outcomes). Holding only variables
around it draws f towards its mean, and the interval narrows in proportion: errors that the target can hardly
feel then hardly count.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from certify.check.marginals.box import Box
from certify.check.marginals.problem import Problem
from solvers.numerics.arrays import Floats
from solvers.numerics.compiled import routine
from solvers.numerics.elementary import exp
from solvers.numerics.lanes import LANES, larger, load, multiply_add, spread, total, with_sign
from solvers.numerics.rounding import FUNCTION_ERROR, UNIT, gamma

# The most terms in a conditional's sum.
MOST_CODES = 2**10
# The relative error of exp(a − b − c), for b ≥ a and c ≥ 0, where it does not underflow.
_EXP_ERROR = FUNCTION_ERROR + 2 * 710 * UNIT
# This covers all that underflow can take from a sum of weights, none of which is above 1.
_LOST = 2.0**-900
_MOST_TRIES = 30
# Each try aims this share of the way gained so far past the best guess, so that few are needed.
_OVERSHOOT = 0.005


class Odds(NamedTuple):
    """The rows of `ends` bound the odds for and against each outcome, to within each target's e^±`errors`."""

    ends: Floats
    errors: Floats

    @classmethod
    def unknown(cls, problem: Problem) -> "Odds":
        return cls(np.full((2, problem.outcome_count), np.inf), np.zeros(problem.target_count))

    def box(self) -> Box:
        """It has no `rounding`, since the kernels give the same bits on every machine."""
        error = float(self.errors.max(initial=0.0))
        return replace(Box.of_odds(self.ends[1], 1 / self.ends[0]).widened(error), defined=True)


def error_in_odds(window_error: float, terms: int) -> float:
    """The relative errors of a weight and of a conditional, once in the numerator and once below it.

    A weight is a sum of that many terms, and the log weights behind a conditional are within `window_error`.
    """
    of_weight = _EXP_ERROR + gamma(terms)
    of_conditional = 2 * window_error + 2 * _EXP_ERROR + gamma(2 * MOST_CODES + 2)
    return (2 * (of_weight + of_conditional) + UNIT) * (1 + 2.0**-10)


@routine
def normalise(logs: Floats, peaks: Floats, sums: Floats) -> None:
    """Turn each column of log weights into probabilities. `peaks` and `sums` are room for a row each."""
    columns = len(peaks)
    for k in range(columns):
        peaks[k], sums[k] = -np.inf, 0.0
    for stage in range(3):
        for start in range(0, len(logs), columns):
            row = logs[start:]
            if stage == 0:
                for k in range(columns):
                    peaks[k] = max(peaks[k], row[k])
            elif stage == 1:
                for k in range(columns):
                    row[k] = exp(row[k] - peaks[k])
                    sums[k] += row[k]
            else:
                for k in range(columns):
                    row[k] /= sums[k]


@routine
def most_odds(lower: Floats, upper: Floats, inside: Floats, outside: Floats) -> float:
    """An upper bound on Σ w·inside / Σ w·outside, for any w from `lower` to `upper`.

    A fused multiply-add has the sign of its exact result, so the worst w is chosen exactly. Each sum takes
    under len/8 + 4 roundings, and the test's own arithmetic five more.
    """
    bound, first, margin = 0.0, 0.0, 1 + (len(upper) // 2 + 16) * UNIT
    for attempt in range(_MOST_TRIES):
        above, below, half = spread(0.0), spread(0.0), spread(0.5)
        for k in range(0, len(upper), LANES):
            gain, loss = load(inside, k), load(outside, k)
            gains = with_sign(half, multiply_add(loss, spread(-bound), gain)) + half
            worst = larger(load(lower, k), load(upper, k) * gains)
            above, below = multiply_add(worst, gain, above), multiply_add(worst, loss, below)
        if not total(below) > 2 * _LOST:
            break
        needed = (total(above) + _LOST) / (total(below) - _LOST) * margin
        if needed <= bound:
            return bound
        first = first if attempt else needed
        bound = needed + _OVERSHOOT * max(needed - first, 0.0)
    return np.inf
