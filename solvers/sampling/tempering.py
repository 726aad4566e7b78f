"""Gibbs sampling with parallel tempering, on independent ladders of replicas.

After each sweep, neighbouring rungs may exchange their β: the even pairs and the odd pairs in turn, so that a
replica keeps its direction. The replica at β = 1 gives the marginals. Two rungs δ apart give the ratio of
their partition functions as E_lower exp(δ·F/2) / E_upper exp(−δ·F/2), and at β = 0 it is known.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from solvers.message_passing.driver import Ending, Settings
from solvers.models import Model, require_model
from solvers.numerics.arrays import Floats, Integers, frozen
from solvers.numerics.clock import clock
from solvers.numerics.compiled import helper, in_parallel, lean_kernel, routine
from solvers.numerics.elementary import exp, log1p
from solvers.options import checked_count
from solvers.sampling.annealing import FEWEST_SWEEPS, normalised, passes, schedule
from solvers.sampling.estimate import ChainEstimate, ChainRound, chain_count
from solvers.sampling.path import PathTerms, TemperedPath, Zeros, meets_zero
from solvers.sampling.sweeps import BLOCK, DRAWS, ChainBlocks, draw, new_blocks, sweep
from solvers.sampling.weights import WORK_AT_ONCE

_MOST_RUNGS_BY_DEFAULT = 2 * BLOCK
_MOST_RUNGS = 4096
_FEWEST_LADDERS = 8
_MOST_GROUPS = 32
_LONGEST_PILOT = 128


class LadderSums(NamedTuple):
    """Sums over sweeps, with a row for each ladder.

    Attributes:
        visits: how often the coldest replica was clear of the zeros.
        counts: how often it then had each state of each variable.
        rising, falling: for each gap, log Σ exp(δ·F/2) below it and log Σ exp(−δ·F/2) above it.
    """

    visits: Floats
    counts: Floats
    rising: Floats
    falling: Floats


class Ladders:
    """The ladders that one thread moves at a time. `holders[ladder, rung]` is the chain that stands there."""

    def __init__(self, path: TemperedPath, count: int, rungs: int, rng: np.random.Generator) -> None:
        self.path, self.blocks = path, new_blocks(path, -(-count * rungs // BLOCK), rng)
        self.holders = np.arange(count * rungs).reshape(count, rungs)
        self.earlier, self.tally = self._empty_tally(), self._empty_tally()

    def _empty_tally(self) -> LadderSums:
        count, rungs = self.holders.shape
        gaps = np.full((2, count, rungs - 1), -np.inf)
        return LadderSums(
            np.zeros(count), np.zeros((count, self.path.terms.state_offsets[-1])), gaps[0], gaps[1]
        )

    def begin_round(self) -> None:
        self.earlier, self.tally = self.tally, self._empty_tally()

    def advance(self, betas: Floats, first: int, last: int, cooling: int = 0) -> None:
        """Make these sweeps. Those before `cooling` bring the ladder down from β = 0, and are not counted."""
        path = self.path
        _temper(path.terms, path.zeros, self.blocks, self.holders, betas, first, last, cooling, self.tally)

    def coldest(self) -> NDArray[np.integer]:
        blocks, chains = np.divmod(self.holders[:, -1], BLOCK)
        return self.blocks.states[blocks, :, chains]


def gibbs(
    model: Model,
    *,
    max_iterations: int = 1000,
    tolerance: float = 0.01,
    chains: int | None = None,
    temperatures: int | None = None,
    seed: int | None = 0,
    time: float | None = None,
    threads: int | None = None,
) -> ChainEstimate:
    """Estimate the marginals and log Z by Gibbs sampling with parallel tempering.

    Rounds double in length, and the estimates come from the last two: the first quarter is burn-in.

    Without `time`, the result is the same to the bit for any number of threads. With it, at least one sweep
    runs; to use it all, raise `max_iterations` and give `tolerance=0`. The same holds for
    `annealed_importance`.

    Args:
        tolerance: stop once every marginal's standard error is this small; with 0, run every sweep.
        chains: independent ladders, each of which gives one of the `samples`. The default is 8 or more.
        temperatures: the rungs of a ladder, from β = 0 to 1. By default a short anneal chooses up to 64.
            With 1 there is no tempering, which is quicker where chains mix, and there is no log Z.

    >>> from solvers import FactorGraph
    >>> round(gibbs(FactorGraph([2], [((0,), [1, 3])])).marginal(0, 1), 2)
    0.75
    """
    require_model(model)
    settings = Settings.of(checked_count(max_iterations, "max_iterations"), tolerance, 0, seed, time, threads)
    rungs = None if temperatures is None else checked_count(temperatures, "temperatures", 1, _MOST_RUNGS)
    path, rng = TemperedPath(model), np.random.default_rng(settings.seed)
    chain_count(chains, path, 2, rungs or 1)
    if path.empty:
        return ChainEstimate.impossible("gibbs", model)
    betas = np.ones(1) if rungs == 1 else _ladder(path, rungs, rng, settings)
    count = chain_count(chains, path, _FEWEST_LADDERS, len(betas))
    size = max(BLOCK // len(betas), 1) * -(-count * len(betas) // (BLOCK * _MOST_GROUPS))
    size = size if len(betas) <= BLOCK else -(-count // _MOST_GROUPS)
    groups = [Ladders(path, min(size, count - first), len(betas), rng) for first in range(0, count, size)]
    step = max(2 * WORK_AT_ONCE * settings.threads // (path.work * -(-count * len(betas) // BLOCK)), 1)

    ends = [max_iterations]
    while ends[-1] >= 2 * FEWEST_SWEEPS:
        ends.append(ends[-1] // 2)
    # With little time, the first sweeps must count.
    cooling = int(min(ends[-1] // 2, _affordable(path, count * len(betas), settings) / 4))
    rounds, stop, done, counted, forgotten = [], Ending.MAX_ITERATIONS, 0, cooling, cooling
    for end in reversed(ends):
        began = done
        while done < end and (done <= cooling or not settings.expired):
            last = min(done + step, end)
            move = partial(Ladders.advance, betas=betas, first=done, last=last, cooling=cooling)
            in_parallel(move, groups, settings.threads)
            done = last
        forgotten, counted = counted, max(began, cooling)
        summary = _summary(path, groups, done - forgotten)
        rounds.append(ChainRound(done, summary.log_z, summary.log_z_error))
        if tolerance and summary.marginal_error <= tolerance and done >= FEWEST_SWEEPS:
            stop = Ending.CONVERGED
        elif done < max_iterations and settings.expired:
            stop = Ending.TIME
        if stop is not Ending.MAX_ITERATIONS:
            break
        for group in groups:
            group.begin_round()
    samples = np.concatenate([group.coldest() for group in groups])
    samples = frozen(samples[path.feasible(samples)])
    return ChainEstimate(
        "gibbs",
        model,
        Ending.INFEASIBLE if summary.marginals is None else stop,
        tuple(rounds),
        summary.marginal_error,
        samples,
        frozen(np.zeros(len(samples))),
        frozen(betas),
        summary.marginals,
    )


def _affordable(path: TemperedPath, replicas: int, settings: Settings) -> float:
    """About how many sweeps of so many replicas the time allows."""
    return 1e9 * max(settings.deadline - clock(), 0) * settings.threads / (path.work * replicas)


def _ladder(path: TemperedPath, rungs: int | None, rng: np.random.Generator, settings: Settings) -> Floats:
    """Rungs at equal distances along the path. About half the exchanges succeed across a distance of 1."""
    brief = replace(settings, deadline=(clock() * 7 + settings.deadline) / 8)
    sweeps = min(max(settings.max_iterations // 4, 1), _LONGEST_PILOT)
    *_, pilot = passes(path, sweeps, 2 * BLOCK, rng, brief)
    if rungs is None:
        # A power of two leaves no chain of a block idle.
        rungs = min(2 ** math.ceil(math.log2(pilot.lengths[-1] + 2)), _MOST_RUNGS_BY_DEFAULT)
        while (
            rungs * _FEWEST_LADDERS > 2 * BLOCK
            and _affordable(path, rungs * _FEWEST_LADDERS, settings) < FEWEST_SWEEPS
        ):
            rungs //= 2
    return schedule(path, rungs - 1, pilot)


class _Averages(NamedTuple):
    log_z: float
    log_z_error: float
    marginals: Floats | None
    marginal_error: float


def _summary(path: TemperedPath, groups: list[Ladders], sweeps: int) -> _Averages:
    """The standard errors come from each ladder's first-order effect on the estimates."""
    combine = np.add, np.add, np.logaddexp, np.logaddexp
    visits, counts, rising, falling = (
        np.concatenate([join(group.earlier[k], group.tally[k]) for group in groups])
        for k, join in enumerate(combine)
    )
    tempered, ladders, total = rising.shape[1] > 0, len(visits), visits.sum()
    if not total:
        return _Averages(-np.inf if tempered else np.nan, np.inf, None, np.inf)
    marginals = counts.sum(axis=0) / total
    counts -= np.outer(visits, marginals)
    spread = np.einsum("ij,ij->j", counts, counts).max(initial=0) * ladders / (ladders - 1)
    # A few ladders that are clear of the zeros cannot show how far ladders differ.
    error = math.sqrt(spread) / total if 2 * np.count_nonzero(visits) > ladders else np.inf
    log_z, effects = path.log_volume + path.constant + math.log(total / (ladders * sweeps)), visits / total
    for sign, sums in (1, rising), (-1, falling):
        for gap in sums.T:
            mean, shares = normalised(gap)
            log_z, effects = log_z + sign * mean, effects + sign * shares
    log_z_error = float(effects.std(ddof=1) * math.sqrt(ladders))
    return _Averages(
        *((log_z, log_z_error) if tempered else (np.nan, np.nan)), frozen(marginals), float(error)
    )


