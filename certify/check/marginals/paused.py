"""Marginals from a tree of passes that pause.

A *stage* sums some variables out of its parent's two frontiers, one above the true weight and one below. A
stage with few variables left tabulates both, and `conditionals` reads targets from them. If each stage keeps
half of its parent's variables, all n marginals take log₂ n passes' worth of steps.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from certify.check.core.errors import require
from certify.check.core.exponentials import exponentials
from certify.check.core.limits import Limits
from certify.check.core.witness import Witness
from certify.check.log_z.truncation import binary
from certify.check.log_z.truncation.frontier import Frontier, PausedPass, restarted
from certify.check.log_z.truncation.machine import obey, room_in, samples_in
from certify.check.log_z.truncation.state import SIDES, Machine, Terms, bytes_needed, new_machine
from certify.check.marginals.box import Box
from certify.check.marginals.conditionals import (
    MOST_DIGITS,
    MOST_HELD,
    MOST_WINDOW,
    PLACES,
    HeldWeights,
    Surroundings,
    Targets,
    bound_odds,
)
from certify.check.marginals.odds import Odds, error_in_odds
from certify.check.marginals.problem import Problem
from solvers.models import FactorGraph
from solvers.numerics.arrays import Floats, Integers, frozen, group_by, offsets_of
from solvers.numerics.rounding import sum_up


class Driver(Protocol):
    def __call__(self, side: str, paused: PausedPass) -> None:
        """Run the pass's machine up to its pause."""


class Coded(NamedTuple):
    """A problem's model in binary digits, and its targets in terms of them."""

    graph: FactorGraph
    scopes: Integers
    states: Integers
    first_digits: Integers
    outcome_offsets: Integers

    @classmethod
    def of(cls, problem: Problem, limits: Limits) -> "Coded":
        graph, count = problem.graph, problem.model.variable_count
        if np.any(graph.cardinalities != 2):
            graph = binary.reduce(graph, Witness(), limits).parts[0]
        scopes = np.concatenate([np.column_stack([np.arange(count), np.full(count, -1)]), problem.pairs])
        first_digits = offsets_of(binary.digits_of(problem.model))
        return cls(graph, *map(frozen, (scopes, problem.graph.cardinalities, first_digits, problem.offsets)))

    def digit_counts(self) -> Integers:
        """Of each target."""
        return np.append(np.diff(self.first_digits), 0)[self.scopes].sum(axis=1)

    def with_windows(self, offsets: Integers, windows: Integers) -> Targets:
        return Targets(*self[1:], frozen(offsets), frozen(windows))


