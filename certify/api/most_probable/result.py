"""The statement about a most probable state, and what `certify.most_probable` adds to it."""

import math
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar

from certify.api.bounds import Bounds
from certify.api.results import Searched, Stated
from certify.check.core.enclosure import Enclosure, enclose
from certify.check.core.interval import format_end, format_interval
from solvers.display import Displayed
from solvers.display.markup import state_name, variable_name
from solvers.models import Model
from solvers.models.conventions import CONVENTIONS
from solvers.numerics.arrays import Integers
from solvers.numerics.rounding import conversion_error
from solvers.wording import listing

_VARIABLES_SHOWN = 60


@dataclass(frozen=True, eq=False, repr=False)
class MostProbable(Bounds, Stated):
    """`lower` ≤ the log weight of `state` ≤ the largest log weight ≤ `upper`.

    Attributes:
        state: a state index for each variable, or None if no state of positive weight was found.
    """

    model: Model
    state: Integers | None
    statement: ClassVar[str] = "most-probable"
    keys_shown = "statement state by_name energy"

    @property
    def by_name(self) -> dict[str, str] | None:
        """The state as `{variable: state}`, which `model.given` accepts."""
        if self.state is None:
            return None
        names = self.model.description
        return {names.variable_name(v): names.state_name(v, s) for v, s in enumerate(self.state.tolist())}

    @property
    def energy(self) -> Bounds | None:
        """Holds the least value of −(log weight)/β, and its value at `state`. None if β ≤ 0 or Z = 0."""
        beta = self.model.description.beta
        if not 0 < beta < math.inf or self.upper == -math.inf:
            return None
        # β may have been rounded from a decimal.
        ends = -Enclosure(enclose(self.lower).lower, enclose(self.upper).upper)
        ends = ends if beta == 1 else ends / enclose(beta, conversion_error(beta))
        return Bounds(float(ends.lower) + 0.0, float(ends.upper) + 0.0)

    @property
    def intervals(self) -> dict[str, Bounds]:
        """What is printed. The energy is there if the model was read with the weight exp(−βE)."""
        meanings = [str(convention) for convention in CONVENTIONS.values() if convention.sign < 0]
        of_energy = any(meaning in note for note in self.model.description.reading for meaning in meanings)
        energy = {"ground-state energy": self.energy} if of_energy and self.energy else {}
        return {**energy, "largest log weight": Bounds(self.lower, self.upper)}

    @property
    def verdict(self) -> str:
        if self.upper == -math.inf:
            return "Z = 0: no state has positive weight"
        if self.state is None:
            return "no state of positive weight was found, and there may be none"
        return f"the state is within {format_end(self.width, 3, upward=True)} of the best, in log weight"

    def __str__(self) -> str:
        lines = [f"{name} in {format_interval(one.lower, one.upper)}" for name, one in self.intervals.items()]
        lines.append(self.verdict)
        if self.state is not None and len(self.state):
            first = islice(enumerate(self.state), _VARIABLES_SHOWN)
            pairs = (f"{variable_name(self.model, v)} = {state_name(self.model, v, s)}" for v, s in first)
            lines.append(f"state: {listing(pairs, len(self.state), _VARIABLES_SHOWN)}")
        return "\n".join(lines)

    __repr__ = __str__


@dataclass(frozen=True, eq=False, repr=False)
class MostProbableResult(
    Searched, MostProbable, Displayed, view="certify.present.views.most_probable:most_probable"
):
    """A state, and a proved interval on its log weight and on the largest.

    Of several best states, any one may be returned. Subtract log Z for a log probability.

    Attributes:
        state: a state index for each variable, or None if no state of positive weight was found.
        by_name: the same as `{variable: state}`, which `model.given` accepts.
        lower, upper: `lower` ≤ the log weight of `state` ≤ the largest log weight ≤ `upper`. `upper` is −∞ if
            Z = 0 is proved.
        width: no state is more than exp(`width`) times as probable as this one.
        energy: an interval that holds both the least energy and that of `state`, as `moments` defines it.
            None if β ≤ 0 or Z = 0.
    """

    def __str__(self) -> str:
        return f"{super().__str__()}\n{self.ending()}"

    __repr__ = __str__
