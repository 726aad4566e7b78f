import math
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import certify
import solvers
from benchmarks.models import shuffled
from certify.api.most_probable.run import certified
from certify.api.results import Stop
from certify.check.core.frame import Node
from certify.check.core.interval import Interval
from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, Witness
from certify.check.most_probable.dual import DualLayout, ceilings_of
from certify.check.most_probable.statement import RULES
from certify.generate.most_probable import search
from solvers.families import lattice, normal
from tests.api.most_probable.proofs import random_ceiling
from tests.campaign import cases
from tests.campaign.judges import judge, nodes
from tests.campaign.truth import Truth
from tests.support import reloaded

A = solvers.FactorGraph([2, 3], [((0, 1), [1, 2, 3, 4, 9, 6])])
families = pytest.mark.parametrize("family", cases.ALL, ids=lambda family: family.__name__)


def proved(model, **options):
    result = certify.most_probable(model, **{"time": 60} | options)
    replayed = certify.verify(model, reloaded(result.certificate))
    assert replayed.to_dict().items() <= result.to_dict().items()
    return result


def kinds(certificate):
    return {node.kind for node in nodes(certificate.proof)}


@families
def test_the_best_state_is_found_and_proved(family):
    for seed in range(6):
        truth = Truth(family(np.random.default_rng(seed)))
        model = truth.case.model
        result, graph = proved(model), solvers.to_factor_graph(model)
        assert judge("most-probable", result, truth, None) == "true"
        assert result.width <= 2.1 * model.slack + 1e-12 * (1 + graph.magnitudes.sum() + abs(model.offset))
        assert result.stop is Stop.EXACT


@families
def test_random_choices_prove_nothing_false(family):
    for seed in range(15):
        truth = Truth(family(rng := np.random.default_rng(seed)))
        model = truth.case.model
        statement, certificate = certified(
            model, rng.integers(model.cardinalities), random_ceiling(model, rng)
        )
        assert judge("most-probable", statement, truth, None) == "true"
        certify.verify(model, reloaded(certificate))


@pytest.mark.parametrize("scale", [0, 1, 1e15])
def test_each_state_is_under_its_own_ceiling(scale):
    for seed in range(20):
        truth = Truth(cases.zeros(rng := np.random.default_rng(seed)))
        layout = DualLayout.of(graph := truth.case.model, Limits())
        ceilings = ceilings_of(graph, layout, rng.normal(0, scale, len(layout.states))).by_state
        for state in np.ndindex(*graph.cardinalities):
            weight = truth._logs[(*state, 0)]
            assert not weight.is_finite() or weight <= ceilings[graph.state_offsets[:-1] + state].min()


def test_the_dual_settles_a_wide_model_with_many_states():
    rng, grid = np.random.default_rng(0), lattice((20, 20))
    singles = [((v,), rng.normal(0, 1, 8)) for v in range(400)]
    pairs = [(edge, 0.5 * np.eye(8)) for edge in zip(grid.i, grid.j, strict=True)]
    result = proved(shuffled(solvers.FactorGraph([8] * 400, singles + pairs, log=True)))
    assert result.width < 1e-9 and "narrow" in kinds(result.certificate)


def test_a_wide_ferromagnet_without_fields_is_aligned():
    result = proved(shuffled(lattice((40, 40))))
    assert 2 * 40 * 39 in result and result.width < 1e-9 and len(set(result.state)) == 1


@pytest.mark.parametrize("as_tables", [False, True])
def test_a_minimum_cut_settles_a_disguised_ferromagnet_in_random_fields(as_tables):
    grid, rng = lattice((12, 12, 12), 1.0, normal(0, 2.3)), np.random.default_rng(0)
    signs = rng.choice([-1, 1], len(grid.h))
    model = solvers.Ising.from_edges(grid.i, grid.j, signs[grid.i] * signs[grid.j], signs * grid.h)
    if as_tables:
        tables = np.outer(model.J, [1, -1, -1, 1]) + rng.normal(0, 0.3, (len(model.J), 4))
        model = solvers.FactorGraph(
            [2] * len(signs), zip(zip(model.j, model.i, strict=True), tables, strict=True), log=True
        )
    result = proved(model, time=5)
    assert result.width < 1e-9 and kinds(result.certificate) == {"dual"} and 0.1 < result.state.mean() < 0.9


def test_cooling_and_local_search_agree_with_elimination(monkeypatch):
    model = lattice((6, 6), normal(), normal(0, 0.1))
    exact = proved(model)
    monkeypatch.setattr(search, "_WIDEST_ELIMINATION", 0)
    result = proved(model, time=4, width=1e-6)
    assert result.width <= 1e-6 and np.array_equal(result.state, exact.state)


@pytest.mark.parametrize("step", [1, 0.3, 1.001, 0.49])
def test_a_ceiling_drops_to_a_level_and_no_further(step):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        factors = [((k, (k + 1) % 4), 0.1 * k + step * rng.integers(4, size=9)) for k in range(4)]
        model = solvers.FactorGraph([3] * 4, factors, log=True, offset=rng.normal())
        truth = Truth(cases.as_stored(model))
        for claimed in step, 1:
            node = Node(RULES, model, "levels", Limits(), Witness(step=claimed))
            for excess in 1e-14, 0.9 * step:
                upper = node.conclude([(Interval(upper=float(truth.peak) + excess), None)]).interval.upper
                assert truth.peak <= upper <= truth.peak + (1e-12 if claimed == step else excess + 1e-14)


