"""Recognising tables that are short signed sums of products.

In a noisy-OR or noisy-MAX, the chance that the child is at most k is a product over the parents (Díez and
Galán, Efficient computation for the noisy MAX, 2003). With the child observed, the table is a constant less a
product, as is a clause. The fits are made in fractions, so that a zero comes out as a zero.
"""

from collections.abc import Container, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from certify.check.core.errors import Rejected
from certify.check.core.limits import Limits
from certify.check.log_z.signed.rule import MOST_TERMS, checked_arms
from certify.check.log_z.signed.tables import Longs
from solvers.models import FactorGraph
from solvers.numerics.arrays import Floats

LARGEST_TABLE = 2**16
# A fit may miss an entry by the first share of it. Within the second, no other form is tried.
_TOLERANCE, _CLOSE = 1e-4, 1e-11
# Ratios this near to 0 are put down to rounding.
_NEGLIGIBLE = 2.0**-46
# For each axis, a weight for each state.
_Product = list[list[Fraction]]


def gates_of(graph: FactorGraph, limits: Limits, plain: Container[int] = ()) -> dict[str, Any]:
    """The witness's `gates`, `terms` and `weights`, from all factors but those that are to stay `plain`.

    A table on two variables is of use only in a chain.
    """
    arities, sizes = np.diff(graph.scope_offsets), np.diff(graph.table_offsets)
    could_link = np.diff(graph.incidence.offsets) == 2
    known: dict[tuple[object, ...], Floats | None] = {}
    gates, terms, weights = [], [], [np.zeros((0, 2))]
    for factor in np.flatnonzero((arities > 1) & (sizes <= LARGEST_TABLE)).tolist():
        limits.require_time()
        logs = graph.log_table(factor)
        if factor in plain or (arities[factor] == 2 and not could_link[graph.scope(factor)].any()):
            continue
        if (key := (logs.shape, logs.tobytes())) not in known:
            known[key] = factorised(logs, limits)
        if (found := known[key]) is not None:
            gates.append(factor)
            terms.append(len(found) // sum(logs.shape))
            weights.append(found)
    return {
        "gates": np.array(gates, np.int64),
        "terms": np.array(terms, np.int64),
        "weights": np.concatenate(weights),
    }


def factorised(logs: Floats, limits: Limits) -> Floats | None:
    """The table's rows of `weights`, if it has one of the forms."""
    if (peak := logs.max()) == -np.inf:
        return None
    table, best, least = np.exp(logs - peak), None, _TOLERANCE
    for products in _forms(table):
        rows = [
            _two_floats(weight) for axis in range(table.ndim) for term in products for weight in term[axis]
        ]
        with suppress(Rejected):
            if (miss := checked_arms(logs - peak, len(products), np.array(rows), limits)[1]) < least:
                best, least = np.array(rows), miss
        if least < _CLOSE:
            break
    return best


def _forms(table: Floats) -> Iterator[list[_Product]]:
    """Each is fitted along the lines through one entry."""
    corner = np.unravel_index(table.argmax(), table.shape)
    if np.allclose(reduce(np.multiply.outer, _lines(table, corner)), table, rtol=_TOLERANCE, atol=0):
        yield [_product([_exactly(line) for line in _lines(table, corner)], corner)]
    for child in range(table.ndim):
        totals = table.sum(child)
        if table.shape[child] <= MOST_TERMS and np.ptp(totals) <= _TOLERANCE * totals.max():
            # With one parent both directions fit. In a chain, the state that a cause can rule out is the
            # first.
            for step in (1, -1) if table.take(0, child).min() <= table.take(-1, child).min() else (-1, 1):
                yield _noisy_max(table, child, step)
    if table.ndim > 1 and min(table.shape) > 1:
        yield from _constant_less_product(table)


def _lines(table: Floats, corner: tuple[Any, ...]) -> list[Floats]:
    return [table[(*corner[:axis], slice(None), *corner[axis + 1 :])] for axis in range(len(corner))]


def _exactly(numbers: Floats) -> Longs:
    return np.array([Fraction(number) for number in numbers.flat], object).reshape(numbers.shape)


def _product(lines: list[Longs], corner: tuple[Any, ...]) -> _Product:
    """The product with these lines through the corner. Its scale goes on the first axis."""
    scale = lines[0][corner[0]]
    ratios = [[entry / scale if scale else Fraction(0) for entry in line] for line in lines]
    return [[scale * ratio for ratio in ratios[0]], *ratios[1:]]


def _noisy_max(table: Floats, child: int, step: int) -> list[_Product]:
    """Term k is the weight of the child's states up to k, in that direction. It is taken off at k + 1."""
    table = np.moveaxis(table, child, -1)[..., ::step]
    corner, states = np.unravel_index(table[..., 0].argmax(), table.shape[:-1]), table.shape[-1]
    total, products = _exactly(table[corner]).sum(), []
    lines = [_exactly(line) for line in _lines(table, corner)]
    for term in range(states):
        # The smaller side is the more accurate.
        sides = [(line[:, : term + 1].sum(1), line[:, term + 1 :].sum(1)) for line in lines]
        weights = [np.where(head < tail, head, total - tail) for head, tail in sides]
        scale = weights[0][corner[0]]
        parents = [[entry / scale if scale else Fraction(0) for entry in line] for line in weights]
        own = [scale * ((state == term) - (state == term + 1)) for state in range(states)][::step]
        products.append([*parents[:child], own, *parents[child:]])
    return products


def _constant_less_product(table: Floats) -> Iterator[list[_Product]]:
    """The constant is the largest entry where some cause is certain, and otherwise makes a minor vanish."""
    corner = np.unravel_index(table.argmin(), table.shape)
    lines = [_exactly(line) for line in _lines(table, corner)]
    first, second = sorted(range(table.ndim), key=lambda axis: -max(lines[axis]))[:2]
    far = list(corner)
    far[first], far[second] = lines[first].argmax(), lines[second].argmax()
    a, b, c, d = Fraction(table[corner]), max(lines[first]), max(lines[second]), Fraction(table[tuple(far)])
    for constant in [Fraction(1), *([(a * d - b * c) / (a + d - b - c)] if a + d != b + c else [])]:
        if abs(constant) < 2**20:
            gaps = [np.where(abs(constant - line) < _NEGLIGIBLE, 0, line - constant) for line in lines]
            flat = [[constant] * len(lines[0]), *([Fraction(1)] * len(line) for line in lines[1:])]
            yield [_product(gaps, corner), flat]


def _two_floats(number: Fraction) -> tuple[float, float]:
    high = float(max(min(number, Fraction(2**100)), Fraction(-(2**100))))
    return high, float(number - Fraction(high)) if abs(high) < 2**100 else 0.0
