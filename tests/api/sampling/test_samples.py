"""Exact samples against enumeration."""

import math

import numpy as np
import pytest

import certify
import solvers
from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, Witness
from certify.check.sampling.sampler import DrawSource, Sampler, coins
from certify.check.sampling.truncation import proposal
from solvers import FactorGraph, Ising, families
from tests.api.sampling.exact_laws import chi_square_tail, log_weights, poor_proof
from tests.generate.log_z.battery.cases import FAMILIES

UNLIKELY = 1e-6


def glass(spins, strength, seed=0):
    rng, (i, j) = np.random.default_rng(seed), np.triu_indices(spins, 1)
    return Ising.from_edges(i, j, rng.normal(0, strength, len(i)), rng.normal(0, 0.3, spins))


def warm(rng):
    """Many weak couplings, which truncation carries as lines."""
    return glass(11, 0.2, rng)


def holes(rng):
    pairs = np.column_stack(np.triu_indices(5, 1))
    return FactorGraph([3] * 5, [(pair, rng.random(9) * (rng.random(9) > 0.2)) for pair in pairs])


def drawn(sampler, count):
    rng, found = np.random.default_rng(1), []
    while sum(map(len, found)) < count:
        found.append(sampler.accepted(0, rng).T)
    return np.concatenate(found)


@pytest.mark.parametrize("family", sorted(set(FAMILIES) - {"extreme_couplings"}))
def test_default_samples_follow_the_model(family):
    for seed in range(4):
        model = FAMILIES[family](np.random.default_rng(seed))
        if log_weights(model).max() == -math.inf:
            with pytest.raises(certify.InputError, match="Z = 0"):
                certify.sample(model, 1)
            continue
        samples = certify.sample(model, 20_000, seed=seed)
        assert samples.states.shape == (20_000, model.variable_count) and samples.distance < 1e-8
        assert chi_square_tail(model, samples.states) > UNLIKELY


@pytest.mark.parametrize(
    ("method", "family"),
    [
        *(("truncation", name) for name in ("glass", "warm", "binary_triples", "many_states")),
        *(("mini-bucket", name) for name in ("glass", "many_states", "holes", "colouring")),
        ("lumping", "many_states"),
        ("quadratic", "glass"),
    ],
)
def test_samples_follow_the_model_with_tables_forced_small(method, family):
    rejected = 0
    for seed in range(4):
        model = (FAMILIES | {"warm": warm, "holes": holes})[family](np.random.default_rng(seed))
        proof = poor_proof(model, method, size=0 if method == "quadratic" else 1 + seed % 2)
        if proof and (truth := np.logaddexp.reduce(log_weights(model).ravel())) > -math.inf:
            sampler = Sampler(model, proof, Limits())
            rejected += sampler.ceiling > truth + 0.005
            assert chi_square_tail(model, drawn(sampler, 40_000)) > UNLIKELY
    assert rejected


def test_lumped_tables_are_not_reserved_up_to_a_generous_limit():
    arrays = {"order": range(20_000), "masses": [1] * 40_000, "upper": [0] * 20_000}
    proof = Proof("lumping", Witness(**arrays, cells=10**7, tables=30_000))
    sampler = Sampler(FactorGraph([2] * 20_000), proof, Limits(memory=2**50))
    assert sampler.ceiling == pytest.approx(20_000 * math.log(2))


def test_lumped_tables_outgrow_their_reserve(monkeypatch):
    model = FAMILIES["many_states"](np.random.default_rng(0))
    proof = poor_proof(model, "lumping", size=2)
    expected = drawn(Sampler(model, proof, Limits()), 100)
    monkeypatch.setattr("certify.check.sampling.lumping._RESERVED", 0)
    assert np.array_equal(drawn(Sampler(model, proof, Limits()), 100), expected)


def test_the_test_tells_draws_that_were_not_rejected():
    sampler = Sampler(model := glass(9, 0.5), poor_proof(model, "truncation"), Limits())
    states, _ = sampler.sources[0].weighted(np.random.default_rng(0), 40_000)
    assert chi_square_tail(model, states.T) < UNLIKELY


