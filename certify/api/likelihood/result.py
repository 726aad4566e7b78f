"""What `certify.log_likelihood` and `certify.compare` return."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

import numpy as np

from certify.api.bounds import Between
from certify.api.log_z.result import LogZResult
from certify.api.results import Stated, at_risk
from certify.check.core.enclosure import Enclosure
from certify.check.core.interval import Interval, format_interval
from certify.derived.rows import difference_of, row_likelihoods
from solvers.display import Displayed

_VIEW = "certify.present.views.verdicts:likelihood"


class PerRow(Between, Interval):
    """The mean over the rows."""


@dataclass(frozen=True, repr=False)
class Likelihood(Between, Stated, Displayed, view=_VIEW):
    """A proved interval on the sum over the rows of log P(the cells that the row has).

    Only log Z has a certificate. To repeat the sums over the rows, run the call again. `plot()` draws
    `per_row` beside `uniform_per_row`.

    Attributes:
        lower, upper, width: the interval on the total.
        per_row: that on the mean.
        by_row: arrays `lower` and `upper`, with an entry for each row whose count is not 0. They are made
            when first used, in up to `time` again if cells are missing.
        rows: how many there are, each as often as its count says.
        incomplete_rows: rows with a missing cell or a variable that has no column.
        uniform_per_row: for scale, about what `per_row` would be if all states were equally likely.
        log_z: the bound on the model's log Z, with its certificate. Its width counts once a row.
        notes: how the data was read, and what limits the width.
    """

    lower: float
    upper: float
    rows: int
    incomplete_rows: int
    uniform_per_row: float
    log_z: LogZResult
    notes: tuple[str, ...]
    _row_weights: Callable[[], Enclosure] = field(compare=False)
    keys_shown = "width risk per_row rows incomplete_rows log_z notes"

    @cached_property
    def by_row(self) -> Enclosure:
        """Arrays `lower` and `upper`: an entry for each row whose count is not 0. Made when first used."""
        return row_likelihoods(self._row_weights(), Interval(self.log_z.lower, self.log_z.upper))

    @property
    def per_row(self) -> PerRow:
        mean = (Enclosure(np.asarray(self.lower), np.asarray(self.upper)) / self.rows).clip(-np.inf, 0.0)
        return PerRow(float(mean.lower), self.upper if self.upper == -math.inf else float(mean.upper))

    def __str__(self) -> str:
        lines = [
            f"log-likelihood in {format_interval(self.lower, self.upper)}{at_risk(self.risk)}, "
            f"width {self.width:.3g}",
            f"per row {self.per_row}; rows: {self.rows:,}, of which incomplete: {self.incomplete_rows:,}",
        ]
        return "\n".join([*lines, *(f"note: {note}" for note in self.notes)])

    __repr__ = __str__


@dataclass(frozen=True, repr=False)
class SampledLikelihood(Likelihood):
    """An interval from a sampled log Z, within `proved`. It fails with a chance of at most `risk`."""

    risk: float = field()
    proved: Likelihood = field()
    keys_shown = "proved"


class Preference(StrEnum):
    """What is proved of the first model, against the second."""

    BETTER = "better"
    WORSE = "worse"
    UNDECIDED = "undecided"


_MEANINGS = {
    Preference.BETTER: "the first model gives the data a higher likelihood than the second",
    Preference.WORSE: "the first model gives the data a lower likelihood than the second",
    Preference.UNDECIDED: "neither model is proved to give the data a higher likelihood",
}


@dataclass(frozen=True, repr=False)
class Comparison(Between, Displayed, view=_VIEW):
    """Which of two models gives the data the higher likelihood. It is true only when "better".

    Attributes:
        verdict: "better" or "worse", said of the first model, or "undecided" if the difference may be 0.
        lower, upper: bounds on the first model's log-likelihood minus the second's.
        first, second: the two likelihoods.
    """

    first: Likelihood
    second: Likelihood
    risk: float = 0.0
    keys_shown = "verdict risk first second"

    @property
    def proved(self) -> "Comparison":
        """What holds with no risk at all."""
        return Comparison(self.first.proved, self.second.proved)

    @property
    def _difference(self) -> tuple[float, float]:
        return difference_of(*(Interval(side.lower, side.upper) for side in (self.first, self.second)))

    @property
    def lower(self) -> float:
        return self._difference[0]

    @property
    def upper(self) -> float:
        return self._difference[1]

    @property
    def verdict(self) -> Preference:
        return (
            Preference.BETTER
            if self.lower > 0
            else Preference.WORSE
            if self.upper < 0
            else Preference.UNDECIDED
        )

    def __bool__(self) -> bool:
        return self.verdict is Preference.BETTER

    def __str__(self) -> str:
        lines = [
            f"{self.verdict}{at_risk(self.risk)}: {_MEANINGS[self.verdict]}",
            f"difference of the log-likelihoods in {format_interval(self.lower, self.upper)}",
            f"first: {self.first}".replace("\n", "\n  "),
            f"second: {self.second}".replace("\n", "\n  "),
        ]
        return "\n".join(lines)

    __repr__ = __str__
