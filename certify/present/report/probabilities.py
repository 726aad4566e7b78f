"""Which probabilities a page shows, and in what form. The JSON has them all."""

from typing import NamedTuple

import numpy as np

from certify.api.marginals.run import MarginalsResult
from certify.present.numbers import ends, short_ends
from certify.present.views.marginals import outcomes_of
from solvers.display.markup import state_name, variable_name
from solvers.models import Model
from solvers.numerics.arrays import Floats, Integers, owners_of
from solvers.numerics.rounding import down
from solvers.wording import listing

# An interval that is wider than this says next to nothing of a probability.
WIDEST_TELLING = 0.9
# Panels hold this many states in view, and up to the second number with those that are folded away.
_STATES_IN_VIEW, _MOST_STATES = 150, 3000
_STATES_A_PANEL, _NAMES_LISTED = 8, 20
# The table beside BP's beliefs is whole up to the first number of rows, and otherwise cut to the second.
_MOST_ROWS, _WORST_ROWS, _TABLE_DIGITS = 40, 12, 8


class Bar(NamedTuple):
    state: str
    lower: float
    upper: float
    ends: list[str]


class Panel(NamedTuple):
    """One variable. Of many states it has the likeliest, and each of the `others` is at most `ceiling`."""

    variable: str
    bars: list[Bar]
    others: int
    ceiling: float


class Row(NamedTuple):
    variable: str
    state: str
    ends: list[str]
    belief: float | None
    error: float


def has_names(model: Model) -> bool:
    """Whether the variables mean something each. Ids and coordinates, which have no letter, do not count."""
    return any(letter.isalpha() for name in model.description.variable_names or () for letter in name)


class Selection:
    """The variables that were examined, sorted by what their intervals say.

    Attributes:
        certain: those with one possible state, as observed ones have.
        blank: those whose every interval is wider than `WIDEST_TELLING`.
        telling: the rest.
        outcomes: where the probabilities that are worth drawing lie in the flat arrays.
    """

    def __init__(self, boxes: MarginalsResult) -> None:
        self._model, self._offsets = boxes.problem.model, boxes.lower.offsets
        self._lower, self._upper = boxes.lower.flat, boxes.upper.flat
        says_something, variables = self._upper - self._lower <= WIDEST_TELLING, boxes.variables
        possible, told = (
            np.bincount(owners_of(self._offsets), flags, len(boxes.lower))[variables]
            for flags in (self._upper > 0, says_something)
        )
        self.certain = variables[possible == 1]
        self.blank = variables[(possible != 1) & (told == 0)]
        self.telling = variables[(possible != 1) & (told > 0)]
        outcomes = outcomes_of(boxes, self.telling)
        self.outcomes = outcomes[says_something[outcomes]]

    def _states(self, variable: int) -> slice:
        return slice(self._offsets[variable], self._offsets[variable + 1])

    def certain_states(self) -> str:
        model = self._model
        words = (
            f"{variable_name(model, v)} = {state_name(model, v, int(self._upper[self._states(v)].argmax()))}"
            for v in self.certain
        )
        return listing(words, len(self.certain), _NAMES_LISTED)

    def blank_names(self) -> str:
        return listing((variable_name(self._model, v) for v in self.blank), len(self.blank), _NAMES_LISTED)

    def panels(self) -> tuple[list[Panel], list[Panel]]:
        """Those in view and those folded away, in the model's order."""
        states = np.minimum(self._model.cardinalities[self.telling], _STATES_A_PANEL).cumsum()
        in_view, held = np.searchsorted(states, [_STATES_IN_VIEW, _MOST_STATES], "right")
        panels = list(map(self._panel, self.telling[:held].tolist()))
        return panels[:in_view], panels[in_view:]

    def _panel(self, variable: int) -> Panel:
        lower, upper = self._lower[self._states(variable)], self._upper[self._states(variable)]
        ranked = np.lexsort((-upper, -lower))
        shown, others = np.sort(ranked[:_STATES_A_PANEL]), ranked[_STATES_A_PANEL:]
        bars = [
            Bar(
                state_name(self._model, variable, s),
                lower[s],
                upper[s],
                short_ends(lower[s], upper[s]),
            )
            for s in shown
        ]
        return Panel(variable_name(self._model, variable), bars, len(others), upper[others].max(initial=0))

    def rows(self, beliefs: Floats | None) -> list[Row]:
        """All the outcomes, or those where BP is provably furthest off, and then the widest."""
        lower, upper, errors = self._lower, self._upper, np.zeros(len(self._lower))
        if beliefs is not None:
            errors = np.maximum(down(lower - beliefs), down(beliefs - upper)).clip(0)
        shown: Integers = self.outcomes
        if len(shown) > _MOST_ROWS:
            shown = shown[np.lexsort((lower[shown] - upper[shown], -errors[shown]))[:_WORST_ROWS]]
        return [
            Row(
                variable_name(self._model, v),
                state_name(self._model, v, k - self._offsets[v]),
                ends(lower[k], upper[k], _TABLE_DIGITS),
                None if beliefs is None else beliefs[k],
                errors[k],
            )
            for v, k in zip(owners_of(self._offsets)[shown], shown, strict=True)
        ]