def test_a_weight_past_its_bound_is_noticed():
    proof = poor_proof(model := glass(9, 0.2), "truncation")
    honest, rng = proposal(model, proof.witness, Limits()), np.random.default_rng(0)
    largest = DrawSource(model, honest).log_weights(rng, 5000)[1].max()
    assert -0.5 < largest <= 0
    with pytest.raises(certify.Rejected, match="passes its bound"):
        DrawSource(model, honest._replace(ceiling=honest.ceiling + largest - 0.01)).weighted(rng, 5000)


def test_coins_draw_more_bits_where_the_first_do_not_decide():
    class Scripted:
        def __init__(self, *values):
            self.values = list(values)

        def random(self, count):
            return np.full(count, self.values.pop(0))

    assert coins(np.array([2.0**-55]), Scripted(0.0, 0.24))[0]
    assert not coins(np.array([2.0**-55]), Scripted(0.0, 0.25))[0]
    assert coins(np.array([0.0, 1.0]), Scripted(0.0)).tolist() == [False, True]


def test_parts_are_accepted_separately():
    """Together their rate would be below 1e-9."""
    part, copies = glass(10, 1.0), 8
    shift = np.repeat(10 * np.arange(copies), len(part.J))
    i, j = (np.tile(ends, copies) + shift for ends in (part.i, part.j))
    model = Ising.from_edges(i, j, np.tile(part.J, copies), np.tile(part.h, copies))
    samples = certify.sample(model, 500, methods="quadratic")
    assert samples.acceptance**copies < 1e-7
    assert chi_square_tail(part, samples.states.reshape(-1, 10)) > UNLIKELY


def test_a_seed_fixes_the_samples_on_any_number_of_threads():
    model = families.torus((8, 8), J=0.3, h=0.05)
    first, again, other = (
        certify.sample(model, 3000, seed=s, threads=t) for s, t in ((5, 1), (5, 2), (6, 2))
    )
    assert np.array_equal(first.states, again.states) and not np.array_equal(first.states, other.states)
    assert len(np.unique(first.states, axis=0)) > 2990


def test_evidence_and_names():
    model = FactorGraph([2, 3], [((0, 1), [1, 2, 3, 4, 5, 6])]).described(
        variable_names=["rain", "wind"], state_names=[["no", "yes"], ["calm", "breeze", "gale"]]
    )
    samples = certify.sample(observed := model.given({"wind": "gale"}), 5000)
    assert chi_square_tail(observed, samples.states) > UNLIKELY
    assert set(samples.to_pandas()["wind"]) == {"gale"} and "gale" in str(samples)
    assert samples.to_dict()["variable_names"] == ["rain", "wind"]


def test_variables_of_many_states():
    model = FactorGraph([300, 2], [((0, 1), np.random.default_rng(0).random(600))])
    for method in "exact", "mini-bucket", "truncation":
        assert chi_square_tail(model, certify.sample(model, 30_000, methods=method).states) > UNLIKELY


def test_a_low_rate_is_refused_with_a_forecast():
    with pytest.raises(certify.TooFewAccepted, match="would take about") as refusal:
        certify.sample(glass(80, 0.5), 100, time=1, methods="quadratic")
    assert refusal.value.acceptance < 1e-6 and refusal.value.forecast > 10


def test_a_long_chain_of_reductions_stays_within_memory():
    model = FactorGraph([2**15], [((0,), np.ones(2**15))])
    proof = Proof("truncation", Witness())
    for _ in range(90):
        proof = Proof("merge", Witness(into=[0]), (proof,))
    with pytest.raises(certify.LimitReached, match="memory"):
        Sampler(model, proof, Limits(memory=2**23))


def test_tables_and_samples_stay_within_memory():
    model = families.torus((8, 8), J=0.2, h=0.05)
    assert len(certify.sample(model, 1000, memory="8M")) == 1000
    with pytest.raises(certify.LimitReached, match="the samples need"):
        certify.sample(model, 10**5, memory="8M")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda m: certify.sample(m, -1), certify.InputError, "count must be"),
        (lambda m: certify.sample(m, 1, methods="bethe"), certify.InputError, "must be one of"),
        (
            lambda m: certify.sample(m.given({0: 0}), 1, methods="quadratic"),
            certify.LimitReached,
            "does not apply",
        ),
        (lambda m: certify.sample(solvers.scaled(m, 1e15), 1), certify.LimitReached, "rounding"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call(FAMILIES["many_states"](np.random.default_rng(0)))
