import math
import re
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import solvers
from solvers import (
    FactorGraph,
    InputError,
    Ising,
    belief_propagation,
    families,
    to_factor_graph,
    tree_reweighted,
)
from solvers.message_passing.tables.network import MessageNetwork
from solvers.message_passing.tables.residual import inverse_strengths, residual_bound
from tests.generate.log_z.battery.cases import FAMILIES
from tests.solvers.message_passing.exact import SCHEDULES, complete, enumerated, factor_tree, on_tables
from tests.support import CORPUS, needs_corpus

every_schedule = pytest.mark.parametrize("schedule", SCHEDULES)


def assert_exact(estimate):
    log_z, marginals, beliefs = enumerated(estimate.model)
    assert estimate.converged
    assert (estimate.log_z, estimate.primal_value) == approx((log_z, log_z), rel=1e-9, abs=1e-8)
    assert_allclose(estimate.flat_marginals, marginals, atol=1e-8)
    assert_allclose(np.concatenate(list(estimate.factor_beliefs)), beliefs, atol=1e-8)


@every_schedule
@pytest.mark.parametrize("solve", [belief_propagation, tree_reweighted])
@pytest.mark.parametrize("scale", [1, 500])
def test_exact_on_trees(solve, schedule, scale):
    rng = np.random.default_rng(scale)
    for start in ("uniform", "random", None):
        spins = solvers.scaled(FAMILIES["tree"](rng), scale)
        binary = factor_tree(rng, scale, 0, [2] * 7)
        for model in (
            spins,
            to_factor_graph(spins),
            binary,
            factor_tree(rng, scale, 0),
            factor_tree(rng, scale, 0.3),
        ):
            assert_exact(solve(model, schedule=schedule, start=start, tolerance=1e-11))


def test_ising_tables_take_the_ising_path_and_keep_their_own_factors():
    factors = [
        ((1, 0), [1, 2, 3, 9]),
        ((0, 1), [1, 2, 3, 4]),
        ((2, 1), [1, 1, 1, 1]),
        ((2,), [1, 3]),
        ((), [2]),
    ]
    model = FactorGraph([2, 2, 2], factors)
    for estimate in (belief_propagation(model), tree_reweighted(model, edge_weights=0.5, tolerance=1e-11)):
        assert estimate.messages.shape == (2, 1)
        assert_exact(estimate)
    assert estimate.edge_weights.tolist() == [0.5, 0.5, 1, 1, 1]


@pytest.mark.parametrize(
    ("model", "optimum", "iterates"),
    [
        (complete(4, 0.7, 0), 4.301159, [4.289416, 4.297120, 4.299637]),
        (families.lattice((3, 3), 0.5, 0.1), 7.961776, [7.814756, 7.905593, 7.938984]),
        (complete(3, 0.5, 0.3), 2.761855, [2.740450, 2.758860, 2.761439]),
        (complete(3, 0.5, -0.3), 2.761855, [2.740450, 2.758860, 2.761439]),
    ],
)
def test_ferromagnets_follow_the_iterates_from_all_ones(model, optimum, iterates):
    graph = to_factor_graph(model)
    arities, tables = np.diff(graph.scope_offsets), np.exp(graph.log_tables)
    as_read = FactorGraph.from_flat(graph.cardinalities, arities, graph.scope_variables, tables)
    for form in (model, as_read):
        values = [belief_propagation(form, max_iterations=t, tolerance=0).log_z for t in (1, 2, 3)]
        assert values == approx(iterates, abs=1e-6)
        assert belief_propagation(form).log_z == approx(optimum, abs=1e-6)


def test_belief_of_the_triangle():
    assert belief_propagation(complete(3, 0.5, 0.3)).marginals[0][1] == approx(0.818826, abs=1e-6)


@every_schedule
@pytest.mark.parametrize("damping", [0, 0.4])
@pytest.mark.parametrize("solve", [belief_propagation, partial(tree_reweighted, edge_weights=0.6)])
def test_all_engines_reach_the_same_fixed_point(solve, schedule, damping):
    model = FAMILIES["weak_grid"](np.random.default_rng(0))
    reference = solve(model)
    for form in (model, on_tables(model)):
        estimate = solve(form, schedule=schedule, damping=damping)
        assert estimate.converged
        assert (estimate.log_z, estimate.primal_value) == approx((reference.log_z,) * 2, abs=1e-7)
        assert_allclose(estimate.flat_marginals[:18], reference.flat_marginals, atol=1e-7)


