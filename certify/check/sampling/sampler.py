"""From a proof of an upper bound on Z to weighted draws and exact samples, and the rules that allow it.

A leaf gives a `Proposal`, and an exact reduction a `Lift`. The reductions at the top of a proof split the
model into independent sources. Each is weighed and accepted alone, so that their rates do not multiply.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from certify.check.core.errors import Rejected, inside_node, require
from certify.check.core.interval import Interval
from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, children_of
from certify.check.log_z.statement import RULES
from certify.check.sampling.draws import MOST_SURPRISE, Lift, Proposal, States
from certify.check.sampling.weighing import Weigher
from solvers.lazy import loaded
from solvers.models import Model
from solvers.numerics.arrays import Flags, Floats
from solvers.numerics.lanes import LANES
from solvers.numerics.rounding import FUNCTION_ERROR, UNIT, sum_up, total_error

# By rule of log Z, a function of (model, witness, limits) within `certify.check.sampling`.
PROPOSALS = {
    "mini-bucket": "leaves:mini_bucket",
    "counting": "logic:counting",
    "lumping": "lumping:proposal",
    "quadratic": "leaves:quadratic",
    "truncation": "truncation:proposal",
}
LIFTS = {
    "ising": "lifts:unchanged",
    "merge": "lifts:unchanged",
    "barren": "logic:barren",
    "prune": "lifts:prune",
    "components": "lifts:components",
    "sum-out": "lifts:sum_out",
    "binary": "lifts:binary",
}
# A batch is long enough to hide the interpreter, and short enough for the cache and for Ctrl-C. Its length is
# no power of two, which would send all its rows to the same lines of the cache.
_LONGEST_BATCH, _SECONDS_A_BATCH = 992, 0.08
# Bytes that a batch needs for each draw: by variable, by state of the largest variable, and besides.
_A_VARIABLE, _A_STATE, _A_DRAW = 8, 16, 512
_BATCHES_IN_MEMORY = 8
# Each node keeps its model. As in a replay, the limit does not count the first few copies.
_FREE_COPIES, _AN_ENTRY = 16, 8


class WeightedDraws(NamedTuple):
    """Weights are in [0, 1]."""

    states: States
    weights: Floats


class DrawSource:
    """A model with a proposal. The mean of weight·f(state) is Σ w·f / e^ceiling, within a factor e^±error."""

    def __init__(self, model: Model, proposal: Proposal) -> None:
        self.model, self._proposal, self._weigh = model, proposal, Weigher(model)
        self.seconds, self.size = proposal.seconds + self._weigh.seconds, proposal.size + self._weigh.size
        self.error, self.ceiling = 0.0, proposal.ceiling
        # This is on the log Z that the user meant, while the ceiling is on the stored weights.
        self.known = Interval(proposal.floor, proposal.ceiling).widened(model.slack)
        self.is_exact = self.known.width < math.inf
        if math.isfinite(self.ceiling):
            sizes = self._weigh.magnitude + MOST_SURPRISE * model.variable_count + abs(self.ceiling)
            rounding = total_error(proposal.error, self._weigh.error, 4 * UNIT * sizes, FUNCTION_ERROR)
            self.error, self.ceiling = sum_up(rounding, model.slack), sum_up(self.ceiling, rounding)

    def log_weights(self, rng: np.random.Generator, count: int) -> tuple[States, Floats]:
        states, log_chances = self._proposal.draw(rng, count)
        logs = self._weigh(states) - log_chances - self.ceiling
        if not np.all(logs <= 0):
            raise Rejected(f"a draw's weight passes its bound, by a factor of e^{logs.max():.3g}")
        return states, logs

    def weighted(self, rng: np.random.Generator, count: int) -> WeightedDraws:
        states, logs = self.log_weights(rng, count)
        return WeightedDraws(states, np.minimum(np.exp(logs), 1.0))

    def accepted(self, rng: np.random.Generator, count: int) -> States:
        """The exact samples among that many draws."""
        states, weights = self.weighted(rng, count)
        return states.compress(coins(weights, rng), axis=1)

    def samples(self, rng: np.random.Generator, count: int, batch: int, limits: Limits) -> States:
        """That many exact samples, however many draws they take."""
        found, held, drawn = [self.accepted(rng, 0)], 0, 0
        while held < count:
            limits.require_time()
            length = min(math.ceil((count - held) * (drawn + 1) / (held + 1)) + LANES, batch)
            found.append(self.accepted(rng, length)[:, : count - held])
            held, drawn = held + found[-1].shape[1], drawn + length
        return np.concatenate(found, axis=1)


def coins(chances: Floats, rng: np.random.Generator) -> Flags:
    """True with exactly these chances, however small: where 53 random bits do not decide, more are drawn."""
    fractions, wholes = np.modf(chances * 2.0**53)
    drawn = rng.random(len(chances)) * 2.0**53
    heads, tied = drawn < wholes, (drawn == wholes) & (fractions > 0)
    if tied.any():
        heads[tied] = coins(fractions[tied], rng)
    return heads


# By leaf and by the digest of its model.
BuiltSources = dict[tuple[Proof, str], DrawSource]


def _proposal(model: Model, proof: Proof, limits: Limits) -> Proposal:
    """Softening lowers no weight, so the soft model's ceiling holds for this one. Its floor does not."""
    if proof.kind == "soften":
        (leaf,), soft = children_of(proof, 1), RULES.rule(proof.kind)(model, proof.witness, limits).parts[0]
        return _proposal(soft, leaf, limits)._replace(floor=-math.inf)
    require(proof.kind in PROPOSALS and not proof.children, f"{proof.kind!r} is no leaf to draw from")
    return loaded(f"certify.check.sampling.{PROPOSALS[proof.kind]}")(model, proof.witness, limits)


