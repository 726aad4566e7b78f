"""Tables that tell apart only the likeliest states of each variable, and the room that they live in.

A variable is named by its place in the order, and its states by their rank. An axis of length k has a lump
for each of the first k − 1 states, and one for all the rest. Axes rise by variable, the last changes fastest,
and none has length 1.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from certify.check.core.errors import OutOfMemory, Rejected
from solvers.numerics import lanes
from solvers.numerics.arrays import Floats, Integers
from solvers.numerics.compiled import helper, routine
from solvers.numerics.lanes import LANES, gathered, load, spread

MOST_AXES, MOST_ENTRIES, MOST_STATES = 24, 2**26, 1024
# The first record is no table: it is the draft of the next one's axes, and its number ends a list.
DRAFT = NONE = 0
Record = Any
# A table owns 2^`grade` slots from `start`. `largest` bounds the size of its entries when it was filed.
TABLE = np.dtype(
    [
        *((name, "i8") for name in ("start", "size", "width", "grade", "next")),
        ("largest", "f8"),
        *((name, "i4", MOST_AXES) for name in ("scope", "shape")),
    ],
    align=True,
)
_COUNTERS = (
    "filed",
    "sign",
    "step",
    "steps",
    "named",
    "position",
    "pieces",
    "main",
    "work",
    "slots_used",
    "slots_held",
    "tables_used",
)
CONTROL = np.dtype(
    [
        *((name, "i8") for name in _COUNTERS),
        *((name, "f8") for name in ("total", "error", "sizes")),
        *((name, "i8", MOST_AXES) for name in ("strides", "lengths", "digits")),
        ("free", "i8", MOST_ENTRIES.bit_length()),
        ("places", "u4", MOST_STATES),
        *((name, "f8", MOST_STATES) for name in ("shares", "row", "shifts")),
    ],
    align=True,
)


class LumpStore(NamedTuple):
    """All that one side of a pass holds.

    Attributes:
        controls: one record. Of its `named` variables, the first `steps` are to be summed out.
        heads: the latest table filed under each variable.
        pieces: the tables of the variable that is being summed out.
        masses: variable v has `masses[offsets[v] + rank]`. `tails` has the sums from each rank on.
    """

    controls: NDArray[Any]
    slots: Floats
    tables: NDArray[Any]
    heads: Integers
    pieces: Integers
    offsets: Integers
    masses: Floats
    tails: Floats


def new_store(
    sign: int, slots: Floats, tables: int, offsets: Integers, masses: Floats, tails: Floats
) -> LumpStore:
    """An empty store, which is to sum out all these variables."""
    count, controls = len(offsets) - 1, np.zeros(1, CONTROL)
    controls["sign"], controls["tables_used"], controls["steps"], controls["named"] = sign, 1, count, count
    lists = np.zeros(count, np.int64), np.empty(tables, np.int64)
    return LumpStore(controls, slots, np.empty(tables, TABLE), *lists, offsets, masses, tails)


@helper
def states_of(store: LumpStore, variable: int) -> int:
    return store.offsets[variable + 1] - store.offsets[variable]


@helper
def mass_of(store: LumpStore, variable: int, length: int, lump: int) -> float:
    place = store.offsets[variable] + lump
    return store.masses[place] if lump < length - 1 else store.tails[place]


@helper
def new_draft(store: LumpStore) -> Record:
    draft = store.tables[DRAFT]
    draft.width, draft.size = 0, 1
    return draft


@helper
def add_axis(draft: Record, variable: int, length: int) -> None:
    if length > 1:
        if draft.width == MOST_AXES or draft.size * length > MOST_ENTRIES:
            raise Rejected("a table is too large")
        draft.scope[draft.width], draft.shape[draft.width] = variable, length
        draft.width += 1
        draft.size *= length


@routine
def allocate(store: LumpStore) -> int:
    """A table of zeros with the draft's axes."""
    control, draft, grade = store.controls[0], store.tables[DRAFT], 0
    while 1 << grade < draft.size:
        grade += 1
    number = control.free[grade]
    if number != NONE:
        control.free[grade] = store.tables[number].next
    else:
        number = control.tables_used
        if number >= len(store.tables) or control.slots_used + (1 << grade) > len(store.slots):
            raise OutOfMemory("the tables outgrew their room")
        store.tables[number].start, store.tables[number].grade = control.slots_used, grade
        control.tables_used += 1
        control.slots_used += 1 << grade
    control.slots_held += 1 << grade
    table = store.tables[number]
    table.width, table.size = draft.width, draft.size
    for axis in range(draft.width):
        table.scope[axis], table.shape[axis] = draft.scope[axis], draft.shape[axis]
    entries = store.slots[table.start : table.start + table.size]
    for place in range(len(entries)):
        entries[place] = 0.0
    return number


