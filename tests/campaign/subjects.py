"""The calls under test. Each turns a case into a statement and its certificate."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple
from unittest.mock import patch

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
from certify.check.core.interval import Interval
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
from certify.generate.log_z.method import method_named, method_names
from certify.generate.marginals.search import ROUTES
from certify.generate.mean_field.proposers import PROPOSERS
from solvers.models import Ising, Model
from solvers.numerics.arrays import owners_of
from tests.api.most_probable.proofs import random_ceiling
from tests.campaign import cases
from tests.campaign.large_cases import COUNTERPARTS, is_large
from tests.campaign.stopping import ticking
from tests.generate.log_z.boundary.grids import layered_layout, random_layout
from tests.generate.log_z.cold import cold_proofs
from tests.generate.log_z.planar.drawings import random_witness
from tests.generate.log_z.test_lumping import random_sweep
from tests.generate.marginals import dense_proofs, paused_proofs, test_spin_laws
from tests.generate.marginals import test_marginals_battery as random_proofs
from tests.generate.marginals.test_lumped_passes import lumped
from tests.generate.marginals.test_softened_marginals import softened_proof

_ISING_ONLY = (
    "autoregressive",
    "bethe",
    "dobrushin",
    "planar",
    "quadratic",
    "regularity",
    "relaxation",
    "valleys",
    "truncation",
)
_MODERATE = cases.glass, cases.ferromagnet, cases.critical_mean_field, cases.low_rank, cases.decimal_spins
_TABLES = cases.tables, cases.zeros, cases.extreme_tables, cases.decimal_file


class Subject(NamedTuple):
    """`run` returns a result that has a `certificate`, or a statement and a certificate."""

    run: Callable[[Model, Generator], Any]
    families: tuple[cases.Family, ...] = cases.ALL


def _timed(call: Callable[..., Any], model: Model, rng: Generator, tick: float = 2e-4, **options: Any) -> Any:
    """The deadline falls within the first 100 readings of the clock, or 1,000 if the model is large."""
    readings = 10 ** (rng.uniform(0.5, 2) + is_large(model))
    with ticking(tick):
        return call(model, time=tick * readings, threads=1, memory=_memory(model, rng), **options)


def _memory(model: Model, rng: Generator) -> str | None:
    """The least that a call accepts holds no table on all of a large model's variables."""
    return "1M" if is_large(model) and rng.random() < 0.7 else None


def _log_z(method: str | None, model: Model, rng: Generator) -> Any:
    seed = int(rng.integers(2**31))
    if method is None or rng.random() < 0.2:
        return _timed(certify.log_z, model, rng, methods=method, seed=seed)
    sizes = import_module(f"tests.generate.log_z.battery.expectations.{method.replace('-', '_')}").SIZES
    size = int(rng.integers(sizes[0], min(sizes[-1], 7 if is_large(model) else 4) + 1))
    threads = int(rng.integers(1, 3)) if is_large(model) else 1
    return certify.log_z(model, methods=method, size=size, seed=seed, threads=threads)


def _pairs(model: Model, rng: Generator) -> Any:
    """None, any two variables, or two neighbours."""
    count, (offsets, neighbours) = model.variable_count, model.graph
    if len(neighbours) and rng.random() < 0.3:
        slot = rng.integers(len(neighbours))
        return np.array([[owners_of(offsets)[slot], neighbours[slot]]])
    return rng.permutation(count)[: 2 * rng.integers(2) * (count > 1)].reshape(-1, 2)


def _marginals(route: str | None, model: Model, rng: Generator) -> Any:
    events = []
    if model.variable_count > 2 and rng.random() < 0.3:
        chosen = [(int(v), int(rng.integers(model.cardinalities[v]))) for v in rng.permutation(3)]
        events = [(dict(chosen[: rng.integers(1, 3)]), dict(chosen[rng.integers(2, 4) :]))]
    options = {"methods": route, "pairs": _pairs(model, rng), "events": events}
    if route != "ratio":
        return _timed(certify.marginals, model, rng, **options)
    # This route declines short turns, and runs the whole portfolio for each state.
    with ticking(1e-3):
        first = range(min(model.variable_count, 1))
        return certify.marginals(model, time=10 ** rng.uniform(-1, 0), variables=first, threads=1, **options)


def _marginal_rule(propose: Callable[..., Any], model: Model, rng: Generator) -> Any:
    """A search makes tiny models exact at once. Random witnesses reach shallow trees and small windows."""
    if not model.variable_count:
        return _marginals(None, model, rng)
    problem = Problem(model, _pairs(model, rng))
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


