"""The audit of samples: true ones pass at the stated risk, and each kind of wrong one is caught."""

import json
import math
from functools import partial

import dimod
import numpy as np
import pytest
from click.testing import CliRunner
from flint import arb
from scipy.special import logsumexp, softmax
from scipy.stats import binom

import certify
import solvers
from certify.check.core.enclosure import enclose
from certify.derived.samples.tails import Tilts, level_of, plausible_tilts, spread_of, surprise
from certify.derived.samples.tallies import SampleRows
from certify.present.cli.main import application
from solvers import FactorGraph, InputError, families
from tests.generate.log_z.battery.cases import FAMILIES, case
from tests.support import state_log_weights

TORUS = families.torus((3, 3), J=0.3)


def enumerated(model):
    states, values = zip(*state_log_weights(model), strict=True)
    return np.array(states, np.int64), np.array([float(value - max(values)) for value in values])


STATES, VALUES = enumerated(TORUS)


def drawn(log_weights, count, seed=0, states=STATES):
    return states[np.random.default_rng(seed).choice(len(states), count, p=softmax(log_weights))]


def failures(result):
    return {finding.detail for finding in result.findings if finding.kind == "unlikely-samples"}


@pytest.mark.parametrize("family", FAMILIES)
def test_true_samples_are_neither_refuted_nor_proven(family):
    for seed, count in (1, 1), (2, 3000):
        model, truth = case(family, seed)
        if truth != -math.inf and model.variable_count:
            states, values = enumerated(model)
            result = certify.audit(model, samples=drawn(values, count, 0, states), indices=True)
            assert result.verdict == "undecided" and not result, result
            assert 1 in result.samples.energies.beta
            assert "independent" in str(result) and "1e-06" in str(result)


def test_coin_flips_are_refuted_on_a_zero_field_model():
    result = certify.audit(TORUS, samples=np.random.default_rng(0).choice([-1, 1], (300, 9)))
    assert result.verdict == "refuted" and failures(result) == {"too-hot", "correlations"}
    assert 0 in result.samples.energies.beta and 1 not in result.samples.energies.beta
    assert "risk 1e-06" in result._repr_html_() and "temperature" in result.plot().get_xlabel()


@pytest.mark.parametrize(("factor", "detail"), [(1.2, "too-cold"), (0.8, "too-hot"), (-2, "too-hot")])
def test_the_effective_temperature_is_held_about_as_tightly_as_the_likelihood_allows(factor, detail):
    result = certify.audit(
        solvers.scaled(families.torus((3, 3), J=0.1), 3), samples=drawn(factor * VALUES, 5000)
    )
    beta = result.samples.energies.beta
    assert detail in failures(result) and 3 * factor in beta
    variance = np.cov(VALUES / 3, aweights=softmax(factor * VALUES), ddof=0)
    assert beta.width < 1.25 * 2 * math.sqrt(2 * math.log(8e6) / 5000 / variance)


def test_ground_states_have_no_upper_bound_on_beta():
    beta = certify.audit(TORUS, samples=drawn(1e3 * VALUES, 1000)).samples.energies.beta
    assert beta.lower > 2 and beta.upper == math.inf


def test_a_sampler_stuck_in_one_phase_has_the_right_energies_and_wrong_marginals():
    result = certify.audit(TORUS, samples=drawn(np.where(STATES.sum(axis=1) > 4, VALUES, -np.inf), 1000))
    assert failures(result) == {"marginals", "correlations"}


@pytest.mark.parametrize(("bend", "words"), [(-0.15, "too little"), (0.05, "too much")])
def test_energies_of_the_right_mean_and_the_wrong_spread(bend, words):
    mean = softmax(VALUES) @ VALUES
    options = (slope * VALUES + bend * (VALUES - mean) ** 2 for slope in np.linspace(0, 2, 401))
    bent = min(options, key=lambda values: abs(softmax(values) @ VALUES - mean))
    result = certify.audit(TORUS, samples=drawn(bent, 20_000))
    assert "spread" in failures(result) and words in str(result)


