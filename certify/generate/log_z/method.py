"""What the portfolio asks of a method that bounds log Z."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from certify.check.core.limits import Limits
from certify.check.log_z.statement import Bound
from certify.generate.scheduler.worker import SOMETIMES, Forecast, Side, Turn, Worker
from solvers.errors import InputError
from solvers.lazy import loaded
from solvers.models import Ising, Model
from solvers.numerics.clock import start_up
from solvers.options import canonical_name

# Where each method is, within `certify.generate`. Of those that promise the same, earlier ones go first.
METHODS = {
    "exact": "log_z.contraction.method:Exact",
    "planar": "log_z.planar.method:Planar",
    "state": "log_z.state:PositiveState",
    "counting": "log_z.counting.method:Counting",
    "signed": "log_z.signed.method:Signed",
    "barren": "log_z.barren:Barren",
    "boundary": "log_z.boundary.method:Boundary",
    "pooling": "log_z.pooling:Pooling",
    "lumping": "log_z.lumping.method:Lumping",
    "truncation": "log_z.truncation.method:Truncation",
    "regularity": "log_z.dense.regularity:Regularity",
    "quadratic": "log_z.dense.quadratic:Quadratic",
    "autoregressive": "log_z.dense.autoregressive:Autoregressive",
    "relaxation": "log_z.cold.relaxation:Relaxation",
    "valleys": "log_z.cold.valleys:Valleys",
    "mini-bucket": "log_z.buckets.method:MiniBucket",
    "search": "log_z.cases.method:CaseSearch",
    "bethe": "bethe.beliefs:Bethe",
    "trw": "bethe.trw:TreeReweighted",
    "mean-field": "mean_field.local_search:MeanField",
    "dobrushin": "mean_field.concavity:Dobrushin",
}
# `mean-field` finds the bound of `dobrushin` too, without proving that it is the optimum.
DEFAULT_METHODS = tuple(name for name in METHODS if name != "dobrushin")
# With more neighbours a variable than this, on average, a graph has a core too dense for any order.
_DENSE_DEGREE = 80
# From this many on, the methods that work on a full matrix usually beat those that work on tables.
_MATRIX_DEGREE = 20


class Method(Worker):
    """One method's search on one model.

    The model has at least one variable, and no impossible states that propagation could find. It is an
    `Ising` whenever it can be.
    """

    sides = Side.BOTH
    # Set this while the room that its intervals leave for other machines is for more than rounding.
    is_coarse = False

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self.model, self.rng = model, rng

    @staticmethod
    def obstacle(model: Model) -> str | None:
        """Why the method does not apply to the model, from a quick look, or None if it may."""
        return None

    @staticmethod
    def promise(model: Model) -> float:
        """The chance that the method leads on such a model, from a quick look."""
        return SOMETIMES

    def forecast(self, limits: Limits) -> Forecast:
        return Forecast(promise=self.promise(self.model))

    @abstractmethod
    def improve(self, turn: Turn) -> Iterator[Bound]:
        """Yield the best bounds that fit in the turn."""

    @abstractmethod
    def at_size(self, size: int, limits: Limits) -> Bound:
        """The bound at a fixed effort, such as a table width or a number of sweeps.

        It depends on the model, the seed, `size` and `limits.memory`, and never on the clock or the threads.
        """


def is_dense(model: Model) -> bool:
    return isinstance(model, Ising) and 2 * len(model.J) > _DENSE_DEGREE * model.variable_count


def suits_matrices(model: Model) -> bool:
    return isinstance(model, Ising) and 2 * len(model.J) > _MATRIX_DEGREE * model.variable_count


def method_names() -> tuple[str, ...]:
    return tuple(sorted(METHODS))


def known_name(name: str) -> str:
    if canonical_name(name) not in method_names():
        raise InputError(f"there is no method {name!r}; choose from {', '.join(method_names())}")
    return canonical_name(name)


def method_named(name: str) -> type[Method]:
    with start_up():
        return loaded(f"certify.generate.{METHODS[known_name(name)]}")
