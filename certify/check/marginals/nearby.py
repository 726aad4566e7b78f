"""Marginals of a model, from those of a stand-in that is near it in total variation.

With `soften`, the model's distribution is the soft one, given that no zero is met. With `pool`, the box's
distribution is the model's, given that no state is left out. If what is given has chance p, the two are
1 − p ≤ −log p apart, which `certify.check.log_z.zeros` or `certify.check.log_z.pools` bounds.

Witness: that of the same rule for log Z, and `distance`, which that bound may not pass. The first child is of
kind `soft-marginals`, and holds a proof about the stand-in's marginals. The second, `soft-sums`, holds proofs
about log Z of the stand-in and of that rule's second model.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from certify.check.core.errors import Rejected, require
from certify.check.core.frame import LazyParts, Rules, Split
from certify.check.core.interval import Interval
from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, Witness
from certify.check.log_z import statement as log_z
from certify.check.log_z.pools import Pools
from certify.check.log_z.zeros import Softening
from certify.check.marginals.box import Box, Undefined, rounded_down, rounded_up
from certify.check.marginals.problem import Problem
from solvers.lazy import loaded


class NearbyProblem(NamedTuple):
    """The stand-in is `models.model(0)`."""

    problem: Problem
    models: Softening | Pools


class _Halves(Rules[NearbyProblem, Any]):
    def _replay(self, subject: NearbyProblem, proof: Proof, limits: Limits, held: int) -> Any:
        """A box may have no weight where the model has some, so that verdict must not pass upwards."""
        try:
            return super()._replay(subject, proof, limits, held)
        except Undefined:
            raise Rejected("the stand-in has no weight") from None


# The two children prove different statements, so each goes through a node that says which.
HALVES = _Halves(
    "a nearby model",
    leaves={},
    inner={"soft-marginals": "marginals.nearby:soft_marginals", "soft-sums": "marginals.nearby:soft_sums"},
    model_of=lambda subject: subject.models.graph,
)


def soften(problem: Problem, witness: Witness, limits: Limits) -> Split:
    softening = Softening.of(problem.graph, witness, limits)
    require(len(softening.fills) == 2, "'depths' needs two entries")
    return _within_distance(NearbyProblem(problem, softening), witness)


def pool(problem: Problem, witness: Witness, limits: Limits) -> Split:
    return _within_distance(NearbyProblem(problem, Pools.of(problem.graph, witness, limits)), witness)


def _within_distance(subject: NearbyProblem, witness: Witness) -> Split:
    distance = witness.real("distance", low=0, high=1)

    def combine(findings: Sequence[Any]) -> Box:
        box, share = findings
        require(isinstance(box, Box) and isinstance(share, Interval), "the children are of the wrong kinds")
        require(-share.lower <= distance, "the stand-in is not proved to be within that distance")
        lower, upper = (
            rounded_down(np.maximum(box.lower - distance, 0), 1),
            rounded_up(box.upper + distance, 1),
        )
        return Box(lower, upper, defined=True)

    return Split([subject] * 2, combine, HALVES)


def soft_marginals(subject: NearbyProblem, witness: Witness, limits: Limits) -> Split:
    stand_in = Problem(subject.models.model(0), subject.problem.pairs)
    return Split([stand_in], rules=loaded("certify.check.marginals.statement:RULES"))


def soft_sums(subject: NearbyProblem, witness: Witness, limits: Limits) -> Split:
    models = subject.models
    return Split(LazyParts(2, models.model), lambda sums: models.allowed_share(*sums), log_z.RULES)
