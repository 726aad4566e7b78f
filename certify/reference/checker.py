"""The table of rules, and the replay of a whole certificate."""

import math
from collections.abc import Callable
from dataclasses import replace
from time import monotonic
from typing import Any, NamedTuple

from flint import arb, ctx

from certify.reference import archive, covers, dense, elimination, logic, reductions, rounded, variational
from certify.reference.balls import ZERO, ExactEnds
from certify.reference.boundary import boundary
from certify.reference.cold import regions, sphere, triangles
from certify.reference.counting import counting
from certify.reference.frame import NotProved, ProofNode, Rerun, need
from certify.reference.innovations import innovations
from certify.reference.lumping import lumping
from certify.reference.models import AnyModel, as_tables, entries, from_arrays
from certify.reference.planar import planar
from certify.reference.truncation import truncation

Rule = Callable[[AnyModel, ProofNode, Rerun], ExactEnds]

LEAVES: dict[str, Rule] = {
    "trivial": variational.trivial,
    "mean-field": variational.mean_field,
    "bethe": variational.bethe,
    "trw": variational.trw,
    "contraction": elimination.contraction,
    "mini-bucket": elimination.mini_bucket,
    "planar": planar,
    "counting": counting,
    "signed": logic.signed,
    "boundary": boundary,
    "truncation": truncation,
    "lumping": lumping,
    "quadratic": dense.quadratic,
    "sphere": sphere,
    "regions": regions,
    "layer": dense.layer,
    "atoms": dense.atoms,
    "innovations": innovations,
    "cells": covers.cells,
}
INNER_NODES: dict[str, Rule] = {
    "best": reductions.best,
    "components": reductions.components,
    "prune": reductions.prune,
    "restrict": reductions.restrict,
    "tail": reductions.tail,
    "branch": reductions.branch,
    "pool": reductions.pool,
    "soften": reductions.soften,
    "binary": reductions.binary,
    "ising": rounded.ising,
    "sum-out": rounded.sum_out,
    "barren": logic.barren,
    "merge": logic.merge,
    "triangles": triangles,
    "mixture": covers.mixture,
}
RULES = LEAVES | INNER_NODES

# Any precision is sound. The second is for models with huge numbers, whose weights the first cannot resolve.
PRECISIONS = (128, 1024)


class Confirmation(NamedTuple):
    """The certificate's claim, and the interval inside it that the reference checker found."""

    lower: float
    upper: float
    found: ExactEnds


def check(
    model: Any, certificate: bytes, *, time: float = math.inf, memory: float = math.inf
) -> Confirmation:
    """Prove a certificate's claim about log Z again, within `time` seconds and `memory` bytes.

    `model` is anything with the arrays that the digest covers, as attributes.
    """
    run = Rerun(monotonic() + time, memory, replay)
    digest, claim = archive.read(certificate, memory)
    need(digest == archive.digest(model), "the certificate is for another model")
    lower, upper = (float(claim.reals(end, (), -math.inf, math.inf)) for end in ("lower", "upper"))
    for precision in PRECISIONS:
        try:
            with ctx.workprec(precision):
                found = run.prove(from_arrays(model), *claim.children)
            shown = f"[{float(found.lower)!r}, {float(found.upper)!r}]"
            holds = arb(lower) <= found.lower and found.upper <= arb(upper)
            need(
                holds,
                f"the reference checker finds {shown}, which is not within the claim [{lower}, {upper}]",
            )
            return Confirmation(lower, upper, found)
        except NotProved as error:
            failure = error
    raise failure


def replay(model: AnyModel, node: ProofNode, run: Rerun) -> ExactEnds:
    """A rule speaks of the stored log weight, and log Z moves by no more than the slack."""
    need(node.kind in RULES, f"the rule {node.kind!r} is unknown")
    need(model.slack.is_finite(), "a derived model has lost its precision")
    if node.kind in LEAVES:
        node.below(0)
    run.reserve(entries(as_tables(model).factors))
    return RULES[node.kind](replace(model, slack=ZERO), node, run).widened(model.slack)
