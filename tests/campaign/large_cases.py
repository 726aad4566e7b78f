"""Random models of 2^16 to 2^20 joint states: too wide for small tables, and still quick to enumerate."""

import math

import numpy as np
from numpy.random import Generator

from solvers import families
from solvers.models import FactorGraph, Ising, Model
from tests.campaign import cases
from tests.campaign.cases import Case, Family, as_stored
from tests.generate.logic import structured

FEWEST_STATES, MOST_STATES = 2**16, 2**20
_BOXES = (4, 4), (4, 5), (3, 6), (2, 3, 3), (2, 2, 4)
# Lattices, and the fewest and most states that a variable may have on each.
_MANY_STATES = ((2, 2), 16, 32), ((2, 3), 7, 10), ((3, 3), 4, 4), ((3, 4), 3, 3), ((2, 2, 2), 4, 5)


def is_large(model: Model) -> bool:
    return math.prod(model.cardinalities.tolist()) >= FEWEST_STATES


def _count(rng: Generator) -> int:
    return int(rng.integers(16, 21))


def _sparse_graph(rng: Generator) -> Ising:
    if (draw := rng.random()) < 0.35:
        return families.random_regular(
            _count(rng) & ~1, int(rng.integers(3, 8)), seed=int(rng.integers(2**31))
        )
    if draw < 0.5:
        return families.triangular(_BOXES[rng.integers(3)], periodic=bool(rng.integers(2)))
    return (families.lattice if draw < 0.85 else families.torus)(_BOXES[rng.integers(len(_BOXES))])


def _shuffled(rng: Generator, graph: Ising, J: np.ndarray, h: np.ndarray) -> Case:
    ids = rng.permutation(len(h))
    return cases.disguised(rng, ids[graph.i], ids[graph.j], J, h[np.argsort(ids)])


def sparse_glass(rng: Generator) -> Case:
    graph, scale = _sparse_graph(rng), 10 ** rng.uniform(-1, 0.5)
    J, h = rng.normal(0, 1, len(graph.J)), rng.normal(0, rng.choice([0, 0, 0.1, 1]), len(graph.h))
    return _shuffled(rng, graph, scale * (np.sign(J) if rng.random() < 0.3 else J), scale * h)


def drawn_glass(rng: Generator) -> Case:
    """On the plane or the torus, with fields only where one more spin could be drawn."""
    shape, periodic = _BOXES[rng.integers(3)], bool(rng.integers(2))
    square = (families.torus if periodic else families.lattice)(shape)
    graph, scale = (
        families.triangular(shape, periodic=periodic) if rng.random() < 0.4 else square,
        10 ** rng.uniform(-1, 0.8),
    )
    h = rng.normal(0, scale, len(graph.h)) * (np.arange(len(graph.h)) < shape[1] * (not periodic))
    return _shuffled(rng, graph, rng.normal(0, scale, len(graph.J)), h)


def sparse_ferromagnet(rng: Generator) -> Case:
    graph, scale = _sparse_graph(rng), 10 ** rng.uniform(-1, 0.3)
    h = rng.uniform(rng.choice([-1, 0]), 1, len(graph.h)) * rng.choice([0, 0.1, 1, 3])
    return _shuffled(rng, graph, scale * rng.uniform(rng.choice([0, 1]), 1, len(graph.J)), scale * h)


