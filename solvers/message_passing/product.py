"""Mean field: the product distribution that locally maximises expected log weight plus entropy."""

from typing import Any

import numpy as np

from solvers.errors import InputError
from solvers.message_passing import starts
from solvers.message_passing.driver import Ending, Settings, iterate
from solvers.message_passing.estimate import Estimate
from solvers.message_passing.ising.mean_field import MeanFieldSpins, SpinProduct
from solvers.message_passing.tables.mean_field import MeanFieldTables, TableProduct
from solvers.models import FactorGraph, Model, is_ising, require_model, to_ising
from solvers.options import checked_choice


def mean_field(
    model: Model,
    *,
    max_iterations: int = 1000,
    tolerance: float = 1e-9,
    damping: float = 0.0,
    schedule: str | None = None,
    start: Any = None,
    seed: int | None = 0,
    time: float | None = None,
    threads: int | None = None,
) -> Estimate:
    """Estimate log Z from below, and the marginals, by a product distribution.

    The sequential schedule never lowers the value. A distribution that gives weight to a zero of the model
    has the value −inf; one that does not never comes to. The other options are those of
    `belief_propagation`.

    From a start that meets a zero, a local search looks for a product that does not, and may fail. The
    parallel schedule is refused on a model with zeros.

    Args:
        tolerance: stop once no probability (no magnetisation, for spins) changes by more than this.
        schedule: "sequential" or "parallel". The default is sequential, except for a ferromagnet started
            fully aligned, where parallel sweeps are monotone too.
        start: "ones", "uniform", "random", an earlier estimate, a state of each variable as integers, a
            marginal of each variable, or for an Ising model a magnetisation of each spin as floats.

    >>> round(mean_field(FactorGraph([3], [((0,), [1, 0, 1])])).log_z, 6)
    0.693147
    """
    require_model(model)
    settings = Settings.of(max_iterations, tolerance, damping, seed, time, threads)
    if schedule is not None:
        schedule = checked_choice(schedule, "schedule", ("sequential", "parallel"))
    if is_ising(model):
        spins = to_ising(model)
        means, sign = starts.magnetisations(spins, start, settings.seed), starts.ferromagnetic_sign(spins)
        parallel = schedule == "parallel" if schedule else bool(sign and np.all(means == sign))
        run = iterate(MeanFieldSpins(spins, means, parallel, settings), settings)
        return Estimate("mean-field", model, *run, SpinProduct(model, spins, run.messages))
    assert isinstance(model, FactorGraph)
    if schedule == "parallel" and model.has_zeros:
        raise InputError("parallel mean field cannot keep clear of the model's zeros; use sequential")
    marginals = starts.product_distribution(model, start, settings.seed)
    engine = MeanFieldTables(model, marginals, schedule == "parallel", settings)
    stop, trace, marginals = iterate(engine, settings)
    product = TableProduct(model, marginals)
    stop = Ending.INFEASIBLE if product.log_z == -np.inf else stop
    return Estimate("mean-field", model, stop, trace, marginals, product)
