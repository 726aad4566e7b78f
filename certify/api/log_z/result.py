"""What `certify.log_z` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from certify.api.bounds import Bounds
from certify.api.results import AtRisk, Searched, Stated, at_risk
from certify.check.core.interval import Interval, format_end
from solvers.display import Displayed
from solvers.wording import counted


@dataclass(frozen=True)
class LogZ(Bounds, Stated):
    statement: ClassVar[str] = "log-z"
    keys_shown = "statement"

    @classmethod
    def of(cls, proved: Interval, **more: Any) -> Self:
        return cls(proved.lower, proved.upper, **more)

    def __str__(self) -> str:
        return f"log Z in {Interval(self.lower, self.upper)}{at_risk(self.risk)}"


@dataclass(frozen=True)
class Step(LogZ):
    """The proved interval at one moment of a run."""

    seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s: {super().__str__()}, width {self.width:.3g}"


@dataclass(frozen=True)
class SampledStep(Step):
    """The interval at one moment of drawing. All those of a run hold together."""

    risk: float = field()
    statement: ClassVar[str] = "sampled-log-z"
    keys_shown = "risk"


@dataclass(frozen=True, repr=False)
class SampledLogZ(AtRisk, LogZ):
    statement: ClassVar[str] = "sampled-log-z"
    certain = LogZ

    def __str__(self) -> str:
        proved = Interval(self.proved.lower, self.proved.upper)
        return f"{LogZ.__str__(self)}\nfrom {counted(self.draws, 'draw')}; proved, with no risk: {proved}"

    __repr__ = __str__


@dataclass(frozen=True, repr=False)
class LogZResult(Searched, LogZ, Displayed, view="certify.present.views.log_z:log_z"):
    """A proved interval on log Z.

    `plot()` draws each method's bounds, as distances from the interval's middle on a signed log scale.
    `estimates={name: number or estimate}` adds those, and `kind="history"` draws width against time.

    Attributes:
        lower, upper, width: the interval; `x in result` tests it.
        lower_method, upper_method: the method behind each side; several, joined by "+", if components differ.
        by_method: the interval that each method reached by itself.
        history: the interval after each improvement, with its `seconds`. It only narrows.
        outlook: an estimate of what four times the time would buy, or of the time that an exact answer needs;
            empty if the run gives no ground for one.
    """

    lower_method: str
    upper_method: str
    by_method: Mapping[str, LogZ]
    history: tuple[Step, ...]
    outlook: str
    keys_shown = "lower_method upper_method by_method outlook"

    def __str__(self) -> str:
        zero = "  (Z = 0: no state has positive weight)" if self.upper == float("-inf") else ""
        width = format_end(self.width, 3, upward=True)
        by = f"width {width}; lower bound by {self.lower_method}, upper by {self.upper_method}"
        return "\n".join([super().__str__() + zero, by, self.ending(self.outlook)])

    __repr__ = __str__


@dataclass(frozen=True, repr=False)
class SampledLogZResult(SampledLogZ, LogZResult):
    """An interval on log Z at a stated risk. `by_method` and `history` are those of the proof, `proved`."""

    def __str__(self) -> str:
        statement, _, proved = super().__str__().partition("\n")
        _, by, *ending = LogZResult.__str__(self).splitlines()
        return "\n".join([statement, by, proved, *ending])

    __repr__ = __str__
