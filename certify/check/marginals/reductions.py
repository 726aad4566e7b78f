"""The rules about marginals that pass the question on, or answer it without summing."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import and_

import numpy as np

from certify.check.core.enclosure import Enclosure
from certify.check.core.errors import require
from certify.check.core.frame import LazyParts, Split
from certify.check.core.interval import Interval
from certify.check.core.limits import Limits
from certify.check.core.witness import Witness
from certify.check.log_z import statement as log_z
from certify.check.marginals.box import Box, Undefined
from certify.check.marginals.problem import Problem
from certify.check.tables.arc_consistency import consistent_states, live_counts, restricted
from certify.check.tables.factors import factors_on
from solvers.models import FactorGraph, Ising, Model, is_ising, to_ising
from solvers.models.names import by_position
from solvers.numerics.arrays import Flags, owners_of


def state(problem: Problem, witness: Witness, limits: Limits) -> Box:
    """Z > 0 if some state has no zero among its entries. Witness: `states`, one a variable."""
    graph = problem.graph
    states = witness.integers("states", graph.variable_count, below=2**62)
    require(np.all(states < graph.cardinalities), "a variable lacks the state that it is given")
    live = np.zeros(graph.state_offsets[-1], np.bool_)
    live[graph.state_offsets[:-1] + states] = True
    require(consistent_states(graph, live) is not None, "the state has weight zero")
    return Box.unknown(problem.outcome_count, defined=True)


def applies(model: Model) -> bool:
    return is_ising(model) and not to_ising(model).h.any()


def symmetry(problem: Problem, witness: Witness, limits: Limits) -> Box:
    """In an Ising model with no fields, flipping every spin keeps the weight, so each marginal is ½.

    There is no witness. A factor graph is converted first, and pays the conversion's slack.
    """
    require(applies(problem.model), "the model is not an Ising model without fields")
    halves = np.full(2 * problem.model.variable_count, 0.5)
    box = Box(halves, halves).widened(2 * to_ising(problem.model).slack)
    return replace(box, defined=True).placed(np.arange(len(halves)), problem.outcome_count)


def clamped(problem: Problem, target: int, outcome: int) -> FactorGraph:
    scope = problem.scope(target)
    states = np.unravel_index(outcome, problem.model.cardinalities[scope].tolist())
    return problem.graph.given(by_position(zip(scope, states, strict=True)))


def box_of(intervals: Sequence[Interval]) -> Box:
    lower, upper = np.array([(interval.lower, interval.upper) for interval in intervals]).T.copy()
    # No model's log Z comes near the cap, which keeps inf − inf away.
    box = Box.of_log_weights(np.array([0, len(lower)]), Enclosure(lower, np.minimum(upper, 1e300)))
    return replace(box, defined=bool(lower.max() > -np.inf))


def with_independent_pairs(problem: Problem, box: Box, outcomes: Flags) -> Box:
    """Set those of the flagged outcomes that belong to pairs to the product of their two sides."""
    start = problem.offsets[problem.model.variable_count]
    chosen = outcomes[start:].nonzero()[0]
    if not len(chosen):
        return box
    first, second = problem.sides()
    return box.updated(start + chosen, box[first[chosen]] * box[second[chosen]])


def without_proof(problem: Problem) -> Box:
    """Z > 0 if no table holds a zero."""
    model = problem.model
    return Box.unknown(problem.outcome_count, defined=isinstance(model, Ising) or not model.has_zeros)


def best(problem: Problem, witness: Witness, limits: Limits) -> Split:
    """What holds by each of several proofs holds by all. With no child, every probability lies in [0, 1]."""
    return Split([problem], lambda boxes: reduce(and_, boxes, without_proof(problem)), variadic=True)


def prune(problem: Problem, witness: Witness, limits: Limits) -> Split:
    """States that arc consistency kills have probability 0, and deleting them changes no other probability.

    A variable left with one state has it with probability 1, and is dropped. A pair that holds such a
    variable is independent. There is no witness; the child is about the rest, with the pairs that keep both
    variables.
    """
    states = consistent_states(problem.graph, limits=limits)
    if states is None:
        raise Undefined()
    free = live_counts(problem.graph, states) > 1
    targets, rest = np.append(free, free[problem.pairs].all(axis=1)), restricted(problem.graph, states)
    first, second = problem.sides()
    live = np.append(states, states[first] & states[second])

    def lift(boxes: Sequence[Box]) -> Box:
        kept = targets[owners_of(problem.offsets)]
        lower, upper = np.tile(live.astype(np.float64), (2, 1))
        lower[kept & live], upper[kept & live] = boxes[0].lower, boxes[0].upper
        return with_independent_pairs(problem, Box(lower, upper, boxes[0].defined), ~kept)

    # Constant factors leave with the offset, on which no probability depends.
    everything = np.ones(rest.variable_count, np.bool_), np.flatnonzero(np.diff(rest.scope_offsets))
    return Split([problem.part(factors_on(rest, *everything, 0.0, 0.0), targets)], lift)


def components(problem: Problem, witness: Witness, limits: Limits) -> Split:
    """If no factor holds variables of two parts, the parts are independent, and Z > 0 if each part's is.

    Witness: `parts`, as in the rule of this name for log Z. Each child is about a part and the pairs in it.
    """
    models = log_z.Reduction(problem.model, "components", limits, witness).parts
    labels = witness.integers("parts", below=len(models))
    first, second = labels[problem.pairs].T
    labels = np.append(labels, np.where(first == second, first, -1))

    def lift(boxes: Sequence[Box]) -> Box:
        owners = labels[owners_of(problem.offsets)]
        lower, upper = np.zeros(len(owners)), np.ones(len(owners))
        for label, box in enumerate(boxes):
            lower[owners == label], upper[owners == label] = box.lower, box.upper
        whole = Box(lower, upper, all(box.defined for box in boxes))
        return with_independent_pairs(problem, whole, owners < 0)

    return Split([problem.part(model, labels == label) for label, model in enumerate(models)], lift)


def merge(problem: Problem, witness: Witness, limits: Limits) -> Split:
    """Merging tables on the same variables changes no weight. Witness: as in the rule for log Z."""
    (merged,) = log_z.Reduction(problem.graph, "merge", limits, witness).parts
    return Split([replace(problem, model=merged)])


def ratio(problem: Problem, witness: Witness, limits: Limits) -> Split:
    """The probability of an outcome is its weight over the sum of its target's, and each weight is a Z.

    Witness: `target`. Each child is a proof about log Z of the model with the target clamped to one outcome.
    """
    target = witness.integer("target", below=problem.target_count)
    outcomes = problem.outcomes(np.array([target]))
    parts = LazyParts(len(outcomes), lambda outcome: clamped(problem, target, outcome))
    return Split(
        parts, lambda intervals: box_of(intervals).placed(outcomes, problem.outcome_count), log_z.RULES
    )
