"""The rounding of `regions`, `triangles` and `sphere`, by docs/proofs/cold.md."""

import math

import numpy as np
import pytest

from certify.check.core.witness import Witness
from certify.check.log_z.dense import regions, sphere
from certify.check.log_z.dense.triangles import Triangles
from certify.check.log_z.statement import prove
from solvers import Ising
from tests.check.soundness.rounding.allowances import (
    COARSE,
    EPSILON,
    H_SIZE,
    J_SIZE,
    LIMITS,
    SPINS,
    assert_covers,
    gamma,
    log_sum_error,
)

MULTIPLIER = 0.1
# Its corners are two spins and the spin that is +1, so it changes a coupling, two fields and the offset.
TRIANGLE = {"corners": [[0, 1, 3]], "negated": [[0, 0, 0]], "multipliers": [MULTIPLIER]}
SPHERE = Witness(**TRIANGLE, order=range(3), points=np.ones(3))


def test_a_region_pays_for_its_terms_its_entropies_and_the_sum(paid, coarsely):
    value = prove(SPINS, "regions", LIMITS, means=[[127, 0, -50]]).interval.lower
    assert_covers(
        max(paid), gamma(2 * 3 + 16) * (J_SIZE + H_SIZE + 3), 3 * 2 * EPSILON, log_sum_error(1, value)
    )
    coarsely(regions, "TINY", prove, SPINS, "regions", LIMITS, means=[[127, 0, -50]])
    assert_covers(max(paid), 4 * 3**2 * COARSE)


@pytest.mark.parametrize(("field", "offset"), [(1.0, 0.0), (0.0, 1.0)])
def test_a_multiplier_that_a_sum_loses_joins_the_slack(field, offset):
    triangle = Triangles.of(Witness(**TRIANGLE | {"multipliers": [2.0**-60]}), 3)
    assert (
        triangle.added_to(Ising.from_edges([], [], [], [field, 0, 0], offset=offset), LIMITS).slack
        >= 2.0**-60
    )


def test_a_node_pays_for_the_raised_model_the_bound_and_its_own_sum(calls, summed, paid):
    eliminations, bounds, total = calls(sphere, "eliminated"), calls(sphere, "upper_values"), summed(sphere)
    sphere.Sphere(SPINS, SPHERE, LIMITS)
    raised, sizes = eliminations[0].arguments[0], np.abs(eliminations[0].result[2]).sum(axis=1)
    largest_sum = (sizes + math.tanh(1) * sizes**2 + 2).sum() + 4 * MULTIPLIER + 300
    own = (gamma(8 * 3 + 2 + 16) + 8 * EPSILON) * largest_sum
    assert raised.slack > 0
    assert_covers(min(total(), max(paid)), raised.slack, bounds[0].result[1], own)


def test_both_sums_of_a_search_pay_for_their_additions_and_underflows(paid, coarsely):
    search = sphere.Sphere(SPINS, SPHERE, LIMITS)
    search.searched(30.0, LIMITS)
    assert_covers(min(paid[-2:]), gamma(2 * search.nodes + 4 * 256), 1000 * EPSILON)
    # At this depth the unit is the root's weight, which no sum exceeds.
    fine, coarse = search.searched(0.0, LIMITS), coarsely(sphere, "TINY", search.searched, 0.0, LIMITS)
    assert_covers(coarse.upper - fine.upper, math.log1p(2 * search.nodes * COARSE))
