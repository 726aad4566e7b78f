"""Elimination in millions of small steps: what the rules `sum-out` and `elimination` share.

A step multiplies the tables that hold its variable, its members, and sums that variable out. The result is
one more table, which waits for the first step on one of its own variables. All tables are in logs.
"""

from typing import NamedTuple

import numpy as np

from certify.check.core.errors import require
from solvers.models import FactorGraph
from solvers.numerics.arrays import Floats, Integers, offsets_of, owners_of
from solvers.numerics.compiled import helper, kernel
from solvers.numerics.elementary import exp, log, reinterpret

MOST_AXES = 24
MOST_ENTRIES = 2**26
BYTES_A_PRODUCT_ENTRY = 24
# A member's entries are gathered this many at a time, so that the loop which adds them vectorises.
_BLOCK = 512


class Buckets(NamedTuple):
    """The tables are the model's factors, and then the one that each step makes.

    The members of step s are `first[s]`, `following[first[s]]` and so on until −1.
    """

    order: Integers
    step_of: Integers
    first: Integers
    following: Integers
    scope_offsets: Integers
    scope_variables: Integers


class Steps(NamedTuple):
    """An elimination's plan.

    Attributes:
        destinations: for each table, the step that uses it up, or the number of steps if none does.
        table_offsets: where each table starts, with all of them end to end.
        members, made, products: for each step, its number of members, and the entries of the table that it
            makes and of its members' product.
    """

    buckets: Buckets
    destinations: Integers
    table_offsets: Integers
    members: Integers
    made: Floats
    products: Floats


def plan_steps(graph: FactorGraph, order: Integers) -> Steps:
    """For distinct variables, first to last."""
    buckets, destinations = _plan_buckets(graph, order)
    # Sizes are multiplied in logs, so that a huge one cannot wrap round before it is refused.
    bits = np.log2(graph.cardinalities)[buckets.scope_variables[len(graph.scope_variables) :]]
    bits = np.bincount(owners_of(buckets.scope_offsets[graph.factor_count :]), bits, len(order))
    made = np.rint(np.exp2(bits.astype(np.float64)))
    products: Floats = made * graph.cardinalities[order]
    require(products.max(initial=0) <= MOST_ENTRIES, "a step is too large")
    table_offsets = offsets_of(np.append(np.diff(graph.table_offsets), made.astype(np.int64)))
    members = np.bincount(destinations, minlength=len(order) + 1)[: len(order)]
    return Steps(buckets, destinations, table_offsets, members, made, products)


def _plan_buckets(graph: FactorGraph, order: Integers) -> tuple[Buckets, Integers]:
    steps, factors = len(order), graph.factor_count + len(order)
    step_of = np.full(graph.variable_count, steps)
    step_of[order] = np.arange(steps)
    buckets = Buckets(
        order,
        step_of,
        np.full(steps + 1, -1),
        np.empty(factors, np.int64),
        np.append(graph.scope_offsets, np.zeros(steps, np.int64)),
        np.empty(len(graph.scope_variables) + (MOST_AXES + 1) * steps, np.int64),
    )
    buckets.scope_variables[: len(graph.scope_variables)] = graph.scope_variables
    destinations = np.empty(factors, np.int64)
    require(_fill_buckets(buckets, destinations, np.full(graph.variable_count, -1)), "a step is too wide")
    used = buckets.scope_variables[: buckets.scope_offsets[-1]].copy()
    return buckets._replace(scope_variables=used), destinations


@kernel
def _fill_buckets(buckets: Buckets, destinations: Integers, seen_at: Integers) -> bool:
    """Give each step's table its scope, and list each table at its step. False if a scope is too wide."""
    order, step_of, first, following, scope_offsets, scope_variables = buckets
    given = len(following) - len(order)
    for factor in range(len(following)):
        if factor >= given:
            step, end = factor - given, scope_offsets[factor]
            seen_at[order[step]] = step
            member = first[step]
            while member >= 0:
                for slot in range(scope_offsets[member], scope_offsets[member + 1]):
                    variable = scope_variables[slot]
                    if seen_at[variable] != step:
                        seen_at[variable], scope_variables[end] = step, variable
                        end += 1
                        if end - scope_offsets[factor] > MOST_AXES:
                            return False
                member = following[member]
            scope_offsets[factor + 1] = end
        destination = len(order)
        for slot in range(scope_offsets[factor], scope_offsets[factor + 1]):
            destination = min(destination, step_of[scope_variables[slot]])
        destinations[factor], following[factor], first[destination] = destination, first[destination], factor
    return True


