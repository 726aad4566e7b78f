"""Allowances that no small model can show, on an arithmetic whose constants are made coarse.

Beside a rounding of a number near 1, an underflow near 1e-308 is lost, and so is a term of second order in u.
"""

import math

import numpy as np

from certify.check.bethe import trw
from certify.check.core.enclosure import enclose
from certify.check.core.witness import Witness
from certify.check.log_z import exact as sum_out
from certify.check.log_z.dense import quadratic as parabolas
from certify.check.log_z.statement import Reduction, prove
from certify.check.marginals import elimination
from certify.check.mean_field import ferromagnet, narrowing
from certify.check.mean_field import functional as tables
from solvers import FactorGraph, Ising
from tests.check.soundness.rounding.allowances import COARSE, LIMITS, SMALLEST, SPINS, TABLES, assert_covers


def test_quadratic_pays_for_an_underflow_in_each_entry_of_its_elimination(coarsely, paid):
    coarsely(parabolas, "TINY", prove, SPINS, "quadratic", LIMITS, order=range(3), points=np.ones(3))
    assert_covers(max(paid), 3 * 4 * COARSE)


def test_trw_pays_for_an_underflow_in_each_product(coarsely, paid):
    """Two messages are weighted, and so are a reply and two closing terms."""
    arrays = {"arcs": [0], "shares": [2**23], "weights": [2**24], "layers": [0, 1], "messages": [0, 0]}
    coarsely(trw, "TINY", prove, Ising([[0, 2], [2, 0]]), "trw", LIMITS, **arrays)
    assert_covers(paid[-1], 5 * COARSE)


def test_mean_field_pays_for_an_underflow_at_each_entry_of_a_table(coarsely, paid):
    coarsely(tables, "TINY", tables.value_of_tables, TABLES, np.ones(5))
    assert_covers(paid[-1], (6 + 2) * COARSE)


def test_the_box_of_mean_field_pays_for_an_underflow_at_each_neighbour(coarsely):
    box, _ = coarsely(narrowing, "TINY", narrowing.narrowed, Ising(SMALLEST * (1 - np.eye(3))), 1, LIMITS)
    assert_covers(box.upper, math.tanh(2 * COARSE))


def test_a_ferromagnet_pays_for_an_underflow_in_each_slope(coarsely):
    gap = coarsely(ferromagnet, "TINY", ferromagnet._gap, np.zeros(1), np.zeros(1), enclose([1.0]))
    assert_covers(gap, 3 * COARSE**2, COARSE)


def test_compensated_sums_pay_at_second_order(coarsely, paid_in_odds):
    model, second_order = FactorGraph([2], [((0,), [1e6, 0])] * 8, log=True), (8 * COARSE) ** 2 * 8e6
    (part,) = coarsely(sum_out, "gamma", Reduction, model, "sum-out", LIMITS, Witness(order=[0])).parts
    assert_covers(part.slack, second_order)
    in_odds = coarsely(elimination, "gamma", paid_in_odds, model, "elimination", order=[0], targets=[1])
    assert_covers(in_odds, 2 * second_order)
