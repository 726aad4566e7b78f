import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import solvers
from solvers import Ising, belief_propagation, families, tree_reweighted
from solvers.message_passing import driver
from solvers.message_passing.ising import parallel
from tests.solvers.message_passing.exact import complete

DRAW = families.uniform()


def scattered(count, edges):
    """Most spins have no edge, and one has many."""
    rng = np.random.default_rng(0)
    i, j = rng.integers(count // 2, size=edges), rng.integers(count // 2, count, size=edges)
    j[::20] = count - 1
    return Ising.from_edges(i, j, rng.uniform(-1, 1, edges), rng.uniform(-1, 1, count))


SHAPES = {
    "grid": lambda: families.lattice((139, 127), DRAW, DRAW),
    "random": lambda: families.random_regular(25002, 3, DRAW, DRAW),
    "dense": lambda: families.sherrington_kirkpatrick(150, h=DRAW),
    "scattered": lambda: scattered(140_001, 300),
}


def plain_recursion(model, cavities, sweeps, damping, weights=1.0):
    """The cavity fields after some sweeps, and the residuals of all but the first."""
    couplings, replies, residuals = model.J / weights, None, []
    for _ in range(sweeps):
        up, down = cavities + couplings, cavities - couplings
        wanted = (np.logaddexp(up, -up) - np.logaddexp(down, -down)) / 2
        if replies is not None:
            residuals.append(np.abs(wanted - replies).max())
        replies = wanted if replies is None else damping * replies + (1 - damping) * wanted
        totals = model.h + np.bincount(np.append(model.j, model.i), (weights * replies).ravel(), len(model.h))
        cavities = totals[np.array([model.i, model.j])] - replies[::-1]
    return cavities, residuals


def assert_follows_the_recursion(model, sweeps, damping, scale=1.0, weights=None):
    start = np.random.default_rng(0).normal(0, scale, (2, len(model.J)))
    options = {"start": start, "max_iterations": sweeps, "tolerance": 0, "damping": damping}
    if weights is None:
        estimate = belief_propagation(model, **options)
    else:
        estimate = tree_reweighted(model, edge_weights=weights, **options)
    cavities, residuals = plain_recursion(model, start, sweeps, damping, 1.0 if weights is None else weights)
    assert_allclose(estimate.messages, cavities, rtol=0, atol=1e-12 * scale)
    assert_allclose(estimate.trace[1:], residuals, rtol=0, atol=1e-12 * scale)


@pytest.mark.parametrize(("strong_field", "damping"), [(0, 0), (0, 0.3), (400, 0.3)])
@pytest.mark.parametrize("shape", SHAPES)
def test_large_models_follow_the_plain_recursion(shape, strong_field, damping):
    base = SHAPES[shape]()
    model = Ising.from_edges(base.i, base.j, base.J, np.append(strong_field, base.h[1:]))
    assert_follows_the_recursion(model, 4, damping)


def test_weights_stay_with_their_edges():
    model = families.random_regular(2000, 3, DRAW, DRAW)
    assert_follows_the_recursion(model, 4, 0.5, weights=np.random.default_rng(0).uniform(0.3, 1, 3000))


@pytest.mark.parametrize("damping", [1e-300, 0.01, 0.5, 0.999])
def test_damping_keeps_its_share_of_the_log_message_down_to_the_smallest_steps(damping):
    assert_follows_the_recursion(families.lattice((9, 7), families.uniform(-0.5, 0.5), DRAW), 60, damping)


@pytest.mark.parametrize("damping", [0, 0.05, 0.7])
@pytest.mark.parametrize("share", [0.999, 1.001])
@pytest.mark.parametrize(
    "model",
    [
        complete(2, -1, 1e-3),
        complete(4, -1, 0.1),
        complete(4, 1, -0.1),
        complete(3, 0.01, 1),
        families.torus((4, 5), families.signs(), DRAW),
    ],
    ids=repr,
)
def test_saturated_models_on_both_sides_of_the_limit_of_ratios(model, share, damping):
    reach = np.abs(model.h) + np.bincount(np.append(model.i, model.j), np.tile(np.abs(model.J), 2))
    scale = share * 700 / (2 * reach.max() + 4 * np.abs(model.J).max())
    model = solvers.scaled(model, scale)
    assert parallel._fits_ratios(model) == (share < 1)
    assert_follows_the_recursion(model, 5, damping, 3 * scale)


@pytest.mark.parametrize("damping", [0, 0.3])
@pytest.mark.parametrize("threads", [2, 7])
def test_threads_do_not_change_a_bit_even_when_they_outnumber_the_cores(threads, damping, monkeypatch):
    monkeypatch.setattr(driver, "available_threads", lambda: threads)
    model = families.random_regular(12000, 3, DRAW, DRAW)
    one, many = (belief_propagation(model, damping=damping, threads=n) for n in (1, threads))
    assert one.converged
    assert_array_equal(one.trace, many.trace)
    assert_array_equal(one.messages, many.messages)
    assert one.log_z == many.log_z


@pytest.mark.parametrize(
    ("model", "stop"),
    [
        (complete(4, -1, 0.1), "oscillating"),
        (complete(4, -0.6, 0.01), "oscillating"),
        (families.lattice((9, 7), DRAW, DRAW), "converged"),
        (families.torus((9, 7), families.normal(0, 2), DRAW), "max-iterations"),
    ],
)
def test_batches_end_where_single_sweeps_would(model, stop, monkeypatch):
    batched = belief_propagation(model)
    monkeypatch.setattr(parallel, "_BATCH_EDGES", 0)
    single = belief_propagation(model)
    assert batched.stop == single.stop == stop
    assert_array_equal(batched.trace, single.trace)
    assert_array_equal(batched.messages, single.messages)
