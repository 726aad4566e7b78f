"""For each method that can be drawn from, upper bounds that grow tighter and costlier.

No ladder looks at the clock, so a seed fixes its rungs.
"""

from collections.abc import Callable, Generator
from contextlib import suppress
from functools import cache

import numpy as np

from certify.check.core.interval import Interval
from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, Witness
from certify.check.log_z.statement import Bound, Reduction
from certify.check.tables.small_steps import MOST_AXES
from certify.generate.log_z.softened import first_depth, has_zeros, is_repairable
from certify.generate.orders.cost import order_cost
from certify.generate.orders.fill import fill_order
from solvers.models import Ising, Model, to_factor_graph
from solvers.numerics.arrays import Integers
from solvers.numerics.clock import start_up
from solvers.numerics.compiled import blas_threads

# A number forecasts the seconds up to the next proof, with the building of its proposal. A ladder of
# `PRICED` may then be sent a stride below 1, for a rung that is only that share of the way up.
Ladder = Generator[float | Proof, float | None, None]
Ladders = Callable[[Model, np.random.Generator, Limits], list[Ladder]]
# A rung of truncation or lumping has this much lower a price than the one before, and takes at least this
# much longer.
_CHEAPENING, _GROWTH = 6.0, 1.7
# Of the Gibbs chains that guide truncation.
_SWEEPS = 40
# Soft zeros lie this much deeper than where about one is met, and are tried later where that may not help.
_DEEPER, _DOUBT = 4.0, 8.0
_MOST_REFINEMENTS = 27
_SECONDS_AN_ENTRY, _SECONDS_A_STRETCH = 1e-8, 4e-3


def unsplit(model: Model, order: Integers) -> Proof:
    homes = np.zeros(to_factor_graph(model).factor_count + len(order), np.int64)
    witness = Witness(
        order=order, counts=np.ones_like(order), homes=homes, shift_size=1, weights=(), shifts=()
    )
    return Proof("mini-bucket", witness)


def exact(model: Model, rng: np.random.Generator, limits: Limits) -> list[Ladder]:
    """Elimination that splits no bucket and keeps every table."""

    def ladder() -> Ladder:
        yield 3e-6 * model.variable_count + 1e-7 * model.entry_count
        graph = to_factor_graph(model)
        order = fill_order(graph.graph, graph.cardinalities, limits, rng, cap=MOST_AXES + 8)
        cost = order_cost(graph.graph, graph.cardinalities, order)
        entries = 2.0 ** min(cost.log2_operations, 200)
        limits.require_memory(8 * entries)
        yield _SECONDS_AN_ENTRY * entries
        yield unsplit(graph, cost.postorder)

    return [ladder()]


def counting(model: Model, rng: np.random.Generator, limits: Limits) -> list[Ladder]:
    """One rung, the finished count. Until then each forecast is of twice the work so far."""
    with start_up():
        from certify.generate.log_z.counting.pacing import counting_promise
        from certify.generate.log_z.counting.search import CountSearch

    def ladder() -> Ladder:
        graph, stretches = to_factor_graph(model), 4
        doubt = 1 / counting_promise(graph)
        yield doubt * (_SECONDS_A_STRETCH * stretches + 1e-7 * graph.entry_count)
        search = CountSearch(graph, limits)
        while not search.run(stretches, limits):
            stretches *= 2
            yield doubt * _SECONDS_A_STRETCH * stretches
        yield Proof("counting", Witness(**search.witness()))

    return [ladder()]


def quadratic(model: Model, rng: np.random.Generator, limits: Limits) -> list[Ladder]:
    with start_up():
        from certify.generate.log_z.dense.matrices import settled_fields, weakest_first
        from certify.generate.log_z.dense.staged import seconds_to_factor
        from certify.generate.log_z.dense.tangents import TangentSearch

    def ladder(ising: Ising) -> Ladder:
        count, refinements = ising.variable_count, 3
        # The proposal is dense, so on a sparse model it is seldom worth a try.
        step = 2 * seconds_to_factor(count) * max(1, count**2 / (100 * len(ising.J) + 100))
        yield refinements * step
        limits.require_memory(6 * 8 * count**2)
        ordered = weakest_first(ising.dense_couplings())
        search = TangentSearch(ising, ordered.order, settled_fields(ising, ordered, rng))
        while True:
            with blas_threads(1):
                for _ in range(refinements):
                    best = search.step(limits)
            yield best.proof
            if search.converged or (refinements := 3 * refinements) > _MOST_REFINEMENTS:
                return
            yield refinements * step

    return [ladder(model)] if isinstance(model, Ising) else []


