"""Marginals from two passes of `lumping` that cross a model from opposite ends, and trees between them.

A *strip* is a stretch of the order that no factor jumps over. So each factor is met by the pass that sums out
all that lies before the strip, or by the one that sums out all that lies after it, or lies within it. The sum
of those three bags bounds the strip's log weight. A tree of stages goes on from there, until only a target is
left, or a target and its neighbours. All marginals of a lattice then cost little more than two passes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from typing import Protocol

import numpy as np

from certify.check.core.enclosure import Enclosure
from certify.check.core.errors import require
from certify.check.core.limits import Limits
from certify.check.core.witness import Witness
from certify.check.log_z.lumping.rule import SIGNS, Ranked, program_in, room_bytes, room_in
from certify.check.marginals.box import Box
from certify.check.marginals.lumping.stages import Bag, StageTree, TreeWalk, packed
from certify.check.marginals.lumping.strips import BYTES_A_STRIP, MOST_READING, Strip, strips_in
from certify.check.marginals.odds import Odds, error_in_odds, most_odds, normalise
from certify.check.marginals.problem import Problem
from solvers.numerics.arrays import Flags, Floats, Integers, owners_of, positions_of
from solvers.numerics.compiled import lean_kernel
from solvers.numerics.elementary import exp
from solvers.numerics.lanes import LANES

# What a strip's three walks are for, in the order of their programs.
FORWARD, BACKWARD, TREE = range(3)
# Beyond its store's room, a walk needs this much for each state of the model and for each of its tables.
_BYTES_A_STATE, _BYTES_A_TABLE = 48, 8
_BYTES_AN_OUTCOME = 128


class WalkDriver(Protocol):
    def __call__(self, walk: TreeWalk, strip: int, purpose: int) -> None:
        """Take the walk to its end."""


class Crossing:
    """The passes and the trees of one witness, whose programs a driver supplies.

    Attributes:
        used: the most slots and tables that each walk has needed.
        spare: the memory for the bags of one pass on one side.
    """

    def __init__(self, problem: Problem, witness: Witness, limits: Limits) -> None:
        self._problem, self._room = problem, room_in(witness)
        self._ranked = ranked = Ranked.of(problem.model, witness, limits)
        self.strips = strips_in(problem, witness, ranked.order, limits)
        factors = self._filed_factors(limits)
        self._firsts, last_axes = factors.tables["scope"][:, 0], factors.tables["width"][:, None] - 1
        self._factors, self._lasts = factors, np.take_along_axis(factors.tables["scope"], last_axes, 1)[:, 0]
        for strip in self.strips:
            limits.require_time()
            jumps = (self._firsts < strip.start) & (self._lasts >= strip.stop)
            require(not jumps.any(), "a factor jumps over a strip")
        shared = ranked.bytes + factors.bytes + _BYTES_AN_OUTCOME * problem.outcome_count
        shared += BYTES_A_STRIP * len(self.strips)
        each = room_bytes(*self._room) + _BYTES_A_STATE * len(ranked.masses) + _BYTES_A_TABLE * self._room[1]
        each += factors.tables.nbytes + max(map(_bytes_to_read, self.strips), default=0)
        limits.require_memory(shared + each)
        threads = max(min(limits.threads, (limits.memory - shared) // 2 // each), 1)
        self.limits, self.spare = (
            replace(limits, threads=threads),
            (limits.memory - shared - threads * each) // 4,
        )
        self.used = [(0, 1)]
        self._idle_slots: list[Floats] = []
        self._bags: dict[tuple[int, str], dict[int, Bag]] = {}
        # Outcomes are kept by their states' ranks until the end.
        self._odds, self._alone = Odds.unknown(problem), list[tuple[Integers, Floats, Floats]]()

    def _filed_factors(self, limits: Limits) -> Bag:
        """Their constants are dropped, which scales all weights alike."""
        graph = self._problem.graph
        room = 2 * graph.entry_count, graph.factor_count + 1
        store = self._ranked.start("upper", *room, limits, graph.factor_count)
        control = store.controls[0]
        numbers = 1 + np.flatnonzero(store.tables["width"][1 : control["tables_used"]])
        left = replace(limits, memory=limits.memory - self._ranked.bytes - room_bytes(*room))
        return packed(store, numbers, left)._replace(error=control["error"])

    @contextmanager
    def _walk(self, side: str, bags: list[Bag], tree: StageTree) -> Iterator[TreeWalk]:
        """Slots are used again, since fresh memory is slow."""
        try:
            slots = self._idle_slots.pop()
        except IndexError:
            slots = np.empty(self._room[0])
        yield (walk := TreeWalk(self._ranked, side, bags, tree, slots, self._room[1]))
        control = walk.store.controls[0]
        self.used.append(
            (control["slots_used"], max(control["tables_used"], walk.trail.progress[0]["listed"]))
        )
        self._idle_slots.append(slots)

    def _factors_where(self, chosen: Flags) -> Bag:
        return Bag(self._factors.tables[chosen], self._factors.values)

    def cross(self, drive: WalkDriver) -> None:
        """Make both passes on both sides, and keep their bags at every strip."""

        def one_pass(job: tuple[int, str]) -> None:
            (purpose, side), free = job, self.spare
            forward, bags, last = purpose == FORWARD, self._bags.setdefault(job, {}), list[Bag]()
            done, places = (0, self._firsts) if forward else (len(self._ranked.order), self._lasts)
            for number in range(len(self.strips))[:: 1 if forward else -1]:
                edge = self.strips[number].start if forward else self.strips[number].stop
                low, high = sorted((done, edge))
                tree = StageTree.summing(
                    np.arange(low, high) if forward else np.arange(high - 1, low - 1, -1)
                )
                met = self._factors_where((low <= places) & (places < high))
                with self._walk(side, [met, *last], tree) as walk:
                    drive(walk, number, purpose)
                    bags[number] = walk.last_bag(replace(self.limits, memory=free))
                del walk  # There is room for one at a time.
                done, last, free = edge, [bags[number]], free - bags[number].bytes

        self.limits.map(one_pass, product((FORWARD, BACKWARD), SIGNS))

    def read(self, number: int, drive: WalkDriver) -> None:
        """Go through a strip's tree on both sides, and bound its targets."""
        start, stop, tree, targets, surrounded = self.strips[number]
        inside = self._factors_where((start <= self._firsts) & (self._lasts < stop))
        logs, rounding = {}, 0.0
        for side in SIGNS:
            passes = [self._bags[purpose, side][number] for purpose in (FORWARD, BACKWARD)]
            with self._walk(side, [inside._replace(error=self._factors.error), *passes], tree) as walk:
                drive(walk, number, TREE)
            logs[side], rounding = walk.trail.entries, max(rounding, walk.trail.progress[0]["rounding"])
            del walk  # There is room for one at a time.
            require(np.isfinite(logs[side]).all(), "the proof's arithmetic overflows")
        problem, alone = self._problem, np.flatnonzero((targets >= 0) & ~surrounded)
        if len(alone):
            entries = positions_of(tree.entry_offsets, alone)
            held = Enclosure(logs["lower"][entries], logs["upper"][entries])
            box = Box.of_log_weights(problem.offsets_among(targets[alone]), held)
            self._alone.append((problem.outcomes(targets[alone]), box.lower, box.upper))
        stages, chosen = np.flatnonzero(surrounded), targets[surrounded]
        spans = tree.entry_offsets[stages], tree.entry_offsets[stages + 1]
        rows = np.column_stack([*spans, problem.offsets[chosen], problem.offsets[chosen + 1]])
        room = np.empty((4, np.diff(tree.entry_offsets).max(initial=0) + LANES))
        most_states = int(problem.model.cardinalities.max(initial=0))
        self._odds.errors[chosen] = error_in_odds(rounding + self._factors.error, most_states)
        while len(rows):
            self.limits.require_time()
            rows = rows[_read_surrounded(logs["lower"], logs["upper"], rows, room, self._odds.ends) :]

    def box(self, read: Integers) -> Box:
        """What is proved about these targets, whose strips have been read."""
        problem, ranked = self._problem, self._ranked
        box = self._odds.box()
        if self._alone:
            alone, lower, upper = map(np.concatenate, zip(*self._alone, strict=True))
            box = box.updated(alone, Box(lower, upper))
        first_states = problem.offsets[ranked.order][places := owners_of(ranked.offsets)]
        ranks = np.empty(len(places), np.int64)
        ranks[first_states + ranked.factors.states] = np.arange(len(places)) - ranked.offsets[places]
        (first, second), owners = problem.sides(), owners_of(problem.offsets)
        of_pairs = ranks[first] * problem.model.cardinalities[owners[second]] + ranks[second]
        by_rank, outcomes = problem.offsets[owners] + np.append(ranks, of_pairs), problem.outcomes(read)
        return box[by_rank[outcomes]].placed(outcomes, problem.outcome_count)


