"""New models from old. Each keeps the constant in the offset and adds its own rounding to the slack."""

import os
from typing import Any, TypeVar

import numpy as np

from solvers.errors import InputError
from solvers.models.factor_graph import FactorGraph
from solvers.models.ising import Ising
from solvers.models.validation import as_number, require_moderate
from solvers.numerics.rounding import (
    TINY,
    accurate_sum,
    conversion_error,
    gamma,
    grouped_sums,
    sum_up,
    total_error,
)

Model = Ising | FactorGraph
SameModel = TypeVar("SameModel", Ising, FactorGraph)
_ADAPTED = ("dimod", "networkx", "pandas", "pgmpy", "scipy", "sklearn")


def require_model(model: object) -> None:
    if isinstance(model, str | os.PathLike):
        raise InputError(f"expected a model, not a path; read the file with certify.read({str(model)!r})")
    if not isinstance(model, Model):
        # The nearest class decides, since a pgmpy model is a networkx graph too.
        libraries = (kind.__module__.partition(".")[0] for kind in type(model).__mro__)
        adapter = next((f"certify.from_{name}" for name in libraries if name in _ADAPTED), None)
        raise InputError(
            f"expected a model, not a {type(model).__name__}; "
            f"make one with {adapter or 'certify.read, certify.Ising or certify.FactorGraph'}"
        )


def to_factor_graph(model: Model) -> FactorGraph:
    """The same model as tables, exactly."""
    require_model(model)
    return model if isinstance(model, FactorGraph) else model.as_tables()


def is_ising(model: Model) -> bool:
    """Whether the model is binary and pairwise with no zeros, so that `to_ising` accepts it."""
    if isinstance(model, Ising):
        return True
    pairwise = np.all(np.diff(model.scope_offsets) <= 2)
    return bool(pairwise and np.all(model.cardinalities == 2) and not model.has_zeros)


def to_ising(model: Model) -> Ising:
    """The same model as couplings and fields."""
    require_model(model)
    if isinstance(model, Ising):
        return model
    if not is_ising(model):
        raise InputError("an Ising model needs two states a variable, two variables a factor, and no zeros")
    arities = np.diff(model.scope_offsets)

    def factors_of(arity: int) -> tuple[list[Any], list[Any]]:
        scopes, tables = (
            model.scope_offsets[:-1][arities == arity],
            model.table_offsets[:-1][arities == arity],
        )
        variables = [model.scope_variables[scopes + k] for k in range(arity)]
        return variables, [model.log_tables[tables + k] for k in range(2**arity)]

    _, (constants,) = factors_of(0)
    (spins,), (minus, plus) = factors_of(1)
    (i, j), (both_minus, j_plus, i_plus, both_plus) = factors_of(2)
    # Grouped so that a symmetric table gives fields of exactly zero.
    agree, differ = both_minus + both_plus, j_plus + i_plus
    common, opposed = both_plus - both_minus, i_plus - j_plus
    shares = np.concatenate([(plus - minus) / 2, (common + opposed) / 4, (common - opposed) / 4])
    fields, field_errors = grouped_sums(np.concatenate([spins, i, j]), shares, model.variable_count)
    offset, offset_error = accurate_sum(model.offset, constants, (minus + plus) / 2, (agree + differ) / 4)
    # A table gives at most four coefficients, each a signed mean of its entries with two roundings.
    table_errors = 4 * (gamma(2) * model.magnitudes + TINY)
    slack = sum_up(model.slack, total_error(table_errors, field_errors, offset_error))
    return Ising.from_trusted(i, j, (agree - differ) / 4, fields, offset, slack)._described_like(model)


def scaled(model: SameModel, beta: float) -> SameModel:
    """Multiply the whole log weight by β, which may have been rounded from a decimal. Zeros stay zeros."""
    require_model(model)
    beta, beta_error = as_number(beta, "beta")
    if beta == 1 and not beta_error:
        return model
    if 0 < abs(beta) < TINY:
        raise InputError(f"beta is {beta}, too small to hold to full precision")
    offset = beta * model.offset
    if isinstance(model, Ising):
        sizes = beta * np.concatenate([model.J, model.h, [model.offset]])
    else:
        sizes = beta * np.append(model.magnitudes, model.offset)
    require_moderate(np.abs(sizes).max(), "beta times the largest log weight")
    # Two roundings a term: of β, and of the product.
    slack = total_error(abs(beta) * model.slack, 2 * conversion_error(sizes))
    if isinstance(model, Ising):
        result = Ising.from_trusted(model.i, model.j, beta * model.J, beta * model.h, offset, slack)
    else:
        if beta < 0 and model.has_zeros:
            raise InputError("a negative beta would give the model's zeros an infinite weight")
        tables = model.log_tables.copy()
        np.multiply(tables, beta, out=tables, where=np.isfinite(tables))
        result = FactorGraph.from_trusted(
            model.cardinalities, model.scope_offsets, model.scope_variables, tables, offset, slack
        )
    return result._described_like(model).described(beta=beta * model.description.beta)
