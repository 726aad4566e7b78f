"""The three steps that sum one variable out: open its bucket, gather the main table, and close.

Each rounding perturbs the log weight, and its largest size is added to the control's `error`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from certify.check.core.errors import Rejected
from certify.check.log_z.lumping.tables import (
    MOST_AXES,
    MOST_STATES,
    NONE,
    LumpStore,
    Record,
    add_axis,
    allocate,
    length_in,
    mass_of,
    new_draft,
    refines,
    release,
    states_of,
    transfer,
)
from solvers.numerics import lanes
from solvers.numerics.compiled import helper, routine
from solvers.numerics.elementary import exp, log
from solvers.numerics.lane_functions import lane_exp
from solvers.numerics.lanes import LANES, larger, load, magnitude, spread
from solvers.numerics.rounding import UNIT

Words = NDArray[np.int32]
WHOLE_WEIGHT = 2**30
MOST_WORK_A_STEP = 2**31
# Shifts run from about 2^−40 to 2^24.
LARGEST_SHIFT, SHIFT_BIAS = 511, 43
# A table is merged only into one that lies at most this many places away in its bucket.
_REACH = 32
_LARGEST_SUM = 1e150
# For each unit of weight: the roundings of one power mean, and of the logs of the masses.
_ERROR_OF_A_MEAN = 4096 * UNIT


@helper
def _next_word(store: LumpStore, program: Words, low: int, high: int) -> int:
    control = store.controls[0]
    if control.position >= len(program) or not low <= program[control.position] <= high:
        raise Rejected("a word of the program is missing or out of range")
    control.position += 1
    return np.int64(program[control.position - 1])  # type: ignore[return-value]


@routine
def file_table(store: LumpStore, number: int) -> None:
    """Move the first entry into the total, and list what is left under the first variable."""
    control, table = store.controls[0], store.tables[number]
    entries = store.slots[table.start : table.start + table.size]
    first, peaks, whole = entries[0], spread(0.0), len(entries) - len(entries) % LANES
    for place in range(0, whole, LANES):
        moved = load(entries, place) - spread(first)
        lanes.store(entries, place, moved)
        peaks = larger(magnitude(moved), peaks)
    largest = lanes.largest(peaks)
    for place in range(whole, len(entries)):
        entries[place] -= first
        largest = max(largest, abs(entries[place]))
    control.total += first
    control.error += UNIT * (largest + abs(control.total))
    if table.width:
        table.largest, table.next, store.heads[table.scope[0]] = largest, store.heads[table.scope[0]], number
    else:
        release(store, number)


@routine
def open_bucket(store: LumpStore) -> None:
    """List the variable's tables, and add each to a neighbour in the list that refines it."""
    control, tables, pieces = store.controls[0], store.tables, store.pieces
    count, sizes, number = 0, 0.0, store.heads[control.step]
    while number != NONE:
        pieces[count], sizes = number, sizes + tables[number].largest
        count, number = count + 1, tables[number].next
    if not sizes < _LARGEST_SUM:
        raise Rejected("the proof's arithmetic overflows")
    control.filed, control.sizes = count, sizes
    for own in range(count):
        for other in range(max(own - _REACH, 0), min(own + _REACH + 1, count)):
            if other != own and pieces[other] != NONE and refines(tables[pieces[other]], tables[pieces[own]]):
                transfer(store, tables[pieces[other]], tables[pieces[own]], np.float64(1))
                release(store, pieces[own])
                pieces[own] = NONE
                break
    _close_ranks(store, count)


@helper
def _close_ranks(store: LumpStore, count: int) -> None:
    control = store.controls[0]
    control.pieces = 0
    for k in range(count):
        if store.pieces[k] != NONE:
            store.pieces[control.pieces] = store.pieces[k]
            control.pieces += 1


@routine
def gather(store: LumpStore, program: Words) -> None:
    """Read the main table's axes, and move into it each piece's means. Pieces with a remainder stay."""
    control, draft = store.controls[0], new_draft(store)
    variable = control.step
    add_axis(draft, variable, states_of(store, variable))
    for _ in range(_next_word(store, program, 0, MOST_AXES)):
        variable += _next_word(store, program, 1, control.named - 1 - variable)
        add_axis(draft, variable, _next_word(store, program, 2, states_of(store, variable)))
    if draft.size * control.pieces > MOST_WORK_A_STEP:
        raise Rejected("one variable takes too many operations")
    control.main = allocate(store)
    main = store.tables[control.main]
    for k in range(control.pieces):
        moved = store.pieces[k]
        piece = store.tables[moved]
        if refines(main, piece):
            store.pieces[k] = NONE
        else:
            draft = new_draft(store)
            for axis in range(piece.width):
                variable = piece.scope[axis]
                add_axis(draft, variable, min(piece.shape[axis], length_in(main, variable)))
            moved = allocate(store)
            transfer(store, piece, store.tables[moved], np.float64(0))
            transfer(store, piece, store.tables[moved], np.float64(-1))
        transfer(store, main, store.tables[moved], np.float64(1))
        release(store, moved)
    _close_ranks(store, control.pieces)


