"""An order of the edges in which a sweep stays within the cache, however the spins are numbered.

The spins are cut into blocks of consecutive numbers, and the edges between two blocks form a tile. Whatever a
block receives or sends then lies in a few unbroken runs, and only its own spins are touched out of order.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from solvers.models import Ising
from solvers.numerics.arrays import Integers, offsets_of
from solvers.numerics.compiled import lean_kernel
from solvers.numerics.lanes import LANES

# Edges in a tile when they join spins at random. Shorter runs would not pay for their start.
_TILE = 512
# A block's spins are numbered in 16 bits.
_MOST_BITS = 16


class Tiles(NamedTuple):
    """With n blocks of `width` spins, the edges from block a to block b start at `offsets[a·n + b]`.

    `ends` has the rows i and j, each counted from the start of its block. Idle edges between the blocks'
    first spins fill each tile up to a multiple of `LANES`, which `width` is too.
    """

    blocks: int
    width: int
    offsets: Integers
    ends: Any


@lean_kernel
def _deal(i: Integers, j: Integers, bits: int, blocks: int, free: Integers, places: Any) -> None:
    """Give each edge the next free place in its tile."""
    for edge in range(len(i)):
        tile = np.uint64((i[edge] >> bits) * blocks + (j[edge] >> bits))
        places[edge] = free[tile]
        free[tile] += 1


def tiled(spins: Ising) -> tuple[Tiles, Integers]:
    """The tiles, and the place of each edge in them."""
    wanted = math.isqrt(2 * len(spins.J) // _TILE) + 1
    bits = min(max(len(spins.h) // wanted, LANES - 1).bit_length(), _MOST_BITS)
    blocks = max(-(-len(spins.h) // 2**bits), 1)
    sizes, places = np.zeros(blocks**2, np.int64), np.empty(len(spins.J), np.int64)
    _deal(spins.i, spins.j, bits, blocks, sizes, places)
    offsets = offsets_of(-(-sizes // LANES) * LANES)
    _deal(spins.i, spins.j, bits, blocks, offsets.copy(), places)
    ends = np.zeros((2, offsets[-1]), np.uint16)
    for row, spin in zip(ends, (spins.i, spins.j), strict=True):
        row[places] = spin.astype(np.uint16) & (2**bits - 1)
    return Tiles(blocks, 2**bits, offsets, ends), places
