"""Belief propagation, plain and tree-reweighted (Wainwright, Jaakkola and Willsky, 2005).

Plain belief propagation is the case in which every weight is 1.
"""

from typing import Any

import numpy as np

from solvers.message_passing import starts
from solvers.message_passing.driver import Ending, Engine, Settings, iterate
from solvers.message_passing.estimate import Estimate
from solvers.message_passing.ising.beliefs import BetheBeliefs
from solvers.message_passing.ising.parallel import ParallelSpins
from solvers.message_passing.ising.serial import ResidualSpins, SequentialSpins
from solvers.message_passing.tables.beliefs import TableBeliefs
from solvers.message_passing.tables.network import MessageNetwork
from solvers.message_passing.tables.residual import ResidualTables
from solvers.message_passing.tables.sweeps import ParallelTables, SequentialTables
from solvers.message_passing.weights import checked_weights, forest_weights, merged_weights, shared_weights
from solvers.models import FactorGraph, Ising, Model, is_ising, require_model, to_ising
from solvers.numerics.arrays import Floats, frozen
from solvers.options import checked_choice

SCHEDULES = ("parallel", "sequential", "residual", "residual-bound")


def belief_propagation(
    model: Model,
    *,
    max_iterations: int = 1000,
    tolerance: float = 1e-9,
    damping: float = 0.0,
    schedule: str = "parallel",
    start: Any = None,
    seed: int | None = 0,
    time: float | None = None,
    threads: int | None = None,
) -> Estimate:
    """Estimate log Z and the marginals by the sum-product algorithm, which is exact on trees.

    A binary pairwise factor graph with no zeros is solved as an Ising model, so factors on the same pair
    count as one. A zero stays exact, and underflow never makes one. Propagation does not find every Z = 0: a
    triangle of "differ" constraints on bits converges to uniform beliefs.

    A sweep of each schedule:

    - "parallel" renews every message from the old ones. It is the fastest, and uses threads.
    - "sequential" takes the edges (for tables, the variables) in order, forwards and backwards in turn. It
      suits chains, and models on which "parallel" oscillates.
    - "residual" (Elidan, McGraw and Koller) sends as many messages as there are, each time the one that would
      change most. It suits hard models; a message costs its receiver's degree.
    - "residual-bound" ranks them by a bound on the change, so that a message is computed only when it is
      sent. It suits large tables.

    From a ferromagnet's default start, undamped parallel sweeps are the iterates of Koehler (2019), which
    converge to the global optimum. With no fields the uniform start is a fixed point, often a poor one;
    "random" leaves it.

    Args:
        max_iterations: the most sweeps to run.
        tolerance: stop once no log message changes by more than this. With 0, every sweep is run.
        damping: the share of the old log message that an update keeps.
        schedule: "parallel", "sequential", "residual" or "residual-bound".
        start: "ones", "uniform", "random", an earlier estimate, or its `messages`. By default a ferromagnet
            starts fully aligned with its fields, and any other model from uniform messages.
        seed: of the random start.
        time: a limit in seconds, not counting compilation.
        threads: the most threads to use. The result does not depend on it.

    >>> round(belief_propagation(Ising([[0, 1], [1, 0]])).log_z, 6)
    1.820075
    """
    require_model(model)
    settings = Settings.of(max_iterations, tolerance, damping, seed, time, threads)
    schedule = checked_choice(schedule, "schedule", SCHEDULES)
    if is_ising(model):
        return _on_spins(model, to_ising(model), None, schedule, start, settings)
    assert isinstance(model, FactorGraph)
    return _on_tables(model, None, schedule, start, settings)


def tree_reweighted(
    model: Model,
    *,
    edge_weights: Any = None,
    max_iterations: int = 1000,
    tolerance: float = 1e-9,
    damping: float | None = None,
    schedule: str = "parallel",
    start: Any = None,
    seed: int | None = 0,
    time: float | None = None,
    threads: int | None = None,
) -> Estimate:
    """Belief propagation in which each edge's mutual information counts with a weight in (0, 1].

    With weights from a distribution on forests, the value at the fixed point is at least log Z. The value
    of unconverged messages is no bound. The other options are those of `belief_propagation`.

    Args:
        edge_weights: one number, or one for each edge of an Ising model or each factor of a factor graph.
            By default they come from breadth-first spanning forests.
        damping: by default 0.5 for the parallel schedule, and otherwise 0.
        start: by default "uniform".

    >>> round(tree_reweighted(Ising([[0, 1], [1, 0]])).log_z, 6)
    1.820075
    """
    require_model(model)
    schedule = checked_choice(schedule, "schedule", SCHEDULES)
    if damping is None:
        damping = 0.5 if schedule == "parallel" else 0.0
    settings = Settings.of(max_iterations, tolerance, damping, seed, time, threads)
    start = "uniform" if start is None else start
    weights = None if edge_weights is None else checked_weights(model, edge_weights)
    if not is_ising(model):
        assert isinstance(model, FactorGraph)
        weights = forest_weights(model) if weights is None else weights
        return _on_tables(model, frozen(weights), schedule, start, settings)
    spins = to_ising(model)
    on_edges = forest_weights(spins) if weights is None else merged_weights(model, spins, weights)
    return _on_spins(model, spins, frozen(on_edges), schedule, start, settings)


def _on_spins(
    model: Model, spins: Ising, weights: Floats | None, schedule: str, start: Any, settings: Settings
) -> Estimate:
    def engine() -> Engine:
        cavities = starts.cavity_fields(spins, start, settings.seed)
        if schedule == "parallel":
            return ParallelSpins(spins, weights, cavities, settings)
        if schedule == "sequential":
            return SequentialSpins(spins, weights, cavities, settings)
        return ResidualSpins(spins, weights, cavities, settings, bounded=schedule == "residual-bound")

    run = iterate(engine(), settings)
    beliefs = BetheBeliefs(model, spins, weights, run.messages, settings.threads)
    if weights is None:
        return Estimate("bp", model, *run, beliefs)
    return Estimate("trw", model, *run, beliefs, frozen(shared_weights(model, spins, weights)))


def _on_tables(
    model: FactorGraph, weights: Floats | None, schedule: str, start: Any, settings: Settings
) -> Estimate:
    network = MessageNetwork(
        model, weights, starts.log_messages(model, start, settings.seed), settings.threads
    )
    engine: Engine
    if schedule == "parallel":
        engine = ParallelTables(network, settings)
    elif schedule == "sequential":
        engine = SequentialTables(network, settings)
    else:
        engine = ResidualTables(network, settings, bounded=schedule == "residual-bound")
    stop, trace, messages = iterate(engine, settings)
    beliefs = TableBeliefs(network)
    stop = Ending.CONTRADICTION if beliefs.log_z == -np.inf else stop
    return Estimate("bp" if weights is None else "trw", model, stop, trace, messages, beliefs, weights)