def test_pfaffians_and_levels_settle_a_planar_glass(monkeypatch):
    model = solvers.scaled(lattice((8, 8), lambda rng, count: rng.choice([-1.0, 1.0], count)), 0.3)
    exact = proved(model)
    monkeypatch.setattr(search, "_WIDEST_ELIMINATION", 0)
    result = proved(model, time=10)
    assert {"levels", "cooled", "planar"} <= kinds(result.certificate)
    assert result.width < 1e-11 and result.lower == pytest.approx(exact.lower, abs=1e-11)


def test_mini_buckets_guide_past_zeros(monkeypatch):
    rng, grid = np.random.default_rng(0), lattice((5, 5))
    tables = rng.random((len(grid.i), 3, 3)) * (1 - np.eye(3))
    model = solvers.FactorGraph([3] * 25, zip(zip(grid.i, grid.j, strict=True), tables, strict=True))
    exact = proved(model)
    monkeypatch.setattr(search, "_WIDEST_ELIMINATION", 0)
    for step in "_descend", "_spread", "_alternate":
        monkeypatch.setattr(search.StateSearch, step, lambda *_: None)
    result = proved(model, time=2)
    assert "mini-bucket" in kinds(result.certificate) and result.upper < exact.upper + 0.2


def test_a_run_cut_short_still_answers():
    model = lattice((30, 30), normal(), normal())
    cut, loose = proved(model, time=1e-6), proved(model, width=200)
    assert (cut.stop, loose.stop) == (Stop.TIME, Stop.WIDTH)
    assert cut.lower < loose.lower < loose.upper < cut.upper


def test_names_and_evidence():
    model = A.described(variable_names=("rain", "road"), state_names=(("no", "yes"), ("dry", "damp", "wet")))
    result = proved(model.given({"rain": "no"}))
    assert result.by_name == {"rain": "no", "road": "wet"} and math.log(3) in result
    assert "state: rain = no, road = wet" in str(result) and "energy" not in str(result)
    assert math.log(3) in certify.log_z(model.given(result.by_name))
    assert "wet" in result._repr_html_() and result.plot().lines


@pytest.mark.parametrize("factors", [[((0,), [0, 0])], [((k, (k + 1) % 3), [0, 1, 1, 0]) for k in range(3)]])
def test_no_state_has_weight(factors):
    result = proved(solvers.FactorGraph([2, 2, 2], factors))
    assert (result.state, result.by_name, result.upper) == (None, None, -math.inf)
    assert "Z = 0" in str(result) and "Z = 0" in result._repr_html_() and not result.plot().lines


def test_models_without_factors():
    assert proved(solvers.FactorGraph([], offset=2.0)).state.tolist() == []
    assert 2 in proved(solvers.FactorGraph([3, 1], offset=2.0))


@pytest.mark.parametrize("beta", [1, 0.3, 7e5])
def test_the_energy_is_without_beta(tmp_path, beta):
    (path := tmp_path / "q.txt").write_text("a a -1.1\nb b -2\na b 3\nc c 0.5\nb c -1.2\n")
    result = proved(solvers.read(path, convention="qubo", pairs="once", beta=beta))
    assert result.by_name == {"a": "0", "b": "1", "c": "1"}
    assert Fraction("-2.7") in result.energy and result.energy.width < 1e-12
    assert str(result).startswith("ground-state energy in [-2.7")
    assert proved(solvers.scaled(result.model, -1)).energy is None


def test_false_claims_are_rejected():
    honest = proved(A).certificate
    ends = {name: honest.claim.arrays[name] for name in ("lower", "upper")}
    claims = [ends | {"state": state} for state in ([1, 2], [2, 1], [1], [1.0, 1.0])]
    for claim in *claims, ends, {"state": [1, 2], "lower": 1.0, "upper": 2.0}:
        with pytest.raises(certify.Rejected):
            certify.verify(A, replace(honest, claim=Witness(**claim)))
    frozen = Proof("cooled", Witness(exponent=330), (Proof("trivial", Witness()),))
    with pytest.raises(certify.Rejected, match="beta times"):
        certify.verify(steep := solvers.scaled(A, 100), replace(honest, digest=steep.digest, proof=frozen))


@pytest.mark.parametrize("option", ["time", "width", "memory", "seed", "threads"])
def test_bad_options_are_refused(option):
    with pytest.raises(certify.InputError):
        certify.most_probable(A, **{option: -1})


def test_every_rule_is_stored_and_specified():
    root = Path(__file__).parents[3]
    paths = (root / "tests/stored").glob("most-probable*.cert")
    stored = set().union(*(kinds(certify.Certificate.load(path)) for path in paths))
    for name in RULES.names:
        assert name in stored and f"## `{name}`" in (root / "docs/proofs/most-probable.md").read_text("utf-8")
