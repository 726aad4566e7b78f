"""`signed`: factorise what tables can be, order the network, and lengthen the integers until they suffice.

Its size is the number of further orders to try.
"""

import math
from collections.abc import Container, Iterator

import numpy as np

from certify.check.core.errors import OutOfMemory
from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Witness
from certify.check.log_z.signed.rule import MOST_BITS, WIDEST_SPAN, SignedNetwork, enclosed_logs
from certify.check.log_z.signed.tables import MOST_AXES, MOST_ENTRIES, SignedElimination
from certify.check.log_z.statement import Bound, prove, recorded
from certify.generate.log_z.method import Method
from certify.generate.log_z.signed.gates import LARGEST_TABLE, factorised, gates_of
from certify.generate.orders.cost import order_cost
from certify.generate.orders.fill import fill_order
from certify.generate.scheduler.worker import SELDOM, USUALLY, Forecast, Turn
from solvers.models import FactorGraph, Ising, Model, to_factor_graph
from solvers.numerics.arrays import Integers, offsets_of

_FIRST_BITS, _NARROW = 256, 1e-11
# Seconds to fit and check a gate, for each table in an elimination, and for each entry of a step.
_SECONDS_A_FACTOR, _SECONDS_A_TABLE, _SECONDS_AN_ENTRY = 2e-4, 4e-5, 6e-7
_TABLES_SAMPLED, _MOST_ORDERS = 8, 200


def why_not_signed(model: Model) -> str | None:
    if isinstance(model, Ising):
        return "it applies to tables only"
    arities, sizes = np.diff(model.scope_offsets), np.diff(model.table_offsets)
    wide = np.flatnonzero((arities > 2) & (sizes <= LARGEST_TABLE))
    if not len(wide):
        return "no table on three or more variables can be factorised"
    peaks = np.repeat(np.maximum.reduceat(model.log_tables, model.table_offsets[:-1]), sizes)
    if arities.max() > MOST_AXES or np.any(
        (model.log_tables < peaks - WIDEST_SPAN) & np.isfinite(model.log_tables)
    ):
        return "a table is too wide, or its entries are too far apart"
    return None


