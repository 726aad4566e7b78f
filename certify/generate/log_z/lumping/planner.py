"""The plan for each bucket: how many states of each neighbour the main table tells apart, and the weights.

A neighbour's *effect* is the mean of all pieces given its state and that of x, the variable that goes.
Lumping its states loses about the spread of the effect within the lump, and that is weighed against the
table's entries at one price. A remainder of spread σ at weight w then loses σ²/2w + w·I²/2, where I is the
spread of the main table. That is least at w = σ/I.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from certify.check.log_z.lumping.steps import (
    LARGEST_SHIFT,
    MOST_WORK_A_STEP,
    SHIFT_BIAS,
    WHOLE_WEIGHT,
    Words,
    close_bucket,
    gather,
    open_bucket,
    shift_of,
)
from certify.check.log_z.lumping.tables import (
    MOST_AXES,
    MOST_STATES,
    NONE,
    LumpStore,
    Record,
    mass_of,
    states_of,
)
from solvers.numerics.arrays import Floats, Integers
from solvers.numerics.compiled import helper, lean_kernel, routine

# An effect that the means do not show, as in a parity, counts for this much. So a low price buys it too.
_UNSEEN = 1e-9
# A main table that is nearly flat still counts as having this spread.
_LEAST_SPREAD = 0.03
# Weights are this many times σ/I, since σ is a mean that misses the rare large entries.
_BOLDNESS = 2.0
# A remainder is expected to have about this weight, at which a rare state of x is discounted.
_USUAL_WEIGHT = 0.05
# A shift may cost this share of the remainder's spread and of the main table's price.
_ALLOWANCE = 1e-3
_MOST_WEIGHT_BELOW = 8.0
# A table is held this many times over: in remainders, and in room that is free but of the wrong size.
_COPIES = 12

# A neighbour has its effect at `start` in the planner's `effects`, by its own state first, and then its loss
# at each length. `seen` is its longest axis in a piece, or 0 if it is no neighbour.
_NEIGHBOUR = np.dtype([(name, "i8") for name in ("start", "seen", "length")], align=True)
_PLAN = np.dtype(
    [
        *((name, "f8") for name in ("price", "spread")),
        *((name, "i8") for name in ("cap", "length", "count", "used", "cramped")),
        *((name, "f8", MOST_STATES) for name in ("chances", "sums", "handicaps")),
    ],
    align=True,
)


class LumpPlanner(NamedTuple):
    """`plans` has one record. `chances` and `scratch` each hold a table, and `listed` the neighbours."""

    plans: NDArray[Any]
    neighbours: NDArray[Any]
    listed: Integers
    effects: Floats
    chances: Floats
    scratch: Floats
    spreads: Floats
    program: Words

    def lengthened(self) -> "LumpPlanner":
        return self._replace(program=np.resize(self.program, 2 * len(self.program)))


def new_planner(store: LumpStore, cap: int, largest: int, effects: int) -> LumpPlanner:
    """`cap` is the most entries in a main table, and `largest` in any table."""
    count, plans = len(store.heads), np.zeros(1, _PLAN)
    plans["cap"] = cap
    room = np.empty(effects), np.empty(largest), np.empty(largest), np.empty(len(store.tables))
    program = np.empty(4 * MOST_STATES + 32 * count, np.int32)
    return LumpPlanner(plans, np.zeros(count, _NEIGHBOUR), np.empty(count, np.int64), *room, program)


@helper
def _emit(planner: LumpPlanner, word: int) -> None:
    planner.program[planner.plans[0].length] = word
    planner.plans[0].length += 1


@helper
def _chance(store: LumpStore, variable: int, length: int, lump: int) -> float:
    return mass_of(store, variable, length, lump) / store.tails[store.offsets[variable]]


@routine
def _fill_chances(store: LumpStore, table: Record, chances: Floats) -> int:
    """The chance of each entry in a row of the table, which fixes x. Return the length of a row."""
    chances[0], run = 1.0, 1
    for axis in range(table.width - 1, 0, -1):
        for lump in range(table.shape[axis] - 1, 0, -1):
            chance, part = _chance(store, table.scope[axis], table.shape[axis], lump), chances[lump * run :]
            for k in range(run):
                part[k] = chances[k] * chance
        chance = _chance(store, table.scope[axis], table.shape[axis], 0)
        for k in range(run):
            chances[k] *= chance
        run *= table.shape[axis]
    return run


@routine
def _add_effects(store: LumpStore, planner: LumpPlanner, piece: Record) -> None:
    """Weigh a row by its chances, and then sum its axes away one by one, noting each one's totals."""
    plan, scratch, chances = planner.plans[0], planner.scratch, planner.chances
    own, row_length = states_of(store, piece.scope[0]), _fill_chances(store, piece, chances)
    for axis in range(1, piece.width):
        neighbour = planner.neighbours[piece.scope[axis]]
        needed = (own + 1) * states_of(store, piece.scope[axis])
        if not neighbour.seen and plan.used + needed <= len(planner.effects):
            planner.listed[plan.count], neighbour.start, neighbour.seen = piece.scope[axis], plan.used, 1
            for k in range(needed):
                planner.effects[plan.used + k] = 0.0
            plan.count, plan.used = plan.count + 1, plan.used + needed
        if neighbour.seen:
            neighbour.seen = max(neighbour.seen, piece.shape[axis])
    for row in range(piece.shape[0]):
        entries, run = store.slots[piece.start + row * row_length :], row_length
        for k in range(run):
            scratch[k] = entries[k] * chances[k]
        for axis in range(1, piece.width):
            variable, length = piece.scope[axis], piece.shape[axis]
            run //= length
            for lump in range(length):
                part = scratch[lump * run :]
                plan.sums[lump] = _sum_of(part, run) / _chance(store, variable, length, lump)
                for k in range(run if lump else 0):
                    scratch[k] += part[k]
            if planner.neighbours[variable].seen:
                effect = planner.effects[planner.neighbours[variable].start :]
                for state in range(states_of(store, variable)):
                    for x in range(row, row + 1 if row < piece.shape[0] - 1 else own):
                        effect[state * own + x] += plan.sums[min(state, length - 1)]


