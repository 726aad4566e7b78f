"""The rule `lumping` on witnesses that no search would choose, and the method on models too wide to list."""

import math

import numpy as np
import pytest

import certify
from certify.api.log_z.run import certificate_for
from certify.check.core.limits import Limits
from certify.check.log_z.statement import prove, replay
from certify.generate.log_z.lumping.courses import Course, masses_for
from certify.generate.log_z.lumping.passes import sweep
from certify.generate.log_z.lumping.rehearsal import corrected_masses
from certify.reference import checker as reference
from solvers import FactorGraph, families
from solvers.models import to_factor_graph
from tests.generate.log_z.battery.cases import case
from tests.support import assert_holds

PAIR = FactorGraph([3, 3], [((0, 1), np.arange(1, 10))])
HALF = 2**29


def random_course(graph, rng):
    masses = (2 ** rng.uniform(0, rng.choice([1, 4, 30.9]), graph.state_offsets[-1])).astype(np.int64)
    return Course(rng.permutation(graph.variable_count), masses)


def random_sweep(model, rng, limits=None):
    graph = to_factor_graph(model)
    return sweep(
        graph, random_course(graph, rng), 10 ** rng.uniform(-6, 0), limits or Limits(threads=1)
    ).bound


def on_pair(model=PAIR, **programs):
    arrays = {"order": [0, 1], "masses": [1] * 6, "cells": 200, "tables": 20}
    return prove(model, "lumping", Limits(), **arrays | programs).interval


def image(side, labels, seed=0):
    rng = np.random.default_rng(seed)
    fits = -(np.subtract.outer(rng.uniform(0, labels - 1, side**2), range(labels)) ** 2)
    return families.potts(families.lattice((side, side)), labels, 1.0, fits)


@pytest.mark.parametrize("family", ["many_states", "binary_triples", "glass"])
def test_random_masses_hold_the_truth_and_both_checkers_agree(family):
    rng = np.random.default_rng(0)
    for seed in range(12):
        model, truth = case(family, seed % 4)
        bound = random_sweep(model, rng)
        assert_holds(bound.interval, truth)
        assert replay(model, bound.proof, Limits()).interval == bound.interval
        found = reference.check(model, certificate_for(model, bound).to_bytes()).found
        assert float(found.upper) - float(found.lower) == pytest.approx(bound.interval.width, abs=1e-8)


def test_a_main_table_that_holds_everything_is_exact():
    program = [1, 1, 3, 0]
    found = on_pair(lower=program, upper=program)
    assert math.log(45) in found and found.width < 1e-11


def test_a_remainder_follows_holders_inequality():
    logs = np.log(np.arange(1, 10).reshape(3, 3))
    means = logs.mean(axis=1) + np.array([0, 0, 1.25])
    rest = np.sqrt(np.exp(2 * (logs - means[:, None])).sum(axis=0)).sum()
    found = on_pair(upper=[0, HALF, 0, 0, 8 * 40 + 2, 0])
    assert found.upper == pytest.approx(math.log(np.sqrt(np.exp(2 * means).sum()) * rest))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"upper": [0, 2 * HALF, 0, 0, 0, 0]}, "weight is out of range"),
        ({"upper": [0, 0, 0, 0, 0, 0]}, "missing or out of range"),
        ({"upper": [1, 1, 4, 0]}, "missing or out of range"),
        ({"upper": [1, 2, 3, 0]}, "missing or out of range"),
        ({"upper": [0, HALF, 0, 0, 512, 0]}, "missing or out of range"),
        ({"upper": [0, HALF]}, "missing or out of range"),
        ({"upper": [1, 1, 3, 0, 0]}, "left over"),
        ({"masses": [0, 1, 1, 1, 1, 1]}, "'masses' has an entry outside"),
        ({"model": FactorGraph([3, 3], [((0, 1), np.arange(9))])}, "holds a zero"),
        ({"model": FactorGraph([1025, 1]), "masses": [1] * 1026}, "too many states"),
    ],
)
def test_a_faulty_witness_is_refused(change, reason):
    with pytest.raises(certify.Rejected, match=reason):
        on_pair(**change)


@pytest.mark.parametrize("room", [{"cells": 20}, {"tables": 3}])
def test_a_replay_stays_in_its_room(room):
    with pytest.raises(certify.LimitReached, match="outgrew"):
        on_pair(upper=[1, 1, 3, 0], **room)


def test_small_tables_are_narrow_where_few_states_are_likely():
    model = image(6, 8)
    truth = certify.log_z(model, methods="exact", size=0)
    small, large = (certify.log_z(model, methods="lumping", size=size) for size in (7, 13))
    assert small.lower <= large.lower <= truth.lower <= truth.upper <= large.upper <= small.upper
    assert large.width < 0.01


def test_the_default_run_finds_it():
    result = certify.log_z(image(30, 7), width=0.5, time=600)
    assert result.upper_method == "lumping" and result.width <= 0.5


def test_draws_from_an_upper_bound_show_the_clashes_that_it_forgot():
    rng, pairs = np.random.default_rng(0), zip(*np.triu_indices(14, 1), strict=True)
    clashes = [(pair, rng.normal(0, 0.3, 144) - 30 * (rng.random(144) < 0.1)) for pair in pairs]
    model = FactorGraph([12] * 14, clashes + [((v,), rng.normal(0, 3, 12)) for v in range(14)], log=True)
    course, limits, widths = Course(np.arange(14), masses_for(model, None)), Limits(threads=1), []
    for _ in range(4):
        bound = sweep(model, course, 1e-6, limits).bound
        widths.append(bound.interval.width)
        if (masses := corrected_masses(model, bound.proof.witness, rng, limits)) is not None:
            course = course._replace(masses=masses)
    assert min(widths) < 0.9 * widths[0]
