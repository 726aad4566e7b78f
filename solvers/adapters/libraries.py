"""The models of dimod, pgmpy and scikit-learn, which say themselves what their numbers mean."""

from typing import Any

import numpy as np

from solvers.errors import InputError
from solvers.extras import optional
from solvers.families import rbm
from solvers.formats.labels import are_sorted, in_order, names_of, natural_key
from solvers.formats.options import Options
from solvers.formats.reading import at_beta
from solvers.formats.weights import with_spin_names
from solvers.models import FactorGraph, Ising
from solvers.models.base import fields_note
from solvers.models.conventions import CONVENTIONS, from_energy


def require_instance(value: object, kinds: Any, wanted: str) -> None:
    if not isinstance(value, kinds):
        raise InputError(f"expected {wanted}, not a {type(value).__name__}")


def from_dimod(bqm: Any, *, beta: float = 1.0, order: str | None = None) -> Ising:
    """A `BinaryQuadraticModel`, with weight exp(−βE), offset and labels. `order` is as for `read`."""
    dimod, order = optional("dimod", "dimod"), Options.of(order=order).order
    require_instance(bqm, dimod.BinaryQuadraticModel, "a dimod BinaryQuadraticModel")
    labels = sorted(bqm.variables, key=natural_key) if order == "sorted" else in_order(bqm.variables)
    if order != "listed":
        order = None if are_sorted(labels) else "open"
    fields, (i, j, couplings), offset = bqm.to_numpy_vectors(labels)
    convention = "qubo" if (binary := bqm.vartype is dimod.BINARY) else "energy"
    model = from_energy(Ising.from_edges(i, j, couplings, fields, offset=offset), convention)
    note = f"dimod {bqm.vartype.name} model: {CONVENTIONS[convention]}, offset included"
    model = model.described(note, fields_note(fields), variable_names=names_of(labels), order=order)
    return at_beta(with_spin_names(model, binary=binary), beta)


def from_pgmpy(network: Any, *, beta: float = 1.0) -> FactorGraph:
    """A `DiscreteBayesianNetwork`, `DiscreteMarkovNetwork`, `FactorGraph` or `JunctionTree`, with names.

    Tables are taken as they are, without normalising.

    Factors that list a variable's states in different orders are matched by name.
    """
    labels, factors = _variables_and_factors(network)
    index = {label: place for place, label in enumerate(labels)}
    states: dict[Any, list[Any]] = {}
    tables = []
    for factor in factors:
        table = np.asarray(factor.values)
        for axis, variable in enumerate(factor.variables):
            # Two factors may list a variable's states in different orders.
            own = {state: place for place, state in enumerate(factor.state_names[variable])}
            agreed = states.setdefault(variable, in_order(own))
            if own.keys() != set(agreed) or len(own) != table.shape[axis]:
                raise InputError(f"the factors disagree on the states of {variable!r}: {agreed}, {list(own)}")
            table = table.take([own[state] for state in agreed], axis)
        tables.append(([index[variable] for variable in factor.variables], table))
    for label in (label for label in labels if label not in states):
        raise InputError(f"{label!r} is in no factor, so its number of states is unknown")
    model = FactorGraph([len(states[label]) for label in labels], tables).described(
        f"pgmpy {type(network).__name__}",
        variable_names=names_of(labels),
        state_names=tuple(names_of(states[label]) for label in labels),
    )
    return at_beta(model, beta)


def _variables_and_factors(network: Any) -> tuple[list[Any], list[Any]]:
    models, discrete = optional("pgmpy.models", "pgmpy"), optional("pgmpy.factors.discrete", "pgmpy")
    if isinstance(network, models.DiscreteBayesianNetwork):
        factors, nodes = network.cpds, list(network)
        for bare in set(nodes) - {table.variable for table in factors}:
            raise InputError(f"{bare!r} has no conditional probability table")
    else:
        kinds = models.DiscreteMarkovNetwork, models.FactorGraph, models.ClusterGraph
        require_instance(
            network, kinds, "a discrete Bayesian network, Markov network or factor graph of pgmpy"
        )
        factors = network.factors
        nodes = list(network) if isinstance(network, models.DiscreteMarkovNetwork) else []
    for factor in factors:
        require_instance(factor, discrete.DiscreteFactor, "every factor to be a table")
    return in_order(dict.fromkeys([*nodes, *(v for factor in factors for v in factor.variables)])), factors


def from_sklearn(machine: Any, *, beta: float = 1.0) -> Ising:
    """A fitted `BernoulliRBM`: the visible units, named as its features or v0, v1, ..., then h0, h1, ..."""
    networks = optional("sklearn.neural_network", "sklearn")
    require_instance(machine, networks.BernoulliRBM, "a scikit-learn BernoulliRBM")
    if not hasattr(machine, "components_"):
        raise InputError("the BernoulliRBM has not been fitted")
    hidden, visible = machine.components_.shape
    features = list(getattr(machine, "feature_names_in_", (f"v{unit}" for unit in range(visible))))
    prefix, taken = "h", set(features)
    while any(f"{prefix}{unit}" in taken for unit in range(hidden)):
        prefix += "_"
    model = rbm(machine.components_.T, machine.intercept_visible_, machine.intercept_hidden_).described(
        f"scikit-learn BernoulliRBM: {visible} visible and {hidden} hidden 0/1 units",
        fields_note(np.append(machine.intercept_visible_, machine.intercept_hidden_)),
        variable_names=names_of([*features, *(f"{prefix}{unit}" for unit in range(hidden))]),
    )
    return at_beta(with_spin_names(model, binary=True), beta)
