"""Barren tables, repeated scopes, signed sums and counts: for log Z, marginals and samples."""

import math

import numpy as np
import pytest

import certify
import solvers
from certify import reference
from certify.api.log_z.run import certificate_for
from certify.check.core.limits import Limits
from certify.check.core.witness import Witness
from certify.check.log_z.statement import Reduction, prove
from certify.generate.log_z.counting.search import CountSearch
from certify.generate.log_z.signed.gates import gates_of
from certify.generate.redundancy import first_with_scope
from certify.generate.sampling.search import Need, find_sampler
from tests.api.sampling.exact_laws import chi_square_tail
from tests.generate.log_z.battery.cases import case
from tests.generate.logic.structured import diagnosis, formula, network, noisy_max, pigeons
from tests.generate.marginals.truth import Truth
from tests.support import CORPUS, assert_holds, needs_corpus, reloaded, true_log_z

rng_of = np.random.default_rng


def kinds(proof):
    return {proof.kind}.union(*map(kinds, proof.children))


def checked_twice(model, result):
    certify.verify(model, reloaded(result.certificate))
    reference.check(model, result.certificate.to_bytes())
    return kinds(result.certificate.proof)


def _with_holes():
    rng = rng_of(0)
    tables = rng.random((4, 9)) * (1 - np.eye(3)).ravel()
    return solvers.FactorGraph([3] * 4, zip([(0, 1), (1, 2), (2, 3), (3, 0)], tables, strict=True))


def agree(first, second):
    return max(first.lower, second.lower) <= min(first.upper, second.upper)


def test_a_wide_network_with_no_evidence_weighs_one():
    model = network(rng_of(0), 200)
    result = certify.log_z(model)
    assert 0 in result and result.width < 1e-10
    assert "barren" in checked_twice(model, result)


def test_tables_with_few_digits_cost_only_those_digits():
    model = network(rng_of(0), 200, digits=6, observed=3)
    result = certify.log_z(model, width=1e-3, time=60)
    assert result.width < 1e-3 and result.upper_method == "barren"
    checked_twice(model, result)


def test_a_table_that_is_far_from_barren_is_refused():
    model = solvers.FactorGraph([2, 2], [((0, 1), [1, 1, 0, 0]), ((0,), [1, 2])])
    with pytest.raises(certify.Rejected, match="far from equal"):
        Reduction(model, "barren", Limits(), Witness(factors=[0]))


@pytest.mark.parametrize("family", ["binary_triples", "many_states", "zeros", "extreme_tables"])
def test_merging_keeps_z_and_leaves_no_scope_twice(family):
    for seed in range(4):
        model, truth = case(family, seed)
        node = Reduction(model, "merge", Limits(), Witness(into=first_with_scope(model)))
        (merged,) = node.parts
        assert len({frozenset(merged.scope(f)) for f in range(merged.factor_count)}) == merged.factor_count
        assert merged.factor_count < model.factor_count
        assert float(true_log_z(merged)) == pytest.approx(float(truth), rel=1e-12)


def test_tables_on_other_variables_are_not_merged():
    model = solvers.FactorGraph([2] * 3, [((0, 1), [1, 2, 3, 4]), ((1, 2), [1, 2, 3, 4])])
    with pytest.raises(certify.Rejected, match="different scopes"):
        Reduction(model, "merge", Limits(), Witness(into=[0, 0]))


@pytest.mark.parametrize("make", [diagnosis, noisy_max, formula])
def test_signed_sums_are_exact(make):
    for seed in range(6):
        model = make(rng_of(seed))
        result = certify.log_z(model, methods="signed", size=0)
        assert_holds(result, true_log_z(model))
        assert result.width < 1e-9 or "does not apply" in result.notes[0]
        checked_twice(model, result)
        assert make is formula or len(gates_of(model, Limits())["gates"])


def test_the_default_run_closes_a_wide_diagnosis():
    model = diagnosis(rng_of(1), 60, 12, 30, True, 1e-4, 1)
    result = certify.log_z(model, time=60)
    assert result.width < 1e-7 and result.upper_method == "signed"
    certify.verify(model, reloaded(result.certificate))


def test_short_integers_lose_width_and_not_truth():
    model = diagnosis(rng_of(0), 6, 4, 4, False, 1e-7, 1.0)
    proof = certify.log_z(model, methods="signed", size=0).certificate.proof
    part = Reduction(model, "prune", Limits()).parts[0]
    while proof.kind != "signed":
        part = (
            Reduction(part, proof.kind, Limits(), proof.witness).parts[0] if proof.kind != "prune" else part
        )
        proof = proof.children[0]
    bounds = [prove(part, "signed", Limits(), **proof.witness.arrays | {"bits": b}) for b in (32, 64, 256)]
    for bound in bounds:
        assert_holds(bound.interval, true_log_z(part))
    assert bounds[0].interval.width > 1e-3 and bounds[-1].interval.width < 1e-7


