"""The statement that, if Z > 0, every marginal, pair and event has its probability within an interval.

The proof's root is of kind `answers`. Its first child is a tree of the rules in the table below, and each
further child, of kind `event`, holds the proofs about one event (see `certify.check.marginals.events`).

Each node bounds its model's stored weights. The true log weights are within the slack s of those, so the odds
of every outcome are within e^±2s, and the box is widened by that.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from certify.check.core.certificate import Certificate
from certify.check.core.errors import require
from certify.check.core.frame import Rules
from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, Witness, children_of
from certify.check.log_z import statement as log_z
from certify.check.marginals.box import Box
from certify.check.marginals.events import Event, chained, quotient
from certify.check.marginals.problem import Problem
from solvers.models import Model
from solvers.numerics.arrays import Integers

BYTES_AN_OUTCOME = 64
RULES: Rules[Problem, Box] = Rules(
    "marginals",
    leaves={
        "state": "marginals.reductions:state",
        "symmetry": "marginals.reductions:symmetry",
        "contraction": "marginals.contraction:bound",
        "elimination": "marginals.elimination:bound",
        "planar": "marginals.planar:bound",
        "counting": "marginals.logic:counting",
        "signed": "marginals.logic:signed",
        "blanket": "marginals.windows:blanket_box",
        "window": "marginals.windows:window_box",
        "walk-tree": "marginals.walk_tree:bound",
        "weitz": "marginals.weitz:bound",
        "layer": "marginals.dense.layer:bound",
        "atoms": "marginals.dense.atoms:bound",
        "callen": "marginals.dense.callen:bound",
        "paused": "marginals.paused:bound",
        "lumping": "marginals.lumping.rule:bound",
    },
    inner={
        "best": "marginals.reductions:best",
        "prune": "marginals.reductions:prune",
        "components": "marginals.reductions:components",
        "barren": "marginals.logic:barren",
        "merge": "marginals.reductions:merge",
        "soften": "marginals.nearby:soften",
        "pool": "marginals.nearby:pool",
        "ratio": "marginals.reductions:ratio",
        "mirror": "marginals.spin_laws:mirror",
        "griffiths": "marginals.spin_laws:griffiths",
        "mixture": "marginals.dense.mixture:split",
        "quadratic": "marginals.dense.quadratic:split",
        "clamps": "marginals.dense.clamps:split",
    },
    stored=lambda problem: (
        replace(problem, model=problem.model.with_slack(0.0)) if problem.model.slack else problem
    ),
    paid=lambda problem, box: box.widened(2 * problem.model.slack),
    model_of=lambda problem: problem.model,
    bytes_kept=lambda problem: BYTES_AN_OUTCOME * problem.outcome_count,
)
replay = RULES.replay


@dataclass(frozen=True)
class ProvedEvent:
    """If the evidence has positive weight, `lower` ≤ P(event | evidence) ≤ `upper`. `defined` says it has."""

    event: Event
    lower: float
    upper: float
    defined: bool


@dataclass(frozen=True, eq=False, repr=False)
class ProvedMarginals:
    """`box` holds the intervals of all the problem's outcomes, and `variables` are those asked for."""

    problem: Problem
    box: Box
    variables: Integers
    events: tuple[ProvedEvent, ...]


def verify(model: Model, certificate: Certificate, limits: Limits) -> ProvedMarginals:
    claim, root = certificate.claim, certificate.proof
    pairs = claim.integers("pairs", (None, 2), below=model.variable_count)
    require(np.all(pairs[:, 0] != pairs[:, 1]), "a pair names one variable twice")
    limits.require_memory(BYTES_AN_OUTCOME * model.cardinalities[pairs].prod(axis=1, dtype=np.float64).sum())
    problem, events = Problem(model, pairs), _claimed_events(model, claim)
    lower, upper = (claim.reals(end, problem.outcome_count, low=0, high=1) for end in ("lower", "upper"))
    defined = bool(claim.flags("defined", ()))
    require(root.kind == "answers", "the proof's root is not of kind 'answers'")
    first, *rest = children_of(root, 1 + len(events))
    require(
        _follows(lower, upper, defined, replay(problem, first, limits)),
        "the marginals claimed are not proved",
    )
    for number, (answer, proof) in enumerate(zip(events, rest, strict=True)):
        require(proof.kind == "event", "an event's proof is not of kind 'event'")
        proved = replay_event(model, answer.event, proof.children, limits)
        require(
            _follows(answer.lower, answer.upper, answer.defined, proved),
            f"event {number}'s claim is not proved",
        )
    asked = claim.flags("asked", model.variable_count).nonzero()[0]
    return ProvedMarginals(problem, Box(lower, upper, defined), asked, events)


def _follows(lower: np.ndarray | float, upper: np.ndarray | float, defined: bool, proved: Box) -> bool:
    """Whether the claim holds the proved intervals, and says that Z > 0 only if that was proved."""
    return bool(np.all(lower <= proved.lower) and np.all(proved.upper <= upper) and defined <= proved.defined)


def _claimed_events(model: Model, claim: Witness) -> tuple[ProvedEvent, ...]:
    claims = claim.reals("events", (None, 3), low=0, high=1)
    entries = claim.integers("assignments", (None, 2), below=2**62)
    offsets = claim.offsets("assignment_offsets", 2 * len(claims), total=len(entries)).tolist()
    variables, states = entries.T
    require(np.all(variables < model.variable_count), "an event names a variable that the model lacks")
    require(np.all(states < model.cardinalities[variables]), "an event names a state that its variable lacks")
    rows = [(variable, state) for variable, state in entries.tolist()]
    parts = [tuple(rows[start:stop]) for start, stop in itertools.pairwise(offsets)]
    require(all(len(dict(part)) == len(part) for part in parts), "an event names a variable twice")
    require(all(parts[::2]), "an event names no variable")
    return tuple(
        ProvedEvent(Event(*parts[2 * number : 2 * number + 2]), lower, upper, defined > 0)
        for number, (lower, upper, defined) in enumerate(claims.tolist())
    )


def replay_event(model: Model, event: Event, proofs: Sequence[Proof], limits: Limits) -> Box:
    box = Box.unknown(1)
    for proof in proofs:
        require(proof.kind in ("chain", "quotient"), f"{proof.kind!r} is no rule about events")
        if proof.kind == "chain":
            box &= _replay_chain(model, event, proof.children, limits)
        else:
            box &= _replay_quotient(model, event, proof, limits)
    return box.widened(2 * model.slack)


def _replay_quotient(model: Model, event: Event, proof: Proof, limits: Limits) -> Box:
    about_both, about_evidence = children_of(proof, 2)
    both = log_z.replay(event.conditioned(model, len(event.states)), about_both, limits)
    evidence = log_z.replay(event.conditioned(model, 0), about_evidence, limits)
    return quotient(both.interval, evidence.interval)


def _replay_chain(model: Model, event: Event, proofs: Sequence[Proof], limits: Limits) -> Box:
    require(len(proofs) <= len(event.states), "a chain is longer than its event")
    factors = []
    for step, proof in enumerate(proofs):
        problem = Problem(event.conditioned(model, step))
        factors.append(event.factor(problem, replay(problem, proof, limits), step))
    return chained(event, factors)
