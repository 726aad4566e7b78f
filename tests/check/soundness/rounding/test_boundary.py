"""The rounding of the rule `boundary`, by docs/proofs/boundary.md."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

import certify
from certify.check.core.interval import Interval
from certify.check.log_z.boundary import compression, rule, transfer
from certify.check.log_z.boundary.rule import RowSweep
from solvers import FactorGraph
from tests.check.soundness.rounding.allowances import EPSILON, LIMITS, assert_covers, exact, gamma, u, uniform

# The coarsest unit at which a small basis still passes for orthonormal.
UNIT = 2.0**-30
SITE, CELL = np.ones((1, 1, 1)), np.ones((1, 1, 1, 1))
# A step from one state to two, with a product of length 1.
SPLIT = np.array([0.6, 0.8]).reshape(1, 1, 2, 1)


@pytest.fixture
def coarse_gamma(monkeypatch):
    """A little above the unit that the tests count in, since they subtract numbers near 1."""
    monkeypatch.setattr(compression, "gamma", lambda roundings: roundings * UNIT * 1.0001)


def test_the_tails_stay_above_the_gram_matrix(coarse_gamma):
    first, _ = compression._multiplied([SITE] * 2, [CELL] * 2, None, LIMITS)
    assert_covers(first.tails**2 - 1, 2 * 8 * UNIT)


def test_a_basis_pays_for_both_of_its_products(coarse_gamma):
    site = compression._Site(SPLIT[0], np.ones(1), SPLIT[0, :, :, 0], terms=3)
    assert_covers(compression._orthogonalised([site], LIMITS)[2], (1 + 3) * UNIT, UNIT)


def test_a_truncation_pays_for_each_of_its_products(coarse_gamma):
    """Of the singular values 0.8 and 0.6, the smaller is dropped."""
    bases = [np.eye(2)[None], np.diag([0.8, 0.6])[:, :, None]]
    _, error = compression._truncated(bases, 1.0, 0.7, LIMITS)
    last, first = 1 + 7 * 0.6 + 0.8, 2 * math.sqrt(2) * 0.8 + 0.8
    assert_covers(error - 0.7 * math.sqrt(2), (last + first + 0.8) * UNIT)


def test_a_gram_matrix_that_rounding_could_hide_is_refused(monkeypatch):
    monkeypatch.setattr(compression, "gamma", lambda roundings: roundings * 2.0**-24)
    with pytest.raises(certify.Rejected, match="not orthonormal"):
        compression._require_no_stretch(np.eye(2))


def test_a_step_pays_for_a_poor_factorisation_and_for_its_tolerance(monkeypatch):
    monkeypatch.setattr(compression, "_factorised", lambda block: (block.copy(), np.full((1, 1), 0.9)))
    found = compression.advance([SITE], [SPLIT], None, 0.1, LIMITS)
    assert_covers(math.ldexp(found.error, found.exponent), 0.1, 0.1 * 0.9)
    assert math.ldexp(found.norm, found.exponent) >= 1


def test_the_envelope_and_its_scaling_round_up(calls):
    assert_covers(compression.envelope([CELL])[0] - 1, gamma(10))
    steps, step = calls(rule, "advance"), [uniform(0.1, 1).reshape(1, 1, -1, 1)]
    RowSweep([0.1], [1.0], [0], [SITE]).extend(step, 0.1, LIMITS, above=True)
    assert np.all(exact(steps[0].arguments[2][0]) >= exact(compression.envelope(step)[0]) * exact(0.1))


def test_an_error_that_underflows_still_counts():
    forward, backward = RowSweep([1e-200, 0], [1, 1], [0, 0], [SITE]), RowSweep([0], [1e-200], [0], [SITE])
    assert rule.log_relative_error(forward, backward) >= 2 * math.log(1e-200)


def test_the_result_pays_for_its_product_and_its_logs(paid):
    forward = RowSweep([0.0], [1.0], [40], [0.75 * SITE] + [SITE] * 9)
    rule.interval_of(SimpleNamespace(scale=Interval(0, 0)), forward, RowSweep.start(10))
    assert_covers(paid[-1], 2 * gamma(10), (EPSILON + 4 * u) * (40 * math.log(2) - math.log(0.75)))


def test_the_cells_pay_for_their_weights_and_their_scale(paid):
    """One cell holds the table, and the other leads to the row of holes."""
    model = FactorGraph([2], [((0,), [1, -2])], log=True, offset=50.0)
    transfer.transfer_of(model, np.zeros((1, 1), np.int64), np.zeros(2), LIMITS)
    assert_covers(paid[-1], gamma(1 + 4) * 2, 2 * 2 * EPSILON, u * 51)


def test_the_room_for_a_factorisation_does_not_grow_with_its_rows(calls):
    """LAPACK counts its workspace in 32 bits."""
    factorisations = calls(compression.lapack, "dgeqrf")
    compression._factorised(uniform(0, 1, (1000, 2)))
    assert factorisations[0].arguments[1] < 1000
