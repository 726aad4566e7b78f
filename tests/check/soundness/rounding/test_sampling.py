"""The rounding of draws and of the intervals that they give, by docs/proofs/sampling.md."""

import math

import numpy as np
import pytest

from certify.check.core.interval import Interval
from certify.check.core.witness import Proof, Witness
from certify.check.marginals.box import Box
from certify.check.marginals.events import Event
from certify.check.marginals.problem import Problem
from certify.check.moments.observable import Observable, Quantity
from certify.check.sampling import (
    conditionals,
    confidence,
    leaves,
    log_z,
    logic,
    marginals,
    moments,
    sampler,
    spins,
    weighing,
)
from certify.check.sampling.conditionals import Conditionals
from certify.check.sampling.draws import GRAIN, MOST_SURPRISE, Proposal, log_chance_error
from certify.generate.log_z.buckets.climbers import Weighted
from certify.generate.scheduler.worker import Side
from solvers import FactorGraph, Ising
from solvers.models import to_factor_graph
from tests.check.soundness.rounding.allowances import (
    COARSE,
    EPSILON,
    H_SIZE,
    J_SIZE,
    LIMITS,
    SPINS,
    TABLE_SIZES,
    TABLES,
    TINY,
    J,
    assert_covers,
    assert_covers_exactly,
    exact,
    gamma,
    h,
    u,
)
from tests.check.soundness.rounding.test_logic import count_of

SLACK, SEED = 0.0123, np.random.SeedSequence(0)
PARABOLAS = Proof("quadratic", Witness(order=range(3), points=np.ones(3)))


def spin_sampler(slack=SLACK):
    return sampler.Sampler(SPINS.with_slack(slack), PARABOLAS, LIMITS)


def test_conditionals_pay_for_their_tables_and_for_the_likeliest_state(summed):
    """Both tables go to the first variable, which has two states."""
    total, found = summed(conditionals), Conditionals.of_buckets(TABLES, np.arange(1))
    assert_covers(found.errors, 2 * (gamma(2 + 2) * TABLE_SIZES.sum() + EPSILON + gamma(2 + 2)))
    assert_covers(min(found.excess, total()), found.errors, 2 * 2 * (found.errors + 2 * GRAIN * 2))
    assert_covers(log_chance_error(10), gamma(10 + 3200), 12 * u * MOST_SURPRISE * 10)


def test_a_variable_with_no_possible_state_has_chances_of_zero():
    blankets, chances = (
        Conditionals.of_blankets(FactorGraph([2, 2], [((0, 1), [0, 1, 0, 1])])),
        np.ones((2, 8)),
    )
    blankets.fill_chances(0, 1, np.zeros((2, 8), np.int8), chances)
    assert not chances.any()


def test_a_mini_bucket_raises_its_ceiling_by_the_excess(calls):
    (climber := Weighted(TABLES, Side.UPPER, np.random.default_rng(0))).run_at(8, LIMITS, passes=1)
    bounds, made = calls(leaves, "conclude"), calls(Conditionals, "__init__")
    ceiling = leaves.mini_bucket(TABLES, climber.best.proof.witness, LIMITS).ceiling
    assert_covers_exactly(ceiling, bounds[0].result.upper, made[0].arguments[0].excess)


def test_a_count_raises_its_ceiling_by_its_error_and_each_shortfall(calls, summed):
    witness, counts, total = count_of(TABLES), calls(logic, "replayed"), summed(logic)
    ceiling, counter = logic.counting(TABLES, witness, LIMITS).ceiling, counts[0].result
    of_count = 2 * counter.machine.circuit.logs[counter.root, 1].sum()
    booleans = len(counter.formula.weights) // 2
    logs = counter.machine.circuit.logs[: 3 * booleans + counter.machine.circuit.filled[0], 0]
    assert_covers(
        total(), of_count, booleans * 4 * (4 * EPSILON + 2 * GRAIN + u * (np.abs(logs).max() + 750))
    )
    assert_covers_exactly(ceiling, counter.interval().upper, total() * (1 + 2.0**-10))


def test_a_barren_table_pays_for_summing_out_its_own_variables(calls):
    made = calls(Conditionals, "__init__")
    lift = logic.barren(FactorGraph([2, 2], [((0, 1), [1, 0, 0, 0])], log=True), Witness(factors=[0]), LIMITS)
    assert_covers(
        lift.distance, made[0].arguments[0].excess, 4 * 4 * (2 * EPSILON + gamma(2) * (1 + math.log(4)))
    )


def test_spins_pay_for_their_fields_and_their_chances(summed, coarsely):
    fields, total = spins.blanket_fields(SPINS), summed(spins)
    assert_covers(fields.errors(), gamma(2 * 2 + 2) * (np.abs(h) + 3 * np.abs(J).sum(axis=1)))
    ceiling = spins.spin_proposal(fields, Interval(upper=3.3)).ceiling
    assert_covers(total(0), 2 * fields.errors().sum(), 3 * (4 * EPSILON + 6 * GRAIN))
    assert_covers_exactly(ceiling, 3.3, total(0) * (1 + 2.0**-10))
    assert_covers(coarsely(spins, "TINY", fields.errors), 6 * COARSE)


