"""`lumping`: try a few strips to learn the costs, and then read them all."""

import math
from typing import NamedTuple

import numpy as np

from certify.check.core.limits import Limits, clock
from certify.check.marginals.problem import Problem
from certify.generate.log_z.lumping.courses import masses_for, orders_for
from certify.generate.log_z.lumping.method import Lumping
from certify.generate.log_z.lumping.passes import FIRST_PRICE, HIGHEST_PRICE, least_seconds
from certify.generate.log_z.lumping.rehearsal import Rehearsal
from certify.generate.log_z.truncation.pace import ELASTICITY, LOWEST_PRICE, PassBudget
from certify.generate.marginals.lumping.layout import StripLayout, lay_out
from certify.generate.marginals.lumping.runs import FinishedRun, RunPlan, run
from certify.generate.marginals.route import Route, stretched, suits_digits
from certify.generate.scheduler.worker import SELDOM, USUALLY, Forecast, Turn
from solvers.numerics.arrays import Floats, Integers

# Reading a target from its neighbours takes these seconds an entry, and may take this share of a run.
_ENTRY, _READING = 3e-8, 0.2
# The trees' tables are kept within this share of the memory, at these bytes an entry.
_READING_MEMORY, _BYTES_AN_ENTRY = 0.25, 32
# The cheapest trees take about this many times as long as the cheapest pass.
_TREES = 6.0
# A trial reads about this share of the strips. Another follows while it took under this share of the run.
_SAMPLE, _TRIAL = 0.04, 0.02
# The share of the time left that a rehearsal may take in one turn.
_REHEARSAL = 0.06
# Widths in log odds go about as the price to this power.
_NARROWING = 0.42
# A run that is expected to multiply the widths by less than this may take all the time that is left, unless
# that would do for a run this many times longer as well.
_WORTH_ALL, _LONGER = 0.4, 10.0
# A run is worth making if it is this many times as long as the last.
_GROWTH = 1.5
# The cheapest run may outlast its turn if it takes no more than this share of the time left.
_QUICK = 0.1
# Summing out between scattered targets is hard, so all are read again until only this share is still open.
_FEW_LEFT = 0.05


class _StripTrial(NamedTuple):
    """A run at a steady price. `trees` forecasts the seconds for all strips; the rest is of those read."""

    price: float
    run: FinishedRun
    trees: float
    targets: Integers
    widths: Floats
    log_odds: Floats

    @property
    def seconds(self) -> float:
        return self.run.pass_seconds + self.run.tree_seconds

    def widths_at(self, price: float) -> Floats:
        """An interval that spans d in log odds is at most tanh(d / 4) wide."""
        narrower = self.log_odds * (price / self.price) ** _NARROWING
        return np.asarray(self.widths * np.tanh(narrower / 4) / np.tanh(self.log_odds / 4))