def truncation(model: Model, rng: np.random.Generator, limits: Limits) -> list[Ladder]:
    """Ladders for two orders, with and without skimming. Each lowers the price of a table's entry."""
    if has_zeros(model):
        return _softened(truncation, model, rng, limits, in_digits=True)
    with start_up():
        from certify.generate.log_z.truncation.orders import Candidates, is_weak_and_wide
        from certify.generate.log_z.truncation.pace import LOWEST_PRICE
        from certify.generate.log_z.truncation.passes import Eliminator, Request, Style

    least = 2e-3 + 1e-5 * model.variable_count + 1e-6 * model.entry_count

    @cache
    def prepared() -> tuple[Eliminator, Candidates, Integers]:
        eliminator = Eliminator(model, rng, limits)
        eliminator.chains.advance(_SWEEPS, limits)
        candidates = Candidates(eliminator.model, rng)
        return eliminator, candidates, candidates.first(limits)

    def ladder(delay: float, *, rival: bool = False, contrary: bool = False) -> Ladder:
        yield delay * least
        eliminator, candidates, order = prepared()
        skims = is_weak_and_wide(eliminator.model) != contrary
        order = candidates.rival(skims, limits) if rival else order
        price, seconds = eliminator.highest_price / 30, least
        while price > LOWEST_PRICE:
            request = Request(order, Style(skims=skims), price, sides=("upper",))
            yield eliminator.attempt(request, limits).bound.proof
            seconds *= _GROWTH
            price /= _CHEAPENING ** ((yield seconds) or 1.0)

    return [ladder(1), ladder(4, contrary=True), ladder(8, rival=True)]


def lumping(model: Model, rng: np.random.Generator, limits: Limits) -> list[Ladder]:
    """Ladders for a front order and for min-fill. Each lowers the price of a table's entry."""
    if has_zeros(model):
        return _softened(lumping, model, rng, limits, in_digits=False)
    with start_up():
        from certify.generate.log_z.lumping.courses import Course, masses_for, orders_for
        from certify.generate.log_z.lumping.passes import FIRST_PRICE, least_seconds, sweep
        from certify.generate.log_z.lumping.rehearsal import CHEAP_PRICE, corrected_masses
        from certify.generate.log_z.truncation.pace import LOWEST_PRICE

    graph = to_factor_graph(model)
    masses, orders = cache(lambda: masses_for(graph, None)), orders_for(graph, limits)

    def ladder(delay: float) -> Ladder:
        yield delay * (seconds := least_seconds(graph))
        course, price = Course(next(orders), masses()), FIRST_PRICE
        while price > LOWEST_PRICE:
            yield (proof := sweep(graph, course, price, limits, sides=("upper",)).bound.proof)
            seconds *= _GROWTH
            price /= _CHEAPENING ** ((yield seconds) or 1.0)
            if (
                price > CHEAP_PRICE
                and (better := corrected_masses(graph, proof.witness, rng, limits)) is not None
            ):
                course = course._replace(masses=better)

    return [ladder(1), ladder(4)]


def _softened(
    ladders: Ladders, model: Model, rng: np.random.Generator, limits: Limits, *, in_digits: bool
) -> list[Ladder]:
    """A draw that meets a zero is lost, so the zeros lie deep enough for that to be rare."""
    coding = Reduction(model, "binary", limits) if in_digits and np.any(model.cardinalities != 2) else None
    depth = first_depth(model) + _DEEPER
    softening = Reduction(coding.parts[0] if coding else model, "soften", limits, Witness(depths=[depth]))

    def ladder(rungs: Ladder) -> Ladder:
        stride = yield (1 if is_repairable(model) else _DOUBT) * next(rungs)  # type: ignore[operator]
        with suppress(StopIteration):
            while True:
                rung = rungs.send(stride)
                if isinstance(rung, Proof):
                    bound = softening.conclude([Bound(Interval(), rung)])
                    rung = (coding.conclude([bound]) if coding else bound).proof
                stride = yield rung

    return list(map(ladder, ladders(softening.parts[0], rng, limits)))


def mini_bucket(model: Model, rng: np.random.Generator, limits: Limits) -> list[Ladder]:
    def ladder() -> Ladder:
        # Where truncation applies, it is nearly always the better.
        delay = (
            1 if not isinstance(model, Ising) and (model.has_zeros or model.cardinalities.max() > 2) else 8
        )
        least, size = 5e-3 + 4e-5 * model.variable_count + 2e-6 * model.entry_count, 2.0**6
        yield delay * least
        with start_up():
            from certify.generate.log_z.buckets.climbers import Weighted
            from certify.generate.log_z.buckets.planner import LARGEST_NODE
            from certify.generate.scheduler.worker import Side

        climber = Weighted(to_factor_graph(model), Side.UPPER, rng)
        while size <= LARGEST_NODE and not climber.exact:
            climber.run_at(size, limits)
            assert climber.best is not None
            yield climber.best.proof
            size *= 8
            yield least + 5 * _SECONDS_AN_ENTRY * size * model.variable_count

    return [ladder()]


# These go by a price, and need their zeros softened.
PRICED = "truncation", "lumping"
# By the names of `certify.generate.log_z.method`, whose obstacles hold here too.
LADDERS: dict[str, Ladders] = {
    "exact": exact,
    "counting": counting,
    "lumping": lumping,
    "truncation": truncation,
    "quadratic": quadratic,
    "mini-bucket": mini_bucket,
}
