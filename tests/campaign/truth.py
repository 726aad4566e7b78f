"""Log Z and probabilities of a case, by enumeration in Arb."""

import math
from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import accumulate
from typing import Any

import numpy as np
from flint import arb, ctx

from certify.check.marginals.events import Assignment
from tests.campaign.cases import Case


class FalseStatement(AssertionError):
    pass


class Truth:
    """Log weights are summed at the test suite's 2,400 bits, and their exponentials at `bits`."""

    def __init__(self, case: Case, bits: int = 192) -> None:
        self.case, self.bits = case, bits

    @cached_property
    def _logs(self) -> Any:
        states = self.case.model.cardinalities.tolist()
        total = np.full([1] * (len(states) + 1), arb(0), object)
        # In this order the sum grows an axis at a time.
        for scope, entries in sorted(self.case.terms, key=lambda term: max(term[0], default=-1)):
            table = np.array(entries, object).reshape([states[v] for v in scope]).transpose(np.argsort(scope))
            total = total + table.reshape([n if v in scope else 1 for v, n in enumerate(states)] + [1])
        return np.broadcast_to(total, [*states, 1])

    @cached_property
    def peak(self) -> arb | None:
        """The greatest log weight, or None if Z = 0."""
        return max((value for value in self._logs.flat if value.is_finite()), default=None)

    @cached_property
    def _weights(self) -> Any:
        with ctx.workprec(self.bits + 340):  # A log weight has up to 340 bits before the point.
            gaps = [value - self.peak if value.is_finite() else None for value in self._logs.flat]
        with ctx.workprec(self.bits):
            weights = [arb(0) if gap is None else gap.exp() for gap in gaps]
        return np.array(weights, object).reshape(self._logs.shape)

    @cached_property
    def log_z(self) -> arb:
        if self.peak is None:
            return arb(-math.inf)
        with ctx.workprec(self.bits):
            rest = self._weights.sum().log()
        return self.peak + rest

    @cached_property
    def finer(self) -> "Truth":
        return Truth(self.case, 2400)

    def _agreeing(self, assignment: Assignment) -> Any:
        mask = np.zeros(self._logs.shape, bool)
        mask[tuple(dict(assignment).get(v, slice(None)) for v in range(mask.ndim))] = True
        return mask

    def odds(self, states: Assignment, given: Assignment = ()) -> tuple[arb, arb]:
        """The weights of an event and of its complement, within the evidence."""
        event, evidence = self._agreeing(states), self._agreeing(given)
        with ctx.workprec(self.bits):
            return sum(self._weights[event & evidence], arb(0)), sum(self._weights[~event & evidence], arb(0))

    def moments(self, values: Any) -> tuple[arb, arb]:
        """The mean and variance of an array of exact values, one for each state."""
        pairs = [(p, x) for p, x in zip(self._weights.flat, values.flat, strict=True) if not p.is_zero()]
        # Measuring from the likeliest state keeps a tiny variance from drowning in the mean's radius.
        origin, total = max(pairs, key=lambda pair: pair[0].mid())[1], sum(p for p, _ in pairs)
        shift = sum(p * (x - origin) for p, x in pairs) / total
        return origin + shift, sum(p * (x - origin) * (x - origin) for p, x in pairs) / total - shift * shift

    def moments_of(self, case: Case) -> tuple[arb, arb]:
        """`moments` of the log weight of a case on the same variables."""
        return self.moments((self if case is self.case else Truth(case))._logs)

    def log_weight(self, state: Sequence[int]) -> arb:
        total, states = arb(0), self.case.model.cardinalities
        for scope, entries in self.case.terms:
            total += entries[reduce(lambda place, v: place * states[v] + state[v], scope, 0)]
        return total if total.is_finite() else arb(-math.inf)

    def outcome_odds(self, scope: Sequence[int]) -> list[tuple[arb, arb]]:
        """`odds` for each joint state of these variables."""
        moved = np.moveaxis(self._weights, scope, range(len(scope)))
        with ctx.workprec(self.bits):
            return with_complements(
                moved.reshape(math.prod(moved.shape[: len(scope)]), -1).sum(axis=1).tolist()
            )


def with_complements(weights: list[arb]) -> list[tuple[arb, arb]]:
    """Each weight, and the sum of the others. A difference would lose a small one."""
    before, after = (list(accumulate(order, initial=arb(0))) for order in (weights, weights[::-1]))
    return [(weight, before[k] + after[-k - 2]) for k, weight in enumerate(weights)]


def in_order(small: Any, large: Any, what: object) -> bool:
    """Whether `small` ≤ `large` is certain. Raises if the opposite is."""
    if small <= large:
        return True
    if small > large:
        raise FalseStatement(f"{what}: {arb(small).str(20)} > {arb(large).str(20)}")
    return False
