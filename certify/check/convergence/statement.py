"""The statement that belief propagation converges to one fixed point from every start with positive messages.

The claim holds `merge`, which selects the graph, `proven`, and `scale`: convergence is also claimed with the
log weight multiplied by any number of at most that size. The proof is one node of kind `walk-sums`. The
conditions, the rate and the sweeps are not part of the claim: they are what the replay itself proves.
"""

import math
from dataclasses import dataclass

from certify.check.convergence.conditions import (
    MOST_LEVELS,
    SMALLEST_WEIGHT,
    Condition,
    Decay,
    level_conditions,
    radius_bound,
    walk_conditions,
)
from certify.check.convergence.walks import MOST_DEPTH, WalkTrees
from certify.check.convergence.wiring import MessageLayout, layout_of
from certify.check.core.certificate import Certificate
from certify.check.core.errors import require
from certify.check.core.limits import Limits
from certify.check.core.witness import Witness
from solvers.models import Model
from solvers.numerics.rounding import down

KIND = "walk-sums"
NO_STATE = "the zeros or the evidence allow no state, so there are no beliefs"


@dataclass(frozen=True, eq=False, repr=False)
class ProvedConvergence:
    """`certify.api.convergence.run` says what each field means. With no `decay`, no state is possible."""

    proven: bool
    conditions: tuple[Condition, ...]
    rate: float
    tolerance: float
    sweeps: int | None
    largest_scale: float
    largest_beta: float
    decay: Decay | None


class Checker:
    """The parts of a layout that do not depend on the witness."""

    def __init__(self, layout: MessageLayout) -> None:
        self.layout, wiring = layout, layout.wiring
        self.core, self.height = wiring.core()
        self.trees = WalkTrees(wiring) if wiring.arity <= 2 else None

    def conditions(self, witness: Witness, limits: Limits) -> tuple[tuple[Condition, ...], Decay]:
        weights = witness.reals("weights", len(self.core), low=SMALLEST_WEIGHT, high=1)
        decay = Decay(self.layout, self.core, self.height, weights, radius_bound(self.core, weights))
        levels = witness.integer("levels", low=1, below=MOST_LEVELS + 1)
        conditions = level_conditions(self.layout.wiring, levels, limits)
        if self.trees:
            conditions += walk_conditions(
                self.trees, witness.integer("depth", low=1, below=MOST_DEPTH + 1), limits
            )
        return (*conditions, Condition("walk-summability", decay.rate)), decay

    def holds_at(self, scale: float, witness: Witness) -> bool:
        weights = witness.reals("scale_weights", len(self.core), low=SMALLEST_WEIGHT, high=1)
        return not len(self.core) or (scale <= 1e100 and radius_bound(self.core, weights, scale) < 1)


def conclude(
    model: Model, claim: Witness, conditions: tuple[Condition, ...], decay: Decay | None, limits: Limits
) -> ProvedConvergence:
    """The statement, for a claim whose scale has been checked."""
    proven, tolerance = bool(claim.flags("proven", ())), claim.real("tolerance", low=1e-300, high=1e100)
    rates = [condition.rate for condition in conditions if condition.holds]
    require(rates or not proven, "no condition for convergence holds")
    scale = max(claim.real("scale", low=0, high=math.inf), float(proven))
    beta = abs(model.description.beta)
    if beta:  # At β = 0 the couplings are gone, so no scale says anything of another β.
        beta = scale if beta == 1 or scale in (0, math.inf) else max(float(down(scale * beta)), 0.0)
    if decay is None:
        return ProvedConvergence(False, (), math.inf, tolerance, None, 0.0, 0.0, None)
    sweeps = decay.sweeps(tolerance, limits) if proven else None
    rate = min([decay.rate, *rates])
    return ProvedConvergence(proven, conditions, rate, tolerance, sweeps, scale, beta, decay)


def verify(model: Model, certificate: Certificate, limits: Limits) -> ProvedConvergence:
    claim, proof = certificate.claim, certificate.proof
    require(proof.kind == KIND and not proof.children, f"the proof is not a single node of kind '{KIND}'")
    layout = layout_of(model, bool(claim.flags("merge", ())), limits)
    scale = claim.real("scale", low=0, high=math.inf)
    if layout is None:
        require(scale == 0, NO_STATE)
        return conclude(model, claim, (), None, limits)
    checker = Checker(layout)
    require(scale == 0 or checker.holds_at(scale, proof.witness), "the scale claimed is not proved")
    return conclude(model, claim, *checker.conditions(proof.witness, limits), limits)
