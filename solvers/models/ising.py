"""Ising models: p(x) ∝ exp(Σ_{i<j} J_ij x_i x_j + Σ h_i x_i + offset) on x ∈ {±1}^n. State 0 is −1."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from solvers.errors import InputError
from solvers.models.base import BaseModel, Description, Graph
from solvers.models.factor_graph import FactorGraph
from solvers.models.validation import (
    as_floats,
    as_integers,
    as_number,
    as_slack,
    require_moderate,
    require_variables,
)
from solvers.numerics.arrays import Floats, Integers, frozen, group_by, offsets_of
from solvers.numerics.rounding import grouped_sums, sum_up, total_error
from solvers.wording import counted

_MEAN_ADVICE = "If both stand for the one coupling, pass their mean, (J + J.T) / 2"


class Adjacency(NamedTuple):
    """Spin v meets `neighbours[k]` along edge `edges[k]`, for k in `offsets[v]:offsets[v + 1]`."""

    offsets: Integers
    neighbours: Integers
    edges: Integers


class Ising(BaseModel):
    """An Ising model, held as its non-zero couplings `J` on the edges `i < j`, sorted, and its fields `h`.

    `Ising(J, h)` takes a symmetric matrix with a zero diagonal, dense or SciPy sparse. Each pair counts once.

    >>> Ising([[0, 0.5], [0.5, 0]], [0.1, 0]).J
    array([0.5])
    """

    i: Integers
    j: Integers
    J: Floats
    h: Floats
    _DEFINING_ARRAYS = ("i", "j", "J", "h")

    def __init__(self, J: Any, h: ArrayLike | None = None, *, offset: float = 0.0) -> None:
        if hasattr(J, "columns") and hasattr(h, "keys") and list(h.keys()) != list(J.columns):  # type: ignore[union-attr]
            raise InputError(
                "J and h differ in their labels or their order; certify.from_pandas matches them"
            )
        count, i, j, couplings, error = _upper_triangle(J)
        fields = np.zeros(count) if h is None else h
        if np.ndim(fields) == 0:
            fields = np.full(count, fields)
        if np.shape(fields) != (count,):
            raise InputError(f"J has {counted(count, 'spin')}, but h has shape {np.shape(fields)}")
        self._store(**vars(self.from_edges(i, j, couplings, fields, offset=offset, slack=error)))

    @classmethod
    def from_edges(
        cls,
        i: ArrayLike,
        j: ArrayLike,
        J: ArrayLike,
        h: ArrayLike,
        *,
        offset: float = 0.0,
        slack: float = 0.0,
    ) -> Self:
        """Couple spins `i[k]` and `j[k]` by `J[k]`, or all by one number. Repeated pairs add up.

        The length of `h` is the number of spins.
        """
        first, second = as_integers(i, "i"), as_integers(j, "j")
        (couplings, coupling_error), (fields, field_error) = as_floats(J, "J"), as_floats(h, "h")
        constant, constant_error = as_number(offset, "offset")
        if couplings.ndim == 0:
            couplings, coupling_error = np.full(len(first), couplings), coupling_error * len(first)
        if not first.shape == second.shape == couplings.shape:
            raise InputError(f"i, j and J differ in shape: {first.shape}, {second.shape}, {couplings.shape}")
        if fields.ndim != 1:
            raise InputError(f"h must hold one field a spin, not have shape {fields.shape}")
        require_moderate(couplings, "J")
        require_moderate(fields, "h")
        require_variables(first, len(fields), "i")
        require_variables(second, len(fields), "j")
        if np.any(first == second):
            raise InputError(f"spin {first[first == second][0]} is coupled to itself; fields belong in h")
        slack = sum_up(as_slack(slack), total_error(coupling_error, field_error, constant_error))
        return cls.from_trusted(first, second, couplings, fields, constant, slack)

    @classmethod
    def from_trusted(
        cls, i: Integers, j: Integers, J: Floats, h: Floats, offset: float, slack: float
    ) -> Self:
        """As `from_edges`, for arrays that are known to be valid. The model takes ownership of `h`."""
        low, high = np.minimum(i, j), np.maximum(i, j)
        pairs = low * len(h) + high
        if np.any(pairs[1:] <= pairs[:-1]):
            pairs, groups = np.unique(pairs, return_inverse=True)
            J, errors = grouped_sums(groups, J, len(pairs))
            low, high = np.divmod(pairs, len(h))
            slack = sum_up(slack, total_error(errors))
        present = J != 0
        model = cls.__new__(cls)
        model._store(i=low[present], j=high[present], J=J[present], h=h, cardinalities=np.full(len(h), 2))
        model._store(offset=float(offset), slack=float(slack), description=Description())
        return model

    @cached_property
    def adjacency(self) -> Adjacency:
        offsets, order = group_by(np.concatenate([self.j, self.i]), len(self.h))
        neighbours = np.concatenate([self.i, self.j])[order]
        return Adjacency(frozen(offsets), frozen(neighbours), frozen(order % max(len(self.J), 1)))

    @property
    def graph(self) -> Graph:
        return Graph(self.adjacency.offsets, self.adjacency.neighbours)

    @property
    def entry_count(self) -> int:
        """The size of the couplings as tables, for estimates of time and memory."""
        return 4 * len(self.J)

    def as_tables(self) -> FactorGraph:
        """The same model, exactly: a table for each spin's field, then one for each edge."""
        spins, edges = len(self.h), len(self.J)
        scope_offsets = offsets_of(np.repeat([1, 2], [spins, edges]))
        variables = np.concatenate([np.arange(spins), np.column_stack([self.i, self.j]).ravel()])
        tables = np.concatenate([np.outer(self.h, [-1, 1]).ravel(), np.outer(self.J, [1, -1, -1, 1]).ravel()])
        graph = FactorGraph.from_trusted(
            self.cardinalities, scope_offsets, variables, tables, self.offset, self.slack
        )
        return graph._described_like(self)

    def given(self, evidence: Mapping[Any, Any]) -> FactorGraph:
        """A new model whose Z sums only over the states that agree with `{variable: state}`."""
        return self.as_tables().given(evidence)

    def dense_couplings(self) -> Floats:
        """The symmetric matrix J."""
        matrix = np.zeros((len(self.h), len(self.h)))
        matrix[self.i, self.j] = matrix[self.j, self.i] = self.J
        return matrix

    def sparse_couplings(self) -> Any:
        """The symmetric matrix J, as a SciPy CSR array."""
        from scipy.sparse import csr_array

        offsets, neighbours, edges = self.adjacency
        return csr_array((self.J[edges], neighbours, offsets), shape=(len(self.h), len(self.h)))

    def __repr__(self) -> str:
        return f"Ising model of {counted(len(self.h), 'spin')} and {counted(len(self.J), 'coupling')}"


