"""A target's probabilities, from bounds on the weights of some variables around it.

The target's *window* is some variables that are not held, its own unheld ones among them, whose factors reach
nothing beyond the window and the held. Summing the window out gives the conditionals that `odds` asks for.

All variables here are binary digits, and a *code* is a joint state of the target's digits.
"""

from typing import NamedTuple

import numpy as np

from certify.check.core.errors import Rejected
from certify.check.log_z.truncation.buckets import load_term
from certify.check.log_z.truncation.clusters import add_parts
from certify.check.log_z.truncation.series import sum_out
from certify.check.log_z.truncation.state import Machine, Terms
from certify.check.log_z.truncation.tables import (
    NONE,
    Store,
    allocate,
    combine,
    length_of,
    release,
    split,
)
from certify.check.marginals.odds import most_odds, normalise
from solvers.numerics.arrays import Floats, Integers
from solvers.numerics.compiled import lean_kernel, routine, section
from solvers.numerics.lanes import (
    count_ones,
    trailing_zeros,
)

# A window, a target's digits and the held variables are numbered together, within the bits of one word.
MOST_WINDOW, MOST_DIGITS, MOST_HELD = 30, 10, 22
PLACES = MOST_WINDOW + MOST_DIGITS + MOST_HELD
WIDEST_TABLE = 22


class Targets(NamedTuple):
    """Ragged rows, one for each target.

    Attributes:
        scopes: its one or two variables, with −1 for no second.
        states, first_digits: of each variable of the model, before it is written in digits.
        windows: in the order of summing out, without the target's own digits.
    """

    scopes: Integers
    states: Integers
    first_digits: Integers
    outcome_offsets: Integers
    window_offsets: Integers
    windows: Integers


class Surroundings(NamedTuple):
    """The binary model, and room to name its variables by their places around one target.

    Attributes:
        terms: its `steps` are overwritten with such places, and only its factors' layout is read.
        places: −1 for each variable, between calls.
        outcomes: the outcome of each code.
    """

    terms: Terms
    scope_variables: Integers
    incidence_offsets: Integers
    incident_factors: Integers
    places: Integers
    digits: Integers
    outcomes: Integers


class HeldWeights(NamedTuple):
    """L and U on the held variables, of which the last changes fastest."""

    held: Integers
    lower: Floats
    upper: Floats


@lean_kernel
def bound_odds(
    machine: Machine,
    around: Surroundings,
    targets: Targets,
    chosen: Integers,
    weights: HeldWeights,
    odds: Floats,
) -> tuple[int, float]:
    """For the first few chosen targets, bound the odds for and against each outcome, in the rows of `odds`.

    Returns how many were done, and the largest error in a window's log weights, which the caller must pay.
    """
    space, state, done, error = machine.space, machine.space.states[0], 0, 0.0
    stop = state.work + 2**27
    while done < len(chosen) and state.work < stop:
        target, state.error, state.work_at_opening = chosen[done], 0.0, state.work
        window = targets.windows[targets.window_offsets[target] : targets.window_offsets[target + 1]]
        own, opened = _place(around, targets, target, window, weights.held)
        _list_outcomes(around, targets, target, len(window), own)
        index, mask = _sum_window(machine, around, window, own, opened)
        joint = space.tables[index]
        width = joint.width - opened
        first, stop_outcome = targets.outcome_offsets[target], targets.outcome_offsets[target + 1]
        if (stop_outcome - first) << joint.width > 2**26:
            raise Rejected("a target has too many outcomes for its window")
        rooms = (
            allocate(space, width),
            allocate(space, width),
            allocate(space, width),
            allocate(space, width),
        )
        lower, upper = _entries(space, rooms[0]), _entries(space, rooms[1])
        inside, outside = _entries(space, rooms[2]), _entries(space, rooms[3])
        _sum_weights(around.places, weights, mask, state.jumps, lower, upper)
        chances = _entries(space, index)[: 1 << joint.width]
        normalise(chances, inside[: 1 << width], outside[: 1 << width])
        for outcome in range(stop_outcome - first):
            if stop_outcome - first == 2 and outcome:
                odds[0, first + 1], odds[1, first + 1] = odds[1, first], odds[0, first]
            else:
                _separate(chances, around.outcomes[: 1 << own], outcome, width, inside, outside)
                odds[0, first + outcome] = most_odds(lower, upper, inside, outside)
                odds[1, first + outcome] = most_odds(lower, upper, outside, inside)
        state.work += len(weights.upper) + ((stop_outcome - first) << joint.width)
        for room in (*rooms, index):
            release(space, room)
        _forget(around.places, window)
        _forget(around.places, weights.held)
        _forget(around.places, around.digits[:own])
        done, error = done + 1, max(error, state.error)
    return done, error


@section
def _entries(space: Store, index: int) -> Floats:
    table = space.tables[index]
    return space.slots[table.start : table.start + length_of(table)]


@routine
def _forget(places: Integers, variables: Integers) -> None:
    for variable in variables:
        places[variable] = -1


