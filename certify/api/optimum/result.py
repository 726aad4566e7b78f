"""The statements about a variational optimum, and what a search adds to them."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

from certify.api.bounds import Bounds
from certify.api.results import Searched
from certify.check.core.enclosure import Enclosure
from certify.check.core.interval import Interval, format_end
from certify.check.core.optimum import ProvedOptimum, Rates
from solvers.display import Displayed
from solvers.wording import counted


class StatedRates(Rates):
    def __str__(self) -> str:
        def within(computed: float, a_priori: float | None) -> str:
            aside = "" if a_priori is None else f" (a priori {format_end(a_priori, 3, upward=True)})"
            return f"within {format_end(computed, 3, upward=True)}{aside}"

        return (
            f"after {counted(self.sweeps, 'sweep')} from all-ones the value is "
            f"{within(self.computed_gap, self.a_priori_gap)} and each coordinate "
            f"{within(self.computed_distance, self.a_priori_distance)}"
        )


@dataclass(frozen=True, eq=False)
class Optimum(Bounds):
    """`lower` ≤ the optimum ≤ `upper`. The `box` and the `rates` speak of the stored numbers."""

    box: Enclosure | None
    rates: StatedRates | None
    statement: ClassVar[str]
    # The words for the optimum, and for what the box holds.
    title: ClassVar[str]
    coordinates: ClassVar[str]
    keys_shown = "statement box_width box rates"

    @classmethod
    def of(cls, proved: ProvedOptimum, **more: Any) -> Self:
        return super().of(proved, rates=proved.rates and StatedRates(**asdict(proved.rates)), **more)

    @property
    def box_width(self) -> float | None:
        return None if self.box is None else float((self.box - self.box.lower).upper.max(initial=0.0))

    def __str__(self) -> str:
        lines = [f"{self.title} in {Interval(self.lower, self.upper)}"]
        if (width := self.box_width) is not None:
            lines.append(
                f"a maximiser's {self.coordinates} lie in a box of width {format_end(width, 2, upward=True)}"
            )
        return "\n".join(lines if self.rates is None else [*lines, str(self.rates)])


class BetheOptimum(Optimum):
    """`box`, if there is one, holds the cavity fields of a global maximiser: row 0 is i→j, row 1 is j→i."""

    statement, title, coordinates = "bethe-optimum", "Bethe optimum", "cavity fields"


class MeanFieldOptimum(Optimum):
    """`box`, if there is one, holds the spins' means at a global maximiser of the stored model."""

    statement, title, coordinates = "mean-field-optimum", "mean-field optimum", "means"


@dataclass(frozen=True, eq=False, repr=False)
class OptimumResult(Searched, Optimum, Displayed, view="certify.present.views.variational:optimum"):
    """A proved interval on an optimum, with the rule behind each end."""

    lower_method: str
    upper_method: str
    keys_shown = "lower_method upper_method"

    def _remarks(self) -> list[str]:
        return [f"note: {note}" for note in self.notes]

    def __str__(self) -> str:
        summary = f"width {self.width:.3g}; lower bound by {self.lower_method}, upper by {self.upper_method}"
        return "\n".join([super().__str__(), summary, *self._remarks()])

    __repr__ = __str__
