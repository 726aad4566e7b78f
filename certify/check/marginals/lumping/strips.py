"""The strips and trees of a witness, once every index in them is known to be in its range."""

from typing import NamedTuple

import numpy as np

from certify.check.core.errors import require
from certify.check.core.limits import Limits
from certify.check.core.witness import Witness
from certify.check.marginals.lumping.stages import MOST_DEPTH, StageTree
from certify.check.marginals.problem import Problem
from solvers.numerics.arrays import Flags, Integers, offsets_of, owners_of, positions_of

# The entries of a table on a target and its neighbours, times the target's states, may not pass this.
MOST_READING = 2**22
_BYTES_A_HELD = 48
# The Python objects of a strip and of its bags, however empty they are.
BYTES_A_STRIP = 2**12


class Strip(NamedTuple):
    """Its places in the order, and its tree. Each stage reads a target or −1, with neighbours or without."""

    start: int
    stop: int
    tree: StageTree
    targets: Integers
    surrounded: Flags


def strips_in(problem: Problem, witness: Witness, order: Integers, limits: Limits) -> list[Strip]:
    count, depths = len(order), witness.integers("depths", below=MOST_DEPTH)
    starts, stops = witness.integers("strips", (None, 2), below=count + 1).T
    limits.require_memory(BYTES_A_STRIP * len(starts))
    rising = np.all(np.diff(starts) >= 0) and np.all(np.diff(stops) >= 0)
    require(rising and np.all(starts <= stops), "the strips are out of order")
    firsts = witness.offsets("stage_offsets", len(starts), total=len(depths))
    rooted = not depths[firsts[firsts < len(depths)]].any()
    require(rooted and np.all(np.diff(depths) <= 1), "a stage has no parent")
    summed = witness.integers("summed", below=count)
    summed_offsets = witness.offsets("summed_offsets", len(depths), total=len(summed))
    targets = witness.integers("targets", len(depths), low=-1, below=problem.target_count)
    require(np.bincount(targets[targets >= 0]).max(initial=0) <= 1, "a target is read twice")
    surrounded = witness.flags("surrounded", len(depths))
    require(
        np.all((targets[surrounded] >= 0) & (targets[surrounded] < count)), "only a variable is surrounded"
    )
    held_offsets, held = held_by(problem, targets, surrounded, limits)
    states, reads = problem.model.cardinalities, targets >= 0
    sizes = np.zeros(len(depths))
    with np.errstate(over="ignore"):
        sizes[reads] = np.multiply.reduceat(states[held].astype(float), held_offsets[:-1][reads])
    require(np.all(sizes[surrounded] <= MOST_READING / states[targets[surrounded]]), "a table is too large")
    rows = (summed_offsets, summed), (held_offsets, np.argsort(order)[held])
    for offsets, places in rows:
        strips = owners_of(offsets[firsts])
        require(
            np.all((starts[strips] <= places) & (places < stops[strips])), "a variable is outside its strip"
        )

    def strip(number: int) -> Strip:
        limits.require_time()
        first, stop = firsts[number : number + 2]
        parts = [depths[first:stop].copy()]
        for offsets, places in rows:
            parts += offsets[first : stop + 1] - offsets[first], places[offsets[first] : offsets[stop]].copy()
        tree = StageTree._make([*parts, offsets_of(sizes[first:stop].astype(np.int64))])
        return Strip(
            int(starts[number]), int(stops[number]), tree, targets[first:stop], surrounded[first:stop]
        )

    return list(map(strip, range(len(starts))))


def held_by(
    problem: Problem, targets: Integers, surrounded: Flags, limits: Limits
) -> tuple[Integers, Integers]:
    """For each stage, its target's variables and then their neighbours, if it holds those."""
    count, graph = problem.model.variable_count, problem.graph.graph
    around = np.diff(graph.offsets)[targets[surrounded]]
    limits.require_memory(_BYTES_A_HELD * (around.sum() + 2 * len(targets)))
    single, paired = np.flatnonzero((targets >= 0) & (targets < count)), np.flatnonzero(targets >= count)
    stages = np.concatenate([single, np.repeat(paired, 2), np.repeat(np.flatnonzero(surrounded), around)])
    neighbours = graph.neighbours[positions_of(graph.offsets, targets[surrounded])]
    held = np.concatenate([targets[single], problem.pairs[targets[paired] - count].ravel(), neighbours])
    return offsets_of(np.bincount(stages, minlength=len(targets))), held[np.argsort(stages, kind="stable")]
