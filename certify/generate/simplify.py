"""The checked steps that come before any method: prune, drop, merge, sum out, split, and convert to Ising."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from certify.check.core.errors import OutOfMemory, OutOfTime
from certify.check.core.frame import Node, Rules
from certify.check.core.limits import Limits
from certify.check.core.witness import Witness
from certify.check.log_z.redundancy import variables_left
from certify.check.tables.arc_consistency import consistent_states
from certify.check.tables.small_steps import MOST_AXES
from certify.generate.redundancy import barren_factors, first_with_scope
from solvers.models import FactorGraph, Ising, Model, is_ising, to_factor_graph
from solvers.numerics.arrays import Flags, Floats, Integers, owners_of
from solvers.numerics.compiled import kernel, lean_kernel

# The most entries of a table that summing out a variable may need.
_LARGEST_CHEAP_STEP = 2**20
# On an Ising model, summing out costs a round trip through tables, and blurs exact structure such as equal
# couplings. That is worth it only if this share of the spins goes.
_WORTHWHILE_SHARE = 0.05
# This many of the largest components each form a part of their own.
_SEPARATE_COMPONENTS = 8
# Up to this many bits of joint states, summing a component out is quicker than planning its contraction.
_TINY_BITS, _BYTES_A_JOINT_STATE = 12, 128


@dataclass(frozen=True)
class Simplified:
    """Subjects that are left, and how a finding and a proof for each give those of the whole."""

    parts: Sequence[Any]
    assemble: Callable[[Sequence[Any]], Any] = lambda proved: proved[0]
    # From a number for each state of each variable of the whole, those of each part.
    carry: Callable[[Floats], list[Floats]] = lambda numbers: [numbers]

    def then(self, nodes: Sequence[Node | None]) -> "Simplified":
        """Replace each part that has a node by the node's parts."""
        groups = [node.parts if node else [part] for part, node in zip(self.parts, nodes, strict=True)]

        def assemble(proved: Sequence[Any]) -> Any:
            rest = iter(proved)
            return self.assemble(
                [node.conclude([next(rest) for _ in node.parts]) if node else next(rest) for node in nodes]
            )

        def carry(numbers: Floats) -> list[Floats]:
            pairs = zip(nodes, self.carry(numbers), strict=True)
            return [new for n, old in pairs for new in (n.carried(old) if isinstance(n, _Step) else [old])]

        return Simplified([part for group in groups for part in group], assemble, carry)


class _Step(Node):
    """A node that also knows which states of which variables its parts have."""

    def carried(self, numbers: Floats) -> list[Floats]:
        model, arrays = self._rules.model_of(self._subject), self._witness.arrays
        owners = np.repeat(np.arange(model.variable_count), model.cardinalities)
        if self._kind == "components":
            return [numbers[arrays["parts"][owners] == part] for part in range(len(self.parts))]
        if self._kind == "prune":
            live = consistent_states(to_factor_graph(model))
            return [] if live is None else [numbers[live & (np.bincount(owners, live) > 1)[owners]]]
        if self._kind == "sum-out":
            return [numbers[~np.isin(owners, arrays["order"])]]
        if self._kind == "barren":
            return [numbers[variables_left(to_factor_graph(model), arrays["factors"])[owners]]]
        return [numbers]


def simplify(rules: Rules[Any, Any], subject: Any, limits: Limits, *, sum_out: bool = False) -> Simplified:
    """Take each step that gains something and that the statement has a rule for, until the time is up.

    With `sum_out`, variables may go of which nothing more is then known.
    """
    return split(rules, reduced(rules, subject, limits, sum_out=sum_out), limits)


def reduced(rules: Rules[Any, Any], subject: Any, limits: Limits, *, sum_out: bool = False) -> Simplified:
    """The first half of `simplify`, which keeps the model in one part."""
    kinds = ["prune", *["barren"] * sum_out, "merge", *["sum-out", "prune", "merge"] * sum_out]
    return _after(kinds, rules, Simplified([subject]), limits)