@pytest.mark.parametrize("seed", range(6))
def test_a_count_with_lemmas_agrees_with_contraction_wherever_it_is_cut(seed):
    model = formula(rng_of(seed), 36, 115, (2, 3, 3, 3, 3, 3, 3, 3, 3, 4), weighted=seed % 2)
    exact, search = certify.log_z(model, methods="exact", size=0), CountSearch(model, Limits())
    assert search.run(100, Limits()) and search.counter.interval().width < 1e-10
    witness = search.witness()
    for stop in np.linspace(0, len(witness["choices"]), 6).astype(int):
        bound = prove(model, "counting", Limits(), **witness | {"choices": witness["choices"][:stop]})
        assert agree(bound.interval, exact)
        reference.check(model, certificate_for(model, bound).to_bytes())
    assert bound.interval.width < 1e-10


def test_the_default_run_counts_a_wide_formula():
    model = formula(rng_of(3), 90, 330, (3,))
    result = certify.log_z(model, time=60)
    assert result.width < 1e-9 and result.lower > -math.inf and result.upper_method == "counting"
    certify.verify(model, reloaded(result.certificate))


def test_a_count_proves_that_there_is_no_state():
    result = certify.log_z(pigeons(5), methods="counting")
    assert result.upper == -math.inf
    checked_twice(pigeons(5), result)


def test_a_false_lemma_is_rejected():
    model = formula(rng_of(0))
    lemma = {"lemmas": [0], "lemma_offsets": [0, 1], "hints": [0], "hint_offsets": [0, 1], "choices": []}
    with pytest.raises(certify.Rejected, match="does not follow"):
        prove(model, "counting", Limits(), **lemma)


def test_a_count_that_runs_out_of_memory_gives_both_bounds():
    model = formula(rng_of(0), 150, 300, (3,))
    result = certify.log_z(model, methods="counting", memory="3M", time=60)
    assert -math.inf < result.lower < result.upper < math.inf
    assert "counting" in result.lower_method and "memory" in result.notes[-1]
    certify.verify(model, result.certificate, memory="3M")


@pytest.mark.parametrize(
    ("route", "make"),
    [("counting", formula), ("signed", lambda rng: diagnosis(rng, chained=False)), ("signed", noisy_max)],
)
def test_marginals_are_exact(route, make):
    for seed in range(1, 4):
        model = make(rng_of(seed))
        if true_log_z(model) != -math.inf:
            result = certify.marginals(model, methods=route, time=60)
            Truth(model).assert_all_hold(result)
            assert (result.box.upper - result.box.lower).max() < 1e-9
            certify.verify(model, reloaded(result.certificate))


def test_a_marginal_needs_only_its_ancestors():
    model = network(rng_of(0), 7, 2, digits=5, observed=1)
    Truth(model).assert_all_hold(certify.marginals(model, methods="barren", time=60))
    model = network(rng_of(0), 150, 2)
    result = certify.marginals(model, methods="barren", time=60)
    assert (result.box.upper - result.box.lower).max() < 1e-9
    certify.verify(model, reloaded(result.certificate))


@pytest.mark.parametrize(
    ("model", "method", "rule"),
    [
        (formula(rng_of(1), clauses=14), "counting", "counting"),
        (_with_holes(), "counting", "counting"),
        (network(rng_of(0), 5, observed=1), "exact", "barren"),
        (solvers.FactorGraph([2, 3, 2], [((0, 1, 2), np.arange(12.0))]), "exact", "barren"),
    ],
)
def test_samples_follow_the_model(model, method, rule):
    sampler, _ = find_sampler(model, [method], Need(1), np.random.SeedSequence(0), Limits(), 60)
    assert rule in kinds(sampler.proof)
    samples = certify.sample(model, 20_000, methods=method, time=60)
    assert chi_square_tail(model, samples.states) > 1e-4 and samples.distance < 1e-9


@needs_corpus
@pytest.mark.parametrize(
    ("name", "truth"), [("BN_69.uai", 0.0), ("or_chain_140.fg.uai", -12.764141), ("log-1.cnf.uai", 47.781858)]
)
def test_hard_public_models(name, truth):
    evidence = CORPUS / "hard" / f"{name}.evid"
    model = solvers.read(CORPUS / "hard" / f"{name}.xz", evidence=evidence if evidence.exists() else None)
    result = certify.log_z(model, time=60)
    assert result.width < 1e-6 and abs(result.lower - truth) < 1e-5


@pytest.mark.parametrize("variables", [None, [0, 1, 2, 3]])
def test_the_inner_variables_of_chains_get_marginals(variables):
    model = diagnosis(np.random.default_rng(0), diseases=8, findings=6, causes=6, chained=True)
    truth, found = (
        certify.marginals(model, variables=variables, methods=name, time=600) for name in ("exact", "signed")
    )
    for variable in variables or range(model.variable_count):
        assert np.all(found.upper[variable] - found.lower[variable] < 1e-9)
        assert found.lower[variable] == pytest.approx(truth.lower[variable], abs=1e-9)
    certify.verify(model, found.certificate)