class Product(NamedTuple):
    """Work space for the product of one step's members. A row is its entries for the variable's states."""

    axes: Integers  # the new scope, then the variable that is summed out
    sums: Floats
    corrections: Floats  # what the roundings of `sums` have lost
    places: Integers  # for each entry, the entry that it uses of the member at hand
    terms: Floats  # a block of those


def product_for(steps: Steps) -> Product:
    entries = int(steps.products.max(initial=0))
    sums, corrections = np.empty((2, entries))
    axes, places = np.empty(MOST_AXES + 1, np.int64), np.empty(entries, np.int64)
    return Product(axes, sums, corrections, places, np.empty(_BLOCK))


@helper
def table_made(buckets: Buckets, step: int) -> int:
    return len(buckets.following) - len(buckets.order) + step


@helper
def clear(product: Product, buckets: Buckets, step: int, entries: int) -> None:
    """Make it the empty product on this step's axes."""
    made = table_made(buckets, step)
    start, stop = buckets.scope_offsets[made], buckets.scope_offsets[made + 1]
    for slot in range(start, stop):
        product.axes[slot - start] = buckets.scope_variables[slot]
    product.axes[stop - start] = buckets.order[step]
    for entry in range(entries):
        product.sums[entry] = product.corrections[entry] = 0.0


@helper
def locate(product: Product, buckets: Buckets, lengths: Integers, step: int, member: int) -> None:
    """Fill `places` for a member of this step, an axis at a time from the fastest."""
    axes, places, made = product.axes, product.places, table_made(buckets, step)
    places[0], filled = 0, 1
    for axis in range(buckets.scope_offsets[made + 1] - buckets.scope_offsets[made], -1, -1):
        stride, running = 0, 1
        for slot in range(buckets.scope_offsets[member + 1] - 1, buckets.scope_offsets[member] - 1, -1):
            if buckets.scope_variables[slot] == axes[axis]:
                stride = running
            running *= lengths[buckets.scope_variables[slot]]
        for state in range(1, lengths[axes[axis]]):
            for entry in range(np.uint64(filled)):
                places[np.uint64(state * filled) + entry] = places[entry] + state * stride
        filled *= lengths[axes[axis]]


@helper
def add_member(product: Product, entries: int, values: Floats, start: int) -> float:
    """Add the located table that starts there, by Knuth's two-sum. Return the largest size that counts."""
    _, sums, corrections, places, terms = product
    largest = 0
    for first in range(0, entries, _BLOCK):
        count = min(_BLOCK, entries - first)
        for k in range(count):
            terms[np.uint64(k)] = values[np.uint64(start + places[np.uint64(first + k)])]
        for k in range(count):
            entry, term = np.uint64(first + k), terms[np.uint64(k)]
            total = sums[entry] + term
            part = total - sums[entry]
            lost = (sums[entry] - (total - part)) + (term - part)
            corrections[entry] += lost if total > -np.inf else 0.0
            # Floats that are not negative have the order of their bits, and a maximum of integers vectorises.
            largest = max(largest, reinterpret(abs(term) if total > -np.inf else 0.0))
            sums[entry] = total
    return reinterpret(largest)


@helper
def weigh_rows(product: Product, states: int, rows: int) -> None:
    """Correct the sums, and replace each correction by the entry's weight relative to its row's largest."""
    sums, weights = product.sums, product.corrections
    for entry in range(np.uint64(rows * states)):
        sums[entry] += weights[entry]
    for row in range(rows):
        peak = row_peak(product, states, row)
        for state in range(states):
            place = np.uint64(row * states + state)
            weights[place] = sums[place] - peak
    for entry in range(np.uint64(rows * states)):
        weights[entry] = exp(weights[entry]) if sums[entry] > -np.inf else 0.0


@helper
def row_peak(product: Product, states: int, row: int) -> float:
    peak = -np.inf
    for state in range(states):
        peak = max(peak, product.sums[np.uint64(row * states + state)])
    return peak


@helper
def row_weight(product: Product, states: int, row: int) -> float:
    total = 0.0
    for state in range(states):
        total += product.corrections[np.uint64(row * states + state)]
    return total


@helper
def fill_table(product: Product, states: int, values: Floats, start: int, stop: int) -> float:
    """Sum each row into `values[start:stop]`, less the largest finite sum, which is returned."""
    weigh_rows(product, states, stop - start)
    table, largest = values[start:stop], -np.inf
    for row in range(len(table)):
        table[row] = row_weight(product, states, row)
    for row in range(len(table)):
        table[row] = log(table[row])
    for row in range(len(table)):
        table[row] += row_peak(product, states, row)
        largest = max(largest, table[row])
    if largest == -np.inf:
        return 0.0
    for row in range(len(table)):
        table[row] -= largest
    return largest
