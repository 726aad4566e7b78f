"""One side's walk through a tree of stages, each of which sums some variables out of its parent's tables.

The steps of `lumping` bound the summed weight at every state of the variables that remain. So a stage ends
with a *bag* of tables whose sum bounds those variables' log weight, and its children start from that bag. A
stage copies only the tables that hold a variable of its own, and shares the others with its parent.

In a bag a variable goes by its place in the rule's order. Within a stage it has a *name*: first come those
that are summed out, and then the others as they are met.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from certify.check.core.errors import OutOfMemory, Rejected
from certify.check.core.limits import Limits
from certify.check.log_z.lumping.rule import SIGNS, WORK_BETWEEN_LOOKS, Ranked
from certify.check.log_z.lumping.steps import MOST_WORK_A_STEP, Words, file_table, sum_next
from certify.check.log_z.lumping.tables import (
    DRAFT,
    NONE,
    TABLE,
    LumpStore,
    Record,
    add_axis,
    allocate,
    copy_entries,
    copy_table,
    new_draft,
    new_store,
    release,
    states_of,
    transfer,
)
from solvers.numerics.arrays import Floats, Integers
from solvers.numerics.compiled import helper, lean_kernel, routine
from solvers.numerics.elementary import log
from solvers.numerics.rounding import UNIT

MOST_DEPTH = 64
# In place of a name: a variable that the stage has not met, and one that a stage on the path has summed out.
_UNMET, _GONE = -1, -2
# A level lists its tables at `start:stop`, and those from `own` on were made by its stage.
_LEVEL = np.dtype(
    [*((name, "i8") for name in ("stage", "start", "own", "stop")), ("total", "f8"), ("error", "f8")],
    align=True,
)
_PROGRESS = np.dtype([("stage", "i8"), ("top", "i8"), ("listed", "i8"), ("rounding", "f8")], align=True)


class Bag(NamedTuple):
    """Tables whose entries lie in `values`. Up to `error`, the log weight is `total` plus their sum."""

    tables: NDArray[Any]
    values: Floats
    total: float = 0.0
    error: float = 0.0

    @property
    def bytes(self) -> int:
        return self.tables.nbytes + self.values.nbytes


class StageTree(NamedTuple):
    """Stages, each before its children. One that holds variables ends with a table on them."""

    depths: Integers
    order_offsets: Integers
    order: Integers
    held_offsets: Integers
    held: Integers
    entry_offsets: Integers

    @classmethod
    def summing(cls, order: Integers) -> "StageTree":
        none = np.zeros(2, np.int64)
        return cls(none[:1], np.array([0, len(order)]), order, none, none[:0], none)


class Trail(NamedTuple):
    """The path down to the present stage.

    Attributes:
        progress: one record. Its `rounding` is the largest error of tabulating.
        levels: the first bag, and then one for each stage on the path.
        names: of each variable. `variables` is the reverse.
        offsets, masses, tails: as in a store, but by variable.
        entries: the stages' tables of held variables, each moved outward by its error.
    """

    progress: NDArray[Any]
    levels: NDArray[Any]
    listed: Integers
    names: Integers
    variables: Integers
    offsets: Integers
    masses: Floats
    tails: Floats
    entries: Floats


class TreeWalk:
    """Whoever drives it calls `next_stage` whenever the store has no step left, until it is `finished`."""

    def __init__(
        self, ranked: Ranked, side: str, bags: list[Bag], tree: StageTree, slots: Floats, tables: int
    ) -> None:
        count, self.side, self.tree = len(ranked.order), side, tree
        masses, tails = np.empty((2, len(ranked.masses)))
        self.store = new_store(SIGNS[side], slots, tables, np.zeros(count + 1, np.int64), masses, tails)
        self.trail = Trail(
            progress=np.zeros(1, _PROGRESS),
            levels=np.zeros(MOST_DEPTH + 1, _LEVEL),
            listed=np.empty(tables, np.int64),
            names=np.full(count, _UNMET),
            variables=np.empty(count, np.int64),
            offsets=ranked.offsets,
            masses=ranked.masses,
            tails=ranked.tails,
            entries=np.empty(tree.entry_offsets[-1]),
        )
        self.store.controls["steps"], self.trail.progress["stage"], first = 0, -1, self.trail.levels[0]
        for bag in bags:
            _unpack(self.store, self.trail, bag.tables, bag.values)
            first["total"] += bag.total
            first["error"] += bag.error + UNIT * abs(first["total"])

    @property
    def finished(self) -> bool:
        return bool(self.trail.progress[0]["stage"] == len(self.tree.depths))

    def obey(self, program: Words, limits: Limits) -> None:
        while not self.finished:
            limits.require_time()
            _obey(self.store, self.trail, self.tree, program)
        if self.store.controls[0]["position"] != len(program):
            raise Rejected("a program has words left over")

    def last_bag(self, limits: Limits) -> Bag:
        level = self.trail.levels[self.trail.progress[0]["top"]]
        numbers = self.trail.listed[level["start"] : level["stop"]]
        return packed(self.store, numbers, limits)._replace(total=level["total"], error=level["error"])


def packed(store: LumpStore, numbers: Integers, limits: Limits) -> Bag:
    """A copy of these tables."""
    entries = int(store.tables["size"][numbers].sum())
    limits.require_memory(TABLE.itemsize * len(numbers) + 8 * entries)
    bag = Bag(np.empty(len(numbers), TABLE), np.empty(entries))
    _pack(store, numbers, bag.tables, bag.values)
    return bag


@lean_kernel
def _pack(store: LumpStore, numbers: Integers, tables: NDArray[Any], values: Floats) -> None:
    filled = np.int64(0)
    for k in range(len(numbers)):
        filled = copy_table(store, numbers[k], tables[k], values, filled)


@lean_kernel
def _unpack(store: LumpStore, trail: Trail, tables: NDArray[Any], values: Floats) -> None:
    for table in tables:
        draft = new_draft(store)
        for axis in range(table.width):
            add_axis(draft, table.scope[axis], table.shape[axis])
        number = allocate(store)
        copy_entries(values[table.start :], store.slots[store.tables[number].start :], table.size)
        store.tables[number].largest = table.largest
        _list(trail, trail.levels[0], number)


@helper
def _list(trail: Trail, level: Record, number: int) -> None:
    if level.stop == len(trail.listed):
        raise OutOfMemory("the tables outgrew their room")
    trail.listed[level.stop] = number
    level.stop += 1
    trail.progress[0].listed = max(trail.progress[0].listed, level.stop)


@routine
def _name(store: LumpStore, trail: Trail, variable: int) -> None:
    if trail.names[variable] != _UNMET:
        raise Rejected("a stage lists a variable twice, or one that is gone")
    name, first = store.controls[0].named, trail.offsets[variable]
    trail.names[variable], trail.variables[name], store.heads[name] = name, variable, NONE
    states = trail.offsets[variable + 1] - first
    store.offsets[name + 1] = store.offsets[name] + states
    for rank in range(states):
        store.masses[store.offsets[name] + rank] = trail.masses[first + rank]
        store.tails[store.offsets[name] + rank] = trail.tails[first + rank]
    store.controls[0].named += 1


@helper
def _first_name(trail: Trail, table: Record) -> int:
    """The least name among the table's variables, or more than any if none has one."""
    first = len(trail.names)
    for axis in range(table.width):
        if trail.names[table.scope[axis]] >= 0:
            first = min(first, trail.names[table.scope[axis]])
    return first