def test_a_large_table_model_agrees_with_the_ising_path():
    model = families.lattice((110, 110), families.uniform(-0.3, 0.3), families.uniform())
    graph = to_factor_graph(model)
    tables = FactorGraph.from_trusted(
        np.append(graph.cardinalities, 1), graph.scope_offsets, graph.scope_variables, graph.log_tables, 0, 0
    )
    one, two = (belief_propagation(tables, threads=n) for n in (1, 2))
    assert one.log_z == two.log_z == approx(belief_propagation(model).log_z, rel=1e-12)


@needs_corpus
@every_schedule
def test_matches_libdai(schedule):
    block = (CORPUS / "libdai" / "testfast.out").read_text().split("\nBP ")[1]
    expected = np.array(re.findall(r"\}, \((\S+), (\S+)\)\)", block)[:16], float)
    model = solvers.read(CORPUS / "libdai" / "testfast.fg")
    for form in (model, on_tables(model)):
        assert_allclose(belief_propagation(form, schedule=schedule).marginals[:16], expected, atol=5.1e-5)


@pytest.mark.parametrize("family", ["glass", "dense", "ferromagnet", "binary_triples", "many_states"])
def test_default_weights_give_a_value_above_log_z(family):
    for seed in range(4):
        model = FAMILIES[family](np.random.default_rng(seed))
        estimate = tree_reweighted(model, schedule="sequential", max_iterations=10_000)
        assert estimate.converged
        assert estimate.log_z >= enumerated(model)[0] - 1e-8
        if isinstance(model, Ising):
            assert estimate.edge_weights.sum() <= model.variable_count - 1 + 1e-9


def test_oscillation_is_not_convergence():
    model = complete(4, -1, 0.1)
    for form in (model, on_tables(model)):
        estimate = belief_propagation(form)
        assert (estimate.converged, estimate.stop) == (False, "oscillating")
        assert belief_propagation(form, damping=0.7).converged


def test_slow_drift_and_a_travelling_front_are_not_oscillation():
    critical = families.torus((4, 4), math.atanh(1 / 3), 0)
    assert belief_propagation(critical, max_iterations=3000).stop == "max-iterations"
    chain = Ising.from_edges(range(199), range(1, 200), 500, np.eye(200)[0])
    assert belief_propagation(chain, start="uniform").converged


def test_the_symmetric_fixed_point_is_kept_exactly():
    estimate = belief_propagation(complete(5, 0.9, 0), start="uniform", tolerance=0, max_iterations=200)
    assert not estimate.messages.any()


@every_schedule
@pytest.mark.parametrize(
    ("states", "factors", "log_z", "first"),
    [
        ([2], [((0,), [1e300, 1e300])] * 2, 1382.244203, [0.5, 0.5]),
        ([2], [((0,), [1e-200, 1e-200]), ((0,), [1e-200, 3e-200])], -919.647743, [0.25, 0.75]),
        ([2], [((0,), [1, 1e-300])] * 2 + [((0,), [1e-300, 1])] * 3, -1381.551056, [0, 1]),
        ([2, 2], [((0,), [0, 1]), ((0, 1), [1, 0, 0, 1])], 0, [0, 1]),
        ([2], [((0,), [1, 3])] * 2, math.log(10), [0.1, 0.9]),
        ([2, 3], [((0,), [1, 2])], math.log(9), [1 / 3, 2 / 3]),
        ([1, 2], [((0, 1), [3, 4])], math.log(7), [1]),
        ([350] * 3, [((k, k + 1), np.ones(350**2)) for k in range(2)], 17.573799, [1 / 350] * 350),
        ([2] * 2001, [((0, k + 1), [2, 1, 1, 2]) for k in range(2000)], 2197.917725, [0.5, 0.5]),
    ],
)
def test_known_answers(states, factors, log_z, first, schedule):
    model = FactorGraph(states, factors)
    for form in (model, on_tables(model)):
        estimate = belief_propagation(form, schedule=schedule)
        assert estimate.log_z == approx(log_z, abs=1e-6)
        assert estimate.marginals[0] == approx(first, abs=1e-9)


