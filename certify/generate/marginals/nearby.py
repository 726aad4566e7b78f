"""What the routes that work on a stand-in share: the two children of the rules `soften` and `pool`."""

from collections.abc import Sequence

from certify.check.core.frame import Node
from certify.check.core.interval import Interval
from certify.check.core.witness import Proof, Witness
from certify.check.log_z.statement import Bound
from certify.check.marginals.box import Box
from certify.generate.marginals.route import Found


def through_stand_in(node: Node, box: Box, below: Proof, share: Interval, sums: Sequence[Bound]) -> Found:
    """From the stand-in's marginals and their proof, and the share that the two sums allow."""
    about_marginals = Proof("soft-marginals", Witness(), (below,))
    about_sums = Proof("soft-sums", Witness(), tuple(bound.proof for bound in sums))
    whole, proof = node.conclude([(box, about_marginals), (share, about_sums)])
    return Found(whole.claimable(), (proof,))
