"""Summing out every variable writes the distribution as a product of conditionals, read back in reverse.

A step multiplies the tables that hold a variable v and sums v out, as in the rule `sum-out` for log Z. The
product, normalised over v, is v's distribution given the new table's scope. So the probabilities of that
scope give those of the whole product, and of the scope of each table in it. All of it is compiled, which
suits millions of small steps.

Witness: `order`, of all the variables, and `targets`. Each pair among the targets gets a table of ones.

Rounding. Each step's own error δ (see `certify.check.log_z.exact`) perturbs the model, whose conditionals
are then those of the computed sums. On the way back, a step with d states and N entries costs a relative
UNIT·min(2M, 710) for exp's argument, 2·FUNCTION_ERROR and gamma(N + 2d + 2). A positive probability is kept
at 2^-900 or more, which over all entries moves less than 2^-830.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from certify.check.core.enclosure import Enclosure, enclose
from certify.check.core.limits import Limits
from certify.check.core.witness import Witness
from certify.check.marginals.box import Box, Undefined
from certify.check.marginals.problem import Problem
from certify.check.tables.factors import chosen_factors
from certify.check.tables.small_steps import (
    BYTES_A_PRODUCT_ENTRY,
    MOST_AXES,
    Buckets,
    Product,
    Steps,
    add_member,
    clear,
    fill_table,
    locate,
    plan_steps,
    product_for,
    row_weight,
    table_made,
    weigh_rows,
)
from solvers.models import FactorGraph
from solvers.numerics.arrays import Floats, Integers, frozen, positions_of
from solvers.numerics.compiled import helper, lean_kernel
from solvers.numerics.rounding import FUNCTION_ERROR, UNIT, gamma, total_error

_FLOOR, _MOVED = 2.0**-900, 2.0**-830
_ENTRIES_A_CALL = 2**22
# The stages of a step: clear the product, add the members to it, and on the way back sum it onto each member.
_STARTING, _ADDING, _SPREADING = 0, 1, 2


class _Conditionals(NamedTuple):
    """`values` holds logs on the way out. On the way back each table becomes its scope's probabilities."""

    cardinalities: Integers
    state_offsets: Integers
    offsets: Integers
    values: Floats
    marginals: Floats
    magnitudes: Floats  # for each step, M


def bound(problem: Problem, witness: Witness, limits: Limits) -> Box:
    count, targets = problem.model.variable_count, problem.targets_in(witness)
    order, pairs = witness.distinct("order", count, below=count), targets[targets >= count]
    limits.require_memory(8 * (MOST_AXES + 16) * count + 16 * len(problem.graph.log_tables))
    graph, steps_of, places_of = _in_order(problem.with_unit_factors(pairs), order)
    steps = plan_steps(graph, frozen(np.arange(count)))
    tables = _both_passes(graph, steps, limits)

    # The pairs' tables of ones were the last factors, and now hold the pairs' probabilities.
    singles = tables.marginals[positions_of(graph.state_offsets, steps_of)]
    joints = tables.values[positions_of(tables.offsets, places_of[graph.factor_count - len(pairs) :])]
    read, found = np.append(np.arange(count), pairs), np.append(singles, joints)
    logs = enclose(found, _MOVED).log()
    logs = Enclosure(logs.lower, np.where(found, logs.upper, -np.inf))
    error = _error(steps, graph.cardinalities, tables.magnitudes)
    box = Box.of_log_weights(problem.offsets_among(read), logs).widened(2 * error)
    # The passes give the same bits on every machine; only the logs may differ.
    rounding = box.rounding - 4 * FUNCTION_ERROR * np.log(found[found > 0].min(initial=1.0))
    return replace(box, defined=True, rounding=rounding).placed(problem.outcomes(read), problem.outcome_count)


def _both_passes(graph: FactorGraph, steps: Steps, limits: Limits) -> _Conditionals:
    count, entries = graph.variable_count, steps.products.max(initial=0)
    limits.require_memory(8 * (steps.made.sum() + len(graph.log_tables)) + BYTES_A_PRODUCT_ENTRY * entries)
    offsets, values = steps.table_offsets, np.empty(steps.table_offsets[-1])
    values[: len(graph.log_tables)] = graph.log_tables
    marginals, magnitudes = np.zeros(graph.state_offsets[-1]), np.zeros(count)
    tables = _Conditionals(graph.cardinalities, graph.state_offsets, offsets, values, marginals, magnitudes)
    product = product_for(steps)

    _pass(steps.buckets, tables, product, limits, back=False)
    # What is left are tables on no variables. Each has one entry, whose probability is 1 if Z > 0.
    constants = offsets[:-1][steps.destinations == count]
    if np.isneginf(values[constants]).any():
        raise Undefined()
    values[constants] = 1.0
    _pass(steps.buckets, tables, product, limits, back=True)
    return tables


