"""The inner nodes that hand smaller models to their children: docs/proofs/core.md and mini-bucket.md."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from flint import arb

from certify.reference.balls import (
    IMPOSSIBLE,
    ZERO,
    ExactEnds,
    balls,
    between,
    distance,
    exactly,
    sum_of_cases,
    total,
)
from certify.reference.frame import ProofNode, Rerun, need
from certify.reference.models import AnyModel, SpinModel, TableModel, Term, as_tables, places

Box = Sequence[Sequence[int]]  # The states that each variable keeps.


def best(model: AnyModel, node: ProofNode, run: Rerun) -> ExactEnds:
    first, second = node.below(2)
    return run.prove(model, first).meet(run.prove(model, second))


def components(model: AnyModel, node: ProofNode, run: Rerun) -> ExactEnds:
    """Z is the product of the parts' Z."""
    tables = as_tables(model)
    parts = node.integers("parts", (len(tables.sizes),), 0, 255)
    need(all(len({parts[v] for v in f.scope}) <= 1 for f in tables.factors), "a factor joins two parts")
    result = exactly(model.offset)
    for part, child in enumerate(node.below(max(parts, default=0) + 1)):
        names = places(v for v, label in enumerate(parts) if label == part)
        piece: AnyModel
        if isinstance(model, SpinModel):
            edges = [(names[i], names[j], J) for i, j, J in model.edges if i in names]
            piece = SpinModel([model.h[v] for v in names], edges, ZERO)
        else:
            factors = [
                f.renamed(names) for f in model.factors if (parts[f.scope[0]] if f.scope else 0) == part
            ]
            piece = TableModel([model.sizes[v] for v in names], factors, ZERO)
        result = result.plus(run.prove(piece, child))
    return result


def _on_box(model: TableModel, box: Box, run: Rerun) -> TableModel:
    need(all(box), "a variable is left with no state")
    names = places(v for v, states in enumerate(box) if len(states) > 1)
    factors = [factor.within(box).renamed(names) for factor in run.each(model.factors)]
    return TableModel([len(box[v]) for v in names], factors, model.offset)


def without_constants(model: TableModel) -> TableModel:
    constants = total(arb(float(factor.table)) for factor in model.factors if not factor.scope)
    return replace(model, factors=[f for f in model.factors if f.scope], offset=model.offset + constants)


def prune(model: AnyModel, node: ProofNode, run: Rerun) -> ExactEnds:
    """A state that no non-zero entry of some factor supports is in no configuration of positive weight."""
    model = as_tables(model)
    box = [list(range(size)) for size in model.sizes]
    holders = defaultdict(set)
    for number, factor in enumerate(model.factors):
        for v in factor.scope:
            holders[v].add(number)
    waiting = set(range(len(model.factors)))
    while waiting:
        run.tick()
        scope, table = model.factors[waiting.pop()].within(box)
        possible = np.argwhere(table > -math.inf)
        if not len(possible):
            node.below(0)
            return IMPOSSIBLE
        for v, used in zip(scope, possible.T, strict=True):
            live = [box[v][state] for state in np.unique(used)]
            if live != box[v]:
                box[v] = live
                waiting |= holders[v]
    return run.prove(without_constants(_on_box(model, box, run)), *node.below(1))


def _kept_box(model: TableModel, node: ProofNode) -> Box:
    flags = iter(node.integers("kept", (sum(model.sizes),), 0, 1))
    return [[state for state in range(size) if next(flags)] for size in model.sizes]


def restrict(model: AnyModel, node: ProofNode, run: Rerun) -> ExactEnds:
    """Z ≥ Z_box."""
    model = as_tables(model)
    return between(lower=run.prove(_on_box(model, _kept_box(model, node), run), *node.below(1)).lower)


def tail(model: AnyModel, node: ProofNode, run: Rerun) -> ExactEnds:
    """Z_box ≤ Z ≤ (1 − e^−λ)·Z_box + e^−λ·Z_λ, where Z_λ rewards each state outside the box by λ."""
    model = as_tables(model)
    box, reward = _kept_box(model, node), node.reals("reward", (), 2.0**-10, 2.0**20)
    rewards = [
        Term((v,), np.where(np.isin(range(size), box[v]), 0.0, reward)) for v, size in enumerate(model.sizes)
    ]
    first, second = node.below(2)
    inside = run.prove(_on_box(model, box, run), first)
    rewarded = run.prove(replace(model, factors=model.factors + rewards), second)
    share = arb(-reward)
    cases = [inside.plus(exactly((1 - share.exp()).log())), rewarded.plus(exactly(share))]
    return ExactEnds(inside.lower, sum_of_cases(cases).upper)