@routine
def _add_from_bag(store: LumpStore, trail: Trail, number: int, source: Record) -> None:
    """The draft stands in for the bag's table, under the stage's names."""
    draft = store.tables[DRAFT]
    draft.start, draft.width = source.start, source.width
    for axis in range(source.width):
        draft.scope[axis], draft.shape[axis] = trail.names[source.scope[axis]], source.shape[axis]
        if draft.scope[axis] < 0:
            raise Rejected("a table is left on a variable that is not held")
    transfer(store, store.tables[number], draft, np.float64(1))


@routine
def _file_copy(store: LumpStore, trail: Trail, source: Record) -> None:
    draft = new_draft(store)
    for axis in range(source.width):
        if trail.names[source.scope[axis]] < 0:
            _name(store, trail, np.int64(source.scope[axis]))
        name, place = trail.names[source.scope[axis]], axis
        while place and draft.scope[place - 1] > name:
            draft.scope[place], draft.shape[place] = draft.scope[place - 1], draft.shape[place - 1]
            place -= 1
        draft.scope[place], draft.shape[place] = name, source.shape[axis]
    draft.width, draft.size = source.width, source.size
    number = allocate(store)
    _add_from_bag(store, trail, number, source)
    file_table(store, number)


@routine
def _begin(store: LumpStore, trail: Trail, tree: StageTree, stage: int) -> None:
    control, progress = store.controls[0], trail.progress[0]
    while progress.top > tree.depths[stage]:
        level = trail.levels[progress.top]
        for number in trail.listed[level.own : level.stop]:
            release(store, number)
        for variable in tree.order[tree.order_offsets[level.stage] : tree.order_offsets[level.stage + 1]]:
            trail.names[variable] = _UNMET
        progress.top -= 1
    parent, level = trail.levels[progress.top], trail.levels[progress.top + 1]
    progress.top, level.stage, level.start, level.stop = progress.top + 1, stage, parent.stop, parent.stop
    control.total, control.error, control.named = parent.total, parent.error, 0
    for variable in tree.order[tree.order_offsets[stage] : tree.order_offsets[stage + 1]]:
        _name(store, trail, variable)
    control.step, control.steps = 0, control.named
    for number in trail.listed[parent.start : parent.stop]:
        if _first_name(trail, store.tables[number]) < control.steps:
            _file_copy(store, trail, store.tables[number])
        else:
            _list(trail, level, number)
    level.own = level.stop
    for name in range(control.steps):
        add_axis(new_draft(store), name, states_of(store, name))
        number = allocate(store)
        for rank in range(states_of(store, name)):
            store.slots[store.tables[number].start + rank] = -log(store.masses[store.offsets[name] + rank])
        file_table(store, number)


