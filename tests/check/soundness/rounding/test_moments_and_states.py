"""The slack and rounding of `moments` and `most-probable`, by their pages in docs/proofs."""

import math

import numpy as np
import pytest

from certify.check.core.interval import Interval
from certify.check.core.witness import Witness
from certify.check.moments import observable as sums
from certify.check.moments.observable import Observable, Quantity
from certify.check.moments.statement import RULES, MomentBounds, Observed
from certify.check.most_probable import dual, levels
from certify.check.most_probable.statement import log_weight
from solvers import FactorGraph, Ising, scaled
from tests.check.soundness.rounding.allowances import (
    EPSILON,
    H_SIZE,
    J_SIZE,
    LIMITS,
    SPINS,
    TABLE_SIZES,
    TABLES,
    assert_covers,
    assert_covers_exactly,
    exact,
    gamma,
    u,
    uniform,
)


@pytest.mark.parametrize("slack", [0.0, 0.1])
def test_an_energy_pays_for_the_slack_and_two_roundings_a_term(slack):
    energy = Observable.energy(SPINS.with_slack(slack), 0.5)
    assert_covers(energy.terms.slack, slack / 0.5, 2 * u * (J_SIZE + H_SIZE) / 0.5)


def test_a_tilt_adds_its_roundings_to_a_large_slack():
    other = FactorGraph([2, 3], [((1,), [0, 1, 2])], log=True)
    model = scaled(TABLES, 2.0**-10).with_slack(1.0)
    for terms in TABLES, other:
        assert sums.tilted(model, Observable(Quantity.TERMS, terms), 1e-3).slack > 1
    # Joining spins rounds the slack up once for the offsets, and once more for the fields.
    faint = Ising.from_edges([], [], [], [1e-3])
    assert_covers_exactly(sums._joined(faint.with_slack(1.0), faint).slack, math.nextafter(1, 2), u * 2e-3)


def test_moments_pay_for_the_slack_of_the_model_and_of_the_terms():
    slack, error, terms = 0.01, 0.001, Observable.magnetisation(SPINS).terms
    subject = Observed(SPINS.with_slack(slack), Observable(Quantity.TERMS, terms.with_slack(error)))
    found = RULES.paid(subject, MomentBounds(Interval(0, 0), Interval(0, 0), Interval(1, 1)))
    assert found.log_z.upper >= slack
    assert_covers(found.mean.upper, math.expm1(2 * slack), error)
    assert_covers(math.sqrt(found.variance.upper), math.exp(slack), error)


def test_a_claim_on_moments_has_room_for_another_machine():
    assert_covers(MomentBounds(*[Interval(1, 1)] * 3).claimable().mean.upper - 1, 16 * EPSILON)


def test_the_dual_pays_for_its_factors_its_variables_and_its_total(paid):
    """All three places in a scope send ±1. The first variable has two factors, and the second one."""
    layout = dual.DualLayout.of(TABLES, LIMITS)
    total = dual.ceilings_of(TABLES, layout, (-1.0) ** np.arange(7)).overall.upper
    of_messages = gamma(2 + 2 + 1) + gamma(2 + 1 + 2)
    assert_covers(paid[-1], gamma(np.array([2, 1])) @ TABLE_SIZES, of_messages, u * total)


@pytest.mark.parametrize("offset", [0.0, 1e6])
def test_the_ceiling_of_a_state_is_rounded_up(offset):
    losses = np.append(0, uniform(1, 1000, 200))
    model = FactorGraph([len(losses)], [((0,), -losses)], log=True, offset=offset)
    overall, by_state = dual.ceilings_of(model, dual.DualLayout.of(model, LIMITS), 0 * losses)
    assert np.all(exact(by_state) >= exact(overall.upper) - exact(losses) * exact(1 - gamma(1 + 3)))


def test_levels_pay_for_their_depths_and_for_what_they_miss(summed):
    total, model = summed(levels), FactorGraph([3], [((0,), [0, -1, -3])], log=True)
    levels.levels(model, Witness(step=1.0), LIMITS)
    assert_covers(total(), 3 * u)
    assert levels.levels(model, Witness(step=1.01), LIMITS).combine([Interval(upper=-0.5)]).upper >= -1


def test_the_weight_of_a_state_pays_the_slack():
    assert log_weight(TABLES.with_slack(0.1), np.zeros(2, np.int64)).lower <= 1.5 - 0.1