def _drawn_marginals(problem: Problem, rng: Generator, full: bool) -> Proof:
    """Other routes are quicker on small models."""
    with suppress(
        certify.Rejected
    ):  # There is no drawing, no target is an edge, or a coupling is too strong.
        arrays = _any_drawing(problem.spins, rng)
        targets = edges_of(problem, np.asarray(arrays["joined"], bool)) >= 0
        replay(problem, proof := Proof("planar", Witness(**arrays, targets=targets)), Limits(threads=1))
        return proof
    return Proof("best", Witness())


def _signed_marginals(problem: Problem, rng: Generator, full: bool) -> Proof:
    """With integers so short that cancellation shows."""
    if not (leaf := _leaf_of("signed", problem.graph.with_slack(0.0), rng, 0)):
        return Proof("best", Witness())
    return leaf if full else Proof("signed", Witness(**leaf.witness.arrays | {"bits": rng.integers(32, 64)}))


def _cover(kind: str, model: Model, rng: Generator) -> Any:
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


def _layout(model: Model, rng: Generator) -> Any:
    """A search picks a good layout, so the rule gets random ones too, with coarse sweeps."""
    layout = layered_layout if is_large(model) else random_layout
    try:
        bound = prove(model, "boundary", Limits(memory=2**26, threads=1), **layout(model, rng))
    except (certify.Rejected, certify.LimitReached):  # The weights span too much, or a bond is too wide.
        bound = prove(model, "trivial", Limits())
    return bound.interval, log_z_certificate(model, bound)


def _drawing(model: Model, rng: Generator) -> Any:
    """A search draws tiny graphs in the plane, so the rule gets random drawings too."""
    try:
        bound = prove(model, "planar", Limits(threads=1), **_any_drawing(require_ising(model), rng))
    except certify.Rejected:  # The graph is too dense, or a coupling too strong.
        bound = prove(model, "trivial", Limits())
    return bound.interval, log_z_certificate(model, bound)


def _cold_rule(propose: Callable[..., Any], model: Model, rng: Generator) -> Any:
    try:
        bound = replay_log_z(model, propose(require_ising(model), rng), Limits(threads=1))
    except certify.Rejected:  # The model has tables, no spin, or numbers that are too large.
        bound = prove(model, "trivial", Limits())
    return bound.interval, log_z_certificate(model, bound)


def _softening(model: Model, rng: Generator) -> Any:
    """A search goes so deep that the rule loses nothing, so it gets shallow and misordered depths too."""
    depths = 10 ** rng.uniform(-2, 1.5, rng.choice([1, 2, 2, 2]))
    depths[0] += depths[-1] * rng.integers(2)
    return _over_exact_sums(model, "soften", Witness(depths=depths))


def _tail(model: Model, rng: Generator) -> Any:
    """A search leaves out only very unlikely states, so the rule gets any, at any reward."""
    kept = rng.random(model.cardinalities.sum()) < rng.choice([0.5, 0.9])
    kept[np.cumsum(model.cardinalities) - 1 - rng.integers(model.cardinalities)] = True
    return _over_exact_sums(model, "tail", Witness(kept=kept, reward=2 ** rng.uniform(-10, 6)))


def _over_exact_sums(model: Model, kind: str, witness: Witness) -> Any:
    node = Reduction(model, kind, Limits(threads=1), witness)
    runs = (certify.log_z(part, methods="exact", size=0, threads=1) for part in node.parts)
    bound = node.conclude([(Interval(run.lower, run.upper), run.certificate.proof) for run in runs])
    return bound.interval, log_z_certificate(model, bound)


def _lumps(model: Model, rng: Generator) -> Any:
    """A search takes its masses from BP, so the rule gets random masses, orders and prices too."""
    try:
        bound = random_sweep(model, rng)
    except certify.Rejected:  # A table holds a zero.
        bound = prove(model, "trivial", Limits())
    return bound.interval, log_z_certificate(model, bound)


def _sum(model: Model, rng: Generator) -> Any:
    count, states = model.variable_count, model.cardinalities
    if (draw := rng.random()) < 0.4:
        return "energy"
    if draw < 0.7 and np.all(states == 2):
        return "magnetisation"
    scopes = [rng.permutation(count)[: rng.integers(4)] for _ in range(rng.integers(1, 5))]
    scale = 10 ** rng.choice([0, 0, 0, rng.uniform(-20, 20)])
    return [(scope, rng.normal(0, scale, states[scope].prod())) for scope in scopes]


