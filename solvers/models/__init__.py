"""Ising models and factor graphs, as immutable flat arrays with a bound on their own rounding."""

from solvers.models.base import Description, Graph
from solvers.models.factor_graph import FactorGraph
from solvers.models.ising import Ising
from solvers.models.transforms import Model, is_ising, require_model, scaled, to_factor_graph, to_ising

__all__ = [
    "Description",
    "FactorGraph",
    "Graph",
    "Ising",
    "Model",
    "is_ising",
    "require_model",
    "scaled",
    "to_factor_graph",
    "to_ising",
]
