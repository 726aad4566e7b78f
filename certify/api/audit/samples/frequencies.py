"""How often the samples take each state of a variable or of a pair, against proved marginals."""

from typing import NamedTuple

import numpy as np

from certify.api.audit.findings import AuditFinding, Kind
from certify.api.audit.truth import WORST_SHOWN, label
from certify.api.marginals.questions import pair_indices
from certify.api.marginals.run import MarginalsResult, marginals
from certify.api.results import Stop
from certify.check.core.enclosure import Enclosure
from certify.check.core.interval import format_interval
from certify.check.core.limits import Limits
from certify.check.marginals.problem import Problem
from certify.derived.samples.tails import agreements, level_of, surprise
from certify.derived.samples.tallies import SampleRows
from solvers.models import Model
from solvers.models.names import Index
from solvers.numerics.arrays import Floats, Integers, owners_of
from solvers.wording import counted

_MOST_PAIR_OUTCOMES = 20_000
_TINY_BITS = 16
_SHARE_FOR_ALL = 0.6
_SUSPECTS = 4


class _Events(NamedTuple):
    """Every outcome of every target, and then each pair's agreement."""

    targets: Integers
    hits: Integers
    chances: Enclosure


class FrequencyTests:
    """Variables and pairs get half the risk each. It covers all of them, so a closer look at any is free.

    It covers those with missing cells too, since the values may have decided which are left to test.
    """

    def __init__(self, model: Model, rows: SampleRows, risk: float, seed: int) -> None:
        self.problem = problem = Problem(model, _pairs(model, seed))
        self.samples, self.hits = rows.total, rows.frequencies(problem)
        self.tested = np.append(rows.seen, rows.seen[problem.pairs].all(axis=1))
        self.outcomes = Enclosure(np.zeros(problem.outcome_count), np.ones(problem.outcome_count))
        targets = _events(problem, self.hits, self.outcomes).targets
        self.of_pairs, self.counted = targets >= model.variable_count, self.tested[targets]
        sizes = np.bincount(self.of_pairs, minlength=2).clip(1)
        self.levels = np.where(self.of_pairs, *(level_of(risk, 4 * size, rows.total) for size in sizes[::-1]))

    def judge(self, seed: int, limits: Limits) -> tuple[MarginalsResult, list[AuditFinding]]:
        chosen, results = np.flatnonzero(self.tested), []
        for share in _SHARE_FOR_ALL, 1:
            results.append(self._narrow(chosen, share * limits.remaining, seed, limits))
            events = _events(self.problem, self.hits, self.outcomes)
            surprises = surprise(events.hits, self.samples, events.chances)
            # The quotient only ranks the failures.
            excess = np.where(
                self.counted & (surprises > self.levels), surprises.clip(0, 1e9) / self.levels, 0.0
            )
            if excess.any() or results[-1].stop in (Stop.EXACT, Stop.WIDTH) or not limits.remaining:
                break
            chosen = _suspects(events, self.samples, self.levels, self.tested)
        parts = ("marginals", "variable", ~self.of_pairs), ("correlations", "pair", self.of_pairs)
        return results[0], [
            _finding(self.problem, events, self.samples, excess, own, detail, noun)
            for detail, noun, kept in parts
            if len(own := np.flatnonzero(kept & self.counted))
        ]

    def _narrow(self, targets: Integers, seconds: float, seed: int, limits: Limits) -> MarginalsResult:
        problem, count = self.problem, self.problem.model.variable_count
        pairs = targets[targets >= count]
        result = marginals(
            problem.model,
            variables=list(map(Index, targets[targets < count].tolist())),
            pairs=[tuple(map(Index, pair)) for pair in problem.pairs[pairs - count].tolist()],
            # The noise allowed in a frequency near a half is twenty times this.
            width=float(np.sqrt(self.levels[0] / 2)) / 20,
            time=max(seconds, 1e-4),
            memory=limits.memory,
            seed=seed,
            threads=limits.threads,
        )
        if result.stop is Stop.INTERRUPTED:
            limits.interrupted.set()
        places = problem.outcomes(np.append(np.arange(count), pairs))
        self.outcomes.lower[places] = np.maximum(self.outcomes.lower[places], result.box.lower)
        self.outcomes.upper[places] = np.minimum(self.outcomes.upper[places], result.box.upper)
        return result


