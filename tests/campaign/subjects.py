"""The calls under test. Each turns a case into a statement and its certificate."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple
from unittest.mock import patch

from numpy.random import Generator

import certify
from certify.generate.log_z.method import method_names
from certify.generate.marginals.search import ROUTES
from certify.generate.mean_field.proposers import PROPOSERS
from solvers.models import Model
from tests.campaign import cases, rules
from tests.campaign.large_cases import COUNTERPARTS, is_large
from tests.campaign.stopping import ticking
from tests.generate.log_z.cold import cold_proofs
from tests.generate.log_z.test_pooling import pooled_proof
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


def _marginals(route: str | None, model: Model, rng: Generator) -> Any:
    events = []
    if model.variable_count > 2 and rng.random() < 0.3:
        chosen = [(int(v), int(rng.integers(model.cardinalities[v]))) for v in rng.permutation(3)]
        events = [(dict(chosen[: rng.integers(1, 3)]), dict(chosen[rng.integers(2, 4) :]))]
    options = {"methods": route, "pairs": rules.some_pairs(model, rng), "events": events}
    if route != "ratio":
        return _timed(certify.marginals, model, rng, **options)
    # This route declines short turns, and runs the whole portfolio for each state.
    with ticking(1e-3):
        first = range(min(model.variable_count, 1))
        return certify.marginals(model, time=10 ** rng.uniform(-1, 0), variables=first, threads=1, **options)


def _moments(model: Model, rng: Generator) -> Any:
    if rng.random() < 0.3:
        return _timed(certify.moments, model, rng, of=rules.some_sum(model, rng))
    method = rng.choice(["exact", "mini-bucket"])
    return certify.moments(
        model, rules.some_sum(model, rng), methods=method, size=int(rng.integers(1, 4)), threads=1
    )


def _most_probable(model: Model, rng: Generator) -> Any:
    """Tiny models are eliminated at once unless that is forbidden."""
    with patch("certify.generate.most_probable.search._WIDEST_ELIMINATION", rng.choice([0, 24])):
        return _timed(certify.most_probable, model, rng, seed=int(rng.integers(2**31)))


def _mean_field_by(proposer: str, model: Model, rng: Generator) -> Any:
    """The first proposers settle most small models, and leave the later ones nothing to do."""
    with patch.dict(PROPOSERS, {proposer: PROPOSERS[proposer]}, clear=True):
        return _timed(certify.mean_field_optimum, model, rng, tick=2e-3)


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
    "log-z-rule/soften": Subject(rules.softening, _TABLES),
    "log-z-rule/pool": Subject(rules.pooling, (*_TABLES, cases.glass)),
    "marginal-rule/pool": Subject(partial(rules.marginal_rule, pooled_proof), _TABLES),
    "log-z-rule/tail": Subject(rules.tail),
    "marginal-rule/soften": Subject(partial(rules.marginal_rule, softened_proof), _TABLES),
    "log-z-rule/lumping": Subject(rules.lumps, (*_TABLES, cases.glass)),
    "log-z/portfolio": Subject(partial(_log_z, None)),
    **{f"log-z-rule/{kind}": Subject(partial(rules.cover, kind), _MODERATE) for kind in ("cells", "mixture")},
    **{f"marginals/{name}": Subject(partial(_marginals, name)) for name in ROUTES},
    **{
        f"log-z-rule/{rule.__name__}": Subject(partial(rules.cold_rule, rule), cases.SPINS)
        for rule in (cold_proofs.triangles, cold_proofs.sphere, cold_proofs.regions)
    },
    "log-z-rule/boundary": Subject(rules.boundary),
    "log-z-rule/planar": Subject(rules.planar, cases.SPINS),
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
    **{f"marginal-rule/{name}": Subject(partial(rules.marginal_rule, rule)) for name, rule in _RULES.items()},
    **{
        f"marginal-rule/{rule.__name__}": Subject(partial(rules.marginal_rule, rule), families)
        for rule, families in _DENSE_RULES.items()
    },
    "moments": Subject(_moments),
    "most-probable": Subject(_most_probable),
    "most-probable/rules": Subject(rules.ceiling_rules),
    "moments/tilts": Subject(rules.tilts),
    "marginal-rule/planar": Subject(partial(rules.marginal_rule, rules.drawn_marginals), cases.SPINS),
    "marginal-rule/signed": Subject(partial(rules.marginal_rule, rules.signed_marginals), (cases.gates,)),
    "marginal-rule/griffiths": Subject(partial(rules.marginal_rule, test_spin_laws.griffiths), cases.SPINS),
    "marginal-rule/paused": Subject(
        partial(rules.marginal_rule, paused_proofs.paused), (*cases.SPINS, cases.tables)
    ),
    "marginal-rule/lumping": Subject(
        partial(rules.marginal_rule, lumped), (cases.tables, cases.glass, cases.extreme_spins)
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
    "bethe-optimum/rules": Subject(
        rules.bethe_rules, (*_MODERATE, cases.critical_bethe, cases.extreme_spins)
    ),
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
