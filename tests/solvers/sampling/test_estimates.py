"""Gibbs sampling and annealed importance sampling, as users call them."""

import json
import math

import numpy as np
import pytest
from click.testing import CliRunner

import certify
from certify.present.cli.main import application
from solvers import FactorGraph, InputError, Ising, annealed_importance, families, gibbs
from tests.generate.log_z.battery.cases import FAMILIES, case
from tests.support import state_log_weights

both = pytest.mark.parametrize("solve", [gibbs, annealed_importance])


def exact_marginals(model, log_z):
    rows = [np.zeros(count) for count in model.cardinalities]
    for state, value in state_log_weights(model):
        for row, own in zip(rows, state, strict=True):
            row[own] += math.exp(float(value - log_z))
    return np.concatenate([np.zeros(0), *rows])


@both
@pytest.mark.parametrize("family", [family for family in FAMILIES if not family.startswith("extreme")])
def test_estimates_are_near_the_truth(solve, family):
    for seed in range(2):
        model, truth = case(family, seed)
        estimate = solve(model, max_iterations=200)
        if truth == -math.inf:
            assert estimate.log_z == -math.inf and estimate.stop in ("contradiction", "infeasible")
            with pytest.raises(InputError):
                estimate.flat_marginals  # noqa: B018
        else:
            assert abs(estimate.log_z - float(truth)) <= 5 * estimate.standard_error + 1e-9 < 0.15
            assert estimate.flat_marginals == pytest.approx(exact_marginals(model, truth), abs=0.04)
            assert {tuple(row) for row in estimate.samples.tolist()} <= dict(state_log_weights(model)).keys()


@both
@pytest.mark.parametrize("family", ["extreme_couplings", "extreme_tables"])
def test_extreme_weights_give_numbers(solve, family):
    for seed in range(4):
        estimate = solve(case(family, seed)[0], max_iterations=64, chains=64)
        assert estimate.has_log_z and "not a bound" in repr(estimate)


@both
def test_tempering_weighs_the_two_phases_of_a_cold_ferromagnet(solve):
    model = families.lattice((6, 6), J=1.5, h=0.01).given({})
    assert solve(model).marginal(14, 1) == pytest.approx(1 / (1 + math.exp(-0.72)), abs=0.05)


def test_chains_at_one_temperature_stay_in_their_phase_and_do_not_claim_convergence():
    estimate = gibbs(families.lattice((6, 6), J=1.5, h=0.01), temperatures=1, chains=16)
    assert estimate.stop == "max-iterations" and estimate.residual > 0.05
    assert estimate.to_dict()["log_z"] is None and "marginals only" in repr(estimate)


def test_a_hasty_anneal_says_that_its_error_bar_is_in_doubt():
    model = families.lattice((12, 12), families.signs(1))
    assert "far larger" in repr(annealed_importance(model, max_iterations=2))


@both
def test_evidence_is_kept(solve):
    estimate = solve(case("glass", 0)[0].given({2: 1, 5: 0}), max_iterations=64)
    assert np.all(estimate.samples[:, [2, 5]] == [1, 0]) and estimate.marginal(2, 1) == pytest.approx(1)


@both
def test_the_seed_alone_decides(solve):
    model = families.lattice((8, 8), families.signs(0.5))
    one, two, other = (
        solve(model, max_iterations=70, chains=100, threads=threads, seed=seed)
        for threads, seed in ((1, 0), (2, 0), (2, 1))
    )
    assert one.log_z == two.log_z != other.log_z and np.array_equal(one.samples, two.samples)
    assert one.samples.shape == (100, 64) and not one.samples.flags.writeable


@both
def test_reasons_for_stopping(solve):
    model = case("weak_grid", 0)[0]
    assert solve(model).stop == "converged"
    assert solve(model, max_iterations=1).iterations == 1
    full = solve(model, max_iterations=77, tolerance=0, chains=5)
    assert (full.stop, full.iterations) == ("max-iterations", 77)
    for time in 0, 0.05:
        hurried = solve(model, max_iterations=10**12, tolerance=0, time=time)
        assert hurried.stop == "time" and abs(hurried.log_z - full.log_z) < 1


@both
@pytest.mark.parametrize(
    "options", [{"chains": 1}, {"chains": 10**12}, {"max_iterations": 0}, {"time": -1}, {"seed": 0.5}]
)
def test_bad_options(solve, options):
    with pytest.raises(InputError):
        solve(Ising([[0.0]]), **options)


@both
def test_estimates_can_be_shown_and_audited(solve):
    model = FactorGraph([2, 3], [((0, 1), [1, 2, 3, 4, 5, 0])])
    estimate = solve(model)
    assert "not a bound" in estimate._repr_html_() and estimate.plot().get_xlabel() == "sweeps"
    assert certify.audit(model, beliefs=estimate, tolerance=0.05).verdict == "proven"


@pytest.mark.parametrize("method", ["gibbs", "ais"])
def test_the_command(tmp_path, monkeypatch, method):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.uai").write_text("MARKOV 2 2 3 1 2 0 1 6 1 2 3 4 5 6")

    def solve(options):
        return CliRunner().invoke(application(), f"solve a.uai --method {method} {options}")

    answer = json.loads(solve("--chains 2000 --json").stdout)
    assert answer["converged"] and abs(answer["log_z"] - math.log(21)) < 5 * answer["standard_error"]
    assert answer["marginals"][1] == pytest.approx([5 / 21, 1 / 3, 3 / 7], abs=0.04)
    assert solve("--damping 0.5").exit_code == solve("--temperatures 1 --pr a.PR").exit_code == 2