@routine
def _end(store: LumpStore, trail: Trail) -> None:
    control, level = store.controls[0], trail.levels[trail.progress[0].top]
    level.total, level.error = control.total, control.error
    for name in range(control.named):
        trail.names[trail.variables[name]] = _GONE if name < control.steps else _UNMET
        number = store.heads[name] if name >= control.steps else NONE
        while number != NONE:
            table = store.tables[number]
            for axis in range(table.width):
                table.scope[axis] = trail.variables[table.scope[axis]]
            _list(trail, level, number)
            number = table.next


@routine
def _tabulate(store: LumpStore, trail: Trail, held: Integers, entries: Floats) -> None:
    """Tables that lack the first held variable are added up apart, which takes fewer operations."""
    control, progress = store.controls[0], trail.progress[0]
    level, control.named, draft = trail.levels[progress.top], 0, new_draft(store)
    if len(entries) * (level.stop - level.start) > MOST_WORK_A_STEP:
        raise Rejected("one target takes too many operations")
    for variable in held:
        _name(store, trail, variable)
    for name in range(1, len(held)):
        add_axis(draft, name, states_of(store, name))
    rest, draft = allocate(store), new_draft(store)
    for name in range(len(held)):
        add_axis(draft, name, states_of(store, name))
    whole, sizes = allocate(store), abs(level.total) + level.error
    for number in trail.listed[level.start : level.stop]:
        source = store.tables[number]
        _add_from_bag(store, trail, rest if _first_name(trail, source) else whole, source)
        sizes += source.largest
    transfer(store, store.tables[whole], store.tables[rest], np.float64(1))
    rounding = UNIT * (level.stop - level.start + 4) * sizes
    shift = level.total + control.sign * (level.error + rounding) * (1 + 2.0**-10)
    sums, progress.rounding = store.slots[store.tables[whole].start :], max(progress.rounding, rounding)
    for k in range(len(entries)):
        entries[k] = sums[k] + shift
    for variable in held:
        trail.names[variable] = _UNMET
    release(store, rest)
    release(store, whole)


@routine
def next_stage(store: LumpStore, trail: Trail, tree: StageTree) -> None:
    """End the present stage, if there is one, and begin the next, if there is one."""
    stage = trail.progress[0].stage
    if stage >= 0:
        _end(store, trail)
        held = tree.held[tree.held_offsets[stage] : tree.held_offsets[stage + 1]]
        if len(held):
            entries = trail.entries[tree.entry_offsets[stage] : tree.entry_offsets[stage + 1]]
            _tabulate(store, trail, held, entries)
    trail.progress[0].stage += 1
    if stage + 1 < len(tree.depths):
        _begin(store, trail, tree, stage + 1)
    store.controls[0].work += 100 + 10 * trail.levels[trail.progress[0].top].stop


@lean_kernel
def _obey(store: LumpStore, trail: Trail, tree: StageTree, program: Words) -> None:
    control = store.controls[0]
    stop = control.work + WORK_BETWEEN_LOOKS
    while trail.progress[0].stage < len(tree.depths) and control.work < stop:
        if control.step < control.steps:
            sum_next(store, program)
        else:
            next_stage(store, trail, tree)