@helper
def _log_add(a: float, b: float) -> float:
    return max(a, b) + log1p(exp(-abs(a - b)))


@lean_kernel
def _temper(
    terms: PathTerms,
    zeros: Zeros,
    blocks: ChainBlocks,
    holders: Integers,
    betas: Floats,
    first: int,
    last: int,
    cooling: int,
    tally: LadderSums,
) -> None:
    for number in range(first, last):
        scale = min((number + 1) / (cooling + 1), 1.0)
        for ladder in holders:
            for rung, chain in enumerate(ladder):
                blocks.betas[chain // BLOCK, chain % BLOCK] = scale * betas[rung]
        for block in range(len(blocks.states)):
            sweep(terms, blocks, block)
        for row, ladder in enumerate(holders):
            if number >= cooling:
                _count(terms, zeros, blocks, ladder, betas, tally, row)
            for rung in range(number % 2, len(ladder) - 1, 2):
                hot, cold = ladder[rung], ladder[rung + 1]
                loss = scale * (betas[rung + 1] - betas[rung]) * (_value(blocks, cold) - _value(blocks, hot))
                if draw(blocks.generators[hot // BLOCK], hot % BLOCK) < DRAWS * exp(-max(loss, 0.0)):
                    ladder[rung], ladder[rung + 1] = cold, hot


@helper
def _value(blocks: ChainBlocks, chain: int) -> float:
    return blocks.log_weights[chain // BLOCK, chain % BLOCK]


@routine
def _count(
    terms: PathTerms,
    zeros: Zeros,
    blocks: ChainBlocks,
    ladder: Integers,
    betas: Floats,
    tally: LadderSums,
    row: int,
) -> None:
    for gap in range(len(ladder) - 1):
        half = (betas[gap + 1] - betas[gap]) / 2
        tally.rising[row, gap] = _log_add(tally.rising[row, gap], half * _value(blocks, ladder[gap]))
        tally.falling[row, gap] = _log_add(tally.falling[row, gap], -half * _value(blocks, ladder[gap + 1]))
    state, counts = blocks.states[ladder[-1] // BLOCK, :, ladder[-1] % BLOCK], tally.counts[row]
    if not meets_zero(zeros, state):
        tally.visits[row] += 1
        for variable in range(len(state)):
            counts[np.uint64(terms.state_offsets[variable] + state[variable])] += 1
