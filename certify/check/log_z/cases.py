"""Rules that share out a model's states: one box of them, the rest beside a box, or a tree of cases."""

from collections.abc import Sequence

import numpy as np

from certify.check.core.enclosure import enclose
from certify.check.core.errors import require
from certify.check.core.frame import LazyParts, Split
from certify.check.core.interval import Interval
from certify.check.core.limits import Limits
from certify.check.core.log_sums import total_of
from certify.check.core.witness import Witness
from certify.check.tables.arc_consistency import live_counts, restricted
from certify.check.tables.factors import with_state_factors
from solvers.models import FactorGraph, Model, to_factor_graph
from solvers.numerics.arrays import Flags

# Flags, counts, and the table of rewards that `tail` adds.
BYTES_A_STATE = 17
LEAST_REWARD, MOST_REWARD = 2.0**-10, 2.0**20


def restrict(model: Model, witness: Witness, limits: Limits) -> Split:
    """No weight is negative, so the sum over some of each variable's states is a lower bound on Z.

    Witness: `kept`, a flag for each state of each variable. The child is the model on those states.
    """
    graph = to_factor_graph(model)
    part = restricted(graph, kept_states(graph, witness, limits))
    return Split([part], lambda intervals: Interval(intervals[0].lower, rounding=intervals[0].rounding))


def kept_states(model: FactorGraph, witness: Witness, limits: Limits) -> Flags:
    limits.require_memory(BYTES_A_STATE * model.state_offsets[-1])
    kept = witness.flags("kept", int(model.state_offsets[-1]))
    require(live_counts(model, kept).all(), "a variable has no state left")
    return kept


def tail(model: Model, witness: Witness, limits: Limits) -> Split:
    """A bound on the weight outside a box of states, by rewarding the states that the box leaves out.

    Let Z_box sum over the box, and let Z_λ be Z with a factor e^λ on each state left out. Every configuration
    outside the box gains at least e^λ, so Z_λ ≥ Z_box + e^λ·(Z − Z_box), and

        Z_box  ≤  Z  ≤  (1 − e^−λ)·Z_box + e^−λ·Z_λ.

    If the states left out are very unlikely, λ can be large, and a crude bound on Z_λ gives a tight one on Z.

    Witness: `kept`, a flag for each state of each variable, and `reward`, λ. The children are the model on
    the box and the rewarded model; both are exact copies of stored numbers.
    """
    graph = to_factor_graph(model)
    kept = kept_states(graph, witness, limits)
    reward = witness.real("reward", low=LEAST_REWARD, high=MOST_REWARD)
    share = (-enclose(-reward).expm1()).log().interval()

    def combine(intervals: Sequence[Interval]) -> Interval:
        box, whole = intervals
        total = total_of([box + share, whole + Interval(-reward, -reward)])
        return Interval(box.lower, total.upper, box.rounding, total.rounding_above)

    return Split([restricted(graph, kept), rewarded(graph, kept, reward)], combine)


def rewarded(model: FactorGraph, kept: Flags, reward: float) -> FactorGraph:
    """The model with one more factor for each variable."""
    return with_state_factors(model, np.where(kept, 0.0, reward))


def branch(model: Model, witness: Witness, limits: Limits) -> Split:
    """Z is the sum over cases that share out the states, so bounds on the cases add up.

    Witness: a binary tree in preorder. `variables` has each node's variable, or −1 at a leaf. `firsts` has,
    for each inner node in turn, a flag for every state of its variable: those set go to the first subtree,
    and the others to the second. There is a child for each leaf: the model on the states that reach it.
    """
    graph = to_factor_graph(model)
    starts = graph.state_offsets
    variables = witness.integers("variables", low=-1, below=graph.variable_count)
    firsts = witness.flags("firsts", int(graph.cardinalities[variables[variables >= 0]].sum()))
    limits.require_memory((len(variables) + BYTES_A_STATE) * (int(starts[-1]) + 128))
    waiting, leaves, used = [np.ones(starts[-1], np.bool_)], [], 0
    for variable in variables:
        limits.require_time()
        require(waiting, "the tree has nodes left over")
        first = waiting.pop()
        if variable < 0:
            leaves.append(first)
            continue
        states, second = slice(starts[variable], starts[variable + 1]), first.copy()
        chosen, used = firsts[used:][: graph.cardinalities[variable]], used + graph.cardinalities[variable]
        first[states] &= chosen
        second[states] &= ~chosen
        require(first[states].any() and second[states].any(), "a case has no state")
        waiting += [second, first]
    require(not waiting, "the tree is unfinished")
    return Split(LazyParts(len(leaves), lambda leaf: restricted(graph, leaves[leaf])), total_of)
