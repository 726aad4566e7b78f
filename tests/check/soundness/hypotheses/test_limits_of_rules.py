"""Models and proofs that a rule was not made for: too large, too extreme, or of the wrong build."""

from dataclasses import replace

import numpy as np
import pytest

import certify
from certify.check.core.limits import Limits
from certify.check.core.witness import Witness
from certify.check.log_z.boundary import compression
from certify.check.log_z.counting import formula
from certify.check.log_z.dense.sphere import Sphere
from certify.check.log_z.lumping import rule as lumping
from certify.check.log_z.signed import rule as signed
from certify.check.log_z.signed import tables as long_tables
from certify.check.log_z.statement import replay
from certify.check.log_z.truncation.machine import Programs
from certify.check.marginals.lumping.stages import TreeWalk
from certify.check.marginals.lumping.strips import strips_in
from certify.check.marginals.problem import Problem
from certify.check.moments.observable import Observable
from certify.check.tables.clauses import Clauses
from solvers import FactorGraph, Ising
from tests.check.soundness.hypotheses.witnesses import (
    BETHE,
    THREE_STATES,
    TRIPLE,
    TRIVIAL,
    assert_refused,
    chain,
    node,
)
from tests.generate.log_z.boundary.grids import witness_for
from tests.generate.marginals.test_lumped_passes import on_chain

LIMITS = Limits(threads=1)
NO_TRIANGLES = {"corners": np.zeros((0, 3), int), "negated": np.zeros((0, 3), int), "multipliers": []}
NO_GATES = {"gates": [], "terms": [], "weights": np.zeros((0, 2)), "bits": 64}
ONE_GATE = {"gates": [0], "terms": [1], "bits": 64}
SPIN = FactorGraph([2], [((0,), [1, 1])])


def on_one_state(count):
    return FactorGraph([1] * count, [(range(count), [1])])


def flat(states, scopes):
    return FactorGraph(
        [states] * (max(map(max, scopes)) + 1), [(s, np.ones(states ** len(s))) for s in scopes]
    )


def lumped(model, program):
    order, masses = range(model.variable_count), np.ones(model.cardinalities.sum(), int)
    return model, node("lumping", order=order, masses=masses, cells=10**4, tables=200, upper=program)


def sphere(count, depth=1):
    return node("sphere", **NO_TRIANGLES, order=range(count), points=np.ones(count), depth=depth)


def boundary(model, grid):
    return node("boundary", **witness_for(model, np.array(grid, int), 0.1))


REFUSED = [
    (FactorGraph([]), boundary(FactorGraph([]), np.zeros((0, 0))), "each variable once"),
    (on_one_state(14), boundary(on_one_state(14), [range(14)]), "carries more than 12"),
    (FactorGraph([]), node("counting"), "no variable to branch on"),
    (chain(401), sphere(401), "from 1 to 400 spins"),
    (chain(3, 1e8), sphere(3), "too large for a search"),
    (chain(2, 301.0), node("planar", joined=[0, 0]), "too strong"),
    (
        on_one_state(25),
        node("lumping", order=range(25), masses=[1] * 25, cells=9, tables=9),
        "too many variables",
    ),
    # End to end, the scopes that move are those that they join.
    (flat(2, [[0], [1, 2], [0, 1], [2]]), node("merge", TRIVIAL, into=[0, 1, 0, 1]), "different scopes"),
    (*lumped(flat(2, [[v] for v in range(25)]), [24, *[1, 2] * 24]), "table is too large"),
    (*lumped(flat(4, [[v] for v in range(14)]), [13, *[1, 4] * 13]), "table is too large"),
    (*lumped(flat(4, [[0, v] for v in range(1, 41)]), [12, *[1, 4] * 12]), "too many operations"),
    (on_one_state(31), node("signed", **NO_GATES), "too many variables"),
    (FactorGraph([2], [((0,), [0, -701])], log=True), node("signed", **NO_GATES), "too far apart"),
    (
        FactorGraph([2], [((), [1])]),
        node("signed", **ONE_GATE, weights=np.zeros((0, 2))),
        "gate has no variable",
    ),
    (SPIN, node("signed", **ONE_GATE, weights=[[1, 0], [-1, 0]]), "or a negative entry"),
    (FactorGraph([2, 2], [((1,), [1, 1])]), node("signed", **NO_GATES, order=[0]), "variable that is gone"),
]


@pytest.mark.parametrize(("model", "proof", "reason"), REFUSED)
def test_a_rule_refuses(model, proof, reason):
    with pytest.raises(certify.Rejected, match=reason):
        replay(model, proof, LIMITS)