@pytest.mark.parametrize("as_tables", [False, True])
def test_a_log_weight_pays_for_its_terms_and_their_compensated_sum(coarsely, as_tables):
    model = Ising.from_edges(SPINS.i, SPINS.j, SPINS.J, h, offset=2.0)
    size, rows = J_SIZE + H_SIZE + 2, 1 if as_tables else 3
    of_terms = gamma(8) * size if as_tables else spins.energy_fields(model).errors().sum()
    weigher = weighing.Weigher(model := to_factor_graph(model) if as_tables else model)
    assert weigher.magnitude >= size
    assert_covers(weigher.error, of_terms, u * size)
    if not as_tables:
        assert_covers(
            coarsely(weighing, "gamma", weighing.Weigher, model).error, ((rows + 1) * COARSE) ** 2 * size
        )


def test_a_source_pays_for_the_slack_and_for_each_part_of_a_weight(summed):
    total = summed(sampler)
    source = sampler.DrawSource(SPINS.with_slack(SLACK), Proposal(None, 3.3, 1e-14, 0.0, 0, floor=1.0))
    sizes = J_SIZE + H_SIZE + 3 * MOST_SURPRISE + 3.3
    assert_covers(
        total(), 1e-14, weighing.Weigher(SPINS).error, 4 * u * (sizes + (J_SIZE + H_SIZE) / 1024), EPSILON
    )
    assert_covers_exactly(source.error, total() * (1 + 2.0**-10), SLACK)
    assert_covers_exactly(source.ceiling, 3.3, total() * (1 + 2.0**-10))
    assert source.known.upper >= 3.3 + SLACK


def test_a_sampler_pays_for_the_slack_of_every_node():
    assert spin_sampler().distance >= 2 * SLACK
    above = sampler.Sampler(SPINS.with_slack(SLACK), Proof("ising", Witness(), (PARABOLAS,)), LIMITS)
    assert above.log_z([Interval(1, 1)]).upper >= 1 + SLACK


def test_the_sums_of_draws_pay_for_their_additions_and_underflows(radii):
    errors = radii(confidence)
    confidence.mean_bounds(np.tile([50.0, 0.0], (5, 1)), 100, 0.1, 1)
    assert_covers(np.array(errors()), np.array([gamma(108) * 50, 100 * TINY]))


def test_an_interval_on_log_z_pays_for_the_cut_and_the_source(radii):
    source = spin_sampler().sources[0]
    trial, errors = log_z.SourceTrial(source, 64, 0.0, SEED), radii(log_z)
    trial.tally.extend(LIMITS, 64)
    trial.interval(0.1, 1)
    assert_covers(np.array(errors()), np.array([750 * u + EPSILON, source.error]))


def test_annealed_weights_are_rounded_down(calls):
    runs, trial = (
        calls(log_z, "annealed_weights"),
        log_z.AnnealingTrial(SPINS, np.arange(2.0), 4, SEED, LIMITS),
    )
    trial.tally.extend(LIMITS, 1)
    assert np.all(
        exact(trial.tally.so_far[1]) <= exact(runs[0].result.log_weights) - exact(runs[0].result.error)
    )


@pytest.mark.parametrize("slack", [0.0, SLACK])
def test_the_chance_of_a_state_pays_for_its_blanket_and_the_slack(slack):
    of_spins = 2 * spins.blanket_fields(SPINS).errors().max() + 4 * EPSILON
    for model, own in (SPINS, of_spins), (TABLES, Conditionals.of_blankets(TABLES).errors.max()):
        assert_covers(marginals._StateChances(model.with_slack(slack)).error, own, 2 * slack)


def test_sampled_marginals_pay_for_the_samplers_distance(radii):
    source, errors = spin_sampler(), radii(marginals)
    problem = Problem(source.model, np.array([[0, 1]]))
    trial = marginals.MarginalTrial(source, 0, problem, [Event(((0, 0),), ((1, 0),))], SEED)
    trial.tally.extend(LIMITS, 1)
    trial.boxes(Box.unknown(problem.outcome_count), Box.unknown(1), 0.1)
    of_states, *others = errors()
    assert_covers(of_states, source.distance, 2 * SLACK)
    assert len(others) == 2 and all(error >= source.distance for error in others)


def test_clipping_minds_the_slack_of_the_terms():
    terms = Observable.magnetisation(SPINS).terms
    assert moments.Clipping(0.0, 3.01).loss(Observable(Quantity.TERMS, terms), 0.0) == 0
    assert moments.Clipping(0.0, 3.01).loss(Observable(Quantity.TERMS, terms.with_slack(0.1)), 0.0) > 0


def test_sampled_moments_pay_for_their_values_the_distance_and_the_tails(radii, summed, coarsely):
    source, total, errors = spin_sampler(0.0), summed(moments), radii(moments)
    observable = Observable.magnetisation(SPINS)
    clipping = moments.Clipping(0.0, 2.0, 1.0, [5.0, 5.0])
    trial = moments.MomentTrial(source, 0, observable, clipping, SEED)
    trial.tally.extend(LIMITS, 1)
    known = [Interval(3, 3), Interval(), Interval()]
    trial.intervals(known, 0.1)
    assert_covers(total(), 2 * weighing.Weigher(observable.terms).error / 2.0, 8 * u, source.distance)
    assert_covers(errors()[-1], clipping.loss(observable, 3.0) / 2.0)
    coarsely(moments, "TINY", trial.intervals, known, 0.1)
    assert total() >= COARSE
