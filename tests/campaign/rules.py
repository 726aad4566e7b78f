"""Subjects that give a rule a random witness, since no search would try it so hard on a small model."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.random import Generator

import certify
from certify.api.log_z.run import certificate_for as log_z_certificate
from certify.api.marginals.answers import Marginals
from certify.api.marginals.run import certificate_for
from certify.api.moments.terms import observable_of
from certify.api.most_probable.run import certified
from certify.check.bethe import statement as bethe_proofs
from certify.check.core.certificate import Certificate
from certify.check.core.frame import Node, require_ising
from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, Witness
from certify.check.log_z.statement import Reduction, prove
from certify.check.log_z.statement import replay as replay_log_z
from certify.check.marginals.planar import edges_of
from certify.check.marginals.problem import Problem
from certify.check.marginals.statement import replay
from certify.check.moments import statement as moment_proofs
from certify.check.moments.observable import is_mirrored
from certify.generate.log_z.dense.modes import residual_shift
from certify.generate.log_z.method import method_named
from solvers.models import Ising, Model
from solvers.numerics.arrays import owners_of
from tests.api.most_probable.proofs import random_ceiling
from tests.campaign.large_cases import is_large
from tests.generate.log_z.boundary.grids import layered_layout, random_layout
from tests.generate.log_z.planar.drawings import random_witness
from tests.generate.log_z.test_lumping import random_sweep
from tests.generate.log_z.test_pooling import random_box, random_pools
from tests.support import exact_sums


def some_pairs(model: Model, rng: Generator) -> Any:
    """None, any two variables, or two neighbours."""
    count, (offsets, neighbours) = model.variable_count, model.graph
    if len(neighbours) and rng.random() < 0.3:
        slot = rng.integers(len(neighbours))
        return np.array([[owners_of(offsets)[slot], neighbours[slot]]])
    return rng.permutation(count)[: 2 * rng.integers(2) * (count > 1)].reshape(-1, 2)


def marginal_rule(propose: Callable[..., Any], model: Model, rng: Generator) -> Any:
    """A search makes tiny models exact at once. Random witnesses reach shallow trees and small windows."""
    if not model.variable_count:
        return certify.marginals(model, threads=1)
    problem = Problem(model, some_pairs(model, rng))
    proof = propose(problem, rng, full=rng.random() < 0.3 and not is_large(model))
    box = replay(problem, proof, Limits(threads=1))
    answers = Marginals(problem, box, np.arange(model.variable_count), ())
    return answers, certificate_for(answers, proof, ())


def _leaf_of(method: str, model: Model, rng: Generator, size: int) -> Proof | None:
    """What the method for log Z proposes for the model as it stands, if that is one leaf of its own rule."""
    if (kind := method_named(method)).obstacle(model):
        return None
    proof = kind(model, rng).at_size(size, Limits(threads=1)).proof
    return proof if proof.kind == method else None


def _any_drawing(spins: Ising, rng: Generator) -> dict[str, Any]:
    """Raises `Rejected` if there is none. Too few of a large graph's rotations are drawings to guess one."""
    if not is_large(spins):
        return random_witness(spins, rng)
    if not (leaf := _leaf_of("planar", spins.with_slack(0.0), rng, int(rng.integers(2)))):
        raise certify.Rejected("no drawing was found")
    return leaf.witness.arrays | {"shifts": 10 ** rng.uniform(-12, 0, len(leaf.witness.arrays["shifts"]))}


def drawn_marginals(problem: Problem, rng: Generator, full: bool) -> Proof:
    """Other routes are quicker on small models."""
    with suppress(
        certify.Rejected
    ):  # There is no drawing, no target is an edge, or a coupling is too strong.
        arrays = _any_drawing(problem.spins, rng)
        targets = edges_of(problem, np.asarray(arrays["joined"], bool)) >= 0
        replay(problem, proof := Proof("planar", Witness(**arrays, targets=targets)), Limits(threads=1))
        return proof
    return Proof("best", Witness())


def signed_marginals(problem: Problem, rng: Generator, full: bool) -> Proof:
    """With integers so short that cancellation shows."""
    if not (leaf := _leaf_of("signed", problem.graph.with_slack(0.0), rng, 0)):
        return Proof("best", Witness())
    return leaf if full else Proof("signed", Witness(**leaf.witness.arrays | {"bits": rng.integers(32, 64)}))


def cover(kind: str, model: Model, rng: Generator) -> Any:
    """A search prefers exact rules on tiny models, so boxes and mixtures get random witnesses too."""
    count, rank, halvings = model.variable_count, int(rng.integers(1, 3)), int(rng.integers(6))
    values, vectors = np.linalg.eigh(require_ising(model).dense_couplings())
    directions = vectors[:, -rank:] * np.sqrt(np.minimum(np.abs(values[-rank:]), 1))
    rank, limits = directions.shape[1], Limits(threads=1)
    core = np.eye(rank) * (1 if kind == "mixture" else rng.normal(1, 0.5, rank))
    points = 10 ** rng.uniform(-3, 0.5, (rng.integers(2), count))
    arrays = {"directions": directions, "order": rng.permutation(count), "points": points}
    arrays["shift"] = residual_shift(model, directions, core, limits)
    if kind == "mixture":
        arrays |= {"spacing": rng.uniform(1, 2), "products": rng.permutation(9)[:5], "refined": []}
    else:
        parents, axes = rng.integers(1 + np.arange(halvings)), rng.integers(rank, size=halvings)
        arrays |= {
            "core": core,
            "parents": parents,
            "axes": axes,
            "slopes": rng.normal(0, 1, (halvings + 1, rank)),
        }
    try:
        bound = prove(model, kind, limits, **arrays)
    except certify.Rejected:  # Random points can make the elimination overflow.
        bound = prove(model, kind, limits, **arrays | {"points": points[:0]})
    return bound.interval, log_z_certificate(model, bound)


