"""What a solver returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from solvers.display import Displayed
from solvers.errors import InputError
from solvers.message_passing.driver import Ending
from solvers.models import Model
from solvers.named import by_name, entry_of, frame_of
from solvers.numerics.arrays import Floats, Integers, frozen, offsets_of

_MOST_PRINTED = 100
EXPLANATIONS = {
    Ending.CONVERGED: "converged",
    Ending.OSCILLATING: "not converged: it repeats a cycle; try damping or the sequential schedule",
    Ending.STALLED: "not converged: only rounding errors still move, and the tolerance is below them",
    Ending.MAX_ITERATIONS: "not converged: the sweeps ran out",
    Ending.TIME: "not converged: the time ran out",
    Ending.CONTRADICTION: "the zeros or the evidence allow no state, so Z = 0 and marginals are undefined",
    Ending.INFEASIBLE: "not converged: no product distribution was found that avoids the zeros",
}


class Ragged(Sequence[Floats]):
    """Rows of different lengths, as views of one flat array."""

    def __init__(self, flat: Floats, offsets: Integers, find: Callable[[Any], Any] | None = None) -> None:
        self._flat, self._offsets, self._find = flat, offsets, find

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: Any) -> Any:
        if self._find and isinstance(index, str | tuple):
            return self._find(index)
        row = range(len(self))[index]
        if isinstance(row, range):
            return [self[each] for each in row]
        return self._flat[self._offsets[row] : self._offsets[row + 1]]

    def tolist(self) -> list[list[float]]:
        return [row.tolist() for row in self]

    def __repr__(self) -> str:
        if len(self._flat) > _MOST_PRINTED:
            return f"<{len(self):,} rows of different lengths>"
        return str(self.tolist())


def _rows(flat: Floats, lengths: Integers, find: Callable[[Any], Any] | None = None) -> Any:
    """`find` looks up the keys that are names."""
    if len(lengths) and lengths.min() == lengths.max():
        matrix = flat.reshape(len(lengths), -1)
        return by_name(matrix, find) if find else matrix
    return Ragged(flat, offsets_of(lengths), find)


class Beliefs(Protocol):
    """What the final messages imply. Arrays are flat."""

    log_z: float
    marginals: Floats

    def factor_beliefs(self) -> Floats: ...

    def primal_value(self) -> float: ...


@dataclass(frozen=True, eq=False, repr=False)
class BaseEstimate(Displayed, view="solvers.display.estimate:estimate"):
    """What message passing and sampling both give: `log_z`, marginals, `converged`, and why the run ended.

    `estimate["lung"]["yes"]` is one belief. `stop` is one of:

    - "converged": the residual is within the tolerance.
    - "max-iterations", "time": a limit was reached.
    - "oscillating": the messages came back to an earlier state, in a cycle of at most 24 sweeps. Try damping.
    - "stalled": a cycle as small as the rounding errors. Raise the tolerance.
    - "contradiction": the zeros leave some variable no state. `log_z` is −inf, and `marginals` raises
      `InputError`.
    - "infeasible": mean field's product gives weight to a zero, or no chain ended clear of the zeros. `log_z`
      is −inf, though Z may be positive.
    """

    method: str
    model: Model
    stop: Ending

    @property
    def converged(self) -> bool:
        return self.stop is Ending.CONVERGED

    @property
    def has_log_z(self) -> bool:
        return True

    @property
    def has_marginals(self) -> bool:
        return self.stop is not Ending.CONTRADICTION

    @property
    def flat_marginals(self) -> Floats:
        """All marginals end to end."""
        raise NotImplementedError

    @property
    def log_z(self) -> float:
        raise NotImplementedError

    @cached_property
    def marginals(self) -> Any:
        """`marginals[v][state]`. It is a matrix if all variables have the same number of states."""
        model = self.model
        find = partial(entry_of, model, self.flat_marginals, self._offsets)
        return _rows(
            self.flat_marginals, model.cardinalities, find if model.description.variable_names else None
        )

    @cached_property
    def _offsets(self) -> Integers:
        return offsets_of(self.model.cardinalities)

    def __getitem__(self, key: Any) -> Any:
        """`estimate["lung"]["yes"]`, or `estimate["lung", "yes"]`."""
        return entry_of(self.model, self.flat_marginals, self._offsets, key)

    def to_pandas(self) -> Any:
        """A row for each state of each variable, with the column `belief`."""
        everything = np.arange(self.model.variable_count)
        return frame_of(self.model, self._offsets, everything, {"belief": self.flat_marginals})

    def marginal(self, variable: int | str, state: int | str | None = None) -> Any:
        """One row of `marginals`, or with `state` one entry of it, by names or numbers."""
        return self[variable if state is None else (variable, state)]

    def to_dict(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "log_z": self.log_z if self.has_log_z else None,
            "converged": self.converged,
            "stop": self.stop.value,
            "marginals": self.marginals if self.has_marginals else None,
            "variable_names": self.model.description.variable_names,
            "state_names": self.model.description.state_names,
        }


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(BaseEstimate):
    """The outcome of message passing. Nothing here is proved. `plot()` draws the residual of each sweep.

    Attributes:
        method: "bp", "trw" or "mean-field".
        model: the model as it was given.
        log_z, dual_value: the value as a function of the messages. Far from a fixed point it can be anything.
        iterations, trace, residual: the number of sweeps, the residual of each, and the last one. That is the
            largest change that a sweep asked for, before damping. It is not the distance to a fixed point,
            which near a phase transition is far larger.
        messages: the final state, which `start=` accepts. On spins these are cavity fields of shape (2,
            edges), with row 0 from `i` to `j`; all-ones is `inf`. On tables they are log messages from
            factors to variables, flat: by factor, then place in the scope, then state. For mean field they
            are the spins' magnetisations, or all marginals end to end.
        edge_weights: the weights that `tree_reweighted` used.
    """

    trace: Floats
    messages: Floats
    _beliefs: Beliefs
    edge_weights: Floats | None = None

    @property
    def iterations(self) -> int:
        return len(self.trace)

    @property
    def residual(self) -> float:
        """The largest change in the last sweep."""
        return float(self.trace[-1]) if len(self.trace) else np.inf

    @property
    def log_z(self) -> float:
        """The dual value of the messages, or for mean field the value of the product distribution."""
        return -np.inf if self.stop is Ending.CONTRADICTION else self._beliefs.log_z

    @property
    def dual_value(self) -> float:
        return self.log_z

    @cached_property
    def primal_value(self) -> float:
        """The beliefs' expected log weight plus the method's entropy; at a fixed point, the dual value."""
        return -np.inf if self.stop is Ending.CONTRADICTION else self._beliefs.primal_value()

    @property
    def flat_marginals(self) -> Floats:
        return frozen(self._defined().marginals)

    @cached_property
    def factor_beliefs(self) -> Any:
        """`factor_beliefs[f][entry]`, laid out as the tables are. An Ising edge has −−, −+, +−, ++."""
        flat = frozen(self._defined().factor_beliefs())
        offsets = getattr(self.model, "table_offsets", None)
        return flat.reshape(-1, 4) if offsets is None else _rows(flat, np.diff(offsets))

    def _defined(self) -> Beliefs:
        if self.stop is Ending.CONTRADICTION:
            raise InputError(EXPLANATIONS[self.stop])
        return self._beliefs

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"iterations": self.iterations, "residual": self.residual}

    def __repr__(self) -> str:
        return (
            f"log Z ≈ {self.log_z:.12g} ({self.method} estimate, not a bound)\n"
            f"{EXPLANATIONS[self.stop]} (sweeps: {self.iterations:,}, residual: {self.residual:.2g})"
        )
