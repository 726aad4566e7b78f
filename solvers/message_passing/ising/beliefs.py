"""What cavity fields imply: replies, beliefs, and the Bethe values.

Spin i sends along an edge the cavity field u. With the edge's weight ρ and K = J/ρ, the reply that reaches j
is the field g = atanh(tanh K · tanh u). A spin's total field is T = h + Σρg, and it sends T minus the reply
that came along the same edge. With L = log 2cosh, the dual value is

    Σ_spins L(T) + Σ_edges ρ·[L(u_ij + K) − g_ij − L(u_ij + g_ji)],

which for ρ = 1 is equation (7) of Koehler (2019), in a form that cannot overflow.
"""

import math

import numpy as np

from solvers.message_passing.distributions import entropy_terms, normalised
from solvers.models import FactorGraph, Ising, Model
from solvers.numerics.arrays import Floats, Integers, frozen, owners_of
from solvers.numerics.compiled import helper, in_parallel, kernel, lean_kernel, section
from solvers.numerics.elementary import exp, log, log1p

_CHUNK = 2**14


def chunks_of(count: int) -> list[slice]:
    """Runs of edges for which temporary arrays stay in the cache."""
    return [slice(first, first + _CHUNK) for first in range(0, count, _CHUNK)]


@section
def _softening(cavity: float, coupling: float) -> float:
    """e^{2x}, where x ≤ 0 is how far the reply's size falls short of the smaller of the two."""
    field, strength = abs(cavity), abs(coupling)
    return (1.0 + exp(-2.0 * (field + strength))) / (1.0 + exp(-2.0 * abs(field - strength)))


@section
def _softened(cavity: float, coupling: float, softening: float) -> float:
    return math.copysign(min(abs(cavity), abs(coupling)) + 0.5 * log(softening), cavity * coupling)


@helper
def reply(cavity: float, coupling: float) -> float:
    """atanh(tanh(coupling)·tanh(cavity)), for a cavity field that may be infinite."""
    return _softened(cavity, coupling, _softening(cavity, coupling))


@lean_kernel
def fill_replies(cavities: Floats, couplings: Floats, replies: Floats) -> None:
    """`reply` in two loops. One is too long for the processor to overlap its rounds."""
    for edge in range(len(replies)):
        replies[edge] = _softening(cavities[edge], couplings[edge])
    for edge in range(len(replies)):
        replies[edge] = _softened(cavities[edge], couplings[edge], replies[edge])


def replies_to(cavities: Floats, couplings: Floats) -> Floats:
    replies = np.empty(cavities.shape)
    for row in range(2):
        # Read-only arrays would have the kernel compiled a second time.
        fill_replies(np.array(cavities[row]), np.array(couplings), replies[row])
    return replies


def effective_couplings(spins: Ising, weights: Floats | None) -> Floats:
    return spins.J if weights is None else frozen(spins.J / weights)


def add_replies(totals: Floats, spins: Ising, weights: Floats | None, edges: slice, replies: Floats) -> None:
    for receivers, row in zip((spins.j, spins.i), replies, strict=True):
        np.add.at(totals, receivers[edges], row if weights is None else weights[edges] * row)


@kernel
def _fill_log_2cosh(fields: Floats, values: Floats) -> None:
    for k in range(len(fields)):
        values[k] = exp(-2.0 * abs(fields[k]))
    for k in range(len(fields)):
        values[k] = abs(fields[k]) + log1p(values[k])


def _log_2cosh(fields: Floats) -> Floats:
    values = np.empty(len(fields))
    _fill_log_2cosh(fields, values)
    return values


@kernel
def _fill_marginals(fields: Floats, marginals: Floats) -> None:
    for k in range(len(fields)):
        odds = exp(-2.0 * abs(fields[k]))
        marginals[2 * k] = (odds if fields[k] > 0 else 1.0) / (1.0 + odds)
        marginals[2 * k + 1] = (1.0 if fields[k] > 0 else odds) / (1.0 + odds)


