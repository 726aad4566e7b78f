"""Proved distances between runs or fixed points, and from given messages to a fixed point or the truth."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from certify.api.bp.options import checked_layout, checked_messages
from certify.api.marginals.answers import Ends
from certify.check.convergence.walks import MOST_DEPTH, WalkTrees
from certify.check.convergence.wiring import MessageLayout
from certify.check.core.limits import Limits
from certify.check.marginals.problem import Problem
from certify.derived.bp.distances import Distance, at_roots, box_around, recursion
from certify.derived.bp.residuals import Residuals, residuals_of
from certify.generate.convergence.search import deepened
from certify.generate.interrupts import until_stopped
from solvers.display import Displayed
from solvers.models import Model
from solvers.numerics.arrays import Floats, frozen, offsets_of
from solvers.options import checked_count

_MOST_SWEEPS = 10**5
# A recursion is left once no input falls by more than this share, plus an amount that no float belief shows.
_PROGRESS, _NEGLIGIBLE = 1e-9, 1e-18
# To turn the last bound into intervals, for each state.
_SECONDS_TO_BOX = 1e-7


@dataclass(frozen=True, eq=False, repr=False)
class DistanceResult(Distance, Displayed, view="certify.present.views.propagation:distances"):
    """Upper bounds for each variable on the distance between two beliefs b and b′. There is no certificate.

    If the time is too short even to read every table, those left over count as up to twice as strong and
    their residuals as infinite, so the bounds near them say little. `plot()` draws `probability` in rising
    order.

    Attributes:
        log_range: half the spread of log(b/b′) over the states.
        log_ratio: |log b − log b′|.
        probability: |b − b′|.
    """

    model: Model


@dataclass(frozen=True, eq=False, repr=False)
class BeliefBox(DistanceResult):
    """A `Distance` from the beliefs of given messages, with intervals `lower[v][state]`, `upper[v][state]`.

    `residual` bounds the log range by which one more sweep would move any message.
    """

    lower: Ends
    upper: Ends
    residual: float

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"lower": self.lower, "upper": self.upper, "residual": self.residual}


def distance(
    model: Model,
    *,
    sweeps: int | None = None,
    uniform: bool = False,
    merge: bool = True,
    time: float | None = 10.0,
    memory: int | str | None = None,
) -> DistanceResult:
    """How far apart the beliefs of any two fixed points can be, whether or not belief propagation converges.

    Args:
        sweeps: bound instead two runs from any positive messages, after this many undamped parallel sweeps
            or more.
        uniform: use one error for all messages. It is never tighter.
        merge: as in `certify.convergence`.
        time: the bound tightens until this many seconds have passed or nothing is left to gain.

    >>> import certify
    >>> bool(certify.bp.distance(certify.families.torus((3, 3), 0.3)).probability.max() < 1e-15)
    True
    """
    limits = Limits.of(time, memory)
    layout, steps, between = checked_layout(model, merge, limits), _MOST_SWEEPS, "any two fixed points"
    if sweeps is not None:
        sweeps = checked_count(sweeps, "sweeps", 0, 10**18)
        # Messages that cannot vary are exact from the first sweep on, and feed no error into the second.
        steps, between = min(sweeps - layout.settling, steps), f"any two runs after sweep {sweeps:,}"
    iterates = islice(recursion(layout.wiring, uniform=bool(uniform)), max(steps, 0))
    return DistanceResult(between, frozen(_last_bound(iterates, model, limits)), model)


def distance_to_fixed_point(
    model: Model,
    messages: Any = None,
    *,
    merge: bool = True,
    time: float | None = 10.0,
    memory: int | str | None = None,
) -> BeliefBox:
    """How far the beliefs of these messages can be from those of *every* fixed point, from their residuals.

    `messages` is an estimate of `solvers.belief_propagation` or its array; by default that solver is run.
    Where convergence is proved, the distance is about the residual over 1 − rate.
    """
    layout, residuals, limits = _opening(model, messages, merge, Limits.of(time, memory))
    bound = _last_bound(islice(recursion(layout.wiring, residuals.errors), _MOST_SWEEPS), model, limits)
    return _box(model, "these beliefs and any fixed point's", residuals, bound)


def accuracy(
    model: Model,
    messages: Any = None,
    *,
    depth: int | None = None,
    merge: bool = True,
    time: float | None = 10.0,
    memory: int | str | None = None,
) -> BeliefBox:
    """How far the beliefs of these messages can be from the true marginals, by trees of self-avoiding walks.

    The messages are as in `distance_to_fixed_point`, and need not have converged. The trees are deepened
    until they are complete, stop gaining or use up the `time`; or they are cut at `depth`. It assumes Z > 0.

    With a `depth`, it raises `LimitReached` if that tree takes longer. The intervals always hold BP's own
    belief, so they cannot show that BP is wrong. `certify.marginals` can.
    """
    depth = None if depth is None else checked_count(depth, "depth", 1, MOST_DEPTH)
    layout, residuals, limits = _opening(model, messages, merge, Limits.of(time, memory))
    trees, errors = WalkTrees(layout.wiring), residuals.errors
    branches = trees.branches(depth or 1, limits if depth else limits.unhurried(), errors)
    assert branches is not None
    bound = at_roots(layout.wiring, branches, errors)
    if depth is None:
        # Small trees are cheap to complete, and may gain only at their dead ends.
        patience = limits.within(0.2)
        with until_stopped(limits):
            for _, branches in deepened(trees, limits, errors):
                last, bound = bound, np.minimum(bound, at_roots(layout.wiring, branches, errors))
                if np.all(bound >= 0.999 * last) and patience.remaining <= 0:
                    break
    return _box(model, "these beliefs and the true marginals", residuals, bound)


def _opening(
    model: Model, messages: Any, merge: bool, limits: Limits
) -> tuple[MessageLayout, Residuals, Limits]:
    """The limits that it returns leave time for `_box`."""
    layout = checked_layout(model, merge, limits)
    residuals = residuals_of(layout, checked_messages(layout, messages, limits), limits)
    return layout, residuals, limits.within(limits.remaining - _SECONDS_TO_BOX * model.cardinalities.sum())


def _last_bound(iterates: Iterator[tuple[Floats, Floats]], model: Model, limits: Limits) -> Floats:
    bound, earlier = np.full(model.variable_count, np.inf), None
    with until_stopped(limits):
        for totals, inputs in iterates:
            bound = totals
            if earlier is not None and np.all(inputs * (1 + _PROGRESS) + _NEGLIGIBLE >= earlier):
                break
            earlier = inputs
            limits.require_time()
    return bound


def _box(model: Model, between: str, residuals: Residuals, log_range: Floats) -> BeliefBox:
    box = box_around(residuals.log_beliefs, offsets_of(model.cardinalities), log_range)
    problem = Problem(model)
    ends = Ends(problem, box.lower), Ends(problem, box.upper)
    return BeliefBox(between, frozen(log_range), model, *ends, residuals.largest)
