"""A second checker for certificates about log Z, written from docs/proofs/.

It shares no code with the rest of the project and has no rounding analysis: every bound is evaluated in Arb's
ball arithmetic. Read `balls`, `frame`, `models` and `checker` first, and then any rule beside its page.
"""

from certify.reference.checker import RULES, check
from certify.reference.frame import NotProved, OtherStatement, OverBudget

__all__ = ["RULES", "NotProved", "OtherStatement", "OverBudget", "check"]
