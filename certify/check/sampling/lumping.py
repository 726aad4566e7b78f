"""The proposal of the rule `lumping`.

When the bucket of x has just been opened, the log weight is log b(x) + F + R, for the sum F of the pieces and
an R without x. When it has been closed, the log weight is at least log Σ b·e^F + R. So drawing x in
proportion to b·e^F loses no more than the step did, and the steps add up to the bound.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from certify.check.core.errors import require
from certify.check.core.limits import Limits
from certify.check.core.witness import Witness
from certify.check.log_z.lumping.rule import (
    WORK_BETWEEN_LOOKS,
    Ranked,
    program_in,
    result_of,
    room_bytes,
    room_in,
)
from certify.check.log_z.lumping.steps import Words, close_bucket, gather, open_bucket
from certify.check.log_z.lumping.tables import TABLE, LumpStore, copy_table
from certify.check.sampling.conditionals import Conditionals
from certify.check.sampling.draws import Draws, Proposal, blank_states
from certify.check.sampling.lookups import Lookups
from solvers.models import Model
from solvers.numerics.arrays import Floats, Integers, frozen, group_by, offsets_of
from solvers.numerics.compiled import lean_kernel
from solvers.numerics.elementary import logs_of
from solvers.numerics.rounding import FUNCTION_ERROR, sum_up, total_error

# No mass has a larger log.
_LARGEST_LOG = 22.0
# Copies are taken away once there are this many.
_PAGE = 2**12
# A copied table's record, and the arrays that are made from it.
_BYTES_A_PIECE = 4 * TABLE.itemsize
# Entries reserved at first. A memory limit may be more than the system would reserve.
_RESERVED = 2**27


def proposal(model: Model, witness: Witness, limits: Limits) -> Proposal:
    (slots, tables), ranked = room_in(witness), Ranked.of(model, witness, limits)
    count, program, filled = model.variable_count, program_in(witness, "upper"), len(ranked.masses)
    held = ranked.bytes + room_bytes(slots, 2 * tables + _PAGE) + _BYTES_A_PIECE * count
    limits.require_memory(held + 8 * (filled + slots))
    store, page = ranked.start("upper", slots, tables, limits), np.empty(tables + _PAGE, TABLE)
    # Entries go straight to their place. Only the part of this that is filled takes up memory.
    values = np.empty(min((limits.memory - held) // 8, filled + slots + min(slots * count, _RESERVED)))
    values[:filled], masses = logs_of(ranked.masses), np.zeros(count, TABLE)
    counts, sizes = np.diff(ranked.offsets), np.full(count, _LARGEST_LOG)
    masses["start"], masses["width"] = ranked.offsets[:-1], 1
    masses["scope"][:, 0], masses["shape"][:, 0] = np.arange(count), counts
    pieces = [masses]
    while store.controls[0]["step"] < count:
        limits.require_time()
        limits.require_memory(held + 8 * (filled + slots))
        if filled + slots > len(values):
            values.resize(min((limits.memory - held) // 8, (filled + slots) * 5 // 4), refcheck=False)
        copied, filled = _copy_buckets(store, program, page, values, filled, sizes)
        pieces.append(page[:copied].copy())
        held += _BYTES_A_PIECE * copied
    require(store.controls[0]["position"] == len(program), "the program has words left over")
    values.resize(filled, refcheck=False)
    conditionals = Conditionals(
        _lookups_of(np.concatenate(pieces), values, count), np.arange(count), counts, sizes
    )
    ceiling = sum_up(
        result_of(store).upper, conditionals.excess, total_error(2 * count * _LARGEST_LOG * FUNCTION_ERROR)
    )
    order, offsets, by_rank = ranked.order, ranked.offsets, ranked.factors.states

    def draw(rng: np.random.Generator, length: int) -> Draws:
        ranks, states = blank_states(counts, length), blank_states(counts, length)
        log_chances = conditionals.draw(ranks, rng)
        _name_states(order, offsets, by_rank, ranks, states)
        return Draws(states, log_chances)

    return Proposal(draw, ceiling, conditionals.error, conditionals.seconds, conditionals.size)


def _lookups_of(pieces: NDArray[Any], values: Floats, count: int) -> Lookups:
    """Each piece belongs to the row of its first variable. Variables go by place, and states by rank."""
    offsets, members = group_by(pieces["scope"][:, 0], count)
    pieces = pieces[members]
    axes = np.arange(pieces["width"].max(initial=1))
    is_axis = axes < pieces["width"][:, None]
    shapes = np.where(is_axis, pieces["shape"][:, axes], 1).astype(np.int64)
    strides, others = np.cumprod(shapes[:, ::-1], axis=1)[:, ::-1] // shapes, is_axis & (axes > 0)
    layout = offsets, pieces["start"], strides[:, 0], offsets_of(pieces["width"] - 1)
    variables = pieces["scope"][:, axes][others].astype(np.int64)
    return Lookups._make(
        map(frozen, (*layout, variables, strides[others], values, shapes[:, 0] - 1, shapes[others] - 1))
    )


@lean_kernel
def _copy_buckets(
    store: LumpStore, program: Words, page: NDArray[Any], values: Floats, filled: int, sizes: Floats
) -> tuple[int, int]:
    """Obey the program for a while, and copy each bucket as it is opened. Count pieces and entries."""
    control, copied = store.controls[0], 0
    stop = control.work + WORK_BETWEEN_LOOKS
    while control.step < control.steps and control.work < stop and copied < _PAGE:
        if filled + len(store.slots) > len(values):
            break
        open_bucket(store)
        sizes[control.step] += control.sizes
        for number in store.pieces[: control.pieces]:
            filled = copy_table(store, number, page[copied], values, filled)
            copied += 1
        gather(store, program)
        close_bucket(store, program)
    return copied, filled


@lean_kernel
def _name_states(
    order: Integers, offsets: Integers, by_rank: Integers, ranks: NDArray[Any], states: NDArray[Any]
) -> None:
    for place in range(len(order)):
        names, source, target = by_rank[offsets[place] :], ranks[place], states[order[place]]
        for draw in range(len(source)):
            target[draw] = names[source[draw]]
