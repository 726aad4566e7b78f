"""What governs belief propagation: the strengths of its tables, stability, and the uniform case."""

from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

from numpy.typing import ArrayLike

from certify.api.bp.options import checked_layout, checked_messages
from certify.check.core.interval import format_end
from certify.check.core.limits import Limits
from certify.derived.bp.potentials import MessageError, TableStrengths, strengths_of_table
from certify.derived.bp.residuals import residuals_of
from certify.derived.bp.uniform import UniformGraph, conclude
from certify.generate.convergence.search import field_bracket
from certify.generate.convergence.stability import jacobian_radius
from certify.generate.interrupts import until_stopped
from solvers.display import Displayed
from solvers.errors import InputError
from solvers.models import FactorGraph, Model
from solvers.models.validation import as_floats, as_number
from solvers.numerics.arrays import Floats, Integers, frozen, owners_of
from solvers.options import checked_count
from solvers.wording import counted

_FIXED = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Strengths(Displayed, view="certify.present.views.propagation:strengths"):
    """Message k goes from `factors[k]`, an edge in an Ising model, to the variable `receivers[k]`.

    Attributes:
        couplings: upper bounds on K, a quarter of the log of the largest cross ratio; |J| on an Ising edge.
        contractions: upper bounds on tanh K, the most of an error that passes.
    """

    model: Model
    factors: Integers
    receivers: Integers
    couplings: Floats
    contractions: Floats

    def __repr__(self) -> str:
        largest = format_end(self.contractions.max(initial=0.0), 4, upward=True)
        return f"strengths of {counted(len(self.factors), 'message')}: at most {largest} of an error passes"


def strengths(model: Model, *, merge: bool = True) -> Strengths:
    """The strength of every message, on the states that evidence and zeros leave."""
    every = checked_layout(model, merge, Limits.of()).every
    arrays = owners_of(every.offsets), every.receivers, every.couplings, every.gains * (every.couplings > 0)
    return Strengths(model, *map(frozen, arrays))


def table_strengths(table: ArrayLike) -> TableStrengths:
    """The strengths of a table of positive weights, with a row for each state of the sender.

    >>> round(table_strengths([[0.7, 0.3], [0.3, 0.7]]).contraction, 9)
    0.4
    """
    weights = as_floats(table, "table")[0]
    if weights.ndim != 2 or not weights.size or not (weights > 0).all():
        raise InputError("table must be a matrix of positive weights")
    limits = Limits.of()
    limits.require_memory(256 * weights.size)
    return strengths_of_table(FactorGraph(weights.shape, [((0, 1), weights)]), limits)


def message_error(table: ArrayLike, incoming: float = float("inf")) -> MessageError:
    """How far apart two messages through the table can be, if their inputs' log range is `incoming`.

    >>> round(message_error([[0.7, 0.3], [0.3, 0.7]]).log_ratio, 6)  # log(7/3)
    0.847298
    """
    if not (isinstance(incoming, Real) and float(incoming) >= 0):
        raise InputError(f"incoming must be a log range, 0 or more, not {incoming!r}")
    return table_strengths(table).message_error(float(incoming))


@dataclass(frozen=True, repr=False)
class LocalStability:
    """An estimate of the spectral radius of a parallel sweep's Jacobian, and the messages' largest residual.

    A stable fixed point need not be the only one, nor be reached from other starts. `radius` is None if the
    time was too short.
    """

    radius: float | None
    residual: float

    @property
    def stable(self) -> bool | None:
        """None if the residual is above 1e-6, or there is no radius."""
        return self.radius < 1 if self.radius is not None and self.residual <= _FIXED else None

    def __repr__(self) -> str:
        if self.radius is None:
            return "local stability: the time was too short to tell"
        verdict = {True: "a stable fixed point", False: "an unstable fixed point", None: "no fixed point"}
        return (
            f"local stability (a diagnostic, not a proof): the messages look like {verdict[self.stable]}, "
            f"with radius ≈ {self.radius:.4g} and residual {self.residual:.2g}"
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"stable": self.stable, "proved": False}


def local_stability(
    model: Model, messages: Any = None, *, time: float | None = 10.0, memory: int | str | None = None
) -> LocalStability:
    """Whether undamped parallel sweeps return to these messages after a small change.

    `messages` is an estimate of `solvers.belief_propagation` or its array. By default that solver is run.
    """
    limits = Limits.of(time, memory)
    layout = checked_layout(model, True, limits)
    messages = checked_messages(layout, messages, limits)
    residual, radius = residuals_of(layout, messages, limits).largest, None
    with until_stopped(limits):
        limits.require_time()
        radius = jacobian_radius(layout, messages, limits)
    return LocalStability(radius, residual)


class UniformGraphResult(UniformGraph, Displayed, view="certify.present.views.propagation:uniform"):
    """Where equal messages end up on a regular graph with one coupling and no field.

    `plot()` draws the cavity field after a sweep against that before.

    Attributes:
        phase: "paramagnetic", "ferromagnetic", "oscillating", or "undecided" within rounding of the
            threshold.
        field, message, cavity, belief, distance: proved intervals, for the solution that favours +1.
        crossings: the zeros of `error_variation`.
    """


def uniform_graph(degree: int, coupling: float) -> UniformGraphResult:
    """The fixed points or the oscillation that parallel sweeps reach from *equal* messages.

    Unequal starts can end elsewhere: on a bipartite graph, opposite signs on the two sides swap the
    ferromagnetic and the oscillating phase. The table [[η, 1 − η], [1 − η, η]] has J = atanh(2η − 1).

    >>> uniform_graph(4, -0.5).phase
    'oscillating'
    """
    degree, coupling = checked_count(degree, "degree", 1, 10**9), as_number(coupling, "coupling")[0]
    return UniformGraphResult(**vars(conclude(degree, coupling, *field_bracket(degree, coupling))))