def _bytes_to_read(strip: Strip) -> int:
    """Both sides' entries, and four rows as long as the largest stage's."""
    offsets = strip.tree.entry_offsets
    return 8 * int(len(SIGNS) * offsets[-1] + 4 * np.diff(offsets).max(initial=0))


@lean_kernel
def _read_surrounded(below: Floats, above: Floats, rows: Integers, room: Floats, odds: Floats) -> int:
    """Each row has the span of a target's entries, and that of its outcomes. Return how many were done.

    No step has touched a factor of the target, so each column of `above` is its conditional, up to a
    constant.
    """
    work = 0
    for done in range(len(rows)):
        start, stop, first, states = (
            rows[done, 0],
            rows[done, 1],
            rows[done, 2],
            rows[done, 3] - rows[done, 2],
        )
        columns, peak, chances = (stop - start) // states, -np.inf, above[start:stop]
        padded = -(-columns // LANES) * LANES
        lower, upper, inside, outside = room[0, :padded], room[1, :padded], room[2, :padded], room[3, :padded]
        for k in range(padded):
            lower[k], upper[k], inside[k], outside[k] = 0.0, 0.0, 0.0, 0.0
        for entry in chances:
            peak = max(peak, entry)
        for state in range(states):
            low, high = below[start + state * columns :], chances[state * columns :]
            for k in range(columns):
                lower[k] += exp(low[k] - peak)
                upper[k] += exp(high[k] - peak)
        normalise(chances, inside[:columns], outside[:columns])
        for outcome in range(states):
            for k in range(columns):
                inside[k], outside[k] = 0.0, 0.0
            for state in range(states):
                row, sums = chances[state * columns :], inside if state == outcome else outside
                for k in range(columns):
                    sums[k] += row[k]
            odds[0, first + outcome] = most_odds(lower, upper, inside, outside)
            odds[1, first + outcome] = most_odds(lower, upper, outside, inside)
        work += (states + 20) * len(chances)
        if work > 8 * MOST_READING:
            return done + 1
    return len(rows)


def bound(problem: Problem, witness: Witness, limits: Limits) -> Box:
    crossing = Crossing(problem, witness, limits)
    count, programs = len(crossing.strips), {side: program_in(witness, side) for side in SIGNS}
    offsets = {
        side: witness.offsets(f"{side}_offsets", 3 * count, total=len(programs[side])) for side in SIGNS
    }

    def drive(walk: TreeWalk, strip: int, purpose: int) -> None:
        start, stop = offsets[walk.side][3 * strip + purpose :][:2]
        walk.obey(programs[walk.side][start:stop], limits)

    crossing.cross(drive)
    crossing.limits.map(lambda number: crossing.read(number, drive), range(count))
    targets = witness.integers("targets", low=-1, below=problem.target_count)
    return crossing.box(targets[targets >= 0])
