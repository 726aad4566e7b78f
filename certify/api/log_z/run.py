"""`certify.log_z`: simplify the model, let the methods compete on what is left, and certify the best."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from certify.api.log_z.result import LogZ, LogZResult, Step
from certify.api.options import Evidence, checked_risk, observing, require_progress, require_width
from certify.api.results import Stop
from certify.check.core.certificate import Certificate
from certify.check.core.interval import Interval
from certify.check.core.limits import Limits, clock
from certify.check.core.witness import Witness
from certify.check.log_z.statement import Bound
from certify.generate.log_z.method import DEFAULT_METHODS, known_name, method_names
from certify.generate.log_z.outlook import outlook
from certify.generate.log_z.search import LogZSearch
from certify.generate.scheduler.first_run import FirstRun, first_run
from certify.generate.scheduler.worker import Side
from solvers.errors import InputError
from solvers.models import Model
from solvers.numerics.clock import start_up
from solvers.options import checked_count, checked_seed


def log_z(
    model: Model,
    *,
    evidence: Evidence = None,
    time: float = 10.0,
    width: float | None = None,
    risk: float | None = None,
    memory: int | str | None = None,
    methods: str | Iterable[str] | None = None,
    size: int | None = None,
    start: Any = None,
    seed: int | None = 0,
    threads: int | None = None,
    progress: Callable[[Step], object] | None = None,
) -> LogZResult:
    """Prove an interval that holds log Z. Ctrl-C returns the best one so far.

    Args:
        evidence: observed states, as `{variable: state}` or a file.
        time: seconds of wall time for search and check together. Compiling kernels does not count, except
            in a first run with no `width` or `methods`, whose `notes` then say so.
        width: stop as soon as the interval is this narrow.
        risk: allow a chance this small, such as 1e-9, that the interval is wrong, and narrow it by random
            draws. The result then has this `risk`, and keeps the proof as `proved`.
        memory: working memory, in bytes or as in "500M"; 4G by default.
        methods: use only these; by default all but "dobrushin". A side that they do not give is the trivial
            bound.
        size: run the one method given at this fixed size. The result then depends on `seed` and `memory`
            alone.
        start: a state or beliefs. The lower bound is then at least that state's log weight, or those beliefs'
            mean-field value, whatever the `methods`. A state is an index for each variable (or ±1 for two
            states), `{variable: state}`, or a file of one whole number a variable. Beliefs are as `audit`
            takes them. Variables that are left out start uniform. A start that meets a zero of the model
            guides a short search for a state that does not.
        progress: called with each narrower interval.

    >>> import certify, math
    >>> math.log(21) in certify.log_z(certify.FactorGraph([2, 3], [((0, 1), [1, 2, 3, 4, 5, 6])]))
    True
    """
    model = observing(model, evidence)
    seed = checked_seed(seed)
    limits = Limits.of(time, memory, threads)
    names = DEFAULT_METHODS if methods is None else known_names(methods)
    require_options(width, size, seed, len(names) if methods is not None else None)
    require_progress(progress)
    if chance := checked_risk(risk):
        with start_up():
            from certify.api.sampling.log_z import sampled_log_z

        named = None if methods is None else names
        options: dict[str, Any] = {
            "width": width,
            "methods": named,
            "size": size,
            "seed": seed,
            "threads": threads,
        }
        proving = partial(log_z, model, start=start, **options)
        return sampled_log_z(proving, model, chance, limits, options, progress)

    def report(claim: Interval, seconds: float) -> None:
        if progress:
            progress(Step.of(claim, seconds=seconds))

    beliefs = None
    if start is not None:
        with start_up():
            from certify.api.log_z.start import beliefs_at_start
        beliefs = beliefs_at_start(model, start)
    search = LogZSearch(model, limits, width, report)
    with first_run(model, limits, may_hurry=methods is None and width is None) as run:
        search.run(names, seed, size, beliefs)
    return _result(search, run, explicit=methods is not None)


def known_names(methods: str | Iterable[str]) -> tuple[str, ...]:
    several = isinstance(methods, Iterable) and not isinstance(methods, str)
    return tuple(dict.fromkeys(map(known_name, methods if several else [str(methods)])))


def require_options(width: float | None, size: int | None, seed: int, method_count: int | None) -> None:
    require_width(width)
    if method_count == 0:
        raise InputError(f"no method was given; choose from {', '.join(method_names())}")
    checked_count(seed, "seed", least=0)
    checked_count(size or 0, "size", least=0)
    if size is not None and method_count != 1:
        raise InputError("size needs exactly one method, since each method has its own kind of size")


def certificate_for(model: Model, bound: Bound) -> Certificate:
    claim = bound.interval.claimable()
    return Certificate(
        LogZ.statement, model.digest, Witness(lower=claim.lower, upper=claim.upper), bound.proof
    )


def _result(search: LogZSearch, run: FirstRun, *, explicit: bool) -> LogZResult:
    best, contests = search.best(), search.contests
    claim, seconds = best.interval.claimable(), clock() - search.start
    exact = search.exact or claim.width == 0
    narrow = search.width is not None and claim.width <= search.width
    stop = Stop.after(run.hurried(search.limits), seconds, exact=exact, narrow=narrow)
    return LogZResult.of(
        claim,
        certificate=certificate_for(search.model, best),
        lower_method=search.leaders(Side.LOWER),
        upper_method=search.leaders(Side.UPPER),
        by_method={name: LogZ.of(own) for name, own in search.by_method().items()},
        history=tuple(Step.of(then, seconds=at) for then, at in (*search.history, (claim, seconds))),
        seconds=seconds,
        stop=stop,
        outlook=outlook(contests, seconds) if stop is Stop.TIME and not run.notes else "",
        notes=(*search.notes(named=explicit), *([] if exact else run.notes)),
    )
