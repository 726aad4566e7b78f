"""One model on one data set: sum out each row's missing cells, and search for bounds on what is left."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from certify.api.log_z.result import LogZResult
from certify.api.log_z.run import log_z
from certify.api.results import Stop
from certify.check.core.enclosure import Enclosure
from certify.check.core.errors import LimitReached
from certify.check.core.interval import Interval
from certify.check.core.limits import Limits
from certify.check.core.witness import Witness
from certify.check.log_z.statement import Reduction, prove
from certify.check.tables.small_steps import MOST_AXES
from certify.derived.rows import MISSING, complete_rows, log_likelihood_of, stacked
from certify.generate.orders.cost import order_cost
from certify.generate.orders.fill import fill_order
from solvers.errors import InputError
from solvers.models import Ising, Model, is_ising, to_factor_graph, to_ising
from solvers.numerics.arrays import Floats, Integers
from solvers.numerics.clock import start_up

# Numbers held at once while rows are stacked, and table entries made while they are summed out.
_CELLS_A_STACK = 2**20
_ENTRIES_A_BATCH = 2**22
# A row that needs more entries than this is better left to the search, whose exact method is quicker.
_ENTRIES_A_ROW = 2**20
# So is one whose layer takes more seconds than this, since a search may stop at a width.
_LONGEST_LAYER = 0.25
_SHORTEST_SEARCH = 0.005
# With less time than this for each row, a race among all methods would use it up before any gave a bound.
_SECONDS_TO_RACE = 0.25
_QUICK_METHODS = ("mini-bucket", "mean-field")


@dataclass
class _Stack:
    """Distinct rows that each occur `count` times, and the interval on their Σ log Z(row)."""

    count: int
    states: Any = field(repr=False)
    interval: Interval
    settled: bool


class Fit:
    """Holds a proved interval from the start, and narrows it when given time."""

    def __init__(self, model: Model, states: Any, counts: Integers, limits: Limits, **options: Any) -> None:
        """Rows are summed out until the deadline of `limits`. `options` are for `certify.log_z`."""
        self.model, self.rows, self.options = model, int(counts.sum()), options
        self.interrupted = limits.interrupted
        self.normaliser: LogZResult | None = None
        self._row_model = to_ising(model) if is_ising(model) else model
        self._stacks: list[_Stack] = []
        for count, rows in _by_multiplicity(states, counts):
            for part in _batches(_sizes(self._row_model, rows), _CELLS_A_STACK):
                self._stacks += self._summed(count, rows[part], limits)

    @property
    def interval(self) -> Interval:
        return self.interval_given(self.normaliser)

    def interval_given(self, found: LogZResult | None) -> Interval:
        whole = Interval() if found is None else Interval(found.lower, found.upper)
        return log_likelihood_of([(stack.count, stack.interval) for stack in self._stacks], self.rows, whole)

    @property
    def rows_width(self) -> float:
        return math.fsum(stack.count * stack.interval.width for stack in self._stacks)

    @property
    def open_rows(self) -> int:
        """Rows whose missing cells were not summed out exactly."""
        return sum(stack.count * len(stack.states) for stack in self._stacks if not stack.settled)

    def each_row(self, states: Any, seconds: float) -> Enclosure:
        """log Z(row) for each row. Those with missing cells share the time; late ones get a crude bound."""
        distinct, places = _distinct(states)
        ends, is_open = np.empty((2, len(distinct))), np.any(distinct == MISSING, axis=1)
        complete, limits, graph = np.flatnonzero(~is_open), Limits.of(seconds), to_factor_graph(self.model)
        for part in _batches(np.full(len(complete), self.model.entry_count + 1.0), _CELLS_A_STACK):
            weights = complete_rows(graph, distinct[complete[part]])
            ends[:, complete[part]] = weights.lower, weights.upper
        for left, row in reversed(list(enumerate(np.flatnonzero(is_open), 1))):
            (stack,) = self._summed(1, distinct[[row]], limits)
            found: Any = stack.interval
            if not stack.settled and limits.remaining > _SHORTEST_SEARCH * left:
                found = self._search(stacked(self._row_model, stack.states), limits.remaining / left, None)
            ends[:, row] = found.lower, found.upper
        return Enclosure(*ends[:, places])

    def _summed(self, count: int, rows: Any, limits: Limits) -> Iterator[_Stack]:
        """Stacks that are exact, and last one of the rows that were too hard or too late."""
        model, left = stacked(self._row_model, rows), np.ones(len(rows), np.bool_)
        try:
            if model.variable_count:
                limits.require_time()
                order, owners, costs = _plan(model, rows, limits)
                easy = np.flatnonzero(costs <= _ENTRIES_A_ROW)
                for part in _batches(costs[easy], min(_ENTRIES_A_BATCH, limits.memory // 64)):
                    chosen = np.isin(np.arange(len(rows)), easy[part])
                    own = model if chosen.all() else stacked(self._row_model, rows[chosen])
                    kept = chosen[owners]
                    interval = _summed_out(own, (np.cumsum(kept) - 1)[order[kept[order]]], limits)
                    left &= ~chosen
                    yield _Stack(count, rows[chosen], interval, settled=True)
            for row in np.flatnonzero(left) if isinstance(model, Ising) and model.variable_count else ():
                own = stacked(self._row_model, rows[[row]])
                if (summed := _summed_over_layer(own, limits.remaining / left.sum(), limits)) is None:
                    break
                left[row] = False
                yield _Stack(count, rows[[row]], summed, settled=True)
        except LimitReached:
            pass
        if left.any():
            rest = model if left.all() else stacked(self._row_model, rows[left])
            yield _Stack(
                count, rows[left], prove(rest, "trivial", Limits()).interval, not rest.variable_count
            )

    def improve(self, limits: Limits, width: float | None = None, risk: float = 0.0) -> None:
        """Share the time between log Z and the open rows. `width` is wanted of the whole interval.

        Only log Z may take the `risk`, since its width counts once for every row.
        """
        waiting = [stack for stack in self._stacks if not stack.settled]
        rest = sum(stack.count * len(stack.states) for stack in waiting)
        each = None if width is None else 0.98 * width / (self.rows + rest)
        final = (Stop.EXACT,) if risk else (Stop.EXACT, Stop.EXHAUSTED)
        if self.normaliser is None or self.normaliser.stop not in final:
            seconds = limits.remaining * (0.5 if waiting else 1.0)
            found = self._search(self.model, max(seconds, _SHORTEST_SEARCH), each, risk=risk)
            if found.upper == -math.inf:
                raise InputError("no state of the model has positive weight, so it gives no probabilities")
            if self.normaliser is None or found.width <= self.normaliser.width:
                self.normaliser = found
        for stack in waiting:
            weight = stack.count * len(stack.states)
            seconds, rest = max(limits.remaining * weight / rest, _SHORTEST_SEARCH), rest - weight
            if limits.remaining >= _SHORTEST_SEARCH:
                model = stacked(self._row_model, stack.states)
                hurried = seconds < _SECONDS_TO_RACE * len(stack.states)
                found = self._search(model, seconds, each and each * len(stack.states), hurried=hurried)
                stack.interval &= Interval(found.lower, found.upper)
                stack.settled = found.stop is Stop.EXACT

    def _search(
        self, model: Model, seconds: float, width: float | None, *, hurried: bool = False, risk: float = 0.0
    ) -> LogZResult:
        quick: dict[str, Any] = (
            {"methods": _QUICK_METHODS} if hurried and self.options["methods"] is None else {}
        )
        found = log_z(model, time=seconds, width=width, risk=risk, **(self.options | quick))
        if found.stop is Stop.INTERRUPTED:
            self.interrupted.set()
        return found


def _distinct(states: Any) -> tuple[Any, Integers]:
    """The distinct rows, and each row's place among them. `unique` along an axis is slow for long rows."""
    keys = states.view(f"V{states.shape[1] * states.itemsize}").ravel()
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return states[firsts], places


