"""Choosing a proposal for each independent part of a model.

A proposal is accepted at the rate Z / e^ceiling, so ceilings rank proposals even where no draw is ever
accepted. Costs are forecast from sizes, and Z from seeded draws that are then thrown away. So a seed fixes
the choice, unless the time runs out first.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from certify.check.core.errors import LimitReached, OutOfMemory, OutOfTime
from certify.check.core.interval import Interval
from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Proof
from certify.check.log_z.statement import RULES, Bound
from certify.check.sampling.sampler import BuiltSources, Sampler
from certify.generate.log_z.method import method_named
from certify.generate.log_z.softened import SoftModel, has_zeros
from certify.generate.sampling.ladders import LADDERS, PRICED, Ladder, unsplit
from certify.generate.simplify import simplify
from solvers.models import Model
from solvers.numerics.arrays import Floats

# In draws.
_LONGEST_PILOT = 256
# The search may take this share of the time that would go into rejected draws without it.
_WORTHWHILE = 0.4
# The next rung's tables are several times larger, and take about this long for each byte of the present ones.
_SECONDS_A_BYTE, _RUNG_GROWTH = 1.6e-8, 4.5
_SHORTEST_STRIDE = 0.3
# Only the leading ladder may take a rung that needs more than this share of the search's time.
_RIVAL_SHARE = 0.1
# A ladder ends once this many rungs in a row were no better than its best.
_PATIENCE = 2
# A ladder also ends if it lags by more than this many of its last gains, or by this much with only one rung.
_RUNGS_TO_CATCH_UP, _HOPELESS_START = 2.5, 25.0
# Where fewer draws than this would be accepted, every nat off the ceiling counts, so the search may take
# longer.
_FEW_ACCEPTED, _LONGEST_SHARE = 100, 0.75
# No run has draws enough to lower an upper bound by more than this.
_DRAWS_GAIN = 14.0


class Need(NamedTuple):
    """How many accepted draws are wanted. For log Z only the weights' spread counts, which may vanish."""

    samples: float = math.inf
    for_log_z: bool = False
    # A proved upper bound on log Z, which draws would have to beat.
    upper: float = math.inf


class Choice(NamedTuple):
    """For one of a sampler's sources: its method, and an estimate of the log of its rate of acceptance."""

    method: str
    log_rate: float


@dataclass(eq=False)
class _Runner:
    """A ladder, a forecast of its next rung's seconds, and its best rung's ceiling and seconds a draw."""

    method: str
    ladder: Ladder
    forecast: float
    best: tuple[float, float] | None = None
    failures: int = 0
    gain: float = _HOPELESS_START / _RUNGS_TO_CATCH_UP


def log_mean(logs: Floats) -> float:
    peak = float(logs.max())
    return peak + math.log(np.exp(logs - peak).mean()) if peak > -math.inf else peak


