"""The rule `pool`, for log Z and for marginals, and its search."""

from dataclasses import replace

import numpy as np
import pytest

import certify
from certify.api.log_z.run import certificate_for
from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, Witness
from certify.check.log_z.pools import Pools
from certify.check.log_z.statement import Reduction
from certify.check.marginals.problem import Problem
from certify.check.marginals.statement import replay
from certify.generate.log_z.pooling import witness_for
from solvers import FactorGraph
from solvers.models import to_factor_graph
from tests.generate.log_z.battery.cases import case
from tests.generate.marginals.test_marginals_battery import elimination
from tests.support import assert_holds, exact_sums, true_log_z

# The last two states of the first variable are rare, and only they feel the table on the pair.
CLASH = FactorGraph([3, 2], [((0,), [1, 0.02, 0.01]), ((0, 1), [2, 2, 0, 2, 1, 0.5]), ((1,), [1, 3])])
LIKELY = np.array([1, 0, 0, 1, 1], bool)


def side_chains(rng, count, states, likely=2):
    """Likely states meet only their neighbours in a chain. Rare ones clash with any other variable."""
    scales = np.where(np.arange(states) < likely, 1, 1e-7)
    factors = [((v,), rng.uniform(0.5, 1, states) * scales) for v in range(count)]
    for first, second in zip(*np.triu_indices(count, 1), strict=True):
        table = np.where(rng.random((states, states)) < 0.1, 1e-6, 1.0)
        table[:likely, :likely] = rng.uniform(0.2, 1, (likely, likely)) if second == first + 1 else 1
        factors.append(((first, second), table))
    return FactorGraph([states] * count, factors)


def random_box(model, rng):
    kept = rng.random(model.cardinalities.sum()) < rng.choice([0.5, 0.9])
    kept[np.cumsum(model.cardinalities) - 1 - rng.integers(model.cardinalities)] = True
    return kept


def random_pools(model, rng):
    return witness_for(to_factor_graph(model), random_box(model, rng))


def pooled_proof(problem, rng, full=False, witness=None):
    """If the box is not proved to be near, a proof of nothing."""
    witness = witness or random_pools(problem.model, rng)
    pools = Pools.of(problem.graph, witness, Limits())
    sums, proofs = zip(*exact_sums(map(pools.model, (0, 1))), strict=True)
    if sums[0].lower == -np.inf or (distance := -pools.allowed_share(*sums).claimable().lower) > 1:
        return Proof("best", Witness())
    below = elimination(Problem(pools.model(0), problem.pairs), rng, full=True)
    children = Proof("soft-marginals", Witness(), (below,)), Proof("soft-sums", Witness(), proofs)
    return Proof("pool", Witness(**witness.arrays, distance=distance), children)


def pooled_bound(model, witness):
    node = Reduction(model, "pool", Limits(), witness)
    return node.conclude(exact_sums(node.parts))


def test_a_flat_table_goes_and_a_pool_has_its_members_weight():
    witness = witness_for(CLASH, LIKELY)
    box, pooled = Reduction(CLASH, "pool", Limits(), witness).parts
    assert np.diff(box.scope_offsets).max() == np.diff(pooled.scope_offsets).max() == 1
    assert pooled.cardinalities.tolist() == [2, 2]
    found = pooled_bound(CLASH, witness).interval
    assert np.exp([found.lower, found.upper]) == pytest.approx([2 * 4, 2 * 4 * 1.03])


def test_a_pool_has_the_largest_entries_of_its_members():
    model = FactorGraph([3, 3], [((1, 0), np.arange(1.0, 10)[::-1])])
    witness = witness_for(model, np.array([0, 0, 1, 1, 0, 1], bool))
    pooled = Reduction(model, "pool", Limits(), witness).parts[1]
    assert np.exp(pooled.log_table(0)).ravel() == pytest.approx([7, 9, 1, 3, 4, 6])


def test_a_pool_that_counts_for_too_little_is_refused():
    short = Witness(kept=LIKELY, log_counts=[np.log(1.5) - 1e-12, 0])
    with pytest.raises(certify.Rejected, match="counts for less"):
        Reduction(CLASH, "pool", Limits(), short)
    bound = pooled_bound(CLASH, witness_for(CLASH, LIKELY))
    forged = replace(certificate_for(CLASH, bound), proof=replace(bound.proof, witness=short))
    with pytest.raises(certify.Rejected, match="counts for less"):
        certify.verify(CLASH, forged, reference=True)


