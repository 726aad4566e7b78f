"""How often intervals at a stated risk miss the truth, with poor proposals, early deadlines and Ctrl-C."""

import zlib
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.random import Generator

import certify
from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, Witness
from certify.check.log_z.statement import Reduction
from certify.check.sampling import log_z as checking
from certify.check.sampling.sampler import DrawSource
from certify.generate.log_z.buckets.climbers import Weighted
from certify.generate.log_z.softened import has_zeros
from certify.generate.log_z.truncation.passes import Eliminator, Request, Style
from certify.generate.sampling import log_z as planning
from certify.generate.sampling.ladders import LADDERS, Ladder
from certify.generate.scheduler.worker import Side
from solvers.models import Model, to_factor_graph
from solvers.sampling.weights import annealed_weights
from tests.campaign import cases, journal, shards
from tests.campaign.judges import judge
from tests.campaign.stopping import clocked, interrupted_at
from tests.campaign.truth import FalseStatement, Truth
from tests.generate.log_z.test_lumping import random_sweep
from tests.support import reloaded

RISK = 0.1
# Beyond this, random parabolas make the elimination overflow.
_STRONGEST = 30
_TICK = 5e-5
_INTERRUPTED, _REPLAYED = 0.25, 0.1
_COLUMNS = "trials", "sampled", "missed", "annealed", "interrupted", "proved", "no answer", "failed"


def frustrated(rng: Generator) -> cases.Case:
    """Dense enough that small tables are far off, so that weights have long tails."""
    (i, j), scale = np.triu_indices(count := int(rng.integers(5, 8)), 1), 10 ** rng.uniform(-1, 0.5)
    return cases.as_stored(
        cases.Ising.from_edges(i, j, rng.normal(0, scale, len(i)), rng.normal(0, 0.3, count))
    )


FAMILIES = *cases.ALL, *[frustrated] * 20


def _poor_proof(name: str, model: Model, rng: Generator, limits: Limits) -> Proof:
    order = rng.permutation(model.variable_count)
    if name == "quadratic":
        return Proof(name, Witness(order=order, points=10 ** rng.uniform(0, 0.7, len(order))))
    if name == "mini-bucket":
        (climber := Weighted(to_factor_graph(model), Side.UPPER, rng)).run_at(4, limits, passes=1)
        assert climber.best is not None
        return climber.best.proof
    if has_zeros(model):
        # So shallow that many draws meet a zero.
        coded = model if name == "lumping" else Reduction(model, "binary", limits).parts[0]
        witness = Witness(depths=[rng.uniform(0, 3)])
        leaf = _poor_proof(name, Reduction(coded, "soften", limits, witness).parts[0], rng, limits)
        soft = Proof("soften", witness, (leaf,))
        return soft if name == "lumping" else Proof("binary", Witness(), (soft,))
    if name == "lumping":
        return random_sweep(model, rng, limits).proof
    eliminator, style = Eliminator(model, rng, limits), Style(int(rng.integers(1, 3)), rng.random() < 0.5)
    request = Request(rng.permutation(eliminator.model.variable_count), style, 1e-5, sides=("upper",))
    return eliminator.attempt(request, limits).bound.proof


def _poor(name: str) -> Callable[[Model, Generator, Limits], list[Ladder]]:
    """One rung, with tiny tables or random parabolas."""

    def ladder(model: Model, rng: Generator, limits: Limits) -> Ladder:
        yield 0.0
        if name != "quadratic" or np.abs(np.append(model.J, model.h)).max() < _STRONGEST:
            yield _poor_proof(name, model, rng, limits)

    return lambda *arguments: [ladder(*arguments)]


def _marginals(model: Model, rng: Generator, **options: Any) -> Any:
    count, pairs, events = model.variable_count, None, None
    if count > 1:
        first, second = rng.permutation(count)[:2].tolist()
        pairs, events = [(first, second)], [{first: 0, second: 0}, ({first: 0}, {second: 0})]
    return certify.marginals(model, pairs=pairs, events=events, methods="blanket", **options)


CALLS: dict[str, Callable[..., Any]] = {
    "log-z": lambda model, rng, **options: certify.log_z(model, methods="mean-field", size=0, **options),
    "marginals": _marginals,
    "moments": lambda model, rng, **options: certify.moments(model, methods="mean-field", size=0, **options),
}