class _PartSearch:
    def __init__(self, model: Model, need: Need, rng: np.random.Generator, limits: Limits) -> None:
        self.model, self.need, self.rng, self.limits = model, need, rng, limits
        self.built: BuiltSources = {}
        self.best: Sampler | None = None
        self._leader: _Runner | None = None
        self.method, self.reasons = "", list[str]()
        # The estimate of log Z comes from the lowest ceiling so far.
        self._lowest, self.log_z = math.inf, -math.inf
        # Seconds taken and seconds forecast, which correct later forecasts for this machine.
        self._taken = self._expected = 0.01

    def run(self, methods: Sequence[str], ends: float) -> None:
        """Climb until that no longer pays, or until `ends` if there is a proposal by then."""
        runners = []
        for method, rng in zip(methods, self.rng.spawn(len(methods)), strict=True):
            softens = method in PRICED and has_zeros(self.model)
            seen = SoftModel(self.model, 1.0, self.limits).model if softens else self.model
            if obstacle := method_named(method).obstacle(seen):
                self.reasons.append(f"{method} does not apply: {obstacle}")
            else:
                ladders = LADDERS[method](self.model, rng, self.limits)
                runners += [_Runner(method, ladder, next(ladder)) for ladder in ladders]  # type: ignore[arg-type]
        latest = max(ends, clock() + _LONGEST_SHARE * self.limits.remaining)
        allowed = ends - clock()
        while runners and self._lowest > -math.inf:
            runner = min(runners, key=self._price)
            if self.best and self._expected + self._price(runner) > _WORTHWHILE * self._seconds_wasted():
                return
            stride = self._stride(runner, (latest if self.best and self._is_starved() else ends) - clock())
            rival = runner is not self._leader and (runner.best or runner.method == self.method)
            costly = rival and runner.forecast > _RIVAL_SHARE * allowed
            hopeless = self._lag(runner) > _RUNGS_TO_CATCH_UP * runner.gain + 1
            if not stride or costly or hopeless or not self._climb(runner, stride):
                runners.remove(runner)

    def _stride(self, runner: _Runner, seconds: float) -> float:
        """How much of the next rung there is time for. Until there is a proposal, there is always time."""
        share = seconds / (runner.forecast * self._taken / self._expected + 1e-9)
        if self.best is None or share >= 1:
            return 1.0
        stride = 1 + math.log(max(share, 1e-9), _RUNG_GROWTH)
        return stride if runner.best and runner.method in PRICED and stride > _SHORTEST_STRIDE else 0.0

    def _climb(self, runner: _Runner, stride: float) -> bool:
        """Take the next rung, or only its forecast. False if the ladder has no more."""
        began, size = clock(), 0
        try:
            item: Any = runner.ladder.send(stride)
            if isinstance(item, Proof):
                size = self._judge(runner, item)
                self._taken, self._expected = (
                    self._taken + clock() - began,
                    self._expected + runner.forecast * _RUNG_GROWTH ** (stride - 1),
                )
                item = next(runner.ladder, None)
        except StopIteration:
            return False
        except OutOfMemory as error:
            self.reasons.append(f"{runner.method}: {error}")
            return False
        runner.forecast = max(item, _SECONDS_A_BYTE * size) if isinstance(item, float) else math.inf
        return runner.forecast < math.inf and runner.failures < _PATIENCE

    def _judge(self, runner: _Runner, proof: Proof) -> int:
        """Build the proposal, keep it if it is the best, and return its bytes."""
        built: BuiltSources = {}
        room = self.limits.memory - (self.best.size if self.best else 0)
        sampler = Sampler(self.model, proof, replace(self.limits, memory=room), built)
        (source,) = sampler.sources
        if source.ceiling < self._lowest:
            self._lowest = source.ceiling
            if source.ceiling > -math.inf:
                _, logs = source.log_weights(self.rng, min(sampler.batch, _LONGEST_PILOT))
                self.log_z = source.ceiling + log_mean(logs)
        rung = source.ceiling, source.seconds
        runner.failures += 1
        if runner.best:
            runner.gain = max(runner.best[0] - source.ceiling, 0)
        if runner.best is None or self._log_cost(*rung) < self._log_cost(*runner.best):
            runner.best, runner.failures = rung, 0
        if self.best is None or self._log_cost(*rung) < self._best_log_cost():
            self.best, self.built, self.method, self._leader = sampler, built, runner.method, runner
        return sampler.size

    def _log_cost(self, ceiling: float, seconds: float) -> float:
        """Of one accepted draw."""
        if ceiling == -math.inf:
            return ceiling
        gap = self._gap(ceiling)
        return math.log(seconds + 1e-9) + gap + self.need.for_log_z * math.log(-math.expm1(-gap))

    def _best_log_cost(self) -> float:
        assert self.best is not None
        return self._log_cost(self.best.sources[0].ceiling, self.best.sources[0].seconds)

    def _seconds_wasted(self) -> float:
        assert self.best is not None
        (source,) = self.best.sources
        return self.need.samples * source.seconds * math.expm1(min(self._gap(source.ceiling), 100))

    def _gap(self, ceiling: float) -> float:
        """Above log Z. Until some draw has had weight, the lowest ceiling counts as far off."""
        return max(ceiling - max(self.log_z, self._lowest - 100), 1e-15)

    def _is_starved(self) -> bool:
        assert self.best is not None
        ceiling, seconds = self.best.sources[0].ceiling, self.best.sources[0].seconds
        few = self._gap(ceiling) > math.log((self.limits.remaining + 1e-9) / (seconds + 1e-9) / _FEW_ACCEPTED)
        return few and ceiling - _DRAWS_GAIN < self.need.upper

    def _lag(self, runner: _Runner) -> float:
        return max(self._log_cost(*runner.best) - self._best_log_cost(), 0) if runner.best else 0

    def _price(self, runner: _Runner) -> float:
        """The next rung's seconds, and more for a ladder that lags."""
        return runner.forecast * (1 + 4 * min(self._lag(runner), 1e6))


def find_sampler(
    model: Model,
    methods: Sequence[str],
    need: Need,
    seed: np.random.SeedSequence,
    limits: Limits,
    seconds: float,
) -> tuple[Sampler, list[Choice]]:
    """A sampler, and the choice behind each of its sources. The search takes `seconds`, or more for any."""
    ends, simplified = clock() + seconds, simplify(RULES, model, limits, sum_out="exact" in methods)
    parts = simplified.parts
    built: dict[Any, Any] = {}
    proofs = {k: unsplit(part, np.arange(0)) for k, part in enumerate(parts) if not part.variable_count}
    choices = [Choice("exact", 0.0)] * len(parts)
    # The smallest go first, and leave to the others the time and memory that they do not need.
    waiting = sorted(set(range(len(parts))) - set(proofs), key=lambda k: parts[k].entry_count)
    memory, need = limits.memory, need if len(parts) == 1 else need._replace(upper=math.inf)
    for left, place in zip(range(len(waiting), 0, -1), waiting, strict=True):
        rng = np.random.default_rng(seed.spawn(1)[0])
        share = max(ends - clock(), 0) / left
        patient = limits.within((share + limits.remaining) / 2)
        search = _PartSearch(parts[place], need, rng, replace(patient, memory=memory // left))
        try:
            search.run(methods, clock() + share)
        except OutOfTime:
            if search.best is None:
                raise OutOfTime("the time was up before there was a proposal to draw from") from None
        if search.best is None:
            raise LimitReached(
                "there is no proposal to draw from; " + "; ".join(dict.fromkeys(search.reasons))
            )
        proofs[place], memory = search.best.proof, memory - search.best.size
        ceiling = search.best.sources[0].ceiling
        choices[place] = Choice(
            search.method, min(search.log_z - ceiling, 0.0) if ceiling > -math.inf else ceiling
        )
        built |= search.built
    proof = simplified.assemble([Bound(Interval(), proofs[k]) for k in range(len(parts))]).proof
    return Sampler(model, proof, limits, built), choices


def costliest(sampler: Sampler, choices: Sequence[Choice]) -> int:
    """The source whose accepted draws take the longest."""
    costs = zip(sampler.sources, choices, strict=True)
    return int(np.argmax([math.log(source.seconds + 1e-12) - choice.log_rate for source, choice in costs]))
