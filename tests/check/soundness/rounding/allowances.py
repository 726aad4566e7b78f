"""The rounding model as the proof pages state it, and the small models that these tests share.

Actual errors are far below their worst case, so a comparison with the truth seldom notices a missing term.
Where it cannot, a test holds the rule to the allowance that its page in docs/proofs derives. The models'
numbers are near 1, so that every term is a visible share of its total.
"""

from fractions import Fraction

import numpy as np

from certify.check.core.limits import Limits
from solvers import FactorGraph, Ising

u, EPSILON, TINY, LIMITS = 2.0**-53, 2.0**-50, 2.0**-1022, Limits(threads=1)
SMALLEST, COARSE = 5e-324, 2.0**-10
J, h = np.array([[0, 0.5, -0.25], [0.5, 0, 0.75], [-0.25, 0.75, 0]]), np.array([0.5, -1.0, 0.25])
SPINS, J_SIZE, H_SIZE = Ising(J, h), 1.5, 1.75
FIELDS = np.array([0.5, -1.0, 2.0])
LOGS = np.array([[1.0, -2.0, 0.5], [3.0, 0.0, -1.0]])
TABLES = FactorGraph([2, 3], [((0, 1), LOGS), ((0,), [0.5, -1.0])], log=True)
TABLE_SIZES = np.array([3.0, 1.0])
DIRECTION = np.array([[0.5], [0.5], [-0.25]])
REACH = 1.25


def gamma(roundings):
    return roundings * u


def log_sum_error(terms, value):
    return gamma(terms + 800) + 64 * EPSILON + u * abs(value)


def spin_entropies(fields):
    return np.logaddexp(fields, -fields) - fields * np.tanh(fields)


def assert_covers(paid, *terms):
    assert np.all(paid >= sum(terms) * (1 - 1e-9))


def exact(values):
    return np.frompyfunc(Fraction, 1, 1)(np.asarray(values, float))


def assert_inside(box, values):
    assert np.all((exact(box.lower) <= values) & (values <= exact(box.upper)))


def assert_covers_exactly(paid, *terms):
    assert Fraction(paid) >= sum(map(Fraction, terms))


def uniform(low, high, shape=40):
    """Numbers whose sums and products round, some up and some down."""
    return np.random.default_rng(0).uniform(low, high, shape)
