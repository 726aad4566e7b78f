"""The rounding of the rules `lumping` and of their draws, by docs/proofs/lumping.md."""

from certify.check.core.witness import Witness
from certify.check.log_z.statement import prove
from certify.check.marginals.lumping.rule import Crossing
from certify.check.marginals.lumping.stages import TreeWalk
from certify.check.sampling import lumping as draws
from certify.check.sampling.conditionals import Conditionals
from solvers import FactorGraph
from tests.check.soundness.rounding.allowances import EPSILON, LIMITS, assert_covers, assert_covers_exactly, u
from tests.generate.marginals.test_lumped_passes import on_chain

ONE_STEP = {"order": [0], "masses": [1, 1], "cells": 20, "tables": 9, "upper": [0]}


def test_a_variable_pays_for_its_filings_its_sums_and_its_mean(paid):
    """Two tables are filed under it, the model's and −log b. The result is filed too, and makes the total."""
    size = 1000
    model = FactorGraph([2], [((0,), [0, size])], log=True)
    prove(model, "lumping", LIMITS, **ONE_STEP)
    assert_covers(paid[-1], u * size, (2 + 10) * u * size, 4096 * u, u * size)


def test_a_tree_starts_with_the_errors_of_the_filing_and_of_the_passes(calls):
    """The larger table spans log 81, and the forward pass takes one mean."""
    filings, walks = calls(Crossing, "_filed_factors"), calls(TreeWalk, "__init__")
    on_chain()
    inside, forward, _ = walks[-1].arguments[3]
    assert_covers(min(filings[0].result.error, inside.error), 4 * u)
    assert_covers(forward.error, 4096 * u)


def test_draws_raise_the_ceiling_by_their_excess_and_the_logs_of_the_masses(calls):
    bounds, made = calls(draws, "result_of"), calls(Conditionals, "__init__")
    ceiling = draws.proposal(FactorGraph([2], [((0,), [1, 2])]), Witness(**ONE_STEP), LIMITS).ceiling
    assert_covers_exactly(
        ceiling, bounds[0].result.upper, made[0].arguments[0].excess, 2 * 22 * EPSILON * (1 + 2.0**-10)
    )
