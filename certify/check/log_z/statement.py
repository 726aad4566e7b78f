"""The statement `lower` ≤ log Z ≤ `upper`, and the table of its rules.

If two log weights differ by at most s at every state, so do their log Z. So each node bounds its model's
stored log weight, and is then widened by the model's slack.
"""

import math
from typing import NamedTuple

from numpy.typing import ArrayLike

from certify.check.core.certificate import Certificate
from certify.check.core.errors import require
from certify.check.core.frame import Node, Rules
from certify.check.core.interval import Interval
from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, Witness
from solvers.models import Model


class Bound(NamedTuple):
    """An interval on a model's log Z, and the proof that gave it."""

    interval: Interval
    proof: Proof


RULES: Rules[Model, Interval] = Rules(
    "log Z",
    leaves={
        "trivial": "log_z.reductions:trivial",
        "contraction": "log_z.exact:contraction_bound",
        "planar": "log_z.planar.rule:bound",
        "boundary": "log_z.boundary.rule:bound",
        "truncation": "log_z.truncation.machine:bound",
        "lumping": "log_z.lumping.rule:bound",
        "mini-bucket": "log_z.buckets.rule:bound",
        "signed": "log_z.signed.rule:bound",
        "counting": "log_z.counting.rule:bound",
        "quadratic": "log_z.dense.quadratic:quadratic_bound",
        "innovations": "log_z.dense.innovations:bound",
        "sphere": "log_z.dense.sphere:bound",
        "regions": "log_z.dense.regions:bound",
        "layer": "log_z.dense.layer:bound",
        "atoms": "log_z.dense.atoms:bound",
        "cells": "log_z.dense.covers:cells_bound",
        "mean-field": "mean_field.functional:product_bound",
        "bethe": "bethe.beliefs:bethe_bound",
        "trw": "bethe.trw:bound",
    },
    inner={
        "best": "core.frame:both",
        "ising": "log_z.reductions:ising",
        "prune": "log_z.reductions:prune",
        "components": "log_z.reductions:components",
        "barren": "log_z.redundancy:barren",
        "merge": "log_z.redundancy:merge",
        "sum-out": "log_z.exact:sum_out",
        "binary": "log_z.truncation.binary:reduce",
        "soften": "log_z.zeros:soften",
        "pool": "log_z.pools:pool",
        "restrict": "log_z.cases:restrict",
        "tail": "log_z.cases:tail",
        "branch": "log_z.cases:branch",
        "triangles": "log_z.dense.triangles:reduce",
        "mixture": "log_z.dense.covers:mixture",
    },
    stored=lambda model: model.with_slack(0.0),
    paid=lambda model, interval: interval.widened(model.slack),
    pair=Bound,
)


class Reduction(Node):
    """An inner rule about log Z, applied to a model."""

    def __init__(self, model: Model, kind: str, limits: Limits, witness: Witness | None = None) -> None:
        super().__init__(RULES, model, kind, limits, witness)


def replay(model: Model, proof: Proof, limits: Limits) -> Bound:
    return Bound(RULES.replay(model, proof, limits), proof)


def prove(model: Model, kind: str, limits: Limits, **witness: ArrayLike) -> Bound:
    """Check a leaf's witness."""
    return replay(model, Proof(kind, Witness(**witness)), limits)


def recorded(model: Model, kind: str, interval: Interval, **witness: ArrayLike) -> Bound:
    """For a generator that drove a leaf rule's own steps to `interval`, noting its choices on the way."""
    return Bound(RULES.paid(model, interval), Proof(kind, Witness(**witness)))


def claimed_interval(claim: Witness, proved: Interval) -> Interval:
    """The claim's `lower` and `upper`, if they follow from what was proved."""
    claimed = Interval(*(claim.real(end, low=-math.inf, high=math.inf) for end in ("lower", "upper")))
    require(claimed.encloses(proved), f"the certificate claims {claimed} but proves only {proved}")
    return claimed


def verify(model: Model, certificate: Certificate, limits: Limits) -> Interval:
    return claimed_interval(certificate.claim, RULES.replay(model, certificate.proof, limits))