def _error(steps: Steps, states: Integers, magnitudes: Floats) -> float:
    """A bound on the error in the log of any probability: each step's, on the way out and on the way back."""
    return total_error(
        (6 * UNIT + gamma(steps.members) ** 2) * magnitudes + UNIT * np.minimum(2 * magnitudes, 710),
        gamma(steps.products + 3 * states + 2) + 2 * FUNCTION_ERROR * (2 + np.frexp(states)[1]),
    )


def _in_order(graph: FactorGraph, order: Integers) -> tuple[FactorGraph, Integers, Integers]:
    """The model renumbered so that steps read memory forwards, and the new variable and factor numbers."""
    steps_of, places_of = np.empty_like(order), np.empty(graph.factor_count, np.int64)
    steps_of[order] = np.arange(len(order))
    steps = np.append(steps_of[graph.scope_variables], len(order))
    factors = np.argsort(np.minimum.reduceat(steps, graph.scope_offsets[:-1]), kind="stable")
    places_of[factors] = np.arange(len(factors))
    scope_offsets, variables, tables = chosen_factors(graph, factors)
    cardinalities = graph.cardinalities[order]
    renumbered = FactorGraph.from_trusted(cardinalities, scope_offsets, steps_of[variables], tables, 0.0, 0.0)
    return renumbered, steps_of, places_of


def _pass(buckets: Buckets, tables: _Conditionals, product: Product, limits: Limits, *, back: bool) -> None:
    count = len(buckets.order)
    step, stage, member = count - 1 if back else 0, _STARTING, -1
    while 0 <= step < count:
        limits.require_time()
        step, stage, member = _advance(buckets, tables, product, back, step, stage, member)


@helper
def _share_rows(tables: _Conditionals, product: Product, variable: int, made: int) -> None:
    """Turn `sums` into the product's probabilities, from those of its rows in the table `made`."""
    lengths, state_offsets, offsets, values, marginals, _ = tables
    sums, weights, states = product.sums, product.corrections, lengths[variable]
    shares, first = values[offsets[made] : offsets[made + 1]], state_offsets[variable]
    weigh_rows(product, states, len(shares))
    for row in range(len(shares)):
        share, total = shares[row], row_weight(product, states, row)
        for state in range(states):
            entry = np.uint64(row * states + state)
            possible = (sums[entry] > -np.inf) & (share > 0)
            probability = max(share * (weights[entry] / total), _FLOOR)
            sums[entry] = probability if possible else 0.0
            marginals[np.uint64(first + state)] += sums[entry]


@lean_kernel
def _advance(
    buckets: Buckets, tables: _Conditionals, product: Product, back: bool, step: int, stage: int, member: int
) -> tuple[int, int, int]:
    """Work for a while from this table of this stage of this step, and return where to go on."""
    lengths, _, offsets, values, _, magnitudes = tables
    sums, places = product.sums, product.places
    work = 0
    while 0 <= step < len(buckets.order) and work < _ENTRIES_A_CALL:
        variable, made = buckets.order[step], table_made(buckets, step)
        entries = (offsets[made + 1] - offsets[made]) * lengths[variable]
        if stage == _STARTING:
            clear(product, buckets, step, entries)
            magnitudes[step] = 0.0
            stage, member = _ADDING, buckets.first[step]
        while member >= 0 and work < _ENTRIES_A_CALL:
            locate(product, buckets, lengths, step, member)
            if stage == _ADDING:
                magnitudes[step] += add_member(product, entries, values, offsets[member])
            else:
                table = values[offsets[member] : offsets[member + 1]]
                for place in range(len(table)):
                    table[place] = 0.0
                for entry in range(entries):
                    table[np.uint64(places[entry])] += sums[entry]
            member, work = buckets.following[member], work + entries
        if member < 0 and stage == _ADDING:
            if back:
                _share_rows(tables, product, variable, made)
            else:
                fill_table(product, lengths[variable], values, offsets[made], offsets[made + 1])
            stage, member, work = _SPREADING, buckets.first[step] if back else -1, work + 4 * entries
        if member < 0:
            step, stage = step - 1 if back else step + 1, _STARTING
    return step, stage, member
