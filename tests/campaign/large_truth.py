"""What `Truth` gives, for a million states: enumeration in long doubles, with each rounding counted.

Arb supplies the tables' weights. A weight of many states is made of products and sums of those, and an
underflow raises. So after k roundings it is within a factor 1 ± 2ku of the truth, and it returns to Arb as
such a ball. On x86, u is 2^-64, so a ball is narrower than any interval that doubles can prove.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from flint import arb, ctx

from certify.check.marginals.events import Assignment
from tests.campaign.cases import Case
from tests.campaign.truth import Truth, with_complements

_UNIT = float(np.finfo(np.longdouble).eps) / 2
# Within this range of the peak, both of the doubles that carry a weight out of Arb are normal numbers.
_DEEPEST = 600


def _long(values: Iterable[arb]) -> Any:
    """Each within two roundings."""
    pairs = np.array([(high := float(value), float(value - high)) for value in values], np.longdouble)
    return pairs.sum(axis=1)


def _exact(value: Any) -> arb:
    numerator, denominator = value.as_integer_ratio()
    return arb(numerator) / denominator


def _joined(operation: np.ufunc, states: list[int], tables: Iterable[tuple[Sequence[int], Any]]) -> Any:
    """The product or sum of tables at each joint state. In this order it grows an axis at a time."""
    buckets: dict[int, list[Any]] = {}
    for scope, entries in sorted(tables, key=lambda table: sorted(table[0]), reverse=True):
        table = entries.reshape([states[v] for v in scope]).transpose(np.argsort(scope))
        shape = [n if v in scope else 1 for v, n in enumerate(states)]
        buckets.setdefault(min(scope, default=-1), []).append(table.reshape(shape))
    return np.broadcast_to(reduce(operation, (reduce(operation, own) for own in buckets.values())), states)


def _total(table: Any) -> arb:
    """An axis at a time, so that no term meets more roundings than the variables have states."""
    while table.ndim:
        table = table.sum(axis=0)
    return _exact(table)


class LargeTruth(Truth):
    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self._states = case.model.cardinalities.tolist()
        self._peaks = [max((x for x in logs if x.is_finite()), default=arb(0)) for _, logs in case.terms]
        # Three for each table, those of a sum, and a few for the products of a moment.
        self._error = arb(0, 2 * _UNIT * (3 * len(case.terms) + sum(self._states) + 4))

    @property
    def finer(self) -> Truth:
        return self

    @cached_property
    @np.errstate(under="raise")
    def _sums(self) -> list[Any]:
        """Entry v has the weights with the variables before v summed out. Each table's peak is 1."""
        tables = []
        for (scope, logs), peak in zip(self.case.terms, self._peaks, strict=True):
            assert all(peak - x < _DEEPEST for x in logs if x.is_finite())
            with ctx.workprec(self.bits):
                tables.append((scope, _long((x - peak).exp() if x.is_finite() else arb(0) for x in logs)))
        sums = [_joined(np.multiply, self._states, tables)]
        for _ in self._states:
            sums.append(sums[-1].sum(axis=0))
        return sums

    def _log(self, weight: Any) -> arb:
        with ctx.workprec(self.bits):
            return sum(self._peaks) + (_exact(weight) * (1 + self._error)).log()

    @cached_property
    def peak(self) -> arb | None:
        return self._log(self._sums[0].max()) if self._sums[-1] else None

    @cached_property
    def log_z(self) -> arb:
        return self._log(self._sums[-1]) if self._sums[-1] else arb(-math.inf)

    def _outcomes(self, scope: Sequence[int]) -> Any:
        """The weight of each joint state of these variables, with an axis for each."""
        table, kept = self._sums[min(scope)], 0
        for variable in range(min(scope), len(self._states)):
            if variable in scope:
                kept += 1
            else:
                table = table.sum(axis=kept)
        balls = [_exact(weight) * (1 + self._error) for weight in table.flat]
        return np.array(balls, object).reshape(table.shape).transpose(np.argsort(np.argsort(scope)))

    def outcome_odds(self, scope: Sequence[int]) -> list[tuple[arb, arb]]:
        with ctx.workprec(self.bits):
            return with_complements(self._outcomes(list(scope)).ravel().tolist())

    def odds(self, states: Assignment, given: Assignment = ()) -> tuple[arb, arb]:
        scope, sides = sorted({variable for variable, _ in (*states, *given)}), [arb(0), arb(0)]
        for outcome, weight in np.ndenumerate(self._outcomes(scope)):
            if (held := set(zip(scope, outcome, strict=True))) >= set(given):
                sides[not held >= set(states)] += weight
        return sides[0], sides[1]

    @np.errstate(under="raise")
    def moments_of(self, case: Case) -> tuple[arb, arb]:
        """If each value moves by at most δ, so do the mean and the standard deviation."""
        tables = [(scope, _long(x if x.is_finite() else arb(0) for x in logs)) for scope, logs in case.terms]
        size = sum(_exact(np.abs(entries).max()) for _, entries in tables)
        delta = size * arb(0, 2 * _UNIT * (len(tables) + 4))
        weights, values = self._sums[0], _joined(np.add, self._states, tables)
        origin = values.flat[weights.argmax()]
        gaps, total = values - origin, _exact(self._sums[-1]) * (1 + self._error)
        pulls = weights * gaps
        shift = (_total(pulls) + _total(np.abs(pulls)) * 2 * self._error) / total
        variance = _total(pulls * gaps) * (1 + self._error) / total - shift * shift
        deviation = variance.nonnegative_part().sqrt() + delta
        return _exact(origin) + shift + delta, deviation * deviation
