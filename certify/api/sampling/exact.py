"""`certify.sample`: independent exact samples, by rejection from an upper bound on Z."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certify.api.options import Evidence, observing
from certify.api.results import Result
from certify.check.core.errors import LimitReached, OutOfMemory, OutOfTime
from certify.check.core.interval import format_end
from certify.check.core.limits import Limits, clock
from certify.check.sampling.batches import batches
from certify.check.sampling.sampler import Sampler
from certify.generate.sampling.ladders import LADDERS
from certify.generate.sampling.search import Choice, Need, costliest, find_sampler
from solvers.errors import InputError
from solvers.extras import optional
from solvers.models import Model
from solvers.models.base import Description
from solvers.options import checked_choice, checked_count, checked_seed
from solvers.wording import counted

# Samples that rounding may have moved further than this are not called exact.
LARGEST_DISTANCE = 1e-4
_SEARCH_SHARE = 0.5
# A run is given up once it has drawn for this share of its time, and would need this many times what is left.
_TRIAL_SHARE, _HOPELESS = 0.05, 2.0
_MOST_ROWS_SHOWN, _MOST_COLUMNS_SHOWN = 10, 30


class TooFewAccepted(LimitReached):
    """Too few draws are accepted to give the samples in time.

    Attributes:
        acceptance: an estimate of the share of draws that is accepted.
        forecast: an estimate of the seconds that all the samples would take.
    """

    def __init__(self, message: str, acceptance: float = 0.0, forecast: float = math.inf) -> None:
        super().__init__(message)
        self.acceptance, self.forecast = acceptance, forecast


@dataclass(frozen=True, eq=False, repr=False)
class Samples(Result):
    """Independent samples of a model.

    With `--output`, the command's JSON has the key `output` in place of `states`.

    Attributes:
        states: `states[k, v]` is the index of variable v's state in sample k, as a 32-bit integer.
        variable_names, state_names: the model's, or None.
        distance: a proved bound on the total variation between each sample's distribution and the model's.
            Only rounding causes it.
        method: what was drawn from; several, joined by "+", if independent parts differ.
        acceptance: the share of draws that was accepted, in the part that cost the most.
        seconds: the time taken.
    """

    states: NDArray[np.int32]
    distance: float
    method: str
    acceptance: float
    seconds: float
    description: Description
    keys_shown = "variable_names state_names distance method acceptance seconds"

    @property
    def variable_names(self) -> Sequence[str] | None:
        return self.description.variable_names

    @property
    def state_names(self) -> Sequence[Sequence[str]] | None:
        return self.description.state_names

    def __len__(self) -> int:
        return len(self.states)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.states, dtype, copy=copy)

    def facts(self) -> dict[str, Any]:
        """`to_dict` without the states."""
        return super().to_dict()

    def to_dict(self) -> dict[str, Any]:
        return self.facts() | {"states": self.states.tolist()}

    def to_pandas(self) -> Any:
        """A column for each variable, holding the states' names if they have any."""
        pandas, names = optional("pandas", "pandas"), self.description
        frame = pandas.DataFrame(
            self.states, columns=list(map(names.variable_name, range(self.states.shape[1])))
        )
        for place, states in enumerate(names.state_names or ()):
            frame.isetitem(place, np.array(states, object)[self.states[:, place]])
        return frame

    @property
    def summary(self) -> str:
        return (
            f"{counted(len(self), 'exact sample')} of {counted(self.states.shape[1], 'variable')}, each "
            f"within {format_end(self.distance, 2, upward=True)} of the model in total variation\n"
            f"by {self.method}, accepting {100 * self.acceptance:.3g}% of draws; {self.seconds:.2f} s"
        )

    @property
    def fits_in_print(self) -> bool:
        return len(self) <= _MOST_ROWS_SHOWN and self.states.shape[1] <= _MOST_COLUMNS_SHOWN

    def __str__(self) -> str:
        names, corner = self.description, self.states[:_MOST_ROWS_SHOWN, :_MOST_COLUMNS_SHOWN]
        rows = [list(map(names.variable_name, range(corner.shape[1])))]
        rows += [[names.state_name(*entry) for entry in enumerate(row)] for row in corner.tolist()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        wider = " …" * (corner.shape[1] < self.states.shape[1])
        lines = ["  " + " ".join(map(str.rjust, row, widths)) + wider for row in rows]
        more = [f"  and {counted(len(self) - len(corner), 'more sample')}"] * (len(corner) < len(self))
        return "\n".join([self.summary, *lines, *more])

    __repr__ = __str__


def sample(
    model: Model,
    count: int,
    *,
    evidence: Evidence = None,
    time: float = 10.0,
    seed: int | None = 0,
    memory: int | str | None = None,
    methods: str | Iterable[str] | None = None,
    threads: int | None = None,
) -> Samples:
    """Draw `count` independent samples from exactly the model's distribution, or refuse.

    Draws are accepted at the rate Z / U, for an upper bound U, and independent parts of a model separately.

    Args:
        evidence: observed states, as `{variable: state}` or a file.
        time: the most seconds of wall time. The search for a proposal takes no more than the count repays.
        seed: the same seed gives the same samples on any number of threads, unless the time cuts short the
            search for a proposal.
        memory: working memory, the samples included, in bytes or as in "500M"; 4G by default.
        methods: draw only from these of "exact", "counting", "lumping", "truncation", "quadratic" and
            "mini-bucket".

    Raises:
        TooFewAccepted: the samples would take longer than `time`. It is a `LimitReached`, and has the
            forecast.
        InputError: Z = 0, or the log weights are so large that the `distance` would pass 1e-4.

    >>> import certify
    >>> certify.sample(certify.FactorGraph([2, 3], [((0, 1), [0, 0, 0, 0, 0, 6])]), 2).states.tolist()
    [[1, 2], [1, 2]]
    """
    model = observing(model, evidence)
    seed = checked_seed(seed)
    start, limits = clock(), Limits.of(time, memory, threads)
    count = checked_count(count, "count", least=0, most=2**60)
    names, size = _method_names(methods), 4 * count * model.variable_count
    if size >= limits.memory:
        raise OutOfMemory(
            f"the samples need {size / 2**20:,.4g} MB of memory and the limit is "
            f"{limits.memory / 2**20:,.4g} MB; ask for fewer at a time, with another seed each time"
        )
    limits, (searching, drawing) = (
        replace(limits, memory=limits.memory - size),
        np.random.SeedSequence(seed).spawn(2),
    )
    sampler, choices = find_sampler(model, names, Need(count), searching, limits, _SEARCH_SHARE * time)
    if sampler.ceiling == -math.inf:
        raise InputError("Z = 0: no state has positive weight, so there is nothing to draw")
    if not (sampler.distance <= LARGEST_DISTANCE and sampler.ceiling < math.inf):
        raise LimitReached("the model's log weights are so large that rounding would spoil the samples")
    states, acceptance = _draw(sampler, choices, count, drawing)
    method = "+".join(dict.fromkeys(choice.method for choice in choices))
    return Samples(states, sampler.distance, method, acceptance, clock() - start, model.description)


def _method_names(methods: str | Iterable[str] | None) -> list[str]:
    listed = methods if isinstance(methods, Iterable) and not isinstance(methods, str) else [methods]
    names = (
        LADDERS
        if methods is None
        else [checked_choice(name, "a method to draw from", LADDERS) for name in listed]
    )
    if not names:
        raise InputError(f"no method was given; choose from {', '.join(LADDERS)}")
    return list(dict.fromkeys(names))


def _draw(
    sampler: Sampler, choices: Sequence[Choice], count: int, seed: np.random.SeedSequence
) -> tuple[NDArray[np.int32], float]:
    """The samples, and the share of the main source's draws that was accepted."""
    main, limits, began = costliest(sampler, choices), sampler.limits, clock()
    states, trial = np.empty((count, sampler.model.variable_count), np.int32), _TRIAL_SHARE * limits.remaining
    guess, accepted, drawn = math.exp(choices[main].log_rate), 0, 0

    def rows(rng: np.random.Generator) -> NDArray[Any]:
        return np.ascontiguousarray(sampler.accepted(main, rng).T)

    def wanted() -> float:
        # The search's estimate counts as one batch.
        rate = (accepted + guess * sampler.batch + 1e-9) / (drawn + sampler.batch)
        elapsed, most_likely = clock() - began, accepted + 4 * math.sqrt(accepted) + 8
        if elapsed > trial and (count - most_likely) / most_likely * elapsed > _HOPELESS * limits.remaining:
            raise OutOfTime
        return (count - accepted) / rate / sampler.batch

    try:
        for found in batches(rows, seed, limits, wanted):
            states[accepted : accepted + len(found)] = found[: max(count - accepted, 0)]
            accepted, drawn = accepted + len(found), drawn + sampler.batch
    except OutOfTime:
        rate = accepted / drawn if accepted else min(guess, 1 / max(drawn, 1))
        seconds = (clock() - began) / drawn if drawn else sampler.sources[main].seconds
        forecast = count * seconds / rate if rate else math.inf
        raise TooFewAccepted(_refusal(count, accepted, drawn, rate, forecast), rate, forecast) from None
    return states, accepted / drawn if drawn else guess


def _refusal(count: int, accepted: int, drawn: int, rate: float, forecast: float) -> str:
    seen = f"{accepted:,} of {counted(drawn, 'draw')} were accepted"
    if not accepted and not rate:
        return f"no exact samples: {seen}, and no state of positive weight was seen"
    guessed = "" if accepted else f", and the weights suggest a rate of {rate:.1g}"
    return (
        f"no exact samples in this time: {seen}{guessed}. At that rate {counted(count, 'sample')} would take "
        f"about {forecast:.2g} s. More time or memory also buys a better proposal"
    )
