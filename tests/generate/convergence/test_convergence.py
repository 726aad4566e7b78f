import json
import math
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from flint import arb
from pytest import approx

import certify
import solvers
from certify.check.core.witness import Witness
from certify.generate.convergence import search as weights
from certify.present.cli.main import application
from solvers import FactorGraph, InputError, Ising, families
from tests.generate.convergence.graphs import (
    K4,
    KINDS,
    dense_radius,
    log_ranges,
    random_spins,
    run_from_afar,
    spins,
)
from tests.generate.log_z.battery.cases import FAMILIES
from tests.support import mutated_proof, reloaded

EDGE = np.array([[1.0, -1.0], [-1.0, 1.0]])


def claiming(certificate, **changes):
    return replace(certificate, claim=Witness(**{**certificate.claim.arrays, **changes}))


@pytest.mark.parametrize("kind", KINDS)
def test_runs_meet_within_the_sweeps_proved(kind):
    proofs = 0
    for seed in range(16):
        model = KINDS[kind](seed)
        result = certify.convergence(model, tolerance=1e-6)
        if result.proven:
            proofs += 1
            limit = solvers.belief_propagation(model, schedule="sequential", tolerance=1e-14).marginals
            for tolerance, sweeps in (1e-6, result.sweeps), (0.3, result.sweeps_for(0.3)):
                assert 2 * log_ranges(run_from_afar(model, sweeps, seed).marginals, limit).max() <= tolerance
    assert proofs >= 5


@pytest.mark.parametrize("seed", range(20))
def test_the_rate_is_the_spectral_radius(seed):
    model = random_spins(seed)
    result, radius = certify.convergence(model), dense_radius(model)
    assert result.rate == approx(radius, abs=1e-6)
    assert result.proven == (radius < 1) >= any(condition.holds for condition in result.conditions)
    if result.largest_scale < 10:
        assert 1 - 1e-6 < dense_radius(solvers.scaled(model, result.largest_scale)) < 1


@pytest.mark.parametrize("family", FAMILIES)
def test_certificates_replay(family):
    for seed in range(3):
        model = FAMILIES[family](np.random.default_rng(seed))
        result = certify.convergence(model)
        assert certify.verify(model, reloaded(result.certificate)).to_dict() == result.to_dict()


def test_the_threshold_is_rounded_the_safe_way():
    nearest = float(arb(0.5).atanh())
    for steps in range(-3, 4):
        J = nearest + steps * math.ulp(nearest)
        assert arb(certify.convergence(spins(K4, J)).rate) >= 2 * arb(J).tanh()
    assert certify.convergence(spins(K4, nearest * (1 - 1e-12))).proven
    assert arb(certify.convergence(spins(K4, 1.0)).largest_scale) < arb(0.5).atanh()


def test_a_grid_just_below_its_threshold_needs_more_than_power_steps(monkeypatch):
    threshold = certify.convergence(families.lattice((14, 14), 1.0)).largest_scale
    monkeypatch.setattr(weights, "_MOST_STEPS", 8)
    assert certify.convergence(families.lattice((14, 14), threshold * (1 - 1e-7)), time=None).proven
    assert not certify.convergence(families.lattice((14, 14), threshold * 1.001), time=None).proven


@pytest.mark.parametrize("model", [families.lattice(3001, 1e6), spins([(0, k) for k in range(1, 500)], 50.0)])
def test_trees_converge_at_any_strength(model):
    result = certify.convergence(model)
    assert (result.proven, result.rate, result.largest_beta) == (True, 0, math.inf)
    assert result.sweeps == (3000 if model.variable_count > 500 else 2)


def test_strong_trees_and_bridges_do_not_spoil_weak_loops():
    second = [(a + 4, b + 4) for a, b in K4]
    model = spins([*K4, *second, (7, 8), (8, 9), (8, 10)], [0.2] * 6 + [0.5] * 6 + [900.0] * 3)
    assert certify.convergence(model).rate == approx(2 * math.tanh(0.5))
    bridged = spins([*K4, *second, (3, 8), (8, 4)], [0.3] * 12 + [900.0] * 2)
    assert certify.convergence(bridged).rate == approx(dense_radius(bridged))


def test_the_sweeps_are_nearly_those_needed_at_worst():
    model = spins(K4, 0.5)
    run = solvers.belief_propagation(
        model, start="ones", tolerance=0, max_iterations=certify.convergence(model).sweeps * 9 // 10
    )
    assert np.abs(np.log(2 * run.marginals)).max() > 1e-9


def test_slack_is_paid():
    model = spins(K4, 0.5)
    assert certify.convergence(model.with_slack(0.04)).proven
    assert not certify.convergence(model.with_slack(0.05)).proven
    tables = solvers.to_factor_graph(model).with_slack(0.05)
    assert not certify.convergence(tables, merge=False).proven


def test_repeated_scopes_follow_the_solver():
    factors = [((0, 1), EDGE)] * 3
    binary = FactorGraph([2, 2], factors, log=True)
    assert certify.convergence(binary).rate == 0
    assert certify.convergence(binary, merge=False).rate == approx(2 * math.tanh(1))
    # A third state anywhere makes the solver keep the tables apart, and then it has several fixed points.
    mixed = FactorGraph([2, 2, 3], factors, log=True)
    assert not certify.convergence(mixed).proven
    ends = [
        solvers.belief_propagation(mixed, start=np.tile([0, sign], 6)).marginals[0][0] for sign in (5, -5)
    ]
    assert abs(ends[0] - ends[1]) > 0.9