@pytest.mark.parametrize("schedule", ["parallel", "sequential"])
@pytest.mark.parametrize("coupling", [1, -500])
def test_degree_ten_thousand(schedule, coupling):
    fields = np.random.default_rng(0).normal(size=10_001)
    model = Ising.from_edges(np.zeros(10_000), np.arange(1, 10_001), coupling, fields)
    sides = [
        x * fields[0] + np.logaddexp(fields[1:] + x * coupling, -fields[1:] - x * coupling).sum()
        for x in (-1, 1)
    ]
    for form in (model, on_tables(model)):
        assert belief_propagation(form, schedule=schedule).log_z == approx(np.logaddexp(*sides), rel=1e-12)


@every_schedule
@pytest.mark.parametrize("solve", [belief_propagation, tree_reweighted])
def test_impossible_evidence_is_a_contradiction(solve, schedule):
    estimate = solve(FactorGraph([2, 2], [((0, 1), [1, 0, 0, 1])]).given({0: 0, 1: 1}), schedule=schedule)
    assert (estimate.stop, estimate.log_z, estimate.primal_value) == ("contradiction", -math.inf, -math.inf)
    with pytest.raises(InputError, match="Z = 0 and marginals are undefined"):
        estimate.marginals  # noqa: B018


def test_a_fixed_point_can_hide_that_z_is_zero():
    estimate = belief_propagation(FactorGraph([2] * 3, [((k, (k + 1) % 3), [0, 1, 1, 0]) for k in range(3)]))
    assert estimate.converged
    assert_allclose(estimate.marginals, 0.5)


def test_messages_that_fall_for_ever_make_no_false_zero():
    equal = [((a, b), np.eye(2)) for a in range(5) for b in range(a)]
    model = FactorGraph([2] * 5, [*equal, ((0,), [1, 2])])
    estimate = belief_propagation(model, tolerance=0, max_iterations=1000)
    assert np.isfinite(estimate.messages).all()
    assert estimate.log_z == approx(math.log(2))
    assert belief_propagation(model, start=np.full(42, -np.inf)).log_z == approx(math.log(2))


@every_schedule
@pytest.mark.parametrize(
    "family", ["extreme_couplings", "extreme_tables", "zeros", "colouring", "sparse_or_empty"]
)
def test_no_nan_and_no_false_contradiction(family, schedule):
    for seed in range(12):
        model = FAMILIES[family](np.random.default_rng(seed))
        for solve in (belief_propagation, tree_reweighted):
            estimate = solve(model, schedule=schedule, max_iterations=30, start="random")
            assert not np.isnan(estimate.trace).any()
            if estimate.stop == "contradiction":
                with np.errstate(invalid="ignore"):
                    assert enumerated(model)[0] == -math.inf
            else:
                assert np.isfinite([estimate.log_z, estimate.primal_value, *estimate.flat_marginals]).all()


def bound_of(table, drift):
    network = MessageNetwork(FactorGraph(table.shape, [((0, 1), table)]), None, np.zeros(sum(table.shape)), 1)
    return residual_bound(inverse_strengths(network)[1], drift)


def test_the_residual_bound_covers_the_case_that_breaks_the_printed_one():
    assert math.exp(bound_of(np.array([[0.1, 0.9], [0.01, 0.99]]), math.log(3))) == approx(2.896051, abs=1e-6)


def test_the_residual_bound_holds():
    rng = np.random.default_rng(0)
    for _ in range(300):
        table = np.exp(rng.normal(0, 2, rng.integers(2, 5, 2)))
        before, change = rng.normal(0, 2, (2, len(table)))
        old, new = (np.exp(logs) @ table / (np.exp(logs) @ table).sum() for logs in (before, before + change))
        assert np.abs(np.log(new / old)).max() <= bound_of(table, np.ptp(change) / 2)