def _moments(model: Model, rng: Generator) -> Any:
    if rng.random() < 0.3:
        return _timed(certify.moments, model, rng, of=_sum(model, rng))
    method = rng.choice(["exact", "mini-bucket"])
    return certify.moments(model, _sum(model, rng), methods=method, size=int(rng.integers(1, 4)), threads=1)


def _tilts(model: Model, rng: Generator) -> Any:
    """A search stays near the best distances, so the rule gets random ones too, and a random pivot."""
    observable, limits = observable_of(model, _sum(model, rng)), Limits(threads=1)
    span = observable.span()
    unit = 1 / np.clip(span.upper - span.lower, 1e-100, None)
    distances = np.unique(unit * 10 ** rng.uniform(rng.uniform(-6, 0), 1, rng.integers(1, 5)))
    mirrored = is_mirrored(model, observable) and rng.random() < 0.7
    witness = Witness(distances=distances, pivot=rng.uniform(span.lower, span.upper), mirrored=mirrored)
    node = Node(moment_proofs.RULES, moment_proofs.Observed(model, observable), "tilts", limits, witness)
    runs = (certify.log_z(part, methods="exact", size=0, threads=1) for part in node.parts)
    found, proof = node.conclude([(Interval(run.lower, run.upper), run.certificate.proof) for run in runs])
    claim = moment_proofs.claim_of(observable, found.claimable())
    return moment_proofs.ProvedMoments(observable, *found), Certificate("moments", model.digest, claim, proof)


def _most_probable(model: Model, rng: Generator) -> Any:
    """Tiny models are eliminated at once unless that is forbidden."""
    with patch("certify.generate.most_probable.search._WIDEST_ELIMINATION", rng.choice([0, 24])):
        return _timed(certify.most_probable, model, rng, seed=int(rng.integers(2**31)))


def _ceiling_rules(model: Model, rng: Generator) -> Any:
    return certified(model, rng.integers(model.cardinalities), random_ceiling(model, rng))


def _mean_field_by(proposer: str, model: Model, rng: Generator) -> Any:
    """The first proposers settle most small models, and leave the later ones nothing to do."""
    with patch.dict(PROPOSERS, {proposer: PROPOSERS[proposer]}, clear=True):
        return _timed(certify.mean_field_optimum, model, rng, tick=2e-3)


def _bethe_rules(model: Model, rng: Generator) -> Any:
    """On small models the rule for ferromagnets leaves these two nothing to add."""
    form, limits = bethe_proofs.ising_form(model, Limits()), Limits(threads=1)
    fields = Witness(fields=rng.normal(0, rng.choice([0.1, 1, 30]), form.variable_count))
    leaves = Proof("beliefs", fields), _leaf_of("trw", form.with_slack(0.0), rng, int(rng.integers(10)))
    proof = Proof("best", Witness(), tuple(filter(None, leaves)))
    ends = bethe_proofs.replay(form, proof, limits).interval.widened(form.slack).claimable()
    return ends, Certificate(
        "bethe-optimum", model.digest, Witness(lower=ends.lower, upper=ends.upper), proof
    )


def _convergence(model: Model, rng: Generator) -> Any:
    return _timed(certify.convergence, model, rng, levels=int(rng.integers(1, 4)))


