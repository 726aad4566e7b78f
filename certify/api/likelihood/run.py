"""`certify.log_likelihood` and `certify.compare`."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from certify.api.likelihood.fit import Fit
from certify.api.likelihood.observations import IGNORED, Layout, Observations, observations
from certify.api.likelihood.result import Comparison, Likelihood, Preference, SampledLikelihood
from certify.api.log_z.run import require_options
from certify.api.options import Evidence, checked_risk, observing, share_of
from certify.api.results import risk_taken
from certify.check.core.limits import Limits
from certify.derived.rows import MISSING
from solvers.errors import InputError
from solvers.models import Model
from solvers.options import checked_seed
from solvers.wording import counted

# Summing out rows exactly gains more than any search, so it may take most of the time.
_SHARE_OF_ROWS = 0.8
# A comparison is often decided by loose bounds: each round takes this share of the time left.
_ROUNDS = (0.02, 0.12, 1.0)
# Each round simplifies the models again, so an early one with less time than this is left out.
_SECONDS_A_VARIABLE = 2e-6


def log_likelihood(
    model: Model,
    data: Any,
    *,
    evidence: Evidence = None,
    columns: Sequence[Any] | None = None,
    header: bool | None = None,
    indices: bool | None = None,
    counts: Any = None,
    data_comments: str | None = None,
    time: float = 10.0,
    width: float | None = None,
    risk: float | None = None,
    memory: int | str | None = None,
    methods: str | Iterable[str] | None = None,
    seed: int | None = 0,
    threads: int | None = None,
) -> Likelihood:
    """Prove an interval on the log-likelihood of the data. A missing cell is summed over.

    A row's missing cells are summed out exactly where that takes up to 2²⁰ table entries, or where they lie
    behind a small layer, as in an RBM. Harder rows, and any that the time does not reach, get bounds from the
    methods of `certify.log_z`; a note says what they add. A row of probability 0 makes the result [-inf,
    -inf]. Reading the data does not count against `time`.

    Args:
        data: a path, a two-dimensional array, a pandas frame or a dimod SampleSet, with a row a sample.
        evidence: observed states, as `{variable: state}` or a file.
        columns: the variable of each column, by name or index, or None to ignore that column.
        header: whether a file's first row names the columns; needed only where it could be either.
        indices: whether the cells number the states from 0, although the states have names.
        counts: how often each row occurs: a number for each, a column's heading, "first", "last" or "none".
        data_comments: whether lines that start with `#` or `%` are to "skip", or are "data".
        width: stop once the interval on the total is this narrow.
        time, risk, memory, methods, seed, threads: as for `certify.log_z`.

    >>> import certify
    >>> model = certify.FactorGraph([2, 3], [((0, 1), [1, 2, 3, 4, 5, 6])])
    >>> math.log(3 / 21 * 15 / 21) in certify.log_likelihood(model, [[0, 2], [1, None]])
    True
    """
    model = observing(model, evidence)
    seed = checked_seed(seed)
    options = _search_options(time, width, memory, methods, seed, threads)
    risk = checked_risk(risk)
    (seen,) = observations([model], data, Layout(columns, header, indices, counts, data_comments))
    limits = Limits.of(time, memory, threads)
    fit = Fit(model, seen.states, seen.counts, limits.within(_SHARE_OF_ROWS * limits.remaining), **options)
    fit.improve(limits, width, risk)
    return _result(fit, seen, time)


def compare(
    first: Model,
    second: Model,
    data: Any,
    *,
    evidence: Evidence = None,
    columns: Sequence[Any] | None = None,
    header: bool | None = None,
    indices: bool | None = None,
    counts: Any = None,
    data_comments: str | None = None,
    time: float = 10.0,
    risk: float | None = None,
    memory: int | str | None = None,
    methods: str | Iterable[str] | None = None,
    seed: int | None = 0,
    threads: int | None = None,
) -> Comparison:
    """Prove that `first` gives the data a better or a worse likelihood than `second`, or say undecided.

    The run ends once that is decided. `time` and `risk` are for both models; the rest is as for
    `log_likelihood`.

    Both models must use the same columns. The command reads both with the same options, but for `--fields`,
    `--table-order` and those that start with `--second`.
    """
    first, second = observing(first, evidence), observing(second, evidence)
    seed = checked_seed(seed)
    options = _search_options(time, None, memory, methods, seed, threads)
    models, risk = (first, second), checked_risk(risk)
    both = observations(models, data, Layout(columns, header, indices, counts, data_comments))
    limits = Limits.of(time, memory, threads)
    _require_same_question(models, both)
    fits = [
        Fit(
            model,
            seen.states,
            seen.counts,
            limits.within(_SHARE_OF_ROWS * limits.remaining / turns),
            **options,
        )
        for model, seen, turns in zip(models, both, (2, 1), strict=True)
    ]
    shortest = _SECONDS_A_VARIABLE * (first.variable_count + second.variable_count)
    for share in [share for share in _ROUNDS if share == 1 or share * limits.remaining > shortest]:
        spell = limits.within(share * limits.remaining)
        # The narrower goes first, since it is the likelier to leave time for the other.
        for fit, turns in zip(sorted(fits, key=lambda fit: fit.interval.width), (2, 1), strict=True):
            # The early rounds are too short to draw in, and may yet give a proof.
            fit.improve(spell.within(spell.remaining / turns), risk=share_of(risk, 2) if share == 1 else 0.0)
        own, other = map(_result, fits, both, (time, time))
        result = Comparison(own, other, risk_taken(risk, *(fit.normaliser for fit in fits)))
        if result.verdict is not Preference.UNDECIDED or not limits.remaining:
            break
    return result


def _search_options(
    time: float, width: float | None, memory: Any, methods: Any, seed: int, threads: int | None
) -> dict[str, Any]:
    """What every search is given. Bad options are refused before the data is read."""
    Limits.of(time, memory, threads)
    require_options(width, None, seed, None)
    methods = methods if methods is None or isinstance(methods, str) else list(methods)
    return {"memory": memory, "methods": methods, "seed": seed, "threads": threads}


def _require_same_question(models: Sequence[Model], both: Sequence[Observations]) -> None:
    """Likelihoods of different cells, or of cells that the models take differently, cannot be compared."""
    used = [np.flatnonzero(seen.variables != IGNORED) for seen in both]
    for column in np.setxor1d(used[0], used[1], assume_unique=True)[:1].tolist():
        raise InputError(f"only one of the models has a variable for column {column + 1} of the data")
    present = [seen.states.take(seen.variables[used[0]], axis=1) != MISSING for seen in both]
    if present[0].shape != present[1].shape or (present[0] != present[1]).any():
        raise InputError("the models disagree on which cells are headings, missing or states")
    names = [model.description.variable_names or () for model in models]
    for column in used[0].tolist() if all(names) else ():
        ours, theirs = (own[seen.variables[column]] for own, seen in zip(names, both, strict=True))
        if ours != theirs and (ours in names[1] or theirs in names[0]):
            raise InputError(
                f"column {column + 1} would be {ours!r} to one model and {theirs!r} to the other; "
                "name the columns in a heading, or give --columns"
            )


def _result(fit: Fit, seen: Observations, seconds: float) -> Likelihood:
    assert fit.normaliser is not None
    interval, notes = fit.interval, [*seen.notes, *fit.normaliser.notes]
    if interval.upper == -math.inf:
        notes.append("the model gives some row probability 0")
    elif fit.open_rows:
        notes.append(
            f"{counted(fit.open_rows, 'row was', 'rows were')} bounded, not summed exactly, "
            f"which adds {fit.rows_width:.3g} to the width"
        )
    present = seen.states != MISSING
    incomplete = int(seen.counts[~present.all(axis=1)].sum())
    uniform = -np.einsum("r,rv->v", seen.counts, present) @ np.log(fit.model.cardinalities) / fit.rows
    facts = fit.rows, incomplete, float(uniform)
    each = partial(fit.each_row, seen.states, seconds)
    certain = fit.interval_given(fit.normaliser.proved)
    proved = Likelihood(certain.lower, certain.upper, *facts, fit.normaliser.proved, tuple(notes), each)
    if not (risk := fit.normaliser.risk):
        return proved
    return SampledLikelihood(
        interval.lower, interval.upper, *facts, fit.normaliser, tuple(notes), each, risk, proved
    )