class Descent:
    """Goes through one tree's stages, each parent before its children, and writes into `odds`.

    Attributes:
        used: the most slots and tables that a stage has needed.
    """

    def __init__(
        self, graph: FactorGraph, samples: NDArray[np.int8], room: tuple[int, int], odds: Odds, limits: Limits
    ) -> None:
        """With two threads the sides go at once, and each has its own room."""
        self._samples, self._odds, self._limits, self._slack = samples, odds, limits, graph.slack
        # The bytes in use at each depth of the path down to the present stage.
        self._bytes = [limits.threads * bytes_needed(graph.variable_count, *room)]
        limits.require_memory(self._bytes[0])
        spares = [new_machine(0, 1, *room) for _ in range(limits.threads)]
        self._spares = {"lower": spares[0], "upper": spares[-1]}
        self._path = [{side: Frontier.of(graph, sign) for side, sign in SIDES.items()}]
        none, steps = graph.scope_offsets[:0], np.empty(len(graph.scope_variables), np.int64)
        terms = Terms(
            none, none, graph.scope_offsets, steps, graph.table_offsets, graph.log_tables, none.reshape(0, 0)
        )
        scratch = (
            np.full(graph.variable_count, -1),
            *(np.empty(n, np.int64) for n in (MOST_DIGITS, 2**MOST_DIGITS)),
        )
        self._around = Surroundings(terms, graph.scope_variables, *graph.incidence[:2], *scratch)
        self._usage = dict.fromkeys(SIDES, (0, 0))

    @property
    def used(self) -> tuple[int, int]:
        slots, tables = zip(*self._usage.values(), strict=True)
        return max(slots), max(tables)

    def pause(self, depth: int, order: Integers, drive: Driver) -> None:
        """Take a stage that later ones may start from."""

        def frontier(side: str) -> Frontier:
            paused = self._driven(side, order, drive)
            self._note(side, paused.machine)
            return paused.frontier(self._free())

        self._climb_to(depth)
        self._path.append(dict(zip(SIDES, self._limits.map(frontier, SIDES), strict=True)))
        self._bytes.append(self._bytes[-1] + sum(frontier.bytes for frontier in self._path[-1].values()))

    def read(self, depth: int, order: Integers, drive: Driver, targets: Targets, chosen: Integers) -> None:
        """Take a last stage, and bound the chosen targets from what it holds."""

        def tabulated(side: str) -> tuple[Integers, Floats, tuple[float, ...]]:
            paused = self._driven(side, order, drive)
            require(len(paused.names) <= MOST_HELD, f"a last stage holds more than {MOST_HELD} variables")
            self._free().require_memory(16 << len(paused.names))
            logs, offset, slack = paused.table(self._free())
            self._note(side, paused.machine)
            return paused.names, logs.copy(), (float(logs.max()), offset, SIDES[side] * slack)

        self._climb_to(depth)
        (held, lower, low), (_, upper, high) = self._limits.map(tabulated, ("lower", "upper"))
        gap = max(sum_up(*high, *(-term for term in low)), 0.0)
        weights = HeldWeights(held, exponentials(lower, low[0], gap), exponentials(upper, high[0], 0.0))
        machine = restarted(self._spares["upper"], PLACES, 1)
        while len(chosen):
            self._limits.require_time()
            done, error = bound_odds(machine, self._around, targets, chosen, weights, self._odds.ends)
            self._odds.errors[chosen] = error_in_odds(error + self._slack, 2 ** len(held))
            chosen = chosen[done:]
        self._note("upper", machine)

    def _free(self) -> Limits:
        """With one side's share of the memory that is left."""
        return replace(self._limits, memory=(self._limits.memory - self._bytes[-1]) // len(SIDES))

    def _climb_to(self, depth: int) -> None:
        require(depth < len(self._path), "a stage has no parent")
        del self._path[depth + 1 :], self._bytes[depth + 1 :]

    def _driven(self, side: str, order: Integers, drive: Driver) -> PausedPass:
        paused = PausedPass(self._path[-1][side], order, self._samples, self._spares[side])
        drive(side, paused)
        return paused

    def _note(self, side: str, machine: Machine) -> None:
        state, (slots, tables) = machine.space.states[0], self._usage[side]
        self._usage[side] = max(slots, int(state["slots_used"])), max(tables, int(state["tables_used"]))


def shares_of(limits: Limits, trees: int) -> tuple[Limits, Limits]:
    """The limits for going through that many trees at once, and those of each."""
    team = max(min(limits.threads, trees), 1)
    return replace(limits, threads=team), replace(
        limits, threads=min(limits.threads // team, 2), memory=limits.memory // team
    )


def bound(problem: Problem, witness: Witness, limits: Limits) -> Box:
    # Z > 0 rests on this. Each stage checks it too, but there may be no stage.
    require(not problem.graph.has_zeros, "the model has zeros")
    coded = Coded.of(problem, limits)
    count, room = coded.graph.variable_count, room_in(witness)
    samples, depths = samples_in(witness, count), witness.integers("depths", below=2**31)
    require(not depths[:1].any(), "the first stage has no parent")
    order = witness.integers("order", below=count)
    order_offsets = witness.offsets("order_offsets", len(depths), total=len(order))
    limits.require_memory(12 * sum(witness.arrays[side].size for side in SIDES if side in witness))
    programs = {side: witness.integers(side, low=-(2**31), below=2**31).astype(np.int32) for side in SIDES}
    starts = {
        side: witness.offsets(f"{side}_offsets", len(depths), total=len(programs[side])) for side in SIDES
    }
    readers = witness.integers("readers", problem.target_count, low=-1, below=len(depths))
    require(np.all(coded.digit_counts()[readers >= 0] <= MOST_DIGITS), "a target has too many states")
    windows = witness.integers("windows", below=count)
    window_offsets = witness.offsets("window_offsets", problem.target_count, total=len(windows))
    require(np.diff(window_offsets).max(initial=0) <= MOST_WINDOW, "a window has too many variables")
    targets, odds = coded.with_windows(window_offsets, windows), Odds.unknown(problem)
    reading_offsets, read = group_by(readers + 1, len(depths) + 1)
    roots = np.append(np.flatnonzero(depths == 0), len(depths))
    team, each = shares_of(limits, len(roots) - 1)
    if limits.threads * bytes_needed(count, *room) > limits.memory / 2:
        team = each = replace(limits, threads=1)

    def drive(stage: int, side: str, paused: PausedPass) -> None:
        obey(
            paused.machine,
            paused.terms,
            programs[side][starts[side][stage] : starts[side][stage + 1]],
            limits,
        )

    def descend(tree: int) -> None:
        descent = Descent(coded.graph, samples, room, odds, each)
        for stage in range(roots[tree], roots[tree + 1]):
            own = (
                int(depths[stage]),
                order[order_offsets[stage] : order_offsets[stage + 1]],
                partial(drive, stage),
            )
            if len(chosen := read[reading_offsets[stage + 1] : reading_offsets[stage + 2]]):
                descent.read(*own, targets, chosen)
            else:
                descent.pause(*own)

    team.map(descend, range(len(roots) - 1))
    return odds.box()
