"""The rounding of the rule `planar`, by docs/proofs/planar.md."""

import math

import numpy as np
import pytest
from flint import arb

from certify.check.core.enclosure import Enclosure
from certify.check.core.interval import Interval
from certify.check.core.witness import Witness
from certify.check.log_z.planar import rule
from certify.check.log_z.planar.rule import JOIN, Pfaffians
from solvers import Ising
from tests.check.soundness.rounding.allowances import (
    COARSE,
    EPSILON,
    LIMITS,
    SPINS,
    TINY,
    J,
    assert_covers,
    h,
    u,
)

OF_A_COUPLING = EPSILON + 4 * u
TRIANGLE = {
    "joined": [0, 0, 0],
    "rotation": np.argsort(np.column_stack([SPINS.i, SPINS.j]).ravel()),
    "merges": [0, 1, JOIN, 2, JOIN, 3, JOIN],
    "shifts": [0.1],
    "precise": 0,
}


def triangle(fields=None):
    return Pfaffians(Ising(J, fields), Witness(**TRIANGLE), LIMITS)


def whole_graph(**changes):
    """What an elimination leaves, with a Pfaffian of 1 unless that is changed."""
    regions = triangle().products(0, 0.0, False, LIMITS)[-1:].copy()
    for name, value in ({"high": 1, "low": 0, "exponent": 0, "errors": 0.1, "squares": 2} | changes).items():
        regions[name] = value
    return regions


@pytest.mark.parametrize("fields", [0 * h, h])
def test_log_z_pays_for_dropped_fields_and_twice_for_each_coupling(calls, fields):
    widenings, pfaffians = calls(Interval, "widened"), triangle(fields)
    interval = pfaffians.log_z(Enclosure(np.zeros(1), np.ones(1)))
    assert_covers(widenings[-1].arguments[1], np.abs(fields).sum(), 2 * 3 * OF_A_COUPLING)
    assert_covers(interval.rounding, 64 * u * (1 + 3))


def test_an_elimination_pays_for_its_vertices_its_pivots_and_its_steps():
    """A row of a vertex of degree d starts with an error of 2du. A lone edge is one pivot, with no step."""
    arrays = {"joined": [0, 0], "rotation": [0, 1], "merges": [0, 1, JOIN, 2, JOIN]}
    edge = Pfaffians(Ising([[0, 1], [1, 0]]), Witness(**arrays), LIMITS).products(0, 0.5, False, LIMITS)[-1]
    assert_covers(edge["errors"], 2 * 2 * u)
    assert math.ldexp(edge["high"], int(edge["exponent"])) >= (0.5**2 + 1) * (1 + 6 * u)
    assert_covers(triangle().products(0, 0.0, False, LIMITS)[-1]["errors"], 6 * 2 * 2 * u, 6 * u)


def test_the_error_of_a_pfaffian_follows_its_formula():
    """It is ‖E‖·√(D/2) / s, here with ‖E‖² = 2, s = 1 and D = e^(2·0.2) times the determinant."""
    assert triangle().log_error(whole_graph(), whole_graph(), 1.0) >= 0.2
    assert triangle().log_error(whole_graph(), whole_graph(high=0), 1.0) >= math.log(TINY) / 2


def test_a_sum_pays_for_its_pfaffians_errors_and_for_underflow(coarsely):
    sums = triangle().log_sums([whole_graph()], [np.log([0.1])])
    assert sums.lower <= math.log(0.9) and math.log(1.1) <= sums.upper
    sums = coarsely(rule, "TINY", triangle().log_sums, [whole_graph()], [np.array([-99.0])])
    assert sums.upper >= math.log1p(32 * COARSE)


def test_a_sum_in_balls_is_rounded_outward():
    """A triangle has two even subgraphs."""
    pfaffians = triangle()
    truth = (1 + math.prod(arb(high) + low for high, low in pfaffians._weights[::2].tolist())).log()
    sums = rule.replayed_sums(pfaffians, Witness(**TRIANGLE, bits=256), LIMITS, None, slice(-1, None))
    assert sums.lower.item() <= truth <= sums.upper.item()