def test_evidence_cuts_loops():
    model = spins(K4, 2.0)
    assert not certify.convergence(model).proven
    assert certify.convergence(model.given({0: 1})).rate == approx(math.tanh(2))
    assert certify.convergence(model.given({0: 1, 1: 0})).rate == 0


def test_zeros_give_a_proof_or_a_reason():
    colouring = FactorGraph([3] * 4, [(edge, 1 - np.eye(3)) for edge in K4])
    assert "zeros on the loops" in certify.convergence(colouring).reason
    ring = FactorGraph([2] * 3, [((0, 1), np.eye(2)), ((1, 2), np.eye(2)), ((2, 0), np.exp(EDGE))])
    assert certify.convergence(ring).rate == approx(math.tanh(1) ** (1 / 3))
    nothing = certify.convergence(ring.given({0: 0, 1: 1}))
    assert not nothing.proven and "no state" in nothing.reason and not nothing.covers(ring)


def test_the_largest_beta_counts_the_beta_of_the_reading():
    result = certify.convergence(solvers.scaled(spins(K4, 1.0), 4.0))
    assert not result.proven and result.sweeps is result.sweeps_for(1) is None
    assert (result.largest_beta, 4 * result.largest_scale) == approx((math.atanh(0.5),) * 2)


@pytest.mark.parametrize("seed", range(4))
def test_a_witness_covers_weaker_and_sparser_models(seed):
    rng, model = np.random.default_rng(seed), families.lattice((5, 5), families.normal(0, 1), seed=seed)
    model = solvers.scaled(model, 0.9999 * certify.convergence(model).largest_scale)
    result = certify.convergence(model, levels=1)
    for shares in rng.choice([0, -1, 0.9, 1], (5, len(model.J)), p=[0.03, 0.3, 0.07, 0.6]):
        assert result.covers(Ising.from_edges(model.i, model.j, model.J * shares, rng.normal(0, 9, 25)))
    assert result.covers(model.given({0: 1}))
    assert not result.covers(solvers.scaled(model, 1.001))
    with pytest.raises(InputError, match="25 variables"):
        result.covers(spins(K4, 0.1))


def test_no_witness_proves_a_false_claim():
    model, rng = spins(K4, 0.56), np.random.default_rng(0)
    honest = certify.convergence(model).certificate
    for false in (
        claiming(honest, proven=True),
        claiming(honest, scale=0.99),
        claiming(honest, scale=math.inf),
    ):
        with pytest.raises(certify.Rejected):
            certify.verify(model, false)
        for _ in range(60):
            with pytest.raises(certify.Rejected):
                certify.verify(model, replace(false, proof=mutated_proof(false.proof, rng)))


def test_no_time_still_gives_what_the_check_proves():
    assert certify.convergence(spins(K4, 0.5), time=1e-9).proven
    assert "stopped early" in certify.convergence(spins(K4, 0.6), time=1e-9).reason


@pytest.mark.parametrize(
    "options", [{"tolerance": 0}, {"tolerance": math.nan}, {"levels": 0}, {"levels": 1.5}, {"time": -1}]
)
def test_bad_options(options):
    with pytest.raises(InputError, match=next(iter(options))):
        certify.convergence(spins(K4, 0.5), **options)


def test_command(tmp_path, monkeypatch):
    def run(line):
        return CliRunner().invoke(application(), line, catch_exceptions=False)

    monkeypatch.chdir(tmp_path)
    solvers.write(spins(K4, 0.5), "k4.uai")
    proven = run("convergence k4.uai --json --stability --certificate k4.cert")
    data = json.loads(proven.stdout)
    assert proven.exit_code == 0 and data["proven"] and not data["local_stability"]["proved"]
    assert data["conditions"][-1]["margin"] == approx(1 - 2 * math.tanh(0.5))
    assert run("verify k4.uai k4.cert").stdout.startswith("verified: proven")
    undecided = run("convergence k4.uai --beta 2")
    assert undecided.exit_code == 3 and "up to beta = 1.0986" in undecided.stdout
    assert run("convergence k4.uai --tolerance -1").exit_code == 2


def test_a_model_read_at_beta_zero_says_nothing_of_other_betas():
    result = certify.convergence(solvers.models.scaled(Ising(1 - np.eye(4)), 0.0))
    assert result.proven
    assert result.largest_beta == 0


def test_a_coupling_that_merging_rounds_to_zero_still_counts():
    """These tables are K4 with J = 2 and no field, which has three fixed points. Each J is lost in 2^60."""
    huge, pairs = 2.0**60, np.column_stack(np.triu_indices(4, 1))
    logs = [huge, huge, 0, 8] * 6 + [-huge, 0] * 6 + [0, -12] * 4
    scopes = np.concatenate([pairs.ravel(), pairs[:, 0], np.arange(4)])
    offsets = np.cumsum([0] + [2] * 6 + [1] * 10)
    model = FactorGraph.from_trusted(np.full(4, 2), offsets, scopes, np.array(logs), 0.0, 0.0)
    assert not len(solvers.models.to_ising(model).J)
    assert not certify.convergence(model).proven
    assert certify.bp.distance(model).probability.min() > 0.99


def test_a_product_table_on_a_loop_costs_next_to_nothing():
    model = FactorGraph([2] * 3, [((0, 1), [3, 1, 1, 2]), ((1, 2), [1, 2, 4, 1]), ((2, 0), [1, 1, 1, 1])])
    assert certify.verify(model, certify.convergence(model).certificate).rate < 1e-3
    assert certify.bp.accuracy(model).probability.max() < 1e-12
    assert certify.bp.local_stability(model).stable