def split(rules: Rules[Any, Any], simplified: Simplified, limits: Limits) -> Simplified:
    """The second half, which needs time to be left."""
    return _after(["components", "ising"] if limits.remaining else [], rules, simplified, limits)


def _after(kinds: list[str], rules: Rules[Any, Any], simplified: Simplified, limits: Limits) -> Simplified:
    with suppress(OutOfTime):
        for kind in (kind for kind in kinds if kind in rules.inner):
            simplified = simplified.then([_step(rules, part, kind, limits) for part in simplified.parts])
            limits.require_time()
    return simplified


def _step(rules: Rules[Any, Any], subject: Any, kind: str, limits: Limits) -> _Step | None:
    model = rules.model_of(subject)
    try:
        witness = _witness_if_it_gains(model, kind, limits) if model.variable_count else None
        if witness is None:
            return None
        if kind == "sum-out":
            subject = to_factor_graph(model)
        return _Step(rules, subject, kind, limits, witness)
    except OutOfMemory:
        return None


def _witness_if_it_gains(model: Model, kind: str, limits: Limits) -> Witness | None:
    if kind == "sum-out":
        return _sum_out(model, limits)
    if kind == "components":
        parts = _grouped(component_labels(model))
        return Witness(parts=parts) if parts.any() else None
    if isinstance(model, Ising):
        return None
    if kind == "prune":
        return Witness() if model.has_zeros or 1 in model.cardinalities else None
    if is_ising(model):
        # That form merges its own tables, and a Bayesian network of pairs is a forest, which is summed out.
        return Witness() if kind == "ising" else None
    if kind == "barren":
        return Witness(factors=factors) if len(factors := barren_factors(model, limits)) else None
    if kind == "merge":
        into = first_with_scope(model)
        return Witness(into=into) if np.any(into != np.arange(len(into))) else None
    return None