class LumpedPasses(Route):
    """Each run makes the earlier ones useless, so a run that is sure to lead takes more than its turn."""

    name = "lumping"

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        self.finished = bool(Lumping.obstacle(problem.model))
        self._forecast, self._is_favoured = Forecast(0.0, USUALLY), True
        self._rehearsal: Rehearsal | None = None
        self._targets = np.zeros(0, np.int64)

    def expect(self, targets: int) -> None:
        if suits_digits(self.problem.model, targets):
            self._forecast, self._is_favoured = Forecast(0.0, SELDOM), False

    def forecast(self, limits: Limits) -> Forecast:
        return self._forecast

    def improve(self, turn: Turn) -> None:
        turn, one_pass = stretched(turn), least_seconds(self.problem.model)
        if not _FEW_LEFT * len(self._targets) < len(turn.targets) <= len(self._targets):
            self._targets = turn.targets
        share = len(self._targets) / self.problem.model.variable_count
        self.finished = one_pass * (2 + _TREES * share) / turn.limits.threads > turn.limits.remaining
        if self._rehearsal is None:
            self._forecast = self._forecast._replace(seconds=one_pass)
        if self.finished or self._forecast.seconds > 2 * turn.remaining:
            return
        left = min(turn.share * turn.limits.remaining, 1e6)
        longest = left if left < _LONGER * max(turn.remaining, _TREES * one_pass) else turn.remaining
        ends = clock() + max(longest, turn.remaining)
        if self._rehearsal is None:
            graph = self.problem.graph
            orders = orders_for(graph, turn.limits, reversible=True)
            self._rehearsal = Rehearsal(graph, orders, masses_for(graph, 2 * one_pass), self.rng)
        list(self._rehearsal.go_on(min(longest, _REHEARSAL * left), turn.limits))
        self._course = self._rehearsal.course
        layout = self._layout(self._targets, longest, turn.limits)
        first, trial = self._tried(layout, ends, turn)
        floor = min(self._price_for_width(trial, turn), trial.price)
        price = max(_price_for(first, trial, left), floor)
        ratios = np.maximum(trial.widths_at(price), 1e-300) / turn.widths[trial.targets].clip(turn.width)
        factor, least = np.exp(np.log(ratios).mean()), first.run.pass_seconds + first.trees
        self._forecast = Forecast(_GROWTH * least, USUALLY if factor < 1 and self._is_favoured else SELDOM)
        seconds = ends - clock() if factor < _WORTH_ALL and self._is_favoured else turn.remaining
        if least < max(seconds, _QUICK * left):
            began = clock()
            self._finish(layout, first, trial, max(seconds, _GROWTH * least), floor, turn.limits)
            self._forecast = self._forecast._replace(seconds=_GROWTH * (clock() - began))

    def _layout(self, targets: Integers, seconds: float, limits: Limits) -> StripLayout:
        entries = min(
            _READING * seconds * limits.threads / _ENTRY, _READING_MEMORY * limits.memory / _BYTES_AN_ENTRY
        )
        return lay_out(self.problem, self._course.order, targets, max(entries / len(targets), 1), limits)

    def _price_for_width(self, trial: _StripTrial, turn: Turn) -> float:
        """Aim well below the width that is asked for, since a trial sees few of the targets."""
        widest = np.where(trial.log_odds < 1, trial.widths, trial.log_odds).max()
        return max(float(trial.price * (turn.width / (4 * widest)) ** (1 / _NARROWING)), LOWEST_PRICE)

    def _tried(self, layout: StripLayout, ends: float, turn: Turn) -> tuple[_StripTrial, _StripTrial]:
        """The first and the last of some trials at falling prices."""
        strips = len(layout.strips)
        count = min(max(round(_SAMPLE * strips), turn.limits.threads), strips)
        sample = layout.only(np.isin(np.arange(strips), (np.arange(count) * strips + strips // 2) // count))
        first = trial = self._trial(layout, sample, FIRST_PRICE, turn.limits)
        while (quick := _TRIAL * (ends - clock())) > trial.seconds:
            if trial.price <= 100 * self._price_for_width(trial, turn):
                break
            price = trial.price * np.clip((trial.seconds / quick / 2) ** (1 / ELASTICITY), 0.01, 0.03)
            trial = self._trial(layout, sample, float(price), turn.limits)
        return first, trial

    def _trial(self, layout: StripLayout, sample: StripLayout, price: float, limits: Limits) -> _StripTrial:
        targets, total = sample.targets[sample.targets >= 0], int((layout.targets >= 0).sum())
        done = run(self.problem, self._course, sample, total, RunPlan(price), limits)
        if len(targets) == total:
            self.supersede(done.found)
        limits.require_time()
        assert done.found is not None
        box, offsets = done.found.box[self.problem.outcomes(targets)], self.problem.offsets_among(targets)
        lower, upper = box.lower.clip(1e-300, 1 - 1e-16), box.upper.clip(1e-300, 1 - 1e-16)
        spans = np.log(upper / (1 - upper)) - np.log(lower / (1 - lower))
        log_odds = np.minimum.reduceat(spans, offsets[:-1]).clip(1e-16)
        trees = done.tree_seconds * total / len(targets)
        return _StripTrial(price, done, trees, targets, box.widths(offsets).clip(1e-300), log_odds)

    def _finish(
        self,
        layout: StripLayout,
        first: _StripTrial,
        trial: _StripTrial,
        seconds: float,
        floor: float,
        limits: Limits,
    ) -> None:
        now, available = clock(), 0.995 * limits.remaining
        aim, limit = min(0.99 * seconds, 0.985 * available), min(1.1 * seconds, available)
        price = max(_price_for(first, trial, aim), floor)
        passes, trees = _seconds_at(first, trial, price)
        crossed = aim * passes / (passes + trees)
        plan = RunPlan(
            price,
            PassBudget(now + crossed, now + 1.05 * crossed, floor, HIGHEST_PRICE),
            PassBudget(now + aim, now + limit, floor, HIGHEST_PRICE),
            trial.run.efforts,
        )
        total = int((layout.targets >= 0).sum())
        done = run(self.problem, self._course, layout, total, plan, limits)
        self.supersede(done.found)
        self.finished = max(effort.price for effort in done.efforts.values()) < 2 * LOWEST_PRICE


def _seconds_at(first: _StripTrial, last: _StripTrial, price: float) -> tuple[float, float]:
    """For the passes and the trees. Most of the first trial's time counts as fixed."""
    growth = (last.price / price) ** ELASTICITY
    pairs = (first.run.pass_seconds, last.run.pass_seconds, 0.5), (first.trees, last.trees, 0.99)
    passes, trees = (
        share * least + max(latest - share * least, (1 - share) * least) * growth
        for least, latest, share in pairs
    )
    return passes, trees


def _price_for(first: _StripTrial, last: _StripTrial, seconds: float) -> float:
    fixed, whole = sum(_seconds_at(first, last, math.inf)), sum(_seconds_at(first, last, last.price))
    price = last.price * ((whole - fixed + 1e-9) / max(seconds - fixed, 1e-9)) ** (1 / ELASTICITY)
    return float(np.clip(price, LOWEST_PRICE, HIGHEST_PRICE))
