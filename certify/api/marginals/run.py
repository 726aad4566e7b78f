"""`certify.marginals`: proved intervals on marginals, pairs and events."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from certify.api.marginals.answers import Marginals, Probability, SampledMarginals
from certify.api.marginals.questions import events_of, pair_indices, variable_indices
from certify.api.options import Evidence, checked_risk, observing, require_progress, require_width
from certify.api.results import Searched, Stop
from certify.check.core.certificate import Certificate
from certify.check.core.errors import OutOfTime
from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Proof, Witness
from certify.check.marginals.box import Undefined
from certify.check.marginals.problem import Problem
from certify.generate.interrupts import until_stopped
from certify.generate.marginals.events import EventSearch
from certify.generate.marginals.search import ROUTES, MarginalSearch
from certify.generate.scheduler.first_run import first_run
from solvers.display import Displayed
from solvers.errors import InputError
from solvers.models import Model
from solvers.numerics.arrays import offsets_of
from solvers.numerics.clock import start_up
from solvers.options import checked_choice, checked_seed

# Assembling the answer takes about this long for each interval, and has to fit in the time.
_SECONDS_AN_OUTCOME = 2e-7


class UndefinedMarginals(InputError):
    """Z = 0 is proved, for the model or for an event's evidence."""


class Progress(NamedTuple):
    """The widths of the intervals that are being worked on."""

    seconds: float
    median: float
    largest: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s: median width {self.median:.3g}, largest {self.largest:.3g}"


@dataclass(frozen=True, eq=False, repr=False)
class MarginalsResult(Searched, Marginals, Displayed, view="certify.present.views.marginals:marginals"):
    """Proved intervals on probabilities. `result[variable, state]` is one of them.

    `result[variable]` is a dict of them by the states' names, which are strings.

    `plot()` draws up to 20 by name, and more in rising order. `beliefs=` adds an estimate, or a row for each
    variable.

    Attributes:
        lower, upper: the ends, as `lower[v][s]` or `lower[v, s]`, by names or positions. `lower.flat` has all
            in one array, with v's from `lower.offsets[v]`. `numpy.asarray(lower)` is a matrix if all
            variables have as many states.
        widths, width: each variable's widest interval, and the widest of all that was asked for.
        defined: whether Z > 0 is proved. If the zeros are too hard to settle, the intervals hold on that
            condition.
        pairs: a `Pair` for each that was asked for.
        events: for each, `lower`, `upper`, and `defined`: whether its evidence is proved possible.
        variable_names, state_names: the model's, or None.
        methods: the routes that have a proof in the certificate.
    """

    methods: tuple[str, ...]
    keys_shown = "methods"

    def __str__(self) -> str:
        by = f"by {', '.join(self.methods)}; " if self.methods else ""
        return f"{super().__str__()}\n{by}{self.ending()}"


@dataclass(frozen=True, eq=False, repr=False)
class SampledMarginalsResult(SampledMarginals, MarginalsResult):
    """Intervals on probabilities that hold together at a stated risk."""