def test_the_false_alarm_rate_of_the_whole_audit():
    model = FactorGraph([2, 2], [([0, 1], [5, 1, 1, 3])])
    states, values = enumerated(model)
    results = [
        certify.audit(model, samples=drawn(values, 10 ** (1 + seed % 3), seed, states), false_alarm=0.2)
        for seed in range(20)
    ]
    assert sum(result.verdict == "refuted" for result in results) <= 4


@pytest.mark.parametrize("samples", [1, 7, 200])
def test_the_exact_chance_that_a_frequency_fails(samples):
    hits, level, rates = np.arange(samples + 1), level_of(0.1, 2, samples), []
    for chance in 0, 1e-9, 0.01, 0.049, 0.3, 0.5, 0.97, 1:
        fails = surprise(hits, samples, enclose(np.full(samples + 1, chance))) > level
        rates.append(binom.pmf(hits, samples, chance) @ fails)
    assert 0.01 < max(rates) <= 0.1 and rates[0] == rates[-1] == 0


def test_surprise_is_rounded_down():
    samples, hits = 10**15, 3 * 10**14 + np.array([10**6, 10**8, 10**13])
    for count, found in zip(hits.tolist(), surprise(hits, samples, enclose(np.full(3, 0.3))), strict=True):
        share, chance = arb(count) / samples, arb(0.3)
        exact = share * (share / chance).log() + (1 - share) * ((1 - share) / (1 - chance)).log()
        assert exact - 1e-14 < found <= exact


@pytest.mark.parametrize("samples", [1, 5, 300])
def test_the_false_alarm_rates_of_the_energy_tests(samples):
    values, first, sizes = np.unique(VALUES.round(9), return_index=True, return_counts=True)
    chances, amounts = softmax(values + np.log(sizes)), (np.arange(-40, 41) / 40) ** 3
    tilts = Tilts(amounts, enclose(logsumexp(np.outer(1 + amounts, values), 1, sizes), 1e-12))
    mean, level = chances @ values, level_of(0.5, 2, samples)
    truth = enclose(mean, 1e-12), enclose(chances @ (values - mean) ** 2, 1e-12)
    near = Tilts(amounts[[10, 40, 70]], tilts.log_z[[10, 40, 70]])
    temperature = spread = 0
    for counts in np.random.default_rng(0).multinomial(samples, chances, 100):
        rows = SampleRows(TORUS, STATES[first], counts)
        temperature += abs(plausible_tilts(tilts, rows.mean(enclose(values)), level).side)
        spread += abs(spread_of(rows, enclose(values), *truth, near, level).side)
    assert 0 < temperature <= 50 and spread <= 50


def test_a_forbidden_state_refutes_with_no_risk():
    result = certify.audit(TORUS.given({0: 1}), samples=[[1] * 9, [1] * 9, [0] * 9])
    (finding,) = result.findings
    assert (result.verdict, finding.kind, finding.risk) == ("refuted", "impossible-samples", 0)
    assert "number 3" in finding.message


def test_observed_variables_may_be_left_out_and_hidden_ones_are_not_tested():
    samples = drawn(np.where(STATES[:, 0] == 1, VALUES, -np.inf), 2000)[:, 1:]
    given = certify.audit(TORUS.given({0: 1}), samples=samples, columns=range(1, 9))
    assert given.verdict == "undecided" and 1 in given.samples.energies.beta
    hidden = certify.audit(TORUS, samples=samples, columns=range(1, 9))
    assert "marginals" in failures(hidden) and hidden.samples.energies is None and hidden.plot()


