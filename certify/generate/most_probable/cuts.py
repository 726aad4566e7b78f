"""The best state of an attractive model is a minimum cut, and a maximum flow gives messages that prove it.

Each factor hands its linear terms to its spins. An edge J·x·y may also pass a field of size up to J from one
end to the other, which leaves its peak at J. The dual is then Σ J + Σ |field left|, and a flow from positive
fields to negative ones makes that least (Greig, Porteous and Seheult, 1989).
"""

from typing import NamedTuple

import numpy as np

from certify.check.core.limits import Limits
from certify.generate.flips import attractive_flips
from certify.generate.mean_field.preflow import maximum_preflow
from solvers.models import FactorGraph, is_ising, to_ising
from solvers.numerics.arrays import Floats, Integers

# Edges that no flips make attractive carry nothing. They may have this share of the couplings' total size.
_MOST_FRUSTRATION = 1e-3
# The flow is in whole units, so that it ends. No spin ever holds more of them than this.
_UNITS_A_SPIN = 2.0**60
_BYTES_A_FACTOR = 300


class BestCut(NamedTuple):
    state: Integers
    messages: Floats


def best_cut(graph: FactorGraph, limits: Limits) -> BestCut | None:
    """None unless the model has an Ising form that some flips make attractive, or nearly."""
    if not is_ising(graph):
        return None
    limits.require_memory(_BYTES_A_FACTOR * graph.factor_count)
    count, arities, spins = graph.variable_count, np.diff(graph.scope_offsets), graph.scope_variables
    singles, firsts = (graph.scope_offsets[:-1][arities == arity] for arity in (1, 2))
    ones, twos = (
        graph.log_tables[graph.table_offsets[:-1][arities == arity] + np.arange(2**arity)[:, None]]
        for arity in (1, 2)
    )
    slots = np.stack([firsts, firsts + 1])
    signs = 1 - 2 * attractive_flips(to_ising(graph))
    couplings = (twos[0] + twos[3] - twos[1] - twos[2]) / 4 * signs[spins[slots]].prod(axis=0)
    if -couplings[couplings < 0].sum() > _MOST_FRUSTRATION * np.abs(couplings).sum():
        return None
    limits.require_time()

    # For each place in a scope, the field that its factor hands to that spin.
    handed = np.empty(len(spins))
    handed[singles] = (ones[1] - ones[0]) / 2
    handed[slots] = (twos[3] - twos[0] + np.outer([1, -1], twos[2] - twos[1])) / 4
    fields, capacities = signs * np.bincount(spins, handed, count), np.tile(couplings.clip(0), (2, 1))
    loads = np.abs(fields) + np.bincount(spins[slots].ravel(), capacities.ravel(), count)
    unit = max(loads.max(initial=0), 1e-250) / _UNITS_A_SPIN
    carried, is_up = maximum_preflow(
        spins[slots], (capacities / unit).astype(np.int64), (fields / unit).astype(np.int64), limits
    )
    handed[slots] += np.outer([-unit, unit], carried) * signs[spins[slots]]
    return BestCut((is_up == (signs > 0)).astype(np.int64), np.outer(handed, [-1, 1]).ravel())