def marginals(
    model: Model,
    *,
    evidence: Evidence = None,
    time: float = 10.0,
    width: float | None = None,
    risk: float | None = None,
    memory: int | str | None = None,
    variables: Iterable[int | str] | None = None,
    pairs: Iterable[Sequence[int | str]] | str | None = None,
    events: Iterable[Any] | None = None,
    methods: str | Iterable[str] | None = None,
    seed: int | None = 0,
    threads: int | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> MarginalsResult:
    """Prove `lower[v][s]` ≤ P(variable v has state s) ≤ `upper[v][s]`. Ctrl-C returns the best so far.

    An observed state gets [1, 1]. An impossible one gets [0, 0] when propagation shows it, and always when
    the route "exact" finishes.

    Args:
        evidence: observed states, as `{variable: state}` or a file.
        time: seconds of wall time for search and check together; compiling kernels does not count. A first
            run with no `width` or `methods` may leave minor routes out, and its `notes` then say so.
        width: stop as soon as every interval that was asked for is this narrow.
        risk: allow a chance this small, such as 1e-9, that any interval is wrong, and narrow them by random
            draws. The result then has this `risk`, and keeps the proof as `proved`.
        memory: working memory, in bytes or as in "500M"; 4G by default.
        variables: spend the time on these only, by index or name; on all by default. The others may stay at
            [0, 1]. Give `[]` to ask for pairs or events alone.
        pairs: also bound the joint distribution of these pairs of variables, or with "edges" of all that
            share a factor.
        events: also bound these, each `{variable: state}` or `({variable: state}, {evidence})`.
        methods: use only these routes, such as "exact" or "walk-tree"; docs/reference/methods.md lists them.
        progress: called whenever intervals narrow, with the `seconds` and the `median` and `largest` width.

    Raises:
        UndefinedMarginals: Z = 0 is proved, or an event's evidence is impossible. It is an `InputError`.

    >>> import certify
    >>> result = certify.marginals(certify.FactorGraph([2, 3], [((0, 1), [1, 2, 3, 4, 5, 6])]))
    >>> bool(result.lower[0][0] <= 2 / 7 <= result.upper[0][0])
    True
    """
    model = observing(model, evidence)
    seed = checked_seed(seed)
    start, limits = clock(), Limits.of(time, memory, threads)
    routes = _routes(methods)
    require_width(width)
    require_progress(progress)
    if chance := checked_risk(risk):
        asked_for = {"variables": _kept(variables), "pairs": _kept(pairs), "events": _kept(events)}
        prove = partial(
            marginals, model, width=width, methods=routes, seed=seed, threads=threads, **asked_for
        )
        return _sampled(prove, model, chance, limits, width, seed, progress)
    problem, asked = Problem(model, pair_indices(model, pairs)), variable_indices(model, variables)
    wanted = np.arange(problem.target_count) >= model.variable_count
    wanted[asked] = wanted[problem.pairs] = True
    about_events = [EventSearch(model, event, routes, seed) for event in events_of(model, events)]
    limits = limits.within(
        max(0.99 * limits.remaining - _SECONDS_AN_OUTCOME * problem.outcome_count, limits.remaining / 2)
    )

    def report() -> None:
        if progress:
            widths = search.widths()
            progress(Progress(clock() - start, float(np.median(widths)), float(widths.max())))

    try:
        search, out_of_time = MarginalSearch(problem, wanted, routes, seed), True
        # The leading routes show little in a second or two, so compiling takes none of the time.
        first = first_run(model, limits, may_hurry=methods is None and width is None, least_search=np.inf)
        with first as run, until_stopped(limits):
            # Events go first, so that the marginals get whatever they leave.
            for place, event in enumerate(about_events):
                with suppress(OutOfTime):
                    event.run(
                        limits.within(limits.remaining / (len(about_events) - place + wanted.any())),
                        width or 0.0,
                    )
            search.run(limits, width or 0.0, report)
            out_of_time = any(event.out_of_time for event in about_events)
        box, proof = search.conclude()
        boxes, proofs = (
            [event.conclude()[0] for event in about_events],
            [event.conclude()[1] for event in about_events],
        )
    except Undefined as error:
        raise UndefinedMarginals(str(error).rpartition(": ")[2]) from None
    probabilities = tuple(
        Probability(event.event, float(own.lower[0]), float(own.upper[0]), own.defined)
        for event, own in zip(about_events, boxes, strict=True)
    )
    answers = Marginals(problem, box, asked, probabilities)
    exact = search.exact and all(event.exact for event in about_events)
    stop = Stop.after(
        limits, clock() - start, exact=exact, narrow=width is not None and answers.width <= width
    )
    return MarginalsResult.of(
        answers,
        certificate=certificate_for(answers, proof, proofs),
        methods=tuple(dict.fromkeys(search.methods)),
        seconds=clock() - start,
        stop=Stop.TIME if out_of_time and stop is Stop.EXHAUSTED else stop,
        notes=(*dict.fromkeys(search.notes), *([] if exact else run.notes)),
    )


def _kept(items: Any) -> Any:
    """In a form that can be read twice."""
    if isinstance(items, Iterator):
        return list(map(_kept, items))
    return items


def _sampled(
    prove: Callable[..., MarginalsResult],
    model: Model,
    risk: float,
    limits: Limits,
    width: float | None,
    seed: int,
    progress: Callable[[Progress], object] | None,
) -> MarginalsResult:
    with start_up():
        from certify.api.sampling.risk import RiskRun, proposal_methods
        from certify.generate.sampling.marginals import MarginalRiskSearch, mean_width

    def report(step: Progress) -> None:
        if progress:
            progress(step._replace(seconds=clock() - run.start))

    def look(found: Any) -> bool:
        answers = Marginals.of(found)
        if len(widths := answers.widths[answers.variables]):
            report(Progress(0.0, float(np.median(widths)), float(widths.max())))
        return width is not None and answers.width <= width

    search = MarginalRiskSearch(model, risk, proposal_methods(None), seed, width)
    run = RiskRun(search, partial(prove, progress=progress and report), mean_width, limits)
    run.run(look if progress or width else None)
    return run.result(SampledMarginalsResult, lambda found: {"box": found.box, "events": found.events})


def _routes(methods: str | Iterable[str] | None) -> list[str]:
    if methods is None:
        return list(ROUTES)
    listed = methods if isinstance(methods, Iterable) and not isinstance(methods, str) else [methods]
    names = [checked_choice(name, "a method for marginals", ROUTES) for name in listed]
    if not names:
        raise InputError(f"no method was given; choose from {', '.join(ROUTES)}")
    return names


def certificate_for(answers: Marginals, proof: Proof, about_events: Sequence[Sequence[Proof]]) -> Certificate:
    problem, box, events = answers.problem, answers.box, answers.events
    assignments = [part for answer in events for part in (answer.event.states, answer.event.given)]
    claim = Witness(
        lower=box.lower,
        upper=box.upper,
        defined=box.defined,
        asked=np.bincount(answers.variables, minlength=problem.model.variable_count) > 0,
        pairs=problem.pairs,
        assignments=np.array([entry for part in assignments for entry in part], np.int64).reshape(-1, 2),
        assignment_offsets=offsets_of(np.array(list(map(len, assignments)), np.int64)),
        events=np.array([(answer.lower, answer.upper, answer.defined) for answer in events]).reshape(-1, 3),
    )
    children = proof, *(Proof("event", Witness(), tuple(proofs)) for proofs in about_events)
    return Certificate(
        Marginals.statement, problem.model.digest, claim, Proof("answers", Witness(), children)
    )