@routine
def close_bucket(store: LumpStore, program: Words) -> None:
    """Read each remainder's weight and shifts, and replace it and the main table by their power means."""
    control, left = store.controls[0], np.int64(WHOLE_WEIGHT)
    states, shifts = states_of(store, control.step), control.shifts
    for state in range(states):
        shifts[state] = 0.0
    for k in range(control.pieces):
        piece, weight = (
            store.tables[store.pieces[k]],
            control.sign * _next_word(store, program, 1, WHOLE_WEIGHT),
        )
        rows, largest = piece.shape[0], 0.0
        for row in range(rows):
            shift = control.sign * shift_of(_next_word(store, program, 0, LARGEST_SHIFT))
            _add_to_row(store, piece, row, -shift)
            for state in range(row, row + 1 if row < rows - 1 else states):
                shifts[state] += shift
            largest = max(largest, abs(shift))
        control.sizes += largest
        left -= weight
        _sum_out(store, store.pieces[k], weight / WHOLE_WEIGHT)
    if not 0 < left < 2**53:
        raise Rejected("the main table's weight is out of range")
    for state in range(states):
        _add_to_row(store, store.tables[control.main], state, shifts[state])
    _sum_out(store, control.main, left / WHOLE_WEIGHT)
    control.error += UNIT * (control.filed + 10) * control.sizes
    control.step += 1


@helper
def sum_next(store: LumpStore, program: Words) -> None:
    open_bucket(store)
    gather(store, program)
    close_bucket(store, program)


@helper
def shift_of(word: int) -> float:
    """A tiny float, of four binary digits."""
    return math.ldexp(8.0 + word % 8, word // 8 - SHIFT_BIAS) if word else 0.0


@routine
def _add_to_row(store: LumpStore, table: Record, row: int, amount: float) -> None:
    if amount:
        length = table.size // table.shape[0]
        entries = store.slots[table.start + row * length :]
        for k in range(length):
            entries[k] += amount


@routine
def _sum_out(store: LumpStore, number: int, weight: float) -> None:
    """File w·log Σ mass·exp(table / w), summed over the lumps of the present variable."""
    control, table, draft = store.controls[0], store.tables[number], new_draft(store)
    for axis in range(table.width):
        if table.scope[axis] != control.step:
            add_axis(draft, table.scope[axis], table.shape[axis])
    result = allocate(store)
    for start in range(0, draft.size, MOST_STATES):
        _power_means(store, table, store.tables[result], start, weight)
    control.error += abs(weight) * _ERROR_OF_A_MEAN
    control.work += 3 * table.size + 300
    release(store, number)
    file_table(store, result)


@helper
def _power_means(store: LumpStore, table: Record, result: Record, start: int, weight: float) -> None:
    """One stretch of the result. Each sum is shifted by its extreme entry, so that it is at least 1."""
    control, sign, inverse = store.controls[0], 1.0 if weight > 0 else -1.0, 1 / abs(weight)
    length, rows = min(result.size - start, MOST_STATES), table.size // result.size
    peaks, sums, entries = (
        control.row,
        store.slots[result.start + start :],
        store.slots[table.start + start :],
    )
    for block in range(0, length if length >= LANES else 0, LANES):
        k, peak, total = min(block, length - LANES), spread(-np.inf), spread(0.0)
        for row in range(rows):
            peak = larger(spread(sign) * load(entries, row * result.size + k), peak)
        for row in range(rows):
            gap = (spread(sign) * load(entries, row * result.size + k) - peak) * spread(inverse)
            total = total + spread(mass_of(store, control.step, rows, row)) * lane_exp(gap)
        lanes.store(peaks, k, peak)
        lanes.store(sums, k, total)
    for k in range(length if length < LANES else 0):
        peaks[k] = -np.inf
        for row in range(rows):
            peaks[k] = max(peaks[k], sign * entries[row * result.size + k])
        for row in range(rows):
            gap = (sign * entries[row * result.size + k] - peaks[k]) * inverse
            sums[k] += mass_of(store, control.step, rows, row) * exp(gap)
    for k in range(length):
        sums[k] = sign * peaks[k] + weight * log(sums[k])