class SignedSearch:
    """What the searches for log Z and for marginals share. `passes` is their cost in eliminations.

    The factors in `plain` are not factorised, so their variables stay in the network.
    """

    def __init__(
        self,
        graph: FactorGraph,
        rng: np.random.Generator,
        passes: float = 1.0,
        bits: int = _FIRST_BITS,
        plain: Container[int] = (),
    ) -> None:
        self._graph, self._rng, self._passes, self._plain = graph, rng, passes, plain
        self.network: SignedNetwork | None = None
        self.orders, self.bits, self._promise = 0, bits, USUALLY
        self._order: Integers | None = None
        self._entries, self._ordering, self._sampled = math.inf, 0.0, False

    @property
    def seconds_to_sum(self) -> float:
        tables = len(self.network.tables) if self.network else 0
        growth = max(self.bits / _FIRST_BITS / 2, 1) ** 1.6
        return self._passes * (_SECONDS_A_TABLE * tables + _SECONDS_AN_ENTRY * growth * self._entries)

    def forecast(self) -> Forecast:
        if self.network is None:
            return Forecast(
                _SECONDS_A_FACTOR * (self._graph.factor_count if self._sampled else 20), self._promise
            )
        return Forecast(
            min(self.seconds_to_sum, 0.01),
            USUALLY if self._order is not None else SELDOM,
            self.seconds_to_sum,
        )

    def is_ready(self, turn: Turn) -> bool:
        """Prepare within the turn, and say whether to sum now. Raises `OutOfMemory` if that never will be."""
        if not self._sampled:
            self._sample(turn.limits)
        if self.network is None:
            if self.forecast().seconds > 2 * turn.remaining:
                return False
            self.build(turn.limits)
        while self.orders < _MOST_ORDERS and self._ordering < self.seconds_to_sum / 4 and turn.remaining:
            self.try_order(turn.limits)
            # Further orders have not been seen to gain more than a few variables of width.
            if self.orders > 1 and self._entries > 64 * MOST_ENTRIES:
                break
        if self._order is None and (self.orders >= _MOST_ORDERS or self._entries > 64 * MOST_ENTRIES):
            raise OutOfMemory("the factorised network is still too wide")
        return self._order is not None and self.seconds_to_sum <= min(
            3 * turn.remaining + 0.1, turn.limits.remaining
        )

    def _sample(self, limits: Limits) -> None:
        """Clauses factorise too, but that seldom narrows a formula."""
        graph, self._sampled = self._graph, True
        wide = np.flatnonzero(
            (np.diff(graph.scope_offsets) > 2) & (np.diff(graph.table_offsets) <= LARGEST_TABLE)
        )
        tables = [graph.log_table(f) for f in self._rng.permutation(wide)[:_TABLES_SAMPLED]]
        fitting = (t for t in tables if np.ptp(t[t > -np.inf]) > 0 and factorised(t, limits) is not None)
        self._promise = USUALLY if next(fitting, None) is not None else SELDOM

    def build(self, limits: Limits) -> None:
        self._gates = gates_of(self._graph, limits, self._plain)
        self.network = network = SignedNetwork(self._graph, Witness(**self._gates), limits)
        self._variables = np.array(sorted(network.lengths), np.int64)
        scopes = np.searchsorted(self._variables, [v for table in network.tables for v in table.variables])
        offsets = offsets_of(np.array([len(table.variables) for table in network.tables], np.int64))
        self._lengths = np.array([network.lengths[variable] for variable in self._variables], np.int64)
        self._links = FactorGraph.from_trusted(self._lengths, offsets, scopes, np.zeros(0), 0, 0).graph
        self.try_order(limits)

    def try_order(self, limits: Limits) -> None:
        began = clock()
        order = fill_order(
            self._links, self._lengths, limits, self._rng, noise=0.3 * (self.orders % 2), cap=MOST_AXES
        )
        cost = order_cost(self._links, self._lengths, order)
        if (entries := 2.0 ** min(cost.log2_operations, 200)) < self._entries:
            fits = cost.log2_largest <= math.log2(MOST_ENTRIES) - 1e-9 and cost.width < MOST_AXES
            if fits or self._order is None:
                self._entries, self._order = entries, self._variables[cost.postorder] if fits else None
        self.orders, self._ordering = self.orders + 1, self._ordering + clock() - began

    def eliminated(self, limits: Limits, *, keeps: bool = False) -> tuple[SignedElimination, Witness, bool]:
        """The sum, its witness, and whether longer integers would gain nothing."""
        if self.network is None or self._order is None:
            raise OutOfMemory("the factorised network is still too wide")
        witness = Witness(**self._gates, order=self._order, bits=self.bits)
        elimination = self.network.eliminated(witness, limits, keeps=keeps)
        logs = enclosed_logs(elimination.total)
        rounding = _NARROW + 1e-14 * abs(logs.upper[0])
        is_final = (
            logs.upper[0] == -math.inf or logs.upper[0] - logs.lower[0] < rounding or self.bits >= MOST_BITS
        )
        self.bits = min(2 * self.bits, MOST_BITS)
        return elimination, witness, is_final


class Signed(Method):
    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        super().__init__(model, rng)
        self._search = SignedSearch(to_factor_graph(model), rng)

    obstacle = staticmethod(why_not_signed)

    def forecast(self, limits: Limits) -> Forecast:
        return self._search.forecast()

    def improve(self, turn: Turn) -> Iterator[Bound]:
        while not self.finished and self._search.is_ready(turn):
            yield self._bound(turn.limits)

    def at_size(self, size: int, limits: Limits) -> Bound:
        self._search.build(limits)
        for _ in range(size):
            self._search.try_order(limits)
        bound = prove(self.model, "trivial", limits)
        while not self.finished:
            bound = self._bound(limits)
        return bound

    def _bound(self, limits: Limits) -> Bound:
        elimination, witness, self.finished = self._search.eliminated(limits)
        assert self._search.network is not None
        return recorded(
            self.model, "signed", self._search.network.interval(elimination.total), **witness.arrays
        )