def test_the_offset_pays_for_a_flat_table():
    model = FactorGraph([2, 2], [((0, 1), np.full(4, 2.0**-60))], log=True, offset=1.0)
    for part in Reduction(model, "pool", Limits(), witness_for(model, np.ones(4, bool))).parts:
        assert part.slack >= 2.0**-60


@pytest.mark.parametrize("family", ["many_states", "zeros", "extreme_tables", "colouring", "glass"])
def test_any_box_holds_the_truth_and_both_checkers_agree(family):
    for seed in range(4):
        model, truth = case(family, seed)
        bound = pooled_bound(model, random_pools(model, np.random.default_rng(seed)))
        assert_holds(bound.interval, truth)
        certify.verify(model, certificate_for(model, bound), reference=True)


def test_marginals_are_widened_by_the_distance():
    problem = Problem(CLASH)
    proof = pooled_proof(problem, np.random.default_rng(0), witness=witness_for(CLASH, LIKELY))
    box, truth = replay(problem, proof, Limits()), np.array([8, 0.12, 0.025, 2.01, 6.135]) / 8.145
    assert box.defined and np.all((box.lower <= truth) & (truth <= box.upper))
    assert (box.upper - box.lower).max() == pytest.approx(2 * np.log(1.03))
    short = Witness(**proof.witness.arrays | {"distance": 0.99 * np.log(1.03)})
    with pytest.raises(certify.Rejected, match="within that distance"):
        replay(problem, replace(proof, witness=short), Limits())


def test_both_checkers_count_a_pool_of_zeros_as_nothing():
    model = FactorGraph([3], [((0,), [1, 1, 0])])
    bound = pooled_bound(model, witness_for(model, np.array([1, 1, 0], bool)))
    assert np.log(2) in bound.interval and bound.interval.width < 1e-10
    certify.verify(model, certificate_for(model, bound), reference=True)


def test_an_empty_box_is_no_proof_that_z_is_zero():
    problem, nothing = Problem(FactorGraph([2], [((0,), [0, 1])])), Witness()
    children = Proof("soft-marginals", nothing, (Proof("prune", nothing),)), Proof("soft-sums", nothing)
    witness = Witness(kept=[1, 0], log_counts=[1.0], distance=0.5)
    with pytest.raises(certify.Rejected, match="the stand-in has no weight"):
        replay(problem, Proof("pool", witness, children), Limits())


def test_a_contradiction_that_bp_meets_is_left_to_the_sums():
    model = FactorGraph([3, 3], [((0, 1), np.eye(3)), ((0, 1), 1 - np.eye(3))])
    assert certify.log_z(model, methods="pooling").upper == -np.inf


def test_a_pool_that_escapes_its_members_clashes_is_split():
    """The two states that are likely by themselves each clash with a neighbour, but not with the same one."""
    tables = [[1, 1, 1e-9, 1e-9, 1, 1], [1, 1, 1, 1, 1e-9, 1e-9]]
    tables[0][1] = tables[1][1] = 0.5
    model = FactorGraph([3, 2, 2], [((0,), [1e-3, 1, 1]), ((0, 1), tables[0]), ((0, 2), tables[1])])
    found = certify.log_z(model, methods="pooling", size=10)
    assert_holds(found, true_log_z(model))
    assert found.width < 1e-4


def test_the_default_runs_find_it():
    model = side_chains(np.random.default_rng(0), 40, 12)
    total = certify.log_z(model, width=1e-4, time=600)
    assert "pooling" in total.by_method and total.width <= 1e-4
    certify.verify(model, total.certificate)
    found = certify.marginals(model, width=2e-4, time=600)
    assert "pooling" in found.methods
    certify.verify(model, found.certificate)


def test_marginals_and_pairs_hold_the_truth():
    model = side_chains(np.random.default_rng(1), 5, 4)
    truth, found = (
        certify.marginals(model, pairs=[(0, 3)], methods=name, width=1e-4, time=600)
        for name in ("exact", "pooling")
    )
    inner, outer = (certify.verify(model, result.certificate).box for result in (truth, found))
    assert np.all((outer.lower <= inner.upper) & (inner.lower <= outer.upper))
    assert 1e-7 < (outer.upper - outer.lower).max() <= 1e-4
