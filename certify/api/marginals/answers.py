"""Proved probabilities, as users see them."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from certify.api.bounds import Between, Bounds
from certify.api.results import AtRisk, Result, Stated, at_risk, plain
from certify.check.core.enclosure import Enclosure
from certify.check.core.interval import format_end
from certify.check.marginals.box import Box
from certify.check.marginals.events import Assignment
from certify.check.marginals.problem import Problem
from certify.check.marginals.statement import ProvedEvent
from certify.derived.pairs import Joint
from solvers.errors import InputError
from solvers.models.base import Description
from solvers.models.names import positional, variable_index
from solvers.named import entry_of, frame_of
from solvers.numerics.arrays import Floats, Integers, frozen
from solvers.wording import counted

_MOST_SHOWN = 20


class Ends(Sequence[Floats]):
    """One end of every interval: `ends[variable][state]` or `ends[variable, state]`, by names or positions.

    `flat` holds them all, and variable v has `flat[offsets[v]:offsets[v + 1]]`.
    """

    def __init__(self, problem: Problem, values: Floats) -> None:
        self._model, self.offsets = problem.model, problem.offsets[: problem.model.variable_count + 1]
        self.flat = frozen(values[: self.offsets[-1]])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return [self[variable] for variable in range(len(self))[key]]
        if isinstance(key, str | tuple):
            return entry_of(self._model, self.flat, self.offsets, key)
        variable = range(len(self))[key]
        return self.flat[self.offsets[variable] : self.offsets[variable + 1]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        if np.any(self._model.cardinalities != self._model.cardinalities[:1]):
            raise InputError("the variables differ in their numbers of states; use .flat and .offsets")
        return np.array(self.flat.reshape(len(self), -1 if len(self) else 0), dtype, copy=copy)

    def tolist(self) -> list[list[float]]:
        values, offsets = self.flat.tolist(), self.offsets.tolist()
        return [values[start:stop] for start, stop in itertools.pairwise(offsets)]

    def __repr__(self) -> str:
        return f"<ends of the intervals of {counted(len(self), 'variable')}>"


class _StateBounds(dict[str, Bounds]):
    """By the states' names. Any other key goes to `find`, which takes indices too."""

    def __init__(self, by_name: dict[str, Bounds], find: Callable[[Any], Bounds]) -> None:
        super().__init__(by_name)
        self._find = find

    def __missing__(self, state: Any) -> Bounds:
        if isinstance(state, str):
            raise KeyError(state)
        return self._find(state)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Pair(Result, Joint):
    """`lower[a, b]` ≤ P(first = a, second = b) ≤ `upper[a, b]`, for the two `variables`.

    For two binary variables, `correlation` is E[xy], not Pearson's, and `covariance` is E[xy] − E[x]E[y],
    each as (lower, upper). The first state counts as −1 and the second as +1, **even if the model was given
    in 0/1 coding**. In that coding the covariance is a quarter of this one, and E[xy] lies between `lower[1,
    1]` and `upper[1, 1]`.

    With more states, the correlation is the probability that the two states have the same number minus the
    probability that they differ, and the covariance subtracts what independent copies would give.
    """

    keys_shown = "variables lower upper correlation covariance"

    @property
    def coding(self) -> str:
        """What the correlation and covariance are of, whatever coding the model was given in."""
        return "states as ±1" if self.lower.shape == (2, 2) else "+1 if the states agree, else -1"


class Probability(Between, ProvedEvent):
    """If the evidence has positive weight, `lower` ≤ P(event | evidence) ≤ `upper`. `defined` says it has."""

    keys_shown = "defined"

    def to_dict(self) -> dict[str, Any]:
        return plain({"event": self.event.states, "given": self.event.given}) | super().to_dict()


