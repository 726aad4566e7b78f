"""What all results that bound one number share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from certify.api.results import Result
from certify.check.core.interval import format_interval
from solvers.numerics.rounding import sum_up


class Between(Result):
    """`lower` ≤ a number ≤ `upper`. It unpacks as its two ends, and `in` tests a value against them."""

    keys_shown = "lower upper"

    if TYPE_CHECKING:  # A subclass gives them, as fields or as properties.

        @property
        def lower(self) -> float: ...

        @property
        def upper(self) -> float: ...

    @property
    def width(self) -> float:
        """Both ends may be +inf, as those of a difference may, which an `Interval` does not allow."""
        return 0.0 if self.lower == self.upper else sum_up(self.upper, -self.lower)

    def __iter__(self) -> Iterator[float]:
        return iter((self.lower, self.upper))

    def __contains__(self, value: float) -> bool:
        return self.lower <= value <= self.upper

    def __str__(self) -> str:
        return format_interval(self.lower, self.upper)


@dataclass(frozen=True)
class Bounds(Between):
    """Two ends and nothing else."""

    lower: float
    upper: float
    keys_shown = "width"
