"""The rounding of the rule `paused`, by docs/proofs/paused-marginals.md."""

from fractions import Fraction

import numba
import numpy as np

from certify.check.core.limits import Limits
from certify.check.log_z.truncation import frontier
from certify.check.log_z.truncation.state import new_machine
from certify.check.marginals import odds, paused
from certify.check.marginals.box import Box
from solvers import FactorGraph, Ising
from tests.check.soundness.programs import CHAIN, read_from, stages_for
from tests.check.soundness.rounding.allowances import EPSILON, assert_covers, assert_covers_exactly, gamma, u

EXPONENTIAL = EPSILON + 2 * 710 * u


def test_reading_pays_for_the_weights_and_the_conditionals(calls):
    widenings = calls(Box, "widened")
    read_from(CHAIN)
    of_weight, of_conditional = EXPONENTIAL + gamma(4), 2 * 2.0**-34 + 2 * EXPONENTIAL + gamma(2050)
    assert_covers(widenings[0].arguments[1], 2 * of_weight, 2 * of_conditional)
    assert_covers(
        odds.error_in_odds(0.0, 4) / (1 + 2.0**-10), 2 * of_weight, 2 * (of_conditional - 2.0**-33), u
    )


def test_the_gap_between_the_sides_covers_both_slacks(calls):
    scalings = calls(paused, "exponentials")
    flat = FactorGraph([2, 2], [((1,), [1, 1])])
    read_from(flat, **stages_for(flat, [[0]], 1, ()))
    # Summing out the free spin pays one series on each side, and each error counts twice.
    assert_covers(scalings[0].arguments[2], 2 * 2 * 2.0**-34)


def test_the_gap_between_the_sides_is_rounded_up(calls):
    tables, scalings = calls(frontier.PausedPass, "table"), calls(paused, "exponentials")
    read_from(Ising.from_edges(CHAIN.i, CHAIN.j, 0.3, CHAIN.h))
    (_, low, below), (_, high, above) = (call.result for call in tables)
    peaks = -scalings[0].arguments[1], scalings[1].arguments[1]
    assert_covers_exactly(scalings[0].arguments[2], *peaks, high, -low, below, above)


def test_a_frontier_adds_its_errors_to_the_slack_that_it_was_given():
    graph = FactorGraph([2], [((), [1e-3])], log=True, offset=3e5).with_slack(1.0)
    arguments = np.zeros(0, np.int64), np.zeros((1, 8), np.int8), new_machine(0, 1, 2**8, 2**4)
    slack = frontier.PausedPass(frontier.Frontier.of(graph, 1), *arguments).frontier(Limits()).tables.slack
    assert Fraction(slack) >= 1 + Fraction(u * 3e5) * (1 + Fraction(1, 2**10))


def test_the_largest_odds_pay_for_their_sums():
    most_odds = numba.njit(lambda ones: odds.most_odds(ones, ones, ones, ones))  # Only kernels call it.
    assert_covers(most_odds(np.ones(8)) - 1, (8 // 2 + 16) * u)
