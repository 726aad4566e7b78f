"""The proposal of a finished count, and the way back from the rule `barren`."""

import numpy as np

from certify.check.core.errors import require
from certify.check.core.limits import Limits
from certify.check.core.witness import Witness
from certify.check.log_z.counting.circuit import END, FIRST, SECOND, Circuit, first_node
from certify.check.log_z.counting.flows import branch_log_chance
from certify.check.log_z.counting.propagation import Indices
from certify.check.log_z.counting.rule import replayed
from certify.check.log_z.redundancy import variables_left
from certify.check.sampling.conditionals import Conditionals
from certify.check.sampling.draws import (
    GRAIN,
    UNIFORMS_A_CALL,
    Draws,
    Lift,
    Proposal,
    States,
    blank_states,
    log_chance_error,
    multiply_chance,
    rescaled_logs,
    rounded_chance,
)
from certify.check.tables.clauses import state_literals
from certify.check.tables.factors import with_factors
from solvers.models import Model, to_factor_graph
from solvers.numerics.arrays import Floats, Integers, owners_of
from solvers.numerics.compiled import lean_kernel
from solvers.numerics.elementary import exp
from solvers.numerics.rounding import FUNCTION_ERROR, UNIT, gamma, sum_up, total_error

_SECONDS_A_BOOLEAN = 2e-8


def counting(model: Model, witness: Witness, limits: Limits) -> Proposal:
    """Walk down the circuit, and take each branch, and each free boolean's value, by its weight.

    The less likely of two gets its computed chance, rounded up, and the other what is left. That is short of
    its own computed chance by the error of their sum at most.
    """
    graph = to_factor_graph(model)
    counter = replayed(graph, witness, limits)
    require(counter.done, "the count is not finished")
    circuit, root, booleans = counter.machine.circuit, counter.root, len(counter.formula.weights) // 2
    literals, owners = state_literals(graph)[0], owners_of(graph.state_offsets)
    meanings = np.full((2 * booleans, 2), -1)
    meanings[literals] = np.column_stack([owners, np.arange(len(owners)) - graph.state_offsets[owners]])

    def draw(rng: np.random.Generator, count: int) -> Draws:
        states = blank_states(graph.cardinalities, count)
        chances = np.array([np.ones(count), np.zeros(count)])
        waiting, done = np.empty(booleans + 1, np.int64), 0
        while done < count:
            uniforms = rng.random(UNIFORMS_A_CALL + booleans)
            done = _walk(circuit, root, meanings, uniforms, waiting, states, chances, done)
        return Draws(states, rescaled_logs(*chances))

    ceiling = counter.interval().upper
    if ceiling > -np.inf:
        largest = np.abs(circuit.logs[: 3 * booleans + circuit.filled[0], 0]).max()
        shortfall = 4 * (4 * FUNCTION_ERROR + 2 * GRAIN + UNIT * (largest + 750))
        excess = total_error(2 * circuit.logs[root, 1], booleans * shortfall)
        ceiling = sum_up(ceiling, excess) if shortfall < 0.25 else np.inf
    return Proposal(draw, ceiling, log_chance_error(booleans), _SECONDS_A_BOOLEAN * booleans, counter.bytes)


@lean_kernel
def _walk(
    circuit: Circuit,
    root: Indices,
    meanings: Integers,
    uniforms: Floats,
    waiting: Integers,
    states: States,
    chances: Floats,
    draw: int,
) -> int:
    """Make draws from this one on, while the uniforms suffice. The items that wait share no boolean."""
    nodes, logs, literals, used = circuit.nodes, circuit.logs, len(meanings), 0
    while draw < states.shape[1] and used + len(waiting) - 1 <= len(uniforms):
        top = len(root)
        for place in range(top):
            waiting[place] = root[place]
        while top:
            top -= 1
            item = waiting[top]
            if item < literals:
                if meanings[item, 0] >= 0:
                    states[meanings[item, 0], draw] = meanings[item, 1]
                continue
            node, low = item - first_node(circuit), 2 * (item - literals)
            if node < 0:
                first, second = logs[low, 0] - logs[item, 0], logs[low + 1, 0] - logs[item, 0]
            else:
                first = branch_log_chance(circuit, node, nodes[node, FIRST], nodes[node, SECOND])
                second = branch_log_chance(circuit, node, nodes[node, SECOND], nodes[node, END])
            least = min(first, second)
            chance = rounded_chance(exp(least)) if least > -np.inf else 0.0
            is_rare, used = uniforms[used] < chance, used + 1
            multiply_chance(chances[0], chances[1], draw, chance if is_rare else 1 - chance)
            side = 1 if is_rare == (second < first) else 0
            if node < 0:
                waiting[top], top = low + side, top + 1
            else:
                for place in range(nodes[node, FIRST + side], nodes[node, SECOND + side]):
                    waiting[top], top = circuit.store[place], top + 1
        draw += 1
    return draw


def barren(model: Model, witness: Witness, limits: Limits) -> Lift:
    """Draw the variables that went, last first, each from its table summed over those that went before it."""
    graph = to_factor_graph(model)
    dropped = witness.distinct("factors", below=graph.factor_count)
    left, homes = variables_left(graph, dropped), np.full(graph.variable_count, -1)
    steps = np.full(graph.factor_count, -1)
    steps[dropped] = np.arange(len(dropped))
    np.maximum.at(homes, graph.scope_variables, steps[owners_of(graph.scope_offsets)])
    order = np.flatnonzero(~left)[np.argsort(homes[~left], kind="stable")]
    scopes: list[list[int]] = [[]]
    factors, tables, errors = dropped[homes[order]], [np.zeros(0)], [0.0]
    for row in (np.flatnonzero(np.diff(homes[order]) == 0) + 1).tolist():
        limits.require_time()
        logs, scope = graph.log_table(dropped[homes[order[row]]]), graph.scope(dropped[homes[order[row]]])
        summed = np.isin(scope, order[:row][homes[order[:row]] == homes[order[row]]])
        factors[row] = graph.factor_count + len(scopes) - 1
        scopes.append(scope[~summed].tolist())
        tables.append(np.logaddexp.reduce(logs, tuple(np.flatnonzero(summed))).ravel())
        size = np.abs(logs[logs > -np.inf]).max() + np.log(logs.size)
        errors.append(4 * logs.size * (2 * FUNCTION_ERROR + gamma(2) * size))
    arities, variables = np.array([len(scope) for scope in scopes[1:]], np.int64), np.concatenate(scopes)
    every = with_factors(graph, arities, variables.astype(np.int64), np.concatenate(tables))
    conditionals = Conditionals.of(every, factors, np.arange(len(order)), order)

    def apply(parts: list[States], rng: np.random.Generator, count: int) -> States:
        states = blank_states(graph.cardinalities, count)
        states[left] = parts[0]
        conditionals.draw(states, rng)
        return states

    return Lift(apply, total_error(conditionals.excess, errors), conditionals.seconds, conditionals.size)