def _grouped(ranks: Integers) -> Integers:
    """The largest components stand alone; the rest form groups that double in number, so parts stay few."""
    groups = _SEPARATE_COMPONENTS - 1 + np.frexp(ranks // _SEPARATE_COMPONENTS)[1]
    return np.where(ranks < _SEPARATE_COMPONENTS, ranks, groups)


def component_labels(model: Model) -> Integers:
    """Each variable's connected component, numbered from the largest down."""
    if isinstance(model, Ising):
        first, second = model.i.copy(), model.j.copy()
    else:
        first = model.scope_variables.copy()
        second = first[model.scope_offsets[owners_of(model.scope_offsets)]]
    roots = np.arange(model.variable_count)
    unite(first, second, roots)
    sizes = np.bincount(roots)
    present = np.flatnonzero(sizes)
    sizes[present[np.argsort(-sizes[present], kind="stable")]] = np.arange(len(present))
    return sizes[roots]


@kernel
def unite(first: Integers, second: Integers, roots: Integers) -> None:
    for pair in range(len(first)):
        a, b = first[pair], second[pair]
        while roots[a] != roots[b]:
            if roots[a] < roots[b]:
                a, b = b, a
            above, roots[a] = roots[a], roots[b]
            a = above if above != a else b
    for variable in range(len(roots)):
        roots[variable] = roots[roots[variable]]


def cheap_variables(model: FactorGraph) -> Integers:
    """An order of variables whose summing out makes the model no harder for any method.

    Such a variable has at most two neighbours left, or all its neighbours share one factor with it.
    """
    variables = model.variable_count
    slots = len(model.scope_variables) + 2 * variables
    scope_variables = np.resize(model.scope_variables, slots)
    scope_offsets = np.resize(model.scope_offsets, model.factor_count + variables + 1)
    order, gone = np.empty(variables, np.int64), np.zeros(variables, np.bool_)
    # A kernel that allocates compiles more slowly, and loads more of Numba when it is read from the cache.
    work = np.full((4, variables + MOST_AXES + 1), -1), np.full((2, slots), -1), np.ones(variables, np.bool_)
    steps = _peel(model.cardinalities, scope_offsets, scope_variables, model.factor_count, order, gone, *work)
    return order[:steps]


@lean_kernel
def _peel(
    cardinalities: Integers,
    scope_offsets: Integers,
    scope_variables: Integers,
    factors: int,
    order: Integers,
    gone: Flags,
    by_variable: Integers,
    by_slot: Integers,
    queued: Flags,
) -> int:
    """Scopes stay as they are and lose a variable when it is `gone`; a step may append a scope of two."""
    count = len(order)
    first_slot, seen_at, queue, neighbours = by_variable[0], by_variable[1], by_variable[2], by_variable[3]
    next_slot, factor_of = by_slot[0], by_slot[1]
    for variable in range(count):
        queue[variable] = variable
    head, tail, steps, linked, visit = 0, count, 0, 0, 0
    while head != tail:
        while linked < factors:
            for slot in range(scope_offsets[linked], scope_offsets[linked + 1]):
                next_slot[slot], factor_of[slot] = first_slot[scope_variables[slot]], linked
                first_slot[scope_variables[slot]] = slot
            linked += 1
        variable = queue[head]
        head, queued[variable], visit = (head + 1) % len(queue), False, visit + 1
        degree, widest, size = 0, 0, float(cardinalities[variable])
        slot, previous = first_slot[variable], -1
        while slot >= 0 and degree <= MOST_AXES:
            others = 0
            for other_slot in range(scope_offsets[factor_of[slot]], scope_offsets[factor_of[slot] + 1]):
                other = scope_variables[other_slot]
                if other != variable and not gone[other]:
                    others += 1
                    if seen_at[other] != visit and degree <= MOST_AXES:
                        seen_at[other], neighbours[degree] = visit, other
                        degree, size = degree + 1, size * cardinalities[other]
            widest = max(widest, others)
            # Unlinking factors with no other variable keeps revisits to a hub cheap.
            if others:
                previous = slot
            elif previous >= 0:
                next_slot[previous] = next_slot[slot]
            else:
                first_slot[variable] = next_slot[slot]
            slot = next_slot[slot]
        if degree > min(max(widest, 2), MOST_AXES) or size > _LARGEST_CHEAP_STEP:
            continue
        gone[variable], order[steps] = True, variable
        steps += 1
        if degree > widest:
            end = scope_offsets[factors]
            scope_variables[end], scope_variables[end + 1] = neighbours[0], neighbours[1]
            factors += 1
            scope_offsets[factors] = end + 2
        for place in range(degree):
            if not queued[neighbours[place]]:
                queued[neighbours[place]], queue[tail] = True, neighbours[place]
                tail = (tail + 1) % len(queue)
    return steps


def _in_tiny_components(model: Model, limits: Limits) -> Flags:
    """The variables of those components, past the first few, whose joint states are few enough to list."""
    labels = component_labels(model)
    if labels.max() < _SEPARATE_COMPONENTS:
        return np.zeros(len(labels), np.bool_)
    bits = np.bincount(labels, np.log2(model.cardinalities))
    tiny = (bits <= _TINY_BITS) & (np.arange(len(bits)) >= _SEPARATE_COMPONENTS)
    held = np.cumsum((tiny * np.exp2(np.minimum(bits, _TINY_BITS)))[::-1])[::-1]
    return (tiny & (_BYTES_A_JOINT_STATE * held <= limits.memory))[labels]


def _sum_out(model: Model, limits: Limits) -> Witness | None:
    fewest = _WORTHWHILE_SHARE * model.variable_count if is_ising(model) else 1
    tiny = _in_tiny_components(model, limits)
    if isinstance(model, Ising) and np.count_nonzero(tiny) < fewest:
        degrees = np.bincount(np.append(model.i, model.j), minlength=model.variable_count)
        # Peeling a large model seldom goes far from a handful of starting points, except along a thin strip.
        if not np.any(degrees <= 2) or (degrees.mean() > 3.5 and np.count_nonzero(degrees <= 2) < fewest / 4):
            return None
    order = cheap_variables(to_factor_graph(model))
    tiny[order] = False
    order = np.append(order, np.flatnonzero(tiny))
    return Witness(order=order) if len(order) >= fewest else None
