"""Marginals and samples of models with zeros, by way of soft ones."""

from dataclasses import replace

import numpy as np
import pytest

import certify
from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, Witness
from certify.check.log_z.zeros import Softening
from certify.check.marginals.problem import Problem
from certify.check.marginals.statement import replay
from solvers import FactorGraph, families
from tests.generate.marginals.test_marginals_battery import elimination
from tests.support import exact_sums

PAIR = Problem(FactorGraph([2, 2], [((0, 1), [1, 2, 4, 0])]))


def softened_proof(problem, rng, full=False):
    """At depths so shallow that the distance matters. If they prove none, a proof of nothing."""
    depths = np.cumsum(rng.uniform([0, 2], [3, 6]))[::-1]
    softening = Softening.of(problem.graph, Witness(depths=depths), Limits())
    sums, proofs = zip(*exact_sums(map(softening.model, (0, 1))), strict=True)
    distance = -softening.allowed_share(*sums).claimable().lower
    if distance > 1:
        return Proof("best", Witness())
    below = elimination(Problem(softening.model(0), problem.pairs), rng, full=True)
    children = (
        Proof("soft-marginals", Witness(), (below,)),
        Proof("soft-sums", Witness(), proofs),
    )
    return Proof("soften", Witness(depths=depths, distance=distance), children)


def test_the_rule_widens_by_its_distance():
    for seed in range(5):
        proof = softened_proof(PAIR, np.random.default_rng(seed))
        box, truth = replay(PAIR, proof, Limits()), np.array([3, 4, 5, 2]) / 7
        assert box.defined and np.all((box.lower < truth) & (truth < box.upper))
        assert box.upper - box.lower == pytest.approx(2 * proof.witness.arrays["distance"])


def test_a_faulty_proof_is_refused():
    proof = softened_proof(PAIR, np.random.default_rng(0))
    depths, distance = (proof.witness.arrays[name] for name in ("depths", "distance"))
    for reason, change in {
        "within that distance": {"witness": Witness(depths=depths, distance=0.99 * distance)},
        "needs two entries": {"witness": Witness(depths=depths[:1], distance=distance)},
        "wrong kinds": {"children": proof.children[::-1]},
    }.items():
        with pytest.raises(certify.Rejected, match=reason):
            replay(PAIR, replace(proof, **change), Limits())


def test_paused_passes_are_narrow_on_hard_squares():
    model = families.hard_core((10, 10), 1)
    truth = certify.marginals(model, methods="exact", time=600)
    found = certify.marginals(model, methods="truncation", width=1e-3, time=600)
    lower, upper = np.array(list(found.lower)), np.array(list(found.upper))
    assert np.all((lower <= list(truth.upper)) & (list(truth.lower) <= upper))
    assert (upper - lower).max() <= 1e-3
    certify.verify(model, found.certificate)


@pytest.mark.parametrize(("states", "method"), [(2, "truncation"), (3, "truncation"), (3, "lumping")])
def test_samples_meet_no_zero_and_have_the_right_marginals(states, method):
    table = 1.0 + np.eye(states)
    table[-1, -1] = 0
    grid = families.lattice((4, 4))
    model = FactorGraph([states] * 16, [(edge, table) for edge in zip(grid.i, grid.j, strict=True)])
    drawn = certify.sample(model, 20_000, methods=method, time=600).states == states - 1
    assert not np.any(drawn[:, grid.i] & drawn[:, grid.j])
    truth = np.array(list(certify.marginals(model, methods="exact", time=600).lower))[:, -1]
    assert drawn.mean(axis=0) == pytest.approx(truth, abs=0.015)
