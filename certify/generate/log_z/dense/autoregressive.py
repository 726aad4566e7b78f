"""`autoregressive`: a lower bound from a distribution that reveals one spin at a time, summed over modes.

A model in which every coupling touches a small layer of spins comes out exact. At a fixed size k, the layer
may have up to 3k spins; otherwise k is the number of refinements.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from certify.check.core.frame import require_ising
from certify.check.core.limits import Limits
from certify.check.log_z.dense.innovations import MATRICES
from certify.check.log_z.dense.layer import LARGEST_LAYER
from certify.check.log_z.statement import Bound, prove
from certify.generate.log_z.dense.decomposition import is_sparse
from certify.generate.log_z.dense.innovations import InnovationSearch
from certify.generate.log_z.dense.matrices import MOST_SPINS, dense_obstacle, settled_fields, weakest_first
from certify.generate.log_z.dense.modes import mixture_steps
from certify.generate.log_z.dense.staged import Staged, Steps, seconds_to_factor
from certify.generate.scheduler.worker import Forecast, Side, Turn
from solvers.models import Ising, Model
from solvers.numerics.arrays import Integers

_LAYER_SPINS_A_SIZE = 3
# Looking for a layer waits for a turn that is long enough, unless it is over within the second figure.
_SECONDS_TO_SCAN_AN_EDGE, _FREE_SCAN = 2e-8, 1e-3
# An exact sum is waited for if it fits in this share of the time left.
_SHARE_TO_SUM = 0.85


class Autoregressive(Staged):
    sides = Side.LOWER

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        super().__init__(model, rng)
        self._seconds_to_scan = _SECONDS_TO_SCAN_AN_EDGE * (
            len(require_ising(model).J) + model.variable_count
        )
        self._allowed = _FREE_SCAN

    @staticmethod
    def obstacle(model: Model) -> str | None:
        # A large model may still have a small layer.
        return None if isinstance(model, Ising) else dense_obstacle(model)

    @cached_property
    def _layer(self) -> Integers | None:
        return small_layer(require_ising(self.model))

    def _seconds_to_sum(self, limits: Limits) -> float | None:
        """None if there is no layer, or no time for its sum."""
        if self._layer is None:
            return None
        seconds = seconds_to_sum(require_ising(self.model), self._layer, limits.threads)
        return seconds if seconds < _SHARE_TO_SUM * limits.remaining else None

    def forecast(self, limits: Limits) -> Forecast:
        seconds = self._seconds_to_sum(limits) if self._seconds_to_scan < self._allowed else None
        return super().forecast(limits)._replace(to_finish=seconds)

    def improve(self, turn: Turn) -> Iterator[Bound]:
        self._allowed = max(self._allowed, turn.remaining)
        if self._seconds_to_scan > self._allowed:
            return
        if self._layer is not None and (seconds := self._seconds_to_sum(turn.limits)) is not None:
            if seconds < turn.remaining:
                self.finished = True
                yield prove(self.model, "layer", turn.limits, layer=self._layer)
            return
        yield from super().improve(turn)

    def at_size(self, size: int, limits: Limits) -> Bound:
        if self._layer is not None and len(self._layer) <= _LAYER_SPINS_A_SIZE * size:
            return prove(self.model, "layer", limits, layer=self._layer)
        return super().at_size(size, limits)

    def steps(self, effort: int, limits: Limits) -> Steps:
        model, count = require_ising(self.model), self.model.variable_count
        if count > MOST_SPINS:
            return
        yield 2 * seconds_to_factor(count)
        limits.require_memory((MATRICES + 3) * 8 * count**2)
        ordered = weakest_first(model.dense_couplings())
        search = InnovationSearch(ordered, upper=False)
        local_fields = settled_fields(model, ordered, self.rng)
        yield from search.tuned(model, local_fields, effort, limits)
        # The distribution with no responses at all, which is what is left in a deeply frozen glass. It comes
        # second, since the portfolio judges a method by its first bound.
        yield prove(model, "mean-field", limits, fields=np.clip(local_fields, -40, 40))
        del search, ordered
        if effort and not is_sparse(model):
            yield from mixture_steps(model, effort, limits, with_upper=False)


def small_layer(model: Ising) -> Integers | None:
    """Greedily, by the number of couplings not yet touched. A leaf's neighbour is always a right choice."""
    i, j, count = model.i, model.j, model.variable_count
    layer: list[int] = []
    while len(i):
        room = LARGEST_LAYER - len(layer)
        if len(i) > room * count:
            return None
        degrees = np.bincount(i, minlength=count) + np.bincount(j, minlength=count)
        if len(i) > room * degrees.max():
            return None
        beside_leaves = np.append(i[degrees[j] == 1], j[degrees[i] == 1])
        layer.append(spin := int(beside_leaves[0] if len(beside_leaves) else degrees.argmax()))
        kept = (i != spin) & (j != spin)
        i, j = i[kept], j[kept]
    # The rule lets the first spins vary fastest, which it can do only if their couplings are moderate.
    weights = np.bincount(model.i, np.abs(model.J), count) + np.bincount(model.j, np.abs(model.J), count)
    return np.array(sorted(layer, key=weights.__getitem__), np.int64)


def seconds_to_sum(model: Ising, layer: Integers, threads: int) -> float:
    # A forecast: a fixed cost, one for each coupling, and for each state one that grows with the other spins.
    states = 2.0 ** len(layer)
    return (
        1e-3
        + 2e-7 * len(model.J)
        + states * (8e-9 + 3e-10 * (model.variable_count - len(layer))) / threads**0.8
    )
