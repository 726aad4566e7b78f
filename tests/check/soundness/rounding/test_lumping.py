"""The rounding of the rule `lumping`, by docs/proofs/lumping.md."""

from certify.check.log_z.statement import prove
from solvers import FactorGraph
from tests.check.soundness.rounding.allowances import LIMITS, assert_covers, u


def test_a_variable_pays_for_its_filings_its_sums_and_its_mean(paid):
    """Two tables are filed under it, the model's and −log b. The result is filed too, and makes the total."""
    size = 1000
    model = FactorGraph([2], [((0,), [0, size])], log=True)
    prove(model, "lumping", LIMITS, order=[0], masses=[1, 1], cells=20, tables=9, upper=[0])
    assert_covers(paid[-1], u * size, (2 + 10) * u * size, 4096 * u, u * size)