@routine
def _place(
    around: Surroundings, targets: Targets, target: int, window: Integers, held: Integers
) -> tuple[int, int]:
    """Number the window, the target's unheld digits, its held ones, and then the other held variables.

    Lists the target's digits, most significant first, and counts all of them and the unheld.
    """
    places, digits, own, opened = around.places, around.digits, 0, 0
    for rank in range(len(held)):
        places[held[rank]] = MOST_WINDOW + MOST_DIGITS + rank
    for variable in targets.scopes[target]:
        if variable >= 0:
            for digit in range(targets.first_digits[variable], targets.first_digits[variable + 1]):
                digits[own], opened = digit, opened + (places[digit] < 0)
                own += 1
    next_opened, next_held = len(window), len(window) + opened
    for digit in digits[:own]:
        if places[digit] < 0:
            places[digit], next_opened = next_opened, next_opened + 1
        else:
            places[digit], next_held = next_held, next_held + 1
    for place in range(len(window)):
        if places[window[place]] >= 0:
            raise Rejected("a window lists a variable twice, or one that is held or is the target's")
        places[window[place]] = place
    return own, opened


@routine
def _list_outcomes(around: Surroundings, targets: Targets, target: int, first: int, own: int) -> None:
    """A code's top bit is the digit at place `first`. Digits stand for states as in the rule `binary`."""
    for code in range(1 << own):
        outcome = 0
        for variable in targets.scopes[target]:
            if variable >= 0:
                value, span, states = 0, 1, targets.states[variable]
                for digit in range(targets.first_digits[variable], targets.first_digits[variable + 1]):
                    value, span = 2 * value + (code >> first + own - 1 - around.places[digit] & 1), 2 * span
                outcome = outcome * states + (value if value < states else value - span // 2)
        around.outcomes[code] = outcome


@section
def _sum_window(
    machine: Machine, around: Surroundings, window: Integers, own: int, opened: int
) -> tuple[int, int]:
    """The table that summing out the window leaves, on the target's digits and more, and its held places."""
    space, tables, buckets, terms = machine.space, machine.space.tables, machine.variables, around.terms
    last, places = len(window), around.places
    for step in range(last + 1):
        buckets[step].tables = NONE
    for k in range(last + own):
        variable = window[k] if k < last else around.digits[k - last]
        if places[variable] >= last + opened:
            continue
        for factor in around.incident_factors[
            around.incidence_offsets[variable] : around.incidence_offsets[variable + 1]
        ]:
            first = PLACES
            for slot in range(terms.scope_offsets[factor], terms.scope_offsets[factor + 1]):
                terms.steps[slot] = places[around.scope_variables[slot]]
                first = min(first, terms.steps[slot])
            if first < 0:
                raise Rejected("a factor leads from a window to a variable that is not held")
            if first == places[variable]:
                index, bucket = load_term(space, terms, factor), buckets[min(first, last)]
                tables[index].next, bucket.tables = bucket.tables, index
    for step in range(last + 1):
        count, index = np.int64(0), buckets[step].tables
        mask = (1 << own) - 1 << last if step == last else 1 << step
        while index != NONE:
            for bit in range(tables[index].width):
                mask |= 1 << np.int64(tables[index].scope[bit])  # type: ignore[assignment]
            machine.parts[count].unsorted, index = index, tables[index].next
            count += 1
        if count_ones(mask) > WIDEST_TABLE:
            raise Rejected("a window is too wide")
        index, left = allocate(space, count_ones(mask)), mask
        whole = tables[index]
        for bit in range(whole.width - 1, -1, -1):
            whole.scope[bit], left = trailing_zeros(left), left & left - 1
        add_parts(machine, whole, count)
        if step < last:
            field, rest = split(space, whole, 0.0)
            sum_out(space, tables[field], 1.0, 1.0, 0.0)
            combine(space, tables[rest], tables[field], 1.0, np.bool_(True))
            release(space, index)
            release(space, field)
            bucket = buckets[min(trailing_zeros(mask - (1 << step) | 1 << PLACES), last)]
            tables[rest].next, bucket.tables = bucket.tables, rest
    return index, mask >> last + opened << last + opened


@routine
def _sum_weights(
    places: Integers, weights: HeldWeights, mask: int, jumps: Integers, lower: Floats, upper: Floats
) -> None:
    """Sum L and U onto the places in the mask, of which the first changes slowest. Later entries are 0."""
    count, passed, entry = len(weights.held), 0, 0
    for bit in range(count):
        place = places[weights.held[count - 1 - bit]]
        stride = (mask >> place & 1) << count_ones(mask >> place + 1)
        jumps[bit], passed = stride - passed, passed + stride
    for k in range(len(lower)):
        lower[k], upper[k] = 0.0, 0.0
    for k in range(1 << count):
        lower[np.uint64(entry)] += weights.lower[k]
        upper[np.uint64(entry)] += weights.upper[k]
        entry += jumps[trailing_zeros(k + 1)]


@routine
def _separate(
    chances: Floats, outcomes: Integers, outcome: int, width: int, inside: Floats, outside: Floats
) -> None:
    """At each of the 2^width held states, add up the chances of the outcome's codes and of the others."""
    length = len(chances) // len(outcomes)
    for k in range(len(inside)):
        inside[k], outside[k] = 0.0, 0.0
    for code in range(len(outcomes)):
        block = chances[code * length :]
        sums = (inside if outcomes[code] == outcome else outside)[code * length & (1 << width) - 1 :]
        for k in range(length):
            sums[k] += block[k]