@helper
def _sum_of(values: Floats, count: int) -> float:
    """Four sums side by side, since each addition waits for the last."""
    a = b = c = d = 0.0
    for k in range(count // 4):
        a, b, c, d = a + values[4 * k], b + values[4 * k + 1], c + values[4 * k + 2], d + values[4 * k + 3]
    for k in range(count // 4 * 4, count):
        a += values[k]
    return a + b + c + d


@routine
def _fill_losses(store: LumpStore, planner: LumpPlanner, variable: int) -> None:
    """The lump grows from the last state on, and its variance is kept up to date."""
    plan, neighbour = planner.plans[0], planner.neighbours[variable]
    own, states = states_of(store, store.controls[0].step), states_of(store, variable)
    losses, means, lump, variance = planner.effects[neighbour.start + own * states :], plan.sums, 0.0, 0.0
    for x in range(own):
        means[x] = 0.0
    for state in range(states - 1, -1, -1):
        effect, chance = (
            planner.effects[neighbour.start + state * own :],
            _chance(store, variable, states, state),
        )
        centre, square, share = 0.0, 0.0, chance / (lump + chance)
        for x in range(own):
            centre += plan.chances[x] * effect[x]
        for x in range(own):
            gap = effect[x] - centre - means[x]
            square += plan.chances[x] * gap * gap
            means[x] += share * gap
        variance, lump = variance + lump * share * square, lump + chance
        losses[state] = np.sqrt(variance) + _UNSEEN * max(neighbour.seen - 1 - state, 0)
    neighbour.length = 1
    plan.spread += variance
    if store.controls[0].sign > 0:
        _add_dangers(store, planner, variable)


@helper
def _add_dangers(store: LumpStore, planner: LumpPlanner, variable: int) -> None:
    """From above, a lumped state's weight can grow by the exponential of its remainder, rare as it is."""
    plan, neighbour = planner.plans[0], planner.neighbours[variable]
    own, states = states_of(store, store.controls[0].step), states_of(store, variable)
    losses, means, danger = planner.effects[neighbour.start + own * states :], plan.sums, 0.0
    for state in range(states - 1, -1, -1):
        effect, centre, rise = planner.effects[neighbour.start + state * own :], 0.0, 0.0
        for x in range(own):
            centre += plan.chances[x] * effect[x]
        for x in range(own):
            rise = max(rise, effect[x] - centre - means[x] + plan.handicaps[x])
        rise = min(rise, 30.0)
        danger += _chance(store, variable, states, state) * (np.exp(rise) - 1 - rise)
        if state < states - 1:
            losses[state] += np.log1p(danger)


@routine
def _choose_lengths(store: LumpStore, planner: LumpPlanner) -> None:
    """Lengthen the axis that gains most for its entries, for as long as that pays."""
    plan, control = planner.plans[0], store.controls[0]
    size = own = states_of(store, control.step)
    room = min(len(store.slots) - control.slots_used, len(store.slots) - 2 * control.slots_held) // _COPIES
    cap, width = min(plan.cap, room, MOST_WORK_A_STEP // max(control.pieces, 1)), 1
    while True:
        best, chosen, wanted, cramped = plan.price * size, -1, 0, 0
        for variable in planner.listed[: plan.count]:
            neighbour = planner.neighbours[variable]
            losses, now = (
                planner.effects[neighbour.start + own * states_of(store, variable) :],
                neighbour.length,
            )
            for length in range(now + 1, neighbour.seen + 1):
                gain = (losses[now - 1] - losses[length - 1]) * now
                if gain > best * (length - now):
                    if size * length > cap * now or (now == 1 and width == MOST_AXES):
                        cramped = 1
                        break
                    best, chosen, wanted = gain / (length - now), variable, length
        if chosen < 0:
            plan.cramped += cramped
            return
        neighbour = planner.neighbours[chosen]
        size, width = size // neighbour.length * wanted, width + (neighbour.length == 1)
        neighbour.length = wanted


@routine
def _emit_axes(store: LumpStore, planner: LumpPlanner) -> None:
    plan, step, listed, count = planner.plans[0], store.controls[0].step, planner.listed, 0
    for k in range(plan.count):
        variable, place = listed[k], count
        planner.neighbours[variable].seen = 0
        if planner.neighbours[variable].length > 1:
            while place and listed[place - 1] > variable:
                listed[place] = listed[place - 1]
                place -= 1
            listed[place], count = variable, count + 1
    last = step
    _emit(planner, count)
    for variable in listed[:count]:
        _emit(planner, variable - last)
        _emit(planner, planner.neighbours[variable].length)
        last = variable


@routine
def _spread_of(store: LumpStore, planner: LumpPlanner, piece: Record) -> float:
    """The mean, over the neighbours' states, of the standard deviation over those of x.

    A word is written for each row on the way, with the largest shift that could help: the row's greatest rise
    above the mean over x, or its greatest fall for a lower bound.
    """
    run, rows, sign = _fill_chances(store, piece, planner.chances), piece.shape[0], store.controls[0].sign
    entries, means, squares = store.slots[piece.start :], planner.scratch, planner.scratch[run:]
    for k in range(2 * run):
        means[k] = 0.0
    for row in range(1, rows):
        chance, part = _chance(store, piece.scope[0], rows, row), entries[row * run :]
        for k in range(run):
            gap = part[k] - entries[k]
            means[k] += chance * gap
            squares[k] += chance * gap * gap
    for k in range(run):
        squares[k] = planner.chances[k] * np.sqrt(abs(squares[k] - means[k] * means[k]))
        means[k] += entries[k]
    for row in range(rows):
        part, rise, other = entries[row * run :], 0.0, 0.0
        for k in range(run // 2):
            rise = max(rise, sign * (part[2 * k] - means[2 * k]))
            other = max(other, sign * (part[2 * k + 1] - means[2 * k + 1]))
        _emit(planner, _word_for(max(rise, other, sign * (part[run - 1] - means[run - 1]))))
    return _sum_of(squares, run)


@helper
def _word_for(shift: float) -> int:
    """The least word whose shift is larger, within the words' range."""
    fraction, exponent = math.frexp(shift)
    word = 8 * (exponent - 4 + SHIFT_BIAS) + int(16 * fraction) - 7
    return min(max(word, 0), LARGEST_SHIFT) if shift > 0 else 0


@routine
def _emit_weights(store: LumpStore, planner: LumpPlanner) -> None:
    plan, control, total = planner.plans[0], store.controls[0], 0.0
    spread, place = np.sqrt(plan.spread) + _LEAST_SPREAD, plan.length
    for k in range(control.pieces):
        _emit(planner, 0)
        planner.spreads[k] = _spread_of(store, planner, store.tables[store.pieces[k]])
        total += _BOLDNESS * planner.spreads[k] / spread
    # Above, the weights share one unit with the main table. Below, each may reach one by itself.
    scale = 0.98 / (1 + total) if control.sign > 0 else 1 / (1 + total / _MOST_WEIGHT_BELOW)
    for k in range(control.pieces):
        weight, grain = min(_BOLDNESS * planner.spreads[k] / spread * scale, 0.99), 1
        amount, rows = int(weight * WHOLE_WEIGHT) + 1, store.tables[store.pieces[k]].shape[0]
        while amount > 32 * grain:  # Five binary digits are enough, and compress well.
            grain *= 2
        planner.program[place] = amount // grain * grain
        allowance = _ALLOWANCE * (planner.spreads[k] + plan.price * store.tables[control.main].size)
        _limit_shifts(store, planner, planner.program[place + 1 : place + 1 + rows], weight, allowance)
        place += 1 + rows


@routine
def _limit_shifts(
    store: LumpStore, planner: LumpPlanner, words: Words, weight: float, allowance: float
) -> None:
    """A shift keeps a state of x from deciding the remainder's mean, and moves its chance.

    That change is held to the allowance, so rare states get all that they need, and likely ones nothing.
    """
    chances, control = planner.plans[0].chances, store.controls[0]
    for row in range(len(words)):
        stop = row + 1 if row < len(words) - 1 else states_of(store, control.step)
        chance = _sum_of(chances[row:], stop - row) + 1e-300
        needed = shift_of(words[row]) + weight * np.log(_chance(store, control.step, len(words), row))
        affordable = control.sign * np.log(max(1 + control.sign * allowance / chance, 1e-300))
        words[row] = _word_for(min(needed, affordable)) if affordable > weight else 0
        for state in range(row, stop):
            chances[state] *= np.exp(control.sign * min(shift_of(words[row]), 50.0))


@routine
def plan_next(store: LumpStore, planner: LumpPlanner) -> bool:
    """Plan one variable's step and obey it. False, with nothing done, if the program might be too short."""
    plan, control, program = planner.plans[0], store.controls[0], planner.program
    words, number = plan.length + 2 * MOST_AXES + 1, store.heads[control.step]
    while number != NONE:
        words, number = words + 1 + store.tables[number].shape[0], store.tables[number].next
    if words > len(program):
        return False
    open_bucket(store)
    plan.count, plan.used, plan.spread, own = 0, 0, 0.0, states_of(store, control.step)
    for x in range(own):
        plan.chances[x] = _chance(store, control.step, own, x)
        plan.handicaps[x] = _USUAL_WEIGHT * np.log(plan.chances[x])
    for k in range(control.pieces):
        _add_effects(store, planner, store.tables[store.pieces[k]])
    for k in range(plan.count):
        _fill_losses(store, planner, planner.listed[k])
    _choose_lengths(store, planner)
    _emit_axes(store, planner)
    gather(store, program)
    _emit_weights(store, planner)
    close_bucket(store, program)
    return True


@lean_kernel
def advance(store: LumpStore, planner: LumpPlanner, work: int) -> bool:
    """Plan and obey, until the work done reaches `work`. True if it stops for a longer program instead."""
    control = store.controls[0]
    while control.step < control.steps and control.work < work:
        if not plan_next(store, planner):
            return True
    return False
