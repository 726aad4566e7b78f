"""The one assumption of the rounding model, tested against Arb."""

import math

import numba
import numpy as np
import pytest
from flint import arb, ctx

from solvers.numerics import elementary, lanes
from solvers.numerics.lane_functions import lane_exp
from solvers.numerics.rounding import FUNCTION_ERROR, TINY

RANDOM = np.random.default_rng(0)
SMALL = 10.0 ** RANDOM.uniform(-320, 0, 500)
UNIT_RANGE = np.concatenate([RANDOM.random(2000), SMALL, 1 - 10.0 ** RANDOM.uniform(-15, 0, 500), [0.0]])
EXPONENTS = np.concatenate([RANDOM.uniform(-760, 709, 1500), UNIT_RANGE, -UNIT_RANGE, [-708.4, -708.39]])
POSITIVE = np.concatenate([10.0 ** RANDOM.uniform(-323, 308, 1500), RANDOM.uniform(0.5, 2, 2000), 1 + SMALL])
ARGUMENTS = {
    "exp": EXPONENTS,
    "expm1": EXPONENTS,
    "log": POSITIVE,
    "log1p": np.concatenate([UNIT_RANGE, -UNIT_RANGE, POSITIVE]),
    "tanh": np.concatenate([UNIT_RANGE, RANDOM.uniform(-25, 25, 1000)]),
    "atanh": np.concatenate([UNIT_RANGE, -UNIT_RANGE]),
}


def assert_accurate(name, arguments, values):
    with ctx.workprec(200):
        for argument, value in zip(arguments, values, strict=True):
            truth = getattr(arb(float(argument)), name)()
            assert abs(truth - float(value)) <= FUNCTION_ERROR * abs(truth) + TINY, argument


def compiled(function, arguments):
    scalar = numba.njit(lambda x: function(x))
    return [scalar(x) for x in arguments]


@pytest.mark.parametrize("name", ARGUMENTS)
def test_library_functions(name):
    arguments, scalar = ARGUMENTS[name], getattr(math, name)
    assert_accurate(name, arguments, getattr(np, name)(arguments))
    assert_accurate(name, arguments, map(scalar, arguments))
    assert_accurate(name, arguments, compiled(scalar, arguments))


@pytest.mark.parametrize(
    ("name", "arguments"), [("exp", EXPONENTS), ("log", POSITIVE), ("log1p", UNIT_RANGE)]
)
def test_our_own_functions(name, arguments):
    assert_accurate(name, arguments, compiled(getattr(elementary, name), arguments))


def test_the_exponential_in_lanes():
    arguments = EXPONENTS[(EXPONENTS >= -700) & (EXPONENTS <= 0)]
    function = numba.njit(lambda x: lanes.largest(lane_exp(lanes.spread(x))))
    assert_accurate("exp", arguments, map(function, arguments))
    assert function(0.0) == 1 and function(-math.inf) == function(-700.0)


def test_zero_and_minus_infinity_map_to_each_other():
    assert compiled(elementary.exp, [-math.inf, -1e300, 0.0]) == [0, 0, 1]
    assert elementary.logs_of(np.array([0.0, 1.0])).tolist() == [-math.inf, 0]
