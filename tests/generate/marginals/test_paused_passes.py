"""Marginals from paused passes: against Arb with tables forced small, and against exact sums on lattices."""

from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import certify
import solvers
from certify.check.core.limits import Limits
from certify.check.log_z.truncation.frontier import Frontier, PausedPass
from certify.check.log_z.truncation.state import SIDES, new_machine
from certify.check.marginals.problem import Problem
from certify.check.marginals.statement import replay
from certify.generate.log_z.truncation.pace import Pace, PassBudget
from certify.generate.log_z.truncation.passes import Style, planned
from certify.generate.log_z.truncation.planner import new_planner
from certify.generate.marginals.paused.trees import Grain
from solvers.families import lattice, normal, uniform
from tests.campaign.stopping import ticking
from tests.generate.log_z.battery.cases import FAMILIES, case
from tests.generate.marginals.paused_proofs import LIMITS, found_with, paused
from tests.generate.marginals.test_marginals_battery import EXTREME, checked, setting
from tests.generate.marginals.truth import Truth
from tests.support import mutated_proof, reloaded

POSITIVE = [
    name for name in FAMILIES if not Problem(FAMILIES[name](np.random.default_rng(0))).graph.has_zeros
]
GLASS = lattice((12, 12), uniform(-0.8, 0.8), normal(0, 0.3))


def assert_holds_exact(model, box, pairs=None):
    exact = certify.marginals(model, pairs=pairs, methods=["exact"], time=600).box
    assert np.all(box.lower <= exact.upper) and np.all(exact.lower <= box.upper)


@pytest.mark.parametrize("family", POSITIVE)
def test_the_rule_holds_the_truth_and_is_tight_and_survives_alteration(family):
    for seed in range(2):
        (problem, truth), rng = setting(family, seed), np.random.default_rng(seed)
        if not problem.target_count or problem.graph.has_zeros:
            continue
        for _ in range(3):
            checked(problem, truth, partial := paused(problem, rng, full=False))
        for _ in range(8):
            with suppress(certify.Rejected, certify.LimitReached):
                checked(problem, truth, mutated_proof(partial, rng))
        box = checked(problem, truth, paused(problem, rng, full=True))
        assert family in {*EXTREME, "extreme_tables"} or box.widths(problem.offsets).max() < 1e-7


@pytest.mark.parametrize(("side", "skims"), list(product(SIDES, (False, True))))
def test_a_frontier_bounds_the_summed_weight_at_every_state(side, skims):
    model, rng = case("dense", 0)[0], np.random.default_rng(0)
    samples, spare = rng.integers(-128, 128, (9, 8), dtype=np.int8), new_machine(0, 1, 2**16, 2**10)
    frontier = Frontier.of(solvers.to_factor_graph(model), SIDES[side])
    for order in [7, 2, 4], [0, 8], []:
        paused_pass = PausedPass(frontier, np.array(order, np.int64), samples, spare)
        planner = new_planner(paused_pass.terms, 2**10, 1, skims)
        planner.plans["steps"] = len(order)
        planned(paused_pass.machine, paused_pass.terms, planner, Pace(1e-9, 1, PassBudget(), None), LIMITS)
        if order:
            frontier = paused_pass.frontier(LIMITS)
    logs, offset, slack = paused_pass.table(LIMITS)
    spins = np.array(list(product((-1, 1), repeat=9)))
    weights = np.exp(spins @ model.h + (spins[:, model.i] * spins[:, model.j]) @ model.J).reshape([2] * 9)
    gaps = SIDES[side] * (logs + offset - np.log(weights.sum(axis=(0, 2, 4, 7, 8))).ravel()) + slack
    assert frontier.names.tolist() == [1, 3, 5, 6] and len(frontier.couplings.values) >= skims
    assert gaps.min() > 1e-6 and gaps.max() < 0.5


def test_widths_fall_as_the_tables_grow():
    problem, medians = Problem(GLASS, np.column_stack([GLASS.i, GLASS.j])), []
    for cap, grain in (4, Grain(8, 12)), (8, Grain(8, 1)):
        found = found_with(problem, grain, Style(cap), 1e-9, np.random.default_rng(0))
        assert_holds_exact(GLASS, found.box, problem.pairs)
        medians.append(np.median(found.box.widths(problem.offsets)))
    assert medians[0] > 5 * medians[1] > 1e-6


@pytest.mark.parametrize("threads", [1, 2])
def test_a_replay_finds_what_the_search_found(threads):
    problem, limits = Problem(GLASS), replace(LIMITS, threads=threads)
    found = found_with(problem, Grain(8, 10), Style(6, skims=True), 1e-7, np.random.default_rng(0), limits)
    box = replay(problem, found.proofs[0], Limits(threads=3 - threads)).claimable()
    assert np.array_equal(box.lower, found.box.lower) and np.array_equal(box.upper, found.box.upper)


@pytest.mark.parametrize("family", ["many_states", "binary_triples", "glass"])
def test_the_route_takes_tables_evidence_and_pairs(family):
    model = case(family, 0)[0].given({1: 1})
    result = certify.marginals(model, methods=["truncation"], pairs="edges", width=1e-6, time=60)
    Truth(model).assert_all_hold(result)
    assert result.methods == ("truncation",) and result.width <= 1e-6
    assert certify.verify(model, reloaded(result.certificate)).width == result.width


def test_the_default_run_finds_it_on_a_shuffled_lattice():
    grid = lattice((9, 9, 9), uniform(-0.4, 0.4), normal(0, 0.1), seed=5)
    ids = np.random.default_rng(5).permutation(729)
    model = solvers.Ising.from_edges(ids[grid.i], ids[grid.j], grid.J, grid.h)
    result = certify.marginals(model, width=0.15, time=30)
    assert "truncation" in result.methods and result.width <= 0.15


def test_a_run_that_is_cut_short_keeps_the_targets_that_it_has_read():
    """Reading the clock takes so long here that the run cannot keep to its plan."""
    with ticking(1e-3):
        result = certify.marginals(GLASS, methods=["truncation"], time=0.7, threads=1)
    assert result.widths.min() < 0.5 and result.width == 1
    assert_holds_exact(GLASS, certify.verify(GLASS, result.certificate).box)


def test_a_target_with_too_many_states_is_left_to_other_routes():
    model = solvers.FactorGraph([40, 40], [((0, 1), 1 + np.eye(40))])
    result = certify.marginals(model, methods=["truncation"], pairs=[(0, 1)], time=0.5)
    assert result.widths.max() < 1e-6 and result.pairs[0].upper.min() == 1
