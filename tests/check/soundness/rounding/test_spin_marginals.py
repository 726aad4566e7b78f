"""The slack and rounding of the marginals' rules for Ising models, by docs/proofs/dense-marginals.md."""

import math

import numpy as np
import pytest

from certify.check.core.interval import Interval
from certify.check.core.witness import Proof, Witness
from certify.check.log_z.dense.covers import Cover
from certify.check.log_z.dense.quadratic import curvatures_at, eliminate
from certify.check.log_z.dense.residual import Residual
from certify.check.marginals import planar
from certify.check.marginals.box import Box
from certify.check.marginals.dense import callen, clamps, mixture, quadratic
from certify.check.marginals.dense.sums import RunningSums
from certify.check.marginals.problem import Problem
from certify.check.marginals.statement import replay
from solvers import Ising
from tests.check.soundness.rounding.allowances import (
    EPSILON,
    LIMITS,
    SPINS,
    J,
    assert_covers,
    assert_covers_exactly,
    exact,
    gamma,
    h,
    u,
    uniform,
)
from tests.check.soundness.rounding.test_planar import TRIANGLE
from tests.generate.marginals import dense_proofs, test_spin_laws

WEAK, PAIR, SLACK = Ising(J / 4, h), np.array([[0, 1]]), 0.0123


def converted_with_slack(model):
    """As if turning tables into couplings had cost that much."""
    vars(problem := Problem(model, PAIR))["spins"] = model.with_slack(SLACK)
    return problem


@pytest.mark.parametrize(
    "propose",
    [
        *(dense_proofs.atoms, dense_proofs.callen, dense_proofs.clamps, dense_proofs.layer),
        *(dense_proofs.mixture, dense_proofs.quadratic, test_spin_laws.griffiths),
    ],
)
def test_a_rule_pays_for_the_conversion_to_spins(calls, propose):
    problem = converted_with_slack(Ising(np.abs(J) / 4, np.abs(h)))
    proof, widenings = propose(problem, np.random.default_rng(0), True), calls(Box, "widened")
    replay(problem, proof, LIMITS)
    assert max(call.arguments[1] for call in widenings) >= 2 * SLACK


def test_the_mirror_pays_for_the_conversion_there_and_back(calls):
    widenings = calls(Box, "widened")
    replay(converted_with_slack(Ising(J)), Proof("mirror", Witness(), (Proof("best", Witness()),)), LIMITS)
    assert sum(call.arguments[1] for call in widenings) >= 4 * SLACK


def test_planar_marginals_pay_for_the_conversion_and_the_stored_couplings(calls):
    problem, widenings = converted_with_slack(Ising(J)), calls(Box, "widened")
    planar.bound(problem, witness := Witness(**TRIANGLE, targets=[0, 0, 0, 1]), LIMITS)
    distance = planar.Pfaffians(problem.spins, witness, LIMITS).distance
    assert_covers_exactly(widenings[-1].arguments[1] / 2, distance, SLACK)


def weak_couplings(matrix):
    return callen.WeakCouplings(matrix, Witness(**dense_proofs._weak(matrix, None, True)), LIMITS)


def test_the_gap_of_weak_couplings_is_rounded_down(calls):
    eigenvalues = calls(callen, "eigenvalue_by_factor")
    for scale in uniform(0.01, 0.5, 20):
        gap = weak_couplings(scale * J)._gap
        assert_covers_exactly(1, gap, *(call.result.upper for call in eigenvalues[-2:]))


def test_the_proxies_of_the_variances_pay_for_their_products(calls):
    eigenvalues, matrix = calls(callen, "eigenvalue_by_factor"), J / 4
    weak = weak_couplings(matrix)
    shifted = matrix @ matrix + eigenvalues[1].result.upper * matrix
    proxies = (matrix**2 + matrix * shifted + shifted**2 / weak._gap).sum(axis=1)
    assert_covers((weak._proxies - weak.noise) / proxies - 1, 8 * (3**0.5 + 2) * gamma(2 * 3 + 8))


