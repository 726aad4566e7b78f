"""`certify.convergence`: a proof that belief propagation converges, or the reason that there is none."""

import math
from dataclasses import dataclass

import numpy as np

from certify.api.convergence.result import Convergence, checked_tolerance
from certify.api.options import Evidence, observing
from certify.check.convergence.conditions import MOST_LEVELS, Condition, replay_room
from certify.check.convergence.statement import KIND, Checker, conclude
from certify.check.convergence.wiring import layout_of
from certify.check.core.certificate import Certificate
from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, Witness
from certify.generate.convergence.search import (
    PowerSteps,
    carried_weights,
    deepened,
    improve_weights,
    largest_scale,
    stored_weights,
)
from certify.generate.interrupts import until_stopped
from solvers.display import Displayed
from solvers.errors import InputError
from solvers.models import Model, require_model
from solvers.options import checked_count
from solvers.wording import counted

_WALK_STEPS = 3 * 2**20


@dataclass(frozen=True, eq=False, repr=False)
class ConvergenceResult(Convergence, Displayed, view="certify.present.views.propagation:convergence"):
    """What is proved about belief propagation on one model. It is true only when proven.

    `plot()` draws each condition against its limit.

    Attributes:
        proven: there is one fixed point. Any schedule that keeps updating every message reaches it from any
            positive messages, with or without damping of their logs. False means undecided, not divergent.
        reason: why it is undecided.
        conditions: each that applies, with its `name`, `value`, `margin` = 1 − `value`, `holds` and `depth`.
            Any value below 1 is a proof. `condition(name)` picks one of "walk-summability", "uniform",
            "bethe-tree", "maximum-error", "self-avoiding-walk" and "self-avoiding-walk-root".
        rate: errors shrink by this factor a parallel sweep, in the long run. It is 0 on a forest.
        sweeps: this many undamped parallel sweeps, from any start, bring every log belief within `tolerance`
            of its limit. None if no number is proved.
        largest_scale: convergence is proved with the log weight multiplied by any number up to this; 0 if by
            none. It is given for undecided models too.
        largest_beta: the same, times the β that the model was read with.
        certificate: proves all this to `certify.verify`.
    """

    certificate: Certificate

    def covers(self, other: Model) -> bool:
        """Whether this witness, with no new search, proves convergence on another model of these variables.

        If walk-summability holds here, it holds wherever factors are weaker or missing or variables are
        observed, whatever the fields, unless the margin is as small as the other model's slack.

        That is a fact about the proof: BP itself can converge on a frustrated model and gain fixed points
        when an edge is removed.
        """
        require_model(other)
        if self.decay is None:
            return False
        decay, limits = self.decay, Limits.of()
        if other.variable_count != decay.core.variable_count:
            raise InputError(
                f"the witness is for {counted(decay.core.variable_count, 'variable')}, "
                f"not {other.variable_count:,}"
            )
        layout = layout_of(other, bool(self.certificate.claim.flags("merge", ())), limits)
        if layout is None:
            return False
        checker = Checker(layout)
        weights = carried_weights(
            (decay.layout.every, decay.core), decay.weights, (layout.every, checker.core)
        )
        witness = Witness(weights=weights, levels=self.condition("bethe-tree").depth, depth=1)
        return any(condition.holds for condition in checker.conditions(witness, limits)[0])


def convergence(
    model: Model,
    *,
    evidence: Evidence = None,
    tolerance: float = 1e-9,
    levels: int = 10,
    merge: bool = True,
    time: float | None = 10.0,
    memory: int | str | None = None,
    threads: int | None = None,
) -> ConvergenceResult:
    """Try to prove that belief propagation has one fixed point and reaches it from any positive messages.

    Any numbers of states, arities, zeros and evidence are allowed. The conditions are sufficient only.

    Args:
        evidence: observed states, as `{variable: state}` or a file.
        tolerance: on the log beliefs, for the number of `sweeps` that the result gives.
        levels: the depth of the Bethe-tree condition.
        merge: as `solvers.belief_propagation` does, join the tables on each pair of a binary pairwise model
            without zeros. False keeps every factor apart, as most other libraries do.
        time: seconds for the search. The check, some twenty passes over the model, always runs.

    >>> import certify
    >>> certify.convergence(certify.families.torus((3, 3), 0.3)).proven
    True
    """
    limits = Limits.of(time, memory, threads)
    model = observing(model, evidence)
    tolerance, levels = checked_tolerance(tolerance), checked_count(levels, "levels", 1, MOST_LEVELS)
    checking = limits.unhurried()
    layout = layout_of(model, bool(merge), checking)
    conditions: tuple[Condition, ...] = ()
    witness, scale, decay, proven = Witness(), 0.0, None, False
    if layout is not None:
        checker = Checker(layout)
        witness, scale = _search(checker, levels, limits)
        scale = scale if scale and checker.holds_at(scale, witness) else 0.0
        conditions, decay = checker.conditions(witness, checking)
        room = replay_room(layout.wiring)
        proven = any(condition.value * (1 + room * condition.depth) < 1 for condition in conditions)
    claim = Witness(merge=bool(merge), proven=proven or scale >= 1, scale=scale, tolerance=tolerance)
    if scale >= 1 and not proven:
        # The search for the scale found what the first one missed.
        witness = Witness(**{**witness.arrays, "weights": witness.arrays["scale_weights"]})
        conditions, decay = checker.conditions(witness, checking)
    statement = conclude(model, claim, conditions, decay, checking)
    certificate = Certificate(Convergence.statement, model.digest, claim, Proof(KIND, witness))
    return ConvergenceResult.of(statement, stopped_early=limits.remaining <= 0, certificate=certificate)


def _search(checker: Checker, levels: int, limits: Limits) -> tuple[Witness, float]:
    core, depth = checker.core, 1
    search = PowerSteps(core, core.gains, np.ones(len(core)))
    scale, scale_weights = 0.0 if len(core) else math.inf, search.weights
    if len(core):
        with until_stopped(limits):
            improve_weights(search, limits.within(0.8 * limits.remaining))
        with until_stopped(limits):
            scale, scale_weights = largest_scale(search, limits)
    if checker.trees:
        with until_stopped(limits):
            for reached, _ in deepened(checker.trees, limits, most_steps=_WALK_STEPS):
                depth = reached
    weights = stored_weights(search)
    return Witness(weights=weights, scale_weights=scale_weights, levels=levels, depth=depth), scale