def test_a_sample_set_with_its_own_order_and_counts():
    quadratic = dimod.BQM({"a": 0.4, "b": -0.2, "c": 0}, {"ab": 1, "bc": -0.5}, 0, "SPIN")
    everything = dimod.ExactSolver().sample(quadratic)
    order = [everything.variables.index(name) for name in "cab"]
    counts = np.random.default_rng(0).multinomial(10**9, softmax(-0.7 * everything.record.energy))
    samples = dimod.SampleSet.from_samples(
        (everything.record.sample[:, order], list("cab")),
        "SPIN",
        0,
        num_occurrences=counts,
        sort_labels=False,
    )
    right, wrong = (
        certify.audit(solvers.from_dimod(quadratic, beta=b), samples=samples) for b in (0.7, 0.701)
    )
    assert (right.verdict, wrong.verdict, right.samples.count) == ("undecided", "refuted", 10**9)
    assert 0.7 in wrong.samples.energies.beta


def test_a_chain_that_was_not_thinned_is_pointed_out():
    result = certify.audit(TORUS, samples=np.repeat(drawn(VALUES, 100), 20, axis=0))
    assert "dependent-samples" in {finding.kind for finding in result.findings}


def test_our_own_samplers_and_other_claims_beside_them():
    chains = solvers.gibbs(TORUS, chains=1000, max_iterations=64)
    result = certify.audit(TORUS, samples=chains, log_z=chains, tolerance=0.1)
    assert result.verdict == "undecided" and result.findings[0].kind == "within-tolerance"
    assert certify.audit(TORUS, samples=certify.sample(TORUS, 20_000)).verdict == "undecided"
    with pytest.raises(InputError, match="weighted"):
        certify.audit(TORUS, samples=solvers.annealed_importance(TORUS, max_iterations=2))


def test_a_model_whose_log_z_is_known_only_roughly(monkeypatch):
    monkeypatch.setattr(
        "certify.api.moments.probes.log_z", partial(certify.log_z, methods=["mini-bucket"], size=3)
    )
    weak = solvers.scaled(TORUS, 0.5)
    right, cold = (certify.audit(weak, samples=drawn(factor * VALUES, 1000)) for factor in (0.5, 3))
    assert right.verdict == "undecided" and 0.5 in right.samples.energies.beta
    assert right.samples.energies.model_variance.lower == 0
    assert "too-cold" in failures(cold) and 3 in cold.samples.energies.beta


def test_a_model_at_infinite_temperature():
    result = certify.audit(solvers.scaled(TORUS, 0), samples=drawn(VALUES, 1000))
    assert failures(result) == {"correlations"} and result.samples.energies.beta is None and result.plot()


@pytest.mark.parametrize(
    "options",
    [{"false_alarm": 0}, {"false_alarm": 1}, {"samples": []}, {"samples": [[1] * 8]}, {"samples": [[2] * 9]}],
)
def test_bad_input(options):
    with pytest.raises(InputError):
        certify.audit(TORUS, **{"samples": STATES} | options)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    solvers.write(TORUS, "torus.uai")
    np.savetxt("true.csv", 2 * drawn(VALUES, 500) - 1, "%d", ";")
    np.save("coins.npy", drawn(0 * VALUES, 500))

    def audit(options):
        return CliRunner().invoke(application(), f"audit torus.uai {options}", catch_exceptions=False)

    assert [audit(options).exit_code for options in ("--samples true.csv", "--counts last")] == [3, 2]
    coins = audit("--samples coins.npy --false-alarm 1e-9 --json")
    answer = json.loads(coins.stdout)["samples"]
    assert (coins.exit_code, answer["count"], answer["false_alarm"]) == (1, 500, 1e-9)
    assert answer["energies"]["beta"]["lower"] < 0 < answer["energies"]["beta"]["upper"] < 0.3


def test_the_risk_covers_variables_that_their_values_hid():
    """A recorder loses every 1. The variable that is left whole is the one that happened to have none."""
    model = solvers.Ising.from_edges([], [], [], np.zeros(1024))
    states = np.random.default_rng(0).integers(0, 2, (10, 1024))
    assert np.count_nonzero(~states.any(axis=0)) in (1, 2)
    result = certify.audit(model, samples=np.where(states, np.nan, 0), indices=True, false_alarm=0.05)
    assert not failures(result)