def _upper_triangle(J: Any) -> tuple[int, Integers, Integers, Floats, float]:
    """The size of a symmetric matrix, its entries above the diagonal, and their conversion error."""
    if hasattr(J, "tocsr"):
        matrix = J.tocsr(copy=True)
        matrix.sum_duplicates()
        matrix.data, error = as_floats(matrix.data, "J")
        require_moderate(matrix.data, "J.data")
    else:
        matrix, error = as_floats(J, "J")
        require_moderate(matrix, "J")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"J must be a square matrix, not of shape {matrix.shape}")
    for a, b in zip(*(matrix != matrix.T).nonzero(), strict=True):
        rows, columns = matrix.nonzero()
        triangular = np.all(rows <= columns) or np.all(rows >= columns)
        raise InputError(
            f"J is not symmetric: J[{a}, {b}] is {matrix[a, b]} but J[{b}, {a}] is {matrix[b, a]}. "
            + ("If it holds each pair once, pass J + J.T" if triangular else _MEAN_ADVICE)
        )
    for spin in np.flatnonzero(matrix.diagonal()):
        raise InputError(f"J[{spin}, {spin}] is not zero; fields belong in h and constants in offset")
    i, j = matrix.nonzero()
    i, j = i[i < j], j[i < j]
    couplings = np.asarray(matrix[i, j]).ravel() if len(i) else np.zeros(0)
    return matrix.shape[0], i, j, couplings, error