def _pairs(model: Model, seed: int) -> Integers:
    """All pairs of a tiny model, and otherwise those that share a factor, or a random choice of them."""
    tiny = np.log2(np.maximum(model.cardinalities, 2)).sum() <= _TINY_BITS
    pairs = (
        np.column_stack(np.triu_indices(model.variable_count, 1)) if tiny else pair_indices(model, "edges")
    )
    order = np.random.default_rng(seed).permutation(len(pairs))
    outcomes = model.cardinalities[pairs[order]].prod(axis=1)
    order, outcomes = order[outcomes <= _MOST_PAIR_OUTCOMES], outcomes[outcomes <= _MOST_PAIR_OUTCOMES]
    return pairs[np.sort(order[np.cumsum(outcomes) <= _MOST_PAIR_OUTCOMES])]


def _events(problem: Problem, hits: Integers, outcomes: Enclosure) -> _Events:
    same, chances = agreements(problem, hits, outcomes)
    return _Events(
        np.append(owners_of(problem.offsets), np.arange(problem.model.variable_count, problem.target_count)),
        np.append(hits, same),
        Enclosure(np.append(outcomes.lower, chances.lower), np.append(outcomes.upper, chances.upper)),
    )


def _suspects(events: _Events, samples: int, level: Floats, tested: np.ndarray) -> Integers:
    """The targets whose frequencies come nearest to failing."""
    lower, upper = events.chances.lower, events.chances.upper
    nearness = np.abs(2 * events.hits / samples - lower - upper) / (upper - lower + np.sqrt(2 * level))
    scores = np.zeros(len(tested))
    np.maximum.at(scores, events.targets, nearness)
    candidates = np.flatnonzero(tested)
    return np.sort(candidates[np.argsort(-scores[candidates])[:_SUSPECTS]])


def _finding(
    problem: Problem, events: _Events, samples: int, excess: Floats, own: Integers, detail: str, noun: str
) -> AuditFinding:
    total, failed = len(np.unique(events.targets[own])), own[excess[own] > 0]
    if not len(failed):
        width = np.median(events.chances.upper[own] - events.chances.lower[own])
        message = f"the frequencies of {counted(total, noun)} fit intervals of median width {width:.2g}"
        return AuditFinding(Kind.NOT_REFUTED, "samples", message, True, detail=detail)
    failed = failed[np.argsort(-excess[failed], kind="stable")]
    failed = failed[np.sort(np.unique(events.targets[failed], return_index=True)[1])]
    words = "; ".join(
        f"{_name(problem, events.targets[k], k)} is in "
        f"{format_interval(events.chances.lower[k], events.chances.upper[k], 4)}, "
        f"sampled {events.hits[k] / samples:.4g}"
        for k in failed[:WORST_SHOWN]
    )
    variables = dict.fromkeys(v for target in events.targets[failed].tolist() for v in problem.scope(target))
    message = f"the frequencies of {len(failed):,} of {counted(total, noun)} are wrong: {words}"
    return AuditFinding(Kind.UNLIKELY, "samples", message, True, tuple(variables), detail)


def _name(problem: Problem, target: int, event: int) -> str:
    model, scope = problem.model, problem.scope(target)
    if event >= problem.outcome_count:
        return f"P({' and '.join(label(model, variable) for variable in scope)} agree)"
    states = np.unravel_index(event - problem.offsets[target], model.cardinalities[scope])
    names = model.description
    assignments = (
        f"{names.variable_name(v)} = {names.state_name(v, int(s))}"
        for v, s in zip(scope, states, strict=True)
    )
    return f"P({', '.join(assignments)})"
