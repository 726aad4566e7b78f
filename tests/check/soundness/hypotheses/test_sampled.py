"""Proposals and sampled proofs that would let a weight pass 1, or a count pass its limit."""

from dataclasses import replace

import numpy as np
import pytest

import certify
from certify.check.core.limits import Limits
from certify.check.core.witness import Witness
from certify.check.moments.observable import Observable
from certify.check.sampling import lifts, logic
from certify.check.sampling.draws import Draws, Proposal
from certify.check.sampling.moments import Clipping
from certify.check.sampling.sampler import DrawSource, Sampler
from tests.campaign.judges import nodes
from tests.check.soundness.hypotheses.witnesses import TRIPLE, TRIVIAL, assert_refused, chain, node, stored

LIMITS, PAIR = Limits(threads=1), chain(2)
PARABOLAS = node("quadratic", order=[0, 1], points=[1, 1])


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("sampled-log-z", lambda root: replace(root, kind="best"), "not of kind 'sampled'"),
        ("sampled-log-z", lambda root: replace(root, children=()), "wrong number of children"),
        ("sampled-log-z", lambda root: replace(root, children=root.children * 2), "wrong number of children"),
        ("sampled-marginals", lambda root: replace(root, children=root.children[:1]), "no proposal"),
    ],
)
def test_a_root_of_the_wrong_build(name, change, reason):
    assert_refused(name, "sampled", change, reason)


@pytest.mark.parametrize(
    ("proof", "reason"),
    [
        (
            node("lumping", order=[0, 1], masses=[1] * 4, cells=99, tables=20, upper=[1, 1, 2, 0, 0]),
            "left over",
        ),
        (TRIVIAL, "no rule to draw from"),
        (node("soften", TRIVIAL, depths=[1]), "no leaf to draw from"),
        (replace(PARABOLAS, children=(TRIVIAL,)), "no leaf to draw from"),
    ],
)
def test_a_proof_that_gives_no_draws(proof, reason):
    with pytest.raises(certify.Rejected, match=reason):
        Sampler(PAIR, proof, LIMITS)


def test_an_unfinished_count_gives_no_draws():
    model, certificate = stored("counting")
    leaf = next(proof for proof in nodes(certificate.proof) if proof.kind == "counting")
    nothing = {name: [0] * name.endswith("offsets") for name in leaf.witness.arrays}
    with pytest.raises(certify.Rejected, match="not finished"):
        logic.counting(model, Witness(**nothing), LIMITS)


def test_a_weight_above_the_ceiling():
    def draw(rng, count):
        return Draws(np.zeros((2, count), np.int8), np.zeros(count))

    with pytest.raises(certify.Rejected, match="passes its bound"):
        DrawSource(PAIR, Proposal(draw, 0.0, 0.0, 0.0, 0)).log_weights(np.random.default_rng(0), 8)


@pytest.mark.parametrize(
    ("lift", "arrays", "reason"),
    [
        (lifts.components, {"parts": [0, 0, 2**62]}, "outside"),
        (lifts.sum_out, {"order": [2**62]}, "outside"),
        (lifts.sum_out, {"order": [0, 0]}, "repeats"),
        (logic.barren, {"factors": [2**62]}, "outside"),
        (logic.barren, {"factors": [0, 0]}, "repeats"),
    ],
)
def test_a_lift_validates_its_own_indices(lift, arrays, reason):
    with pytest.raises(certify.Rejected, match=reason):
        lift(TRIPLE, Witness(**arrays), LIMITS)


@pytest.mark.parametrize(
    ("change", "proofs", "reason"),
    [
        ({}, [TRIVIAL], "two proofs"),
        ({"tilt": -1}, [], "'tilt' has an entry"),
        ({"reach": 0}, [], "'reach' has an entry"),
    ],
)
def test_a_faulty_clipping(change, proofs, reason):
    witness = Witness(**{"tilt": 1, "pivot": 0, "reach": 1} | change)
    with pytest.raises(certify.Rejected, match=reason):
        Clipping.replayed(PAIR, Observable.magnetisation(PAIR), witness, proofs, LIMITS)
