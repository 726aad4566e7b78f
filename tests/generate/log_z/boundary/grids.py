"""Witnesses of `boundary` that no search would choose."""

import numpy as np
from scipy.sparse import csgraph, csr_array


def witness_for(model, grid, tolerance, gauges=0.0):
    return {
        "grid": grid,
        "gauges": np.zeros(model.cardinalities.sum()) + gauges,
        "forward": np.full(len(grid) + 1, tolerance),
        "backward": np.full(len(grid), tolerance),
    }


def random_layout(model, rng):
    """Two rows hold any graph."""
    columns = model.variable_count // 2 + rng.integers(1, 3)
    grid = np.maximum(rng.permutation(2 * columns) - (2 * columns - model.variable_count), -1).reshape(2, -1)
    return _coarse_witness(model, grid, rng)


def layered_layout(model, rng):
    """A row for each distance from a random variable, so that a sparse graph gets many rows."""
    offsets, neighbours = model.graph
    links = csr_array((np.ones(len(neighbours)), neighbours.copy(), offsets.copy()), (len(offsets) - 1,) * 2)
    distances = csgraph.dijkstra(links, indices=rng.integers(model.variable_count))
    rows = [np.flatnonzero(distances == distance) for distance in np.unique(distances)]
    columns = max(map(len, rows))
    grid = [rng.permutation(np.pad(row, (0, columns - len(row)), constant_values=-1)) for row in rows]
    return _coarse_witness(model, np.array(grid), rng)


def _coarse_witness(model, grid, rng):
    gauges = rng.normal(0, rng.choice([0, 0.3, 3]), model.cardinalities.sum())
    return witness_for(model, grid, 10 ** rng.uniform(-15 if rng.random() < 0.3 else -4, -2), gauges)
