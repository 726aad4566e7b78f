"""The rounding of `counting`, `signed`, `barren`, `merge` and `soften`, by their pages in docs/proofs."""

import math

import numpy as np
import pytest
from flint import arb

from certify.check.core.enclosure import Enclosure, enclose
from certify.check.core.interval import Interval
from certify.check.core.witness import Proof, Witness
from certify.check.log_z import redundancy
from certify.check.log_z.counting import circuit, flows
from certify.check.log_z.counting import rule as counting
from certify.check.log_z.counting.formula import formula_of
from certify.check.log_z.signed import rule as signed
from certify.check.log_z.signed.tables import exact_table, longs
from certify.check.log_z.statement import Reduction, prove
from certify.check.log_z.zeros import Softening
from certify.check.marginals import nearby
from certify.check.marginals.box import Box
from certify.check.marginals.problem import Problem
from certify.check.marginals.statement import replay
from certify.generate.log_z.counting.method import Counting
from solvers import FactorGraph
from tests.check.soundness.rounding.allowances import (
    EPSILON,
    LIMITS,
    TABLE_SIZES,
    TABLES,
    assert_covers,
    exact,
    gamma,
    u,
    uniform,
)

SPIN = FactorGraph([2], [((0,), [1, 1])])
# A gate of one term that misses its table.
POOR_GATE = {"gates": [0], "terms": [1], "weights": [[1.1, 0], [1, 0]], "order": [0], "bits": 64}


def count_of(model):
    return Counting(model, np.random.default_rng(0)).at_size(10, LIMITS).proof.witness


def test_a_formula_pays_for_its_gaps_their_sums_and_its_offset():
    model = FactorGraph([2], [((0,), [0, -1]), ((0,), [1, -2])], log=True, offset=5.0)
    assert_covers(formula_of(model, LIMITS).error, 2 * u * (1 + 2), u * 4, u * 6)


def test_each_end_of_a_count_pays_for_the_formula_and_the_circuit(calls, paid):
    counter, totals = counting.replayed(TABLES, count_of(TABLES), LIMITS), calls(counting, "_total")
    counter.interval()
    for error, total in zip(paid[-2:], totals, strict=True):
        assert_covers(error, total.result[1], counter.formula.error)


def test_the_circuit_pays_for_each_operation():
    """Two free booleans: each is a sum of two weights, and then comes their product."""
    model = FactorGraph([2, 2], [((v,), [0, -1]) for v in range(2)], log=True)
    counter, one = counting.replayed(model, count_of(model), LIMITS), math.log1p(math.exp(-1))
    assert_covers(
        counting._total(counter.machine, True)[1], 2 * (2 * EPSILON + u * one), 3 * u * one, 2 * u * one
    )


def test_the_chances_of_a_count_pay_for_it_twice_and_for_each_choice(summed, paid_in_odds):
    counter, total = counting.replayed(TABLES, witness := count_of(TABLES), LIMITS), summed(flows)
    error, graph = flows.literal_chances(counter, LIMITS)[1], counter.machine.circuit
    of_count = 2 * (counter.formula.error + graph.logs[counter.root, 1].sum())
    choices = (len(counter.formula.weights) + 2) * (EPSILON + 750 * u)
    additions = graph.nodes[graph.filled[0] - 1, circuit.END]
    assert_covers(total(), flows.ratio_error(counter), choices, gamma(additions + 2))
    assert_covers(flows.ratio_error(counter), of_count)
    assert_covers(paid_in_odds(TABLES, "counting", **witness.arrays), 2 * error)


def test_a_chance_below_the_floor_of_a_count_is_still_held():
    model = FactorGraph([2], [((0,), [0, -700])], log=True)
    assert replay(Problem(model), Proof("counting", count_of(model)), LIMITS).lower[1] <= math.exp(-700)


def test_a_signed_sum_pays_for_its_tables_and_leaves_room_for_its_logs():
    plain = signed.SignedNetwork(TABLES, Witness(gates=[], terms=[], weights=np.zeros((0, 2))), LIMITS)
    assert_covers(plain.distance, 2 * u * TABLE_SIZES.sum(), 2 * EPSILON)
    assert_covers(signed.SignedNetwork(SPIN, Witness(**POOR_GATE), LIMITS).rounding, 4 * EPSILON)
    assert_covers(signed.rounding_of(enclose([10.0])), 4 * EPSILON * (10 + 64))


def test_a_gate_that_misses_its_table_is_paid_for():
    assert math.log(2) in prove(SPIN, "signed", LIMITS, **POOR_GATE).interval
    box = replay(Problem(SPIN), Proof("signed", Witness(**POOR_GATE)), LIMITS)
    assert np.all((box.lower <= 0.5) & (box.upper >= 0.5))


def test_a_long_integer_that_rounds_to_a_power_of_two(radii):
    errors = radii(signed)
    logs = signed.enclosed_logs(exact_table([0], longs([2**60 - 1]), -60))
    assert logs.lower.item() <= (1 - arb(2) ** -60).log()
    assert_covers(errors()[0], u)


@pytest.mark.parametrize("excess", [0.0, 0.1])
def test_a_barren_table_pays_for_its_rows_their_sums_and_the_offset(excess):
    model = FactorGraph(
        [2, 2], [((0, 1), 3 + excess * np.array([0, 0, 1, 1])), ((0,), [0, 1])], log=True, offset=5.0
    )
    (rest,), row = Reduction(model, "barren", LIMITS, Witness(factors=[0])).parts, 3 + math.log(2)
    assert_covers(rest.slack, excess / 2, gamma(2 * 2), 3 * EPSILON, 2 * u * 2 * row, u * (5 + row))


def test_an_entry_that_a_merge_loses_joins_the_slack():
    model = FactorGraph([2], [((0,), [1, 0]), ((0,), [2.0**-60, 0])], log=True)
    assert redundancy.merge(model, Witness(into=[0, 0]), LIMITS).parts[0].slack >= 2.0**-60


def test_the_gain_between_two_depths_is_rounded_down(calls):
    fills, differences = np.array([[-9.3], [-0.1]]), calls(Enclosure, "__sub__")
    Softening(SPIN, fills).allowed_share(Interval(0, 0), Interval(0, 0))
    assert exact(differences[1].arguments[1]) <= exact(fills[1]) - exact(fills[0])


def softened(box, distance=0.1):
    split = nearby.soften(Problem(SPIN), Witness(depths=[9, 1], distance=distance), LIMITS)
    return split.combine([box, Interval(-distance, 0)])


def test_softened_marginals_are_rounded_outward():
    chances = uniform(0.2, 0.8)
    box = softened(Box(chances, chances))
    assert np.all(exact(box.lower) <= exact(chances) - exact(0.1))
    assert np.all(exact(box.upper) >= exact(chances) + exact(0.1))


def test_softened_marginals_travel_if_their_child_has_room():
    """Just above the distance, a change in the odds grows without limit. So the child's room comes first."""
    chances = 0.1 + 10 ** uniform(-12, -1)
    claim = softened(Box(chances, chances, rounding=1e-13).claimable()).claimable()
    there = softened(Box(chances, chances).widened(2e-13))
    assert np.all((claim.lower <= there.lower) & (there.upper <= claim.upper))