def _by_multiplicity(states: Any, given: Integers) -> Iterator[tuple[int, Any]]:
    """The distinct rows, grouped by how often they occur; the most frequent first."""
    distinct, which = _distinct(states)
    counts = np.bincount(which, given).astype(np.int64)  # Exact, since they add up to less than 2^53.
    for count in np.unique(counts)[::-1].tolist():
        yield count, distinct[counts == count]


def _batches(costs: Floats, limit: float) -> Iterator[slice]:
    starts = np.flatnonzero(np.diff(np.cumsum(costs) // limit, prepend=-1)).tolist()
    return (slice(start, stop) for start, stop in pairwise([*starts, len(costs)]))


def _sizes(model: Model, rows: Any) -> Floats:
    """About how many numbers each row adds to a stack."""
    missing = rows == MISSING
    counts = missing.sum(axis=1, dtype=np.float64)
    if isinstance(model, Ising):
        ever = missing.any(axis=0)
        edges = np.count_nonzero(ever[model.i] & ever[model.j])
        return model.variable_count + edges / 16 + 2 * np.minimum(edges, counts**2)
    largest = np.exp2(np.minimum(counts * np.log2(model.cardinalities.max()), 40))
    entries = np.minimum(len(model.log_tables), model.factor_count * largest)
    return model.variable_count + len(model.scope_variables) + entries


def _plan(model: Model, rows: Any, limits: Limits) -> tuple[Integers, Integers, Floats]:
    """An order for a stack's variables, the row of each variable, and the entries that each row makes."""
    order = fill_order(model.graph, model.cardinalities, limits, cap=MOST_AXES)
    cost, owners = order_cost(model.graph, model.cardinalities, order), np.nonzero(rows == MISSING)[0]
    entries = np.where(cost.widths > MOST_AXES, np.inf, np.exp2(np.minimum(cost.bits, 64)))
    return order, owners, np.bincount(owners, entries, len(rows)).astype(np.float64)


def _summed_out(model: Model, order: Integers, limits: Limits) -> Interval:
    reduction = Reduction(model, "sum-out", limits, Witness(order=order))
    return reduction.conclude([prove(reduction.parts[0], "trivial", Limits())]).interval


def _summed_over_layer(model: Model, seconds: float, limits: Limits) -> Interval | None:
    """As for the hidden units of an RBM. None if there is no layer to sum in about that time."""
    with start_up():
        from certify.generate.log_z.dense.autoregressive import seconds_to_sum, small_layer

    assert isinstance(model, Ising)
    layer = small_layer(model)
    if layer is None or seconds_to_sum(model, layer, limits.threads) > min(2 * seconds, _LONGEST_LAYER):
        return None
    return prove(model, "layer", limits, layer=layer).interval