class _Joint(NamedTuple):
    """How the sources below a node, in order, give its model's states and its log Z."""

    states: Callable[[Iterator[States], np.random.Generator, int], States]
    log_z: Callable[[Iterator[Interval]], Interval]


class Sampler:
    """Draws from a model by a proof whose rules are in the tables above.

    Attributes:
        sources: the independent parts.
        ceiling: an upper bound on log Z. Nothing can be drawn unless it is finite.
        distance: a bound on the total variation between a sample's distribution and the model's.
        batch: how many draws to make at a time.
        limits: those given, with no more threads than the memory has room for.
    """

    def __init__(self, model: Model, proof: Proof, limits: Limits, built: BuiltSources | None = None) -> None:
        """`built` holds the sources that a search has made for leaves of this proof, and gains the others."""
        self.model, self.proof, self._built = model, proof, {} if built is None else built
        self.sources: list[DrawSource] = []
        self.size, self.seconds_to_lift, self._rows = 0, 0.0, 1
        self._distances: list[float] = []
        self._entries = -_FREE_COPIES * model.entry_count
        self._joint = self._open(model, proof, limits)
        self.ceiling = self.log_z([source.known for source in self.sources]).upper
        self.distance = total_error(self._distances)
        each = _A_VARIABLE * self._rows + _A_STATE * int(model.cardinalities.max(initial=0)) + _A_DRAW
        seconds = self.seconds_to_lift + sum(source.seconds for source in self.sources) + 1e-9
        room = limits.memory - self.size
        length = min(
            _LONGEST_BATCH, max(_SECONDS_A_BATCH / seconds, 4 * LANES), room / each / _BATCHES_IN_MEMORY
        )
        self.batch = max(int(length) // LANES, 1) * LANES
        limits.require_memory(self.size + self.batch * each)
        self.limits = replace(limits, threads=min(limits.threads, room // (self.batch * each)))

    def _open(self, model: Model, proof: Proof, limits: Limits) -> _Joint:
        limits.require_time()
        self._entries += model.entry_count
        limits.require_memory(self.size + _AN_ENTRY * max(self._entries, 0))
        self._rows, stored = max(self._rows, model.variable_count), model.with_slack(0.0)
        require(proof.kind in (*PROPOSALS, *LIFTS, "soften"), f"{proof.kind!r} is no rule to draw from")
        left = replace(limits, memory=limits.memory - self.size)
        with inside_node(proof.kind):
            if proof.kind not in LIFTS:
                if (key := (proof, model.digest)) not in self._built:
                    self._built[key] = DrawSource(model, _proposal(stored, proof, left))
                self.sources.append(source := self._built[key])
                self.size += source.size
                self._distances.append(2 * source.error)
                return _Joint(lambda states, rng, count: next(states), next)
            parts, combine, *_ = RULES.rule(proof.kind)(stored, proof.witness, left)
            children = children_of(proof, len(parts))
            rule = loaded(f"certify.check.sampling.{LIFTS[proof.kind]}")
            lift: Lift = rule(stored, proof.witness, left) if children else Lift(NotImplemented)
            self.size, self.seconds_to_lift = self.size + lift.size, self.seconds_to_lift + lift.seconds
            self._distances += [lift.distance, 2 * model.slack]
            below = [self._open(part, child, limits) for part, child in zip(parts, children, strict=True)]

        def states(drawn: Iterator[States], rng: np.random.Generator, count: int) -> States:
            return lift.apply([joint.states(drawn, rng, count) for joint in below], rng, count)

        return _Joint(
            states, lambda found: combine([joint.log_z(found) for joint in below]).widened(model.slack)
        )

    def log_z(self, intervals: Sequence[Interval]) -> Interval:
        """From an interval on each source's log Z."""
        return self._joint.log_z(iter(intervals))

    def weighted(self, main: int, rng: np.random.Generator) -> WeightedDraws:
        """A batch of states whose weighted distribution is the model's. Only one source keeps its weights."""
        states, weights = self.sources[main].weighted(rng, self.batch)
        return WeightedDraws(self._completed(main, states, rng), weights)

    def accepted(self, main: int, rng: np.random.Generator) -> States:
        """The exact samples that one batch from this source gives."""
        return self._completed(main, self.sources[main].accepted(rng, self.batch), rng)

    def _completed(self, main: int, states: States, rng: np.random.Generator) -> States:
        count = states.shape[1]
        drawn = [
            states if place == main else source.samples(rng, count, self.batch, self.limits)
            for place, source in enumerate(self.sources)
        ]
        return self._joint.states(iter(drawn), rng, count)
