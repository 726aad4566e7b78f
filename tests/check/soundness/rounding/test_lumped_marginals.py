"""The rounding of the rule `lumping` of marginals, by docs/proofs/lumped-marginals.md."""

from fractions import Fraction

import numpy as np

from certify.check.core.limits import Limits
from certify.check.log_z.lumping.rule import Ranked
from certify.check.marginals.box import Box
from certify.check.marginals.lumping.stages import Bag, StageTree, TreeWalk, packed
from solvers import FactorGraph
from tests.check.soundness.rounding.allowances import EPSILON, assert_covers, gamma, u
from tests.generate.marginals.test_lumped_passes import UNSUMMED, on_chain


def tabulated(side, totals, error):
    """One stage that reads a variable whose only table is 0, 1024."""
    ranked = Ranked(FactorGraph([2], [((0,), [0, 1024])], log=True), np.arange(1), np.ones(2, int), Limits())
    factor = packed(ranked.start(side, 8, 4, Limits(), 1), np.array([1]), Limits())
    bags = [factor, *(Bag(factor.tables[:0], factor.values, total, error) for total in totals)]
    tree = StageTree(*(np.array(row, np.int64) for row in ([0], [0, 0], [], [0, 1], [0], [0, 2])))
    (walk := TreeWalk(ranked, side, bags, tree, np.empty(16), 8)).obey(np.zeros(0, np.int32), Limits())
    return Fraction(walk.trail.entries[0])


def test_entries_move_outward_by_the_errors_of_the_bags_and_of_adding_them():
    for side, sign in ("lower", -1), ("upper", 1):
        assert_covers(sign * tabulated(side, [], 0.0), 5 * u * 1024)
        assert_covers(sign * tabulated(side, [2.0**40, -(2.0**40)], 0.0), u * 2**40, 5 * u * 1024)
        assert sign * tabulated(side, [0.0, 0.0], 0.5) >= 1 + Fraction(1, 2**10)


def test_a_conditional_pays_for_its_tables(calls):
    widenings, large = calls(Box, "widened"), 2.0**30
    on_chain(
        FactorGraph([3] * 3, [((0, 1), [0] * 9), ((1, 2), [0] * 8 + [large])], log=True),
        **UNSUMMED,
        surrounded=[0, 1],
    )
    exponential = EPSILON + 2 * 710 * u
    of_tables = (1 + 4) * u * large + u * large
    assert_covers(widenings[0].arguments[1], 4 * of_tables, 6 * exponential, 2 * gamma(2050))