def pool(model: AnyModel, node: ProofNode, run: Rerun) -> ExactEnds:
    """Z_box ≤ Z ≤ Z_pooled, where one state with their largest entries stands for those outside the box."""
    model = as_tables(model)
    box, log_counts = _kept_box(model, node), node.reals("log_counts", (len(model.sizes),), -1e3, 1e3)
    need(all(box), "a variable is left with no state")
    pools = [sorted(set(range(size)) - set(kept)) for size, kept in zip(model.sizes, box, strict=True)]
    members, offset, factors, pooled = [balls(np.ones(len(rest))) for rest in pools], model.offset, [], []
    for factor in run.each(model.factors):
        scope, table = factor
        if len(scope) != 1 and -math.inf < (peak := float(table.max())) == factor.within(box).table.min():
            offset += peak
            continue
        for axis, v in enumerate(scope):
            peaks = [table.take(pools[v], axis).max(axis, keepdims=True)] if pools[v] else []
            table = np.concatenate([table.take(box[v], axis), *peaks], axis)
        if len(scope) == 1 and (rest := pools[scope[0]]):
            is_possible = table[-1] > -math.inf
            members[scope[0]] *= np.exp(balls(factor.table[rest]) - arb(table[-1])) if is_possible else ZERO
        factors.append(factor)
        pooled.append(Term(scope, table))
    for v, (kept, rest) in enumerate(zip(box, pools, strict=True)):
        need(total(members[v]) <= arb(log_counts[v]).exp(), "a pool counts for less than its members")
        factors.append(Term((v,), np.where(np.isin(range(model.sizes[v]), kept), 0.0, -math.inf)))
        pooled.append(Term((v,), np.array([0.0] * len(kept) + [log_counts[v]] * bool(rest))))
    sizes = [len(kept) + bool(rest) for kept, rest in zip(box, pools, strict=True)]
    first, second = node.below(2)
    inside = run.prove(TableModel(model.sizes, factors, offset), first)
    return ExactEnds(inside.lower, run.prove(TableModel(sizes, pooled, offset), second).upper)


def branch(model: AnyModel, node: ProofNode, run: Rerun) -> ExactEnds:
    """The leaves of a tree of case splits share out the configurations."""
    model = as_tables(model)
    variables = node.integers("variables", (None,), -1, len(model.sizes) - 1)
    flags = iter(node.integers("firsts", (sum(model.sizes[v] for v in variables if v >= 0),), 0, 1))
    children = iter(node.below(variables.count(-1)))
    waiting: list[Box] = [[range(size) for size in model.sizes]]
    cases = []
    for v in variables:
        run.reserve(len(waiting) * len(model.sizes))
        need(waiting, "the tree of `branch` goes on after its last leaf")
        box = waiting.pop()
        if v < 0:
            cases.append(run.prove(_on_box(model, box, run), next(children)))
            continue
        first = list(islice(flags, model.sizes[v]))
        for side in (0, 1):
            waiting.append([*box[:v], [state for state in box[v] if first[state] == side], *box[v + 1 :]])
    need(not waiting, "the tree of `branch` leaves a case out")
    return sum_of_cases(cases)


def soften(model: AnyModel, node: ProofNode, run: Rerun) -> ExactEnds:
    """Z_M − e^−gain·Z_m ≤ Z ≤ Z_M, where Z_M has each zero M below the largest entry of its table."""
    model, depths = as_tables(model), node.reals("depths", (None,), 0, 2.0**20)
    need(len(depths) in (1, 2), "`soften` has one or two depths")
    peaks = [float(max(f.table[f.table > -math.inf], default=0.0)) for f in run.each(model.factors)]
    found = []
    for depth, child in zip(depths, node.below(len(depths)), strict=True):
        factors = [
            Term(factor.scope, np.where(factor.table > -math.inf, factor.table, peak - depth))
            for factor, peak in zip(model.factors, peaks, strict=True)
        ]
        found.append(run.prove(replace(model, factors=factors), child))
    if len(found) == 2:
        gains = ((arb(peak - depths[1]) - arb(peak - depths[0])).lower() for peak in peaks)
        gain = min(gains, default=arb(2**20))
        share = 1 - (found[1].upper - found[0].lower - gain).exp()
        if gain > 0 and share > 0:
            return between(found[0].lower + share.log(), found[0].upper)
    return between(upper=found[0].upper)


def binary(model: AnyModel, node: ProofNode, run: Rerun) -> ExactEnds:
    """Each variable becomes binary digits. A state with two codes gives each half of its weight."""
    model = as_tables(model)
    digits, states, halves, slack, count = [], [], [], ZERO, 0
    for size in model.sizes:
        width = (size - 1).bit_length()
        digits.append(tuple(range(count, count + width)))
        count += width
        states.append([code if code < size else code - 2 ** (width - 1) for code in range(2**width)])
        if size < 2**width:
            codes = np.bincount(states[-1])[states[-1]].reshape([2] * width)
            halves.append(Term(digits[-1], -np.log(codes)))
            slack += distance(halves[-1].table, -np.log(balls(codes)))
    scopes = [tuple(digit for v in factor.scope for digit in digits[v]) for factor in model.factors]
    run.reserve(sum(2 ** len(scope) for scope in scopes))
    factors = [
        Term(scope, factor.within(states).table.reshape([2] * len(scope)))
        for scope, factor in zip(scopes, model.factors, strict=True)
    ]
    return run.prove(TableModel([2] * count, factors + halves, model.offset, slack), *node.below(1))