def boundary(model: Model, rng: Generator) -> Any:
    """A search picks a good layout, so the rule gets random ones too, with coarse sweeps."""
    layout = layered_layout if is_large(model) else random_layout
    try:
        bound = prove(model, "boundary", Limits(memory=2**26, threads=1), **layout(model, rng))
    except (certify.Rejected, certify.LimitReached):  # The weights span too much, or a bond is too wide.
        bound = prove(model, "trivial", Limits())
    return bound.interval, log_z_certificate(model, bound)


def planar(model: Model, rng: Generator) -> Any:
    """A search draws tiny graphs in the plane, so the rule gets random drawings too."""
    try:
        bound = prove(model, "planar", Limits(threads=1), **_any_drawing(require_ising(model), rng))
    except certify.Rejected:  # The graph is too dense, or a coupling too strong.
        bound = prove(model, "trivial", Limits())
    return bound.interval, log_z_certificate(model, bound)


def cold_rule(propose: Callable[..., Any], model: Model, rng: Generator) -> Any:
    try:
        bound = replay_log_z(model, propose(require_ising(model), rng), Limits(threads=1))
    except certify.Rejected:  # The model has tables, no spin, or numbers that are too large.
        bound = prove(model, "trivial", Limits())
    return bound.interval, log_z_certificate(model, bound)


def softening(model: Model, rng: Generator) -> Any:
    """A search goes so deep that the rule loses nothing, so it gets shallow and misordered depths too."""
    depths = 10 ** rng.uniform(-2, 1.5, rng.choice([1, 2, 2, 2]))
    depths[0] += depths[-1] * rng.integers(2)
    return _over_exact_sums(model, "soften", Witness(depths=depths))


def tail(model: Model, rng: Generator) -> Any:
    """A search leaves out only very unlikely states, so the rule gets any, at any reward."""
    witness = Witness(kept=random_box(model, rng), reward=2 ** rng.uniform(-10, 6))
    return _over_exact_sums(model, "tail", witness)


def pooling(model: Model, rng: Generator) -> Any:
    """A search pools only rare states, so the rule gets any."""
    return _over_exact_sums(model, "pool", random_pools(model, rng))


def _over_exact_sums(model: Model, kind: str, witness: Witness) -> Any:
    node = Reduction(model, kind, Limits(threads=1), witness)
    bound = node.conclude(exact_sums(node.parts))
    return bound.interval, log_z_certificate(model, bound)


def lumps(model: Model, rng: Generator) -> Any:
    """A search takes its masses from BP, so the rule gets random masses, orders and prices too."""
    try:
        bound = random_sweep(model, rng)
    except certify.Rejected:  # A table holds a zero.
        bound = prove(model, "trivial", Limits())
    return bound.interval, log_z_certificate(model, bound)


def some_sum(model: Model, rng: Generator) -> Any:
    count, states = model.variable_count, model.cardinalities
    if (draw := rng.random()) < 0.4:
        return "energy"
    if draw < 0.7 and np.all(states == 2):
        return "magnetisation"
    scopes = [rng.permutation(count)[: rng.integers(4)] for _ in range(rng.integers(1, 5))]
    scale = 10 ** rng.choice([0, 0, 0, rng.uniform(-20, 20)])
    return [(scope, rng.normal(0, scale, states[scope].prod())) for scope in scopes]


def tilts(model: Model, rng: Generator) -> Any:
    """A search stays near the best distances, so the rule gets random ones too, and a random pivot."""
    observable, limits = observable_of(model, some_sum(model, rng)), Limits(threads=1)
    span = observable.span()
    unit = 1 / np.clip(span.upper - span.lower, 1e-100, None)
    distances = np.unique(unit * 10 ** rng.uniform(rng.uniform(-6, 0), 1, rng.integers(1, 5)))
    mirrored = is_mirrored(model, observable) and rng.random() < 0.7
    witness = Witness(distances=distances, pivot=rng.uniform(span.lower, span.upper), mirrored=mirrored)
    node = Node(moment_proofs.RULES, moment_proofs.Observed(model, observable), "tilts", limits, witness)
    found, proof = node.conclude(exact_sums(node.parts))
    claim = moment_proofs.claim_of(observable, found.claimable())
    return moment_proofs.ProvedMoments(observable, *found), Certificate("moments", model.digest, claim, proof)


def ceiling_rules(model: Model, rng: Generator) -> Any:
    return certified(model, rng.integers(model.cardinalities), random_ceiling(model, rng))


def bethe_rules(model: Model, rng: Generator) -> Any:
    """On small models the rule for ferromagnets leaves these two nothing to add."""
    form, limits = bethe_proofs.ising_form(model, Limits()), Limits(threads=1)
    fields = Witness(fields=rng.normal(0, rng.choice([0.1, 1, 30]), form.variable_count))
    leaves = Proof("beliefs", fields), _leaf_of("trw", form.with_slack(0.0), rng, int(rng.integers(10)))
    proof = Proof("best", Witness(), tuple(filter(None, leaves)))
    ends = bethe_proofs.replay(form, proof, limits).interval.widened(form.slack).claimable()
    return ends, Certificate(
        "bethe-optimum", model.digest, Witness(lower=ends.lower, upper=ends.upper), proof
    )