def test_a_round_that_says_nothing_is_rounded_up():
    """So near the widest span, a round's own error passes what the range of a spin allows."""
    matrix = J * 0.97 / np.ptp(np.linalg.eigvalsh(J))
    means = next(weak_couplings(matrix).rounds(uniform(-0.2, 0.2, (20, 3))))
    assert np.all(exact(means.radii) >= 1 + exact(np.abs(means.centres)))
    assert np.all(means.distances[:, 0] >= np.linalg.norm(means.radii, axis=1) * (1 + gamma(16)))


def test_the_ends_of_callens_balls_are_rounded_outward():
    centres, radii = uniform(0.3, 0.7), uniform(0, 0.01)
    lower, upper = map(exact, callen._ends(centres, radii))
    assert np.all((lower <= exact(centres) - exact(radii)) & (exact(centres) + exact(radii) <= upper))


def test_a_field_that_clamping_loses_joins_the_slack():
    assert clamps.with_spins_fixed(Ising.from_edges([], [], [], [1, 2.0**-60]), [0, 1], 3).slack >= 2.0**-60


def test_frechets_bound_is_rounded_down():
    for odds in uniform(2, 4, 10):
        sums = [Interval(0, 0), Interval(odds, odds)] * 2
        box = clamps.ratios(Problem(WEAK, PAIR), np.arange(2), sums)
        assert_covers_exactly(box.lower[1], -box.lower[3], 1, box.lower[-1], 4 * u)


def test_an_average_pays_for_its_weights():
    largest = mixture._largest_average(np.ones(1), np.ones(1), 0.0, np.zeros((1, 1)), 1.0)
    assert_covers(largest, gamma(2 + 2048), 2 * EPSILON)


def test_a_mixture_rounds_its_averages_outward_and_pays_for_its_tiles(calls):
    proof = dense_proofs.mixture(problem := Problem(WEAK), np.random.default_rng(0), True)
    averages, boxes, totals = (calls(mixture, name) for name in ("_largest_average", "joined", "total_error"))
    covers, fields = calls(Cover, "waiting_for"), calls(Residual, "field_error")
    replay(problem, proof, LIMITS)
    assert np.all(
        (boxes[0].result.lower < -averages[0].result) & (averages[1].result < boxes[0].result.upper)
    )
    assert_covers(math.fsum(totals[-1].arguments), covers[-1].result.frame.width, 4 * fields[-1].result)


def halving():
    """The last spin is summed out, and the first two are summed exactly."""

    def eliminator(block):
        return eliminate(block, curvatures_at(np.ones(len(block))), LIMITS), np.ones(len(block))

    return quadratic.Halving(Problem(SPINS), np.arange(2), np.arange(3)[::-1], eliminator, LIMITS)


def test_a_halving_hands_on_every_error(calls, summed):
    forms, total = calls(quadratic, "upper_form"), summed(quadratic)
    steps, sums = (calls(quadratic.Halving, name) for name in ("_summed_out", "_sum_exactly"))
    found = halving()
    (matrix, constant, added), handed = steps[0].result, sums[0].arguments[-1]
    assert_covers(total(0), *map(np.sum, forms[0].result[2]), u * abs(constant), u * np.abs(matrix).sum() / 2)
    assert_covers(handed, added, u * abs(constant))
    found._sum_exactly(*sums[0].arguments[1:-1], 1e-3)
    assert found.error >= 1e-3


def test_the_box_of_a_halving_pays_its_error_and_rules_nothing_out():
    found = halving()
    found.uppers[0], found.uppers[1], found.error = np.diag([-1e4, 0]), math.log(0.5), 0.1
    box = found.box(0.0)
    assert box.lower[0] == 0 < box.upper[0] and box.upper[2] >= 0.5 * math.exp(0.1)


def test_running_sums_leave_room_for_their_logs():
    box = RunningSums((1, 1)).box(np.array([0, 2]), np.ones(2), 0.0)
    assert_covers(box.rounding, 800 * EPSILON, 2 * (gamma(816) + 2 * EPSILON))