@pytest.mark.parametrize(
    ("module", "limit", "model", "proof", "reason"),
    [
        (
            signed,
            "LARGEST_GATE",
            SPIN,
            node("signed", **ONE_GATE, weights=[[1, 0], [1, 0]]),
            "too many entries",
        ),
        (long_tables, "MOST_AXES", TRIPLE, None, "step is too large"),
        (long_tables, "MOST_ENTRIES", TRIPLE, None, "step is too large"),
    ],
)
def test_a_lowered_limit_of_signed_sums(monkeypatch, module, limit, model, proof, reason):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(certify.Rejected, match=reason):
        replay(model.given({0: 0}), proof or node("signed", **NO_GATES, order=range(3)), LIMITS)


def test_a_formula_too_large_for_its_indices(monkeypatch):
    monkeypatch.setattr(formula, "joined", lambda *_: Clauses(range(2**30), []))
    with pytest.raises(certify.Rejected, match="formula is too large"):
        formula.formula_of(SPIN, LIMITS)


@pytest.mark.parametrize(("words", "largest", "reason"), [(0, 1.0, "missing"), (1, 1e150, "overflows")])
def test_a_lumped_step_with_no_word_or_with_inflated_tables(words, largest, reason):
    """A valid word lies just past the end of the empty program."""
    store = lumping.Ranked(SPIN, np.arange(1), np.ones(2, np.int64), LIMITS).start("upper", 20, 9, LIMITS)
    store.tables["largest"] = largest
    with pytest.raises(certify.Rejected, match=reason):
        lumping._obey(store, np.zeros(1, np.int32)[:words])


def test_a_large_table_of_held_variables_with_many_terms():
    factors = [((v, 2), np.ones(2048)) for v in range(2)] + [((2,), [1, 2])] * 1024
    arrays = {"strips": [[0, 3]], "summed": [], "summed_offsets": [0, 0, 0], "surrounded": [0, 1]}
    arrays |= {"lower": [], "upper": [], "lower_offsets": [0] * 4, "upper_offsets": [0] * 4}
    with pytest.raises(certify.Rejected, match="too many operations"):
        on_chain(
            FactorGraph([1024, 1024, 2], factors), masses=[1] * 2050, cells=2**22, tables=10**4, **arrays
        )


def test_lumped_marginals_that_overflow(monkeypatch):
    obey = TreeWalk.obey
    monkeypatch.setattr(
        TreeWalk, "obey", lambda walk, *rest: (obey(walk, *rest), walk.trail.entries.fill(np.inf))
    )
    with pytest.raises(certify.Rejected, match="overflows"):
        on_chain()


@pytest.mark.parametrize("target", [-2, 1])
def test_strips_validate_their_own_targets(target):
    arrays = {
        "depths": [0],
        "strips": [[0, 1]],
        "stage_offsets": [0, 1],
        "summed": [],
        "summed_offsets": [0, 0],
    }
    with pytest.raises(certify.Rejected, match="'targets' has an entry outside"):
        strips_in(Problem(SPIN), Witness(**arrays, targets=[target]), np.arange(1), LIMITS)


def test_a_row_that_overflows():
    one, huge = [np.ones((1, 1, 1))], [np.full((1, 1, 1, 1), 1e200)]
    with np.errstate(over="ignore"), pytest.raises(certify.Rejected, match="overflow"):
        compression._multiplied(one, huge, None, LIMITS)
    with pytest.raises(certify.Rejected, match="overflow"):
        compression.advance(one, [np.ones((1, 1, 1, 1))], None, np.inf, LIMITS)


def test_what_a_search_passes_directly_is_checked_too():
    with pytest.raises(certify.Rejected, match="depth is out of range"):
        Sphere(chain(3), sphere(3).witness, LIMITS).searched(301, LIMITS)
    with pytest.raises(certify.Rejected, match="repeats"):
        Programs(chain(2), Witness(order=[0, 0]), LIMITS)


def test_tables_of_three_states_have_no_spins():
    with pytest.raises(certify.Rejected, match="not binary and pairwise"):
        _ = Problem(THREE_STATES).spins


@pytest.mark.parametrize(
    ("model", "reason"),
    [(Ising([[0.0]], [1e90]), "energy is too large"), (chain(2).with_slack(1e90), "slack is too large")],
)
def test_an_energy_past_the_limit_on_log_weights(model, reason):
    with pytest.raises(certify.Rejected, match=reason):
        Observable.energy(model, 1e-20)


@pytest.mark.parametrize("child", [0, 1])
def test_a_softened_model_needs_a_child_of_each_kind(child):
    def doubled(proof):
        return replace(proof, children=(proof.children[child],) * 2)

    assert_refused("marginals-soften", "soften", doubled, "wrong kinds")


def test_a_bethe_optimum_starts_with_best():
    assert_refused(BETHE, "best", lambda proof: proof.children[0], "starts with 'best'")
