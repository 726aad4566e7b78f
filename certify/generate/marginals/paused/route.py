"""`truncation`: try single paths down a tree to learn its costs, and then go through all of it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from certify.check.core.errors import OutOfTime
from certify.check.core.limits import Limits, clock
from certify.check.marginals.conditionals import MOST_DIGITS, Targets
from certify.check.marginals.odds import Odds
from certify.check.marginals.paused import Coded, shares_of
from certify.check.marginals.problem import Problem
from certify.generate.log_z.lumping.method import Lumping
from certify.generate.log_z.truncation.method import Truncation
from certify.generate.log_z.truncation.orders import FIRST_DECIMATION, decimation_for, is_weak_and_wide
from certify.generate.log_z.truncation.pace import LOWEST_PRICE, PassBudget
from certify.generate.log_z.truncation.passes import RETURN, Eliminator, Style
from certify.generate.marginals.paused.descents import Guides, TakenTree, descend, found_by
from certify.generate.marginals.paused.pacing import (
    LevelCost,
    TreeCosts,
    TreePace,
    price_for,
    targets_by_level,
)
from certify.generate.marginals.paused.trees import Branch, Grain, Grower
from certify.generate.marginals.route import Found, Route, stretched, suits_digits
from certify.generate.scheduler.worker import SELDOM, USUALLY, Forecast, Turn
from solvers.models import is_ising, to_ising
from solvers.numerics.arrays import Floats, Integers

# Seconds of one core at the highest price: for a step on both sides, for an entry of the model's tables in a
# stage, for a last stage with its parent, and for each held state that a target is read from.
_STEP, _ENTRY, _GROUP, _STATE = 2e-5, 1e-7, 4e-3, 6e-8
# Reading the targets, and the last stages, may each take about this share of a run.
_READING = _GROUPS = 0.17
# The range of the number of variables held for reading a target, and the least size asked of a group.
_FEWEST_HELD, _MOST_HELD, _SMALLEST_GROUP = 10, 16, 4
# The tables as they are, as the samples see them, and in each side's order.
_COPIES = 4
# The share of a run for the Gibbs chains that guide it, and their most sweeps at one time.
_SAMPLING, _MOST_SWEEPS = 0.02, 200
# Costs that were measured at one price hold down to a price this many times lower.
_REACH = 100.0
# A trial may take this share of the run that it is for, and a run needs this many times its fixed costs.
_TRIAL, _ROOM = 0.03, 1.5
# A run whose fixed costs are within this share of the time left may outlast its turn.
_QUICK = 0.1
# Widths go about as the price to this power.
_NARROWING = 0.38
# The other style is tried again as long as it has lost by less than the first factor. It has lost for good if
# it takes the second factor longer.
_CLOSE, _PATIENCE = 1.4, 2.0
# With more entries than this for each variable a model is dense, and other routes usually suit it better.
_DENSE = 100
# A run is made if it is expected to multiply the widths by less than the first figure. Below the second it
# may take all the time that is left, unless that would do for a run this many times longer as well.
_WORTH_A_TURN, _WORTH_ALL, _LONGER = 1.5, 0.4, 6.0


class _Forest(NamedTuple):
    """Trees to go through side by side."""

    roots: Sequence[Branch]
    costs: Sequence[TreeCosts]
    targets: Targets

    def paths(self, rng: np.random.Generator) -> "_Forest":
        return self._replace(roots=[root.path(rng) for root in self.roots])

    def cost(self) -> LevelCost:
        """That of the slowest tree."""
        totals = [
            costs.total(targets_by_level(root)) for root, costs in zip(self.roots, self.costs, strict=True)
        ]
        return LevelCost(*np.max(totals, axis=0).tolist())


class _Trial(NamedTuple):
    """A path down each tree, and the widths of the targets at its end."""

    price: float
    seconds: float
    targets: Integers
    widths: Floats

    def loss(self) -> float:
        """For comparing styles: the width that each would have after the same time."""
        return float(np.exp(np.log(self.widths).mean()) * self.seconds**RETURN)

    def widths_at(self, price: float) -> Floats:
        return np.asarray(self.widths * (price / self.price) ** _NARROWING)


class PausedPasses(Route):
    """Each run makes the earlier ones useless, so a run that is sure to lead takes more than its turn."""

    name = "truncation"

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        self._grower: Grower | None = None
        self._sweeps, self._price, self._margin = 0, math.inf, 0.0
        self.expect(problem.target_count)

    def expect(self, targets: int) -> None:
        model = self.problem.model
        self._promise = SELDOM if model.entry_count > _DENSE * model.variable_count else USUALLY
        self._worth_all = _WORTH_ALL
        if not (Lumping.obstacle(model) or suits_digits(model, targets)):
            # Digits hide the couplings of many states, and `lumping` is seldom wider.
            self._promise, self._worth_all = SELDOM, 0.0
        self._forecast = Forecast(0.0, self._promise)

    def forecast(self, limits: Limits) -> Forecast:
        if self._grower is None and not self._worth_all:
            # In digits even a trial is slow, so the first turn must not pass for a cheap one.
            digits = math.log2(self.problem.model.cardinalities.max())
            seconds = _ROOM * digits * self._least_seconds(self.problem.target_count, limits)
            return Forecast(min(seconds, limits.remaining / 2), self._promise)
        return self._forecast

    def improve(self, turn: Turn) -> None:
        turn = stretched(turn)
        if self._grower is None and not self._prepare(turn):
            return
        targets, left = turn.targets[self._readable[turn.targets]], turn.share * turn.limits.remaining
        least = self._least_seconds(len(targets), turn.limits)
        self.finished = not len(targets) or least > turn.limits.remaining
        if self.finished:
            return
        longest = max(left if left < _LONGER * max(turn.remaining, least) else 0.0, turn.remaining, least)
        ends = clock() + longest
        self._sample(longest, turn.limits)
        forest = self._grow(targets, longest, turn.limits)
        trial, cost = self._tried(forest, ends, turn.limits), forest.cost()
        # Aim well below the width that is asked for, since a trial sees few of the targets.
        floor = trial.price * (turn.width / (4 * trial.widths.max())) ** (1 / _NARROWING)
        floor = min(max(floor, LOWEST_PRICE), trial.price)
        price = max(price_for(cost, ends - clock()), floor)
        factor = np.exp(np.log(trial.widths_at(price) / turn.widths[trial.targets]).mean())
        self._forecast = Forecast(_ROOM * cost.fixed, self._promise if factor < _WORTH_A_TURN else SELDOM)
        seconds = max(ends - clock() if factor < self._worth_all else turn.remaining, _ROOM * cost.fixed)
        # The scheduler gives long turns only to routes that have shown something.
        is_quick = cost.fixed < max(turn.remaining, _QUICK * left)
        if factor < self._worth_all or (is_quick and (factor < _WORTH_A_TURN or not self.found)):
            self._finish(forest, seconds, floor, turn.limits)

    def _finish(self, forest: _Forest, seconds: float, floor: float, limits: Limits) -> None:
        """Go through all the stages. A stage's targets are lost if it ends after the whole run does."""
        now, available = clock(), 0.99 * limits.remaining
        aim, limit = now + min(0.98 * seconds, 0.97 * available), now + min(1.1 * seconds, available)
        budget = PassBudget(aim, limit, floor, self._eliminator.highest_price)
        self.supersede(self._run(forest, self._skims, budget, limits))
        self._price = max(price_for(forest.cost(), seconds), floor)
        self.finished = self._price <= LOWEST_PRICE

    def _least_seconds(self, targets: int, limits: Limits) -> float:
        """For the cheapest run."""
        model, groups = self.problem.model, 1 + targets / _FEWEST_HELD
        steps = model.variable_count + 1.3 * min(targets, model.variable_count) * math.log2(groups)
        seconds = (_STEP + _ENTRY * model.entry_count / model.variable_count) * steps + _GROUP * groups / 2
        return seconds / limits.threads

    def _prepare(self, turn: Turn) -> bool:
        """The first turn needs to be long enough for a trial only. That tells whether to take more."""
        too_long = self._least_seconds(len(turn.targets), turn.limits) > turn.limits.remaining
        self.finished = too_long or bool(Truncation.obstacle(self.problem.model))
        self._forecast = Forecast(_ROOM * self._least_seconds(0, turn.limits), self._promise)
        if self.finished or self._forecast.seconds > 2 * turn.remaining:
            return False
        self.require_tables(turn.limits, _COPIES)
        self._coded = Coded.of(self.problem, turn.limits)
        self._readable, model = self._coded.digit_counts() <= MOST_DIGITS, self._coded.graph
        # This form only guides the choices, so its rounding does not matter.
        guide = to_ising(self.problem.model) if is_ising(self.problem.model) else model
        self._eliminator, self._skims = Eliminator(guide, self.rng, turn.limits), is_weak_and_wide(guide)
        self._decimation = decimation_for(guide, *FIRST_DECIMATION, turn.limits)
        self._grower = Grower(self._coded, guide)
        return True

    def _sample(self, seconds: float, limits: Limits) -> None:
        chains = self._eliminator.chains
        sweeps = int(min(4 + _SAMPLING * seconds / chains.seconds_a_sweep, _MOST_SWEEPS))
        if sweeps > 2 * self._sweeps:
            chains.advance(sweeps, limits)
            self._sweeps = sweeps

    def _grow(self, targets: Integers, seconds: float, limits: Limits) -> _Forest:
        """More time for each target buys larger windows, around smaller groups."""
        assert self._grower is not None
        each = min(seconds, 1e6) * limits.threads / len(targets)
        held = int(np.clip(math.log2(_READING * each / _STATE + 1), _FEWEST_HELD, _MOST_HELD))
        group = int(np.clip(_GROUP / (_GROUPS * each + 1e-9), _SMALLEST_GROUP, held))
        root, windows = self._grower.grow(targets, Grain(group, held), limits)
        roots = [root]
        # Where the root has few steps, little is lost if each thread repeats them.
        if 2 * len(root.held) > self._coded.graph.variable_count:
            while 2 * len(roots) <= limits.threads and all(root.children for root in roots):
                roots = [child for root in roots for child in root.children]
        return _Forest(roots, [TreeCosts() for _ in roots], windows)

    def _tried(self, forest: _Forest, ends: float, limits: Limits) -> _Trial:
        """Try a path at falling prices, while that is quick beside a run that ends at this time."""
        paths, quick = forest.paths(self.rng), _TRIAL * (ends - clock())
        price = min(self._price * 10, self._eliminator.highest_price / 2000)
        while True:
            trial = self._trial(paths, self._skims, price, limits)
            if self._margin < _CLOSE and (trial.seconds < quick or not self._margin):
                trial = self._raced(trial, paths, limits)
            wanted = price_for(forest.cost(), ends - clock())
            if price <= _REACH * wanted or 2 * trial.seconds > quick:
                return trial
            price = max(price / _REACH, _REACH * wanted / 8, price * (trial.seconds / quick) ** 2)

    def _raced(self, trial: _Trial, paths: _Forest, limits: Limits) -> _Trial:
        """The better of this trial and one in the other style, whose costs are then kept."""
        other = paths._replace(costs=[TreeCosts() for _ in paths.roots])
        self._margin = math.inf
        try:
            rival = self._trial(other, not self._skims, trial.price, limits.within(_PATIENCE * trial.seconds))
        except OutOfTime:
            limits.require_time()
            return trial
        ratio = rival.loss() / trial.loss()
        self._margin = max(ratio, 1 / ratio)
        if ratio >= 1:
            return trial
        self._skims = not self._skims
        for costs, others in zip(paths.costs, other.costs, strict=True):
            costs.levels, costs.efforts = others.levels, others.efforts
        return rival

    def _trial(self, paths: _Forest, skims: bool, price: float, limits: Limits) -> _Trial:
        began = clock()
        found = self._run(
            paths, skims, PassBudget(floor=price, ceiling=self._eliminator.highest_price), limits
        )
        targets = np.concatenate([list(root.stages())[-1][1].targets for root in paths.roots])
        if len(targets) == sum(len(root.targets) for root in paths.roots):
            self.supersede(found)  # The paths are the whole of their trees.
        limits.require_time()
        widths = found.box.widths(self.problem.offsets) if found else np.ones(self.problem.target_count)
        return _Trial(price, clock() - began, targets, widths[targets])

    def _run(self, forest: _Forest, skims: bool, budget: PassBudget, limits: Limits) -> Found | None:
        samples = self._eliminator.chains.samples()
        guides = Guides(self._coded.graph, samples, self._decimation, Style(skims=skims), forest.targets)
        odds, trees = Odds.unknown(self.problem), [TakenTree() for _ in forest.roots]
        team, each = shares_of(limits, len(forest.roots))

        def one_tree(tree: int) -> None:
            pace = TreePace(forest.roots[tree], forest.costs[tree], budget, each.threads > 1)
            descend(forest.roots[tree], guides, pace, odds, trees[tree], each)

        with suppress(OutOfTime):
            team.map(one_tree, range(len(forest.roots)))
        return found_by(trees, guides, odds, self.problem)
