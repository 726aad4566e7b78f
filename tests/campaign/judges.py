"""Comparing each kind of statement with the truth, with no tolerance.

A judge raises `FalseStatement`, or returns whether the statement is certainly true.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from flint import arb

from certify.check.core.witness import Proof
from certify.check.moments.observable import Quantity
from solvers.models import Ising
from tests.campaign import optima
from tests.campaign.cases import Case, as_stored
from tests.campaign.truth import FalseStatement, Truth, in_order
from tests.generate.convergence.graphs import dense_radius, log_ranges, run_from_afar
from tests.generate.mean_field.reference import exact_value, exact_value_at_fields


def nodes(proof: Proof) -> Iterator[Proof]:
    yield proof
    for child in proof.children:
        yield from nodes(child)


def judge(kind: str, statement: Any, truth: Truth, proof: Proof) -> str:
    """Returns "true", or "undecided" where the reference can neither confirm nor refute."""
    if kind == "convergence":
        return _convergence(statement, truth)
    if kind == "most-probable":
        return "true" if _most_probable(statement, truth) else "undecided"
    if compare := {"log-z": _log_z, "marginals": _marginals, "moments": _moments}.get(kind):
        return "true" if compare(statement, truth) or compare(statement, truth.finer) else "undecided"
    return "true" if _optimum(kind, statement, truth, proof) else "undecided"


def _log_z(interval: Any, truth: Truth) -> bool:
    lower, upper = float(interval.lower), float(interval.upper)
    if math.isnan(lower) or math.isnan(upper):
        raise FalseStatement("an end is NaN")
    return in_order(lower, truth.log_z, "lower") & in_order(truth.log_z, upper, "upper")


def _moments(statement: Any, truth: Truth) -> bool:
    certain, observable = _log_z(statement.log_z, truth), statement.observable
    if truth.peak is None:
        return certain
    if observable.quantity is Quantity.ENERGY:
        # The decimal that rounds to β may be what was meant.
        terms, unit = truth.case, -arb(repr(observable.beta))
    else:
        terms, unit = as_stored(observable.terms), arb(1)
    mean, variance = truth.moments_of(terms)
    for name, number in ("mean", mean / unit), ("variance", variance / unit**2):
        interval = getattr(statement, name)
        above = (name == "variance" and interval.lower == 0) or in_order(interval.lower, number, name)
        certain &= above & in_order(number, interval.upper, name)
    return certain


def _most_probable(statement: Any, truth: Truth) -> bool:
    nothing, state = arb(-math.inf), statement.state
    if math.isnan(statement.lower) or math.isnan(statement.upper):
        raise FalseStatement("an end is NaN")
    above = in_order(statement.lower, nothing if state is None else truth.log_weight(state), "lower")
    return above & in_order(nothing if truth.peak is None else truth.peak, statement.upper, "upper")


def _probability(lower: float, upper: float, odds: tuple[arb, arb], what: object) -> bool:
    """Comparing odds keeps the precision near 0 and 1."""
    if not 0 <= lower <= upper <= 1:
        raise FalseStatement(f"{what}: [{lower}, {upper}] is no interval of probabilities")
    inside, outside = odds
    above = lower == 0 or in_order(lower * outside, (1 - arb(lower)) * inside, what)
    return above & (upper == 1 or in_order((1 - arb(upper)) * inside, upper * outside, what))


def _marginals(answers: Any, truth: Truth) -> bool:
    problem, box = answers.problem, answers.box
    if truth.peak is None:
        if box.defined or any(answer.defined for answer in answers.events):
            raise FalseStatement("Z > 0 is claimed, and Z = 0")
        return True
    odds = [
        outcome
        for target in range(problem.target_count)
        for outcome in truth.outcome_odds(problem.scope(target))
    ]
    outcomes = enumerate(zip(box.lower.tolist(), box.upper.tolist(), odds, strict=True))
    certain = [_probability(*outcome, f"outcome {number}") for number, outcome in outcomes]
    for answer in answers.events:
        inside, outside = truth.odds(answer.event.states, answer.event.given)
        if answer.defined and (inside + outside).is_zero():
            raise FalseStatement("impossible evidence is claimed to be possible")
        certain.append(_probability(answer.lower, answer.upper, (inside, outside), answer.event))
    return all(certain)


@lru_cache(maxsize=4)
def _reached(kind: str, truth: Truth) -> arb:
    """A value that the optimum is at least. A single state is a product, and has consistent beliefs."""
    if (spins := truth.case.spins) is None:
        return arb(-math.inf) if truth.peak is None else truth.peak
    if kind == "bethe-optimum":
        return max(optima.bethe_value(spins, point) for point in optima.bethe_points(spins))
    return max(optima.mean_field_value(spins, point) for point in optima.mean_field_points(spins))


def _optimum(kind: str, interval: Any, truth: Truth, proof: Proof) -> bool:
    lower, upper = float(interval.lower), float(interval.upper)
    reached = _reached(kind, truth)
    if kind == "mean-field-optimum":
        in_order(lower, truth.log_z, "lower")
    if not lower <= reached:
        reached = max([reached, *_proposed_values(kind, truth.case, proof)])
    return in_order(reached, upper, "upper") and lower <= reached


def _proposed_values(kind: str, case: Case, proof: Proof) -> Iterator[arb]:
    """The proof may know a better point than the reference found. Its value is still ours to compute."""
    model, value = case.model, optima.bethe_value if kind == "bethe-optimum" else optima.mean_field_value
    for name, array in (item for node in nodes(proof) for item in node.witness.arrays.items()):
        if array.shape == (model.variable_count,) and case.spins and name == "flips":
            sizes = case.spins._replace(J=list(map(abs, case.spins.J)), h=list(map(abs, case.spins.h)))
            yield from (value(case.spins, np.where(array, -p, p)) for p in optima.bethe_points(sizes))
        elif array.shape == (model.variable_count,) and case.spins:
            yield value(case.spins, array.astype(float))
        elif case.spins or not np.isfinite(array).all():
            continue
        elif name == "fields" and array.shape == (model.variable_count,) and np.all(model.cardinalities == 2):
            yield arb(exact_value_at_fields(model, array.clip(-99, 99).tolist())) - model.slack
        elif name == "weights" and array.shape == (model.cardinalities.sum(),):
            rows = np.split(np.abs(array), np.cumsum(model.cardinalities)[:-1])
            yield arb(exact_value(model, [list(map(arb, row.tolist())) for row in rows])) - model.slack


def _convergence(statement: Any, truth: Truth) -> str:
    """Only necessary conditions can be tested, and only in floats."""
    model, scale = truth.case.model, min(statement.largest_scale, 1e6)
    if isinstance(model, Ising) and len(model.J) and 0 < scale * np.abs(model.J).max() < 10:
        radius = dense_radius(Ising.from_edges(model.i, model.j, scale * model.J, model.h))
        in_order(radius, 1 + 1e-6, "the spectral radius at the largest scale")
    if statement.sweeps is not None and statement.sweeps <= 1000:
        distance = _distance_after(truth, statement.sweeps)
        in_order(distance, 2 * statement.tolerance + 1e-9, "the distance between two runs")
    return "true"


@lru_cache(maxsize=16)
def _distance_after(truth: Truth, sweeps: int) -> float:
    first, second = (run_from_afar(truth.case.model, sweeps, seed).marginals for seed in range(2))
    return float(log_ranges(first, second).max(initial=0))
