"""The kernel of parallel sweeps on an Ising model: streams over the tiles of one block of spins at a time.

A block sums the replies that it received into its spins' totals, and writes the replies that it sends into a
second array. So the blocks of a sweep may be taken in any order, by any thread, with the same result.

Plain propagation holds each field f as the ratio e^{2f}. Sums then become products, and the reply of a spin
with total P to the message m is (P + am)/(aP + m), with a = e^{−2J}: no exp and no log. Damping by d
multiplies the old reply by (new/old)^{1−d}.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from solvers.message_passing.driver import Pause
from solvers.message_passing.ising import atomics
from solvers.message_passing.ising.beliefs import fill_replies
from solvers.message_passing.ising.powers import times_power
from solvers.message_passing.ising.tiles import Tiles
from solvers.numerics import lanes
from solvers.numerics.arrays import Floats, Integers
from solvers.numerics.compiled import lean_kernel, section
from solvers.numerics.elementary import exp
from solvers.numerics.lanes import LANES

# Edges that go through several loops together, and stay in the first cache meanwhile.
BATCH = 256
# A thread that has looked this often for the end of a sweep, about 0.2 ms, leaves the rest to the others.
_PATIENCE = 2**19


class Stream(NamedTuple):
    """The numbers of a sweep in the order of the tiles, as fields or, with no `weights`, as ratios.

    `replies` holds two states, which sweeps write in turn. In each, row 0 goes to j and row 1 to i.
    """

    fields: Floats
    couplings: Floats
    weights: Floats
    replies: Floats
    damping: float
    powers: Floats


@section
def _run(tiles: Tiles, block: int, other: int) -> tuple[int, int, int]:
    """The block's row of `ends` in a run of edges, and the run: from block `other`, or lastly from itself."""
    if other > block:
        return 0, tiles.offsets[block * tiles.blocks], tiles.offsets[other * tiles.blocks]
    tile = other * tiles.blocks + block
    return 1, tiles.offsets[tile], tiles.offsets[tile + 1]


@section
def _receive(stream: Stream, totals: Floats, ends: Any, received: Floats, first: int, last: int) -> None:
    # In four strands, since neighbouring edges often share a spin and would wait for each other.
    quarter = (last - first) >> 2
    for at in range(first, first + quarter):
        for strand in range(4):
            edge = np.uint64(at + strand * quarter)
            if len(stream.weights):
                totals[ends[edge]] += stream.weights[edge] * received[edge]
            else:
                totals[ends[edge]] *= received[edge]


@section
def _send_ratios(
    stream: Stream,
    totals: Floats,
    ends: Any,
    received: Floats,
    old: Floats,
    new: Floats,
    first: int,
    last: int,
) -> float:
    """Returns the largest factor by which a reply was asked to change."""
    high = low = lanes.spread(1.0)
    for at in range(first, last, LANES):
        total, a = lanes.gathered(totals, ends, at), lanes.load(stream.couplings, at)
        m, before = lanes.load(received, at), lanes.load(old, at)
        step = lanes.multiply_add(a, m, total) / (lanes.multiply_add(a, total, m) * before)
        high, low = lanes.larger(high, step), lanes.smaller(low, step)
        lanes.store(new, at, step if stream.damping else step * before)
    change = lanes.largest(lanes.larger(high, lanes.spread(1.0) / low))
    if stream.damping:
        for at in range(first, last, LANES):
            damped = times_power(lanes.load(old, at), lanes.load(new, at), change, stream.powers)
            lanes.store(new, at, damped)
    return change


@section
def _send_fields(
    stream: Stream,
    totals: Floats,
    ends: Any,
    received: Floats,
    old: Floats,
    new: Floats,
    first: int,
    last: int,
) -> float:
    """Returns the most that a reply was asked to change. The room after the totals is for the cavities."""
    cavities, largest = totals[-BATCH:], lanes.spread(0.0)
    for at in range(first, last, LANES):
        lanes.store(cavities, at - first, lanes.gathered(totals, ends, at) - lanes.load(received, at))
    fill_replies(cavities, stream.couplings[first:], new[first:last])
    for at in range(first, last, LANES):
        wanted = lanes.load(new, at)
        gap = lanes.load(old, at) - wanted
        lanes.store(new, at, wanted + lanes.spread(stream.damping) * gap)
        largest = lanes.larger(largest, lanes.magnitude(gap))
    return lanes.largest(largest)


@section
def _sweep_block(tiles: Tiles, block: int, stream: Stream, state: int, totals: Floats) -> float:
    for at in range(0, tiles.width, LANES):
        lanes.store(totals, at, lanes.load(stream.fields, block * tiles.width + at))
    for other in range(block + 2):
        row, start, stop = _run(tiles, block, other)
        _receive(stream, totals, tiles.ends[row], stream.replies[state, 1 - row], start, stop)
    ratios = len(stream.weights) == 0
    change = 1.0 if ratios else 0.0
    for other in range(block + 2):
        row, start, stop = _run(tiles, block, other)
        ends, received = tiles.ends[row], stream.replies[state, 1 - row]
        old, new = stream.replies[state, row], stream.replies[1 - state, row]
        for first in range(start, stop, BATCH):
            last = min(first + BATCH, stop)
            if ratios:
                change = max(change, _send_ratios(stream, totals, ends, received, old, new, first, last))
            else:
                change = max(change, _send_fields(stream, totals, ends, received, old, new, first, last))
    return 0.5 * math.log(change) if ratios else change


@lean_kernel
def join_sweeps(
    tiles: Tiles,
    stream: Stream,
    state: int,
    pause: Pause,
    residuals: Integers,
    progress: Integers,
    first_block: int,
    totals: Floats,
) -> None:
    """Take free blocks, sweep after sweep, until `residuals` is full or one of them calls for a pause.

    Any number of threads may join, at any time, and none depends on another's arrival: the one that finishes
    a sweep always goes on to the next. They share two arrays that start as zeros. `residuals` has the bits of
    floats, which order as the floats do. `progress` has the sweeps claimed of each block, and then the count
    of blocks finished. `totals` is a thread's own, with room for a block and a batch.
    """
    for sweep in range(len(residuals)):
        for step in range(tiles.blocks):
            block = (first_block + step) % tiles.blocks
            # Reading first spares the other cores' caches a write.
            free = atomics.read(progress, block) <= sweep
            if free and atomics.raise_to(progress, block, sweep + 1) <= sweep:
                residual = _sweep_block(tiles, block, stream, (state + sweep) & 1, totals)
                atomics.raise_to(residuals, sweep, np.float64(residual).view(np.int64))
                atomics.add(progress, tiles.blocks, 1)
        looks = 0
        while atomics.read(progress, tiles.blocks) < (sweep + 1) * tiles.blocks:
            looks += 1
            if looks == _PATIENCE:
                return
        residual = np.int64(residuals[sweep]).view(np.float64)
        if residual <= pause.below or abs(residual - pause.near) <= pause.margin:
            return


@lean_kernel
def exponentiate(values: Floats, scale: float) -> None:
    for k in range(len(values)):
        values[k] = exp(scale * values[k])
