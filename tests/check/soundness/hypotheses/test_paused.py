"""What the rule `paused` asks of its witness."""

import numpy as np
import pytest

from certify import Rejected
from certify.check.core.errors import OutOfMemory
from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, Witness
from certify.check.log_z.truncation import frontier
from certify.check.log_z.truncation.machine import GATHER, OPEN
from certify.check.log_z.truncation.state import new_machine
from certify.check.marginals.problem import Problem
from certify.check.marginals.statement import replay
from solvers import FactorGraph, to_factor_graph
from solvers.families import lattice
from tests.check.soundness.programs import CHAIN, STEP, read_from, stages_for


def test_the_honest_witness_is_accepted():
    assert np.ptp([(box := read_from(CHAIN)).lower[2], box.upper[2]]) < 1e-8


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"depths": [1, 1]}, "first stage"),
        ({"depths": [0, 2]}, "a stage has no parent"),
        ({"depths": [0, -1]}, "'depths' has an entry outside"),
        ({"depths": [0, 2**31]}, "'depths' has an entry outside"),
        ({"order": [0, 0]}, "gone already"),
        ({"order": [3, 3]}, "gone already"),
        ({"order": [0, 4]}, "'order' has an entry outside"),
        ({"order": [0, -1]}, "'order' has an entry outside"),
        ({"order": [0, 0], "order_offsets": [0, 2, 2]}, "twice"),
        ({"upper": STEP, "upper_offsets": [0, 0, len(STEP)]}, "pauses elsewhere"),
        (
            {
                "upper": [*STEP, OPEN, 0, GATHER, 0, *STEP],
                "upper_offsets": [0, len(STEP) + 4, 2 * len(STEP) + 4],
            },
            "pauses",
        ),
        ({"upper": [2**31, *STEP[1:], *STEP]}, "'upper' has an entry outside"),
        ({"upper": [-(2**32), *STEP[1:], *STEP]}, "'upper' has an entry outside"),
        ({"readers": [-1, 2, -1, -1]}, "'readers' has an entry outside"),
        ({"readers": [-2, 1, -1, -1]}, "'readers' has an entry outside"),
        ({"windows": [4]}, "'windows' has an entry outside"),
        ({"windows": [-1]}, "'windows' has an entry outside"),
        ({"windows": [1]}, "lists a variable twice"),
        ({"windows": [2]}, "lists a variable twice"),
        ({"windows": [], "window_offsets": [0] * 5}, "not held"),
        ({"windows": [0] * 31, "window_offsets": [0, 0, 31, 31, 31]}, "too many variables"),
    ],
)
def test_a_faulty_witness_is_refused(changes, message):
    with pytest.raises(Rejected, match=message):
        read_from(CHAIN, **changes)


def test_a_proof_with_no_stage_does_not_show_that_some_state_is_possible():
    impossible = FactorGraph([2], [((0,), [0, 0])])
    arrays = stages_for(impossible, [], 0, ()) | {"order_offsets": [0], "readers": [-1]}
    with pytest.raises(Rejected, match="zeros"):
        read_from(impossible, **arrays | {f"{side}_offsets": [0] for side in ("lower", "upper")})


def test_the_frontiers_on_a_path_count_against_the_memory_even_with_no_tables():
    free = FactorGraph([2] * 2**12)
    arrays = stages_for(free, [[]] * 40, -1, ()) | {"cells": 2**8, "tables": 2**4}
    with pytest.raises(OutOfMemory):
        replay(Problem(free), Proof("paused", Witness(**arrays)), Limits(memory=2**22, threads=1))


def with_no_step(model, target, window=(), **changes):
    return read_from(model, **stages_for(model, [[]], target, window) | changes)


def test_sizes_are_bounded():
    with pytest.raises(Rejected, match="holds more than 22"):
        with_no_step(lattice((23,), 0.1), 0)
    with pytest.raises(Rejected, match="too many states"):
        with_no_step(FactorGraph([1025]), 0, samples=np.zeros((11, 8), np.int8))
    star = FactorGraph([2] * 23, [((0, leaf), np.ones(4)) for leaf in range(1, 23)])
    with pytest.raises(Rejected, match="window is too wide"):
        read_from(star, **stages_for(star, [[0]], 0, ()), cells=2**24, tables=2**10)
    wide = FactorGraph([1024] + [2] * 7, [((0, leaf), np.ones(2048)) for leaf in range(1, 8)])
    arrays = stages_for(wide, [range(10)], 0, ()) | {"samples": np.zeros((17, 8), np.int8)}
    with pytest.raises(Rejected, match="too many outcomes"):
        read_from(wide, **arrays, cells=2**22, tables=2**10)


def test_a_frontier_has_bounded_rows_and_tables_and_a_finite_error(monkeypatch):
    def before_any_step(count):
        start = frontier.Frontier.of(to_factor_graph(lattice((count,), 0.1)), 1)
        samples = np.zeros((count, 8), np.int8)
        return frontier.PausedPass(start, np.zeros(0, np.int64), samples, new_machine(0, 1, 2**12, 2**8))

    with pytest.raises(Rejected, match="more than 26 variables are left"):
        before_any_step(27).table(Limits())
    paused = before_any_step(1)
    paused.machine.space.states["error"] = np.inf
    with pytest.raises(Rejected, match="overflows"):
        paused._offset_and_slack()
    monkeypatch.setattr(frontier, "MOST_VARIABLES", 2)
    with pytest.raises(Rejected, match="more than 2 variables"):
        before_any_step(3)
