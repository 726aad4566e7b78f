"""Binary fields of any order: p(x) ∝ exp(Σ_α c_α Π_{i∈α} x_i) on x ∈ {±1}^n. State 0 is −1."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from solvers.errors import InputError
from solvers.models.factor_graph import FactorGraph
from solvers.models.ising import Ising
from solvers.models.transforms import Model
from solvers.models.validation import MOST_STATES, as_floats, as_integers, require_moderate
from solvers.numerics.arrays import Floats, Integers, offsets_of, owners_of

MOST_TABLE_ENTRIES = 2**26


class Monomials(NamedTuple):
    """The terms of one degree: a row of rising spins for each coefficient."""

    spins: Integers
    coefficients: Floats


def from_polynomial(terms: Mapping[Sequence[int], float], spins: int | None = None) -> FactorGraph:
    """The field with the coefficient `terms[(i, j, ...)]` on x_i·x_j·…, with one factor a term.

    The key `()` gives a constant. By default the spins end at the last one that is named.

    The spins are ±1. A term of degree d takes 2ᵈ table entries. `monomials` goes the other way.

    >>> from_polynomial({(0, 1, 2): 0.5, (0,): -0.1})
    factor graph of 3 variables and 2 factors
    """
    if not isinstance(terms, Mapping) or not all(isinstance(key, tuple | frozenset) for key in terms):
        raise InputError("terms must map tuples of spins to coefficients, as in {(0, 1, 2): 0.5, (0,): -0.1}")
    variables = as_integers([spin for key in terms for spin in key], "the spins of the terms")
    coefficients, error = as_floats(list(terms.values()), "the coefficients")
    if coefficients.ndim != 1:
        raise InputError("each coefficient must be one number")
    require_moderate(coefficients, "coefficients")
    count = variables.max(initial=-1) + 1 if spins is None else spins
    if not (isinstance(count, Integral) and 0 <= int(count) <= MOST_STATES // 2):
        raise InputError(f"the number of spins must be whole and from 0 to {MOST_STATES // 2:,}, not {count}")
    degrees = np.array([len(key) for key in terms], np.int64)
    if np.exp2(np.minimum(degrees, 64)).sum() > MOST_TABLE_ENTRIES:
        raise InputError(
            f"a term of degree d needs 2^d table entries, and {MOST_TABLE_ENTRIES:,} in all is the limit"
        )
    starts = offsets_of(2**degrees)
    owners = owners_of(starts)
    minus_spins = degrees[owners] - np.bitwise_count(np.arange(starts[-1]) - starts[owners])
    tables = np.where(minus_spins % 2, -1, 1) * coefficients[owners]
    return FactorGraph.from_flat(np.full(int(count), 2), degrees, variables, tables, log=True, slack=error)


def monomials(model: Model) -> dict[int, Monomials]:
    """The non-zero terms of each degree from 1 up in the log weight of a binary model with no zeros.

    Coefficients that come from tables are rounded.
    """
    if isinstance(model, Ising):
        edges = np.column_stack([model.i, model.j])
        parts = [Monomials(np.arange(len(model.h))[:, None], model.h), Monomials(edges, model.J)]
    elif np.any(model.cardinalities != 2) or model.has_zeros:
        raise InputError("only a model with two states a variable and no zeros is a polynomial in spins")
    else:
        arities = np.unique(np.diff(model.scope_offsets)).tolist()
        parts = [part for arity in arities for part in _expand_tables(model, arity)]
    merged = {}
    for degree in sorted({part.spins.shape[1] for part in parts}):
        rows, values = (
            np.concatenate(x) for x in zip(*(p for p in parts if p.spins.shape[1] == degree), strict=True)
        )
        if not isinstance(model, Ising):
            rows, groups = np.unique(np.sort(rows, axis=1), axis=0, return_inverse=True)
            values = np.bincount(groups.ravel(), values, len(rows))
        if values.any():
            merged[degree] = Monomials(rows[values != 0], values[values != 0])
    return merged


def _expand_tables(model: FactorGraph, arity: int) -> list[Monomials]:
    """The Walsh-Hadamard transform of every table of this arity."""
    factors = np.flatnonzero(np.diff(model.scope_offsets) == arity)
    scopes = model.scope_variables[model.scope_offsets[factors, None] + np.arange(arity)]
    tables = model.log_tables[model.table_offsets[factors, None] + np.arange(2**arity)]
    for axis in range(arity):
        minus, plus = np.moveaxis(tables.reshape(-1, 2, 2**axis), 1, 0)
        tables = np.stack([plus + minus, plus - minus], axis=1).reshape(len(factors), -1) / 2
    rows, subsets = np.nonzero(tables)
    parts = []
    for degree in range(1, arity + 1):
        chosen = np.bitwise_count(subsets) == degree
        members = (subsets[chosen, None] >> np.arange(arity)[::-1]) & 1 == 1
        parts.append(
            Monomials(scopes[rows[chosen]][members].reshape(-1, degree), tables[rows, subsets][chosen])
        )
    return parts