def dense_glass(rng: Generator) -> Case:
    """From far above the temperature of freezing to far below."""
    graph, beta = families.curie_weiss(count := _count(rng)), 10 ** rng.uniform(-0.7, 0.7)
    J = rng.normal(0, beta / math.sqrt(count), len(graph.J))
    if rng.random() < 0.3:
        J *= (graph.i < count // 2) & (graph.j >= count // 2)  # Two layers.
    return _shuffled(rng, graph, J, rng.normal(0, rng.choice([0, 0.1, 1]), count))


def patterns(rng: Generator) -> Case:
    """Couplings of nearly low rank, with a valley for each pattern."""
    graph = families.curie_weiss(count := _count(rng))
    stored = rng.choice([-1.0, 1.0], (count, rng.integers(1, 4)))
    J = (stored @ stored.T)[graph.i, graph.j] * rng.uniform(0.3, 3) / count
    noise = rng.normal(0, rng.choice([0, 1e-3, 0.03]), len(J))
    return _shuffled(rng, graph, J + noise, stored[:, 0] * rng.choice([0, 0.05, 0.5]))


def weak_glass(rng: Generator) -> Case:
    """The eigenvalues of J span less than 1."""
    model = dense_glass(rng).model
    J = model.J * rng.uniform(0.1, 0.98) / np.ptp(np.linalg.eigvalsh(model.dense_couplings()))
    return _shuffled(rng, model, J, model.h)


def stated_slack(rng: Generator) -> Case:
    return cases.at_edge_of_slack((sparse_glass, sparse_ferromagnet, dense_glass)[rng.integers(3)], rng)


def labels(rng: Generator) -> Case:
    """Potts and clock models, whose fields may prefer a range of labels, as a noisy image's do."""
    shape, fewest, most = _MANY_STATES[rng.integers(len(_MANY_STATES))]
    states, J = int(rng.integers(fewest, most + 1)), rng.normal(0.7, 1)
    if rng.random() < 0.25:
        return as_stored(families.clock(shape, states, J, rng.random()).with_slack(0.0))
    distances = np.subtract.outer(rng.uniform(0, states - 1, math.prod(shape)), range(states)) / states
    fits = -(distances**2) * rng.choice([0, 3, 30, 300])
    return as_stored(families.potts(shape, states, J, fits).with_slack(0.0))


def _random_tables(rng: Generator, zeros: float) -> Case:
    states, choices = [], [[2], [2, 3], [1, 2, 3, 4, 5], [5, 8, 13]][rng.integers(4)]
    while math.prod(states) < FEWEST_STATES:
        states.append(int(rng.choice(choices)))
    count, scale = len(states), 10 ** rng.uniform(-1, 0.5)
    scopes = [
        rng.permutation(count)[:arity] for arity in rng.choice([1, 2, 2, 2, 3], rng.integers(2, 4) * count)
    ]
    sizes = (np.array(states)[scope].prod() for scope in scopes)
    logs = (np.where(rng.random(size) < zeros, -np.inf, rng.normal(0, scale, size)) for size in sizes)
    return as_stored(FactorGraph(states, list(zip(scopes, logs, strict=True)), log=True))


def tables(rng: Generator) -> Case:
    return _random_tables(rng, 0.0)


def zeros(rng: Generator) -> Case:
    if rng.random() < 0.4:
        return as_stored(families.hard_core(_sparse_graph(rng), 10 ** rng.uniform(-1, 1)).with_slack(0.0))
    return _random_tables(rng, rng.uniform(0.01, 0.12))


def clauses(rng: Generator) -> Case:
    count = _count(rng)
    return as_stored(structured.formula(rng, count, int(count * rng.uniform(1, 3.5)), (2, 3, 3, 3, 3, 4)))


def gates(rng: Generator) -> Case:
    """Each finding takes one variable, or three if it is a chain."""
    chained, rarity = bool(rng.integers(2)), 10 ** rng.uniform(-4, -0.3)
    return as_stored(structured.diagnosis(rng, _count(rng) - 9, 3 if chained else 9, 4, chained, rarity))


def conditionals(rng: Generator) -> Case:
    while True:
        model = structured.network(rng, 14, 3, int(rng.choice([3, 8, 17])), int(rng.integers(4)))
        if is_large(model) and model.cardinalities.prod() <= MOST_STATES:
            return as_stored(model)


# What stands for each tiny family, so that a subject meets large models of the kinds that it applies to.
COUNTERPARTS: dict[Family, tuple[Family, ...]] = {
    cases.glass: (sparse_glass, dense_glass, drawn_glass),
    cases.ferromagnet: (sparse_ferromagnet,),
    cases.low_rank: (patterns,),
    cases.critical_mean_field: (weak_glass,),
    cases.weak_spins: (weak_glass,),
    cases.stated_slack: (stated_slack,),
    cases.tables: (labels, tables),
    cases.zeros: (zeros,),
    cases.clauses: (clauses,),
    cases.gates: (gates,),
    cases.conditionals: (conditionals,),
}
ALL = tuple(dict.fromkeys(family for group in COUNTERPARTS.values() for family in group))
