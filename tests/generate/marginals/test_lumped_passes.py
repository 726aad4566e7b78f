"""The rule `lumping` of marginals, on random courses and on models too wide to list."""

from contextlib import suppress
from unittest.mock import patch

import numpy as np
import pytest

import certify
from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, Witness
from certify.check.marginals.problem import Problem
from certify.check.marginals.statement import replay
from certify.generate.log_z.truncation.pace import LOWEST_PRICE
from certify.generate.marginals.lumping import layout
from certify.generate.marginals.lumping.route import LumpedPasses
from certify.generate.marginals.lumping.runs import RunPlan, run
from certify.generate.marginals.paused.route import PausedPasses
from solvers import FactorGraph, families
from tests.generate.log_z.test_lumping import image, random_course
from tests.generate.marginals.test_marginals_battery import checked, setting
from tests.support import mutated_proof, reloaded

LIMITS = Limits(threads=1, memory=2**28)
CHAIN = FactorGraph([3, 3, 3], [((0, 1), np.arange(1, 10)), ((1, 2), np.arange(9, 0, -1) ** 2)])


def lumped(problem, rng, full):
    """Thin strips in a random order or a sweep, with some targets surrounded."""
    course, targets = random_course(problem.graph, rng), np.arange(problem.target_count)
    if rng.random() < 0.5:
        course = course._replace(order=np.arange(problem.model.variable_count))
    with patch.multiple(layout, _THINNEST=int(rng.integers(1, 6)), _THICKNESS=0):
        strips = layout.lay_out(problem, course.order, targets, 2 ** rng.uniform(0, 9), LIMITS)
    price = LOWEST_PRICE if full else 10 ** rng.uniform(-6, -3)
    return run(problem, course, strips, len(targets), RunPlan(price), LIMITS).found.proofs[0]


@pytest.mark.parametrize("family", ["many_states", "binary_triples", "glass", "tree"])
def test_it_holds_the_truth_and_is_tight_and_survives_alteration(family):
    for seed in range(4):
        (problem, truth), rng = setting(family, seed), np.random.default_rng(seed)
        if problem.graph.has_zeros:
            continue
        checked(problem, truth, partial := lumped(problem, rng, full=False))
        for _ in range(8):
            with suppress(certify.Rejected, certify.LimitReached):
                checked(problem, truth, mutated_proof(partial, rng))
        assert checked(problem, truth, lumped(problem, rng, full=True)).widths(problem.offsets).max() < 1e-8


def on_chain(model=CHAIN, limits=LIMITS, **changes):
    """The forward pass sums out variable 0, a stage sums out 1, and its child reads 2."""
    steps = [1, 1, 3] * 2
    arrays = {"order": [0, 1, 2], "masses": [1] * 9, "cells": 400, "tables": 40, "strips": [[1, 3]]}
    arrays |= {"stage_offsets": [0, 2], "depths": [0, 1], "summed": [1], "summed_offsets": [0, 1, 1]}
    arrays |= {"targets": [-1, 2], "surrounded": [0, 0], "lower": steps, "upper": steps}
    arrays |= {"lower_offsets": [0, 3, 3, 6], "upper_offsets": [0, 3, 3, 6]}
    return replay(Problem(model), Proof("lumping", Witness(**arrays | changes)), limits)


UNSUMMED = {"summed": [], "summed_offsets": [0, 0, 0], "lower": [1, 1, 3], "upper": [1, 1, 3]}
UNSUMMED |= {"lower_offsets": [0, 3, 3, 3], "upper_offsets": [0, 3, 3, 3]}


@pytest.mark.parametrize("changes", [{}, UNSUMMED | {"surrounded": [0, 1]}])
def test_exact_steps_give_the_marginal(changes):
    weights = np.array([12, 15, 18]) @ (np.arange(9, 0, -1) ** 2).reshape(3, 3)
    box = on_chain(**changes)
    assert box.defined and np.all(box.upper[:6] == 1) and np.all(box.lower[:6] == 0)
    assert np.all((box.lower[6:] < weights / weights.sum()) & (weights / weights.sum() < box.upper[6:]))
    assert (box.upper - box.lower)[6:].max() < 1e-10


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"strips": [[3, 1]]}, "out of order"),
        ({"strips": [[1, 3], [0, 3]], "stage_offsets": [0, 2, 2]}, "out of order"),
        ({"strips": [[1, 3], [1, 2]], "stage_offsets": [0, 2, 2]}, "out of order"),
        ({"strips": [[1, 4]]}, "'strips' has an entry outside"),
        ({"strips": [[2, 3]]}, "outside its strip"),
        ({"strips": [[1, 2]]}, "outside its strip"),
        ({"strips": [[1, 1]], "targets": [-1, -1]} | UNSUMMED, "jumps over"),
        ({"depths": [1, 1]}, "no parent"),
        ({"depths": [0, 2]}, "no parent"),
        ({"depths": [0, 64]}, "'depths' has an entry outside"),
        ({"targets": [2, 2]}, "read twice"),
        ({"targets": [-1, 3]}, "'targets' has an entry outside"),
        ({"targets": [-1, 1]}, "gone"),
        ({"summed": [1, 1], "summed_offsets": [0, 1, 2]}, "gone"),
        ({"summed": [1, 1], "summed_offsets": [0, 2, 2]}, "twice"),
        ({"surrounded": [1, 0]}, "only a variable"),
        ({"surrounded": [0, 1]}, "gone"),
        (UNSUMMED, "not held"),
        ({"upper": [1, 1, 3, 1, 1, 3, 0], "upper_offsets": [0, 3, 3, 7]}, "left over"),
        ({"upper": [1, 2, 3, 1, 1, 3]}, "out of range"),
        ({"model": FactorGraph([3, 3, 3], [((0, 1), np.arange(9))])}, "holds a zero"),
    ],
)
def test_a_faulty_witness_is_refused(changes, reason):
    with pytest.raises(certify.Rejected, match=reason):
        on_chain(**changes)


