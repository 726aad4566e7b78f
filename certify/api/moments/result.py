"""The statement about a mean and a variance, and what `certify.moments` adds to it."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from certify.api.bounds import Bounds
from certify.api.results import AtRisk, Searched, Stated, at_risk
from certify.check.core.interval import Interval
from certify.check.moments.observable import Observable, Quantity
from certify.check.moments.statement import ProvedMoments
from certify.derived.thermodynamics import entropy
from solvers.display import Displayed
from solvers.models import to_factor_graph
from solvers.wording import counted


@dataclass(frozen=True, eq=False, repr=False)
class Moments(Stated):
    """If Z > 0, which `defined` says is proved, the observable's mean and variance lie in these intervals.

    Attributes:
        observable: `observable.values(states)` evaluates it on rows of state indices.
        entropy: for the energy, log Z + β · mean; otherwise None.
    """

    observable: Observable
    mean: Bounds
    variance: Bounds
    log_z: Bounds
    entropy: Bounds | None
    statement: ClassVar[str] = "moments"
    keys_shown = "statement quantity beta terms mean variance log_z entropy defined"

    @classmethod
    def of(cls, proved: ProvedMoments, **more: Any) -> Self:
        observable, disorder = proved.observable, None
        if observable.quantity is Quantity.ENERGY:
            disorder = _moment(entropy(observable.terms, observable.beta, proved.log_z, proved.mean))
        return cls(observable, *map(_moment, (proved.mean, proved.variance, proved.log_z)), disorder, **more)  # type: ignore[call-arg]

    @property
    def quantity(self) -> str:
        """One of "energy", "magnetisation" and "terms"."""
        return self.observable.quantity.name.lower()

    @property
    def beta(self) -> float | None:
        """The energy is minus the model's log weight over this."""
        return self.observable.beta if self.observable.quantity is Quantity.ENERGY else None

    @property
    def terms(self) -> list[dict[str, Any]] | None:
        """The caller's own terms, each with its variables' indices and its flat table."""
        if self.observable.quantity is not Quantity.TERMS:
            return None
        graph = to_factor_graph(self.observable.terms)
        terms = [(graph.scope(f), graph.log_table(f).ravel().tolist()) for f in range(graph.factor_count)]
        constant = [{"variables": [], "table": [graph.offset]}] * bool(graph.offset)
        return [{"variables": scope.tolist(), "table": table} for scope, table in terms] + constant

    @property
    def defined(self) -> bool:
        return self.log_z.lower > -math.inf

    @property
    def width(self) -> float:
        return max(self.mean.width, self.variance.width)

    @property
    def title(self) -> str:
        if self.observable.quantity is Quantity.TERMS:
            return f"the sum of {counted(to_factor_graph(self.observable.terms).factor_count, 'given term')}"
        return f"the {self.quantity}" + (f" at β = {self.beta!r}" if self.beta not in (None, 1) else "")

    def __str__(self) -> str:
        lines = [f"{self.title} has mean in {self.mean} and variance in {self.variance}{at_risk(self.risk)}"]
        lines += [f"entropy in {self.entropy}"] * bool(self.entropy)
        if isinstance(self, AtRisk):
            proved = f"mean in {self.proved.mean}, variance in {self.proved.variance}"
            lines.append(f"from {counted(self.draws, 'draw')}; proved, with no risk: {proved}")
        return "\n".join(lines + ["these hold if Z > 0, which is not proved"] * (not self.defined))

    __repr__ = __str__


def _moment(interval: Interval) -> Bounds:
    return Bounds(interval.lower, interval.upper)


@dataclass(frozen=True, eq=False, repr=False)
class MomentsResult(Searched, Moments, Displayed, view="certify.present.views.moments:moments"):
    """Proved intervals on a mean and a variance.

    The certificate holds the sum, so `verify` needs only the model. Read in its answer which sum was proved.

    Attributes:
        mean, variance, log_z: intervals, each with `lower`, `upper` and `width`.
        entropy: for the energy, an interval on the entropy in nats.
        quantity: "energy", "magnetisation" or "terms".
        beta, terms: the energy's β, or your terms as `variables` and a flat `table`.
        observable: `observable.values(states)` evaluates the sum on rows of state indices.
        defined: whether Z > 0 is proved. If not, the intervals hold on that condition.
        distances: the δ of the tilts by ±δ that gave the intervals.
    """

    distances: tuple[float, ...]
    keys_shown = "distances"

    def __str__(self) -> str:
        return f"{super().__str__()}\n{self.ending()}"

    __repr__ = __str__


@dataclass(frozen=True, eq=False, repr=False)
class SampledMoments(AtRisk, Moments):
    statement: ClassVar[str] = "sampled-moments"
    certain = Moments


@dataclass(frozen=True, eq=False, repr=False)
class SampledMomentsResult(SampledMoments, MomentsResult):
    """Intervals on a mean, a variance and log Z that hold together at a stated risk."""