@dataclass(frozen=True, eq=False, repr=False)
class Marginals(Stated):
    """If Z > 0, `lower[v][s]` ≤ P(variable v has state s) ≤ `upper[v][s]`. `defined` says that Z > 0.

    Attributes:
        problem, box: the targets, and the intervals of all their states end to end.
        variables: the variables that were asked for. The others' intervals hold too, but may be [0, 1].
    """

    problem: Problem
    box: Box
    variables: Integers
    events: tuple[Probability, ...]
    statement: ClassVar[str] = "marginals"
    keys_shown = "statement lower upper width defined variable_names state_names pairs events"

    @classmethod
    def of(cls, proved: Any, **more: Any) -> Self:
        return super().of(proved, events=tuple(map(Probability.of, proved.events)), **more)

    @property
    def variable_names(self) -> Sequence[str] | None:
        return self.problem.model.description.variable_names

    @property
    def state_names(self) -> Sequence[Sequence[str]] | None:
        return self.problem.model.description.state_names

    @property
    def defined(self) -> bool:
        return self.box.defined

    @cached_property
    def lower(self) -> Ends:
        return Ends(self.problem, self.box.lower)

    @cached_property
    def upper(self) -> Ends:
        return Ends(self.problem, self.box.upper)

    @cached_property
    def pairs(self) -> tuple[Pair, ...]:
        problem, ends = self.problem, Enclosure(frozen(self.box.lower), frozen(self.box.upper))

        def of(target: int) -> Enclosure:
            return ends[problem.offsets[target] : problem.offsets[target + 1]]

        def pair(target: int) -> Pair:
            (first, second), joint = problem.scope(target), of(target)
            shape = problem.model.cardinalities[[first, second]]
            return Pair(
                (first, second),
                joint.lower.reshape(shape),
                joint.upper.reshape(shape),
                (of(first), of(second)),
            )

        return tuple(map(pair, range(problem.model.variable_count, problem.target_count)))

    @cached_property
    def widths(self) -> Floats:
        """Each variable's widest interval."""
        return frozen(self.box.widths(self.problem.offsets)[: len(self.lower)])

    @property
    def width(self) -> float:
        """The widest interval among the variables, pairs' joint states and events that were asked for."""
        pairs = self.box.widths(self.problem.offsets)[len(self.lower) :]
        events = [event.upper - event.lower for event in self.events]
        return float(np.concatenate([self.widths[self.variables], pairs, events]).max(initial=0.0))

    def __getitem__(self, key: Any) -> Any:
        """For a variable, its states' intervals by name; for (variable, state), one interval."""
        if isinstance(key, tuple):
            return Bounds(self.lower[key], self.upper[key])
        variable, names = variable_index(self.problem.model, positional(key)), self.problem.model.description
        ends = enumerate(zip(self.lower[variable].tolist(), self.upper[variable].tolist(), strict=True))
        by_name = {names.state_name(variable, state): Bounds(*own) for state, own in ends}
        return _StateBounds(by_name, lambda state: self[key, state])

    def __contains__(self, key: Any) -> bool:
        try:
            self[key]
        except (InputError, IndexError):
            return False
        return True

    def __iter__(self) -> Iterator[Ends]:
        return iter((self.lower, self.upper))

    def to_pandas(self) -> Any:
        """A row for each state of each variable that was asked for: `lower`, `upper` and any `risk`."""
        columns = {"lower": self.lower.flat, "upper": self.upper.flat}
        frame = frame_of(self.problem.model, self.lower.offsets, self.variables, columns)
        return frame.assign(risk=self.risk) if self.risk else frame

    def __str__(self) -> str:
        return "\n".join(_lines_of(self))

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, eq=False, repr=False)
class SampledMarginals(AtRisk, Marginals):
    statement: ClassVar[str] = "sampled-marginals"
    certain = Marginals


def _lines_of(answers: Marginals) -> Iterator[str]:
    names, widths = answers.problem.model.description, answers.widths[answers.variables]
    condition = "" if answers.defined else " (if Z > 0, which is not proved)"
    summary = f": median width {np.median(widths):.3g}, largest {widths.max():.3g}" if len(widths) else ""
    yield f"marginals of {counted(len(widths), 'variable')}{at_risk(answers.risk)}{condition}{summary}"
    for v in answers.variables[:_MOST_SHOWN].tolist():
        ends = zip(answers.lower[v][:_MOST_SHOWN], answers.upper[v], strict=False)
        states = [f"{names.state_name(v, s)} {_interval(*pair)}" for s, pair in enumerate(ends)]
        more = ["…"] * (len(answers.lower[v]) > _MOST_SHOWN)
        yield f"  {names.variable_name(v)}: " + "  ".join(states + more)
    if len(widths) > _MOST_SHOWN:
        yield f"  and {counted(len(widths) - _MOST_SHOWN, 'more variable')}"
    for pair in answers.pairs[:_MOST_SHOWN]:
        both = " and ".join(map(names.variable_name, pair.variables))
        correlation, covariance = _interval(*pair.correlation), _interval(*pair.covariance)
        yield f"{both}: correlation {correlation}, covariance {covariance} ({pair.coding})"
    if len(answers.pairs) > _MOST_SHOWN:
        yield f"and {counted(len(answers.pairs) - _MOST_SHOWN, 'more pair')}"
    for answer in answers.events:
        words = " | ".join(_words(names, part) for part in (answer.event.states, answer.event.given) if part)
        condition = "" if answer.defined else " (if the evidence is possible, which is not proved)"
        yield f"P({words}) in {_interval(answer.lower, answer.upper)}{condition}"
    if isinstance(answers, AtRisk):
        proved = f"the proved widths, with no risk, reach {answers.proved.width:.3g}"
        yield f"from {counted(answers.draws, 'draw')}; {proved}"


def _words(names: Description, assignment: Assignment) -> str:
    return ", ".join(f"{names.variable_name(v)} = {names.state_name(v, s)}" for v, s in assignment)


def _interval(lower: float, upper: float) -> str:
    """Rounded outward, with enough digits to show the width, up to ten."""
    size = max(abs(lower), abs(upper))
    digits = 1 if lower == upper else int(np.clip(np.ceil(np.log10(size / (upper - lower))) + 2, 3, 10))
    return f"[{format_end(lower, digits, upward=False)}, {format_end(upper, digits, upward=True)}]"