def test_a_surrounded_table_has_a_bounded_size():
    model = FactorGraph([3, 1024, 1024], [((1, 2), np.ones(2**20))])
    with pytest.raises(certify.Rejected, match="too large"):
        on_chain(model, masses=[1] * 2051, surrounded=[0, 1])


@pytest.mark.parametrize("room", [{"cells": 20}, {"tables": 3}])
def test_a_replay_stays_in_its_room(room):
    with pytest.raises(certify.LimitReached, match="outgrew"):
        on_chain(**room)


def on_star(copies, limits):
    """One stage reads the hub from its 20 neighbours, in a table of 2^21 entries."""
    factors = [((0, leaf), np.ones(4)) for leaf in range(1, 21)] + [((0,), [1, 2])] * copies
    arrays = {"order": range(21), "masses": [1] * 42, "cells": 2**21 + 2**20 + 2**12, "tables": 2**12}
    arrays |= {"strips": [[0, 21]], "targets": [-1, 0], "surrounded": [0, 1], "lower": [], "upper": []}
    arrays |= {"lower_offsets": [0] * 4, "upper_offsets": [0] * 4}
    return on_chain(FactorGraph([2] * 21, factors), limits, **UNSUMMED | arrays)


def test_one_reading_has_bounded_work():
    with pytest.raises(certify.Rejected, match="too many operations"):
        on_star(1005, LIMITS)


def test_a_reading_counts_its_scratch_rows():
    """It takes 24 MB of slots, 32 MB of entries and 64 MB of rows."""
    assert on_star(0, Limits(memory=122 * 2**20)).defined
    with pytest.raises(certify.LimitReached, match="memory"):
        on_star(0, Limits(memory=119 * 2**20))


def test_empty_strips_count_against_the_memory():
    with pytest.raises(certify.LimitReached, match="memory"):
        on_chain(limits=Limits(memory=2**20), strips=[[1, 3]] * 300)


def assert_meets(found, truth):
    assert np.all((found.lower.flat <= truth.upper.flat) & (truth.lower.flat <= found.upper.flat))


def test_many_strips_agree_with_the_exact_marginals():
    model = certify.families.potts((4, 60), 4, 0.8, np.random.default_rng(0).normal(size=(240, 4)))
    found = certify.marginals(model, methods="lumping", width=1e-4, time=600, pairs=[(0, 9), (5, 6)])
    assert_meets(found, certify.marginals(model, methods="exact", time=600))
    assert found.width <= 1e-4
    assert np.array_equal(certify.verify(model, reloaded(found.certificate)).upper.flat, found.upper.flat)


def test_zeros_are_softened():
    table, grid = 1.0 + np.eye(3), certify.families.lattice((6, 6))
    table[0, 2] = 0
    model = FactorGraph([3] * 36, [(edge, table) for edge in zip(grid.i, grid.j, strict=True)])
    found = certify.marginals(model, methods="lumping", width=1e-2, time=600)
    assert_meets(found, certify.marginals(model, methods="exact", time=600))
    assert found.width <= 1e-2


def test_the_default_run_finds_it():
    result = certify.marginals(image(24, 7), width=0.2, time=30)
    assert "lumping" in result.methods and result.width <= 0.2


def test_the_default_sampler_finds_it():
    assert certify.sample(image(24, 7), 200, time=600).method == "lumping"


@pytest.mark.parametrize(("states", "targets", "digits_lead"), [(3, 1, True), (3, 64, False), (5, 1, False)])
def test_digits_are_favoured_only_for_a_few_targets_of_few_states(states, targets, digits_lead):
    problem, promises = Problem(families.potts((8, 8), states, 0.5)), []
    for kind in PausedPasses, LumpedPasses:
        route = kind(problem, np.random.default_rng(0))
        route.expect(targets)
        promises.append(route.forecast(Limits()).promise)
    assert (promises[0] > promises[1]) == digits_lead