@helper
def release(store: LumpStore, number: int) -> None:
    control, table = store.controls[0], store.tables[number]
    table.next, control.free[table.grade] = control.free[table.grade], number
    control.slots_held -= 1 << table.grade


@helper
def copy_entries(source: Floats, target: Floats, count: int) -> None:
    for k in range(count):
        target[k] = source[k]


@routine
def copy_table(store: LumpStore, number: int, copy: Record, values: Floats, start: int) -> int:
    """Copy a table out of the store, with its entries at that start. Return where they end."""
    table = store.tables[number]
    copy.start, copy.size, copy.width, copy.largest = start, table.size, table.width, table.largest
    for axis in range(table.width):
        copy.scope[axis], copy.shape[axis] = table.scope[axis], table.shape[axis]
    copy_entries(store.slots[table.start :], values[start:], table.size)
    return start + table.size


@helper
def length_in(table: Record, variable: int) -> int:
    for axis in range(table.width):
        if table.scope[axis] == variable:
            return np.int64(table.shape[axis])  # type: ignore[return-value]
    return 1


@helper
def _stride_in(table: Record, variable: int) -> int:
    stride = 1
    for axis in range(table.width - 1, -1, -1):
        if table.scope[axis] == variable:
            break
        stride *= table.shape[axis]
    return stride


@helper
def refines(fine: Record, coarse: Record) -> bool:
    """Whether the first table tells apart all that the second does."""
    axis = 0
    while axis < coarse.width and length_in(fine, coarse.scope[axis]) >= coarse.shape[axis]:
        axis += 1
    return axis == coarse.width


@helper
def _share_of(store: LumpStore, fine: Record, axis: int, lump: int) -> float:
    """The part that a lump of the fine table has in the mass of its lump in the coarse one."""
    variable, last = fine.scope[axis], store.controls[0].lengths[axis] - 1
    if lump < last:
        return 1.0
    return mass_of(store, variable, fine.shape[axis], lump) / mass_of(store, variable, last + 1, last)


@helper
def _spread_out(entries: Floats, places: NDArray[np.uint32], row: Floats, count: int) -> None:
    """No place is beyond the last one, so if that is 0 they all are."""
    whole = count - count % LANES
    for k in range(0, whole, LANES):
        lanes.store(row, k, gathered(entries, places, k) if places[count - 1] else spread(entries[0]))
    for k in range(whole, count):
        row[k] = entries[places[k]]


@helper
def _add_scaled(entries: Floats, row: Floats, sign: float, count: int) -> None:
    whole = count - count % LANES
    for k in range(0, whole, LANES):
        lanes.store(entries, k, load(entries, k) + spread(sign) * load(row, k))
    for k in range(whole, count):
        entries[k] += sign * row[k]


@routine
def transfer(store: LumpStore, fine: Record, coarse: Record, sign: float) -> None:
    """Add `sign` times a table to one that refines it. With a sign of 0, add the finer one's means to it.

    The axes of the coarse table may be in any order.
    """
    control, outer, run = store.controls[0], fine.width, 1
    places, shares = control.places, control.shares
    for axis in range(fine.width):
        control.lengths[axis], control.digits[axis] = length_in(coarse, fine.scope[axis]), 0
        control.strides[axis] = _stride_in(coarse, fine.scope[axis])
    # The last few axes make a run, whose places in the coarse table are listed once.
    places[0], shares[0] = 0, 1.0
    while outer > 0 and run * fine.shape[outer - 1] <= MOST_STATES and (run < 32 or run * run < fine.size):
        outer -= 1
        for lump in range(fine.shape[outer] - 1, -1, -1):
            shift = control.strides[outer] * min(lump, control.lengths[outer] - 1)
            share = _share_of(store, fine, outer, lump)
            for k in range(run):
                places[lump * run + k], shares[lump * run + k] = places[k] + shift, shares[k] * share
        run *= fine.shape[outer]
    spread_from = -1
    for row in range(fine.size // run):
        start, share = coarse.start, 1.0
        for axis in range(outer):
            start += control.strides[axis] * min(control.digits[axis], control.lengths[axis] - 1)
        own, other = store.slots[fine.start + row * run :], store.slots[start:]
        if sign:
            if start != spread_from:
                _spread_out(other, places, control.row, run)
            _add_scaled(own, control.row, sign, run)
            spread_from = start
        else:
            for axis in range(outer):
                share *= _share_of(store, fine, axis, control.digits[axis])
            for k in range(run):
                other[places[k]] += share * shares[k] * own[k]
        for axis in range(outer - 1, -1, -1):
            control.digits[axis] += 1
            if control.digits[axis] < fine.shape[axis]:
                break
            control.digits[axis] = 0
    control.work += fine.size + 200