def edges_of_factors(graph: FactorGraph, spins: Ising) -> tuple[Integers, Integers]:
    """The factors on two variables, and the edge that each became. Pairs whose coupling is zero have none."""
    factors = np.flatnonzero(np.diff(graph.scope_offsets) == 2)
    first, second = (graph.scope_variables[graph.scope_offsets[factors] + k] for k in range(2))
    wanted = np.minimum(first, second) * len(spins.h) + np.maximum(first, second)
    pairs = spins.i * len(spins.h) + spins.j
    edges = np.searchsorted(pairs, wanted)
    found = np.append(pairs, -1)[edges] == wanted
    return factors[found], edges[found]


def independent_factor_beliefs(model: Model, marginals: Floats) -> Floats:
    """The products of the spins' marginals, on each edge or factor of the model as it was given."""
    rows = marginals.reshape(-1, 2)
    if isinstance(model, Ising):
        return (rows[model.i, :, None] * rows[model.j, None, :]).ravel()
    factors = owners_of(model.table_offsets)
    entries, arities = np.arange(len(factors)) - model.table_offsets[factors], np.diff(model.scope_offsets)
    beliefs = np.ones(len(factors))
    for from_last in range(2):
        chosen = arities[factors] > from_last
        variables = model.scope_variables[model.scope_offsets[factors[chosen] + 1] - 1 - from_last]
        beliefs[chosen] *= rows[variables, entries[chosen] >> from_last & 1]
    return beliefs


class BetheBeliefs:
    def __init__(
        self, model: Model, spins: Ising, weights: Floats | None, cavities: Floats, threads: int
    ) -> None:
        self.model, self.spins, self.weights, self.cavities = model, spins, weights, cavities
        self.couplings = effective_couplings(spins, weights)
        totals = spins.h.copy()
        self.log_z, self.marginals = spins.offset, np.empty(2 * len(totals))
        chunks = chunks_of(len(spins.J))
        for edges, (replies, terms) in zip(
            chunks, in_parallel(self._edge_terms, chunks, threads), strict=True
        ):
            self.log_z += terms
            add_replies(totals, spins, weights, edges, replies)
        self.log_z += float(_log_2cosh(totals).sum())
        _fill_marginals(totals, self.marginals)

    def _edge_terms(self, edges: slice) -> tuple[Floats, float]:
        """The edges' replies, and their part of the dual value."""
        replies = replies_to(self.cavities[:, edges], self.couplings[edges])
        # Beyond this size a cavity field cancels out of the term, to within rounding.
        limit = np.abs(self.couplings[edges]) + 20
        sent = np.clip(self.cavities[0, edges], -limit, limit)
        terms = _log_2cosh(sent + self.couplings[edges]) - _log_2cosh(sent + replies[1])
        terms -= replies[0]
        return replies, float((terms if self.weights is None else self.weights[edges] * terms).sum())

    def _edge_beliefs(self) -> Floats:
        limit = np.abs(self.couplings) + 400
        from_i, from_j = np.clip(self.cavities, -limit, limit)
        signs = np.array([[-1, -1, 1, 1], [-1, 1, -1, 1], [1, -1, -1, 1]])
        logs = np.outer(from_i, signs[0]) + np.outer(from_j, signs[1]) + np.outer(self.couplings, signs[2])
        return normalised(logs.ravel(), np.arange(0, logs.size + 1, 4))[0].reshape(-1, 4)

    def factor_beliefs(self) -> Floats:
        if isinstance(self.model, Ising):
            return self._edge_beliefs().ravel()
        beliefs = independent_factor_beliefs(self.model, self.marginals)
        factors, edges = edges_of_factors(self.model, self.spins)
        tables = self._edge_beliefs()[edges]
        turned = self.model.scope_variables[self.model.scope_offsets[factors]] != self.spins.i[edges]
        tables[turned] = tables[turned][:, [0, 2, 1, 3]]
        beliefs[self.model.table_offsets[factors, None] + np.arange(4)] = tables
        return beliefs

    def primal_value(self) -> float:
        spins, pairs, singles = self.spins, self._edge_beliefs(), self.marginals.reshape(-1, 2)
        entropies = entropy_terms(singles).sum(axis=1)
        shared = entropies[spins.i] + entropies[spins.j] - entropy_terms(pairs).sum(axis=1)
        energy = spins.J @ (pairs @ [1, -1, -1, 1]) + spins.h @ (singles @ [-1, 1])
        information = shared.sum() if self.weights is None else self.weights @ shared
        return float(spins.offset + energy + entropies.sum() - information)