@contextmanager
def _charged(rng: Generator) -> Iterator[None]:
    """A clock that drawing moves, and by more if the weights are large, so that deadlines are biased."""
    now, cost, weigh = [0.0], 10 ** rng.uniform(-1.4, -0.6), DrawSource.log_weights

    def reading() -> float:
        now[0] += _TICK
        return now[0]

    def draws(*arguments: Any) -> Any:
        states, logs = weigh(*arguments)
        now[0] += cost * (0.5 + np.exp(logs[:8]).sum() / 8)
        return states, logs

    def chains(path: Any, betas: Any, *arguments: Any, **options: Any) -> Any:
        now[0] += cost * len(betas) / 100
        return annealed_weights(path, betas, *arguments, **options)

    with clocked(reading), patch.object(DrawSource, "log_weights", draws), ExitStack() as stack:
        for module in checking, planning:
            stack.enter_context(patch.object(module, "annealed_weights", chains))
        yield


def _sampled(subject: str, model: Model, rng: Generator) -> Any:
    """Where no ladder applies, only annealing is left. Naming `exact` sums out the cheap variables first."""
    chosen = rng.choice(["truncation", "quadratic", "mini-bucket", "lumping"], rng.integers(1, 3)).tolist()
    ladders = {name: _poor(name) for name in chosen}
    if rng.random() < 0.2:
        ladders["exact"] = lambda *_: []
    options = {"risk": RISK, "seed": int(rng.integers(2**31)), "threads": 1, "memory": "2M", "time": 1.0}
    if rng.random() < 0.3:
        options["width"] = 10 ** rng.uniform(-2, 0)  # Stopping for the width depends on the draws.
    with patch.dict(LADDERS, ladders, clear=True), _charged(rng):
        return CALLS[subject](model, rng, **options)


def _misses(subject: str, statement: Any, truth: Truth, certificate: Any) -> bool:
    """The proof beside it must hold outright, and must enclose it."""
    judge(subject, proved := statement.proved, truth, certificate.proof)
    for inner, outer in zip(_ends(statement), _ends(proved), strict=True):
        assert np.all(outer.lower <= inner.lower) and np.all(inner.upper <= outer.upper)
    try:
        judge(subject, statement, truth, certificate.proof)
    except FalseStatement:
        return True
    return False


def _ends(statement: Any) -> list[Any]:
    if hasattr(statement, "box"):
        return [statement.box, *statement.events]
    return (
        [statement.mean, statement.variance, statement.log_z] if hasattr(statement, "mean") else [statement]
    )


def trial(subject: str, seed: int) -> Iterator[str]:
    """Yield the labels under which the trial is counted. Any exception is a failure, and a miss is none."""
    rng = np.random.default_rng([zlib.crc32(f"coverage of {subject}".encode()), seed])
    truth, interrupt = Truth(FAMILIES[seed % len(FAMILIES)](rng)), rng.random() < _INTERRUPTED
    try:
        with interrupted_at(int(10 ** rng.uniform(3.1, 3.8))) if interrupt else nullcontext():
            result = _sampled(subject, truth.case.model, rng)
    except (KeyboardInterrupt, certify.UndefinedMarginals, certify.UndefinedMoments):
        yield "no answer"
        return
    if not result.risk:
        judge(subject, result, truth, result.certificate.proof)
        yield "proved"
        return
    yield "sampled"
    yield from ["missed"] * _misses(subject, result, truth, result.certificate)
    yield from ["interrupted"] * (result.stop.name == "INTERRUPTED")
    yield from ["annealed"] * bool(result.certificate.proof.witness.arrays.get("chains", 0))
    if rng.random() < _REPLAYED:
        found = certify.verify(truth.case.model, reloaded(result.certificate), threads=1)
        assert found.risk == RISK
        yield from ["replayed"] + ["replay missed"] * _misses(subject, found, truth, result.certificate)


def run(subjects: Sequence[str], options: Namespace) -> int:
    if options.seed is not None:
        for subject in subjects:
            print(subject, *trial(subject, options.seed), sep="; ")
        return 0
    shards.run(trial, subjects, options.trials, options.seconds, path := options.results / "coverage.jsonl")
    totals = {subject: Counter[str]() for subject in CALLS}
    for block in journal.read(path):
        totals[block["subject"]].update(
            block["counts"] | {"trials": block["trials"], "failed": len(block["failures"])}
        )
        for seed, failure in block["failures"].items():
            print(f"FAILED {block['subject']} {seed}: {failure}")
    columns = *_COLUMNS, "replayed", "replay missed"
    print(f"{'':10}", *(f"{column:>13}" for column in columns))
    for subject, counts in totals.items():
        print(f"{subject:10}", *(f"{counts[column]:13,}" for column in columns))
    return any(counts["failed"] or counts["missed"] > RISK * counts["sampled"] for counts in totals.values())
