"""What a pass of `lumping` follows: an order of the variables, and a mass for each state."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from certify.check.core.limits import Limits
from certify.check.log_z.lumping.rule import MASSES_BELOW
from certify.generate.orders.fill import fill_order
from certify.generate.orders.front import front_orders
from solvers.message_passing.propagation import belief_propagation
from solvers.models import FactorGraph
from solvers.numerics.arrays import Floats, Integers

_ROUNDS, _DAMPING = 20, 0.2
# A mass is a belief to this power, since BP is too sure of itself, and a bound is decided at rarer states.
_TEMPER = 0.92
_SWEEPS = 4


class Course(NamedTuple):
    order: Integers
    masses: Integers


def masses_for(graph: FactorGraph, seconds: float | None) -> Integers:
    """BP may take that many seconds."""
    found = belief_propagation(graph, max_iterations=_ROUNDS, damping=_DAMPING, time=seconds, threads=1)
    return whole_masses(np.nan_to_num(np.concatenate(list(found.marginals))).clip(0, 1) ** _TEMPER)


def whole_masses(chances: Floats) -> Integers:
    """Eight binary digits of a mass are enough, and compress well."""
    digits, powers = np.frexp(chances * (MASSES_BELOW / 2))
    return np.asarray(np.ldexp(np.floor(256 * digits), powers - 8).astype(np.int64).clip(1))


def orders_for(graph: FactorGraph, limits: Limits, *, reversible: bool = False) -> Iterator[Integers]:
    """The likeliest to be best comes first. A `reversible` order is about as good from its other end."""
    sweeps = front_orders(graph.graph)
    yield next(sweeps)
    if not reversible:
        yield fill_order(graph.graph, graph.cardinalities, limits, cap=32)
    yield from islice(sweeps, _SWEEPS - 1)