_RULES = {
    "elimination": random_proofs.elimination,
    "contraction": random_proofs.contraction,
    "weitz": random_proofs.weitz_tree,
    "walk-tree": random_proofs.walk_tree,
    "window": random_proofs.window,
}
_DENSE_RULES = {
    dense_proofs.layer: cases.SPINS,
    dense_proofs.atoms: cases.SPINS,
    dense_proofs.callen: (cases.weak_spins,),
    dense_proofs.mixture: (cases.weak_spins,),
    dense_proofs.quadratic: (*_MODERATE, cases.stated_slack),
    dense_proofs.clamps: (*_MODERATE, cases.stated_slack),
}
SUBJECTS = {
    **{
        f"log-z/{name}": Subject(partial(_log_z, name), cases.SPINS if name in _ISING_ONLY else cases.ALL)
        for name in method_names()
    },
    "log-z/truncation-of-tables": Subject(partial(_log_z, "truncation"), _TABLES),
    "log-z-rule/soften": Subject(_softening, _TABLES),
    "log-z-rule/tail": Subject(_tail),
    "marginal-rule/soften": Subject(partial(_marginal_rule, softened_proof), _TABLES),
    "log-z-rule/lumping": Subject(_lumps, (*_TABLES, cases.glass)),
    "log-z/portfolio": Subject(partial(_log_z, None)),
    **{f"log-z-rule/{kind}": Subject(partial(_cover, kind), _MODERATE) for kind in ("cells", "mixture")},
    **{f"marginals/{name}": Subject(partial(_marginals, name)) for name in ROUTES},
    **{
        f"log-z-rule/{rule.__name__}": Subject(partial(_cold_rule, rule), cases.SPINS)
        for rule in (cold_proofs.triangles, cold_proofs.sphere, cold_proofs.regions)
    },
    "log-z-rule/boundary": Subject(_layout),
    "log-z-rule/planar": Subject(_drawing, cases.SPINS),
    **{
        f"log-z/{name}": Subject(partial(_log_z, name), cases.STRUCTURED)
        for name in ("state", "counting", "signed", "barren")
    },
    "log-z/portfolio-on-structure": Subject(partial(_log_z, None), cases.STRUCTURED),
    **{
        f"marginals/{name}": Subject(partial(_marginals, name), cases.STRUCTURED)
        for name in ("counting", "signed", "barren")
    },
    "marginals/portfolio": Subject(partial(_marginals, None)),
    **{f"marginal-rule/{name}": Subject(partial(_marginal_rule, rule)) for name, rule in _RULES.items()},
    **{
        f"marginal-rule/{rule.__name__}": Subject(partial(_marginal_rule, rule), families)
        for rule, families in _DENSE_RULES.items()
    },
    "moments": Subject(_moments),
    "most-probable": Subject(_most_probable),
    "most-probable/rules": Subject(_ceiling_rules),
    "moments/tilts": Subject(_tilts),
    "marginal-rule/planar": Subject(partial(_marginal_rule, _drawn_marginals), cases.SPINS),
    "marginal-rule/signed": Subject(partial(_marginal_rule, _signed_marginals), (cases.gates,)),
    "marginal-rule/griffiths": Subject(partial(_marginal_rule, test_spin_laws.griffiths), cases.SPINS),
    "marginal-rule/paused": Subject(
        partial(_marginal_rule, paused_proofs.paused), (*cases.SPINS, cases.tables)
    ),
    "marginal-rule/lumping": Subject(
        partial(_marginal_rule, lumped), (cases.tables, cases.glass, cases.extreme_spins)
    ),
    "mean-field-optimum": Subject(partial(_timed, certify.mean_field_optimum, tick=2e-3), cases.ALL[:-1]),
    **{
        f"mean-field-optimum/{name}": Subject(partial(_mean_field_by, name), (*families, cases.stated_slack))
        for name, families in {
            "concave": _MODERATE,
            "box": _MODERATE,
            "cut": (cases.ferromagnet, cases.critical_bethe),
            "cells": _MODERATE,
        }.items()
    },
    "bethe-optimum": Subject(partial(_timed, certify.bethe_optimum), cases.SPINS),
    "bethe-optimum/rules": Subject(_bethe_rules, (*_MODERATE, cases.critical_bethe, cases.extreme_spins)),
    "convergence": Subject(
        _convergence, (cases.glass, cases.ferromagnet, cases.critical_bethe, cases.tables, cases.zeros)
    ),
}

# What the searches for marginals may use on a large model. As they stand, they would sum it almost exactly.
_SMALL_SIZES = {
    "walks.MOST_LEVEL": (4, 24),
    "windows._FIRST_BITS": (1, 4),
    "windows._MOST_BITS": (4, 10),
    "griffiths._FIRST_SIZE": (0.1, 0.3),
    "paused.route._FEWEST_HELD": (1, 3),
    "paused.route._MOST_HELD": (4, 7),
}


def _with_small_sizes(run: Callable[[Model, Generator], Any], model: Model, rng: Generator) -> Any:
    with ExitStack() as stack:
        for name, (least, most) in _SMALL_SIZES.items():
            size = type(least)(rng.uniform(least, most))
            stack.enter_context(patch(f"certify.generate.marginals.{name}", size))
        return run(model, rng)


LARGE_SUBJECTS = {
    f"large/{name}": Subject(
        partial(_with_small_sizes, run),
        tuple(large for tiny in families for large in COUNTERPARTS.get(tiny, ())),
    )
    for name, (run, families) in SUBJECTS.items()
}


def statement_of(subject: str) -> str:
    group = subject.removeprefix("large/").partition("/")[0]
    return {"log-z-rule": "log-z", "marginal-rule": "marginals"}.get(group, group)
