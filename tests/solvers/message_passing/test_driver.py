import itertools
import math
import multiprocessing
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pytest import approx

from solvers import FactorGraph, InputError, Ising, belief_propagation, families, mean_field, tree_reweighted
from solvers.message_passing import driver
from tests.generate.log_z.battery.cases import FAMILIES
from tests.solvers.message_passing.exact import SCHEDULES

every_solver = pytest.mark.parametrize("solve", [belief_propagation, tree_reweighted, mean_field])
both_kinds = pytest.mark.parametrize(
    "model", [FAMILIES[name](np.random.default_rng(0)) for name in ("weak_grid", "many_states")], ids=repr
)


@every_solver
@both_kinds
def test_zero_tolerance_runs_every_sweep(solve, model):
    for sweeps in (0, 1, 300):
        estimate = solve(model, tolerance=0, max_iterations=sweeps)
        assert (estimate.iterations, estimate.stop) == (sweeps, "max-iterations")
        assert math.isfinite(estimate.log_z)


@every_solver
@both_kinds
def test_a_warm_start_carries_on(solve, model):
    first = solve(model, tolerance=0, max_iterations=2)
    if solve is not tree_reweighted:  # Its damping has a memory, which messages on spins do not hold.
        resumed = solve(model, start=first.messages, tolerance=0, max_iterations=2)
        assert resumed.messages == approx(solve(model, tolerance=0, max_iterations=4).messages, abs=1e-12)
    assert solve(model, start=solve(model, start=first, tolerance=1e-12)).iterations == 1


@every_solver
@both_kinds
def test_results_are_frozen_and_can_be_pickled(solve, model):
    estimate = solve(model)
    for array in (estimate.messages, estimate.trace, estimate.marginals[0], estimate.factor_beliefs[0]):
        assert not array.flags.writeable
    with pytest.raises(AttributeError):
        estimate.log_z = 0
    assert pickle.loads(pickle.dumps(estimate)).log_z == estimate.log_z


@every_solver
@both_kinds
def test_the_time_limit_ends_a_run(solve, model, monkeypatch):
    monkeypatch.setattr(driver, "clock", itertools.count().__next__)
    estimate = solve(model, time=1.5, tolerance=0, max_iterations=10**9)
    assert (estimate.stop, estimate.iterations) == ("time", 1)
    assert solve(model, time=3.5, tolerance=0, max_iterations=10**9).stop == "time"


@every_solver
@pytest.mark.parametrize(
    ("model", "log_z"),
    [
        (Ising(np.zeros((0, 0)), offset=2), 2),
        (FactorGraph([]), 0),
        (FactorGraph([3, 2]), math.log(6)),
        (FactorGraph([3], [((), [2])]), math.log(6)),
        (FactorGraph([3], [((), [0])]), -math.inf),
        (FactorGraph([], [((), [0])]), -math.inf),
    ],
)
def test_empty_models(solve, model, log_z):
    for schedule in ["sequential"] if solve is mean_field else SCHEDULES:
        assert solve(model, schedule=schedule).log_z == approx(log_z)


@every_solver
@both_kinds
@pytest.mark.parametrize(
    ("option", "values"),
    [
        ("max_iterations", [-1, 2.5, None]),
        ("tolerance", [-1, math.nan, "0"]),
        ("damping", [1, -0.1]),
        ("schedule", ["fast", 3]),
        ("start", ["cold", [1.0], {}, np.full((2, 12), np.nan), np.full(9, -1), np.full(9, 2.0)]),
        ("seed", [-1]),
        ("time", [-1, math.nan]),
        ("threads", [0, 1.5]),
    ],
)
def test_bad_options_are_named(solve, model, option, values):
    for value in values:
        with pytest.raises(InputError, match=option):
            solve(model, **{option: value})


@both_kinds
@pytest.mark.parametrize("weights", [0, 1.1, math.nan, [0.5], "half"])
def test_bad_weights_are_refused(model, weights):
    with pytest.raises(InputError, match="edge_weights"):
        tree_reweighted(model, edge_weights=weights)


def test_a_tolerance_below_rounding_is_not_called_oscillation():
    class Flicker:
        state = np.ones(1)
        snapshot = messages = lambda self: self.state

        def sweep(self):
            self.state = np.nextafter(self.state, 2 if self.state[0] == 1 else 0)
            return 2.0**-52

    assert driver.iterate(Flicker(), driver.Settings.of(100, 1e-30, 0, 0, None, 1)).stop == "stalled"


def large_grid():
    return families.lattice((260, 260), families.uniform(), families.uniform())


def value_of_large_grid(_=None):
    return belief_propagation(large_grid(), max_iterations=20).log_z


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_calls_are_safe_from_threads_and_after_fork():
    expected = value_of_large_grid()
    with ThreadPoolExecutor(3) as threads:
        assert set(threads.map(value_of_large_grid, range(3))) == {expected}
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as children:
            assert children.apply_async(value_of_large_grid).get(60) == expected


def test_under_64_bytes_a_directed_edge():
    model = large_grid()
    belief_propagation(model, max_iterations=2)
    tracemalloc.start()
    belief_propagation(model, max_iterations=40, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64 * 2 * len(model.J)
